"""What the stages of one case share: its subject, its clock, its budget for simulations, and the evidence so far."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from enum import Enum, unique
from functools import cached_property, partial
from typing import Protocol

from gpureport.case.differential import Differential, NoReferenceError, Rerunner
from gpureport.case.evidence import Evidence
from gpureport.case.remarks import Remark, Topic
from gpureport.case.tally import Tally
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Trial
from gpureport.case.trial.passes import resolve_passes
from gpureport.config.model import Check, Step
from gpureport.engines.interface import Buffers, Job, Outcome
from gpureport.engines.opening import open_engine
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError, OverBudget, OverBudgetError
from gpureport.engines.simulator.machine import Budget
from gpureport.engines.simulator.simulation import Conditions, simulate
from gpureport.errors import UserError
from gpureport.numerics.values import EVERYDAY
from gpureport.plan.blueprint import Blueprint, blueprint_of
from gpureport.plan.request import CaseRequest, Extents
from gpureport.plan.scope import Scope
from gpureport.prove.proving import is_proved
from gpureport.records import replace
from gpureport.results.accepting import Acceptance
from gpureport.wgsl.kernel import Kernel

# However many shapes share a check's budget, so that adding one neither turns a verdict green nor ends a sample.
_LEAST_STEPS_TO_JUDGE = 1_000_000
_LONGEST_SIMULATION_S = 600.0
_INSTRUMENT = "instrument"  # as a probe's name, for the sanitizer's runs on the adapter
_SLOWDOWN_BY_INSTRUMENT = 3  # of a run, at most
_MOST_FINISHES = 24  # of samples, on the adapter


class Announce(Protocol):
    """Tells the parent what is running and under which probes, for the report of a case that never comes back.

    With `own_limit_s`, the case's clock stands until the next announcement, which has to come within that time.
    """

    def __call__(self, activity: str, probes: tuple[str, ...], own_limit_s: float = 0, /) -> None: ...


@unique
class Purpose(Enum):
    """What a case simulates for, each with its share of the budget: so many of the longest runs, up to so many steps.

    The shares are apart so that the sanitizer, which comes first, cannot starve the others.
    """

    SANITIZING = 14, 20_000_000
    SAMPLING = 10, 20_000_000  # for the sanitizer, where the whole was too much
    MEASURING_ROUNDING = 3, 15_000_000
    JUDGING = 12, 15_000_000  # an element that may be right or wrong, such as a NaN
    ANALYSING = 16, 20_000_000


class SimulationBudget:
    """In steps, so that a verdict is the same on any machine. `factor` is that of --budget."""

    def __init__(self, steps_for_one: int, factor: float = 1.0) -> None:
        self.factor, self._unscaled = factor, steps_for_one
        self.steps_for_one = _scaled(steps_for_one, factor)
        self.spent: dict[Purpose, float] = dict.fromkeys(Purpose, 0.0)
        self.runs = self._finishes = 0
        self.last_steps = 0.0  # of the latest simulation
        self.most_steps = 0.0  # for one lane, in any

    @contextlib.contextmanager
    def simulation(self, purpose: Purpose, max_steps: int | None) -> Iterator[Budget]:
        """Raises OverBudgetError if the purpose has used up its share."""
        runs, most = purpose.value
        # A small factor must not change how rounding is measured or a NaN is judged.
        factor = max(self.factor, 1) if purpose in (Purpose.MEASURING_ROUNDING, Purpose.JUDGING) else self.factor
        least = _LEAST_STEPS_TO_JUDGE if purpose in (Purpose.JUDGING, Purpose.SAMPLING) else 1
        for_one = _scaled(max(self._unscaled, least), factor)
        if self.spent[purpose] >= (share := min(runs * for_one, _scaled(most, factor))):
            raise OverBudgetError(OverBudget("case", share))
        budget = Budget(min(max_steps or for_one, for_one))
        try:
            yield budget
        finally:
            self.spent[purpose] += budget.steps
            self.most_steps, self.last_steps = max(self.most_steps, budget.most_for_a_lane), budget.steps

    def spend_a_finish(self) -> None:
        """Raises OverBudgetError."""
        if self._finishes >= (most := _scaled(_MOST_FINISHES, max(self.factor, 1))):
            raise OverBudgetError(OverBudget("adapter", most))
        self._finishes += 1


def _scaled(steps: int, factor: float) -> int:
    return round(min(max(steps * factor, 1), sys.maxsize))  # the product may be infinite


class Context:
    """`passes`, `blueprint` and `maker` are worked out on first use, and may then raise UserError."""

    def __init__(self, check: Check, request: CaseRequest, announce: Announce = lambda *progress: None) -> None:
        self.check, self.request, self.announce = check, request, announce
        self.scope = Scope(check, request.shape)
        self.engine = open_engine(request.adapter)
        self.budget = SimulationBudget(request.max_steps, request.budget)
        self.evidence: list[Evidence] = []
        self.tally = Tally()
        self.is_read = False  # whether its kernels have been read, so that a compiler can be asked about them
        self.comments: tuple[Acceptance, ...] = ()  # in their shaders, that accept findings
        self.too_long_to_repeat: set[Kernel] = set()  # the kernels that only one family of values is sampled in
        self.ran_ahead: dict[Trial, Outcome] = {}  # plain runs, in a bundle
        self._started, self._earlier_s, self._untimed_s = time.perf_counter(), 0.0, 0.0

    @contextlib.contextmanager
    def stage(self) -> Iterator[None]:
        """Work that the case's clock counts, and that a mistake of the user's ends."""
        self._started = time.perf_counter()
        try:
            yield
        except (UserError, MemoryError) as error:
            self.note(error)
            self.is_read = False
        self._earlier_s, self._started = self.elapsed_s(), time.perf_counter()

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        """Runs that end early, with a remark, if there turns out to be nothing to hold their results to."""
        try:
            yield
        except NoReferenceError as error:
            self.note(Remark(Topic.NO_RESULT_FROM_PEER, (self.maker.reference.peer_name,), why=error.args[0]))
        except OverBudgetError as error:
            self.note(Remark(Topic.ROUNDING_NOT_MEASURED, why=error.halt))

    @cached_property
    def passes(self) -> tuple[Step, ...]:
        return resolve_passes(self.scope, self.request.seed)

    @cached_property
    def blueprint(self) -> Blueprint:
        return blueprint_of(self.scope, self.passes)

    @cached_property
    def kernels(self) -> list[Kernel]:
        return [each.kernel for each in self.blueprint.passes]

    @cached_property
    def maker(self) -> TrialMaker:
        return TrialMaker(self.blueprint, self.request.seed)

    @cached_property
    def probes(self) -> frozenset[str]:
        """The names of those that this case gets."""
        names = frozenset(self.check.probes) - set(self.request.without_probes)
        if not self.request.quick:
            return names
        return names & {"sanitize"} if self.check.has_unchecked_outputs else frozenset()  # little else judges those

    @property
    def extents(self) -> Extents | None:
        """None unless it has made trials, and is to be proved."""
        if not ("prove" in self.probes and "maker" in vars(self) and (extents := self.maker.arranger.extents())):
            return None
        return extents if self.passes == self.check.passes else replace(extents, passes=self.passes)

    @cached_property
    def is_proved(self) -> bool:
        """Free of races and stray indexes, at this shape."""
        return bool(self.extents and is_proved(self.blueprint, self.extents, self.request.budget))

    @property
    def tells_faults_apart(self) -> bool:
        """Some are accepted by their variable or their lines, so none may pass for a part of another."""
        return self.request.has_accepted or bool(self.comments) or any(each.variable for each in self.check.known)

    @property
    def tolerates_failures(self) -> bool:
        """It then has to go on past a finding, since that may not make it red."""
        return bool(self.check.known or self.check.advisory) or self.tells_faults_apart

    @cached_property
    def families(self) -> tuple[str, ...]:
        families = self.check.values
        if not (self.request.quick or self.request.is_brief):
            return families
        everyday = tuple(family for family in families if family in EVERYDAY)
        return everyday or (EVERYDAY if self.request.quick else families[:1])

    @cached_property
    def conditions(self) -> Conditions:
        """The adapter's, so that a simulated run can stand in for one there. Only the sanitizer tries others."""
        if not any(kernel.subgroup_uses for kernel in self.kernels):
            return Conditions()
        return Conditions(self.engine.subgroup_size(self.blueprint.subgroup_sizes) or Conditions().subgroup_size)

    def note(self, *evidence: Evidence) -> None:
        self.evidence += evidence

    def simulate(
        self,
        jobs: Sequence[Job],
        watchers: Sequence[Watcher] = (),
        purpose: Purpose = Purpose.ANALYSING,
        conditions: Conditions | None = None,
        max_steps: int | None = None,
        workgroups: Sequence[int] | None = None,
    ) -> list[Buffers]:
        """Jobs that differ only in their data, side by side. Raises HaltError."""
        starts, commands = [job.contents for job in jobs], jobs[0].commands
        activity = "simulating" if workgroups is None else f"simulating {len(workgroups):,} of its workgroups"
        with (
            self._untimed(activity, (), _LONGEST_SIMULATION_S * max(1, self.budget.factor)),
            self.budget.simulation(purpose, max_steps) as budget,
        ):
            results = simulate(starts, commands, conditions or self.conditions, watchers, budget, workgroups)
        self.budget.runs += len(jobs)
        return results

    def new_differential(self) -> Differential:
        """It measures rounding on the simulator, or on the adapter where that is too much."""
        rerunner = Rerunner(partial(self.simulate, purpose=Purpose.MEASURING_ROUNDING), self.engine)
        return Differential(self.maker.reference, rerunner)

    def execute_aside(self, job: Job) -> Buffers:
        """On the adapter, for the sanitizer. Raises HaltError, and UserError if the adapter refuses."""
        if _INSTRUMENT in self.request.without_probes:
            raise OverBudgetError(OverBudget("adapter"))
        limit_s = _SLOWDOWN_BY_INSTRUMENT * self.request.timeout_s
        with self._untimed("watching every workgroup on the adapter", (_INSTRUMENT,), limit_s):
            has_loops = any(dispatch.kernel.loops for dispatch in job.dispatches)
            (outcome,) = self.engine.execute(
                [replace(job, subgroup_sizes=self.blueprint.subgroup_sizes, is_audited=has_loops)]
            )
        if outcome.halt:
            raise HaltError(outcome.halt)
        return outcome.buffers

    @contextlib.contextmanager
    def _untimed(self, activity: str, probes: tuple[str, ...], limit_s: float) -> Iterator[None]:
        started = time.perf_counter()
        self.announce(activity, probes, limit_s)
        try:
            yield
        finally:
            self._untimed_s += time.perf_counter() - started
            self.announce("", ())

    def elapsed_s(self) -> float:
        return self._earlier_s + time.perf_counter() - self._started

    def timed_s(self) -> float:
        """What counts against the time-out. The sanitizer and other simulations have their budget instead."""
        return self.elapsed_s() - self._untimed_s
