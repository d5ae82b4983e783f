"""WebGPU's uncompressed texel formats: which values each holds, and in which bytes.

Everywhere but on a device, a texture holds what `textureLoad` returns, with its channels on the last axis.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from gpureport.errors import did_you_mean
from gpureport.numerics.blocks import by_rows
from gpureport.numerics.dtypes import Array, DType
from gpureport.records import replace

Encoding = Literal["unorm", "snorm", "srgb", "uint", "sint", "float", "ufloat", "shared exponent"]
_SMALLEST_EXPONENT = -14  # of a normal number, in every float of under 32 bits
SMALLEST_NORMAL = 2.0**_SMALLEST_EXPONENT


class Format(Struct, frozen=True, dict=True):
    name: str
    encoding: Encoding
    bits: tuple[int, ...]  # of each channel

    def __str__(self) -> str:
        return self.name

    @property
    def channels(self) -> int:
        return len(self.bits)

    @property
    def texel_bytes(self) -> int:
        return -(-sum(self.bits) // 8)

    @property
    def is_depth(self) -> bool:
        return self.name.startswith("depth")

    @property
    def is_integer(self) -> bool:
        return self.encoding in ("uint", "sint")

    @property
    def is_normalised(self) -> bool:
        return self.encoding in ("unorm", "snorm", "srgb")

    @property
    def is_narrow(self) -> bool:
        """Whether a shader can store values that it does not hold."""
        return self.bits[0] < 32

    @cached_property
    def dtype(self) -> DType:
        """Of a channel, as a shader sees it."""
        return np.dtype({"uint": "<u8" if self.bits[0] == 64 else "<u4", "sint": "<i4"}.get(self.encoding, "<f4"))

    @cached_property
    def _widths(self) -> Any:
        return self.bits[0] if len(set(self.bits)) == 1 else np.array(self.bits)

    @cached_property
    def _greatest_code(self) -> Any:
        return 2 ** (self._widths - (self.encoding in ("snorm", "sint"))) - 1

    @cached_property
    def _fraction_bits(self) -> Any:
        return {"ufloat": self._widths - 5, "shared exponent": 8}.get(self.encoding, 10 if self.is_narrow else 23)

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """What a stored value is clamped to. Each may differ by channel."""
        if self.is_integer:
            return -self._greatest_code - 1 if self.encoding == "sint" else 0, self._greatest_code
        if self.is_normalised or self.is_depth:
            return -1.0 if self.encoding == "snorm" else 0.0, 1.0
        return -np.inf if self.encoding == "float" else 0.0, np.inf

    @cached_property
    def largest(self) -> Any:
        """Of the finite values of a float."""
        return (2 - 2.0**-self._fraction_bits) * 2.0 ** (15 if self.is_narrow else 127)

    @property
    def coarsest_colour(self) -> "Format":
        """One channel that rounds about as much as any of red, green and blue."""
        if self.encoding == "srgb":
            return replace(self, encoding="unorm", bits=(7,))
        if self.encoding == "shared exponent":
            return replace(self, encoding="ufloat", bits=(13,))
        return replace(self, bits=(min(self.bits[:3]),))

    def step(self, values: Array) -> Any:
        """From each value to the next that the format holds."""
        if self.is_integer:
            return 1
        if self.encoding == "srgb":
            return _from_srgb(_to_srgb(np.clip(values, 0, 1)) + 1 / 255) - np.clip(values, 0, 1)
        if self.is_normalised:
            return 1 / self._greatest_code
        sizes = np.abs(values).max(axis=-1, keepdims=True) if self.encoding == "shared exponent" else np.abs(values)
        least = SMALLEST_NORMAL if self.is_narrow else 2.0**-126
        return np.ldexp(1.0, np.frexp(np.maximum(sizes, least))[1] - 1 - self._fraction_bits)

    def rounded(self, values: Any) -> Array:
        """The nearest values that it holds."""
        return by_rows(lambda block: self.from_codes(self._codes(block)), np.asarray(values))

    def encoded(self, values: Array) -> Array:
        """The bytes of each texel, on the last axis."""
        return by_rows(self._encoded, values)

    def decoded(self, texels: Array, out: Array | None = None) -> Array:
        return by_rows(self._decoded, texels, out)

    def _encoded(self, values: Array) -> Array:
        codes = self._codes(values)
        if self.encoding == "shared exponent" or len(set(self.bits)) > 1:
            shifts = np.cumsum([0, *self.bits], dtype=np.uint32)[: codes.shape[-1]]
            codes = (codes.astype(np.uint32) << shifts).sum(axis=-1, keepdims=True, dtype=np.uint32)
        else:
            codes = codes[..., self._memory_order].astype(f"<u{self.bits[0] // 8}")
        return np.ascontiguousarray(codes).view(np.uint8)

    def _decoded(self, texels: Array) -> Array:
        if self.encoding == "shared exponent" or len(set(self.bits)) > 1:
            widths = np.array([*self.bits, 5] if self.encoding == "shared exponent" else self.bits)
            words = np.ascontiguousarray(texels).view("<u4")
            return self.from_codes(words >> (np.cumsum(widths) - widths) & 2**widths - 1)
        kind = "i" if self.encoding in ("snorm", "sint") else "u"
        codes = np.ascontiguousarray(texels).view(f"<{kind}{self.bits[0] // 8}")
        return self.from_codes(codes[..., self._memory_order])

    @property
    def _memory_order(self) -> list[int] | slice:
        return [2, 1, 0, 3] if self.name.startswith("bgra") else slice(None)

    def _codes(self, values: Array) -> Array:
        """The whole numbers that its channels store."""
        if self.encoding == "float":
            with np.errstate(over="ignore"):
                return values.astype(f"<f{self.bits[0] // 8}").view(f"<u{self.bits[0] // 8}")
        if self.is_integer:
            return (np.clip(values.astype(np.int64), *self.limits) if self.is_narrow else values).astype(self.dtype)
        values = np.clip(values, *self.limits, dtype=np.float64)
        if self.is_normalised:
            codes = np.rint((_to_srgb(values) if self.encoding == "srgb" else values) * self._greatest_code)
            return np.where(codes == codes, codes, 0).astype(np.int32)
        if self.encoding == "ufloat":
            with np.errstate(over="ignore"):
                halves = np.abs(np.rint(values / self.step(values)) * self.step(values)).astype("<f2")
            return np.asarray(halves.view("<u2") >> (10 - self._fraction_bits))
        values = np.minimum(np.nan_to_num(values), self.largest)
        step = self.step(np.rint(values / self.step(values)) * self.step(values))  # rounding may carry
        return np.concatenate([np.rint(values / step), np.log2(step) + 24], axis=-1).astype(np.int64)

    def from_codes(self, codes: Array) -> Array:
        if self.is_integer:
            return codes.astype(self.dtype)
        if self.is_normalised:
            shares = np.maximum(codes / self._greatest_code, -1.0)
            return np.asarray(_from_srgb(shares) if self.encoding == "srgb" else shares, np.float32)
        if self.encoding == "shared exponent":
            return np.asarray(np.ldexp(codes[..., :3], codes[..., 3:] - 24), np.float32)
        if self.is_narrow:
            return np.asarray(codes << (10 - self._fraction_bits), "<u2").view("<f2").astype(np.float32)
        return codes.view(np.float32)


def _to_srgb(linear: Array) -> Array:
    curved = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.where(np.arange(4) < 3, curved, linear)


def _from_srgb(stored: Array) -> Array:
    linear = np.where(stored <= 0.04045, stored / 12.92, ((stored + 0.055) / 1.055) ** 2.4)
    return np.where(np.arange(4) < 3, linear, stored)


_ENCODINGS: dict[int, tuple[Encoding, ...]] = {
    8: ("unorm", "snorm", "uint", "sint"),
    16: ("unorm", "snorm", "uint", "sint", "float"),
    32: ("uint", "sint", "float"),
}
FORMATS = {
    each.name: each
    for each in (
        *(
            Format(f"{channels}{bits}{encoding}", encoding, (bits,) * len(channels))
            for bits, encodings in _ENCODINGS.items()
            for channels in ("r", "rg", "rgba")
            for encoding in encodings
        ),
        Format("bgra8unorm", "unorm", (8,) * 4),
        *(Format(f"{order}8unorm-srgb", "srgb", (8,) * 4) for order in ("rgba", "bgra")),
        Format("rgb10a2unorm", "unorm", (10, 10, 10, 2)),
        Format("rgb10a2uint", "uint", (10, 10, 10, 2)),
        Format("rg11b10ufloat", "ufloat", (11, 11, 10)),
        Format("rgb9e5ufloat", "shared exponent", (9, 9, 9)),
        Format("r64uint", "uint", (64,)),
        Format("depth16unorm", "unorm", (16,)),
        *(Format(f"depth24plus{stencil}", "unorm", (24,)) for stencil in ("", "-stencil8")),
        *(Format(f"depth32float{stencil}", "float", (32,)) for stencil in ("", "-stencil8")),
    )
}


def format_named(name: Any) -> Format:
    if name not in FORMATS:
        raise ValueError(f"'{name}' is not an uncompressed texture format{did_you_mean(str(name), FORMATS)}")
    return FORMATS[name]
