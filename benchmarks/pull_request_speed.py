"""What a pull request that changes one of 50 kernels costs beside the whole check: pull_request_speed.py

The config has the corpus's right kernels, each in several versions. The capture is of a program that runs 50 tiled
matrix products, each with an activation of its own, at three sizes. Times are whole commands, and leave out capturing.
Each round runs both commands, and a ratio is the median of the rounds' own.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

KERNELS, GOAL = 50, 0.25
CORPUS = Path(__file__).parents[1] / "tests/corpus"
PROGRAM = """
import struct, sys
import numpy as np, wgpu.utils

CODE = '''
@group(0) @binding(0) var<storage> a: array<f32>;
@group(0) @binding(1) var<storage, read_write> c: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> rows: array<array<f32, 8>, 8>;
var<workgroup> columns: array<array<f32, 8>, 8>;
fn at(row: u32, column: u32) -> f32 {
    if (row < n && column < n) { return a[row * n + column]; }
    return 0.0;
}
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) g: vec3u, @builtin(local_invocation_id) l: vec3u) {
    var sum = 0.0;
    for (var k = 0u; k < n; k += 8u) {
        rows[l.y][l.x] = at(g.y, k + l.x);
        columns[l.y][l.x] = at(k + l.y, g.x);
        workgroupBarrier();
        for (var i = 0u; i < 8u; i++) { sum += rows[l.y][i] * columns[i][l.x]; }
        workgroupBarrier();
    }
    if (g.x < n && g.y < n) { c[g.y * n + g.x] = ACTIVATION; }
}'''
device = wgpu.utils.get_default_device()
for number in range(int(sys.argv[1])):
    activation = f"max(sum, {number}.0)" if number or sys.argv[2] == "base" else "max(0.0, sum)"
    stage = {"module": device.create_shader_module(code=CODE.replace("ACTIVATION", activation))}
    pipeline = device.create_compute_pipeline(label=f"layer{number}", layout="auto", compute=stage)
    for n in (20, 75, 128):
        a = device.create_buffer_with_data(data=np.random.default_rng(n).random(n * n, "f4"), usage="STORAGE")
        c = device.create_buffer(size=4 * n * n, usage="STORAGE|COPY_SRC")
        size = device.create_buffer_with_data(data=struct.pack("I", n), usage="UNIFORM")
        entries = [{"binding": at, "resource": each} for at, each in enumerate((a, c, size))]
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
        compute.dispatch_workgroups(-(-n // 8), -(-n // 8))
        compute.end()
        device.queue.submit([encoder.finish()])
        device.queue.read_buffer(c)
"""


def gpureport(folder: Path, *arguments: str) -> float:
    """Its time in seconds. It has to pass."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "gpureport", *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def write_config(folder: Path, side: str) -> None:
    for number, source in zip(range(KERNELS), itertools.cycle(sorted(CORPUS.glob("*/kernel.wgsl")))):
        own = shutil.copytree(source.parent, folder / f"k{number}")
        text = f"{source.read_text()}\nconst VERSION = {number};\n"
        is_edited = side == "head" and number == 0
        (own / source.name).write_text(text.replace("id.x", "(id.x + 0u)", 1) if is_edited else text)
    included = {f"k{number}": f"k{number}/gpureport.yml" for number in range(KERNELS)}
    (folder / "gpureport.yml").write_text(json.dumps({"include": included}))


def write_capture(folder: Path, side: str) -> None:
    (program := folder.with_name("program.py")).write_text(PROGRAM)
    gpureport(folder.parent, "capture", "-o", folder.name, "--", sys.executable, program.name, str(KERNELS), side)


WRITERS = {"config": write_config, "capture": write_capture}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=WRITERS)
    arguments, ratios = parser.parse_args(), []
    for name in [arguments.only] if arguments.only else WRITERS:
        with tempfile.TemporaryDirectory() as scratch:
            base, head, times = Path(scratch, "base"), Path(scratch, "head"), []
            for folder in (base, head):
                WRITERS[name](folder, folder.name)
            for _ in range(arguments.rounds):
                shutil.rmtree(head / "gpureport-results", ignore_errors=True)
                times.append((gpureport(base), gpureport(head, "--against", "../base")))
            cases = json.loads((head / "gpureport-results/report.json").read_text())["cases"]
        assert any(case["is_compared"] for case in cases)
        whole_s, changed_s = map(median, zip(*times, strict=True))
        ratios.append(median(changed / whole for whole, changed in times))
        reused = f"{sum(case['is_reused'] for case in cases)} of {len(cases)} cases reused"
        print(f"{name}: {changed_s:.1f} s against {whole_s:.1f} s, {ratios[-1]:.2f} (goal: {GOAL}); {reused}")
    return int(max(ratios) > GOAL)


if __name__ == "__main__":
    sys.exit(main())
