"""A NaN that `max`, `min` or `clamp` turns into a number. WGSL lets a GPU give any value there."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial, reduce

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, SwallowedNan, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, by_lane, first_lane, sighted, terms_at
from gpureport.wgsl.semantics.tree import Term
from gpureport.wgsl.values import Lanes, Value

_SWALLOWING = ("max", "min", "clamp", "saturate", "subgroupMax", "subgroupMin")
_OTHER_NUMBER = 1000.0


def _swallowed(name: str, operands: Sequence[Lanes], value: Lanes) -> Lanes | None:
    if name not in _SWALLOWING or value.dtype.kind != "f":
        return None
    had_nan = reduce(np.logical_or, map(np.isnan, operands))
    return np.asarray(had_nan & ~np.isnan(value)) if had_nan.any() else None


class SwallowedNans(Checker):
    watches_operations = True

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        flags = None if term in self.hazards else _swallowed(name, operands, value)
        if flags is not None and (lane := first_lane(thread, by_lane(flags))) is not None:
            self.hazards[term] = SwallowedNan(sighted(thread, lane, term), name)
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for number in (np.nan, _OTHER_NUMBER, -_OTHER_NUMBER):
            variation = Variation.NAN_KEPT if np.isnan(number) else Variation.NAN_TO_OTHER_NUMBER
            yield Alternative(variation, partial(_Replacer, terms_at(hazards), number), only_spoils=True)


class _Replacer(Watcher):
    watches_operations = True

    def __init__(self, sites: frozenset[Hashable], number: float) -> None:
        self._sites, self._number = sites, number

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if term not in self._sites or (flags := _swallowed(name, operands, value)) is None:
            return value
        return np.where(flags, value.dtype.type(self._number), value)
