"""Records accesses to shared memory, and finds the pairs that nothing orders.

Two accesses by one workgroup are ordered if it has passed a barrier for that memory between them. So each access is
noted with its workgroup's count of such barriers, and the pairs are those with one position and one count.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.checkers.hazards import Checker
from gpureport.engines.simulator.checkers.naming import calls_of
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.memory import Address, Footprint, Mask, scalar_runs
from gpureport.wgsl.semantics.tree import Call, Operation, Term, Variable
from gpureport.wgsl.values import Lanes, Value, arrays_of, bits_of

BARRIER_FOR = {"workgroup": "workgroupBarrier", "storage": "storageBarrier", "handle": "textureBarrier"}
_SUBGROUP_BARRIER = "subgroupBarrier"
_ROWS_PER_STEP = 32
_ROWS_AT_ONCE = 1 << 18
_MAX_ROWS = 24 << 20  # that wait to be compared. A write counts as several, since all are compared at once.
_WRITE_WEIGHT = 6
MOST_WRITES = _MAX_ROWS // _WRITE_WEIGHT
# The columns of a table that has a row for each scalar that each lane accessed.
EVENT, LANE, POSITION, BITS, OLD_BITS, INVOCATION, BARRIERS, SUBGROUP, SUBGROUP_BARRIERS = range(9)


class Event(NamedTuple):
    """One load or store, by all the lanes that were active."""

    site: Term
    variable: Variable
    ordinal: int  # among those of its site, by which a second run finds it
    moment: float
    calls: tuple[Call, ...]
    part: Slice
    active: Mask
    start: Lanes
    footprint: Footprint
    barriers: dict[str, Lanes]  # how many of each sort each workgroup had passed
    new: Value = None  # for a write
    old: Value = None


class Pairs(Struct, frozen=True):
    """Rows of accesses, each with a write that nothing orders against it."""

    variable: Variable
    events: Sequence[Event]
    rows: Lanes
    writes: Lanes
    all_writes: Lanes
    # Where the accesses are writes too: the least and the greatest bits that the position may be left with.
    extremes: Lanes | None = None


class AccessLog(Checker):
    writes_replace = True  # all that was there, so that only each writer's last one to a position can stay

    def __init__(self) -> None:
        super().__init__()
        self._events: dict[Variable, list[Event]] = defaultdict(list)
        self._since_barrier: dict[Variable, list[Event]] = defaultdict(list)
        self._waiting_rows: Counter[Variable] = Counter()

    def found(self, pairs: Pairs) -> None:
        raise NotImplementedError

    def started(self, part: Slice) -> None:
        self._settle("workgroup")
        kernel = part.dispatch.kernel
        shared = (variable for variable in kernel.variables if variable.space in BARRIER_FOR)
        self.watched = {access.variable for access in kernel.accesses(*shared) if access.writes}
        # Variables that share bytes are logged as one, under the first of them.
        self._logged_as: dict[Variable, Variable] = {}
        for variable in (each for each in kernel.buffers if each.writable and part.dispatch.aliases_of(each)):
            buffer = part.dispatch.buffers[variable.name]
            self._logged_as[variable] = next(v for v in kernel.buffers if part.dispatch.buffers[v.name] == buffer)
        self.watched |= self._logged_as.keys()
        self._has_subgroup_barriers = bool(kernel.calls(_SUBGROUP_BARRIER))
        self._barriers = dict.fromkeys(
            [*BARRIER_FOR.values(), _SUBGROUP_BARRIER], np.zeros(part.grid.workgroup_count, np.int64)
        )

    def ended(self) -> None:
        for space in BARRIER_FOR:
            self._settle(space)

    def synchronised(self, thread: Thread, barrier: Operation) -> None:
        if (name := barrier_name(barrier)) not in self._barriers:
            return
        passing = thread.part.grid.workgroups_of(thread.active.flags)
        self._barriers = self._barriers | {name: self._barriers[name] + passing}
        if name == "workgroupBarrier" and passing.all() and not thread.part.is_divided:
            for variable in [variable for variable in self._since_barrier if variable.space == "workgroup"]:
                window = self._since_barrier.pop(variable)
                if any(event.new is not None for event in window):
                    self._events[variable] += window
                else:
                    self._waiting_rows[variable] -= sum(map(_row_count, window))
            if self._waiting_rows.total() > _ROWS_AT_ONCE:
                self._settle("workgroup")

    def record(
        self,
        thread: Thread,
        site: Term,
        ordinal: int,
        address: Address,
        footprint: Footprint,
        new: Value = None,
        old: Value = None,
    ) -> None:
        if not (active := address.within_range(thread.active)):
            return
        part, start = thread.part, active.pick(address.start)
        moment, calls, variable = part.budget.steps, calls_of(thread), address.variable
        event = Event(site, variable, ordinal, moment, calls, part, active, start, footprint, self._barriers, new, old)
        variable = self._logged_as.get(variable, variable)
        self._since_barrier[variable].append(event)
        self._waiting_rows[variable] += _row_count(event)
        if self._waiting_rows.total() > _MAX_ROWS:
            raise OverBudgetError(f"it makes too many accesses to '{address.variable.name}' to compare them all")

    def _settle(self, space: str) -> None:
        for variable in [variable for variable in self._waiting_rows if variable.space == space]:
            events = self._events.pop(variable, []) + self._since_barrier.pop(variable, [])
            rows = self._waiting_rows.pop(variable)
            if any(event.new is not None for event in events):
                events[0].part.budget.steps += rows / _ROWS_PER_STEP
                self._compare(variable, events)

    def _compare(self, variable: Variable, events: list[Event]) -> None:
        numbered = list(enumerate(events))
        writes = np.concatenate([self._table(variable, *each) for each in numbered if each[1].new is not None], axis=1)
        levels = [
            _Level(writes, *columns, events[0].part.grid.invocations) for columns in self._levels(variable, events)
        ]
        for level in levels:
            rows, partners, extremes = level.among_writes(self.writes_replace)
            if len(rows):
                self.found(Pairs(variable, events, writes[:, rows], writes[:, partners], writes, extremes))
        # A write that changes nothing cannot change what a read gives, so those that do are tried first.
        is_change = writes[BITS] != writes[OLD_BITS]
        changes = [] if is_change.all() or not is_change.any() else [level.within(is_change) for level in levels]
        for reads in self._read_tables(variable, numbered):
            for level in (*changes, *levels):
                rows, partners = level.against(reads)
                if len(rows):
                    self.found(Pairs(variable, events, reads[:, rows], level.writes[:, partners], writes))
                    reads = np.delete(reads, rows, axis=1)

    def _levels(self, variable: Variable, events: list[Event]) -> Iterator[tuple[int | None, int | None]]:
        """Who must differ (None for the workgroup), and the count that must agree, for two accesses to be a pair."""
        if variable.space != "workgroup" and (
            self._has_subgroup_barriers or any(e.barriers[BARRIER_FOR[variable.space]].any() for e in events)
        ):
            yield None, None
        if self._has_subgroup_barriers:
            yield SUBGROUP, BARRIERS
        yield INVOCATION, SUBGROUP_BARRIERS if self._has_subgroup_barriers else BARRIERS

    def _read_tables(self, variable: Variable, numbered: list[tuple[int, Event]]) -> Iterator[Lanes]:
        tables, count = [], 0
        for number, event in numbered:
            if event.new is None:
                tables.append(self._table(variable, number, event))
                if (count := count + tables[-1].shape[1]) > _ROWS_AT_ONCE:
                    yield np.concatenate(tables, axis=1)
                    tables, count = [], 0
        if tables:
            yield np.concatenate(tables, axis=1)

    def _table(self, variable: Variable, number: int, event: Event) -> Lanes:
        grid, lanes, tables = event.part.grid, event.active.lanes, []
        workgroups = grid.workgroup[lanes]
        for index, run in enumerate(scalar_runs(event.footprint)):
            positions = run.positions(event.start) << run.shift
            columns = (SUBGROUP_BARRIERS if self._has_subgroup_barriers else BARRIERS) + 1
            table = np.zeros((columns, *positions.shape[:-1], len(lanes)), np.int64)
            table[EVENT], table[LANE], table[POSITION], table[INVOCATION] = (
                number,
                lanes,
                positions,
                grid.invocation[lanes],
            )
            table[BARRIERS] = event.barriers[BARRIER_FOR[variable.space]][workgroups]
            if event.new is not None:
                table[BITS] = bits_of(event.active.pick(arrays_of(event.new)[index]))
                table[OLD_BITS] = bits_of(arrays_of(event.old)[index])
            if self._has_subgroup_barriers:
                table[SUBGROUP] = (
                    table[INVOCATION] // grid.invocations * grid.subgroups + grid.subgroup[lanes] % grid.subgroups
                )
                table[SUBGROUP_BARRIERS] = table[BARRIERS] + event.barriers[_SUBGROUP_BARRIER][workgroups]
            tables.append(table.reshape(columns, -1))
        return tables[0] if len(tables) == 1 else np.concatenate(tables, axis=1)


def barrier_name(barrier: Operation) -> str:
    return "workgroupBarrier" if barrier.name == "workgroupUniformLoad" else barrier.name


def _row_count(event: Event) -> int:
    scalars = sum([1 if run.offsets is None else run.offsets.size for run in scalar_runs(event.footprint)])
    return scalars * event.active.count * (1 if event.new is None else _WRITE_WEIGHT)


class _Level:
    """Writes, sorted by position and count, then by who made them, then by time."""

    def __init__(self, writes: Lanes, agent: int | None, count: int | None, invocations: int) -> None:
        self.writes, self._agent, self._count, self._invocations = writes, agent, count, invocations
        keys, agents = self._keys(writes), self._agents(writes)
        self._order = np.lexsort((agents, keys))
        keys, self._sorted_agents = keys[self._order], agents[self._order]
        self._is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
        self._is_agents_last = np.append(self._is_first[1:] | (np.diff(self._sorted_agents) != 0), True)
        self._firsts = np.flatnonzero(self._is_first)
        self._lasts = np.append(self._firsts[1:], len(keys)) - 1
        self._group_keys = keys[self._firsts]

    def within(self, flags: Lanes) -> "_Level":
        return _Level(self.writes[:, flags], self._agent, self._count, self._invocations)

    def _keys(self, table: Lanes) -> Lanes:
        return np.asarray(table[POSITION] if self._count is None else table[POSITION] + (table[self._count] << 36))

    def _agents(self, table: Lanes) -> Lanes:
        return np.asarray(table[INVOCATION] // self._invocations if self._agent is None else table[self._agent])

    def _partners(self, groups: Lanes, agents: Lanes) -> tuple[Lanes, Lanes]:
        """For each, the place in the order of a write of that group by someone else, and whether there is one."""
        firsts = self._firsts[groups]
        chosen = np.where(self._sorted_agents[firsts] != agents, firsts, self._lasts[groups])
        return chosen, self._sorted_agents[chosen] != agents

    def against(self, reads: Lanes) -> tuple[Lanes, Lanes]:
        """A read is paired with another's write, and with that one's last to the position too."""
        keys = self._keys(reads)
        groups = np.minimum(np.searchsorted(self._group_keys, keys), len(self._group_keys) - 1)
        partners, is_other = self._partners(groups, self._agents(reads))
        rows = np.flatnonzero(is_other & (self._group_keys[groups] == keys))
        partners, ends = partners[rows], np.flatnonzero(self._is_agents_last)
        lasts = ends[np.searchsorted(ends, partners)]
        is_later = lasts != partners
        return np.append(rows, rows[is_later]), self._order[np.append(partners, lasts[is_later])]

    def among_writes(self, only_last: bool) -> tuple[Lanes, Lanes, Lanes]:
        agents, groups = self._sorted_agents, np.cumsum(self._is_first) - 1
        is_kept = self._is_agents_last
        if not only_last:
            is_kept = is_kept | np.append(np.diff(self.writes[BITS, self._order]) != 0, True)
        places = np.flatnonzero(is_kept & (agents[self._firsts] != agents[self._lasts])[groups])
        rows, groups = self._order[places], groups[places]
        if not len(rows):
            return rows, rows, rows
        by_bits = np.lexsort((self.writes[BITS, rows], groups))
        least = rows[by_bits[np.searchsorted(groups, groups)]]
        greatest = rows[by_bits[np.searchsorted(groups, groups, side="right") - 1]]
        # Where the values differ, the partner is one that wrote another.
        bits = self.writes[BITS]
        partners = np.where(bits[least] != bits[rows], least, greatest)
        partners = np.where(
            bits[least] != bits[greatest], partners, self._order[self._partners(groups, agents[places])[0]]
        )
        is_other = self._agents(self.writes)[partners] != agents[places]
        return rows[is_other], partners[is_other], np.stack([bits[least], bits[greatest]])[:, is_other]
