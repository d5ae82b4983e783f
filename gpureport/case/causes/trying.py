"""Runs edits side by side, each on its own set of buffers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from gpureport.case.causes.edits import Change, Edit, Given, When
from gpureport.case.causes.subjects import Subject
from gpureport.engines.interface import Buffers
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import OverBudgetError, StuckError
from gpureport.engines.simulator.machine import LANES_PER_STEP, Slice, Thread
from gpureport.engines.simulator.memory import Address, footprint_of, gather
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.values import Lanes, Value

_BATCH_LANES, _BATCH_BYTES = 1 << 14, 32 << 20
_STEPS_PER_CHANGE = 3
_SPARE_PASSES, _PASSES_IF_UNSEEN = 8, 32
_SLOWDOWN = 2  # of a batch, whose edits take other branches and more passes


class _SideBySide(Watcher):
    watches_terms = True

    def __init__(self, edits: Sequence[Edit], most_passes: Counter[tree.Loop], spare_passes: int) -> None:
        self._edits, self._most_passes, self._spare_passes = edits, most_passes, spare_passes
        self._passes: Counter[tree.Loop] = Counter()
        self._operands: dict[tree.Term, Sequence[Lanes]] = {}
        self.ran_away: set[int] = set()

    def started(self, part: Slice) -> None:
        copies, starts = np.unique(part.grid.copy, return_index=True)
        ends = [*starts[1:].tolist(), part.grid.lane_count]
        self._at: dict[When, defaultdict[tree.Term, list[tuple[Change, slice, dict[str, Lanes]]]]]
        self._at = {when: defaultdict(list) for when in When}
        for copy, start, end in zip(copies.tolist(), starts.tolist(), ends, strict=True):
            edit = self._edits[copy]
            for site, change in ((edit.site, edit.change), *edit.more):
                self._at[edit.when][site].append((change, slice(start, end), {}))
        self._evaluated, self._computed = self._at[When.EVALUATED], self._at[When.COMPUTED]

    def _changed(self, thread: Thread, when: When, site: tree.Term, value: Lanes) -> Lanes:
        changed = np.empty((*value.shape[:-1], thread.part.grid.lane_count), value.dtype)
        changed[...] = value
        for change, lanes, memory in (own := self._at[when][site]):
            changed[..., lanes] = change(Given(thread, lanes, changed[..., lanes], self._operands, memory))
        thread.part.budget.steps += _STEPS_PER_CHANGE * len(own)
        return changed

    def evaluated(self, thread: Thread, term: tree.Term, value: Value) -> Value:
        return self._changed(thread, When.EVALUATED, term, value) if term in self._evaluated else value

    def computed(self, thread: Thread, term: tree.Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        self._operands[term] = operands
        return self._changed(thread, When.COMPUTED, term, value) if term in self._computed else value

    def storing(self, thread: Thread, reference: tree.Term, address: Address, value: Value) -> Value:
        if reference not in self._at[When.STORED]:
            return value
        self._operands[reference] = [gather(address.memory, footprint_of(tree.stored_type(reference)), address.start)]
        return self._changed(thread, When.STORED, reference, value)

    def executed(self, thread: Thread, statement: tree.Statement) -> None:
        if isinstance(statement, tree.Loop):
            self._passes[statement] = 0

    def looped(self, thread: Thread, loop: tree.Loop) -> None:
        self._passes[loop] += 1
        if self._passes[loop] > 2 * self._most_passes.get(loop, _PASSES_IF_UNSEEN) + self._spare_passes:
            part = thread.part
            self.ran_away.update(part.grid.copy[thread.active.lanes].tolist())
            part.stalled = np.isin(part.grid.copy, list(self.ran_away))


def results_of(
    subject: Subject,
    edits: Sequence[Edit],
    keep: float = 0,
    starts: Sequence[Buffers] = (),
    spare_passes: int = _SPARE_PASSES,
) -> Iterator[tuple[Edit, Buffers | None]]:
    """In order, for as many as leave `keep` of the effort's steps. There is no result where a loop ran away."""
    waiting = list(zip(edits, starts or [subject.trial.contents] * len(edits), strict=True))
    most = max(1, min(_BATCH_LANES // max(1, subject.lanes), _BATCH_BYTES // max(1, subject.size_bytes)))
    size = max(1, most // 8)  # the likeliest come first, and a small batch shows what the others will cost
    while batch := waiting[: min(size, affordable(subject, subject.effort.left - keep))]:
        own, left = [edit for edit, _ in batch], subject.effort.left
        watcher = _SideBySide(own, subject.census.most_passes, spare_passes)
        try:
            results = subject.simulate([watcher], [start for _, start in batch], keep)
        except StuckError as error:
            yield waiting.pop(error.halt.copy)[0], None
            continue
        except OverBudgetError:
            return
        del waiting[: len(batch)]
        for_a_lane = (left - subject.effort.left) / (1 + len(batch) * subject.lanes / LANES_PER_STEP)
        subject.steps_for_a_lane, size = (subject.steps_for_a_lane + for_a_lane / _SLOWDOWN) / 2, min(2 * size, most)
        yield from ((edit, None if at in watcher.ran_away else results[at]) for at, edit in enumerate(own))


def affordable(subject: Subject, steps: float) -> int:
    """About how many edits so many steps can run."""
    lanes = (steps / (_SLOWDOWN * max(1, subject.steps_for_a_lane)) - 1) * LANES_PER_STEP
    return max(0, int(lanes // max(1, subject.lanes)))
