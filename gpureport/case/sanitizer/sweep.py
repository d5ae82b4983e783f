"""Chooses the trials to simulate, and runs an experiment on them at each subgroup size and order of lanes.

Only sizes decide what is simulated, never the clock, and no adapter has a say.
"""

import itertools
import pickle
from collections.abc import Iterable, Sequence

from gpureport.case.context import Context, Purpose
from gpureport.case.evidence import Harm, Sanitized
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run
from gpureport.case.sanitizer.experiment import Experiment
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Arrangement, Recipe, Trial
from gpureport.config.model import buffer_of
from gpureport.engines.simulator.checkers.races import MOST_WRITES
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.engines.simulator.machine import LANE_ORDERS
from gpureport.engines.simulator.simulation import Conditions
from gpureport.engines.simulator.tracers.coverage import Coverage
from gpureport.errors import UserError
from gpureport.numerics.values import POSITIVE_INTEGERS
from gpureport.records import replace

_PROBES = ("sanitize", "reorder", "subgroups", "guard")  # whose work it does, in whole or in part
_LIKELIEST_SIZES = (32, 8, 16, 64, 4, 128)  # first, in case the budget runs out
_LANES_AT_ONCE = 1 << 13  # up to here, one more trial costs little
_LANES_FOR_TWO = 1 << 16
_BYTES_AT_ONCE = 8 << 20


def sanitize(context: Context) -> Sanitized | None:
    """None where the case does not ask for it."""
    uses_subgroups = any(kernel.subgroup_uses for kernel in context.kernels)
    probes = tuple(name for name in _PROBES if name in context.probes and (uses_subgroups or name != "subgroups"))
    if not probes or context.request.is_brief:
        return None
    if shared := context.request.sanitized:
        sanitized: Sanitized = pickle.loads(shared)
    else:
        recipes = context.maker.recipes(context.families)
        sanitized = _swept(context, Purpose.SANITIZING, _chosen_trials(context.maker, recipes), probes)
        ran = {recipe.values.family for recipe in recipes if recipe.turn in sanitized.turns}
        if ran and ran != {recipe.values.family for recipe in recipes}:
            sanitized.remarks[Remark(Topic.SOME_FAMILIES_SIMULATED, probe=probes[0])] = None
    return sanitized


def sanitize_failed_trial(context: Context, trial: Trial) -> Sanitized:
    """With every checker, whatever the case asks for, since it is red already."""
    return replace(_swept(context, Purpose.ANALYSING, [trial], _PROBES), is_follow_up=True)


def shareable(sanitized: Sanitized) -> bytes | None:
    """For the same case on another adapter. A harm holds its arrays, and is found again instead."""
    return None if sanitized.harms else pickle.dumps(sanitized)


def trials_at_once(arrangement: Arrangement) -> int:
    lanes = max(1, arrangement.lanes)
    count = max(_LANES_AT_ONCE // lanes, 2 if lanes <= _LANES_FOR_TWO else 1)
    return max(1, min(count, _BYTES_AT_ONCE // max(1, sum(arrangement.sizes.values()))))


def _chosen_trials(maker: TrialMaker, recipes: Iterable[Recipe]) -> list[Trial]:
    """The first shows most faults, and exact sums of positive integers show the rest. All share one arrangement."""
    recipes = sorted(recipes, key=lambda each: (not each.is_first, each.values != POSITIVE_INTEGERS))
    first = maker.trial(recipes[0])
    others = map(maker.trial, recipes[1 : trials_at_once(first.arrangement)])
    maker.reserve(trials := [first, *(trial for trial in others if trial.arrangement is first.arrangement)])
    return trials


def _swept(context: Context, purpose: Purpose, trials: Sequence[Trial], probes: tuple[str, ...]) -> Sanitized:
    if name := _too_large_output(trials[0]):
        why = Remark(Topic.TOO_MANY_ACCESSES, (name,))
    else:
        try:
            return _Sweep(context, purpose, trials, probes).result()
        except OverBudgetError as error:
            if len(trials) > 1:
                return _swept(context, purpose, trials[:1], probes)
            why = Remark(Topic.OVER_BUDGET, why=error.halt)
        except UserError as error:
            why = Remark(Topic.CANNOT_BE_SIMULATED, why=str(error))
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            why = Remark(Topic.SIMULATOR_FAILED, why=repr(error))
    return Sanitized(probes, remarks={replace(why, probe=probes[0]): None}, is_complete=False)


def _too_large_output(trial: Trial) -> str | None:
    """One whose writes are sure to overflow the log of accesses, so that trying would only cost time and memory."""
    arrangement = trial.arrangement
    most = MOST_WRITES * len(arrangement.dispatches)
    has_many_lanes = arrangement.lanes > MOST_WRITES
    large = (name for name, tensor in arrangement.outputs.items() if tensor.records > most)
    return next((name for name in large if has_many_lanes or name not in trial.inputs), None)


class _Sweep:
    def __init__(self, context: Context, purpose: Purpose, trials: Sequence[Trial], probes: tuple[str, ...]) -> None:
        self._context, self._purpose, self._runs = context, purpose, [Run(trial) for trial in trials]
        self._not_yet_held = list(trials[0].arrangement.unreferenced)
        self._coverage = Coverage()
        self._sanitized = Sanitized(probes, turns=frozenset(trial.turn for trial in trials))

    def result(self) -> Sanitized:
        """Raises OverBudgetError if nothing at all can run."""
        context, sanitized, runs_before = self._context, self._sanitized, self._context.budget.runs
        sizes = [size for size in _LIKELIEST_SIZES if size in context.check.subgroup_sizes]
        free = [kernel for kernel in context.kernels if kernel.subgroup_uses and not kernel.required_subgroup_size]
        sanitized.by_size[sizes[0]] = self._harms(Conditions(sizes[0]))
        if free and not {"sanitize", "subgroups"}.isdisjoint(sanitized.probes):
            self._try_other_sizes(sizes[1:])
            # With one axis, nearly every kernel counts on lanes in the order of the local index, and GPUs keep it.
            has_several_axes = any(sum(extent > 1 for extent in kernel.workgroup_size) > 1 for kernel in free)
            if has_several_axes and (not sanitized.harms or context.check.tolerates_failures):
                self._try_other_lane_orders(sizes[:2])
        sanitized.subgroup_sizes = tuple(sorted(sanitized.by_size)) if free else ()
        sanitized.coverage = self._coverage.of(context.kernels)
        sanitized.runs, sanitized.most_steps = context.budget.runs - runs_before, context.budget.most_steps
        return sanitized

    def _try_other_sizes(self, sizes: Iterable[int]) -> None:
        for size in sizes:
            try:
                self._sanitized.by_size[size] = self._harms(Conditions(size))
            except OverBudgetError as error:
                self._leave_out(Remark(Topic.SIZE_OVER_BUDGET, amount=size, why=error.halt))

    def _try_other_lane_orders(self, sizes: Sequence[int]) -> None:
        try:
            for order, size in itertools.product(LANE_ORDERS[1:], sizes):
                self._sanitized.by_lane_order[Conditions(size, order)] = self._harms(Conditions(size, order))
        except OverBudgetError as error:
            self._leave_out(Remark(Topic.LANE_ORDERS_OVER_BUDGET, why=error.halt))

    def _harms(self, conditions: Conditions) -> list[Harm]:
        experiment = Experiment(self._context, self._purpose, self._runs, conditions, self._sanitized)
        harms = experiment.harms(self._coverage)
        # With no formula, the first run that leaves an output sound sets it for the others.
        if sound := [name for name in self._not_yet_held if all(buffer_of(name) not in x.spoils for x in harms)]:
            self._not_yet_held = [name for name in self._not_yet_held if name not in sound]
            self._runs = experiment.held_to_own_results(sound)
        return harms

    def _leave_out(self, remark: Remark) -> None:
        self._sanitized.remarks[replace(remark, probe=self._sanitized.probes[0])] = None
        self._sanitized.is_complete = False
