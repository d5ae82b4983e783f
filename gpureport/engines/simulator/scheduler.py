"""Runs a slice to its end. Lanes stay in lockstep until some wait for others, and only then are they parted."""

from collections import Counter, deque

import numpy as np

from gpureport.engines.simulator.halts import StuckError
from gpureport.engines.simulator.machine import Pause, Thread
from gpureport.wgsl.values import Lanes

_PATIENCE = 64  # rounds of polling with no change to shared memory, after which subgroups go their own ways


def run_to_end(thread: Thread, cut: int, is_reversed: bool) -> None:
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
    def __init__(self, threads: list[Thread]) -> None:
        self._part = threads[0].part
        self._workgroups_of = self._part.grid.workgroups_of
        self._ready = deque(threads)
        self._at_barriers: list[Thread] = []
        self._fruitless_rounds: Counter[int] = Counter()  # by the count of shared changes at the time

    def run(self) -> None:
        idle: list[Pause] = []  # the latest turns, for as long as none has got anywhere
        while self._ready:
            thread, changes = self._ready.popleft(), self._part.shared_changes
            pause = thread.advance()
            if pause is Pause.ENDLESS:
                raise self._stuck(thread)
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
        # A loop that only polls may yet end by itself, and its subgroup has to be whole then.
        for groups in (grid.subgroup, np.arange(grid.lane_count)) if is_stuck else (grid.subgroup,):
            if any(self._let_others_pass(thread, groups) for thread in tuple(self._ready)):
                self._part.is_divided = True
                return
        if is_stuck:
            raise self._stuck(*self._ready)

    def _stuck(self, *threads: Thread) -> StuckError:
        thread, grid = next(thread for thread in threads if thread.loop), self._part.grid
        assert thread.loop
        lane, place = int(thread.active.lanes[0]), self._part.dispatch.kernel.module.source.place(thread.loop.start)
        return StuckError(grid.describe(lane), int(grid.copy[lane]), (place.with_role("stuck here"),))
