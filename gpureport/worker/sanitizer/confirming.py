"""Runs an experiment under the checkers, and sorts their hazards into a cause, warnings and nothing."""

import contextlib
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct, field

from gpureport.engines.simulator.checkers.absent_lanes import AbsentLanes
from gpureport.engines.simulator.checkers.atomic_order import AtomicOrder
from gpureport.engines.simulator.checkers.bounds import Bounds
from gpureport.engines.simulator.checkers.counts import Counts
from gpureport.engines.simulator.checkers.hazards import Checker, Hazard
from gpureport.engines.simulator.checkers.races import Races
from gpureport.engines.simulator.checkers.subnormals import Subnormals
from gpureport.engines.simulator.checkers.texel_edges import TexelEdges
from gpureport.engines.simulator.checkers.texel_range import TexelRange
from gpureport.engines.simulator.checkers.unwritten import Unwritten
from gpureport.engines.simulator.checkers.weak_exchange import WeakExchange
from gpureport.engines.simulator.halts import HaltError, OverBudgetError, StuckError
from gpureport.engines.simulator.threads import Watcher
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.worker.sanitizer.experiment import Consequence, Experiment
from gpureport.worker.trial.model import Trial

_MAX_TRIED_ALONE = 8
_RUNAWAY = 8


class Cause(Struct, frozen=True):
    """Why a kernel is wrong. With no hazard, it is wrong or stuck as it is."""

    hazard: Hazard | None
    consequence: Consequence | None  # None for a stray write that spoiled nothing
    shows_as_is: bool = False  # with no alternative taken
    runs_away: bool = False  # so that a driver would not come back from it


class Assessment(Struct):
    cause: Cause | None = None
    harmless: list[Hazard] = field(default_factory=list)  # that break a rule
    unsettled: list[tuple[Hazard, str]] = field(default_factory=list)  # with why


def assess(experiment: Experiment, parts: Collection[str], watchers: Sequence[Watcher] = ()) -> Assessment:
    """`parts` are names of probes. Raises OverBudgetError if the trials cannot even be run as they are."""
    rounds = _checkers(experiment.runs[0].trial, parts)
    try:
        experiment.run_as_is([*watchers, *(checker for checkers in rounds for checker in checkers)])
    except StuckError as stuck:
        return Assessment(Cause(None, Consequence(experiment.runs[stuck.copy], stuck)))
    except OverBudgetError:
        if cause := _runaway_on_stale_data(experiment, rounds[0]):
            return Assessment(cause)
        raise
    assessment = Assessment()
    for checkers in rounds:
        if causes := [cause for checker in checkers for cause in _causes(experiment, checker, assessment)]:
            first = min(causes, key=lambda cause: cause.hazard.moment if cause.hazard else 0)
            assessment.cause = replace(first, shows_as_is=bool(experiment.failure))
            return assessment
    assessment.cause = Cause(None, experiment.failure) if experiment.failure else None
    return assessment


def _runaway_on_stale_data(experiment: Experiment, checkers: list[Checker]) -> Cause | None:
    """Where a loop count was never written: with zeros there, the kernel ends in a fraction of the steps."""
    laboratory = experiment.laboratory
    for checker in (each for each in checkers if isinstance(each, Unwritten) and each.hazards):
        hazards = sorted(checker.hazards.values(), key=lambda hazard: hazard.moment)
        brief = replace(laboratory, max_steps=laboratory.max_steps // _RUNAWAY)
        with contextlib.suppress(HaltError):
            brief.simulate(experiment.runs, experiment.conditions, [next(checker.alternatives(hazards)).watcher()])
            hazard = replace(hazards[0], message=f"{hazards[0].message}; a loop then runs on and on")
            return Cause(hazard, None, shows_as_is=True, runs_away=True)
    return None


def _checkers(trial: Trial, parts: Collection[str]) -> list[list[Checker]]:
    """Those of a later round change much at once, which would also stir up any fault of an earlier one."""

    def wanted(probe: str, *checkers: Checker) -> list[Checker]:
        return list(checkers) if probe in parts or "sanitize" in parts else []

    edges = [] if trial.arrangement.unreferenced else [TexelEdges()]  # with no formula, either texel may be meant
    direct = wanted("reorder", Races()) + wanted("guard", Bounds(), TexelRange()) + wanted("subgroups", AbsentLanes())
    return [
        direct + wanted("sanitize", Unwritten(_stale_bytes(trial)), Counts()),
        wanted("reorder", AtomicOrder()),
        wanted("sanitize", WeakExchange(), Subnormals(), *edges),
    ]


def _stale_bytes(trial: Trial) -> dict[str, Array]:
    arrangement, flags = trial.arrangement, dict[str, Array]()
    for name, tensor in (arrangement.scratch | arrangement.outputs).items():
        if name not in trial.inputs:
            marks = tensor.bytes_of(np.array(True), arrangement.sizes[tensor.buffer])
            flags[tensor.buffer] = flags.get(tensor.buffer, False) | marks
    for tensor in arrangement.inputs.values():
        if tensor.buffer in flags:
            flags[tensor.buffer] &= ~tensor.bytes_of(np.array(True), arrangement.sizes[tensor.buffer])
    return flags


def _causes(experiment: Experiment, checker: Checker, assessment: Assessment) -> list[Cause]:
    hazards = sorted(checker.hazards.values(), key=lambda hazard: hazard.moment)
    causes = [Cause(hazard, None) for hazard in hazards if hazard.is_fault][:1]
    # Only a reference or `verify` can show that dropped work was not needed.
    is_unvouched = experiment.runs[0].trial.arrangement.unchecked and not experiment.laboratory.scope.check.verify
    if experiment.failure or is_unvouched:
        causes += [Cause(hazard, experiment.failure) for hazard in hazards if hazard.drops_work]
    if not (hazards := [hazard for hazard in hazards if not hazard.is_fault]):
        return causes
    try:
        together = _first_consequence(experiment, checker, hazards)
    except OverBudgetError as error:
        assessment.unsettled += [(hazard, error.cause) for hazard in hazards]
        return causes
    if not together:
        assessment.harmless += [hazard for hazard in hazards if hazard.breaks_rule]
        return causes
    return [*causes, _culprit(experiment, checker, hazards) or Cause(hazards[0], together)]


def _culprit(experiment: Experiment, checker: Checker, hazards: list[Hazard]) -> Cause | None:
    """The first of several that does harm by itself."""
    for hazard in hazards[:_MAX_TRIED_ALONE] if len(hazards) > 1 else ():
        try:
            if alone := _first_consequence(experiment, checker, [hazard]):
                return Cause(hazard, alone)
        except OverBudgetError:
            break
    return None


def _first_consequence(experiment: Experiment, checker: Checker, hazards: list[Hazard]) -> Consequence | None:
    return next(filter(None, map(experiment.consequence, checker.alternatives(hazards))), None)
