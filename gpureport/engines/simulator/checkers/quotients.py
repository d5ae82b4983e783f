"""Float quotients that are cut to an integer or compared for equality. WGSL lets one be off by 2.5 units.

Only those count that a kernel may take to be exact: of whole numbers, or with no remainder. Any other is rounded on
every GPU, and is near an edge only by chance. A power of two divides exactly on all, since its reciprocal is exact.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.hazards import Alternative, CutQuotient, Hazard, Variation
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.watching import Checker, at_lane, by_lane, first_lane, sighted, terms_at
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Term
from gpureport.wgsl.values import Lanes, Value, bits_of

_UNITS = 2  # and half of one for the rounding


def _in_doubt(name: str, dividend: Lanes, divisor: Lanes, value: Lanes) -> Lanes:
    flags = (dividend != 0) & np.isfinite(value) & (np.abs(np.frexp(divisor)[0]) != 0.5)
    if name == "%":
        return np.asarray(flags & (value == 0))
    are_whole = (np.trunc(dividend) == dividend) & (np.trunc(divisor) == divisor)
    is_exact = value.astype(np.float64) * divisor == dividend
    return np.asarray(flags & (np.abs(value) > np.finfo(value.dtype).tiny) & (are_whole | is_exact))


class Quotients(Checker):
    watches_operations = True

    def __init__(self, sites_in: Callable[[Kernel], frozenset[Term]]) -> None:
        """`sites_in` gives the divisions and remainders to look at."""
        super().__init__()
        self._sites_in = sites_in
        self._whole: set[Term] = set()  # whose example is a whole quotient, which shows best what goes wrong

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if name not in ("/", "%") or value.dtype.kind != "f" or term in self._whole:
            return value
        if term in self._sites_in(thread.part.dispatch.kernel):
            flags, *numbers = np.broadcast_arrays(_in_doubt(name, operands[0], operands[1], value), *operands)
            if thread.active.where(by_lane(is_whole := flags & (np.trunc(value) == value))):
                flags = is_whole
                self._whole.add(term)
            elif term in self.hazards:
                return value
            if (lane := first_lane(thread, by_lane(flags))) is not None:
                dividend, divisor = (float(at_lane(each, lane)[at_lane(flags, lane)][0]) for each in numbers)
                self.hazards[term] = CutQuotient(sighted(thread, lane, term), name, dividend, divisor)
        return value

    def alternatives(self, hazards: Sequence[Hazard]) -> Iterator[Alternative]:
        for variation, sign in ((Variation.QUOTIENT_NEARER_ZERO, -1), (Variation.QUOTIENT_FURTHER_FROM_ZERO, 1)):
            watcher = partial(_Nudger, terms_at(hazards), sign)
            yield Alternative(variation, watcher, only_spoils=True, is_less_accurate=True, must_jump=True)


class _Nudger(Watcher):
    watches_operations = True

    def __init__(self, sites: frozenset[Hashable], sign: int) -> None:
        self._sites, self._sign = sites, sign

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if term not in self._sites or name not in ("/", "%") or (name == "%" and self._sign > 0):
            return value
        (dividend, divisor), bits = operands, bits_of(value)
        if name == "%":  # it is x - y * trunc(x / y)
            other = np.copysign(divisor, dividend)
        else:
            other = (bits + _UNITS if self._sign > 0 else bits - _UNITS).view(value.dtype)
        return np.where(_in_doubt(name, dividend, divisor, value), other, value)
