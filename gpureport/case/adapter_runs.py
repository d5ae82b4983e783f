"""The stages on the adapter: every family of values plainly, and then under each probe."""

import contextlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from gpureport.case import evidence
from gpureport.case.context import Context
from gpureport.case.differential import Basis, Differential, MayDiffer
from gpureport.case.loading import can_run_arrangement
from gpureport.case.oracles.inspection import has_written_past_end, inspect, is_another_result
from gpureport.case.oracles.unreferenced import remarks_on_passed
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Probe, Repetition, Run, perform
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Recipe, Trial
from gpureport.engines.interface import Buffers, Halt, Outcome
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.errors import ShaderError, UserError
from gpureport.numerics.blocks import in_threads
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR

_KEPT_BYTES = 32 << 20  # of buffers. With its reference and bounds, a trial takes several times that.
_PIECE_BYTES = 1 << 20
_BATCH_BYTES = 4 << 20
_BATCH_SHARE = 0.05  # of the time-out, so that the pace is measured often enough
PLAIN_SHARE = 0.9  # of the time-out. A case whose plain runs do not fit is not judged, so they get nearly all of it.
_PROBE_SHARE = 0.75
_MOST_LANES_COMPARED = 1 << 16  # with the simulator, which has to run them again
_NOT_COMPARED = (Topic.ORDER_OF_ATOMICS_DECIDES, Topic.ANY_STORE_WINS)


def run_ahead(contexts: Sequence[Context]) -> None:
    """The plain runs of several cases, together. A case that meets any trouble here meets it again on its own."""
    trials: list[tuple[Context, Trial]] = []
    for context in contexts:
        with context.stage(), contextlib.suppress(UserError):
            own = list(context.maker.trials(context.families))
            if all(can_run_arrangement(context, each) for each in {trial.arrangement for trial in own}):
                trials += [(context, trial) for trial in own]
    with contextlib.suppress(UserError):
        outcomes = contexts[0].engine.execute([trial.job for _, trial in trials]) if trials else ()
        for (context, trial), outcome in zip(trials, outcomes, strict=True):
            context.ran_ahead[trial] = outcome


class Runner:
    """Notes a `Failure` for the first run that shows each fault, and stops once there is nothing left to judge."""

    def __init__(self, context: Context, differential: Differential, sanitized: evidence.Sanitized | None) -> None:
        self._context, self._differential, self._sanitized = context, differential, sanitized
        self._schedule = Schedule(context.timed_s, context.request.timeout_s)
        self._kept = _KeptTrials(context.maker)
        self._allowed = {trial.arrangement for trial in context.ran_ahead}  # by the limits
        self._failed_in: dict[int, frozenset[str]] = {}  # the buffers of each plain run, by turn
        self._seen: set[tuple[str, str]] = set()  # sorts of fault, each with a buffer
        self._first: tuple[Trial, Buffers] | None = None  # a plain run, where the simulator is to be held to it
        self._is_halted = False  # so that the case is not judged, or not in full
        self._is_all_wrong = False

    @property
    def wrong_buffers(self) -> frozenset[str]:
        return frozenset(buffer for _, buffer in self._seen)

    def run_plainly(self, later: Sequence[Probe], on_pass: Callable[[Trial], None]) -> bool:
        """Whether they all ran. It keeps the trials that the `later` probes want."""
        context = self._context
        judge = partial(self._judge_plain, later, on_pass)
        self._schedule.run(map(Run, context.maker.trials(context.families)), PLAIN_SHARE, partial(self._batch, judge))
        if self._schedule.is_cut_short and not self._seen:
            context.note(Remark(Topic.PLAIN_RUNS_CUT_SHORT, tuple(context.tally.values), context.tally.runs))
            self._is_halted = True
        if not self._is_halted:
            context.note(evidence.AdapterRan(context.conditions.subgroup_size))
        return not self._is_halted

    def run_under(self, probes: Sequence[Probe]) -> None:
        if self._is_halted or self._is_all_wrong or not (probes := self._kept.wanting(probes)):
            return
        names = tuple(probe.name for probe in probes)
        self._context.announce(f"the plain runs had passed; running the probes {', '.join(names)}", names)
        self._schedule.run(self._kept.runs(probes), _PROBE_SHARE, partial(self._batch, self._judge_changed))
        if self._schedule.is_cut_short:
            self._context.note(*(Remark(Topic.PROBES_CUT_SHORT, probe=name) for name in names))

    def is_judged(self) -> bool:
        """Whether the runs could have told a wrong kernel from a right one. It notes why not, or if only just."""
        context = self._context
        if self._is_halted or self._seen or context.check.verify:
            return not self._is_halted
        if not (why := context.tally.why_unjudged()):
            context.note(*filter(None, [context.tally.thinly_judged()]))
            return True
        excuses = (each for each in self._differential.remarks if each.topic in _NOT_COMPARED)
        context.note(replace(why, because=next(excuses, None)))
        return False

    def compare_with_simulator(self) -> None:
        """With no formula, only the adapter can show that the simulator computes what the kernel does."""
        context, sanitized = self._context, self._sanitized
        if not (sanitized and sanitized.runs and self._first) or sanitized.harms or sanitized.harmless:
            return
        with contextlib.suppress(UserError, OverBudgetError):
            for name, wrong in self._differential.unlike_simulator(*self._first):
                return context.note(evidence.Differs(name, int(np.count_nonzero(wrong)), wrong.size))

    def _plain_result(self, trial: Trial) -> Buffers:
        return self._kept.result_of(trial) or next(self._context.engine.execute([trial.job])).buffers

    def _batch(self, judge: Callable[[Run, Outcome], None], runs: list[Run]) -> bool:
        """Whether to go on."""
        context = self._context
        for arrangement in {run.trial.arrangement for run in runs} - self._allowed:
            if not can_run_arrangement(context, arrangement):
                self._is_halted = True
                return False
            self._allowed.add(arrangement)
        if context.tally.runs and not runs[0].change:
            families = ", ".join(dict.fromkeys(run.trial.values.family for run in runs))
            context.announce(f"the first run had passed; running the values {families}", ())
        has_run = all(not run.change and run.trial in context.ran_ahead for run in runs)
        outcomes = [context.ran_ahead[run.trial] for run in runs] if has_run else perform(context.engine, runs)
        for run, outcome in zip(runs, outcomes, strict=True):
            judge(run, outcome)
            if self._is_halted or self._is_all_wrong:
                return False
        return True

    def _judge_plain(
        self, later: Sequence[Probe], on_pass: Callable[[Trial], None], run: Run, outcome: Outcome
    ) -> None:
        context, trial = self._context, run.trial
        context.tally.count(run)
        if outcome.halt:
            return self._halt(outcome.halt)
        run = replace(run, held_to=self._differential.references(trial), may_differ=MayDiffer(True, "moved"))
        faults = self._judge(run, outcome.buffers)
        self._failed_in[trial.turn] = frozenset().union(*(fault.buffers for fault in faults))
        self._kept.add(trial, outcome.buffers, [probe for probe in later if probe.wants(trial)])
        if not (faults or self._is_halted):
            context.note(*remarks_on_passed(context, trial, outcome.buffers))
            on_pass(trial)
            is_whole = self._sanitized and self._sanitized.runs and not self._sanitized.share
            is_worth_it = context.request.adapter != SIMULATOR and trial.arrangement.lanes <= _MOST_LANES_COMPARED
            if trial.is_first and trial.arrangement.unreferenced and is_whole and is_worth_it:
                self._first = trial, outcome.buffers
        return None

    def _judge_changed(self, run: Run, outcome: Outcome) -> None:
        assert run.change
        if outcome.halt:
            return self._context.note(evidence.ProbeRunHalted(run.change, outcome.halt))
        self._context.tally.count(run)
        trial, buffers = run.trial, outcome.buffers
        if not run.has_tighter_bound:
            # Most probes change nothing in a right kernel's result, and a checksum is cheaper than judging.
            if self._kept.is_plain_result(trial, buffers) and not has_written_past_end(run, buffers):
                return None
            if trial.arrangement.unreferenced:
                other = self._differential.first_result(trial, self._plain_result(trial), Basis("plain run"))
                run = replace(run, held_to=(other,), may_differ=MayDiffer(rounds=run.rewriter is not None))
        spoiled = frozenset(buffer for sort, buffer in self._seen if sort != "maths")
        if run.is_less_accurate:  # it can still be judged on a trial that was right, unless that was luck
            spoiled = self._failed_in[trial.turn] | (self._sanitized.spoiled if self._sanitized else frozenset())
        self._judge(replace(run, spoiled=spoiled), buffers)
        return None

    def _judge(self, run: Run, buffers: Buffers) -> list[evidence.Fault]:
        context = self._context
        inspection = inspect(context, run, buffers)
        if (inspection.faults or not run.change or run.has_tighter_bound) and not self._seen:
            context.tally.measure(run, inspection)
        new = [
            fault
            for fault in inspection.faults
            if self._seen.isdisjoint(_marks(run, fault, context.tolerates_failures))
        ]
        if (new or self._may_have_been_cut(run)) and (halt := self._audit(run)):
            self._halt(halt)
            return []
        for fault in new:
            self._seen |= _marks(run, fault, context.tolerates_failures)
            context.note(self._failure(run, fault))
        if new and run.trial.arrangement.results <= self.wrong_buffers and not context.tolerates_failures:
            self._is_all_wrong = True
        return inspection.faults

    def _halt(self, halt: Halt) -> None:
        self._context.note(halt)
        self._is_halted = True

    def _may_have_been_cut(self, run: Run) -> bool:
        """A driver that ends loops early may give a result that passes: with no formula, or for an endless loop."""
        sanitized, arrangement = self._sanitized, run.trial.arrangement
        if run.change or not run.trial.is_first or not (sanitized or arrangement.unchecked):
            return False
        if not any(kernel.loops for kernel in arrangement.kernels):
            return False
        if sanitized and sanitized.share and sanitized.share.audited_on == self._context.request.adapter:
            return False
        most = self._context.engine.most_loop_passes()
        return most is not None and not (sanitized and sanitized.is_complete and sanitized.most_steps < most)

    def _audit(self, run: Run) -> Halt | None:
        """Whether the driver is to blame. A run that performs itself has seen to that."""
        with contextlib.suppress(ShaderError):  # there may be no binding to spare for an audit
            job = replace(run.trial.job if run.perform else run.job, is_audited=True)
            return next(self._context.engine.execute([job])).halt
        return None

    def _failure(self, run: Run, fault: evidence.Fault) -> evidence.Failure:
        """The fault, in the run that tells most about it."""
        may_be_race = "repeat" in self._context.probes and not (self._sanitized and self._sanitized.harms)
        if may_be_race and not run.change and fault.kind == "mismatch" and fault.elements:
            if is_another_result(fault, self._fault_like(fault, run)):
                return evidence.Failure(replace(run, change=Repetition()), fault)
        elif not isinstance(fault, evidence.StrayWrite):
            for narrower in run.narrower():
                narrower = replace(narrower, held_to=run.held_to, may_differ=run.may_differ, spoiled=run.spoiled)
                if found := self._fault_like(fault, narrower):
                    return evidence.Failure(narrower, found)
        return evidence.Failure(run, fault)

    def _fault_like(self, earlier: evidence.Fault, run: Run) -> evidence.Fault | None:
        outcome = next(perform(self._context.engine, [run]))
        faults = [] if outcome.halt else inspect(self._context, run, outcome.buffers).faults
        return next((fault for fault in faults if fault.buffers & earlier.buffers), None)


def _marks(run: Run, fault: evidence.Fault, is_tolerant: bool) -> set[tuple[str, str]]:
    """Many runs show one fault. But a stray write, a missing one and weak maths do not follow from a wrong value."""
    sort = "maths" if run.is_less_accurate else "value"
    if isinstance(fault, evidence.StrayWrite) or (isinstance(fault, evidence.NeverWritten) and is_tolerant):
        sort = fault.kind
    return {(sort, buffer) for buffer in fault.buffers}


class _PlainRun(Struct):
    """Kept for the probes' turn. Past a budget of memory, only its recipe and its checksums are held."""

    recipe: Recipe
    wanted_by: Sequence[Probe]
    sizes: dict[str, int]  # of each buffer
    checksums: list[int]
    trial: Trial | None = None
    result: Buffers | None = None


class _KeptTrials:
    def __init__(self, maker: TrialMaker) -> None:
        self._maker = maker
        self._by_turn: dict[int, _PlainRun] = {}
        self._size_bytes = 0

    def add(self, trial: Trial, result: Buffers, wanted_by: Sequence[Probe]) -> None:
        if not wanted_by:
            return
        sizes = {name: len(content) for name, content in result.items()}
        plain = _PlainRun(trial.recipe, wanted_by, sizes, _checksums(result, sizes))
        self._by_turn[trial.turn] = plain
        self._size_bytes += sum(trial.arrangement.sizes.values())
        if self._size_bytes <= _KEPT_BYTES:
            plain.trial, plain.result = trial, result

    def wanting(self, probes: Sequence[Probe]) -> list[Probe]:
        return [probe for probe in probes if any(probe in each.wanted_by for each in self._by_turn.values())]

    def runs(self, probes: Sequence[Probe]) -> Iterator[Run]:
        for plain in self._by_turn.values():
            if own := [probe for probe in probes if probe in plain.wanted_by]:
                yield from self._runs_of(plain.trial or self._maker.trial(plain.recipe), own)

    @staticmethod
    def _runs_of(trial: Trial, probes: Sequence[Probe]) -> Iterator[Run]:
        """A function of its own, so that one trial is let go of before the next is made."""
        for probe in probes:
            yield from probe.runs(trial)

    def result_of(self, trial: Trial) -> Buffers | None:
        plain = self._by_turn.get(trial.turn)
        return plain.result if plain else None

    def is_plain_result(self, trial: Trial, buffers: Buffers) -> bool:
        """Whatever follows the bytes that the plain run had does not count."""
        plain = self._by_turn[trial.turn]
        return _checksums(buffers, plain.sizes) == plain.checksums


def _checksums(buffers: Buffers, sizes: Mapping[str, int]) -> list[int]:
    """A changed piece keeps its checksum once in four billion times."""
    used = [buffers[name][:size] for name, size in sizes.items()]
    pieces = [each[start : start + _PIECE_BYTES].data for each in used for start in range(0, len(each), _PIECE_BYTES)]
    return in_threads(zlib.crc32, pieces) if len(pieces) > len(used) else list(map(zlib.crc32, pieces))


class Schedule:
    """Cuts runs into batches, and stops where the time-out has no room for the next."""

    def __init__(self, elapsed_s: Callable[[], float], timeout_s: float) -> None:
        self._elapsed_s = elapsed_s
        self._timeout_s = timeout_s
        self._paces_s: list[float] = []  # for one run, in each batch so far
        self.is_cut_short = False

    def run(self, runs: Iterable[Run], share: float, perform: Callable[[list[Run]], bool]) -> None:
        """For as long as `perform` says to go on."""
        waiting, goes_on = iter(runs), True
        while goes_on and not self.is_cut_short:
            since = self._elapsed_s()
            if not (batch := self._next_batch(waiting, share)):
                break
            goes_on = perform(batch)
            self._paces_s.append((self._elapsed_s() - since) / len(batch))
            batch.clear()  # before the next is made, since a large trial is most of a case's memory

    def _next_batch(self, runs: Iterator[Run], share: float) -> list[Run]:
        batch: list[Run] = []
        for run in runs:
            if not self._has_room(len(batch) + 1, share):
                self.is_cut_short = True
                break
            batch.append(run)
            if self._is_full(batch):
                break
        return batch

    def _is_full(self, batch: list[Run]) -> bool:
        if not self._paces_s:
            return True  # most faults and hangs show in the first run
        is_long = len(batch) * min(self._paces_s) > _BATCH_SHARE * self._timeout_s
        return is_long or len(batch) * sum(batch[-1].trial.arrangement.sizes.values()) > _BATCH_BYTES

    def _has_room(self, runs: int, share: float) -> bool:
        # The first batch's pace is mostly the compiler's, so it alone never cuts a case short.
        if len(self._paces_s) < 2:
            return True
        return self._elapsed_s() + runs * min(self._paces_s) <= share * self._timeout_s
