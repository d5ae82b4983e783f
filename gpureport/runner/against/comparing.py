"""Once a run's own cases have finished: finds what the base's kernels were told, and compares the results."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from gpureport.config.model import Check, Config
from gpureport.errors import display_path
from gpureport.plan.cases import Planned, plan_cases
from gpureport.plan.digests import Digests
from gpureport.plan.request import Compared
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import Case, CaseWarning, Finding, kernel_of
from gpureport.results.comparison import BaseFault, Comparison, KernelChange, State
from gpureport.results.identity import identity_of, uncounted
from gpureport.results.kinds import FAILURE_KINDS, Kind
from gpureport.runner.against.outputs import beside
from gpureport.runner.against.pairing import Subject, counterparts, subjects_of
from gpureport.runner.against.peers import Peers, peers_of
from gpureport.runner.known import tolerate
from gpureport.runner.messages import Done, Task
from gpureport.runner.reuse import Earlier
from gpureport.runner.running import CaseRunner
from gpureport.runner.selection import Entry
from gpureport.wgsl.fingerprint import digest_of

_FUNCTION = "gpureport.case.against:compare"
_LEFT_TO_CHANCE: tuple[Kind, ...] = ("race", "out-of-bounds")
_MAY_SPOIL: tuple[Kind, ...] = ("mismatch", "unwritten", "uninitialised", "portability", *_LEFT_TO_CHANCE)
_CHANGE_DIGITS = 8


class Against:
    def __init__(self, base: Config, cases: Sequence[Planned], digests: Digests, settings: object) -> None:
        """Raises ConfigError for a base that cannot be planned."""
        self._base = base
        planned = plan_cases(base)
        base_digests = Digests(base, planned)
        self._our_digests, self._their_digests = digests.of_checks(settings), base_digests.of_checks(settings)
        self._ours = {each.name: each for each in subjects_of(cases, digests)}
        self._theirs = subjects_of(planned, base_digests)
        self._pairs = counterparts(list(self._ours.values()), self._theirs)
        self._told: dict[str, list[Case]] = defaultdict(list)  # the base's cases, by our kernel's name

    def _state_of(self, ours: Subject) -> State:
        if not (theirs := self._pairs.get(ours)):
            return "new"
        own = {self._our_digests.get(each.name) for each in ours.checks}
        if None not in own and own == {self._their_digests.get(each.name) for each in theirs.checks}:
            return "unchanged"
        return "edited" if ours.text != theirs.text else "other data" if ours.text else "unknown"

    def check_base(
        self,
        kernels: Collection[str],
        earlier: Earlier,
        run: Callable[[Config], Sequence[Case]],
        adapters: Sequence[str],
    ) -> None:
        """Only the counterparts of those among these kernels that have changed, and only if no earlier run has them."""
        to_run, names = list[Check](), {}
        for ours, theirs in self._pairs.items():
            if ours.name in kernels and self._state_of(ours) != "unchanged":
                names[theirs.name] = ours.name
                wanted = ((each, label) for each in theirs.cases for label in adapters)
                found = [earlier.case_for(self._their_digests.get(x.check.name), x, label) for x, label in wanted]
                stand_ins = (
                    earlier.case_for(self._their_digests.get(x.check.name), x, SIMULATOR) for x in theirs.cases
                )
                if all(found):
                    self._told[ours.name] += filter(None, [*found, *stand_ins])
                else:
                    to_run += theirs.checks
        programs = []
        for program in (each for each in self._base.programs if each.name in kernels):
            self._told[program.name] += earlier.cases_of_program(program.name, self._their_digests)
            programs += [] if self._told[program.name] else [program]
        if to_run or programs or self._base.left_out:
            for case in run(replace(self._base, checks=tuple(to_run), programs=tuple(programs))):
                self._told[names.get(kernel_of(case), kernel_of(case))].append(case)

    def compare(self, finished: Mapping[Entry, Case], runner: CaseRunner) -> dict[Entry, Case]:
        """The cases that it has something to add to."""
        jobs: list[tuple[Entry, Peers, str, Task]] = []
        cases = {}
        for entry, case in finished.items():
            planned = entry.planned
            ours = self._ours[kernel_of(case)]
            if self._state_of(ours) in ("new", "unchanged") or not _can_run(case):
                continue
            peers, before = peers_of(planned, ours, self._pairs[ours]), self._told[ours.name]
            if peers.checks and not all(_can_run(each) or each.status == "skipped" for each in before):
                continue  # the base's kernel is broken, or may hang
            if peers.checks:
                readings = [each for each in (peers.checks, peers.rivals) if each]
                pairs = [[beside(planned.check, peer, planned.shape) for peer in each] for each in readings]
                checks = [[check for check, _ in each] for each in pairs]
                jobs.append((entry, peers, pairs[0][0][1], _comparing(runner.task(entry), checks, [case, *before])))
            elif peers.obstacle:
                cases[entry] = self._with_outcome(case, peers, Compared(obstacle=peers.obstacle))
        for index, outcome in runner.run_tasks([job[-1] for job in jobs], "comparing"):
            entry, peers, gap, _ = jobs[index]
            compared = peers.verdict(outcome.value) if isinstance(outcome, Done) else Compared(obstacle=outcome.message)
            cases[entry] = self._with_outcome(finished[entry], peers, compared, gap)
        return {each: runner.acceptances.applied_to(tolerate(case, each.planned.check)) for each, case in cases.items()}

    def _with_outcome(self, case: Case, peers: Peers, compared: Compared, gap: str = "") -> Case:
        ours = self._ours[kernel_of(case)]
        texts = ours.text, self._pairs[ours].text
        change = digest_of([*texts, peers.launch, "" if all(texts) else compared.code])[:_CHANGE_DIGITS]
        if compared.obstacle:
            own = (f"its own {each.kind} is in the way" for each in case.findings if each.message == compared.obstacle)
            message = f"it was not compared with the base: {next(own, compared.obstacle)}"
            return case.with_warning(CaseWarning("unjudged", message, change=change))
        case = replace(case, is_compared=True)
        if gap:
            message = f"it was compared with the base only in part: {gap}"
            case = case.with_warning(CaseWarning("unjudged", message, change=change))
        if not compared.finding:
            return case
        finding = replace(compared.finding, change=change)
        if excuse := peers.doubt or self._fault_mended(case, finding):
            message = f"{finding.message}; that is a warning, since {excuse}"
            return case.with_warning(replace(finding, message=message).as_warning())
        return (
            replace(case, other_findings=(*case.other_findings, finding))
            if case.finding
            else case.with_finding(finding)
        )

    def _fault_mended(self, case: Case, change: Finding) -> str:
        """A fix is meant to change the result."""
        alike = [each for each in self._told[kernel_of(case)] if each.id == case.id] or self._told[kernel_of(case)]
        before = [told for each in alike for told in each.told if isinstance(told, Finding)]
        was, now = ({(each.kind, uncounted(each.variable)) for each in side} for side in (before, case.findings))
        perhaps_renamed = {kind for kind, _ in now - was}
        for each in before:
            is_there = each.kind in _MAY_SPOIL and each.buffer in (None, change.buffer)
            if is_there and (each.kind, uncounted(each.variable)) not in now and each.kind not in perhaps_renamed:
                return f"the base's kernel has a finding there, of the kind {each.kind}, which this one has not"
        return ""

    def comparison(self) -> Comparison:
        pairs, paired = self._pairs, set(self._pairs.values())
        kernels = [
            KernelChange(name, pairs[each].name if each in pairs else "", self._state_of(each))
            for name, each in self._ours.items()
        ]
        kernels += [KernelChange("", each.name, "removed") for each in self._theirs if each not in paired]
        faults = {(each.kernel, identity_of(each.told)): each for each in reversed(list(_faults_in(self._told)))}
        config = display_path(self._base.path) if self._base.path else ""
        return Comparison(config=config, kernels=tuple(kernels), faults=tuple(reversed(faults.values())))


def _can_run(case: Case) -> bool:
    return case.status != "skipped" and all(x.kind in FAILURE_KINDS and x.kind != "deadlock" for x in case.findings)


def _comparing(task: Task, readings: list[list[Check]], cases: Sequence[Case]) -> Task:
    """Where either kernel leaves its result to chance, a difference on the adapter shows nothing."""
    hazards = {each.kind for case in cases for each in case.findings if each.kind in _LEFT_TO_CHANCE}
    request = replace(task.arguments[0], sanitized=None, has_accepted=False)
    timeout_s = 2 * sum(map(len, readings)) * task.timeout_s
    return replace(task, function=_FUNCTION, shared=readings, arguments=(request, hazards), timeout_s=timeout_s)


def _faults_in(told: Mapping[str, Sequence[Case]]) -> Iterator[BaseFault]:
    """The gravest first."""
    pairs = [
        (kernel, case)
        for kernel, cases in told.items()
        for case in cases
        if case.kind == "unchecked" or not case.is_run_error
    ]
    every = [(kernel, each) for kernel, case in pairs for each in case.told if not each.change]
    yield from (BaseFault(kernel, each.as_warning(), "finding") for kernel, each in every if isinstance(each, Finding))
    yield from (BaseFault(kernel, each, "warning") for kernel, each in every if isinstance(each, CaseWarning))
    yield from (BaseFault(kernel, each, "untold") for kernel, case in pairs for each in (*case.related, *case.muted))
