"""A missing clear: a kernel that only adds goes on from a result that has been used.

A running total does the same, so there has to be a sign that each result was meant to start from zero.
"""

import re
from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.replay.host.evidence import NoClear
from gpureport.replay.host.ledger import Blank, Cleared, Made, Origin, Upload
from gpureport.replay.host.rule import Run, Shared, trim
from gpureport.replay.host.shaders import Facts, facts_of, words_in
from gpureport.replay.host.trails import Following, Trail
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import ArrayType

# What is worked out afresh from each state, and what is kept over all of them.
_OF_A_STEP = re.compile(r"\b(forces?|acc|accel\w*|grad\w*|densit\w+|cells?|grid|bins?|buckets?|counts?|hist\w*)\b")
_OF_A_TOTAL = re.compile(
    r"\b(totals?|accum\w*|cumul\w*|running|heat\w*|trails?|visits?|stats|seeds?|rng|rand\w*|pcg)\b"
)
_OF_A_PICTURE = re.compile(r"\b(pixels?|image|img|lum|luma|luminance)\b")
_OF_TIME = re.compile(r"\b(dt|delta|time|timestep)\b")
_MOST_COMPARED_BYTES = 1 << 16


class _Sum(Struct):
    """Dispatches that add to the same bytes, with nothing else writing those in between."""

    inputs: Hashable
    is_from_zero: bool
    times: int = 1
    steps: int = 0  # that had a later state to work on, after the result had been used


class Clears(Following):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._sums: dict[tuple[Variable, Window], _Sum] = {}
        self._suspects: dict[Hashable, NoClear] = {}

    def dispatched(self, run: Run) -> None:
        super().dispatched(run)
        for variable in run.facts.adders:
            self._add(run, variable)

    def _add(self, run: Run, variable: Variable) -> None:
        facts, window, origins = run.facts, run.window(variable.name), run.origins([variable])
        last, key = origins[0] if origins else None, (variable, window)
        fault = NoClear(site=run.step.record.site, step=run.step, variable=variable.name)
        if not (isinstance(last, Made) and last.kernel is facts.kernel and (total := self._sums.get(key))):
            self._sums[key] = _Sum(self._inputs(run), self._is_zero(last))
            trim(self._sums)
            if self._is_cleared_in_elements(run, variable):
                self.found.setdefault(variable, replace(fault, site=origins[0].site, is_in_part=True))
            return
        total.times += 1
        if total.is_from_zero and variable not in self.found:
            earlier, total.inputs = total.inputs, self._inputs(run)
            is_same = earlier == total.inputs and facts.data and not facts.kernel.textures
            total.steps += last.is_used and _is_of_a_later_state(run, variable, last)
            if (is_same and last.is_read_back and _is_function(facts, variable)) or total.steps > 1:
                self.found[variable] = fault
        # Counts that say where things go run past the end sooner or later.
        is_due = total.times <= 4 or total.times.bit_count() == 1
        is_heard = facts.kernel in self.ledger.heard and (last.is_used or last.step.frame != run.step.frame)
        if variable in facts.atomic and is_due and is_heard and not self.is_settled(variable):
            self.trials.ask(self, variable, 16, run.step, partial(self._try_cleared, run, variable, fault))

    def _inputs(self, run: Run) -> Hashable:
        """Equal bytes have one number in a recording, so the same upload again is the same input."""
        spans = (span for each in run.facts.inputs for span in run.spans[each.name])
        sources = (
            (e.origin.record.data if isinstance(e.origin, Upload) else e.origin, e.start - e.base) for e in spans
        )
        sizes = (run.window(each.name).size for each in run.facts.inputs)
        return *sources, *sizes, run.step.record.groups, run.step.record.immediates

    def _is_zero(self, origin: Origin | None) -> bool:
        if isinstance(origin, Upload):
            return not any(self.recording.data(origin.record.data, 0, _MOST_COMPARED_BYTES))
        if isinstance(origin, Made):  # by a kernel that has nothing to go by
            return not facts_of(origin.kernel).read
        return origin is None or isinstance(origin, Cleared | Blank)

    def _is_cleared_in_elements(self, run: Run, variable: Variable) -> bool:
        """A clear was given the array's length for its size, so the rest holds the last result."""
        spans, window = run.spans[variable.name], run.window(variable.name)
        if len(spans) != 2 or not isinstance(variable.type, ArrayType) or not isinstance(spans[0].origin, Cleared):
            return False
        rest = spans[1].origin
        is_result = isinstance(rest, Made) and rest.kernel is run.facts.kernel and rest.is_used
        return is_result and (spans[0].end - window.offset) * variable.type.stride == window.size

    def is_settled(self, key: Hashable) -> bool:
        return key in self.found and bool(self.found[key].strays)

    def _try_cleared(self, run: Run, variable: Variable, fault: NoClear, trial: Trial) -> None:
        cleared, trail = {variable.name: np.zeros_like(trial.contents[variable.name])}, Trail(variable)
        self._suspects[variable] = fault
        self.passing(trail, trial, cleared)
        self.spread(run, trail, trial.differences(cleared) or {})

    def passing(self, trail: Trail, trial: Trial, changes: Mapping[str, Array]) -> None:
        if strays := trial.strays_mended_by(changes):
            self.found[trail.key] = replace(self._suspects[trail.key], strays=strays, strays_in=trial.step)


def _is_function(facts: Facts, variable: Variable) -> bool:
    """Of its inputs alone. Positions also grow by the same velocities in each step, but one element from one."""
    is_alone = all(each in facts.adders or each not in facts.read for each in facts.written)
    return is_alone and (variable in facts.atomic or (facts.is_sum(variable) and not _OF_TIME.search(facts.words)))


def _is_of_a_later_state(run: Run, variable: Variable, last: Made) -> bool:
    """Whether it counts the same things again once a kernel has moved them, or another picture's pixels."""
    facts = run.facts
    if not _is_named_for_a_step(facts, variable):
        return False
    states = run.origins(each for each in facts.read if each is not variable and each.space == "storage")
    is_moved = any(isinstance(e, Made) and e.number >= last.number and e.lineage > 1 for e in states)
    is_picture = any(not each.writable for each in facts.kernel.textures) or _OF_A_PICTURE.search(facts.words)
    return is_moved or (variable in facts.atomic and bool(is_picture))


def _is_named_for_a_step(facts: Facts, variable: Variable) -> bool:
    """Samples that are drawn at random are meant to pile up."""
    functions = words_in(*(each.name for each in facts.kernel.functions))
    return bool(_OF_A_STEP.search(words_in(variable.name))) and not _OF_A_TOTAL.search(f"{facts.words} {functions}")
