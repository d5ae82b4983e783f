"""A config's `left_out` as cases and notes. Every shard has them all, and `merge` keeps one of each."""

from collections import defaultdict
from collections.abc import Sequence

from gpureport.config.model import LeftOut
from gpureport.records import replace
from gpureport.results.cases import RUN_ADAPTER, Case, CaseWarning, Finding
from gpureport.runner.picking import Picker
from gpureport.runner.places import call_places

_UNNAMED = "recording"
_WHY = "No check replays this work of the program, so a green run would say nothing about it."


def is_picked(entry: LeftOut, picker: Picker, adapters: Sequence[str]) -> bool:
    """As a case of that kernel would be. Work with no name may be that of any kernel."""
    ids = [_id(entry), *(f"{adapter}/{entry.kernel}" for adapter in adapters)]
    return any(map(picker.picks, ids)) or not (entry.kernel or picker.is_whole_id)


def left_out_cases(entries: Sequence[LeftOut]) -> list[Case]:
    by_id = defaultdict(list)
    for entry in (entry for entry in entries if entry.level != "note"):
        by_id[_id(entry)].append(entry)
    return [_case(same) for same in by_id.values()]


def _id(entry: LeftOut) -> str:
    return f"{RUN_ADAPTER}/{entry.kernel or _UNNAMED}[unchecked]"


def _case(entries: list[LeftOut]) -> Case:
    errors = [entry for entry in entries if entry.level == "error"]
    warnings = tuple(
        CaseWarning("unchecked", entry.message, call_places(entry)) for entry in entries if entry.level == "warning"
    )
    first = (errors or entries)[0]
    case = Case(id=_id(first), check=first.kernel or _UNNAMED, adapter=RUN_ADAPTER, status="skipped", warnings=warnings)
    if not errors:
        return replace(case, kind="unchecked", message=first.message)
    others = "\n".join(entry.message for entry in errors[1:])
    return case.with_finding(
        Finding(kind="unchecked", message=first.message, detail=others, why=_WHY, places=call_places(first))
    )
