"""Subgroup operations that read from a lane which is not active."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from gpureport.engines.simulator.checkers.hazards import Alternative, Checker, Hazard, sites_of
from gpureport.engines.simulator.checkers.naming import first_lane, place_in
from gpureport.engines.simulator.checkers.stand_ins import with_stand_ins
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes


class AbsentLanes(Checker):
    def borrowed(self, thread: Thread, call: Operation, is_absent: Lanes, value: Lanes) -> Lanes:
        if call not in self.hazards and (lane := first_lane(thread, is_absent)) is not None:
            self.hazards[call] = Hazard(
                kind="portability",
                message=f"in {call.name}, {thread.part.grid.describe(lane)} reads from a lane that is not active",
                places=place_in(thread, call, "read here"),
                moment=thread.part.budget.steps,
                why="WGSL lets a lane that is inactive, or outside the subgroup, give any value.",
                fix="Use the value only where that lane exists and takes part.",
                sites=(call,),
            )
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for sign in (1, -1):
            yield Alternative(
                "that lane giving another value than zero", partial(_OtherValues, sites_of(hazards), sign)
            )


class _OtherValues(Watcher):
    def __init__(self, sites: frozenset[Hashable], sign: int) -> None:
        self._sites, self._sign = sites, sign

    def borrowed(self, thread: Thread, call: Operation, is_absent: Lanes, value: Lanes) -> Lanes:
        return with_stand_ins(value, is_absent, self._sign) if call in self._sites else value
