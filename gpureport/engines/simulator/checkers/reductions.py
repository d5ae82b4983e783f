"""Reads that cannot give a later write's value, since that value is worked out from them by a subgroup's reduction.

In `let old = peak; let now = subgroupMax(max(old, x)); if lane == 0u { peak = now; }` no barrier parts the other
lanes' reads from the write. That breaks WGSL's rule, but the write cannot be made before they have all read.

It holds only if the reader and the writer take part in one reduction, the reader is sure to pass what it read to that,
and the writer is sure to store what is made from its result.
"""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.wgsl.analysis.dependence import REDUCTIONS, Dependence
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Assign, Operation, Term
from gpureport.wgsl.values import Lanes

Visit = tuple[Term, bool, int]  # a site, whether it is a read, and which time it is reached


class _Reduced(Struct, frozen=True):
    call: Operation
    writes_before: int
    part: Slice
    flags: Lanes


class Reductions:
    """Is told of the accesses that may race, and of the subgroup operations, in the order in which they run."""

    def __init__(self) -> None:
        self._latest: dict[Term, Visit] = {}  # of each read, whose value has replaced that of any earlier visit
        self._reduced: dict[Visit, dict[Operation, _Reduced]] = {}  # the first time that each reduction followed it
        self._writes: dict[Visit, tuple[int, Slice]] = {}

    def started(self) -> None:
        self._latest.clear()

    def accessed(self, thread: Thread, visit: Visit) -> None:
        site, is_read, _ = visit
        if is_read:
            self._latest[site] = visit
        else:
            self._writes[visit] = len(self._writes), thread.part

    def exchanged(self, thread: Thread, call: Operation) -> None:
        for site, visit in self._latest.items() if call.name in REDUCTIONS else ():
            if call in _made_from(thread.part.dispatch.kernel, site):
                reduced = _Reduced(call, len(self._writes), thread.part, thread.active.flags)
                self._reduced.setdefault(visit, {}).setdefault(call, reduced)

    @property
    def may_order(self) -> bool:
        return bool(self._reduced)

    def order(self, read: Visit, readers: Lanes, write: Visit, writers: Lanes) -> Lanes:
        """For each pair of lanes, whether the write has to wait for the read."""
        flags, (number, part) = np.zeros(len(readers), bool), self._writes[write]
        kernel, subgroup = part.dispatch.kernel, part.grid.subgroup
        for each in self._reduced.get(read, {}).values():
            if each.part is part and each.writes_before <= number and write[0] in _stores_from(kernel, each.call):
                flags |= (subgroup[readers] == subgroup[writers]) & each.flags[readers] & each.flags[writers]
        return flags


@lru_cache(64)
def _dependence_in(kernel: Kernel) -> Dependence:
    return Dependence(kernel.functions)


@lru_cache(1024)
def _made_from(kernel: Kernel, term: Term) -> set[Term]:
    return _dependence_in(kernel).on(term)


@lru_cache(1024)
def _stores_from(kernel: Kernel, call: Operation) -> set[Term]:
    """Their targets."""
    made = _made_from(kernel, call)
    return {each.target for each in kernel.statements if isinstance(each, Assign) and each.value in made}
