"""Drafts a kernel's textures and samplers. All are taken to have one size, which is that of the dispatch."""

from collections.abc import Callable

from gpureport.config.reading import UNFINISHED
from gpureport.engines.interface import SAMPLES
from gpureport.init.lines import Entry
from gpureport.numerics.textures.formats import FORMATS
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Handle
from gpureport.wgsl.types import HandleType

_USUAL_FORMATS = {"u32": "r32uint", "i32": "r32sint"}
_FEW_LAYERS = 3


class TextureDraft:
    def __init__(self, kernel: Kernel, grid: list[str], new_size: Callable[[str], str]) -> None:
        """`grid` has the sizes that the params give the dispatch's axes, from x on. `new_size` adds a variable."""
        self._kernel = kernel
        kinds = [handle.kind for handle in kernel.textures]
        count = max((kind.dimensions for kind in kinds), default=0)
        self._sides = [*grid, *map(new_size, "whd"[len(grid) : count])]
        written = [each.kind for each in kernel.textures if each.writable] or kinds
        self.grid = grid or (self._axes(written[0]) if written else [])

    def _axes(self, kind: HandleType) -> list[str]:
        """From x on, without the channels."""
        if kind.is_cube:
            return [self._sides[0], self._sides[0], str(12 if kind.is_array else 6)]
        layers = [str(SAMPLES)] if kind.is_multisampled else [str(_FEW_LAYERS)] * kind.is_array
        return [*self._sides[: kind.dimensions], *layers]

    def entry(self, handle: Handle) -> Entry:
        kind = handle.kind
        name = kind.format or ("depth32float" if kind.is_depth else _USUAL_FORMATS.get(kind.texel.name, "rgba8unorm"))
        channels = str(FORMATS[name].channels) if name in FORMATS else UNFINISHED
        shape = f"[{', '.join([*self._axes(kind)[::-1], *[channels] * (channels != '1')])}]"
        if kind.format:
            return Entry(handle.name, shape, f"{kind}<{name}>; its size is a guess")
        return Entry(handle.name, f"{{shape: {shape}, format: {name}}}", f"{kind}; its size and format are guesses")

    def samplers(self) -> list[Entry]:
        return [self._sampler(handle) for handle in self._kernel.handles if handle.kind.is_sampler]

    def _sampler(self, handle: Handle) -> Entry:
        if handle.kind.name == "sampler_comparison":
            return Entry(handle.name, "{compare: less}", "a guess")
        kinds = [each.texture.kind for each in self._kernel.sampled if each.sampler is handle]
        is_filterable = all(kind.texel.name == "f32" and not kind.is_depth for kind in kinds)
        is_linear = is_filterable and not any(word in handle.name.lower() for word in ("nearest", "point"))
        address = "repeat" if any(word in handle.name.lower() for word in ("repeat", "wrap")) else "clamp-to-edge"
        return Entry(handle.name, f"{{filter: {'linear' if is_linear else 'nearest'}, address: {address}}}", "a guess")
