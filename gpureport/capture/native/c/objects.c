#include "objects.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static size_t lock_depth;
static List releases; // each function, and then its handle
static struct {
    Object **chains;
    size_t size, count;
} table;

void lock(void) {
    pthread_mutex_lock(&mutex);
    lock_depth++;
}

void unlock(void) {
    List due = {0};
    if (--lock_depth == 0) {
        due = releases;
        releases = (List){0};
    }
    pthread_mutex_unlock(&mutex);
    for (size_t i = 0; i + 1 < due.count; i += 2) ((void (*)(void *))due.items[i])(due.items[i + 1]);
    free_list(&due);
}

void release_later(void (*release)(void *), void *handle) {
    append(&releases, (void *)release);
    append(&releases, handle);
}

// A forked child gets a recording of its own, to which its parent's objects are unknown.
static void start_afresh(void) {
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    lock_depth--;
    table.chains = NULL;
    table.size = table.count = 0;
    forget_devices();
    restart_log();
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(lock, unlock, start_afresh); }

static Object **chain_of(const void *handle) {
    return &table.chains[hash_of((const void *)&handle, sizeof handle) % table.size];
}

static void link_in(Object *object) {
    Object **chain = chain_of(object->handle);
    object->next = *chain;
    *chain = object;
}

static void grow_table(void) {
    Object **old = table.chains;
    size_t old_size = table.size;
    table.size = 2 * old_size + 1021;
    table.chains = (Object **)allocate(table.size * sizeof(Object *));
    for (size_t i = 0; i < old_size; i++) {
        for (Object *object = old[i], *next = NULL; object; object = next) {
            next = object->next;
            link_in(object);
        }
    }
    free((void *)old);
}

static Object **place_of(const void *handle) {
    if (table.count >= table.size) grow_table();
    Object **place = chain_of(handle);
    while (*place && (*place)->handle != handle) place = &(*place)->next;
    return place;
}

static void take_out(Object **place) {
    Object *object = *place;
    *place = object->next;
    table.count--;
    let_go(object);
}

void give_handle(void *given, void *handle) {
    Object *object = given;
    Object **place = place_of(handle);
    object->handle = handle;
    object->references = 1;
    if (*place) { // Dawn gives out one handle for equal objects
        object->references += (*place)->kind == object->kind ? (*place)->references : 0;
        take_out(place);
    }
    object->holders++;
    table.count++;
    link_in(object);
}

void *track(Kind kind, void *handle, size_t size) {
    Object *object = allocate(size);
    object->kind = kind;
    object->id = new_id();
    if (handle) give_handle(object, handle);
    return object;
}

void *find(Kind kind, const void *handle) {
    Object *object = handle ? *place_of(handle) : NULL;
    return object && object->kind == kind ? object : NULL;
}

void hold(void *holder, void *held) {
    if (!held) return;
    append(&((Object *)holder)->held, held);
    ((Object *)held)->holders++;
}

void let_go_of_held(void *holder) {
    List held = ((Object *)holder)->held;
    ((Object *)holder)->held = (List){0};
    FOR_EACH(Object, each, held) let_go(each);
    free_list(&held);
}

void let_go(void *given) {
    Object *object = given;
    if (--object->holders) return;
    if (object->on_drop) object->on_drop(object);
    let_go_of_held(object);
    if (object->release) release_later(object->release, object->handle);
    free_text(&object->fields);
    free(object);
}

void count_reference(Kind kind, const void *handle, int change) {
    lock();
    Object **place = place_of(handle);
    Object *object = *place;
    if (object && object->kind == kind) {
        object->references += change;
        if (!object->references) take_out(place);
    }
    unlock();
}

void forget(void *object) {
    Object **place = place_of(((Object *)object)->handle);
    if (*place) take_out(place);
}

Id declare(void *given) {
    Object *object = given;
    if (!object->record_kind) return object->id;
    FOR_EACH(Object, each, object->held) declare(each);
    if (object->kind == SHADER) {
        Shader *shader = given;
        if (shader->is_wgsl)
            add(&object->fields, ",\"code\":%llu", put_data(shader->code.data, shader->code.size, true));
        else
            add(&object->fields, ",\"code\":null");
    }
    if (object->kind == SHADER || object->kind == PIPELINE) // which name the work past the limit
        put_vital(object->record_kind, ",\"id\":%llu%s", object->id, string_of(&object->fields));
    else
        put(object->record_kind, ",\"id\":%llu%s", object->id, string_of(&object->fields));
    object->record_kind = NULL;
    free_text(&object->fields);
    return object->id;
}

// An object leaves the table before its handle goes, since another thread may then get the same one.
#define COUNTED(Type, kind)                                                                                            \
    HOOK(void, wgpu##Type##AddRef, WGPU##Type handle) {                                                                \
        count_reference(kind, handle, 1);                                                                              \
        real.wgpu##Type##AddRef(handle);                                                                               \
    }                                                                                                                  \
    HOOK(void, wgpu##Type##Release, WGPU##Type handle) {                                                               \
        count_reference(kind, handle, -1);                                                                             \
        real.wgpu##Type##Release(handle);                                                                              \
    }

COUNTED(Queue, QUEUE)
COUNTED(Buffer, BUFFER)
COUNTED(Texture, TEXTURE)
COUNTED(TextureView, VIEW)
COUNTED(Sampler, SAMPLER)
COUNTED(ShaderModule, SHADER)
COUNTED(BindGroupLayout, LAYOUT)
COUNTED(PipelineLayout, PIPELINE_LAYOUT)
COUNTED(ComputePipeline, PIPELINE)
COUNTED(RenderPipeline, RENDER_PIPELINE)
COUNTED(BindGroup, GROUP)
COUNTED(CommandEncoder, ENCODER)
COUNTED(CommandBuffer, COMMANDS)
COUNTED(ComputePassEncoder, PASS)
COUNTED(RenderPassEncoder, DRAWING)
COUNTED(RenderBundleEncoder, DRAWING)
COUNTED(RenderBundle, DRAWING)
