"""The verdict, what ran it, and the check-by-adapter table: the top of every report."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpureport.report.findings import group_findings
from gpureport.report.plaintext import listed
from gpureport.report.units import counted, percent, si
from gpureport.results.cases import Case
from gpureport.results.kinds import Status
from gpureport.results.report import Report

Tone = Status | Literal["warning"]
WORST_FIRST: tuple[Status, ...] = ("failed", "error", "known", "passed", "skipped")
_NEARLY_ALL = 0.95


@dataclass(slots=True)
class Cell:
    """The cases of one check on one adapter."""

    counts: Counter[Status] = field(default_factory=Counter)
    warnings: int = 0
    is_cut_short: bool = False
    tolerance_used: float | None = None  # the most, among the cases that passed
    judged_share: float = 1.0  # the least, among those
    lacks_reference: bool = False

    @property
    def status(self) -> Status:
        return next(status for status in WORST_FIRST if self.counts[status])

    @property
    def tally(self) -> str:
        warnings = f", {counted(self.warnings, 'warning')}" * bool(self.warnings)
        return tally(self.counts) + warnings + ", cut short" * self.is_cut_short

    @property
    def tone(self) -> Tone:
        return "warning" if self.warnings and self.status in ("passed", "skipped") else self.status

    @property
    def is_red(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def margin(self) -> str:
        """Beside a failure, the margin of the cases that passed would read as that of the failure."""
        if self.status != "passed":
            return ""
        used = "" if self.tolerance_used is None else f"{percent(self.tolerance_used)} of tolerance"
        return ", ".join(filter(None, [used, partly_judged(self.judged_share), "no reference" * self.lacks_reference]))


def partly_judged(share: float | None) -> str:
    """Empty where nearly all of the output was judged."""
    return "" if share is None or share >= _NEARLY_ALL else f"only {percent(share)} of the output judged"


def not_compared(case: Case) -> str:
    names = [f"'{name}'" for name in case.unreferenced]
    return f"the values of {listed(names)} were not compared with a reference" if names else ""


def remarks_on_pass(case: Case) -> list[str]:
    return list(filter(None, [partly_judged(case.judged_share), not_compared(case)]))


class Row(NamedTuple):
    check: str
    cells: dict[str, Cell]  # by adapter; absent where the check had no case

    @property
    def is_red(self) -> bool:
        return any(cell.is_red for cell in self.cells.values())

    @property
    def red_on(self) -> str:
        """Goes beside the check's name, since a narrow screen may not show the red cell."""
        return f"red on {listed([name for name, cell in self.cells.items() if cell.is_red], 3)}" * self.is_red


class Table(NamedTuple):
    adapters: list[str]  # those with a red cell first
    rows: list[Row]  # red ones first, so that a table cut short keeps them


def check_table(report: Report) -> Table:
    rows: dict[str, Row] = {}
    adapters = dict.fromkeys(adapter.label for adapter in report.adapters)
    for case in report.cases:
        if case.is_run_error:
            continue
        adapters[case.adapter] = None
        if case.check not in rows:
            rows[case.check] = Row(case.check, {})
        cells = rows[case.check].cells
        cell = cells[case.adapter] = cells.get(case.adapter) or Cell()
        cell.counts[case.status] += 1
        cell.warnings += len(case.warnings)
        cell.lacks_reference |= bool(case.unreferenced)
        cell.is_cut_short |= any(warning.kind == "timeout" for warning in case.warnings)
        if case.status == "passed" and case.tolerance_used is not None:
            cell.tolerance_used = max(cell.tolerance_used or 0.0, case.tolerance_used)
        if case.status == "passed" and case.judged_share is not None:
            cell.judged_share = min(cell.judged_share, case.judged_share)
    red = {case.adapter for case in report.cases if case.is_red}
    return Table(
        sorted(adapters, key=lambda name: name not in red), sorted(rows.values(), key=lambda row: not row.is_red)
    )


def count_statuses(cases: Iterable[Case]) -> Counter[Status]:
    return Counter(case.status for case in cases)


def tally(counts: Mapping[Status, int]) -> str:
    """Such as "2 failed, 1 error, 37 passed"."""
    parts = (
        counted(count, "error") if status == "error" else f"{count:,} {status}"
        for status in WORST_FIRST
        if (count := counts.get(status))
    )
    return ", ".join(parts) or "no cases"


def verdict_word(report: Report) -> str:
    return "Passed" if report.passed else "Failed" if report.complete else "Failed (incomplete)"


def verdict_counts(report: Report) -> str:
    counts = tally(count_statuses(report.cases))
    if warnings := sum(len(case.warnings) for case in report.cases):
        counts += f", {counted(warnings, 'warning')}"
    findings = group_findings(report.cases)
    return f"{counted(len(findings), 'finding')}; {counts}" if findings else counts


def scope_of_verdict(report: Report) -> str:
    checks = dict.fromkeys(case.check for case in report.cases if case.unreferenced)
    lacking = f" In {listed(checks)}, some or all values were not compared with a reference." if checks else ""
    return _where_it_ran(report) + lacking


def _where_it_ran(report: Report) -> str:
    """Whether a GPU did any of the work. An adapter that skipped every case does not count."""
    used = {case.adapter for case in report.cases if case.status != "skipped"}
    used |= {benchmark.adapter for benchmark in report.benchmarks}
    ran = [adapter for adapter in report.adapters if adapter.label in used]
    hardware = listed([adapter.label for adapter in ran if not adapter.is_software])
    software = listed([adapter.label for adapter in ran if adapter.is_software])
    if hardware:
        return f"Ran on hardware ({hardware})" + (f" and software ({software})." if software else ".")
    if software:
        return f"Ran on software only ({software}): no hardware GPU was tested."
    return "No kernel ran, on hardware or software."


def run_facts(report: Report) -> str:
    facts = [
        f"gpureport {report.gpureport}",
        f"{report.machine} ({report.os}, {report.arch})",
        f"shard {report.shard}" if report.shard else "",
        f"seed {report.seed}",
        si(report.seconds, "s") if report.seconds else "",
    ]
    return ", ".join(filter(None, facts))
