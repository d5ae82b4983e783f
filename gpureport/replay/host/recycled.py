"""A kernel that counts on zeros, by adding or by storing only some elements, and is given another tensor's buffer.

A residual sum or an update of a state looks the same. So the older contents have to have been used, the kernel's
inputs must not stem from them, and there has to be a further sign.
"""

import re
from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np

from gpureport.numerics.dtypes import Array
from gpureport.plan.buffers import regions_of
from gpureport.recording import records
from gpureport.replay.host.evidence import Fault, Reused, Stale
from gpureport.replay.host.ledger import Blank, Cleared, Made, Origin, Upload, words_in_spans
from gpureport.replay.host.rule import Run, Shared
from gpureport.replay.host.shaders import words_in
from gpureport.replay.host.trails import Following, Trail
from gpureport.replay.host.trials import Difference, Trial, words_of
from gpureport.wgsl.semantics.tree import Variable

_OF_STATE = re.compile(r"\b(dt|delta|time|pos|positions?|vel|velocit\w+|state|bias|residual|lr|rate|particles?)\b")
_OF_A_POOL = re.compile(r"\b(pool|pooled|scratch|recycled)\b")
_TRIALS_OF_A_KERNEL = 8


class Recycled(Following):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._from_zeros: set[Variable] = set()  # those that have been given a new or a cleared buffer
        self._is_state: dict[Hashable, bool] = {}  # for each variable and buffer that has a trail

    def dispatched(self, run: Run) -> None:
        super().dispatched(run)
        facts = run.facts
        for variable in facts.written:
            is_sparing = variable in facts.conditional and variable not in (*facts.scattered, *facts.read)
            if not (is_sparing or variable in facts.adders):
                continue
            older = next(iter(run.origins([variable])), None)
            if older is None or isinstance(older, Cleared | Blank):
                self._from_zeros.add(variable)
            elif isinstance(older, Made) and older.kernel is facts.kernel:
                # What a kernel goes on with once that has been used is a state, whatever it started as.
                if older.is_used and (key := (variable, run.window(variable.name).buffer)) in self._is_state:
                    self._is_state[key] = True
            elif older.is_used and isinstance(older, Made | Upload):
                then = partial(self._look, run, variable, older)
                self.trials.ask(self, variable, _TRIALS_OF_A_KERNEL, run.step, then)

    def _look(self, run: Run, variable: Variable, older: Made | Upload, trial: Trial) -> None:
        window, content = run.window(variable.name), words_of(trial.contents[variable.name])
        is_old = words_in_spans(
            window, (each for each in run.spans[variable.name] if each.origin is older), is_exact=True
        )
        if not (plain := trial.plain) or not content[is_old].any():
            return
        stored = plain.stored.get(variable.name)
        is_other_type = older.is_other_type(variable) and _are_of_other_type(content[is_old], variable)
        is_other_length = (
            bool(variable in run.facts.regular and stored is not None and stored[0] and (stored != is_old).any())
            and older.is_read_back
        )
        if not is_other_type and _may_be_meant(run, older):
            return
        signs = is_other_type + is_other_length + self._hints(run, variable, older)
        if signs < (1 if isinstance(older, Made) else 2):  # an upload is more often a first value
            return
        if variable in run.facts.adders:
            found = trial.differences(trial.with_words(variable, np.flatnonzero(is_old), 0))
        elif stored is not None:
            is_inside = np.maximum.accumulate(stored) & np.maximum.accumulate(stored[::-1])[::-1]
            words = np.flatnonzero(is_old & is_inside & ~stored & (content != 0))
            found = {variable.name: Difference(words, np.zeros(len(words), np.uint32))} if len(words) else None
        else:
            return
        fault = Reused(
            site=run.step.record.site,
            step=run.step,
            variable=variable.name,
            is_harm=signs > 1 and isinstance(older, Made) and (is_other_type or is_other_length),
            is_added_to=variable in run.facts.adders,
            place=run.facts.place_of(variable, is_store=True),
            stale=Stale(older.site),
        )
        self._is_state.setdefault((variable, window.buffer), False)
        self.spread(run, Trail((variable, window.buffer), fault=fault), found or {})

    def _hints(self, run: Run, variable: Variable, older: Origin) -> int:
        """That the kernel is made for zeros, and that the buffer is a pool's."""
        label = self.recording.get(records.Buffer, int(run.window(variable.name).buffer)).label or ""
        has_changed_hands = isinstance(older, Made) and older.is_second_tenant and older.is_read_back
        is_sum = variable in run.facts.adders and run.facts.is_sum(variable)
        return (variable in self._from_zeros) + is_sum + bool(has_changed_hands or _OF_A_POOL.search(words_in(label)))

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        kept = (each for key, each in self.found.items() if not self._is_state[key])
        faults = sorted(kept, key=lambda each: each.is_harm)
        return {(each.step and each.step.setup.identity, each.variable): each for each in faults}.values()


def _may_be_meant(run: Run, older: Origin) -> bool:
    return any(each.may_stem_from(older) for each in run.origins(run.facts.data)) or bool(
        _OF_STATE.search(run.facts.words)
    )


def _are_of_other_type(words: Array, variable: Variable) -> bool:
    """A kernel that only moves data may declare it as anything. An integer's bits are those of a subnormal."""
    is_float = any(each.dtype.kind == "f" for each in regions_of(variable.type))
    is_small = np.abs(words[words != 0].view(np.int32)) < 1 << 23
    return bool((is_small == is_float).all())
