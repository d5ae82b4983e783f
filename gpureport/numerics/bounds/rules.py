"""Which rule bounds each function of the library.

A function that WGSL lacks, or defines by a formula, is bounded by evaluating that formula. Those formulas follow
`call_bounded`, and the tables of all the rules come last.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from gpureport.numerics.bounds import arithmetic, decisions, moves, sums, texels
from gpureport.numerics.bounds.arithmetic import add, divide, exp, log, multiply, power, selection, sqrt, subtract
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain, plain_options
from gpureport.numerics.bounds.decisions import comparison, floor, step, trunc, where
from gpureport.numerics.bounds.moves import index
from gpureport.numerics.bounds.sums import count_along, total
from gpureport.numerics.library import FUNCTIONS, TEXTURE_READERS

Rule = Callable[..., Any]

_negative = partial(arithmetic.signed, np.negative)
_absolute = partial(arithmetic.signed, np.abs)
_largest = partial(selection, np.max, 1)


def call_bounded(ar: Arithmetic, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The result is plain where it is made of exact integers, and wherever a function only makes a constant array."""
    operands = _leaves([*args, *kwargs.values()])
    has_floats = any(map(_is_float, operands))
    if ar.through_pow and has_floats and (exponent := _exponent_of(name, args)):
        return power(ar, args[0], exponent)
    rule = _FLOAT_VALUED.get(name) or _ALWAYS.get(name) or (has_floats and _ON_FLOATS.get(name))
    if not rule and (has_floats or any(isinstance(operand, Bounded) for operand in operands)):
        rule = _GENERAL.get(name)
    if not rule:
        return FUNCTIONS[name](*plain(args), **plain_options(kwargs))
    if name in _FLOAT_VALUED:
        kwargs.pop("dtype", None)  # the reference is always float64
    return settled(rule(ar, *args, **kwargs))


def _exponent_of(name: str, args: list[Any]) -> float | None:
    if name == "multiply" and np.array_equal(*plain(args)):
        return 2
    return {"square": 2, "sqrt": 0.5, "rsqrt": -0.5}.get(name)


def settled(result: Any) -> Any:
    return result.value if isinstance(result, Bounded) and result.quantum and not result.is_float else result


def _leaves(arguments: Any) -> list[Any]:
    leaves = []
    for argument in arguments:
        leaves += _leaves(argument) if isinstance(argument, (list, tuple)) else [argument]
    return leaves


def _is_float(operand: Any) -> bool:
    if isinstance(operand, Bounded):
        return operand.is_float
    return isinstance(operand, float) or (isinstance(operand, np.ndarray | np.generic) and operand.dtype.kind == "f")


def _square(ar: Arithmetic, x: Any) -> Bounded:
    return multiply(ar, x, x)


def _mean(ar: Arithmetic, x: Any, axis: Any = None, keepdims: bool = False) -> Bounded:
    x = ar.real(x)
    return divide(ar, total(ar, x, axis=axis, keepdims=keepdims), float(count_along(x, axis)))


def _average(ar: Arithmetic, x: Any, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Bounded:
    if weights is None:
        return _mean(ar, x, axis, keepdims)
    x, weights = ar.real(x), ar.real(weights)
    if weights.shape != x.shape:
        along = [-1 if each == plain(axis) % len(x.shape) else 1 for each in range(len(x.shape))]
        weights = weights.rearranged(lambda array: np.broadcast_to(array.reshape(along), x.shape))
    weighted = total(ar, multiply(ar, x, weights), axis=axis, keepdims=keepdims)
    return divide(ar, weighted, total(ar, weights, axis=axis, keepdims=keepdims))


def _variance(ar: Arithmetic, x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Bounded:
    squares = _square(ar, subtract(ar, x, _mean(ar, x, axis, keepdims=True)))
    return divide(ar, total(ar, squares, axis=axis, keepdims=keepdims), float(count_along(squares, axis) - ddof))


def _norm(ar: Arithmetic, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Bounded:
    x, ord = ar.real(x), plain(ord)
    if ord is None or ord == "fro":
        return sqrt(ar, total(ar, _square(ar, x), axis=axis, keepdims=keepdims))
    if (axis is None and len(x.shape) > 1) or isinstance(axis, tuple) or ord <= 0:
        raise ValueError("only vector norms of positive order have a derived tolerance; give `axis`")
    if ord == math.inf:
        return _largest(ar, _absolute(ar, x), axis=axis, keepdims=keepdims)
    return power(ar, total(ar, power(ar, _absolute(ar, x), ord), axis=axis, keepdims=keepdims), 1 / ord)


def _logsumexp(ar: Arithmetic, x: Any, axis: Any = -1, keepdims: bool = False) -> Bounded:
    peak = _largest(ar, x, axis=axis, keepdims=True)
    result = add(ar, peak, log(ar, total(ar, exp(ar, subtract(ar, x, peak)), axis=axis, keepdims=True)))
    if ar.precision.dtype.itemsize > 2 and (is_lost := np.isnan(result.error)).any():
        # In a row of masks the bound on the shift overflows `exp`, but the shift itself is exact.
        row = ar.real(x)
        is_exact = (row.errors == 0).all(axis=plain(axis), keepdims=True) & np.isfinite(result.value)
        result = Bounded(result.value, np.where(is_lost & is_exact, 4 * ar.unit * np.abs(result.value), result.error))
    return result if keepdims else result.rearranged(lambda array: np.squeeze(array, plain(axis)))


def _logaddexp(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    gap = _negative(ar, _absolute(ar, subtract(ar, ar.real(a), b)))
    return add(ar, arithmetic.maximum(ar, a, b), log(ar, add(ar, 1, exp(ar, gap))))


def _hyperbolic(ar: Arithmetic, x: Any, name: str) -> Bounded:
    return multiply(ar, 0.5, add(ar, exp(ar, x), exp(ar, _negative(ar, ar.real(x))), name))


def _inverse_hyperbolic(ar: Arithmetic, x: Any, shift: int) -> Bounded:
    return log(ar, add(ar, x, sqrt(ar, add(ar, _square(ar, ar.real(x)), shift))))


def _modulo(ar: Arithmetic, a: Any, b: Any, toward_zero: bool = False) -> Bounded:
    return subtract(ar, a, multiply(ar, b, (trunc if toward_zero else floor)(ar, divide(ar, a, b))))


def _round_to(ar: Arithmetic, x: Any, decimals: int = 0) -> Bounded:
    nearest = partial(step, np.rint)
    return divide(ar, nearest(ar, multiply(ar, x, 10.0**decimals)), 10.0**decimals) if decimals else nearest(ar, x)


def _copysign(ar: Arithmetic, x: Any, sign: Any) -> Bounded:
    return where(ar, comparison("less", ar, sign, 0), _negative(ar, _absolute(ar, x)), _absolute(ar, x))


def _median(ar: Arithmetic, x: Any, *args: Any, **kwargs: Any) -> Bounded:
    x = ar.real(x)
    middle = selection(np.median, 1, ar, x, *args, **kwargs)
    return ar.result(middle.value, middle.error + ar.unit * np.median(np.abs(x.value), *args, **kwargs))


def _diff(ar: Arithmetic, x: Any, n: int = 1, axis: int = -1) -> Bounded:
    x = ar.lift(x)
    before = (slice(None),) * (axis % len(x.shape))
    for _ in range(n):
        x = subtract(ar, index(ar, x, (*before, slice(1, None))), index(ar, x, (*before, slice(-1))))
    return ar.lift(x)


def _cross(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    def term(first: list[int], second: list[int]) -> Bounded:
        return multiply(ar, index(ar, a, (..., first)), index(ar, b, (..., second)))

    return subtract(ar, term([1, 2, 0], [2, 0, 1]), term([2, 0, 1], [1, 2, 0]))


def _select(ar: Arithmetic, conditions: Any, choices: Any, default: Any = 0) -> Bounded:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(ar, condition, choice, default)
    return ar.lift(default)


def _polyval(ar: Arithmetic, coefficients: Any, x: Any) -> Bounded:
    result, coefficients = ar.lift(0), ar.lift(coefficients)
    for position in range(coefficients.shape[0]):
        result = add(ar, multiply(ar, result, x), index(ar, coefficients, position))
    return result


def _interp(ar: Arithmetic, x: Any, knots: Any, heights: Any) -> Bounded:
    x, knots = ar.real(x), ar.real(knots)
    right = np.clip(np.searchsorted(knots.value, x.value), 1, knots.shape[0] - 1)
    (x0, x1), (y0, y1) = ([index(ar, table, at) for at in (right - 1, right)] for table in (knots, heights))
    share = arithmetic.clip(ar, divide(ar, subtract(ar, x, x0), subtract(ar, x1, x0)), 0, 1)
    return add(ar, y0, multiply(ar, share, subtract(ar, y1, y0)))


def _array(ar: Arithmetic, x: Any, dtype: Any = None) -> Bounded:
    return ar.lift(x) if dtype is None else decisions.astype(ar, x, dtype)


def _full(ar: Arithmetic, shape: Any, x: Any, dtype: Any = None) -> Bounded:
    return moves.move("broadcast_to", ar, _array(ar, x, dtype), shape)


def _full_like(ar: Arithmetic, like: Any, x: Any, dtype: Any = None) -> Bounded:
    like = ar.lift(like)
    if dtype is None and like.is_float:
        return _full(ar, like.shape, ar.real(x))
    return _full(ar, like.shape, x, like.value.dtype if dtype is None else dtype)


def _outer(rule: Callable[..., Bounded], ar: Arithmetic, a: Any, b: Any) -> Bounded:
    return rule(ar, index(ar, a, (..., *[None] * len(ar.lift(b).shape))), b)


def _each(rule: Rule, names: Iterable[str], *settings: Any) -> dict[str, Rule]:
    """For a rule that serves several functions, and is told the name of the one at hand."""
    return {name: partial(rule, name, *settings) for name in names}


# These round even when every operand is an integer.
_FLOAT_VALUED: dict[str, Rule] = {
    **{
        name: getattr(arithmetic, name)
        for name in "arccos arcsin arctan arctan2 cos erf exp exp2 log log2 rsqrt sigmoid sin sqrt tan tanh".split()  # noqa: SIM905
    },
    "arccosh": partial(_inverse_hyperbolic, shift=-1),
    "arcsinh": partial(_inverse_hyperbolic, shift=1),
    "arctanh": lambda ar, x: multiply(ar, 0.5, log(ar, divide(ar, add(ar, 1.0, x), subtract(ar, 1.0, x)))),
    "average": _average,
    "cbrt": lambda ar, x: _copysign(ar, power(ar, _absolute(ar, x), 1 / 3), x),
    "cosh": partial(_hyperbolic, name="add"),
    "degrees": lambda ar, x: multiply(ar, x, 180 / math.pi),
    "divide": divide,
    "expm1": lambda ar, x: subtract(ar, exp(ar, x), 1),
    "hypot": lambda ar, a, b: sqrt(ar, add(ar, multiply(ar, ar.real(a), a), multiply(ar, ar.real(b), b))),
    "interp": _interp,
    "linalg.norm": _norm,
    "log10": lambda ar, x: multiply(ar, log(ar, x), 1 / math.log(10)),
    "log1p": lambda ar, x: log(ar, add(ar, 1.0, x)),
    "log_softmax": lambda ar, x, axis=-1: subtract(ar, x, _logsumexp(ar, x, axis, keepdims=True)),
    "logaddexp": _logaddexp,
    "logsumexp": _logsumexp,
    "mean": _mean,
    "median": _median,
    "radians": lambda ar, x: multiply(ar, x, math.pi / 180),
    "reciprocal": lambda ar, x: divide(ar, 1.0, x),
    "sinh": partial(_hyperbolic, name="subtract"),
    "softmax": sums.softmax,
    "std": lambda ar, *args, **kwargs: sqrt(ar, _variance(ar, *args, **kwargs)),
    "var": _variance,
}
# On integers in doubt, these are discrete instead.
_ON_FLOATS: dict[str, Rule] = {
    "bits": decisions.bits,
    "floor_divide": lambda ar, a, b: floor(ar, divide(ar, a, b)),
    "fmod": partial(_modulo, toward_zero=True),
    "mod": _modulo,
    "power": power,
}
# These apply to exact integers too: they have ties, may round, or may write one element twice.
_ALWAYS: dict[str, Rule] = {
    **_each(decisions.ranking, ("argmax", "argmin")),
    "argsort": lambda ar, x, axis=-1, **kwargs: decisions.ranking("argsort", ar, x, axis, **kwargs),
    "astype": decisions.astype,
    **{name: getattr(texels, name) for name in ("as_format", *TEXTURE_READERS)},
    "scatter": partial(sums.scattering, "scatter"),
}
_GENERAL: dict[str, Rule] = {
    **{name: getattr(arithmetic, name) for name in ("add", "subtract", "multiply", "maximum", "minimum", "clip")},
    **_each(decisions.discrete, decisions.DISCRETE),
    **_each(moves.move, moves.MOVES),
    **_each(moves.fill, moves.FILLS),
    **_each(moves.join, moves.JOINS),
    **_each(moves.take, ("take", "take_along_axis")),
    **_each(moves.split, ("array_split", "split")),
    **_each(comparison, ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")),
    **_each(decisions.finiteness, ("isfinite", "isinf", "isnan")),
    **_each(sums.multilinear, ("add.reduce", "add.reduceat", "sum", "trace"), 1),
    **_each(sums.multilinear, ("convolve", "correlate", "dot", "inner", "kron", "outer", "tensordot", "vecdot"), 2),
    **_each(sums.product, ("cumprod", "prod")),
    **_each(sums.scattering, ("scatter_add", "scatter_max", "scatter_min")),
    **{name: partial(step, FUNCTIONS[name]) for name in ("ceil", "floor", "sign", "trunc")},
    **{name: partial(selection, FUNCTIONS[name], 1) for name in ("amax", "amin", "sort")},
    **{name: partial(selection, FUNCTIONS[name], 1) for name in ("maximum.accumulate", "minimum.accumulate")},
    **{name: partial(selection, FUNCTIONS[name], 1) for name in ("maximum.reduce", "minimum.reduce")},
    "abs": _absolute,
    "append": lambda ar, a, b, axis=None: moves.join("concatenate", ar, [a, b], axis=axis),
    "array": _array,
    "bincount": decisions.bincount,
    "copysign": _copysign,
    "cross": _cross,
    "cumsum": sums.cumsum,
    "add.accumulate": lambda ar, x, axis=0: sums.cumsum(ar, x, axis),
    "add.outer": partial(_outer, add),
    "subtract.outer": partial(_outer, subtract),
    "multiply.outer": partial(_outer, multiply),
    "heaviside": lambda ar, x, at_zero: _select(
        ar, [comparison(name, ar, x, 0) for name in ("less", "greater")], [0.0, 1.0], at_zero
    ),
    "ldexp": lambda ar, x, exponent: multiply(ar, x, np.exp2(plain(exponent), dtype=np.float64)),
    "polyval": _polyval,
    "select": _select,
    "signbit": lambda ar, x: comparison("less", ar, x, 0),
    "diff": _diff,
    "einsum": partial(sums.multilinear, "einsum", None),
    "fract": lambda ar, x: subtract(ar, x, floor(ar, x)),
    "full": _full,
    "full_like": _full_like,
    "matmul": sums.matmul,
    "negative": _negative,
    "round": _round_to,
    "square": _square,
    "where": where,
}
