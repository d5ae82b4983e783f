"""Atomic operations never race, but a result may depend on their order, or one may wait for another."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from gpureport.engines.simulator.checkers import races
from gpureport.engines.simulator.checkers.relaxed_atomics import LateWrites, StaleLoads, Stall, is_blind_write
from gpureport.engines.simulator.checkers.shadow import COMMUTING, Shadow
from gpureport.engines.simulator.hazards import Access, Alternative, Hazard, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, footprint_of
from gpureport.records import replace
from gpureport.wgsl.semantics.builtins import RELAXATIONS
from gpureport.wgsl.semantics.tree import Constant, Operation, Term, stored_type
from gpureport.wgsl.values import Lanes, bits_of

_STORES, _UNIQUE = 1 << 40, 1 << 41
_MOST_REORDERED, _MOST_RELAXED, _MOST_STALLED = 3, 12, 6
_LONGEST_WAIT = 1100  # in polls, whose fallback is tried


class AtomicOrder(races.PairFinder):
    """In its records, an update's bits stand for its sort. Two updates with the same bits commute."""

    writes_replace = False
    most_rows = 1 << 17

    def __init__(self, shadow: Shadow) -> None:
        super().__init__(shadow)
        self._examples: dict[Hazard, list[tuple[races.Side, races.Side]]] = {}
        self._history: list[races.Event] = []

    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if not (active := self.suspect_lanes(thread, call.operands[0], address)):
            return
        sort = None
        if call.name == "atomicStore":
            sort = _STORES + bits_of(operands[0]).astype(np.int64)
        elif call.name in COMMUTING and call in thread.part.dispatch.kernel.discarded:
            sort = np.array([COMMUTING[call.name]])
        elif operands:
            sort = _UNIQUE + thread.part.grid.invocation
        visit, footprint = (call, sort is None, len(self._history)), footprint_of(stored_type(call.operands[0]))
        if event := self.record(thread, active, visit, address, footprint, sort, np.zeros(1, np.int64)):
            self._history.append(event)

    def found(self, pairs: races.Pairs) -> None:
        extremes = pairs.extremes
        may_matter = np.ones(pairs.rows.shape[1], bool) if extremes is None else extremes[0] != extremes[1]
        for sites, chosen in races.by_sites(pairs, may_matter):
            if sites not in self.hazards:
                examples = [races.sides(pairs, chosen[0]), races.sides(pairs, chosen[-1])]
                signal = next(filter(None, map(self._signal, sorted(examples[0], key=_is_blind))), None)
                hazard = self.hazards[sites] = replace(races.race_in(pairs, chosen[0]), is_atomic=True, signal=signal)
                self._examples[hazard] = examples

    def _signal(self, side: races.Side) -> Access | None:
        """The last other atomic that its workgroup had looked at, or failing that written."""
        own, grid, found = side.event, side.grid, []
        location = own.variable, side.position
        for event in reversed(self._history[: own.ordinal]):
            if event.part is not own.part:
                break
            if event.site is not own.site and (near := event.active.where(grid.workgroup == grid.workgroup[side.lane])):
                lane = side.lane if near.flags[side.lane] else int(near.lanes[0])
                other = races.Side(event, lane, int(grid.invocation[lane]))
                if (event.variable, other.position) != location:
                    found.append(other)
                    if not _is_blind(other):
                        break
        signal = min(found, key=_is_blind, default=None)
        return signal.access(signal.position) if signal else None

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        # Those that hand out slots go last, so that they take no other hazard's turn.
        hazards = sorted(hazards, key=self._hands_out_slots)
        for hazard in hazards[:_MOST_REORDERED]:
            yield from (self._for(hazard, each) for each in races.other_orders(self._examples[hazard]))
        yield from islice(self._relaxations(hazards), _MOST_RELAXED)

    def _for(self, hazard: Hazard, alternative: Alternative) -> Alternative:
        is_for_slots, is_contest = self._hands_out_slots(hazard), self._is_contest(hazard)
        return replace(alternative, keeps_order=False, is_for_slots=is_for_slots, either_store_may_win=is_contest)

    def _relaxations(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        """Each load is stale by itself, since a flag that is stale too hides stale data. Some faults need all to be."""
        tried: dict[tuple[Term, bool], races.Side] = {}
        for hazard in hazards:
            for pair in self._examples[hazard]:
                is_between = pair[0].workgroup != pair[1].workgroup
                for side in (side for side in pair if (side.event.site, is_between) not in tried):
                    tried[side.event.site, is_between] = side
                    if side.action == "read":
                        yield self._for(hazard, _stale([side], is_between))
                        for writer in (each for each in pair if each is not side and not _is_blind(each)):
                            yield self._for(hazard, _stale([side], is_between, in_turn=writer.event.site))
                        if is_between and _polls(side):
                            yield self._for(hazard, _stale([side], is_between, stubborn_for=_LONGEST_WAIT))
                    elif _is_blind(side):
                        late = partial(LateWrites, {side.event.site}, is_between)
                        yield self._for(hazard, Alternative(Variation.LATE_ATOMIC, late))
        for is_between in (True, False):
            loads = [side for key, side in tried.items() if key[1] == is_between and side.action == "read"]
            if len(loads) > 1:
                yield self._for(hazards[-1], _stale(loads, is_between))

    def stalls(self) -> Iterator[Stall]:
        """For each write that another workgroup looks at in a loop: the first workgroup to make it stops there."""
        awaited = {
            writer.event.site
            for examples in self._examples.values()
            for pair in examples
            for writer, other in (pair, pair[::-1])
            if writer.action != "read" and writer.workgroup != other.workgroup and _polls(other)
        }
        firsts = {event.site: event for event in reversed(self._history) if event.site in awaited}
        for event in sorted(firsts.values(), key=lambda event: event.ordinal)[:_MOST_STALLED]:
            yield Stall(event.site, int(event.part.grid.workgroup_index[event.active.lanes[0]]))

    def _is_contest(self, hazard: Hazard) -> bool | None:
        """For two stores. One that sets a starting value is no contest, since it has to come first."""
        first, second = calls = hazard.terms
        if not all(isinstance(call, Operation) and call.name == "atomicStore" for call in calls):
            return None
        constants = [bits_of(value.value) for call in calls if isinstance(value := call.operands[1], Constant)]
        are_alike = len(constants) != 1 and all(each.any() and (~each).any() for each in constants)
        return first is second or are_alike

    def _hands_out_slots(self, hazard: Hazard) -> bool:
        names = {side.event.site.name for side in self._examples[hazard][0] if isinstance(side.event.site, Operation)}
        return "atomicStore" not in names and ("atomicLoad" not in names or not names.isdisjoint(RELAXATIONS))


def _is_blind(side: races.Side) -> bool:
    return isinstance(call := side.event.site, Operation) and is_blind_write(side.event.part, call)


def _polls(side: races.Side) -> bool:
    event = side.event
    loops, spans = event.part.dispatch.kernel.loops, (event.site, *event.calls)
    return not _is_blind(side) and any(loop.start <= span.start < loop.end for loop in loops for span in spans)


def _stale(loads: Sequence[races.Side], is_between: bool, **more: Any) -> Alternative:
    events = [side.event for side in loads]
    sites, names = {each.site for each in events}, {each.part.address_of(each.variable).memory.name for each in events}
    return Alternative(Variation.STALE_ATOMIC, partial(StaleLoads, sites, is_between, names, **more))
