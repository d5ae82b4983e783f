"""Runs commands on one or several sets of buffers, a slice of workgroups at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import (
    MAX_GROUPS_ON_AN_AXIS,
    Buffers,
    Clear,
    Command,
    Copy,
    Dispatch,
    Groups,
    Window,
    buffers_in,
)
from gpureport.engines.simulator.compiler import compiled
from gpureport.engines.simulator.copying import carried
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.grid import LANE_ORDERS, Grid
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.engines.simulator.machine import Budget, Slice, Thread
from gpureport.engines.simulator.memory import Memory
from gpureport.engines.simulator.scheduler import run_to_end
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.wgsl.syntax.nodes import room_for_deep_trees

_SLICE_LANES = 1 << 14  # so that a value still fits in the processor's cache
_SLICE_BYTES = 32 << 20  # of variables
_MAX_WORKGROUP_BYTES = 1 << 30
_BYTES_PER_STEP = 1 << 14  # of a copy or a clear
_OVERSHOOT = 1.5  # a dispatch whose pace so far would take it this far over the budget is given up at once


class Conditions(Struct, frozen=True):
    """The choices that WGSL leaves to a GPU."""

    subgroup_size: int = 8
    lane_order: str = LANE_ORDERS[0]
    workgroup_cut: int = 0  # the workgroups from this one on start when the others have ended
    invocation_cut: int = 0  # between barriers, the invocations from this one on run after the others
    is_reversed: bool = False  # those past a cut come first


def simulate(
    starts: Sequence[Mapping[str, Array]],
    commands: Sequence[Command],
    conditions: Conditions,
    watchers: Sequence[Watcher] = (),
    budget: Budget | None = None,
) -> list[Buffers]:
    """The writable buffers after the commands, for each set of buffers to start from. Raises HaltError.

    The sets have to agree in their sizes. They run side by side, since a step costs much the same however many lanes
    take it.
    """
    used = buffers_in(commands)
    buffers = {name: Memory.of_buffer(name, [each[name] for each in starts], used[name]) for name in used}
    simulation = _Simulation(buffers, len(starts), conditions, watchers, budget or Budget())
    with np.errstate(all="ignore"), room_for_deep_trees():
        for command in commands:
            simulation.run(command)
    return [{name: buffers[name].row(number) for name in used if used[name]} for number in range(len(starts))]


class _Simulation(Struct):
    buffers: Mapping[str, Memory]
    copies: int
    conditions: Conditions
    watchers: Sequence[Watcher]
    budget: Budget

    def run(self, command: Command) -> None:
        if not isinstance(command, Dispatch):
            self._transfer(command)
        elif isinstance(command.groups, Window):
            for groups, copies in self._counts(command.groups):
                self._dispatch(replace(command, groups=groups), math.prod(groups), copies)
        else:
            self._dispatch(command, math.prod(command.groups), np.arange(self.copies))

    def _bytes(self, window: Window) -> Array:
        memory = self.buffers[window.buffer]
        return window.of(memory.rows[:, : memory.size_bytes])

    def _transfer(self, command: Copy | Clear) -> None:
        target = self._bytes(command.target)
        target[...] = carried(command, self._bytes(command.source)) if isinstance(command, Copy) else 0
        self.budget.steps += 1 + target.size / _BYTES_PER_STEP
        for watcher in self.watchers:
            watcher.transferred(command, self.buffers)

    def _counts(self, window: Window) -> Iterator[tuple[Groups, Array]]:
        """Each with the sets of buffers that hold it."""
        counts = self._bytes(window).copy().view(np.uint32)
        for watcher in self.watchers:
            counts = watcher.counting(window, self.buffers[window.buffer], counts, self.budget.steps)
        counts = np.broadcast_to(counts, (self.copies, 3))
        for x, y, z in dict.fromkeys(map(tuple, counts.tolist())):
            if max(x, y, z) <= MAX_GROUPS_ON_AN_AXIS:
                yield (x, y, z), np.flatnonzero((counts == (x, y, z)).all(axis=1))

    def _dispatch(self, dispatch: Dispatch, count: int, copies: Array) -> None:
        """`count` workgroups on each of the `copies`."""
        budget, conditions, watchers = self.budget, self.conditions, self.watchers
        code = compiled(dispatch.kernel, any(watcher.watches_operations for watcher in watchers))
        size = dispatch.kernel.required_subgroup_size or conditions.subgroup_size
        steps_before, done, total = budget.steps, 0, len(copies) * count
        for workgroups in _slices(dispatch, range(count), copies, code.bytes_per_workgroup, conditions):
            if done and (budget.steps - steps_before) / done * total > _OVERSHOOT * budget.max_steps:
                raise budget.exceeded()
            grid = Grid(dispatch, workgroups, size, conditions.lane_order)
            part = Slice(dispatch, grid, self.buffers, budget)
            for watcher in watchers:
                watcher.started(part)
            thread = Thread(part, code.start, code.registers, watchers)
            run_to_end(thread, conditions.invocation_cut, conditions.is_reversed)
            done += max(len(workgroups), _SLICE_LANES // grid.invocations if conditions.workgroup_cut else 0)
        for watcher in watchers:
            watcher.ended()


def _slices(
    dispatch: Dispatch, every: range, copies: Array, bytes_per_workgroup: int, conditions: Conditions
) -> Iterator[Array]:
    """Workgroups are numbered through all the copies. How a copy is cut does not depend on how many there are."""
    if bytes_per_workgroup > _MAX_WORKGROUP_BYTES:
        raise OverBudgetError(f"one workgroup's variables take {bytes_per_workgroup:,} bytes, too many to simulate")
    most = max(1, min(_SLICE_LANES // dispatch.kernel.invocations, _SLICE_BYTES // bytes_per_workgroup))
    cut = conditions.workgroup_cut
    for stretch in filter(None, (every[cut:], every[:cut]) if conditions.is_reversed else (every[:cut], every[cut:])):
        together = max(1, most // len(stretch))
        for first in range(0, len(copies), together):
            offsets = copies[first : first + together, None] * len(every)
            for start in stretch[::most]:
                yield np.ravel(offsets + np.arange(start, min(start + most, stretch.stop)))
