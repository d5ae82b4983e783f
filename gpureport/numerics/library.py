"""The functions that expressions may call, on plain numbers and arrays."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpureport.numerics.dtypes import DTYPES, OPERATORS, Array, DType, convert, operate, widened, wrapping
from gpureport.numerics.textures import sampling
from gpureport.numerics.views import permute_axes

_FROM_NUMPY = """
    abs all amax amin any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argwhere array
    atleast_1d atleast_2d average append bincount bitwise_count broadcast_to cbrt ceil clip column_stack concatenate
    convolve copysign correlate cos cosh count_nonzero cross degrees delete diag diagonal diff digitize dot dstack
    einsum equal exp exp2 expand_dims expm1 eye flatnonzero flip fliplr flipud floor fmod full full_like greater
    greater_equal histogram hstack hypot identity indices inner invert isin kron less less_equal linspace log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul maximum mean median meshgrid minimum
    moveaxis ndim negative nonzero not_equal ones ones_like outer pad radians ravel repeat reshape roll rot90 round
    searchsorted shape sign sin sinh size sort split sqrt square squeeze stack std swapaxes take take_along_axis tan
    tanh tensordot tile trace transpose tri tril triu trunc unique var vecdot vstack where zeros zeros_like
    add.reduceat maximum.accumulate minimum.accumulate bitwise_and.reduce bitwise_or.reduce bitwise_xor.reduce
    add.accumulate add.outer add.reduce maximum.reduce minimum.reduce multiply.outer subtract.outer
    array_split heaviside interp isfinite isinf isnan ldexp packbits polyval select signbit
    linalg.norm lib.stride_tricks.sliding_window_view
""".split()  # noqa: SIM905

ALIASES = {
    "absolute": "abs",
    "acos": "arccos",
    "acosh": "arccosh",
    "around": "round",
    "asarray": "array",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "bitwise_not": "invert",
    "clamp": "clip",
    "concat": "concatenate",
    "copy": "array",
    "deg2rad": "radians",
    "fabs": "abs",
    "flatten": "ravel",
    "fmax": "maximum",
    "fmin": "minimum",
    "inverseSqrt": "rsqrt",
    "norm": "linalg.norm",
    "pow": "power",
    "rad2deg": "degrees",
    "remainder": "mod",
    "rint": "round",
    "sliding_window_view": "lib.stride_tricks.sliding_window_view",
    "true_divide": "divide",
}
TEXTURE_READERS = ("sample", "texture_gather")  # whose first argument may be all of a texture's mip levels
TYPE_NAMES: dict[str, DType] = DTYPES | {name: np.dtype(name) for name in ("bool", "int", "float")}
_COMBINERS = {"scatter": None, "scatter_add": np.add, "scatter_max": np.maximum, "scatter_min": np.minimum}


def as_dtype(name: Any) -> DType:
    if isinstance(name, np.dtype):
        return name
    if not isinstance(name, str) or name not in TYPE_NAMES:
        raise ValueError(f"{name!r} is not a type such as f32, i32 or u8")
    return TYPE_NAMES[name]


def _repeats_for(shape: tuple[int, ...], target: Any) -> list[int]:
    padded = (1,) * (len(target) - len(shape)) + shape
    if len(padded) != len(target) or any(goal % size for size, goal in zip(padded, target, strict=True)):
        raise ValueError(f"shape {list(shape)} cannot be repeated to {list(target)}: each axis must divide its target")
    return [goal // size for size, goal in zip(padded, target, strict=True)]


def _logsumexp(x: Any, axis: Any = -1, keepdims: Any = False) -> Any:
    return np.logaddexp.reduce(x, axis=axis, keepdims=keepdims)


def _softmax(x: Any, axis: Any = -1) -> Any:
    weights = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def _cdiv(a: Any, b: Any) -> Any:
    return -(-a // b) if isinstance(a, int | float) and isinstance(b, int | float) else a // b + (a % b != 0)


def scatter(name: str, target: Any, indices: Any, values: Any, axis: int = 0) -> Array:
    """Writes values into a copy of an array at given indexes, as the reverse of `take`."""
    target, values = np.asarray(target), np.asarray(values)
    slots = slots_of(target.shape, indices, axis)
    dtype = operate("add", target.ravel()[:0], values.ravel()[:0]).dtype
    return combined(name, target.astype(dtype), slots, fitted_to(slots, values).astype(dtype))


def slots_of(shape: tuple[int, ...], indices: Any, axis: int) -> Array:
    """Where each value goes in the flattened target. A tuple of index arrays covers several axes from `axis` on."""
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"there is no axis {axis} to scatter along in a target of shape {list(shape)}")
    parts = [np.asarray(part) for part in (indices if isinstance(indices, tuple) else (indices,))]
    if any(part.dtype.kind == "f" for part in parts):
        raise ValueError("the indexes to scatter to must be integers; give their input a `dtype`, or write i32(...)")
    key: Any = (*[slice(None)] * (axis % len(shape)), *parts)
    return np.asarray(np.arange(np.prod(shape)).reshape(shape)[key])


def fitted_to(slots: Array, values: Array) -> Array:
    try:
        return np.broadcast_to(values, slots.shape)
    except ValueError:
        cause = f"the values to scatter have shape {list(values.shape)}, and the indexes select {list(slots.shape)}"
        raise ValueError(cause) from None


def combined(name: str, target: Array, slots: Array, values: Array) -> Array:
    flat = target.flatten()
    if combiner := _COMBINERS[name]:
        combiner.at(flat, slots.ravel(), values.ravel())
    else:
        flat[slots.ravel()] = values.ravel()
    return flat.reshape(target.shape)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: operator.attrgetter(name)(np) for name in _FROM_NUMPY},
    **{name: partial(operate, name) for name in OPERATORS},
    **{name: partial(wrapping, getattr(np, name)) for name in ("sum", "prod", "cumsum", "cumprod")},
    **{name: partial(scatter, name) for name in _COMBINERS},
    **{name: getattr(sampling, name) for name in ("as_format", "centres", *TEXTURE_READERS)},
    "argsort": lambda x, axis=-1, kind=None, stable=None: np.argsort(x, axis, stable=True),
    "astype": lambda x, dtype: widened(convert(x, as_dtype(dtype))),
    "bits": lambda x: np.asarray(x, np.float32).view(np.uint32),
    "cdiv": _cdiv,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "fract": lambda x: x - np.floor(x),
    "from_bits": lambda x: np.asarray(x).astype(np.uint32).view(np.float32).astype(np.float64),
    "len": len,
    "log_softmax": lambda x, axis=-1: x - _logsumexp(x, axis, keepdims=True),
    "logsumexp": _logsumexp,
    "permute": lambda x, axes, ggml=False: np.transpose(x, permute_axes(axes, np.ndim(x), ggml)),
    "reciprocal": lambda x: np.divide(1.0, x),
    "repeat_to": lambda x, shape: np.tile(x, _repeats_for(np.shape(x), shape)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, np.negative(x))),
    "softmax": _softmax,
    "unpackbits": lambda x, *args, **kwargs: widened(np.unpackbits(np.asarray(x).astype(np.uint8), *args, **kwargs)),
}
