"""Values for where WGSL lets a GPU give any."""

from collections.abc import Callable

import numpy as np

from gpureport.numerics.dtypes import DType
from gpureport.wgsl.values import Lanes, Value, each_array


def with_stand_ins(value: Value, flags: Lanes, sign: int, peak: Callable[[DType], Lanes] | None = None) -> Value:
    """Finite, so that one times zero stays harmless, and large, so that one in a maximum does not.

    With `peak`, floats lie only a little past that magnitude, so that they overflow no sooner than the data does.
    """

    def replaced(array: Lanes) -> Lanes:
        cycle = np.arange(len(flags)) % 11
        numbers = 1000 + 37 * cycle
        if array.dtype.kind == "f" and peak:
            numbers = np.clip(peak(array.dtype) * 1.03, 5 + cycle, numbers)
        if array.dtype.kind == "u" and sign < 0:
            numbers = numbers * 0x01010101 % 0x3C000000  # not zero in any byte, and finite if read as floats
        return np.where(flags, (numbers if array.dtype.kind == "u" else sign * numbers).astype(array.dtype), array)

    return each_array(replaced, value)
