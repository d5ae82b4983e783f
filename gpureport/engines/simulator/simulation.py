"""Runs commands on one or several sets of buffers, a slice of workgroups at a time."""

import math
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct

from gpureport.engines import interface
from gpureport.engines.simulator import ADAPTER
from gpureport.engines.simulator.compiler import compiled
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError, OverBudget, OverBudgetError, Stuck, StuckError
from gpureport.engines.simulator.machine import LANE_ORDERS, LANES_PER_STEP, Budget, Grid, Pause, Slice, Thread
from gpureport.engines.simulator.memory import Memory, carried
from gpureport.errors import ShaderError
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.syntax.nodes import room_for_deep_trees
from gpureport.wgsl.values import Lanes

_SLICE_LANES = 1 << 14  # so that a value still fits in the processor's cache
_SLICE_BYTES = 32 << 20  # of variables
_MAX_WORKGROUP_BYTES = 1 << 30
_BYTES_PER_STEP = 1 << 14  # of a copy or a clear
_OVERSHOOT = 1.25  # a dispatch whose pace so far would take it this far over the budget is given up at once
_PATIENCE = 64  # rounds of polling with no change to shared memory, after which subgroups go their own ways


class Conditions(Struct, frozen=True):
    """The choices that WGSL leaves to a GPU."""

    subgroup_size: int = 8
    lane_order: str = LANE_ORDERS[0]
    workgroup_cut: int = 0  # the workgroups from this one on start when the others have ended
    invocation_cut: int = 0  # between barriers, the invocations from this one on run after the others
    is_reversed: bool = False  # those past a cut come first


def simulate(
    starts: Sequence[Mapping[str, Array]],
    commands: Sequence[interface.Command],
    conditions: Conditions,
    watchers: Sequence[Watcher] = (),
    budget: Budget | None = None,
    workgroups: Sequence[int] | None = None,
) -> list[interface.Buffers]:
    """The writable buffers after the commands, for each set of buffers to start from. Raises HaltError.

    The sets have to agree in their sizes. They run side by side, since a step costs much the same however many lanes
    take it. Given `workgroups`, in rising order, each dispatch runs only those.
    """
    used = interface.buffers_in(commands)
    buffers = {name: Memory.of_buffer(name, [each[name] for each in starts], used[name]) for name in used}
    simulation = _Simulation(buffers, len(starts), conditions, watchers, budget or Budget(), workgroups)
    with np.errstate(all="ignore"), room_for_deep_trees():
        for command in commands:
            simulation.run(command)
    return [{name: buffers[name].row(number) for name in used if used[name]} for number in range(len(starts))]


class Simulator(interface.Engine):
    """`simulate` behind the engines' interface."""

    adapter = ADAPTER
    features = frozenset({"f16", "subgroups", "immediates", "f64", "i64", "f32-atomics", "i64-atomics"})

    def prepare(self, kernel: Kernel) -> None:
        try:
            compiled(kernel, False, False)
        except ShaderError as error:
            raise interface.RefusedError(error.cause, error.location) from None

    def execute(self, jobs: Sequence[interface.Job]) -> Iterator[interface.Outcome]:
        for _, alike in groupby(jobs, _likeness):
            yield from self._together(list(alike))

    def _together(self, jobs: list[interface.Job]) -> Iterator[interface.Outcome]:
        conditions = Conditions(self.subgroup_size(jobs[0].subgroup_sizes))
        try:
            results = simulate([job.contents for job in jobs], jobs[0].commands, conditions)
        except HaltError as error:
            if len(jobs) == 1:
                yield interface.Outcome({}, error.halt)
            else:  # which of them halted is not known
                for job in jobs:
                    yield from self._together([job])
        else:
            yield from map(interface.Outcome, results)

    def subgroup_size(self, wanted: Sequence[int] = ()) -> int:
        return wanted[0] if wanted and Conditions().subgroup_size not in wanted else Conditions().subgroup_size


def _likeness(job: interface.Job) -> object:
    """Jobs that differ only in their data run as one."""
    sizes = {name: len(content) for name, content in job.contents.items()}
    return list(job.commands), sizes, job.subgroup_sizes


class _Simulation(Struct):
    buffers: Mapping[str, Memory]
    copies: int
    conditions: Conditions
    watchers: Sequence[Watcher]
    budget: Budget
    chosen: Sequence[int] | None

    def run(self, command: interface.Command) -> None:
        if not isinstance(command, interface.Dispatch):
            self._transfer(command)
        elif isinstance(command.groups, interface.Window):
            for groups, copies in self._counts(command.groups):
                self._dispatch(replace(command, groups=groups), math.prod(groups), copies)
        else:
            self._dispatch(command, math.prod(command.groups), np.arange(self.copies))

    def _bytes(self, window: interface.Window) -> Array:
        memory = self.buffers[window.buffer]
        return window.of(memory.rows[:, : memory.size_bytes])

    def _transfer(self, command: interface.Copy | interface.Clear) -> None:
        target = self._bytes(command.target)
        target[...] = carried(command, self._bytes(command.source)) if isinstance(command, interface.Copy) else 0
        self.budget.steps += 1 + target.size / _BYTES_PER_STEP
        for watcher in self.watchers:
            watcher.transferred(command, self.buffers)

    def _counts(self, window: interface.Window) -> Iterator[tuple[interface.Groups, Array]]:
        """Each with the sets of buffers that hold it."""
        counts = self._bytes(window).copy().view(np.uint32)
        for watcher in self.watchers:
            counts = watcher.counting(window, self.buffers[window.buffer], counts, self.budget.steps)
        counts = np.broadcast_to(counts, (self.copies, 3))
        for x, y, z in dict.fromkeys(map(tuple, counts.tolist())):
            if max(x, y, z) <= interface.MAX_GROUPS_ON_AN_AXIS:
                yield (x, y, z), np.flatnonzero((counts == (x, y, z)).all(axis=1))

    def _dispatch(self, dispatch: interface.Dispatch, count: int, copies: Array) -> None:
        """`count` workgroups on each of the `copies`."""
        budget, conditions, watchers = self.budget, self.conditions, self.watchers
        reports = any(each.watches_operations for each in watchers), any(each.watches_terms for each in watchers)
        code = compiled(dispatch.kernel, *reports)
        size = dispatch.kernel.required_subgroup_size or conditions.subgroup_size
        every = range(count) if self.chosen is None else self.chosen[: bisect_left(self.chosen, count)]
        steps_before, done, total = budget.steps, 0, len(copies) * len(every)
        for workgroups in _slices(dispatch, every, copies * count, code.bytes_per_workgroup, conditions):
            if done and steps_before + (budget.steps - steps_before) / done * total > _OVERSHOOT * budget.max_steps:
                raise budget.exceeded()
            grid = Grid(dispatch, workgroups, size, conditions.lane_order)
            part = Slice(dispatch, grid, self.buffers, budget)
            for watcher in watchers:
                watcher.started(part)
            thread = Thread(part, code.start, code.registers, watchers)
            steps = budget.steps
            _run_to_end(thread, conditions.invocation_cut, conditions.is_reversed)
            for_a_lane = (budget.steps - steps) / (1 + grid.lane_count / LANES_PER_STEP)
            budget.most_for_a_lane = max(budget.most_for_a_lane, for_a_lane)
            done += max(len(workgroups), _SLICE_LANES // grid.invocations if conditions.workgroup_cut else 0)
        for watcher in watchers:
            watcher.ended()


def _slices(
    dispatch: interface.Dispatch, every: Sequence[int], firsts: Array, bytes_per_workgroup: int, conditions: Conditions
) -> Iterator[Array]:
    """Each copy's workgroups are numbered on from its `firsts`. How it is cut does not depend on the other copies."""
    if bytes_per_workgroup > _MAX_WORKGROUP_BYTES:
        raise OverBudgetError(OverBudget("workgroup", bytes_per_workgroup))
    most = max(1, min(_SLICE_LANES // dispatch.kernel.invocations, _SLICE_BYTES // bytes_per_workgroup))
    cut = bisect_left(every, conditions.workgroup_cut)
    for stretch in filter(None, (every[cut:], every[:cut]) if conditions.is_reversed else (every[:cut], every[cut:])):
        together = max(1, most // len(stretch))
        for first in range(0, len(firsts), together):
            for start in range(0, len(stretch), most):
                yield np.ravel(firsts[first : first + together, None] + np.array(stretch[start : start + most]))


def _run_to_end(thread: Thread, cut: int, is_reversed: bool) -> None:
    """Between barriers, the invocations from `cut` on run after the others, or before them."""
    threads, grid = [thread], thread.part.grid
    if 0 < cut < grid.invocations and (late := _from_cut_on(thread, cut)).any():
        thread.part.is_divided = True
        threads.append(thread.split_off(late))
    _Scheduler(threads[::-1] if is_reversed else threads).run()


def _from_cut_on(thread: Thread, cut: int) -> Lanes:
    grid = thread.part.grid
    if thread.part.dispatch.kernel.subgroup_uses:
        return np.asarray(grid.subgroup % grid.subgroups > grid.subgroup[cut - 1])
    return np.asarray(grid.local_index >= cut)


class _Scheduler:
    """Lanes stay in lockstep until some wait for others, and only then are they parted."""

    def __init__(self, threads: list[Thread]) -> None:
        self._part = threads[0].part
        self._workgroups_of = self._part.grid.workgroups_of
        self._ready = deque(threads)
        self._at_barriers: list[Thread] = []
        self._fruitless_rounds: Counter[int] = Counter()  # by the count of shared changes at the time
        # The threads that were stuck until their subgroups were torn apart, each with its count of lanes then.
        self._torn: dict[Thread, tuple[int, Stuck]] = {}

    def run(self) -> None:
        idle: list[Pause] = []  # the latest turns, for as long as none has got anywhere
        while self._ready:
            thread, changes = self._ready.popleft(), self._part.shared_changes
            pause = thread.advance()
            if pause is Pause.ENDLESS:
                raise StuckError(self._stuck(thread))
            if (torn := self._torn.get(thread)) and (pause, thread.active.count) != (Pause.STUCK, torn[0]):
                raise StuckError(replace(torn[1], waits_for_own_subgroup=True))
            if pause is Pause.STALLED:
                self._drop_stalled_lanes(thread)
            if pause is Pause.AT_BARRIER:
                thread.barriers += self._workgroups_of(thread.active.flags)
                self._at_barriers.append(thread)
            is_waiting = pause in (Pause.POLLING, Pause.STUCK)
            if is_waiting:
                self._ready.append(thread)
            if not is_waiting or self._let_others_pass(thread, self._part.grid.workgroup):
                idle = []
            else:
                idle = [*idle, pause] if changes == self._part.shared_changes else []
            self._release()
            # A sample of a loop may span two turns, so it takes two rounds to be sure.
            if (self._ready or self._at_barriers) and len(idle) >= 2 * len(self._ready):
                self._unblock(is_stuck=Pause.POLLING not in idle)
                idle = []

    def _drop_stalled_lanes(self, thread: Thread) -> None:
        assert self._part.stalled is not None
        if (thread.lanes() & ~self._part.stalled).any():
            thread.keep(~self._part.stalled)
            self._ready.append(thread)

    def _let_others_pass(self, thread: Thread, groups: Lanes) -> bool:
        """Parts the lanes in a loop, and those of their groups, from the rest. Whether there was any rest."""
        rest = thread.lanes() & ~np.isin(groups, thread.active.pick(groups))
        if is_parted := bool(rest.any()):
            self._ready.appendleft(thread.split_off(rest))
        return is_parted

    def _held_workgroups(self) -> list[Lanes]:
        """For each thread at a barrier, the workgroups in which another has yet to get as far."""
        threads = [*self._ready, *self._at_barriers]
        counts = [
            np.where(self._workgroups_of(each.lanes()), each.barriers, np.iinfo(np.int64).max) for each in threads
        ]
        least = np.min(counts, axis=0)
        return [self._workgroups_of(each.active.flags) & (each.barriers > least) for each in self._at_barriers]

    def _release(self) -> None:
        if self._at_barriers:
            pairs = list(zip(self._at_barriers, self._held_workgroups(), strict=True))
            self._ready += [thread for thread, held in pairs if not held.any()]
            self._at_barriers = [thread for thread, held in pairs if held.any()]

    def _unblock(self, is_stuck: bool) -> None:
        grid = self._part.grid
        for thread, held in zip(self._at_barriers, self._held_workgroups(), strict=True):
            if (free := thread.lanes() & ~held[grid.workgroup]).any():
                self._ready.appendleft(thread.split_off(free))
                return
        self._fruitless_rounds[self._part.shared_changes] += 1
        if not is_stuck and self._fruitless_rounds[self._part.shared_changes] % _PATIENCE:
            return
        if any(self._let_others_pass(thread, grid.subgroup) for thread in tuple(self._ready)):
            self._part.is_divided = True
        elif is_stuck:
            self._tear_subgroups()

    def _tear_subgroups(self) -> None:
        """A GPU need not, so the kernel is stuck either way. This only tells whether that would have freed it."""
        lanes, stuck = np.arange(self._part.grid.lane_count), self._stuck(*self._ready)
        torn = [each for each in tuple(self._ready) if each.loop and self._let_others_pass(each, lanes)]
        if self._torn or not torn:
            raise StuckError(stuck)
        self._torn, self._part.is_divided = {each: (each.active.count, self._stuck(each)) for each in torn}, True

    def _stuck(self, *threads: Thread) -> Stuck:
        thread, grid = next(thread for thread in threads if thread.loop), self._part.grid
        assert thread.loop
        lane, place = int(thread.active.lanes[0]), self._part.dispatch.kernel.module.source.place(thread.loop.start)
        return Stuck(grid.invocation_in(lane), int(grid.copy[lane]), places=(place,))
