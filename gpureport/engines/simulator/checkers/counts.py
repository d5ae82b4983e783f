"""Workgroup counts from a buffer that are over the limit, for which WebGPU skips the dispatch and says nothing."""

from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Window
from gpureport.engines.simulator.hazards import Sighting, SkippedDispatch
from gpureport.engines.simulator.memory import Memory
from gpureport.engines.simulator.watching import Checker
from gpureport.numerics.dtypes import Array


class Counts(Checker):
    def counting(self, window: Window, memory: Memory, counts: Array, moment: float) -> Array:
        over = counts[(counts > MAX_GROUPS_ON_AN_AXIS).any(axis=1) & counts.all(axis=1)]
        if len(over) and window not in self.hazards:
            at = Sighting(window.place, moment)
            self.hazards[window] = SkippedDispatch(at, window.buffer, tuple(over[0].tolist()))
        return counts
