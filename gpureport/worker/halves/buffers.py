"""A job's buffers with every f16 in them widened, and its commands moved to match."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpureport.engines.interface import Clear, Command, Copy, Job, Window
from gpureport.errors import ShaderError
from gpureport.numerics.dtypes import Array
from gpureport.plan.buffers import regions_of
from gpureport.records import replace
from gpureport.wgsl.analysis.f16 import holds_f16
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.types import F16, F32, ArrayType, DataType, round_up, runtime_array, scalars_in
from gpureport.wgsl.values import bits_of

_ALL_HALVES = (ArrayType(F16, None), ArrayType(F32, None))
_ALIGNMENT = 256
Layouts = tuple[DataType, DataType]  # as written, and widened


class _Piece(NamedTuple):
    """Bytes of a buffer that have one type."""

    layouts: Layouts
    narrow: slice
    wide: slice


class WideBuffers:
    """Raises ShaderError where passes see the same halves in ways that widening would tell apart."""

    def __init__(self, job: Job, wide_kernels: Sequence[Kernel]) -> None:
        self._sizes = {name: len(content) for name, content in job.contents.items()}
        self._uses: dict[str, dict[tuple[int, int], list[Layouts]]] = defaultdict(lambda: defaultdict(list))
        for dispatch, wide in zip(job.dispatches, wide_kernels, strict=True):
            for before, after in zip(dispatch.kernel.buffers, wide.buffers, strict=True):
                self._note(dispatch.window(before), _simplest(before.type, after.type))
        self._follow([command for command in job.commands if isinstance(command, Copy)])
        self.pieces = {name: self._pieces(name) for name in self._uses if self._has_halves(name)}
        self.commands = list(map(self._moved, job.commands))

    def wide_content(self, name: str, content: Array) -> Array:
        wide = np.zeros(self.pieces[name][-1].wide.stop, np.uint8)
        for before, after in self.fields(name, content, wide):
            bits_of(after)[...] = bits_of(exactly_widened(before))
        return wide

    def fields(self, name: str, narrow: Array, wide: Array) -> Iterator[tuple[Array, Array]]:
        for piece in self.pieces[name]:
            records = _records(piece.narrow.stop - piece.narrow.start, piece.layouts[0])
            for before, after in zip(*map(regions_of, piece.layouts), strict=True):
                yield before.of(narrow[piece.narrow], records), after.of(wide[piece.wide], records)

    def _span(self, window: Window) -> tuple[int, int]:
        return window.offset, window.offset + window.size_in(self._sizes[window.buffer])

    def _note(self, window: Window, layouts: Layouts) -> None:
        self._uses[window.buffer][self._span(window)].append(layouts)

    def _layouts(self, name: str) -> list[Layouts]:
        return [layouts for listed in self._uses.get(name, {}).values() for layouts in listed]

    def _has_halves(self, name: str) -> bool:
        return any(holds_f16(before) for before, _ in self._layouts(name))

    def _is_all_halves(self, name: str) -> bool:
        return set(self._layouts(name)) == {_ALL_HALVES}

    def _follow(self, copies: Sequence[Copy]) -> None:
        """A buffer that no kernel binds holds what is copied to it, or from it."""
        ends = [pair for each in copies for pair in ((each.source, each.target), (each.target, each.source))]
        bound = set(self._uses)
        for known, other in ends * len(copies):
            if other.buffer not in bound and self._has_halves(known.buffer):
                is_plain = self._is_all_halves(known.buffer)
                for layouts in [_ALL_HALVES] if is_plain else self._uses[known.buffer].get(self._span(known), [])[:1]:
                    self._note(other, layouts)

    def _pieces(self, name: str) -> list[_Piece]:
        if self._is_all_halves(name):
            return [_Piece(_ALL_HALVES, slice(0, self._sizes[name]), slice(0, 2 * self._sizes[name]))]
        pieces: list[_Piece] = []
        for (start, stop), listed in sorted(self._uses[name].items()):
            if len(set(map(_essence, listed))) > 1 or (pieces and start < pieces[-1].narrow.stop):
                raise ShaderError(f"the passes give '{name}' different types")
            tail, at = runtime_array(listed[0][1]), round_up(pieces[-1].wide.stop, _ALIGNMENT) if pieces else 0
            size = tail.offset + _records(stop - start, listed[0][0]) * tail.type.size if tail else 0
            pieces.append(
                _Piece(listed[0], slice(start, stop), slice(at, at + round_up(max(size, listed[0][1].size), 4)))
            )
        return pieces

    def _moved(self, command: Command) -> Command:
        if isinstance(command, Clear):
            is_whole = self._span(command.target) == (0, self._sizes[command.target.buffer])
            return Clear(Window(command.target.buffer) if is_whole else self._wide(command.target)[0])
        if isinstance(command, Copy):
            (source, one), (target, other) = self._wide(command.source), self._wide(command.target)
            if one != other:
                raise ShaderError(f"'{source.buffer}' is copied to '{target.buffer}', which has another type")
            return Copy(source, target)
        if isinstance(command.groups, Window) and command.groups.buffer in self.pieces:
            raise ShaderError(f"'{command.groups.buffer}' holds workgroup counts beside its halves")
        return replace(command, windows={name: self._wide(window)[0] for name, window in command.windows.items()})

    def _wide(self, window: Window) -> tuple[Window, object]:
        """With something that is the same for two windows if their bytes move alike."""
        if window.buffer not in self.pieces:
            return window, None
        start, stop = self._span(window)
        if self._is_all_halves(window.buffer):
            return replace(window, offset=2 * start, size=2 * (stop - start)), _essence(_ALL_HALVES)
        for layouts, narrow, wide in self.pieces[window.buffer]:
            if narrow == slice(start, stop):
                essence = _essence(layouts) if holds_f16(layouts[0]) else None
                return replace(window, offset=wide.start, size=wide.stop - wide.start), essence
        raise ShaderError(f"a pass copies or clears a part of '{window.buffer}', whose fields widening moves")


def _essence(layouts: Layouts) -> object:
    return tuple(map(regions_of, layouts))


def _simplest(before: DataType, after: DataType) -> Layouts:
    """Passes may see one buffer of halves as scalars, and as vectors."""
    return _ALL_HALVES if scalars_in(before) == {F16} and after.size == 2 * before.size else (before, after)


def _records(size: int, type_: DataType) -> int:
    tail = runtime_array(type_)
    return (size - tail.offset) // tail.type.size if tail else 0


def exactly_widened(array: Array) -> Array:
    """A conversion may change the bits of a NaN."""
    if array.dtype != np.float16:
        return array
    bits = bits_of(array).astype(np.uint32)
    not_a_number = (bits & 0x8000) << 16 | 0x7F800000 | (bits & 0x3FF) << 13
    return np.asarray(np.where(np.isnan(array), not_a_number, bits_of(np.asarray(array, np.float32)))).view(np.float32)
