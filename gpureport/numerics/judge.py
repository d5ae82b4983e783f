"""Holds an output to its expectation, element by element."""

import math

import numpy as np
from msgspec import Struct

from gpureport.numerics.blocks import Key, in_threads, keys_of
from gpureport.numerics.bounds.bounded import Ties
from gpureport.numerics.dtypes import Array
from gpureport.numerics.tolerance import Expectation

_WORST = 5
_LEAST = 5e-324  # in place of an allowance of zero, so that no error is no share of it


class Comparison(Struct, frozen=True):
    wrong: Array
    error: Array  # zero where the element is undefined, a legal tie, or huge enough for a mask
    share: Array  # of the allowed error; infinite for NaN, and where none was allowed
    # For a large output, `error` and `share` are kept only at these flat indexes, which have the greatest of each.
    kept: Array | None = None

    @property
    def passed(self) -> bool:
        return not self.wrong.any()

    def nearest(self) -> tuple[int, float, float]:
        """The flat index of the element that used most of its allowance, its error, and that share."""
        at = int(self.share.argmax())
        return at if self.kept is None else int(self.kept[at]), float(self.error.item(at)), float(self.share.item(at))

    def worst(self) -> Array:
        """The flat indexes of the few that are most wrong, the worst first."""
        wrong, error, share = np.ravel(self.wrong), np.ravel(self.error), np.ravel(self.share)
        chosen = np.flatnonzero(wrong if self.kept is None else wrong[self.kept])
        if len(chosen) > _WORST:
            chosen = chosen[share[chosen] >= np.partition(share[chosen], -_WORST)[-_WORST]]
        ranked = chosen[np.lexsort((-np.nan_to_num(error[chosen], nan=np.inf), -share[chosen]))][:_WORST]
        return np.asarray(ranked if self.kept is None else self.kept[ranked])


def compare(got: Array, expectation: Expectation) -> Comparison:
    if got.shape != expectation.wanted.shape:
        raise ValueError(f"got shape {got.shape}, wanted {expectation.wanted.shape}")
    if not expectation.is_large:
        return _compare_at_once(got, expectation)
    wrong = np.zeros(got.shape, bool)

    def extremes(key: Key) -> tuple[Array, Array, Array]:
        block = _compare_at_once(got[key], expectation.part(key))
        peaks = {block.share.argmax(), block.error.argmax()}
        if not block.passed:
            wrong[key] = block.wrong
            peaks.update(block.worst())
        chosen = np.array(sorted(peaks))
        start = sum(each.start * math.prod(got.shape[axis + 1 :]) for axis, each in enumerate(key))
        return block.error.flat[chosen], block.share.flat[chosen], start + chosen

    return Comparison(wrong, *map(np.concatenate, zip(*in_threads(extremes, keys_of(got.shape)), strict=True)))


@np.errstate(all="ignore")
def _compare_at_once(got: Array, expectation: Expectation) -> Comparison:
    wanted, allowed = expectation.wanted, expectation.allowed
    error = np.abs(np.subtract(got, wanted, dtype=np.float64))
    if got.dtype.kind != "f":
        error = np.maximum(error, got != wanted)  # float64 cannot tell all 64-bit integers apart
    if (span := expectation.span) is not None:
        error = np.maximum(error - np.where(got < wanted, span.below, span.above), 0.0)
    if expectation.ties is not None:
        error = np.where(allowed > 0, np.where(_is_legal_tie(got, expectation.ties), 0.0, np.fmax(error, 1)), error)
        allowed = allowed * 0.0
    if expectation.stand_in is not None:
        shortfall = np.maximum(expectation.stand_in - np.sign(wanted) * got.astype(np.float64), 0.0)
        error = np.where(expectation.masked, shortfall, error)
    share = error / np.maximum(allowed, _LEAST, dtype=np.float64)
    if share.max(initial=0) < 1:  # as it is not with any NaN
        return Comparison(np.zeros(got.shape, bool), np.asarray(error), np.asarray(share))
    if expectation.undefined_count:
        error, allowed, share = (np.where(expectation.defined, each, 0.0) for each in (error, allowed, share))
    # Written as "passes if", so that NaN fails. So does the share: fmin gives infinity for NaN.
    return Comparison(np.asarray(~(error <= allowed)), np.asarray(error), np.asarray(np.fmin(share, np.inf)))


def _is_legal_tie(got: Array, ties: Ties) -> Array:
    count = ties.low.shape[1]
    is_index = (got >= 0) & (got < count) & (got % 1 == 0)
    index, row = np.where(is_index, got, 0).astype(np.int64), ties.row[ties.slot]
    low, high = ties.low[row, index], ties.high[row, index]
    meets = (high >= ties.wanted_low[ties.slot]) & (low <= ties.wanted_high[ties.slot])
    # A sort may not give one index in two places.
    holder = np.zeros(ties.low.shape, np.int64)
    holder[row, index] = ties.slot
    return np.asarray(is_index & meets & (holder[row, index] == ties.slot))
