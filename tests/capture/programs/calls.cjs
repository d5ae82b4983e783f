// The calls that host_cases.py uses. calls.py has the same.
module.exports = async () => {
  globalThis.gpu = require("webgpu").create([]);
  const device = await (await globalThis.gpu.requestAdapter()).requestDevice();
  const encoders = [];
  const encoder = () => {
    if (!encoders.length) encoders.push(device.createCommandEncoder());
    return encoders[0];
  };
  const submit = () => device.queue.submit([encoders.pop().finish()]);
  const encode = (pipeline, buffers, groups) => {
    const entries = buffers.map((buffer, binding) => ({ binding, resource: buffer.usage ? { buffer } : buffer }));
    const pass = encoder().beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    if (groups.size) pass.dispatchWorkgroupsIndirect(groups, 0);
    else pass.dispatchWorkgroups(groups);
    pass.end();
  };
  Object.assign(globalThis, {
    encode,
    submit,
    kernel: (label, code) =>
      device.createComputePipeline({ label, layout: "auto", compute: { module: device.createShaderModule({ code }) } }),
    f32: (values) => new Float32Array(values),
    u32: (values) => new Uint32Array(values),
    ramp: (count) => Array.from({ length: count }, (_, at) => at + 1),
    blank: (size) => device.createBuffer({ size, usage: 256 | 128 | 8 | 4 }),
    uniform: (size) => device.createBuffer({ size, usage: 64 | 8 }),
    head: (buffer, size) => ({ buffer, size }),
    image: (width) => device.createTexture({ size: [width, 1], format: "rgba8unorm", usage: 8 }).createView(),
    clear: (buffer, size) => encoder().clearBuffer(buffer, 0, size),
    copy(source, target, size) {
      encoder().copyBufferToBuffer(source, 0, target, 0, size);
      submit();
    },
    write(buffer, data, offset = 0) {
      device.queue.writeBuffer(buffer, offset, data);
      return buffer;
    },
    run(pipeline, buffers, groups) {
      encode(pipeline, buffers, groups);
      submit();
    },
    async read(buffer, size = buffer.size) {
      const staging = device.createBuffer({ size, usage: 8 | 1 });
      encoder().copyBufferToBuffer(buffer, 0, staging, 0, size);
      submit();
      await staging.mapAsync(1);
      staging.getMappedRange();
      staging.unmap();
    },
  });
  return device;
};
