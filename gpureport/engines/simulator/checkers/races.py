"""Plain accesses to workgroup, storage or texture memory that nothing orders against a write."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpureport.engines.simulator.checkers.access_log import (
    BITS,
    EVENT,
    INVOCATION,
    LANE,
    OLD_BITS,
    POSITION,
    AccessLog,
    Pairs,
)
from gpureport.engines.simulator.checkers.hazards import Alternative, Hazard
from gpureport.engines.simulator.checkers.pairs import Side, by_sites, other_orders, sides, unordered
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, footprint_of, gather, scalar_runs
from gpureport.wgsl.semantics.tree import Index, Term, stored_type
from gpureport.wgsl.types import VectorType
from gpureport.wgsl.values import Lanes, Value, bits_of, each_array

_ONE_COMPONENT = " (a write to one component may touch the whole vector)"
_Visit = tuple[Term, bool, int]  # a site, whether it is a read, and which time it is reached


class _Patch(NamedTuple):
    """Other bits that some lanes may read, or leave behind, in one event."""

    visit: _Visit
    lanes: Lanes
    positions: Lanes
    bits: Lanes  # a row for each alternative
    applies: Lanes  # likewise


class _Visits:
    def __init__(self) -> None:
        self._counts: Counter[tuple[Term, bool]] = Counter()

    def next(self, site: Term, is_read: bool) -> int:
        self._counts[site, is_read] += 1
        return self._counts[site, is_read]


class Races(AccessLog):
    def __init__(self) -> None:
        super().__init__()
        self._visits = _Visits()
        self._patches: dict[Hazard, list[_Patch]] = defaultdict(list)
        self._between_workgroups: dict[Hazard, tuple[Side, Side]] = {}  # reads, which may be a wait

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        ordinal = self._visits.next(reference, True)
        if address.variable in self.watched:
            self.record(thread, reference, ordinal, address, footprint_of(stored_type(reference)))
        return value

    def storing(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        ordinal = self._visits.next(reference, False)
        if address.variable not in self.watched or not (active := address.within_range(thread.active)):
            return value
        type_, new = stored_type(reference), value
        if vector := _vector_around(reference):
            within = address.offset % vector.align
            type_, address = vector, address.moved(-within)
            is_own = np.arange(vector.count)[:, None] * vector.stride == within
            new = np.where(is_own, value, gather(address.memory, footprint_of(vector), address.start))
        old = gather(address.memory, footprint_of(type_), active.pick(address.start))
        self.record(thread, reference, ordinal, address, footprint_of(type_), new, old)
        return value

    def found(self, pairs: Pairs) -> None:
        if pairs.extremes is not None:
            other_bits, may_matter = pairs.extremes, pairs.extremes[0] != pairs.extremes[1]
            applies = np.ones(other_bits.shape, bool)
        else:
            (other_bits, applies), may_matter = _other_reads(pairs), pairs.writes[BITS] != pairs.writes[OLD_BITS]
        for sites, chosen in by_sites(pairs, may_matter):
            if (hazard := self.hazards.get(sites)) not in self._patches:
                hazard = self.hazards[sites] = self._hazard(pairs, chosen[0], "")
                first, second = sides(pairs, chosen[0])
                if pairs.extremes is None and first.workgroup != second.workgroup:
                    self._between_workgroups[hazard] = first, second
            assert hazard
            self._patches[hazard] += _patches_of(pairs, chosen, other_bits, applies)
        remark = "; they write the same value" if pairs.extremes is not None else "; the write changes nothing"
        for sites, chosen in by_sites(pairs, ~may_matter):
            if sites not in self.hazards:
                self.hazards[sites] = self._hazard(pairs, chosen[0], remark)

    def _hazard(self, pairs: Pairs, row: int, remark: str) -> Hazard:
        is_partial = any(side.event.new is not None and _vector_around(side.event.site) for side in sides(pairs, row))
        return unordered(pairs, row, _ONE_COMPONENT * is_partial + remark)

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        patches = [patch for hazard in hazards for patch in self._patches.get(hazard, ())]
        for choice in (0, 1):
            if any(patch.applies[choice].any() for patch in patches):
                yield Alternative("the two accesses in the other order", partial(_Patcher, patches, choice))
        yield from other_orders(
            [self._between_workgroups[each] for each in hazards if each in self._between_workgroups][:1]
        )


def _other_reads(pairs: Pairs) -> tuple[Lanes, Lanes]:
    """A read that came before the write might have come after it, and the other way round."""
    reads, writes = pairs.rows, pairs.writes
    is_late = reads[EVENT] > writes[EVENT]
    may_miss = is_late & ~_reader_wrote_since(pairs)
    # If two invocations each saw the other's later write, then perhaps neither would go on to make it.
    is_lower = writes[INVOCATION] < reads[INVOCATION]
    other_bits = np.stack([np.where(may_miss, writes[OLD_BITS], writes[BITS]), writes[BITS]])
    return other_bits, np.stack([is_late | is_lower, is_late | ~is_lower])


def _reader_wrote_since(pairs: Pairs) -> Lanes:
    """At that position, from the other's write up to its own read. It cannot read anything older than that."""
    tables = (pairs.all_writes, pairs.rows)
    owners = np.concatenate([table[POSITION] + (table[INVOCATION] << 36) for table in tables])
    numbers = np.unique(owners, return_inverse=True)[1] * len(pairs.events)
    of_writes, of_reads = np.split(numbers, [pairs.all_writes.shape[1]])
    moments = np.sort(of_writes + pairs.all_writes[EVENT])
    since, until = (np.searchsorted(moments, of_reads + table[EVENT]) for table in (pairs.writes, pairs.rows))
    return np.asarray(since < until)


def _vector_around(reference: Term) -> VectorType | None:
    whole = stored_type(reference.operands[0]) if isinstance(reference, Index) else None
    return whole if isinstance(whole, VectorType) else None


def _patches_of(pairs: Pairs, chosen: Lanes, other_bits: Lanes, applies: Lanes) -> Iterator[_Patch]:
    chosen = chosen[np.argsort(pairs.rows[EVENT, chosen], kind="stable")]
    numbers, starts = np.unique(pairs.rows[EVENT, chosen], return_index=True)
    for number, rows in zip(numbers, np.split(chosen, starts[1:]), strict=True):
        event = pairs.events[number]
        visit = (event.site, event.new is None, event.ordinal)
        yield _Patch(visit, pairs.rows[LANE, rows], pairs.rows[POSITION, rows], other_bits[:, rows], applies[:, rows])


class _Patcher(Watcher):
    """Once a patch has changed the kernel's course, later ones no longer find their positions, and lapse."""

    def __init__(self, patches: Sequence[_Patch], choice: int) -> None:
        self._visits, self._choice = _Visits(), choice
        self._patches: dict[_Visit, list[_Patch]] = defaultdict(list)
        for patch in patches:
            self._patches[patch.visit].append(patch)

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        return self._patched(thread, (reference, True, self._visits.next(reference, True)), address, value)

    def storing(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        return self._patched(thread, (reference, False, self._visits.next(reference, False)), address, value)

    def _patched(self, thread: Thread, visit: _Visit, address: Address, value: Value) -> Value:
        if visit not in self._patches:
            return value
        lane_count, runs = thread.part.grid.lane_count, iter(scalar_runs(footprint_of(stored_type(visit[0]))))

        def patched(array: Lanes) -> Lanes:
            run, shape = next(runs), (*array.shape[:-1], lane_count)
            result = np.array(np.broadcast_to(array, shape), order="C")
            positions = np.broadcast_to(run.positions(address.start) << run.shift, shape).reshape(-1, lane_count)
            for patch in self._patches[visit]:
                scalars, rows = np.nonzero(
                    (positions[:, patch.lanes % lane_count] == patch.positions) & patch.applies[self._choice]
                )
                bits_of(result).reshape(-1, lane_count)[scalars, patch.lanes[rows] % lane_count] = patch.bits[
                    self._choice, rows
                ]
            return result

        return each_array(patched, value)
