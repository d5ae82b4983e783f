"""The shape that an operation on arrays gives, where its operands' sizes are formulas."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import zip_longest
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import OPERATORS
from gpureport.numerics.library import FUNCTIONS, TYPE_NAMES
from gpureport.numerics.views import View
from gpureport.prove import formulas as f
from gpureport.prove.formulas import Formula, NotModelledError, Number

_UFUNCS = {name for name, each in FUNCTIONS.items() if isinstance(each, np.ufunc) and not each.signature}
_ELEMENTWISE = {*_UFUNCS, *OPERATORS, *TYPE_NAMES, "where", "clip", "cdiv", "erf", "fract", "bits", "from_bits"}
_ELEMENTWISE |= {"reciprocal", "rsqrt", "sigmoid"}
_LIKE_THE_FIRST = {
    "astype",
    "as_format",
    "round",
    "softmax",
    "log_softmax",
    "flip",
    "roll",
    "array",
    "isin",
    "interp",
    "digitize",
}
_LIKE_THE_FIRST |= {"scatter", "scatter_add", "scatter_max", "scatter_min"}
# Each axis that these give is a constant, or a product of axes that they were given, whatever the data.
_MOVING_AXES = {
    *("sum", "prod", "mean", "var", "std", "amax", "amin", "argmax", "argmin", "all", "any", "median", "logsumexp"),
    *("count_nonzero", "linalg.norm", "add.reduce", "maximum.reduce", "minimum.reduce", "bitwise_xor.reduce"),
    *("bitwise_and.reduce", "bitwise_or.reduce", "cumsum", "cumprod", "add.accumulate", "maximum.accumulate"),
    *("minimum.accumulate", "sort", "argsort", "transpose", "swapaxes", "moveaxis", "permute", "expand_dims", "ravel"),
    *("matmul", "dot", "vecdot", "tensordot", "einsum", "outer", "add.outer", "multiply.outer", "subtract.outer"),
    *("stack", "cross", "take", "take_along_axis", "tile", "repeat", "kron", "tril", "triu", "fliplr", "flipud"),
    *("zeros_like", "ones_like", "full_like", "average"),
}
_STAND_INS = (3, 5, 7, 11, 13, 17, 19, 23, 29)


class Array(Struct, frozen=True):
    """Only its shape is known."""

    shape: tuple[Number, ...]


NUMBER = Array(())


def is_array(x: Any) -> bool:
    return isinstance(x, Array | list | tuple)


def shape_of(x: Any) -> tuple[Number, ...]:
    if isinstance(x, View | dict):
        raise NotModelledError("a view or a struct")
    if isinstance(x, list | tuple):
        return (len(x), *(shape_of(x[0]) if x else ()))
    return x.shape if isinstance(x, Array) else ()


def broadcast(*operands: Any) -> Array:
    def joined(a: Number, b: Number) -> Number:
        return f.choice(f.equal(a, 1), b, a) if b != 1 else a

    axes = zip_longest(*(shape_of(each)[::-1] for each in operands), fillvalue=1)
    return Array(tuple(reduce(joined, sizes) for sizes in axes)[::-1])


def indexed(array: Any, key: Any) -> Array:
    sizes, parts = list(shape_of(array)), list(key) if isinstance(key, tuple) else [key]
    spare = [slice(None)] * (len(sizes) - sum(part is not None and part is not ... for part in parts))
    at = next((n for n, part in enumerate(parts) if part is ...), len(parts))
    parts[at : at + 1] = spare
    picks = [n for n, part in enumerate(parts) if part is not None and not isinstance(part, slice)]
    if picks and picks != list(range(picks[0], picks[-1] + 1)):
        raise NotModelledError("indexes that lie apart")
    shape: list[Number] = []
    for n, part in enumerate(parts):
        size = 1 if part is None else sizes.pop(0)
        if n in picks[:1]:
            shape += broadcast(*(parts[each] for each in picks)).shape
        elif n not in picks:
            shape.append(size if part is None else _sliced(size, part))
    return Array(tuple(shape))


def _sliced(size: Number, part: slice) -> Number:
    def place(end: Number) -> Number:
        return f.choice(f.less(end, 0), f.greatest(size + end, 0), f.least(end, size))

    step = 1 if part.step is None else part.step
    if not isinstance(step, int) or (step < 0 and (part.start, part.stop) != (None, None)):
        raise NotModelledError("such a slice")
    start, stop = 0 if part.start is None else place(part.start), size if part.stop is None else place(part.stop)
    return f.rounded_up(f.greatest(stop - start, 0), abs(step))


def result(name: str, args: list[Any], options: dict[str, Any]) -> Array:
    if name in ("max", "min"):
        name = f"a{name}" if len(args) < 2 or (is_array(args[0]) and shape_of(args[0])) else f"{name}imum"
    if name in _ELEMENTWISE and not options and not (name == "where" and len(args) == 1):
        return broadcast(*args)
    if name in _LIKE_THE_FIRST:
        return Array(shape_of(args[0]))
    if name in _MOVING_AXES and "shape" not in options:
        return _tried(name, args, options)
    if name not in _RULES:
        raise NotModelledError(f"the shape that `{name}` gives")
    return Array(tuple(_RULES[name](*args, **options)))


def _tried(name: str, args: list[Any], options: dict[str, Any]) -> Array:
    """On small arrays, in which a prime stands for each formula."""
    given = list(f.reached_from([tuple(_numbers_in([args, options]))], lambda each: ()))
    constants = [each for each in _numbers_in([args, options]) if isinstance(each, int) and each]
    primes = dict(zip(given, (p for p in _STAND_INS if all(each % p for each in constants)), strict=False))

    def stand_in(x: Any) -> Any:
        if isinstance(x, Array):
            return np.broadcast_to(np.int8(0), stand_in(x.shape))
        return type(x)(map(stand_in, x)) if isinstance(x, list | tuple) else primes[x] if isinstance(x, Formula) else x

    def formula(size: int) -> Number:
        factor = next((each for each, prime in primes.items() if size and size % prime == 0), None)
        return size if factor is None else factor * formula(size // primes[factor])

    if name == "repeat" and is_array(args[1]):
        raise NotModelledError("counts that are data")
    with np.errstate(all="ignore"):
        shape = np.shape(FUNCTIONS[name](*stand_in(args), **{key: stand_in(each) for key, each in options.items()}))
    return Array(tuple(map(formula, shape)))


def _numbers_in(x: Any) -> list[Any]:
    items = x.shape if isinstance(x, Array) else x.values() if isinstance(x, dict) else x if is_array(x) else None
    own = [len(x)] if isinstance(x, list | tuple) else []
    return [x] if items is None else [*own, *(each for item in items for each in _numbers_in(item))]


def _sizes(shape: Any) -> list[Number]:
    sizes = list(shape) if isinstance(shape, list | tuple) else [shape]
    if not all(isinstance(each, int | Formula) and not f.is_truth(each) for each in sizes):
        raise NotModelledError("a size that is not whole")
    return sizes


def _arange(*ends: Any, dtype: Any = None) -> list[Number]:
    start, stop, step = (*_sizes([0, *ends] if len(ends) == 1 else ends), 1)[:3]
    if f.bounds(step)[0] < 1:
        raise NotModelledError("such a step")
    return [f.greatest(f.rounded_up(stop - start, step), 0)]


def _reshape(array: Any, *shape: Any) -> list[Number]:
    sizes = _sizes(shape[0] if len(shape) == 1 else shape)
    rest: Any = math.prod([each for each in sizes if each != -1])
    whole: Any = math.prod(shape_of(array))
    return [f.divided(whole, rest)[0] if each == -1 else each for each in sizes]


def _concatenate(arrays: Any, axis: int = 0) -> list[Number]:
    shape = list(shape_of(arrays[0]))
    shape[axis] = f.total((shape_of(each)[axis], 1) for each in arrays)
    return shape


def _resized(array: Any, axis: int, size: Callable[[Number], Number]) -> list[Number]:
    shape = list(shape_of(array))
    shape[axis] = size(shape[axis])
    return shape


def _convolve(a: Any, b: Any, mode: str = "full") -> list[Number]:
    (one,), (other,) = shape_of(a), shape_of(b)
    longer = f.greatest(one, other)
    return [{"full": one + other - 1, "same": longer, "valid": longer - f.least(one, other) + 1}[mode]]


def _pad(array: Any, pad_width: Any, *_: Any, **__: Any) -> list[Number]:
    widths = np.broadcast_to(np.array(pad_width, object), (len(shape_of(array)), 2))
    return [
        size + f.total((each, 1) for each in _sizes(list(own)))
        for size, own in zip(shape_of(array), widths, strict=True)
    ]


def _windows(array: Any, window_shape: Any, axis: Any = None) -> list[Number]:
    shape, window = list(shape_of(array)), _sizes(window_shape)
    for at, size in zip(range(len(shape)) if axis is None else np.ravel(axis), window, strict=True):
        shape[at] -= size - 1
    return shape + window


_RULES: dict[str, Callable[..., list[Number]]] = {
    **dict.fromkeys(("zeros", "ones", "full"), lambda shape, *_, **__: _sizes(shape)),
    **dict.fromkeys(("broadcast_to", "repeat_to"), lambda array, shape: _sizes(shape)),
    **dict.fromkeys(("eye", "identity", "tri"), lambda rows: _sizes([rows, rows])),
    "convolve": _convolve,
    "add.reduceat": lambda array, starts, axis=0: _resized(array, axis, lambda _: shape_of(starts)[0]),
    "diff": lambda array, n=1, axis=-1: _resized(array, axis, lambda size: f.greatest(size - n, 0)),
    "searchsorted": lambda array, wanted, side="left": list(shape_of(wanted)),
    "arange": _arange,
    "concatenate": _concatenate,
    "lib.stride_tricks.sliding_window_view": _windows,
    "linspace": lambda start, stop, num=50: [*_sizes(num), *broadcast(start, stop).shape],
    "pad": _pad,
    "reshape": _reshape,
}
