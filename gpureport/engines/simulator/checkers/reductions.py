"""Reads that cannot give a later write's value, since that value is worked out from them by a subgroup's reduction.

In `let old = peak; let new = subgroupMax(max(old, x)); if lane == 0u { peak = new; }` no barrier parts the other
lanes' reads from the write. That breaks WGSL's rule, but the write cannot be made before they have all read.
"""

from collections.abc import Hashable
from functools import lru_cache

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Assign, Operation, Term
from gpureport.wgsl.values import Lanes

# What these give any lane depends on what every active lane passes.
_REDUCTIONS = frozenset(
    f"subgroup{how}" for how in ("Add", "Mul", "Min", "Max", "And", "Or", "Xor", "All", "Any", "Ballot")
)

Visit = tuple[Term, bool, int]  # a site, whether it is a read, and which time it is reached


class _Reduced(Struct, frozen=True):
    call: Operation
    writes_before: int
    part: Slice
    flags: Lanes


class Reductions:
    """Is told of the accesses that may race, and of the subgroup operations, in the order in which they run."""

    def __init__(self) -> None:
        self._unreduced: dict[Term, list[Visit]] = {}
        self._reduced: dict[Visit, _Reduced] = {}
        self._writes: dict[Visit, tuple[int, Slice]] = {}

    def started(self) -> None:
        self._unreduced.clear()

    def accessed(self, thread: Thread, visit: Visit) -> None:
        site, is_read, _ = visit
        if is_read:
            self._unreduced.setdefault(site, []).append(visit)
        else:
            self._writes[visit] = len(self._writes), thread.part

    def exchanged(self, thread: Thread, call: Operation) -> None:
        kernel = thread.part.dispatch.kernel
        if call.name in _REDUCTIONS:
            reduced = _Reduced(call, len(self._writes), thread.part, thread.active.flags)
            for site in [site for site in self._unreduced if not _fed_by(kernel, site).isdisjoint(call.operands)]:
                self._reduced |= dict.fromkeys(self._unreduced.pop(site), reduced)

    @property
    def may_order(self) -> bool:
        return bool(self._reduced)

    def order(self, read: Visit, readers: Lanes, write: Visit, writers: Lanes) -> Lanes:
        """For each pair of lanes, whether the write has to wait for the read."""
        reduced, (number, part) = self._reduced.get(read), self._writes[write]
        if not (reduced and reduced.part is part and reduced.writes_before <= number):
            return np.zeros(len(readers), bool)
        fed = _fed_by(part.dispatch.kernel, reduced.call)
        stores = (each for each in part.dispatch.kernel.statements if isinstance(each, Assign))
        is_fed = any(each.target is write[0] and each.value in fed for each in stores)
        are_together = part.grid.subgroup[readers] == part.grid.subgroup[writers]
        return np.asarray(is_fed & are_together & reduced.flags[readers] & reduced.flags[writers])


@lru_cache(1024)
def _fed_by(kernel: Kernel, term: Term) -> set[Hashable]:
    """By values within the invocation, and not through shared memory or by which statements run."""
    return kernel.influence.of([term], ends=[*kernel.variables, *kernel.statements])
