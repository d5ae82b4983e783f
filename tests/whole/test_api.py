import json
import subprocess
import sys

import pytest
from sanitized_checks import kernel

import gpureport

KERNEL = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= 2; }
"""
CONFIG = """
checks:
  double: &double
    {wgsl: kernel.wgsl, shapes: {n: [1, 5]}, inputs: {x: [n]}, dispatch: n, expect: {x: 2 * x}}
  double_or_not: {<<: *double, expect: {x: 3 * x}}
"""
HERE = {"adapter": "lavapipe", "jobs": 1}


def test_one_check_runs_alone_and_writes_nothing(project, tmp_path, monkeypatch):
    project(CONFIG, KERNEL)
    monkeypatch.chdir(tmp_path)
    report = gpureport.run(check="double", **HERE)
    gpureport.assert_passed(report)
    assert isinstance(report, gpureport.Report) and isinstance(report.adapters[0], gpureport.Adapter)
    assert [(case.id, case.shape, case.max_abs_err) for case in report.cases] == [
        ("lavapipe/double[n=1]", {"n": 1}, 0),
        ("lavapipe/double[n=5]", {"n": 5}, 0),
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gpureport.yml", "kernel.wgsl"]


def test_failure_is_typed_and_raised_with_its_line_and_rerun_command(project, tmp_path):
    report = gpureport.run(str(project(CONFIG, KERNEL)), filter="n=5", seed=7, quick=True, out=tmp_path / "out", **HERE)
    passed, failed = report.cases
    assert not report.passed and passed.finding is None
    assert isinstance(failed.finding, gpureport.Finding)
    assert (failed.kind, failed.finding.buffer, failed.finding.wrong) == ("mismatch", "x", 5)
    assert failed.finding.worst[0].got == pytest.approx(failed.finding.worst[0].wanted * 2 / 3)
    said = r"double_or_not\[n=5\]: mismatch: 5 of 5 .*\n(.*kernel.wgsl:2:\d+ .*x\[id.x\] \*= 2.*\n)+"
    said += r"  Cause: with `3.0` in place of `2` at line 2.*\n.*--seed 7 --quick"
    with pytest.raises(AssertionError, match=said):
        gpureport.assert_passed(report)
    assert json.loads((tmp_path / "out/report.json").read_text())["seed"] == 7


def test_an_empty_filter_is_none_so_a_stale_known_entry_is_still_red(project):
    config = CONFIG.replace("{x: 3 * x}", "{x: 2 * x}, known: {reason: mended long ago}")
    report = gpureport.run(project(config, KERNEL), filter="", **HERE)
    assert [case.check for case in report.cases if case.is_red] == ["stale-known[check=double_or_not,entry=1]"]


def test_run_of_nothing_does_not_pass(project):
    with pytest.raises(AssertionError, match="no case's id contains 'absent'"):
        gpureport.assert_passed(gpureport.run(project(CONFIG, KERNEL), filter="absent", **HERE))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"check": "duble"}, "no check 'duble'; did you mean 'double'"),
        ({"seed": -1}, "`seed` must be at least 0"),
        ({"timeout": 0}, "`timeout` must be at least"),
        ({"jobs": 0}, "`jobs` must be at least 1"),
    ],
)
def test_bad_argument_is_a_config_error(project, arguments, cause):
    with pytest.raises(gpureport.ConfigError, match=cause):
        gpureport.run(project(CONFIG, KERNEL), **arguments)


def test_neither_the_driver_nor_a_hook_is_loaded_into_the_caller(project):
    config = CONFIG.replace("{x: 2 * x}", "{x: {python: hooks.py:twice}}")
    hooks = "import builtins\nbuiltins.hook_ran = True\ndef twice(x): return 2 * x"
    script = (
        "import builtins, sys, gpureport\n"
        f"report = gpureport.run({str(project(config, KERNEL, {'hooks.py': hooks}))!r}, check='double', **{HERE})\n"
        "print(report.passed, 'wgpu' in sys.modules, hasattr(builtins, 'hook_ran'))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["True", "False", "False"]


def test_config_may_be_a_mapping(project, tmp_path, monkeypatch):
    project(CONFIG, KERNEL.replace("(1)", "(SIZE)"))
    monkeypatch.chdir(tmp_path)
    check = {"wgsl": "kernel.wgsl", "shapes": {"n": range(1, 3)}, "defines": {"SIZE": "1, 1, 1"}, "dispatch": "n"}
    config = {"checks": {"it": check | {"inputs": {"x": ("n",)}, "expect": {"x": "(n + 1) * x"}}}}
    report = gpureport.run(config, **HERE)
    assert ([case.status for case in report.cases], report.notice) == (["passed", "failed"], "")
    again = eval(report.cases[1].rerun, {"gpureport": gpureport, "config": config})
    assert [(case.id, case.status) for case in again.cases] == [("lavapipe/it[n=2]", "failed")]


def test_the_call_that_reruns_a_mapping_is_strict_too(project, tmp_path, monkeypatch):
    project(CONFIG, kernel("y[g.x] = select(0u, x[g.x + 1u], g.x + 1u < n);", None, n=64).kernel)
    monkeypatch.chdir(tmp_path)
    keys = kernel("", None, n=64, outputs={"y": ["n"]}, values=["uniform"]).keys
    config = {"checks": {"it": {"wgsl": "kernel.wgsl", **keys}}}
    (case,) = gpureport.run(config, strict=True, **HERE).cases
    again = eval(case.rerun, {"gpureport": gpureport, "config": config})
    assert [each.status for each in (case, *again.cases)] == ["failed", "failed"]


@pytest.mark.parametrize(
    ("check", "message"),
    [({"shaps": 1}, r"^config\['checks'\]\['sum'\]\['shaps'\]: unknown key"), ({"expect": print}, "a hook is written")],
)
def test_mistake_in_a_mapping_is_located(check, message):
    with pytest.raises(gpureport.ConfigError, match=message):
        gpureport.run({"checks": {"sum": check}}, **HERE)
