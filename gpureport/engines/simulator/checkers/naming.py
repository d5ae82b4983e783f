"""Invocations, elements and lines in words."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from gpureport.engines.interface import Texture, Window
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.places import Place
from gpureport.wgsl.kernel import MAX_PLACES
from gpureport.wgsl.semantics.tree import Call, Variable
from gpureport.wgsl.source import Source, Span
from gpureport.wgsl.types import DataType, ScalarType, StructType, VectorType
from gpureport.wgsl.values import Lanes


def texel_name(name: str, texture: Texture, texel: Sequence[int], level: int) -> str:
    """Such as `image(3, 4)`, with x first."""
    axes = 3 if texel[2] or texture.size[2] > 1 else texture.dimensions
    return f"{name}{f'.mip{level}' * bool(level)}({', '.join(map(str, texel[:axes]))})"


def element_name(part: Slice, variable: Variable, position: int) -> str:
    """Such as `tile[3].x`, for the scalar at a byte of the variable's memory."""
    name, address = variable.name, part.address_of(variable)
    offset = position % address.memory.row_bytes - int(address.offset[0])
    if variable.space == "handle":
        view = part.dispatch.textures[name]
        texture, number = view.texture, offset // view.texture.stride
        level = bisect_right(texture.starts, number) - 1
        z, y, x = map(int, np.unravel_index(number - texture.starts[level], texture.extent(level)[::-1]))
        return texel_name(name, texture, (x, y, z - view.layers.start), level - view.levels.start)
    type_: DataType = variable.type
    while not isinstance(type_, ScalarType):
        if isinstance(type_, StructType):
            member = next(member for member in reversed(type_.members) if member.offset <= offset)
            name, type_, offset = f"{name}.{member.name}", member.type, offset - member.offset
        else:
            index, offset = divmod(offset, type_.stride)
            name += f".{'xyzw'[index % 4]}" if isinstance(type_, VectorType) else f"[{index}]"
            type_ = type_.element
    return name


def first_lane(thread: Thread, flags: Lanes) -> int | None:
    """Among the active ones."""
    chosen = thread.active.where(flags)
    return int(chosen.lanes[0]) if chosen else None


def by_lane(flags: Lanes) -> Lanes:
    """Whether any component has the flag."""
    return np.asarray(flags.reshape(-1, flags.shape[-1]).any(axis=0))


def at_lane(array: Lanes, lane: int) -> Lanes:
    return array[..., lane if array.shape[-1] > 1 else 0]


def operation_in_words(name: str, operands: Sequence[Lanes], lane: int) -> str:
    given = [_shown(at_lane(operand, lane)) for operand in operands]
    return f"{name}({', '.join(given)})" if name[0].isalpha() else f" {name} ".join(given)


def _shown(value: Lanes) -> str:
    numbers = [f"{number:.6g}" for number in np.ravel(value).tolist()]
    return numbers[0] if len(numbers) == 1 else f"({', '.join(numbers)})"


def calls_of(thread: Thread) -> tuple[Call, ...]:
    return tuple([frame.call for frame in thread.frames])


def places_of(source: Source, *sites: tuple[Span, str, Sequence[Call]]) -> tuple[Place, ...]:
    """Each site with its role, then the calls that led there, innermost first, as far as a few lines allow."""
    places = [source.place(span.start).with_role(role) for span, role, _ in sites]
    lines = {(place.file, place.line) for place in places}
    for depth in range(1, MAX_PLACES):
        for call in (calls[-depth] for _, _, calls in sites if len(calls) >= depth):
            place = source.place(call.start).with_role(f"'{call.function.name}' called here")
            if (place.file, place.line) not in lines and len(lines) < MAX_PLACES:
                places.append(place)
                lines.add((place.file, place.line))
    return tuple(dict.fromkeys(places))


def place_in(thread: Thread, span: Span, role: str) -> tuple[Place, ...]:
    return places_of(thread.part.dispatch.kernel.module.source, (span, role, calls_of(thread)))


def pass_place(window: Window, role: str) -> tuple[Place, ...]:
    return (window.place.with_role(role),) if window.place else ()


def call_path(source: Source, what: str, calls: Iterable[Call]) -> str:
    """A line for a finding's detail. Empty in the entry point itself."""
    steps = [f"{call.function.name} (called at {source.place(call.start)})" for call in calls]
    return f"The {what} is reached through {', then '.join(steps)}.\n" if steps else ""
