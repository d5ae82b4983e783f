"""A weak compare-exchange may fail although the values match."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, Variation, WeakExchange
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.memory import Address
from gpureport.engines.simulator.watching import Checker, sighted, terms_at
from gpureport.wgsl.semantics.builtins import COMPARE_EXCHANGE
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes


class WeakExchanges(Checker):
    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if call.name == COMPARE_EXCHANGE and call not in self.hazards:
            self.hazards[call] = WeakExchange(sighted(thread, int(thread.active.lanes[0]), call))

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        yield Alternative(
            Variation.SPURIOUS_FAILURE, partial(_FailsOnce, terms_at(hazards)), only_spoils=True, keeps_order=False
        )


class _FailsOnce(Watcher):
    def __init__(self, sites: frozenset[Hashable]) -> None:
        self._sites = sites

    def started(self, part: Slice) -> None:
        self._has_failed = {site: np.zeros(part.grid.lane_count, bool) for site in self._sites}

    def refusing(self, thread: Thread, call: Operation, is_match: Lanes) -> Lanes | None:
        if call not in self._sites:
            return None
        failing = is_match & ~self._has_failed[call]
        self._has_failed[call] |= failing
        return np.asarray(failing)
