"""Infinities and NaN as inputs, and NaN as an output where the reference has no value."""

import pytest
from sample_checks import elementwise, serial
from twins import assert_all_pass, findings

MAGNITUDE = "(bitcast<u32>(v) & 0x7fffffffu)"
IS_NAN, IS_INF = f"{MAGNITUDE} > 0x7f800000u", f"{MAGNITUDE} == 0x7f800000u"
ONLINE_SOFTMAX = """
var m = -3e38; var sum = 0.0;
for (var i = 0u; i < n; i++) { let next = max(m, x[i]); sum = sum * exp(m - next) + exp(x[i] - next); m = next; }
for (var i = 0u; i < n; i++) { y[i] = exp(x[i] - m) / sum; }"""
HOOKS = """
import numpy as np
def cleaned(x): return np.where(np.isnan(x), 0, x)
def relu(x): return np.where(x > 0, x, 0)
def argmax(x): return np.argmax(x)
def softmax(x): return np.exp(x - x.max()) / np.exp(x - x.max()).sum()
"""
LISTED = ["uniform", "nonfinite"]


@pytest.fixture(autouse=True)
def hooks(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)


def families_of_findings(report):
    return {finding.values for finding in findings(report)}


@pytest.mark.parametrize(
    ("expect", "right", "faulty"),
    [
        ("where(isnan(x), 0, x)", IS_NAN, f"{IS_NAN} || {IS_INF}"),
        ("where(isnan(x), 0, x)", IS_NAN, "false"),
        ("where(isnan(x), 0, x)", IS_NAN, "bitcast<u32>(v) == 0x7fc00000u"),
        ("where(np.isinf(x), 0, x)", IS_INF, "v > 3.4e38"),
        ("where(isfinite(x), x, 0)", f"{IS_NAN} || {IS_INF}", IS_INF),
    ],
)
def test_expect_that_tests_for_them_turns_them_on(run_sample, expect, right, faulty):
    assert_all_pass(run_sample(elementwise(f"select(v, 0.0, {right})", expect)))
    assert families_of_findings(run_sample(elementwise(f"select(v, 0.0, {faulty})", expect))) == {"nonfinite"}


@pytest.mark.parametrize("expect", ["softmax(x)", {"python": "../hooks.py:softmax"}])
def test_softmax_is_judged_beside_minus_infinity_when_listed(run_sample, expect):
    right = serial(ONLINE_SOFTMAX, expect, sizes=[9])
    faulty = right.edited("-3e38", "x[0]")
    report = run_sample(right.with_keys(values=LISTED))
    assert_all_pass(report)
    assert report.cases[0].undefined
    assert not report.cases[0].warnings
    assert_all_pass(run_sample(faulty.with_keys(values="all")))
    assert families_of_findings(run_sample(faulty.with_keys(values=LISTED))) == {"nonfinite"}


def test_python_reference_may_test_for_nan(run_sample):
    sample = elementwise(f"select(v, 0.0, {IS_NAN})", {"python": "../hooks.py:cleaned"}).with_keys(values=LISTED)
    assert_all_pass(run_sample(sample))
    assert families_of_findings(run_sample(sample.edited(IS_NAN, "false"))) == {"nonfinite"}


@pytest.mark.parametrize("expect", ["where(x > 0, x, 0)", "maximum(x, 0)", {"python": "../hooks.py:relu"}])
def test_comparison_with_nan_is_not_judged(run_sample, expect):
    report = run_sample(elementwise(f"select(max(v, 0.0), 7.0, {IS_NAN})", expect).with_keys(values=LISTED))
    assert_all_pass(report)
    assert all(case.undefined for case in report.cases)


@pytest.mark.parametrize("expect", ["argmax(x)", {"python": "../hooks.py:argmax"}])
def test_argmax_may_pass_over_nan(run_sample, expect):
    statements = "var m = -3e38; y[0] = 0u; for (var i = 0u; i < n; i++) { if (x[i] > m) { m = x[i]; y[0] = i; } }"
    assert_all_pass(run_sample(serial(statements, expect, y="u32").with_keys(values=LISTED)))


def test_nan_that_arithmetic_made_is_not_judged(run_sample):
    assert_all_pass(run_sample(elementwise("1.0", "where(isnan(x - x), 2.0, 1.0)")))


def test_nan_for_a_hidden_row_is_a_warning(run_sample):
    statements = "var c = 0.0; for (var i = 0u; i < n; i++) { c += f32(x[i]); } y[0] = c / c;"
    inputs = {"x": {"shape": ["n"], "range": [0, 1]}}
    sample = serial(statements, "sum(1.0 * x) / sum(1.0 * x)", x="u32", sizes=[40]).with_keys(inputs=inputs)
    (case,) = run_sample(sample.edited("c / c", "select(1.0, bitcast<f32>(0x7fc00000u | x[0]), c == 0.0)")).cases
    assert case.status == "passed"
    assert ["holds NaN" in warning.message for warning in case.warnings] == [True]
    assert not run_sample(sample.edited("c / c", "c / max(c, 1e-30)")).cases[0].warnings


@pytest.mark.parametrize(
    ("formula", "expect"), [("exp(v) / (exp(v) + 1.0)", "exp(x) / (exp(x) + 1)"), ("sqrt(v + 2.0)", "sqrt(x + 2)")]
)
def test_nan_that_a_family_brought_about_is_no_warning(run_sample, formula, expect):
    report = run_sample(elementwise(formula, expect))
    assert_all_pass(report)
    assert all(case.undefined and not case.warnings for case in report.cases)
