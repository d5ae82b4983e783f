"""What is spared in the large case past a dispatch's fold, and how the case says so."""

from gpureport.config.model import PROBES
from gpureport.plan.cases import Planned
from gpureport.records import replace
from gpureport.results.cases import SPARED_PAST_FOLD, Case, CaseWarning

# The workgroups that a folded grid has to spare write past the end, which `guard` shows. `browser` costs nothing.
SPARED_PROBES = tuple(name for name in PROBES if name not in ("guard", "browser"))
_TOO_SLOW = "the case that `auto` added past the fold in `dispatch` did not finish; raise `timeout`, or set a `max`"


def with_omissions(case: Case, planned: Planned) -> Case:
    if planned.is_past_fold and case.kind == "timeout":
        # Nobody chose this size, and a right kernel's work may grow faster than its data.
        case = replace(case, status="skipped", kind="unjudged", message=_TOO_SLOW, finding=None)
        return case.with_warning(CaseWarning("timeout", _TOO_SLOW))
    if planned.is_past_fold and case.runs:
        spared = [name for name in ("reorder", "repeat", "sanitize") if name in planned.check.probes]
        return replace(case, not_applied=case.not_applied | dict.fromkeys(spared, SPARED_PAST_FOLD))
    return replace(case, notes=(*case.notes, *planned.notes)) if planned.notes else case
