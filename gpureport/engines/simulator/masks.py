"""A set of lanes."""

import numpy as np

from gpureport.wgsl.values import Lanes


class Mask:
    """Never changed once it is made."""

    __slots__ = ("_lanes", "count", "flags", "is_full")

    def __init__(self, flags: Lanes) -> None:
        self.flags = flags
        self.count = int(np.count_nonzero(flags))
        self.is_full = self.count == len(flags)
        self._lanes: Lanes | None = None

    @property
    def lanes(self) -> Lanes:
        if self._lanes is None:
            self._lanes = self.flags.nonzero()[0]
        return self._lanes

    def where(self, condition: Lanes) -> "Mask | None":
        """None in place of an empty one."""
        if len(condition) == 1:
            return self if condition[0] else None
        part = Mask(condition if self.is_full else condition & self.flags)
        return self if part.count == self.count else part if part.count else None

    def without(self, part: "Mask") -> "Mask":
        return Mask(self.flags ^ part.flags)

    def joined(self, other: "Mask | None") -> "Mask":
        return Mask(self.flags | other.flags) if other else self

    def pick(self, array: Lanes) -> Lanes:
        """The entries of these lanes, or the single one that all lanes share."""
        return array if self.is_full or array.shape[-1] == 1 else array.take(self.lanes, axis=-1)

    def spread(self, array: Lanes) -> Lanes:
        """One entry for each of these lanes."""
        picked = self.pick(array)
        return picked if picked.shape[-1] == self.count else np.repeat(picked, self.count, axis=-1)

    def blend(self, inside: Lanes, outside: Lanes) -> Lanes:
        return np.where(self.flags, inside, outside)
