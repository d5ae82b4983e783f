"""What it takes to record a loop of small steps, and to watch it: capture_speed.py [--steps N] [--repeats N]

A step is a uniform write, an encoder, a pass, a dispatch and a submit. A time is that of the loop and of reading its
result, in a fresh process, and the memory is that process's peak. Watching is all that a worker does for the case
`program`: reading the recording, compiling, replaying, and looking for faults in kernels and in host code.

Each round runs all three, so that they meet the same load, and a ratio is the median of the rounds' own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from gpureport.capture import launching
from gpureport.capture.recording import Limits

RECORDING_GOAL, WATCHING_GOAL = 1.5, 5
WATCHING = """
import json, resource, sys, time
from pathlib import Path
from gpureport.engines.opening import open_engine
from gpureport.engines.webgpu.adapters import list_adapters
from gpureport.recording.requests import ReplayRequest
from gpureport.replay.program import check_program

open_engine(label := next(each.label for each in list_adapters() if each.selected))
start_s, start_cpu_s = time.perf_counter(), time.process_time()
found = check_program(ReplayRequest((Path(sys.argv[1]),), label, 60), {}, lambda *progress: None)
assert found.watched and not (found.told or found.in_part)
peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
print(json.dumps([time.perf_counter() - start_s, time.process_time() - start_cpu_s, peak_mib]))
"""
PROGRAM = '''
import json, resource, struct, sys, time
import wgpu.utils

CODE = """
struct Params { step: u32, dt: f32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    x[id.x] += params.dt * f32(params.step % 7u);
}"""
device = wgpu.utils.get_default_device()
params = device.create_buffer(size=8, usage="UNIFORM|COPY_DST")
x = device.create_buffer(size=4 * 256, usage="STORAGE|COPY_SRC")
stage = {"module": device.create_shader_module(code=CODE), "entry_point": "main"}
pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
entries = [{"binding": 0, "resource": params}, {"binding": 1, "resource": x}]
group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

start_s, start_cpu_s = time.perf_counter(), time.process_time()
for step in range(int(sys.argv[1])):
    device.queue.write_buffer(params, 0, struct.pack("<If", step, 0.01))
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(4)
    compute.end()
    device.queue.submit([encoder.finish()])
device.queue.read_buffer(x)
peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
print(json.dumps([time.perf_counter() - start_s, time.process_time() - start_cpu_s, peak_mib]))
'''


class Cost(NamedTuple):
    time_s: float
    cpu_s: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.time_s:6.2f} s {self.cpu_s:6.2f} s of CPU {self.peak_mib:6.0f} MiB"


def run(program: Path, steps: int, variables: Mapping[str, str]) -> Cost:
    printed = subprocess.check_output([sys.executable, program, str(steps)], env={**os.environ, **variables})
    return Cost(*json.loads(printed))


def compare(name: str, costs: Sequence[Cost], alone: Sequence[Cost], goal: float) -> bool:
    """Whether it meets the goal."""
    times = [cost.time_s / own.time_s for cost, own in zip(costs, alone, strict=True)]
    cpu = median(cost.cpu_s / own.cpu_s for cost, own in zip(costs, alone, strict=True))
    spread = f"from {min(times):.2f} to {max(times):.2f}; {cpu:.2f} in CPU time; goal: {goal}"
    print(f"{name} takes {median(times):.2f} times the program's own time ({spread})")
    return median(times) <= goal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    alone, recorded, watched = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "loop.py")
        program.write_text(PROGRAM)
        for _ in range(args.repeats):
            alone.append(run(program, args.steps, {}))
            with launching.recording_folder(Limits()) as folder:
                recorded.append(run(program, args.steps, launching.recording_variables(folder)))
                (path,) = folder.glob("*.recording")
                size_bytes = path.stat().st_size
                watched.append(Cost(*json.loads(subprocess.check_output([sys.executable, "-c", WATCHING, path]))))
    for name, costs in {"alone": alone, "recorded": recorded, "watched": watched}.items():
        print(f"{name:8} {Cost(*map(median, zip(*costs, strict=True)))}")
    print(f"a step takes {size_bytes / args.steps:.0f} bytes")
    met = compare("recording", recorded, alone, RECORDING_GOAL), compare("watching", watched, alone, WATCHING_GOAL)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
