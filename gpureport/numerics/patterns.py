"""Where an output's wrong elements lie, in words and as a map."""

import math
from collections.abc import Callable

import numpy as np

from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.patterns import MOSTLY, as_layers, describe_texels, worst_layer, wrong_shares
from gpureport.results.cases import ErrorMap
from gpureport.results.texels import Axes

_MAP_CELLS = 64


def describe_pattern(wrong: Array, got: Array, wanted: Array, axes: Axes = ()) -> str:
    if wrong.size == 1:
        return ""
    content = _content(got[wrong].astype(np.float64), wanted[wrong].astype(np.float64))
    # "All NaN" would read as true of the whole output.
    subject = "all" if wrong.all() else "it is" if np.count_nonzero(wrong) == 1 else "each wrong one is"
    return ", ".join(filter(None, [describe_position(wrong, axes), content and f"{subject} {content}"]))


def describe_position(wrong: Array, axes: Axes = ()) -> str:
    """An index has no thousands separator, which would read as a pair of coordinates."""
    if wrong.size == 1:
        return ""
    if axes:
        return describe_texels(wrong, axes)
    if wrong.all():
        return "every element"
    names = [f"index of axis {axis}" for axis in range(wrong.ndim)]
    # Three or four may be the channels of an image in a buffer, whose rows and columns are then other axes.
    if wrong.ndim < 3 or wrong.shape[-1] not in (3, 4):
        names[-2:] = "row", "column"
    if wrong.ndim > 1 and np.count_nonzero(wrong) > 1:
        for axis in reversed(range(wrong.ndim)):
            share = wrong_shares(wrong, axis)
            words = _run(np.flatnonzero(share), len(share), names[axis], str)
            if words and share[share > 0].mean() >= MOSTLY:
                return words

    def coordinates(index: int) -> str:
        return str([int(each) for each in np.unravel_index(index, wrong.shape)])

    return _run(np.flatnonzero(wrong), wrong.size, "element", coordinates, "flat index" if wrong.ndim > 1 else "index")


def _run(indexes: Array, size: int, noun: str, name: Callable[[int], str], numbering: str = "") -> str:
    first, last, count = int(indexes[0]), int(indexes[-1]), len(indexes)
    if count == size:
        return ""
    if count == 1:
        return (
            f"only the {'last' if last else 'first'} {noun}" if last in (0, size - 1) else f"only {noun} {name(last)}"
        )
    if count >= 0.9 * (last - first + 1):
        every = f"nearly every {noun}" if count <= last - first else f"every {noun}"
        if last == size - 1:
            return f"{every} from {name(first)}" if first else ""
        return f"{every} before {name(last + 1)}" if first == 0 else f"{every} from {name(first)} to {name(last)}"
    period = int(np.gcd.reduce(np.diff(indexes)))
    whole_count = len(range(first % period, size, period))
    if period > 1 and count > 2 and count >= MOSTLY * whole_count:
        which = f"whose {numbering} is" if numbering else "that is"
        every = "nearly every" if count < whole_count else "every"
        return f"{every} {noun} {which} {first % period} modulo {period}"
    return ""


def _content(got: Array, wanted: Array) -> str:
    if np.isnan(got).all():
        return "NaN"
    if not got.any():
        return "zero"
    if np.isinf(wanted).all():
        return "under the mask"
    with np.errstate(all="ignore"):
        ratios = got / wanted
        may_be_scaled = len(got) > 2 and np.isfinite(ratios).all()
        is_scaled = may_be_scaled and np.ptp(ratios) < 0.01 * min(abs(ratios[0] - 1), abs(ratios[0]))
    return f"{ratios[0]:.6g} times the wanted value" if is_scaled else ""


def error_map(wrong: Array, axes: Axes = ()) -> ErrorMap:
    layer = None
    if axes:
        layer = worst_layer(layers := as_layers(wrong, axes))
        wrong = layers[layer or 0].any(axis=-1)
    matrix = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    steps = [math.ceil(size / _MAP_CELLS) for size in matrix.shape]
    starts = [np.arange(0, size, step) for size, step in zip(matrix.shape, steps, strict=True)]
    counts = np.add.reduceat(np.add.reduceat(matrix, starts[1], axis=1, dtype=np.int64), starts[0], axis=0)
    areas = np.outer(*(np.diff(start, append=size) for start, size in zip(starts, matrix.shape, strict=True)))
    cells = tuple("".join(".123456789"[level] for level in row) for row in -(-9 * counts // areas))
    return ErrorMap(wrong.shape, steps[0], steps[1], cells, layer)
