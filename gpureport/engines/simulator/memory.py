"""Bytes that lanes load and store, in any address space."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.masks import Mask
from gpureport.numerics.dtypes import Array
from gpureport.wgsl.semantics.tree import Term, Variable
from gpureport.wgsl.types import DataType, ScalarType, StructType, round_up
from gpureport.wgsl.values import Lanes, Value, dtype_of


class Memory:
    """Rows of one size: one for each set of buffers, for each workgroup, or for each invocation."""

    def __init__(self, name: str, rows: int, size_bytes: int) -> None:
        self.name = name
        self.size_bytes = size_bytes
        self.row_bytes = round_up(size_bytes, 8)
        self.rows = np.zeros((rows, self.row_bytes), np.uint8)
        self._views: dict[np.dtype[Any], Array] = {}

    @classmethod
    def of_buffer(cls, name: str, contents: Sequence[Array], is_written: bool) -> "Memory":
        if not is_written and all(np.array_equal(content, contents[0]) for content in contents[1:]):
            contents = contents[:1]  # as params are. What is loaded from them is then the same in every lane.
        memory = cls(name, len(contents), len(contents[0]))
        for row, content in zip(memory.rows, contents, strict=True):
            row[: len(content)] = content
        return memory

    def row(self, number: int) -> Array:
        return self.rows[number, : self.size_bytes]

    def as_scalars(self, dtype: np.dtype[Any]) -> Array:
        if dtype not in self._views:
            self._views[dtype] = self.rows.reshape(-1).view(dtype)
        return self._views[dtype]


class Stray(Struct, frozen=True):
    """An index that is out of range in some lanes."""

    term: Term
    index: Lanes
    length: Lanes | int
    flags: Lanes


class Address(NamedTuple):
    """A reference or a pointer. It always lies within its row: where an index strays, that is noted beside it."""

    variable: Variable
    memory: Memory
    row_start: Lanes | None  # in bytes; None where there is one row
    offset: Lanes  # in bytes, within the row
    end: Lanes | int  # of a runtime-sized array, within the row
    strays: tuple[Stray, ...] = ()

    @property
    def start(self) -> Lanes:
        return self.offset if self.row_start is None else self.offset + self.row_start

    def moved(self, distance: Lanes | int, stray: Stray | None = None) -> "Address":
        strays = (*self.strays, stray) if stray else self.strays
        return Address(self.variable, self.memory, self.row_start, self.offset + distance, self.end, strays)

    def within_range(self, active: Mask) -> Mask | None:
        remaining: Mask | None = active
        for stray in self.strays:
            remaining = remaining and remaining.where(~stray.flags)
        return remaining


class Scalars(NamedTuple):
    """Where the scalars of one array of a value lie, counted in scalars from the value's start."""

    dtype: np.dtype[Any]
    shift: int  # from bytes to scalars
    offsets: Lanes | None  # with a last axis of 1; None for a single scalar at the start

    def positions(self, start: Lanes) -> Lanes:
        first = start >> self.shift
        return first if self.offsets is None else first + self.offsets


Footprint = Scalars | list[Any]  # a list of footprints for a struct, as its value is a tuple of values


@lru_cache(1024)
def footprint_of(type_: DataType) -> Footprint:
    return _footprint(type_, np.zeros(1, np.int64))


def _footprint(type_: DataType, offsets: Lanes) -> Footprint:
    if isinstance(type_, StructType):
        return [_footprint(member.type, offsets + member.offset) for member in type_.members]
    if not isinstance(type_, ScalarType):
        return _footprint(type_.element, (offsets + np.arange(type_.count or 0) * type_.stride)[..., None])
    dtype = dtype_of(type_)
    shift = dtype.itemsize.bit_length() - 1
    return Scalars(dtype, shift, offsets >> shift if offsets.ndim > 1 or offsets[0] else None)


def scalar_runs(footprint: Footprint) -> list[Scalars]:
    """In the order of a value's arrays."""
    return [run for each in footprint for run in scalar_runs(each)] if isinstance(footprint, list) else [footprint]


def gather(memory: Memory, footprint: Footprint, start: Lanes) -> Value:
    if isinstance(footprint, list):
        return tuple([gather(memory, member, start) for member in footprint])
    return memory.as_scalars(footprint.dtype).take(footprint.positions(start), mode="clip")


def scatter(memory: Memory, footprint: Footprint, start: Lanes, value: Value, active: Mask, compares: bool) -> bool:
    """`start` has the active lanes only. Of several stores to one place the last stays. With `compares`, returns
    whether anything changed.
    """
    if isinstance(footprint, list):
        parts = zip(footprint, value, strict=True)
        return sum([scatter(memory, member, start, part, active, compares) for member, part in parts]) > 0
    scalars, positions, value = memory.as_scalars(footprint.dtype), footprint.positions(start), active.pick(value)
    before = compares and scalars[positions].tobytes()
    scalars[positions] = value if len(start) > 1 else value[..., -1:]
    return compares and before != scalars[positions].tobytes()
