"""What the stages of one case share: its subject, its clock, its budget for simulations, and the evidence so far."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from enum import Enum, unique
from functools import cached_property
from typing import Protocol

from gpureport.case.evidence import Evidence
from gpureport.case.tally import Tally
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Trial
from gpureport.case.trial.passes import resolve_passes
from gpureport.config.model import Check, Step
from gpureport.engines.interface import Buffers, Job, Outcome
from gpureport.engines.opening import open_engine
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import OverBudget, OverBudgetError
from gpureport.engines.simulator.machine import Budget
from gpureport.engines.simulator.simulation import Conditions, simulate
from gpureport.errors import UserError
from gpureport.numerics.values import EVERYDAY
from gpureport.plan.blueprint import Blueprint, blueprint_of
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope
from gpureport.wgsl.kernel import Kernel

_LEAST_TO_JUDGE = 1_000_000  # steps, so that adding shapes to a check does not turn such a verdict green
_LONGEST_SIMULATION_S = 600.0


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

    SANITIZING = 12, 20_000_000
    MEASURING_ROUNDING = 3, 15_000_000
    JUDGING = 12, 15_000_000  # an element that may be right or wrong, such as a NaN
    ANALYSING = 16, 20_000_000


class SimulationBudget:
    """In steps, so that a verdict is the same on any machine. `factor` is that of --budget."""

    def __init__(self, steps_for_one: int, factor: float = 1.0) -> None:
        self.factor, self._unscaled = factor, steps_for_one
        self.steps_for_one = _scaled(steps_for_one, factor)
        self.spent: dict[Purpose, float] = dict.fromkeys(Purpose, 0.0)
        self.runs = 0
        self.most_steps = 0.0  # that one simulation has taken

    @contextlib.contextmanager
    def simulation(self, purpose: Purpose, max_steps: int | None) -> Iterator[Budget]:
        """Raises OverBudgetError if the purpose has used up its share."""
        runs, most = purpose.value
        # A small factor must not change how rounding is measured or a NaN is judged.
        factor = self.factor if purpose in (Purpose.SANITIZING, Purpose.ANALYSING) else max(self.factor, 1)
        for_one = max(_scaled(self._unscaled, factor), _LEAST_TO_JUDGE if purpose is Purpose.JUDGING else 1)
        if self.spent[purpose] >= (share := min(runs * for_one, _scaled(most, factor))):
            raise OverBudgetError(OverBudget("case", share))
        budget = Budget(min(max_steps or for_one, for_one))
        try:
            yield budget
        finally:
            self.spent[purpose] += budget.steps
            self.most_steps = max(self.most_steps, budget.steps)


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
        self.is_read = False  # its kernels are, so that a compiler can be asked about them
        self.ran_ahead: dict[Trial, Outcome] = {}  # plain runs, in a bundle
        self._started, self._earlier_s, self._simulating_s = time.perf_counter(), 0.0, 0.0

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
        return Conditions(self.engine.subgroup_size(self.check.subgroup_sizes) or Conditions().subgroup_size)

    def note(self, *evidence: Evidence) -> None:
        self.evidence += evidence

    def simulate(
        self,
        jobs: Sequence[Job],
        watchers: Sequence[Watcher] = (),
        purpose: Purpose = Purpose.ANALYSING,
        conditions: Conditions | None = None,
        max_steps: int | None = None,
    ) -> list[Buffers]:
        """Jobs that differ only in their data, side by side. Raises HaltError."""
        starts, started = [job.contents for job in jobs], time.perf_counter()
        self.announce("simulating", (), _LONGEST_SIMULATION_S * max(1, self.budget.factor))
        try:
            with self.budget.simulation(purpose, max_steps) as budget:
                results = simulate(starts, jobs[0].commands, conditions or self.conditions, watchers, budget)
        finally:
            self._simulating_s += time.perf_counter() - started
            self.announce("", ())
        self.budget.runs += len(jobs)
        return results

    def elapsed_s(self) -> float:
        return self._earlier_s + time.perf_counter() - self._started

    def timed_s(self) -> float:
        """What counts against the time-out. Simulations have their budget instead."""
        return self.elapsed_s() - self._simulating_s
