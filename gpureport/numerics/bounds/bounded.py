"""A value with its error bound, and the rounding model that every rule shares."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array, Precision
from gpureport.records import replace

# A constant may be typed with six digits, or be worked out on the GPU.
_CONSTANT_UNITS = 4
# A dropped term moves a sum of integers by 1 or more, so half of that leaves room for a kernel that scales first.
WHOLE_SLACK = 0.5
# Outside the integers family, there is also room for the drift of a running mean, as in Welford's method.
_WHOLE_SLACK_UNITS = 256
_MOST_QUANTA = 128
# The error of a NaN that came as data. Moves keep it, so that `isnan` can be judged, and arithmetic makes it NaN.
GIVEN_NAN = math.inf


class Ties(Struct, frozen=True):
    """Which indexes `argmax`, `argmin` or `argsort` may give: any whose key's interval meets the wanted one's."""

    low: Array  # of each key, with one row for each run of the sorted axis
    high: Array
    row: Array  # this and the next two have one entry for each slot of the result
    wanted_low: Array
    wanted_high: Array
    slot: Array  # for each element of the value, as it is rearranged


class Bounded(Struct, frozen=True):
    value: Array  # float64, integer or bool
    error: Any = 0.0  # broadcasts against `value`; NaN where WGSL promises nothing
    # A power of two that every element is a multiple of, where the expression as written has rounded nothing; else 0.
    quantum: float = 0.0
    ties: Ties | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    @property
    def is_float(self) -> bool:
        return self.value.dtype.kind == "f"

    @property
    def is_exact(self) -> bool:
        return isinstance(self.error, float) and self.error == 0

    @property
    def errors(self) -> Array:
        return np.broadcast_to(self.error, self.value.shape)

    def rearranged(self, move: Callable[[Array], Any]) -> "Bounded":
        ties = self.ties and replace(self.ties, slot=np.asarray(move(self.ties.slot)))
        return Bounded(np.asarray(move(self.value)), 0.0 if self.is_exact else move(self.errors), self.quantum, ties)


def plain(value: Any) -> Any:
    """An argument with its bounds dropped, for use as a shape, an axis or an index."""
    if isinstance(value, Bounded):
        number = value.value.item() if value.value.ndim == 0 else value.value
        return int(number) if isinstance(number, float) and number.is_integer() else number
    return type(value)(map(plain, value)) if isinstance(value, (list, tuple)) else value


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    return {key: plain(option) for key, option in options.items()}


class Arithmetic(Struct):
    precision: Precision
    # Twice each operation's own error leaves room for a kernel that writes the same formula another way.
    margin: float = 2.0
    sharp: bool = True  # keep sums of integers tight enough to show one dropped term
    through_pow: bool = False  # the kernel calls pow, so any square or root may be one
    mixes_exactly: bool = False  # a sampler's weights are not rounded to fixed point
    most_lost_in_sum: float = math.inf  # as a share of its terms' magnitudes, however long it is
    firm: bool = False  # take every rounding step and comparison as the float64 value has it
    # Threads share these two, so a rule only ever assigns True.
    forked: bool = False  # set once some step could go either way
    lost_exactness: bool = False  # set once some sum of integers outgrew the precision

    @property
    def unit(self) -> float:
        return self.margin * self.precision.unit

    def ulps(self, count: Any, magnitude: Any) -> Any:
        # At a power of two, WGSL's ULP is the gap below it.
        return count * (self.precision.ulp(np.nextafter(magnitude, 0)) if self.margin == 1 else self.unit * magnitude)

    def lift(self, operand: Any) -> Bounded:
        if isinstance(operand, Bounded):
            return operand
        if isinstance(operand, (list, tuple)) and operand:
            parts = [self.lift(part) for part in operand]
            error = 0.0 if all(part.is_exact for part in parts) else np.array([part.errors for part in parts])
            return Bounded(np.array([part.value for part in parts]), error, min(part.quantum for part in parts))
        value = np.asarray(operand)
        if value.dtype.kind in "biu":
            return Bounded(value, 0.0, quantum=1.0)
        rounded = value.astype(self.precision.dtype, copy=False) != value
        value = value.astype(np.float64, copy=False)
        if rounded.any():
            error = _CONSTANT_UNITS * self.precision.unit * np.abs(value) + self.precision.tiny
            if value.ndim:  # a lone constant may be a mask, which never has to fit
                error = np.where(np.abs(value) <= self.precision.largest, error, np.nan)
            return Bounded(value, np.where(np.isnan(value), GIVEN_NAN, np.where(rounded, error, 0.0)))
        return Bounded(value, 0.0, self._quantum_of(value))

    def _quantum_of(self, value: Array) -> float:
        if value.size and value.item(0).is_integer() and (np.trunc(value) == value).all():
            return 1.0
        if not self.sharp or not 0 < (peak := np.abs(value).max(initial=0)) < _MOST_QUANTA:
            return 0.0
        # A narrow `range` turns the small integers into small multiples of a fraction.
        quantum = 2.0 ** math.ceil(math.log2(peak / _MOST_QUANTA))
        multiples = value / quantum
        if (np.trunc(multiples) != multiples).any():
            return 0.0
        bits = int(np.bitwise_or.reduce(np.abs(multiples).astype(np.int64), axis=None))
        return quantum * (bits & -bits)

    def real(self, operand: Any) -> Bounded:
        number = self.lift(operand)
        if number.is_float:
            return number
        value = number.value.astype(np.float64)
        if np.abs(value).max(initial=0) <= self.precision.exact_up_to:
            return Bounded(value, number.error, number.quantum)
        return Bounded(value, number.error + self.unit * np.abs(value))

    def result(self, value: Any, error: Any, magnitude: Any = None, quantum: float = 0.0) -> Bounded:
        """Finish a float operation. `magnitude` is the most that any order of it may hold on the way."""
        value = np.asarray(value)
        magnitude = np.abs(value) if magnitude is None else magnitude
        peak = float(magnitude.max(initial=0))
        if quantum >= self.precision.tiny and peak <= min(self.precision.exact_up_to * quantum, self.precision.largest):
            slack = 0 if self.sharp else _WHOLE_SLACK_UNITS * self.precision.unit * magnitude
            return Bounded(value, np.minimum(error, WHOLE_SLACK * quantum + slack), quantum)
        if quantum > 0:
            self.lost_exactness = True
        error = np.asarray(error + self.precision.tiny)
        if not peak + float(error.max(initial=0)) <= self.precision.largest:
            error = np.where(magnitude + error <= self.precision.largest, error, np.nan)
        return Bounded(value, error)

    def doubt(self, operand: Bounded) -> Any:
        """The error that a rounding step or a comparison has to allow for."""
        if operand.quantum:
            return 0.0
        return operand.error * 0.0 if self.firm else operand.error

    def decided(self, value: Any, error: Any) -> Bounded:
        """Finish a step, whose result is exact unless its operand was too near the edge."""
        if not np.any(error):
            return Bounded(np.asarray(value), 0.0, quantum=1.0)
        self.forked = True
        return Bounded(np.asarray(value), error)


def spread(function: Callable[..., Any], value: Any, *intervals: tuple[Any, Any]) -> Any:
    """How far a function that rises or falls in all of its arguments can move from `value`."""
    low = function(*(centre - error for centre, error in intervals))
    high = function(*(centre + error for centre, error in intervals))
    # The test for equality keeps an infinite mask exact.
    return np.maximum(
        np.where(low == value, 0.0, np.abs(value - low)), np.where(high == value, 0.0, np.abs(high - value))
    )
