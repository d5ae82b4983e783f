"""Advice in words never hides a fault, and claims no more than is known."""

import pytest
from sanitized_checks import ATOMICS, kernel, zeroed

FLOATS = {"x": "array<f32>", "y": "array<f32>", "n": 64}
LOG = kernel("y[l] = log(x[l]);", None, outputs={"y": ["n"]}, **FLOATS)


@pytest.fixture
def finding_of(run_sample):
    return lambda sample: run_sample(sample, tries_fixes=False).cases[0].finding


def ranged(sample, ends):
    return sample.with_keys(inputs={"x": {"shape": ["n"], "range": ends}})


def test_race_across_rounds_asks_for_a_barrier_at_the_end_of_the_loop(finding_of):
    body = (
        "var s = 0u;\nfor (var t = 0u; t < 2u; t++) {\ntile[l] = x[l] + t; workgroupBarrier(); s += tile[63u - l];\n}"
    )
    found = finding_of(kernel(f"{body}\ny[l] = s;", "2 * x[::-1] + 1", "var<workgroup> tile: array<u32, 64>;", n=64))
    assert "in a later round" in found.message
    assert found.fix.endswith("of the loop at line 8. Put a workgroupBarrier() at the end of its body.")


@pytest.mark.parametrize(
    ("body", "expect", "is_lost"),
    [
        ("atomicStore(&y[0], atomicLoad(&y[0]) + x[l]);", "sum(x, keepdims=True)", True),
        (
            "let v = atomicLoad(&y[0]); if (l == 63u) { atomicStore(&y[0], 7u); } atomicAdd(&y[1], v);",
            "array([7, 0])",
            False,
        ),
    ],
)
def test_only_a_store_of_what_was_loaded_is_a_lost_update(finding_of, body, expect, is_lost):
    found = finding_of(kernel(body, expect, y=ATOMICS, n=64, inputs=zeroed(y=1 if is_lost else 2)))
    assert found.race.is_lost_update == is_lost
    assert ("storageBarrier" in f"{found.message} {found.fix} {found.race.missing_barrier}") != is_lost


def test_nan_with_no_reference_is_portability_and_a_range_is_named_only_where_none_is_set(finding_of):
    free, bounded = finding_of(LOG), finding_of(ranged(LOG, [-1, 1]))
    assert (free.kind, bounded.kind) == ("portability", "portability")
    assert "`range`" in free.fix
    assert "`range`" not in bounded.fix + bounded.why


@pytest.mark.parametrize("keys", [{"known": [{"kind": "mismatch", "reason": "r"}]}, {"advisory": "r"}])
def test_what_tolerated_that_nan_as_a_mismatch_still_does(run_sample, keys):
    assert run_sample(LOG.with_keys(**keys)).cases[0].status == "known"


@pytest.mark.parametrize("expect", [None, "1 / (1 + exp(-x))"])
def test_no_range_is_advised_for_an_overflow(finding_of, expect):
    sample = kernel("let e = exp(x[l]); y[l] = e / (e + 1.0);", expect, outputs={"y": ["n"]}, **FLOATS)
    found = finding_of(sample)
    assert "range" not in found.fix + found.why


def test_no_larger_start_is_advised(finding_of):
    body = "var m = -1e9; for (var i = 0u; i < n; i++) { m = max(m, x[i]); } if (l == 0u) { y[0] = m; }"
    found = finding_of(kernel(body, "max(x, keepdims=True)", **FLOATS))
    assert "by its index" in found.fix
    assert "e38" not in found.fix


def test_with_no_reference_no_subgroup_size_is_called_right(finding_of):
    body = "if (lane == 0u) { tile[l / size] = x[l]; } y[l] = subgroupBroadcastFirst(0u) + x[l];"
    found = finding_of(kernel(body, None, "var<workgroup> tile: array<u32, 2>;", n=64, outputs={"y": ["n"]}))
    assert found.message.startswith("seen at subgroup sizes 4 (")
    assert not any(word in found.message + found.detail for word in ("right", "wrong", "wanted"))


def test_the_integer_of_a_bitcast_is_shown_as_one(finding_of):
    found = finding_of(kernel("y[l] = bitcast<f32>(0x7f800000u | (x[l] & 0u));", "x * 0.5", y="array<f32>", n=64))
    assert found.message.startswith("bitcast(0x7f800000) gives an infinity")


def test_an_f16_overflow_keeps_its_sign(finding_of):
    sample = kernel("y[l] = f32(f16(x[l]) + f16(x[l])) * 0.5;", "x", precision="f32", **FLOATS)
    found = finding_of(ranged(sample, [-50_000, -40_000]))
    assert " is -" in found.message.partition(";")[0]
    assert "range" not in found.fix
