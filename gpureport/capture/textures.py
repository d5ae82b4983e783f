"""Recorded textures and samplers as keys of a check. Each view becomes a texture of its own."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from gpureport.capture.recording import Binding, Sampler, View
from gpureport.engines.interface import Texture
from gpureport.init.lines import Entry, quoted
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import FORMATS, Format

_COMPRESSED = re.compile("(bc[1-7]h?|etc2|eac|astc)-")


def format_for(view: View) -> Format | None:
    """One that a config can name, and from which a kernel loads what it did from the view."""
    name = "rgba16float" if _COMPRESSED.match(view.format) else "r8uint" if view.format == "stencil8" else view.format
    return FORMATS.get(name)


def texture_of(view: View) -> Texture:
    format_ = format_for(view)
    assert format_
    dimensions = {"1d": 1, "3d": 3}.get(view.dimension, 2)
    return Texture(format_, dimensions, view.size, view.levels, view.is_multisampled)


def overlap(one: Binding, other: Binding) -> bool:
    def ranges(view: View) -> tuple[range, range]:
        layers = 1 if view.dimension == "3d" or view.is_multisampled else view.size[2]
        return range(view.level, view.level + view.levels), range(view.layer, view.layer + layers)

    if not (one.view and other.view and one.buffer == other.buffer):
        return False
    return all({*own} & {*theirs} for own, theirs in zip(ranges(one.view), ranges(other.view), strict=True))


def texture_entries(
    name: str, binding: Binding, data: bytes | None, save: Callable[[str, Array], str], label: str
) -> Iterator[Entry]:
    """`data` is None for a texture that the kernel only stores to, and that could not be read."""
    view = binding.view
    assert view
    texture = texture_of(view)
    keys, note = f"format: {texture.format}", _origin(view, texture.format, label)
    if data is None:
        shape = list(_shape(view, texture, 0))
        yield Entry(name, f"{{shape: {shape}, {keys}, fill: 0}}", f"{note}; its earlier texels could not be read")
        return
    words = np.frombuffer(data, "<u4").reshape(-1, view.words)
    for level in range(view.levels):
        own = f"{name}.mip{level}" if view.levels > 1 else name
        texels = _narrowed(words[texture.starts[level] : texture.starts[level + 1]], view, texture.format)
        file = f"file: {quoted(save(own, texels.reshape(_shape(view, texture, level))))}"
        if level:
            yield Entry(own, f"{{{file}}}")
        else:
            yield Entry(own, f"{{{file}, {keys}{f', mips: {view.levels}' * (view.levels > 1)}}}", note)


def _shape(view: View, texture: Texture, level: int) -> tuple[int, ...]:
    rank = 3 if view.is_multisampled else {"1d": 1, "2d": 2}.get(view.dimension, 3)
    return *texture.extent(level)[:rank][::-1], *[texture.format.channels] * (texture.format.channels > 1)


def _narrowed(words: Array, view: View, format_: Format) -> Array:
    """In the smallest type that a config reads as the same texels."""
    if view.is_packed:
        return words.view(np.uint8)
    values, bits = words.view(format_.dtype)[:, : format_.channels], format_.bits[0]
    if format_.is_integer:
        return values.astype(f"<{format_.dtype.kind}{-(-bits // 8)}")
    if format_.encoding in ("unorm", "srgb") and bits in (8, 16):
        in_order = FORMATS[format_.name.replace("bgra", "rgba")]
        return in_order.encoded(values).view(f"<u{bits // 8}")
    return values.astype(np.float16) if format_.encoding == "float" and format_.is_narrow else values


def _origin(view: View, format_: Format, label: str) -> str:
    rank = {"1d": 1, "2d": 2}.get(view.dimension, 3)
    starts = [f"level {view.level}"] * bool(view.level) + [f"layer {view.layer}"] * bool(view.layer)
    text = " x ".join(map(str, view.size[:rank])) + f", from {' and '.join(starts)}" * bool(starts)
    return text + f" of '{label}'" * bool(label) + f"; it was {view.format}" * (view.format != format_.name)


def sampler_entry(name: str, sampler: Sampler) -> Entry:
    filters = {key: getattr(sampler, key) for key in ("mag_filter", "min_filter", "mipmap_filter")}
    modes = [quoted(getattr(sampler, f"address_mode_{axis}")) for axis in "uvw"]
    if len({*filters.values()}) == 1:
        filters = {"filter": sampler.mag_filter}
    keys = [f"{key}: {quoted(word)}" for key, word in filters.items()]
    keys += [f"address: {modes[0]}" if len({*modes}) == 1 else f"address: [{', '.join(modes)}]"]
    keys += [f"compare: {quoted(sampler.compare)}"] if sampler.compare else []
    if (lod := [sampler.lod_min_clamp, sampler.lod_max_clamp]) != [Sampler().lod_min_clamp, Sampler().lod_max_clamp]:
        keys += [f"lod: {[min(each, Sampler().lod_max_clamp) for each in lod]}"]
    note = f"replayed without its anisotropy of {sampler.max_anisotropy:g}" * (sampler.max_anisotropy > 1)
    return Entry(name, f"{{{', '.join(keys)}}}", note)
