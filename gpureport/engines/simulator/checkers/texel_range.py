"""Loads of texels that a texture does not have. A store to one is no hazard, since WGSL has it do nothing."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.checkers.hazards import Alternative, Checker, Hazard, sites_of
from gpureport.engines.simulator.checkers.naming import at_lane, call_path, calls_of, first_lane, place_in, texel_name
from gpureport.engines.simulator.events import MissedTexel, Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes

_WHY = "WGSL lets a textureLoad out of range give zeros, with an alpha of 0 or 1, or any texel of the texture."
_FIX = "Clamp the coordinates to textureDimensions, or test them first."
_OTHERS: dict[str, Callable[[MissedTexel], Lanes]] = {
    "the nearest texel": lambda missed: missed.nearest,
    "an alpha of 1": lambda missed: np.array([[0], [0], [0], [1]], missed.nearest.dtype),
    "a texel from the other side": lambda missed: missed.opposite,
}


class TexelRange(Checker):
    def missed(self, thread: Thread, call: Operation, missed: MissedTexel, value: Lanes) -> Lanes:
        if call in self.hazards or (lane := first_lane(thread, missed.flags)) is None:
            return value
        level, dispatch = int(at_lane(missed.level, lane)), thread.part.dispatch
        texture = dispatch.textures[missed.variable.name].texture
        texel, extent = ([int(at_lane(each, lane)) for each in axes] for axes in (missed.texel, missed.extent))
        size = " x ".join(map(str, extent[: 3 if texel[2] or extent[2] > 1 else texture.dimensions]))
        limit = f"its size{' there' * bool(level)} is {size}"
        if not 0 <= level < missed.levels:
            limit = f"it has {missed.levels} level{'s' * (missed.levels > 1)}"
        name = texel_name(missed.variable.name, texture, texel, level)
        self.hazards[call] = Hazard(
            kind="out-of-bounds",
            message=f"{thread.part.grid.describe(lane)} reads '{name}', and {limit}",
            places=place_in(thread, call, "read here"),
            moment=thread.part.budget.steps,
            why=_WHY,
            fix=_FIX,
            detail=call_path(dispatch.kernel.module.source, "access", calls_of(thread)),
            sites=(call,),
            variable=missed.variable,
            invocation=thread.part.grid.describe(lane),
        )
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for words, other in _OTHERS.items():
            yield Alternative(f"that read giving {words}", partial(_OtherTexel, sites_of(hazards), other))


class _OtherTexel(Watcher):
    def __init__(self, sites: frozenset[Hashable], other: Callable[[MissedTexel], Lanes]) -> None:
        self._sites, self._other = sites, other

    def missed(self, thread: Thread, call: Operation, missed: MissedTexel, value: Lanes) -> Lanes:
        return np.where(missed.flags, self._other(missed), value) if call in self._sites else value
