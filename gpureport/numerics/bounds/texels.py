"""What storing, loading and filtering texels may cost in accuracy, on any GPU."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from gpureport.numerics.bounds import decisions
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain, plain_options
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import SMALLEST_NORMAL, Format, format_named
from gpureport.numerics.textures.sampling import SUBTEXELS, Lookup, between_levels, levels_of
from gpureport.records import replace

ACROSS_SEAMS = "across seams"  # in place of an address mode: on a cube, any texel counts as near
_F32_UNIT = 2.0**-23
_NORMALISED_STEPS = 0.6  # Direct3D's allowance for a float that becomes a normalised integer
_WIDENED_STEP = 2.0**-14  # two steps of the 16 bits to which a texture unit may widen a normalised channel
# In texels along each axis: one fixed-point step for the position, and one for the products of the weights.
_WEIGHT_DOUBT = 2 / SUBTEXELS
_LEVEL_DOUBT = 1 / 16  # Vulkan asks for only four bits of a level's fraction


def store_error(format_: Format, values: Array) -> Any:
    """From a value within its limits to the one that is stored. NaN where a float overflows."""
    if format_.is_integer or not format_.is_narrow:
        return 0.0
    if format_.is_normalised:
        return _NORMALISED_STEPS * format_.step(values)
    size = np.abs(values)
    error = np.where(size < SMALLEST_NORMAL, SMALLEST_NORMAL, format_.step(values))  # rounded either way, or flushed
    return np.where(size <= format_.largest, error, np.where(np.isinf(size), 0.0, np.nan))


def clamped(ar: Arithmetic, x: Bounded, format_: Format) -> Bounded:
    if not format_.is_narrow or format_.encoding == "float":
        return x
    if not format_.is_integer:
        x = ar.real(x)
        value = np.clip(x.value, *format_.limits)
        return replace(x, value=value, error=0.0 if x.is_exact else np.maximum(x.error - np.abs(value - x.value), 0))
    whole = decisions.astype(ar, x, format_.dtype)
    return replace(whole, value=format_.rounded(whole.value))


def as_format(ar: Arithmetic, operand: Any, name: str) -> Bounded:
    x = clamped(ar, ar.lift(operand), format_ := format_named(name))
    if format_.is_integer:
        return x
    value, size = format_.rounded(x.value).astype(np.float64), np.abs(x.value) + x.error
    if (x.quantum or x.is_exact) and np.array_equal(value, x.value):
        return x
    return Bounded(value, x.error + np.abs(value - x.value) + store_error(format_, size))


def load_error(format_: Format, texels: Array) -> Any:
    """Only 0 and 1 are sure to come out of a normalised channel exactly."""
    if not format_.is_normalised:
        return 0.0
    error = 2 * _F32_UNIT * np.abs(texels)
    if format_.is_depth:  # a reference is rounded to the format before it is compared
        error = error + format_.step(texels)
    elif format_.encoding == "srgb":
        return np.where(np.arange(4) < 3, format_.step(texels), error)
    elif format_.encoding == "snorm" or format_.bits[0] not in (8, 16):
        error = error + _WIDENED_STEP
    return np.where(np.trunc(texels) == texels, 0.0, error)


def nearby(texels: Array, axes: Sequence[int], modes: Sequence[str]) -> tuple[Array, Array]:
    """The least and the greatest of the texels that one sample may mix with each."""
    least = greatest = texels
    for axis, mode in zip(axes, modes, strict=False):
        if mode == ACROSS_SEAMS:
            least, greatest = least.min(axis, keepdims=True), greatest.max(axis, keepdims=True)
            continue
        how: Any = "wrap" if mode == "repeat" else "clip"
        sides = np.arange(texels.shape[axis]) + np.array([[-1], [1]])
        least = reduce(np.minimum, (least.take(side, axis, mode=how) for side in sides), least)
        greatest = reduce(np.maximum, (greatest.take(side, axis, mode=how) for side in sides), greatest)
    return np.broadcast_to(least, texels.shape), np.broadcast_to(greatest, texels.shape)


def weight_doubt(extent: Sequence[int], mixes_exactly: bool) -> float:
    """Summed over the axes, with the rounding of coordinates up to 1."""
    of_weights = 0.0 if mixes_exactly else _WEIGHT_DOUBT
    return sum(of_weights + 4 * _F32_UNIT * size for size in extent)


def blend_error(format_: Format, sizes: Array, dimensions: int, mixes_exactly: bool) -> Any:
    """A texture unit may round to the format's own precision after it has mixed along each axis."""
    if mixes_exactly or not format_.is_narrow:
        return 4 * dimensions * _F32_UNIT * sizes
    return dimensions * format_.step(sizes) + (0.0 if format_.is_normalised else SMALLEST_NORMAL)


def _read(ar: Arithmetic, lookup: Lookup, texels: Bounded, coordinates: Sequence[Bounded]) -> Bounded:
    centre, extent = [each.value for each in coordinates], lookup.extent(texels.value)
    value = lookup.read(texels.value, centre)
    data = texels.value.astype(np.float64)
    axes = range(lookup.axes)[::-1] if lookup.cube else range(lookup.first_axis, lookup.axes)[::-1]
    # How far each coordinate may be off, in texels.
    scales = [extent[0] / np.maximum.reduce(np.broadcast_arrays(*map(np.abs, centre)))] * 3 if lookup.cube else extent
    slips = [(x.error + 2 * ar.unit * np.abs(x.value)) * scale for x, scale in zip(coordinates, scales, strict=True)]
    slip = np.asarray(sum(slips))[..., None] if value.ndim > np.broadcast(*centre, lookup.layer).ndim else sum(slips)
    if lookup.filter == "linear" and lookup.component is None:
        least, greatest = nearby(data, axes, [ACROSS_SEAMS] * 3 if lookup.cube else lookup.modes)
        rounding = 2 * len(extent) * ar.unit * np.maximum(np.abs(least), np.abs(greatest))
        error = lookup.read(texels.errors + rounding, centre)
        error = error + (slip + weight_doubt(extent, ar.mixes_exactly)) * lookup.read(greatest - least, centre)
    else:  # near the edge between two texels, either may be taken
        error = lookup.read(texels.errors, centre)
        reaches = [(own + 1 / SUBTEXELS) / scale for own, scale in zip(slips, scales, strict=True)]
        corners = [] if ar.firm else list(itertools.product((-1, 1), repeat=len(centre)))
        for sides in corners:
            moved = [each + side * reach for each, side, reach in zip(centre, sides, reaches, strict=True)]
            change = np.abs(lookup.read(data, moved) - value)
            if change.any():
                ar.forked = True
            error = np.maximum(error, change + lookup.read(texels.errors, moved))
    if lookup.cube and lookup.component is not None:  # at a corner, the GPU makes up a fourth texel
        has_corner = np.logical_or.reduce([tap.weight == 0 for tap in lookup.footprint(data, centre)])
        error = np.where(has_corner[..., None], np.nan, error)
    return Bounded(value, np.where(slip < 0.5, error, np.nan))


def sample(
    ar: Arithmetic, texture: Any, *at: Any, level: Any = 0, mipmap_filter: str | None = None, **options: Any
) -> Bounded:
    lookup, coordinates = Lookup(len(at), **plain_options(options)), list(map(ar.real, at))
    levels = list(map(ar.lift, levels_of(texture)))
    results, lod = [_read(ar, lookup, texels, coordinates) for texels in levels], ar.real(level)
    if len(results) == 1:
        return results[0]
    is_linear = (mipmap_filter or lookup.filter) == "linear"
    how = is_linear, levels[0].value.ndim > lookup.axes
    values, errors = [each.value for each in results], [each.errors for each in results]
    value = between_levels(values, lod.value, *how)
    doubt = lod.error + np.where(lod.value % 1 != 0, 0.0 if ar.mixes_exactly and is_linear else _LEVEL_DOUBT, 0.0)
    ends = (lod.value + side * doubt for side in (-1, 0, 1))
    moves = [np.abs(between_levels(values, end, *how) - value) + between_levels(errors, end, *how) for end in ends]
    return Bounded(value, np.maximum.reduce(moves))


def texture_gather(ar: Arithmetic, texture: Any, *at: Any, component: Any = 0, **options: Any) -> Bounded:
    lookup, coordinates = Lookup(len(at), component=plain(component), **plain_options(options)), list(map(ar.real, at))
    return _read(ar, lookup, ar.lift(levels_of(texture)[0]), coordinates)
