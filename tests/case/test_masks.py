"""The `masked` family: it finds a seed that is too near zero, and leaves alone the inputs that are no logits."""

import pytest
from sample_checks import Sample, serial
from twins import assert_all_pass, findings

MAXIMUM = "var m = SEED; for (var i = 0u; i < n; i++) { m = max(m, x[i]); } y[0] = m;"
ARGMAX = (
    "var m = SEED; var at = -1; for (var i = 0u; i < n; i++) { if (x[i] > m) { m = x[i]; at = i32(i); } } y[0] = at;"
)
ARGMIN = ARGMAX.replace("> m", "< m")
SOFTMAX = """
var m = SEED; var sum = 0.0;
for (var i = 0u; i < n; i++) { let next = max(m, x[i]); sum = sum * exp(m - next) + exp(x[i] - next); m = next; }
for (var i = 0u; i < n; i++) { y[i] = exp(x[i] - m) / sum; }"""
SELECTION_SORT = """
var row: array<f32, 8>;
for (var i = 0u; i < 8u; i++) { row[i] = SEED; if (i < n) { row[i] = x[i]; } }
for (var i = 0u; i < n; i++) {
    for (var j = i + 1u; j < 8u; j++) { let low = min(row[i], row[j]); row[j] = max(row[i], row[j]); row[i] = low; }
    y[i] = row[i];
}"""
HOOKS = """
import numpy as np
def argmax(x): return np.argmax(x)
def softmax(x): return np.exp(x - x.max()) / np.exp(x - x.max()).sum()
def steep(x): return softmax(8 * x)
"""


def seeded(statements, seed, expect, **types):
    return serial(statements.replace("SEED", seed), expect, sizes=[7], **types).with_keys(probes="none")


@pytest.mark.parametrize(
    ("statements", "expect", "y", "sign"),
    [
        (MAXIMUM, "max(x)", "f32", "-"),
        (ARGMAX, "argmax(x)", "i32", "-"),
        (ARGMIN, "x.argmin()", "i32", ""),
        (ARGMIN, "argmax(-x)", "i32", ""),
        (SOFTMAX, "softmax(x)", "f32", "-"),
        (SOFTMAX.replace("x[i]", "(x[i] * 8.0)"), "softmax(x * 8)", "f32", "-"),
        (SELECTION_SORT, "sort(x)", "f32", ""),
        (ARGMAX, {"python": "../hooks.py:argmax"}, "i32", "-"),
        (SOFTMAX, {"python": "../hooks.py:softmax"}, "f32", "-"),
        (SOFTMAX.replace("x[i]", "(x[i] * 8.0)"), {"python": "../hooks.py:steep"}, "f32", "-"),
    ],
)
def test_seed_must_reach_1e30(run_sample, tmp_path, statements, expect, y, sign):
    (tmp_path / "hooks.py").write_text(HOOKS)
    for seed in ("3.4e38", "1e30"):
        report = run_sample(seeded(statements, sign + seed, expect, y=y))
        assert_all_pass(report)
        assert "masked" in report.cases[0].values
        assert not report.cases[0].warnings
    assert [each.values for each in findings(run_sample(seeded(statements, sign + "1e9", expect, y=y)))] == ["masked"]


@pytest.mark.parametrize(
    "expect", ["softmax(x)", "exp(x - max(x)) / sum(exp(x - max(x)))", {"python": "../hooks.py:softmax"}]
)
@pytest.mark.parametrize("last", ["exp(x[i] - (m + log(sum)))", "select(exp(x[i] - m) / sum, 0.0, m < -1e20)"])
def test_row_of_masks_may_give_any_weights(run_sample, tmp_path, expect, last):
    (tmp_path / "hooks.py").write_text(HOOKS)
    sample = seeded(SOFTMAX, "-3e38", expect).edited("exp(x[i] - m) / sum", last)
    assert_all_pass(run_sample(sample.with_keys(shapes={"n": [2, 7, 300]})))


def test_f16_seed_may_be_the_lowest_number(run_sample):
    report = run_sample(seeded(ARGMAX, "-65504h", "argmax(x)", x="f16", y="i32"))
    assert_all_pass(report)
    assert "masked" in report.cases[0].values


def test_f32_logits_are_masked_in_full_beside_an_f16_output(run_sample):
    sample = seeded(SOFTMAX.replace("exp(x[i] - m) / sum", "f16(exp(x[i] - m) / sum)"), "-1e30", "softmax(x)", y="f16")
    assert_all_pass(run_sample(sample))
    faulty = (
        seeded(MAXIMUM.replace("y[0] = m;", "y[0] = m; w[0] = 1h;"), "-1e9", "max(x)")
        .edited(
            "@group(0) @binding(0)",
            "enable f16; @group(0) @binding(3) var<storage, read_write> w: array<f16>; @group(0) @binding(0)",
        )
        .with_keys(expect={"y": "max(x)", "w": "1"})
    )
    assert [each.values for each in findings(run_sample(faulty))] == ["masked"]


def test_logsumexp_of_a_row_of_masks_is_judged(run_sample):
    statements = """var m = SEED; var sum = 0.0;
for (var i = 0u; i < n; i++) { m = max(m, x[i]); }
for (var i = 0u; i < n; i++) { sum += exp(x[i] - m); }
y[0] = m + log(max(sum, 1e-30));"""
    assert_all_pass(run_sample(seeded(statements, "-3e38", "logsumexp(x)")))
    assert [each.values for each in findings(run_sample(seeded(statements, "-1e9", "logsumexp(x)")))] == ["masked"]


def test_packed_bf16_is_masked(run_sample):
    statements = MAXIMUM.replace("x[i]", "bitcast<f32>(x[i / 2u] >> (i % 2u * 16u) << 16u)")
    sample = seeded(statements, "-1e30", "max(x)", x="u32").with_keys(inputs={"x": {"shape": ["n"], "dtype": "bf16"}})
    assert_all_pass(run_sample(sample))
    assert [each.values for each in findings(run_sample(sample.edited("-1e30", "-1e9")))] == ["masked"]


def test_range_keeps_masks_out(run_sample):
    sample = seeded(MAXIMUM, "-1e9", "max(x)")
    assert_all_pass(run_sample(sample.with_keys(inputs={"x": {"shape": ["n"], "range": [-1e8, 1e8]}})))
    assert findings(run_sample(sample.with_keys(inputs={"x": {"shape": ["n"], "range": "[-inf, 0]"}})))


ATTENTION = Sample(
    """
@group(0) @binding(0) var<storage, read> q: array<f32>;
@group(0) @binding(1) var<storage, read> k: array<f32>;
@group(0) @binding(2) var<storage, read> mask: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
fn score(i: u32) -> f32 { return q[0] * k[2u * i] + q[1] * k[2u * i + 1u] + mask[i]; }
@compute @workgroup_size(1)
fn main() {
    var m = -3e38; var sum = 0.0;
    for (var i = 0u; i < 9u; i++) { m = max(m, score(i)); }
    for (var i = 0u; i < 9u; i++) { sum += exp(score(i) - m); }
    for (var i = 0u; i < 9u; i++) { y[i] = exp(score(i) - m) / sum; }
}""",
    {"inputs": {"q": [2], "k": [9, 2], "mask": [9]}, "dispatch": 1, "probes": "none"},
)


@pytest.mark.parametrize("expect", ["softmax(k @ q + mask)", {"python": "../hooks.py:attend"}])
def test_attention_is_masked_only_through_its_mask(run_sample, tmp_path, expect):
    (tmp_path / "hooks.py").write_text(HOOKS + "def attend(q, k, mask): return softmax(k @ q + mask)")
    sample = ATTENTION.with_keys(expect={"y": expect})
    wrong_if_q_or_k_is_masked = sample.edited("+ mask[i]", "+ mask[i] + f32(abs(q[0] * k[2u * i]) > 1e12) * 1e38")
    assert_all_pass(run_sample(wrong_if_q_or_k_is_masked))
    clamped = sample.edited("+ mask[i]", "+ select(mask[i], 0.0, mask[i] < -1e12)")
    assert [each.values for each in findings(run_sample(clamped))] == ["masked"]


def test_masks_by_name_need_no_maximum(run_sample):
    sample = serial("for (var i = 0u; i < n; i++) { y[i] = max(x[i], -1e9); }", "x", sizes=[7])
    assert_all_pass(run_sample(sample))
    assert [each.values for each in findings(run_sample(sample.with_keys(values=["all", "masked"])))] == ["masked"]


def test_family_that_no_input_can_take_is_an_error(run_sample):
    (case,) = run_sample(serial("y[0] = x[0];", "x[0]", "u32", "u32", [3]).with_keys(values=["masked"])).cases
    assert (case.status, case.kind) == ("error", "setup")
    assert "no input can take the values masked" in case.message
