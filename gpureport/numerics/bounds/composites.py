"""Functions that WGSL lacks or defines by a formula, bounded by evaluating that formula."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpureport.numerics.bounds.arithmetic import (
    add,
    clip,
    divide,
    exp,
    log,
    maximum,
    multiply,
    power,
    selection,
    signed,
    sqrt,
    subtract,
)
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain
from gpureport.numerics.bounds.decisions import comparison, floor, step, trunc, where
from gpureport.numerics.bounds.moves import index, join
from gpureport.numerics.bounds.sums import count_along, total

negative = signed(np.negative)
absolute = signed(np.abs)
largest = selection(np.max)


def square(ar: Arithmetic, x: Any) -> Bounded:
    return multiply(ar, x, x)


def mean(ar: Arithmetic, x: Any, axis: Any = None, keepdims: bool = False) -> Bounded:
    x = ar.real(x)
    return divide(ar, total(ar, x, axis=axis, keepdims=keepdims), float(count_along(x, axis)))


def average(ar: Arithmetic, x: Any, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Bounded:
    if weights is None:
        return mean(ar, x, axis, keepdims)
    x, weights = ar.real(x), ar.real(weights)
    if weights.shape != x.shape:
        along = [-1 if each == plain(axis) % len(x.shape) else 1 for each in range(len(x.shape))]
        weights = weights.rearranged(lambda array: np.broadcast_to(array.reshape(along), x.shape))
    return divide(
        ar, *(total(ar, terms, axis=axis, keepdims=keepdims) for terms in (multiply(ar, x, weights), weights))
    )


def variance(ar: Arithmetic, x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Bounded:
    squares = square(ar, subtract(ar, x, mean(ar, x, axis, keepdims=True)))
    return divide(ar, total(ar, squares, axis=axis, keepdims=keepdims), float(count_along(squares, axis) - ddof))


def norm(ar: Arithmetic, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Bounded:
    x, ord = ar.real(x), plain(ord)
    if ord is None or ord == "fro":
        return sqrt(ar, total(ar, square(ar, x), axis=axis, keepdims=keepdims))
    if (axis is None and len(x.shape) > 1) or isinstance(axis, tuple) or ord <= 0:
        raise ValueError("only vector norms of positive order have a derived tolerance; give `axis`")
    if ord == math.inf:
        return largest(ar, absolute(ar, x), axis=axis, keepdims=keepdims)
    return power(ar, total(ar, power(ar, absolute(ar, x), ord), axis=axis, keepdims=keepdims), 1 / ord)


def logsumexp(ar: Arithmetic, x: Any, axis: Any = -1, keepdims: bool = False) -> Bounded:
    peak = largest(ar, x, axis=axis, keepdims=True)
    result = add(ar, peak, log(ar, total(ar, exp(ar, subtract(ar, x, peak)), axis=axis, keepdims=True)))
    if ar.precision.dtype.itemsize > 2 and (is_lost := np.isnan(result.error)).any():
        # In a row of masks the bound on the shift overflows `exp`, but the shift itself is exact.
        row = ar.real(x)
        is_exact = (row.errors == 0).all(axis=plain(axis), keepdims=True) & np.isfinite(result.value)
        result = Bounded(result.value, np.where(is_lost & is_exact, 4 * ar.unit * np.abs(result.value), result.error))
    return result if keepdims else result.rearranged(lambda array: np.squeeze(array, plain(axis)))


def logaddexp(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    gap = negative(ar, absolute(ar, subtract(ar, ar.real(a), b)))
    return add(ar, maximum(ar, a, b), log(ar, add(ar, 1, exp(ar, gap))))


def hyperbolic(ar: Arithmetic, x: Any, name: str) -> Bounded:
    return multiply(ar, 0.5, add(ar, exp(ar, x), exp(ar, negative(ar, ar.real(x))), name))


def inverse_hyperbolic(ar: Arithmetic, x: Any, shift: int) -> Bounded:
    return log(ar, add(ar, x, sqrt(ar, add(ar, square(ar, ar.real(x)), shift))))


def floor_divide(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    return floor(ar, divide(ar, a, b))


def modulo(ar: Arithmetic, a: Any, b: Any, toward_zero: bool = False) -> Bounded:
    return subtract(ar, a, multiply(ar, b, (trunc if toward_zero else floor)(ar, divide(ar, a, b))))


def round_to(ar: Arithmetic, x: Any, decimals: int = 0) -> Bounded:
    nearest = step(np.rint)
    return divide(ar, nearest(ar, multiply(ar, x, 10.0**decimals)), 10.0**decimals) if decimals else nearest(ar, x)


def copysign(ar: Arithmetic, x: Any, sign: Any) -> Bounded:
    return where(ar, comparison("less")(ar, sign, 0), negative(ar, absolute(ar, x)), absolute(ar, x))


def median(ar: Arithmetic, x: Any, *args: Any, **kwargs: Any) -> Bounded:
    x = ar.real(x)
    middle = selection(np.median)(ar, x, *args, **kwargs)
    return ar.result(middle.value, middle.error + ar.unit * np.median(np.abs(x.value), *args, **kwargs))


def diff(ar: Arithmetic, x: Any, n: int = 1, axis: int = -1) -> Bounded:
    x = ar.lift(x)
    before = (slice(None),) * (axis % len(x.shape))
    for _ in range(n):
        x = subtract(ar, index(ar, x, (*before, slice(1, None))), index(ar, x, (*before, slice(-1))))
    return ar.lift(x)


def cross(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    def term(first: list[int], second: list[int]) -> Bounded:
        return multiply(ar, index(ar, a, (..., first)), index(ar, b, (..., second)))

    return subtract(ar, term([1, 2, 0], [2, 0, 1]), term([2, 0, 1], [1, 2, 0]))


def select(ar: Arithmetic, conditions: Any, choices: Any, default: Any = 0) -> Bounded:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(ar, condition, choice, default)
    return ar.lift(default)


def polyval(ar: Arithmetic, coefficients: Any, x: Any) -> Bounded:
    result, coefficients = ar.lift(0), ar.lift(coefficients)
    for position in range(coefficients.shape[0]):
        result = add(ar, multiply(ar, result, x), index(ar, coefficients, position))
    return result


def interp(ar: Arithmetic, x: Any, knots: Any, heights: Any) -> Bounded:
    x, knots = ar.real(x), ar.real(knots)
    right = np.clip(np.searchsorted(knots.value, x.value), 1, knots.shape[0] - 1)
    (x0, x1), (y0, y1) = ([index(ar, table, at) for at in (right - 1, right)] for table in (knots, heights))
    share = clip(ar, divide(ar, subtract(ar, x, x0), subtract(ar, x1, x0)), 0, 1)
    return add(ar, y0, multiply(ar, share, subtract(ar, y1, y0)))


def outer(rule: Callable[..., Bounded]) -> Callable[..., Bounded]:
    return lambda ar, a, b: rule(ar, index(ar, a, (..., *[None] * len(ar.lift(b).shape))), b)


def append(ar: Arithmetic, a: Any, b: Any, axis: Any = None) -> Bounded:
    return join("concatenate")(ar, [a, b], axis=axis)
