"""Applies a check's `known` entries and its `advisory` to a finished case."""

from collections.abc import Sequence

from gpureport.config.expressions.syntax import CONSTANTS
from gpureport.config.model import Check, Known, Shape, buffer_of
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, Finding, KnownEntry
from gpureport.runner.adapters import choose


def entries_for(check: Check, shape: Shape, label: str, listed: Sequence[Adapter]) -> tuple[KnownEntry, ...]:
    return tuple(
        KnownEntry(number, entry.kind, entry.reason, entry.location, entry.variable)
        for number, entry in enumerate(check.known, 1)
        if _fits_shape(entry, Scope(check, shape)) and _fits_adapter(entry, label, listed)
    )


def _fits_shape(entry: Known, scope: Scope) -> bool:
    if entry.where is None:
        return True
    return all(name in scope or name in CONSTANTS for name in entry.where.names) and all(scope.numbers(entry.where))


def _fits_adapter(entry: Known, label: str, listed: Sequence[Adapter]) -> bool:
    return not entry.adapters or any(adapter.label == label for adapter in choose(listed, entry.adapters))


def tolerate(case: Case, check: Check) -> Case:
    if not (case.finding and (case.known or check.advisory)):
        return case
    return case.with_each_finding(lambda each: _with_reason(each, case, check)).led_by_first_unaccepted()


def _with_reason(finding: Finding, case: Case, check: Check) -> Finding:
    """An entry for a symptom tolerates its cause, unless that is a stray access, or it has a finding of its own."""
    symptoms = () if finding.kind == "out-of-bounds" else finding.symptoms
    symptoms = tuple(kind for kind in symptoms if all(kind != each.kind for each in case.findings))
    spoiled = buffer_of(finding.buffer or "")
    for entry in case.known:
        if entry.names(finding.kind, finding.variable) or (entry.kind in symptoms and entry.variable in ("", spoiled)):
            return replace(finding, reason=entry.reason, accepted_at=entry.place)
    return replace(finding, reason=check.advisory) if "mismatch" in (finding.kind, *symptoms) else finding
