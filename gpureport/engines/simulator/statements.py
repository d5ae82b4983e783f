"""Turns a function's statements into basic blocks."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator import accessing
from gpureport.engines.simulator.assembler import Assembler, Evaluator, new_block
from gpureport.engines.simulator.expressions import ExpressionCompiler
from gpureport.engines.simulator.machine import BasicBlock, Thread
from gpureport.engines.simulator.memory import footprint_of
from gpureport.engines.simulator.progress import LoopWatch
from gpureport.engines.simulator.strides import overstep_test
from gpureport.wgsl.analysis.loops import exit_causes
from gpureport.wgsl.semantics.tree import (
    Assign,
    Block,
    Declare,
    Evaluate,
    Function,
    If,
    Jump,
    Loop,
    Named,
    Switch,
    Swizzle,
    Term,
    Use,
    Variable,
    stored_type,
)
from gpureport.wgsl.types import MemoryView
from gpureport.wgsl.values import Lanes, Value, each_array, zero

Exits = dict[str, BasicBlock]  # where break, continue and return lead


class StatementCompiler:
    def __init__(
        self,
        assembler: Assembler,
        expressions: ExpressionCompiler,
        in_register: Callable[[Variable], bool],
        privates: Sequence[Variable],
    ) -> None:
        self._out, self._expressions = assembler, expressions
        self._in_register, self._privates = in_register, list(map(assembler.register, filter(in_register, privates)))

    def function(self, function: Function) -> None:
        self._function, end = function, new_block()
        self._block(function.body, {"return": end, "discard": end})
        self._out.join_at(end)

    def declare(self, target: Variable | Named, value: Term | None) -> None:
        out, evaluate = self._out, value and self._expressions.compile(value)
        if isinstance(target, Named):
            out.keep(evaluate or (lambda thread: None), out.register(target))
        elif self._in_register(target):
            out.keep(evaluate or partial(_constant, zero(target.type)), out.register(target))
            out.keep(lambda thread: thread.active.count, out.register(("lanes of", target)))
        elif evaluate:
            reference = Use(target.start, target.end, MemoryView(target.space, target.type, True), (), target)
            self._store(reference, self._expressions.compile(reference), evaluate)
        else:
            out.add(partial(_clear, target))

    def _block(self, block: Block, exits: Exits) -> None:
        for statement in block:
            self._out.block.statements.append(statement)
            self._out.block.cost += 1
            match statement:
                case Declare():
                    self.declare(statement.target, statement.value)
                case Assign():
                    self._assign(statement)
                case Evaluate():
                    self._out.add(self._expressions.compile(statement.value))
                case If():
                    tests = [(partial(self._expressions.compile, test), body) for test, body in statement.branches]
                    self._first_of(tests, statement.otherwise, new_block(), exits)
                case Switch():
                    self._switch(statement, exits)
                case Loop():
                    self._loop(statement, exits)
                case Jump():
                    if statement.value:
                        self._merge(self._function, self._expressions.compile(statement.value))
                    self._out.jump(exits[statement.keyword])

    def _assign(self, statement: Assign) -> None:
        out, expressions, target = self._out, self._expressions, statement.target
        reference = target.operands[0] if isinstance(target, Swizzle) else target
        in_register, place = expressions.is_in_register(target), expressions.compile(reference)
        if not in_register and (
            statement.operation or expressions.leaves_block(statement.value) or reference is not target
        ):
            place = out.keep(place)
        if statement.operation:
            old = place if in_register else _loader(reference, place)
            old = partial(_components, old, list(target.components)) if isinstance(target, Swizzle) else old
            old = out.keep(old) if expressions.leaves_block(statement.value) else old
            operands = [old, expressions.compile(statement.value)]
            value = expressions.pure(target, statement.operation, stored_type(target), operands)
            assert value
        else:
            value = expressions.compile(statement.value)
        if isinstance(target, Swizzle):
            value = partial(_with_components, out.keep(value), _loader(reference, place), list(target.components))
        if in_register and isinstance(target, Use):
            self._merge(target.target, value)
        else:
            self._store(reference, place, value)

    def _store(self, reference: Term, place: Evaluator, value: Evaluator) -> None:
        footprint = footprint_of(stored_type(reference))
        self._out.block.cost += 6
        self._out.add(lambda thread: accessing.store(thread, reference, place(thread), footprint, value(thread)))

    def _merge(self, owner: Hashable, evaluate: Evaluator) -> None:
        """Sets a register in the active lanes. Where no other lane can need its old value, it is simply replaced."""
        register, declared = self._out.register(owner), self._out.register(("lanes of", owner))

        def step(thread: Thread) -> None:
            value, registers, active = evaluate(thread), thread.registers, thread.active
            if active.count != registers[declared] and (old := registers[register]) is not None:
                value = each_array(active.blend, value, old)
            registers[register] = value

        self._out.add(step)

    def _first_of(
        self, tests: Sequence[tuple[Callable[[], Evaluator], Block]], otherwise: Block, end: BasicBlock, exits: Exits
    ) -> None:
        for position, (compile_test, body) in enumerate(tests, 1):
            following = new_block() if otherwise or position < len(tests) else end
            self._out.skip_unless(compile_test(), following)
            self._block(body, exits)
            self._out.jump(end, following)
        if otherwise or not tests:
            self._block(otherwise, exits)
            self._out.join_at(end)

    def _switch(self, statement: Switch, exits: Exits) -> None:
        selector, end = self._out.keep(self._expressions.compile(statement.selector)), new_block()

        def test_of(values: tuple[int | None, ...]) -> Evaluator:
            return lambda thread: np.logical_or.reduce([selector(thread) == value for value in values])

        tests = [(partial(test_of, values), body) for values, body in statement.clauses if None not in values]
        default = next((body for values, body in statement.clauses if None in values), ())
        self._first_of(tests, default, end, exits | {"break": end})

    def _loop(self, loop: Loop, exits: Exits) -> None:
        out, (head, continuing, end) = self._out, (new_block() for _ in range(3))
        causes = exit_causes(loop, self._in_register)
        own = list(map(out.register, causes.variables))
        watch = LoopWatch(loop, causes, own, self._privates, out.register)
        if len(causes.variables) == 1 and not causes.has_memory:
            watch.oversteps = overstep_test(loop, causes.variables[0], self._expressions.compile)
        out.add(watch.enter)
        out.join_at(head)
        if loop.condition:
            out.skip_unless(self._expressions.compile(loop.condition), end)
        self._block(loop.body, exits | {"break": end, "continue": continuing})
        out.join_at(continuing)
        self._block(loop.continuing, exits | {"break": end, "continue": end})
        out.leave(watch.back_to(head), end)


def _constant(value: Value, thread: Thread) -> Value:
    return value


def _loader(reference: Term, place: Evaluator) -> Evaluator:
    footprint = footprint_of(stored_type(reference))
    return lambda thread: accessing.load(thread, reference, place(thread), footprint)


def _components(vector: Evaluator, chosen: list[int], thread: Thread) -> Value:
    return vector(thread)[chosen]


def _with_components(parts: Evaluator, vector: Evaluator, chosen: list[int], thread: Thread) -> Lanes:
    old = vector(thread)
    new = np.array(np.broadcast_to(old, (len(old), thread.part.grid.lane_count)))
    new[chosen] = parts(thread)
    return new


def _clear(variable: Variable, thread: Thread) -> None:
    thread.part.address_of(variable).memory.rows[thread.active.lanes] = 0
