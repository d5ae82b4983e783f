"""A run as its statements, each with its value, its loads and its stores."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.accessing import update_in_order, updated_value
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.memory import Address, Mask, footprint_of, gather
from gpureport.engines.simulator.watching import at_lane, element_name
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.semantics.builtins import COMPARE_EXCHANGE
from gpureport.wgsl.types import DataType
from gpureport.wgsl.values import Lanes, Value, each_array, zero

Round = tuple[tree.Loop, int, int]  # which entry into a loop, and which of its passes
_REPLACING = ("atomicStore", "atomicExchange")


class Access(Struct, frozen=True):
    address: Address
    type: DataType
    lanes: Mask | None  # that take part, and are in range
    value: Value  # that was loaded, or that is there afterwards
    keeps_old: bool = False  # an atomic update, whose result depends on what was there

    @property
    def is_shared(self) -> bool:
        return self.address.variable.space not in ("function", "private")


class Step(Struct, eq=False):
    """A statement, or the test of a choice or a loop, as some lanes ran it together."""

    statement: tree.Statement
    test: tree.Term | None
    part: Slice
    active: Mask
    rounds: tuple[Round, ...]  # the outermost first, with those of its callers
    depth: int  # of calls
    value: Value
    loads: list[Access]
    stores: list[Access]


class Sight(Struct, frozen=True):
    """An access by one lane."""

    element: str
    value: Value
    is_in_range: bool


class Moment(Struct, frozen=True):
    """A step of one lane. Its values have no axis for the lanes."""

    statement: tree.Statement
    test: tree.Term | None
    rounds: tuple[Round, ...]
    depth: int
    value: Value
    loads: list[Sight]
    stores: list[Sight]


def moment_of(step: Step, lane: int) -> Moment:
    def own(value: Value) -> Value:
        is_data = isinstance(value, tuple | np.ndarray)
        return each_array(lambda array: np.array(at_lane(array, lane)), value) if is_data else None

    def sights(accesses: list[Access]) -> list[Sight]:
        seen = []
        for access in (each for each in accesses if each.is_shared):
            variable, strays = access.address.variable, access.address.strays
            if stray := next((each for each in strays if at_lane(each.flags, lane)), None):
                seen.append(Sight(f"{variable.name} at {at_lane(stray.index, lane)}", None, False))
            elif access.lanes and access.lanes.flags[lane]:
                name = element_name(step.part, variable, int(at_lane(access.address.start, lane)), access.type)
                seen.append(Sight(name, own(access.value), True))
        return seen

    loads, stores = sights(step.loads), sights(step.stores)
    return Moment(step.statement, step.test, step.rounds, step.depth, own(step.value), loads, stores)


class Layout(Struct):
    """Where each statement of a kernel stands."""

    loops: dict[tree.Statement, tuple[tree.Loop, ...]]  # around it in its own function, and itself if it is one
    tests: dict[tree.Term, tree.Statement]
    callers: dict[tree.Call, tree.Statement]


@lru_cache(64)
def layout_of(kernel: Kernel) -> Layout:
    layout = Layout({}, {}, {})
    for statement in kernel.statements:  # each comes before those within it
        around = layout.loops.setdefault(statement, ())
        if isinstance(statement, tree.Loop):
            around = layout.loops[statement] = (*around, statement)
        layout.loops |= {inner: around for block in tree.blocks_of(statement) for inner in block}
        if isinstance(statement, tree.If | tree.Switch | tree.Loop):
            layout.tests |= dict.fromkeys(tree.terms_of(statement), statement)
        terms = tree.terms_within(*tree.terms_of(statement))
        layout.callers |= {term: statement for term in terms if isinstance(term, tree.Call)}
    return layout


class Steps(Watcher):
    """Gathers the events of each statement, and gives them to `took`."""

    watches_terms = True

    def __init__(self) -> None:
        self._rounds: dict[tree.Loop, Round] = {}
        self._entries = 0
        # By the depth of calls, since a statement's own accesses may lie on both sides of one.
        self._loads: defaultdict[int, list[Access]] = defaultdict(list)
        self._stores: defaultdict[int, list[Access]] = defaultdict(list)
        self._latest: Value = None

    def took(self, thread: Thread, step: Step) -> None:
        raise NotImplementedError

    def started(self, part: Slice) -> None:
        self.layout = layout_of(part.dispatch.kernel)

    def loaded(self, thread: Thread, reference: tree.Term, address: Address, value: Value) -> Value:
        self.note_load(thread, reference, _access(thread, reference, address, value))
        return value

    def note_load(self, thread: Thread, reference: tree.Term, access: Access) -> None:
        self._loads[len(thread.frames)].append(access)

    def storing(self, thread: Thread, reference: tree.Term, address: Address, value: Value) -> Value:
        self._stores[len(thread.frames)].append(_access(thread, reference, address, value))
        self._latest = value
        return value

    def updating(self, thread: Thread, call: tree.Operation, address: Address, operands: Sequence[Lanes]) -> None:
        self._operands = operands
        self._before = gather(address.memory, footprint_of(tree.stored_type(call.operands[0])), address.start)

    def updated(self, thread: Thread, call: tree.Operation, address: Address, found: Lanes) -> Lanes:
        reference, lanes, old = call.operands[0], address.within_range(thread.active), found
        is_swap = call.name == COMPARE_EXCHANGE
        if lanes and self._operands and not is_swap and call in thread.part.dispatch.kernel.discarded:
            old = _found_in_turn(call.name, address, lanes, self._before, self._operands[0])
        if call.name != "atomicStore":
            self.note_load(thread, reference, _access(thread, reference, address, old))
        if self._operands:
            new = self._operands[1] if is_swap else updated_value(call.name, old, self._operands[0])
            lanes = lanes and lanes.where(old == self._operands[0]) if is_swap else lanes
            store = Access(address, tree.stored_type(reference), lanes, new, call.name not in _REPLACING)
            self._stores[len(thread.frames)].append(store)
        return found

    def evaluated(self, thread: Thread, term: tree.Term, value: Value) -> Value:
        self._latest = value
        if statement := self.layout.tests.get(term):
            self._step(thread, statement, term, value)
        return value

    def executed(self, thread: Thread, statement: tree.Statement) -> None:
        match statement:
            case tree.Loop():
                self._entries += 1
                self._rounds[statement] = statement, self._entries, 0
            case tree.Declare(value=None, target=tree.Variable() as variable):
                zeros = zero(variable.type)
                cleared = Access(thread.part.address_of(variable), variable.type, thread.active, zeros)
                self._stores[len(thread.frames)].append(cleared)
                self._step(thread, statement, None, zeros)
            case tree.Evaluate() | tree.Jump(value=None):
                self._step(thread, statement, None, None)
            case tree.Declare() | tree.Assign() | tree.Jump():
                self._step(thread, statement, None, self._latest)

    def looped(self, thread: Thread, loop: tree.Loop) -> None:
        _, entry, passes = self._rounds[loop]
        self._rounds[loop] = loop, entry, passes + 1

    def _step(self, thread: Thread, statement: tree.Statement, test: tree.Term | None, value: Value) -> None:
        layout, depth = self.layout, len(thread.frames)
        path = [*(layout.callers[frame.call] for frame in thread.frames), statement]
        rounds = tuple([self._rounds[loop] for each in path for loop in layout.loops[each]])
        loads, stores = self._loads.pop(depth, []), self._stores.pop(depth, [])
        self.took(thread, Step(statement, test, thread.part, thread.active, rounds, depth, value, loads, stores))


def _access(thread: Thread, reference: tree.Term, address: Address, value: Value) -> Access:
    return Access(address, tree.stored_type(reference), address.within_range(thread.active), value)


def _found_in_turn(name: str, address: Address, lanes: Mask, before: Lanes, operand: Lanes) -> Lanes:
    """What each lane of an atomic operation found, which the simulator does not work out where nothing uses it."""
    _, firsts, places = np.unique(lanes.spread(address.start), return_index=True, return_inverse=True)
    found = np.zeros(len(lanes.flags), before.dtype)
    found[lanes.lanes] = update_in_order(name, lanes.spread(before)[firsts], places, lanes.spread(operand))
    return found


class Journal(Steps):
    """All that one invocation of one dispatch does."""

    def __init__(self, dispatch: int, workgroup: int, local_index: int) -> None:
        super().__init__()
        self._dispatches_before, self._workgroup, self._local_index = dispatch, workgroup, local_index
        self._lane: int | None = None
        self.moments: list[Moment] = []

    def started(self, part: Slice) -> None:
        super().started(part)
        grid = part.grid
        lanes = np.flatnonzero((grid.workgroup_index == self._workgroup) & (grid.local_index == self._local_index))
        self._lane = int(lanes[0]) if len(lanes) and self._dispatches_before == 0 else None

    def ended(self) -> None:
        self._dispatches_before -= 1

    def took(self, thread: Thread, step: Step) -> None:
        if self._lane is not None and step.active.flags[self._lane]:
            self.moments.append(moment_of(step, self._lane))
