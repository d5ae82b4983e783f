"""Integers past 2^24 in the inputs that have no `range`. A failure is a warning, since the host may never send them.

Such an input may be an index or a loop count, so this runs only on the simulator, within a budget of steps.
"""

from functools import partial

from gpureport.case.context import Context, Purpose
from gpureport.case.differential import Differential, MayDiffer, Rerunner
from gpureport.case.evidence import Fault, LargeIntegersFail
from gpureport.case.oracles.inspection import inspect
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run, is_large
from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.model import Trial
from gpureport.config.model import Hook
from gpureport.engines.simulator.halts import HaltError
from gpureport.errors import UserError
from gpureport.numerics.values import PAST_DEFAULT_RANGE

_MOST_LANES = 1 << 14
_SLOWDOWN = 4  # in steps, beside everyday values. Any more, and the integers are a loop count.
_LEAST_STEPS = 10_000


def try_large_integers(context: Context) -> None:
    """For a case that has passed."""
    maker = context.maker
    is_judged = maker.reference.sources or context.check.verify or maker.peer
    if not is_judged or PAST_DEFAULT_RANGE.family not in context.families:
        return
    if not (inputs := tuple(maker.enlarged_by(PAST_DEFAULT_RANGE))):
        return
    try:
        outcome = _outcome(context)
    except HaltError:
        outcome = Topic.LARGE_INTEGERS_RUN_LONG
    except Exception as error:  # a fault of the simulator must never turn a kernel red
        return context.note(Remark(Topic.LARGE_INTEGERS_NOT_SIMULATED, inputs, why=str(error)))
    if isinstance(outcome, Topic):
        context.note(Remark(outcome, inputs))
    elif outcome:
        context.note(LargeIntegersFail(inputs, outcome.tensor))


def _outcome(context: Context) -> Fault | Topic | None:
    """A topic says why they could not be tried."""
    maker, spent = context.maker, context.budget.spent
    if _has_hook(maker):
        return Topic.LARGE_INTEGERS_WITH_HOOK
    everyday = maker.trial(maker.recipes(context.families)[0])
    if is_large(everyday) or everyday.arrangement.lanes > _MOST_LANES:
        return Topic.LARGE_INTEGERS_IN_LARGE_SHAPE
    try:
        trials = maker.trials_past_default_range()
    except (UserError, MemoryError):
        return Topic.LARGE_INTEGERS_BREAK_REFERENCE
    if any(trial.arrangement is not everyday.arrangement for trial in trials):
        return Topic.LARGE_INTEGERS_RESIZE
    before = spent[Purpose.ANALYSING]
    if _first_fault(context, [everyday], None):
        return Topic.LARGE_INTEGERS_AFTER_DISAGREEMENT
    fault = _first_fault(context, trials, int(_SLOWDOWN * (spent[Purpose.ANALYSING] - before)) + _LEAST_STEPS)
    context.tally.runs += len(trials)
    return fault


def _first_fault(context: Context, trials: list[Trial], max_steps: int | None) -> Fault | None:
    simulate_briefly = partial(context.simulate, max_steps=max_steps)
    results = simulate_briefly([trial.job for trial in trials])
    if peers := [trial.peer.job for trial in trials if trial.peer]:
        simulate_briefly(peers)  # the other kernel has to end within the budget too
    differential = Differential(context.maker.reference, Rerunner(simulate_briefly))
    runs = (Run(trial, held_to=differential.references(trial), may_differ=MayDiffer(True, "moved")) for trial in trials)
    return next(filter(None, (inspect(context, *pair).fault for pair in zip(runs, results, strict=True))), None)


def _has_hook(maker: TrialMaker) -> bool:
    check = maker.blueprint.check
    sources = (*maker.reference.sources.values(), *(spec.value for spec in check.inputs.values()))
    has_own = any(isinstance(source, Hook) for source in (*sources, check.verify, check.passes))
    return has_own or bool(maker.peer and _has_hook(maker.peer))
