// lookup LIBRARY: the example, with each function looked up while it runs.
#include <dlfcn.h>
#include <string.h>
#include <webgpu.h>

static void *library;

static void *look_up(const char *name) {
#ifdef OLDER_DAWN // wgpu-native has no working wgpuGetProcAddress
    __typeof__(wgpuGetProcAddress) *get = dlsym(library, "wgpuGetProcAddress");
    return get((WGPUStringView){(char *)name, strlen(name)});
#else
    return dlsym(library, name);
#endif
}

#define FOUND(name) ((__typeof__(name) *)look_up(#name))
#include "found.h" // #define wgpuX FOUND(wgpuX), for each
#define main example
#include "blur.c"
#undef main

int main(int count, char **words) {
    library = dlopen(words[1], RTLD_LAZY | RTLD_LOCAL);
    return example();
}
