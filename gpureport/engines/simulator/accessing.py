"""A thread's loads, stores, atomics and indexes. Out of range, a load gives zero and a store is dropped."""

from collections.abc import Callable, Sequence

import numpy as np

from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address, Footprint, Scalars, Stray, gather, scatter
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.wgsl.semantics.builtins import COMPARE_EXCHANGE
from gpureport.wgsl.semantics.tree import Operation, Term, stored_type
from gpureport.wgsl.types import ArrayType, IndexableType, runtime_array
from gpureport.wgsl.values import Lanes, Value, each_array, element_at


def load(thread: Thread, reference: Term, address: Address, footprint: Footprint) -> Value:
    value = gather(address.memory, footprint, address.start)
    for stray in address.strays:
        value = _zeroed(value, stray.flags)
    for watcher in thread.watchers:
        value = watcher.loaded(thread, reference, address, value)
    return value


def store(thread: Thread, reference: Term, address: Address, footprint: Footprint, value: Value) -> None:
    for watcher in thread.watchers:
        value = watcher.storing(thread, reference, address, value)
    if active := address.within_range(thread.active):
        part = thread.part
        if scatter(address.memory, footprint, active.pick(address.start), value, active, part.change_listeners > 0):
            part.note_change(address.variable)


def atomic(thread: Thread, call: Operation, address: Address, footprint: Scalars, operands: Sequence[Lanes]) -> Value:
    for watcher in thread.watchers:
        watcher.updating(thread, call, address, operands)
    lane_count, scalars = thread.part.grid.lane_count, address.memory.as_scalars(footprint.dtype)
    found, exchanged = np.zeros(lane_count, footprint.dtype), np.zeros(lane_count, bool)
    active = address.within_range(thread.active)
    for watcher in thread.watchers:
        if active and (withheld := watcher.withholding(thread, call, address, operands)) is not None:
            active = active.where(~withheld)
    if call.name == COMPARE_EXCHANGE:
        for watcher in thread.watchers:
            held = np.broadcast_to(gather(address.memory, footprint, address.start), lane_count)
            if active and (refused := watcher.refusing(thread, call, active.flags & (held == operands[0]))) is not None:
                found[refused], active = held[refused], active.where(~refused)
    if active:
        lanes, positions = active.lanes, footprint.positions(active.spread(address.start))
        given = list(map(active.spread, operands))
        for watcher in thread.watchers:
            if operands and (order := watcher.queued(thread, lanes, positions)) is not None:
                lanes, positions, *given = (each[order] for each in (lanes, positions, *given))
        before = scalars[positions]
        if call.name == COMPARE_EXCHANGE:
            found[lanes], exchanged[lanes] = _compare_exchange(scalars, positions, *given)
        elif (
            call.name in _IN_ANY_ORDER and footprint.dtype.kind != "f" and call in thread.part.dispatch.kernel.discarded
        ):
            _IN_ANY_ORDER[call.name].at(scalars, positions, *given)  # far quicker than telling each lane what it found
        else:
            found[lanes] = update_in_order(call.name, scalars, positions, *given) if operands else before
        if before.tobytes() != scalars[positions].tobytes():
            thread.part.note_change(address.variable)
    for watcher in thread.watchers:
        found = watcher.updated(thread, call, address, found)
    return (found, exchanged) if call.name == COMPARE_EXCHANGE else found


def array_length(address: Address, array: ArrayType) -> Lanes:
    return np.asarray((address.end - address.offset) // array.stride)


def element_address(thread: Thread, term: Term, base: Address, whole: IndexableType, index: Lanes) -> Address:
    length = array_length(base, whole) if isinstance(whole, ArrayType) and whole.count is None else whole.count
    position, stray = _in_range(thread, term, index, 1 if length is None else length)
    return base.moved(position * whole.stride, stray)


def element_value(thread: Thread, term: Term, base: Value, count: int, index: Lanes) -> Value:
    position, stray = _in_range(thread, term, index, count)
    value = element_at(base, position)
    if stray:
        value = _zeroed(value, stray.flags)
        for watcher in thread.watchers:
            value = watcher.strayed(thread, stray, value)
    return value


def buffer_view(thread: Thread, call: Term, base: Address, size: Lanes, *numbers: Lanes) -> Address:
    """`numbers` are the view's offset, and any size of its own."""
    offset, *own_size = (number.astype(np.int64) for number in numbers)
    viewed = stored_type(call)
    offset &= -viewed.align
    tail = runtime_array(viewed)
    least = tail.offset + tail.type.size if tail else viewed.size
    end = offset + own_size[0] if own_size else size
    is_outside = (offset < 0) | (offset + least > end) | (end > size)
    stray = Stray(call, offset, size, is_outside) if thread.active.where(is_outside) else None
    moved = base.moved(np.where(is_outside, 0, offset), stray)
    return replace(moved, end=base.offset + np.where(is_outside, size, end))


def _in_range(thread: Thread, term: Term, index: Lanes, length: Lanes | int) -> tuple[Lanes, Stray | None]:
    position = index.astype(np.int64)
    is_outside = position >= length
    if index.dtype.kind == "i" or index.itemsize == 8:
        is_outside |= position < 0
    if not np.count_nonzero(is_outside):
        return position, None
    # Lanes that are not active hold anything, and have to be kept in range too.
    stray = Stray(term, index, length, is_outside) if thread.active.where(is_outside) else None
    return np.where(is_outside, 0, position), stray


def _zeroed(value: Value, flags: Lanes) -> Value:
    return each_array(lambda array: np.where(flags, np.zeros((), array.dtype), array), value)


# Atomic operations of many lanes at once, with the result of taking them one after another.

_IN_ANY_ORDER: dict[str, np.ufunc] = {
    **{"atomicAdd": np.add, "atomicSub": np.subtract, "atomicMax": np.maximum, "atomicMin": np.minimum},
    **{"atomicAnd": np.bitwise_and, "atomicOr": np.bitwise_or, "atomicXor": np.bitwise_xor},
}
_COMBINERS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    **_IN_ANY_ORDER,
    "atomicSub": np.add,  # of the negated operands
    **dict.fromkeys(("atomicExchange", "atomicStore"), lambda old, new: new),
}


def updated_value(name: str, found: Lanes, operand: Lanes) -> Lanes:
    return _COMBINERS[name](found, -operand if name == "atomicSub" else operand)


def update_in_order(name: str, scalars: Array, positions: Lanes, operand: Lanes) -> Lanes:
    """What each lane found there. Those at one position go in the order of their lanes."""
    combine, order = _COMBINERS[name], np.argsort(positions, kind="stable")
    places, totals = positions[order], (-operand if name == "atomicSub" else operand)[order]
    is_first = np.concatenate([[True], places[1:] != places[:-1]])
    initial = scalars[places]
    # A scan by doubling, which stops at the edges of each position's lanes.
    totals, distance = np.where(is_first, combine(initial, totals), totals), 1
    while (is_same := places[distance:] == places[:-distance]).any():
        totals[distance:] = np.where(is_same, combine(totals[:-distance], totals[distance:]), totals[distance:])
        distance *= 2
    is_last = np.append(is_first[1:], True)
    scalars[places[is_last]] = totals[is_last]
    found = np.empty_like(totals)
    found[order] = np.where(is_first, initial, np.roll(totals, 1))
    return found


def _compare_exchange(scalars: Array, positions: Lanes, expected: Lanes, new: Lanes) -> tuple[Lanes, Lanes]:
    """What each lane found, and whether it exchanged. Lanes that would change nothing go first."""
    found = scalars[positions]
    exchanged = found == expected
    contenders = np.flatnonzero(exchanged & (new != found))
    winners = contenders[np.unique(positions[contenders], return_index=True)[1]]
    scalars[positions[winners]] = new[winners]
    losers = np.setdiff1d(contenders, winners, assume_unique=True)
    found[losers], exchanged[losers] = scalars[positions[losers]], False
    return found, exchanged
