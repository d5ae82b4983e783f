"""Some trials on the simulator under one set of conditions: once under the checkers, and then once for each thing that
a GPU may do instead at a hazard. A hazard does harm if one of those gives another result, and one of the two is wrong.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from gpureport.case.context import Context, Purpose
from gpureport.case.diagnose import is_one_fault, reach_of
from gpureport.case.differential import Basis, Differential, MayDiffer, Rerunner
from gpureport.case.evidence import Failure, Fault, Harm, Mismatch, NeverWritten, Sanitized, spoiled_by
from gpureport.case.oracles.inspection import inspect, is_another_result
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run
from gpureport.case.trial.model import Arrangement, Trial
from gpureport.engines.interface import Buffers
from gpureport.engines.simulator.checkers.absent_lanes import AbsentLanes
from gpureport.engines.simulator.checkers.atomic_order import AtomicOrder
from gpureport.engines.simulator.checkers.bounds import Bounds
from gpureport.engines.simulator.checkers.counts import Counts
from gpureport.engines.simulator.checkers.races import Races
from gpureport.engines.simulator.checkers.subnormals import Subnormals
from gpureport.engines.simulator.checkers.texel_edges import TexelEdges
from gpureport.engines.simulator.checkers.texel_range import TexelRange
from gpureport.engines.simulator.checkers.unwritten import Unwritten
from gpureport.engines.simulator.checkers.weak_exchange import WeakExchanges
from gpureport.engines.simulator.halts import HaltError, OverBudgetError, StuckError
from gpureport.engines.simulator.hazards import Alternative, Cut, Hazard, Race, SkippedDispatch, Variation
from gpureport.engines.simulator.simulation import Conditions
from gpureport.engines.simulator.tracers.coverage import Coverage
from gpureport.engines.simulator.watching import Checker
from gpureport.numerics.dtypes import Array
from gpureport.records import replace

_MAX_TRIED_ALONE = 8
_RUNAWAY = 8  # times the steps that a loop takes with zeros in place of stale data


class Experiment:
    def __init__(
        self, context: Context, purpose: Purpose, runs: Sequence[Run], conditions: Conditions, sanitized: Sanitized
    ) -> None:
        """Hazards that do no harm go straight into `sanitized`."""
        self._context, self._runs, self._conditions, self._sanitized = context, runs, conditions, sanitized
        self._simulate = partial(context.simulate, purpose=purpose, conditions=conditions)
        self._differential = Differential(context.maker.reference, Rerunner(self._simulate), sanitized.remarks)
        self._trial, self._jobs = runs[0].trial, [run.job for run in runs]
        self._results: list[Buffers] = []
        self._faults: list[list[Fault]] = []

    def harms(self, coverage: Coverage) -> list[Harm]:
        """Raises OverBudgetError if the trials cannot even be run as they are."""
        rounds = _checkers(self._trial, self._sanitized.probes)
        try:
            self._results = self._simulate(self._jobs, [coverage, *chain.from_iterable(rounds)])
        except HaltError as halt:
            return self._harms_of_halt(halt, rounds[0])
        self._faults = [self._faults_of(*each) for each in zip(self._runs, self._results, strict=True)]
        harms: list[Harm] = []
        for checkers in rounds:
            spoiled = spoiled_by(harms)
            if harms and self._trial.arrangement.results <= spoiled and not self._context.check.tolerates_failures:
                break
            found = chain.from_iterable(self._harms_of(checker, spoiled) for checker in checkers)
            harms += sorted(found, key=lambda harm: harm.hazard.rank if harm.hazard else 0)
        for races in (each for each in rounds[0] if isinstance(each, Races) and harms):
            apart = self._wrong_whatever_the_order(races, harms)
            harms = [replace(harm, spoils=harm.spoils - apart) for harm in harms]
        while failure := self._failure_as_is(spoiled_by(harms)):
            harms.append(self._harm(None, failure))
        return harms

    def held_to_own_results(self, outputs: Collection[str]) -> list[Run]:
        """Its runs, with these outputs held to what they were here."""
        basis, runs = Basis("subgroup size", str(self._conditions.subgroup_size)), []
        for run, result in zip(self._runs, self._results, strict=True):
            other = self._differential.first_result(run.trial, result, basis)
            other = replace(other, wanted={name: other.wanted[name] for name in outputs})
            runs.append(replace(run, held_to=(*run.held_to, other), may_differ=MayDiffer(True, "moved")))
        return runs

    def _harm(self, hazard: Hazard | None, failure: Failure | None) -> Harm:
        spoils = reach_of(hazard, self._trial.arrangement) if hazard else frozenset()
        if failure and failure.fault:
            spoils |= failure.fault.buffers
        return Harm(self._trial, hazard, failure, spoils, shows_as_is=any(self._faults))

    def _wrong_whatever_the_order(self, races: Races, harms: Sequence[Harm]) -> frozenset[str]:
        """The buffers that races reach, but that have a fault of their own.

        Lockstep is as good as a barrier after every statement. So what is wrong even then, and in the other orders too,
        is no missing barrier's doing.
        """
        arrangement, hazards = self._trial.arrangement, _in_order(races)
        by_races = spoiled_by(harms) - spoiled_by(harm for harm in harms if harm.hazard not in hazards)
        faults = [
            (number, fault)
            for number, own in enumerate(self._faults)
            for fault in own
            if fault.buffers <= by_races
            and not any(_may_cause_in_lockstep(each, fault, arrangement) for each in hazards)
        ]
        try:
            for alternative in races.alternatives(hazards) if faults else ():
                results = self._simulate(
                    self._jobs, [alternative.watcher()], conditions=self._conditions_for(alternative)
                )
                faults = [
                    (number, fault)
                    for number, fault in faults
                    if any(
                        fault.buffers & each.buffers for each in self._faults_of(self._runs[number], results[number])
                    )
                ]
        except HaltError:
            return frozenset()
        return frozenset().union(*(fault.buffers for _, fault in faults))

    def _harms_of_halt(self, halt: HaltError, checkers: Sequence[Checker]) -> list[Harm]:
        everything = self._trial.arrangement.results
        if stale := self._stale_loop_count(checkers):
            first = Harm(self._trial, stale, None, everything, shows_as_is=True, runs_away=True)
        elif isinstance(halt, StuckError):
            first = Harm(self._trial, None, self._stuck(halt), everything)
        else:
            raise halt
        writes = (hazard for checker in checkers for hazard in checker.hazards.values() if hazard.is_fault)
        return [first, *(self._harm(hazard, None) for hazard in writes)]

    def _stale_loop_count(self, checkers: Sequence[Checker]) -> Hazard | None:
        """Where a loop count was never written: with zeros there, the kernel ends in a fraction of the steps."""
        for checker in (each for each in checkers if isinstance(each, Unwritten) and each.hazards):
            hazards = _in_order(checker)
            with contextlib.suppress(HaltError):
                zeros = next(checker.alternatives(hazards)).watcher()
                self._simulate(self._jobs, [zeros], max_steps=self._context.budget.steps_for_one // _RUNAWAY)
                return hazards[0]
        return None

    def _harms_of(self, checker: Checker, spoiled: frozenset[str]) -> Iterator[Harm]:
        """Outside the buffers that an earlier round has spoiled."""
        arrangement, as_is = self._trial.arrangement, self._failure_as_is()
        # Only a reference or `verify` can show that dropped work was not needed.
        needs_all_work = as_is or (arrangement.unchecked and not self._context.check.verify)
        hazards = []
        for hazard in _in_order(checker):
            if hazard.is_fault:
                yield self._harm(hazard, None)
            elif isinstance(hazard, SkippedDispatch) and needs_all_work:
                yield self._harm(hazard, as_is)
            else:
                hazards.append(hazard)
        while hazards and (together := self._failure_of_any(checker, hazards, spoiled)):
            culprit = self._culprit(checker, hazards, spoiled)
            yield culprit or self._harm(hazards[0], together)
            if not (culprit and culprit.hazard) or isinstance(checker, AtomicOrder):  # another order disturbs all pairs
                return
            hazards = [each for each in hazards if not is_one_fault(culprit.hazard, each, arrangement)]

    def _failure_of_any(self, checker: Checker, hazards: list[Hazard], spoiled: frozenset[str]) -> Failure | None:
        """With all of them tried at once, which is enough to clear a right kernel."""
        try:
            failure = self._first_failure(checker, hazards, spoiled)
        except OverBudgetError as error:
            self._sanitized.unsettled += [(hazard, Remark(Topic.OVER_BUDGET, why=error.halt)) for hazard in hazards]
            self._sanitized.is_complete = False
            return None
        if not (failure or spoiled):
            self._sanitized.harmless += [hazard for hazard in hazards if hazard.breaks_rule]
        return failure

    def _culprit(self, checker: Checker, hazards: list[Hazard], spoiled: frozenset[str]) -> Harm | None:
        """The first of several that does harm by itself."""
        if len(hazards) > 1:
            with contextlib.suppress(OverBudgetError):
                for hazard in hazards[:_MAX_TRIED_ALONE]:
                    if alone := self._first_failure(checker, [hazard], spoiled):
                        return self._harm(hazard, alone)
        return None

    def _first_failure(self, checker: Checker, hazards: list[Hazard], spoiled: frozenset[str]) -> Failure | None:
        return next(filter(None, (self._failure_under(each, spoiled) for each in checker.alternatives(hazards))), None)

    def _failure_as_is(self, spoiled: frozenset[str] = frozenset()) -> Failure | None:
        for run, faults in zip(self._runs, self._faults, strict=True):
            for fault in faults:
                if spoiled.isdisjoint(fault.buffers):
                    return Failure(run, fault, conditions=self._conditions)
        return None

    def _failure_under(self, alternative: Alternative, spoiled: frozenset[str]) -> Failure | None:
        """Raises OverBudgetError."""
        try:
            results = self._simulate(self._jobs, [alternative.watcher()], conditions=self._conditions_for(alternative))
        except StuckError as stuck:
            return self._stuck(stuck, alternative.what)
        for run, before, faults, after in zip(self._runs, self._results, self._faults, results, strict=True):
            changed = {name for name in before.keys() - spoiled if not np.array_equal(before[name], after[name])}
            if not changed:
                continue
            varied = replace(run, is_less_accurate=alternative.is_less_accurate, spoiled=spoiled)
            # A buffer that was wrong already is judged as it was then, and any other by its own result.
            missed = [each for each in faults if spoiled.isdisjoint(each.buffers) and changed & each.buffers]
            if missed and not alternative.only_spoils:
                now = self._faults_of(varied, after)
                for was in missed:
                    if is_another_result(was, next((each for each in now if each.buffers & was.buffers), None)):
                        return Failure(run, was, conditions=self._conditions)
            varied = replace(varied, spoiled=spoiled.union(*(each.buffers for each in faults)))
            if new := self._faults_of(self._held_to(before, varied, alternative), after):
                return Failure(run, new[0], alternative.what, self._conditions)
        return None

    def _conditions_for(self, alternative: Alternative) -> Conditions:
        if not isinstance(cut := alternative.what, Cut):
            return self._conditions
        if cut.unit == "workgroup":
            return replace(self._conditions, workgroup_cut=cut.start, is_reversed=cut.is_reversed)
        return replace(self._conditions, invocation_cut=cut.start, is_reversed=cut.is_reversed)

    def _held_to(self, result: Buffers, run: Run, alternative: Alternative) -> Run:
        """For the outputs with no formula."""
        if alternative.is_only_rounding or not run.trial.arrangement.unreferenced:
            return replace(run, held_to=())
        if alternative.keeps_order:
            may_differ = MayDiffer(alternative.is_less_accurate, "kept")
        else:
            may_differ = MayDiffer(
                False, "free" if alternative.is_for_slots else "moved", alternative.either_store_may_win
            )
        other = self._differential.first_result(run.trial, result, Basis("run as it is"))
        return replace(run, held_to=(other,), may_differ=may_differ)

    def _stuck(self, error: StuckError, variation: Variation | Cut | None = None) -> Failure:
        return Failure(self._runs[error.halt.copy], error.halt, variation, self._conditions)

    def _faults_of(self, run: Run, result: Buffers) -> list[Fault]:
        return inspect(self._context, run, result).faults


def _may_cause_in_lockstep(race: Hazard, fault: Fault, arrangement: Arrangement) -> bool:
    if not isinstance(race, Race) or isinstance(fault, NeverWritten) or not reach_of(race, arrangement) & fault.buffers:
        return False
    if race.crosses_workgroups or race.is_one_step:
        return True
    # As in `y[i] = y[i - 1] + x[i]`, which counts on the invocations taking turns.
    feeds_itself = any(race.at.variable in each.influence.of([race.first.at.term]) for each in arrangement.kernels)
    return isinstance(fault, Mismatch) and race.first.action == "read" and feeds_itself


def _in_order(checker: Checker) -> list[Hazard]:
    return sorted(checker.hazards.values(), key=lambda hazard: hazard.rank)


def _checkers(trial: Trial, probes: Collection[str]) -> list[list[Checker]]:
    """In rounds. Those of a later one change much at once, which would also stir up any fault of an earlier one."""

    def wanted(probe: str, *checkers: Checker) -> list[Checker]:
        return list(checkers) if probe in probes or "sanitize" in probes else []

    edges = [] if trial.arrangement.unreferenced else [TexelEdges()]  # with no formula, either texel may be meant
    direct = wanted("reorder", Races()) + wanted("guard", Bounds(), TexelRange()) + wanted("subgroups", AbsentLanes())
    return [
        direct + wanted("sanitize", Unwritten(_stale_bytes(trial)), Counts()),
        wanted("reorder", AtomicOrder()),
        wanted("sanitize", WeakExchanges(), Subnormals(), *edges),
    ]


def _stale_bytes(trial: Trial) -> dict[str, Array]:
    arrangement, flags = trial.arrangement, dict[str, Array]()
    for name, tensor in (arrangement.scratch | arrangement.outputs).items():
        if name not in trial.inputs:
            marks = tensor.bytes_of(np.array(True), arrangement.sizes[tensor.buffer])
            flags[tensor.buffer] = flags.get(tensor.buffer, False) | marks
    for tensor in arrangement.inputs.values():
        if tensor.buffer in flags:
            flags[tensor.buffer] &= ~tensor.bytes_of(np.array(True), arrangement.sizes[tensor.buffer])
    return flags
