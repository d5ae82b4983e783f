"""Element types, and what rounding means in each float type."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]

_SHORT_NAMES = {f"{kind}{bits}": np.dtype(f"<{kind}{bits // 8}") for kind in "iuf" for bits in (8, 16, 32, 64)
                if (kind, bits) != ("f", 8)}  # fmt: skip
DTYPES: dict[str, DType] = _SHORT_NAMES | {dtype.name: dtype for dtype in _SHORT_NAMES.values()}


def short_name(dtype: DType) -> str:
    return f"{dtype.kind}{dtype.itemsize * 8}"


def widened(array: Array) -> Array:
    """An array as references see it: floats in float64, and packed integers in i32, as WGSL unpacks them."""
    if array.dtype.kind == "f":
        return array.astype(np.float64)
    return array.astype(np.int32) if array.dtype.kind in "iu" and array.dtype.itemsize < 4 else array


@dataclass(frozen=True)
class Precision:
    dtype: DType
    unit: float  # one ULP at 1. WGSL fixes no rounding mode, so this is twice the textbook unit.
    tiny: float  # the smallest normal number; anything below may be flushed to zero
    largest: float
    exact_up_to: float  # every integer up to here is representable

    def ulp(self, magnitude: Any) -> Array:
        exponent = np.frexp(np.maximum(magnitude, self.tiny))[1]
        return np.asarray(np.ldexp(self.unit, exponent - 1))


@cache
def precision_of(dtype: DType) -> Precision:
    info = np.finfo(dtype)
    return Precision(dtype, float(info.eps), float(info.smallest_normal), float(info.max), 2 / float(info.eps))
