"""Puts a mask, an infinity or NaN among everyday values."""

import math

import numpy as np

from gpureport.numerics.blocks import by_blocks, drawn_by_blocks
from gpureport.numerics.dtypes import Array

# In words, as they follow the value in a description.
PREFIX, SCATTERED, WHOLE_ROW = PATTERNS = ("at the start of each row", "scattered", "as a whole row")

# Each is the last power of two before a seed that right kernels use, 1e30 and 65,504. A power of two scales without
# rounding, so a fused `x * c - peak * c` is zero at the peak, as it would not be at 1e30 itself.
_MASK, _F16_MASK = 2.0**99, 2.0**15
_SCATTERED_SHARE = 0.4


def mask_magnitude(in_f16: bool, gain: float) -> float:
    """`gain` is the most that the mask is multiplied by on its way to the maximum."""
    return math.ldexp(_F16_MASK if in_f16 else _MASK, -math.ceil(math.log2(max(gain, 1.0))))


def planted(array: Array, value: float, pattern: str, rng: np.random.Generator) -> Array:
    """Rows lie along the last axis. Only WHOLE_ROW leaves one with no everyday value."""
    if not array.size:
        return array
    columns = array.shape[-1] if array.ndim else 1
    rows = array.size // columns
    if pattern == PREFIX:
        lengths = rng.integers(0, columns, (rows, 1))
        lengths[0] = columns - 1  # whole tiles are masked before anything else is seen
        chosen = np.arange(columns) < lengths
    elif pattern == SCATTERED:
        chosen = drawn_by_blocks(lambda own, shape: own.random(shape) < _SCATTERED_SHARE, rng, (rows, columns))
        chosen[np.arange(rows), rng.integers(0, columns, rows)] = False
    else:
        chosen = np.zeros((rows, columns), bool)
        chosen[0] = True  # which is a prefix where the kernel works down the columns
    filler = _nans_like(array) if math.isnan(value) else array.dtype.type(value)
    return by_blocks(np.where, chosen.reshape(array.shape), filler, array)


def _nans_like(array: Array) -> Array:
    """Processors make NaN with different signs and payloads, and a test of the bits has to know them all."""
    bits, info = f"u{array.itemsize}", np.finfo(array.dtype)
    marks = np.array([0, 1 << info.bits - 1, 1 << info.nmant - 2], bits)
    return np.resize(np.full(3, np.nan, array.dtype).view(bits) | marks, array.shape).view(array.dtype)
