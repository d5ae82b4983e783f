"""Which invocation each lane of a slice is."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpureport.engines.interface import Dispatch
from gpureport.wgsl.values import Lanes

# How a workgroup's invocations may be dealt to subgroups: the keys to sort them by, the most significant last.
_SORT_KEYS: dict[str, Callable[[Lanes, Lanes, Lanes], tuple[Lanes, ...]]] = {
    "row by row": lambda x, y, z: (x, y, z),
    "column by column": lambda x, y, z: (z, y, x),
    "in tiles of 2x2": lambda x, y, z: (x % 2, y % 2, x // 2, y // 2, z),
}
LANE_ORDERS = tuple(_SORT_KEYS)


class Grid:
    def __init__(self, dispatch: Dispatch, workgroups: Lanes, subgroup_size: int, lane_order: str) -> None:
        """`workgroups` are numbered through all the sets of buffers."""
        assert isinstance(dispatch.groups, tuple), "the counts have been read by now"
        self._groups = dispatch.groups
        self._size = dispatch.kernel.workgroup_size
        self._lane_order = lane_order
        self.invocations = dispatch.kernel.invocations  # in a workgroup
        self.workgroup_count = len(workgroups)
        self.subgroup_size = subgroup_size
        self.subgroups = -(-self.invocations // subgroup_size)  # in a workgroup
        self.lane_count = len(workgroups) * self.invocations
        # For each lane: its workgroup within the slice, and its place there.
        self.workgroup, self.local_index = np.divmod(np.arange(self.lane_count), self.invocations)
        numbers = workgroups[self.workgroup]
        self.invocation = numbers * self.invocations + self.local_index  # unlike that of any other slice's lane
        # Which set of buffers it works on, and its workgroup within that dispatch.
        self.copy, self.workgroup_index = np.divmod(numbers, math.prod(self._groups))

    def workgroups_of(self, flags: Lanes) -> Lanes:
        return np.asarray(flags.reshape(-1, self.invocations).any(axis=1))

    def describe(self, lane: int) -> str:
        local, group = _shown(self.local_index[lane], self._size), _shown(self.workgroup_index[lane], self._groups)
        return f"invocation {local} of workgroup {group}"

    @cached_property
    def _rank(self) -> Lanes:
        keys = _SORT_KEYS[self._lane_order](*_coordinates(np.arange(self.invocations), self._size))
        return np.asarray(np.argsort(np.lexsort(keys))[self.local_index])

    @cached_property
    def subgroup(self) -> Lanes:
        """For each lane, its subgroup within the slice."""
        return np.asarray(self.workgroup * self.subgroups + self._rank // self.subgroup_size)

    @cached_property
    def subgroup_lane(self) -> Lanes:
        return self._rank % self.subgroup_size

    @cached_property
    def subgroup_members(self) -> Lanes:
        """A row of lanes for each subgroup, with -1 where it has no invocation."""
        members = np.full((self.workgroup_count * self.subgroups, self.subgroup_size), -1)
        members[self.subgroup, self.subgroup_lane] = np.arange(self.lane_count)
        return members

    def builtin(self, name: str) -> Lanes:
        value = self._builtin(name).astype(np.uint32)
        # What all lanes agree on is kept once, and so is all that is worked out from it.
        return value[..., :1] if (value == value[..., :1]).all() else value

    def _builtin(self, name: str) -> Lanes:
        match name:
            case "local_invocation_index":
                return self.local_index
            case "local_invocation_id":
                return _coordinates(self.local_index, self._size)
            case "workgroup_index":
                return self.workgroup_index
            case "workgroup_id":
                return _coordinates(self.workgroup_index, self._groups)
            case "global_invocation_id":
                return np.asarray(
                    self._builtin("workgroup_id") * np.c_[[*self._size]] + self._builtin("local_invocation_id")
                )
            case "global_invocation_index":
                x, y, z = self._builtin("global_invocation_id")
                return np.asarray(x + self._size[0] * self._groups[0] * (y + self._size[1] * self._groups[1] * z))
            case "subgroup_invocation_id":
                return self.subgroup_lane
            case "subgroup_id":
                return self.subgroup % self.subgroups
        same_for_all = {
            "num_workgroups": self._groups,
            "subgroup_size": self.subgroup_size,
            "num_subgroups": self.subgroups,
        }
        return np.array(same_for_all[name])[..., None]


BUILTIN_VALUES = (
    *("local_invocation_index", "local_invocation_id", "workgroup_index", "workgroup_id", "num_workgroups"),
    *("global_invocation_id", "global_invocation_index"),
    *("subgroup_invocation_id", "subgroup_id", "subgroup_size", "num_subgroups"),
)


def _coordinates(index: Lanes, extent: tuple[int, int, int]) -> Lanes:
    return np.stack(np.unravel_index(index, extent[::-1])[::-1])


def _shown(index: Lanes, extent: tuple[int, int, int]) -> str:
    x, y, z = _coordinates(index, extent)
    return f"({x}, {y}, {z})" if extent[2] > 1 else f"({x}, {y})" if extent[1] > 1 else str(x)
