"""Some trials on the simulator under one set of conditions: once as they are, then with one thing changed at a time."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Self

import numpy as np
from msgspec import Struct, field

from gpureport.engines.interface import Buffers, Job
from gpureport.engines.simulator.checkers.hazards import Alternative
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import OverBudgetError, StuckError
from gpureport.engines.simulator.machine import Budget
from gpureport.engines.simulator.simulation import Conditions, simulate
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.worker.judging.faults import Fault
from gpureport.worker.judging.inspection import inspect, is_another_result
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.likeness.standard import Leeway
from gpureport.worker.probing import Run, Subject

_RUNS_IN_BUDGET = 12  # the steps of all of a case's simulations, as a multiple of the most that one may take
_MOST_STEPS_IN_ALL = 20_000_000


class Laboratory(Struct):
    """What all of a case's simulations share."""

    scope: Scope
    max_steps: int  # for one simulation
    untimed: Callable[[], AbstractContextManager[None]]
    spent_steps: float = 0
    runs: int = 0
    most_steps: float = 0
    runs_in_budget: int = _RUNS_IN_BUDGET

    @classmethod
    def for_case(cls, subject: Subject, scope: Scope) -> Self:
        return cls(scope, subject.request.max_steps, subject.untimed)

    def simulate(self, runs: Sequence[Run], conditions: Conditions, watchers: Sequence[Watcher]) -> list[Buffers]:
        return self.simulate_jobs([run.job for run in runs], conditions, watchers)

    def simulate_jobs(self, jobs: Sequence[Job], conditions: Conditions, watchers: Sequence[Watcher]) -> list[Buffers]:
        """Raises HaltError."""
        if self.spent_steps >= (most := min(self.runs_in_budget * self.max_steps, _MOST_STEPS_IN_ALL)):
            raise OverBudgetError(f"the case had used up its {most:,} steps")
        budget = Budget(self.max_steps)
        try:
            with self.untimed():
                results = simulate([job.contents for job in jobs], jobs[0].commands, conditions, watchers, budget)
        finally:
            self.spent_steps += budget.steps
            self.most_steps = max(self.most_steps, budget.steps)
        self.runs += len(jobs)
        return results


class Consequence(Struct, frozen=True):
    """A run that WGSL allows, and that goes wrong."""

    run: Run
    outcome: Fault | StuckError
    has_late_workgroups: bool = False  # some started only when the others had ended


class Experiment(Struct):
    laboratory: Laboratory
    runs: Sequence[Run]
    conditions: Conditions
    standards: Standards | None = None  # for the outputs with no formula
    _results: list[Buffers] = field(default_factory=list)
    _faults: list[list[Fault]] = field(default_factory=list)

    def run_as_is(self, watchers: Sequence[Watcher]) -> None:
        self._results = self.laboratory.simulate(self.runs, self.conditions, watchers)
        self._faults = [self._faults_of(run, result) for run, result in zip(self.runs, self._results, strict=True)]

    def as_standard(self, what: str, outputs: Collection[str]) -> list[Run]:
        """Its runs, with these outputs held to what they were here."""
        assert self.standards
        runs = []
        for run, result in zip(self.runs, self._results, strict=True):
            standard = self.standards.first_result(run.trial, result, what)
            standard = replace(standard, wanted={name: standard.wanted[name] for name in outputs})
            runs.append(replace(run, standards=(*run.standards, standard), leeway=Leeway(True, "moved")))
        return runs

    def _held_to(self, run: Run, result: Buffers, leeway: Leeway) -> Run:
        if not (self.standards and run.trial.arrangement.unreferenced):
            return run
        standard = self.standards.first_result(run.trial, result, "the run without that")
        return replace(run, standards=(standard,), leeway=leeway)

    def failure(self, spoiled: frozenset[str] = frozenset()) -> Consequence | None:
        """Of the trials as they are, outside the spoiled buffers."""
        faults = ((run, fault) for run, own in zip(self.runs, self._faults, strict=True) for fault in own)
        return next((Consequence(run, fault) for run, fault in faults if spoiled.isdisjoint(fault.buffers)), None)

    def consequence(self, alternative: Alternative, spoiled: frozenset[str]) -> Consequence | None:
        """Where the alternative gives another result, and one of the two is wrong. Raises OverBudgetError."""
        conditions = replace(self.conditions, **alternative.conditions)
        try:
            results = self.laboratory.simulate(self.runs, conditions, [alternative.watcher()])
        except StuckError as stuck:
            run = replace(self.runs[stuck.copy], change=alternative.description)
            return Consequence(run, stuck, has_late_workgroups=bool(conditions.workgroup_cut))
        for run, before, faults, after in zip(self.runs, self._results, self._faults, results, strict=True):
            changed = {name for name in before.keys() - spoiled if not np.array_equal(before[name], after[name])}
            if not changed:
                continue
            run = replace(run, is_less_accurate=alternative.is_less_accurate)
            earlier = [each for each in faults if spoiled.isdisjoint(each.buffers) and changed & each.buffers]
            # A buffer that missed its standard is judged by that again, and any other by its own result.
            if earlier and not alternative.only_spoils:
                now = self._faults_of(replace(run, spoiled=spoiled), after)
                for was in earlier:
                    if is_another_result(was, next((each for each in now if each.buffers & was.buffers), None)):
                        return Consequence(replace(run, is_less_accurate=False), was)
            held = self._held_to(run, before, _leeway_of(alternative))
            held = replace(held, standards=()) if alternative.is_only_rounding else held
            for fault in self._faults_of(replace(held, spoiled=spoiled.union(*(x.buffers for x in faults))), after):
                return Consequence(replace(run, change=alternative.description, is_less_accurate=False), fault)
        return None

    def _faults_of(self, run: Run, result: Buffers) -> list[Fault]:
        return inspect(self.laboratory.scope, run, result).faults


def _leeway_of(alternative: Alternative) -> Leeway:
    if alternative.keeps_order:
        return Leeway(alternative.is_less_accurate, "kept")
    return Leeway(order="free" if alternative.is_for_slots else "moved", swaps_stores=alternative.swaps_stores)
