"""Completes the places of a case's findings and warnings, with the program's calls and the lines around each."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from gpureport.config.model import Check, LeftOut
from gpureport.errors import display_path
from gpureport.places import CALLER_ROLE, CALLER_ROLES, DISPATCH_ROLE, HOST_ROLE, Place
from gpureport.records import replace
from gpureport.results.cases import MAX_PLACES, Case, CaseWarning
from gpureport.wgsl.source import MAX_SHADER_BYTES

_MAX_ADDED_TEXT = 400  # a bundle's line may be the whole program


def call_places(of: Check | LeftOut) -> tuple[Place, ...]:
    return tuple(
        _shown(call, of.folder, CALLER_ROLE if at else DISPATCH_ROLE) for at, call in enumerate(of.called_from)
    )


def with_calls(case: Case, check: Check) -> Case:
    calls = call_places(check)
    shown = max(MAX_PLACES - len(calls), 2)
    return _with_places(case, lambda places: (*places[:shown], *calls, *places[shown:]))


def with_frame(case: Case, check: Check) -> Case:
    if check.frame is None or not (case.finding or case.warnings):
        return case
    suffix = f" (frame {check.frame:,})"
    case = case.with_each_finding(lambda finding: replace(finding, message=finding.message + suffix))
    # A skipped case and its warning are known for one by their words.
    warnings = tuple(e if e.message == case.message else replace(e, message=e.message + suffix) for e in case.warnings)
    return replace(case, message=case.finding.message if case.finding else case.message, warnings=warnings)


def _with_places(case: Case, change: Callable[[tuple[Place, ...]], tuple[Place, ...]]) -> Case:
    def changed(warnings: tuple[CaseWarning, ...]) -> tuple[CaseWarning, ...]:
        return tuple(replace(each, places=change(each.places)) for each in warnings)

    if not (case.finding or case.warnings or case.accepted):
        return case
    case = case.with_each_finding(lambda finding: replace(finding, places=change(finding.places)))
    return replace(case, warnings=changed(case.warnings), accepted=changed(case.accepted))


def _shown(call: Place, folder: Path, role: str) -> Place:
    if "://" in call.file:
        return call.with_role(role)
    return replace(call, file=display_path(folder.resolve() / call.file), role=role)


class SourceFiles:
    """Copies the lines around each place into the case, so that its report can be rendered where the files are not."""

    def __init__(self) -> None:
        self._lines_of = functools.cache(_read)  # each file is read once for a run

    def with_context(self, case: Case) -> Case:
        return _with_places(case, lambda places: tuple(map(self._quoted, places)))

    def has(self, place: Place) -> bool:
        """Whether that line of that file has that text."""
        return self._lines_of(Path(place.file))[place.line - 1 : place.line] == [place.text]

    def _quoted(self, place: Place) -> Place:
        lines = self._lines_of(Path(place.file))
        if not 0 < place.line <= len(lines):
            return place
        line = lines[place.line - 1]
        if not place.text and len(line) <= _MAX_ADDED_TEXT:
            place = replace(place, text=line)
        # Reports get published, and the program's other lines may hold secrets.
        if place.role in (*CALLER_ROLES, HOST_ROLE):
            return place
        # Otherwise the file has been edited since the kernel was read.
        return place.amid(lines) if place.text.rstrip() == line.rstrip() else place


def _read(path: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_SHADER_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n")
    return []
