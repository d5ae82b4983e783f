"""The rules that need a whole run to apply. They hold after a run without shards, and again after `merge`."""

from collections import Counter, defaultdict
from dataclasses import replace

from gpureport.results.cases import BENCHMARK_PREFIX, Case, Finding, kernel_of, run_error
from gpureport.results.kinds import NOT_JUDGED_KINDS
from gpureport.results.report import Report


def conclude(report: Report) -> Report:
    """Add an error case for each reason, beyond its own cases, that makes the run red."""
    extra: list[Case] = []
    if not report.complete:
        finished = f"{len(report.cases)} of {report.planned} cases finished"
        extra.append(run_error("incomplete", f"the run was interrupted: {finished}"))
    elif report.shard is None:
        report = replace(report, cases=_with_unjudged_checks_red(report.cases))
        report = replace(report, cases=_with_skipped_kernels_red(report.cases))
        if not report.quick and report.budget >= 1 and report.filter is None:
            extra += _stale_entries(report.cases)
        if not any(case.status == "passed" or case.is_red for case in report.cases):
            extra.append(run_error("nothing-passed", _why_nothing_passed(report)))
    present = {case.id for case in report.cases}
    return replace(report, cases=(*report.cases, *(case for case in extra if case.id not in present)))


def strictly(case: Case) -> Case:
    """As `--strict` has it: red for its first warning. It keeps its warnings, so that they are still counted."""
    if case.is_red or not case.warnings:
        return case
    finding = case.warnings[0].as_finding("`--strict` makes a warning red.")
    return replace(case.with_finding(finding), rerun=case.rerun and f"{case.rerun} --strict")


def _with_unjudged_checks_red(cases: tuple[Case, ...]) -> tuple[Case, ...]:
    """A missing feature is no verdict either way. A benchmark's case is listed only when it was not timed."""
    skips = [case for case in cases if case.status == "skipped" and case.kind in NOT_JUDGED_KINDS]
    unjudged = {case.check for case in skips if not case.check.startswith(BENCHMARK_PREFIX)}
    unjudged -= {case.check for case in cases if case.status != "skipped" and case.kind not in NOT_JUDGED_KINDS}
    red = {case.id: _unjudged_as_red(case) for case in skips if case.check in unjudged}
    return tuple(red.get(case.id, case) for case in cases)


def _unjudged_as_red(case: Case) -> Case:
    why = "No case of this check was judged, so a green run would say nothing about it."
    finding = Finding(kind=case.kind or "unjudged", message=case.message, why=why)
    others = tuple(warning for warning in case.warnings if warning.message != case.message)
    return _red_unless_known(replace(case, warnings=others), finding)


def _with_skipped_kernels_red(cases: tuple[Case, ...]) -> tuple[Case, ...]:
    """Of a capture: the program ran them, and no adapter here could."""
    checked = {kernel_of(case) for case in cases if case.status != "skipped"}
    return tuple(_unchecked(case) if case.is_captured and kernel_of(case) not in checked else case for case in cases)


def _unchecked(case: Case) -> Case:
    why = "The program ran this kernel, and every case of it was skipped."
    fix = "Check it on an adapter that can run it, or add `--adapter simulator`."
    return _red_unless_known(case, Finding(kind="unchecked", message=case.message, why=why, fix=fix))


def _red_unless_known(case: Case, finding: Finding) -> Case:
    red = case.with_finding(finding)
    entry = next((entry for entry in case.known if entry.kind == finding.kind), None)
    return replace(red, status="known", reason=entry.reason) if entry else red


def _stale_entries(cases: tuple[Case, ...]) -> list[Case]:
    statuses: dict[tuple[str, int], set[str]] = defaultdict(set)
    entries = {}
    for case in cases:
        for entry in case.known:
            statuses[case.check, entry.number].add(case.status)
            entries[case.check, entry.number] = entry
    return [
        run_error(
            f"stale-known[check={check},entry={number}]",
            f"{entry.place.file}:{entry.place.line}: every case of this known failure of '{check}' passes now"
            f" ({entry.reason}); remove the entry",
            places=(entry.place,),
        )
        for (check, number), entry in entries.items()
        if statuses[check, number] == {"passed"}
    ]


def _why_nothing_passed(report: Report) -> str:
    if not report.cases:
        return "nothing passed: " + (f"no case's id contains '{report.filter}'" if report.filter else "no case ran")
    ((message, count),) = Counter(case.message for case in report.cases).most_common(1)
    return f"nothing passed: every case was skipped or known to fail ({count} of {len(report.cases)}: {message})"
