"""Follows doubtful words through copies and later passes, to see whether they reach the program or a picture."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.replay.host.evidence import Fault
from gpureport.replay.host.ledger import Made, Origin, end_of
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.trials import Difference, Trial
from gpureport.wgsl.semantics.tree import Variable

_MOST_WORDS = 1 << 16  # of one trail. Its first words stand for the rest.
_MOST_TRAILS, _MOST_BUFFERS = 4, 64  # in one buffer, and with any
_MOST_PASSES = 6  # what has changed the results of so many in a row counts as having arrived
_TRIALS_OF_A_PAIR = 4

Verdict = tuple[Fault, Mapping[str, Difference]]  # with what it changes
Judge = Callable[[Run, Variable, Array, Trial], Verdict | None]  # of a pass that binds these words of a trail


class Trail(Struct, frozen=True, eq=False):
    key: Hashable  # of its fault
    born: int = 0  # in the dispatch of this number
    words: Array = np.zeros(0, np.int64)  # their numbers in the buffer, in order
    values: Array = np.zeros(0, np.uint32)  # that they might hold instead
    fault: Fault | None = None  # if they arrive as they are
    judge: Judge | None = None  # or else the fault goes on to whatever they change
    passes: int = 0

    def within(self, window: Window) -> slice:
        first, end = np.searchsorted(self.words, (window.offset // 4, -(-end_of(window) // 4))).tolist()
        return slice(first, end)


class Following(Rule):
    """A rule that starts trails."""

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._trails: dict[str, list[Trail]] = {}

    def start(self, window: Window, trail: Trail) -> None:
        """Its words are counted from the start of this window."""
        moved = replace(
            trail, words=trail.words[:_MOST_WORDS] + window.offset // 4, values=trail.values[:_MOST_WORDS].copy()
        )
        self._trails[window.buffer] = [*self._trails.pop(window.buffer, [])[1 - _MOST_TRAILS :], moved]
        trim(self._trails, _MOST_BUFFERS)

    def spread(self, run: Run, trail: Trail, differences: Mapping[str, Difference]) -> None:
        """The trail goes on in what this dispatch writes."""
        for name, each in differences.items():
            if name not in run.spans or trail.passes >= _MOST_PASSES:  # a texture is taken to be shown
                self._arrive(trail, None)
            else:
                self.start(run.window(name), replace(trail, born=run.step.number, words=each.words, values=each.values))

    def _in(self, window: Window) -> Iterable[tuple[Trail, slice]]:
        parts = ((each, each.within(window)) for each in self._trails.get(window.buffer, ()))
        return [(each, part) for each, part in parts if part.start < part.stop and not self.is_settled(each.key)]

    def is_settled(self, key: Hashable) -> bool:
        return key in self.found

    def passing(self, trail: Trail, trial: Trial, changes: Mapping[str, Array]) -> None:
        """A later pass reads the trail, and these are the other values for it."""

    def dispatched(self, run: Run) -> None:
        for variable in run.facts.read if self._trails else ():
            for trail, part in self._in(run.window(variable.name)):
                if trail.judge and not _takes_result(run, variable, trail.born):
                    continue
                then = partial(self._try, run, variable, trail, part)
                self.trials.ask(self, (trail.key, run.facts.kernel), _TRIALS_OF_A_PAIR, run.step, then)

    def _try(self, run: Run, variable: Variable, trail: Trail, part: slice, trial: Trial) -> None:
        words = trail.words[part] - run.window(variable.name).offset // 4
        if words[-1] >= len(trial.contents[variable.name]) // 4:
            return
        if not trail.judge:
            changes = trial.with_words(variable, words, trail.values[part])
            self.passing(trail, trial, changes)
            self.spread(run, replace(trail, passes=trail.passes + 1), trial.differences(changes) or {})
        elif verdict := trail.judge(run, variable, words, trial):
            self.spread(run, replace(trail, fault=verdict[0], judge=None), verdict[1])

    def writing(self, window: Window, origin: Origin | None) -> None:
        for trail, part in self._in(window) if window.buffer in self._trails else ():
            is_kept = np.ones(len(trail.words), np.bool_)
            is_kept[part] = False
            if isinstance(origin, Made) and (
                origin.step.number == trail.born or not self._covers(origin, trail, is_kept)
            ):
                continue
            own = self._trails[window.buffer]
            rest = replace(trail, words=trail.words[is_kept], values=trail.values[is_kept])
            own[own.index(trail) : own.index(trail) + 1] = [rest] if len(rest.words) else []

    def _covers(self, made: Made, trail: Trail, is_kept: Array) -> bool:
        """Keeps the words that lie in the holes of its footprint. Returns whether it writes any."""
        if made.footprint and made.footprint.flags is not None:
            part = trail.within(made.extent)
            is_kept[part] = ~made.footprint.flags[trail.words[part] - made.extent.offset // 4]
        return not is_kept.all()

    def copying(self, source: Window, target: Window) -> None:
        for trail, part in self._in(source):
            self.start(target, replace(trail, words=trail.words[part] - source.offset // 4, values=trail.values[part]))

    def drawn(self, window: Window) -> None:
        self.read(window, None)

    def read(self, window: Window, site: int | None) -> None:
        for trail, _ in self._in(window):
            self._arrive(trail, site)

    def _arrive(self, trail: Trail, site: int | None) -> None:
        if trail.fault and not self.is_settled(trail.key):
            # Only a readback shows that the program takes those very words.
            is_harm = trail.fault.is_harm and site is not None
            self.found[trail.key] = replace(trail.fault, read_at=site, is_harm=is_harm)


def _takes_result(run: Run, variable: Variable, number: int) -> bool:
    """Whether its input starts with what that dispatch wrote, and not with a later tensor."""
    first = next(iter(run.origins([variable])), None)
    return variable in run.facts.inputs and isinstance(first, Made) and first.step.number == number
