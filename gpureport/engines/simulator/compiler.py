"""Turns a kernel into code for threads: basic blocks, whose steps are Python closures over NumPy calls.

`compiled` drives the three parts below it. `Assembler` lays out blocks and hands out registers, `ExpressionCompiler`
turns an expression into a function of the running thread, and `StatementCompiler` turns statements into blocks.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, lru_cache, partial

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator import accessing
from gpureport.engines.simulator.machine import BUILTIN_VALUES, BasicBlock, Frame, Pause, Thread
from gpureport.engines.simulator.matrices import matrix_operation
from gpureport.engines.simulator.memory import Scalars, footprint_of
from gpureport.engines.simulator.progress import LoopWatch, overstep_test
from gpureport.engines.simulator.subgroups import is_subgroup_operation, subgroup_operation
from gpureport.engines.simulator.textures import NEEDS_DERIVATIVES, texture_operation
from gpureport.wgsl.analysis.loops import exit_causes
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.semantics.builtins import BUFFER_VIEWS, ON_TEXTURES
from gpureport.wgsl.syntax.nodes import room_for_deep_trees
from gpureport.wgsl.types import (
    BOOL,
    MATRIX_LANES,
    ArrayType,
    DataType,
    IndexableType,
    MemoryView,
    StructType,
    SubgroupMatrixType,
    Type,
    runtime_array,
)
from gpureport.wgsl.values import Lanes, Value, blended, each_array, zero

_MAX_REGISTER_BYTES = 64
_MAX_VALUE_BYTES = 64 << 20

Evaluator = Callable[[Thread], Value]
Exit = Callable[[Thread], Pause | None]
Exits = dict[str, BasicBlock]  # where break, continue and return lead
_Branch = tuple[Callable[[], Evaluator], tree.Block]  # what compiles its test, and its body


class Code(Struct, frozen=True):
    start: BasicBlock
    registers: Mapping[Hashable, int]  # by owner, such as a `let`
    bytes_per_workgroup: int  # about


@lru_cache(256)
def compiled(kernel: Kernel, reports_operations: bool, reports_terms: bool) -> Code:
    """Raises ShaderError for a kernel that it cannot run."""
    _require_complete(kernel)
    out = Assembler(kernel.functions)
    privates = [variable for variable in kernel.variables if variable.space == "private"]
    expressions = TermReporter(kernel, out) if reports_terms else ExpressionCompiler(kernel, out, reports_operations)
    compiler = (StatementReporter if reports_terms else StatementCompiler)(out, expressions, privates)
    with room_for_deep_trees():
        for function in kernel.functions:
            out.place(out.starts[function])
            if function is kernel.entry:
                _receive_builtins(kernel, out)
                for variable in privates:
                    compiler.declare(variable, variable.initializer)
            compiler.function(function)
    held = [*privates, *(each.target for each in kernel.statements if isinstance(each, tree.Declare))]
    types = [each.type for each in (*held, *(term for term in kernel.terms if isinstance(term, tree.Load)))]
    lane_bytes = 64 + 2 * sum(type_.size for type_ in types if isinstance(type_, DataType))
    shared_bytes = sum(variable.type.size for variable in kernel.workgroup_variables)
    return Code(out.starts[kernel.entry], out.registers, kernel.invocations * lane_bytes + shared_bytes)


def _require_complete(kernel: Kernel) -> None:
    source = kernel.module.source
    for error in (*kernel.errors, *kernel.program.failed_assertions()):
        raise error.with_traceback(None)
    for override in kernel.unset_overrides:
        raise source.error(f"override '{override.name}' has no value; set it under `overrides`", override.start)
    if kernel.matrix_uses and (kernel.required_subgroup_size or MATRIX_LANES) < MATRIX_LANES:
        cause = f"the simulator has matrices only in subgroups of {MATRIX_LANES} or more"
        raise source.error(cause, kernel.matrix_uses[0].start)
    for term in kernel.terms:
        if isinstance(term.type, DataType) and (term.type.size > _MAX_VALUE_BYTES or runtime_array(term.type)):
            raise source.error(f"a value of {term.type} is too large to simulate", term.start)
    for each in (each for parameter in kernel.entry.parameters for each in kernel.builtin_inputs(parameter)):
        if each.builtin not in BUILTIN_VALUES:
            raise source.error(f"'{each.name.text}' is not a built-in value of compute shaders", each.start)


def _receive_builtins(kernel: Kernel, out: "Assembler") -> None:
    def values(names: list[str], is_struct: bool, thread: Thread) -> Value:
        members = tuple(map(thread.part.grid.builtin, names))
        return members if is_struct else members[0]

    for parameter in kernel.entry.parameters:
        names = [each.builtin or "" for each in kernel.builtin_inputs(parameter)]
        out.keep(partial(values, names, isinstance(parameter.type, StructType)), out.register(parameter))


def _return(thread: Thread) -> Pause | None:
    if not thread.frames:
        return Pause.FINISHED
    frame = thread.frames.pop()
    thread.block, thread.waiting = frame.resume_at, frame.waiting
    return None


def _new_block() -> BasicBlock:
    """Until it is given another way out, it ends its function."""
    return BasicBlock(_return)


class Assembler:
    """WGSL has no recursion, so each value of each function has one register for good."""

    def __init__(self, functions: list[tree.Function]) -> None:
        self.starts = {function: _new_block() for function in functions}
        self.block = _new_block()
        self.registers: dict[Hashable, int] = {}
        self._placed = 0

    def register(self, owner: Hashable | None = None) -> int:
        """The owner's, or a new one."""
        return self.registers.setdefault(object() if owner is None else owner, len(self.registers))

    def place(self, block: BasicBlock) -> None:
        self._placed += 1
        self.block, block.position = block, self._placed

    def add(self, step: Callable[[Thread], object]) -> None:
        self.block.steps.append(step)

    def keep(self, evaluate: Evaluator, register: int | None = None) -> Evaluator:
        """Evaluates it now, for use later."""
        kept = self.register() if register is None else register

        def step(thread: Thread) -> None:
            thread.registers[kept] = evaluate(thread)

        self.add(step)
        return lambda thread: thread.registers[kept]

    def leave(self, exit_: Exit, following: BasicBlock | None = None) -> None:
        self.block.leave = exit_
        self.place(following or _new_block())

    def jump(self, target: BasicBlock, following: BasicBlock | None = None) -> None:
        self.leave(lambda thread: thread.go_to(target), following)

    def join_at(self, block: BasicBlock) -> None:
        self.jump(block, block)

    def skip_unless(self, condition: Evaluator, target: BasicBlock) -> None:
        following = _new_block()

        def branch(thread: Thread) -> None:
            active = thread.active
            if not (staying := active.where(condition(thread))):
                return thread.go_to(target)
            if staying is not active:
                thread.wait_at(target, active.without(staying))
            thread.active, thread.block = staying, following
            return None

        self.leave(branch, following)

    def call(self, call: tree.Call, arguments: list[Evaluator]) -> Evaluator:
        start, following = self.starts[call.function], _new_block()
        passed = list(zip(map(self.register, call.function.parameters), arguments, strict=True))
        result = self.register(call.function)

        def enter(thread: Thread) -> None:
            for register, evaluate in passed:
                thread.registers[register] = evaluate(thread)
            thread.registers[result] = None
            thread.frames.append(Frame(call, following, thread.waiting))
            thread.block, thread.waiting = start, {}

        self.leave(enter, following)
        return self.keep(lambda thread: thread.registers[result])

    def barrier(self, call: tree.Operation) -> None:
        following = _new_block()

        def arrive(thread: Thread) -> Pause | None:
            for watcher in thread.watchers:
                watcher.synchronised(thread, call)
            thread.block = following
            # Lanes in lockstep have all arrived already.
            return Pause.AT_BARRIER if thread.part.is_divided and call.name != "subgroupBarrier" else None

        self.leave(arrive, following)


class ExpressionCompiler:
    """An expression's calls and barriers become steps before it."""

    def __init__(self, kernel: Kernel, assembler: Assembler, reports_operations: bool) -> None:
        self._source, self._out, self._reports_operations = kernel.module.source, assembler, reports_operations
        # Only a variable that is always written whole, and that nothing points to, can live in a register.
        targets = (each.target for each in kernel.statements if isinstance(each, tree.Assign))
        parts = [target for target in targets if not isinstance(target, tree.Use)]
        aliases = [term for term in kernel.terms if isinstance(term, tree.Alias)]
        self._in_memory = {route_to(reference).holder for reference in (*parts, *aliases)}
        self.leaves_block = cache(self._leaves_block)

    def _leaves_block(self, term: tree.Term) -> bool:
        is_barrier = isinstance(term, tree.Operation) and term.name.endswith(("Barrier", "UniformLoad"))
        return is_barrier or isinstance(term, tree.Call) or sum([self.leaves_block(each) for each in term.operands]) > 0

    def in_order(self, terms: Sequence[tree.Term]) -> list[Evaluator]:
        """One that comes before a call has to be evaluated before it, too."""
        last = max((position for position, term in enumerate(terms) if self.leaves_block(term)), default=0)
        return [
            self._out.keep(self.compile(term)) if at < last else self.compile(term) for at, term in enumerate(terms)
        ]

    def fits_register(self, variable: tree.Variable) -> bool:
        is_small = variable.type.size <= _MAX_REGISTER_BYTES and not isinstance(variable.type, ArrayType)
        is_small = is_small or isinstance(variable.type, SubgroupMatrixType)
        return variable.space in ("function", "private") and is_small and variable not in self._in_memory

    def is_in_register(self, reference: tree.Term) -> bool:
        holder = route_to(reference).holder
        return isinstance(holder, tree.Variable) and self.fits_register(holder)

    def compile(self, term: tree.Term) -> Evaluator:
        """A reference gives an Address. One into a register gives the value that is there."""
        match term:
            case tree.Constant(value=value):
                return lambda thread: value
            case tree.Use(target=tree.Handle() as handle) if handle.kind.is_sampler:
                return lambda thread: thread.part.dispatch.samplers[handle.name]
            case tree.Use(target=tree.Variable() as variable) if not self.fits_register(variable):
                return lambda thread: thread.part.address_of(variable)
            case tree.Use():
                register = self._out.register(term.target)
                return lambda thread: thread.registers[register]
            case tree.Alias():
                return self.compile(term.operands[0])
            case tree.Load():
                return self._load(term.operands[0])
            case tree.Call():
                return self._out.call(term, self.in_order(term.operands))
            case tree.Operation():
                return self._operation(term)
        self._out.block.cost += 1
        if isinstance(term.type, MemoryView) and not self.is_in_register(term):
            return self._part_of_memory(term)
        return self._part_of_value(term)

    def pure(self, term: tree.Term, name: str, result: Type, operands: list[Evaluator]) -> Evaluator | None:
        if not (function := pure_function(name, result)):
            return None
        self._out.block.cost += 1
        if self._reports_operations:
            return lambda thread: _reported(thread, term, name, function, [each(thread) for each in operands])
        match operands:
            case [only]:
                return lambda thread: function(only(thread))
            case [left, right]:
                return lambda thread: function(left(thread), right(thread))
        return lambda thread: function(*[each(thread) for each in operands])

    def _load(self, reference: tree.Term) -> Evaluator:
        source = self.compile(reference)
        if self.is_in_register(reference):
            return source
        self._out.block.cost += 4
        return _loader(reference, source)

    def _part_of_memory(self, term: tree.Term) -> Evaluator:
        whole, (base, *rest) = tree.stored_type(term.operands[0]), self.in_order(term.operands)
        if isinstance(term, tree.Field) and isinstance(whole, StructType):
            offset = whole.members[term.position].offset
        elif isinstance(whole, IndexableType) and (position := _fixed_index(term, whole)) is not None:
            offset = position * whole.stride
        else:
            assert isinstance(whole, IndexableType)
            self._out.block.cost += 4
            return lambda thread: accessing.element_address(thread, term, base(thread), whole, rest[0](thread))
        return (lambda thread: base(thread).moved(offset)) if offset else base

    def _part_of_value(self, term: tree.Term) -> Evaluator:
        whole, (base, *rest) = tree.stored_type(term.operands[0]), self.in_order(term.operands)
        if isinstance(term, tree.Field | tree.Swizzle):
            chosen = term.position if isinstance(term, tree.Field) else list(term.components)
            return lambda thread: base(thread)[chosen]
        assert isinstance(whole, IndexableType)
        if (position := _fixed_index(term, whole)) is None:
            return lambda thread: accessing.element_value(thread, term, base(thread), whole.count or 1, rest[0](thread))
        if isinstance(whole, ArrayType):
            return lambda thread: each_array(lambda array: array[position], base(thread))
        return lambda thread: base(thread)[position]

    def _operation(self, term: tree.Operation) -> Evaluator:
        name = term.name
        if name in ("&&", "||") and term.type == BOOL:
            return self._short_circuit(term, settles=name == "||")
        if name in matrices.OPERATIONS:
            return self._on_matrices(term)
        operands = self.in_order(term.operands)
        if evaluate := self.pure(term, name, term.type, operands):
            return evaluate
        if name.endswith("Barrier"):
            self._out.barrier(term)
            return lambda thread: None
        self._out.block.cost += 20
        if is_subgroup_operation(name):
            return self._across_lanes(term, operands)
        if name in ON_TEXTURES:
            if name in NEEDS_DERIVATIVES:
                raise self._source.error(f"'{name}' is only for fragment shaders", term.start)
            self._out.block.cost += 100 if "Sample" in name or "Gather" in name else 0
            return lambda thread: texture_operation(thread, term, [each(thread) for each in operands])
        if not (operands and isinstance(term.operands[0].type, MemoryView)):
            raise self._source.error(f"the simulator does not have '{name}'", term.start)
        return self._through_pointer(term, operands[0], operands[1:])

    def _on_matrices(self, term: tree.Operation) -> Evaluator:
        first, *rest = term.operands
        operands = self.in_order([*first.operands, *rest] if isinstance(first, tree.Tile) else term.operands)
        self._out.block.cost += 60
        return lambda thread: matrix_operation(thread, term, [each(thread) for each in operands])

    def _across_lanes(self, term: tree.Operation, operands: list[Evaluator]) -> Evaluator:
        def evaluate(thread: Thread) -> Value:
            values = [each(thread) for each in operands]
            result = subgroup_operation(thread, term, values)
            for watcher in thread.watchers:
                watcher.exchanged(thread, term)
            return _reported(thread, term, term.name, lambda *_: result, values) if self._reports_operations else result

        return evaluate

    def _through_pointer(self, term: tree.Operation, pointer: Evaluator, rest: list[Evaluator]) -> Evaluator:
        store = tree.stored_type(term.operands[0])
        if term.name == "workgroupUniformLoad":
            address = self._out.keep(pointer)
            self._out.barrier(term)
            value = self._out.keep(_loader(term.operands[0], address))
            self._out.barrier(term)
            return value
        if not isinstance(store, ArrayType):
            footprint = footprint_of(store)
            assert isinstance(footprint, Scalars)
            return lambda thread: accessing.atomic(
                thread, term, pointer(thread), footprint, [each(thread) for each in rest]
            )

        def measured(thread: Thread) -> Value:
            address = pointer(thread)
            length = np.array([store.count]) if store.count else accessing.array_length(address, store)
            if term.name in BUFFER_VIEWS:
                numbers = [each(thread) for each in rest]
                return accessing.buffer_view(thread, term, address, length * store.stride, *numbers)
            return (length * (store.stride if term.name == "bufferLength" else 1)).astype(np.uint32)

        return measured

    def _short_circuit(self, term: tree.Operation, settles: bool) -> Evaluator:
        out, join = self._out, np.logical_or if settles else np.logical_and
        left = self.compile(term.operands[0])
        out.block.cost += 3
        if self.leaves_block(term.operands[1]):
            result, after = out.register(), _new_block()
            first = out.keep(left, result)
            out.skip_unless(lambda thread: first(thread) != settles, after)
            second = self.compile(term.operands[1])
            out.keep(lambda thread: join(first(thread), second(thread)), result)
            out.join_at(after)
            return first
        right = self.compile(term.operands[1])

        def evaluate(thread: Thread) -> Value:
            value, active = left(thread), thread.active
            if undecided := active.where(~value if settles else value):
                thread.active = undecided
                value = join(value, right(thread))
                thread.active = active
            return value

        return evaluate


def _loader(reference: tree.Term, place: Evaluator) -> Evaluator:
    footprint = footprint_of(tree.stored_type(reference))
    return lambda thread: accessing.load(thread, reference, place(thread), footprint)


def _fixed_index(term: tree.Term, whole: IndexableType) -> int | None:
    index = term.operands[-1]
    is_fixed = isinstance(index, tree.Constant) and 0 <= index.value[0] < (whole.count or 0)
    return int(index.value[0]) if is_fixed and isinstance(index, tree.Constant) else None


def _reported(
    thread: Thread, term: tree.Term, name: str, function: Callable[..., Value], operands: list[Value]
) -> Value:
    value = function(*operands)
    for watcher in thread.operation_watchers:
        value = watcher.computed(thread, term, name, operands, value)
    return value


class StatementCompiler:
    def __init__(self, assembler: Assembler, expressions: ExpressionCompiler, privates: list[tree.Variable]) -> None:
        self._out, self._expressions = assembler, expressions
        self._privates = [assembler.register(each) for each in privates if expressions.fits_register(each)]

    def function(self, function: tree.Function) -> None:
        self._function, end = function, _new_block()
        self._block(function.body, {"return": end, "discard": end})
        self._out.join_at(end)

    def declare(self, target: tree.Variable | tree.Named, value: tree.Term | None) -> None:
        out, evaluate = self._out, value and self._expressions.compile(value)
        if isinstance(target, tree.Named):
            out.keep(evaluate or (lambda thread: None), out.register(target))
        elif self._expressions.fits_register(target):
            zeros = zero(target.type)
            out.keep(evaluate or (lambda thread: zeros), out.register(target))
            out.keep(lambda thread: thread.active.count, out.register(("lanes of", target)))
        elif evaluate:
            reference = tree.Use(target.start, target.end, MemoryView(target.space, target.type, True), (), target)
            self._store(reference, self._expressions.compile(reference), evaluate)
        else:
            out.add(partial(_clear, target))

    def _block(self, block: tree.Block, exits: Exits) -> None:
        for statement in block:
            self._out.block.statements.append(statement)
            self._out.block.cost += 1
            self._effect(statement)
            match statement:
                case tree.If():
                    tests = [(partial(self._expressions.compile, test), body) for test, body in statement.branches]
                    self._first_of(tests, statement.otherwise, _new_block(), exits)
                case tree.Switch():
                    self._switch(statement, exits)
                case tree.Loop():
                    self._loop(statement, exits)
                case tree.Jump():
                    self._out.jump(exits[statement.keyword])

    def _effect(self, statement: tree.Statement) -> None:
        """All that it does but choose what runs next."""
        match statement:
            case tree.Declare():
                self.declare(statement.target, statement.value)
            case tree.Assign():
                self._assign(statement)
            case tree.Evaluate():
                self._out.add(self._expressions.compile(statement.value))
            case tree.Jump(value=tree.Term() as value):
                self._merge(self._function, self._expressions.compile(value))

    def _assign(self, statement: tree.Assign) -> None:
        out, expressions, target = self._out, self._expressions, statement.target
        reference = target.operands[0] if isinstance(target, tree.Swizzle) else target
        in_register, place = expressions.is_in_register(target), expressions.compile(reference)
        is_needed_later = statement.operation or expressions.leaves_block(statement.value) or reference is not target
        if is_needed_later and not in_register:
            place = out.keep(place)
        if statement.operation:
            old = place if in_register else _loader(reference, place)
            old = partial(_components, old, list(target.components)) if isinstance(target, tree.Swizzle) else old
            old = out.keep(old) if expressions.leaves_block(statement.value) else old
            operands = [old, expressions.compile(statement.value)]
            value = expressions.pure(target, statement.operation, tree.stored_type(target), operands)
            assert value
        else:
            value = expressions.compile(statement.value)
        if isinstance(target, tree.Swizzle):
            value = partial(_with_components, out.keep(value), _loader(reference, place), list(target.components))
        if in_register and isinstance(target, tree.Use):
            self._merge(target.target, value)
        else:
            self._store(reference, place, value)

    def _store(self, reference: tree.Term, place: Evaluator, value: Evaluator) -> None:
        footprint = footprint_of(tree.stored_type(reference))
        self._out.block.cost += 6
        self._out.add(lambda thread: accessing.store(thread, reference, place(thread), footprint, value(thread)))

    def _merge(self, owner: Hashable, evaluate: Evaluator) -> None:
        """Sets a register in the active lanes. Where no other lane can need its old value, it is simply replaced."""
        register, declared = self._out.register(owner), self._out.register(("lanes of", owner))

        def step(thread: Thread) -> None:
            value, registers, active = evaluate(thread), thread.registers, thread.active
            if active.count != registers[declared] and (old := registers[register]) is not None:
                value = blended(active.flags, value, old)
            registers[register] = value

        self._out.add(step)

    def _first_of(self, tests: Sequence[_Branch], otherwise: tree.Block, end: BasicBlock, exits: Exits) -> None:
        for position, (compile_test, body) in enumerate(tests, 1):
            following = _new_block() if otherwise or position < len(tests) else end
            self._out.skip_unless(compile_test(), following)
            self._block(body, exits)
            self._out.jump(end, following)
        if otherwise or not tests:
            self._block(otherwise, exits)
            self._out.join_at(end)

    def _switch(self, statement: tree.Switch, exits: Exits) -> None:
        selector, end = self._out.keep(self._expressions.compile(statement.selector)), _new_block()

        def test_of(values: tuple[int | None, ...]) -> Evaluator:
            return lambda thread: np.logical_or.reduce([selector(thread) == value for value in values])

        tests = [(partial(test_of, values), body) for values, body in statement.clauses if None not in values]
        default = next((body for values, body in statement.clauses if None in values), ())
        self._first_of(tests, default, end, exits | {"break": end})

    def _loop(self, loop: tree.Loop, exits: Exits) -> None:
        out, (head, continuing, end) = self._out, (_new_block() for _ in range(3))
        go_round = self._way_round(loop, head)
        out.join_at(head)
        if loop.condition:
            out.skip_unless(self._expressions.compile(loop.condition), end)
        self._block(loop.body, exits | {"break": end, "continue": continuing})
        out.join_at(continuing)
        self._block(loop.continuing, exits | {"break": end, "continue": end})
        out.leave(go_round, end)

    def _way_round(self, loop: tree.Loop, head: BasicBlock) -> Exit:
        out, causes = self._out, exit_causes(loop, self._expressions.fits_register)
        own = list(map(out.register, causes.variables))
        watch = LoopWatch(loop, causes, own, self._privates, out.register)
        if len(causes.variables) == 1 and not causes.has_memory:
            watch.oversteps = overstep_test(loop, causes.variables[0], self._expressions.compile)
        out.add(watch.enter)
        return watch.back_to(head)


class TermReporter(ExpressionCompiler):
    """For watchers of terms."""

    def __init__(self, kernel: Kernel, assembler: Assembler) -> None:
        super().__init__(kernel, assembler, reports_operations=True)

    def fits_register(self, variable: tree.Variable) -> bool:
        return False

    def compile(self, term: tree.Term) -> Evaluator:
        evaluate = super().compile(term)
        self._out.block.cost += 1

        def reported(thread: Thread) -> Value:
            value = evaluate(thread)
            for watcher in thread.watchers:
                value = watcher.evaluated(thread, term, value)
            return value

        return reported


class StatementReporter(StatementCompiler):
    """Likewise."""

    def _effect(self, statement: tree.Statement) -> None:
        def report(thread: Thread) -> None:
            for watcher in thread.watchers:
                watcher.executed(thread, statement)

        super()._effect(statement)
        self._out.add(report)

    def _way_round(self, loop: tree.Loop, head: BasicBlock) -> Exit:
        """Only a loop that may wait is watched. A watcher can end any other that runs away, and spare the rest."""
        may_wait = exit_causes(loop, lambda variable: variable.space == "function").has_atomics
        watched = super()._way_round(loop, head) if may_wait else None

        def leave(thread: Thread) -> Pause | None:
            for watcher in thread.watchers:
                watcher.looped(thread, loop)
            thread.block = head
            return watched(thread) if watched else None

        return leave


def _components(vector: Evaluator, chosen: list[int], thread: Thread) -> Value:
    return vector(thread)[chosen]


def _with_components(parts: Evaluator, vector: Evaluator, chosen: list[int], thread: Thread) -> Lanes:
    old = vector(thread)
    new = np.array(np.broadcast_to(old, (len(old), thread.part.grid.lane_count)))
    new[chosen] = parts(thread)
    return new


def _clear(variable: tree.Variable, thread: Thread) -> None:
    thread.part.address_of(variable).memory.rows[thread.active.lanes] = 0
