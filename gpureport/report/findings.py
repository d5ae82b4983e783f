"""Gathers the cases that share a cause, so that one fault at forty shapes reads as one finding."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from gpureport.results.cases import Case, CaseWarning, Finding, kernel_of
from gpureport.results.kinds import Status
from gpureport.results.report import Report

MAX_IN_PAGE = 100  # findings, and as many warnings

Tone = Status | Literal["warning"]


@dataclass(frozen=True, slots=True)
class _Cases:
    cases: tuple[Case, ...]  # the lead, then the others from the smallest

    @property
    def lead(self) -> Case:
        return self.cases[0]

    @property
    def adapters(self) -> list[str]:
        return list(dict.fromkeys(case.adapter for case in self.cases))


@dataclass(frozen=True, slots=True)
class FindingGroup(_Cases):
    @property
    def finding(self) -> Finding:
        return finding_of(self.lead)

    @property
    def clearest(self) -> Case:
        """The case whose error map shows the most. The smallest is often 1x1, or wrong everywhere."""
        return max(self.cases, key=_clarity)


@dataclass(frozen=True, slots=True)
class WarningGroup(_Cases):
    warning: CaseWarning  # as the smallest case has it

    @property
    def finding(self) -> Finding:
        return self.warning.as_finding()


Group = FindingGroup | WarningGroup


def finding_of(case: Case) -> Finding:
    """A report.json may leave the evidence out; the case's own kind and message then stand for it."""
    return case.finding or Finding(kind=case.kind or "setup", message=case.message or case.status)


def cause_of(case: Case) -> Hashable:
    """What two red cases have in common when they show the same fault."""
    # A missing barrier is a plain mismatch at some shapes, and needs a probe to show at others.
    kind = "mismatch" if case.kind == "race" else case.kind
    # Weak maths and a subgroup size are both "portability", but never the same fault.
    probe = finding_of(case).probe if case.kind == "portability" else None
    return kernel_of(case), kind, probe


def group_findings(cases: Iterable[Case]) -> list[FindingGroup]:
    """The red cases by cause, across shapes and adapters. Faults of the run as a whole come first."""
    groups = _group((case for case in cases if case.is_red), cause_of)
    return sorted(groups, key=lambda group: not group.lead.is_run_error)


def group_known(cases: Iterable[Case]) -> list[FindingGroup]:
    return _group((case for case in cases if case.status == "known"), lambda case: (cause_of(case), case.reason))


def group_skips(cases: Iterable[Case]) -> list[FindingGroup]:
    """Those that no warning tells of."""
    skipped = (case for case in cases if case.status == "skipped")
    skipped = (case for case in skipped if all(case.message != warning.message for warning in case.warnings))
    return _group(skipped, lambda case: (case.check, case.adapter, case.kind))


def group_warnings(cases: Iterable[Case]) -> list[WarningGroup]:
    """One warning at forty shapes is one group."""
    members: dict[Hashable, list[tuple[Case, CaseWarning]]] = defaultdict(list)
    for case in cases:
        for warning in case.warnings:
            members[kernel_of(case), warning.kind, _subject_of(warning)].append((case, warning))
    by_size = (sorted(group, key=lambda member: _size(member[0])) for group in members.values())
    return [WarningGroup(tuple(case for case, _ in group), group[0][1]) for group in by_size]


def _subject_of(warning: CaseWarning) -> Hashable:
    """Its line, or else its words without the figures, which differ from shape to shape."""
    return warning.places[:1] or re.sub(r"[0-9][0-9.,]*", "", warning.message)


def _group(cases: Iterable[Case], key: Callable[[Case], Hashable]) -> list[FindingGroup]:
    members: dict[Hashable, list[Case]] = defaultdict(list)
    for case in cases:
        members[key(case)].append(case)
    return [FindingGroup(_led_by_cause(sorted(group, key=_size))) for group in members.values()]


def _led_by_cause(cases: list[Case]) -> tuple[Case, ...]:
    """A smaller case may show only the wrong result, and not the race behind it."""
    lead = next((case for case in cases if finding_of(case).race), cases[0])
    return lead, *(case for case in cases if case is not lead)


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


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    anchor: str
    tone: Tone
    group: Group
    is_in_page: bool

    @property
    def is_red(self) -> bool:
        return self.tone in ("failed", "error")

    def link(self, page: str = "report.html") -> str:
        return f"{page}#{self.anchor}" if self.is_in_page else ""


class Outline:
    """Names each finding and warning, so that a case, a cell of the table and another file can link to it."""

    def __init__(self, report: Report) -> None:
        findings = [
            Entry(f"finding-{number}", group.lead.status, group, number <= MAX_IN_PAGE)
            for number, group in enumerate(group_findings(report.cases) + group_known(report.cases), 1)
        ]
        self.red = [entry for entry in findings if entry.is_red]
        self.known = findings[len(self.red) :]
        self.warnings = [
            Entry(f"warning-{number}", "warning", group, number <= MAX_IN_PAGE)
            for number, group in enumerate(group_warnings(report.cases), 1)
        ]
        self._by_case: dict[str, dict[Entry, int]] = defaultdict(dict)
        self._by_cell: dict[tuple[str, str], dict[Entry, None]] = defaultdict(dict)
        for entry in findings + self.warnings:
            for rank, case in enumerate(entry.group.cases):
                self._by_case[case.id].setdefault(entry, rank)
                self._by_cell[case.check, case.adapter][entry] = None

    def of_case(self, case: Case) -> dict[Entry, int]:
        """Worst first, each with the case's place among its cases."""
        return self._by_case.get(case.id, {})

    def of_cell(self, check: str, adapter: str) -> list[Entry]:
        """Worst first."""
        return list(self._by_cell.get((check, adapter), ()))
