"""A case whose loops a driver cut short is the simulator's to judge. This is for when that does not finish either."""

from gpureport.plan.request import CaseOutcome, CutLoops
from gpureport.records import replace
from gpureport.results.cases import Case, CaseWarning, Finding

_WHY = "Nothing in this loop counts towards a limit, so it may never end, and the GPU would hang."
_FIX = "Check its exit. If it does end, use the image or Mesa 25, which run it in full."


def stood_in(outcome: CaseOutcome, loops: CutLoops) -> Case:
    case = outcome.case
    if not (case.kind == "timeout" or (outcome.unfinished_in is not None and case.status == "skipped")):
        return case
    case = replace(case, finding=None, warnings=tuple(each for each in case.warnings if each.message != case.message))
    if open_ended := [
        each for each in loops.open_ended if case.kind == "timeout" or each in (outcome.unfinished_in or ())
    ]:
        message = "a loop ended neither before the driver cut it short nor within the simulator's limits"
        places = tuple(place.with_role("may never end") for place in open_ended)
        return case.with_finding(Finding(kind="timeout", message=message, why=_WHY, fix=_FIX, places=places))
    message = "this driver cuts its loops short, and they are too long to simulate; use the image or Mesa 25"
    skipped = replace(case, status="skipped", kind="driver", message=message)
    return skipped.with_warning(CaseWarning("driver", message, loops.places))
