"""Which texels a sampler reads, with what weights, and what comes of them.

The simulator and the expressions' `sample` share this. Coordinates and extents come in the order x, y, z.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array, widened
from gpureport.numerics.textures.formats import format_named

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


class Tap(Struct, frozen=True):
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
    corners = [((x < 0) | (x >= size)) & ((y < 0) | (y >= size)) for x, y in (tap.texel for tap in flat)]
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


# The functions on textures that expressions may call.


class Lookup(Struct, frozen=True):
    """How one mip level is read."""

    dimensions: int  # of the coordinates
    filter: str = "linear"
    address: Any = ADDRESS_MODES[0]
    layer: Any = None
    offset: Any = 0
    cube: bool = False
    component: int | None = None  # that a gather takes

    def __post_init__(self) -> None:
        if self.dimensions not in ((3,) if self.cube else (1, 2, 3) if self.component is None else (2,)):
            raise ValueError("give a texture, then each coordinate: u, v and any w, or x, y and z for a cube")
        for word, choices in ((self.filter, FILTERS), *((mode, ADDRESS_MODES) for mode in self.modes)):
            if word not in choices:
                raise ValueError(f"{word!r} is not one of: {', '.join(choices)}")

    @property
    def modes(self) -> list[str]:
        return [self.address] * 3 if isinstance(self.address, str) else list(self.address)

    @property
    def first_axis(self) -> int:
        """Of those that are filtered."""
        return int(self.cube or self.layer is not None)

    @property
    def axes(self) -> int:
        return self.first_axis + self.dimensions - self.cube

    def extent(self, texels: Array) -> tuple[int, ...]:
        if texels.ndim - self.axes not in (0, 1) or (texels.ndim > self.axes and texels.shape[-1] > 4):
            hint = "; for an array texture, give `layer`" if texels.ndim > self.axes and not self.first_axis else ""
            raise ValueError(f"{self.dimensions} coordinates do not fit a texture of shape {list(texels.shape)}{hint}")
        return tuple(texels.shape[self.first_axis : self.axes][::-1])

    def read(self, texels: Array, coordinates: Sequence[Any]) -> Array:
        found = [(self._fetched(texels, tap), tap.weight) for tap in self.footprint(texels, coordinates)]
        has_channels = texels.ndim > self.axes
        if self.component is not None:
            chosen = [found[at][0][..., self.component] if has_channels else found[at][0] for at in GATHER_ORDER]
            return np.stack(chosen, axis=-1)
        if len(found) == 1:
            return found[0][0]
        return weighted_sum([(texel, weight[..., None] if has_channels else weight) for texel, weight in found])

    def footprint(self, texels: Array, coordinates: Sequence[Any]) -> list[Tap]:
        extent, is_linear = self.extent(texels), self.filter == "linear" or self.component is not None
        coordinates = np.broadcast_arrays(*coordinates, 0 if self.layer is None else self.layer)[:-1]
        if self.cube:
            face, uv = on_cube(coordinates)
            return cube_taps(face, [each * extent[0] for each in uv], extent[0], is_linear)
        moved = zip(coordinates, extent, np.broadcast_to(self.offset, len(extent)), strict=True)
        return taps([each * size + shift for each, size, shift in moved], extent, self.modes, is_linear)

    def _fetched(self, texels: Array, tap: Tap) -> Array:
        index = tap.texel[::-1]
        if self.layer is not None:
            layer = np.clip(self.layer, 0, len(texels) // (6 if self.cube else 1) - 1).astype(np.int64)
            index = (6 * layer + index[0], *index[1:]) if self.cube else (layer, *index)
        return np.asarray(texels[index])


def weighted_sum(terms: Sequence[tuple[Array, Array]]) -> Array:
    """A term of no weight may be anything."""
    return np.asarray(sum(np.where(weight == 0, 0.0, term * weight) for term, weight in terms))


def levels_of(texture: Any) -> list[Any]:
    return [texture[f"mip{level}"] for level in range(len(texture))] if isinstance(texture, Mapping) else [texture]


def between_levels(results: Sequence[Array], level: Any, is_linear: bool, has_channels: bool) -> Array:
    """`results` has what each mip level gives."""
    if len(results) == 1:
        return results[0]
    lod = np.asarray(level, np.float64)[..., None] if has_channels else np.asarray(level, np.float64)
    chosen = mip_levels(lod, len(results), is_linear)
    return weighted_sum([(each, share * (own == at)) for own, share in chosen for at, each in enumerate(results)])


def sample(texture: Any, *coordinates: Any, level: Any = 0, mipmap_filter: str | None = None, **options: Any) -> Array:
    lookup, levels = Lookup(len(coordinates), component=None, **options), list(map(np.asarray, levels_of(texture)))
    results = [lookup.read(texels, coordinates) for texels in levels]
    return between_levels(results, level, (mipmap_filter or lookup.filter) == "linear", levels[0].ndim > lookup.axes)


def texture_gather(texture: Any, *coordinates: Any, component: int = 0, **options: Any) -> Array:
    return Lookup(len(coordinates), component=component, **options).read(np.asarray(levels_of(texture)[0]), coordinates)


def centres(*shape: int) -> tuple[Array, ...]:
    """The coordinates of each texel's centre, as u, v and w, for a shape that ends in the width."""
    return tuple((index + 0.5) / size for index, size in zip(np.indices(shape, sparse=True), shape, strict=True))[::-1]


def as_format(values: Any, name: str) -> Array:
    return widened(format_named(name).rounded(values))
