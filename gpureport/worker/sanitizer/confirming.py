"""Runs an experiment under the checkers, and sorts their hazards into causes, warnings and nothing."""

import contextlib
from collections.abc import Collection, Hashable, Sequence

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
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError, OverBudgetError, StuckError
from gpureport.numerics.dtypes import Array
from gpureport.plan.nondeterminism import influenced_by
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Index, Term, terms_within
from gpureport.worker.judging.faults import Fault
from gpureport.worker.sanitizer.experiment import Consequence, Experiment
from gpureport.worker.trial.model import Arrangement, Trial

_MAX_TRIED_ALONE = 8
_RUNAWAY = 8


class Cause(Struct, frozen=True):
    """Why a kernel is wrong. With no hazard, it is wrong or stuck as it is."""

    hazard: Hazard | None
    consequence: Consequence | None  # None for a stray write that spoiled nothing
    shows_as_is: bool = False  # with no alternative taken
    runs_away: bool = False  # so that a driver would not come back from it
    spoils: frozenset[str] = frozenset()  # the buffers that it may make wrong


class Assessment(Struct):
    causes: list[Cause] = field(default_factory=list)  # of which none follows from another
    harmless: list[Hazard] = field(default_factory=list)  # that break a rule
    unsettled: list[tuple[Hazard, str]] = field(default_factory=list)  # with why

    @property
    def spoiled(self) -> frozenset[str]:
        return frozenset().union(*(cause.spoils for cause in self.causes))


def assess(experiment: Experiment, parts: Collection[str], watchers: Sequence[Watcher] = ()) -> Assessment:
    """`parts` are names of probes. Raises OverBudgetError if the trials cannot even be run as they are."""
    arrangement = experiment.runs[0].trial.arrangement
    rounds, assessment = _checkers(experiment.runs[0].trial, parts), Assessment()
    try:
        experiment.run_as_is([*watchers, *(checker for checkers in rounds for checker in checkers)])
    except (StuckError, OverBudgetError) as halt:
        if not (cause := _runaway_on_stale_data(experiment, rounds[0])):
            if not isinstance(halt, StuckError):
                raise
            cause = Cause(None, Consequence(experiment.runs[halt.copy], halt))
        assessment.causes.append(replace(cause, spoils=arrangement.results))
        writes = (hazard for checker in rounds[0] for hazard in checker.hazards.values() if hazard.is_fault)
        _keep_independent([Cause(hazard, None) for hazard in writes], assessment, arrangement)
        return assessment
    for checkers in rounds:
        spoiled = assessment.spoiled
        if (
            assessment.causes
            and arrangement.results <= spoiled
            and not experiment.laboratory.scope.check.tolerates_failures
        ):
            break
        causes = [cause for checker in checkers for cause in _causes(experiment, checker, assessment, spoiled)]
        _keep_independent([replace(c, shows_as_is=bool(experiment.failure())) for c in causes], assessment, arrangement)
    while failure := experiment.failure(assessment.spoiled):
        assert isinstance(failure.outcome, Fault)
        assessment.causes.append(Cause(None, failure, spoils=failure.outcome.buffers))
    return assessment


def _keep_independent(causes: Sequence[Cause], assessment: Assessment, arrangement: Arrangement) -> None:
    for cause in sorted(causes, key=lambda cause: cause.hazard.moment if cause.hazard else 0):
        assert cause.hazard
        outcome = cause.consequence.outcome if cause.consequence else None
        spoils = _reach(cause.hazard, arrangement) | (outcome.buffers if isinstance(outcome, Fault) else frozenset())
        for number, earlier in enumerate(assessment.causes):
            if earlier.hazard and _follows(cause.hazard, earlier.hazard, arrangement):
                assessment.causes[number] = replace(earlier, spoils=earlier.spoils | spoils)
                break
        else:
            assessment.causes.append(replace(cause, spoils=spoils))


def _sources(hazard: Hazard) -> list[Hashable]:
    return [*hazard.sites, *([hazard.variable] if hazard.variable and hazard.variable.writable else [])]


def _reach(hazard: Hazard, arrangement: Arrangement) -> frozenset[str]:
    """The buffers that it may have a say in. Workgroup counts have one in all."""
    if not any(isinstance(site, Term) for site in hazard.sites):
        return arrangement.results
    return frozenset(window.buffer for window in influenced_by(arrangement.commands, lambda _: _sources(hazard)))


def _follows(later: Hazard, earlier: Hazard, arrangement: Arrangement) -> bool:
    """Whether they are one fault. Across kinds that is seldom sure, and tolerating one must not hide the other."""
    if later.kind != earlier.kind:
        return earlier.kind == "uninitialised" and _is_steered(later, earlier, arrangement)
    if later.race and earlier.race and later.variable and earlier.variable:
        if later.race.crosses_workgroups or earlier.race.crosses_workgroups:
            return later.variable is earlier.variable
        # One barrier between the later pair and the earlier may part both.
        ours, theirs = (sorted(place.line for place in each.places) for each in (later, earlier))
        overlap = ours[0] <= theirs[-1] and theirs[0] <= ours[-1]
        return overlap and later.variable.space == earlier.variable.space
    return later.variable is earlier.variable or (bool(later.invocation) and later.invocation == earlier.invocation)


def _is_steered(later: Hazard, earlier: Hazard, arrangement: Arrangement) -> bool:
    """Whether the earlier one's value may have chosen the later one's index."""
    terms = terms_within(*(site for site in later.sites if isinstance(site, Term)))
    indexes, spoiled = [term.operands[1] for term in terms if isinstance(term, Index)], _reach(earlier, arrangement)
    for dispatch in arrangement.dispatches:
        given = (each for each in dispatch.kernel.resources if dispatch.buffers[each.name] in spoiled)
        if not dispatch.kernel.influence.of([*_sources(earlier), *given]).isdisjoint(indexes):
            return True
    return False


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


def _causes(experiment: Experiment, checker: Checker, assessment: Assessment, spoiled: frozenset[str]) -> list[Cause]:
    """Outside the buffers that an earlier round's causes have spoiled."""
    hazards = sorted(checker.hazards.values(), key=lambda hazard: hazard.moment)
    arrangement = experiment.runs[0].trial.arrangement
    causes = [Cause(hazard, None) for hazard in hazards if hazard.is_fault]
    # Only a reference or `verify` can show that dropped work was not needed.
    is_unvouched = arrangement.unchecked and not experiment.laboratory.scope.check.verify
    if experiment.failure() or is_unvouched:
        causes += [Cause(hazard, experiment.failure()) for hazard in hazards if hazard.drops_work]
    hazards = [hazard for hazard in hazards if not hazard.is_fault]
    while hazards:
        try:
            together = _first_consequence(experiment, checker, hazards, spoiled)
        except OverBudgetError as error:
            assessment.unsettled += [(hazard, error.cause) for hazard in hazards]
            break
        if not together:
            assessment.harmless += [hazard for hazard in hazards if hazard.breaks_rule and not spoiled]
            break
        culprit = _culprit(experiment, checker, hazards, spoiled)
        causes.append(culprit or Cause(hazards[0], together))
        if not (culprit and culprit.hazard) or isinstance(checker, AtomicOrder):  # another order disturbs every pair
            break
        hazards = [x for x in hazards if x is not culprit.hazard and not _follows(x, culprit.hazard, arrangement)]
    return causes


def _culprit(experiment: Experiment, checker: Checker, hazards: list[Hazard], spoiled: frozenset[str]) -> Cause | None:
    """The first of several that does harm by itself."""
    for hazard in hazards[:_MAX_TRIED_ALONE] if len(hazards) > 1 else ():
        try:
            if alone := _first_consequence(experiment, checker, [hazard], spoiled):
                return Cause(hazard, alone)
        except OverBudgetError:
            break
    return None


def _first_consequence(
    experiment: Experiment, checker: Checker, hazards: list[Hazard], spoiled: frozenset[str]
) -> Consequence | None:
    return next(filter(None, (experiment.consequence(each, spoiled) for each in checker.alternatives(hazards))), None)
