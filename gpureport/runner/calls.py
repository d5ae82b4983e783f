"""Adds a check's `called_from` to the places of its findings and warnings."""

from pathlib import Path

from gpureport.config.model import Check, LeftOut
from gpureport.errors import display_path
from gpureport.places import Place
from gpureport.records import replace
from gpureport.results.cases import MAX_PLACES, Case

CALL_ROLES = ("dispatched here", "called from here")


def call_places(of: Check | LeftOut) -> tuple[Place, ...]:
    return tuple(_shown(call, of.folder, CALL_ROLES[i > 0]) for i, call in enumerate(of.called_from))


def with_calls(case: Case, check: Check) -> Case:
    if not check.called_from or not (case.finding or case.warnings):
        return case
    calls = call_places(check)

    def extended(places: tuple[Place, ...]) -> tuple[Place, ...]:
        shown = max(MAX_PLACES - len(calls), 2)
        return (*places[:shown], *calls, *places[shown:])

    return replace(
        case.with_each_finding(lambda finding: replace(finding, places=extended(finding.places))),
        warnings=tuple(replace(warning, places=extended(warning.places)) for warning in case.warnings),
    )


def _shown(call: Place, folder: Path, role: str) -> Place:
    if "://" in call.file:
        return call.with_role(role)
    return replace(call, file=display_path(folder.resolve() / call.file), role=role)
