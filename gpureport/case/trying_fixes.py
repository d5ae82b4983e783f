"""Runs copies of a shader with each proposed fix, until one ends the finding and brings no other.

A copy is the text of the user's own files with the changes made, and is read and preprocessed as they are. So what ran
is exactly what the diff gives.
"""

import time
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
from gpureport.plan.request import CaseRequest
from gpureport.plan.sweeps import shape_label
from gpureport.records import replace
from gpureport.results.cases import Case, Finding
from gpureport.results.identity import Identity, identity_of
from gpureport.results.kinds import FAILURE_KINDS

_MOST_RUNS, _MOST_LARGE_RUNS = 8, 2  # of copies that Chrome takes
_LARGE_ELEMENTS = 1 << 16
_MOST_STACKED = 3  # fixes, where each lays bare the next fault of the kind
_LONGEST_DIFF = 4000  # characters, past which a report would cut it
_WARNINGS_THAT_COUNT = ("race", "out-of-bounds", "deadlock", "unjudged", "timeout", "compile")

_Subject = tuple[Check, CaseRequest, Case]  # with how that case ended


class _Setback(Struct, frozen=True):
    sort: Literal["fails", "not uniform", "invalid", "unsettled"]
    case: str = ""  # in which it fails, and how
    further: Sequence[Proposal] = ()  # for a new fault of the same kind


@np.errstate(all="ignore")
def try_fixes(finding: Finding, proposals: Sequence[Proposal], subjects: Sequence[_Subject]) -> Tried | None:
    """None where nothing was learned. The first of the subjects made the proposals."""
    check, request, _ = subjects[0]
    try:
        if _refusal(Context(check, request)):
            return None
    except NoTintError:
        return None
    deadline = time.perf_counter() + request.timeout_s / 2
    runs_left = _MOST_LARGE_RUNS if request.size > _LARGE_ELEMENTS else _MOST_RUNS
    # By breadth, so that no fix is stacked on one that was not needed.
    waiting: deque[tuple[Copy, tuple[Proposal, ...]]] = deque((Copy(), (each,)) for each in proposals)
    failed, refused = "", ""
    while waiting and runs_left and time.perf_counter() < deadline:
        base, stack = waiting.popleft()
        if not (copy := base.changed(stack[-1].changes)):
            continue
        with copy.in_place():
            setback = _setback(finding, subjects)
        if not setback:
            return _success(stack, copy, [request.name for _, request, _ in subjects])
        if setback.sort == "not uniform":
            refused = refused or stack[0].if_not_uniform
        elif setback.sort != "invalid":
            runs_left -= 1
        if setback.sort == "fails":
            failed = failed or stack[0].if_fails.format(case=setback.case)
            waiting += [(copy, (*stack, each)) for each in setback.further if len(stack) < _MOST_STACKED]
    return Tried(failed or refused) if failed or refused else None


def _success(stack: Sequence[Proposal], copy: Copy, cases: Sequence[str]) -> Tried:
    more = " That lays bare more of the kind, which the patch mends too." if len(stack) > 1 else ""
    words = f"{stack[0].words}{more} On a copy, this finding went and no other came, in {' and in '.join(cases)}."
    diff = copy.diff()
    return Tried(words, diff if len(diff) <= _LONGEST_DIFF else "")


def _refusal(context: Context) -> Refusal | None:
    """Raises UserError."""
    refusals = (refusal_of(each.module.source) or pipeline_refusal_of(each) for each in context.kernels)
    return next(filter(None, refusals), None)


def _setback(finding: Finding, subjects: Sequence[_Subject]) -> _Setback | None:
    """The sanitizer goes first, since it rejects most wrong fixes and needs no driver."""
    checked = []
    for check, request, before in subjects:
        context = Context(check, request)
        try:
            if refusal := _refusal(context):
                return _Setback("not uniform" if refusal.is_about_uniformity else "invalid")
            sanitized = sanitize(context)
        except UserError:
            return _Setback("invalid")
        if sanitized and sanitized.harms:
            context.note(sanitized)
            found = [(messages.finding_of(each), proposals_for(each)) for each in diagnose(context).reds]
            if setback := _setback_among(found, finding, before):
                return setback
            if not (found or _may_stay(finding, before)):  # it is plainly wrong, which is no finding yet
                return _Setback("fails", f"{request.name}, with a wrong result")
        checked.append((check, replace(request, sanitized=shareable(sanitized) if sanitized else None), before))
    return next(filter(None, (_setback_on_adapter(finding, *each) for each in checked)), None)


def _setback_on_adapter(finding: Finding, check: Check, request: CaseRequest, before: Case) -> _Setback | None:
    outcome = run_case(check, request)
    after = outcome.case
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
