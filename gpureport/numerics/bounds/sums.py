"""Sums, products, softmax and scatters, with bounds that hold in whatever order a kernel takes the terms."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from gpureport.numerics.blocks import Key, in_threads
from gpureport.numerics.bounds.arithmetic import exp_ulps
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain, plain_options, spread
from gpureport.numerics.dtypes import Array
from gpureport.numerics.library import FUNCTIONS, combined, fitted_to, scatter, slots_of

_EXP_IS_ZERO = -746.0  # in float64, from here down
_NEAR = 1 / 16  # up to here, a ratio stands in for exp(x) - 1 to within 0.04% of it


def _sum_units(ar: Arithmetic, terms: Any) -> Any:
    # K, not sqrt(K): equal terms round the same way each time. K is a strict bound, so only short sums get a margin.
    lesser: Any = min if isinstance(terms, int) else np.minimum
    return lesser(ar.precision.unit * (terms + (ar.margin - 1) * lesser(terms, 8)), ar.most_lost_in_sum)


def multilinear(name: str, operands: int | None, ar: Arithmetic, *args: Any, **kwargs: Any) -> Bounded:
    """For a function that sums products of its first operands' elements. None is for `einsum`'s, after its text."""
    start, end = (0, operands) if operands else (1, len(args))
    before, after, options = plain(args[:start]), plain(args[end:]), plain_options(kwargs)
    options.pop("dtype", None)

    def apply(*arrays: Any) -> Any:
        return FUNCTIONS[name](*before, *arrays, *after, **options)

    factors = [ar.lift(arg) for arg in args[start:end]]
    return sum_of_products(ar, apply, factors, apply(*(np.broadcast_to(1.0, x.shape) for x in factors)))


def matmul(ar: Arithmetic, a: Any, b: Any, *, dtype: Any = None, **kwargs: Any) -> Bounded:
    left, apply = ar.lift(a), partial(FUNCTIONS["matmul"], **plain_options(kwargs))
    return sum_of_products(ar, apply, [left, ar.lift(b)], left.shape[-1] if left.shape else 1)


def sum_of_products(ar: Arithmetic, apply: Callable[..., Any], factors: list[Bounded], terms: Any) -> Bounded:
    value, magnitude, padded, quantum = _summed(ar, apply, factors)
    if not any(x.is_float for x in factors):
        return Bounded(value, np.rint(padded - magnitude), quantum)
    return _rounded(ar, value, magnitude, padded, quantum, terms + len(factors) - 1)


def total_of_blocks(ar: Arithmetic, part: Callable[[Key], Any], keys: Iterable[Key]) -> Bounded:
    """Of floats."""

    def summed(key: Key) -> tuple[Any, ...]:
        block = ar.lift(part(key))
        return *_summed(ar, np.sum, [block]), block.value.size

    *sums, quanta, counts = zip(*in_threads(summed, keys), strict=True)
    value, magnitude, padded = (np.asarray(np.sum(each)) for each in sums)
    return _rounded(ar, value, magnitude, padded, min(quanta), sum(counts))


def _summed(ar: Arithmetic, apply: Callable[..., Any], factors: list[Bounded]) -> tuple[Array, Array, Array, float]:
    """The sum, that of the terms' magnitudes, the same with their errors, and the quantum."""
    in_floats = any(x.is_float for x in factors)
    reals = [ar.real(x) if in_floats else Bounded(x.value.astype(np.float64), x.error, x.quantum) for x in factors]
    value = np.asarray(apply(*(x.value for x in (reals if in_floats else factors))))
    sizes = [np.abs(x.value) for x in reals]
    magnitude = padded = np.asarray(apply(*sizes))
    if not all(x.is_exact for x in reals):
        padded = apply(*(size + x.error for size, x in zip(sizes, reals, strict=True)))
    return value, magnitude, padded, math.prod(x.quantum for x in reals)


def _rounded(ar: Arithmetic, value: Array, magnitude: Array, padded: Array, quantum: float, roundings: Any) -> Bounded:
    error = padded - magnitude + _sum_units(ar, roundings) * padded + (0 if quantum else roundings * ar.precision.tiny)
    return ar.result(value, error, magnitude, quantum)


total = partial(multilinear, "sum", 1)


def cumsum(ar: Arithmetic, operand: Any, axis: Any = None, dtype: Any = None) -> Bounded:
    """An exclusive scan is often the inclusive one less the element, so each sum allows for its next term."""
    x, axis = (ar.lift(operand).rearranged(np.ravel), 0) if axis is None else (ar.lift(operand), plain(axis))
    sums = multilinear("cumsum", 1, ar, x, axis=axis)
    if sums.quantum or not x.is_float:
        return sums
    following = np.take(np.abs(x.value), np.arange(1, x.shape[axis] + 1), axis, mode="clip")
    return Bounded(sums.value, sums.error + 4 * ar.unit * following)


def count_along(x: Bounded, axis: Any) -> int:
    axes = range(len(x.shape)) if axis is None else np.atleast_1d(plain(axis))
    return math.prod(x.shape[each] for each in axes)


def product(name: str, ar: Arithmetic, operand: Any, axis: Any = None, **kwargs: Any) -> Bounded:
    x, apply = ar.real(operand), partial(FUNCTIONS[name], axis=plain(axis), **kwargs)
    value, high = apply(x.value), np.abs(x.value) + x.error
    # Some order takes all the large factors first and may overflow; another takes the small ones and may flush.
    largest, smallest = apply(np.maximum(high, 1)), apply(np.minimum(np.abs(x.value), 1))
    error = apply(high) * (1 + ar.unit * count_along(x, axis)) - np.abs(value)
    flushed = np.where(smallest < ar.precision.tiny, ar.precision.tiny * largest, 0.0)
    return ar.result(value, error + flushed, np.asarray(largest))


def softmax(ar: Arithmetic, operand: Any, axis: Any = -1) -> Bounded:
    """Bounded as a whole: the error in the row's maximum cancels, and a mask far below zero is no overflow."""
    x, axis = ar.real(operand), plain(axis)
    peak = x.value.max(axis=axis, keepdims=True)
    scores = np.maximum(x.value, -1e300)
    shifted = scores - peak
    weights = np.exp(shifted)
    value = weights / weights.sum(axis=axis, keepdims=True)
    shift_error = ar.unit * (np.abs(scores) + np.abs(peak) + exp_ulps(ar, shifted))
    above, below = _moved(weights, shifted, shift_error if x.is_exact else shift_error + x.error)
    rounding = 1 + _sum_units(ar, count_along(x, axis)) + 3.5 * ar.unit
    high = np.minimum(above * (rounding / np.maximum(below.sum(axis=axis, keepdims=True), 1e-150)), rounding)
    low = below / (rounding * above.sum(axis=axis, keepdims=True))
    error = np.maximum(high - value, value - low)
    if not x.is_exact:
        # With a fused multiply-add, a score's own rounding error can survive the shift and overflow the exponential.
        may_overflow = (shifted + x.error).max(axis=axis, keepdims=True) > math.log(ar.precision.largest)
        error = np.where(may_overflow, np.nan, error)
    return ar.result(value, error, value)


def _moved(weights: Array, exponents: Array, error: Array) -> tuple[Array, Array]:
    """The most and the least that the weights can be, where their exponents are off by `error`."""
    is_all_near = error.max(initial=0) <= _NEAR
    near = error if is_all_near else np.minimum(error, _NEAR)
    growth = (2 + near) / (2 - near)  # never under exp(near), and far cheaper
    above, below = np.asarray(weights * growth), np.asarray(weights / growth)
    if not is_all_near:
        is_far = (error > _NEAR) & (exponents + error >= _EXP_IS_ZERO)
        centre = exponents[is_far]
        reach = np.minimum(error[is_far], 300.0 - centre)
        above[is_far], below[is_far] = np.exp(centre + reach), np.exp(centre - reach)
    return above, below


def scattering(name: str, ar: Arithmetic, target: Any, indices: Any, values: Any, axis: Any = 0) -> Bounded:
    base, updates = ar.lift(target), ar.lift(values)
    slots = slots_of(base.shape, plain(indices), plain(axis))
    value = scatter(name, base.value, plain(indices), updates.value, plain(axis))
    parts = indices if isinstance(indices, tuple) else (indices,)
    if any(isinstance(part, Bounded) and np.any(ar.doubt(part)) for part in parts):
        ar.forked = True
        return Bounded(value, np.nan)  # a value whose index is in doubt may land anywhere
    updates = updates.rearranged(lambda array: fitted_to(slots, array))
    if name == "scatter":
        return _assigned(ar, value, base, slots, updates)
    if name == "scatter_add":
        return _added(ar, value, base, slots, updates)
    intervals = ((x.value.astype(np.float64), x.error) for x in (base, updates))
    error = spread(lambda start, ends: combined(name, start, slots, ends), value, *intervals)
    return Bounded(value, error if np.any(error) else 0.0, min(base.quantum, updates.quantum))


def _assigned(ar: Arithmetic, value: Array, base: Bounded, slots: Array, updates: Bounded) -> Bounded:
    """Of several values for one slot, any may be the last."""
    winners = value.ravel()[slots]
    apart = np.where(updates.value == winners, 0.0, np.abs(np.subtract(updates.value, winners, dtype=np.float64)))
    is_contested = bool(apart.any()) and not ar.firm
    if is_contested:
        ar.forked = True
    kept = combined("scatter", base.errors.astype(np.float64), slots, np.zeros(slots.shape))
    error = combined("scatter_max", kept, slots, updates.errors + (apart if is_contested else 0.0))
    return Bounded(value, error if error.any() else 0.0, 0.0 if is_contested else min(base.quantum, updates.quantum))


def _added(ar: Arithmetic, value: Array, base: Bounded, slots: Array, updates: Bounded) -> Bounded:
    def total(terms: Array) -> Array:
        return combined("scatter_add", terms[: value.size].reshape(value.shape), slots, terms[value.size :])

    errors = 0.0 if base.is_exact and updates.is_exact else np.append(base.errors, updates.errors)
    terms = Bounded(np.append(base.value, updates.value), errors, min(base.quantum, updates.quantum))
    counts = total(np.ones(terms.shape))
    sums = sum_of_products(ar, total, [terms], counts)
    return Bounded(value, np.where(counts > 1, sums.error, base.error), sums.quantum)
