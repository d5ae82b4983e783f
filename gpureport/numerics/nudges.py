"""Small changes to a Python reference's inputs, and measures of what they do to its results."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from msgspec import Struct

from gpureport.errors import UserError
from gpureport.numerics.blocks import each_block
from gpureport.numerics.dtypes import Array, Precision

Arrays = Mapping[str, Array]

UNITS = 16  # of rounding, in the largest nudge
# One element may round well by luck, so a small output is sampled at several inputs.
FEW_ELEMENTS, TRIALS_FOR_FEW = 16, 6
_MEDIAN_SAMPLE = 10_000


class Experiment(Struct, frozen=True):
    """A reference at one set of inputs."""

    reference: Callable[[Arrays], Arrays]
    inputs: Arrays
    varied: list[str]  # the float inputs that may be disturbed
    wanted: Arrays
    precision: Precision
    rng: np.random.Generator

    def nudges(self) -> Arrays:
        """Never near zero: among many elements, one would be left almost still in every trial."""
        shares = {name: self.rng.uniform(-0.5, 0.5, self.inputs[name].shape) for name in self.varied}
        return {name: UNITS * self.precision.unit * (share + np.copysign(0.5, share)) for name, share in shares.items()}

    def along(self, nudges: Mapping[str, Array | float], times: float) -> Arrays | None:
        return self.given(scaled(self.inputs, {name: times * share for name, share in nudges.items()}))

    def given(self, changed: Arrays) -> Arrays | None:
        """None where the reference refuses these inputs, or gives other shapes for them."""
        try:
            results = self.reference({**self.inputs, **changed})
        except UserError:
            return None
        return results if all(n in results and results[n].shape == x.shape for n, x in self.wanted.items()) else None


def scaled(inputs: Arrays, shares: Mapping[str, Array | float]) -> Arrays:
    """A product leaves zeros and infinite masks as they are."""
    return {**inputs, **{name: np.asarray(inputs[name] * (1 + share)) for name, share in shares.items()}}


def peak(array: Array) -> float:
    return max(each_block(_peak_at_once, array))


def _peak_at_once(array: Array) -> float:
    sizes = np.abs(array, dtype=np.float64)
    if math.isfinite(largest := float(sizes.max(initial=0))):  # far faster than with `where`
        return largest
    return float(sizes.max(initial=0, where=np.isfinite(array)))


def median(array: Array) -> float:
    sample = np.ravel(array)[:: np.size(array) // _MEDIAN_SAMPLE | 1]
    finite = sample[np.isfinite(sample)]
    return float(np.median(finite)) if finite.size else 0.0


def distance(a: Array, b: Array) -> Array:
    return np.abs(np.subtract(a, b, dtype=np.float64)) if a.shape == b.shape else np.full(b.shape, np.nan)
