"""Which bytes a case's commands leave open to atomics or to data, for checks that have no formula for them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from gpureport.engines.interface import Clear, Command, Copy, Dispatch, Window
from gpureport.wgsl.analysis.influence import Where
from gpureport.wgsl.analysis.loops import exit_conditions
from gpureport.wgsl.analysis.nondeterminism import first_come, is_param
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable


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


def decides_length_of(commands: Sequence[Command], buffers: Collection[str]) -> bool:
    """Whether what the buffers hold at first may have a say in how long the commands run, by a loop or by counts."""
    windows = set(map(Window, buffers))
    for command in commands:
        if not isinstance(command, Dispatch):
            windows |= _carried(command, windows)
            continue
        kernel = command.kernel
        reached = kernel.influence.of(each for each in kernel.resources if _meets(command.window(each), windows))
        if isinstance(command.groups, Window) and _meets(command.groups, windows):
            return True
        if not all(reached.isdisjoint(exit_conditions(loop)) for loop in kernel.loops):
            return True
        windows |= {command.window(each) for each in kernel.resources if each in reached}
    return False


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
        given = [each for each in given if command.buffers[each.name] not in stated or not is_param(kernel, each)]
        reached = kernel.influence.of([*first_come(kernel), *given])
        stores = (each for each in kernel.accesses(*kernel.resources) if each.writes and is_verified)
        windows |= {command.window(each.variable) for each in stores if each.statement in reached}
        windows |= {command.window(each) for each in kernel.resources if Where(each) in reached}
        if isinstance(command.groups, Window) and not settled.get(command.groups.buffer):
            windows |= set(map(command.window, _written(kernel)))
        reads_data = any(access.reads for access in kernel.accesses(*given))
        for buffer in (command.buffers[each.name] for each in _written(kernel)):
            settled[buffer] = settled.get(buffer, True) and not reads_data
    return frozenset(windows)


def _meets(window: Window, others: Collection[Window]) -> bool:
    return any(map(window.overlaps, others))


def _carried(command: Copy | Clear, windows: Collection[Window]) -> set[Window]:
    return {command.target} if isinstance(command, Copy) and _meets(command.source, windows) else set()


def _written(kernel: Kernel) -> set[Variable]:
    return {access.variable for access in kernel.accesses(*kernel.resources) if access.writes}
