"""A weak compare-exchange may fail although the values match."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.checkers.hazards import Alternative, Checker, Hazard, sites_of
from gpureport.engines.simulator.checkers.naming import place_in
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.memory import Address
from gpureport.wgsl.semantics.builtins import COMPARE_EXCHANGE
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes


class WeakExchange(Checker):
    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if call.name == COMPARE_EXCHANGE and call not in self.hazards:
            self.hazards[call] = Hazard(
                kind="portability",
                message=f"the kernel counts on {COMPARE_EXCHANGE} to succeed whenever the values match",
                places=place_in(thread, call, "may fail here"),
                moment=thread.part.budget.steps,
                why="WGSL lets it fail spuriously, as on Metal: `old_value` then matches, and nothing is stored.",
                fix="Test `.exchanged`, not `.old_value`, and try again in a loop.",
                breaks_rule=False,
                sites=(call,),
            )

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        yield Alternative(
            "each invocation's first exchange failing spuriously",
            partial(_FailsOnce, sites_of(hazards)),
            only_spoils=True,
            keeps_order=False,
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
