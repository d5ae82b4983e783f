"""The calls that host_cases.py uses. calls.cjs has the same."""

import numpy as np
import wgpu.utils

device = wgpu.utils.get_default_device()
encoders = []


def kernel(label, code):
    stage = {"module": device.create_shader_module(code=code)}
    return device.create_compute_pipeline(label=label, layout="auto", compute=stage)


def f32(values):
    return np.float32(values)


def u32(values):
    return np.uint32(values)


def ramp(count):
    return np.arange(1, count + 1).tolist()


def blank(size):
    return device.create_buffer(size=size, usage="STORAGE|INDIRECT|COPY_SRC|COPY_DST")


def uniform(size):
    return device.create_buffer(size=size, usage="UNIFORM|COPY_DST")


def head(buffer, size):
    return {"buffer": buffer, "offset": 0, "size": size}


def image(width):
    return device.create_texture(size=(width, 1, 1), format="rgba8unorm", usage="STORAGE_BINDING").create_view()


def write(buffer, data, offset=0):
    device.queue.write_buffer(buffer, offset, data)
    return buffer


def encoder():
    if not encoders:
        encoders.append(device.create_command_encoder())
    return encoders[0]


def encode(pipeline, buffers, groups):
    entries = [{"binding": binding, "resource": each} for binding, each in enumerate(buffers)]
    step = encoder().begin_compute_pass()
    step.set_pipeline(pipeline)
    step.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    if isinstance(groups, int):
        step.dispatch_workgroups(groups)
    else:
        step.dispatch_workgroups_indirect(groups, 0)
    step.end()


def clear(buffer, size=None):
    encoder().clear_buffer(buffer, 0, size)


def copy(source, target, size):
    encoder().copy_buffer_to_buffer(source, 0, target, 0, size)
    submit()


def submit():
    device.queue.submit([encoders.pop().finish()])


def run(pipeline, buffers, groups):
    encode(pipeline, buffers, groups)
    submit()


def read(buffer, size=None):
    device.queue.read_buffer(buffer, 0, size)
