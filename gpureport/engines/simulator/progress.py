"""Tells a loop that works from one that waits, by sampling a pass of it now and then."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.machine import BasicBlock, Pause, Thread
from gpureport.wgsl.operations.values import Lanes, Value, each_array
from gpureport.wgsl.semantics.tree import (
    Assign,
    Block,
    Call,
    Constant,
    Declare,
    Evaluate,
    Jump,
    Loop,
    Named,
    Operation,
    Statement,
    Term,
    Use,
    Variable,
    blocks_of,
    terms_of,
    terms_within,
)
from gpureport.wgsl.types import HandleType, MemoryView

_FIRST_SAMPLE, _FIRST_SAMPLE_WHEN_POLLING = 128, 8
_FIRST_LANDMARK = 8  # in samples
# Besides variables and named values, what a loop's end can depend on.
_EXIT, _MEMORY = "exit", "memory"
_Node = Variable | Named | Statement | str


class ExitCauses(Struct, frozen=True):
    """All that can decide when a loop ends."""

    variables: tuple[Variable, ...]  # the function's own, that live in registers
    has_memory: bool  # with it, every private variable, since a function may read or write any
    has_atomics: bool


def exit_causes(loop: Loop, in_register: Callable[[Variable], bool]) -> ExitCauses:
    """It follows assignments whatever their order, so it may name too much, and never too little."""
    depends: dict[_Node, set[_Node]] = defaultdict(set)
    has_atomics = False

    def nodes(*terms: Term) -> Iterator[_Node]:
        nonlocal has_atomics
        for term in terms_within(*(term for term in terms if not _is_settled(term))):
            if isinstance(term, Call) or (isinstance(term, Operation) and term.name.startswith("atomic")):
                has_atomics = True
                yield _MEMORY
            elif isinstance(term, Use):
                is_local = isinstance(term.target, Variable) and in_register(term.target)
                yield term.target
                is_writable = term.type.writable if isinstance(term.type, MemoryView) else _is_written_texture(term)
                if not is_local and is_writable:
                    yield _MEMORY

    def visit(block: Block, around: Statement) -> None:
        for statement in block:
            depends[statement] = {around, *nodes(*terms_of(statement))}
            for node in _decided_by(statement, in_register):
                depends[node].add(statement)
            for inner in blocks_of(statement):
                visit(inner, statement)

    visit((loop,), loop)
    named = {*depends, *(node for causes in depends.values() for node in causes)}
    privates = {node for node in named if isinstance(node, Variable) and node.space == "private"}
    depends[_MEMORY] |= privates
    for variable in privates:
        depends[variable].add(_MEMORY)
    found, waiting = set[_Node](), [*depends[_EXIT]]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += depends[node]
    variables = tuple(node for node in found - privates if isinstance(node, Variable) and in_register(node))
    return ExitCauses(variables, _MEMORY in found, _MEMORY in found and has_atomics)


def _is_written_texture(term: Term) -> bool:
    return isinstance(term.type, HandleType) and term.type.access == "read_write"


def _is_settled(term: Term) -> bool:
    """Whether it compares an unsigned number with zero in a way that has only one answer, as `i >= 0u` does."""
    if not (isinstance(term, Operation) and term.name in (">=", "<", "<=", ">")):
        return False
    number, limit = term.operands if term.name in (">=", "<") else term.operands[::-1]
    is_plain = not any(isinstance(each, Call) for each in terms_within(number))
    return is_plain and isinstance(limit, Constant) and limit.value.dtype.kind == "u" and not limit.value.any()


def _decided_by(statement: Statement, in_register: Callable[[Variable], bool]) -> Iterator[_Node]:
    if isinstance(statement, Jump | Loop):
        yield _EXIT
    target: object = statement.target if isinstance(statement, Declare | Assign) else None
    target = target.target if isinstance(target, Use) else target
    is_apart = isinstance(target, Named) or (isinstance(target, Variable) and in_register(target))
    if isinstance(target, Named | Variable) and is_apart:
        yield target
    terms = list(terms_within(*terms_of(statement)))
    has_effects = any(isinstance(term, Call) or getattr(term, "name", "").startswith("atomic") for term in terms)
    if has_effects or isinstance(statement, Evaluate) or (target and not is_apart):
        yield _MEMORY


class _Sample(NamedTuple):
    lane_count: int
    values: list[Value]
    changes: int
    shared_changes: int


class _Landmark(NamedTuple):
    """An earlier state, to tell a loop that goes round a ring of several. It moves on ever more rarely."""

    samples: int = 0  # taken so far
    state: _Sample | None = None
    is_in_ring: bool = False


_NO_LANDMARK = _Landmark()


class LoopWatch:
    """Keeps, in registers, how many passes a loop has made, any sample that is under way, and a landmark."""

    def __init__(
        self, loop: Loop, causes: ExitCauses, own: list[int], privates: list[int], new_register: Callable[[], int]
    ) -> None:
        """`own` has the registers of the causes' variables. All loops share `privates`, so it is not copied."""
        self._loop, self._causes, self._watched = loop, causes, (own, privates if causes.has_memory else [])
        self._counter, self._sample, self._landmark = (new_register() for _ in range(3))
        self.oversteps: Callable[[Thread], Lanes] | None = None
        self._first_sample = _FIRST_SAMPLE_WHEN_POLLING if causes.has_atomics else _FIRST_SAMPLE

    def enter(self, thread: Thread) -> None:
        thread.registers[self._counter], thread.registers[self._sample] = 0, None
        thread.registers[self._landmark] = _NO_LANDMARK

    def back_to(self, head: BasicBlock) -> Callable[[Thread], Pause | None]:
        counter, first = self._counter, self._first_sample

        def leave(thread: Thread) -> Pause | None:
            thread.block = head
            passes = thread.registers[counter] = thread.registers[counter] + 1
            return self._look(thread, passes) if passes >= first else None

        return leave

    def _look(self, thread: Thread, passes: int) -> Pause | None:
        part, registers = thread.part, thread.registers
        if (sample := registers[self._sample]) is None:
            if passes % self._first_sample == 0:
                registers[self._sample] = self._state(thread)
                part.change_listeners += 1
            return None
        registers[self._sample] = None
        part.change_listeners -= 1
        if not (pause := self._verdict(thread, sample)):
            return None
        registers[self._counter], thread.loop = self._first_sample - 1, self._loop  # look again at once
        return pause

    def _state(self, thread: Thread) -> _Sample:
        values = [thread.registers[register] for registers in self._watched for register in registers]
        return _Sample(thread.active.count, values, thread.part.changes, thread.part.shared_changes)

    def _is_undisturbed(self, earlier: _Sample, now: _Sample) -> bool:
        return earlier.lane_count == now.lane_count and not (self._causes.has_memory and earlier.changes != now.changes)

    def _repeats(self, thread: Thread, earlier: _Sample, now: _Sample) -> bool:
        pairs = zip(earlier.values, now.values, strict=True)
        return self._is_undisturbed(earlier, now) and all(_is_same(thread, *pair) for pair in pairs)

    def _is_in_ring(self, thread: Thread, now: _Sample) -> bool:
        samples, state, is_in_ring = thread.registers[self._landmark]
        if state and (self._is_undisturbed(state, now) if is_in_ring else self._repeats(thread, state, now)):
            thread.registers[self._landmark] = _Landmark(samples, state, True)
            return True
        if samples >= _FIRST_LANDMARK and samples.bit_count() == 1:
            thread.part.change_listeners += self._causes.has_memory  # for good
            state = now
        thread.registers[self._landmark] = _Landmark(samples + 1, state)
        return False

    def _verdict(self, thread: Thread, sample: _Sample) -> Pause | None:
        if self.oversteps and (endless := thread.active.where(self.oversteps(thread))):
            thread.active = endless
            return Pause.ENDLESS
        now = self._state(thread)
        if self._repeats(thread, sample, now) or self._is_in_ring(thread, now):
            return Pause.STUCK if self._causes.has_memory else Pause.ENDLESS
        return Pause.POLLING if self._causes.has_atomics and now.shared_changes == sample.shared_changes else None


def _is_same(thread: Thread, before: Value, after: Value) -> bool:
    if before is after or before is None:
        return before is after
    differences: list[bool] = []

    def compare(one: Lanes, other: Lanes) -> Lanes:
        differences.append(thread.active.spread(one).tobytes() != thread.active.spread(other).tobytes())
        return np.empty(0)

    each_array(compare, before, after)
    return not any(differences)
