"""For a kernel that samples with a linear filter. The bound for a GPU's coarse filter could hide a misplaced sample,
so the simulator also runs it with exact weights, against a bound with no room for that.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpureport.case.context import Context
from gpureport.case.oracles.inspection import inspect
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import ExactWeights, Run, is_large
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import Outcome
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError
from gpureport.numerics.values import EVERYDAY
from gpureport.wgsl.values import Lanes

_ROUNDING = 2.0**-21  # of a coordinate


class _ExactMixing(Watcher):
    def mixing(self, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        """A sample at a texel's centre still leaves its neighbours out."""
        pairs = zip(exact, snapped, strict=True)
        return [np.where(np.abs(own - near) <= _ROUNDING * np.abs(own), near, own) for own, near in pairs]


class Filtering:
    name = ExactWeights.probe

    def __init__(self, context: Context) -> None:
        self._context = context
        self._applies = bool(context.blueprint.textures.filters) and not context.check.builtin

    @cached_property
    def _tight_maker(self) -> TrialMaker:
        return TrialMaker(self._context.blueprint, self._context.request.seed, mixes_exactly=True)

    def wants(self, trial: Trial) -> bool:
        is_telling = trial.is_first or (trial.values.family in EVERYDAY and not is_large(trial))
        return self._applies and is_telling and bool(trial.expectations)

    def runs(self, trial: Trial) -> Iterator[Run]:
        context, tight = self._context, self._tight_maker.trial(trial.recipe)
        try:
            (result,) = context.simulate([tight.job], [_ExactMixing()])
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            why = error.halt if isinstance(error, HaltError) else str(error)
            context.note(Remark(Topic.EXACT_FILTER_HALTED, why=why, probe=self.name))
            return
        if inspect(context, Run(trial), result).fault:
            context.note(Remark(Topic.EXACT_FILTER_DISAGREES, probe=self.name))
        else:
            yield Run(tight, ExactWeights(), perform=lambda *_: Outcome(result))
