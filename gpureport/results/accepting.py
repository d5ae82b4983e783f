"""Matches findings and warnings with the entries and the shader comments that accept them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gpureport.places import Place
from gpureport.results.cases import Case, CaseWarning, Finding, Told, kernel_of
from gpureport.results.identity import Identity, identity_of, own_places
from gpureport.results.kinds import Kind

_Told = TypeVar("_Told", Finding, CaseWarning)


@dataclass(frozen=True, slots=True, kw_only=True)
class Acceptance:
    """An entry of a file of accepted findings, or a comment in a shader."""

    place: Place  # where it is written
    kind: Kind
    reason: str
    line: int | None = None  # that a comment is about, in its own file. It has none of the fields below.
    variable: str = ""
    lines: tuple[str, ...] = ()
    message: str = ""
    change: str = ""
    kernels: tuple[str, ...] = ()  # as it names them
    applied_to: tuple[str, ...] | None = None  # the kernels that those stand for in a config. None is for all.
    in_programs: tuple[tuple[str, str], ...] = ()  # each recorded program, with the file of each of those kernels
    is_foreign: bool = False  # it was written for another config, whose runs alone can call it stale
    only_as_warning: bool = False

    @property
    def identity(self) -> Identity:
        return Identity.of(self.kind, self.variable, self.lines, self.message, self.change)

    def applies_to(self, kernel: str) -> bool:
        return self.applied_to is None or kernel in self.applied_to

    def covers(self, told: Told, case: Case) -> bool:
        """Of those with its identity."""
        kernel, files = kernel_of(case), (each.file for each in own_places(told))
        is_there = self.applies_to(kernel) or any((kernel, file) in self.in_programs for file in files)
        return is_there and (isinstance(told, CaseWarning) or not self.only_as_warning)


class Acceptances:
    def __init__(self, acceptances: Iterable[Acceptance] = ()) -> None:
        self.all: dict[Acceptance, None] = {}
        self._entries: dict[Identity, list[Acceptance]] = defaultdict(list)
        self._comments: dict[tuple[Kind, str, int], list[Acceptance]] = defaultdict(list)
        self.add(acceptances)

    def add(self, acceptances: Iterable[Acceptance]) -> None:
        for each in acceptances:
            if each in self.all:
                continue
            self.all[each] = None
            if each.line is None:
                self._entries[each.identity].append(each)
            else:
                self._comments[each.kind, each.place.file, each.line].append(each)

    def of(self, told: Told, case: Case) -> Iterator[Acceptance]:
        for place in told.places:
            yield from self._comments.get((told.kind, place.file, place.line), ())
        yield from (each for each in self._entries.get(identity_of(told), ()) if each.covers(told, case))

    def applied_to(self, case: Case) -> Case:
        """With its check's `known` entries too, for the warnings. Applying them twice changes nothing."""
        if not (case.finding or case.warnings) or not (self.all or case.known):
            return case
        case = case.with_each_finding(lambda each: self._with_reason(each, case)).led_by_first_unaccepted()
        warnings = [self._with_reason(each, case) for each in case.warnings]
        accepted = tuple(dict.fromkeys([*case.accepted, *(each for each in warnings if each.reason)]))
        return replace(case, warnings=tuple(each for each in warnings if not each.reason), accepted=accepted)

    def _with_reason(self, told: _Told, case: Case) -> _Told:
        known = (entry for entry in case.known if entry.names(told.kind, told.variable))
        entry = None if told.reason else next(self.of(told, case), None) or next(known, None)
        return replace(told, reason=entry.reason, accepted_at=entry.place) if entry else told

    def unmatched(self, cases: Sequence[Case]) -> list[Acceptance]:
        told = ((each, case) for case in cases for each in (*case.told, *case.related))
        matched = {acceptance for each, case in told for acceptance in self.of(each, case)}
        return [each for each in self.all if each not in matched]
