"""Integers past 2^24 in the inputs that have no `range`. A failure is a warning, since the host may never send them.

Such an input may be an index or a loop count, so this runs only on the simulator, within a budget of steps.
"""

from gpureport.config.model import Hook
from gpureport.engines.simulator.halts import HaltError
from gpureport.errors import UserError
from gpureport.numerics.values import PAST_DEFAULT_RANGE
from gpureport.records import replace
from gpureport.results.cases import Case, CaseWarning
from gpureport.worker.judging.faults import Fault
from gpureport.worker.judging.inspection import inspect
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.likeness.spread import Gauge
from gpureport.worker.likeness.standard import Leeway
from gpureport.worker.probing import Examination, Probe, Run, Subject, is_large
from gpureport.worker.sanitizer.experiment import Laboratory
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial

_MOST_LANES = 1 << 14
_SLOWDOWN = 4  # in steps, beside everyday values. Any more, and the integers are a loop count.
_LEAST_STEPS = 10_000


class LargeIntegers(Probe):
    name = "large integers"
    serves_every_case = True

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._maker: TrialMaker | None = None
        self._families: tuple[str, ...] = ()
        self._names = ""
        self._runs = 0
        self._not_tried = ""

    def screen(self, maker: TrialMaker, families: tuple[str, ...]) -> None:
        is_judged = bool(maker.reference.sources or self.subject.check.verify or maker.peer)
        if is_judged and PAST_DEFAULT_RANGE.family in families and (names := maker.enlarged_by(PAST_DEFAULT_RANGE)):
            self._maker, self._families, self._names = maker, families, ", ".join(f"'{name}'" for name in names)

    def examine(self, has_run: bool, spoiled: frozenset[str]) -> list[Examination]:
        if self._maker and has_run and not spoiled:
            self._not_tried = self._try(self._maker)
        return []

    def _try(self, maker: TrialMaker) -> str:
        """Why they could not be tried, or nothing if they were."""
        if _has_hook(maker):
            return "a Python hook might never return from them"
        everyday = maker.trial(*maker.recipes(self._families)[0])
        if is_large(everyday) or everyday.arrangement.lanes > _MOST_LANES:
            return "the larger shapes are too much to simulate"
        try:
            trials = maker.trials_past_default_range()
        except (UserError, MemoryError):
            return "the reference cannot take them"
        if any(trial.arrangement is not everyday.arrangement for trial in trials):
            return "they change the size of a buffer"
        laboratory = Laboratory.for_case(self.subject, maker.blueprint.scope)
        try:
            if self._fault(laboratory, maker, [everyday]):
                return "the simulator disagrees with the adapter on everyday values"
            budget = int(_SLOWDOWN * laboratory.spent_steps) + _LEAST_STEPS
            fault = self._fault(replace(laboratory, max_steps=min(budget, laboratory.max_steps)), maker, trials)
        except HaltError:
            return "the kernel runs too long"
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            return f"the simulator cannot run the kernel ({error})"
        self._runs = len(trials)
        if fault:
            self._warn(fault)
        return ""

    def _fault(self, laboratory: Laboratory, maker: TrialMaker, trials: list[Trial]) -> Fault | None:
        conditions = self.subject.conditions_of_adapter()
        results = laboratory.simulate_jobs([trial.job for trial in trials], conditions, ())
        if peers := [trial.peer.job for trial in trials if trial.peer]:
            laboratory.simulate_jobs(peers, conditions, ())  # the other kernel has to end within the budget too
        standards = Standards(maker.reference, Gauge(laboratory.simulate_jobs, conditions))
        runs = (Run(trial, standards=standards.references(trial), leeway=Leeway(True, "moved")) for trial in trials)
        faults = (inspect(laboratory.scope, *pair).fault for pair in zip(runs, results, strict=True))
        return next(filter(None, faults), None)

    def _warn(self, fault: Fault) -> None:
        what = f"'{fault.tensor}'" if fault.tensor else "the result"
        message = (
            f"{what} is wrong with {PAST_DEFAULT_RANGE.description} in {self._names}; set `range` there to"
            " the values that the kernel is meant for, and a failure within it will be red"
        )
        self.warnings[CaseWarning("mismatch", message)] = None

    def credited(self, case: Case) -> Case:
        if not self._maker:
            return case
        note = f"integers past 2^24 were not tried in {self._names}, since {self._not_tried}; set `range`"
        notes = (*case.notes, note) if self._not_tried else case.notes
        return super().credited(replace(case, runs=case.runs + self._runs, notes=notes))


def _has_hook(maker: TrialMaker) -> bool:
    check = maker.blueprint.check
    sources = (*maker.reference.sources.values(), *(spec.value for spec in check.inputs.values()))
    has_own = any(isinstance(source, Hook) for source in (*sources, check.verify, check.passes))
    return has_own or bool(maker.peer and _has_hook(maker.peer))
