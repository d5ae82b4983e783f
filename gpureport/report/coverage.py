"""What a run covered and what it did not, so that a pass is not read as more than it is."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby

from gpureport.report.overview import not_compared
from gpureport.report.plaintext import listed
from gpureport.report.units import counted
from gpureport.results.cases import Case, accuracy_in
from gpureport.results.coverage import FileCoverage
from gpureport.results.report import Report

_SANITIZED = "The sanitizer saw only these shapes and values: others may lead a kernel to other accesses."
_NOT_SANITIZED = "The sanitizer did not run, so a pass says little about races, or about other subgroup sizes."


def covered(report: Report) -> list[str]:
    ran = [case for case in report.cases if case.runs]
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
    lines = [_SANITIZED if report.coverage else _NOT_SANITIZED]
    lines += [f"Lines of {file.file} that no simulated run reached: {_spans(file)}." for file in _with_gaps(report)]
    for (_, gap), cases in _by_text(("", not_compared(c), c) for c in report.cases if c.unreferenced).items():
        lines.append(f"In {_checks(cases)}, {gap}.")
    if report.quick:
        lines.append(
            "This was a --quick run: everyday values only, and no probe but the sanitizer on outputs with no reference."
        )
    elif not any(case.probes for case in report.cases):
        lines.append("No probe ran.")
    if report.filter:
        lines.append(f"Only the cases whose id contains '{report.filter}' ran.")
    if report.shard:
        lines.append(f"This is shard {report.shard}: the verdict on the whole comes from gpureport merge.")
    lacking = (case for case in report.cases if case.status == "skipped" and case.kind == "unsupported")
    for (adapter, why), cases in _by_text((case.adapter, case.message, case) for case in lacking).items():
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


def tolerances(report: Report) -> list[str]:
    """Each way in which a tolerance was found, and the checks it served."""
    ways = _by_text(("", case.tolerance, case) for case in report.cases if case.tolerance)
    return [f"{_checks(cases)}: {way}" for (_, way), cases in ways.items()]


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


def _with_gaps(report: Report) -> list[FileCoverage]:
    return [file for file in report.coverage if file.missed]


def _spans(file: FileCoverage) -> str:
    """Lines that hold no statement do not break a span."""
    missed = set(file.missed)
    stretches = groupby(sorted([*file.reached, *missed]), missed.__contains__)
    spans = [list(lines) for is_missed, lines in stretches if is_missed]
    return listed([f"{lines[0]}-{lines[-1]}" if len(lines) > 1 else str(lines[0]) for lines in spans], limit=30)
