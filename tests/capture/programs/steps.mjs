// Small kernels that the tests dispatch step by step. Each adds 1 to the first word that it binds.
globalThis.gpu = globalThis.navigator?.gpu ?? (await import("webgpu")).create([]);
export const device = await (await globalThis.gpu.requestAdapter()).requestDevice();
const CODE = `@group(0) @binding(0) var<storage, read_write> y: array<atomic<u32>>;
  @compute @workgroup_size(1) fn main() { atomicAdd(&y[0], 1u); }`;

export function buffer(words) {
  const made = device.createBuffer({ size: 4 * words.length, usage: 8 | 128 | 256 });
  device.queue.writeBuffer(made, 0, Uint32Array.from(words));
  return made;
}

export function pipeline(label, layout = "auto") {
  const module = device.createShaderModule({ code: `${CODE} // ${label}` });
  return device.createComputePipeline({ label, layout, compute: { module } });
}

/** `counts` is a number of workgroups, or a buffer with indirect counts. `list` makes each sequence. */
export function encode(kernel, y, { counts = 1, offsets = [], size, list = (items) => items } = {}) {
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  const entries = list([{ binding: 0, resource: { buffer: y, size } }]);
  pass.setPipeline(kernel);
  pass.setBindGroup(0, device.createBindGroup({ layout: kernel.getBindGroupLayout(0), entries }), list(offsets));
  if (typeof counts === "number") pass.dispatchWorkgroups(counts);
  else pass.dispatchWorkgroupsIndirect(counts, 0);
  pass.end();
  return list([encoder.finish()]);
}

export const run = (...given) => device.queue.submit(encode(...given));
