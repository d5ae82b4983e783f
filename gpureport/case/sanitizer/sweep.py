"""Chooses the trials to simulate, and runs an experiment on them at each subgroup size and order of lanes.

Only sizes decide what is simulated, never the clock. What is too much to simulate whole goes to `sampling.py`.
"""

import pickle
from collections.abc import Iterable, Sequence

from gpureport.case.context import Context, Purpose
from gpureport.case.evidence import Harm, Sanitized
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run, is_large
from gpureport.case.sanitizer.experiment import Experiment, has_free_size, left_out_for, subgroup_conditions
from gpureport.case.sanitizer.sampling import Extent, SampledSweep
from gpureport.case.sanitizer.work import Work, stale_bytes
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Arrangement, Recipe, Trial
from gpureport.config.model import buffer_of
from gpureport.engines.simulator.halts import OverBudget, OverBudgetError
from gpureport.engines.simulator.simulation import Conditions
from gpureport.engines.simulator.tracers.coverage import Coverage
from gpureport.numerics.values import POSITIVE_INTEGERS
from gpureport.records import replace
from gpureport.wgsl.analysis.decisions import data_steers

_PROBES = ("sanitize", "reorder", "subgroups", "guard")  # whose work it does, in whole or in part
_LANES_AT_ONCE = 1 << 13  # up to here, one more trial costs little
_LANES_FOR_TWO = 1 << 16
_BYTES_AT_ONCE = 8 << 20


def sanitize(context: Context) -> Sanitized | None:
    """None where the case does not ask for it."""
    uses_subgroups = any(kernel.subgroup_uses for kernel in context.kernels)
    probes = tuple(name for name in _PROBES if name in context.probes and (uses_subgroups or name != "subgroups"))
    if not probes:
        return None
    if shared := context.request.sanitized:
        sanitized: Sanitized = pickle.loads(shared)
    else:
        recipes = context.maker.recipes(context.families)
        sanitized = _swept(context, Purpose.SANITIZING, _chosen_trials(context.maker, recipes), probes)
        ran = {recipe.values.family for recipe in recipes if recipe.turn in sanitized.turns}
        if ran and not sanitized.share and ran != {recipe.values.family for recipe in recipes}:
            sanitized.remarks[Remark(Topic.SOME_FAMILIES_SIMULATED, probe=probes[0])] = None
    return sanitized


def watch_passed_trial(context: Context, sanitized: Sanitized | None, trial: Trial) -> None:
    """Other values may lead to other elements, so a trial that was not simulated is still watched on the adapter.

    So is a large one that was: among so many invocations, the adapter's own rounding may lead one elsewhere.
    """
    if not sanitized or (trial.turn in sanitized.turns and (sanitized.share or not is_large(trial))):
        return
    if not (sanitized.share or any(map(data_steers, context.kernels))):
        return
    is_red = any(isinstance(each, Sanitized) and each.harms for each in context.evidence)
    if not is_red or context.tolerates_failures:
        # All but its harms are the case's own.
        shared = replace(sanitized, by_size={}, by_lane_order={}, is_follow_up=True)
        SampledSweep(context, trial, shared, Extent.FEW if sanitized.share else Extent.ONLY_LEADS).sweep()
        context.note(*([shared] if shared.harms else []))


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
    runs_before, why = context.budget.runs, None
    for own in () if context.request.is_brief else dict.fromkeys([tuple(trials), tuple(trials[:1])]):
        try:
            sanitized = _Sweep(context, purpose, own, probes).result()
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            why = left_out_for(error)
        else:
            sanitized = _settled_in_samples(context, own[0], sanitized)
            break
    else:  # where no simulation can run at all, the adapter can still test the indexes
        sanitized = Sanitized(probes, turns=frozenset([trials[0].turn]))
        if why and why.topic != Topic.OVER_BUDGET:
            sanitized.leave_out(why)
        SampledSweep(context, trials[0], sanitized).sweep()
    has_sizes = any(map(has_free_size, context.kernels))
    sanitized.subgroup_sizes = tuple(sorted(sanitized.by_size)) if has_sizes else ()
    sanitized.runs, sanitized.most_steps = context.budget.runs - runs_before, context.budget.most_steps
    return sanitized


def _settled_in_samples(context: Context, trial: Trial, whole: Sanitized) -> Sanitized:
    """Where the whole fitted the budget once, but not again for each hazard and each subgroup size."""
    lacks_sizes = any(each.topic in (Topic.SIZE_OVER_BUDGET, Topic.LANE_ORDERS_OVER_BUDGET) for each in whole.remarks)
    if whole.harms or not (whole.unsettled or lacks_sizes):
        return whole
    sampled = replace(whole, by_size={}, by_lane_order={}, unsettled=[])
    SampledSweep(context, trial, sampled).sweep()
    tried = [*sampled.harmless, *(hazard for hazard, _ in sampled.unsettled), *(each.hazard for each in sampled.harms)]
    places = {hazard.places for hazard in tried if hazard}
    sampled.unsettled += [each for each in whole.unsettled if each[0].places not in places]
    return replace(sampled, share=None, coverage=whole.coverage)


class _Sweep:
    def __init__(self, context: Context, purpose: Purpose, trials: Sequence[Trial], probes: tuple[str, ...]) -> None:
        self._context, self._purpose, self._runs = context, purpose, [Run(trial) for trial in trials]
        self._stale = stale_bytes(trials[0])
        self._not_yet_held = list(trials[0].arrangement.unreferenced)
        self._coverage = Coverage()
        self._sanitized = Sanitized(probes, turns=frozenset(trial.turn for trial in trials))

    def result(self) -> Sanitized:
        """Raises OverBudgetError if nothing at all can run."""
        context, sanitized = self._context, self._sanitized
        usual, *others = subgroup_conditions(context, sanitized.probes)
        sanitized.by_size[usual.subgroup_size] = self._harms(usual)
        for conditions in (each for each in others if each.lane_order == usual.lane_order):
            try:
                sanitized.by_size[conditions.subgroup_size] = self._harms(conditions)
            except OverBudgetError as error:
                sanitized.leave_out(Remark(Topic.SIZE_OVER_BUDGET, amount=conditions.subgroup_size, why=error.halt))
        if not sanitized.harms or context.tolerates_failures:
            try:
                for conditions in (each for each in others if each.lane_order != usual.lane_order):
                    sanitized.by_lane_order[conditions] = self._harms(conditions)
            except OverBudgetError as error:
                sanitized.leave_out(Remark(Topic.LANE_ORDERS_OVER_BUDGET, why=error.halt))
        sanitized.coverage = self._coverage.of(context.kernels)
        return sanitized

    def _harms(self, conditions: Conditions) -> list[Harm]:
        experiment = Experiment(
            Work(self._context, self._purpose, self._runs, self._stale), conditions, self._sanitized
        )
        is_first = not self._sanitized.by_size
        experiment.tries_schedules = is_first or bool(self._sanitized.harms)
        harms = experiment.harms(self._coverage)
        if not (is_first or harms or experiment.is_settled):  # or else a report would call it right there
            raise OverBudgetError(OverBudget("alternatives"))
        # With no formula, the first run that leaves an output sound sets it for the others.
        if sound := [name for name in self._not_yet_held if all(buffer_of(name) not in x.spoils for x in harms)]:
            self._not_yet_held = [name for name in self._not_yet_held if name not in sound]
            self._runs = experiment.held_to_own_results(sound)
        return harms
