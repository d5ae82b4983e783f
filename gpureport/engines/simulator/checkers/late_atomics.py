"""A barrier for another memory holds the invocations back, and not their atomic operations."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.accessing import update_in_order
from gpureport.engines.simulator.checkers.access_log import BARRIER_FOR, barrier_name
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.memory import Address, Memory
from gpureport.wgsl.semantics.builtins import COMPARE_EXCHANGE
from gpureport.wgsl.semantics.tree import Operation, Term
from gpureport.wgsl.values import Lanes


class _Store(Struct):
    address: Address
    value: Lanes
    is_pending: Lanes


class LateAtomics(Watcher):
    """At its sites, a store lands only at the next barrier for its memory, and a load sees what the last one left."""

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
        if (key := (BARRIER_FOR[address.variable.space], address.memory)) not in self._earlier:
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
        earlier = self._earlier.get((BARRIER_FOR[address.variable.space], address.memory))
        if call not in self._sites or call.name != "atomicLoad" or call in self._have_looked or earlier is None:
            return found
        self._have_looked.add(call)
        return earlier.reshape(-1).view(found.dtype).take(address.start // found.itemsize, mode="clip")

    def synchronised(self, thread: Thread, barrier: Operation) -> None:
        name, grid = barrier_name(barrier), thread.part.grid
        passing = grid.workgroups_of(thread.active.flags)[grid.workgroup]
        for store in (store for store in self._stores if BARRIER_FOR[store.address.variable.space] == name):
            _land(store, store.is_pending & passing)
        self._stores = [store for store in self._stores if store.is_pending.any()]
        self._earlier = {key: rows for key, rows in self._earlier.items() if key[0] != name}


def _picked(array: Lanes, flags: Lanes) -> Lanes:
    return np.asarray(np.broadcast_to(array, flags.shape)[flags])


def _land(store: _Store, flags: Lanes) -> None:
    start, value = (_picked(each, flags) for each in (store.address.start, store.value))
    store.address.memory.as_scalars(value.dtype)[start // value.itemsize] = value
    store.is_pending = store.is_pending & ~flags
