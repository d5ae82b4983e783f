"""Where a kernel's text lets the order of its invocations, or the data, decide what it gives."""

from collections.abc import Hashable, Iterator

from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.builtins import RELAXATIONS
from gpureport.wgsl.semantics.tree import Constant, Field, Handle, Index, Operation, Term, Variable
from gpureport.wgsl.types import scalar_of


def first_come(kernel: Kernel) -> Iterator[Hashable]:
    """The calls and the variables whose values depend on which invocation got to an atomic first."""
    calls = [term for term in kernel.terms if isinstance(term, Operation) and term.name.startswith("atomic")]
    if not calls:
        return
    yield from (call for call in calls if call.operands[1:] and call not in kernel.discarded)
    by_pointer = {call.operands[0]: call for call in calls}
    for variable in kernel.variables:
        own = [by_pointer[each.reference] for each in kernel.accesses(variable) if each.is_atomic]
        names = {call.name for call in own}
        is_relaxed = variable.space == "storage" and "atomicLoad" in names and not names.isdisjoint(RELAXATIONS)
        sums_floats = any(getattr(scalar_of(call.type), "name", "") == "f32" for call in own)
        if is_relaxed or sums_floats or "atomicExchange" in names:
            yield variable


def only_stored(kernel: Kernel) -> Iterator[Variable]:
    """The resources whose atomics are stored to, and never loaded or updated."""
    for variable in kernel.resources:
        if {each.action for each in kernel.accesses(variable) if each.is_atomic} == {"write"}:
            yield variable


def blindly_stored(kernel: Kernel) -> Iterator[Variable]:
    """Atomics that are stored to whatever they hold. A store that follows from a load loses an update."""
    if not kernel.calls("atomicStore"):
        return
    by_pointer = {call.operands[0]: call for call in kernel.calls("atomicLoad")}
    for variable in kernel.variables:
        own = [each for each in kernel.accesses(variable) if each.is_atomic]
        loads = [by_pointer[each.reference] for each in own if each.reference in by_pointer]
        if {each.action for each in own} - {"read"} == {"write"} and variable not in kernel.influence.of(loads):
            yield variable


def is_param(kernel: Kernel, variable: Variable) -> bool:
    """What all invocations read from one place is a size or an offset, and not data."""
    is_fixed = (each.action == "read" and _has_fixed_place(each.reference) for each in kernel.accesses(variable))
    return not isinstance(variable, Handle) and all(is_fixed)


def _has_fixed_place(reference: Term) -> bool:
    route = route_to(reference)
    is_plain = isinstance(route.holder, Variable) and all(isinstance(step, Field | Index) for step in route.steps)
    return is_plain and all(isinstance(index, Constant) for index in route.indexes)
