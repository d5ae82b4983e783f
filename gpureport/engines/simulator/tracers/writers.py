"""Which invocation last stored each part of each buffer."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpureport.engines.interface import Clear, Copy
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, Memory
from gpureport.engines.simulator.tracers.steps import Access
from gpureport.engines.simulator.tracers.tape import UNIT_BYTES, units_in, units_of
from gpureport.numerics.dtypes import Array
from gpureport.wgsl.semantics.tree import Operation, Term, stored_type
from gpureport.wgsl.values import Lanes, Value

# `is_shared` is for a place that other workgroups have a part in, or may have.
_STORE = np.dtype([("dispatch", "i4"), ("workgroup", "i4"), ("local_index", "i2"), ("is_shared", "?")])
_NONE = np.array((-1, -1, -1, False), _STORE)


class Writers(Watcher):
    """For one set of buffers."""

    def __init__(self) -> None:
        self._dispatch = 0
        self._stores: dict[str, Array] = {}

    def of(self, buffer: str, units: Array) -> Array:
        """With -1 in each number where there was no store."""
        return self._stores[buffer][units] if buffer in self._stores else np.broadcast_to(_NONE, units.shape)

    def _in(self, memory: Memory) -> Array:
        if memory.name not in self._stores:
            self._stores[memory.name] = np.full(memory.row_bytes // UNIT_BYTES, _NONE)
        return self._stores[memory.name]

    def ended(self) -> None:
        self._dispatch += 1

    def transferred(self, command: Copy | Clear, buffers: Mapping[str, Memory]) -> None:
        target = units_in(command.target, self._in(buffers[command.target.buffer]))
        target[...] = _NONE
        if isinstance(command, Copy) and bool(command.source.texels) == bool(command.target.texels):
            source = units_in(command.source, self._in(buffers[command.source.buffer]))
            target[: len(source)] = source[: len(target)]

    def storing(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        self._note(thread, reference, address, False)
        return value

    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        if operands:
            self._note(thread, call.operands[0], address, True)

    def _note(self, thread: Thread, reference: Term, address: Address, is_atomic: bool) -> None:
        if address.variable.space in ("storage", "handle") and (lanes := address.within_range(thread.active)):
            stores, grid = self._in(address.memory), thread.part.grid
            units = units_of(Access(address, stored_type(reference), lanes, None))
            before, own = stores["workgroup"][units], grid.workgroup_index[lanes.lanes]
            stores["is_shared"][units] |= is_atomic | ((before >= 0) & (before != own))
            stores["dispatch"][units], stores["workgroup"][units] = self._dispatch, own
            stores["local_index"][units] = grid.local_index[lanes.lanes]
