"""Element types, and how a value is rounded, converted and wrapped in each, as WGSL does it."""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]
NUMPY_VALUES = (np.ndarray, np.generic)

_SHORT_NAMES = {f"{kind}{bits}": np.dtype(f"<{kind}{bits // 8}") for kind in "iuf" for bits in (8, 16, 32, 64)
                if (kind, bits) != ("f", 8)}  # fmt: skip
# NumPy has no bfloat16. Its values are held in float32, and only a buffer has the upper halves alone.
# This compares equal to float32, so ask `is_bf16`, and round to it with `convert`.
BF16 = np.dtype(np.float32, metadata={"name": "bf16"})
DTYPES: dict[str, DType] = _SHORT_NAMES | {dtype.name: dtype for dtype in _SHORT_NAMES.values()}
DTYPES |= {"bf16": BF16, "bfloat16": BF16}


def is_bf16(dtype: DType) -> bool:
    return dtype.metadata is not None and dtype.metadata == BF16.metadata


def stored_as(dtype: DType) -> DType:
    """The type of the elements' bytes in a buffer."""
    return np.dtype("<u2") if is_bf16(dtype) else dtype


def encoded(array: Array, dtype: DType) -> Array:
    """Values that `dtype` holds exactly, as a buffer stores them."""
    return np.asarray(np.asarray(array, np.float32).view(np.uint32) >> 16, "<u2") if is_bf16(dtype) else array


def decoded(stored: Array, dtype: DType) -> Array:
    return np.asarray(stored.astype(np.uint32) << 16).view(np.float32) if is_bf16(dtype) else stored


def to_bf16(array: Any, rounding: Any = np.rint) -> Array:
    """To the nearest, with ties to even, unless `rounding` says otherwise."""
    exact = np.asarray(array, np.float64)
    step = precision_of(BF16).ulp(np.where(np.isfinite(exact), np.abs(exact), 1.0))
    with np.errstate(over="ignore"):
        return np.asarray(rounding(exact / step) * step).astype(np.float32)


def convert(array: Any, dtype: DType) -> Any:
    """A conversion as WGSL does it: integers wrap, and floats are truncated and clamped."""
    array = np.asarray(array)
    if array.dtype.kind == "f" and dtype.kind in "iu":
        # As a float the greatest integer may round up, past the type's range, and would then wrap.
        limits = np.iinfo(dtype)
        array = np.clip(np.nan_to_num(array), limits.min, math.nextafter(limits.max + 1, 0), dtype=np.float64)
    return to_bf16(array) if is_bf16(dtype) else array.astype(dtype)


def short_name(dtype: DType) -> str:
    return "bf16" if is_bf16(dtype) else f"{dtype.kind}{dtype.itemsize * 8}"


def widened(array: Array) -> Array:
    """An array as references see it: floats in float64, and packed integers in i32, as WGSL unpacks them."""
    if array.dtype.kind == "f":
        return array.astype(np.float64)
    return array.astype(np.int32) if array.dtype.kind in "iu" and array.dtype.itemsize < 4 else array


class Precision(Struct, frozen=True):
    dtype: DType
    unit: float  # one ULP at 1. WGSL fixes no rounding mode, so this is twice the textbook unit.
    tiny: float  # the smallest normal number; anything below may be flushed to zero
    largest: float
    exact_up_to: float  # every integer up to here is representable

    def ulp(self, magnitude: Any) -> Array:
        exponent = np.frexp(np.maximum(magnitude, self.tiny))[1]
        return np.asarray(np.ldexp(self.unit, exponent - 1))


def precision_of(dtype: DType) -> Precision:
    return _BF16_PRECISION if is_bf16(dtype) else _native_precision(dtype)


_BF16_PRECISION = Precision(BF16, 2.0**-7, 2.0**-126, (2 - 2.0**-7) * 2.0**127, 256.0)


@cache
def _native_precision(dtype: DType) -> Precision:
    info = np.finfo(dtype)
    return Precision(dtype, float(info.eps), float(info.smallest_normal), float(info.max), 2 / float(info.eps))


# NumPy's operators, changed so that u32 and i32 arithmetic behaves as WGSL's does.

MAX_INTEGER_BITS = 128

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "mod": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}


def operate(name: str, a: Any, b: Any) -> Any:
    if type(a) in (int, float, bool) and type(b) in (int, float, bool):
        return _on_numbers(name, a, b)
    a, b = np.asarray(a), np.asarray(b)
    if name in ("add", "subtract") and a.dtype.kind == b.dtype.kind == "b":
        a = a.astype(np.int64)
    if name == "divide" or "f" in (a.dtype.kind, b.dtype.kind):
        return OPERATORS[name](a, b)
    if name == "power" and (b < 0).any():
        return np.float_power(a, b)
    a, b = _same_width(a, b), _same_width(b, a)
    if name.endswith("shift") and _is_32_bit(a):
        return OPERATORS[name](a, (b & 31).astype(a.dtype))
    result = getattr(np, name)(a, b)
    return np.where(b == 0, a, result) if name == "floor_divide" else result


def wrapping(function: Callable[..., Any], array: Any, *args: Any, **kwargs: Any) -> Any:
    """For sums and products, which NumPy would widen to 64 bits."""
    array = np.asarray(array)
    result = function(array, *args, **kwargs)
    return result.astype(array.dtype) if _is_32_bit(array) and "dtype" not in kwargs else result


def _is_32_bit(array: Any) -> bool:
    return bool(array.dtype.kind in "iu" and array.dtype.itemsize == 4)


def _same_width(array: Any, other: Any) -> Any:
    """Literals, shape variables and `arange` take the other operand's type, as WGSL's abstract integers do."""
    return array.astype(other.dtype) if array.dtype == np.int64 and _is_32_bit(other) else array


def _on_numbers(name: str, a: Any, b: Any) -> Any:
    too_large = OverflowError(f"the result is over the limit of 2**{MAX_INTEGER_BITS}")
    if isinstance(a, int) and b > MAX_INTEGER_BITS and (name == "left_shift" or (name == "power" and abs(a) > 1)):
        raise too_large
    result = OPERATORS[name](a, b)
    if isinstance(result, complex):
        raise ValueError(f"{a} ** {b} is not a real number")
    if isinstance(result, int) and result.bit_length() > MAX_INTEGER_BITS:
        raise too_large
    return result
