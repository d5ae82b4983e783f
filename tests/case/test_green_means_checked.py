"""Runs that showed less than they seem to: they are red, or carry a warning."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from sample_checks import elementwise, outcomes, serial

from gpureport.case import adapter_runs, context
from gpureport.case.pipeline import run_case
from gpureport.cli.main import main
from gpureport.config.loader import load_config
from gpureport.plan.request import CaseRequest
from gpureport.records import replace
from gpureport.report import markdown
from gpureport.results.merge import MergeInput, merge

DOUBLE = elementwise("2.0 * v", "2 * x")
KEYS = "wgsl: kernel.wgsl, inputs: {x: [n]}, params: {n: n}, dispatch: 1, expect: {y: 2 * x}"


def two_checks(keys):
    return f"checks:\n  ok: {{{KEYS}, shapes: {{n: 5}}}}\n  loose: {{{KEYS}, {keys}}}\n"


def statuses(report):
    return [(case.check, case.status, case.kind) for case in report.cases]


def test_check_that_judged_nothing_is_red_beside_one_that_passed(project, run_config):
    report = run_config(project(two_checks("shapes: {n: 5}, values: uniform, tolerance: {rel: 1}"), DOUBLE.kernel))
    assert statuses(report) == [("ok", "passed", None), ("loose", "error", "unjudged")]
    assert report.cases[1].rerun
    assert not report.passed


def test_one_unjudged_case_is_a_warning_and_shards_are_judged_together(project, run_config):
    path = project(two_checks("shapes: {n: 5, r: [0, 1]}, values: uniform, tolerance: {rel: r}"), DOUBLE.kernel)
    shards = [MergeInput(str(index), run_config(path, shard=(index, 3))) for index in (1, 2, 3)]
    assert all(shard.report.passed for shard in shards)
    for report in (run_config(path), merge(shards)):
        assert report.passed
        assert [warning.kind for case in report.cases for warning in case.warnings] == ["unjudged"]
    assert not run_config(path, strict=True).passed


def test_known_can_accept_a_check_that_judges_nothing(project, run_config):
    keys = "shapes: {n: 5}, values: uniform, tolerance: {rel: 1}, known: [{kind: unjudged, reason: later}]"
    report = run_config(project(two_checks(keys), DOUBLE.kernel))
    assert statuses(report)[1] == ("loose", "known", "unjudged")
    assert report.passed


def test_missing_feature_is_a_skip_under_not_covered(project, run_config):
    big = "shapes: {n: 1000000000}, limits: adapter"
    report = run_config(project(two_checks(big), DOUBLE.kernel), strict=True)
    assert statuses(report)[1] == ("loose", "skipped", "unsupported")
    assert report.passed
    assert "of loose did not run on lavapipe" in markdown.render(report).decode().partition("### Not covered")[2]


@pytest.fixture
def run_slowly(project, monkeypatch):
    """Runs a case on lavapipe with a clock at which every run takes a second."""

    def run(sample, timeout_s):
        clock, perform = SimpleNamespace(now=0.0), adapter_runs.perform

        def timed(device, runs):
            clock.now += len(runs)
            return perform(device, runs)

        monkeypatch.setattr(adapter_runs, "perform", timed)
        monkeypatch.setattr(context, "time", SimpleNamespace(perf_counter=lambda: clock.now))
        (check,) = load_config(project(sample.config, sample.kernel)).checks
        return run_case(check, CaseRequest("k", {"n": 200}, "lavapipe", timeout_s=timeout_s)).case

    return run


def test_fault_in_a_late_family_shows_although_the_probes_do_not_fit(run_slowly):
    case = run_slowly(DOUBLE.edited("2.0 * v", "2.0 * min(v, 50000.0)"), timeout_s=14)
    assert (case.kind, case.finding.values) == ("mismatch", "huge")


def test_cut_in_the_probes_is_a_warning_in_the_table(run_slowly, run_sample):
    case = run_slowly(DOUBLE, timeout_s=18)
    assert (case.status, len(case.values), [warning.kind for warning in case.warnings]) == ("passed", 8, ["timeout"])
    report = replace(run_sample(DOUBLE), cases=(case,))
    assert "| k | ⚠️ 1 passed, 1 warning, cut short" in markdown.render(report).decode()


def test_cut_in_the_plain_runs_is_no_pass(run_slowly):
    case = run_slowly(DOUBLE, timeout_s=8)
    assert (case.status, case.kind, [warning.kind for warning in case.warnings]) == ("skipped", "unjudged", ["timeout"])


def test_trials_too_large_to_keep_get_the_same_probes(run_slowly, monkeypatch):
    roomy = run_slowly(DOUBLE, timeout_s=1000)
    monkeypatch.setattr(adapter_runs, "_KEPT_BYTES", 0)
    assert run_slowly(DOUBLE, timeout_s=1000) == roomy


ABORTS = """
    import os
    calls = []
    def verify():
        calls.append(1)
        if len(calls) > {}:
            os.abort()
"""
# The math probe changes its scratch, so `verify` is called again under that probe.
CURVED = (
    elementwise("v", "x", extra="@group(0) @binding(3) var<storage, read_write> squares: array<f32>;")
    .edited("y[i] =", "squares[i] = pow(v, 2.0); y[i] =")
    .with_keys(shapes={"n": 200}, values=["uniform"], scratch={"squares": ["n"]})
    .with_keys(probes=["math", "browser"], verify={"python": "h.py:verify"})
)


def test_abort_under_a_probe_gets_a_rerun_without_and_a_warning(project, run_config):
    (case,) = run_config(project(CURVED.config, CURVED.kernel, {"h.py": ABORTS.format(1)})).cases
    assert (case.status, [warning.kind for warning in case.warnings]) == ("passed", ["crash"])
    assert "math" in case.not_applied
    assert case.probes == ("browser",)


def test_abort_in_a_plain_run_stays_red(project, run_config):
    assert outcomes(run_config(project(CURVED.config, CURVED.kernel, {"h.py": ABORTS.format(0)}))) == {
        ("error", "crash")
    }


def test_with_no_config_every_report_starts_by_saying_so(project, tmp_path, monkeypatch, capsys):
    project(None, files={"kernels/gpureport.yml": "", ".github/workflows/gpureport.yml": ""})
    monkeypatch.chdir(tmp_path)
    assert main(["-k", "gelu[n=1]", "-o", "out"]) == 0
    notice = json.loads(Path("out/report.json").read_text())["notice"]
    assert "none of your shaders ran" in notice
    assert "kernels/gpureport.yml" in notice
    assert "workflows" not in notice
    assert capsys.readouterr().out.startswith(notice)
    assert "none of your shaders ran" in Path("out/summary.md").read_text().split("\n")[2]
    assert "none of your shaders ran" in Path("out/report.html").read_text().partition("</header>")[0]


def test_dangling_link_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("gpureport.yml").symlink_to("moved.yml")
    assert main([]) == 2
    assert "moved.yml" in capsys.readouterr().err


def test_a_long_kernel_with_no_workgroup_memory_loses_little_past_the_budget(run_sample):
    long_sum = serial("var s = 0.0; for (var i = 0u; i < n; i++) { s += x[i]; } y[0] = s;", "sum(x)", sizes=[900])
    (case,) = run_sample(long_sum.with_keys(probes=["sanitize"]), budget=0.001).cases
    assert (case.status, case.warnings) == ("passed", ())
    assert "all were watched for stray indexes" in case.not_applied["sanitize"]
    assert "0 (0%) were simulated" in case.not_applied["sanitize"]
