"""A buffer's type as strided runs of scalars: one for each field, with padding left out."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import DTYPES, Array, DType
from gpureport.records import replace
from gpureport.wgsl.types import DataType, ScalarType, StructType, runtime_array


class Region(Struct, frozen=True, dict=True):
    path: str  # the field's dotted name; empty where the type holds no struct
    dtype: DType
    offset: int
    shape: tuple[int, ...]  # one axis for each enclosing array, matrix and vector
    strides: tuple[int, ...]
    grows: bool  # the first axis is a runtime-sized array, here of length 1

    @cached_property
    def payload_bytes(self) -> int:
        """For a region that grows, those of one element of its array."""
        return math.prod(self.shape) * self.dtype.itemsize

    @cached_property
    def is_dense(self) -> bool:
        """Whether nothing lies between its scalars."""
        return not self.shape or self.shape[0] * self.strides[0] == self.payload_bytes

    def of(self, content: Array, records: int) -> Array:
        shape = (records, *self.shape[1:]) if self.grows else self.shape
        return np.ndarray(shape, self.dtype, content, self.offset, self.strides)


@lru_cache(maxsize=1024)
def regions_of(type_: DataType) -> tuple[Region, ...]:
    return tuple(_walk(type_, Region("", np.dtype(np.uint32), 0, (), (), grows=False)))


def _walk(type_: DataType, outer: Region) -> Iterator[Region]:
    if isinstance(type_, ScalarType):
        yield replace(outer, dtype=DTYPES.get(type_.name, outer.dtype))
    elif isinstance(type_, StructType):
        for member in type_.members:
            path = f"{outer.path}.{member.name}".lstrip(".")
            yield from _walk(member.type, replace(outer, path=path, offset=outer.offset + member.offset))
    else:
        shape, strides = (*outer.shape, type_.count or 1), (*outer.strides, type_.stride)
        yield from _walk(
            type_.element, replace(outer, shape=shape, strides=strides, grows=outer.grows or not type_.count)
        )


@lru_cache(maxsize=1024)
def data_regions(type_: DataType) -> tuple[Region, ...]:
    """What a buffer's bare name stands for: its runtime-sized array where it has one, else all of it."""
    return tuple(region for region in regions_of(type_) if region.grows) or regions_of(type_)


def raw_region(type_: DataType, dtype: DType) -> Region:
    """All the bytes of the data regions, as elements of `dtype`."""
    if tail := runtime_array(type_):
        stride = tail.type.size
        return Region("", dtype, tail.offset, (1, stride // dtype.itemsize), (stride, dtype.itemsize), grows=True)
    return Region("", dtype, 0, (type_.size // dtype.itemsize,), (dtype.itemsize,), grows=False)


def flat_region(type_: DataType) -> Region | None:
    """The fields of a struct side by side on a last axis, where they have one type and no padding between them."""
    regions = data_regions(type_)
    raw = raw_region(type_, regions[0].dtype)
    is_dense = sum(region.payload_bytes for region in regions) == raw.payload_bytes
    return raw if is_dense and all(region.dtype == raw.dtype for region in regions) else None
