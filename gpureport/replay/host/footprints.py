"""Which words a dispatch writes. One trial tells that for all that have the same kernel, sizes and deciding params."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from gpureport.engines.interface import Window
from gpureport.replay.host.ledger import Footprint, flagged_range
from gpureport.replay.host.rule import Rule, Run, Shared
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.semantics.tree import Variable

_SORTS_OF_A_KERNEL = 32  # each costs a trial; later ones count as writing their whole binding


class Footprints(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        # Of the latest dispatch. What is not known of it yet may be once its trials have run.
        self.setting: Hashable = None
        self.latest: dict[Variable, Footprint] = {}
        self._known: dict[Hashable, dict[Variable, Footprint]] = {}  # the budget of trials keeps it small

    def dispatched(self, run: Run) -> None:
        facts, dispatch, groups = run.facts, run.bound.dispatch, run.step.record.groups
        sizes = *(each.size for each in dispatch.windows.values()), *(e.extent for e in dispatch.textures.values())
        self.setting = facts.kernel, sizes, self.params(run, facts.guarding)
        self.latest = self._known.get(key := (self.setting, groups), {})
        if not facts.regular or self.latest:
            return
        if self.trials.is_spent(self, facts.kernel, _SORTS_OF_A_KERNEL):
            self.trials.note_untried(run.step)
        else:
            self.trials.ask(self, facts.kernel, _SORTS_OF_A_KERNEL, run.step, partial(self._measure, key))

    def _measure(self, key: Hashable, trial: Trial) -> None:
        if not (plain := trial.plain):
            return
        for variable in (each for each in trial.facts.regular if each.name in plain.stored):
            flags = plain.stored[variable.name]
            first, end = flagged_range(flags)
            self.latest[variable] = Footprint(first, end, None if np.all(flags[first:end]) else flags[first:end].copy())
        if trial.step.record.groups:  # indirect counts may differ the next time
            self._known[key] = self.latest

    def of(self, run: Run, variable: Variable) -> tuple[Window, Footprint | None]:
        """From the latest dispatch's first word to its last. One that writes nothing still leaves a result."""
        window, footprint = run.window(variable.name), self.latest.get(variable)
        if not (footprint and footprint.end):
            return window, footprint
        return Window(
            window.buffer, window.offset + 4 * footprint.first, 4 * (footprint.end - footprint.first)
        ), footprint
