"""What checkers and tracers share: how to say where, in whom and in which element something happened."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from gpureport.engines.interface import Texture
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Caller, Hazard, Sighting
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.numerics.dtypes import DType
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Call, Term, Tile, Variable
from gpureport.wgsl.types import DataType, ScalarType, StructType, VectorType
from gpureport.wgsl.values import Lanes, Value, each_array


class Checker(Watcher):
    """Watches for one sort of hazard, and proposes runs that show whether it matters."""

    def __init__(self) -> None:
        self.hazards: dict[Hashable, Hazard] = {}  # the first for each place in the shader

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        return iter(())


def terms_at(hazards: Iterable[Hazard]) -> frozenset[Term]:
    return frozenset(term for hazard in hazards for term in hazard.terms)


def sighted(thread: Thread, lane: int, term: Term, variable: Variable | None = None) -> Sighting:
    """Now."""
    return sighted_in(thread.part, thread.part.budget.steps, calls_of(thread), lane, term, variable)


def sighted_in(
    part: Slice, moment: float, calls: Sequence[Call], lane: int, term: Term, variable: Variable | None
) -> Sighting:
    source = part.dispatch.kernel.module.source
    callers = tuple(Caller(call.function.name, source.place(call.start)) for call in calls)
    grid, who = part.grid, part.grid.invocation_in(lane)
    if isinstance(term, Tile):
        who = replace(grid.invocation_in(int(grid.subgroup_members[grid.subgroup[lane], 0])), is_with_subgroup=True)
    return Sighting(source.place(term.start), moment, who, callers, term, variable)


def calls_of(thread: Thread) -> tuple[Call, ...]:
    return tuple([frame.call for frame in thread.frames])


def operands_in(operands: Sequence[Lanes], lane: int) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(np.ravel(at_lane(operand, lane)).tolist()) for operand in operands)


def first_lane(thread: Thread, flags: Lanes) -> int | None:
    """Among the active ones."""
    chosen = thread.active.where(flags)
    return int(chosen.lanes[0]) if chosen else None


def by_lane(flags: Lanes) -> Lanes:
    """Whether any component has the flag."""
    return np.asarray(flags.reshape(-1, flags.shape[-1]).any(axis=0))


def at_lane(array: Lanes, lane: int) -> Lanes:
    return array[..., lane if array.shape[-1] > 1 else 0]


def texel_name(name: str, texture: Texture, texel: Sequence[int], level: int) -> str:
    """Such as `image(3, 4)`, with x first."""
    axes = 3 if texel[2] or texture.size[2] > 1 else texture.dimensions
    return f"{name}{f'.mip{level}' if level else ''}({', '.join(map(str, texel[:axes]))})"


def element_name(part: Slice, variable: Variable, position: int, whole: DataType | None = None) -> str:
    """Such as `tile[3].x`, for the scalar at a byte of the variable's memory, or the `whole` that it lies in."""
    name, address = variable.name, part.address_of(variable)
    offset = position % address.memory.row_bytes - int(address.offset[0])
    if variable.space == "handle":
        view = part.dispatch.textures[name]
        texture, number = view.texture, offset // view.texture.stride
        level = bisect_right(texture.starts, number) - 1
        z, y, x = map(int, np.unravel_index(number - texture.starts[level], texture.extent(level)[::-1]))
        return texel_name(name, texture, (x, y, z - view.layers.start), level - view.levels.start)
    type_: DataType = variable.type
    while not (isinstance(type_, ScalarType) or type_ == whole):
        if isinstance(type_, StructType):
            member = next(member for member in reversed(type_.members) if member.offset <= offset)
            name, type_, offset = f"{name}.{member.name}", member.type, offset - member.offset
        else:
            index, offset = divmod(offset, type_.stride)
            name += f".{'xyzw'[index % 4]}" if isinstance(type_, VectorType) else f"[{index}]"
            type_ = type_.element
    return name


def with_stand_ins(value: Value, flags: Lanes, sign: int, peak: Callable[[DType], Lanes] | None = None) -> Value:
    """Finite, so that one times zero stays harmless, and large, so that one in a maximum does not.

    With `peak`, floats lie only a little past that magnitude, so that they overflow no sooner than the data does.
    """

    def replaced(array: Lanes) -> Lanes:
        cycle = np.arange(len(flags)) % 11
        numbers = 1000 + 37 * cycle
        if array.dtype.kind == "f" and peak:
            numbers = np.clip(peak(array.dtype) * 1.03, 5 + cycle, numbers)
        if array.dtype.kind == "u" and sign < 0:
            numbers = numbers * 0x01010101 % 0x3C000000  # not zero in any byte, and finite if read as floats
        return np.where(flags, (numbers if array.dtype.kind == "u" else sign * numbers).astype(array.dtype), array)

    return each_array(replaced, value)
