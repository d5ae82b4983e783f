"""Holds a case to its counterpart in the base, as `same_as` would. The case has run, so nothing else is sought."""

import difflib
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from gpureport.case import messages
from gpureport.case.adapter_runs import Runner
from gpureport.case.allocator import freed_memory_kept
from gpureport.case.analyses.f16.analysis import F16Analysis
from gpureport.case.context import Announce, Context
from gpureport.case.diagnose import diagnose
from gpureport.case.evidence import Failure
from gpureport.case.loading import load
from gpureport.config.model import Check
from gpureport.places import Place
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.digests import content_of
from gpureport.plan.request import CaseRequest, Compared
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR
from gpureport.results.identity import uncounted
from gpureport.results.kinds import Kind
from gpureport.wgsl.fingerprint import digest_of, kernel_text
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.syntax.tokens import blank_comments


@np.errstate(all="ignore")
def compare(
    readings: Sequence[Sequence[Check]], request: CaseRequest, hazards: Collection[Kind], announce: Announce
) -> list[Compared]:
    """One outcome for each reading. `hazards` are those of either kernel."""
    with freed_memory_kept():
        return [_best_of(checks, request, hazards, announce) for checks in readings]


def _best_of(checks: Sequence[Check], request: CaseRequest, hazards: Collection[Kind], announce: Announce) -> Compared:
    """The checks differ in their peers, and it is enough to agree with one."""
    outcomes = []
    for check in checks:
        outcome = _compared(Context(check, request, announce))
        if outcome.finding and hazards and request.adapter != SIMULATOR:
            # Its one order and its one value for a stray access are the same for both.
            simulated = _compared(Context(check, replace(request, adapter=SIMULATOR), announce))
            outcome = outcome if simulated.obstacle and "race" not in hazards else simulated
        if not (outcome.finding or outcome.obstacle):
            return outcome
        outcomes.append(outcome)
    return next((each for each in outcomes if each.finding), outcomes[0])


def _compared(context: Context) -> Compared:
    is_judged, code = False, ""
    with context.stage():
        if load(context):
            code = _code_of(context.blueprint)
            assert context.maker.peer
            code += _code_of(context.maker.peer.blueprint)
            is_judged = _has_run(context)
    failures = (each for each in context.evidence if isinstance(each, Failure))
    if changed := next((x for x in failures if x.fault and x.fault.basis and x.fault.basis.source == "base"), None):
        assert changed.run.trial.peer
        edits = _edits(changed.run.trial.peer.arrangement.kernels, context.kernels)
        outcome = Compared(messages.finding_of_change(changed, *edits), code=code)
    else:
        obstacle = _of_the_base(messages.case_of(context, diagnose(context)).message, context.check)
        outcome = Compared(obstacle=obstacle or ("" if is_judged else "nothing was judged"), code=code)
    context.evidence.clear()  # it refers back to the context
    return outcome


def _code_of(blueprint: Blueprint) -> str:
    texts = (kernel_text(each.kernel.module, each.kernel.entry.name) for each in blueprint.passes)
    return digest_of([*texts, *(content_of([each.spec.dispatch, each.spec.bind]) for each in blueprint.passes)])


def _of_the_base(message: str, check: Check) -> str:
    """In place of the words for a check that `same_as` names, and without the advice for one."""
    assert check.peer
    other = f"check '{check.peer.name}'"
    return message.replace(other, "the base's kernel").partition("; ")[0] if other in message else message


def _has_run(context: Context) -> bool:
    differential = context.new_differential()
    runner, f16 = Runner(context, differential, None), F16Analysis(context, differential)
    with context.judging():
        if runner.run_plainly([f16], lambda trial: None):
            runner.run_under([f16])
            return runner.is_judged()
    return False


def _edits(before: Iterable[Kernel], after: Iterable[Kernel]) -> tuple[list[Place], list[Place]]:
    """The lines that are new, and those that follow some that have gone."""
    old, new = _lines_of(before), _lines_of(after)
    places, edited, cut = list(new), list[Place](), list[Place]()
    for tag, _, _, start, end in difflib.SequenceMatcher(None, list(old.values()), list(new.values())).get_opcodes():
        if tag == "delete":
            cut += places[start : start + 1]
        elif tag != "equal":
            edited += places[start:end]
    return edited, cut


def _lines_of(kernels: Iterable[Kernel]) -> dict[Place, str]:
    """Of all but their buffers' declarations, with no blanks or comments."""
    lines = {}
    for kernel in kernels:
        source, names = blank_comments(kernel.module.source), set(kernel.names) - {x.name for x in kernel.resources}
        for node in (each for name, each in kernel.module.declarations.items() if name in names):
            start = source.text.rfind("\n", 0, node.start) + 1
            for line in source.text[start : node.end].split("\n"):
                if line.strip():
                    lines[source.place(start + len(line) - len(line.lstrip()))] = uncounted("".join(line.split()))
                start += len(line) + 1
    return lines
