// Blurs a row of numbers. An ordinary webgpu.h program, which knows nothing of gpureport.
#include "gpu.h"

enum { COUNT = 250, WORKGROUP_SIZE = 64 };

static const char code[] =
    "@group(0) @binding(0) var<storage, read> x: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
    "var<workgroup> tile: array<f32, 64>;\n"
    "@compute @workgroup_size(64)\n"
    "fn blur(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {\n"
    "    tile[i] = x[min(id.x, arrayLength(&x) - 1u)];\n"
    "    workgroupBarrier();\n"
    "    if (id.x >= arrayLength(&y)) { return; }\n"
    "    y[id.x] = 0.5 * (tile[i] + tile[max(i, 1u) - 1u]);\n"
    "}\n";

int main(void) {
    open_device((WGPUDeviceDescriptor){0});
    float values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = (float)(i + 1);
    WGPUBuffer x = make_buffer(sizeof values, WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst);
    WGPUBuffer y = make_buffer(sizeof values, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc);
    wgpuQueueWriteBuffer(queue, x, 0, values, sizeof values);

    WGPUComputePipeline pipeline = make_pipeline(code, "blur");
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    wgpuComputePassEncoderSetPipeline(pass, pipeline);
    wgpuComputePassEncoderSetBindGroup(pass, 0, bind_two(pipeline, x, y), 0, NULL);
    wgpuComputePassEncoderDispatchWorkgroups(pass, (COUNT + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE, 1, 1);
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
    submit(encoder);

    read_buffer(y, values, sizeof values);
    printf("The last is %g.\n", values[COUNT - 1]);
    return 0;
}
