"""Which rule bounds each function of the library."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpureport.numerics.bounds import arithmetic, composites, decisions, moves, sums, texels
from gpureport.numerics.bounds.arithmetic import add, clip, divide, maximum, minimum, multiply, selection, subtract
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain
from gpureport.numerics.library import FUNCTIONS, TEXTURE_READERS

Rule = Callable[..., Any]

# These round even when every operand is an integer.
_FLOAT_VALUED: dict[str, Rule] = {
    **{
        name: getattr(arithmetic, name)
        for name in "arccos arcsin arctan arctan2 cos erf exp exp2 log log2 rsqrt sigmoid sin sqrt tan tanh".split()  # noqa: SIM905
    },
    "arccosh": partial(composites.inverse_hyperbolic, shift=-1),
    "arcsinh": partial(composites.inverse_hyperbolic, shift=1),
    "arctanh": lambda ar, x: multiply(ar, 0.5, arithmetic.log(ar, divide(ar, add(ar, 1.0, x), subtract(ar, 1.0, x)))),
    "average": composites.average,
    "cbrt": lambda ar, x: composites.copysign(ar, arithmetic.power(ar, composites.absolute(ar, x), 1 / 3), x),
    "cosh": partial(composites.hyperbolic, name="add"),
    "degrees": lambda ar, x: multiply(ar, x, 180 / math.pi),
    "divide": divide,
    "expm1": lambda ar, x: subtract(ar, arithmetic.exp(ar, x), 1),
    "hypot": lambda ar, a, b: arithmetic.sqrt(ar, add(ar, multiply(ar, ar.real(a), a), multiply(ar, ar.real(b), b))),
    "interp": composites.interp,
    "linalg.norm": composites.norm,
    "log10": lambda ar, x: multiply(ar, arithmetic.log(ar, x), 1 / math.log(10)),
    "log1p": lambda ar, x: arithmetic.log(ar, add(ar, 1.0, x)),
    "log_softmax": lambda ar, x, axis=-1: subtract(ar, x, composites.logsumexp(ar, x, axis, keepdims=True)),
    "logaddexp": composites.logaddexp,
    "logsumexp": composites.logsumexp,
    "mean": composites.mean,
    "median": composites.median,
    "radians": lambda ar, x: multiply(ar, x, math.pi / 180),
    "reciprocal": lambda ar, x: divide(ar, 1.0, x),
    "sinh": partial(composites.hyperbolic, name="subtract"),
    "softmax": sums.softmax,
    "std": lambda ar, *args, **kwargs: arithmetic.sqrt(ar, composites.variance(ar, *args, **kwargs)),
    "var": composites.variance,
}
# On integers in doubt, these are discrete instead.
_ON_FLOATS: dict[str, Rule] = {
    "bits": decisions.bits,
    "floor_divide": composites.floor_divide,
    "fmod": partial(composites.modulo, toward_zero=True),
    "mod": composites.modulo,
    "power": arithmetic.power,
}
# These apply to exact integers too: they have ties, may round, or may write one element twice.
_ALWAYS: dict[str, Rule] = {
    **{name: decisions.ranking(name) for name in ("argmax", "argmin", "argsort")},
    "astype": decisions.astype,
    **{name: getattr(texels, name) for name in ("as_format", *TEXTURE_READERS)},
    "scatter": sums.scattering("scatter"),
}
_GENERAL: dict[str, Rule] = {
    **{name: decisions.discrete(name) for name in decisions.DISCRETE},
    **{name: moves.move(name) for name in moves.MOVES},
    **{name: moves.fill(name) for name in moves.FILLS},
    **{name: moves.join(name) for name in moves.JOINS},
    **{name: moves.take(name) for name in ("take", "take_along_axis")},
    **{name: decisions.step(FUNCTIONS[name]) for name in ("ceil", "floor", "sign", "trunc")},
    **{name: decisions.comparison(name) for name in ("equal", "not_equal", "less", "less_equal")},
    **{name: decisions.comparison(name) for name in ("greater", "greater_equal")},
    **{name: decisions.finiteness(name) for name in ("isfinite", "isinf", "isnan")},
    **{
        name: selection(FUNCTIONS[name])
        for name in ("amax", "amin", "sort", "maximum.accumulate", "minimum.accumulate")
    },
    **{name: sums.multilinear(name) for name in ("add.reduce", "add.reduceat", "sum", "trace")},
    **{name: sums.multilinear(name, 2) for name in ("convolve", "correlate", "dot", "inner", "kron")},
    **{name: sums.multilinear(name, 2) for name in ("outer", "tensordot", "vecdot")},
    **{name: sums.product(name) for name in ("cumprod", "prod")},
    **{name: sums.scattering(name) for name in ("scatter_add", "scatter_max", "scatter_min")},
    "abs": composites.absolute,
    "add": add,
    "append": composites.append,
    "array": lambda ar, x, dtype=None: ar.lift(x) if dtype is None else decisions.astype(ar, x, dtype),
    "bincount": decisions.bincount,
    "clip": clip,
    "copysign": composites.copysign,
    "cross": composites.cross,
    "cumsum": sums.cumsum,
    "add.accumulate": lambda ar, x, axis=0: sums.cumsum(ar, x, axis),
    "add.outer": composites.outer(add),
    "subtract.outer": composites.outer(subtract),
    "multiply.outer": composites.outer(multiply),
    "maximum.reduce": selection(np.maximum.reduce),
    "minimum.reduce": selection(np.minimum.reduce),
    "heaviside": lambda ar, x, at_zero: composites.select(
        ar, [decisions.comparison(name)(ar, x, 0) for name in ("less", "greater")], [0.0, 1.0], at_zero
    ),
    "ldexp": lambda ar, x, exponent: multiply(ar, x, np.exp2(plain(exponent), dtype=np.float64)),
    "polyval": composites.polyval,
    "select": composites.select,
    "signbit": lambda ar, x: decisions.comparison("less")(ar, x, 0),
    "diff": composites.diff,
    "einsum": sums.multilinear("einsum", operands=0, skip=1),
    "fract": lambda ar, x: subtract(ar, x, decisions.floor(ar, x)),
    "full": lambda ar, shape, x, dtype=None: moves.move("broadcast_to")(ar, x, shape),
    "full_like": lambda ar, like, x, dtype=None: moves.move("broadcast_to")(ar, x, ar.lift(like).shape),
    "matmul": sums.matmul,
    "maximum": maximum,
    "minimum": minimum,
    "multiply": multiply,
    "negative": composites.negative,
    "round": composites.round_to,
    **{name: moves.split(name) for name in ("array_split", "split")},
    "square": composites.square,
    "subtract": subtract,
    "where": decisions.where,
}


def call_bounded(ar: Arithmetic, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The result is plain where it is made of exact integers, and wherever a function only makes a constant array."""
    operands = _leaves([*args, *kwargs.values()])
    has_floats = any(map(_is_float, operands))
    if ar.through_pow and has_floats and (exponent := _exponent_of(name, args)):
        return arithmetic.power(ar, args[0], exponent)
    rule = _FLOAT_VALUED.get(name) or _ALWAYS.get(name) or (has_floats and _ON_FLOATS.get(name))
    if not rule and (has_floats or any(isinstance(operand, Bounded) for operand in operands)):
        rule = _GENERAL.get(name)
    if not rule:
        return FUNCTIONS[name](*plain(args), **{key: plain(option) for key, option in kwargs.items()})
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
