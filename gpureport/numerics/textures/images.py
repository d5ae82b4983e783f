"""PNG images: the texels that a file stands for, and the pictures of a wrong texture in a report."""

import io
import math
import zlib

import numpy as np
import png  # type: ignore[import-untyped]

from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.textures.patterns import as_layers, worst_layer
from gpureport.records import replace
from gpureport.results.cases import Pictures
from gpureport.results.texels import Axes

_MAX_PIXELS = 1 << 28
_TRANSPARENCY = b"tRNS"
_MAX_SIDE = 128
_NOT_A_NUMBER = (1.0, 0.0, 1.0)
_FAINTEST_RED = 0.35


def read_png(content: bytes) -> Array:
    """By row, column and channel, as u8 or u16. Raises ValueError."""
    try:
        width, height, rows, info = png.Reader(bytes=_without_hints(content)).asDirect()
        if width * height > _MAX_PIXELS:
            raise ValueError(f"it has over {_MAX_PIXELS:,} pixels")
        codes = np.array([np.asarray(row) for row in rows], np.uint32).reshape(height, width, info["planes"])
    except (png.Error, zlib.error, EOFError, IndexError) as error:
        raise ValueError(" ".join(map(str, error.args))) from None
    size, greatest = 1 if info["bitdepth"] <= 8 else 2, 2 ** info["bitdepth"] - 1
    return np.asarray((codes * (256**size - 1) + greatest // 2) // greatest, f"u{size}")


def _without_hints(content: bytes) -> bytes:
    """Of the ancillary chunks, only transparency is part of the pixels. pypng would shift the samples by sBIT."""
    chunks = [each for each in png.Reader(bytes=content).chunks() if each[0][:1].isupper() or each[0] == _TRANSPARENCY]
    if chunks[0][0] != b"IHDR":
        raise ValueError(f"it starts with a {chunks[0][0].decode()} chunk, and not with IHDR")
    png.write_chunks(stream := io.BytesIO(), chunks)
    return stream.getvalue()


def with_channels(pixels: Array, count: int) -> Array:
    """As a browser copies an image to a texture: grey fills the colours, and a missing alpha is opaque."""
    colours = pixels[..., :3] if pixels.shape[-1] > 2 else np.repeat(pixels[..., :1], 3, axis=-1)
    alpha = pixels[..., -1:] if pixels.shape[-1] % 2 == 0 else np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colours, alpha], axis=-1)[..., :count] if count > 1 else colours[..., 0]


def texel_values(pixels: Array, format_: Format) -> Array:
    """For a texture of floats, u8 and u16 run from 0 to 1. An sRGB format takes them as encoded already."""
    if format_.is_integer or pixels.dtype.kind != "u" or pixels.dtype.itemsize > 2:
        return pixels
    shares = pixels / np.iinfo(pixels.dtype).max
    return format_.from_codes(np.rint(255 * shares)) if format_.encoding == "srgb" else shares


def pictures_of(got: Array, wanted: Array, wrong: Array, axes: Axes) -> Pictures:
    """The most wrong layer beside the wanted one, small enough for a report.

    Alpha has grey pictures of its own: as transparency it would hide the colours, and depend on the page's theme.
    """
    layer = worst_layer(as_layers(wrong, axes))
    arrays = [as_layers(each, axes)[layer or 0] for each in (got, wanted, wrong)]
    colours = _pictures(layer, *(each[..., :3] for each in arrays))
    if arrays[0].shape[-1] < 4:
        return colours
    alpha = replace(_pictures(layer, *(each[..., 3:] for each in arrays)), is_alpha=True)
    return replace(colours, other=alpha) if arrays[-1][..., :3].any() else replace(alpha, other=colours)


@np.errstate(all="ignore")
def _pictures(layer: int | None, got: Array, wanted: Array, wrong: Array) -> Pictures:
    height, width, _ = wrong.shape
    error = np.nan_to_num(np.abs(np.subtract(got, wanted, dtype=np.float64)), nan=np.inf, posinf=np.inf)
    distance = np.where(wrong, error, -1).max(axis=-1)
    chosen = _worst_of_each_pixel(distance)
    got, wanted, distance = got[chosen].astype(np.float64), wanted[chosen].astype(np.float64), distance[chosen]
    black, white = _range_of(wanted)
    if np.array_equal(np.clip(got, black, white)[distance >= 0], wanted[distance >= 0]):  # it would look right
        black, white = _range_of(np.stack([got, wanted]))
    farthest = float(distance[np.isfinite(distance)].max(initial=0))
    red = np.where(distance < 0, 0, _FAINTEST_RED + (1 - _FAINTEST_RED) * np.fmin(distance / farthest, 1))
    return Pictures(
        got=_as_png(_coloured((got - black) / (white - black))),
        wanted=_as_png(_coloured((wanted - black) / (white - black))),
        difference=_as_png(red[..., None] * np.array([1, 0.15, 0.1])),
        width=width,
        height=height,
        layer=layer,
        black=black,
        white=white,
    )


def _worst_of_each_pixel(distance: Array) -> tuple[Array, Array]:
    """The row and the column of the texel that each pixel shows, so that one wrong row is seen in a large image."""
    height, width = distance.shape
    down, across = math.ceil(height / _MAX_SIDE), math.ceil(width / _MAX_SIDE)
    padded = np.pad(distance, [(0, -height % down), (0, -width % across)], constant_values=-np.inf)
    blocks = padded.reshape(len(padded) // down, down, -1, across).swapaxes(1, 2)
    within = blocks.reshape(*blocks.shape[:2], -1).argmax(axis=-1)
    rows, columns = np.indices(within.shape)
    return rows * down + within // across, columns * across + within % across


def _range_of(values: Array) -> tuple[float, float]:
    """The values to show as black and as white."""
    numbers = values[np.isfinite(values)]
    least, greatest = float(numbers.min(initial=0)), float(numbers.max(initial=0))
    return (0.0, 1.0) if least == 0 and (greatest == 0 or 0.25 < greatest <= 1) else (least, greatest)


def _coloured(shares: Array) -> Array:
    """One channel is grey, and two have no blue."""
    channels = shares.shape[-1]
    colours = np.repeat(shares, 3, -1) if channels == 1 else np.pad(shares, [(0, 0), (0, 0), (0, 3 - channels)])
    return np.where(np.isnan(colours).any(axis=-1, keepdims=True), _NOT_A_NUMBER, np.clip(colours, 0, 1))


def _as_png(pixels: Array) -> bytes:
    """From red, green and blue between 0 and 1."""
    height, width, _ = pixels.shape
    rows, stream = np.rint(255 * pixels).astype(np.uint8).reshape(height, -1), io.BytesIO()
    png.Writer(width, height, greyscale=False).write(stream, map(bytes, rows))
    return stream.getvalue()
