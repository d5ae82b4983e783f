"""Turns an expression into a function of the running thread. Its calls and barriers become steps before it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from gpureport.engines.simulator import accessing
from gpureport.engines.simulator.assembler import Assembler, Evaluator, new_block
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Scalars, footprint_of
from gpureport.engines.simulator.subgroups import is_subgroup_operation, subgroup_operation
from gpureport.engines.simulator.texture_functions import NEEDS_DERIVATIVES, texture_operation
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.semantics.builtins import BUFFER_VIEWS, takes_texture
from gpureport.wgsl.semantics.tree import (
    Alias,
    Call,
    Constant,
    Field,
    Handle,
    Load,
    Operation,
    Swizzle,
    Term,
    Use,
    Variable,
    stored_type,
)
from gpureport.wgsl.source import Source
from gpureport.wgsl.types import BOOL, ArrayType, IndexableType, MemoryView, StructType, Type
from gpureport.wgsl.values import Value, each_array


class ExpressionCompiler:
    def __init__(
        self, source: Source, assembler: Assembler, in_register: Callable[[Variable], bool], reports_operations: bool
    ) -> None:
        self._source, self._out, self._in_register = source, assembler, in_register
        self._reports_operations = reports_operations
        self.leaves_block = cache(self._leaves_block)

    def _leaves_block(self, term: Term) -> bool:
        is_barrier = isinstance(term, Operation) and term.name.endswith(("Barrier", "UniformLoad"))
        return is_barrier or isinstance(term, Call) or sum([self.leaves_block(each) for each in term.operands]) > 0

    def in_order(self, terms: Sequence[Term]) -> list[Evaluator]:
        """One that comes before a call has to be evaluated before it, too."""
        last = max((position for position, term in enumerate(terms) if self.leaves_block(term)), default=0)
        return [
            self._out.keep(self.compile(term)) if at < last else self.compile(term) for at, term in enumerate(terms)
        ]

    def is_in_register(self, reference: Term) -> bool:
        holder = route_to(reference).holder
        return isinstance(holder, Variable) and self._in_register(holder)

    def compile(self, term: Term) -> Evaluator:
        """A reference gives an Address. One into a register gives the value that is there."""
        match term:
            case Constant(value=value):
                return lambda thread: value
            case Use(target=Handle() as handle) if handle.kind.is_sampler:
                return lambda thread: thread.part.dispatch.samplers[handle.name]
            case Use(target=Variable() as variable) if not self._in_register(variable):
                return lambda thread: thread.part.address_of(variable)
            case Use():
                register = self._out.register(term.target)
                return lambda thread: thread.registers[register]
            case Alias():
                return self.compile(term.operands[0])
            case Load():
                return self._load(term.operands[0])
            case Call():
                return self._out.call(term, self.in_order(term.operands))
            case Operation():
                return self._operation(term)
        self._out.block.cost += 1
        if isinstance(term.type, MemoryView) and not self.is_in_register(term):
            return self._part_of_memory(term)
        return self._part_of_value(term)

    def pure(self, term: Term, name: str, result: Type, operands: list[Evaluator]) -> Evaluator | None:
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

    def _load(self, reference: Term) -> Evaluator:
        source = self.compile(reference)
        if self.is_in_register(reference):
            return source
        self._out.block.cost += 4
        footprint = footprint_of(stored_type(reference))
        return lambda thread: accessing.load(thread, reference, source(thread), footprint)

    def _part_of_memory(self, term: Term) -> Evaluator:
        whole, (base, *rest) = stored_type(term.operands[0]), self.in_order(term.operands)
        if isinstance(term, Field) and isinstance(whole, StructType):
            offset = whole.members[term.position].offset
        elif isinstance(whole, IndexableType) and (position := _fixed_index(term, whole)) is not None:
            offset = position * whole.stride
        else:
            assert isinstance(whole, IndexableType)
            self._out.block.cost += 4
            return lambda thread: accessing.element_address(thread, term, base(thread), whole, rest[0](thread))
        return (lambda thread: base(thread).moved(offset)) if offset else base

    def _part_of_value(self, term: Term) -> Evaluator:
        whole, (base, *rest) = stored_type(term.operands[0]), self.in_order(term.operands)
        if isinstance(term, Field | Swizzle):
            chosen = term.position if isinstance(term, Field) else list(term.components)
            return lambda thread: base(thread)[chosen]
        assert isinstance(whole, IndexableType)
        if (position := _fixed_index(term, whole)) is None:
            return lambda thread: accessing.element_value(thread, term, base(thread), whole.count or 1, rest[0](thread))
        if isinstance(whole, ArrayType):
            return lambda thread: each_array(lambda array: array[position], base(thread))
        return lambda thread: base(thread)[position]

    def _operation(self, term: Operation) -> Evaluator:
        name = term.name
        if name in ("&&", "||") and term.type == BOOL:
            return self._short_circuit(term, settles=name == "||")
        operands = self.in_order(term.operands)
        if evaluate := self.pure(term, name, term.type, operands):
            return evaluate
        if name.endswith("Barrier"):
            self._out.barrier(term)
            return lambda thread: None
        self._out.block.cost += 20
        if is_subgroup_operation(name):
            return self._across_lanes(term, operands)
        if takes_texture(name):
            if name in NEEDS_DERIVATIVES:
                raise self._source.error(f"'{name}' is only for fragment shaders", term.start)
            self._out.block.cost += 100 if "Sample" in name or "Gather" in name else 0
            return lambda thread: texture_operation(thread, term, [each(thread) for each in operands])
        if not (operands and isinstance(term.operands[0].type, MemoryView)):
            raise self._source.error(f"the simulator does not have '{name}'", term.start)
        return self._through_pointer(term, operands[0], operands[1:])

    def _across_lanes(self, term: Operation, operands: list[Evaluator]) -> Evaluator:
        def evaluate(thread: Thread) -> Value:
            values = [each(thread) for each in operands]
            result = subgroup_operation(thread, term, values)
            return _reported(thread, term, term.name, lambda *_: result, values) if self._reports_operations else result

        return evaluate

    def _through_pointer(self, term: Operation, pointer: Evaluator, rest: list[Evaluator]) -> Evaluator:
        store = stored_type(term.operands[0])
        if term.name == "workgroupUniformLoad":
            address, whole = self._out.keep(pointer), footprint_of(store)
            self._out.barrier(term)
            value = self._out.keep(lambda thread: accessing.load(thread, term.operands[0], address(thread), whole))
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
                return accessing.buffer_view(thread, term, address, stored_type(term), length * store.stride, *numbers)
            return (length * (store.stride if term.name == "bufferLength" else 1)).astype(np.uint32)

        return measured

    def _short_circuit(self, term: Operation, settles: bool) -> Evaluator:
        out, join = self._out, np.logical_or if settles else np.logical_and
        left = self.compile(term.operands[0])
        out.block.cost += 3
        if self.leaves_block(term.operands[1]):
            result, after = out.register(), new_block()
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


def _fixed_index(term: Term, whole: IndexableType) -> int | None:
    index = term.operands[-1]
    is_fixed = isinstance(index, Constant) and 0 <= index.value[0] < (whole.count or 0)
    return int(index.value[0]) if is_fixed and isinstance(index, Constant) else None


def _reported(thread: Thread, term: Term, name: str, function: Callable[..., Value], operands: list[Value]) -> Value:
    value = function(*operands)
    for watcher in thread.watchers:
        value = watcher.computed(thread, term, name, operands, value)
    return value
