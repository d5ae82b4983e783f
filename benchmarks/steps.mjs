// A simulation's loop on Node's `webgpu` package, to time with and without `gpureport capture`.
// Usage: node steps.mjs [STEPS] [STEPS BETWEEN WAITS] [PARTICLES]
import { create, globals } from "webgpu";

const [steps = 10_000, between = 100, particles = 4096] = process.argv.slice(2).map(Number);
const { STORAGE, UNIFORM, COPY_DST } = globals.GPUBufferUsage;
globalThis.gpu = create([]);
const device = await (await globalThis.gpu.requestAdapter()).requestDevice();
const code = `
  @group(0) @binding(0) var<uniform> time: f32;
  @group(0) @binding(1) var<storage, read_write> x: array<f32>;
  @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&x)) { x[id.x] = 0.5 * x[id.x] + sin(time); }
  }`;
const pipeline = device.createComputePipeline({
  layout: "auto",
  compute: { module: device.createShaderModule({ code }) },
});
const time = device.createBuffer({ size: 4, usage: UNIFORM | COPY_DST });
const x = device.createBuffer({ size: 4 * particles, usage: STORAGE });
const entries = [time, x].map((buffer, binding) => ({ binding, resource: { buffer } }));
const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });

const start = performance.now();
for (let step = 1; step <= steps; step++) {
  device.queue.writeBuffer(time, 0, new Float32Array([step / 60]));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, group);
  pass.dispatchWorkgroups(Math.ceil(particles / 64));
  pass.end();
  device.queue.submit([encoder.finish()]);
  if (step % between === 0 || step === steps) await device.queue.onSubmittedWorkDone();
}
const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
const [loopMs, cpuMs] = [performance.now() - start, (userCPUTime + systemCPUTime) / 1000].map(Math.round);
console.log(`${steps} steps in ${loopMs} ms; ${cpuMs} ms of CPU in all; ${maxRSS >> 10} MiB at most`);
