"""The table of checks by adapters, and what leads from each of its cells to the findings."""

from collections.abc import Callable
from dataclasses import dataclass

from gpureport.report.findings import Group, Outline, Tone, cell_of, grouped
from gpureport.report.overview import WORST_FIRST, partly_judged, tally_of_statuses, tally_of_warnings
from gpureport.report.text import listed, percent
from gpureport.results.cases import Case
from gpureport.results.kinds import Status
from gpureport.results.report import Report


@dataclass(frozen=True, slots=True)
class Tally:
    """A count in a cell that has one tone, so that a warning or a known failure never looks red."""

    tone: Tone
    text: str
    parts: list[Group]  # what it counts

    def by_kind(self, is_shown: Callable[[Group], bool] = lambda part: part.is_in_page) -> dict[str, list[Group]]:
        return grouped(filter(is_shown, self.parts), lambda part: part.kinds_in_words)


def line_label(part: Group) -> str:
    """For a link to one more of a kind that the cell has named already."""
    return next((f"line {place.line}" for place in part.finding.places), "another")


@dataclass(frozen=True, slots=True)
class Cell:
    """The cases of one check on one adapter."""

    cases: list[Case]
    parts: list[Group]  # its own, of each finding and warning

    @property
    def status(self) -> Status:
        return min((case.status for case in self.cases), key=WORST_FIRST.index)

    @property
    def is_red(self) -> bool:
        return any(case.is_red for case in self.cases)

    @property
    def tallies(self) -> list[Tally]:
        """The worst first."""
        is_cut_short = any(warning.kind == "timeout" for case in self.cases for warning in case.warnings)
        warnings = tally_of_warnings(self.cases) + (", cut short" if is_cut_short else "")
        red, known, warned = (
            [part for part in self.parts if part.tone in tones]
            for tones in (("failed", "error"), ("known",), ("warning",))
        )
        if self.status in ("passed", "skipped"):
            text = ", ".join(filter(None, [tally_of_statuses(self.cases), warnings]))
            return [Tally("warning" if warned else self.status, text, warned)]
        tolerated = [case for case in self.cases if case.status == "known" or not self.is_red]
        others = [case for case in self.cases if case.status != "known"]
        tallies = [
            Tally(self.status, tally_of_statuses(others) if self.is_red else "", red),
            Tally("known", tally_of_statuses(tolerated) if tolerated else "", known),
            Tally("warning", warnings, warned),
        ]
        return [each for each in tallies if each.text]

    @property
    def margin(self) -> str:
        """Beside a failure, the margin of the cases that passed would read as that of the failure."""
        if self.status != "passed":
            return ""
        passed = [case for case in self.cases if case.status == "passed"]
        used = [case.tolerance_used for case in passed if case.tolerance_used is not None]
        most_used = f"{percent(max(0.0, *used))} of tolerance" if used else ""
        least_judged = min((case.judged_share for case in passed if case.judged_share is not None), default=None)
        reference = "no reference" if any(case.unreferenced for case in self.cases) else ""
        return ", ".join(filter(None, [most_used, partly_judged(least_judged), reference]))


@dataclass(frozen=True, slots=True)
class Row:
    check: str
    cells: dict[str, Cell]  # by adapter; absent where the check had no case

    @property
    def red_on(self) -> str:
        """Empty unless a cell is red. Goes beside the check's name, since a narrow screen may not show that cell."""
        red = [name for name, cell in self.cells.items() if cell.is_red]
        return f"red on {listed(red, 3)}" if red else ""


@dataclass(frozen=True, slots=True)
class Table:
    adapters: list[str]  # those with a red cell first
    rows: list[Row]  # red ones first, so that a table cut short keeps them


def check_table(report: Report, outline: Outline) -> Table:
    cases = [case for case in report.cases if not case.is_run_error]
    rows: dict[str, Row] = {}
    for (check, adapter), own in grouped(cases, cell_of).items():
        rows.setdefault(check, Row(check, {})).cells[adapter] = Cell(own, outline.of_cell((check, adapter)))
    adapters = dict.fromkeys([*(adapter.label for adapter in report.adapters), *(case.adapter for case in cases)])
    red = {case.adapter for case in report.cases if case.is_red}
    red_first = sorted(rows.values(), key=lambda row: not row.red_on)
    return Table(sorted(adapters, key=lambda name: name not in red), red_first)
