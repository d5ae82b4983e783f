"""Derived bounds hold for every legal way to compute a result, and are still tight enough to find faults."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import parse_expression
from gpureport.numerics.bounds import sums
from gpureport.numerics.bounds.arithmetic import exp_ulps
from gpureport.numerics.bounds.bounded import Arithmetic
from gpureport.numerics.dtypes import convert, precision_of
from gpureport.numerics.judge import compare
from gpureport.numerics.patterns import describe_pattern, error_map
from gpureport.numerics.tolerance import derive
from gpureport.numerics.values import ALL_VALUES, Draw, draw
from gpureport.places import Place

F32, F16, U32 = np.dtype(np.float32), np.dtype(np.float16), np.dtype(np.uint32)


def expect(text, dtype=F32, stored=None, **arrays):
    ar = Arithmetic(precision_of(dtype))
    with np.errstate(all="ignore"):
        data = {name: ar.lift(np.asarray(array, float)) for name, array in arrays.items()}
        return derive(ar, ar.lift(evaluate(parse_expression(text, Place("test")), {}, data, ar)), stored or dtype)


def serial(terms):
    return np.cumsum(terms, dtype=terms.dtype)[-1]


def tree(terms):
    while len(terms) > 1:
        terms = np.pad(terms, (0, len(terms) % 2))
        terms = terms[: len(terms) // 2] + terms[len(terms) // 2 :]
    return terms[0]


def blocked(terms):
    lanes = np.pad(terms, (0, -len(terms) % 64)).reshape(-1, 64)
    return tree(np.cumsum(lanes, axis=0, dtype=terms.dtype)[-1])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    count=st.one_of(st.integers(1, 300), st.sampled_from([4096, 50_257, 300_007])),
    values=st.sampled_from(ALL_VALUES),
    order=st.sampled_from([serial, tree, blocked]),
    dtype=st.sampled_from([F32, F32, F16]),
    seed=st.integers(0, 2**32),
)
def test_bound_holds_for_sums_in_any_order(count, values, order, dtype, seed):
    rng = np.random.default_rng(seed)
    a, b = (draw(values, Draw((count,), dtype, None), rng) for _ in "ab")
    with np.errstate(all="ignore"):
        assert compare(np.asarray(order(a)), expect("sum(a)", dtype, a=a)).passed
        assert compare(np.asarray(order(a * b)), expect("a @ b", dtype, a=a, b=b)).passed


@pytest.mark.parametrize("order", [serial, tree, blocked])
@pytest.mark.parametrize("term", [0.1, 1 / 3, 0.7, 1.0000001, 1e-3])
def test_bound_holds_for_equal_terms(order, term):
    terms = np.full(50_257, term, np.float32)
    expectation = expect("sum(a)", a=terms)
    assert compare(np.asarray(order(terms)), expectation).passed
    assert not compare(np.asarray(order(terms) * np.float32(1.01)), expectation).passed


def test_sum_of_integers_shows_one_dropped_term():
    expectation = expect("sum(a)", a=np.ones(10**6))
    assert compare(np.array(1e6, np.float32), expectation).passed
    assert not compare(np.array(1e6 - 1, np.float32), expectation).passed


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("exp(a)", [1, 1, 0]),
        ("log(a)", [0, 0, 1]),
        ("1 / a", [1, 0, 1]),
        ("tanh(exp(a))", [1, 1, 0]),
        ("where(a > 0, log(a), 0)", [1, 1, 1]),
    ],
)
def test_overflow_and_domain_errors_are_not_judged(text, defined):
    assert expect(text, a=[-1, 0, 100]).defined.tolist() == defined


def test_f16_overflows_sooner():
    assert expect("a * a", F16, a=[200, 300]).defined.tolist() == [True, False]


@pytest.mark.parametrize(("got", "passes"), [([1], True), ([3], True), ([0], False), ([2], False), ([4], False)])
def test_any_tied_index_is_legal(got, passes):
    assert compare(np.array(got, U32), expect("argmax(a)[None]", stored=U32, a=[0, 5, 1, 5])).passed == passes


@pytest.mark.parametrize(
    ("got", "passes"), [([0, 1, 2], True), ([0, 2, 1], True), ([0, 1, 1], False), ([1, 0, 2], False)]
)
def test_argsort_may_order_ties_either_way_but_not_repeat_them(got, passes):
    assert compare(np.array(got, U32), expect("argsort(a)", stored=U32, a=[0, 5, 5])).passed == passes


@pytest.mark.parametrize(("got", "passes"), [([1, 1], True), ([0, 1], True), ([1, 0], False), ([1, 2], False)])
def test_rounding_step_may_go_either_way_only_near_its_edge(got, passes):
    assert compare(np.array(got, U32), expect("floor(a / 3)", stored=U32, a=[3, 4])).passed == passes


def test_nan_never_passes_a_loose_bound():
    expectation = expect("sum(a)", F16, a=np.linspace(-1, 1, 4096).astype(F16))
    assert expectation.judged(lambda: 1.0) == 0
    assert not compare(np.array(np.nan, F16), expectation).passed


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(
    values=st.sampled_from(ALL_VALUES),
    dtype=st.sampled_from([F32, F16, U32, np.dtype(np.int8)]),
    low=st.one_of(st.floats(-100, 100), st.just(-np.inf)),
    width=st.one_of(st.floats(1, 1e6), st.just(np.inf)),
)
def test_values_respect_range_and_type(values, dtype, low, width):
    high = max(low + width, 1) if np.isfinite(low) else width
    with np.errstate(all="ignore"):
        drawn = draw(values, Draw((4, 9), dtype, (low, high)), np.random.default_rng(1))
    assert (drawn.dtype, drawn.shape) == (dtype, (4, 9))
    assert np.isfinite(drawn).all()
    assert low <= drawn.astype(float).min() <= drawn.astype(float).max() <= high


@pytest.mark.parametrize(
    ("shape", "where", "pattern"),
    [
        ((5, 7), np.s_[:, -1], "only the last column"),
        ((5, 7), np.s_[0], "only the first row"),
        ((40, 40), np.s_[:, 32:], "every column from 32"),
        ((2, 5, 7), np.s_[1], "only the last index of axis 0"),
        ((5, 7, 4), np.s_[:, -1], "only the last index of axis 1"),  # perhaps an image, whose last column that is
        ((4_194_305,), np.s_[4_194_240:], "every element from [4194240]"),
        ((30_000,), np.s_[21_299], "only element [21299]"),
        ((100, 300), np.s_[70, 299], "only element [70, 299]"),
        ((2, 4, 50), np.s_[1, 2, 10:30], "every element from [1, 2, 10] to [1, 2, 29]"),
        ((3, 1), np.s_[1:], "every row from 1"),
        ((40,), np.r_[:10, 11:20], "nearly every element before [20]"),
        ((9, 7), np.arange(63).reshape(9, 7) % 4 == 1, "every element whose flat index is 1 modulo 4"),
        ((100,), np.s_[3::4], "every element whose index is 3 modulo 4"),
        ((9,), np.s_[:], "every element"),
    ],
)
def test_pattern_is_named(shape, where, pattern):
    wrong = np.zeros(shape, bool)
    wrong[where] = True
    wanted = np.arange(1.0, wrong.size + 1).reshape(shape)
    assert describe_pattern(wrong, np.cos(wanted), wanted) == pattern


@pytest.mark.parametrize(
    ("rows", "pattern"), [(slice(None), "every element, all NaN"), (2, "only the last row, each wrong one is NaN")]
)
def test_an_output_is_all_nan_only_if_all_of_it_is(rows, pattern):
    got = np.ones((3, 5))
    got[rows] = np.nan
    assert describe_pattern(np.isnan(got), got, np.ones((3, 5))) == pattern


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize(("target", "greatest"), [("i4", 2**31 - 1), ("u4", 2**32 - 1), ("i8", 2**63 - 1024)])
def test_a_float_past_an_integer_type_is_clamped_and_never_wraps(source, target, greatest):
    converted = convert(np.array([1e30, np.inf, -1e30, 2.7], source), np.dtype(target))
    assert converted.tolist() == [greatest, greatest, np.iinfo(target).min, 2]


def test_error_map_keeps_a_ragged_edge():
    wrong = np.zeros((2, 130), bool)
    wrong[:, -1] = wrong[0, 0] = True
    assert error_map(wrong).cells == ("3" + "." * 42 + "9", "." * 43 + "9")


def test_value_that_may_round_below_the_smallest_f16_may_be_flushed():
    just_normal = expect("f16(x - 1)", x=[1 + 2**-14])
    assert compare(np.zeros(1, F32), just_normal).passed
    assert not compare(np.zeros(1, F32), expect("f16(x - 1)", x=[1 + 2**-13])).passed


@pytest.mark.parametrize("dtype", [F32, F16])
@pytest.mark.parametrize(("centre", "radius"), [(0, 1), (0, 900), (1000, 1), (50_000, 1000), (-30_000, 40)])
@pytest.mark.parametrize("mask", [None, -(2.0**15), -np.inf])
def test_softmax_is_bounded_as_with_true_exponentials(dtype, centre, radius, mask):
    x = np.random.default_rng(0).uniform(centre - radius, centre + radius, (5, 300)).astype(dtype).astype(float)
    if mask:
        x[:, ::3] = mask
    ar = Arithmetic(precision_of(dtype), sharp=False)
    with np.errstate(all="ignore"):
        got = sums.softmax(ar, ar.lift(x))
        scores, peak = np.maximum(x, -1e300), x.max(axis=1, keepdims=True)
        shifted = scores - peak
        error = np.minimum(ar.unit * (np.abs(scores) + np.abs(peak) + exp_ulps(ar, shifted)), 300 - shifted)
        weights, above, below = (np.exp(shifted + side * error) for side in (0, 1, -1))
        rounding = 1 + 308 * ar.precision.unit + 3.5 * ar.unit
        value = weights / weights.sum(axis=1, keepdims=True)
        high = np.minimum(above / np.maximum(below.sum(axis=1, keepdims=True), 1e-150), 1) * rounding
        bound = np.maximum(high - value, value - below / above.sum(axis=1, keepdims=True) / rounding)
    np.testing.assert_array_equal(got.value, value)
    ratio = got.error / (bound + ar.precision.tiny)
    assert 1 - 1e-9 < ratio.min() <= ratio.max() < 1.0005
