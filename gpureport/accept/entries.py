"""Chooses what of a report to accept, and words it as entries."""

import json
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from gpureport.init.lines import quoted
from gpureport.results.accepting import Acceptance, Acceptances
from gpureport.results.cases import BENCHMARK_PREFIX, Case, CaseWarning, Finding, Told
from gpureport.results.identity import Identity, identity_of, label_of, lines_of, marked_name
from gpureport.results.kinds import Kind
from gpureport.results.report import Report

# With one of these nothing of the kernel was checked, so it is accepted only where it is asked for by its kind.
BREAKDOWNS: tuple[Kind, ...] = ("compile", "setup", "crash", "timeout")


class Draft(Struct):
    told: Told
    kernels: dict[str, None] = field(default_factory=dict)


class Choice(Struct, frozen=True):
    text: str = ""  # of -k
    only_warnings: bool = False
    only_discarded: bool = False

    def takes(self, told: Told, case: Case) -> bool:
        is_warning = isinstance(told, CaseWarning)
        if (self.only_discarded and not told.is_discarded) or (self.only_warnings and not is_warning):
            return False
        if told.kind in BREAKDOWNS and not is_warning:
            return self.text == told.kind
        return self.text in case.id or self.text in label_of(case.id) or self.text in (told.kind, told.variable)


def drafts_of(report: Report, choice: Choice, present: Sequence[Acceptance]) -> list[Draft]:
    """Findings before warnings, and none for what the entries that are `present` name."""
    acceptances, drafts = Acceptances(present), dict[tuple[Identity, bool], Draft]()
    chosen = ((told, case) for case in report.cases for told in _chosen(case, choice))
    for told, case in sorted(chosen, key=lambda each: isinstance(each[0], CaseWarning)):
        identity, is_warning = identity_of(told), isinstance(told, CaseWarning)
        kernel = marked_name(told, case, report.marks)
        if any(not each.kernels or kernel in each.kernels for each in acceptances.of(told, case)):
            continue
        if not ((red := drafts.get((identity, False))) and kernel in red.kernels):
            drafts.setdefault((identity, is_warning), Draft(told)).kernels[kernel] = None
    return list(drafts.values())


def can_be_accepted(case: Case) -> bool:
    return not case.check.startswith(BENCHMARK_PREFIX) and not (case.is_run_error and case.kind != "unchecked")


def _chosen(case: Case, choice: Choice) -> Iterator[Told]:
    """With what the case would go on to tell once its findings are accepted."""
    if not can_be_accepted(case):
        return
    taken = [each for each in case.told if not each.reason and choice.takes(each, case)]
    yield from taken
    yield from (each for each in case.muted if choice.takes(each, case))
    kinds = {each.kind for each in taken if isinstance(each, Finding)}
    for each in case.related if kinds else ():
        if choice.takes(each, case) or (each.kind in kinds and choice.text not in _variables(taken)):
            yield each.as_finding()


def _variables(told: Sequence[Told]) -> set[str]:
    return {each.variable for each in told}


def text_of(draft: Draft, reason: str, config: str) -> list[str]:
    told, identity = draft.told, identity_of(draft.told)
    kernels = ", ".join(map(quoted, draft.kernels))
    keys = {
        "kind": told.kind,
        "variable": told.variable and quoted(told.variable),
        "message": identity.gist and quoted(identity.gist),
        "change": told.change and json.dumps(told.change),
        "kernel": kernels if len(draft.kernels) == 1 else f"[{kernels}]",
        "config": config and quoted(config),
        "only": "warning" if isinstance(told, CaseWarning) else "",
        "reason": quoted(reason),
    }
    lines = [f"{key}: {value}" for key, value in keys.items() if value]
    if quotes := lines_of(told):
        at = 2 if told.variable else 1
        lines[at:at] = ["lines:", *(f"  - {quoted(each)}" for each in quotes)]
    return [f"- {lines[0]}", *(f"  {each}" for each in lines[1:])]
