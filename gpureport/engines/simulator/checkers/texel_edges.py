"""Nearest samples and gathers whose coordinates lie where one choice of texels ends and the next begins."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.checkers.hazards import Alternative, Checker, Hazard, sites_of
from gpureport.engines.simulator.checkers.naming import at_lane, first_lane, place_in
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes

_DOUBT = 3 * 2.0**-23  # of a coordinate, as after one division
_WHY = "WGSL lets a coordinate be rounded either way, and GPUs differ in which texel they then take."
_FIX = "Sample at the centres of texels, (xy + 0.5) / size, and gather at their corners, (xy + 1.0) / size."


def on_edge(call: Operation, exact: Lanes, doubt: float = _DOUBT) -> Lanes:
    """A coordinate that is exactly on an edge was not rounded, and the texel after the edge is taken everywhere."""
    distance = np.abs((exact + 0.5 * ("Gather" not in call.name)) % 1 - 0.5)
    return np.asarray((distance > 0) & (distance <= doubt * np.abs(exact)))


class TexelEdges(Checker):
    def choosing(self, thread: Thread, call: Operation, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        for axis, own in zip("xyz", exact, strict=False):
            if call not in self.hazards and (lane := first_lane(thread, on_edge(call, own))) is not None:
                where = f"at {axis} = {float(at_lane(own, lane)):.6g} texels, where rounding decides what it reads"
                self.hazards[call] = Hazard(
                    kind="portability",
                    message=f"{thread.part.grid.describe(lane)} calls {call.name} {where}",
                    places=place_in(thread, call, "sampled here"),
                    moment=thread.part.budget.steps,
                    why=_WHY,
                    fix=_FIX,
                    breaks_rule=False,
                    sites=(call,),
                )
        return snapped

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        yield Alternative("the texel before that edge", partial(_TexelBefore, sites_of(hazards)))


class _TexelBefore(Watcher):
    def __init__(self, sites: frozenset[Hashable]) -> None:
        self._sites = sites

    def choosing(self, thread: Thread, call: Operation, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        if call not in self._sites:
            return snapped
        return [position - 0.25 * on_edge(call, own) for own, position in zip(exact, snapped, strict=True)]
