"""Applies a check's `guessed` to a finished case: what made-up data may have caused is no fault of the kernel."""

from gpureport.errors import UserError
from gpureport.plan.blueprint import static_blueprint
from gpureport.plan.cases import Planned
from gpureport.plan.scope import Scope
from gpureport.recording.guessed import steered_lines
from gpureport.records import replace
from gpureport.results.cases import Case, Finding

_OF_ACCESSES = ("out-of-bounds", "race", "uninitialised", "unwritten", "deadlock")


def with_guesses(case: Case, planned: Planned) -> Case:
    if not (guessed := planned.check.guessed):
        return case
    words = f"the data of {', '.join(map(repr, guessed))} is made up"
    case = replace(case, notes=(*case.notes, f"{words}, so a fault that depends on it can be missed, or is a warning"))
    if not (doubted := [each for each in case.findings if _may_follow(each, planned)]):
        return case
    for each in doubted:
        case = case.with_warning(replace(each, message=f"{each.message} ({words})").as_warning())
    sure = [each for each in case.findings if each not in doubted]
    case = replace(case, status="passed", kind=None, message="", finding=None, other_findings=())
    if sure:
        return replace(case.with_finding(sure[0]), other_findings=tuple(sure[1:]))
    if any(each.kind in ("timeout", "deadlock") for each in doubted):
        return replace(case, status="skipped", kind="unsupported", message=f"it did not end, and {words}")
    return case


def _may_follow(finding: Finding, planned: Planned) -> bool:
    check = planned.check
    if finding.kind == "mismatch":  # with no reference, that is a NaN or an infinity
        return not (check.expect or check.verify or check.same_as or check.golden)
    if finding.kind == "portability":  # a value that WGSL leaves open, unless one of these probes found it
        return finding.probe not in ("browser", "subgroups")
    if finding.kind not in (*_OF_ACCESSES, "timeout"):
        return False
    try:
        blueprint = static_blueprint(Scope(check, planned.shape))
    except UserError:
        return False
    for kernel in (each.kernel for each in blueprint.passes) if blueprint else ():
        steered, file = steered_lines(kernel, check.guessed), kernel.module.source.place(kernel.entry.syntax.start).file
        lines = {each.line for each in finding.places if each.file == file}
        if steered & lines or (steered and (not lines or finding.kind == "timeout")):
            return True
    return False
