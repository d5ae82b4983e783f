"""Integers past 2^24: red within a `range`, a warning with none, and harmless as an index or a loop count."""

import pytest
from sample_checks import elementwise, serial
from twins import assert_all_pass, findings


def warnings(report):
    assert_all_pass(report)
    return {warning.message for case in report.cases for warning in case.warnings}


@pytest.mark.parametrize("type_", ["i32", "u32"])
def test_failure_with_no_range_is_a_warning(run_sample, type_):
    assert not warnings(run_sample(elementwise("v", "x", type_, type_)))
    through_f32 = elementwise(f"{type_}(f32(v))", "x", type_, type_)
    (message,) = warnings(run_sample(through_f32))
    assert "in 'x'; set `range`" in message
    assert not warnings(run_sample(through_f32, quick=True))
    assert not warnings(run_sample(through_f32.with_keys(inputs={"x": {"shape": ["n"], "range": [0, 2**24]}})))


@pytest.mark.parametrize(
    ("type_", "fold", "right", "near"),
    [("u32", "min", "0xffffffffu", "0x7fffffffu"), ("i32", "max", "i32(-2147483648)", "-1000000000")],
)
def test_seed_short_of_the_limit_is_a_warning(run_sample, type_, fold, right, near):
    statements = f"var m = {right}; for (var i = 0u; i < n; i++) {{ m = {fold}(m, x[i]); }} y[0] = m;"
    sample = serial(statements, f"{fold}(x)", type_, type_, [7])
    assert not warnings(run_sample(sample))
    assert warnings(run_sample(sample.edited(right, near)))


@pytest.mark.parametrize("type_", ["i32", "u32"])
@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_float_past_the_limit_may_clamp_to_either_neighbour(run_sample, type_, adapter):
    sample = elementwise(f"{type_}(v * 65536.0)", f"{type_}(x * 65536)", y=type_)
    assert_all_pass(run_sample(sample.with_keys(shapes={"n": 5}, values=["uniform", "huge"]), use=[adapter]))


@pytest.mark.parametrize("edge", [2**24 + 1, 2**31])
def test_failure_within_a_range_is_red(run_sample, edge):
    inputs = {"x": {"shape": ["n"], "range": [0, 2**32 - 1]}}
    sample = elementwise(f"select(v, 0u, v == {edge}u)", "x", "u32", "u32")
    (finding,) = findings(run_sample(sample.with_keys(inputs=inputs, shapes={"n": 500})))
    assert "past 2^24" in finding.exposed_by


@pytest.mark.parametrize(
    ("formula", "expect", "extra", "reason"),
    [
        ("x[min(v, 1000u) / 250u]", "x[x // 250]", "", "reference cannot"),
        ("count(v)", "x", "fn count(v: u32) -> u32 { var c = 0u; while (c < v) { c++; } return c; }", "too long"),
        ("v", {"python": "../hooks.py:count"}, "", "Python hook"),
    ],
)
def test_index_or_loop_count_is_left_alone(run_sample, tmp_path, formula, expect, extra, reason):
    (tmp_path / "hooks.py").write_text("def count(x): return [sum(1 for _ in range(each)) for each in x]")
    report = run_sample(elementwise(formula, expect, "u32", "u32", extra).with_keys(shapes={"n": 5}))
    assert not warnings(report)
    assert [reason in note for note in report.cases[0].notes] == [True]
