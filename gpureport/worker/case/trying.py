"""Runs a case's trials: every family of values plainly, then under each probe, up to the first finding."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Protocol, TypeVar

from msgspec import Struct, field

from gpureport.engines.interface import Buffers, Engine, Job, Observation, Outcome
from gpureport.errors import ShaderError, UserError
from gpureport.numerics.values import EVERYDAY
from gpureport.plan import limits
from gpureport.plan.request import CaseRequest, Sanitized
from gpureport.records import replace
from gpureport.results.cases import CaseWarning, Finding
from gpureport.worker.case.bindings import refused_binding
from gpureport.worker.case.kept import KeptTrials
from gpureport.worker.case.schedule import PLAIN_SHARE, PROBE_SHARE, Schedule
from gpureport.worker.case.tally import Tally
from gpureport.worker.judging.explaining import explain
from gpureport.worker.judging.faults import Fault
from gpureport.worker.judging.inspection import has_stray_write, inspect, is_another_result
from gpureport.worker.judging.saved_arrays import saved_arrays
from gpureport.worker.judging.undefined import nan_warnings
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.likeness.standard import Leeway
from gpureport.worker.probing import Probe, Run, Subject, perform
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Arrangement, Trial

T = TypeVar("T")
# Work that stops now and then for other cases to catch up, or to have its jobs run together with theirs.
Steps = Generator[list[Job] | None, list[Outcome] | None, T]

_PROBES_CUT_SHORT = "cut short: some probes' runs were left out to finish in time; raise `timeout` to run them all"
_PLAIN_CUT_SHORT = "cut short: only {} fitted in the time, which is no pass; raise `timeout`, or narrow `values`"


class Announce(Protocol):
    """What is running, in words, and under which probes."""

    def __call__(self, activity: str, probes: tuple[str, ...], is_untimed: bool = False, /) -> None: ...


class Record(Struct):
    """What a case has to show, however it ends."""

    started: float
    untimed_s: float = 0.0
    tally: Tally = field(default_factory=Tally)
    warnings: list[CaseWarning] = field(default_factory=list)
    found: dict[Finding, bytes | None] = field(default_factory=dict)  # by the runs on the adapter, with the arrays
    spoiled: frozenset[str] = frozenset()  # the buffers that those found wrong

    def timed_s(self) -> float:
        """What counts against the time-out."""
        return time.perf_counter() - self.started - self.untimed_s

    @contextlib.contextmanager
    def untimed(self, announce: Announce) -> Iterator[None]:
        announce("simulating", (), True)
        started = time.perf_counter()
        try:
            yield
        finally:
            self.untimed_s += time.perf_counter() - started
            announce("", ())


class TrialRunner(Struct, dict=True):
    engine: Engine
    request: CaseRequest
    maker: TrialMaker
    probes: Sequence[Probe]
    record: Record
    announce: Announce
    on_pass: Callable[[Trial], None]
    standards: Standards
    subject: Subject
    _failed_in: dict[int, frozenset[str]] = field(default_factory=dict)  # the buffers of each plain run, by turn
    _seen: set[tuple[str, str]] = field(default_factory=set)
    _kept: KeptTrials = field(default_factory=KeptTrials)
    _allowed: set[Arrangement] = field(default_factory=set)  # that the limits allow
    _taken: dict[Trial, Outcome] = field(default_factory=dict)

    @cached_property
    def _families(self) -> tuple[str, ...]:
        families = self.maker.blueprint.check.values
        if not (self.request.quick or self.request.is_brief):
            return families
        return tuple(family for family in families if family in EVERYDAY) or (
            EVERYDAY if self.request.quick else families[:1]
        )

    def run_ahead(self) -> Steps[None]:
        """The plain runs, for `first_finding`. There are none where that has an error or a limit to report."""
        try:
            trials = yield from self.maker.trials_in_stages(self._families)
            yield None
            if self._first_refusal(trials):
                return
        except UserError:
            return
        outcomes = yield [trial.job for trial in trials]
        self._taken = dict(zip(trials, outcomes or (), strict=False))

    def first_finding(self) -> Finding | None:
        families, tally = self._families, self.record.tally
        if finding := next(filter(None, (probe.screen(self.maker, families) for probe in self.probes)), None):
            return finding
        schedule = Schedule(self.record.timed_s, self.request.timeout_s)
        if self._taken:
            finding = self._judge(list(map(Run, self._taken)), self._taken.values())
        else:
            finding = schedule.first_finding(map(Run, self.maker.trials(families)), PLAIN_SHARE, self._run_batch)
        if finding:
            return finding
        if schedule.is_cut_short and not self.record.found:
            message = _PLAIN_CUT_SHORT.format(f"{tally.runs} of the plain runs (on {', '.join(tally.values)} values)")
            self.record.warnings.append(CaseWarning("timeout", message))
            return Finding(kind="unjudged", message=message)
        running: dict[Probe, None] = {}
        runs = chain.from_iterable(map(partial(self._probe_runs, running), self._kept.trials(self.maker)))
        finding = schedule.first_finding(runs, PROBE_SHARE, self._run_batch)
        if schedule.is_cut_short and not finding:
            self.record.warnings.append(CaseWarning("timeout", _PROBES_CUT_SHORT))
            for probe in running:
                probe.left_out[_PROBES_CUT_SHORT] = None
        return finding

    def _probe_runs(self, running: dict[Probe, None], trial: Trial) -> Iterator[Run]:
        wanting = [probe for probe in self.probes if probe.wants(trial)]
        if not running.keys() >= set(wanting):
            running |= dict.fromkeys(wanting)
            names = tuple(probe.name for probe in running)
            self.announce(f"the plain runs had passed; running the probes {', '.join(names)}", names)
        return chain.from_iterable(probe.runs(trial) for probe in wanting)

    def _refusal(self, arrangement: Arrangement, is_held: bool) -> Finding | None:
        blueprint, dispatches, sizes = self.maker.blueprint, arrangement.dispatches, arrangement.sizes
        needs = chain(limits.buffer_needs(blueprint, sizes), limits.dispatch_needs(blueprint, dispatches, sizes))
        needs = chain(needs, limits.texture_needs(arrangement.textures))
        rules = self.engine.adapter.limits, is_held and blueprint.check.limits == "webgpu"
        return refused_binding(blueprint, dispatches, *rules) or limits.over_limit(needs, *rules)

    def _first_refusal(self, trials: Iterable[Trial]) -> Finding | None:
        for arrangement in dict.fromkeys(trial.arrangement for trial in trials):
            if arrangement not in self._allowed and (finding := self._refusal(arrangement, True)):
                if finding.kind != "limit" or not self.maker.blueprint.check.tolerates_failures:
                    return finding
                if all(each.kind != "limit" for each in self.record.found):
                    self.record.found[finding] = None
                if skip := self._refusal(arrangement, False):
                    return skip
            self._allowed.add(arrangement)
        return None

    def _run_batch(self, runs: list[Run]) -> Finding | None:
        if finding := self._first_refusal(run.trial for run in runs):
            return finding
        if self.record.tally.runs and not runs[0].probe:
            families = ", ".join(dict.fromkeys(run.trial.values.family for run in runs))
            self.announce(f"the first run had passed; running the values {families}", ())
        return self._judge(runs, perform(self.engine, runs))

    def _judge(self, runs: Sequence[Run], outcomes: Iterable[Outcome]) -> Finding | None:
        tally = self.record.tally
        for run, outcome in zip(runs, outcomes, strict=True):
            if outcome.observations and run.probe:
                # A wait that the probe's own order made endless, or a budget, is no fault of the kernel.
                run.probe.left_out[f"{run.change}: {outcome.observations[0].message}"] = None
                continue
            tally.count(run)
            if outcome.observations:
                return _observed(outcome.observations[0])
            if self._is_as_passed(run, outcome.buffers):
                continue
            run = replace(self._with_standards(run), spoiled=self._spoiled_for(run))
            inspection = inspect(self.maker.blueprint.scope, run, outcome.buffers)
            if (inspection.fault or not run.probe or run.is_widened) and not self.record.found:
                tally.measure(run, inspection)
            if (inspection.fault or self._may_be_cut(run)) and (observed := self._audit(run)):
                return observed
            for fault in filter(partial(self._is_new, run), inspection.faults):
                finding, saved = self._finding(run, fault)
                self.record.found.setdefault(finding, saved)
                self.record.spoiled |= fault.buffers
            check, results = self.maker.blueprint.check, run.trial.arrangement.results
            if inspection.fault and not check.tolerates_failures and (results <= self.record.spoiled or not results):
                return next(iter(self.record.found))
            if not run.probe:
                self._failed_in[run.trial.turn] = frozenset().union(*(each.buffers for each in inspection.faults))
                if any(probe.wants(run.trial) for probe in self.probes):
                    self._kept.add(run.trial, outcome.buffers)
            if not (run.probe or inspection.fault):
                tally.note_unwritten(run.trial, outcome.buffers)
                warnings = nan_warnings(self.maker.blueprint.check, run.trial, outcome.buffers)
                self.record.warnings += [each for each in warnings if each not in self.record.warnings]
                for probe in self.probes if run.trial.is_first else ():
                    probe.compare_first_result(run.trial, outcome.buffers, self.standards)
                self.on_pass(run.trial)
        return None

    def _spoiled_for(self, run: Run) -> frozenset[str]:
        """Weak maths can still be judged on a trial that was right, unless a hazard leaves its result to luck."""
        if not run.probe:
            return frozenset()
        if not run.is_less_accurate:
            return self.record.spoiled
        return self._failed_in[run.trial.turn] | (self.subject.sanitized or Sanitized()).spoiled

    def _is_new(self, run: Run, fault: Fault) -> bool:
        """Many runs show one fault. Neither a stray write nor weak maths follows from a wrong value."""
        mark = "stray" if fault.kind == "out-of-bounds" else "maths" if run.is_less_accurate else "value"
        is_new = self._seen.isdisjoint(marks := {(mark, buffer) for buffer in fault.buffers})
        self._seen |= marks
        return is_new

    def _may_be_cut(self, run: Run) -> bool:
        """A driver that ends loops early may give a result that passes, with no formula or for an endless loop."""
        sanitized, arrangement = self.subject.sanitized, run.trial.arrangement
        if run.probe or not run.trial.is_first or not (sanitized or arrangement.unchecked):
            return False
        if not any(kernel.loops for kernel in arrangement.kernels):
            return False
        most = self.engine.most_loop_passes()
        return most is not None and not (sanitized and sanitized.is_complete and sanitized.most_steps < most)

    def _audit(self, run: Run) -> Finding | None:
        with contextlib.suppress(ShaderError):  # there may be no binding to spare for an audit
            for observation in next(perform(self.engine, [replace(run, is_audited=True)])).observations:
                return _observed(observation)
        return None

    def _with_standards(self, run: Run) -> Run:
        trial = run.trial
        if not run.probe:
            return replace(run, standards=self.standards.references(trial), leeway=Leeway(True, "moved"))
        if run.is_widened or not trial.arrangement.unreferenced:
            return run
        result = self._kept.result_of(trial) or next(self.engine.execute([trial.job])).buffers
        standard = self.standards.first_result(trial, result, "the plain run")
        return replace(run, standards=(standard,), leeway=Leeway(rounds=run.rewriter is not None))

    def _is_as_passed(self, run: Run, buffers: Buffers) -> bool:
        """Most probes change nothing in a right kernel's result, and a checksum is cheaper than judging."""
        if not run.probe or run.is_widened:
            return False
        return self._kept.is_plain_result(run.trial, buffers) and not has_stray_write(run, buffers)

    def _finding(self, run: Run, fault: Fault) -> tuple[Finding, bytes | None]:
        plain_kinds = () if run.probe else (fault.kind,)
        if not run.probe:
            claims = (probe.claim(run, partial(self._varies, run, fault)) for probe in self.probes)
            run = next(filter(None, claims), run)
        elif fault.kind != "out-of-bounds":
            for narrower in run.probe.narrowed(run):
                if found := self._fault_of(replace(narrower, spoiled=run.spoiled), fault):
                    run, fault = narrower, found
                    break
        finding = symptom = explain(run, fault)
        for probe in self.probes:
            finding = probe.diagnose(run, finding, fault)
        # Whether a race shows the same way twice is chance, which must not decide whether it is tolerated.
        kinds = dict.fromkeys([*finding.symptoms, symptom.kind, *(plain_kinds if finding.kind != symptom.kind else ())])
        finding = replace(finding, symptoms=tuple(kind for kind in kinds if kind != finding.kind))
        same = (each for each in self.record.found if (each.kind, each.message) == (finding.kind, finding.message))
        return next(same, finding), saved_arrays(run, fault)

    def _fault_of(self, run: Run, like: Fault) -> Fault | None:
        outcome = next(perform(self.engine, [run]))
        faults = [] if outcome.observations else inspect(self.maker.blueprint.scope, run, outcome.buffers).faults
        return next((each for each in faults if each.buffers & like.buffers), None)

    def _varies(self, run: Run, fault: Fault) -> bool:
        """Whether a plain run that failed gives another result when it is run again."""
        is_numeric = fault.kind == "mismatch" and fault.got is not None
        return is_numeric and is_another_result(fault, self._fault_of(run, fault))


def _observed(observation: Observation) -> Finding:
    return Finding(kind=observation.kind, message=observation.message, places=observation.places)
