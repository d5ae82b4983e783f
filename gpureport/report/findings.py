"""Gathers the cases that share a cause, so that one fault at forty shapes reads as one finding."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from gpureport.report.text import counted
from gpureport.results.cases import Case, CaseWarning, Finding, Told, kernel_of
from gpureport.results.comparison import Comparison
from gpureport.results.identity import identity_of
from gpureport.results.kinds import Kind, Status
from gpureport.results.report import Report

ACCEPT_DISCARDED = 'gpureport accept --discarded --reason "a select discards the value"'
MAX_IN_PAGE = 100  # findings, and as many warnings

_DISCARDED = "the reads that a select discards, in any kernel"

Tone = Status | Literal["warning"]
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """The cases that share a fault, a warning, or a reason to be skipped."""

    cases: tuple[Case, ...]  # the lead, then the others from the smallest
    finding: Finding  # the fault or the warning, as the lead has it
    tone: Tone
    anchor: str = ""  # from an `Outline`
    is_in_page: bool = False
    is_in_base: bool = False  # of `--against`

    @property
    def lead(self) -> Case:
        return self.cases[0]

    @property
    def adapters(self) -> list[str]:
        return list(dict.fromkeys(case.adapter for case in self.cases))

    @property
    def is_red(self) -> bool:
        return self.tone in ("failed", "error")

    @property
    def kinds(self) -> list[Kind]:
        findings = [self.finding] if self.tone == "warning" else map(finding_of, self.cases)
        return list(dict.fromkeys(finding.kind for finding in findings))

    @property
    def clearest(self) -> Case:
        """The case whose error map shows the most. The smallest is often 1x1, or wrong everywhere."""
        return max(self.cases, key=_clarity)

    def link(self, page: str = "report.html") -> str:
        return f"{page}#{self.anchor}" if self.is_in_page else ""


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def finding_of(case: Case) -> Finding:
    """A report.json may leave the evidence out; the case's own kind and message then stand for it."""
    return case.finding or Finding(kind=case.kind or "setup", message=case.message or case.status)


def cause_of(case: Case) -> Hashable:
    """What two red cases have in common when they show the same fault."""
    if finding_of(case).is_discarded:
        return _DISCARDED
    # A missing barrier is a plain mismatch at some shapes, and needs a probe to show at others.
    kind = "mismatch" if case.kind == "race" else case.kind
    # Weak maths and a subgroup size are both "portability", but never the same fault.
    probe = finding_of(case).probe if case.kind == "portability" else None
    return kernel_of(case), kind, probe


def group_findings(cases: Iterable[Case]) -> list[Group]:
    """The red cases by cause, across shapes and adapters. Faults of the run as a whole come first."""
    groups = _group((case for case in cases if case.is_red), cause_of)
    return sorted(map(_with_discarded_counted, groups), key=lambda group: not group.lead.is_run_error)


def group_known(cases: Iterable[Case]) -> list[Group]:
    return _group((case for case in cases if case.status == "known"), lambda case: (cause_of(case), case.reason))


def group_skips(cases: Iterable[Case]) -> list[Group]:
    """Those that no warning tells of."""
    skipped = (case for case in cases if case.status == "skipped")
    skipped = (case for case in skipped if all(case.message != warning.message for warning in case.warnings))
    return _group(skipped, lambda case: (case.check, case.adapter, case.kind))


def group_warnings(cases: Iterable[Case]) -> list[Group]:
    """One warning at forty shapes is one group."""
    members: dict[Hashable, list[tuple[Case, CaseWarning]]] = defaultdict(list)
    for case in cases:
        for warning in case.warnings:
            key = _DISCARDED if warning.is_discarded else (kernel_of(case), warning.kind, _subject_of(warning))
            members[key].append((case, warning))
    by_size = (sorted(group, key=lambda member: _size(member[0])) for group in members.values())
    groups = [Group(_cases_among(group), group[0][1].as_finding(), "warning") for group in by_size]
    return sorted(map(_with_discarded_counted, groups), key=lambda group: group.finding.is_discarded)


def _cases_among(members: Iterable[tuple[Case, object]]) -> tuple[Case, ...]:
    return tuple({case.id: case for case, _ in members}.values())


def _with_discarded_counted(group: Group) -> Group:
    """Kernels have them by the dozen, and there is nothing to do about any."""
    if not group.finding.is_discarded:
        return group
    warnings = (each for case in group.cases for each in case.warnings if each.is_discarded)
    reads = {each.places[0].location: each for each in warnings if each.places}
    count = f"{counted(len(reads), 'read')} out of range that a `select` discards"
    finding = replace(
        group.finding,
        message=f"{count}, such as this: {group.finding.message}" if len(reads) > 1 else group.finding.message,
        detail="\n".join(f"{place}: '{each.variable}'" for place, each in reads.items()) if len(reads) > 1 else "",
        fix=f"A `select` evaluates both of its sides. To accept all such reads, run `{ACCEPT_DISCARDED}`",
    )
    return replace(group, finding=finding)


@dataclass(frozen=True, slots=True)
class Accepted:
    """A finding or a warning that an entry or a comment accepts."""

    told: Told
    cases: tuple[Case, ...]


def group_accepted(cases: Iterable[Case]) -> list[Accepted]:
    """But for the known failures that an entry tolerates by their kind alone, which have a list of their own."""
    members = (
        (case, each)
        for case in cases
        for each in case.told
        if each.reason and (isinstance(each, CaseWarning) or case.is_red or case.is_passed_or_accepted)
    )
    groups = grouped(members, lambda member: (member[1].accepted_at, identity_of(member[1])))
    return [Accepted(group[0][1], _cases_among(group)) for group in groups.values()]


def _subject_of(warning: CaseWarning) -> Hashable:
    """Its line, or else its words without the figures, which differ from shape to shape."""
    return warning.places[:1] or re.sub(r"[0-9][0-9.,]*", "", warning.message)


def _group(cases: Iterable[Case], key: Callable[[Case], Hashable]) -> list[Group]:
    return [_led_by_cause(sorted(group, key=_size)) for group in grouped(cases, key).values()]


def _led_by_cause(cases: list[Case]) -> Group:
    """A smaller case may show only the wrong result, and not the race behind it."""
    lead = next((case for case in cases if finding_of(case).race), cases[0])
    return Group((lead, *(case for case in cases if case is not lead)), finding_of(lead), lead.status)


def is_led_by_smallest(group: Group) -> bool:
    return _size(group.lead) == min(map(_size, group.cases[:2]))


def _clarity(case: Case) -> tuple[bool, bool, int, int]:
    finding = finding_of(case)
    error_map = finding.error_map
    if error_map is None or not error_map.cells:
        return False, False, 0, 0
    rows, columns = len(error_map.cells), len(error_map.cells[0])
    has_right_cells = any("." in row for row in error_map.cells)
    return has_right_cells, bool(finding.pattern), min(rows, columns), rows * columns


def _size(case: Case) -> tuple[int, int]:
    # A case that crashed has no size, so its shape decides.
    return case.size, math.prod(value for value in case.shape.values() if isinstance(value, int) and value > 0)


class Outline:
    """Names each finding and warning, so that a case, a cell of the table and another file can link to it."""

    def __init__(self, report: Report) -> None:
        red, warnings = (_new_first(each(report.cases), report) for each in (group_findings, group_warnings))
        findings = _numbered("finding", red + group_known(report.cases))
        self.red = [group for group in findings if group.is_red]
        self.known = findings[len(self.red) :]
        self.warnings = _numbered("warning", warnings)
        self._by_case: dict[str, dict[Group, int]] = defaultdict(dict)
        self._by_cell: dict[tuple[str, str], dict[Group, None]] = defaultdict(dict)
        for group in findings + self.warnings:
            for rank, case in enumerate(group.cases):
                self._by_case[case.id].setdefault(group, rank)
                self._by_cell[case.check, case.adapter][group] = None

    def of_case(self, case: Case) -> dict[Group, int]:
        """Worst first, each with the case's place among its cases."""
        return self._by_case.get(case.id, {})

    def of_cell(self, check: str, adapter: str) -> list[Group]:
        """Worst first."""
        return list(self._by_cell.get((check, adapter), ()))


def _new_first(groups: list[Group], report: Report) -> list[Group]:
    def is_in_base(group: Group, against: Comparison) -> bool:
        if group.tone == "warning" and not group.finding.is_discarded:
            return not against.is_new(group.finding, group.lead)
        told = ((x, case) for case in group.cases for x in (case.findings if group.is_red else case.warnings))
        return not any(against.is_new(each, case) for each, case in told if not each.reason)

    if not report.against:
        return groups
    marked = (replace(group, is_in_base=is_in_base(group, report.against)) for group in groups)
    return sorted(marked, key=lambda group: group.is_in_base)


def _numbered(noun: str, groups: list[Group]) -> list[Group]:
    return [replace(group, anchor=f"{noun}-{at}", is_in_page=at <= MAX_IN_PAGE) for at, group in enumerate(groups, 1)]
