"""Indexes that are out of range, in any address space."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, StrayIndex, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, Memory, Stray, footprint_of, gather
from gpureport.engines.simulator.watching import Checker, at_lane, first_lane, sighted, terms_at, with_stand_ins
from gpureport.numerics.dtypes import DType
from gpureport.wgsl.semantics.tree import Index, Operation, Term, Variable, stored_type
from gpureport.wgsl.types import IndexableType
from gpureport.wgsl.values import Lanes, Value, blended


class Bounds(Checker):
    def __init__(self) -> None:
        super().__init__()
        self._open_ended: set[Term] = set()  # the reads that may give a value from outside their variable

    def loaded(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        for stray in address.strays:
            self._note(thread, reference, stray, address.variable, is_write=False)
            if _is_buffer(address):
                self._open_ended.add(reference)
        return value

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
            is_view=not isinstance(stray.term, Index),
        )

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        sites = terms_at(hazards)
        yield Alternative(Variation.LAST_ELEMENT, partial(_OtherValues, sites, 1, is_clamped=True))
        for sign in (-1, 1) if sites & self._open_ended else (-1,):
            yield Alternative(Variation.OTHER_VALUE, partial(_OtherValues, sites, sign))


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
                whole = stored_type(stray.term.operands[0])
                last = (stray.length - 1) * whole.stride if isinstance(whole, IndexableType) and self._sign > 0 else 0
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
