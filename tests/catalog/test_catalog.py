import math

import pytest

from gpureport.config.loader import builtin_config, builtin_names
from gpureport.plan.cases import plan_cases
from gpureport.plan.scope import Scope
from gpureport.report import markdown, page
from gpureport.results.cases import accuracy_in

# Sizes that no built-in ships, given with its natural variables alone.
OWN_SHAPES = {
    **dict.fromkeys(("add", "multiply", "argmax", "max", "sum", "subgroup_sum", "transpose"), "{rows: 11, cols: 203}"),
    **dict.fromkeys(("layer_norm", "rms_norm", "softmax"), "{rows: 11, cols: 203}"),
    **dict.fromkeys(("matvec", "matvec_int8", "matvec_q4"), "{rows: 11, cols: 203}"),
    **dict.fromkeys(("gelu", "silu", "prefix_sum", "histogram"), "{n: 9001}"),
    **dict.fromkeys(("blur", "downsample"), "{h: 11, w: 203}"),
    "attention": "{tokens: 11, dim: 130}",
    "maths": "{function: log}",
    "matmul": "{m: 11, k: 203, n: 5}",
    "rope": "{tokens: 11, dim: 6}",
}


def not_passed(report):
    return [f"{case.id}: {case.kind}: {case.message}" for case in report.cases if case.status != "passed"]


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_passes_with_every_probe(name, project, run_config):
    report = run_config(project(f"checks: {{{name}: {{probes: all}}}}"))
    assert not_passed(report) == []
    assert all(case.judged and {"guard", "reorder", "repeat"} <= set(case.probes) for case in report.cases)
    if name == "subgroup_sum":
        assert {case.subgroup_sizes for case in report.cases} == {(4, 8, 16, 32, 64, 128)}


def test_every_built_in_takes_a_users_shapes_and_runs_no_probe_unasked(project, run_config):
    checks = "".join(f"  {name}: {{shapes: {OWN_SHAPES[name]}}}\n" for name in builtin_names())
    report = run_config(project(f"checks:\n{checks}"))
    assert not_passed(report) == []
    assert [(case.check, case.probes) for case in report.cases] == [(name, ()) for name in builtin_names()]


def test_one_case_needs_more_workgroups_than_an_axis_holds():
    def workgroups(case):
        return math.prod(Scope(case.check, case.shape).integers(case.check.passes[0].dispatch))

    assert max(map(workgroups, plan_cases(builtin_config()))) > 65_535


def test_the_reports_show_measured_against_allowed_error(project, run_config):
    report = run_config(project("checks: {maths: {shapes: {function: [sin, tanh]}}}"))
    notes = [note for case in report.cases for note in case.notes]
    assert "where WGSL allows 0.000488" in notes[0]  # 2^-11
    assert "where WGSL allows 1e-05" in notes[1]
    sin, tanh = (accuracy_in(note).error for note in notes)
    for text in (markdown.render(report).decode(), page.render(report).decode()):
        assert f"{sin:.3g} of 0.000488" in text
        assert f"{tanh:.3g} of 1e-05" in text


def test_a_function_that_is_out_of_spec_is_reported_and_leaves_the_run_green(project, run_config):
    # lavapipe has no such function, so a define swaps in a sine that is off by twice what WGSL allows.
    config = """
        checks:
          maths: {shapes: {function: sin}}
          bad_maths:
            use: maths
            shapes: {function: sin}
            defines: {TYPE: f32, ENABLE: "", BINARY: false, FUNCTION: "0x1p-10 + sin"}
    """
    report = run_config(project(config))
    assert [(case.status, case.kind) for case in report.cases] == [("passed", None), ("known", "mismatch")]
    assert report.cases[1].tolerance_used == pytest.approx(2, rel=0.01)
    assert report.passed
    (line,) = (line for line in markdown.render(report).decode().splitlines() if "less accurate than WGSL" in line)
    assert "bad_maths[function=sin]" in line
