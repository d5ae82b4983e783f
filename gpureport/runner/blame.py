"""A stray index that a fault of the host causes is told as that fault, and the shader is not blamed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gpureport.places import Place
from gpureport.recording.requests import ProgramOutcome, Told
from gpureport.records import replace
from gpureport.results.cases import Case, CaseWarning, Finding


def with_host_blamed(found: ProgramOutcome, cases: Sequence[Case]) -> tuple[list[Told], list[Case]]:
    """What is left for the program's own case to tell, and the checks' cases."""
    causes = {
        (Path(found.files.get(each.code, "")).resolve(), line): each for each in found.told for line in each.strays
    }
    cause_of = _finder(causes)
    changed = [_blamed(case, cause_of) if case.is_captured else case for case in cases]
    taken = {(each.message, each.places) for case in changed for each in case.findings if each.kind == "host"}
    left = (each for each in found.told if (each.finding.message, each.finding.places) not in taken)
    return [each for each in left if not cause_of(each.finding)], changed


def _finder(causes: Mapping[tuple[Path, int], Told]) -> Callable[[Finding | CaseWarning], Told | None]:
    def cause_of(told: Finding | CaseWarning) -> Told | None:
        first: tuple[Place, ...] = told.places[:1] if told.kind == "out-of-bounds" else ()
        return next((causes.get((Path(each.file).resolve(), each.line)) for each in first), None)

    return cause_of


def _blamed(case: Case, cause_of: Callable[[Finding | CaseWarning], Told | None]) -> Case:
    def blamed(finding: Finding) -> Finding:
        cause = None if finding.reason else cause_of(finding)
        return replace(cause.finding, captured=finding.captured) if cause else finding

    if not (any(map(cause_of, case.findings)) or any(map(cause_of, case.warnings))):
        return case
    case = replace(case, warnings=tuple(each for each in case.warnings if not cause_of(each)))
    findings = list(dict.fromkeys(map(blamed, case.findings)))
    return replace(case.with_finding(findings[0]), other_findings=tuple(findings[1:])) if findings else case
