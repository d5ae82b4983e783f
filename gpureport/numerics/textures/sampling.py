"""Which texels a sampler reads, and their weights. Coordinates and extents come in the order x, y, z."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array

FILTERS = ("nearest", "linear")
ADDRESS_MODES = ("clamp-to-edge", "repeat", "mirror-repeat")
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"less": np.less, "less-equal": np.less_equal, "greater": np.greater, "greater-equal": np.greater_equal},
    **{"equal": np.equal, "not-equal": np.not_equal},
    "never": lambda reference, depth: np.zeros(np.broadcast(reference, depth).shape, bool),
    "always": lambda reference, depth: np.ones(np.broadcast(reference, depth).shape, bool),
}
SUBTEXELS = 256  # GPUs keep eight bits of a position within a texel
GATHER_ORDER = (1, 3, 2, 0)  # of the taps of a linear footprint
_FARTHEST = 2.0**40
# For each face of a cube: the directions in which its u and v grow, and in which it lies.
_FACES = np.array([
    [[0, 0, -1], [0, -1, 0], [1, 0, 0]], [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
    [[1, 0, 0], [0, 0, 1], [0, 1, 0]], [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
    [[1, 0, 0], [0, -1, 0], [0, 0, 1]], [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
])  # fmt: skip


class Sampler(Struct, frozen=True):
    mag_filter: str = FILTERS[0]
    min_filter: str = FILTERS[0]
    mipmap_filter: str = FILTERS[0]
    address: tuple[str, ...] = ADDRESS_MODES[:1] * 3
    compare: str | None = None
    lod: tuple[float, float] = (0.0, 32.0)

    @property
    def mixes_texels(self) -> bool:
        """One that compares mixes only its answers."""
        return not self.compare and "linear" in (self.mag_filter, self.min_filter, self.mipmap_filter)


class Tap(NamedTuple):
    texel: tuple[Array, ...]  # for a cube, its face comes third
    weight: Array


def taps(positions: Sequence[Array], extent: Sequence[Any], address: Sequence[str], is_linear: bool) -> list[Tap]:
    """`positions` count in texels."""
    return [
        Tap(tuple(map(_addressed, tap.texel, extent, address)), tap.weight) for tap in _unbounded(positions, is_linear)
    ]


def _unbounded(positions: Sequence[Array], is_linear: bool) -> list[Tap]:
    choices = []
    for position in positions:
        position = np.clip(np.nan_to_num(position - 0.5 * is_linear), -_FARTHEST, _FARTHEST)
        first = np.floor(position).astype(np.int64)
        share = position - first
        choices.append([(first, 1 - share), (first + 1, share)] if is_linear else [(first, np.ones_like(share))])
    return [
        Tap(tuple(index for index, _ in chosen), np.asarray(math.prod(weight for _, weight in chosen)))
        for chosen in itertools.product(*choices)
    ]


def _addressed(index: Array, size: Any, mode: str) -> Array:
    if mode == "mirror-repeat":
        return np.asarray(np.minimum(index % (2 * size), (-1 - index) % (2 * size)))
    return np.asarray(index % size if mode == "repeat" else np.clip(index, 0, size - 1))


def on_cube(direction: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The face that a direction meets, and its u and v there."""
    vectors = np.stack(np.broadcast_arrays(*direction), axis=-1).astype(np.float64)
    axis = 2 - np.argmax(np.abs(vectors[..., ::-1]), axis=-1)  # z wins a tie, then y
    face = 2 * axis + (np.take_along_axis(vectors, axis[..., None], -1)[..., 0] < 0)
    u, v, distance = np.moveaxis(np.einsum("...ij,...j->...i", _FACES[face], vectors), -1, 0)
    return face, [(u / distance + 1) / 2, (v / distance + 1) / 2]


def cube_taps(face: Array, positions: Sequence[Array], size: Any, is_linear: bool) -> list[Tap]:
    """A tap past an edge lies on the next face. One past a corner has no texel, and the others share its weight."""
    if not is_linear:
        return [
            Tap((*tap.texel, face), tap.weight) for tap in taps(positions, [size] * 2, ADDRESS_MODES[:1] * 2, False)
        ]
    flat = _unbounded(positions, is_linear)
    corners = [((x < 0) | (x >= size)) & ((y < 0) | (y >= size)) for (x, y), _ in flat]
    spare = sum(tap.weight * is_corner for tap, is_corner in zip(flat, corners, strict=True)) / 3
    folded = []
    for tap, is_corner in zip(flat, corners, strict=True):
        point = np.stack(np.broadcast_arrays(*((2 * index + 1) / size - 1 for index in tap.texel), 1.0), axis=-1)
        reached, uv = on_cube(list(np.moveaxis(np.einsum("...ij,...i->...j", _FACES[face], point), -1, 0)))
        (nearest,) = cube_taps(reached, [each * size for each in uv], size, is_linear=False)
        folded.append(Tap(nearest.texel, np.where(is_corner, 0.0, tap.weight + spare)))
    return folded


def mip_levels(lod: Array, count: int, is_linear: bool) -> list[tuple[Array, Array]]:
    """One level or two, each with its weight."""
    lod = np.clip(np.nan_to_num(lod), 0, count - 1)
    if not is_linear or not (lod % 1).any():
        return [(np.ceil(lod - 0.5).astype(np.int64), np.ones(lod.shape))]
    return [(np.floor(lod).astype(np.int64), 1 - lod % 1), (np.ceil(lod).astype(np.int64), lod % 1)]
