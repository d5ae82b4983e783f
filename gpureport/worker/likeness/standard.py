"""A result that others are held to: a case's own first one, another kernel's, or one from a file."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from gpureport.numerics.dtypes import Array, DType, precision_of
from gpureport.numerics.judge import Comparison, compare
from gpureport.numerics.tolerance import Expectation, Figures, with_figures
from gpureport.numerics.values import EVERYDAY
from gpureport.worker.likeness import bound
from gpureport.worker.likeness.spread import Spread
from gpureport.worker.trial.model import Arrangement, Trial

_UNSIMULATED = 2.0**-12  # of an element's size, for rounding that nudged inputs do not stir up
_ROOM_FOR_OWN = 4  # times the reference's spread
_LONGEST_RECORD = 16
_STEP = 2  # by which an integer may differ where a float is rounded to it, with the margin


class Leeway(NamedTuple):
    """How a run may rightly differ from the one that it is compared with."""

    rounds: bool = False
    # Its atomic updates come in the same order, in one that should not matter, or in one that is meant to be free.
    order: Literal["kept", "moved", "free"] = "free"
    swaps_stores: bool = False  # two `atomicStore`s to one element, either of which may come last


class Held(NamedTuple):
    got: Array
    expectation: Expectation
    comparison: Comparison
    is_sorted: bool = False


class Standard(Struct):
    what: str  # in words
    wanted: Mapping[str, Array]  # by output
    spread: Spread | None  # of whatever made them
    # Of the kernel under test, where that is another. An unstable one must not excuse itself, so this counts only
    # up to a share of each element's size.
    own: Spread | None = None
    most_share: float = 0.0
    wanted_types: Mapping[str, DType] = field(default_factory=dict)  # in which they were stored
    undefined: Mapping[str, Array] = field(default_factory=dict)
    figures: Mapping[str, Figures] = field(default_factory=dict)
    room: Mapping[str, Array] = field(default_factory=dict)  # beyond what is measured
    remarks: dict[str, None] = field(default_factory=dict)  # on what could not be compared in full

    @property
    def is_reference(self) -> bool:
        return self.own is not None

    @property
    def spreads(self) -> list[Spread]:
        return [each for each in (self.spread, self.own) if each]

    def hold(self, name: str, got: Array, trial: Trial, leeway: Leeway) -> Held | None:
        """None for an output that may rightly hold anything. Raises OverBudgetError."""
        is_reordered = leeway.order != "kept" and any(each.trial.arrangement.may_vary(name) for each in self.spreads)
        if is_reordered and leeway.order == "free":
            return None
        is_extreme = trial.values.family not in EVERYDAY
        figures = self.figures.get(name)
        held_so_far = partial(self._held, name, got, trial.arrangement, leeway.rounds, leeway.rounds and is_extreme)
        # As for a formula, figures are meant for everyday values, and on others the measured bound holds if larger.
        only_figures = figures if self.is_reference and not is_extreme else None
        if (held := held_so_far(only_figures, is_measured=False)).comparison.passed:
            return held
        if is_reordered:
            lanes = self._lanes_to_sort(name)
            return None if lanes is None else held_so_far(only_figures, lanes=lanes)
        if leeway.order != "kept" and self._is_won_by_any_store(name, leeway):
            self.remarks[f"any of several `atomicStore`s may decide what '{name}' holds, so it was not compared"] = None
            return None
        while leeway.rounds and only_figures is None:
            if (held := held_so_far(None)).comparison.passed or not self._refine():
                break
        return held

    def _most_for_own(self, wanted: Array, dtype: DType) -> Array:
        return np.asarray(self.most_share * bound.size_of(wanted) + 2 * precision_of(dtype).tiny)  # it may flush

    def _refine(self) -> bool:
        """A rewrite is mostly the quicker of the two, and its spread is often enough."""
        return any(spread.refine() for spread in reversed(self.spreads))

    def _is_won_by_any_store(self, name: str, leeway: Leeway) -> bool:
        """Stores that never meet at one element excuse nothing, so they have to be seen to."""
        if not (spreads := [each for each in self.spreads if each.trial.arrangement.may_any_store_win(name)]):
            return False
        while not leeway.swaps_stores and self._refine():
            pass
        return leeway.swaps_stores or any(
            each.has_contention and not bound.is_steady(samples) if each.is_simulated else not self.is_reference
            for each in spreads
            if (samples := each.samples(name)) is not None
        )

    def _lanes_to_sort(self, name: str) -> int | None:
        """For an output that the order of atomics may change: the length of the records that they shuffle.

        It is 0 if they keep their places, and None if more than their order changes.
        """
        while self._refine():
            pass
        varying = [each for each in self.spreads if each.trial.arrangement.may_vary(name)]
        samples = [each for spread in varying if (each := spread.samples(name)) is not None]
        if all(spread.has_contention for spread in varying) and all(map(bound.is_steady, samples)):
            return 0
        if all(bound.is_steady(bound.in_order(each, 1)) for each in samples):
            self.remarks[f"atomics decide the order of '{name}', so its elements were compared in any order"] = None
            lanes = self.wanted[name].shape[-1] if self.wanted[name].ndim > 1 else 1
            moves_whole = lanes <= _LONGEST_RECORD and not all(map(bound.is_steady, samples))
            moves_whole &= all(bound.is_steady(bound.in_order(each, 1, lanes)) for each in samples)
            return lanes if moves_whole else 1
        self.remarks[f"the order of atomics decides what '{name}' holds, so it was not compared"] = None
        return None

    def _held(
        self,
        name: str,
        got: Array,
        arrangement: Arrangement,
        rounds: bool,
        may_overflow: bool,
        only_figures: Figures | None,
        is_measured: bool = True,
        lanes: int = 0,
    ) -> Held:
        wanted, dtype = self.wanted[name], arrangement.tensor(name).dtype
        if is_sorted := lanes > 0:
            wanted, got = bound.in_order(wanted, 0, lanes), bound.in_order(got, 0, lanes)
        allowed = bound.floor_of(wanted, dtype, self.wanted_types.get(name, dtype))
        if name in self.room:
            allowed = allowed + (self.room[name].max(initial=0) if is_sorted else self.room[name])
        if rounds and not is_sorted:
            rooms = [each.trial.arrangement.texel_errors.between_runs(name, wanted) for each in self.spreads]
            allowed = allowed + reduce(np.maximum, rooms)
        if is_measured:
            reach, own = (_reach(each, name, wanted, lanes) for each in (self.spread, self.own))
            most = _ROOM_FOR_OWN * reach + (self._most_for_own(wanted, dtype) if dtype.kind == "f" else _STEP)
            allowed = allowed + reach + np.fmin(own, most)
        allowed = bound.past_the_numbers(wanted, allowed, got, may_overflow)
        if self.is_reference and dtype.kind == "f":
            allowed = np.where(bound.is_beyond(wanted, dtype), np.nan, allowed)
        if name in self.undefined and not is_sorted:
            allowed = np.where(self.undefined[name], np.nan, allowed)
        format_ = arrangement.narrow_format(name) if dtype.kind == "f" and not is_sorted else None
        expectation = Expectation(wanted, allowed, allowed, format=format_)
        if (figures := self.figures.get(name)) is not None:
            is_derived = (only_figures is None) | ~np.isfinite(wanted)
            expectation = with_figures(expectation, figures, dtype, is_derived, expectation.defined)
        return Held(got, expectation, compare(got, expectation), is_sorted)


def _reach(spread: Spread | None, name: str, wanted: Array, lanes: int) -> Array:
    reach = np.zeros(wanted.shape)
    if spread and (samples := spread.samples(name)) is not None:
        reach = bound.reach_of(bound.in_order(samples, 1, lanes) if lanes else samples).reshape(wanted.shape)
    if not spread or spread.is_simulated or wanted.dtype.kind != "f":
        return reach
    floats = (each.dtype for each in spread.trial.arrangement.tensors if each.dtype.kind == "f")
    unit = max(precision_of(each).unit for each in floats) if spread.rounds_as_stored else 0.0
    return np.asarray(reach + max(_UNSIMULATED, 16 * unit) * bound.size_of(wanted))


def not_held(wanted: Array) -> Held:
    """For the count of what was judged."""
    expectation = Expectation(wanted, undefined := np.full(wanted.shape, np.nan), undefined)
    return Held(wanted, expectation, compare(wanted, expectation))
