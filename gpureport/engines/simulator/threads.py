"""The state of a running slice, and the interface through which checkers watch it."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from gpureport.engines.interface import Clear, Copy, Dispatch, Window
from gpureport.engines.simulator.grid import Grid
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.engines.simulator.masks import Mask
from gpureport.engines.simulator.memory import Address, Memory, Stray
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format
from gpureport.wgsl.operations.values import Lanes, Value
from gpureport.wgsl.semantics.tree import Call, Loop, Operation, Statement, Term, Variable

_LANES_PER_STEP = 2048  # so many lanes take about as long as a step's own overhead


class MissedTexel(NamedTuple):
    """A textureLoad that is out of range in some lanes."""

    variable: Variable
    texel: Sequence[Lanes]
    extent: Sequence[Lanes]
    level: Lanes
    levels: int
    flags: Lanes
    nearest: Lanes  # what the texture holds at its edge there
    opposite: Lanes


class Watcher:
    """A checker. Each method is told of the thread's active lanes. One that returns a value may change it."""

    watches_operations = False  # `computed` slows every step, so it is called only on request

    def started(self, part: "Slice") -> None:
        """A slice of a dispatch begins. The one before has ended."""

    def ended(self) -> None:
        """A dispatch has ended."""

    def transferred(self, command: Copy | Clear, buffers: Mapping[str, Memory]) -> None: ...

    def counting(self, window: Window, memory: Memory, counts: Array, moment: float) -> Array:
        """A dispatch reads its workgroup counts: three for each row of the memory."""
        return counts

    def reached(self, thread: "Thread", statements: Sequence[Statement]) -> None:
        """For the first time in this slice."""

    def loaded(self, thread: "Thread", reference: Term, address: Address, value: Value) -> Value:
        return value

    def storing(self, thread: "Thread", reference: Term, address: Address, value: Value) -> Value:
        """Before the memory changes."""
        return value

    def updating(self, thread: "Thread", call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        """Before any atomic operation."""

    def refusing(self, thread: "Thread", call: Operation, is_match: Lanes) -> Lanes | None:
        """The lanes in which a compare-exchange is to fail, of those in which the values match."""
        return None

    def queued(self, thread: "Thread", lanes: Lanes, positions: Lanes) -> Lanes | None:
        """The order in which these lanes take their turns at an atomic, as indexes into them."""
        return None

    def updated(self, thread: "Thread", call: Operation, address: Address, found: Lanes) -> Lanes:
        return found

    def strayed(self, thread: "Thread", stray: Stray, value: Value) -> Value:
        """An index into a value, not into memory, is out of range."""
        return value

    def missed(self, thread: "Thread", call: Operation, missed: MissedTexel, value: Lanes) -> Lanes:
        return value

    def choosing(self, thread: "Thread", call: Operation, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        """Where a gather or a nearest sample is taken, in texels along each axis."""
        return snapped

    def mixing(self, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        """Likewise for a linear sample."""
        return snapped

    def mixed(self, value: Lanes, reach: Lanes) -> Lanes:
        """A linear sample, which a GPU may get wrong by up to `reach`. Only for one that watches operations."""
        return value

    def decoded(self, texel: Lanes, format_: Format) -> Lanes:
        """A texel of a normalised format, which GPUs turn into floats in slightly different ways."""
        return texel

    def borrowed(self, thread: "Thread", call: Operation, is_absent: Lanes, value: Lanes) -> Lanes:
        """A subgroup operation reads from a lane that is not active."""
        return value

    def synchronised(self, thread: "Thread", barrier: Operation) -> None: ...

    def computed(self, thread: "Thread", term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        return value


class Budget(Struct):
    """A step is about one NumPy call."""

    max_steps: int = 5_000_000
    steps: float = 0

    def exceeded(self) -> OverBudgetError:
        return OverBudgetError(f"it takes more than the budget of {self.max_steps:,} steps")


class Slice:
    """Workgroups of one dispatch that run at the same time."""

    def __init__(self, dispatch: Dispatch, grid: Grid, buffers: Mapping[str, Memory], budget: Budget) -> None:
        self.dispatch, self.grid, self.budget = dispatch, grid, budget
        self._buffers = buffers
        self._addresses: dict[Variable, Address] = {}
        self.visited: set[BasicBlock] = set()
        self.is_divided = False  # some workgroup is shared among threads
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


class Frame(NamedTuple):
    call: Call
    resume_at: BasicBlock
    waiting: dict[BasicBlock, Mask]


class Thread:
    """Lanes that run in lockstep. Those that branch ahead wait there, and the ones furthest behind always go first."""

    def __init__(self, part: Slice, start: BasicBlock, registers: int, watchers: Sequence[Watcher]) -> None:
        self.part = part
        self.watchers = watchers  # not the slice's, which they hold: that cycle would keep every buffer in memory
        self.block = start
        self.active = Mask(np.ones(part.grid.lane_count, bool))
        self.waiting: dict[BasicBlock, Mask] = {}
        self.frames: list[Frame] = []
        self.registers: list[Any] = [None] * registers
        self.barriers = np.zeros(part.grid.workgroup_count, np.int64)  # reached, in each workgroup
        self.loop: Loop | None = None  # in which it last paused

    def advance(self) -> Pause:
        part, budget = self.part, self.part.budget
        weight = 1 + part.grid.lane_count / _LANES_PER_STEP
        while budget.steps <= budget.max_steps:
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
        self.block = min(self.waiting, key=_position)
        self.active = self.waiting.pop(self.block)

    def lanes(self) -> Lanes:
        """Flags for all of its lanes, active or waiting."""
        waits = (self.waiting, *(frame.waiting for frame in self.frames))
        return np.asarray(
            np.logical_or.reduce([self.active.flags, *(m.flags for each in waits for m in each.values())])
        )

    def split_off(self, flags: Lanes) -> "Thread":
        """A thread of its own for some of its lanes. Both must be left with some."""
        other = copy(self)
        other.registers, other.barriers = list(self.registers), self.barriers.copy()
        other._keep(flags)
        self._keep(~flags)
        self.part.change_listeners += 1 << 20  # for good: the loops of both may now end their samples
        return other

    def _keep(self, flags: Lanes) -> None:
        def kept(waiting: dict[BasicBlock, Mask]) -> dict[BasicBlock, Mask]:
            return {block: part for block, lanes in waiting.items() if (part := lanes.where(flags))}

        self.frames = [frame._replace(waiting=kept(frame.waiting)) for frame in self.frames]
        self.waiting = kept(self.waiting)
        if active := self.active.where(flags):
            self.active = active
            return
        while not self.waiting:
            self.waiting = self.frames.pop().waiting
        self._take_hindmost()


def _position(block: BasicBlock) -> int:
    return block.position
