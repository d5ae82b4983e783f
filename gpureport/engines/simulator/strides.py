"""Loops that count. One never ends if `i != n` steps over `n`, and as good as never if `n` has wrapped round."""

from collections.abc import Callable

import numpy as np

from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.subgroups import is_subgroup_operation
from gpureport.wgsl.analysis.loops import is_exit
from gpureport.wgsl.semantics.tree import (
    Assign,
    Load,
    Loop,
    Operation,
    Term,
    Use,
    Variable,
    statements_in,
    terms_within,
)
from gpureport.wgsl.values import Lanes, Value

_TOO_MANY_PASSES = 1 << 30  # seconds on any GPU, whose watchdog then resets it


def overstep_test(
    loop: Loop, counter: Variable, compile_term: Callable[[Term], Callable[[Thread], Value]]
) -> Callable[[Thread], Lanes] | None:
    """Flags the lanes that never meet the limit. `counter` has to be all that the loop's end depends on."""

    def has_counter(term: Term) -> bool:
        return any(isinstance(each, Use) and each.target is counter for each in terms_within(term))

    match loop.condition, loop.continuing:
        case Operation(name="!=", operands=sides), (Assign(target=Use() as target, operation="+" | "-", value=step),):
            (own, limit), counts_up = sides if has_counter(sides[0]) else sides[::-1], False
        case Operation(name="<" | "<=", operands=sides), (Assign(target=Use() as target, operation="+", value=step),):
            (own, limit), counts_up = sides, True
        case _:
            return None
    if not (isinstance(own, Load) and isinstance(own.operands[0], Use) and has_counter(own) and has_counter(target)):
        return None
    operations = [each.name for each in terms_within(limit, step) if isinstance(each, Operation)]
    if has_counter(limit) or has_counter(step) or any(map(is_subgroup_operation, operations)):
        return None
    for statement in statements_in(loop.body):
        if is_exit(statement) or (isinstance(statement, Assign) and has_counter(statement.target)):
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
