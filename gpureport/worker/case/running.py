"""Runs one case: loads and compiles its kernels, tries them, has the probes examine them, and sums it up."""

import contextlib
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import cast

import numpy as np

from gpureport.config.model import SUBGROUP_SIZES, Check, kernel_passes
from gpureport.engines.interface import Job, Outcome
from gpureport.engines.opening import open_engine
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.errors import UserError
from gpureport.plan import limits
from gpureport.plan.blueprint import Blueprint, blueprint_of
from gpureport.plan.request import CaseOutcome, CaseRequest, CutLoops
from gpureport.plan.scope import Scope
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import Accuracy, Case, CaseWarning, Finding
from gpureport.results.kinds import SKIP_KINDS
from gpureport.wgsl.analysis.loops import is_counted
from gpureport.worker.case.compiling import experimental_skip, gap_in
from gpureport.worker.case.memory import freed_memory_kept, set_collector
from gpureport.worker.case.tally import finite
from gpureport.worker.case.trying import Announce, Record, Steps, TrialRunner
from gpureport.worker.judging.user_errors import explain_error
from gpureport.worker.likeness.choosing import NoReferenceError, Standards
from gpureport.worker.likeness.spread import Gauge
from gpureport.worker.probes.registry import REGISTRY
from gpureport.worker.probing import Probe, Subject
from gpureport.worker.sanitizer.experiment import Laboratory
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial
from gpureport.worker.trial.passes import resolve_passes

_GAUGED_RUNS = 3  # of the longest kind. Past those, rounding is measured on the adapter.


def run_case(
    check: Check,
    request: CaseRequest,
    announce: Announce = lambda *progress: None,
    on_pass: Callable[[Trial], None] = lambda trial: None,
) -> CaseOutcome:
    """`announce` is told what is running, for the report of a case that never comes back.

    `on_pass` is given each trial whose plain run was right, so that a benchmark can time the very same work.
    """
    set_collector(for_bundles=False)
    with freed_memory_kept():
        (outcome,) = _outcomes([_CaseRun(check, request, announce, on_pass)])
    return outcome


def run_cases(check: Check, requests: Sequence[CaseRequest]) -> list[CaseOutcome]:
    """Small cases on one adapter. Their plain runs share one submission, which costs far more than a run does."""
    set_collector(for_bundles=True)
    return _outcomes([_CaseRun(check, request, is_bundled=True) for request in requests])


@np.errstate(all="ignore")
def _outcomes(cases: Sequence["_CaseRun"]) -> list[CaseOutcome]:
    """The cases take each step together. A step is quicker the second time, while its code is in the CPU's cache."""
    outcomes: dict[_CaseRun, CaseOutcome] = {}
    waiting: dict[_CaseRun, list[Job]] = {case: [] for case in cases}
    while waiting:
        jobs = list(chain.from_iterable(waiting.values()))
        try:
            done = iter(list(cases[0].engine.execute(jobs)) if jobs else ())
        except UserError:  # each case then runs its own, and so the right one gets the error
            done = iter(())
        for case, own in list(waiting.items()):
            if isinstance(state := case.resumed(list(islice(done, len(own)))), CaseOutcome):
                outcomes[case] = state
                del waiting[case]
            else:
                waiting[case] = state
    return [outcomes[case] for case in cases]


class _CaseRun:
    def __init__(
        self,
        check: Check,
        request: CaseRequest,
        announce: Announce = lambda *progress: None,
        on_pass: Callable[[Trial], None] = lambda trial: None,
        is_bundled: bool = False,
    ) -> None:
        self.is_bundled = is_bundled
        self.check, self.request, self.announce, self.on_pass = check, request, announce, on_pass
        self.record = Record(time.perf_counter())
        self.untimed = partial(self.record.untimed, announce)  # with no way back to the case, whose data can then go
        self.engine = open_engine(request.adapter)
        self.subject: Subject | None = None
        self.probes: list[Probe] = []
        self.maker: TrialMaker | None = None
        self.standards: Standards | None = None
        self.needs_simulator = self.is_unfinished = False
        self.cut_loops: CutLoops | None = None
        self._steps, self._stopped = self._all_steps(), self.record.started

    def resumed(self, outcomes: list[Outcome]) -> list[Job] | CaseOutcome:
        """Up to its next stop, or its end. Its clock stands while the others take their turns."""
        self.record.started += time.perf_counter() - self._stopped
        try:
            return self._steps.send(outcomes or None) or []
        except StopIteration as stop:
            del self._steps
            return cast(CaseOutcome, stop.value)
        finally:
            self._stopped = time.perf_counter()

    def _all_steps(self) -> Steps[CaseOutcome]:
        try:
            found = yield from self._findings()
        except UserError as error:
            found = {**self.record.found, explain_error(error): None}
        except MemoryError:
            found = {Finding(kind="crash", message="out of memory while making the inputs or the reference"): None}
        yield None
        sanitized, saved = self.subject.sanitized if self.subject else None, tuple(found.values())
        is_unfinished = self.request.adapter == SIMULATOR and self.is_unfinished
        return CaseOutcome(self.result(*found), saved, sanitized, self.needs_simulator, self.cut_loops, is_unfinished)

    def _findings(self) -> Steps[dict[Finding, bytes | None]]:
        """With the arrays of each. The first leads."""
        if ran := self._lacking(self.check.requires):
            with contextlib.suppress(UserError):  # `requires` also excuses a shader that nothing here can read
                self._load()
        elif isinstance(loaded := self._load(), Finding):
            return {loaded: None}
        else:
            ran = yield from self._first_finding_of_runs(loaded)
        found, spoiled = self.record.found, self.record.spoiled
        if ran and ran.kind == "driver" and self.subject:
            kernels, self.needs_simulator = self.subject.kernels, True
            open_ended = (each.places(loop for loop in each.loops if not is_counted(loop)) for each in kernels)
            self.cut_loops = CutLoops(ran.places, tuple(dict.fromkeys(chain.from_iterable(open_ended))))
        if ran and ran.kind not in SKIP_KINDS:
            found.setdefault(ran, None)
        for probe in self.probes:
            self.announce(f"running the probe {probe.name}", (probe.name,))
            for examined in probe.examine(ran is None, spoiled):
                own = {examined.finding: examined.saved}
                found, spoiled = (
                    own | found if examined.explains_wrong_results else found | own,
                    spoiled | examined.spoils,
                )
        return found or ({ran: None} if ran else {})

    def _load(self) -> Blueprint | Finding:
        request, scope = self.request, Scope(self.check, self.request.shape)
        passes = resolve_passes(scope, request.seed)
        if skip := experimental_skip(scope, kernel_passes(passes)):
            return skip
        blueprint = blueprint_of(scope, passes)
        names = frozenset(self.check.probes) - set(request.without_probes)
        if request.quick:  # little else judges an output with no reference
            names &= {"sanitize"} if self.check.has_unchecked_outputs else set()
        kernels = [pass_.kernel for pass_ in blueprint.passes]
        self.subject = Subject(self.engine, self.check, kernels, request, names, self.untimed, blueprint.textures)
        self.probes = [probe(self.subject) for probe in REGISTRY if probe.name in names or probe.serves_every_case]
        return blueprint

    def _first_finding_of_runs(self, blueprint: Blueprint) -> Steps[Finding | None]:
        yield None
        self.maker = maker = TrialMaker(blueprint, self.request.seed)
        kernels, tally = [pass_.kernel for pass_ in blueprint.passes], self.record.tally
        needs = chain(*map(limits.kernel_needs, kernels), limits.buffer_needs(blueprint, maker.arranger.known_sizes()))
        is_held = self.check.limits == "webgpu"
        listed = [*needs, *limits.texture_needs(blueprint.textures.known)]
        if (finding := limits.over_limit(listed, self.engine.adapter.limits, is_held)) and finding.kind == "limit":
            if not self.check.tolerates_failures:
                return finding
            self.record.found[finding] = None
        lacking = self._lacking(blueprint.features, blueprint)
        if skip := lacking or limits.over_limit(listed, self.engine.adapter.limits, False):
            return skip
        if gap := gap_in(self.engine, kernels):
            if self.request.adapter == SIMULATOR:
                return Finding(kind="unjudged", message=f"the shader is valid, but the simulator cannot run it: {gap}")
            self.needs_simulator = True
            return Finding(kind="unsupported", message=f"the shader is valid, but wgpu cannot compile it: {gap}")
        for kernel in (kernel for kernel in kernels if kernel.subgroup_uses):
            size = kernel.required_subgroup_size or self.engine.subgroup_size(self.check.subgroup_sizes)
            if size not in self.check.subgroup_sizes and self.check.subgroup_sizes != SUBGROUP_SIZES:
                self.needs_simulator = True
                return Finding(
                    kind="unsupported", message=f"subgroups here have {size} lanes, which `subgroup_sizes` leaves out"
                )
            tally.subgroup_sizes.update([size] if size else [])
        standards = self.standards = Standards(maker.reference, self._gauge(blueprint))
        assert self.subject
        runner = TrialRunner(
            self.engine,
            self.request,
            maker,
            self.probes,
            self.record,
            self.announce,
            self.on_pass,
            standards,
            self.subject,
        )
        if self.is_bundled:
            yield None
            yield from runner.run_ahead()
        try:
            if finding := runner.first_finding():
                self.is_unfinished = finding.kind == "unjudged"
                return finding
        except (NoReferenceError, OverBudgetError) as error:
            return Finding(kind="unjudged", message=str(error))
        if self.record.found:
            return None
        why = None if self.check.verify else tally.why_unjudged()
        if not (why or self.check.verify) and (thin := tally.why_thin()):
            self.record.warnings.append(CaseWarning("unjudged", thin))
        if why and (self.check.peer or self.check.golden) and standards.remarks:
            why = f"nothing was judged: {next(iter(standards.remarks))}"
        return Finding(kind="unjudged", message=why) if why else None

    def _gauge(self, blueprint: Blueprint) -> Gauge:
        laboratory = Laboratory(blueprint.scope, self.request.max_steps, self.untimed, runs_in_budget=_GAUGED_RUNS)
        assert self.subject
        return Gauge(laboratory.simulate_jobs, self.subject.conditions_of_adapter(), self.engine)

    def _lacking(self, features: frozenset[str], blueprint: Blueprint | None = None) -> Finding | None:
        lacks = {self.engine.lacking(*each) for each in blueprint.textures.demands()} if blueprint else set()
        missing = ", ".join(sorted(filter(None, lacks | (features - self.engine.features))))
        return Finding(kind="unsupported", message=f"needs {missing}, which this adapter lacks") if missing else None

    def result(self, *findings: Finding) -> Case:
        finding = findings[0] if findings else None
        tally, notes = self.record.tally, []
        warnings = list(self.record.warnings)
        if finding and finding.kind == "unjudged" and finding.message not in (w.message for w in warnings):
            warnings.insert(0, CaseWarning(finding.kind, finding.message))
        if self.check.tolerance and self.check.tolerance.mode == "spec" and tally.closest:
            notes.append(Accuracy(self.request.name, *tally.closest).note)
        case = self.request.case(
            *findings,
            max_abs_err=finite(tally.max_abs_err),
            runs=tally.runs,
            seconds=time.perf_counter() - self.record.started,
            tolerance="; ".join(self.maker.reference.methods) if self.maker else "",
            tolerance_used=finite(tally.tolerance_used),
            **tally.counts._asdict(),
            judged_share=tally.judged_share,
            values=tuple(tally.values),
            probes=tuple(tally.probes),
            warnings=tuple(warnings),
            subgroup_sizes=tuple(sorted(tally.subgroup_sizes)),
            notes=(*notes, *(self.standards.remarks if self.standards else ()), *tally.freedoms),
            unreferenced=tuple(tally.unreferenced),
        )
        for probe in self.probes:
            case = probe.credited(case)
        return case
