"""Real programs on real wgpu-py."""

import os
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from capturing import CAPTURE, assert_textures, assert_tour, capture, checks, data

from gpureport.report.findings import group_findings
from gpureport.results.identity import label_of
from gpureport.wgsl.source import MAX_SHADER_BYTES

pytestmark = pytest.mark.usefixtures("here")


def python(code, *flags):
    return capture(*flags, "--", sys.executable, "-c", f"from kernels import reverse\n{code}")


def test_the_tour_in_another_environment_with_a_sitecustomize_of_its_own(run_config):
    venv.create("other", symlinks=True)
    (packages,) = Path("other/lib").glob("*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if each.name.startswith(("wgpu", "numpy", "cffi", "_cffi", "pycparser", "rendercanvas")):
            (packages / each.name).symlink_to(each)
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text(
        "import importlib.util, sys\n"
        "if 'other' in sys.prefix:\n"
        "    print('own', importlib.util.find_spec('gpureport'), [p for p in sys.path if 'capture/python' in p])\n"
    )
    command = ["sh", "-c", 'PYTHONPATH="${PYTHONPATH%%:*}:own" other/bin/python tour.py']
    ran = capture("--", *command)
    assert ran.returncode == 0, ran.stderr
    own, printed = ran.stdout.lower().splitlines()
    assert own == "own none []"
    assert checks()["add_immediates"]["requires"] == ["immediates"]  # or it is warned that browsers lack them
    assert_tour(printed, run_config, "tour.py")


def test_each_sort_of_texture_is_replayed_as_its_kernel_saw_it(run_config):
    ran = capture("--", sys.executable, "textures.py")
    assert ran.stdout == subprocess.check_output([sys.executable, "textures.py"], text=True), ran.stderr
    assert_textures(ran.stdout, run_config)


@pytest.mark.parametrize(
    ("edit", "kind", "line"),
    [
        ([], None, None),
        (["dst, id.xy", "dst, id.xy / 2"], "race", "textureStore"),
        (["id.xy + 1", "id.xy + 2"], "out-of-bounds", "textureLoad"),
    ],
)
def test_a_chain_of_mip_levels(run_config, here, edit, kind, line):
    assert capture("--", sys.executable, "pyramid.py", *edit).returncode == 0
    first = run_config(here / "out/gpureport.yml").cases[1]
    assert first.kind == kind
    if kind:
        shown = [place.text for place in first.finding.places]
        assert line in shown[0]
        assert "dispatch_workgroups" in shown[-1]
    else:
        assert first.status == "passed"
        assert (data(checks()["halve.1"], "src") == np.arange(192).reshape(4, 12, 4)[1::2, 1::2]).all()


def test_a_race_is_found_in_the_saved_shader_and_at_the_call(run_config, here):
    ran = python("reverse(has_barrier=False); reverse(24, has_barrier=False); raise SystemExit(7)")
    assert ran.returncode == 7
    cases = run_config(here / "out/gpureport.yml").cases
    assert {label_of(case.check): case.kind for case in cases} == {"main.1": "race", "main.2": "race", "program": None}
    shown = [(label_of(place.file), place.text.strip()[:14]) for place in cases[0].finding.places]
    assert any(file.endswith("out/shaders/main.wgsl") and text == "tile[i] = x[mi" for file, text in shown)
    assert len(group_findings(cases)) == 1
    assert shown[-1] == ("kernels.py", "return compute")


def test_repeats_fold_and_what_limits_leave_out_is_said():
    code = "for n in [16] * 20 + [*range(24, 200, 8), 8, 43, 5000]: reverse(n)\nreverse(40000, comment='large')"
    ran = python(code, "--max-dispatch-mib", "0.1")
    assert [data(check, "x").size for check in checks().values()][::3] == [8, 5000]
    assert len(checks()) == 4
    assert "from 46 dispatches" in ran.stderr
    for text in map(label_of, (ran.stderr, Path("out/gpureport.yml").read_text())):
        assert "Left out: main at 22 other sizes: over the limit --max-sizes 4" in text
        assert "Left out: main: its buffers are over the limit --max-dispatch-mib 0.1" in text


def test_a_late_large_dispatch_is_kept_although_its_buffers_are_the_same():
    python("for groups in [*range(1, 20), 200]: reverse(5000, groups=groups)")
    assert [check["dispatch"][0] for check in checks().values()][::3] == [1, 200]


def test_children_are_recorded_whatever_their_environment_and_a_crash_loses_nothing():
    ran = python(
        "import os, subprocess, sys\n"
        "child = [sys.executable, '-c', 'import kernels; kernels.reverse(16)']\n"
        "subprocess.run(child, env={'PYTHONPATH': '.'}, check=True)\n"
        "reverse(8); os.kill(os.getpid(), 9)"
    )
    assert ran.returncode == 128 + signal.SIGKILL
    assert [data(check, "x").size for check in checks().values()] == [8, 16]


def test_a_signal_reaches_the_program_and_the_capture_is_still_written():
    code = "import kernels, time; kernels.reverse(); print(flush=True); time.sleep(100)"
    with subprocess.Popen([*CAPTURE, "--", sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert list(checks()) == ["main"]


@pytest.mark.parametrize(("code", "wanted"), [("pass", 2), ("raise SystemExit(5)", 5)])
def test_no_compute_work_is_an_error(code, wanted):
    ran = capture("--", sys.executable, "-c", code)
    assert (ran.returncode, os.path.exists("out")) == (wanted, False)
    assert "error: the program did no compute work" in ran.stderr


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-p", "gpureport.pytest_plugin", "-p", "xdist.plugin", *arguments]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_XDIST_WORKER": ""},
    )


@pytest.mark.parametrize(("has_barrier", "flags"), [(True, []), (False, ["-n", "1"])])
def test_pytest_captures_and_checks(has_barrier, flags):
    Path("conftest.py").write_text("import wgpu.utils\nwgpu.utils.get_default_device()")
    Path("test_it.py").write_text(f"import kernels\ndef test_it(): kernels.reverse(has_barrier={has_barrier})")
    ran = run_pytest("--gpureport", "--gpureport-args=--adapter lavapipe", "test_it.py", *flags)
    assert ran.returncode == (0 if has_barrier else 1), ran.stdout
    assert "1 passed in" in ran.stdout
    assert ("Look at: test_it.py:2:1" in ran.stdout) != has_barrier
    assert Path("gpureport-capture/gpureport.yml").exists()
    assert Path("gpureport-results/junit.xml").exists()


def test_pytest_fails_on_a_kernel_that_was_left_out():
    code = "'@group(0) @binding(0) var<storage, read_write> y: u32; @compute @workgroup_size(1) fn main() { y++; }'"
    big = f"pipeline('big', code={code} + ' ' * {MAX_SHADER_BYTES})"
    test = f"def test_it(): run(pipeline('good'), buffer([1])); run({big}, buffer([1]))"
    Path("test_it.py").write_text(f"from steps import *\n{test}")
    ran = run_pytest("--gpureport", "--gpureport-args=--adapter lavapipe --quick", "test_it.py")
    assert (ran.returncode, "big: unchecked" in label_of(ran.stdout)) == (1, True), ran.stdout


def test_pytest_leaves_no_recording_when_it_is_terminated(here, monkeypatch):
    (here / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(here / "temporary"))
    Path("test_it.py").write_text("import kernels, os\ndef test_it(): kernels.reverse(); os.kill(os.getpid(), 15)")
    assert run_pytest("--gpureport", "test_it.py").returncode == -signal.SIGTERM
    assert not list(here.glob("temporary/gpureport-*"))


def test_unused_the_plugin_loads_nothing():
    loaded = "sorted(name for name in sys.modules if 'gpureport' in name or name == 'numpy')"
    wanted = ["gpureport", "gpureport.pytest_plugin", "gpureport.version"]
    Path("test_it.py").write_text(f"import sys\ndef test_it(): assert {loaded} == {wanted}")
    assert run_pytest("test_it.py").returncode == 0


_IN_PLACE = """
import wgpu
adapter = wgpu.gpu.request_adapter_sync()
device = adapter.request_device_sync(required_features=["texture-adapter-specific-format-features"])
for format_ in ("r32float", "rgba8unorm", "rg32float"):
    code = f'''@group(0) @binding(0) var t: texture_storage_2d<{format_}, read_write>;
    @compute @workgroup_size(1) fn main() {{ textureStore(t, vec2(0), textureLoad(t, vec2(0)) + 0.25); }}'''
    stage = {"module": device.create_shader_module(code=code), "entry_point": "main"}
    pipeline = device.create_compute_pipeline(label=format_, layout="auto", compute=stage)
    view = device.create_texture(size=(1, 1, 1), format=format_, usage="STORAGE_BINDING").create_view()
    entries = [{"binding": 0, "resource": view}]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(1)
    compute.end()
    device.queue.submit([encoder.finish()])
"""


def test_a_check_names_the_features_that_its_program_asked_for(run_config):
    ran = python(_IN_PLACE)
    assert ran.returncode == 0, ran.stderr
    said = [(check.get("requires"), check.get("limits")) for check in checks().values()]
    assert said == [(None, None), (["texture-formats-tier2"], None), (None, "adapter")]
    report = run_config(Path("out/gpureport.yml").absolute())
    assert report.passed
    assert [bool(case.warnings) for case in report.cases] == [False, False, True, False]
