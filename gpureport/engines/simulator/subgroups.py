"""Subgroup and quad operations, among the active lanes of each subgroup."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpureport.engines.simulator.machine import Thread
from gpureport.wgsl.semantics.tree import Operation
from gpureport.wgsl.values import Lanes

_COMBINERS: dict[str, np.ufunc] = {
    **{"Add": np.add, "Mul": np.multiply, "Min": np.fmin, "Max": np.fmax, "All": np.logical_and, "Any": np.logical_or},
    **{"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor},
}
# The lane that each reads from, given its own place in the subgroup and the call's second argument.
_SOURCES: dict[str, Callable[..., Lanes]] = {
    **dict.fromkeys(("subgroupShuffle", "subgroupBroadcast"), lambda own, chosen: own * 0 + chosen),
    "subgroupShuffleXor": lambda own, mask: own ^ mask,
    "subgroupShuffleUp": lambda own, delta: own - delta,
    "subgroupShuffleDown": lambda own, delta: own + delta,
    "quadBroadcast": lambda own, chosen: own // 4 * 4 + chosen,
    "quadSwapX": lambda own: own ^ 1,
    "quadSwapY": lambda own: own ^ 2,
    "quadSwapDiagonal": lambda own: own ^ 3,
}
_BY_ONE_DELTA = ("subgroupShuffleXor", "subgroupShuffleUp", "subgroupShuffleDown")


def is_subgroup_operation(name: str) -> bool:
    return name.startswith(("subgroup", "quad")) and not name.startswith(("subgroupBarrier", "subgroupMatrix"))


def subgroup_operation(thread: Thread, call: Operation, operands: Sequence[Lanes]) -> Lanes:
    grid, name = thread.part.grid, call.name
    members = grid.subgroup_members
    is_active = thread.active.flags[members] & (members >= 0)
    value = operands[0] if operands else np.ones(1, bool)
    value = np.broadcast_to(value, (*value.shape[:-1], grid.lane_count))
    if name in _SOURCES:
        return _shuffled(thread, call, value, operands[1:], is_active)
    if name in ("subgroupElect", "subgroupBroadcastFirst"):
        first = is_active.argmax(axis=1)[grid.subgroup]
        return np.asarray(
            first == grid.subgroup_lane if name == "subgroupElect" else value[..., members[grid.subgroup, first]]
        )
    if name == "subgroupBallot":
        votes = np.zeros((len(members), 128), bool)
        votes[:, : grid.subgroup_size] = value[members] & is_active
        return np.packbits(votes, axis=1, bitorder="little").view(np.uint32).T[:, grid.subgroup]
    combine = _COMBINERS[name.removeprefix("subgroup").removeprefix("Inclusive").removeprefix("Exclusive")]
    neutral = _neutral(combine, value.dtype)
    running = combine.accumulate(np.where(is_active, value[..., members], neutral), axis=-1, dtype=value.dtype)
    if "Exclusive" in name:
        running = np.roll(running, 1, axis=-1)
        running[..., 0] = neutral
    return running[..., grid.subgroup, grid.subgroup_lane if "clusive" in name else -1]


def _neutral(combine: np.ufunc, dtype: np.dtype[Any]) -> Lanes:
    if combine.identity is not None:
        return np.array(combine.identity).astype(dtype)
    if dtype.kind == "f":
        return np.array(np.nan, dtype)  # which fmin and fmax pass over
    return np.array(np.iinfo(dtype).max if combine is np.fmin else np.iinfo(dtype).min, dtype)


def _shuffled(thread: Thread, call: Operation, value: Lanes, numbers: Sequence[Lanes], is_active: Lanes) -> Lanes:
    """WGSL leaves open what a lane that is not active gives. Here it is zero."""
    grid = thread.part.grid
    source = _SOURCES[call.name](grid.subgroup_lane, *numbers)
    place = source % grid.subgroup_size
    is_absent = (source != place) | ~is_active[grid.subgroup, place]
    result = value[..., grid.subgroup_members[grid.subgroup, place]]
    if thread.active.where(is_absent):
        result = np.where(is_absent, np.zeros((), value.dtype), result)
        for watcher in thread.watchers:
            result = watcher.borrowed(thread, call, is_absent, False, result)
    if call.name in _BY_ONE_DELTA and thread.watchers and len(numbers[0]) > 1:
        deltas = numbers[0][grid.subgroup_members]
        first = np.take_along_axis(deltas, is_active.argmax(axis=1, keepdims=True), axis=1)
        is_uneven = ((deltas != first) & is_active).any(axis=1)[grid.subgroup]
        for watcher in thread.watchers if is_uneven.any() else ():
            result = watcher.borrowed(thread, call, is_uneven, True, result)
    return result
