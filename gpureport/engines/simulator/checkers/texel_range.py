"""Loads of texels that a texture does not have. A store to one is no hazard, since WGSL has it do nothing."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import MissedTexel, Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, StrayTexel, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, at_lane, first_lane, sighted, terms_at, texel_name
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes

_OTHERS: dict[Variation, Callable[[MissedTexel], Lanes]] = {
    Variation.NEAREST_TEXEL: lambda missed: missed.nearest,
    Variation.OPAQUE_TEXEL: lambda missed: np.array([[0], [0], [0], [1]], missed.nearest.dtype),
    Variation.OPPOSITE_TEXEL: lambda missed: missed.opposite,
}


class TexelRange(Checker):
    def missed(self, thread: Thread, call: Operation, missed: MissedTexel, value: Lanes) -> Lanes:
        if call in self.hazards or (lane := first_lane(thread, missed.flags)) is None:
            return value
        level, dispatch = int(at_lane(missed.level, lane)), thread.part.dispatch
        texture = dispatch.textures[missed.variable.name].texture
        texel, extent = ([int(at_lane(each, lane)) for each in axes] for axes in (missed.texel, missed.extent))
        size = tuple(extent[: 3 if texel[2] or extent[2] > 1 else texture.dimensions])
        at, name = sighted(thread, lane, call, missed.variable), texel_name(missed.variable.name, texture, texel, level)
        self.hazards[call] = StrayTexel(at, name, level, missed.levels, size)
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for variation, other in _OTHERS.items():
            yield Alternative(variation, partial(_OtherTexel, terms_at(hazards), other))


class _OtherTexel(Watcher):
    def __init__(self, sites: frozenset[Hashable], other: Callable[[MissedTexel], Lanes]) -> None:
        self._sites, self._other = sites, other

    def missed(self, thread: Thread, call: Operation, missed: MissedTexel, value: Lanes) -> Lanes:
        return np.where(missed.flags, self._other(missed), value) if call in self._sites else value
