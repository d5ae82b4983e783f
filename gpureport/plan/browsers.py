"""What a kernel needs that some browser lacks: language extensions, and the optional features behind textures."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from gpureport.numerics.textures.formats import FORMATS, Format
from gpureport.places import Place
from gpureport.wgsl.analysis.extensions import language_extensions
from gpureport.wgsl.kernel import MAX_PLACES, Kernel, places_of
from gpureport.wgsl.semantics.matrices import CHROMIUM_EXTENSION
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.types import HandleType

# From the lists in naga's language_extension.rs and WebKit's WGSLEnums.h. Firefox holds back naga's immediates.
_EVERYWHERE = ("readonly_and_readwrite_storage_textures", "packed_4x8_integer_dot_product", "pointer_composite_access")
_WITH_SUBGROUPS = ("subgroup_id", "subgroup_uniformity")
_EXTENSIONS_OF = {
    "Firefox": _EVERYWHERE,
    "Safari": (*_EVERYWHERE, *_WITH_SUBGROUPS, "unrestricted_pointer_parameters", "texture_formats_tier1"),
}
_TIER1, _TIER2, _RENDERABLE = "texture-formats-tier1", "texture-formats-tier2", "rg11b10ufloat-renderable"
_IMPLIED = {
    _TIER2: (_TIER1, _RENDERABLE, "texture_formats_tier1"),
    _TIER1: (_RENDERABLE, "texture_formats_tier1"),
    "immediates": ("immediate_address_space",),
}
NATIVE_ONLY = "native only"  # in place of a feature, where WebGPU has none that would help


def _formats(channels: str, encodings: str) -> set[str]:
    return {first + second for first in channels.split() for second in encodings.split()}


# The WebGPU spec's "Texture Format Capabilities".
_16_BIT_NORMS = _formats("r16 rg16 rgba16", "unorm snorm")
_32_BITS = _formats("r32 rg32 rgba32", "uint sint float")
_STORAGE = _32_BITS | _formats("rgba8", "unorm snorm uint sint") | _formats("rgba16", "uint sint float")
_TIER1_STORAGE = {
    *_16_BIT_NORMS,
    *_formats("r8 rg8", "unorm snorm uint sint"),
    *_formats("r16 rg16", "uint sint float"),
    *("rgb10a2uint", "rgb10a2unorm", "rg11b10ufloat"),
}
_READ_WRITE = _formats("r32", "uint sint float")
_TIER2_READ_WRITE = _formats("r8 rgba8", "unorm uint sint") | _formats("r16 rgba16 rgba32", "uint sint float")
_TO_EXIST = dict.fromkeys(_16_BIT_NORMS, _TIER1) | {
    "depth32float-stencil8": "depth32float-stencil8",
    "r64uint": NATIVE_ONLY,
}
_TO_FILTER = dict.fromkeys(_formats("r32 rg32 rgba32", "float"), "float32-filterable") | dict.fromkeys(
    _16_BIT_NORMS, NATIVE_ONLY
)
_TO_MULTISAMPLE = {
    **dict.fromkeys(_formats("r8 rg8 rgba8", "snorm"), _TIER1),
    **dict.fromkeys({*_32_BITS, "rgb9e5ufloat"} - {"r32float"}, NATIVE_ONLY),
    "rg11b10ufloat": _RENDERABLE,
}


class Lack(Struct, frozen=True):
    construct: str  # that needs it
    feature: str
    browsers: tuple[str, ...]  # that lack it on every device. With none, any may on some.
    places: tuple[Place, ...]
    is_of_language: bool = False


class TextureUse(Struct, frozen=True):
    format: Format
    place: Place
    kind: HandleType | None = None  # None for one that no shader sees
    is_filtered: bool = False


def storage_uses(kernel: Kernel) -> list[TextureUse]:
    """All that the shader tells by itself."""
    stored = (handle for handle in kernel.textures if handle.kind.format in FORMATS)
    return [TextureUse(FORMATS[each.kind.format], kernel.module.source.place(each.start), each.kind) for each in stored]


def features_for(use: TextureUse) -> Iterator[tuple[str, str]]:
    """Each optional feature that it needs, and what for."""
    name, kind = use.format.name, use.kind
    if kind and kind.access:
        if feature := _to_store(name, kind.access):
            yield feature, f"a {kind.access} storage texture of {name}"
        return
    if name in _TO_EXIST:
        yield _TO_EXIST[name], f"the format {name}"
    if use.is_filtered and name in _TO_FILTER:
        yield _TO_FILTER[name], f"a linear filter on {name}"
    if kind and kind.is_multisampled and name in _TO_MULTISAMPLE:
        yield _TO_MULTISAMPLE[name], f"a multisampled texture of {name}"


def _to_store(name: str, access: str) -> str | None:
    if access == "read_write":
        return None if name in _READ_WRITE else _TIER2 if name in _TIER2_READ_WRITE else NATIVE_ONLY
    if (name, access) == ("bgra8unorm", "write"):
        return "bgra8unorm-storage"
    return None if name in _STORAGE else _TIER1 if name in _TIER1_STORAGE else NATIVE_ONLY


def texture_lacks(uses: Iterable[TextureUse], required: Collection[str] = ()) -> Iterator[Lack]:
    granted, places = _with_implied(required), defaultdict[tuple[str, str], dict[Place, None]](dict)
    for use in uses:
        for need in features_for(use):
            places[need][use.place] = None
    for (feature, construct), own in places.items():
        if feature not in granted:
            browsers = ("Firefox",) if feature in (_TIER1, _TIER2) else ()
            yield Lack(construct, feature, browsers, tuple(own)[:MAX_PLACES])


def extension_lacks(program: Program, required: Collection[str] = ()) -> Iterator[Lack]:
    granted = _with_implied(required)
    if {"subgroups", CHROMIUM_EXTENSION} & set(program.module.enabled):  # a browser with subgroups has these too
        granted.update(_WITH_SUBGROUPS)
    for name, uses in language_extensions(program).items():
        browsers = tuple(browser for browser, extensions in _EXTENSIONS_OF.items() if name not in extensions)
        if browsers and name not in granted:
            places = places_of((use.span for use in uses[:MAX_PLACES]), program.module.source)
            yield Lack(uses[0].what, name, browsers, places, is_of_language=True)


def _with_implied(required: Collection[str]) -> set[str]:
    return {each for name in required for each in (name, *_IMPLIED.get(name, ()))}
