"""Rounding steps, comparisons and indexes: results that jump, and may land on either side of a near edge."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpureport.numerics.bounds.bounded import GIVEN_NAN, Arithmetic, Bounded, Ties, plain, plain_options, spread
from gpureport.numerics.bounds.sums import sum_of_products
from gpureport.numerics.dtypes import DType, precision_of
from gpureport.numerics.library import FUNCTIONS, as_dtype


def step(function: Callable[[Any], Any], ar: Arithmetic, operand: Any) -> Bounded:
    x = ar.lift(operand)
    value = function(x.value)
    return ar.decided(value, spread(function, value, (x.value.astype(np.float64), ar.doubt(x))))


floor = partial(step, np.floor)
trunc = partial(step, np.trunc)


def comparison(name: str, ar: Arithmetic, a: Any, b: Any) -> Bounded:
    a, b = ar.lift(a), ar.lift(b)
    doubt = ar.doubt(a) + ar.doubt(b)
    too_near = (np.abs(np.subtract(a.value, b.value, dtype=np.float64)) <= doubt) & (doubt > 0)
    return ar.decided(FUNCTIONS[name](a.value, b.value), too_near + 0.0 * doubt)


def finiteness(name: str, ar: Arithmetic, operand: Any) -> Bounded:
    """For `isnan` and its kin. An overflow or a NaN that arithmetic made may be any value in WGSL."""
    x = ar.lift(operand)
    is_known = np.where(np.isnan(x.value), x.errors == GIVEN_NAN, np.isfinite(x.errors))
    return ar.decided(FUNCTIONS[name](x.value), np.where(is_known, 0.0, np.nan))


def where(ar: Arithmetic, condition: Any, a: Any, b: Any) -> Bounded:
    test, a, b = ar.lift(condition), ar.lift(a), ar.lift(b)
    test = test if test.value.dtype.kind == "b" else astype(ar, test, "bool")
    value = np.where(test.value, a.value, b.value)
    error = 0.0 if a.is_exact and b.is_exact else np.where(test.value, a.error, b.error)
    if not test.is_exact:
        either = np.abs(np.subtract(a.value, b.value, dtype=np.float64)) + a.error + b.error
        error = np.where(test.error == 0, error, either + 0.0 * test.error)
    return Bounded(value, error, min(a.quantum, b.quantum) if test.is_exact else 0.0)


def astype(ar: Arithmetic, operand: Any, dtype: Any) -> Bounded:
    x, target = ar.lift(operand), as_dtype(dtype)
    if target.kind == "b":
        return comparison("not_equal", ar, x, 0)
    if target.kind != "f":
        x = _below_limit(trunc(ar, x), target) if x.is_float else x
        return Bounded(FUNCTIONS["astype"](x.value, target), 0.0 if x.quantum else x.error, x.quantum, x.ties)
    precision, exact = precision_of(target), x.value.astype(np.float64)
    value = FUNCTIONS["astype"](exact, target)
    if (x.quantum or x.is_exact) and np.array_equal(value, exact):
        return Bounded(value, x.error, x.quantum, x.ties)
    size = np.abs(exact) + x.error
    flushed = np.where(np.abs(exact) - x.error < precision.tiny, np.minimum(size, precision.tiny), 0.0)
    error = x.error + precision.ulp(size) * (1 if x.is_exact else 2) + flushed
    beyond = np.where(np.isinf(exact), x.error, np.nan)  # a mask fits every float type
    return Bounded(value, np.where(size <= precision.largest, error, beyond), ties=x.ties)


def _below_limit(x: Bounded, target: DType) -> Bounded:
    """WGSL clamps to the last integer that f32 can hold, and many drivers to the type's own limit."""
    limit = np.iinfo(target).max
    if not (is_clamped := (x.value >= limit) & (limit >> 24 > 0)).any():
        return x
    return Bounded(x.value, x.error + is_clamped * float(limit >> 24))


def ranking(name: str, ar: Arithmetic, operand: Any, axis: Any = None, **kwargs: Any) -> Bounded:
    """For `argmax`, `argmin` and `argsort`. Exact ties count too, since a kernel may break them either way."""
    x = ar.lift(operand)
    value = np.asarray(FUNCTIONS[name](x.value, axis=plain(axis), **kwargs))
    x, along = (x.rearranged(np.ravel), 0) if axis is None else (x, plain(axis))
    moved = Bounded(x.value, ar.doubt(x)).rearranged(lambda array: np.moveaxis(array, along, -1))
    keys, count = moved.value.astype(np.float64), moved.shape[-1]
    low, high = (keys - moved.error).reshape(-1, count), (keys + moved.error).reshape(-1, count)
    rows = np.arange(len(low))
    if name == "argsort":
        wanted_low, wanted_high = np.sort(low), np.sort(high)
        slot = np.moveaxis(np.arange(low.size).reshape(moved.shape), -1, along)
        ties = Ties(low, high, np.repeat(rows, count), wanted_low.ravel(), wanted_high.ravel(), slot)
        edges = np.pad(wanted_high[:, :-1] >= wanted_low[:, 1:], [(0, 0), (1, 1)])
        tied = edges[:, :-1] | edges[:, 1:]
    else:
        extreme = np.max if name == "argmax" else np.min
        ties = Ties(low, high, rows, extreme(low, axis=1), extreme(high, axis=1), rows.reshape(value.shape))
        tied = ((high >= ties.wanted_low[:, None]) & (low <= ties.wanted_high[:, None])).sum(axis=1) > 1
    undefined = np.isnan(low).any(axis=1)[ties.row]
    error = np.where(undefined, np.nan, count * tied.ravel())[ties.slot]
    is_stable = kwargs.get("stable") or kwargs.get("kind") in ("stable", "mergesort")
    if ar.firm or not np.any(error) or (is_stable and not np.any(moved.error)):
        return Bounded(value, 0.0, quantum=1.0)
    ar.forked = True
    return Bounded(value, error, ties=ties)


def bincount(ar: Arithmetic, keys: Any, weights: Any = None, minlength: Any = 0) -> Bounded:
    x = ar.lift(keys)
    bins = x.value.astype(np.int64)
    counts = np.bincount(bins, minlength=plain(minlength))
    terms = ar.lift(np.ones(bins.shape, np.int64) if weights is None else weights)
    total = Bounded(counts, 0.0, quantum=1.0)
    if weights is not None:
        total = sum_of_products(ar, lambda array: np.bincount(bins, array, len(counts)), [terms], counts)
        total = total if terms.is_float else Bounded(total.value.astype(np.int64), total.error, total.quantum)
    doubt = np.broadcast_to(ar.doubt(x), x.shape)
    if not doubt.any():
        return total
    # A key near the edge of a bin may be counted in any bin that it reaches.
    unsure, reach = doubt != 0, np.nan_to_num(doubt, nan=len(counts))
    first, after = (np.clip(edge[unsure], 0, len(counts)).astype(np.int64) for edge in (bins - reach, bins + reach + 1))
    moved = (np.abs(terms.value) + terms.errors)[unsure]
    change = np.bincount(first, moved, len(counts) + 1) - np.bincount(after, moved, len(counts) + 1)
    return Bounded(total.value, total.error + np.abs(np.cumsum(change)[:-1]))


def discrete(name: str, ar: Arithmetic, *args: Any, **kwargs: Any) -> Any:
    """For bit operations, searches and the like: exact on exact operands, and undefined where one is in doubt."""
    function = FUNCTIONS[name]
    results = function(*(x.value if isinstance(x, Bounded) else plain(x) for x in args), **plain_options(kwargs))
    doubts = [np.broadcast_to(ar.doubt(x), x.shape) for x in args if isinstance(x, Bounded)]
    if not any(doubt.any() for doubt in doubts):
        return results

    def mark(result: Any) -> Bounded:
        in_doubt: Any = True
        if name in ("any", "all", "count_nonzero"):
            in_doubt = np.any(doubts[0] != 0, *plain(args[1:]), **kwargs)
        elif name in ("searchsorted", "digitize") and len(doubts) == 1:
            ends = ([x.value + side * x.error if isinstance(x, Bounded) else x for x in args] for side in (-1, 1))
            in_doubt = np.not_equal(*(function(*end, **kwargs) for end in ends)) | np.isnan(doubts[0]).any()
        elif name in _ELEMENTWISE:
            in_doubt = sum(doubts) != 0
        return Bounded(np.asarray(result), np.where(in_doubt, np.nan, 0.0))

    return tuple(map(mark, results)) if isinstance(results, tuple) else mark(results)


_ELEMENTWISE = {
    *("bits", "bitwise_and", "bitwise_count", "bitwise_or", "bitwise_xor", "cdiv", "floor_divide", "fmod", "from_bits"),
    *("invert", "left_shift", "logical_and", "logical_not", "logical_or", "logical_xor", "mod", "power", "right_shift"),
}
DISCRETE = _ELEMENTWISE | {
    *("all", "any", "argwhere", "count_nonzero", "digitize", "flatnonzero", "histogram", "isin", "nonzero", "unique"),
    *("packbits", "unpackbits"),
    *("searchsorted", "bitwise_and.reduce", "bitwise_or.reduce", "bitwise_xor.reduce"),
}


def bits(ar: Arithmetic, operand: Any) -> Bounded:
    x, to_bits = ar.real(operand), FUNCTIONS["bits"]
    if x.is_exact or x.quantum:
        return Bounded(to_bits(x.value), 0.0, quantum=1.0)
    size = np.abs(x.value)
    error = spread(lambda end: to_bits(end).astype(np.float64), to_bits(size), (size, x.error))
    ar.forked = True
    return Bounded(to_bits(x.value), np.where(size > x.error, 0.0 if ar.firm else error + 1, np.nan))
