"""Atomic operations never race, but a result may depend on their order, or one may wait for another."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.checkers.access_log import AccessLog, Pairs
from gpureport.engines.simulator.checkers.hazards import Alternative, Hazard
from gpureport.engines.simulator.checkers.late_atomics import LateAtomics
from gpureport.engines.simulator.checkers.pairs import Side, by_sites, other_orders, sides, unordered, wrong_barrier
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, footprint_of
from gpureport.records import replace
from gpureport.wgsl.semantics.builtins import RELAXATIONS
from gpureport.wgsl.semantics.tree import Constant, Operation, stored_type
from gpureport.wgsl.values import Lanes, bits_of

# Updates of one sort may come in any order, so long as nobody looks at what they return.
_SORTS = {"atomicAdd": 1, "atomicSub": 1, "atomicMax": 2, "atomicMin": 3, "atomicAnd": 4, "atomicOr": 5, "atomicXor": 6}
_STORES, _UNIQUE = 1 << 40, 1 << 41
_MAX_HAZARDS_TRIED = 3
_FIX_SLOTS = "Do not count on which invocation gets there first. If any order will do, judge the result with `verify`."


class AtomicOrder(AccessLog):
    """In the log, an update's bits stand for its sort. Two updates with the same bits commute."""

    writes_replace = False

    def __init__(self) -> None:
        super().__init__()
        self._examples: dict[Hazard, list[tuple[Side, Side]]] = {}
        self._operations = 0

    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if address.variable not in self.watched:
            return
        self._operations += 1
        sort = None
        if call.name == "atomicStore":
            sort = _STORES + bits_of(operands[0]).astype(np.int64)
        elif call.name in _SORTS and call in thread.part.dispatch.kernel.discarded:
            sort = np.array([_SORTS[call.name]])
        elif operands:
            sort = _UNIQUE + thread.part.grid.invocation
        self.record(
            thread,
            call,
            self._operations,
            address,
            footprint_of(stored_type(call.operands[0])),
            sort,
            np.zeros(1, np.int64),
        )

    def found(self, pairs: Pairs) -> None:
        may_matter = (
            np.ones(pairs.rows.shape[1], bool) if pairs.extremes is None else pairs.extremes[0] != pairs.extremes[1]
        )
        for sites, chosen in by_sites(pairs, may_matter):
            if sites not in self.hazards:
                hazard = self.hazards[sites] = unordered(
                    pairs, chosen[0], "; both are atomic, and may come in either order"
                )
                hazard.breaks_rule = bool(wrong_barrier(*sides(pairs, chosen[0]), pairs.variable.space))
                if all(side.action == "updated" for side in sides(pairs, chosen[0])) and len(sites) == 1:
                    hazard.fix = _FIX_SLOTS
                # Another order disturbs every pair, so the blame goes first to two statements, not one with itself.
                hazard.moment += (len(sites) == 1) * 1e12
                self._examples[hazard] = [sides(pairs, chosen[0]), sides(pairs, chosen[-1])]

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for hazard in (hazard for hazard in hazards[:_MAX_HAZARDS_TRIED] if hazard.breaks_rule):
            sites = {side.event.site for side in self._examples[hazard][0]}
            yield Alternative(
                "the first taking effect after the second", partial(LateAtomics, sites), keeps_order=False
            )
        # Those that hand out slots go last, so that they take no other hazard's turn.
        for hazard in sorted(hazards, key=self._hands_out_slots)[:_MAX_HAZARDS_TRIED]:
            for alternative in other_orders(self._examples[hazard]):
                yield replace(
                    alternative, is_for_slots=self._hands_out_slots(hazard), swaps_stores=self._is_contest(hazard)
                )

    def _is_contest(self, hazard: Hazard) -> bool:
        """Between two stores. A store of a constant zero is a reset, which has to come first."""
        calls = [side.event.site for side in self._examples[hazard][0]]
        if not all(isinstance(call, Operation) and call.name == "atomicStore" for call in calls):
            return False
        return not any(isinstance(value := call.operands[1], Constant) and not value.value.any() for call in calls)

    def _hands_out_slots(self, hazard: Hazard) -> bool:
        names = {side.event.site.name for side in self._examples[hazard][0] if isinstance(side.event.site, Operation)}
        return "atomicStore" not in names and ("atomicLoad" not in names or not names.isdisjoint(RELAXATIONS))
