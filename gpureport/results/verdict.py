"""The rules that need a whole run to apply. They hold after a run without shards, and again after `merge`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpureport.results.accepting import Acceptance, Acceptances
from gpureport.results.cases import BENCHMARK_PREFIX, WHY_STRICT, Case, Finding, KnownEntry, kernel_of, run_error
from gpureport.results.kinds import NOT_JUDGED_KINDS
from gpureport.results.report import Report


def conclude(report: Report) -> Report:
    """Add an error case for each reason, beyond its own cases, that makes the run red."""
    extra: list[Case] = []
    if not report.complete:
        finished = f"{len(report.cases)} of {report.planned} cases finished"
        extra.append(run_error("incomplete", f"the run was interrupted: {finished}"))
    elif report.shard is None:
        acceptances = Acceptances(report.acceptances)
        report = replace(report, cases=_with_unjudged_checks_red(report.cases, acceptances))
        report = replace(report, cases=_with_skipped_kernels_red(report.cases, acceptances))
        if report.is_whole:
            extra += _stale_entries(report.cases)
            report = replace(report, stale=tuple(_stale(acceptances.unmatched(report.cases), report)))
        if not any(case.is_passed_or_accepted or case.is_red for case in report.cases):
            extra.append(run_error("nothing-passed", _why_nothing_passed(report)))
    present = {case.id for case in report.cases}
    return replace(report, cases=(*report.cases, *(case for case in extra if case.id not in present)))


def strictly(case: Case) -> Case:
    """As `--strict` has it: red for its first warning. It keeps its warnings, so that they are still counted."""
    if case.is_red or not case.warnings:
        return case
    finding = min(case.warnings, key=lambda each: each.is_discarded).as_finding(WHY_STRICT)
    is_call = case.rerun.startswith("gpureport.run(")
    rerun = f"{case.rerun.removesuffix(')')}, strict=True)" if is_call else case.rerun and f"{case.rerun} --strict"
    return replace(case.with_finding(finding), rerun=rerun)


def _with_unjudged_checks_red(cases: tuple[Case, ...], acceptances: Acceptances) -> tuple[Case, ...]:
    """A missing feature is no verdict either way. A benchmark's case is listed only when it was not timed."""
    skips = [case for case in cases if case.status == "skipped" and case.kind in NOT_JUDGED_KINDS]
    unjudged = {case.check for case in skips if not case.check.startswith(BENCHMARK_PREFIX)}
    unjudged -= {case.check for case in cases if case.status != "skipped" and case.kind not in NOT_JUDGED_KINDS}
    red = {case.id: acceptances.applied_to(_unjudged_as_red(case)) for case in skips if case.check in unjudged}
    return tuple(red.get(case.id, case) for case in cases)


def _unjudged_as_red(case: Case) -> Case:
    why = "No case of this check was judged, so a green run would say nothing about it."
    finding = Finding(kind=case.kind or "unjudged", message=case.message, why=why)
    others = tuple(warning for warning in case.warnings if warning.message != case.message)
    return replace(case, warnings=others).with_finding(finding)


def _with_skipped_kernels_red(cases: tuple[Case, ...], acceptances: Acceptances) -> tuple[Case, ...]:
    """Of a capture: the program ran them, and no adapter here could."""
    checked = {kernel_of(case) for case in cases if case.status != "skipped"}
    skipped = (case for case in cases if case.is_captured and kernel_of(case) not in checked)
    red = {case.id: acceptances.applied_to(_unchecked(case)) for case in skipped}
    return tuple(red.get(case.id, case) for case in cases)


def _unchecked(case: Case) -> Case:
    why = "The program ran this kernel, and every case of it was skipped."
    fix = "Check it on an adapter that can run it, or add `--adapter simulator`."
    return case.with_finding(Finding(kind="unchecked", message=case.message, why=why, fix=fix))


def _stale(unmatched: Iterable[Acceptance], report: Report) -> Iterator[Acceptance]:
    """Those of which this run could tell, since it judged their kernel, or reached their line."""
    judged = {kernel_of(case) for case in report.cases if case.status not in ("skipped", "error")}
    unjudged = {kernel_of(case) for case in report.cases if not case.is_run_error} - judged
    reached = {(each.file, line) for each in report.coverage for line in each.reached}
    for each in unmatched:
        if each.line is not None:
            could_tell = (each.place.file, each.line) in reached
        else:
            could_tell = not each.is_foreign and not any(map(each.applies_to, unjudged))
        if could_tell and (report.against or not (each.change or each.kind == "changed")):
            yield each


def _is_needless(entry: KnownEntry, case: Case) -> bool:
    if entry.kind == "changed" or any(entry.names(each.kind, each.variable) for each in case.accepted):
        return False
    if entry.variable and case.status == "known":
        return not any(entry.variable in (each.variable, each.buffer) for each in case.findings)
    return case.status == "passed"


def _stale_entries(cases: tuple[Case, ...]) -> list[Case]:
    is_stale: dict[tuple[str, int], bool] = defaultdict(lambda: True)
    entries = {}
    for case in cases:
        for entry in case.known:
            is_stale[case.check, entry.number] &= _is_needless(entry, case)
            entries[case.check, entry.number] = entry
    return [
        run_error(
            f"stale-known[check={check},entry={number}]",
            f"{entry.place.file}:{entry.place.line}: every case of this known failure of '{check}'"
            f" {'is rid of it' if entry.variable else 'passes'} now ({entry.reason}); remove the entry",
            places=(entry.place,),
        )
        for (check, number), entry in entries.items()
        if is_stale[check, number]
    ]


def _why_nothing_passed(report: Report) -> str:
    if not report.cases:
        return "nothing passed: " + (f"no case's id contains '{report.filter}'" if report.filter else "no case ran")
    ((message, count),) = Counter(case.message for case in report.cases).most_common(1)
    return f"nothing passed: every case was skipped or known to fail ({count} of {len(report.cases)}: {message})"
