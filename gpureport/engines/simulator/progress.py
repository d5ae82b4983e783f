"""Tells a loop that works from one that waits, by sampling a pass of it now and then."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.machine import BasicBlock, Pause, Thread
from gpureport.engines.simulator.subgroups import is_subgroup_operation
from gpureport.wgsl.analysis.loops import ExitCauses, is_exit
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.values import Lanes, Value, arrays_of

_FIRST_SAMPLE, _FIRST_SAMPLE_WHEN_POLLING = 128, 8
_MOST_PASSES_IN_A_TURN = 256
_FIRST_LANDMARK = 8  # in samples
_TOO_MANY_PASSES = 1 << 30  # seconds on any GPU, whose watchdog then resets it


class _Sample(Struct, frozen=True):
    lane_count: int
    values: list[Value]
    changes: int
    shared_changes: int


class _Landmark(Struct, frozen=True):
    """An earlier state, to tell a loop that goes round a ring of several. It moves on ever more rarely."""

    samples: int = 0  # taken so far
    state: _Sample | None = None
    is_in_ring: bool = False


class LoopWatch:
    """Keeps, in registers, how many passes a loop has made, any sample that is under way, and a landmark."""

    def __init__(
        self, loop: tree.Loop, causes: ExitCauses, own: list[int], privates: list[int], new_register: Callable[[], int]
    ) -> None:
        """`own` has the registers of the causes' variables. All loops share `privates`, so it is not copied."""
        self._loop, self._causes, self._watched = loop, causes, (own, privates if causes.has_memory else [])
        self._counter, self._sample, self._landmark, self._entered_at = (new_register() for _ in range(4))
        self.oversteps: Callable[[Thread], Lanes] | None = None
        self._first_sample = _FIRST_SAMPLE_WHEN_POLLING if causes.has_atomics else _FIRST_SAMPLE

    def enter(self, thread: Thread) -> None:
        thread.registers[self._counter], thread.registers[self._sample] = 0, None
        thread.registers[self._landmark], thread.registers[self._entered_at] = _Landmark(), thread.part.budget.steps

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
        if part.budget.steps - registers[self._entered_at] > part.budget.max_steps / 2:
            part.budget.long_loops[part.dispatch.kernel.module.source.place(self._loop.start)] = None
        # One that changes memory as it polls, say to count its passes, has to give way now and then too.
        is_overdue = self._causes.has_atomics and passes > _MOST_PASSES_IN_A_TURN
        if not (pause := self._verdict(thread, sample) or (Pause.POLLING if is_overdue else None)):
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
        landmark: _Landmark = thread.registers[self._landmark]
        samples, state = landmark.samples, landmark.state
        if state and (self._is_undisturbed(state, now) if landmark.is_in_ring else self._repeats(thread, state, now)):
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
    pairs, spread = zip(arrays_of(before), arrays_of(after), strict=True), thread.active.spread
    return all(spread(one).tobytes() == spread(other).tobytes() for one, other in pairs)


def overstep_test(
    loop: tree.Loop, counter: tree.Variable, compile_term: Callable[[tree.Term], Callable[[Thread], Value]]
) -> Callable[[Thread], Lanes] | None:
    """Flags the lanes that never meet the limit. `counter` has to be all that the loop's end depends on.

    A loop that counts never ends if `i != n` steps over `n`, and as good as never if `n` has wrapped round.
    """

    def has_counter(term: tree.Term) -> bool:
        return any(isinstance(each, tree.Use) and each.target is counter for each in tree.terms_within(term))

    match loop.condition, loop.continuing:
        case tree.Operation(name="!=", operands=sides), (tree.Assign(operation="+" | "-") as update,):
            (own, limit), counts_up = sides if has_counter(sides[0]) else sides[::-1], False
        case tree.Operation(name="<" | "<=", operands=sides), (tree.Assign(operation="+") as update,):
            (own, limit), counts_up = sides, True
        case _:
            return None
    step, named = update.value, (own.operands[0] if isinstance(own, tree.Load) else None, update.target)
    if not all(isinstance(each, tree.Use) and each.target is counter for each in named):
        return None
    operations = [each.name for each in tree.terms_within(limit, step) if isinstance(each, tree.Operation)]
    if has_counter(limit) or has_counter(step) or any(map(is_subgroup_operation, operations)):
        return None
    for statement in tree.statements_in(loop.body):
        if is_exit(statement) or (isinstance(statement, tree.Assign) and has_counter(statement.target)):
            return None
    evaluators = [compile_term(term) for term in (own, limit, step)]

    def test(thread: Thread) -> Lanes:
        now, end, stride = (evaluate(thread) for evaluate in evaluators)
        if now.dtype.kind == "f":
            return np.zeros(1, bool)
        if counts_up:
            return np.asarray((stride > 0) & (end.astype(np.float64) - now > stride * float(_TOO_MANY_PASSES)))
        # However often it wraps round, the bits below the stride's lowest stay as they are.
        return np.asarray((now ^ end) & (stride - 1) & ~stride != 0)

    return test
