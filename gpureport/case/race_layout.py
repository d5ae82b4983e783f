"""How the two accesses of a race lie in the code, which decides what can mend it."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec import Struct

from gpureport.engines.simulator.hazards import Race, Sighting
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes

# Advice for an `update` that is no sure `lost_update`, whether or not a barrier was tried.
IF_IN_ONE_ROUND = (
    "If two invocations may update one element in the same round, as in a histogram, no barrier will do: make it an"
    " atomic, and update that in one operation. "
)


class Step(Struct, frozen=True):
    """A statement on the way to a term."""

    block: nodes.BlockSyntax
    index: int
    call: tree.Call | None = None  # in it, through which the way goes on

    @property
    def statement(self) -> nodes.StatementSyntax:
        return self.block.statements[self.index]


class Layout(Struct, frozen=True):
    race: Race
    kernel: Kernel
    first: list[Step]  # from the entry point's body, through blocks and calls
    second: list[Step]

    @property
    def shared(self) -> list[Step]:
        pairs = takewhile(lambda pair: pair[0] == pair[1], zip(self.first, self.second, strict=False))
        return [step for step, _ in pairs]

    @property
    def loops(self) -> list[nodes.LoopSyntax]:
        """Around both, the innermost first."""
        return [step.statement for step in reversed(self.shared) if isinstance(step.statement, nodes.LoopSyntax)]

    @property
    def is_in_one_statement(self) -> bool:
        """That reads, and then writes."""
        return self.first == self.second and (self.race.first.action, self.race.second.action) == ("read", "write")

    @property
    def is_backwards(self) -> bool:
        """The second access does not follow the first in the text."""
        if self.first == self.second:
            return not self.is_in_one_statement
        ours, theirs = self.first[len(self.shared) :], self.second[len(self.shared) :]
        return bool(ours and theirs) and ours[0].block is theirs[0].block and ours[0].index > theirs[0].index

    @property
    def is_across_rounds(self) -> bool:
        return self.is_backwards and bool(self.loops)

    @property
    def lost_update(self) -> tuple[tree.Term, tree.Term] | None:
        """An `update` that invocations surely make at once. In a loop, its index may move on with each round."""
        return None if self.loops and not (self.race.is_atomic or self.race.crosses_workgroups) else self.update

    @property
    def update(self) -> tuple[tree.Term, tree.Term] | None:
        """A load, and the store to the same element of what was made from it."""
        race, kernel = self.race, self.kernel
        for store in (each.at.term for each in (race.first, race.second) if each.action == "write" and each.at.term):
            for load in self._loads_like(store):
                if {*race.terms} <= {load, store} and _feeds(kernel, load, store, race.at.variable):
                    return load, store
        return None

    def _loads_like(self, store: tree.Term) -> Iterator[tree.Term]:
        def element(term: tree.Term) -> str:
            reference = term.operands[0] if self.race.is_atomic else term
            return re.sub(r"[\s()&]", "", self.kernel.module.source.text_of(reference))

        reads = [each.at.term for each in (self.race.first, self.race.second) if each.action == "read"]
        loads = self.kernel.calls("atomicLoad") if self.race.is_atomic else filter(None, reads)
        return (each for each in loads if element(each) == element(store))


def _feeds(kernel: Kernel, load: tree.Term, store: tree.Term, variable: tree.Variable | None) -> bool:
    reached = kernel.influence.of([load], ends=[variable])
    for statement in kernel.statements:
        if isinstance(statement, tree.Assign) and statement.target is store:
            return load is store or statement.value in reached
        if isinstance(statement, tree.Evaluate) and statement.value is store:
            return statement in reached or store.operands[-1] in reached
    return False


def layout_of(race: Race, kernels: Iterable[Kernel]) -> Layout | None:
    if not (kernel := kernel_with(race.first.at.term, kernels)) or race.second.at.term not in kernel.terms:
        return None
    first, second = (_way_to(kernel, each) for each in race.sightings)
    return Layout(race, kernel, first, second) if first and second else None


def kernel_with(term: tree.Term | None, kernels: Iterable[Kernel]) -> Kernel | None:
    return next((kernel for kernel in kernels if term in kernel.terms), None)


def _way_to(kernel: Kernel, at: Sighting) -> list[Step]:
    way, function = [], kernel.entry
    for caller in at.calls:
        calls = (term for term in tree.terms_in(function.body) if isinstance(term, tree.Call))
        call = next((each for each in calls if kernel.module.source.place(each.start) == caller.place), None)
        if not call or not (steps := steps_to(function, call)):
            return []
        way += [*steps[:-1], Step(steps[-1].block, steps[-1].index, call)]
        function = call.function
    steps = steps_to(function, at.term) if at.term else []
    return way + steps if steps else []


def steps_to(function: tree.Function, term: Span) -> list[Step]:
    """Empty if it lies in another function."""
    steps, blocks = [], [function.syntax.body]
    while block := next((each for each in blocks if holds(each, term)), None):
        index = next((index for index, each in enumerate(block.statements) if holds(each, term)), None)
        if index is None:
            break
        steps.append(Step(block, index))
        blocks = _blocks_of(block.statements[index])
    return steps


def holds(outer: Span, inner: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _blocks_of(statement: nodes.StatementSyntax) -> list[nodes.BlockSyntax]:
    match statement:
        case nodes.BlockSyntax():
            return [statement]
        case nodes.IfSyntax():
            return [*(block for _, block in statement.branches), *filter(None, [statement.otherwise])]
        case nodes.SwitchSyntax():
            return [block for _, block in statement.clauses]
        case nodes.LoopSyntax():
            return [*filter(None, [statement.continuing]), statement.body]
    return []
