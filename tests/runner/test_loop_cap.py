"""Mesa 22.3 ends every loop after 65,535 passes. A verdict has to be the same there as on a driver that does not."""

import pytest
from sample_checks import red_cases, serial

SUM = serial(
    "var s = 0u;\nfor (var i = 0u; i < n; i++) { s += x[i]; }\ny[0] = s;", "sum(x)", "u32", "u32", [100, 70_000]
).with_keys(inputs={"x": {"shape": ["n"], "range": [0, 9]}}, values=["uniform"])
NO_FORMULA = {"expect": None, "outputs": {"y": [1]}}


def is_capped(report):
    return "Mesa 22." in report.adapters[0].driver


@pytest.mark.parametrize("keys", [{}, NO_FORMULA], ids=["formula", "no formula"])
def test_right_long_loop_is_judged_and_passes(run_sample, keys):
    report = run_sample(SUM.with_keys(**keys))
    assert report.passed
    assert [case.shape["n"] for case in report.cases if case.status == "passed"] == [100, 70_000]
    assert not any(case.warnings for case in report.cases)
    if is_capped(report):
        assert [case.adapter for case in report.cases] == ["lavapipe", "lavapipe", "simulator"]
        assert report.cases[1].message.endswith("kernel.wgsl:8")


def test_sum_that_is_wrong_only_past_the_cap_is_red(run_sample):
    (case,) = red_cases(run_sample(SUM.edited("x[i]", "x[i & 0xffffu]"), quick=True))
    assert (case.kind, case.shape) == ("mismatch", {"n": 70_000})


@pytest.mark.parametrize(
    "loop",
    [
        "var k = 1u; loop { k = k * 5u + 2u; s += k; if (k == n * 2u) { break; } }",
        "for (var i = 0u; i < n - 101u; i++) { s += i; }",
        "for (var k = 0u; k < n; k++) { s = s * 1664525u + 1013904223u; if (s % 16u == 0u) { k = 0u; } }",
    ],
    ids=["an exit that never comes", "a limit that has wrapped round", "a counter that starts again"],
)
def test_endless_loop_is_red_beside_a_case_that_passes(run_sample, loop):
    endless = SUM.edited("y[0] = s;", f"if (n == 100u) {{\n{loop}\n}}\ny[0] = s;").with_keys(shapes={"n": [5, 100]})
    report = run_sample(endless, timeout_s=3)
    (case,) = red_cases(report)
    assert case.kind in ("timeout", "deadlock")
    if is_capped(report):
        assert loop in [place.text for place in case.finding.places]


@pytest.mark.parametrize(
    ("loop", "timeout_s"),
    [
        ("for (var i = 0u; i < n; i++) { s += x[i]; }", 3),
        ("var i = n; loop { if (i == 0u) { break; } i--; s += x[i]; }", 3),
        ("for (var i = 0u; i < n; i++) { var b = x[i]; while (b != 0u) { s += b; b = 0u; } }", 600),
    ],
    ids=["counting up", "counting down", "around a short loop that does not count"],
)
def test_counted_loop_that_is_too_long_to_simulate_is_no_fault(run_sample, loop, timeout_s):
    long = SUM.edited("for (var i = 0u; i < n; i++) { s += x[i]; }", loop).with_keys(shapes={"n": [100, 3_000_000]})
    report = run_sample(long, quick=True, timeout_s=timeout_s)
    assert report.passed
    warnings = [warning for case in report.cases for warning in case.warnings]
    assert [(each.kind, each.places[0].line) for each in warnings] == [("driver", 8)] * is_capped(report)
