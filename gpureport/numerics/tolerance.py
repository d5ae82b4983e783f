"""From a reference with its error bound to what an output is held to."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from gpureport.numerics.blocks import LARGE, Key, by_blocks, each_block, keys_of, mean_magnitude, part_of
from gpureport.numerics.bounds import decisions
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, Ties
from gpureport.numerics.bounds.texels import clamped, store_error
from gpureport.numerics.dtypes import Array, DType, Precision, convert, precision_of
from gpureport.numerics.textures.formats import Format
from gpureport.records import replace

_FLOOR_UNITS = 4  # of the output's mean magnitude, for a kernel that writes the formula another way
_NOISE = 2.0**-24  # of a derived bound: float64's own rounding is smaller than this, and a real value larger
_TIGHT = 1 / 32  # of the inputs' size, for the bound on an output that is zero throughout
# The smallest mask in common use is -10,000, which some kernels add to the value that it hides.
_LEAST_STAND_IN = 5000.0


class Figures(Struct, frozen=True):
    """A tolerance from the config. All zero means exact."""

    abs: float = 0.0
    rel: float = 0.0
    ulp: float = 0.0

    def __str__(self) -> str:
        return " + ".join(f"{name} {figure:g}" for name, figure in asdict(self).items() if figure) or "exact"


class Span(Struct, frozen=True):
    """How far to each side of the wanted value a tie or an edge may take an element. Error counts from there."""

    below: Array
    above: Array


class Expectation(Struct, frozen=True, dict=True):
    wanted: Array
    allowed: Array  # NaN where the reference overflowed or left its domain
    derived: Array  # what `allowed` would be without the config's figures
    ties: Ties | None = None
    stand_in: float | None = None  # the least magnitude that passes for a mask's infinity, if there is one
    span: Span | None = None
    is_exact_sum: bool = False  # of small integers, so that one dropped term shows
    format: Format | None = None  # of a texture that rounds what is stored in it

    def widened(self) -> "Expectation":
        return replace(self, allowed=np.maximum(self.allowed, self.derived))

    @property
    def is_large(self) -> bool:
        return self.wanted.size > LARGE and self.ties is None

    def part(self, key: Key) -> "Expectation":
        wanted, span = self.wanted[key], self.span and Span(self.span.below[key], self.span.above[key])
        allowed, derived = (part_of(each, key, wanted.ndim) for each in (self.allowed, self.derived))
        return replace(self, wanted=wanted, allowed=allowed, derived=derived, span=span)

    def _parts(self) -> Iterable["Expectation"]:
        return map(self.part, keys_of(self.wanted.shape)) if self.is_large else [self]

    @cached_property
    def defined(self) -> Array:
        return np.asarray(self.allowed == self.allowed)

    @cached_property
    def undefined_count(self) -> int:
        return sum(each_block(lambda allowed: int(np.count_nonzero(np.isnan(allowed))), self.allowed))

    @property
    def is_all_ordinary(self) -> bool:
        return not (self.undefined_count or (self.stand_in is not None and self.masked.any()))

    @cached_property
    def masked(self) -> Array:
        return np.asarray(np.False_ if self.stand_in is None else np.isinf(self.wanted) & self.defined)

    @cached_property
    def ordinary(self) -> Array:
        """Where the reference is a number to compare with."""
        return self.defined if self.stand_in is None else np.asarray(self.defined & ~self.masked)

    @cached_property
    def magnitude(self) -> Array:
        """Zero under a mask, which says nothing about the size of the other elements."""
        magnitude = np.abs(self.wanted, dtype=np.float64)
        return magnitude if self.stand_in is None else np.where(self.masked, 0.0, magnitude)

    @cached_property
    def leeway(self) -> Array:
        """The farthest that an element may be from the wanted value."""
        return self.allowed if self.span is None else self.allowed + np.maximum(self.span.below, self.span.above)

    @property
    def vanishes(self) -> Array:
        """Where the reference is zero, but for float64's own rounding."""
        least = np.multiply(_NOISE, self.derived, dtype=np.float64)
        return np.asarray((self.wanted == 0) | (np.abs(self.wanted, dtype=np.float64) <= least))

    def is_all_zero(self, where_undefined_too: bool = False) -> bool:
        return all((x.vanishes if where_undefined_too else x.vanishes | ~x.defined).all() for x in self._parts())

    @cached_property
    def typical(self) -> float:
        return mean_magnitude(self.wanted, None if self.is_all_ordinary else self.ordinary)

    def judged(self, input_size: Callable[[], float]) -> int:
        """Elements whose bound is under the output's typical size, so that passing it says something.

        An output that is zero throughout is measured against the size of the inputs.
        """
        if self.ties is not None:
            return self.allowed.size - self.undefined_count
        judged = self._count_under(self.typical)
        if judged < self.wanted.size and self.is_all_zero():
            return self._count_under(max(self.typical, _TIGHT * input_size()))
        return judged

    def _count_under(self, size: float) -> int:
        limit = np.float64(max(math.ulp(0), size))  # an exact element always counts
        if self.span:
            return sum(_count_below(each.leeway, limit) for each in self._parts())
        return sum(each_block(_count_below, self.allowed, limit))

    @property
    def rejects_zeros(self) -> bool:
        # A mask cannot vouch for values beside it.
        if self.stand_in is not None and self.masked.any() and not any(x.magnitude.any() for x in self._parts()):
            return True
        is_told = any((each.magnitude > each.leeway).any() for each in self._parts())
        return is_told or (self.ties is not None and self.undefined_count < self.allowed.size)


def _count_below(leeway: Array, limit: Any) -> int:
    return int(np.count_nonzero(leeway < limit))


def derive(ar: Arithmetic, reference: Bounded, dtype: DType) -> Expectation:
    """The expectation for a reference that is stored as `dtype`."""
    if dtype.kind != "f":
        stored = decisions.astype(ar, reference, dtype)
        allowed = by_blocks(
            lambda x, error: np.floor(np.where(np.isfinite(x), error, np.nan)), reference.value, stored.errors
        )
        return Expectation(convert(stored.value, dtype), allowed, allowed, stored.ties)
    wanted = reference.value.astype(np.float64, copy=False)
    is_rounded = precision_of(dtype).unit > ar.precision.unit or reference.is_exact or not reference.is_float
    # A bound has no need of more digits, and a large one is much of a case's memory.
    kept_as = np.float32 if wanted.size > LARGE and dtype.itemsize <= 4 and not reference.ties else np.float64
    allowed = np.empty(wanted.shape, kept_as)

    def fill(block: Array, value: Array, error: Any) -> None:
        if is_rounded:
            error = decisions.astype(ar, Bounded(value, error, reference.quantum), dtype).error
        block[...] = np.where(np.isfinite(value) & np.isfinite(error), error, np.nan)

    each_block(fill, allowed, reference.value, reference.error)
    is_exact_sum = bool(reference.quantum and ar.sharp)
    expectation = Expectation(wanted, allowed, allowed, reference.ties, is_exact_sum=is_exact_sum)
    if ar.margin > 1 and not is_exact_sum:
        # Where a result is vanishingly small beside its neighbours, two right formulas need not agree in its digits.
        floor = _FLOOR_UNITS * ar.precision.unit * expectation.typical
        each_block(lambda block: np.add(block, floor, out=block, where=block > 0), allowed)
    return expectation


def derive_texels(ar: Arithmetic, reference: Bounded, format_: Format) -> Expectation:
    held = clamped(ar, reference, format_)
    expectation = derive(ar, held, format_.dtype)
    if format_.is_integer or not format_.is_narrow:
        return expectation
    wanted, allowed = expectation.wanted, expectation.allowed
    is_held = format_.encoding == "float" and (allowed == 0) & (format_.rounded(wanted) == wanted)
    allowed = allowed + np.where(is_held, 0.0, store_error(format_, np.abs(wanted) + allowed))
    return replace(expectation, allowed=allowed, derived=allowed, format=format_)


def with_figures(
    expectation: Expectation, figures: Figures, dtype: DType, keep_derived: Any, defined: Any
) -> Expectation:
    """Figures replace the derived bound, except where `keep_derived` holds: there the larger of the two applies."""
    format_, is_exact = expectation.format, figures == Figures()

    def allowed_in(wanted: Array, derived: Array, is_kept: Any, is_defined: Any, masked: Any) -> Array:
        magnitude = np.where(masked, 0.0, np.abs(wanted, dtype=np.float64))
        ulp = precision_of(dtype).ulp(magnitude) if dtype.kind == "f" and figures.ulp else 1
        allowed = figures.abs + figures.rel * magnitude + figures.ulp * (format_.step(magnitude) if format_ else ulp)
        if format_ and not is_exact:  # no figure can make a texture hold more digits
            allowed = allowed + store_error(format_, magnitude)
        return np.where(is_kept, np.maximum(allowed, derived), np.where(is_defined, allowed, np.nan))

    wanted = expectation.wanted
    allowed = by_blocks(allowed_in, wanted, expectation.derived, keep_derived, defined, expectation.masked)
    if is_exact and format_:
        wanted = np.where(keep_derived, wanted, format_.rounded(wanted))
    elif is_exact and dtype.kind == "f":
        wanted = by_blocks(lambda x, is_kept: np.where(is_kept, x, convert(x, dtype)), wanted, keep_derived)
    return replace(expectation, wanted=wanted, allowed=allowed)


def with_masks(
    expectation: Expectation, reference: Bounded, dtype: DType, precision: Precision, input_peak: float | None
) -> Expectation:
    """For the infinities that a reference writes on purpose. WGSL has no portable one, so a huge number will do.

    An overflow has no error bound, and a mask has one. `input_peak` is None on everyday values.
    """
    if not (reference.is_float and (masked := np.isinf(reference.value) & np.isfinite(reference.error)).any()):
        return expectation
    sizes = np.abs(reference.value[np.isfinite(reference.value)])
    if input_peak is not None and max(input_peak, sizes.max(initial=0)) > _LEAST_STAND_IN / 2:
        return expectation  # such values could outweigh a mask that is added to them
    largest = min(precision.largest, precision_of(dtype).largest) if dtype.kind == "f" else np.iinfo(dtype).max
    stand_in = min(max(_LEAST_STAND_IN, 2 * float(np.median(sizes)) if sizes.size else 0), largest / 2)
    room: Array | float = 0.0
    if dtype.kind != "f":  # the wanted value is the type's own limit
        masked, room = masked & (expectation.wanted != 0), np.floor(expectation.magnitude - stand_in)
    allowed, derived = (np.where(masked, room, bound) for bound in (expectation.allowed, expectation.derived))
    return replace(expectation, allowed=allowed, derived=derived, stand_in=stand_in if dtype.kind == "f" else None)
