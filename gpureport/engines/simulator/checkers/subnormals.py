"""Subnormal floats, which a GPU may flush to zero."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, Hazard, Subnormal, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, at_lane, by_lane, first_lane, sighted, terms_at
from gpureport.wgsl.semantics.tree import Operation, Term
from gpureport.wgsl.values import Lanes, Value, bits_of

MOVES = ("construct", "select", "transpose")  # which do no arithmetic
_SMALLEST_NORMAL_BITS = {2: 1 << 10, 4: 1 << 23, 8: 1 << 52}
_F16_SMALLEST_NORMAL = 2.0**-14


def subnormals_in(name: str, value: Value) -> Lanes | None:
    """None where there is none. Every input is normal, so it is enough to look at what operations give."""
    if isinstance(value, tuple) or value.dtype.kind != "f" or name in MOVES:
        return None
    if name in ("unpack2x16float", "quantizeToF16"):
        flags = (value != 0) & (np.abs(value) < _F16_SMALLEST_NORMAL)
    else:
        # Without its sign, and less one, zero becomes the greatest of all.
        doubled = bits_of(value) << 1
        flags = doubled - 1 < 2 * _SMALLEST_NORMAL_BITS[value.itemsize] - 1
    return flags if np.count_nonzero(flags) else None


class Subnormals(Checker):
    watches_operations = True

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if term in self.hazards or (flags := subnormals_in(name, value)) is None:
            return value
        if (lane := first_lane(thread, by_lane(flags))) is not None:
            number = np.ravel(at_lane(value, lane))[np.ravel(at_lane(flags, lane))][0]
            self.hazards[term] = Subnormal(sighted(thread, lane, term), name, float(number))
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        sites = terms_at(hazards)
        yield Alternative(
            Variation.FLUSHED_SUBNORMALS,
            partial(_Flusher, sites),
            only_spoils=True,
            is_less_accurate=True,
            is_only_rounding=not any(isinstance(site, Operation) and site.name == "bitcast" for site in sites),
        )


class _Flusher(Watcher):
    watches_operations = True

    def __init__(self, sites: frozenset[Hashable]) -> None:
        self._sites = sites

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if term not in self._sites or (flags := subnormals_in(name, value)) is None:
            return value
        return np.where(flags, value * 0, value)
