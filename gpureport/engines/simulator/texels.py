"""A bound texture, as one call of a built-in function reads and writes it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpureport.engines.simulator import accessing
from gpureport.engines.simulator.events import MissedTexel
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, Scalars, footprint_of, gather
from gpureport.numerics.dtypes import short_name
from gpureport.wgsl.semantics.tree import Operation, Term, stored_type
from gpureport.wgsl.types import MemoryView, ScalarType, VectorType
from gpureport.wgsl.values import Lanes, stacked

ZERO = np.zeros(1, np.int64)


@lru_cache(4096)
def _reference(call: Operation, scalar: ScalarType, channels: int) -> Term:
    """Stands for the texel in what checkers are told."""
    texel = VectorType(scalar, channels) if channels > 1 else scalar
    return Term(call.start, call.end, MemoryView("handle", texel, True), ())


class Texels:
    """A texel is given as x, y and z, the last of which may be a layer or a sample. Levels count within the view."""

    def __init__(self, thread: Thread, call: Operation, base: Address) -> None:
        self.thread, self.call, self._base = thread, call, base
        self.view = thread.part.dispatch.textures[base.variable.name]
        self._format = self.view.texture.format
        self._reference = _reference(call, ScalarType(short_name(self._format.dtype)), self._format.channels)
        self._footprint = footprint_of(stored_type(self._reference))

    def extent(self, level: Lanes) -> list[Lanes]:
        texture, levels = self.view.texture, self.view.levels
        halved = [np.maximum(size >> (levels.start + np.clip(level, 0, len(levels) - 1)), 1) for size in texture.size]
        return halved if texture.dimensions == 3 else [*halved[:2], np.array([len(self.view.layers)])]

    def _address(self, level: Lanes, texel: Sequence[Lanes]) -> Address:
        (x, y, z), (width, height, _), view = texel, self.extent(level), self.view
        start = np.take(view.texture.starts[view.levels.start : view.levels.stop], level, mode="clip")
        return self._base.moved((start + ((z + view.layers.start) * height + y) * width + x) * view.texture.stride)

    def _with_four_channels(self, value: Lanes) -> Lanes:
        channels = list(value) if value.ndim > 1 else [value]
        return stacked(*channels, *np.array([[0], [0], [0], [1]], value.dtype)[len(channels) :])

    def fetch(self, level: Lanes, texel: Sequence[Lanes]) -> Lanes:
        """It has to be in range."""
        address = self._address(level, texel)
        value = accessing.load(self.thread, self._reference, address, self._footprint)
        for watcher in self.thread.watchers if self._format.is_normalised else ():
            value = watcher.decoded(value, self._format)
        return self._with_four_channels(value)

    def _peek(self, level: Lanes, texel: Sequence[Lanes]) -> Lanes:
        return self._with_four_channels(gather(self._base.memory, self._footprint, self._address(level, texel).start))

    def _clamped(self, level: Lanes, texel: Sequence[Lanes]) -> tuple[list[Lanes], Lanes]:
        """The nearest texel, and flags for the lanes in which that is another."""
        nearest = [np.clip(index, 0, size - 1) for index, size in zip(texel, self.extent(level), strict=True)]
        is_outside = (level < 0) | (level >= len(self.view.levels))
        for index, near in zip(texel, nearest, strict=True):
            is_outside = is_outside | (index != near)
        return nearest, is_outside

    def _where(self, flags: Lanes, action: Callable[[], Any]) -> Any:
        thread, active = self.thread, self.thread.active
        if not (chosen := active.where(flags)):
            return None
        thread.active = chosen
        result = action()
        thread.active = active
        return result

    def load(self, level: Lanes, texel: Sequence[Lanes]) -> Lanes:
        """Out of range, it gives zeros."""
        nearest, is_outside = self._clamped(level, texel)
        if not self.thread.active.where(is_outside):
            return self.fetch(level, nearest)
        inside = self._where(~is_outside, lambda: self.fetch(level, nearest))
        zeros = np.zeros((4, 1), self._format.dtype)
        value = zeros if inside is None else np.where(is_outside, zeros, inside)
        extent = self.extent(level)
        opposite = [size - 1 - index for index, size in zip(nearest, extent, strict=True)]
        others = self._peek(level, nearest), self._peek(level, opposite)
        missed = MissedTexel(self._base.variable, texel, extent, level, len(self.view.levels), is_outside, *others)
        for watcher in self.thread.watchers:
            value = watcher.missed(self.thread, self.call, missed, value)
        return value

    def store(self, texel: Sequence[Lanes], value: Lanes) -> None:
        """Out of range, WGSL has it do nothing."""
        (nearest, is_outside), channels = self._clamped(ZERO, texel), self._format.channels
        rounded = np.ascontiguousarray(self._format.rounded(value[:channels].T).T)
        address, stored = self._address(ZERO, nearest), rounded if channels > 1 else rounded[0]
        self._where(
            ~is_outside, lambda: accessing.store(self.thread, self._reference, address, self._footprint, stored)
        )

    def update(self, texel: Sequence[Lanes], operand: Lanes) -> None:
        """For wgpu's atomic functions."""
        (nearest, is_outside), footprint = self._clamped(ZERO, texel), self._footprint
        assert isinstance(footprint, Scalars)
        call, address = _as_atomic(self.call, self._reference), self._address(ZERO, nearest)
        self._where(~is_outside, lambda: accessing.atomic(self.thread, call, address, footprint, [operand]))


@lru_cache(256)
def _as_atomic(call: Operation, reference: Term) -> Operation:
    name = call.name.replace("textureAtomic", "atomic")
    return Operation(call.start, call.end, stored_type(reference), (reference, call.operands[-1]), name)
