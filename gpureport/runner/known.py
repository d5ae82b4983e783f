"""Applies a check's `known` entries and its `advisory` to a finished case."""

from collections.abc import Sequence

from gpureport.config.expressions.syntax import CONSTANTS
from gpureport.config.model import Check, Known, Shape
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, Finding, KnownEntry
from gpureport.results.kinds import FAILURE_KINDS
from gpureport.runner.adapters import choose


def entries_for(check: Check, shape: Shape, label: str, listed: Sequence[Adapter]) -> tuple[KnownEntry, ...]:
    return tuple(
        KnownEntry(number, entry.kind, entry.reason, entry.location)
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
    """It leads with its first finding that is not tolerated, and is `known` only if there is none."""
    if not (case.finding and (case.known or check.advisory)):
        return case
    case = case.with_each_finding(lambda finding: replace(finding, reason=_reason(finding, case, check)))
    return case.with_finding(next((each for each in case.findings if not each.reason), case.findings[0]))


def _reason(finding: Finding, case: Case, check: Check) -> str:
    """An entry with no `kind` tolerates any wrong result, but not a crash, a hang or a broken shader.

    One for a symptom tolerates its cause, unless that is a stray access, or the entry has a finding of its own.
    """
    symptoms = () if finding.kind == "out-of-bounds" else finding.symptoms
    kinds = {finding.kind, *(kind for kind in symptoms if all(kind != each.kind for each in case.findings))}
    for entry in case.known:
        if entry.kind in kinds or (entry.kind is None and finding.kind in FAILURE_KINDS):
            return entry.reason
    return check.advisory if "mismatch" in kinds else ""
