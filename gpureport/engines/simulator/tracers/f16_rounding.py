"""Gives a kernel that was widened to f32 some of its f16 rounding back, to show what each line's does."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Computation, Sighting
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.watching import at_lane, by_lane, first_lane, operands_in
from gpureport.places import Place
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Term
from gpureport.wgsl.values import Lanes, Value

Sites = Mapping[Kernel, Mapping[tuple[int, int], Place]]  # by each term's start and end
_THROUGH_SQUARES = ("length", "distance", "normalize")  # WGSL defines them by `dot`, in the same type


class F16Rounding(Watcher):
    watches_operations = True

    def __init__(self, sites: Sites, only_overflows: bool) -> None:
        self._all_sites, self._only_overflows = sites, only_overflows
        self.overflows: dict[Place, Computation] = {}  # the first at each place

    def started(self, part: Slice) -> None:
        self._sites = self._all_sites[part.dispatch.kernel]

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if (term.start, term.end) not in self._sites or isinstance(value, tuple):
            return value
        if name == "pack2x16float":  # it rounds by itself
            self._rounded(thread, term, name, operands, operands[0])
            return value
        if name in _THROUGH_SQUARES:
            sides = operands[0] - operands[1] if name == "distance" else operands[0]
            squares = np.square(sides).reshape(-1, sides.shape[-1]).sum(axis=0)
            is_lost = np.isinf(self._rounded(thread, term, name, operands, squares, of_squares=True))
            value = np.where(is_lost, value * 0 if name == "normalize" else np.inf, value).astype(value.dtype)
        return self._rounded(thread, term, "f16" if name == "convert" else name, operands, value)

    def _rounded(
        self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Lanes, of_squares: bool = False
    ) -> Lanes:
        place = self._sites[term.start, term.end]
        rounded = value.astype(np.float16).astype(value.dtype)
        overflows = np.isinf(rounded) & np.isfinite(value)
        if place not in self.overflows and (lane := first_lane(thread, by_lane(overflows))) is not None:
            result = float(max(at_lane(value, lane)[at_lane(overflows, lane)], key=abs))
            at = Sighting(place, thread.part.budget.steps, thread.part.grid.invocation_in(lane))
            self.overflows[place] = Computation(at, name, operands_in(operands, lane), result, of_squares)
        return np.where(overflows, rounded, value) if self._only_overflows else rounded
