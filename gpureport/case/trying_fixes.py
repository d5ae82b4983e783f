"""Runs copies of a shader with each proposed fix, until one ends the finding and brings no other.

A copy is the text of the user's own files with the changes made, and is read and preprocessed as they are. So what ran
is exactly what the diff gives.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from gpureport.case import messages
from gpureport.case.context import Context
from gpureport.case.diagnose import diagnose
from gpureport.case.fixes.copies import Copy
from gpureport.case.fixes.proposing import proposals_for
from gpureport.case.pipeline import run_case
from gpureport.case.sanitizer.sweep import sanitize, shareable
from gpureport.config.model import Check
from gpureport.engines.tint import NoTintError, Refusal, pipeline_refusal_of, refusal_of
from gpureport.errors import UserError
from gpureport.plan.fixes import Proposal, Tried
from gpureport.plan.request import CaseRequest, effort_of
from gpureport.plan.sweeps import shape_label
from gpureport.records import replace
from gpureport.results.cases import Case, Finding
from gpureport.results.identity import Identity, identity_of
from gpureport.results.kinds import FAILURE_KINDS

_MOST_RUNS = 12  # of copies that Chrome takes
_LARGE_ELEMENTS = 1 << 16  # past which a copy gets only the values that showed the fault
_MOST_STACKED = 3  # fixes, where each lays bare the next fault of the kind
_LONGEST_DIFF = 100_000  # characters. Every case holds it, and a minified shader is all one line
_WARNINGS_THAT_COUNT = ("race", "out-of-bounds", "deadlock", "unjudged", "timeout", "compile")

_OF_A_CAPTURE = " The patch is for the capture's copy of the shader: make the same change in your program's."

_Subject = tuple[Check, CaseRequest, Case]  # with how that case ended


class _Setback(Struct, frozen=True):
    sort: Literal["fails", "not uniform", "invalid", "unsettled"]
    case: str = ""  # in which it fails, and how
    further: Sequence[Proposal] = ()  # for a new fault of the same kind


@np.errstate(all="ignore")
def try_fixes(
    finding: Finding, proposals: Sequence[Proposal], subjects: Sequence[_Subject], most_effort: float
) -> Tried | None:
    """None where nothing was learned. The first of the subjects made the proposals."""
    check, request, _ = subjects[0]
    try:
        if _refusal(Context(check, request)):
            return None
    except NoTintError:
        return None
    tester = _Tester(finding, subjects)
    # By breadth, so that no fix is stacked on one that was not needed.
    waiting: deque[tuple[Copy, tuple[Proposal, ...]]] = deque((Copy(), (each,)) for each in proposals)
    failed, refused, runs, is_open = "", "", 0, False
    while waiting:
        # What was not tried might have worked, so no failure is told then.
        if runs == _MOST_RUNS or tester.effort + tester.effort / max(runs, 1) > most_effort:
            return None
        base, stack = waiting.popleft()
        if len(stack) > _MOST_STACKED:
            return None
        if not (copy := base.changed(stack[-1].changes)):
            continue
        with copy.in_place():
            setback = tester.setback()
        if not setback:
            return _success(stack, copy, tester.cases, subjects[0][2].is_captured)
        if setback.sort == "not uniform":
            refused = refused or stack[0].if_not_uniform
        elif setback.sort != "invalid":
            runs += 1
        is_open |= setback.sort == "unsettled"  # that copy may well be right
        if setback.sort == "fails":
            failed = failed or stack[0].if_fails.format(case=setback.case)
            waiting += [(copy, (*stack, each)) for each in setback.further]
    return Tried(failed or refused) if (failed or refused) and not is_open else None


def _success(stack: Sequence[Proposal], copy: Copy, cases: Sequence[str], is_captured: bool) -> Tried:
    more = " That lays bare more of the kind, which the patch mends too." if len(stack) > 1 else ""
    words = f"{stack[0].words}{more} On a copy, this finding went and no other came, in {' and in '.join(cases)}."
    if len(diff := copy.diff()) > _LONGEST_DIFF:
        return Tried(words)
    return Tried(words + (_OF_A_CAPTURE if is_captured else ""), diff)


def _refusal(context: Context) -> Refusal | None:
    """Raises UserError."""
    refusals = (refusal_of(each.module.source) or pipeline_refusal_of(each) for each in context.kernels)
    return next(filter(None, refusals), None)


class _Tester:
    """Runs whichever copy is in place."""

    def __init__(self, finding: Finding, subjects: Sequence[_Subject]) -> None:
        self._finding, self._subjects = finding, list[_Subject]()
        self.cases: list[str] = []  # in words
        self.effort = 0.0
        for check, request, before in subjects:
            # A red case stops at its first wrong run, so all of its families would take many times as long.
            family = (before.finding.values or "") if before.finding and request.size > _LARGE_ELEMENTS else ""
            is_cut = family in check.values and len(check.values) > 1 and not before.is_captured
            self._subjects.append((replace(check, values=(family,)) if is_cut else check, request, before))
            self.cases.append(f"{request.name} (only on {family} values)" if is_cut else request.name)

    def setback(self) -> _Setback | None:
        """The sanitizer goes first, since it rejects most wrong fixes and needs no driver."""
        checked = []
        for check, request, before in self._subjects:
            context = Context(check, request)
            try:
                if refusal := _refusal(context):
                    return _Setback("not uniform" if refusal.is_about_uniformity else "invalid")
                sanitized = sanitize(context)
            except UserError:
                return _Setback("invalid")
            self.effort += effort_of(sum(context.budget.spent.values()), context.budget.runs, request.size)
            if sanitized and sanitized.harms:
                context.note(sanitized)
                found = [(messages.finding_of(each), proposals_for(each)) for each in diagnose(context).reds]
                if setback := _setback_among(found, self._finding, before):
                    return setback
                if not (found or _may_stay(self._finding, before)):  # it is plainly wrong, which is no finding yet
                    return _Setback("fails", f"{request.name}, with a wrong result")
            checked.append((check, replace(request, sanitized=shareable(sanitized) if sanitized else None), before))
        return next(filter(None, (self._setback_on_adapter(*each) for each in checked)), None)

    def _setback_on_adapter(self, check: Check, request: CaseRequest, before: Case) -> _Setback | None:
        outcome = run_case(check, request)
        after, finding = outcome.case, self._finding
        self.effort += effort_of(outcome.steps, after.runs, request.size)
        if after.status not in ("passed", "failed"):
            return _Setback("unsettled")
        setback = _setback_among(zip(after.findings, outcome.proposals, strict=True), finding, before)
        return setback or (_Setback("unsettled") if _has_new_warning(after, finding, before) else None)


def _setback_among(
    found: Iterable[tuple[Finding, Sequence[Proposal]]], finding: Finding, before: Case
) -> _Setback | None:
    for each, proposals in found:
        if identity_of(each) not in _may_stay(finding, before):
            is_next = each.kind == finding.kind and each.message != finding.message
            where = f"{before.check}{shape_label(before.shape)}, as `{each.kind}`"
            return _Setback("fails" if each.kind in FAILURE_KINDS else "unsettled", where, proposals if is_next else ())
    return None


def _may_stay(finding: Finding, before: Case) -> set[Identity]:
    """The faults that the case told apart from this one, in other variables."""
    has_it = identity_of(finding) in map(identity_of, before.findings)
    others = (each for each in before.findings if each.variable != finding.variable)
    return {identity_of(each) for each in others if has_it or each.kind != finding.kind}


def _has_new_warning(after: Case, finding: Finding, before: Case) -> bool:
    """A red case leaves many untold. What was taken for a part of this fault has to go with it."""
    related = (each for each in before.related if each.variable != finding.variable)
    old = {(each.kind, each.variable) for each in (*before.warnings, *before.accepted, *before.muted, *related)}
    new = (each for each in after.warnings if each.kind in _WARNINGS_THAT_COUNT and not each.is_discarded)
    return any((each.kind, each.variable) not in old for each in new)
