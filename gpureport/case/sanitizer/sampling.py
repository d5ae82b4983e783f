"""For a trial that is too much to simulate whole. It goes one dispatch at a time, each from what the adapter left.

A sample of the workgroups is simulated under all the checkers. Then the adapter runs all of them, instrumented, and the
workgroups that it saw stray or share a word are simulated too.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from itertools import chain, groupby, zip_longest

import numpy as np

from gpureport.case.context import Context
from gpureport.case.diagnose import reach_of
from gpureport.case.differential import Basis, MayDiffer
from gpureport.case.evidence import Failure, Harm, Sanitized, Share
from gpureport.case.oracles.inspection import inspect
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run
from gpureport.case.sanitizer.experiment import (
    Experiment,
    differ,
    has_free_size,
    has_jumped,
    left_out_for,
    subgroup_conditions,
)
from gpureport.case.sanitizer.instrumenting import MEETINGS, Use
from gpureport.case.sanitizer.leads import Lead, Watch
from gpureport.case.sanitizer.work import Pass, Sample, chosen_workgroups, stale_bytes
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Buffers, Clear, Copy, Dispatch, Groups, Job, Window
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.hazards import Hazard, SharedElement, StrayIndex, StrayRead, Variation
from gpureport.engines.simulator.machine import LANES_PER_STEP
from gpureport.engines.simulator.simulation import Conditions
from gpureport.engines.simulator.tracers.coverage import Coverage, Stores
from gpureport.errors import UserError
from gpureport.records import replace
from gpureport.wgsl.analysis.decisions import data_steers
from gpureport.wgsl.analysis.loops import may_wait
from gpureport.wgsl.analysis.sharing import is_plain_store
from gpureport.wgsl.kernel import Kernel

_SHARE_OF_BUDGET = 0.2  # of one simulation's, for all the wider samples together
_MARGIN = 0.8  # since each slice has steps of its own
_MOST_TO_REPEAT = 200_000  # steps of a sample, for each family of values, where all would go to the same elements
_MOST_TRIED_ALONE = 6
_MOST_FOLLOWED = 256  # workgroups, of one dispatch's leads
_MOST_LANES = 1 << 17  # in one sample


class Extent(Enum):
    """Of the samples. The first family of values gets the most."""

    FULL = auto()
    FEW = auto()
    ONLY_LEADS = auto()


class SampledSweep:
    def __init__(self, context: Context, trial: Trial, sanitized: Sanitized, extent: Extent = Extent.FULL) -> None:
        self._context, self._run, self._sanitized = context, Run(trial), sanitized
        self._extent = extent
        self._stale = stale_bytes(trial)
        self._coverage = Coverage()
        self._usual, *others = subgroup_conditions(context, sanitized.probes, context.conditions.subgroup_size)
        others = others if extent is Extent.FULL else []
        self._harms: dict[Conditions, list[Harm]] = {each: [] for each in (self._usual, *others)}
        self._seen = {_mark(hazard) for hazard in sanitized.harmless}
        self._guilty: set[Hashable] = set()  # the terms of the harms so far
        self._sampled: set[Kernel] = set()
        self._room = 0.0  # in steps, for wider samples
        self._share = Share(audited_on=context.request.adapter)

    def sweep(self) -> None:
        sanitized, trial = self._sanitized, self._run.trial
        commands, contents = trial.arrangement.commands, trial.contents
        for position, command in enumerate(commands):
            later = commands[position + 1 :]
            if self._extent is Extent.FULL:
                self._room += _SHARE_OF_BUDGET * self._context.budget.steps_for_one / len(commands)
            try:
                if isinstance(command, Dispatch):
                    contents = contents | self._dispatch(Pass(command, _groups_of(command, contents), contents, later))
                else:
                    contents = contents | self._transfer(command, contents)
            except (HaltError, UserError) as error:
                self._note_unwatched(error)
                dispatches = (each for each in later if isinstance(each, Dispatch))
                self._share.workgroups += sum(math.prod(_groups_of(each, contents)) for each in dispatches)
                break
            if self._may_hang:
                break
        for conditions, harms in self._harms.items():
            if conditions.lane_order == self._usual.lane_order:
                sanitized.by_size[conditions.subgroup_size] = harms
            else:
                sanitized.by_lane_order[conditions] = harms
        sanitized.coverage = self._coverage.of(self._context.kernels) if self._sampled else ()
        sanitized.share, sanitized.is_complete = self._share, False

    @property
    def _may_hang(self) -> bool:
        return any(harm.may_hang for harm in chain.from_iterable(self._harms.values()))

    def _note_unwatched(self, error: HaltError | UserError) -> None:
        why = error.halt if isinstance(error, HaltError) else str(error)
        self._sanitized.leave_out(Remark(Topic.NOT_INSTRUMENTED, why=why))
        self._share.audited_on = ""

    def _transfer(self, command: Copy | Clear, contents: Buffers) -> Buffers:
        source, target, stale = command.source if isinstance(command, Copy) else None, command.target, self._stale
        if source and source.buffer in stale and not (source.texels or target.texels):
            stale.setdefault(target.buffer, np.zeros(len(contents[target.buffer]), bool))
            target.of(stale[target.buffer])[...] = source.of(stale[source.buffer])
        elif target.buffer in stale:
            target.of(stale[target.buffer])[...] = False
        return self._context.execute_aside(Job(contents, [command]))

    def _dispatch(self, pass_: Pass) -> Buffers:
        """What it leaves on the adapter, where a later command needs that."""
        dispatch, execute = pass_.dispatch, self._context.execute_aside
        simulated = 0 if self._extent is Extent.ONLY_LEADS else self._sample(pass_)
        self._share.workgroups += pass_.count
        self._share.simulated += simulated
        self._share.watched += simulated
        # With no data to steer it, a later trial goes to the same elements as the first.
        if self._may_hang or (self._extent is Extent.FEW and not (pass_.later or data_steers(dispatch.kernel))):
            return {}
        # Only the watch tells which words a later pass finds unwritten.
        is_large = self._extent is not Extent.ONLY_LEADS  # else the watch costs less than a proof
        if is_large and not (pass_.later and self._stale) and self._context.is_proved:
            self._share.watched += pass_.count - simulated
            self._share.is_proved |= pass_.count > 0
            self._share.audited_on = ""
            return execute(Job(pass_.contents, [dispatch])) if pass_.later else {}
        try:
            watch = Watch(dispatch, pass_.groups, pass_.contents, execute)
            unrepeated = self._follow(pass_, watch.leads)
            if not self._guilty or self._context.tolerates_failures:  # other values might make a driver hang
                self._look_again(pass_, watch)
            self._warn_of(pass_, unrepeated)
        except (HaltError, UserError) as error:
            self._note_unwatched(error)
            self._note_written(dispatch, None)
            return execute(Job(pass_.contents, [dispatch])) if pass_.later and not self._may_hang else {}
        self._share.watched += pass_.count - simulated
        if pass_.later:
            self._note_written(dispatch, watch)
        return watch.buffers

    def _note_written(self, dispatch: Dispatch, watch: Watch | None) -> None:
        """What was not watched word by word counts as written throughout."""
        for variable in (each for each in dispatch.kernel.resources if dispatch.buffers[each.name] in self._stale):
            flags = self._stale[dispatch.buffers[variable.name]]
            writes = [each for each in dispatch.kernel.accesses(variable) if each.writes]
            if watch and (words := watch.words.get(variable)) and all(map(is_plain_store, writes)):
                words.window.of(flags).reshape(-1, words.word_bytes)[watch.is_written(words)] = False
            elif writes:
                dispatch.window(variable).of(flags)[...] = False

    def _experiment(
        self,
        pass_: Pass,
        workgroups: Iterable[int],
        conditions: Conditions,
        *tracers: Stores,
        tries_schedules: bool = True,
    ) -> tuple[Experiment, list[Harm]]:
        sample = Sample(self._context, self._run, self._stale, pass_, workgroups)
        experiment, harms = Experiment(sample, conditions, self._sanitized, self._guilty), []
        experiment.tries_schedules = tries_schedules
        try:
            harms = experiment.harms(self._coverage, *tracers)
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            self._sanitized.leave_out(left_out_for(error))
        self._seen.update(map(_mark, experiment.hazards))
        return experiment, harms

    def _keep(self, harms: Sequence[Harm], but_for: Sequence[Conditions] = ()) -> None:
        """They hold under all conditions that were not tried apart."""
        self._guilty.update(term for harm in harms if harm.hazard for term in harm.hazard.terms)
        for conditions in self._harms.keys() - set(but_for):
            self._harms[conditions] += harms

    def _sample(self, pass_: Pass) -> int:
        """A few workgroups, and then as many as their cost shows there to be room for. How many ended."""
        kernel, seed = pass_.dispatch.kernel, self._context.request.seed
        if self._room <= 0 and kernel in self._sampled:
            return 0
        if self._extent is Extent.FEW and kernel in self._context.too_long_to_repeat:
            self._sanitized.leave_out(Remark(Topic.SOME_FAMILIES_SIMULATED))
            return 0
        few = chosen_workgroups(pass_.groups, max(2, LANES_PER_STEP // kernel.invocations), seed)
        others = [each for each in self._harms if each != self._usual and has_free_size(kernel)]
        stores = [Stores()] if others else []
        experiment, harms = self._experiment(pass_, few, self._usual, *stores)
        self._room -= experiment.steps * (1 + len(others))
        if not experiment.has_ended:
            self._share.lacks_workgroup_memory |= bool(kernel.workgroup_variables) and kernel not in self._sampled
            self._keep(harms)
            return 0
        self._sampled.add(kernel)
        if experiment.steps > _MOST_TO_REPEAT * max(self._context.budget.factor, 1) and not data_steers(kernel):
            self._context.too_long_to_repeat.add(kernel)
        for conditions in others:
            self._try_under(conditions, pass_, few, experiment, stores[0], bool(harms))
        self._keep(harms, but_for=others)
        most = min(self._workgroups_with_room(kernel, len(few), experiment.steps), pass_.count)
        if harms or most < min(2 * len(few), pass_.count) or len(few) == pass_.count:
            return len(few)
        wider, harms = self._experiment(pass_, chosen_workgroups(pass_.groups, most, seed), self._usual)
        self._room -= wider.steps
        self._keep(harms)
        return most if wider.has_ended else len(few)

    def _workgroups_with_room(self, kernel: Kernel, few: int, steps: float) -> int:
        """Given the steps that a few took."""
        for_each_lane = max(steps, 1) / (LANES_PER_STEP + few * kernel.invocations)
        lanes = min(_MARGIN * self._room / for_each_lane, _MOST_LANES * self._context.budget.factor)
        return int(min(lanes / kernel.invocations, MAX_GROUPS_ON_AN_AXIS**3))

    def _try_under(
        self,
        conditions: Conditions,
        pass_: Pass,
        workgroups: Sequence[int],
        usual: Experiment,
        stores: Stores,
        has_harms: bool,
    ) -> None:
        """The adapter runs the rest at its own subgroup size. So a result can be judged only where that fits: where the
        sample writes the same elements as at that size, and no later kernel counts on the size.
        """
        trial = self._run.trial
        experiment, harms = self._experiment(pass_, workgroups, conditions, own := Stores(), tries_schedules=has_harms)
        fits = experiment.has_ended and experiment.is_settled and own.are_those_of(stores)
        if fits and not harms and has_jumped(trial, usual.simulated[0], experiment.simulated[0]):
            fits = not any(isinstance(each, Dispatch) and each.kernel.subgroup_uses for each in pass_.later)
            try:
                if fits and not usual.harms_as_it_is():
                    harms = experiment.harms_as_it_is(usual.held_to_own_results(trial.arrangement.unreferenced))
            except HaltError:
                fits = False
        self._harms[conditions] += harms
        if not (fits or self._harms[conditions]):
            del self._harms[conditions]
            self._sanitized.leave_out(Remark(Topic.SIZES_NOT_JUDGED_IN_SAMPLE))

    def _is_worth_following(self, lead: Lead) -> bool:
        is_race = bool(lead.site and lead.site.use is Use.SHARED_WORD)
        if {"sanitize", "reorder" if is_race else "guard"}.isdisjoint(self._sanitized.probes):
            return False
        if lead.site and lead.site.term in self._guilty:
            return False
        return is_race or not lead.hazard or _mark(lead.hazard) not in self._seen

    def _follow(self, pass_: Pass, leads: Iterable[Lead]) -> list[Hazard]:
        """Returns what the simulator did not repeat, for the order of atomics, for its rounding or for a budget."""
        if not (leads := list(filter(self._is_worth_following, leads))):
            return []
        # Each site's first lead comes before any site's second.
        by_site = (list(own) for _, own in groupby(leads, lambda lead: lead.site))
        ranked = filter(None, chain.from_iterable(zip_longest(*by_site)))
        numbers = (number for lead in ranked for number in lead.workgroups if number < pass_.count)
        workgroups = list(dict.fromkeys(numbers))[:_MOST_FOLLOWED]
        self._keep(self._experiment(pass_, workgroups, self._usual)[1])
        meetings = Counter(lead.site for lead in leads if isinstance(lead.hazard, SharedElement))
        crowded = (
            site.variable.name for site, count in meetings.items() if site and site.variable and count == MEETINGS
        )
        if not self._guilty and (names := tuple(dict.fromkeys(crowded))):
            self._sanitized.leave_out(Remark(Topic.SOME_RACES_TRIED, names))
        unrepeated = {_mark(x.hazard): x.hazard for x in leads if x.hazard and _mark(x.hazard) not in self._seen}
        self._seen |= unrepeated.keys()
        self._keep([self._harm(hazard) for hazard in unrepeated.values() if hazard.is_fault])
        return [hazard for hazard in unrepeated.values() if not hazard.is_fault]

    def _harm(self, hazard: Hazard, failure: Failure | None = None) -> Harm:
        return Harm(self._run.trial, hazard, failure, reach_of(hazard, self._run.trial.arrangement))

    def _warn_of(self, pass_: Pass, unrepeated: Iterable[Hazard]) -> None:
        kernel = pass_.dispatch.kernel
        for hazard in unrepeated:
            if not isinstance(hazard, StrayRead):
                self._sanitized.unsettled.append((hazard, Remark(Topic.NOT_REPEATED)))
            elif not (may_wait(kernel) and kernel.calls("atomicLoad")):  # with timing, a warning would come and go
                self._sanitized.harmless.append(hazard)

    def _look_again(self, pass_: Pass, watch: Watch) -> None:
        """For reads that come before a write, and for what stray reads do when they give other elements."""
        reads = watch.stray_reads if {"sanitize", "guard"} & set(self._sanitized.probes) else {}
        for to_middle in (False, True) if reads else (False,) if watch.reads_what_it_writes else ():
            harms = len(self._guilty)
            buffers, leads = watch.again(reads, to_middle)
            self._follow(pass_, leads)
            if len(self._guilty) > harms:
                return
            try:
                if not (reads and (failure := self._failure_when_diverted(pass_, watch, buffers))):
                    continue
                culprit = next(iter(reads))
                for site in list(reads)[:_MOST_TRIED_ALONE] if len(reads) > 1 else ():
                    if alone := self._failure_when_diverted(pass_, watch, watch.again([site], to_middle)[0]):
                        culprit, failure = site, alone
                        break
            except HaltError as error:
                self._sanitized.unsettled += [(hazard, left_out_for(error)) for hazard in reads.values()]
            else:
                self._keep([self._harm(reads[culprit], failure)])
            return

    def _failure_when_diverted(self, pass_: Pass, watch: Watch, diverted: Buffers) -> Failure | None:
        context, run = self._context, self._run
        if not differ(watch.buffers, diverted):
            return None
        after, before = (pass_.finished(context, each, watch.buffers) for each in (diverted, watch.buffers))
        other = context.new_differential().first_result(run.trial, before, Basis("run as it is"))
        wrong_anyway = frozenset().union(*(each.buffers for each in inspect(context, run, before).faults))
        varied = replace(run, held_to=(other,), may_differ=MayDiffer(False, "moved"), spoiled=wrong_anyway)
        fault = inspect(context, varied, after).fault
        return Failure(run, fault, Variation.OTHER_VALUE) if fault else None


def _groups_of(dispatch: Dispatch, contents: Buffers) -> Groups:
    if not isinstance(counts := dispatch.groups, Window):
        return counts
    x, y, z = counts.of(contents[counts.buffer]).view(np.uint32).tolist()
    return (x, y, z) if max(x, y, z) <= MAX_GROUPS_ON_AN_AXIS else (0, 0, 0)


def _mark(hazard: Hazard) -> Hashable:
    """The same for what the adapter saw and for what the simulator then sees."""
    if hazard.kind == "race":
        return hazard.at.variable
    return hazard.indexed_at if isinstance(hazard, StrayIndex) else hazard.at.place, hazard.is_fault
