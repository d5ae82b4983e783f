"""What every format says of a run as a whole: the verdict, and what was and was not covered."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from gpureport.report.findings import group_accepted, group_findings, grouped
from gpureport.report.text import counted, listed, percent, si
from gpureport.results.cases import Accuracy, Case, CaseWarning, Told, accuracy_in, kernel_of
from gpureport.results.coverage import FileCoverage
from gpureport.results.identity import own_places
from gpureport.results.kinds import Status
from gpureport.results.report import Report

WORST_FIRST: tuple[Status, ...] = ("failed", "error", "known", "passed", "skipped")
_NEARLY_ALL = 0.95
_SANITIZED = "The sanitizer saw only these shapes and values: others may lead a kernel to other accesses."
_NOT_SANITIZED = "The sanitizer did not run, so a pass says little about races, or about other subgroup sizes."


def partly_judged(share: float | None) -> str:
    """Empty where nearly all of the output was judged."""
    return "" if share is None or share >= _NEARLY_ALL else f"only {percent(share)} of the output judged"


def _not_compared(case: Case) -> str:
    names = [f"'{name}'" for name in case.unreferenced]
    return f"the values of {listed(names)} were not compared with a reference" if names else ""


def remarks_on_pass(case: Case) -> list[str]:
    return list(filter(None, [partly_judged(case.judged_share), _not_compared(case)]))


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


def tally_of_statuses(cases: Iterable[Case]) -> str:
    return tally(Counter(case.status for case in cases))


def tally_of_warnings(cases: Sequence[Case]) -> str:
    """Empty if they have none."""
    counts = {
        "warning": sum(len(case.warnings) for case in cases),
        "accepted warning": sum(len(case.accepted) for case in cases),
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def verdict_counts(report: Report) -> str:
    counts = ", ".join(filter(None, [tally_of_statuses(report.cases), tally_of_warnings(report.cases)]))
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
        f"budget {report.budget:g}" if report.budget != 1 else "",
        si(report.seconds, "s") if report.seconds else "",
    ]
    return ", ".join(filter(None, facts))


def changed_budget(report: Report) -> str:
    return f"The sanitizer had {report.budget:g} times its usual budget (--budget)." if report.budget != 1 else ""


def covered(report: Report) -> list[str]:
    ran = [case for case in report.cases if case.runs and not case.is_reused]
    if not ran:
        return []
    judged = sum(case.judged for case in ran)
    work = f"{counted(sum(case.runs for case in ran), 'run')} in {counted(len(ran), 'case')}"
    lines = [f"{work}; {counted(judged, 'output element')} judged." if judged else f"{work}."]
    if families := _reach(name for case in ran for name in case.values):
        lines.append(f"Value families, with the cases that ran each: {families}.")
    if probes := _reach(name for case in ran for name in case.probes):
        lines.append(f"Probes, with the cases that ran each: {probes}.")
    if sizes := sorted({size for case in ran for size in case.subgroup_sizes}):
        lines.append(f"Subgroup sizes, on an adapter or simulated: {', '.join(map(str, sizes))}.")
    if total := sum(len(file.reached) + len(file.missed) for file in report.coverage):
        reached = sum(len(file.reached) for file in report.coverage)
        lines.append(f"Shader lines that the sanitizer's runs reached: {reached:,} of {total:,}.")
    return lines


def not_covered(report: Report) -> list[str]:
    """So that a pass is not read as more than it is."""
    reused = [case for case in report.cases if case.is_reused]
    lines = [_SANITIZED if report.coverage or any("sanitize" in case.probes for case in reused) else _NOT_SANITIZED]
    if reused:
        lines.append(f"Left out of what was covered, and of the lines reached: {counted(len(reused), 'reused case')}.")
    for file in report.coverage:
        if file.missed:
            lines.append(f"Lines of {file.file} that no simulated run reached: {_spans(file)}.")
    for gap, cases in grouped((case for case in report.cases if case.unreferenced), _not_compared).items():
        lines.append(f"In {_checks(cases)}, {gap}.")
    if report.quick:
        lines.append(
            "This was a --quick run: everyday values only, and no probe but the sanitizer on outputs with no reference."
        )
    elif not (report.proofs or any(case.probes for case in report.cases)):
        lines.append("No probe ran.")
    if report.budget < 1:
        lines.append(changed_budget(report))
    if report.filter:
        lines.append(f"Only the cases whose id contains '{report.filter}' ran.")
    if report.shard:
        lines.append(f"This is shard {report.shard}: the verdict on the whole comes from gpureport merge.")
    lacking = (case for case in report.cases if case.status == "skipped" and case.kind == "unsupported")
    for (adapter, why), cases in grouped(lacking, lambda case: (case.adapter, case.message)).items():
        lines.append(f"{counted(len(cases), 'case')} of {_checks(cases)} did not run on {adapter}: {why}.")
    if loose := sum(case.loose for case in report.cases):
        checks = _checks(case for case in report.cases if case.loose)
        lines.append(f"{counted(loose, 'element')} not judged, the bound being as large as the output, in {checks}.")
    if undefined := sum(case.undefined for case in report.cases):
        checks = _checks(case for case in report.cases if case.undefined)
        lines.append(
            f"{counted(undefined, 'element')} not judged, where the reference overflowed or left its domain,"
            f" in {checks}."
        )
    gaps = _by_text((probe, why, case) for case in report.cases for probe, why in case.not_applied.items())
    for (probe, why), cases in gaps.items():
        extent = "applied only in part" if all(probe in case.probes for case in cases) else "not applied"
        lines.append(f"Probe {probe} {extent} to {_checks(cases)}: {why}")
    return lines


def accepted(report: Report) -> list[str]:
    lines = []
    for each in group_accepted(report.cases):
        told, kernels = each.told, listed(dict.fromkeys(map(kernel_of, each.cases)))
        entry = f", by {told.accepted_at.file}:{told.accepted_at.line}" if told.accepted_at else ""
        lines.append(f"{kernels}: {in_few_words(told)}, in {counted(len(each.cases), 'case')}{entry}: {told.reason}")
    return lines


def in_few_words(told: Told) -> str:
    about = f" on '{told.variable}'" if told.variable else ""
    where = ", ".join(dict.fromkeys(f"{each.file}:{each.line}" for each in own_places(told)))
    words = f"{'warning of ' if isinstance(told, CaseWarning) else ''}{told.kind}{about}"
    return f"{words} at {where}" if where else words if about else f"{words} ({told.message})"


def stale(report: Report) -> list[str]:
    advice = "`gpureport accept --prune` removes it"
    return [
        f"{each.place.file}:{each.place.line} accepts {each.kind} ({each.reason}), and no longer matches anything;"
        f" {advice if each.line is None else 'remove the comment'}"
        for each in report.stale
    ]


def tolerances(report: Report) -> list[str]:
    """Each way in which a tolerance was found, and the checks it served."""
    ways = grouped(report.cases, lambda case: case.tolerance)
    return [f"{_checks(cases)}: {way}" for way, cases in ways.items() if way]


def notes(report: Report) -> list[str]:
    """The run's notes, then each distinct note of its cases, once. Those on accuracy have a table of their own."""
    of_cases = _by_text(
        (case.adapter, note, case) for case in report.cases for note in case.notes if not accuracy_in(note)
    )
    return [*report.notes, *(f"{_checks(cases)} on {adapter}: {note}" for (adapter, note), cases in of_cases.items())]


def _by_text(entries: Iterable[tuple[str, str, Case]]) -> dict[tuple[str, str], list[Case]]:
    cases: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for subject, text, case in entries:
        cases[subject, text].append(case)
    return cases


def _checks(cases: Iterable[Case]) -> str:
    return listed(dict.fromkeys(case.check for case in cases))


def _reach(names: Iterable[str]) -> str:
    return listed([f"{name} ({count:,})" for name, count in Counter(names).items()], limit=12)


def _spans(file: FileCoverage) -> str:
    """Lines that hold no statement do not break a span."""
    missed = set(file.missed)
    stretches = groupby(sorted([*file.reached, *missed]), missed.__contains__)
    spans = [list(lines) for is_missed, lines in stretches if is_missed]
    return listed([f"{lines[0]}-{lines[-1]}" if len(lines) > 1 else str(lines[0]) for lines in spans], limit=30)


@dataclass(frozen=True, slots=True)
class AccuracyTable:
    """The notes on errors against WGSL's accuracy table, as one table in place of a line each."""

    header: list[str]
    rows: list[list[str]]
    summary: str  # for a table that is collapsed or left out


def accuracy_table(report: Report) -> AccuracyTable | None:
    measured = [(case.adapter, each) for case in report.cases for each in map(accuracy_in, case.notes) if each]
    if not measured:
        return None
    adapters = list(dict.fromkeys(adapter for adapter, _ in measured))
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for adapter, each in measured:
        cells[each.name][adapter] = _figures(each)
    adapter, worst = max(measured, key=lambda entry: _share(entry[1]))
    title = f"Errors against what WGSL allows, in {counted(len(measured), 'case')}"
    return AccuracyTable(
        ["Case", *adapters],
        [[name, *(row.get(adapter, "") for adapter in adapters)] for name, row in cells.items()],
        f"{title}. The most is {_figures(worst)}, in {adapter}/{worst.name}.",
    )


def _share(accuracy: Accuracy) -> float:
    if not accuracy.error:
        return 0.0
    return accuracy.error / accuracy.allowed if accuracy.allowed and math.isfinite(accuracy.error) else math.inf


def _figures(accuracy: Accuracy) -> str:
    share = _share(accuracy)
    figures = f"{accuracy.error:.3g} of {accuracy.allowed:.3g}"
    return f"{figures} ({percent(share)})" if math.isfinite(share) else figures
