"""PNG files, and the texels that an image of whole numbers stands for."""

import io
import zlib

import numpy as np
import png  # type: ignore[import-untyped]

from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format

_MAX_PIXELS = 1 << 28
_TRANSPARENCY = b"tRNS"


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


def as_png(pixels: Array) -> bytes:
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
