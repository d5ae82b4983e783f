"""Runs variants of a dispatch beside the replay, within a budget."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from gpureport.case.sanitizer.instrumenting import BUFFER, Record, Use
from gpureport.engines.interface import Buffers, Groups, Job
from gpureport.errors import ShaderError
from gpureport.numerics.dtypes import Array
from gpureport.recording.steps import Dispatched
from gpureport.records import replace
from gpureport.replay.binding import Bound
from gpureport.replay.host.evidence import Stray
from gpureport.replay.host.shaders import facts_of
from gpureport.replay.marking import COUNTS, LOOPS_CUT, marked
from gpureport.replay.replayer import Replayer

_MOST_JOB_BYTES = 64 << 20
_BYTES_OF_A_RULE, _LEAST_COST_BYTES = 512 << 20, 1 << 20


class Result(Struct, frozen=True):
    buffers: Buffers
    strays: frozenset[Stray]


class Trial:
    """One dispatch on copies of what it bound. No two of its variables share bytes, so buffers go by their names."""

    def __init__(self, replayer: Replayer, step: Dispatched, job: Job) -> None:
        self._replayer, self._job, self.step = replayer, job, step
        (self._dispatch,) = job.dispatches
        self.contents, self.facts = job.contents, facts_of(self._dispatch.kernel)
        self.is_whole = True  # every run so far gave a result

    def run(self, changes: Mapping[str, Array] | None = None, groups: Groups | None = None) -> Result | None:
        """None if there is no telling."""
        result = self._run(changes or {}, groups)
        self.is_whole &= result is not None
        return result

    def _run(self, changes: Mapping[str, Array], groups: Groups | None) -> Result | None:
        kernel, facts = self.facts.kernel, self.facts
        try:
            made = marked(kernel, bool(self._replayer.engine.most_loop_passes()))
        except ShaderError:
            return None
        sites, first = made.base.sites, len(made.base.settings)
        table = np.zeros(4 * (first + len(sites) * len(Record) + made.words), np.uint8)
        dispatch = replace(self._dispatch, kernel=made.kernel, buffers={**self._dispatch.buffers, BUFFER: BUFFER})
        job = replace(
            self._job,
            contents={**self.contents, **changes, BUFFER: table},
            commands=[replace(dispatch, groups=groups) if groups else dispatch],
        )
        # Data or workgroups that the program never had could make a loop endless.
        may_hang = any(each.name in changes and facts.steers_loops(each) for each in facts.read)
        may_hang |= bool(groups) and any(map(facts.steers_loops, set(facts.read) & set(facts.written)))
        buffers = self._replayer.try_out(self.step, job, may_hang)
        if not buffers:
            return None
        words = buffers.pop(BUFFER).view(np.uint32)
        if words[len(words) - made.words + COUNTS + made.params] >> LOOPS_CUT & 1:
            return None
        rows = words[first:][: len(sites) * len(Record)].reshape(-1, len(Record))
        strayed = (site for site, row in zip(sites, rows, strict=True) if row.any())
        source = kernel.module.source
        strays = (
            Stray(source.place(e.term.start), e.use is Use.WRITE) for e in strayed if e.use in (Use.READ, Use.WRITE)
        )
        return Result(buffers, frozenset(strays))

    @cached_property
    def plain(self) -> Result | None:
        return self.run()

    def changed_words(self, changes: Mapping[str, Array]) -> int | None:
        """How much of the result those change. None if there is no telling."""
        plain, other = self.plain, self.run(changes)
        if not (plain and other):
            return None
        count = 0
        for name, result in plain.buffers.items():
            ours, theirs = words_of(result), words_of(other.buffers[name])
            before = words_of(self.contents[name])
            is_written = (ours != before) | (theirs != words_of(changes.get(name, self.contents[name])))
            count += int((is_written & (ours != theirs)).sum())
        if count and self.facts.kernel.calls("atomicAdd", "atomicSub", "atomicExchange", "atomicCompareExchangeWeak"):
            # The order of atomics may shuffle a result, so that has to differ in more than its order.
            pairs = ((words_of(plain.buffers[name]), words_of(other.buffers[name])) for name in plain.buffers)
            if all(np.array_equal(np.sort(ours), np.sort(theirs)) for ours, theirs in pairs):
                return 0
        return count

    def strays_mended_by(self, changes: Mapping[str, Array]) -> tuple[Stray, ...]:
        if not ((plain := self.plain) and plain.strays and (mended := self.run(changes))):
            return ()
        return tuple(sorted(plain.strays - mended.strays, key=lambda each: (not each.is_write, each.place.line)))


def words_of(content: Array) -> Array:
    return content[: len(content) & ~3].view(np.uint32)


class Trials:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        self._counts, self._spent = Counter[Hashable](), Counter[str]()
        self._waiting: list[tuple[Callable[[Trial], None], Trial]] = []
        self.untried, self._last_untried = 0, -1  # the dispatches that a rule wanted to try, and could not

    def ask(self, rule: object, sort: Hashable, most: int, step: Dispatched, then: Callable[[Trial], None]) -> bool:
        """Whether there will be one. It waits for the dispatch itself, so that a hang of that is told as such."""
        replayer, key = self._replayer, (name := type(rule).__name__, sort)
        if self._counts[key] >= most or not isinstance(bound := replayer.bound(step), Bound):
            return False
        if replayer.is_doubtful(step) or bound.kernel in replayer.mishaps:
            return False
        size = sum(each.size or 0 for each in bound.dispatch.windows.values())
        size += sum(view.texture.starts[-1] * view.texture.stride for view in bound.dispatch.textures.values())
        if size > _MOST_JOB_BYTES or self._spent[name] + size > _BYTES_OF_A_RULE:
            self._note_untried(step)
            return False
        self._counts[key] += 1
        self._spent[name] += max(size, _LEAST_COST_BYTES)
        if self._waiting:
            trial = self._waiting[0][1]
        elif (job := replayer.job_before(step)) and not job.dispatches[0].windows:
            trial = Trial(replayer, step, job)
        else:
            self._note_untried(step)
            return False
        self._waiting.append((then, trial))
        return True

    def run_waiting(self) -> None:
        while self._waiting:
            then, trial = self._waiting.pop(0)
            then(trial)
            if not trial.is_whole:
                self._note_untried(trial.step)

    def _note_untried(self, step: Dispatched) -> None:
        self.untried += step.number != self._last_untried
        self._last_untried = step.number
