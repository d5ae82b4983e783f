"""Atomic operations never race, but a result may depend on their order, or one may wait for another."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from gpureport.engines.simulator.checkers import races
from gpureport.engines.simulator.checkers.relaxed_atomics import (
    Backwards,
    LateWrites,
    StaleLoads,
    Stall,
    is_blind_write,
)
from gpureport.engines.simulator.checkers.shadow import COMMUTING, Shadow
from gpureport.engines.simulator.hazards import Access, Alternative, Cut, Hazard, Race, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, footprint_of
from gpureport.records import replace
from gpureport.wgsl.analysis.loops import is_counted
from gpureport.wgsl.semantics.builtins import RELAXATIONS
from gpureport.wgsl.semantics.tree import Constant, Loop, Operation, Term, stored_type
from gpureport.wgsl.values import Lanes, bits_of

_STORES, _UNIQUE = 1 << 40, 1 << 41
_MOST_REORDERED, _MOST_RELAXED, _MOST_STALLED, _MOST_COURSES = 3, 16, 6, 4
_LONGEST_WAIT = 10_100  # in polls, whose fallback is tried


class AtomicOrder(races.PairFinder):
    """In its records, an update's bits stand for its sort. Two updates with the same bits commute."""

    writes_replace = False
    most_rows = 1 << 17

    def __init__(self, shadow: Shadow) -> None:
        super().__init__(shadow)
        self._examples: dict[Hazard, list[tuple[races.Side, races.Side]]] = {}
        self.may_cut = True  # unless the schedule has a cut already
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

    def other_courses(self) -> list[Cut]:
        """Schedules in which a load finds what it has missed in lockstep, and so may lead to other accesses."""
        pairs = (own[0] for own in self._examples.values() if any(side.action == "read" for side in own[0]))
        cuts = (each.what for each in races.other_orders(pairs) if isinstance(each.what, Cut))
        return list(islice(cuts, _MOST_COURSES))

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        # Those that hand out slots go last, so that they take no other hazard's turn.
        hazards = sorted(hazards, key=self._hands_out_slots)
        for hazard in hazards[: _MOST_REORDERED if self.may_cut else 0]:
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
                        if is_between and any(map(is_counted, _loops_around(side))):
                            stubborn = _stale([side], is_between, stubborn_for=_LONGEST_WAIT)
                            yield self._for(hazard, replace(stubborn, what=Variation.WAIT_RUNS_OUT))
                    elif _is_blind(side):
                        late = partial(LateWrites, {side.event.site}, is_between)
                        yield self._for(hazard, Alternative(Variation.LATE_ATOMIC, late))
        for is_between in (True, False):
            loads = [side for key, side in tried.items() if key[1] == is_between and side.action == "read"]
            if len(loads) > 1:
                yield self._for(hazards[-1], _stale(loads, is_between))
        # A cut moves an invocation's updates together, so it keeps any two locations in step.
        for hazard in hazards:
            if isinstance(hazard, Race) and hazard.is_one_step and hazard.signal:
                yield self._for(hazard, Alternative(Variation.OTHER_TURNS, partial(Backwards, hazard.terms[0])))

    def stalls(self) -> Iterator[Stall]:
        """For each write that is polled for by another workgroup, or by another lane of the subgroup: the first to make
        it stops there.
        """
        polls = {
            (writer.event.site, writer.workgroup == other.workgroup): other
            for examples in self._examples.values()
            for pair in examples
            for writer, other in (pair, pair[::-1])
            if writer.action != "read" and _polls(other) and not _are_in_two_subgroups(writer, other)
        }
        firsts = {event.site: event for event in reversed(self._history)}
        for site, is_of_one_lane in sorted(polls, key=lambda key: (not key[1], firsts[key[0]].ordinal))[:_MOST_STALLED]:
            grid, lane, poll = firsts[site].part.grid, firsts[site].active.lanes[0], polls[site, is_of_one_lane]
            local_index = int(grid.local_index[lane]) if is_of_one_lane else None
            yield Stall(site, poll.access(poll.position).at, int(grid.workgroup_index[lane]), local_index)

    def _is_contest(self, hazard: Hazard) -> bool | None:
        """For two stores. One that sets a starting value is no contest, since it has to come first."""
        first, second = calls = hazard.terms
        if not all(isinstance(call, Operation) and call.name == "atomicStore" for call in calls):
            return None
        constants = [bits_of(value.value) for call in calls if isinstance(value := call.operands[1], Constant)]
        are_alike = len(constants) != 1 and all(each.any() and (~each).any() for each in constants)
        return first is second or are_alike

    def _hands_out_slots(self, hazard: Hazard) -> bool:
        """Or relaxes values, as a search for shortest paths does: what it loads then has a say in its updates."""
        events = {x.event.site.name: x.event for x in self._examples[hazard][0] if isinstance(x.event.site, Operation)}
        if "atomicStore" in events or not (load := events.get("atomicLoad")):
            return "atomicStore" not in events
        feeds_back = load.variable in load.part.dispatch.kernel.influence.of([load.site])
        return feeds_back and not events.keys().isdisjoint(RELAXATIONS)


def _are_in_two_subgroups(one: races.Side, other: races.Side) -> bool:
    """Of one workgroup. Every GPU lets those take turns."""
    return one.workgroup == other.workgroup and one.grid.subgroup[one.lane] != other.grid.subgroup[other.lane]


def _is_blind(side: races.Side) -> bool:
    return isinstance(call := side.event.site, Operation) and is_blind_write(side.event.part, call)


def _loops_around(side: races.Side) -> list[Loop]:
    loops, spans = side.event.part.dispatch.kernel.loops, (side.event.site, *side.event.calls)
    return [loop for loop in loops if any(loop.start <= span.start < loop.end for span in spans)]


def _polls(side: races.Side) -> bool:
    return not _is_blind(side) and bool(_loops_around(side))


def _stale(loads: Sequence[races.Side], is_between: bool, **more: Any) -> Alternative:
    events = [side.event for side in loads]
    sites, names = {each.site for each in events}, {each.part.address_of(each.variable).memory.name for each in events}
    return Alternative(Variation.STALE_ATOMIC, partial(StaleLoads, sites, is_between, names, **more))
