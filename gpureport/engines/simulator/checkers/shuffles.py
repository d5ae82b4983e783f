"""Shuffles that may give any value: from a lane which is not active, or by a delta that differs between lanes."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import partial

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, OpenShuffle, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, first_lane, sighted, with_stand_ins
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes


class Shuffles(Checker):
    def borrowed(self, thread: Thread, call: Operation, flags: Lanes, is_uneven: bool, value: Lanes) -> Lanes:
        if (call, is_uneven) not in self.hazards and (lane := first_lane(thread, flags)) is not None:
            self.hazards[call, is_uneven] = OpenShuffle(sighted(thread, lane, call), call.name, is_uneven)
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        sites = {site for site, hazard in self.hazards.items() if hazard in hazards}
        for sign in (1, -1):
            yield Alternative(Variation.OTHER_LANE_VALUE, partial(_OtherValues, sites, sign))


class _OtherValues(Watcher):
    def __init__(self, sites: Collection[Hashable], sign: int) -> None:
        self._sites, self._sign = sites, sign

    def borrowed(self, thread: Thread, call: Operation, flags: Lanes, is_uneven: bool, value: Lanes) -> Lanes:
        return with_stand_ins(value, flags, self._sign) if (call, is_uneven) in self._sites else value
