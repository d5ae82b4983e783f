"""What an experiment simulates: the whole of some trials, or a sample of one dispatch's workgroups."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product

import numpy as np
from msgspec import Struct

from gpureport.case.context import Context, Purpose
from gpureport.case.runs import Run
from gpureport.case.sanitizer.instrumenting import WORKGROUP_NUMBER
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import Buffers, Command, Copy, Dispatch, Groups, Job, Window, buffers_in
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError, MayRunAway, OverBudget, OverBudgetError
from gpureport.engines.simulator.simulation import Conditions
from gpureport.errors import UserError
from gpureport.numerics.dtypes import Array
from gpureport.plan.nondeterminism import decides_length_of
from gpureport.records import replace
from gpureport.wgsl.analysis.sharing import is_plain_store
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Rewrite, added_buffer, rewritten, unshadowed

_DONE = "gpureport_done"


class Work:
    """Trials that share an arrangement, side by side."""

    is_whole = True

    def __init__(self, context: Context, purpose: Purpose, runs: Sequence[Run], stale: Mapping[str, Array]) -> None:
        """`stale` flags the bytes that hold no data when it starts."""
        self.context, self.purpose, self.runs, self.stale = context, purpose, runs, stale

    def simulate(
        self, watchers: Sequence[Watcher], conditions: Conditions, max_steps: int | None = None
    ) -> list[Buffers]:
        """For each run. Raises HaltError."""
        return self.context.simulate([run.job for run in self.runs], watchers, self.purpose, conditions, max_steps)

    def finished(self, results: list[Buffers], usual: Sequence[Buffers] = ()) -> list[Buffers]:
        """What each run leaves in the end, given what its simulation left, and would as it is. Raises HaltError."""
        return results

    def may_patch(self, results: list[Buffers], usual: Sequence[Buffers]) -> bool:
        """Whether what it changed can stand in the finished result as it is, as if it had run last."""
        return False


class Pass(Struct, frozen=True):
    """One dispatch of a job."""

    dispatch: Dispatch
    groups: Groups
    contents: Mapping[str, Array]  # as the earlier commands left them
    later: Sequence[Command]

    @property
    def count(self) -> int:
        return math.prod(self.groups)

    def finished(self, context: Context, buffers: Buffers, usual: Buffers, first: Sequence[Command] = ()) -> Buffers:
        """What the later commands make of these buffers, which it left in place of the `usual`. Raises HaltError."""
        if decides_length_of(self.later, spoiled := _changed(buffers, usual)):  # a driver might never come back
            raise HaltError(MayRunAway(tuple(spoiled)))
        contents = {**self.contents, **buffers}
        if commands := [*first, *self.later]:
            context.budget.spend_a_finish()
            try:
                contents |= context.execute_aside(Job(contents, commands))
            except UserError:  # there may be no binding to spare
                raise OverBudgetError(OverBudget("rewrite")) from None
        return contents


class Sample(Work):
    """Its workgroups run first, which WGSL allows. The others and the later commands then run on the adapter."""

    is_whole = False

    def __init__(
        self, context: Context, run: Run, stale: Mapping[str, Array], pass_: Pass, workgroups: Iterable[int]
    ) -> None:
        super().__init__(context, Purpose.SAMPLING, [run], stale)
        self._pass, self._workgroups = pass_, sorted(workgroups)

    def simulate(
        self, watchers: Sequence[Watcher], conditions: Conditions, max_steps: int | None = None
    ) -> list[Buffers]:
        job = Job(self._pass.contents, [self._pass.dispatch])
        return self.context.simulate([job], watchers, self.purpose, conditions, max_steps, self._workgroups)

    def may_patch(self, results: list[Buffers], usual: Sequence[Buffers]) -> bool:
        dispatch, used_later = self._pass.dispatch, buffers_in(self._pass.later)
        writes = (each for each in dispatch.kernel.accesses(*dispatch.kernel.resources) if each.writes)
        updated = {dispatch.buffers[each.variable.name] for each in writes if not is_plain_store(each)}
        return not any(name in used_later or name in updated for name in _changed(results[0], usual[0]))

    def finished(self, results: list[Buffers], usual: Sequence[Buffers] = ()) -> list[Buffers]:
        dispatch, is_done = self._pass.dispatch, np.zeros(self._pass.count + 1, np.uint32)
        is_done[self._workgroups] = 1
        others = replace(dispatch, kernel=_skipping(dispatch.kernel), buffers={**dispatch.buffers, _DONE: _DONE})
        buffers = results[0] | {_DONE: is_done.view(np.uint8)}
        final = self._pass.finished(self.context, buffers, usual[0] if usual else {}, [others])
        return [{name: final[name] for name in self.runs[0].trial.arrangement.written}]


def _changed(buffers: Buffers, usual: Buffers) -> list[str]:
    return [name for name in usual if not np.array_equal(usual[name], buffers[name])]


@lru_cache(256)
def _skipping(kernel: Kernel) -> Kernel:
    number = f"({WORKGROUP_NUMBER})"
    before = f"if {number} < arrayLength(&{_DONE}) && {_DONE}[{number}] != 0u {{ return; }}"
    return rewritten(plain := unshadowed(kernel), Rewrite((), added_buffer(plain, _DONE, "read", "array<u32>"), before))


def chosen_workgroups(groups: Groups, most: int, seed: int) -> list[int]:
    """The first and the last, the middle, the corners and edges, each with its neighbours, and then seeded pairs."""
    count = math.prod(groups)
    if most >= count:
        return list(range(count))
    chosen: dict[int, None] = {}
    for number in _telling_workgroups(groups, seed):
        chosen[number] = None
        if len(chosen) == most:
            break
    return list(chosen)


def _telling_workgroups(groups: Groups, seed: int) -> Iterator[int]:
    last, middle = np.array(groups) - 1, np.array(groups) // 2
    marks = np.array([0 * last, last, middle, *product(*zip(0 * last, last, middle, strict=True))])
    steps = np.array([[0, 0, 0], *np.eye(3, dtype=int), *-np.eye(3, dtype=int)])
    for points in (marks[:2], *(marks[:3] + step for step in steps), *(marks + step for step in steps)):
        yield from np.ravel_multi_index(np.clip(points, 0, last).T[::-1], groups[::-1]).tolist()
    rng, count = np.random.default_rng(seed), math.prod(groups)
    while True:
        yield from ((rng.integers(count, size=(256, 1)) + np.arange(2)) % count).ravel().tolist()


def stale_bytes(trial: Trial) -> dict[str, Array]:
    """Flags for those that hold no data at first, in the buffers that anything reads."""
    arrangement, flags = trial.arrangement, dict[str, Array]()
    read = {buffer for command in arrangement.commands for buffer in _read_by(command)}
    for name, tensor in (arrangement.scratch | arrangement.outputs).items():
        if name not in trial.inputs and tensor.buffer in read:
            marks = tensor.bytes_of(np.array(True), arrangement.sizes[tensor.buffer])
            flags[tensor.buffer] = flags[tensor.buffer] | marks if tensor.buffer in flags else marks
    for tensor in arrangement.inputs.values():
        if tensor.buffer in flags:
            flags[tensor.buffer] &= ~tensor.bytes_of(np.array(True), arrangement.sizes[tensor.buffer])
    return flags


def _read_by(command: Command) -> Iterator[str]:
    if isinstance(command, Copy):
        yield command.source.buffer
    elif isinstance(command, Dispatch):
        kernel = command.kernel
        yield from (command.buffers[each.variable.name] for each in kernel.accesses(*kernel.resources) if each.reads)
        yield from [command.groups.buffer] if isinstance(command.groups, Window) else []
