"""Infinities that a reference writes on purpose. WGSL has no portable way to write one, so a huge number will do."""

import numpy as np

from gpureport.numerics.bounds.bounded import Bounded
from gpureport.numerics.dtypes import Array, DType, Precision, precision_of
from gpureport.numerics.tolerance import Expectation
from gpureport.records import replace

# The smallest mask in common use is -10,000, which some kernels add to the value that it hides.
LEAST_STAND_IN = 5000.0


def with_masks(
    expectation: Expectation, reference: Bounded, dtype: DType, precision: Precision, input_peak: float | None
) -> Expectation:
    """An overflow has no error bound, and a mask has one. `input_peak` is None on everyday values."""
    if not (reference.is_float and (masked := np.isinf(reference.value) & np.isfinite(reference.error)).any()):
        return expectation
    sizes = np.abs(reference.value[np.isfinite(reference.value)])
    if input_peak is not None and max(input_peak, sizes.max(initial=0)) > LEAST_STAND_IN / 2:
        return expectation  # such values could outweigh a mask that is added to them
    largest = min(precision.largest, precision_of(dtype).largest) if dtype.kind == "f" else np.iinfo(dtype).max
    stand_in = min(max(LEAST_STAND_IN, 2 * float(np.median(sizes)) if sizes.size else 0), largest / 2)
    room: Array | float = 0.0
    if dtype.kind != "f":  # the wanted value is the type's own limit
        masked, room = masked & (expectation.wanted != 0), np.floor(expectation.magnitude - stand_in)
    allowed, derived = (np.where(masked, room, bound) for bound in (expectation.allowed, expectation.derived))
    return replace(expectation, allowed=allowed, derived=derived, stand_in=stand_in if dtype.kind == "f" else None)
