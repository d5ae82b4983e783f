"""A program with subgroup matrices is recorded on Dawn's Null backend, since no CPU driver has them."""

import sys
from pathlib import Path

import pytest
from capturing import capture
from sample_checks import red_cases

SHADER = """enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(128) fn main(@builtin(subgroup_id) s: u32) {
    subgroupMatrixStore<row_major>(&y, s * 64u, subgroup_matrix_result<f32, 8, 8>(1), 8u);
}"""
PROGRAM = """import os, sys, wgpudawn
from wgpudawn.backends.dawn.extras import set_instance_extras
os.environ["WGPU_BACKEND_TYPE"] = "Null"
set_instance_extras(enable_toggles=["allow_unsafe_apis"])
features = ["subgroups", "chromium-experimental-subgroup-matrix"]
device = wgpudawn.gpu.request_adapter_sync().request_device_sync(required_features=features)
module = device.create_shader_module(code=open("fill.wgsl").read())
pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
entries = [{"binding": 0, "resource": {"buffer": device.create_buffer(size=int(sys.argv[1]), usage="STORAGE")}}]
encoder = device.create_command_encoder()
compute = encoder.begin_compute_pass()
compute.set_pipeline(pipeline)
compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
compute.dispatch_workgroups(1)
compute.end()
device.queue.submit([encoder.finish()])
"""


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(("size_bytes", "found"), [(1024, []), (1020, [("simulator", "out-of-bounds")])])
def test_its_kernel_is_checked_and_replayed_on_the_simulator(run_config, size_bytes, found):
    Path("fill.wgsl").write_text(SHADER)
    Path("main.py").write_text(PROGRAM)
    assert capture("--", sys.executable, "main.py", str(size_bytes)).returncode == 0
    report = run_config(Path("out/gpureport.yml").absolute(), use=[])
    assert [(case.adapter, case.kind) for case in red_cases(report)] == found
    notes = " ".join(note for case in report.cases if case.check == "program" for note in case.notes)
    assert "1 dispatch was replayed and watched" in notes
    assert "no driver ran the subgroup matrices" in notes
