// Runs two kernels, and looks at no result. The package `webgpu` comes through NODE_PATH.
const { readFileSync } = require("node:fs");
const { create, globals } = require("webgpu");

const gpu = create([]);

async function main() {
  const device = await (await gpu.requestAdapter()).requestDevice();
  const { STORAGE, COPY_DST } = globals.GPUBufferUsage;
  for (const label of ["scale", "shift"]) {
    const module = device.createShaderModule({ code: readFileSync(`${label}.wgsl`, "utf8") });
    const pipeline = device.createComputePipeline({ label, layout: "auto", compute: { module } });
    const buffer = device.createBuffer({ size: 256, usage: STORAGE | COPY_DST });
    device.queue.writeBuffer(buffer, 0, Float32Array.from({ length: 64 }, (_, index) => index));
    const entries = [{ binding: 0, resource: { buffer } }];
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(1);
    pass.end();
    device.queue.submit([encoder.finish()]);
  }
  await device.queue.onSubmittedWorkDone();
  process.exit(0);
}

main();
