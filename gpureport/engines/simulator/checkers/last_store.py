"""Who last stored to one byte of a buffer."""

from collections.abc import Sequence

import numpy as np

from gpureport.engines.simulator.checkers.naming import place_in
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address
from gpureport.places import Place
from gpureport.wgsl.semantics.tree import Operation, Term, stored_type
from gpureport.wgsl.values import Lanes, Value


class LastStore(Watcher):
    def __init__(self, buffer: str, offset: int, role: str) -> None:
        self._buffer, self._offset, self._role = buffer, offset, role
        self.invocation = ""
        self.places: tuple[Place, ...] = ()

    def storing(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        self._note(thread, reference, address)
        return value

    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if operands:
            self._note(thread, call.operands[0], address)

    def _note(self, thread: Thread, reference: Term, address: Address) -> None:
        if address.variable.space not in ("storage", "handle") or address.memory.name != self._buffer:
            return
        covers = np.asarray(
            (address.offset <= self._offset) & (self._offset < address.offset + stored_type(reference).size)
        )
        if (active := address.within_range(thread.active)) and (storing := active.where(covers)):
            self.invocation = thread.part.grid.describe(int(storing.lanes[-1]))
            self.places = place_in(thread, reference, self._role)
