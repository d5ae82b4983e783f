"""Sanitizes one case: its trials at each subgroup size and order of lanes. No adapter has a say in any of it."""

from collections.abc import Collection, Iterator, Sequence

from gpureport.engines.simulator.checkers.reach import Reach
from gpureport.engines.simulator.grid import LANE_ORDERS
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.engines.simulator.simulation import Conditions
from gpureport.plan.request import Sanitized
from gpureport.records import replace
from gpureport.results.cases import Finding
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
        self._has_standard = False
        self._kernels = [dispatch.kernel for dispatch in runs[0].trial.arrangement.dispatches]
        self._reach = Reach()
        self._outcome = Sanitized(turns=frozenset(run.trial.turn for run in runs))

    def result(self, allowed: Sequence[int]) -> Sanitized:
        outcome, sizes = self._outcome, [size for size in _LIKELIEST_SIZES if size in allowed]
        free = [kernel for kernel in self._kernels if kernel.subgroup_uses and not kernel.required_subgroup_size]
        varies = bool(free) and not {"sanitize", "subgroups"}.isdisjoint(self._parts)
        causes = {sizes[0]: self._cause(Conditions(sizes[0]))}
        for size in sizes[1:] if varies else ():
            try:
                causes[size] = self._cause(Conditions(size))
            except OverBudgetError as error:
                self._leave_out(f"subgroups of {size}: {error.cause}")
        outcome.sizes = tuple(sorted(causes)) if free else ()
        failing = {size: cause for size, cause in causes.items() if cause}
        if not failing:
            self._try_other_lane_orders(free if varies else [], sizes[:2])
        else:
            self._report_failing(failing, causes.keys() - failing.keys())
        outcome.coverage, outcome.runs = self._reach.coverage(self._kernels), self._laboratory.runs
        return outcome

    def _cause(self, conditions: Conditions) -> Cause | None:
        standards = Standards(self._reference, Gauge(self._laboratory.simulate_jobs, conditions), self._outcome.remarks)
        experiment = Experiment(self._laboratory, self._runs, conditions, standards)
        assessment = assess(experiment, self._parts, [self._reach])
        if not (self._has_standard or assessment.cause):  # with no formula, the first sound run sets it for the others
            self._has_standard = True
            self._runs = experiment.as_standard(f"a run with subgroups of {conditions.subgroup_size}")
        for hazard in assessment.harmless:
            self._outcome.warnings.setdefault(hazard.places[:2], wording.harmless_warning(hazard))
        for hazard, reason in assessment.unsettled:
            self._leave_out(f"other runs that WGSL allows at {hazard.places[0]}: {reason}")
            if hazard.breaks_rule:
                self._outcome.warnings.setdefault(hazard.places[:2], wording.unsettled_warning(hazard, reason))
        return assessment.cause

    def _leave_out(self, what: str) -> None:
        self._outcome.left_out.append(what)
        self._outcome.is_complete = False

    def _report_failing(self, failing: dict[int, Cause], passing: Collection[int]) -> None:
        explained = {size: cause for size, cause in failing.items() if not _is_plainly_wrong(cause)}
        plain = {size: cause for size, cause in failing.items() if size not in explained}
        self._outcome.plainly_wrong = {
            size: wording.finding_of(cause, self._runs[0]).message
            for size, cause in plain.items()
            if not _is_relative(cause)
        }
        if explained or passing:
            size, cause = next(iter((explained or plain).items()))
            finding = self._finding(cause, Conditions(size))
            if passing:
                finding = wording.only_at_sizes(finding, failing, passing, _is_relative(cause))
            elif len({each.shows_as_is for each in explained.values()}) > 1:  # on a driver it depends on the size
                finding = replace(finding, symptoms=(*finding.symptoms, "portability"))
            self._outcome.finding = finding

    def _try_other_lane_orders(self, kernels: Sequence[Kernel], sizes: Sequence[int]) -> None:
        for conditions in _other_lane_orders(kernels, sizes):
            try:
                cause = self._cause(conditions)
            except OverBudgetError as error:
                return self._leave_out(f"other orders of subgroup lanes: {error.cause}")
            if cause:
                order = f"{conditions.lane_order}, at size {conditions.subgroup_size}"
                self._outcome.finding = wording.only_in_order(self._finding(cause, conditions), order)
                break
        return None

    def _finding(self, cause: Cause, conditions: Conditions) -> Finding:
        finding = wording.finding_of(cause, self._runs[0])
        run, fault = (cause.consequence.run, cause.consequence.outcome) if cause.consequence else (self._runs[0], None)
        self._outcome.saved = saved_arrays(run, fault if isinstance(fault, Fault) else None)
        if _is_plainly_wrong(cause):
            return traced(
                self._laboratory, run, conditions, finding, fault.stray_offset if isinstance(fault, Fault) else None
            )
        # One fault is one finding: what else was seen may well follow from it.
        self._outcome.warnings.clear()
        return finding


def _is_plainly_wrong(cause: Cause) -> bool:
    return not cause.hazard and bool(cause.consequence and isinstance(cause.consequence.outcome, Fault))


def _is_relative(cause: Cause) -> bool:
    outcome = cause.consequence.outcome if cause.consequence and not cause.hazard else None
    return isinstance(outcome, Fault) and outcome.is_relative


def _other_lane_orders(kernels: Sequence[Kernel], sizes: Sequence[int]) -> Iterator[Conditions]:
    """With one axis, nearly every kernel counts on lanes in the order of the local index, and every GPU keeps it."""
    if any(sum(extent > 1 for extent in kernel.workgroup_size) > 1 for kernel in kernels):
        yield from (Conditions(size, order) for order in LANE_ORDERS[1:] for size in sizes)
