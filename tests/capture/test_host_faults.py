"""Faults in a program's own calls, in Python."""

import sys
from pathlib import Path

import pytest
from capturing import capture
from host_cases import (
    DOUBLE,
    PARTIALS,
    SUM,
    F,
    Y,
    assert_faults_are_found,
    assert_look_alikes_pass,
    checked,
    data,
    shader,
    told,
)

IMMEDIATES = """
import struct, wgpu
device = wgpu.gpu.request_adapter_sync().request_device_sync(
    required_features=["immediates"], required_limits={{"max-immediate-size": 16}})
entry = {{"binding": 0, "visibility": "COMPUTE", "buffer": {{"type": "storage"}}}}
group = device.create_bind_group_layout(entries=[entry])
layout = device.create_pipeline_layout(bind_group_layouts=[group], immediate_size=4)
module = device.create_shader_module(code={code!r})
pipeline = device.create_compute_pipeline(layout=layout, compute={{"module": module}})
y, encoder = device.create_buffer(size=32, usage="STORAGE|COPY_SRC"), device.create_command_encoder()
step = encoder.begin_compute_pass()
step.set_pipeline(pipeline)
step.set_bind_group(0, device.create_bind_group(layout=group, entries=[{{"binding": 0, "resource": y}}]))
step.set_immediates(0, struct.pack("f", 12), 0, 4)
step.dispatch_workgroups(1)
step.end()
device.queue.submit([encoder.finish()])
device.queue.read_buffer(y)
"""

pytestmark = pytest.mark.usefixtures("here")


def test_each_fault_is_told_once_at_its_own_line_and_no_shader_is_blamed(run_config):
    assert_faults_are_found(run_config, "python")


def test_right_programs_that_look_like_them_get_no_warning(run_config):
    assert_look_alikes_pass(run_config, "python")


def test_stale_data_is_told_at_the_shaders_line_and_then_at_the_calls_that_left_it_and_got_it(run_config):
    calls = f"{Y}; z = blank(4)\nrun(k, [{data(64)}, y], 8); run(j, [y, z], 1); read(z)\n"
    calls += f"run(k, [{data(16)}, y], 2)\nrun(j, [y, z], 1)\nread(z)"
    cases = checked(run_config, "python", {"sums": (calls, PARTIALS, SUM)}, filter="program")
    (finding,) = (each for case in cases for each in case.findings)
    assert [(Path(each.file).suffix, each.line, each.role) for each in finding.places] == [
        (".wgsl", 5, "read here"),
        (".py", 5, "dispatched here"),
        (".py", 4, "the earlier pass"),
        (".py", 3, "the stale data is from here"),
        (".py", 6, "read back here"),
    ]


def test_a_readback_before_the_submit_is_told(run_config):
    programs = {"early": (f"{Y}; encode(k, [{data(8)}, y], 1); read(y); submit()", DOUBLE)}
    ((_, message, is_red),) = told(checked(run_config, "python", programs, filter="program"), programs)["early"]
    assert ("encoded and not submitted" in message, is_red) == (True, False)


def test_wrong_bits_in_immediates_are_told_at_the_dispatch(run_config):
    code = shader("y[i] = f32(i % p);", "var<immediate> p: u32;\n", y=F)
    Path("main.py").write_text(IMMEDIATES.format(code=code))
    assert capture("--", sys.executable, "main.py").returncode == 0
    (warning,) = (
        each
        for case in run_config(Path("out/gpureport.yml").absolute()).cases
        for each in case.warnings
        if each.kind == "host"
    )
    assert "the bits of the float 12.0" in warning.message
    assert "dispatch_workgroups" in Path("main.py").read_text().splitlines()[warning.places[0].line - 1]


def test_a_rewrite_that_cannot_be_tried_is_a_warning_and_the_report_says_what_was_not_tried(run_config):
    calls = "x = blank(65 << 20); y = blank(64); p = uniform(4)"
    calls += "".join(f"; write(p, u32([{n}])); encode(k, [x, y, p], 1)" for n in (0, 8)) + "; submit(); read(y)"
    programs = {"table": (calls, shader("y[p + i] = x[i] + 1.0;", x=F, y=F, p="u32"))}
    cases = checked(run_config, "python", programs)
    ((_, message, is_red),) = told(cases, programs)["table"]
    assert (message.endswith("no replay could try what that changes"), is_red) == (True, False)
    assert any("or unwritten elements were not looked for" in note for case in cases for note in case.notes)
