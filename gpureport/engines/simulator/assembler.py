"""Lays out basic blocks and hands out registers, for the compilers of expressions and statements."""

from collections.abc import Callable, Hashable

from gpureport.engines.simulator.machine import BasicBlock, Frame, Pause, Thread
from gpureport.wgsl.semantics.tree import Call, Function, Operation
from gpureport.wgsl.values import Value

Evaluator = Callable[[Thread], Value]
Exit = Callable[[Thread], Pause | None]


def _return(thread: Thread) -> Pause | None:
    if not thread.frames:
        return Pause.FINISHED
    _, thread.block, thread.waiting = thread.frames.pop()
    return None


def new_block() -> BasicBlock:
    """Until it is given another way out, it ends its function."""
    return BasicBlock(_return)


class Assembler:
    """WGSL has no recursion, so each value of each function has one register for good."""

    def __init__(self, functions: list[Function]) -> None:
        self.starts = {function: new_block() for function in functions}
        self.block = new_block()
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
        self.place(following or new_block())

    def jump(self, target: BasicBlock, following: BasicBlock | None = None) -> None:
        self.leave(lambda thread: thread.go_to(target), following)

    def join_at(self, block: BasicBlock) -> None:
        self.jump(block, block)

    def skip_unless(self, condition: Evaluator, target: BasicBlock) -> None:
        following = new_block()

        def branch(thread: Thread) -> None:
            active = thread.active
            if not (staying := active.where(condition(thread))):
                return thread.go_to(target)
            if staying is not active:
                thread.wait_at(target, active.without(staying))
            thread.active, thread.block = staying, following
            return None

        self.leave(branch, following)

    def call(self, call: Call, arguments: list[Evaluator]) -> Evaluator:
        start, following = self.starts[call.function], new_block()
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

    def barrier(self, call: Operation) -> None:
        following = new_block()

        def arrive(thread: Thread) -> Pause | None:
            for watcher in thread.watchers:
                watcher.synchronised(thread, call)
            thread.block = following
            # Lanes in lockstep have all arrived already.
            return Pause.AT_BARRIER if thread.part.is_divided and call.name != "subgroupBarrier" else None

        self.leave(arrive, following)
