"""How far a Python reference's integers may be off, where they move with its inputs."""

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array
from gpureport.numerics.jumps import span_of_jumps
from gpureport.numerics.nudges import UNITS, Experiment, median, peak
from gpureport.numerics.tolerance import Span

_FARTHER = 16  # times the usual nudge, to tell a slope from a jump
_ROUNDINGS = 2  # that no figures can forbid on the way to an integer


class Steps(Struct, frozen=True):
    error: Array  # beyond the span
    least: Array  # the part of `error` that holds whatever the config's figures
    jumps: Array
    span: Span | None = None


def allow_steps(experiment: Experiment, name: str, moved: Array, as_float: Array) -> Steps:
    """`as_float` is the bound that a float would have."""
    whole = np.ceil(moved)
    slopes = _slopes(experiment, name, whole) if peak(moved) >= 1 else np.zeros(moved.shape, bool)
    jumps = (moved >= 1) & ~slopes
    if peak(moved) < 1 or (peak(moved) == 1 and slopes.any()):
        return Steps(2 * whole, whole, np.zeros_like(jumps))
    step = max(1, int(np.gcd.reduce(whole[whole < 2**53].astype(np.int64))))
    least = np.where(jumps, 0.0, step * np.ceil(_ROUNDINGS * whole / UNITS / step))
    error = np.where(whole == 0, 0.0, np.ceil(as_float) + whole)
    # Beside slopes, what seems to jump may be one more slope, whose terms cancelled in the trials.
    error = np.where(jumps, np.minimum(error, median(error[slopes])), error)
    span = span_of_jumps(experiment, name, ~slopes, may_share=not slopes.any()) if jumps.any() else None
    return Steps(error, least, jumps, span)


def _slopes(experiment: Experiment, name: str, moved: Array) -> Array:
    """The elements that move in proportion to the inputs, as a fixed-point number does and an index does not."""
    wanted, slopes = experiment.wanted[name].astype(np.float64), np.zeros(moved.shape, bool)
    for _ in range(2):  # an element's terms may cancel in one direction
        nudges = experiment.nudges()
        ahead, behind = (experiment.along(nudges, side * _FARTHER) for side in (1, -1))
        if ahead and behind:
            rise, fall = ahead[name] - wanted, wanted - behind[name]
            slopes |= (moved > 0) & (np.abs(rise) > 2 * moved) & (np.abs(rise - fall) <= np.abs(rise + fall) / 4)
    # Among many indexes, a few look like that by chance.
    return np.asarray(slopes & (2 * np.count_nonzero(slopes) >= np.count_nonzero(moved)))
