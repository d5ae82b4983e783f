// The usual setting up, for wgpu-native and for Dawn.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <webgpu.h>

// Define OLDER_DAWN for one from before February 2025, such as dawn-python's.
#ifdef OLDER_DAWN
#define LATEST(name) name##2
#else
#define LATEST(name) name
#endif

#define TEXT(text) ((WGPUStringView){(char *)(text), strlen(text)})

static WGPUInstance instance;
static WGPUAdapter adapter;
static WGPUDevice device;
static WGPUQueue queue;

static inline void require(bool is_fine, WGPUStringView message) {
    if (is_fine) return;
    fprintf(stderr, "%.*s\n", (int)message.length, message.data);
    exit(1);
}

static inline void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter got, WGPUStringView why, void *a, void *b) {
    require(status == WGPURequestAdapterStatus_Success, why);
    adapter = got;
}

static inline void on_device(WGPURequestDeviceStatus status, WGPUDevice got, WGPUStringView why, void *a, void *b) {
    require(status == WGPURequestDeviceStatus_Success, why);
    device = got;
}

static inline void on_mapped(WGPUMapAsyncStatus status, WGPUStringView why, void *is_mapped, void *unused) {
    require(status == WGPUMapAsyncStatus_Success, why);
    *(_Atomic bool *)is_mapped = true;
}

static inline void open_device(WGPUDeviceDescriptor descriptor) {
    WGPUCallbackMode mode = WGPUCallbackMode_AllowProcessEvents;
    instance = wgpuCreateInstance(NULL);
    LATEST(wgpuInstanceRequestAdapter)(instance, NULL,
                                       (LATEST(WGPURequestAdapterCallbackInfo)){.mode = mode, .callback = on_adapter});
    while (!adapter) wgpuInstanceProcessEvents(instance);
    LATEST(wgpuAdapterRequestDevice)(adapter, &descriptor,
                                     (LATEST(WGPURequestDeviceCallbackInfo)){.mode = mode, .callback = on_device});
    while (!device) wgpuInstanceProcessEvents(instance);
    queue = wgpuDeviceGetQueue(device);
}

static inline WGPUShaderModule make_shader(const char *code) {
    WGPUShaderSourceWGSL source = {.chain.sType = WGPUSType_ShaderSourceWGSL, .code = TEXT(code)};
    return wgpuDeviceCreateShaderModule(device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain});
}

static inline WGPUComputePipeline make_pipeline(const char *code, const char *entry) {
    WGPUComputePipelineDescriptor descriptor = {.compute = {.module = make_shader(code), .entryPoint = TEXT(entry)}};
    return wgpuDeviceCreateComputePipeline(device, &descriptor);
}

static inline WGPUBuffer make_buffer(uint64_t size, WGPUBufferUsage usage) {
    return wgpuDeviceCreateBuffer(device, &(WGPUBufferDescriptor){.size = size, .usage = usage});
}

static inline WGPUBindGroup bind_two(WGPUComputePipeline pipeline, WGPUBuffer first, WGPUBuffer second) {
    WGPUBindGroupEntry entries[] = {{.buffer = first, .size = UINT64_MAX},
                                    {.binding = 1, .buffer = second, .size = UINT64_MAX}};
    WGPUBindGroupDescriptor descriptor = {
        .layout = wgpuComputePipelineGetBindGroupLayout(pipeline, 0), .entryCount = 2, .entries = entries};
    return wgpuDeviceCreateBindGroup(device, &descriptor);
}

static inline void submit(WGPUCommandEncoder encoder) {
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
}

static inline void read_buffer(WGPUBuffer buffer, void *into, size_t size) {
    WGPUBuffer staging = make_buffer(size, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, 0, staging, 0, size);
    submit(encoder);
    _Atomic bool is_mapped = false;
    LATEST(WGPUBufferMapCallbackInfo)
    info = {.mode = WGPUCallbackMode_AllowProcessEvents, .callback = on_mapped, .userdata1 = (void *)&is_mapped};
    LATEST(wgpuBufferMapAsync)(staging, WGPUMapMode_Read, 0, size, info);
    while (!is_mapped) wgpuInstanceProcessEvents(instance);
    memcpy(into, wgpuBufferGetConstMappedRange(staging, 0, size), size);
    wgpuBufferUnmap(staging);
    wgpuBufferRelease(staging);
}
