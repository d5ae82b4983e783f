"""What a kernel's text leaves open about its outputs, for checks that have no formula for them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence

from gpureport.engines.interface import Clear, Command, Copy, Dispatch, Window
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.influence import Where
from gpureport.wgsl.semantics.memory_functions import RELAXATIONS
from gpureport.wgsl.semantics.tree import (
    Alias,
    Constant,
    Field,
    Handle,
    Index,
    Operation,
    Term,
    Use,
    Variable,
)
from gpureport.wgsl.types import scalar_of


def ordered_by_atomics(commands: Sequence[Command], may_any_store_win: bool) -> frozenset[Window]:
    """The bytes whose contents may depend on which invocation got to an atomic first."""
    return influenced_by(
        commands, lambda each: [*_first_come(each.kernel), *(_only_stored(each.kernel) if may_any_store_win else ())]
    )


def decided_by_last_store(commands: Sequence[Command]) -> frozenset[Window]:
    """The bytes whose contents may depend on which of several `atomicStore`s came last."""
    return influenced_by(commands, lambda each: _blindly_stored(each.kernel))


def influenced_by(
    commands: Sequence[Command], sources_in: Callable[[Dispatch], Iterable[Hashable]]
) -> frozenset[Window]:
    """The bytes that some terms or variables of the dispatches may have a say in, through any later command."""
    windows: set[Window] = set()
    for command in commands:
        if not isinstance(command, Dispatch):
            windows |= _carried(command, windows)
            continue
        kernel = command.kernel
        sources = [*sources_in(command), *(each for each in kernel.resources if _meets(command.window(each), windows))]
        reached = kernel.influence.of(sources) if sources else set()
        if isinstance(command.groups, Window) and _meets(command.groups, windows):
            reached = {*reached, *_written(kernel)}
        windows |= {command.window(each) for each in kernel.resources if each in reached}
    return frozenset(windows)


def scattered_into(
    commands: Sequence[Command], data: Collection[str], stated: Collection[str], is_verified: bool
) -> frozenset[Window]:
    """The bytes in which `data`, or an atomic, chooses the elements that are written.

    The config works out those of `data` that are `stated`. Where `verify` looks on, data may also call a store off.
    """
    windows: set[Window] = set()
    settled: dict[str, bool] = {}  # whether the shapes alone decide what was written to a buffer
    for command in commands:
        if not isinstance(command, Dispatch):
            windows |= _carried(command, windows)
            settled[command.target.buffer] = False
            continue
        kernel = command.kernel
        given = [each for each in kernel.resources if command.buffers[each.name] in data]
        given = [each for each in given if command.buffers[each.name] not in stated or not _is_param(kernel, each)]
        reached = kernel.influence.of([*_first_come(kernel), *given])
        stores = (each for each in kernel.accesses(*kernel.resources) if each.writes and is_verified)
        windows |= {command.window(each.variable) for each in stores if each.statement in reached}
        windows |= {command.window(each) for each in kernel.resources if Where(each) in reached}
        if isinstance(command.groups, Window) and not settled.get(command.groups.buffer):
            windows |= set(map(command.window, _written(kernel)))
        reads_data = any(access.reads for access in kernel.accesses(*given))
        for buffer in (command.buffers[each.name] for each in _written(kernel)):
            settled[buffer] = settled.get(buffer, True) and not reads_data
    return frozenset(windows)


def _is_param(kernel: Kernel, variable: Variable) -> bool:
    """What all invocations read from one place is a size or an offset."""
    is_fixed = (each.action == "read" and _has_fixed_place(each.reference) for each in kernel.accesses(variable))
    return not isinstance(variable, Handle) and all(is_fixed)


def _has_fixed_place(reference: Term) -> bool:
    while isinstance(reference, Alias | Field | Index):
        if isinstance(reference, Index) and not isinstance(reference.operands[1], Constant):
            return False
        reference = reference.operands[0]
    return isinstance(reference, Use) and isinstance(reference.target, Variable)


def _meets(window: Window, others: Collection[Window]) -> bool:
    return any(map(window.overlaps, others))


def _carried(command: Copy | Clear, windows: Collection[Window]) -> set[Window]:
    return {command.target} if isinstance(command, Copy) and _meets(command.source, windows) else set()


def _written(kernel: Kernel) -> set[Variable]:
    return {access.variable for access in kernel.accesses(*kernel.resources) if access.writes}


def _only_stored(kernel: Kernel) -> Iterator[Variable]:
    for variable in kernel.resources:
        if {each.action for each in kernel.accesses(variable) if each.is_atomic} == {"write"}:
            yield variable


def _blindly_stored(kernel: Kernel) -> Iterator[Variable]:
    """Atomics that are stored to whatever they hold. A store that follows from a load loses an update."""
    by_pointer = {call.operands[0]: call for call in kernel.calls("atomicLoad")}
    for variable in kernel.variables if kernel.calls("atomicStore") else ():
        own = [each for each in kernel.accesses(variable) if each.is_atomic]
        loads = [by_pointer[each.reference] for each in own if each.reference in by_pointer]
        if {each.action for each in own} - {"read"} == {"write"} and variable not in kernel.influence.of(loads):
            yield variable


def _first_come(kernel: Kernel) -> Iterator[Hashable]:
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
