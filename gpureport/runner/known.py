"""Applies a check's `known` entries and its `advisory` to a finished case."""

from collections.abc import Sequence

from gpureport.config.expressions.syntax import CONSTANTS
from gpureport.config.model import Check, Known
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, KnownEntry
from gpureport.runner.selection import matching


def entries_for(scope: Scope, adapter: str, listed: Sequence[Adapter]) -> tuple[KnownEntry, ...]:
    return tuple(
        KnownEntry(number, entry.kind, entry.reason, entry.location)
        for number, entry in enumerate(scope.check.known, 1)
        if _fits_shape(entry, scope) and _fits_adapter(entry, adapter, listed)
    )


def _fits_shape(entry: Known, scope: Scope) -> bool:
    if entry.where is None:
        return True
    return all(name in scope or name in CONSTANTS for name in entry.where.names) and all(scope.numbers(entry.where))


def _fits_adapter(entry: Known, label: str, listed: Sequence[Adapter]) -> bool:
    return not entry.adapters or any(
        a.label == label for selector in entry.adapters for a in matching(selector, listed)
    )


def tolerate(case: Case, check: Check) -> Case:
    """An entry with no `kind` tolerates any wrong result, but not a crash, a hang or a broken shader."""
    kinds = (case.kind, *(case.finding.symptoms if case.finding else ()))
    for entry in case.known if case.is_red else ():
        if entry.kind in kinds or (entry.kind is None and case.status == "failed"):
            return replace(case, status="known", reason=entry.reason)
    if check.advisory and "mismatch" in kinds:
        return replace(case, status="known", reason=check.advisory)
    return case
