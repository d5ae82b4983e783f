"""The state of a running slice of a dispatch: its lanes, its memory, its threads and their steps."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, field

from gpureport.engines.interface import Dispatch, Groups
from gpureport.engines.simulator.events import Invocation, Watcher
from gpureport.engines.simulator.halts import OverBudget, OverBudgetError
from gpureport.engines.simulator.memory import Address, Mask, Memory
from gpureport.places import Place
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Call, Loop, Named, Statement, Variable
from gpureport.wgsl.values import Lanes, Value

# How a workgroup's invocations may be dealt to subgroups: the keys to sort them by, the most significant last.
_SORT_KEYS: dict[str, Callable[[Lanes, Lanes, Lanes], tuple[Lanes, ...]]] = {
    "row by row": lambda x, y, z: (x, y, z),
    "column by column": lambda x, y, z: (z, y, x),
    "in tiles of 2x2": lambda x, y, z: (x % 2, y % 2, x // 2, y // 2, z),
}
LANE_ORDERS = tuple(_SORT_KEYS)
LANES_PER_STEP = 2048  # so many lanes take about as long as a step's own overhead


BUILTIN_VALUES = (
    *("local_invocation_index", "local_invocation_id", "workgroup_index", "workgroup_id", "num_workgroups"),
    *("global_invocation_id", "global_invocation_index"),
    *("subgroup_invocation_id", "subgroup_id", "subgroup_size", "num_subgroups"),
)


class Grid:
    """Which invocation each lane of a slice is."""

    def __init__(self, dispatch: Dispatch, workgroups: Lanes, subgroup_size: int, lane_order: str) -> None:
        """`workgroups` are numbered through all the sets of buffers."""
        assert isinstance(dispatch.groups, tuple), "the counts have been read by now"
        self._groups = dispatch.groups
        self._kernel, self._size = dispatch.kernel, dispatch.kernel.workgroup_size
        self._lane_order = lane_order
        self.invocations = dispatch.kernel.invocations  # in a workgroup
        self.workgroup_count = len(workgroups)
        self.subgroup_size = subgroup_size
        self.subgroups = -(-self.invocations // subgroup_size)  # in a workgroup
        self.lane_count = len(workgroups) * self.invocations
        # For each lane: its workgroup within the slice, and its place there.
        self.workgroup, self.local_index = np.divmod(np.arange(self.lane_count), self.invocations)
        numbers = workgroups[self.workgroup]
        self.invocation = numbers * self.invocations + self.local_index  # unlike that of any other slice's lane
        # Which set of buffers it works on, and its workgroup within that dispatch.
        self.copy, self.workgroup_index = np.divmod(numbers, math.prod(self._groups))

    def workgroups_of(self, flags: Lanes) -> Lanes:
        return np.asarray(flags.reshape(-1, self.invocations).any(axis=1))

    def invocation_in(self, lane: int) -> Invocation:
        return invocation_at(self._kernel, self._groups, int(self.workgroup_index[lane]), int(self.local_index[lane]))

    @cached_property
    def _rank(self) -> Lanes:
        keys = _SORT_KEYS[self._lane_order](*_coordinates(np.arange(self.invocations), self._size))
        return np.asarray(np.argsort(np.lexsort(keys))[self.local_index])

    @cached_property
    def subgroup(self) -> Lanes:
        """For each lane, its subgroup within the slice."""
        return np.asarray(self.workgroup * self.subgroups + self._rank // self.subgroup_size)

    @cached_property
    def subgroup_lane(self) -> Lanes:
        return self._rank % self.subgroup_size

    @cached_property
    def subgroup_members(self) -> Lanes:
        """A row of lanes for each subgroup, with -1 where it has no invocation."""
        members = np.full((self.workgroup_count * self.subgroups, self.subgroup_size), -1)
        members[self.subgroup, self.subgroup_lane] = np.arange(self.lane_count)
        return members

    def builtin(self, name: str) -> Lanes:
        value = self._builtin(name).astype(np.uint32)
        # What all lanes agree on is kept once, and so is all that is worked out from it.
        return value[..., :1] if (value == value[..., :1]).all() else value

    def _builtin(self, name: str) -> Lanes:
        match name:
            case "local_invocation_index":
                return self.local_index
            case "local_invocation_id":
                return _coordinates(self.local_index, self._size)
            case "workgroup_index":
                return self.workgroup_index
            case "workgroup_id":
                return _coordinates(self.workgroup_index, self._groups)
            case "global_invocation_id":
                first = self._builtin("workgroup_id") * np.c_[[*self._size]]
                return np.asarray(first + self._builtin("local_invocation_id"))
            case "global_invocation_index":
                x, y, z = self._builtin("global_invocation_id")
                return np.asarray(x + self._size[0] * self._groups[0] * (y + self._size[1] * self._groups[1] * z))
            case "subgroup_invocation_id":
                return self.subgroup_lane
            case "subgroup_id":
                return self.subgroup % self.subgroups
            case "num_workgroups":
                return np.array(self._groups)[:, None]
        return np.array([{"subgroup_size": self.subgroup_size, "num_subgroups": self.subgroups}[name]])


class Budget(Struct):
    """A step is about one NumPy call."""

    max_steps: int = 5_000_000
    steps: float = 0
    most_for_a_lane: float = 0  # in one slice, however many lanes that has. No invocation makes more passes of loops.
    long_loops: dict[Place, None] = field(default_factory=dict)  # that have each taken over half of it

    def exceeded(self) -> OverBudgetError:
        return OverBudgetError(OverBudget("run", self.max_steps, places=tuple(self.long_loops)))


class Slice:
    """Workgroups of one dispatch that run at the same time."""

    def __init__(self, dispatch: Dispatch, grid: Grid, buffers: Mapping[str, Memory], budget: Budget) -> None:
        self.dispatch, self.grid, self.budget = dispatch, grid, budget
        self._buffers = buffers
        self._addresses: dict[Variable, Address] = {}
        self.visited: set[BasicBlock] = set()
        self.is_divided = False  # some workgroup is shared among threads
        self.stalled: Lanes | None = None  # flags for the lanes that a watcher has stopped for good
        # To tell a loop that waits from one that works. Changes are counted only while someone asks.
        self.change_listeners = 0
        self.changes = 0
        self.shared_changes = 0

    def address_of(self, variable: Variable) -> Address:
        if variable not in self._addresses:
            grid, size = self.grid, variable.type.size
            if variable.space in ("function", "private"):
                memory, row = Memory(variable.name, grid.lane_count, size), np.arange(grid.lane_count)
            elif variable.space == "workgroup":
                memory, row = Memory(variable.name, grid.workgroup_count, size), grid.workgroup
            else:
                memory, row = self._buffers[self.dispatch.buffers[variable.name]], grid.copy
            row_start = (row[:1] if row[0] == row[-1] else row) * memory.row_bytes if len(memory.rows) > 1 else None
            window = self.dispatch.windows.get(variable.name) if variable.space in ("storage", "uniform") else None
            start, size = (window.offset, window.size_in(memory.size_bytes)) if window else (0, memory.size_bytes)
            self._addresses[variable] = Address(variable, memory, row_start, np.full(1, start, np.int64), start + size)
        return self._addresses[variable]

    def note_change(self, variable: Variable) -> None:
        self.changes += 1
        self.shared_changes += variable.space in ("workgroup", "storage", "handle")


class Pause(Enum):
    """Why a thread gives way."""

    FINISHED = auto()
    AT_BARRIER = auto()
    STALLED = auto()  # some of its active lanes are
    POLLING = auto()  # its loop looks at shared memory, and did not change any
    STUCK = auto()  # its loop will repeat itself until another thread changes memory
    ENDLESS = auto()  # its loop will repeat itself whatever the others do


class BasicBlock(Struct, eq=False):
    """Steps that the same lanes take in turn. `leave` then picks the next block."""

    leave: Callable[["Thread"], Pause | None]
    steps: list[Callable[["Thread"], object]] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    position: int = 0  # in the order of its function's text
    cost: int = 1


class Frame(Struct, frozen=True):
    call: Call
    resume_at: BasicBlock
    waiting: dict[BasicBlock, Mask]


class Thread:
    """Lanes that run in lockstep. Those that branch ahead wait there, and the ones furthest behind always go first."""

    def __init__(
        self, part: Slice, start: BasicBlock, registers: Mapping[Hashable, int], watchers: Sequence[Watcher]
    ) -> None:
        self.part = part
        self.watchers = watchers  # not the slice's, which they hold: that cycle would keep every buffer in memory
        self.operation_watchers = [each for each in watchers if each.watches_operations or each.watches_terms]
        self.block = start
        self.active = Mask(np.ones(part.grid.lane_count, bool))
        self.waiting: dict[BasicBlock, Mask] = {}
        self.frames: list[Frame] = []
        self.registers: list[Any] = [None] * len(registers)
        self._register_of = registers
        self.barriers = np.zeros(part.grid.workgroup_count, np.int64)  # reached, in each workgroup
        self.loop: Loop | None = None  # in which it last paused

    def value_of(self, named: Named) -> Value:
        """Of a `let` or a parameter that is in scope."""
        return self.registers[self._register_of[named]]

    def advance(self) -> Pause:
        part, budget = self.part, self.part.budget
        weight = 1 + part.grid.lane_count / LANES_PER_STEP
        while budget.steps <= budget.max_steps:
            if part.stalled is not None and self.active.where(part.stalled):
                return Pause.STALLED
            block = self.block
            budget.steps += block.cost * weight
            if self.watchers and block not in part.visited:
                part.visited.add(block)
                for watcher in self.watchers:
                    watcher.reached(self, block.statements)
            for step in block.steps:
                step(self)
            if pause := block.leave(self):
                return pause
        raise budget.exceeded()

    def go_to(self, target: BasicBlock) -> None:
        """Forwards."""
        if self.waiting:
            self.wait_at(target, self.active)
            self._take_hindmost()
        else:
            self.block = target

    def wait_at(self, target: BasicBlock, lanes: Mask) -> None:
        self.waiting[target] = lanes.joined(self.waiting.get(target))

    def _take_hindmost(self) -> None:
        self.block = min(self.waiting, key=lambda block: block.position)
        self.active = self.waiting.pop(self.block)

    def lanes(self) -> Lanes:
        """Flags for all of its lanes, active or waiting."""
        waits = (self.waiting, *(frame.waiting for frame in self.frames))
        masks = [self.active, *(mask for each in waits for mask in each.values())]
        return np.asarray(np.logical_or.reduce([mask.flags for mask in masks]))

    def split_off(self, flags: Lanes) -> "Thread":
        """A thread of its own for some of its lanes. Both must be left with some."""
        other = copy(self)
        other.registers, other.barriers = list(self.registers), self.barriers.copy()
        other.keep(flags)
        self.keep(~flags)
        self.part.change_listeners += 1 << 20  # for good: the loops of both may now end their samples
        return other

    def keep(self, flags: Lanes) -> None:
        """Drops its other lanes. It must be left with some."""

        def kept(waiting: dict[BasicBlock, Mask]) -> dict[BasicBlock, Mask]:
            return {block: part for block, lanes in waiting.items() if (part := lanes.where(flags))}

        self.frames = [Frame(frame.call, frame.resume_at, kept(frame.waiting)) for frame in self.frames]
        self.waiting = kept(self.waiting)
        if active := self.active.where(flags):
            self.active = active
            return
        while not self.waiting:
            self.waiting = self.frames.pop().waiting
        self._take_hindmost()


def invocation_at(kernel: Kernel, groups: Groups, workgroup: int, local_index: int) -> Invocation:
    return Invocation(_id(local_index, kernel.workgroup_size), _id(workgroup, groups))


def _coordinates(index: Lanes | int, extent: tuple[int, int, int]) -> Lanes:
    return np.stack(np.unravel_index(index, extent[::-1])[::-1])


def _id(index: int, extent: tuple[int, int, int]) -> tuple[int, ...]:
    axes = 3 if extent[2] > 1 else 2 if extent[1] > 1 else 1
    return tuple(map(int, _coordinates(index, extent)))[:axes]
