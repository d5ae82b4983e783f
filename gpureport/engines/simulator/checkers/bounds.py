"""Indexes that are out of range, in any address space."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, StrayIndex, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, Memory, Stray, footprint_of, gather, scalar_runs
from gpureport.engines.simulator.watching import Checker, at_lane, first_lane, sighted, terms_at, with_stand_ins
from gpureport.numerics.dtypes import DType
from gpureport.wgsl.semantics.tree import Index, Operation, Term, Tile, Variable, stored_type
from gpureport.wgsl.types import IndexableType
from gpureport.wgsl.values import Lanes, Value, blended, each_array


class Bounds(Checker):
    def __init__(self, poisoned: Collection[str]) -> None:
        """A NaN in the `poisoned` buffers may be only the mark of what is unwritten, which no real buffer holds."""
        super().__init__()
        self._poisoned = poisoned
        self._open_ended: set[Term] = set()  # the reads that may give a value from outside their variable
        self._near_infinity: set[Term] = set()  # those whose buffer holds an infinity
        self._among_unusual: set[Term] = set()  # those whose array may hold what no number that stands in would show

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        for stray in address.strays:
            is_new = (reference, False) not in self.hazards
            self._note(thread, reference, stray, address.variable, is_write=False)
            if is_new and (reference, False) in self.hazards:
                self._look_around(thread, reference, address, stray)
        return value

    def _look_around(self, thread: Thread, reference: Term, address: Address, stray: Stray) -> None:
        if not _is_buffer(address):
            return self._among_unusual.add(reference)
        self._open_ended.add(reference)
        if any(np.isinf(address.memory.as_scalars(each)).any() for each in _wide_floats(reference)):
            self._near_infinity.add(reference)
        elif address.memory.name not in self._poisoned:
            peers = _peers(thread, reference, address, stray)
            if peers.dtype.kind != "f" or not np.isfinite(peers).all():  # an integer may be compared with one of them
                self._among_unusual.add(reference)

    def storing(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        for stray in address.strays:
            self._note(thread, reference, stray, address.variable, is_write=True)
        return value

    def updating(self, thread: Thread, call: Operation, address: Address, operands: Sequence[Lanes]) -> None:
        for stray in address.strays:
            self._note(thread, call, stray, address.variable, is_write=bool(operands))

    def strayed(self, thread: Thread, stray: Stray, value: Value) -> Value:
        self._note(thread, stray.term, stray, None, is_write=False)
        return value

    def _note(self, thread: Thread, site: Term, stray: Stray, variable: Variable | None, is_write: bool) -> None:
        if (site, is_write) in self.hazards or (lane := first_lane(thread, stray.flags)) is None:
            return
        source = thread.part.dispatch.kernel.module.source
        index, length = (int(at_lane(np.atleast_1d(each), lane)) for each in (stray.index, stray.length))
        self.hazards[site, is_write] = StrayIndex(
            sighted(thread, lane, site, variable),
            " ".join(source.text_of(stray.term.operands[0]).split()),
            source.place(stray.term.start),
            index,
            length,
            is_write,
            is_view=not isinstance(stray.term, Index | Tile),
            is_tile=isinstance(stray.term, Tile),
        )

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        sites = terms_at(hazards)
        yield Alternative(Variation.LAST_ELEMENT, partial(_OtherValues, sites, 1, is_clamped=True))
        for sign in (-1, 1) if sites & self._open_ended else (-1,):
            yield Alternative(Variation.OTHER_VALUE, partial(_OtherValues, sites, sign))
        if unusual := sites & self._among_unusual:
            yield Alternative(Variation.GREATEST_ELEMENT, partial(_Extremes, unusual, np.argmax))
            yield Alternative(Variation.LEAST_ELEMENT, partial(_Extremes, unusual, np.argmin))
        for infinity in (np.inf, -np.inf) if sites & self._near_infinity else ():
            yield Alternative(Variation.INFINITY_OF_BUFFER, partial(_Infinities, sites & self._near_infinity, infinity))


def _wide_floats(reference: Term) -> set[DType]:
    """Packed integers beside an f16 would look like its infinity too often."""
    runs = scalar_runs(footprint_of(stored_type(reference)))
    return {run.dtype for run in runs if run.dtype.kind == "f" and run.dtype.itemsize > 2}


def _stride(stray: Stray) -> int:
    whole = stored_type(stray.term.operands[0])
    return whole.stride if isinstance(stray.term, Index) and isinstance(whole, IndexableType) else 0


def _peers(thread: Thread, reference: Term, address: Address, stray: Stray) -> Lanes:
    """What the read would give at each index in range: by the memory's row, the index, and the scalar."""
    memory, lane, parts = address.memory, first_lane(thread, stray.flags) or 0, []
    length = int(at_lane(np.atleast_1d(stray.length), lane)) if _stride(stray) else 1
    offsets = int(at_lane(address.offset, lane)) + np.arange(length) * _stride(stray)
    for run in scalar_runs(footprint_of(stored_type(reference))):
        rows = memory.as_scalars(run.dtype).reshape(len(memory.rows), -1)
        parts.append(rows.take(run.positions(offsets).reshape(-1, length).T, axis=1, mode="clip"))
    return np.concatenate(parts, axis=-1)


class _Extremes(Watcher):
    """Each stray read gives the element of its own array that holds the greatest scalar, or the least. NaN is both."""

    def __init__(self, sites: frozenset[Hashable], choose: Callable[..., Lanes]) -> None:
        self._sites, self._choose = sites, choose
        self._indexes: dict[tuple[Term, Term, Memory], Lanes] = {}  # by row, in buffers, which are large

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        for stray in address.strays if reference in self._sites else ():
            if (indexes := self._indexes.get(key := (reference, stray.term, address.memory))) is None:
                peers = _peers(thread, reference, address, stray)
                indexes = self._choose(peers.reshape(len(peers), -1), axis=1) // peers.shape[-1]
                self._indexes |= {key: indexes} if _is_buffer(address) else {}
            rows = 0 if address.row_start is None else address.row_start // address.memory.row_bytes
            start = address.start + stray.flags * indexes[rows] * _stride(stray)
            value = blended(stray.flags, gather(address.memory, footprint_of(stored_type(reference)), start), value)
        return value


class _Infinities(Watcher):
    """Each stray read gives this infinity, if its own set of buffers has one anywhere in that buffer."""

    def __init__(self, sites: frozenset[Hashable], infinity: float) -> None:
        self._sites, self._infinity = sites, infinity
        self._is_held: dict[tuple[Memory, DType], Lanes] = {}  # by row

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        def replaced(flags: Lanes, array: Lanes) -> Lanes:
            if array.dtype not in _wide_floats(reference):
                return array
            if (key := (address.memory, array.dtype)) not in self._is_held:
                rows = address.memory.as_scalars(array.dtype).reshape(len(address.memory.rows), -1)
                self._is_held[key] = (rows == self._infinity).any(axis=1)
            is_held = self._is_held[key].take(thread.part.grid.copy, mode="clip")
            return np.where(flags & is_held, array.dtype.type(self._infinity), array)

        for stray in address.strays if reference in self._sites else ():
            value = each_array(partial(replaced, stray.flags), value)
        return value


class _OtherValues(Watcher):
    def __init__(self, sites: frozenset[Hashable], sign: int, is_clamped: bool = False) -> None:
        self._sites, self._sign, self._is_clamped = sites, sign, is_clamped
        self._peaks: dict[tuple[Memory, DType], Lanes] = {}

    def _peak(self, thread: Thread, memory: Memory, dtype: DType) -> Lanes:
        """For each lane, the greatest magnitude in its buffer."""
        if (memory, dtype) not in self._peaks:
            numbers = np.abs(memory.as_scalars(dtype)).reshape(len(memory.rows), -1)
            self._peaks[memory, dtype] = numbers.max(axis=1, initial=0, where=np.isfinite(numbers))
        return self._peaks[memory, dtype].take(thread.part.grid.copy, mode="clip")

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        for stray in address.strays if reference in self._sites else ():
            if _is_buffer(address) and not self._is_clamped:
                value = with_stand_ins(value, stray.flags, self._sign, partial(self._peak, thread, address.memory))
            else:
                last = (stray.length - 1) * _stride(stray) if self._sign > 0 else 0
                other = gather(address.memory, footprint_of(stored_type(reference)), address.start + stray.flags * last)
                value = blended(stray.flags, other, value)
        return value

    def updated(self, thread: Thread, call: Operation, address: Address, found: Lanes) -> Lanes:
        for stray in address.strays if call in self._sites else ():
            found = with_stand_ins(found, stray.flags, self._sign)
        return found

    def strayed(self, thread: Thread, stray: Stray, value: Value) -> Value:
        return with_stand_ins(value, stray.flags, self._sign) if stray.term in self._sites else value


def _is_buffer(address: Address) -> bool:
    """A buffer may go on past its binding."""
    return address.variable.space in ("storage", "uniform")
