"""Textures and samplers on a device: making them, filling them and reading them back."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from gpureport.engines.textures import SAMPLES, Extent, Texture, TextureView
from gpureport.engines.webgpu.native import wgpu
from gpureport.engines.webgpu.painting import paint
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.sampling import Sampler
from gpureport.wgsl.types import HandleType, round_up

ACCESS_MODES = {"read": "read-only", "write": "write-only", "read_write": "read-write"}
ROW_ALIGNMENT = 256


def binding_layout(kind: HandleType, filters: bool) -> dict[str, Any]:
    """`filters` for a sampler that mixes texels, and for a texture that one is used on."""
    if kind.is_sampler:
        plain = "filtering" if filters else "non-filtering"
        return {"sampler": {"type": "comparison" if kind.name == "sampler_comparison" else plain}}
    if kind.access:
        access = ACCESS_MODES[kind.access]
        return {"storage_texture": {"access": access, "format": kind.format, "view_dimension": _dimension(kind)}}
    floats = "depth" if kind.is_depth else "float" if filters else "unfilterable-float"
    sample_type = {"u32": "uint", "i32": "sint"}.get(kind.texel.name, floats)
    layout = {"sample_type": sample_type, "view_dimension": _dimension(kind), "multisampled": kind.is_multisampled}
    return {"texture": layout}


def _dimension(kind: HandleType) -> str:
    return ("cube" if kind.is_cube else f"{kind.dimensions}d") + "-array" * kind.is_array


@lru_cache(64)
def sampler_on(device: Any, sampler: Sampler) -> Any:
    return device.create_sampler(
        **{f"address_mode_{axis}": mode for axis, mode in zip("uvw", sampler.address, strict=True)},
        mag_filter=sampler.mag_filter,
        min_filter=sampler.min_filter,
        mipmap_filter=sampler.mipmap_filter,
        lod_min_clamp=sampler.lod[0],
        lod_max_clamp=sampler.lod[1],
        compare=sampler.compare,
    )


class DeviceTexture:
    def __init__(self, device: Any, texture: Texture, content: Array | None = None) -> None:
        self._device, self.texture, usage = device, texture, wgpu.TextureUsage
        self._is_painted = texture.format.is_depth or texture.is_multisampled
        filling = usage.RENDER_ATTACHMENT if self._is_painted else usage.COPY_SRC | usage.COPY_DST
        self.handle = device.create_texture(
            size=(*texture.size[:2], 1) if texture.is_multisampled else texture.size,
            mip_level_count=texture.mips,
            sample_count=SAMPLES if texture.is_multisampled else 1,
            dimension=f"{texture.dimensions}d",
            format=texture.format.name,
            usage=filling | usage.TEXTURE_BINDING | usage.STORAGE_BINDING * texture.is_storage,
        )
        self._views: dict[tuple[HandleType, TextureView], Any] = {}
        self._staging: Any = None
        if content is not None:
            self._fill(content)

    def _fill(self, content: Array) -> None:
        if self._is_painted:
            return paint(self._device, self.handle, self.texture, content)
        for level in range(self.texture.mips):
            texels, (width, height, _) = self.texture.level_of(content, level), self.texture.extent(level)
            layout = {"bytes_per_row": width * self.texture.format.texel_bytes, "rows_per_image": height}
            encoded = self.texture.format.encoded(texels).reshape(-1)
            self._device.queue.write_texture(self.at(level), encoded, layout, self.texture.extent(level))
        return None

    def at(self, level: int, layer: int = 0, row: int = 0) -> dict[str, Any]:
        """One end of a copy."""
        return {"texture": self.handle, "mip_level": level, "origin": (0, row, layer)}

    def start_of(self, view: TextureView) -> dict[str, Any]:
        return self.at(view.levels.start, view.layers.start)

    def clear(self, encoder: Any, view: TextureView) -> None:
        width, height, depth = view.extent
        pitch = round_up(width * self.texture.format.texel_bytes, ROW_ALIGNMENT)
        zeros = self._device.create_buffer(size=pitch * height * depth, usage=wgpu.BufferUsage.COPY_SRC)
        source = {"buffer": zeros, "bytes_per_row": pitch, "rows_per_image": height}
        encoder.copy_buffer_to_texture(source, self.start_of(view), view.extent)

    def rows(self, view: TextureView, buffer: Any, offset: int) -> Iterator[tuple[Any, Any, Extent]]:
        """The two ends and the size of each copy with a buffer whose rows have no padding."""
        width, height, depth = view.extent
        pitch = width * self.texture.format.texel_bytes
        for layer, row in np.ndindex(depth, height):
            start = offset + (layer * height + row) * pitch
            in_buffer = {"buffer": buffer, "offset": start, "bytes_per_row": round_up(pitch, ROW_ALIGNMENT)}
            yield self.at(view.levels.start, view.layers.start + layer, row), in_buffer, (width, 1, 1)

    def view(self, kind: HandleType, view: TextureView) -> Any:
        if (kind, view) not in self._views:
            has_layers = self.texture.dimensions == 2 and not self.texture.is_multisampled
            self._views[kind, view] = self.handle.create_view(
                format=self.texture.format.name.removesuffix("-stencil8"),
                dimension=_dimension(kind),
                aspect="depth-only" if self.texture.format.is_depth else "all",
                base_mip_level=view.levels.start,
                mip_level_count=len(view.levels),
                base_array_layer=view.layers.start,
                array_layer_count=len(view.layers) if has_layers else 1,
            )
        return self._views[kind, view]

    def _staged_levels(self) -> list[tuple[int, dict[str, int], int]]:
        """Each level with its layout in a buffer, and where it ends there."""
        levels, end = [], 0
        for level in range(self.texture.mips):
            width, height, depth = self.texture.extent(level)
            pitch = round_up(width * self.texture.format.texel_bytes, ROW_ALIGNMENT)
            layout = {"offset": end, "bytes_per_row": pitch, "rows_per_image": height}
            levels.append((level, layout, end := end + pitch * height * depth))
        return levels

    def stage(self, encoder: Any) -> None:
        """For `read`, once the encoder's work is submitted."""
        levels, usage = self._staged_levels(), wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
        self._staging = self._device.create_buffer(size=levels[-1][2], usage=usage)
        for level, layout, _ in levels:
            encoder.copy_texture_to_buffer(
                self.at(level), {"buffer": self._staging, **layout}, self.texture.extent(level)
            )

    def read(self) -> Array:
        self._staging.map_sync("READ_NOSYNC")
        content, format_, levels = np.frombuffer(self._staging.read_mapped(), np.uint8), self.texture.format, []
        self._staging.destroy()
        for level, layout, end in self._staged_levels():
            rows = content[layout["offset"] : end].reshape(-1, layout["bytes_per_row"])
            texels = rows[:, : self.texture.extent(level)[0] * format_.texel_bytes].reshape(-1, format_.texel_bytes)
            levels.append(format_.decoded(texels).reshape(-1))
        return np.concatenate(levels).view(np.uint8)
