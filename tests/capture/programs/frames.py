"""Kernels from one line of WGSL, for programs that run for many frames."""

import numpy as np
import wgpu.utils

device = wgpu.utils.get_default_device()
queue = device.queue


def kernel(label, body, head="", **variables):
    """Variables are bound in order. One that is no array is a uniform."""
    for binding, (name, type_) in enumerate(variables.items()):
        space = "storage, read_write" if type_.startswith("array") else "uniform"
        head += f"@group(0) @binding({binding}) var<{space}> {name}: {type_};\n"
    code = f"{head}@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {{\n{body}\n}}"
    stage = {"module": device.create_shader_module(code=code)}
    return device.create_compute_pipeline(label=label, layout="auto", compute=stage)


def buffer(values, dtype="f4"):
    return device.create_buffer_with_data(data=np.array(values, dtype), usage="STORAGE|UNIFORM|COPY_SRC|COPY_DST")


def run(pipeline, *buffers):
    entries = [{"binding": binding, "resource": each} for binding, each in enumerate(buffers)]
    encoder = device.create_command_encoder()
    step = encoder.begin_compute_pass()
    step.set_pipeline(pipeline)
    step.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    step.dispatch_workgroups(1)
    step.end()
    queue.submit([encoder.finish()])
