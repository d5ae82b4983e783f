"""Element types, and what rounding means in each float type."""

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
