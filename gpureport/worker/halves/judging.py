"""One case of a kernel that rounds to f16: its logic, its overflows, and the line behind a loss of precision."""

import contextlib
from functools import cached_property
from typing import NamedTuple

from gpureport.engines.interface import Outcome
from gpureport.engines.simulator.halts import HaltError
from gpureport.numerics.values import EVERYDAY
from gpureport.plan.arithmetic import HALF, SINGLE
from gpureport.records import replace
from gpureport.results.cases import Finding
from gpureport.worker.halves import wording
from gpureport.worker.halves.blaming import Blamer, Spoiled
from gpureport.worker.halves.jobs import Widening
from gpureport.worker.halves.logic import WideRunner, for_gross_errors, for_logic, for_lost_numbers, held_to_widened
from gpureport.worker.judging.explaining import explain
from gpureport.worker.judging.inspection import inspect
from gpureport.worker.judging.saved_arrays import saved_arrays
from gpureport.worker.probing import Run, Subject, likeliest_conditions
from gpureport.worker.sanitizer.choosing import trials_at_once
from gpureport.worker.sanitizer.experiment import Laboratory
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial


class Loss(NamedTuple):
    finding: Finding
    saved: bytes | None
    is_accepted: bool = False  # an overflow or underflow, where the config gives every input's range


class HalfJudge:
    def __init__(self, subject: Subject, maker: TrialMaker, first: Trial) -> None:
        """Raises ShaderError where the shaders cannot be widened."""
        self._subject, self._maker, self._scope = subject, maker, maker.blueprint.scope
        self._arrangement, self._widening = first.arrangement, Widening(first.arrangement)
        self._stages_packed = maker.reference.float_use.stages_packed
        self._runner = WideRunner(subject.engine, self._scope, self._widening, first.job, self._stages_packed)
        self._is_held_to_f16 = maker.reference.precision == HALF
        self._room = trials_at_once(first.arrangement)
        self._to_simulate: list[Run] = []  # as written
        self._may_overflow: list[Run] = []
        self._may_lose_numbers: list[Run] = []  # where the bound for f16 says nothing

    @cached_property
    def _wide_maker(self) -> TrialMaker:
        return TrialMaker(self._maker.blueprint, self._subject.request.seed, SINGLE)

    def _wide_trial(self, trial: Trial) -> Trial:
        return self._wide_maker.trial(trial.turn, trial.values, trial.is_first)

    def logic_run(self, trial: Trial) -> tuple[Trial, Outcome] | None:
        """For a trial that passed as written. None where that run has shown as much."""
        reference, is_accepted = self._maker.reference, bool(self._subject.check.precision)
        is_everyday = trial.values.family in EVERYDAY
        if trial.arrangement.unchecked and not (is_accepted or self._subject.check.verify):
            outcome = self._runner.outcome(trial.job)
            if not outcome.observations and trial.arrangement is self._arrangement:
                self._note_for_overflow(Run(held_to_widened(trial, outcome.buffers)))
        if not (trial.expectations or self._subject.check.verify):
            return None
        if reference.has_figures or not self._is_held_to_f16 or reference.must_not_stall(trial.values):
            self._note_as_written(Run(trial))
        if not self._is_held_to_f16 or not trial.expectations or (is_accepted and not is_everyday):
            return None
        wide = self._wide_trial(trial)
        if not is_accepted and wide.arrangement.sizes == self._arrangement.sizes:
            if reference.float_use.rounds_to_half:
                self._note_for_overflow(Run(for_gross_errors(wide, trial)))
            may_underflow = is_everyday or trial.values.family == "constant"  # these have zeros
            if (may_underflow or self._stages_packed) and _is_defined_only_in(wide, trial):
                self._may_lose_numbers = [*self._may_lose_numbers, Run(for_lost_numbers(wide))][: self._room]
        if reference.has_figures or (self._stages_packed and not is_everyday):
            return None
        return self._runner.judged(for_logic(wide, trial))

    def _note_as_written(self, run: Run) -> None:
        if run.trial.arrangement is self._arrangement:
            self._to_simulate = [*self._to_simulate, run][: self._room]

    def _note_for_overflow(self, run: Run) -> None:
        """Where not all can be simulated, those that the adapter gets wrong go first."""
        if len(self._may_overflow) < self._room:
            self._may_overflow.append(run)
            return
        outcome = next(self._subject.engine.execute([run.job]))
        if not outcome.observations and inspect(self._scope, run, outcome.buffers).fault:
            self._may_overflow = [run, *self._may_overflow[:-1]]

    def examination(self, spoiled_buffers: frozenset[str]) -> Loss | None:
        """After all runs on the adapter. Raises HaltError."""
        if self._arrangement.results <= spoiled_buffers:
            return None
        for runs in (self._to_simulate, self._may_overflow, self._may_lose_numbers):
            runs[:] = [replace(run, spoiled=spoiled_buffers) for run in runs]
        if self._to_simulate and (spoiled := self._blamer().as_written(self._to_simulate)):
            symptom = explain(spoiled.run, spoiled.fault)
            if (finding := self.diagnosis(spoiled.run, symptom)) is not symptom:
                return Loss(finding, saved_arrays(spoiled.run, spoiled.fault))
        try:
            spoiled = self._blamer().overflow(self._may_overflow) if self._may_overflow else None
        except HaltError:
            if not (seen := self._infinite_on_adapter()):
                raise
            finding = wording.overflowed_somewhere(explain(seen.run, seen.fault))
            return Loss(finding, saved_arrays(seen.run, seen.fault), seen.run.trial.is_within_ranges)
        if not (spoiled and spoiled.place) and not (spoiled := self._lost_number()):
            return None
        symptom = explain(spoiled.run, spoiled.fault)
        if spoiled.overflow and spoiled.place:
            finding = wording.overflowed(symptom, spoiled.overflow, spoiled.place)
        else:
            finding = wording.underflowed(symptom, spoiled.place)
        return Loss(finding, saved_arrays(spoiled.run, spoiled.fault), spoiled.run.trial.is_within_ranges)

    def _infinite_on_adapter(self) -> Spoiled | None:
        """For a case that is too large to simulate: an infinity or NaN where the widened run has a number."""
        for run in self._may_overflow:
            run = replace(run, trial=for_lost_numbers(run.trial))
            outcome = next(self._subject.engine.execute([run.job]))
            if not outcome.observations and (fault := inspect(self._scope, run, outcome.buffers).fault):
                return Spoiled(run, fault)
        return None

    def _lost_number(self) -> Spoiled | None:
        """An infinity or NaN that the search for overflow does not explain."""
        blamer = self._blamer()
        if not (self._may_lose_numbers and (spoiled := blamer.as_written(self._may_lose_numbers))):
            return None
        if not self._runner.passes(spoiled.run.trial, self._runner.outcome(spoiled.run.job)):
            return blamer.packed_overflow(spoiled.run) if self._stages_packed else None
        return replace(spoiled, place=blamer.lossiest_place(spoiled.run))

    def diagnosis(self, run: Run, symptom: Finding) -> Finding:
        """Of a run that failed as written. The symptom itself, unless the logic is right."""
        trial, outcome = run.trial, self._runner.outcome(run.job)
        if not self._runner.passes(*(self._runner.judged(trial) if self._stages_packed else (trial, outcome))):
            return symptom
        is_loose = self._is_held_to_f16 and not self._maker.reference.has_figures
        if is_loose and not self._runner.passes(
            *self._runner.judged(for_logic(self._wide_trial(run.trial), run.trial))
        ):
            return symptom
        place, blamer = None, self._blamer()
        with contextlib.suppress(HaltError):
            if (spoiled := blamer.overflow([run])) and spoiled.place:
                return wording.overflowed(symptom, spoiled.overflow, spoiled.place)
            place = blamer.lossiest_place(run)
        packings = (each for wide in self._widening.kernels if self._stages_packed for each in wide.packings.values())
        place, reference = place or next(packings, None), self._maker.reference
        is_precision_enough = not reference.has_figures and (
            not self._is_held_to_f16 or reference.must_not_stall(trial.values)
        )
        return wording.lost_precision(symptom, place, "`precision: f16`" if is_precision_enough else "a `tolerance`")

    def _blamer(self) -> Blamer:
        conditions = likeliest_conditions(self._subject.check.subgroup_sizes)
        return Blamer(Laboratory.for_case(self._subject, self._scope), conditions, self._widening)


def _is_defined_only_in(wide: Trial, trial: Trial) -> bool:
    """Whether the bound for f32 judges an element that the one for f16 does not."""
    pairs = ((each.defined, trial.expectations[name].defined) for name, each in wide.expectations.items())
    return any(before.shape != after.shape or (before & ~after).any() for before, after in pairs)
