"""Nearest samples and gathers whose coordinates lie where one choice of texels ends and the next begins."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, TexelEdge, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, at_lane, first_lane, sighted, terms_at
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes

_DOUBT = 3 * 2.0**-23  # of a coordinate, as after one division


def on_edge(call: Operation, exact: Lanes, doubt: float = _DOUBT) -> Lanes:
    """A coordinate that is exactly on an edge was not rounded, and the texel after the edge is taken everywhere."""
    distance = np.abs((exact + 0.5 * ("Gather" not in call.name)) % 1 - 0.5)
    return np.asarray((distance > 0) & (distance <= doubt * np.abs(exact)))


class TexelEdges(Checker):
    def choosing(self, thread: Thread, call: Operation, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        for axis, own in zip("xyz", exact, strict=False):
            if call not in self.hazards and (lane := first_lane(thread, on_edge(call, own))) is not None:
                self.hazards[call] = TexelEdge(sighted(thread, lane, call), call.name, axis, float(at_lane(own, lane)))
        return snapped

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        yield Alternative(Variation.TEXEL_BEFORE_EDGE, partial(_TexelBefore, terms_at(hazards)))


class _TexelBefore(Watcher):
    def __init__(self, sites: frozenset[Hashable]) -> None:
        self._sites = sites

    def choosing(self, thread: Thread, call: Operation, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        if call not in self._sites:
            return snapped
        return [position - 0.25 * on_edge(call, own) for own, position in zip(exact, snapped, strict=True)]
