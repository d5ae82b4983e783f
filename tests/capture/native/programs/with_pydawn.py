"""dawn-python's own helpers, which use Dawn's older callbacks too."""

import array

from pydawn import utils, webgpu

CODE = """
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(4) fn twice(@builtin(local_invocation_index) i: u32) { y[i] *= 2; }
"""


def test_twice():
    device = utils.request_device_sync(utils.request_adapter_sync(webgpu.WGPUPowerPreference_HighPerformance))
    usage = webgpu.WGPUBufferUsage_Storage | webgpu.WGPUBufferUsage_CopyDst | webgpu.WGPUBufferUsage_CopySrc
    y = utils.create_buffer(device, 16, usage)
    utils.write_buffer(device, y, 0, array.array("I", [1, 2, 3, 4]).tobytes())
    slot = {"binding": 0, "visibility": webgpu.WGPUShaderStage_Compute}
    layout = utils.create_bind_group_layout(device, [slot | {"buffer": {"type": webgpu.WGPUBufferBindingType_Storage}}])
    group = utils.create_bind_group(
        device, layout, [{"binding": 0, "resource": {"buffer": y, "offset": 0, "size": 16}}]
    )
    stage = {"module": utils.create_shader_module(device, CODE), "entry_point": "twice"}
    pipeline = utils.create_compute_pipeline(device, utils.create_pipeline_layout(device, [layout]), stage)
    encoder = utils.create_command_encoder(device)
    compute = utils.begin_compute_pass(encoder)
    utils.set_pipeline(compute, pipeline)
    utils.set_bind_group(compute, group)
    utils.dispatch_workgroups(compute, 1, 1, 1)
    utils.end_compute_pass(compute)
    utils.submit(device, [utils.command_encoder_finish(encoder)])
    assert array.array("I", bytes(utils.read_buffer(device, y))).tolist() == [2, 4, 6, 8]
