"""Has the fixes for each fault tried once, and gives the outcome to every case that shows that fault."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from gpureport.plan.fixes import Proposal, Tried
from gpureport.records import replace
from gpureport.results.cases import Case, Finding, kernel_of
from gpureport.results.identity import Identity, identity_of
from gpureport.results.kinds import Kind
from gpureport.runner.messages import Done, Task
from gpureport.runner.running import CaseRunner
from gpureport.runner.selection import Entry

_FUNCTION = "gpureport.case.trying_fixes:try_fixes"
_MOST_ELEMENTS = 1 << 15  # in a further case

_Finished = Mapping[Entry, Case]


class _Sighting(Struct, frozen=True):
    entry: Entry
    finding: Finding  # as the worker worded it
    proposals: tuple[Proposal, ...]


def with_fixes_tried(finished: _Finished, runner: CaseRunner) -> dict[Entry, Case]:
    """The cases whose advice has changed. A trial that crashes or outlasts a case's time-out changes none."""
    faults, changed = _faults(finished, runner), dict[Entry, Case]()
    tasks = [_task(each, finished, runner) for each in faults]
    for at, result in runner.run_tasks(tasks, "trying a fix") if tasks else ():
        if isinstance(result, Done) and result.value:
            first = faults[at][0].finding
            # The same lines may race in another way at another size, and then need other advice.
            for entry in (each.entry for each in faults[at] if each.finding.fix == first.fix):
                changed[entry] = _with_advice(changed.get(entry, finished[entry]), first, result.value)
    return changed


def _faults(finished: _Finished, runner: CaseRunner) -> list[list[_Sighting]]:
    """Those that are not accepted. Of each kind in a kernel, only the ones in the smallest case with any to try."""
    faults: dict[tuple[str, Identity], list[_Sighting]] = {}
    smallest: dict[tuple[str, Kind], Entry] = {}
    for entry, case in sorted(finished.items(), key=lambda each: each[1].size):
        unaccepted = {identity_of(each) for each in case.findings if not each.reason}
        for finding, proposals in runner.proposals.get(case.id) or [(each, ()) for each in case.findings]:
            if (key := (kernel_of(case), identity_of(finding)))[1] not in unaccepted:
                continue
            if key in faults or (proposals and smallest.setdefault((key[0], finding.kind), entry) is entry):
                faults.setdefault(key, []).append(_Sighting(entry, finding, proposals))
    return list(faults.values())


def _task(fault: Sequence[_Sighting], finished: _Finished, runner: CaseRunner) -> Task:
    first, subjects = fault[0], []
    for entry in (first.entry, *_fuller_cases(fault, finished)):
        task = runner.task(entry)
        subjects.append((task.shared, replace(task.arguments[0], sanitized=None), finished[entry]))
    arguments = first.finding, first.proposals, subjects
    return replace(runner.task(first.entry), function=_FUNCTION, arguments=arguments, announces=False, shared=None)


def _fuller_cases(fault: Sequence[_Sighting], finished: _Finished) -> list[Entry]:
    """The smallest may have one row or one workgroup, where a wrong fix works too.

    One of these shows the same fault, or else passed. The other shows its kind only at other lines, which may well be
    the same mistake.
    """

    def fullest(entries: Iterable[Entry]) -> list[Entry]:
        others = (each for each in entries if each is not first and each.adapter is first.adapter)
        return sorted((each for each in others if finished[each].size <= _MOST_ELEMENTS), key=fullness)[-1:]

    def fullness(entry: Entry) -> tuple[int, int]:
        return sum(isinstance(size, int) and size > 1 for size in entry.planned.shape.values()), finished[entry].size

    first, same = fault[0].entry, [each.entry for each in fault]
    rest = {x: case for x, case in finished.items() if case.check == finished[first].check and x not in same}
    alike = fullest(x for x, case in rest.items() if case.is_red and case.kind == fault[0].finding.kind)
    return [*fullest(same), *alike] or fullest(x for x, case in rest.items() if case.status == "passed")


def _with_advice(case: Case, told: Finding, tried: Tried) -> Case:
    def advised(finding: Finding) -> Finding:
        if identity_of(finding) != identity_of(told):
            return finding
        return replace(finding, fix=tried.words + finding.fix.removeprefix(told.fix), diff=tried.diff)

    return case.with_each_finding(advised)
