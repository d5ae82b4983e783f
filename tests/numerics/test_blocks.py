"""Work in blocks gives what work at once does."""

import math
import time

import numpy as np
import pytest
from sample_checks import elementwise, red_cases

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import parse_expression
from gpureport.errors import ConfigError
from gpureport.numerics import blocks, tolerance
from gpureport.numerics.blocks import in_threads
from gpureport.numerics.bounds import deferred
from gpureport.numerics.bounds.bounded import Arithmetic
from gpureport.numerics.dtypes import precision_of
from gpureport.numerics.judge import compare
from gpureport.numerics.values import ALL_VALUES, Draw, draw
from gpureport.places import Place

F32_PRECISION = np.dtype(np.float32)
RNG = np.random.default_rng(0)
DATA = {
    name: RNG.uniform(-1, 1, shape).astype(F32_PRECISION).astype(np.float64)
    for name, shape in {"x": (3, 301, 299), "m": (900, 299), "row": (299,), "col": (3, 1, 1), "w": (299, 5)}.items()
} | {"k": RNG.integers(0, 9, (3, 301, 299), np.uint32)}


def evaluated(text, in_blocks):
    ar = Arithmetic(precision_of(F32_PRECISION), sharp=False)

    def lifted(array):
        lift = ar.lift if array.dtype.kind == "f" else np.asarray
        is_deferred = in_blocks and array.size > blocks.LARGE
        return deferred.Deferred(array.shape, array.ndim, lambda key: lift(array[key])) if is_deferred else lift(array)

    data = {name: lifted(array) for name, array in DATA.items()}
    return ar.lift(evaluate(parse_expression(text, Place("test")), {}, data, ar))


@pytest.mark.parametrize(
    "text",
    [
        "2.5 * x + row * col",
        "where(x > row, exp(x), k)",
        "where(k > 4)[2]",
        "where(k.reshape(-1) >= 0)[0]",
        "k * 3 + 1",
        "floor(x * 10) % 3",
        "softmax(x * 3)",
        "softmax(x, axis=0)",
        "(x - mean(x, axis=-1, keepdims=True)) * rsqrt(var(x, axis=-1, keepdims=True) + 1e-5)",
        "x - x.max(axis=1, keepdims=True)",
        "sum(x * x, 2) + sum(x, axis=-1)",
        "cumsum(x, axis=1)",
        "sum(x * row) + mean(abs(x)) + max(x) + sum(k)",
        "x / sum(abs(x))",
        "tanh(m) @ w",
        "m @ row",
        "argmax(x * 2, axis=-1)",
        "(x + 1)[:, ::2].reshape(-1) * x.shape[0]",
        "concatenate([x + 1, x], axis=1)",
    ],
)
def test_expression_and_its_bound_are_the_same_in_blocks(text, monkeypatch):
    got = evaluated(text, in_blocks=True)
    monkeypatch.setattr(deferred, "LARGE", math.inf)
    wanted = evaluated(text, in_blocks=False)
    assert (got.shape, got.value.dtype) == (wanted.shape, wanted.value.dtype)
    np.testing.assert_allclose(got.value, wanted.value, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(got.errors, wanted.errors, rtol=1e-6)


@pytest.mark.parametrize("text", ["x + m", "x[..., None] * m.reshape(-1)", "m @ m", "sum(x, axis=5)"])
def test_mistake_is_refused_in_blocks_too(text):
    with pytest.raises(ConfigError):
        evaluated(text, in_blocks=True)


@pytest.mark.parametrize("shape", [(), (5,), (70, 3), (2, 3, 50), (0, 4)])
def test_blocks_cover_each_element_once_and_in_order(shape):
    array = np.arange(math.prod(shape)).reshape(shape)
    assert [x for key in blocks.keys_of(shape, 16) for x in array[key].flat] == list(array.flat)


def test_large_output_is_judged_as_a_small_one_is(monkeypatch):
    reference = evaluated("2.5 * x + row", in_blocks=True)
    got = reference.value.astype(F32_PRECISION)
    got[2, 300, 7], got[0, 1, 2], got[1, 150, 0] = np.nan, 9, got[1, 150, 0] + 1e-3

    def judged():
        expectation = tolerance.derive(Arithmetic(precision_of(F32_PRECISION)), reference, F32_PRECISION)
        comparison = compare(got, expectation)
        return comparison.worst().tolist(), comparison.nearest()[0], comparison.wrong.sum(), expectation.judged(float)

    in_blocks = judged()
    monkeypatch.setattr(tolerance, "LARGE", math.inf)
    assert in_blocks == judged()
    assert in_blocks[2] == 3


def test_one_wrong_element_of_a_large_case_is_named(run_sample):
    sample = elementwise("v * 2.0 + f32(i == 1234567u)", "x * 2").with_keys(shapes={"n": 1_300_000})
    (case,) = red_cases(run_sample(sample, quick=True))
    assert (case.finding.wrong, case.finding.worst[0].index) == (1, (1234567,))


@pytest.mark.parametrize("values", ALL_VALUES[:12], ids=lambda values: values.description)
def test_large_input_does_not_depend_on_which_block_is_drawn_first(values, monkeypatch):
    def drawn():
        return draw(values, Draw((700, 1000), F32_PRECISION, (-2e5, 2e5)), np.random.default_rng(1))

    usual = drawn()
    monkeypatch.setattr(blocks, "in_threads", lambda function, items: list(map(function, reversed(list(items)))))
    np.testing.assert_array_equal(usual, drawn(), strict=True)
    assert usual.dtype == F32_PRECISION
    # A kernel that reads the wrong block must not find the right values there.
    assert len({usual[key][:9].tobytes() for key in blocks.keys_of(usual.shape)}) == 6


def test_threads_keep_the_callers_error_state():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        blocks.each_block(lambda block: 1 / block, np.arange(blocks.LARGE + 1.0)[::-1])


def test_threads_raise_the_error_that_a_loop_would():
    def checked(number):
        time.sleep(0.05 * (number == 3))  # so that the other thread fails first
        if number >= 3:
            raise IndexError(number)

    with pytest.raises(IndexError, match="3"):
        in_threads(checked, range(50))


def test_rounding_in_a_late_block_is_noticed_by_the_whole():
    ar, x = Arithmetic(precision_of(F32_PRECISION)), np.ones(4 * blocks.BLOCK)
    x[-1] = 2.0**23
    operand = deferred.Deferred(x.shape, 1, lambda key: ar.lift(x[key]))
    result = evaluate(parse_expression("x * 3 + 1", Place("test")), {}, {"x": operand}, ar)
    assert ar.lost_exactness
    assert not result.quantum
