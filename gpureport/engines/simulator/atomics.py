"""Atomic operations of many lanes at once, with the result of taking them one after another."""

from collections.abc import Callable

import numpy as np

from gpureport.numerics.dtypes import Array
from gpureport.wgsl.values import Lanes

_COMBINERS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    **{"atomicAdd": np.add, "atomicSub": np.add, "atomicMax": np.maximum, "atomicMin": np.minimum},
    **{"atomicAnd": np.bitwise_and, "atomicOr": np.bitwise_or, "atomicXor": np.bitwise_xor},
    **dict.fromkeys(("atomicExchange", "atomicStore"), lambda old, new: new),
}


def update(name: str, scalars: Array, positions: Lanes, operand: Lanes) -> Lanes:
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


def compare_exchange(scalars: Array, positions: Lanes, expected: Lanes, new: Lanes) -> tuple[Lanes, Lanes]:
    """What each lane found, and whether it exchanged. Lanes that would change nothing go first."""
    found = scalars[positions]
    exchanged = found == expected
    contenders = np.flatnonzero(exchanged & (new != found))
    winners = contenders[np.unique(positions[contenders], return_index=True)[1]]
    scalars[positions[winners]] = new[winners]
    losers = np.setdiff1d(contenders, winners, assume_unique=True)
    found[losers], exchanged[losers] = scalars[positions[losers]], False
    return found, exchanged
