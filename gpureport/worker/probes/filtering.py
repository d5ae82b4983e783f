"""For a kernel that samples with a linear filter. The bound for a GPU's coarse filter could hide a misplaced sample,
so the simulator also runs it with exact weights, against a bound with no room for that.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gpureport.engines.interface import Engine, Observation, Outcome
from gpureport.engines.simulator.events import Watcher
from gpureport.numerics.values import EVERYDAY
from gpureport.results.cases import CaseWarning
from gpureport.wgsl.values import Lanes
from gpureport.worker.judging.inspection import inspect
from gpureport.worker.probing import Probe, Run, Subject, is_large
from gpureport.worker.sanitizer.experiment import Laboratory
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial

_WHY = (
    "The kernel is wrong by less than a GPU's filter may be off, but with exact weights it still misses the reference."
)
_ROUNDING = 2.0**-21  # of a coordinate


class _ExactWeights(Watcher):
    def mixing(self, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        """A sample at a texel's centre still leaves its neighbours out."""
        pairs = zip(exact, snapped, strict=True)
        return [np.where(np.abs(own - near) <= _ROUNDING * np.abs(own), near, own) for own, near in pairs]


class Filtering(Probe):
    name = "filtering"
    kind = "mismatch"
    fix = "Check where each sample is taken, and its weight. A texel's centre is at (xy + 0.5) / size."
    serves_every_case = True

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._maker: TrialMaker | None = None

    def screen(self, maker: TrialMaker, families: tuple[str, ...]) -> None:
        if maker.blueprint.textures.filters and not self.subject.check.builtin:
            self._maker = TrialMaker(maker.blueprint, self.subject.request.seed, mixes_exactly=True)

    def wants(self, trial: Trial) -> bool:
        is_telling = trial.is_first or (trial.values.family in EVERYDAY and not is_large(trial))
        return self._maker is not None and is_telling and bool(trial.expectations)

    def runs(self, trial: Trial) -> Iterator[Run]:
        if self._maker:
            tight = self._maker.trial(trial.turn, trial.values, trial.is_first)
            change = "exact filter weights, on the simulator"
            yield Run(tight, self, change, _WHY, is_widened=True, perform=partial(self._simulated, trial))

    def _simulated(self, as_passed: Trial, engine: Engine, run: Run) -> Outcome:
        assert self._maker
        laboratory = Laboratory.for_case(self.subject, self._maker.blueprint.scope)
        conditions = self.subject.conditions_of_adapter()
        try:
            (result,) = laboratory.simulate([run], conditions, [_ExactWeights()])
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            return self._given_up(f"the simulator did not finish it: {error}")
        if inspect(laboratory.scope, Run(as_passed), result).fault:
            return self._given_up("the simulator disagrees with the adapter")
        return Outcome(result)

    def _given_up(self, reason: str) -> Outcome:
        self.warnings[CaseWarning("unjudged", f"only the bound for a GPU's filter holds it, since {reason}")] = None
        return Outcome({}, (Observation("unjudged", reason),))
