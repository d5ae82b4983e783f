"""Something that is wrong with the buffers that a run left."""

import numpy as np
from msgspec import Struct

from gpureport.config.model import buffer_of
from gpureport.numerics.dtypes import Array
from gpureport.numerics.judge import Comparison
from gpureport.numerics.tolerance import Expectation
from gpureport.places import Place
from gpureport.results.kinds import Kind


class Fault(Struct, frozen=True):
    kind: Kind
    what: str  # a clause about the buffer, which the count of elements completes
    tensor: str | None = None
    got: Array | None = None
    expectation: Expectation | None = None
    comparison: Comparison | None = None
    detail: str = ""
    location: Place | None = None
    stray_offset: int | None = None  # in bytes, of a write that lies outside the tensor
    fix: str = ""
    has_wanted_values: bool = True
    is_relative: bool = False  # it differs from another run, and which of the two is right is not known
    among: frozenset[str] = frozenset()  # the buffers that `verify` was given, if it is what failed

    @property
    def buffers(self) -> frozenset[str]:
        return self.among or frozenset([buffer_of(self.tensor or "")])


def flagged(kind: Kind, what: str, name: str, got: Array, flags: Array, fix: str = "") -> Fault:
    """Elements that are wrong whatever they should have been."""
    anything = Expectation(np.zeros(flags.shape), endless := np.full(flags.shape, np.inf), endless)
    return Fault(kind, what, name, got, anything, all_wrong(flags), fix=fix, has_wanted_values=False)


def all_wrong(flags: Array) -> Comparison:
    endless = np.where(flags, np.inf, 0.0)
    return Comparison(flags, endless, endless)
