"""The functions on textures that expressions may call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array, widened
from gpureport.numerics.textures.formats import format_named
from gpureport.numerics.textures.sampling import (
    ADDRESS_MODES,
    FILTERS,
    GATHER_ORDER,
    Tap,
    cube_taps,
    mip_levels,
    on_cube,
    taps,
)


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
            hint = "; for an array texture, give `layer`" * (texels.ndim > self.axes and not self.first_axis)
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
