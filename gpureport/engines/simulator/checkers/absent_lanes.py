"""Subgroup operations that read from a lane which is not active."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import AbsentLane, Alternative, Hazard, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, first_lane, sighted, terms_at, with_stand_ins
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes


class AbsentLanes(Checker):
    def borrowed(self, thread: Thread, call: Operation, is_absent: Lanes, value: Lanes) -> Lanes:
        if call not in self.hazards and (lane := first_lane(thread, is_absent)) is not None:
            self.hazards[call] = AbsentLane(sighted(thread, lane, call), call.name)
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for sign in (1, -1):
            yield Alternative(Variation.OTHER_LANE_VALUE, partial(_OtherValues, terms_at(hazards), sign))


class _OtherValues(Watcher):
    def __init__(self, sites: frozenset[Hashable], sign: int) -> None:
        self._sites, self._sign = sites, sign

    def borrowed(self, thread: Thread, call: Operation, is_absent: Lanes, value: Lanes) -> Lanes:
        return with_stand_ins(value, is_absent, self._sign) if call in self._sites else value
