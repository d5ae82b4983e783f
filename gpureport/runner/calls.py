"""Adds a check's `called_from` to the places of its findings and warnings."""

from pathlib import Path

from gpureport.config.model import Check
from gpureport.errors import display_path
from gpureport.places import Place
from gpureport.records import replace
from gpureport.results.cases import MAX_PLACES, Case


def with_calls(case: Case, check: Check) -> Case:
    if not check.called_from or not (case.finding or case.warnings):
        return case
    calls = [
        _shown(call, check.folder, "called from here" if i else "dispatched here")
        for i, call in enumerate(check.called_from)
    ]

    def extended(places: tuple[Place, ...]) -> tuple[Place, ...]:
        shown = max(MAX_PLACES - len(calls), 2)
        return (*places[:shown], *calls, *places[shown:])

    return replace(
        case,
        finding=case.finding and replace(case.finding, places=extended(case.finding.places)),
        warnings=tuple(replace(warning, places=extended(warning.places)) for warning in case.warnings),
    )


def _shown(call: Place, folder: Path, role: str) -> Place:
    if "://" in call.file:
        return call.with_role(role)
    return replace(call, file=display_path(folder.resolve() / call.file), role=role)
