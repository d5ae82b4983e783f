"""What a run brings beside its base, with which every report of a run under `--against` opens."""

from collections import Counter
from collections.abc import Iterator

from gpureport.report.findings import grouped
from gpureport.report.overview import in_few_words
from gpureport.report.text import counted, listed
from gpureport.results.cases import Case, Finding, Told, kernel_of
from gpureport.results.comparison import Comparison, State
from gpureport.results.identity import identity_of, lines_of
from gpureport.results.report import Report

_Line = tuple[str, str]  # a label, and its sentence
_LISTED: dict[State, str] = {"new": "No counterpart", "removed": "Removed", "other data": "Same code, other data"}


def headline(report: Report) -> str:
    if not report.against:
        return ""
    counts = Counter(label for label, _ in lines(report))
    old = {(kernel_of(c), identity_of(x)) for x, c in _unaccepted(report) if not report.against.is_new(x, c)}
    parts = [f"{counts[label]:,} {label.lower()}" for label in ("New", "Changed", "Fixed")]
    parts += [f"{len(old):,} as in the base"] if old else []
    return f"Against {report.against.config}: {', '.join(parts)}."


def lines(report: Report) -> list[_Line]:
    if not (against := report.against):
        return []
    brought = ((told, case) for told, case in _unaccepted(report) if against.is_new(told, case))
    by_fault = grouped(brought, lambda each: (kernel_of(each[1]), identity_of(each[0])))
    firsts = (min(each, key=lambda x: not isinstance(x[0], Finding)) for each in by_fault.values())
    new, changed = [], []
    for told, case in sorted(firsts, key=lambda each: not isinstance(each[0], Finding)):
        if told.kind == "changed":
            changed.append(("Changed", f"{kernel_of(case)}: {told.message}"))
        else:
            new.append(("New", f"{kernel_of(case)}: {in_few_words(told)}"))
    return [*new, *changed, *_fixed(report, against), *_kernels(report, against)]


def _unaccepted(report: Report) -> list[tuple[Told, Case]]:
    cases = (case for case in report.cases if case.kind == "unchecked" or not case.is_run_error)
    return [(told, case) for case in cases for told in case.told if not told.reason]


def _fixed(report: Report, against: Comparison) -> Iterator[_Line]:
    """Only a run that has all of a kernel's cases can tell."""
    for each in against.fixed(report.cases) if report.complete and not (report.shard or report.filter) else ():
        told, level = each.told, "warning of " if each.level == "warning" else ""
        about = f" on '{told.variable}'" if told.variable else ""
        yield "Fixed", f"{each.kernel}: {level}{told.kind}{about}, at {' and '.join(lines_of(told)) or told.message}"


def _kernels(report: Report, against: Comparison) -> Iterator[_Line]:
    cases = grouped(report.cases, kernel_of)
    by_state = grouped((x for x in against.kernels if x.kernel in cases or not x.kernel), lambda each: each.state)
    for each in (*by_state.get("edited", ()), *by_state.get("unknown", ())):
        own, was = cases[each.kernel], f" ({each.counterpart} in the base)" if each.counterpart != each.kernel else ""
        compared = sum(case.is_compared for case in own)
        outcome = f"compared in {compared:,} of {counted(len(own), 'case')}" if compared else "not compared in any case"
        is_same = compared and not any(told.change for case in own for told in case.told)
        label = "Edited" if each.state == "edited" else "Perhaps edited"
        yield label, f"{each.kernel}{was}: {outcome}{', with the same result' if is_same else ''}"
    for state, label in _LISTED.items():
        if names := [each.kernel or each.counterpart for each in by_state.get(state, ())]:
            yield label, listed(names, 30)
    if unchanged := by_state.get("unchanged"):
        reused = sum(_is_reused(cases[each.kernel]) for each in unchanged)
        yield "Unchanged", f"{counted(len(unchanged), 'kernel')}, {reused:,} of them not checked again"


def _is_reused(cases: list[Case]) -> bool:
    return {case.is_reused for case in cases if case.status != "skipped"} == {True}
