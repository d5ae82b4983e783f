// Call stacks. One of machine code is written as `frames` of addresses, which gpureport turns into `calls` afterwards.
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

enum { MAX_CALLS = 60, REMEMBERED = 4096 };

static struct {
    uint64_t hash;
    Id id;
} sites[REMEMBERED];

// Python 3.9 or later, if this process is one.
static struct {
    int (*Py_IsInitialized)(void);
    int (*PyGILState_Check)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void *(*PyEval_GetFrame)(void);
    void *(*PyFrame_GetBack)(void *);
    void *(*PyFrame_GetCode)(void *);
    int (*PyFrame_GetLineNumber)(void *);
    void *(*PyObject_GetAttrString)(void *, const char *);
    const char *(*PyUnicode_AsUTF8)(void *);
    void (*PyErr_Clear)(void);
    void (*Py_IncRef)(void *);
    void (*Py_DecRef)(void *);
} python;
static bool has_python;

static void find_python(void) {
#define FIND(name) (python.name = (__typeof__(python.name))dlsym(RTLD_DEFAULT, #name))
    has_python = FIND(Py_IsInitialized) && FIND(PyGILState_Check) && FIND(PyGILState_Ensure) &&
                 FIND(PyGILState_Release) && FIND(PyEval_GetFrame) && FIND(PyFrame_GetBack) && FIND(PyFrame_GetCode) &&
                 FIND(PyFrame_GetLineNumber) && FIND(PyObject_GetAttrString) && FIND(PyUnicode_AsUTF8) &&
                 FIND(PyErr_Clear) && FIND(Py_IncRef) && FIND(Py_DecRef);
    if (!has_python) dlerror(); // which is not the program's to see
}

typedef struct {
    uintptr_t address, base;
    const char *file; // empty for the program itself
} Frame;

static int find_file(struct dl_phdr_info *object, size_t size, void *given) {
    Frame *frame = given;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        if (part->p_type == PT_LOAD && frame->address - object->dlpi_addr - part->p_vaddr < part->p_memsz) {
            frame->base = object->dlpi_addr;
            frame->file = object->dlpi_name;
            return 1;
        }
    }
    return 0;
}

static Frame frame_at(const void *address) {
    Frame frame = {.address = (uintptr_t)address - 1}; // in the call, and not after it
    dl_iterate_phdr(find_file, &frame);
    return frame;
}

static bool is_own(Frame frame) {
#ifdef LIBRARY_PATH
    return frame.base == frame_at((const void *)frame_at).base;
#else
    return false; // the recorder is part of the program, and has no debug information
#endif
}

static void add_frames(Text *text, void *const *addresses, int count) {
    char path[PATH_MAX];
    for (int i = 0; i < count; i++) {
        Frame frame = frame_at(addresses[i]);
        if (!frame.file || is_own(frame) || !realpath(*frame.file ? frame.file : "/proc/self/exe", path)) continue;
        add_comma(text);
        add(text, "{\"address\":%llu,\"object\":", (Whole)(frame.address - frame.base));
        add_string(text, view_of(path));
        add(text, "}");
    }
}

// Python's lock may be waited for under ctypes and cffi, which are about to do so. Other code may hold locks of its
// own.
static bool can_read_python(void *const *addresses, int count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_python);
    if (!has_python || !python.Py_IsInitialized()) return false;
    if (python.PyGILState_Check()) return true;
    for (int i = 0; i < count; i++) {
        Frame frame = frame_at(addresses[i]);
        if (is_own(frame)) continue;
        const char *name = frame.file ? strrchr(frame.file, '/') : NULL;
        return name && (strstr(name, "/libffi") || strstr(name, "/_cffi_backend") || strstr(name, "/_ctypes"));
    }
    return false;
}

// Each as its line, its file and a NUL.
static void add_python_places(Text *places) {
    int state = python.PyGILState_Ensure();
    void *frame = python.PyEval_GetFrame();
    python.Py_IncRef(frame);
    for (int i = 0; frame && i < MAX_CALLS; i++) {
        void *code = python.PyFrame_GetCode(frame);
        void *name = python.PyObject_GetAttrString(code, "co_filename");
        const char *file = name ? python.PyUnicode_AsUTF8(name) : NULL;
        int line = python.PyFrame_GetLineNumber(frame);
        if (file) {
            add_bytes(places, &line, sizeof line);
            add_bytes(places, file, strlen(file) + 1);
        } else {
            python.PyErr_Clear();
        }
        void *caller = python.PyFrame_GetBack(frame);
        python.Py_DecRef(name);
        python.Py_DecRef(code);
        python.Py_DecRef(frame);
        frame = caller;
    }
    python.Py_DecRef(frame);
    python.PyGILState_Release(state);
}

static void add_calls(Text *text, const Text *places) {
    for (size_t at = 0; at < places->size;) {
        int line = 0;
        memcpy(&line, places->data + at, sizeof line);
        const char *file = places->data + at + sizeof line;
        add_comma(text);
        add(text, "{\"line\":%d,\"file\":", line > 0 ? line : 1);
        add_string(text, view_of(file));
        add(text, "}");
        at += sizeof line + strlen(file) + 1;
    }
}

Id site_here(void) {
    if (!is_recording()) return NO_SITE;
    void *addresses[MAX_CALLS];
    int count = backtrace(addresses, MAX_CALLS);
    Text places = {0};
    if (can_read_python(addresses, count)) add_python_places(&places);
    uint64_t hash = hash_of((const void *)addresses, count * sizeof(void *)) ^ hash_of(places.data, places.size);

    lock();
    Id id = sites[hash % REMEMBERED].hash == hash ? sites[hash % REMEMBERED].id : NO_SITE;
    unlock();
    if (id == NO_SITE) {
        Text calls = {0}, frames = {0};
        add_calls(&calls, &places);
        add_frames(&frames, addresses, count);
        lock();
        id = new_id();
        if (!put("site", ",\"id\":%llu,\"calls\":[%s],\"frames\":[%s]", id, string_of(&calls), string_of(&frames)))
            id = NO_SITE;
        sites[hash % REMEMBERED].hash = hash;
        sites[hash % REMEMBERED].id = id;
        unlock();
        free_text(&calls);
        free_text(&frames);
    }
    free_text(&places);
    return id;
}

void forget_sites(void) { memset(sites, 0, sizeof sites); }
