"""With --quick, small cases share a task and a submission. Each still gets the result that it would get alone."""

import pytest
from sample_checks import elementwise

from gpureport.config.loader import load_config
from gpureport.plan.cases import plan_cases
from gpureport.records import replace
from gpureport.runner import bundles, running

SIZES = {"n": [1, 2, 3, 70, 71, 72]}


def comparable(report):
    return [
        (
            c.id,
            c.kind,
            c.message,
            c.runs,
            c.judged,
            c.tolerance_used,
            replace(c.finding, places=(), inquiry=None) if c.finding else None,
        )
        for c in report.cases
    ]


def test_bundled_cases_give_what_single_ones_do(run_sample, monkeypatch):
    sample = elementwise("v * 0.3 + f32(n == 71u)", "x * 0.3").with_keys(
        shapes=SIZES, dispatch="70000 if n == 2 else cdiv(n, 64)"
    )
    together = run_sample(sample, quick=True)
    assert [case.kind for case in together.cases] == [None, "limit", None, None, "mismatch", None]
    assert not any(case.notes or case.warnings for case in together.cases)  # as they would if the bundle were lost
    monkeypatch.setattr(bundles, "_LEAST_CASES", 100)
    assert comparable(run_sample(sample, quick=True)) == comparable(together)


def test_case_that_hangs_takes_no_other_with_it(run_sample):
    spin = """fn spin() -> f32 {
        var s = 0.0;
        for (var a = 0u; a < 60000u * u32(n == 3u); a++) { s = sin(s + 1.0); }
        return s - 2.0;
    }"""
    sample = elementwise("v", "x", extra=spin).edited("if (i >= n)", "let s = spin(); if (i >= n || s > 1.0)")
    report = run_sample(sample.with_keys(shapes=SIZES, dispatch="60000 if n == 3 else 2"), quick=True, timeout_s=2)
    assert [case.kind for case in report.cases] == [None, None, "timeout", None, None, None]
    assert "ran again alone" in report.cases[0].notes[0]


def test_bundle_that_breaks_with_no_case_to_blame_is_a_warning(run_sample, monkeypatch):
    monkeypatch.setattr(running, "_BUNDLE_FUNCTION", "gpureport.case.pipeline:no_such_function")
    report = run_sample(elementwise("v", "x").with_keys(shapes=SIZES), quick=True)
    assert {(case.status, *(each.kind for each in case.warnings)) for case in report.cases} == {("passed", "crash")}
    assert "no_such_function" in report.cases[0].warnings[0].message


@pytest.mark.parametrize(("count", "lengths"), [(3, []), (31, [31]), (200, [64, 64, 36, 18, 18])])
def test_bundles_get_shorter_towards_the_end(project, count, lengths):
    sample = elementwise("v", "x").with_keys(shapes={"n": list(range(1, count + 1))})
    config = load_config(project(sample.config, sample.kernel))
    made = list(bundles.bundles(dict(enumerate(plan_cases(config))), {"k": config.checks[0]}))
    assert list(map(len, made)) == lengths
    assert [position for bundle in made for position in bundle] == list(range(sum(lengths)))
