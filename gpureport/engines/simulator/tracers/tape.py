"""A whole run as a graph of its values, and the part of it that leads to chosen bytes: a slice."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Clear, Copy, Window
from gpureport.engines.simulator.halts import OverBudget, OverBudgetError
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.matrices import marks_on_inputs
from gpureport.engines.simulator.memory import Mask, Memory, footprint_of, scalar_runs
from gpureport.engines.simulator.subgroups import is_subgroup_operation
from gpureport.engines.simulator.tracers.steps import Access, Step, Steps
from gpureport.engines.simulator.watching import by_lane
from gpureport.numerics.dtypes import Array
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.values import Lanes, Value

UNIT_BYTES = 2  # of the smallest scalar
MARKS = np.uint32  # a bit for each of the things whose slices are taken together
_MOST_LANE_VALUES = 8_000_000  # some 100 MB


class Node(Struct, eq=False):
    """One evaluation of a term, or one step, in all of the lanes that made it together."""

    part: Slice
    active: Mask
    sources: Sequence["Node | None"]
    term: tree.Term | None = None
    operation: str = ""
    operands: Sequence[Value] = ()
    value: Value = None
    loads: Sequence[Access] = ()
    step: Step | None = None


class _Transfer(Struct):
    command: Copy | Clear
    buffers: Mapping[str, Memory]


@lru_cache(64)
def _guards_of(kernel: Kernel) -> dict[tree.Statement, list[tree.Term]]:
    """The tests that decide whether a statement runs: those of its block, and those of the ways out before it."""
    guards: dict[tree.Statement, list[tree.Term]] = {}
    blocks: list[tuple[tree.Block, list[tree.Term]]] = [(function.body, []) for function in kernel.functions]
    for block, tests in blocks:
        for statement in block:
            guards[statement] = tests
            inner = tree.blocks_of(statement)
            blocks += [(each, tree.terms_of(statement) or tests) for each in inner]
            within = list(tree.statements_in((statement,)))
            exits = ("return",) if isinstance(statement, tree.Loop) else ("return", "break", "continue")
            if any(isinstance(each, tree.Jump) and each.keyword in exits for each in within):
                tests = [*tests[-3:], *(x for each in within if isinstance(each, tree.If) for x in tree.terms_of(each))]
    return guards


class Tape(Steps):
    """For one set of buffers. Raises OverBudgetError where the run is too long to keep."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Node | _Transfer] = []
        self._nodes: dict[object, Node | None] = {}  # the latest of each term, and the step of each `let` and test
        self._returns: defaultdict[tree.Function, list[Node]] = defaultdict(list)
        self._fresh_loads: list[Access] = []
        self._computed: Node | None = None
        self._size = 0

    def started(self, part: Slice) -> None:
        super().started(part)
        kernel = part.dispatch.kernel
        self._guards, self._nodes = _guards_of(kernel), {}
        self._updated = {each.target for each in kernel.statements if isinstance(each, tree.Assign) and each.operation}

    def transferred(self, command: Copy | Clear, buffers: Mapping[str, Memory]) -> None:
        self.entries.append(_Transfer(command, buffers))

    def _add(self, node: Node) -> Node:
        self._size += node.part.grid.lane_count
        if self._size > _MOST_LANE_VALUES:
            raise OverBudgetError(OverBudget("run", round(node.part.budget.steps)))
        self.entries.append(node)
        return node

    def note_load(self, thread: Thread, reference: tree.Term, access: Access) -> None:
        super().note_load(thread, reference, access)
        if reference in self._updated:  # as `x` is in `x += y`, with no term for that load
            self._nodes["old", reference] = self._add(Node(thread.part, thread.active, (), reference, loads=[access]))
        else:
            self._fresh_loads.append(access)

    def computed(self, thread: Thread, term: tree.Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        self._computed = Node(thread.part, thread.active, (), term, name, operands, value)
        return value

    def evaluated(self, thread: Thread, term: tree.Term, value: Value) -> Value:
        nodes = self._nodes
        if isinstance(term, tree.Use):
            nodes[term] = self._named(thread, term.target)
        elif not isinstance(term, tree.Constant):
            node = self._computed or Node(thread.part, thread.active, (), term)
            if isinstance(term, tree.Call):
                node.sources = self._returns.pop(term.function, ())
            else:
                for tile in (each for each in term.operands if isinstance(each, tree.Tile)):  # which is never evaluated
                    places = [nodes.get(each) for each in tile.operands]
                    nodes[tile] = self._add(Node(thread.part, thread.active, places, tile))
                node.sources = [nodes.get(operand) for operand in term.operands]
            node.value, node.loads, self._fresh_loads, self._computed = value, self._fresh_loads, [], None
            nodes[term] = self._add(node)
        return super().evaluated(thread, term, value)

    def _named(self, thread: Thread, target: tree.Variable | tree.Named) -> Node | None:
        call = thread.frames[-1].call if thread.frames else None
        if call and isinstance(target, tree.Named) and target in call.function.parameters:
            return self._nodes.get(call.operands[call.function.parameters.index(target)])
        return self._nodes.get(target)

    def took(self, thread: Thread, step: Step) -> None:
        statement, nodes = step.statement, self._nodes
        sources = [nodes.get(term) for term in ([step.test] if step.test else tree.terms_of(statement))]
        if isinstance(statement, tree.Assign) and statement.operation and self._computed:
            self._computed.sources = [nodes.get(("old", statement.target)), sources.pop()]
            sources.append(self._add(self._computed))
        for each in (statement, *(self.layout.callers[frame.call] for frame in thread.frames)):
            sources += [nodes.get(("test", test)) for test in self._guards[each]]
        node = self._add(Node(thread.part, thread.active, sources, step.test, loads=self._fresh_loads, step=step))
        self._fresh_loads, self._computed = [], None
        if step.test:
            nodes["test", step.test] = node
        elif isinstance(statement, tree.Declare) and isinstance(statement.target, tree.Named):
            nodes[statement.target] = node
        elif isinstance(statement, tree.Jump) and statement.value:
            self._returns[thread.frames[-1].call.function].append(node)


class Slices(Struct):
    """Which of the marks each lane of a node, and each unit of a buffer's first contents, has a say in."""

    nodes: dict[Node, Lanes]  # from the last to the first
    buffers: dict[str, Array]


def slices_of(tape: Tape, marks: Mapping[str, Array]) -> Slices:
    """`marks` has an entry for each unit of a buffer as the run left it. One pass backwards serves every bit."""
    buffers: dict[str, Array] = {}

    @cache
    def wanted_in(memory: Memory, is_buffer: bool) -> Array:
        wanted = np.zeros(memory.rows.size // UNIT_BYTES, MARKS)
        if is_buffer:
            buffers[memory.name] = wanted
        if is_buffer and memory.name in marks:
            wanted[: len(marks[memory.name])] = marks[memory.name]
        return wanted

    def wanted_at(access: Access) -> Array:
        address = access.address
        return wanted_in(address.memory, address.variable.space not in ("function", "private", "workgroup"))

    waiting: dict[Node, Lanes] = {}
    found: dict[Node, Lanes] = {}
    for node in reversed(tape.entries):
        if isinstance(node, _Transfer):
            _undo(node.command, {name: wanted_in(each, True) for name, each in node.buffers.items()})
            continue
        needed = waiting.pop(node, None)
        for store in reversed(node.step.stores) if node.step else ():
            if store.lanes and (wanted := wanted_at(store))[units := units_of(store)].any():
                needed = np.zeros(node.part.grid.lane_count, MARKS) if needed is None else needed.copy()
                needed[store.lanes.lanes] |= np.bitwise_or.reduce(wanted[units], axis=0)
                if not store.keeps_old:
                    wanted[units] = 0
        if needed is None or not (needed := needed * node.active.flags).any():
            continue
        found[node] = needed
        shares = list(_shares(node, needed))
        of_loads = shares[0][1] if _is_on_matrices(node) else needed
        for load in node.loads:
            if load.lanes:
                np.bitwise_or.at(wanted_at(load), units_of(load), of_loads[load.lanes.lanes])
        for source, share in shares:
            if source:
                waiting[source] = waiting[source] | share if source in waiting else share
    return Slices(found, {**marks, **buffers})


def units_of(access: Access) -> Array:
    """Of its memory: a row for each scalar, and a column for each lane that takes part."""
    assert access.lanes
    start = access.lanes.spread(access.address.start)
    runs = scalar_runs(footprint_of(access.type))
    is_packed = access.address.variable.space in ("storage", "uniform", "handle")  # a word may hold smaller elements
    firsts = [
        (run.positions(start) << run.shift).reshape(-1, len(start)) + byte
        for run in runs
        for byte in range(0, run.dtype.itemsize if is_packed else 1, UNIT_BYTES)
    ]
    return np.asarray(np.minimum(np.concatenate(firsts), access.address.memory.rows.size - 1) // UNIT_BYTES)


def _is_on_matrices(node: Node) -> bool:
    return not node.step and isinstance(node.term, tree.Operation) and node.term.name in matrices.OPERATIONS


def _shares(node: Node, needed: Lanes) -> Iterator[tuple[Node | None, Lanes]]:
    if _is_on_matrices(node):
        assert isinstance(node.term, tree.Operation)
        yield from zip(node.sources, marks_on_inputs(node.part.grid, node.term, needed), strict=True)
        return
    if node.operation == "select":
        chosen = node.operands[2]
        yield from zip(node.sources, (needed * by_lane(~chosen), needed * by_lane(chosen), needed), strict=True)
        return
    if is_subgroup_operation(node.operation):
        subgroups = np.zeros(node.part.grid.subgroup.max() + 1, MARKS)
        np.bitwise_or.at(subgroups, node.part.grid.subgroup, needed)
        needed = subgroups[node.part.grid.subgroup] * node.active.flags
    yield from ((source, needed) for source in node.sources)


def units_in(window: Window, units: Array) -> Array:
    return units[window.offset // UNIT_BYTES :][: None if window.size is None else window.size // UNIT_BYTES]


def _undo(command: Copy | Clear, wanted: Mapping[str, Array]) -> None:
    target = units_in(command.target, wanted[command.target.buffer])
    moved, target[:] = target.copy(), 0
    if isinstance(command, Copy):
        source = units_in(command.source, wanted[command.source.buffer])
        if bool(command.source.texels) == bool(command.target.texels):
            source[: len(moved)] |= moved[: len(source)]
        else:  # texels change their size on the way
            source |= np.bitwise_or.reduce(moved)
