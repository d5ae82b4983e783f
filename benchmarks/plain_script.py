"""The yardstick for verdict_speed.py: the same work in one process, on plain wgpu-py, as its own examples do it.

Usage: plain_script.py check | plain_script.py suite REPORT.json
"""

import itertools
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import wgpu

HERE = Path(__file__).parent
KERNELS = {
    "matmul": HERE.parent / "tests/corpus/matmul/kernel.wgsl",
    "softmax": HERE.parent / "tests/corpus/softmax/kernel.wgsl",
    "rms_norm": HERE / "plain_rms_norm.wgsl",
}
device = wgpu.gpu.request_adapter_sync(power_preference="high-performance").request_device_sync()
pipelines = {}


def run(kernel, inputs, output_size, params, groups):
    if kernel not in pipelines:
        module = device.create_shader_module(code=KERNELS[kernel].read_text())
        pipelines[kernel] = device.create_compute_pipeline(layout="auto", compute={"module": module})
    usage = wgpu.BufferUsage
    buffers = [device.create_buffer_with_data(data=array, usage=usage.STORAGE) for array in inputs]
    buffers.append(output := device.create_buffer(size=4 * output_size, usage=usage.STORAGE | usage.COPY_SRC))
    buffers.append(device.create_buffer_with_data(data=np.array(params, np.uint32), usage=usage.UNIFORM))
    entries = [{"binding": index, "resource": {"buffer": buffer}} for index, buffer in enumerate(buffers)]
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipelines[kernel])
    compute.set_bind_group(
        0, device.create_bind_group(layout=pipelines[kernel].get_bind_group_layout(0), entries=entries)
    )
    compute.dispatch_workgroups(*groups)
    compute.end()
    device.queue.submit([encoder.finish()])
    return np.frombuffer(device.queue.read_buffer(output), np.float32)


def require_close(got, wanted, tolerance):
    if not np.abs(got - wanted.ravel()).max() <= tolerance:
        sys.exit("wrong result")


def wave(phase, *shape):
    i = np.arange(np.prod(shape))
    return (np.sin(0.37 * i + phase) * np.cos(0.11 * i)).reshape(shape).astype(np.float32)


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    got = run("matmul", [a, b], m * n, [m, k, n], [-(-n // 16), -(-m // 16)])
    require_close(got, a.astype(float) @ b.astype(float), 1e-4)


def softmax(x):
    weights = np.exp(x.astype(float) - x.max(axis=1, keepdims=True))
    got = run("softmax", [x], x.size, [x.shape[1]], [len(x)])
    require_close(got, weights / weights.sum(axis=1, keepdims=True), 1e-6)


def rms_norm(x, weight):
    wanted = x / np.sqrt(np.mean(x.astype(float) ** 2, axis=1, keepdims=True) + 1e-5) * weight
    require_close(run("rms_norm", [x, weight], x.size, [x.shape[1]], [len(x)]), wanted, 1e-4)


def check():
    matmul(wave(0.1, 37, 53), wave(0.7, 53, 29))
    softmax(wave(1.3, 7, 1031))
    rms_norm(wave(2.1, 5, 777), wave(0.4, 777))


def suite(report):
    """As many runs of each case as the report has. Each draws everyday values and computes its reference."""
    rng = np.random.default_rng(0)
    families = [
        lambda *shape: rng.uniform(-1, 1, shape).astype(np.float32),
        lambda *shape: rng.integers(-4, 5, shape).astype(np.float32),
        lambda *shape: rng.integers(1, 5, shape).astype(np.float32),
    ]
    for case in json.loads(Path(report).read_text())["cases"]:
        size = SimpleNamespace(**case["shape"])
        for draw in itertools.islice(itertools.cycle(families), case["runs"]):
            if case["check"] == "matmul":
                matmul(draw(size.m, size.k), draw(size.k, size.n))
            else:
                softmax(draw(size.rows, size.cols))


if __name__ == "__main__":
    check() if sys.argv[1] == "check" else suite(sys.argv[2])
