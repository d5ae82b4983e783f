"""Follows a kernel's statements for any one invocation, down every branch at once.

A short loop is unrolled. In any other, one round stands for all: each variable that it changes starts as an unknown,
which is tied to the round before. One that moves by a fixed step is `first + round * step`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from gpureport.engines.simulator.checkers.shadow import BARRIER_FOR
from gpureport.prove import formulas as f
from gpureport.prove import values
from gpureport.prove.arithmetic import exact, same
from gpureport.prove.evaluation import Evaluator, Period, Reference
from gpureport.prove.formulas import Copy, Formula, NotModelledError, Number, Truth, Unknown
from gpureport.prove.invocation import MOST_ROUNDS
from gpureport.prove.launch import Launch
from gpureport.prove.solver import Solver
from gpureport.prove.values import Value, chosen, is_data, is_followed, parts_of
from gpureport.wgsl import types
from gpureport.wgsl.analysis.extensions import matrix_extensions
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.semantics.tree import Block, Statement, Variable

_MOST_UNROLLED, _MOST_UNROLLED_IN_ALL = 12, 128
_MOST_BARRIERS, _MOST_PERIODS = 2**20, MOST_ROUNDS**4
_RESULT = "result"  # in the state, on the way out of a function
_Way = tuple[Truth, dict[Any, Any]]  # a condition, and the state if it holds
_JUMPS = ("break", "continue", "return")


class Execution(Evaluator):
    def __init__(self, launch: Launch, solver: Solver) -> None:
        super().__init__(launch, solver)
        self.branches: list[tuple[Statement, Truth]] = []  # the first statement of each, and when it is reached
        self._jumps: dict[str, list[_Way]] = {keyword: [] for keyword in _JUMPS}
        self._unrolled = 1
        kernel = launch.kernel
        if kernel.errors or "i64" in kernel.features:
            raise NotModelledError("it has 64-bit integers, or code that cannot be typed")
        if matrix_extensions(kernel.module) or kernel.matrix_uses:
            raise NotModelledError("it has subgroup matrices")
        for variable in (each for each in kernel.variables if each.space == "private"):
            given = variable.initializer
            self.state[variable] = self.value(given) if given else values.zero(variable.type)
        self.call(kernel.entry, list(map(self._input, kernel.entry.parameters)))

    def _input(self, parameter: tree.Named) -> Value:
        given = [self.invocation.builtin(each.builtin or "") for each in self.launch.kernel.builtin_inputs(parameter)]
        return tuple(given) if isinstance(parameter.type, types.StructType) else given[0]

    def call(self, function: tree.Function, arguments: Sequence[Value]) -> Value:
        self.named |= zip(function.parameters, arguments, strict=True)
        when, own, outer, self._jumps = self.when, set(self.state), self._jumps, {keyword: [] for keyword in _JUMPS}
        self._block(function.body)
        ways = [way for way in self._jumps["return"] if way[0] is not False]
        self.join(ways if isinstance(function.result, types.DataType) else [*ways, (self.when, self.state)])
        result = self.state.get(_RESULT) if ways else self.unknown(function.result, [])
        self.when, self._jumps, self.state = when, outer, {key: x for key, x in self.state.items() if key in own}
        return result

    def _block(self, block: Block) -> None:
        for statement in block:
            if self.when is not False:
                self._statement(statement)

    def _statement(self, statement: Statement) -> None:
        match statement:
            case tree.Declare(target=Variable() as variable, value=term):
                self.state[variable] = self.value(term) if term else values.zero(variable.type)
            case tree.Declare(target=tree.Named() as name, value=tree.Term() as term):
                self.named[name] = self.value(term)
            case tree.Assign():
                self._assign(statement)
            case tree.Evaluate():
                self.value(statement.value)
            case tree.If():
                self._if(statement.branches, statement.otherwise)
            case tree.Switch():
                self._switch(statement)
            case tree.Loop():
                self._loop(statement)
            case tree.Jump(keyword=keyword, value=term):
                result = {_RESULT: self.value(term)} if term else {}
                self._jumps[keyword].append((self.when, self.state | result))
                self.when = False

    def _assign(self, statement: tree.Assign) -> None:
        target, type_ = self.value(statement.target), tree.stored_type(statement.target)
        old = self.load(target, statement.target) if statement.operation else None
        value = self.value(statement.value)
        if statement.operation:
            value = self.computed(statement.operation, type_, [type_, statement.value.type], [old, value])
        self.store(target, statement.target, value)

    def _jumps_so_far(self) -> list[int]:
        return [len(self._jumps[keyword]) for keyword in _JUMPS]

    def _branch(self, when: Truth, state: dict[Any, Any], block: Block) -> _Way:
        self.when, self.state = when, dict(state)
        self.branches += [(block[0], when)] if block and when is not False else []
        self._block(block)
        return self.when, self.state

    def _if(self, branches: Sequence[tuple[tree.Term, Block]], otherwise: Block) -> None:
        condition = self.value(branches[0][0])
        when, state, jumps = self.when, self.state, self._jumps_so_far()
        taken = self._branch(f.all_of(when, condition), state, branches[0][1])
        self._branch(f.all_of(when, f.negated(condition)), state, () if branches[1:] else otherwise)
        if branches[1:] and self.when is not False:
            self._if(branches[1:], otherwise)
        self.join([(taken[0] is not False and condition, taken[1]), (self.when, self.state)])
        self.when = when if jumps == self._jumps_so_far() else f.any_of(taken[0], self.when)

    def _switch(self, statement: tree.Switch) -> None:
        selector = self._exact(statement.selector)
        when, state, outer, self._jumps["break"] = self.when, self.state, self._jumps["break"], []
        jumps, ways = self._jumps_so_far(), []
        listed = [f.equal(selector, each) for own, _ in statement.clauses for each in own if each is not None]
        for own, block in statement.clauses:
            tests = (f.negated(f.any_of(*listed)) if each is None else f.equal(selector, each) for each in own)
            ways.append(self._branch(f.all_of(when, f.any_of(*tests)), state, block))
        ways, self._jumps["break"] = [*ways, *self._jumps["break"]], outer
        self._meet(ways, when if jumps[1:] == self._jumps_so_far()[1:] else None)

    def _meet(self, ways: Sequence[_Way], when: Truth | None) -> None:
        """`when` is given where these are all the ways on from there."""
        self.join(ways)
        any_way = f.any_of(*(way[0] for way in ways))
        self.when = any_way if when is None or any_way is False else when

    def _round(self, condition: tree.Term | None, body: Block, continuing: Block) -> None:
        if condition:
            goes_on = self.value(condition)
            self._jumps["break"].append((f.all_of(self.when, f.negated(goes_on)), dict(self.state)))
            self.when = f.all_of(self.when, goes_on)
        when, outer, self._jumps["continue"] = self.when, self._jumps["continue"], []
        jumps = self._jumps_so_far()
        self._branch(when, self.state, body)
        ways, self._jumps["continue"] = [*self._jumps["continue"], (self.when, self.state)], outer
        self._meet(ways, when if jumps[::2] == self._jumps_so_far()[::2] else None)
        self._block(continuing)

    def _loop(self, loop: tree.Loop) -> None:
        when, returns, outer = self.when, len(self._jumps["return"]), self._jumps["break"]
        statements = list(_statements_run_by(loop.body + loop.continuing, loop.condition))
        changed = self._changed_by(statements, loop.condition)
        rounds, unrolled, self._jumps["break"] = self._rounds_to_unroll(loop, changed), self._unrolled, []
        self._unrolled *= max(rounds, 1)
        for _ in range(rounds):
            if self.when is not False:
                self._round(loop.condition, loop.body, loop.continuing)
        self._unrolled = unrolled
        if self.when is not False:
            self._any_round(loop, changed)
        ways, self._jumps["break"] = self._jumps["break"], outer
        self._meet(ways, when if returns == len(self._jumps["return"]) else None)

    def _changed_by(self, statements: Sequence[Statement], condition: tree.Term | None) -> list[Any]:
        """The keys of the state that they may change. Whatever a pointer is made to counts."""
        outermost = [*(term for each in statements for term in tree.terms_of(each)), *filter(None, [condition])]
        terms = list(tree.terms_within(*outermost))
        targets = [each.target for each in statements if isinstance(each, tree.Assign)]
        targets += [each for each in terms if isinstance(each.type, types.MemoryView) and each.type.is_pointer]
        changed: set[Any] = set()
        for target in targets:
            while target.operands:
                target = target.operands[0]
            if isinstance(target, tree.Use):
                pointer = self.named.get(target.target) if isinstance(target.target, tree.Named) else None
                changed.add(pointer.variable if isinstance(pointer, Reference) else target.target)
        called = {each.name for each in terms if isinstance(each, tree.Operation)}
        changed |= {space for space, barrier in BARRIER_FOR.items() if barrier in called}
        changed |= {"workgroup"} if "workgroupUniformLoad" in called else set()
        declared = {each.target for each in statements if isinstance(each, tree.Declare)}
        self.state = {key: value for key, value in self.state.items() if key not in declared}
        return [key for key in self.state if key in changed]

    def _rounds_to_unroll(self, loop: tree.Loop, changed: Sequence[Any]) -> int:
        """A guess, from a dry run of its counters alone. What is left after so many rounds is followed all the same."""
        counters = [key for key in changed if isinstance(key, Variable) and is_followed(key.type)]
        body, continuing = (_steering(block, self.state, self.named) for block in (loop.body, loop.continuing))
        steps = [each.operation for each in body + continuing if isinstance(each, tree.Assign)]
        if len(counters) == 1 and steps in (["+"], ["-"]) and all(isinstance(key, Variable) for key in changed):
            return 0
        if loop.condition and not _is_plain(loop.condition, self.state, self.named):
            return 0
        kept = self.when, self.state, self._jumps, self.indexings, self.accesses, self.branches
        self.state, self._jumps = dict(self.state), {keyword: [] for keyword in _JUMPS}
        self.indexings, self.accesses, self.branches, rounds = [], [], [], 0
        while self.when is not False and rounds <= min(_MOST_UNROLLED, _MOST_UNROLLED_IN_ALL // self._unrolled):
            self._round(loop.condition, body, continuing)
            rounds += 1
        has_ended = self.when is False
        self.when, self.state, self._jumps, self.indexings, self.accesses, self.branches = kept
        return rounds if has_ended else 0

    def _any_round(self, loop: tree.Loop, changed: Sequence[Any]) -> None:
        entered, before, start, barriers = self.when, dict(self.state), f.now(), len(self.barriers)
        marks = {keyword: len(self._jumps[keyword]) for keyword in ("break", "return")}
        round_ = Unknown(-1, MOST_ROUNDS)  # -1 for one that never ran
        self.rounds, self.when = (*self.rounds, round_), f.all_of(entered, f.at_most(0, round_))
        heads = {key: self._at_head(key, before[key]) for key in changed}
        runs, self.state = self.when, self.state | heads
        self._round(loop.condition, loop.body, loop.continuing)
        self.rounds, goes_on, after = self.rounds[:-1], self.when, self.state
        kept = (after[key] == before[key] for key in before.keys() - heads.keys())
        if goes_on is not False and not all(kept):
            raise NotModelledError("a loop changes a variable through a pointer")
        self.barriers += [(loop, goes_on)] if len(self.barriers) > barriers else []
        carried = [each for key in heads for each in _carried(key, before[key], heads[key], after.get(key, heads[key]))]
        _tie_rounds(carried, round_, runs, goes_on, start)

        leaving = [way[0] for keyword, mark in marks.items() for way in self._jumps[keyword][mark:]]
        last = self.number(-1, MOST_ROUNDS, leaving)
        assert isinstance(last, Unknown)
        at_end = Copy(start, {round_: last}, [last])
        last.facts.append(f.implies(entered, at_end(f.any_of(*leaving))))
        for keyword, mark in marks.items():
            self._jumps[keyword][mark:] = [
                (at_end(when), {key: _copied(at_end, value) for key, value in state.items()})
                for when, state in self._jumps[keyword][mark:]
            ]
        self.state, self.when = before, False

    def _at_head(self, key: Any, first: Any) -> Any:
        if isinstance(key, Variable):
            return self.unknown(key.type, [])
        return Period(self.number(0, _MOST_BARRIERS, []), self.number(-_MOST_PERIODS, _MOST_PERIODS, []), [])


_Carried = tuple[Any, Any, Any, types.ScalarType | None]  # at first, at a round's start, at its end, and its type


def _carried(key: Any, first: Any, head: Any, following: Any) -> Iterator[_Carried]:
    if isinstance(head, Period):
        head.options.extend([first.options, following.options])
        yield first.barrier, head.barrier, following.barrier, None
        yield first.rounds, head.rounds, following.rounds, None
    else:
        yield from _scalars(key.type, first, head, following)


def _scalars(type_: types.DataType, first: Value, head: Value, following: Value) -> Iterator[_Carried]:
    if is_data(first) or is_data(head) or is_data(following):
        for each in f.reached_from([head], lambda each: each.parts):
            if isinstance(each, Unknown):
                each.inputs += [first, following]
    elif isinstance(type_, types.ScalarType):
        yield first, head, following, type_
    else:
        for (part, _), *own in zip(parts_of(type_), first, head, following, strict=True):
            yield from _scalars(part, *own)


def _tie_rounds(carried: Sequence[_Carried], round_: Unknown, runs: Truth, goes_on: Truth, start: int) -> None:
    unknowns = [
        next(x for x in f.reached_from([each[1]], lambda x: x.parts) if isinstance(x, Unknown)) for each in carried
    ]
    earlier, is_first = Copy(start, {round_: round_ - 1}, forgets=unknowns), f.equal(round_, 0)
    for unknown, (first, head, following, scalar) in zip(unknowns, carried, strict=True):
        unknown.inputs += [first, following]
        if scalar == types.BOOL:
            follows = same(head, chosen(is_first, first, earlier(following)))
        else:
            step = following - head
            first, following = (exact(each, scalar) if scalar else each for each in (first, following))
            follows = f.equal(head, f.choice(is_first, first, earlier(following)))
            if scalar and f.birth(step) < start:
                unknown.guesses.append(_steady(unknown, first, step, round_, runs, goes_on))
                follows = True
            elif scalar:
                for sign in (1, -1):  # it never falls below its first value, or never rises above it
                    holds, goes_on_to = (f.at_most(first * sign, each * sign) for each in (head, following))
                    refutation = f.all_of(goes_on, holds, f.negated(goes_on_to))
                    unknown.guesses.append((f.implies(runs, holds), refutation, True))
        unknown.history.append(f.implies(runs, f.all_of(follows, f.any_of(is_first, earlier(goes_on)))))


def _steady(
    head: Unknown, first: Number, step: Number, round_: Unknown, runs: Truth, goes_on: Truth
) -> tuple[Truth, Truth, Truth]:
    """The guess that a counter never wraps."""
    if not isinstance(step, Formula):
        step = exact(step, types.I32)
    value = first + round_ * step
    stays = f.all_of(f.at_most(head.low, head + step), f.at_most(head + step, head.high))
    unwrapped, wrapped = f.equal(head, value), f.equal(head, f.wrapped(value, head.low, head.high))
    return f.implies(runs, unwrapped), f.all_of(goes_on, unwrapped, f.negated(stays)), f.implies(runs, wrapped)


def _copied(copy: Copy, value: Any) -> Any:
    if not isinstance(value, Period):
        return copy(value)
    barrier, rounds = copy((value.barrier, value.rounds))
    return value if barrier is value.barrier and rounds is value.rounds else Period(barrier, rounds, value.options)


def _statements_run_by(block: Block, condition: tree.Term | None) -> Iterator[Statement]:
    """With those of the functions that they call."""
    seen: set[tree.Function] = set()
    waiting = [(block, [condition] if condition else [])]
    while waiting:
        own, terms = waiting.pop()
        yield from tree.statements_in(own)
        for term in (*tree.terms_in(own), *tree.terms_within(*terms)):
            if isinstance(term, tree.Call) and term.function not in seen:
                seen.add(term.function)
                waiting.append((term.function.body, []))


def _is_plain(term: tree.Term, state: dict[Any, Any], named: dict[Any, Any]) -> bool:
    """Whether it calls nothing, and names nothing that is yet to be declared."""
    for each in tree.terms_within(term):
        if isinstance(each, tree.Call) or getattr(each, "name", "") == "workgroupUniformLoad":
            return False
        is_local = isinstance(each, tree.Use) and getattr(each.target, "space", "function") == "function"
        if isinstance(each, tree.Use) and is_local and each.target not in state and each.target not in named:
            return False
    return True


def _steering(block: Block, state: dict[Any, Any], named: dict[Any, Any]) -> Block:
    """Its assignments to whole counters, and its plain exits."""

    def steers(statement: Statement) -> bool:
        match statement:
            case tree.Assign(target=tree.Use(target=Variable() as variable)):
                is_kept = variable in state and is_followed(variable.type)
            case tree.If(branches=((_, taken),), otherwise=otherwise):
                is_kept = all(isinstance(each, tree.Jump) and not each.value for each in taken + otherwise)
            case _:
                return False
        return is_kept and all(_is_plain(term, state, named) for term in tree.terms_of(statement))

    return tuple(filter(steers, block))
