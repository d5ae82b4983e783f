"""What it takes to record a C program's loop of small steps on wgpu-py's wgpu-native: native_speed.py [STEPS]

A step is a uniform write, an encoder, a pass, a dispatch and a submit. A ratio is the median of five rounds' own.
"""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from gpureport.capture import launching
from gpureport.capture.recording import Limits

ROUNDS = 5
PROGRAM = """
#include <time.h>
#include "gpu.h"

int main(int count, char **words) {
    open_device((WGPUDeviceDescriptor){0});
    WGPUComputePipeline pipeline = make_pipeline(
        "@group(0) @binding(0) var<uniform> step: u32; @group(0) @binding(1) var<storage, read_write> x: array<u32>;"
        "@compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) { x[i] += step; }", "main");
    WGPUBuffer params = make_buffer(4, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
    WGPUBuffer x = make_buffer(256, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc);
    WGPUBindGroup group = bind_two(pipeline, params, x);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    clock_t cpu = clock();
    uint32_t step = 0;
    for (uint32_t steps = atoi(words[1]); step < steps; step++) {
        wgpuQueueWriteBuffer(queue, params, 0, &step, 4);
        WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
        WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
        wgpuComputePassEncoderSetPipeline(pass, pipeline);
        wgpuComputePassEncoderSetBindGroup(pass, 0, group, 0, NULL);
        wgpuComputePassEncoderDispatchWorkgroups(pass, 1, 1, 1);
        wgpuComputePassEncoderEnd(pass);
        wgpuComputePassEncoderRelease(pass);
        submit(encoder);
    }
    read_buffer(x, &step, 4);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double wall_s = end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec);
    fprintf(fopen(words[2], "w"), "%f %f", wall_s, (double)(clock() - cpu) / CLOCKS_PER_SEC);
}
"""


def main(steps: str = "10000") -> None:
    resources = Path(find_spec("wgpu").origin).with_name("resources")
    with tempfile.TemporaryDirectory() as scratch:
        program, times = Path(scratch, "steps"), Path(scratch, "times")
        flags = [f"-I{resources}", f"-I{Path(__file__).parents[1] / 'examples/native'}", f"-L{resources}"]
        flags += ["-l:libwgpu_native-release.so", f"-Wl,-rpath,{resources}", "-o", str(program)]
        subprocess.run(["cc", "-O2", "-g", "-x", "c", "-", *flags], input=PROGRAM, text=True, check=True)
        command, rounds = [str(program), steps, str(times)], []
        for _ in range(ROUNDS):
            subprocess.run(command, check=True)
            alone = [float(each) for each in times.read_text().split()]
            with launching.recording_folder(Limits()) as folder:
                assert launching.run_program(command, launching.recording_variables(folder)) == 0
                assert list(folder.glob("*.native.recording"))
            rounds.append([alone[0], *(float(a) / b for a, b in zip(times.read_text().split(), alone, strict=True))])
    alone_s, wall, cpu = zip(*rounds, strict=True)
    print(
        f"Alone: {median(alone_s):.2f} s. Recorded: {median(wall):.2f} ({min(wall):.2f} to {max(wall):.2f}) times that,"
    )
    print(f"and {median(cpu):.2f} times the CPU time.")


if __name__ == "__main__":
    main(*sys.argv[1:])
