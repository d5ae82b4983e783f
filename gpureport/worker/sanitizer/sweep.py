"""Sanitizes one case: its trials at each subgroup size and order of lanes. No adapter has a say in any of it."""

from collections.abc import Collection, Iterator, Sequence

from gpureport.config.model import buffer_of
from gpureport.engines.simulator.checkers.reach import Reach
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.engines.simulator.machine import LANE_ORDERS
from gpureport.engines.simulator.simulation import Conditions
from gpureport.plan.request import Found, Sanitized
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.worker.judging.faults import Fault
from gpureport.worker.judging.saved_arrays import saved_arrays
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.likeness.spread import Gauge
from gpureport.worker.probing import Run
from gpureport.worker.sanitizer import wording
from gpureport.worker.sanitizer.confirming import Cause, assess
from gpureport.worker.sanitizer.experiment import Experiment, Laboratory
from gpureport.worker.sanitizer.tracing import traced
from gpureport.worker.trial.reference import Reference

_LIKELIEST_SIZES = (32, 8, 16, 64, 4, 128)  # first, in case the budget runs out


def sanitize(
    laboratory: Laboratory, reference: Reference, runs: Sequence[Run], parts: Collection[str], sizes: Sequence[int]
) -> Sanitized:
    """`sizes` are the subgroup sizes that the kernel is used at. Raises OverBudgetError if nothing at all can run."""
    return _Sweep(laboratory, reference, runs, parts).result(sizes)


class _Sweep:
    def __init__(
        self, laboratory: Laboratory, reference: Reference, runs: Sequence[Run], parts: Collection[str]
    ) -> None:
        self._laboratory, self._reference, self._runs, self._parts = laboratory, reference, runs, parts
        self._without_standard = list(runs[0].trial.arrangement.unreferenced)
        self._kernels = [dispatch.kernel for dispatch in runs[0].trial.arrangement.dispatches]
        self._reach = Reach()
        self._outcome = Sanitized(turns=frozenset(run.trial.turn for run in runs))

    def result(self, allowed: Sequence[int]) -> Sanitized:
        outcome, sizes = self._outcome, [size for size in _LIKELIEST_SIZES if size in allowed]
        free = [kernel for kernel in self._kernels if kernel.subgroup_uses and not kernel.required_subgroup_size]
        varies = bool(free) and not {"sanitize", "subgroups"}.isdisjoint(self._parts)
        causes = {sizes[0]: self._causes(Conditions(sizes[0]))}
        for size in sizes[1:] if varies else ():
            try:
                causes[size] = self._causes(Conditions(size))
            except OverBudgetError as error:
                self._leave_out(f"subgroups of {size}: {error.cause}")
        outcome.sizes = tuple(sorted(causes)) if free else ()
        for size, own in causes.items():
            if plain := next((each for each in own if _is_plainly_wrong(each) and not _is_relative(each)), None):
                outcome.plainly_wrong[size] = wording.finding_of(plain, self._runs[0]).message
        everywhere = [each for each in causes[sizes[0]] if all(_like(each, own) for own in causes.values())]
        for cause in (each for each in everywhere if not _is_plainly_wrong(each)):
            # Whether it shows on a driver may depend on the size.
            is_mixed = len({_like(cause, own)[0].shows_as_is for own in causes.values()}) > 1
            found = self._found(cause, Conditions(sizes[0]))
            symptoms = (*found.finding.symptoms, "portability") if is_mixed else found.finding.symptoms
            outcome.findings.append(replace(found, finding=replace(found.finding, symptoms=symptoms)))
        rest = {size: [each for each in own if not _like(each, everywhere)] for size, own in causes.items()}
        if failing := {size: own[0] for size, own in rest.items() if own}:
            self._report_failing(failing, causes.keys() - failing.keys())
        else:
            self._try_other_lane_orders(free if varies else [], sizes[:2], everywhere)
        # One fault is one finding: what else was seen may well follow from it.
        kinds = {each.finding.kind for each in outcome.findings}
        if kinds:
            keeps = self._laboratory.scope.check.tolerates_failures
            outcome.warnings = {at: each for at, each in outcome.warnings.items() if keeps and each.kind not in kinds}
        outcome.coverage, outcome.runs = self._reach.coverage(self._kernels), self._laboratory.runs
        outcome.most_steps = self._laboratory.most_steps
        return outcome

    def _causes(self, conditions: Conditions) -> list[Cause]:
        standards = Standards(self._reference, Gauge(self._laboratory.simulate_jobs, conditions), self._outcome.remarks)
        experiment = Experiment(self._laboratory, self._runs, conditions, standards)
        assessment = assess(experiment, self._parts, [self._reach])
        # With no formula, the first run that leaves an output sound sets it for the others.
        if sound := [name for name in self._without_standard if buffer_of(name) not in assessment.spoiled]:
            self._without_standard = [name for name in self._without_standard if name not in sound]
            self._runs = experiment.as_standard(f"a run with subgroups of {conditions.subgroup_size}", sound)
        for hazard in assessment.harmless:
            self._outcome.warnings.setdefault(hazard.places[:2], wording.harmless_warning(hazard))
        for hazard, reason in assessment.unsettled:
            self._leave_out(f"other runs that WGSL allows at {hazard.places[0]}: {reason}")
            if hazard.breaks_rule:
                self._outcome.warnings.setdefault(hazard.places[:2], wording.unsettled_warning(hazard, reason))
        return assessment.causes

    def _leave_out(self, what: str) -> None:
        self._outcome.left_out.append(what)
        self._outcome.is_complete = False

    def _report_failing(self, failing: dict[int, Cause], passing: Collection[int]) -> None:
        explained = {size: cause for size, cause in failing.items() if not _is_plainly_wrong(cause)}
        if explained or passing:
            size, cause = next(iter((explained or failing).items()))
            found = self._found(cause, Conditions(size))
            finding = found.finding
            if passing:
                finding = wording.only_at_sizes(finding, failing, passing, _is_relative(cause))
            elif len({each.shows_as_is for each in explained.values()}) > 1:  # on a driver it depends on the size
                finding = replace(finding, symptoms=(*finding.symptoms, "portability"))
            spoils = frozenset().union(*(each.spoils for each in failing.values()))
            self._outcome.findings.append(replace(found, finding=finding, spoils=spoils))

    def _try_other_lane_orders(self, kernels: Sequence[Kernel], sizes: Sequence[int], seen: list[Cause]) -> None:
        for conditions in _other_lane_orders(kernels, sizes):
            try:
                causes = self._causes(conditions)
            except OverBudgetError as error:
                return self._leave_out(f"other orders of subgroup lanes: {error.cause}")
            for cause in (each for each in causes if not _like(each, seen)):
                order = f"{conditions.lane_order}, at size {conditions.subgroup_size}"
                found = self._found(cause, conditions)
                return self._outcome.findings.append(
                    replace(found, finding=wording.only_in_order(found.finding, order))
                )
        return None

    def _found(self, cause: Cause, conditions: Conditions) -> Found:
        finding = wording.finding_of(cause, self._runs[0])
        run, fault = (cause.consequence.run, cause.consequence.outcome) if cause.consequence else (self._runs[0], None)
        saved = saved_arrays(run, fault if isinstance(fault, Fault) else None)
        if _is_plainly_wrong(cause):
            offset = fault.stray_offset if isinstance(fault, Fault) else None
            finding = traced(self._laboratory, run, conditions, finding, offset)
        return Found(finding, saved, cause.spoils)


def _like(cause: Cause, others: Sequence[Cause]) -> list[Cause]:
    """Those that are the same fault under other conditions."""

    def mark(each: Cause) -> object:
        if each.hazard:
            return each.hazard.kind, each.hazard.variable
        return each.spoils, _is_plainly_wrong(each)

    return [each for each in others if mark(each) == mark(cause)]


def _is_plainly_wrong(cause: Cause) -> bool:
    return not cause.hazard and bool(cause.consequence and isinstance(cause.consequence.outcome, Fault))


def _is_relative(cause: Cause) -> bool:
    outcome = cause.consequence.outcome if cause.consequence and not cause.hazard else None
    return isinstance(outcome, Fault) and outcome.is_relative


def _other_lane_orders(kernels: Sequence[Kernel], sizes: Sequence[int]) -> Iterator[Conditions]:
    """With one axis, nearly every kernel counts on lanes in the order of the local index, and every GPU keeps it."""
    if any(sum(extent > 1 for extent in kernel.workgroup_size) > 1 for kernel in kernels):
        yield from (Conditions(size, order) for order in LANE_ORDERS[1:] for size in sizes)
