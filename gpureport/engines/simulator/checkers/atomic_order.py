"""Atomic operations never race, but a result may depend on their order, or one may wait for another."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.accessing import update_in_order
from gpureport.engines.simulator.checkers import races
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, Variation
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.memory import Address, Memory, footprint_of
from gpureport.records import replace
from gpureport.wgsl.semantics.builtins import COMPARE_EXCHANGE, RELAXATIONS
from gpureport.wgsl.semantics.tree import Constant, Operation, Term, stored_type
from gpureport.wgsl.values import Lanes, bits_of

# Updates of one sort may come in any order, so long as nobody looks at what they return.
_SORTS = {"atomicAdd": 1, "atomicSub": 1, "atomicMax": 2, "atomicMin": 3, "atomicAnd": 4, "atomicOr": 5, "atomicXor": 6}
_STORES, _UNIQUE = 1 << 40, 1 << 41
_MAX_HAZARDS_TRIED = 3


class _Store(Struct):
    address: Address
    value: Lanes
    is_pending: Lanes


class _LateAtomics(Watcher):
    """A barrier for another memory holds the invocations back, and not their atomic operations.

    So at its sites, a store lands only at the next barrier for its memory, and a load sees what the last one left.
    """

    def __init__(self, sites: Collection[Term]) -> None:
        self._sites = sites
        self._stores: list[_Store] = []
        # Stores whose makers now update the same place: both land after the others' updates.
        self._overtaken: list[tuple[_Store, Lanes]] = []
        self._earlier: dict[tuple[str, Memory], Lanes] = {}  # by the barrier that ends their validity
        self._have_looked: set[Term] = set()  # only the first look is stale, since a loop may be waiting

    def started(self, part: Slice) -> None:
        self.ended()

    def ended(self) -> None:
        for store in self._stores:
            _land(store, store.is_pending)
        self._stores, self._earlier, self._have_looked = [], {}, set()

    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if not (active := address.within_range(thread.active)):
            return
        if (key := (races.BARRIER_FOR[address.variable.space], address.memory)) not in self._earlier:
            self._earlier[key] = address.memory.rows.copy()
        for store in (store for store in self._stores if store.address.memory is address.memory):
            # An invocation's own accesses to one place stay in order.
            is_own = store.is_pending & active.flags & (store.address.start == address.start)
            store.is_pending = store.is_pending & ~is_own
            if operands and call.name not in ("atomicStore", COMPARE_EXCHANGE) and is_own.any():
                self._overtaken.append((_Store(store.address, store.value, is_own), operands[0]))
        if call in self._sites and call.name == "atomicStore":
            self._stores.append(_Store(address, operands[0], active.flags))

    def updated(self, thread: Thread, call: Operation, address: Address, found: Lanes) -> Lanes:
        while self._overtaken:
            store, operand = self._overtaken.pop()
            start, own = (_picked(each, store.is_pending) for each in (address.start, operand))
            _land(store, store.is_pending)
            update_in_order(call.name, address.memory.as_scalars(found.dtype), start // found.itemsize, own)
        earlier = self._earlier.get((races.BARRIER_FOR[address.variable.space], address.memory))
        if call not in self._sites or call.name != "atomicLoad" or call in self._have_looked or earlier is None:
            return found
        self._have_looked.add(call)
        return earlier.reshape(-1).view(found.dtype).take(address.start // found.itemsize, mode="clip")

    def synchronised(self, thread: Thread, barrier: Operation) -> None:
        name, grid = races.barrier_name(barrier), thread.part.grid
        passing = grid.workgroups_of(thread.active.flags)[grid.workgroup]
        for store in (store for store in self._stores if races.BARRIER_FOR[store.address.variable.space] == name):
            _land(store, store.is_pending & passing)
        self._stores = [store for store in self._stores if store.is_pending.any()]
        self._earlier = {key: rows for key, rows in self._earlier.items() if key[0] != name}


def _picked(array: Lanes, flags: Lanes) -> Lanes:
    return np.asarray(np.broadcast_to(array, flags.shape)[flags])


def _land(store: _Store, flags: Lanes) -> None:
    start, value = (_picked(each, flags) for each in (store.address.start, store.value))
    store.address.memory.as_scalars(value.dtype)[start // value.itemsize] = value
    store.is_pending = store.is_pending & ~flags


class AtomicOrder(races.AccessLog):
    """In the log, an update's bits stand for its sort. Two updates with the same bits commute."""

    writes_replace = False

    def __init__(self) -> None:
        super().__init__()
        self._examples: dict[Hazard, list[tuple[races.Side, races.Side]]] = {}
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
        footprint = footprint_of(stored_type(call.operands[0]))
        self.record(thread, call, self._operations, address, footprint, new=sort, old=np.zeros(1, np.int64))

    def found(self, pairs: races.Pairs) -> None:
        extremes = pairs.extremes
        may_matter = np.ones(pairs.rows.shape[1], bool) if extremes is None else extremes[0] != extremes[1]
        for sites, chosen in races.by_sites(pairs, may_matter):
            if sites not in self.hazards:
                hazard = self.hazards[sites] = replace(races.race_in(pairs, chosen[0]), is_atomic=True)
                self._examples[hazard] = [races.sides(pairs, chosen[0]), races.sides(pairs, chosen[-1])]

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for hazard in (hazard for hazard in hazards[:_MAX_HAZARDS_TRIED] if hazard.breaks_rule):
            sites = {side.event.site for side in self._examples[hazard][0]}
            yield Alternative(Variation.LATE_ATOMIC, partial(_LateAtomics, sites), keeps_order=False)
        # Those that hand out slots go last, so that they take no other hazard's turn.
        for hazard in sorted(hazards, key=self._hands_out_slots)[:_MAX_HAZARDS_TRIED]:
            is_for_slots, is_contest = self._hands_out_slots(hazard), self._is_contest(hazard)
            for alternative in races.other_orders(self._examples[hazard]):
                yield replace(alternative, is_for_slots=is_for_slots, either_store_may_win=is_contest)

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
