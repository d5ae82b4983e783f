"""WGSL values as NumPy arrays, for many invocations at once.

The last axis has one entry for each invocation, or a single one where they all agree. Before it come the axes of the
type: array elements, then matrix columns, then vector components. A struct is a tuple of its members' values, and an
array of structs is such a tuple too, with the array's axis in front of each member.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpureport.wgsl.types import DataType, ScalarType, StructType

Lanes = np.ndarray[Any, np.dtype[Any]]
Value = Any  # Lanes, or a tuple of values. Which one is known from the WGSL type, which Python's types cannot follow.

_DTYPES = {
    **{"bool": "?", "f16": "<f2", "f32": "<f4", "f64": "<f8", "abstract-float": "<f8"},
    **{"i32": "<i4", "u32": "<u4", "i64": "<i8", "u64": "<u8", "abstract-int": "<i8", "i8": "i1", "u8": "u1"},
}


def dtype_of(scalar: ScalarType) -> np.dtype[Any]:
    return np.dtype(_DTYPES[scalar.name])


def each_array(function: Callable[..., Lanes], *values: Value) -> Value:
    """Applies a function to the matching arrays of values of one type."""
    if isinstance(values[0], tuple):
        return tuple([each_array(function, *members) for members in zip(*values, strict=True)])
    return function(*values)


def blended(flags: Lanes, inside: Value, outside: Value) -> Value:
    """The first in the lanes that have the flag, and the second in the others."""
    return each_array(lambda one, other: np.asarray(np.where(flags, one, other)), inside, outside)


def arrays_of(value: Value) -> list[Lanes]:
    return [array for member in value for array in arrays_of(member)] if isinstance(value, tuple) else [value]


def bits_of(array: Lanes) -> Lanes:
    return array.view(f"<u{array.itemsize}")


@lru_cache(1024)
def zero(type_: DataType) -> Value:
    if isinstance(type_, ScalarType):
        return np.zeros(1, dtype_of(type_))
    if isinstance(type_, StructType):
        return tuple([zero(member.type) for member in type_.members])
    count = type_.count or 0
    return each_array(lambda array: np.broadcast_to(array, (count, *array.shape)), zero(type_.element))


def stacked(*arrays: Lanes) -> Lanes:
    result = np.empty((len(arrays), *arrays[0].shape[:-1], max([a.shape[-1] for a in arrays])), arrays[0].dtype)
    for position, array in enumerate(arrays):
        result[position] = array
    return result


def components(arrays: Sequence[Lanes]) -> list[Lanes]:
    """The scalars of some scalars and vectors, in order."""
    return [part for array in arrays for part in (array if array.ndim > 1 else [array])]


def element_at(value: Value, index: Lanes) -> Value:
    """The index must be in range."""
    if len(index) == 1:
        return each_array(lambda array: array[index[0]], value)

    def picked(array: Lanes) -> Lanes:
        lanes = 0 if array.shape[-1] == 1 else np.arange(len(index))
        return np.moveaxis(array[index, ..., lanes], 0, -1)

    return each_array(picked, value)


def converted(array: Lanes, dtype: np.dtype[Any]) -> Lanes:
    """A float becomes the nearest integer towards zero that both types can hold. Integers wrap."""
    if array.dtype.kind == "f" and dtype.kind in "iu":
        low, high = _shared_range(array.dtype, dtype)
        array = np.fmin(np.fmax(np.where(array == array, array, 0), low), high)
    return array.astype(dtype, copy=False)


@lru_cache
def _shared_range(floats: np.dtype[Any], integers: np.dtype[Any]) -> tuple[Any, Any]:
    limits, largest = np.iinfo(integers), float(np.finfo(floats).max)
    high = floats.type(min(limits.max, largest))
    high = np.nextafter(high, floats.type(0)) if int(high) > limits.max else high
    return floats.type(max(limits.min, -largest)), high
