"""Places for a barrier that may part the two accesses of a race."""

from collections.abc import Callable, Iterator
from functools import partial

from gpureport.case.fixes.written import NoFixError, Written
from gpureport.case.race_layout import IF_IN_ONE_ROUND, Layout, Step
from gpureport.engines.simulator.checkers.shadow import BARRIER_FOR
from gpureport.plan.fixes import Change, Proposal
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes

_IF_FAILS = (
    "A barrier alone does not mend it: a copy with one still fails in {case}. Check both indexes. Give each invocation"
    " its own element, use one atomic operation, or write to other memory than is read."
)
_IF_NOT_UNIFORM = (
    "A barrier cannot stand between the two as the code is, since not every invocation would reach it. First end the"
    " branch or the loop there, or replace the early return, break or continue with a test around each load and store."
)
_OF_OTHER_WORKGROUPS = " If other workgroups use those elements too, no barrier will do: write elsewhere than you read."


def fixes(layout: Layout) -> Iterator[Callable[[], Proposal]]:
    race = layout.race
    if race.crosses_workgroups or race.is_one_step or layout.lost_update:
        return
    maker, shared = _Maker(layout), len(layout.shared)
    first, second = layout.first[shared:], layout.second[shared:]
    rounds = [partial(maker.at_end_of_round, loop) for loop in layout.loops]
    if race.wrong_barrier:
        yield maker.in_place_of_wrong_one
    if layout.is_in_one_statement:
        yield maker.within_statement
    if layout.is_backwards:
        yield from rounds
    # As late as it can stand, it also parts the accesses to other variables. An early return may rule that out.
    yield from (partial(maker.before, step) for step in second[:1] or layout.second[-1:])
    if not (first and second and first[0].block is second[0].block and first[0].index + 1 == second[0].index):
        yield from (partial(maker.after, step) for step in first[:1])
    # Two calls in one statement can be parted only inside the functions.
    yield from (partial(maker.before, step) for step in second[1:2] if second[0].call)
    yield from (partial(maker.after, step) for step in first[1:2] if first[0].call)
    yield from rounds


class _Maker:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._written = layout, Written(layout.kernel)
        self._name = BARRIER_FOR[layout.race.space]
        self._call = f"{self._name}();"

    def before(self, step: Step) -> Proposal:
        words = f"Put a {self._name}() before the statement at line {self._written.line_of(step.statement)}."
        return self._proposal(words, self._written.before(step.statement, self._call))

    def after(self, step: Step) -> Proposal:
        words = f"Put a {self._name}() after the statement at line {self._written.line_of(step.statement)}."
        return self._proposal(words, self._written.after(step.statement, self._call))

    def at_end_of_round(self, loop: nodes.LoopSyntax) -> Proposal:
        if not loop.body.statements:
            raise NoFixError
        words = f"Put a {self._name}() at the end of each round of the loop at line {self._written.line_of(loop)}."
        return self._proposal(words, self._written.after(loop.body.statements[-1], self._call))

    def in_place_of_wrong_one(self) -> Proposal:
        """Only where the kernel has no memory for that one to order."""
        kernel, wrong = self._layout.kernel, self._layout.race.wrong_barrier or ""
        for variable in (each for each in kernel.variables if BARRIER_FOR.get(each.space) == wrong):
            accesses = kernel.accesses(variable)
            if len(accesses) > 1 and any(each.writes for each in accesses):
                raise NoFixError
        if len(calls := kernel.calls(wrong)) != 1:
            raise NoFixError
        words = f"Make the {wrong}() at line {self._written.line_of(calls[0])} a {self._name}()."
        return self._proposal(words, self._written.replace(calls[0], f"{self._name}()"))

    def within_statement(self) -> Proposal:
        """All read first, and then all store. An `if` around the statement is split with it."""
        written, steps = self._written, self._layout.second
        statement, outer = steps[-1].statement, steps[-2].statement if len(steps) > 1 else None
        target = self._layout.race.second.at.term
        if not (isinstance(statement, nodes.AssignSyntax) and isinstance(target, tree.Term)):
            raise NoFixError
        name, value = self._free_name(), statement.value
        # The value's span leaves out any parentheses around it.
        equals = self._layout.kernel.module.source.text.rindex("=", statement.start, value.start) + 1
        head = Span(statement.start, equals)
        store = f"{written.text(head)} {name};"
        words = f"Split the statement at line {written.line_of(statement)}, with a {self._name}() before its store."
        is_alone = len(steps[-1].block.statements) == 1
        if not (isinstance(outer, nodes.IfSyntax) and is_alone and len(outer.branches) == 1 and not outer.otherwise):
            ahead = written.replace(head, f"let {name} =")
            return self._proposal(words, ahead, written.after(statement, self._call, store))
        return self._proposal(
            words,
            written.before(outer, f"var {name}: {written.text(written.type_of(target))};"),
            written.replace(head, f"{name} ="),
            written.after(outer, self._call, f"if ({written.text(outer.branches[0][0])}) {{ {store} }}"),
        )

    def _free_name(self) -> str:
        module = self._layout.kernel.module
        taken = {*module.declarations, *(name for names in module.mentions.values() for name in names)}
        return next(name for count in range(len(taken) + 1) if (name := f"pending{count or ''}") not in taken)

    def _proposal(self, words: str, *changes: Change) -> Proposal:
        race = self._layout.race
        if race.wrong_barrier:
            words += (
                f" The {race.wrong_barrier}() there does not order {race.space.replace('handle', 'texture')} memory."
            )
        proviso = "" if race.space == "workgroup" else _OF_OTHER_WORKGROUPS
        first = IF_IN_ONE_ROUND if self._layout.update else ""
        return Proposal(changes, words + proviso, _IF_FAILS, first + _IF_NOT_UNIFORM + proviso)
