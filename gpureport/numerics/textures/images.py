"""PNG images: the texels that a file stands for, and the pictures of a wrong texture in a report."""

import io
import math
import zlib

import numpy as np
import png  # type: ignore[import-untyped]

from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format
from gpureport.results.cases import Pictures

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


def _as_png(pixels: Array) -> bytes:
    """From red, green and blue between 0 and 1."""
    height, width, _ = pixels.shape
    rows, stream = np.rint(255 * pixels).astype(np.uint8).reshape(height, -1), io.BytesIO()
    png.Writer(width, height, greyscale=False).write(stream, map(bytes, rows))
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


def pictures_of(got: Array, wanted: Array, wrong: Array) -> Pictures:
    """A wrong image beside the wanted one, small enough for a report.

    Each is by layer, row, column and channel. The layer with the most wrong elements is shown.
    """
    layers, layer = len(wrong), int(wrong.sum(axis=(1, 2, 3)).argmax())
    got, wanted, wrong = got[layer].astype(np.float64), wanted[layer].astype(np.float64), wrong[layer]
    numbers = wanted[..., :3][np.isfinite(wanted[..., :3])]
    black, white = float(numbers.min(initial=0)), float(numbers.max(initial=0))
    black, white = (0.0, 1.0) if black == 0 and (white == 0 or 0.25 < white <= 1) else (black, white)
    steps = [math.ceil(size / _MAX_SIDE) for size in wrong.shape[:2]]
    with np.errstate(all="ignore"):
        distance = np.where(wrong, np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf), -1).max(axis=-1)
        # A pixel stands for the worst of its texels, so that one wrong row shows in a large image.
        for axis, step in enumerate(steps):
            distance = np.maximum.reduceat(distance, np.arange(0, distance.shape[axis], step), axis=axis)
        farthest = float(distance[np.isfinite(distance)].max(initial=0))
        red = np.where(distance < 0, 0, _FAINTEST_RED + (1 - _FAINTEST_RED) * np.fmin(distance / farthest, 1))
        shown = [_coloured((each[:: steps[0], :: steps[1]] - black) / (white - black)) for each in (got, wanted)]
    return Pictures(
        got=_as_png(shown[0]),
        wanted=_as_png(shown[1]),
        difference=_as_png(red[..., None] * np.array([1, 0.15, 0.1])),
        width=wrong.shape[1],
        height=wrong.shape[0],
        layer=layer if layers > 1 else None,
        black=black,
        white=white,
    )


def _coloured(shares: Array) -> Array:
    """One channel is grey, and alpha is left out."""
    channels = shares.shape[-1]
    colours = np.repeat(shares, 3, -1) if channels == 1 else np.pad(shares, [(0, 0), (0, 0), (0, 1)])[..., :3]
    return np.where(np.isnan(colours).any(axis=-1, keepdims=True), _NOT_A_NUMBER, np.clip(colours, 0, 1))
