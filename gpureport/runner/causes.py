"""Has a worker look for the cause of each check's wrong numbers, once, and adds it to the cases that have them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from gpureport.config.model import Config
from gpureport.places import Place
from gpureport.plan.request import SMALL_EFFORT, Lead, Unexplained
from gpureport.records import replace
from gpureport.results.cases import Case, Finding
from gpureport.results.causes import Inquiry
from gpureport.results.identity import own_places
from gpureport.runner.messages import Done, Task
from gpureport.runner.options import Options, trace_of
from gpureport.runner.running import CaseRunner
from gpureport.runner.selection import Entry
from gpureport.wgsl.kernel import MAX_PLACES

_SMALL = 20_000  # elements of a case that an explanation is held to


class _Fault(Struct):
    failing: dict[Entry, Unexplained]
    all: list[Entry]  # of its check


def with_causes(
    cases: Mapping[Entry, Case], runner: CaseRunner, config: Config, options: Options
) -> Iterator[tuple[Entry, Case]]:
    faults = list(_faults(cases, runner))
    tasks = [_task(each, cases, runner, options) for each in faults]
    for at, result in runner.run_tasks(tasks, "looking for the cause"):
        first, *others = faults[at].failing
        if isinstance(result, Done):
            inquiry = result.value
        else:
            inquiry = Inquiry(case=first.planned.name, why_none=f"the search ended early: {result.message}")
        inquiry = replace(inquiry, command=trace_of(cases[first], inquiry, config, options))
        yield first, runner.acceptances.applied_to(_with_inquiry(cases[first], inquiry))
        brief = replace(inquiry, statements=(), statements_left_out=0)
        yield from ((each, runner.acceptances.applied_to(_with_inquiry(cases[each], brief))) for each in others)


def _faults(cases: Mapping[Entry, Case], runner: CaseRunner) -> Iterator[_Fault]:
    """Its cases go from the smallest."""
    by_check: defaultdict[str, list[Entry]] = defaultdict(list)
    failing: defaultdict[tuple[str, str], dict[Entry, Unexplained]] = defaultdict(dict)
    for entry in sorted(cases, key=lambda each: each.planned.elements):
        by_check[(case := cases[entry]).check].append(entry)
        if case.status == "failed" and case.finding and case.kind in ("mismatch", "unwritten"):
            for seen in runner.unexplained.get(entry, ()):
                if seen.tensor == (case.finding.buffer or ""):
                    failing[case.check, seen.tensor][entry] = seen
    return (_Fault(own, by_check[check]) for (check, _), own in failing.items())


def _task(fault: _Fault, cases: Mapping[Entry, Case], runner: CaseRunner, options: Options) -> Task:
    first, *failing = fault.failing
    small = [each for each in fault.all if each.adapter is first.adapter and each.planned.elements <= _SMALL]
    failing = [each for each in failing if each in small]
    passing = [each for each in small if cases[each].status == "passed"]
    others = dict.fromkeys([*_middle(failing), *_middle(passing), *failing[-1:]])
    leads = [Lead(runner.request(each), fault.failing.get(each)) for each in (first, *others)]
    # The search gets about as many steps as the check has taken.
    steps = sum(runner.effort(each, cases[each]) for each in fault.all)
    arguments = leads, max(steps, SMALL_EFFORT * options.budget)
    task = runner.task(first)
    return replace(task, function="gpureport.case.causes.search:find_cause", arguments=arguments, announces=False)


def _middle(entries: Sequence[Entry]) -> Sequence[Entry]:
    """The smallest cases are too plain to tell explanations apart."""
    return entries[len(entries) // 2 :][:1]


def _with_inquiry(case: Case, inquiry: Inquiry) -> Case:
    assert case.finding
    return replace(case, finding=_pointing_at_clues(case.finding, inquiry))


def _pointing_at_clues(finding: Finding, inquiry: Inquiry) -> Finding:
    """They lead, as far as a few lines allow. Calls on the way to its own places make room."""
    own = own_places(finding)
    lines = {(each.file, each.line) for each in own}

    def fitting(places: Sequence[Place]) -> Iterator[Place]:
        for place in dict.fromkeys(places):
            if (place.file, place.line) in lines or len(lines) < MAX_PLACES:
                lines.add((place.file, place.line))
                yield place

    # Each clue's first line comes before any clue's second.
    first = [*(clue.places[0] for clue in inquiry.clues if clue.places), *inquiry.places]
    named = set(fitting(first))
    clues = tuple(replace(x, places=tuple(each for each in x.places if each in named)) for x in inquiry.clues)
    inquiry = replace(inquiry, clues=clues)
    return replace(finding, places=(*dict.fromkeys(inquiry.places), *fitting(finding.places)), inquiry=inquiry)
