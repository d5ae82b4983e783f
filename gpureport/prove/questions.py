"""What a proof asks of one dispatch: whether an index can be out of range, and whether two invocations can race."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

from msgspec import Struct

from gpureport.prove import formulas as f
from gpureport.prove.evaluation import READ, WRITE, Access, Period
from gpureport.prove.execution import Execution
from gpureport.prove.formulas import Copy, Formula, Truth, Unknown
from gpureport.prove.launch import Launch
from gpureport.prove.solver import Model, Solver
from gpureport.wgsl.source import Span

_WORK_FOR_A_PAIR = 500  # of accesses, to write its formula


class Question(Struct, frozen=True):
    """Whether something can happen at these places."""

    spans: tuple[Span, ...]
    happens: Truth


class Questions:
    def __init__(self, launch: Launch, given: Sequence[Truth], solver: Solver) -> None:
        """`given` holds of the sizes."""
        self.kernel, self._given, self._solver = launch.kernel, given, solver
        self._execution = Execution(launch, solver)
        self._launch, self._invocation = launch, self._execution.invocation

    def example(self, *truths: Truth, shown: Sequence[Formula] = (), is_exact: bool = True) -> Model | bool:
        if any(truth is False for truth in truths):
            return False
        while (guessed := next(self._guessed_in(truths), None)) is not None:
            guesses, guessed.guesses = guessed.guesses, []
            for fact, refutation, otherwise in guesses:
                guessed.facts.append(fact if self.example(refutation, is_exact=False) is False else otherwise)
        return self._solver.example([*self._given, *truths], self._invocation.facts_of, shown, is_exact)

    def _unknowns_in(self, truths: Sequence[Truth]) -> Iterator[Unknown]:
        """The originals, of those that are copies."""

        def onward(each: Formula) -> Any:
            if not isinstance(each, Unknown):
                return each.parts
            return each.origin[1:] if each.origin else (*each.facts, *each.history, *each.guesses)

        return (each for each in f.reached_from(truths, onward) if isinstance(each, Unknown) and not each.origin)

    def _guessed_in(self, truths: Sequence[Truth]) -> Iterator[Unknown]:
        """Those of outer loops first, since the inner ones rest on them."""
        return iter(sorted((each for each in self._unknowns_in(truths) if each.guesses), key=lambda each: each.birth))

    def depends_on_data(self, question: Question) -> bool:
        reached = f.reached_from([question.happens], lambda x: x.inputs if isinstance(x, Unknown) else x.parts)
        return any(x.operator == "apply" or (isinstance(x, Unknown) and x.low == x.high) for x in reached)

    def stray_indexes(self) -> Iterator[Question]:
        for each in self._execution.indexings:
            yield Question((each.span,), f.all_of(each.when, f.negated(each.is_in_range)))

    def wraps(self) -> Iterator[Question]:
        """Of the arithmetic in an index, or in the tests on the way to it, past the top of its type."""
        for each in self._execution.indexings:
            parts = f.reached_from([each.index, each.when], lambda x: x.parts)
            overflows = [f.less(x.high, x.parts[0]) for x in parts if x.operator == "wrap"]
            yield Question((each.span,), f.all_of(each.when, f.any_of(*overflows)))

    def branches(self) -> Iterator[Question]:
        return (Question((statement,), when) for statement, when in self._execution.branches)

    def caps(self) -> Iterator[Question]:
        """Where a `min` in the dispatch starts to hold its count down."""
        choices = (each for each in f.reached_from(self._launch.groups, lambda x: x.parts) if each.operator == "choice")
        for condition, yes, no in (each.parts for each in choices):
            if condition == f.less(yes, no):
                yield from (Question((), f.less(a, b)) for a, b in ((yes, no), (no, yes)))

    def divergent_barrier(self) -> Span | None:
        """One that only some of a workgroup may reach, and that then orders nothing."""
        return next((span for span, when in self._execution.barriers if not self._invocation.is_uniform(when)), None)

    def races(self) -> Iterator[Question]:
        by_memory: dict[Any, dict[Any, Access]] = defaultdict(dict)
        for each in self._execution.accesses:
            bound, period = self._launch.buffers.get(each.variable), each.period
            own = by_memory[bound.buffer if bound else each.variable]
            key = each.when, each.start, each.size, period.barrier, period.rounds
            if each.sort == WRITE:  # which races with all that a read in its place would
                own.pop((*key, READ), None)
            if each.when is not False and (*key, WRITE) not in own:
                own.setdefault((*key, each.sort), each)
        for accesses in by_memory.values():
            barriers = {each.period.barrier: _barriers_before(each.period) for each in accesses.values()}
            for one, other in combinations_with_replacement(accesses.values(), 2):
                self._solver.spend(1)
                if one.sort != other.sort or one.sort == WRITE:
                    may_meet = not barriers[one.period.barrier].isdisjoint(barriers[other.period.barrier])
                    if may_meet or one.variable.space != "workgroup":
                        yield Question((one.span, other.span), self._race(one, other, may_meet))

    @cached_property
    def _other(self) -> Copy:
        return Copy(self._invocation.start, {})

    @cached_property
    def _neighbour(self) -> Copy:
        """Another invocation of the same workgroup."""
        return Copy(self._invocation.start, {x: x for x in self._invocation.group if isinstance(x, Formula)})

    def _race(self, one: Access, other: Access, may_meet: bool) -> Truth:
        invocation, is_local = self._invocation, one.variable.space == "workgroup"
        self._solver.spend(_WORK_FOR_A_PAIR)
        copy = self._neighbour if is_local else self._other

        def alike(ours: Sequence[Any], theirs: Sequence[Any]) -> Truth:
            return f.all_of(*map(f.equal, ours, copy(tuple(theirs))))

        starts = zip(one.start, copy(other.start), strict=True)
        overlap = f.all_of(*(f.all_of(f.less(a, b + other.size), f.less(b, a + one.size)) for a, b in starts))
        differ = f.negated(alike(invocation.lane, invocation.lane))
        if self.kernel.subgroup_uses:
            differ = f.all_of(differ, f.negated(alike(invocation.place_in_subgroups, invocation.place_in_subgroups)))
        periods = [(each.period.barrier, each.period.rounds) for each in (one, other)]
        unordered = f.any_of(
            f.negated(alike(invocation.group, invocation.group)), may_meet and f.all_of(differ, alike(*periods))
        )
        return f.all_of(overlap, unordered, one.when, copy(other.when))


def _barriers_before(period: Period) -> set[int]:
    found, seen, waiting = set[int](), set[int](), [period.options]
    while waiting:
        if id(options := waiting.pop()) not in seen:
            seen.add(id(options))
            found.update(each for each in options if isinstance(each, int))
            waiting += [each for each in options if isinstance(each, list)]
    return found
