"""Too few workgroups to reach the end of an input, where the output cannot show that: in a reduction or a scatter."""

import math
from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np

from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS
from gpureport.numerics.dtypes import Array
from gpureport.replay.host.coverage import RATIOS
from gpureport.replay.host.evidence import Fault, TooFewGroups
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.shaders import elements, rows_of
from gpureport.replay.host.trials import Trial, words_of
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

_SORTS_OF_A_KERNEL = 4  # each costs several trials; a sort is one set of sizes and counts
_SHARES = (16, 8, 4, 2, 1)  # elements of one invocation


class Remainders(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        # The one sort of dispatch from each input to an output, or by a kernel. None for several, as with slices.
        self._ways: dict[Hashable, Hashable] = {}
        self._short: list[tuple[list[Hashable], Kernel, TooFewGroups]] = []

    def dispatched(self, run: Run) -> None:
        facts, groups = run.facts, run.step.record.groups
        for variable in facts.data if facts.written and facts.tells_workgroups_apart else ():
            window = run.window(variable.name)
            keys: list[Hashable] = [
                (window.buffer, facts.kernel),
                (window.buffer, run.window(facts.written[0].name).buffer),
            ]
            sort, is_new = (facts.kernel, window, self.params(run, facts.indexing)), keys[1] not in self._ways
            for key in keys:
                self._ways[key] = sort if self._ways.get(key, sort) == sort else None
                trim(self._ways)
            length = (is_new and run.tensor_length(variable)) or 0
            if length > (groups[0] * facts.kernel.invocations if groups else 0) and (groups or (1, 1, 1))[1:] == (1, 1):
                self.trials.ask(
                    self, variable, _SORTS_OF_A_KERNEL, run.step, partial(self._try, keys, variable, length)
                )

    def _try(self, keys: list[Hashable], variable: Variable, length: int, trial: Trial) -> None:
        facts, given, size = trial.facts, trial.groups[0], trial.facts.kernel.invocations
        if not (count := _guarded_count(trial, variable, length)) or trial.groups[1:] != (1, 1) or not trial.plain:
            return
        outputs = (trial.plain.stored.get(each.name) for each in facts.written if each not in facts.scattered)
        if any(each is not None and 2 * each.sum() > given * size for each in outputs):
            return  # one element for each invocation, so the output shows it
        variants = list(trial.variants_of_element(variable, count - 1))
        if any(trial.changed_words(each) != 0 for each in variants):
            return
        for needed in (math.ceil(count / (size * share)) for share in _SHARES):
            is_rounded_down = needed == given + 1 and count % size != 0
            is_suspect = is_rounded_down or any(given == math.ceil(needed / ratio) for ratio in RATIOS)
            if is_suspect and given < needed <= MAX_GROUPS_ON_AN_AXIS and _counts_with(trial, needed, variants):
                fault = TooFewGroups(
                    site=trial.step.record.site,
                    step=trial.step,
                    variable=variable.name,
                    axis=0,
                    given=given,
                    needed=needed,
                    size=size,
                    is_rounded_down=is_rounded_down,
                )
                self._short.append((keys, facts.kernel, fault))
                return

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        for keys, kernel, fault in self._short if is_whole else ():
            if kernel in self.ledger.heard and all(map(self._ways.get, keys)):
                yield fault


def _guarded_count(trial: Trial, variable: Variable, length: int) -> int | None:
    """How many elements the kernel stands ready for, if that is more than one for each invocation."""
    facts, invocations = trial.facts, trial.groups[0] * trial.facts.kernel.invocations
    if asked := [each for each in trial.counts if invocations < each <= length]:
        return max(asked)
    rows = rows_of(variable, trial.contents[variable.name])
    is_full = length == len(rows) and rows[-8:].any() and trial.step.record.groups
    is_guarded = facts.measures(variable) or length in facts.kernel.integer_constants
    return length if is_full and is_guarded and invocations < length else None


def _counts_with(trial: Trial, groups: int, variants: list[dict[str, Array]]) -> bool:
    """Whether that many workgroups would notice one of these. Partial results may have no room for theirs."""
    facts, roomy = trial.facts, {}
    for each in (each for each in facts.regular if not facts.measures(each)):
        content = trial.contents[each.name]
        if (array := elements(each.type, len(content))) and array[2] < groups:
            roomy[each.name] = np.pad(content, (0, (groups - array[2]) * array[1]))
    results = [trial.run(roomy | each, (groups, 1, 1)) for each in ({}, *variants)]
    if not all(results):
        return False
    in_order = np.sort if facts.counters else np.asarray  # the order of atomics may shuffle a result
    plain, *others = ([in_order(words_of(e)) for e in each.buffers.values()] for each in results if each)
    return any(not all(map(np.array_equal, plain, each)) for each in others)
