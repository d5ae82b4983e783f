"""One case of a kernel that rounds to f16: its logic, its overflows, and the line behind a loss of precision.

A bound for f16 is too loose to judge such a kernel, so this is always on.
"""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from gpureport.case.analyses.f16.wide_runs import (
    GROSS,
    WideRunner,
    for_gross_errors,
    for_logic,
    for_lost_numbers,
    held_to_widened,
)
from gpureport.case.analyses.f16.widening import Widening
from gpureport.case.context import Context
from gpureport.case.differential import Differential, MayDiffer, size_of
from gpureport.case.evidence import F16Loss, Failure, Fault, Inspection
from gpureport.case.oracles.inspection import inspect
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import F16Widened, Run
from gpureport.case.sanitizer.sweep import trials_at_once
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import Outcome
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.tracers.f16_rounding import F16Rounding, Sites
from gpureport.errors import ShaderError
from gpureport.numerics.values import EVERYDAY
from gpureport.places import Place
from gpureport.plan.arithmetic import F16_PRECISION, F32_PRECISION
from gpureport.records import replace

_MAX_LINES_TRIED = 40


class F16Analysis:
    """Its runs have every f16 widened, and so judge the logic. On the way it picks the trials to search for losses."""

    name = F16Widened.probe

    def __init__(self, context: Context, differential: Differential) -> None:
        self._context, self._differential = context, differential
        check, reference = context.check, context.maker.reference
        # With a file or another kernel as the reference, an overflow shows against that.
        is_judged_here = reference.sources or check.verify or check.has_unchecked_outputs
        self._has_own_logic = bool(is_judged_here and reference.float_use.loses_to_f16 and not check.builtin)
        self._judge: _Judge | None = None
        self._pair: _Pair | None = None
        self._cannot_widen = False

    def wants(self, trial: Trial) -> bool:
        return self._has_own_logic or self._is_paired(trial)

    def _is_paired(self, trial: Trial) -> bool:
        return trial.peer is not None and self._differential.is_widened_too(trial)

    def runs(self, trial: Trial) -> Iterator[Run]:
        self._widen(trial)
        if self._judge and (run := self._judge.logic_run(trial)):
            yield run
        if self._pair and (run := self._pair.logic_run(trial)):
            yield run

    def _widen(self, trial: Trial) -> None:
        if self._judge or self._pair or self._cannot_widen:
            return
        try:
            self._judge = _Judge(self._context, trial) if self._has_own_logic else None
            self._pair = _Pair(self._context, trial, self._differential) if self._is_paired(trial) else None
        except ShaderError as error:
            self._cannot_widen = True
            self._context.note(Remark(Topic.CANNOT_BE_WIDENED, why=error.cause, probe=self.name))

    def explain(self, failure: Failure) -> F16Loss | None:
        """A plain run's mismatch with its formula or `verify`, if the logic is right."""
        run, fault = failure.run, failure.fault
        if not (self._has_own_logic and fault) or run.change or failure.kind != "mismatch" or fault.basis:
            return None
        if not (run.trial.expectations or self._context.check.verify):
            return None
        self._widen(run.trial)
        return self._judge.explain(failure) if self._judge else None

    def search_for_losses(self, spoiled: frozenset[str]) -> None:
        """After its runs, and outside the buffers that other faults account for."""
        if not self._judge:
            return
        if self._context.request.is_brief:
            return self._context.note(Remark(Topic.NO_OVERFLOW_SEARCH_PAST_FOLD, probe=self.name))
        try:
            if loss := self._judge.first_loss(spoiled):
                self._context.note(loss)
        except HaltError as error:
            self._context.note(Remark(Topic.OVERFLOW_SEARCH_HALTED, why=error.halt, probe=self.name))


def _widened_run(run: Run, outcome: Outcome) -> Run:
    return replace(run, change=F16Widened(), perform=lambda *_: outcome)


class _Judge:
    def __init__(self, context: Context, first: Trial) -> None:
        """Raises ShaderError where the shaders cannot be widened."""
        self._context, self._reference = context, context.maker.reference
        self._arrangement, self._widening = first.arrangement, Widening(first.arrangement)
        self._stages_packed = self._reference.float_use.stages_packed
        self._runner = WideRunner(context, self._widening, first.job, self._stages_packed)
        self._blamer = _Blamer(context, self._widening)
        self._is_held_to_f16 = self._reference.precision == F16_PRECISION
        self._room = trials_at_once(first.arrangement)
        self._to_simulate: list[Run] = []  # as written
        self._may_overflow: list[Run] = []
        self._may_lose_numbers: list[Run] = []  # where the bound for f16 says nothing

    @cached_property
    def _wide_maker(self) -> TrialMaker:
        return TrialMaker(self._context.blueprint, self._context.request.seed, F32_PRECISION)

    def logic_run(self, trial: Trial) -> Run | None:
        """For a trial that passed as written. None where that run has shown as much."""
        check, reference = self._context.check, self._reference
        is_accepted, is_everyday = bool(check.precision), trial.values.family in EVERYDAY
        is_like_first = trial.arrangement is self._arrangement
        if trial.arrangement.unchecked and is_like_first and not is_accepted:
            outcome = self._runner.outcome(trial.job)
            if not outcome.halt:
                self._note_for_overflow(Run(held_to_widened(trial, outcome.buffers)))
        if not (trial.expectations or check.verify):
            return None
        if is_like_first and (
            reference.has_figures or not self._is_held_to_f16 or reference.must_not_stall(trial.values)
        ):
            self._to_simulate = [*self._to_simulate, Run(trial)][: self._room]
        if not self._is_held_to_f16 or not trial.expectations or (is_accepted and not is_everyday):
            return None
        wide = self._wide_maker.trial(trial.recipe)
        if not is_accepted and wide.arrangement.sizes == self._arrangement.sizes:
            if reference.float_use.rounds_to_f16:
                self._note_for_overflow(Run(for_gross_errors(wide, trial)))
            may_underflow = is_everyday or trial.values.family == "constant"  # these have zeros
            if (may_underflow or self._stages_packed) and _is_defined_only_in(wide, trial):
                self._may_lose_numbers = [*self._may_lose_numbers, Run(for_lost_numbers(wide))][: self._room]
        if reference.has_figures or (self._stages_packed and not is_everyday):
            return None
        judged, outcome = self._runner.judged(for_logic(wide, trial))
        return _widened_run(Run(judged), outcome)

    def _note_for_overflow(self, run: Run) -> None:
        """Where not all can be simulated, those that the adapter gets wrong go first."""
        if len(self._may_overflow) < self._room:
            self._may_overflow.append(run)
        elif self._failure_on_adapter(run):
            self._may_overflow = [run, *self._may_overflow[:-1]]

    def _failure_on_adapter(self, run: Run) -> Failure | None:
        outcome = next(self._context.engine.execute([run.job]))
        fault = None if outcome.halt else inspect(self._context, run, outcome.buffers).fault
        return Failure(run, fault) if fault else None

    def first_loss(self, spoiled: frozenset[str]) -> F16Loss | None:
        """Raises HaltError."""
        if self._arrangement.results <= spoiled:
            return None
        as_written, may_overflow, may_lose_numbers = (
            [replace(run, spoiled=spoiled) for run in runs]
            for runs in (self._to_simulate, self._may_overflow, self._may_lose_numbers)
        )
        if (failure := self._blamer.as_written(as_written)) and (loss := self.explain(failure)):
            return loss
        loss = self._overflow(may_overflow) or self._lost_number(may_lose_numbers)
        return replace(loss, is_accepted=loss.failure.run.trial.is_within_ranges) if loss else None

    def _overflow(self, runs: Sequence[Run]) -> F16Loss | None:
        try:
            return self._blamer.overflow(runs)
        except HaltError:  # the adapter can still show an infinity or NaN where the widened run has a number
            for run in runs:
                if failure := self._failure_on_adapter(replace(run, trial=for_lost_numbers(run.trial))):
                    return F16Loss(failure, "overflow somewhere")
            raise

    def _lost_number(self, runs: Sequence[Run]) -> F16Loss | None:
        """An infinity or NaN that the search for overflow does not explain."""
        if not (failure := self._blamer.as_written(runs)):
            return None
        if not self._runner.passes(failure.run.trial, self._runner.outcome(failure.run.job)):
            return self._blamer.packed_overflow(failure.run) if self._stages_packed else None
        return F16Loss(failure, "underflow", self._blamer.lossiest_place(failure.run))

    def explain(self, failure: Failure) -> F16Loss | None:
        run, trial, runner, reference = failure.run, failure.run.trial, self._runner, self._reference
        if not runner.passes(*(runner.judged(trial) if self._stages_packed else (trial, runner.outcome(run.job)))):
            return None
        is_loose = self._is_held_to_f16 and not reference.has_figures
        if is_loose and not runner.passes(*runner.judged(for_logic(self._wide_maker.trial(trial.recipe), trial))):
            return None
        place = None
        with contextlib.suppress(HaltError):
            if overflow := self._blamer.overflow([run]):
                return replace(overflow, failure=failure)
            place = self._blamer.lossiest_place(run)
        if self._stages_packed and not place:
            place = next((each for wide in self._widening.kernels for each in wide.packings.values()), None)
        is_precision_enough = not self._is_held_to_f16 or reference.must_not_stall(trial.values)
        return F16Loss(failure, "rounding", place, needs_tolerance=reference.has_figures or not is_precision_enough)


def _is_defined_only_in(wide: Trial, trial: Trial) -> bool:
    """Whether the bound for f32 judges an element that the one for f16 does not."""
    pairs = ((each.defined, trial.expectations[name].defined) for name, each in wide.expectations.items())
    return any(before.shape != after.shape or (before & ~after).any() for before, after in pairs)


class _Pair:
    """For `same_as` where either kernel rounds to f16: both run widened, which compares their logic."""

    def __init__(self, context: Context, first: Trial, differential: Differential) -> None:
        """Raises ShaderError where the shaders cannot be widened."""
        maker = context.maker
        assert maker.peer and first.peer
        self._context, self._differential = context, differential
        self._has_failed = False  # a failure takes long to measure, and one is enough
        self._stages_packed = any(each.reference.float_use.stages_packed for each in (maker, maker.peer))
        self._own, self._other = (
            WideRunner(context, Widening(trial.arrangement), trial.job, self._stages_packed)
            for trial in (first, first.peer)
        )

    def logic_run(self, trial: Trial) -> Run | None:
        assert trial.peer
        is_everyday = trial.values.family in EVERYDAY
        if self._has_failed or (self._stages_packed and not is_everyday):
            return None
        other, result = self._differential.widened_reference(trial, self._own.widening, self._other.widening)
        share = 0.0 if is_everyday else GROSS
        room = {name: share * size_of(wanted) for name, wanted in other.wanted.items()}
        held_to = (replace(other, room=room),)
        run = Run(replace(trial, expectations={}), held_to=held_to, may_differ=MayDiffer(True, "moved"))
        outcome = self._own.outcome(trial.job)
        if outcome.halt or not inspect(self._context, run, outcome.buffers).fault:
            return _widened_run(run, outcome)
        moves = self._own.room(trial, outcome.buffers, room), self._other.room(trial.peer, result, room)
        room = {name: x + sum(np.reshape(each[name], x.shape) for each in moves) for name, x in room.items()}
        run = replace(run, held_to=(replace(other, room=room),))
        self._has_failed = bool(inspect(self._context, run, outcome.buffers).fault)
        return _widened_run(run, self._own.audited(trial.job, outcome) if self._has_failed else outcome)


class _Blamer(Struct):
    """Finds the line whose f16 spoils a result, on the simulator, where no compiler can fold a conversion away.

    Every method raises HaltError.
    """

    context: Context
    widening: Widening

    def as_written(self, runs: Sequence[Run]) -> Failure | None:
        results = self.context.simulate([run.job for run in runs]) if runs else []
        faults = (inspect(self.context, *pair).fault for pair in zip(runs, results, strict=True))
        return next((Failure(run, fault) for run, fault in zip(runs, faults, strict=True) if fault), None)

    def overflow(self, runs: Sequence[Run]) -> F16Loss | None:
        """Where nothing is rounded, and only what f16 cannot hold becomes infinite."""
        for run, inspection in zip(runs, self._inspections(runs, F16Rounding(self._sites(), True)), strict=True):
            if not inspection.fault or self._fault(run, F16Rounding(self._sites(only=()), True)):
                continue
            self._fault(run, seen := F16Rounding(self._sites(), True))
            # An infinity that the kernel absorbs is no fault, so each line has to show that it does harm.
            for place in list(seen.overflows)[:_MAX_LINES_TRIED]:
                if alone := self._fault(run, F16Rounding(self._sites(only=[place]), True)):
                    return F16Loss(Failure(run, alone), "overflow", place, seen.overflows[place])
            return _first_overflow(run, inspection.fault, seen)
        return None

    def packed_overflow(self, run: Run) -> F16Loss | None:
        """For a run that has an infinity or NaN as written."""
        seen = F16Rounding({wide.kernel: wide.packings for wide in self.widening.kernels}, True)
        fault = self._fault(run, seen)
        return _first_overflow(run, fault, seen) if fault else None

    def lossiest_place(self, run: Run) -> Place | None:
        """The line whose rounding does the most harm by itself. None where none does any."""
        places = sorted(
            (place for sites in self._sites().values() for place in sites.values()), key=lambda at: at.column
        )
        lines = {_line(place): place for place in reversed(places)}
        if len(lines) > _MAX_LINES_TRIED:
            return None
        shares = {}
        for place in (None, *lines.values()):
            (seen,) = self._inspections([run], F16Rounding(self._sites(only=[place] if place else []), False))
            shares[place] = max((float(each.share.max(initial=0)) for each in seen.comparisons.values()), default=0.0)
        return max(shares, key=shares.__getitem__)

    def _sites(self, only: Sequence[Place] | None = None) -> Sites:
        lines = None if only is None else set(map(_line, only))
        return {
            wide.kernel: {site: at for site, at in wide.roundings.items() if lines is None or _line(at) in lines}
            for wide in self.widening.kernels
        }

    def _fault(self, run: Run, rounding: F16Rounding) -> Fault | None:
        return self._inspections([run], rounding)[0].fault

    def _inspections(self, runs: Sequence[Run], rounding: F16Rounding) -> list[Inspection]:
        results = self.context.simulate([self.widening.job(run.job) for run in runs], [rounding]) if runs else []
        narrowed = (self.widening.narrowed(run.job, result) for run, result in zip(runs, results, strict=True))
        return [inspect(self.context, *pair) for pair in zip(runs, narrowed, strict=True)]


def _first_overflow(run: Run, fault: Fault, seen: F16Rounding) -> F16Loss | None:
    return next((F16Loss(Failure(run, fault), "overflow", *first) for first in seen.overflows.items()), None)


def _line(place: Place) -> tuple[str, int]:
    return place.file, place.line
