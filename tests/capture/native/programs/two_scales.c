// Scales two buffers, each by its own factor. Given an argument, it submits both at the end, which is too late.
#include "gpu.h"

static const char code[] = "@group(0) @binding(0) var<uniform> factor: f32;\n"
                           "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
                           "@compute @workgroup_size(4) fn scale(@builtin(local_invocation_index) i: u32) {\n"
                           "    y[i] *= factor;\n"
                           "}\n";

static void scale(WGPUCommandEncoder encoder, WGPUComputePipeline pipeline, WGPUBuffer factor, WGPUBuffer y) {
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    wgpuComputePassEncoderSetPipeline(pass, pipeline);
    wgpuComputePassEncoderSetBindGroup(pass, 0, bind_two(pipeline, factor, y), 0, NULL);
    wgpuComputePassEncoderDispatchWorkgroups(pass, 1, 1, 1);
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
}

int main(int count, char **words) {
    open_device((WGPUDeviceDescriptor){0});
    WGPUComputePipeline pipeline = make_pipeline(code, "scale");
    float values[] = {1, 2, 3, 4}, two = 2, three = 3;
    WGPUBuffer factor = make_buffer(sizeof two, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst), y[2];
    for (int i = 0; i < 2; i++) {
        y[i] = make_buffer(sizeof values, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
        wgpuQueueWriteBuffer(queue, y[i], 0, values, sizeof values);
    }

    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    wgpuQueueWriteBuffer(queue, factor, 0, &two, sizeof two);
    scale(encoder, pipeline, factor, y[0]);
    if (count == 1) {
        submit(encoder);
        encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    }
    wgpuQueueWriteBuffer(queue, factor, 0, &three, sizeof three);
    scale(encoder, pipeline, factor, y[1]);
    submit(encoder);

    for (int i = 0; i < 2; i++) {
        read_buffer(y[i], values, sizeof values);
        printf("%g\n", values[0]);
    }
    return 0;
}
