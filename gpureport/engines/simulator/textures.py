"""WGSL's built-in functions on textures. Positions are snapped to fixed point, as on a GPU."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator import accessing
from gpureport.engines.simulator.events import MissedTexel
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, Scalars, footprint_of, gather
from gpureport.numerics.bounds.texels import blend_error, weight_doubt
from gpureport.numerics.dtypes import short_name
from gpureport.numerics.textures import sampling
from gpureport.records import replace
from gpureport.wgsl.semantics.builtins import MEASURES, texture_of
from gpureport.wgsl.semantics.tree import Operation, Term, stored_type
from gpureport.wgsl.types import HandleType, MemoryView, ScalarType, VectorType
from gpureport.wgsl.values import Lanes, Value, components, stacked

_ZERO = np.zeros(1, np.int64)
NEEDS_DERIVATIVES = ("textureSample", "textureSampleBias", "textureSampleCompare")


def texture_operation(thread: Thread, call: Operation, arguments: Sequence[Value]) -> Value:
    kind, at = texture_of(call).type, call.operands.index(texture_of(call))
    assert isinstance(kind, HandleType)
    texels, rest = Texels(thread, call, arguments[at]), list(arguments[at + 1 :])
    if call.name in MEASURES:
        return _measure(texels, kind, *rest).astype(np.uint32)
    if rest and isinstance(rest[0], sampling.Sampler):
        sampler, coordinates = rest.pop(0), components([rest.pop(0).astype(np.float64)])
        layer = rest.pop(0).astype(np.int64) if kind.is_array else _ZERO
        lookup = _Lookup(texels, kind, sampler, coordinates, layer)
        value = _sampled(lookup, rest, int(arguments[0][0]) if at else 0)
        return value[0] if kind.is_depth and "Gather" not in call.name else value
    x, y, z, *_ = [*components([rest.pop(0).astype(np.int64)]), _ZERO, _ZERO]
    z = rest.pop(0).astype(np.int64) if kind.is_array or kind.is_multisampled else z
    if call.name == "textureLoad":
        value = texels.load(rest[0].astype(np.int64) if rest else _ZERO, (x, y, z))
        return value[0] if kind.is_depth else value
    return (texels.store if call.name == "textureStore" else texels.update)((x, y, z), rest[0])


@lru_cache(4096)
def _reference(call: Operation, scalar: ScalarType, channels: int) -> Term:
    """Stands for the texel in what checkers are told."""
    texel = VectorType(scalar, channels) if channels > 1 else scalar
    return Term(call.start, call.end, MemoryView("handle", texel, True), ())


class Texels:
    """A bound texture, as one call reads and writes it.

    A texel is given as x, y and z, the last of which may be a layer or a sample. Levels count within the view.
    """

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
        if self._format.is_normalised:
            for watcher in self.thread.watchers:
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
        (nearest, is_outside), channels = self._clamped(_ZERO, texel), self._format.channels
        rounded = np.ascontiguousarray(self._format.rounded(value[:channels].T).T)
        address, stored = self._address(_ZERO, nearest), rounded if channels > 1 else rounded[0]
        self._where(
            ~is_outside, lambda: accessing.store(self.thread, self._reference, address, self._footprint, stored)
        )

    def update(self, texel: Sequence[Lanes], operand: Lanes) -> None:
        """For wgpu's atomic functions."""
        (nearest, is_outside), footprint = self._clamped(_ZERO, texel), self._footprint
        assert isinstance(footprint, Scalars)
        call, address = _as_atomic(self.call, self._reference), self._address(_ZERO, nearest)
        self._where(~is_outside, lambda: accessing.atomic(self.thread, call, address, footprint, [operand]))


@lru_cache(256)
def _as_atomic(call: Operation, reference: Term) -> Operation:
    name = call.name.replace("textureAtomic", "atomic")
    return Operation(call.start, call.end, stored_type(reference), (reference, call.operands[-1]), name)


def _measure(texels: Texels, kind: HandleType, level: Lanes = _ZERO) -> Lanes:
    if texels.call.name == "textureDimensions":
        extent = texels.extent(level.astype(np.int64))
        return stacked(*extent[: kind.dimensions]) if kind.dimensions > 1 else extent[0]
    if texels.call.name == "textureNumLevels":
        return np.array([len(texels.view.levels)])
    return np.array([len(texels.view.layers) // (6 if kind.is_cube else 1)])


class _Lookup(Struct):
    texels: Texels
    kind: HandleType
    sampler: sampling.Sampler
    coordinates: list[Lanes]
    layer: Lanes
    offset: Sequence[Lanes] = (_ZERO,) * 3
    reference: Lanes | None = None  # that each depth is compared with

    def read(self, level: Lanes, is_linear: bool, is_gather: bool = False) -> list[tuple[Lanes, Lanes]]:
        """Each texel with its weight."""
        *_, layers = extent = self.texels.extent(level)
        face, coordinates = sampling.on_cube(self.coordinates) if self.kind.is_cube else (None, self.coordinates)
        exact = [each * size + shift for each, size, shift in zip(coordinates, extent, self.offset, strict=False)]
        positions = [np.rint(each * sampling.SUBTEXELS) / sampling.SUBTEXELS for each in exact]
        thread, call, mixes = self.texels.thread, self.texels.call, is_linear and not is_gather
        for watcher in thread.watchers:
            positions = watcher.mixing(exact, positions) if mixes else watcher.choosing(thread, call, exact, positions)
        if face is None:
            found = sampling.taps(positions, extent, self.sampler.address, is_linear)
            z = np.clip(self.layer, 0, layers - 1)
        else:
            found = sampling.cube_taps(face, positions, extent[0], is_linear)
            z = 6 * np.clip(self.layer, 0, layers // 6 - 1)
        result = []
        for tap in found:
            texel, weight = tap.texel, tap.weight
            if mixes:  # a tap of no weight must not count as a read of its texel
                texel = tuple(np.where(weight == 0, *pair) for pair in zip(found[0].texel, texel, strict=True))
            x, y, depth, *_ = [*texel, _ZERO, _ZERO]
            result.append((self._compared(self.texels.fetch(level, (x, y, depth + z))), weight))
        return result

    def _compared(self, texel: Lanes) -> Lanes:
        if self.reference is None:
            return texel
        format_ = self.texels.view.texture.format
        reference = np.clip(self.reference, 0, 1) if format_.is_normalised else self.reference
        return np.asarray(sampling.COMPARISONS[self.sampler.compare or ""](reference, texel), np.float32)

    def filtered(self, lod: Lanes) -> Lanes:
        sampler, lod = self.sampler, np.clip(lod.astype(np.float64), *self.sampler.lod)
        is_linear = np.where(lod > 0, sampler.min_filter == "linear", sampler.mag_filter == "linear")
        levels = sampling.mip_levels(lod, len(self.texels.view.levels), sampler.mipmap_filter == "linear")
        terms = [
            (texel, weight * share * (is_linear == choice))
            for choice in np.unique(is_linear)
            for level, share in levels
            for texel, weight in self.read(level, bool(choice))
        ]
        return terms[0][0] if len(terms) == 1 else self._mixed(terms)

    def _mixed(self, terms: list[tuple[Lanes, Lanes]]) -> Lanes:
        value = sampling.weighted_sum(terms).astype(np.float32)
        if watchers := self.texels.thread.operation_watchers:
            texture = self.texels.view.texture
            spread = np.ptp(np.broadcast_arrays(*(each for each, _ in terms)), axis=0)
            reach = spread * weight_doubt(texture.size[: texture.dimensions], False)
            reach = reach + blend_error(texture.format.coarsest_colour, np.abs(value), texture.dimensions, False)
            for watcher in watchers:
                value = watcher.mixed(value, np.where(spread > 0, reach, 0))
        return value

    def level_for(self, *gradients: Lanes) -> Lanes:
        extent, coordinates = self.texels.extent(_ZERO), self.coordinates
        if self.kind.is_cube:  # how far each step moves the point on its face
            distance, direction = np.abs(stacked(*coordinates)).max(axis=0), stacked(*coordinates)
            is_major = np.abs(direction) == distance
            along = [(each * np.sign(direction) * is_major).sum(axis=0) for each in gradients]
            moves = [
                (each - direction * part / distance) / distance for each, part in zip(gradients, along, strict=True)
            ]
            steps = [each * extent[0] / 2 for each in moves]
        else:
            steps = [each * stacked(*extent[: len(coordinates)]) for each in gradients]
        return np.asarray(np.log2(np.maximum(*(np.linalg.norm(each, axis=0) for each in steps))))


def _sampled(lookup: _Lookup, rest: list[Lanes], component: int) -> Lanes:
    name, lod = lookup.texels.call.name, _ZERO
    if "Compare" in name:
        lookup.reference = rest.pop(0)
    elif name == "textureSampleLevel":
        lod = rest.pop(0)
    elif name == "textureSampleGrad":
        lod = lookup.level_for(rest.pop(0), rest.pop(0))
    elif name == "textureSampleBaseClampToEdge":
        lookup.sampler = replace(lookup.sampler, address=sampling.Sampler().address, lod=(0, 0))
    if rest:
        lookup.offset = components(rest)
    if "Gather" not in name:
        return lookup.filtered(lod)
    found = lookup.read(_ZERO, is_linear=True, is_gather=True)
    return stacked(*(found[at][0][component] for at in sampling.GATHER_ORDER))
