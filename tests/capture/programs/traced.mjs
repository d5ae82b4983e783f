// Reverses two rows, and scales them. It takes `right`, `racy`, `float` or `broken`, and then a count of devices.
const [variant, devices = 1] = Deno.args;
const code = `@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@group(0) @binding(1) var<uniform> factor: u32;
var<workgroup> row: array<f32, 8>;
@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) at: u32) {
  row[at] = y[id.x];
  ${variant === "racy" ? "" : "workgroupBarrier();"}
  y[id.x] = row[7u - at] * f32(factor);
}`;

for (let made = 0; made < devices; made++) {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const { STORAGE, UNIFORM, COPY_DST, COPY_SRC, MAP_READ } = GPUBufferUsage;
  const compute = { module: device.createShaderModule({ code }), entryPoint: "main" };
  const pipeline = device.createComputePipeline({ label: "reverse", layout: "auto", compute });
  const y = device.createBuffer({ label: "rows", size: 64, usage: STORAGE | COPY_SRC, mappedAtCreation: true });
  new Float32Array(y.getMappedRange()).set([...Array(16).keys()]);
  y.unmap();
  const factor = device.createBuffer({ label: "factor", size: 4, usage: UNIFORM | COPY_DST });
  device.queue.writeBuffer(factor, 0, variant === "float" ? new Float32Array([3]) : new Uint32Array([3]));
  const result = device.createBuffer({ label: "result ".repeat(made), size: 64, usage: MAP_READ | COPY_DST });
  const entries = [y, factor].map((buffer, binding) => ({ binding, resource: { buffer } }));

  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(2);
  pass.end();
  encoder.copyBufferToBuffer(y, 0, result, 0, 64);
  device.queue.submit([encoder.finish()]);
  await result.mapAsync(GPUMapMode.READ);
  console.log(new Float32Array(result.getMappedRange()).join(" "));

  if (variant === "broken") {
    const module = device.createShaderModule({ code: code.replace("f32(factor)", "factor") });
    const again = device.createCommandEncoder();
    const next = again.beginComputePass();
    next.setPipeline(device.createComputePipeline({ layout: "auto", compute: { module } }));
    next.dispatchWorkgroups(2);
    next.end();
    device.queue.submit([again.finish()]);
  }
}
