"""Textures and samplers on a device: making them, filling them, reading them back, and which ones it has."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from gpureport.engines.interface import SAMPLES, Extent, Texture, TextureView
from gpureport.engines.webgpu.native import wgpu
from gpureport.numerics.blocks import keys_of
from gpureport.numerics.dtypes import Array, short_name
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.textures.sampling import Sampler
from gpureport.records import replace
from gpureport.wgsl.types import HandleType, round_up

_ACCESS_MODES = {"read": "read-only", "write": "write-only", "read_write": "read-write"}
_ROW_ALIGNMENT = 256
_BAND_BYTES = 4 << 20


def binding_layout(kind: HandleType, filters: bool) -> dict[str, Any]:
    """`filters` for a sampler that mixes texels, and for a texture that one is used on."""
    if kind.is_sampler:
        plain = "filtering" if filters else "non-filtering"
        return {"sampler": {"type": "comparison" if kind.name == "sampler_comparison" else plain}}
    if kind.access:
        access = _ACCESS_MODES[kind.access]
        return {"storage_texture": {"access": access, "format": kind.format, "view_dimension": _dimension(kind)}}
    floats = "depth" if kind.is_depth else "float" if filters else "unfilterable-float"
    sample_type = {"u32": "uint", "i32": "sint"}.get(kind.texel.name, floats)
    layout = {"sample_type": sample_type, "view_dimension": _dimension(kind), "multisampled": kind.is_multisampled}
    return {"texture": layout}


def _dimension(kind: HandleType) -> str:
    dimension = "cube" if kind.is_cube else f"{kind.dimensions}d"
    return f"{dimension}-array" if kind.is_array else dimension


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
        is_painted = texture.format.is_depth or texture.is_multisampled
        filling = usage.RENDER_ATTACHMENT if is_painted else usage.COPY_SRC | usage.COPY_DST
        self.handle = device.create_texture(
            size=(*texture.size[:2], 1) if texture.is_multisampled else texture.size,
            mip_level_count=texture.mips,
            sample_count=SAMPLES if texture.is_multisampled else 1,
            dimension=f"{texture.dimensions}d",
            format=texture.format.name,
            usage=filling | usage.TEXTURE_BINDING | (usage.STORAGE_BINDING if texture.is_storage else 0),
        )
        self._views: dict[tuple[HandleType, TextureView], Any] = {}
        self._staging: Any = None
        if content is not None and is_painted:
            _paint(device, self.handle, texture, content)
        elif content is not None:
            self._fill(content)

    def _fill(self, content: Array) -> None:
        """A large level goes a band of rows at a time, since wgpu would stage a whole second copy of it."""
        queue, format_ = self._device.queue, self.texture.format
        for level in range(self.texture.mips):
            texels = self.texture.level_of(content, level)
            pitch = texels.shape[2] * format_.texel_bytes
            bands = list(keys_of(texels.shape[:2], _BAND_BYTES // pitch))
            for key in bands:
                depth, height, width, _ = (band := texels[key]).shape
                start, layout = (each.start for each in key), {"bytes_per_row": pitch, "rows_per_image": height}
                encoded = format_.encoded(band).reshape(-1)
                queue.write_texture(self.at(level, *start), encoded, layout, (width, height, depth))
                if len(bands) > 1:
                    queue.on_submitted_work_done_sync()  # for the band before, which the adapter has copied meanwhile
                    queue.submit([])

    def at(self, level: int, layer: int = 0, row: int = 0) -> dict[str, Any]:
        """One end of a copy."""
        return {"texture": self.handle, "mip_level": level, "origin": (0, row, layer)}

    def start_of(self, view: TextureView) -> dict[str, Any]:
        return self.at(view.levels.start, view.layers.start)

    def clear(self, encoder: Any, view: TextureView) -> None:
        width, height, depth = view.extent
        pitch = round_up(width * self.texture.format.texel_bytes, _ROW_ALIGNMENT)
        zeros = self._device.create_buffer(size=pitch * height * depth, usage=wgpu.BufferUsage.COPY_SRC)
        source = {"buffer": zeros, "bytes_per_row": pitch, "rows_per_image": height}
        encoder.copy_buffer_to_texture(source, self.start_of(view), view.extent)

    def rows(self, view: TextureView, buffer: Any, offset: int) -> Iterator[tuple[Any, Any, Extent]]:
        """The two ends and the size of each copy with a buffer whose rows have no padding."""
        width, height, depth = view.extent
        pitch = width * self.texture.format.texel_bytes
        for layer, row in np.ndindex(depth, height):
            start = offset + (layer * height + row) * pitch
            in_buffer = {"buffer": buffer, "offset": start, "bytes_per_row": round_up(pitch, _ROW_ALIGNMENT)}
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
            pitch = round_up(width * self.texture.format.texel_bytes, _ROW_ALIGNMENT)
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
        staged, texture = np.frombuffer(self._staging.read_mapped(copy=False), np.uint8), self.texture
        content, texel_bytes = np.empty(texture.starts[-1] * texture.stride, np.uint8), texture.format.texel_bytes
        for level, layout, end in self._staged_levels():
            width, height, depth = texture.extent(level)
            rows = staged[layout["offset"] : end].reshape(-1, layout["bytes_per_row"])
            texels = rows[:, : width * texel_bytes].reshape(depth, height, width, texel_bytes)
            texture.format.decoded(texels, out=texture.level_of(content, level))
        self._staging.unmap()
        self._staging.destroy()
        return content


# Depth and multisampled textures are painted, since WebGPU lets only a render pass write them.

_PAINTING_SHADER = """
@group(0) @binding(0) var texels: texture_2d<{scalar}>;
@vertex fn corner(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {{
    return vec4f(f32(i & 1u) * 4 - 1, f32(i >> 1u) * 4 - 1, 0, 1);
}}
@fragment fn texel(@builtin(position) at: vec4f) -> {result} {{
    return textureLoad(texels, vec2u(at.xy), 0){channels};
}}"""


def _paint(device: Any, target: Any, texture: Texture, content: Array) -> None:
    format_, encoder = texture.format, device.create_command_encoder()
    for level in range(texture.mips):
        for index, texels in enumerate(texture.level_of(content, level)):
            layer, sample = (0, index) if texture.is_multisampled else (index, None)
            view = target.create_view(
                dimension="2d", base_mip_level=level, mip_level_count=1, base_array_layer=layer, array_layer_count=1
            )
            pipeline, layout = _painting_pipeline(device, format_, sample)
            entries = [{"binding": 0, "resource": _source_texture(device, texels).create_view()}]
            render = encoder.begin_render_pass(**_attachments(format_, view, "load" if sample else "clear"))
            render.set_pipeline(pipeline)
            render.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
            render.draw(3)
            render.end()
    device.queue.submit([encoder.finish()])


def _sample_type(dtype: np.dtype[Any]) -> str:
    return {"u": "uint", "i": "sint", "f": "float"}[dtype.kind]


def _source_texture(device: Any, texels: Array) -> Any:
    height, width, channels = texels.shape
    usage = wgpu.TextureUsage.TEXTURE_BINDING | wgpu.TextureUsage.COPY_DST
    source = device.create_texture(size=(width, height, 1), format=f"rgba32{_sample_type(texels.dtype)}", usage=usage)
    padded = np.pad(texels, [(0, 0), (0, 0), (0, 4 - channels)])
    device.queue.write_texture({"texture": source}, padded, {"bytes_per_row": 16 * width}, source.size)
    return source


def _attachments(format_: Format, view: Any, load: str) -> dict[str, Any]:
    if not format_.is_depth:
        colour = {"view": view, "load_op": load, "store_op": "store", "clear_value": (0, 0, 0, 0)}
        return {"color_attachments": [colour]}
    depth = {"view": view, "depth_load_op": load, "depth_store_op": "store", "depth_clear_value": 0.0}
    if "stencil" in format_.name:
        depth |= {"stencil_load_op": "clear", "stencil_store_op": "store"}
    return {"color_attachments": [], "depth_stencil_attachment": depth}


@lru_cache(64)
def _painting_pipeline(device: Any, format_: Format, sample: int | None) -> tuple[Any, Any]:
    scalar = short_name(format_.dtype)
    result, channels = ("@builtin(frag_depth) f32", ".x") if format_.is_depth else (f"@location(0) vec4<{scalar}>", "")
    module = device.create_shader_module(code=_PAINTING_SHADER.format(scalar=scalar, result=result, channels=channels))
    binding = {"sample_type": _sample_type(format_.dtype).replace("float", "unfilterable-float")}
    entry = {"binding": 0, "visibility": wgpu.ShaderStage.FRAGMENT, "texture": binding}
    layout = device.create_bind_group_layout(entries=[entry])
    depth = {"format": format_.name, "depth_write_enabled": True, "depth_compare": "always"}
    pipeline = device.create_render_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
        vertex={"module": module},
        fragment={"module": module, "targets": [] if format_.is_depth else [{"format": format_.name}]},
        depth_stencil=depth if format_.is_depth else None,
        multisample=None if sample is None else {"count": SAMPLES, "mask": 1 << sample},
    )
    return pipeline, layout


# What a device can do with each format. wgpu has no call that tells, so the smallest texture is tried.

TEXTURE_FEATURES = (
    *("float32-filterable", "bgra8unorm-storage", "depth32float-stencil8", "rg11b10ufloat-renderable"),
    *("texture-format16bit-norm", "texture-adapter-specific-format-features"),
)


def beyond_wgpu(kind: HandleType) -> str | None:
    """wgpu-py 0.33 has no way to bind these."""
    if kind.name == "texture_external":
        return kind.name
    return f"{kind.name}<{kind.format}, {kind.access}>" if kind.access == "atomic" or kind.format == "r64uint" else None


def lacking(device: Any, backend: str, texture: Texture, kind: HandleType | None, filters: bool) -> str | None:
    if kind and beyond_wgpu(kind):
        return None  # that is a gap in wgpu, and no lack of the adapter's
    if texture.format.name == "r64uint":
        return f"the format {texture.format}"
    if backend == "OpenGL" and (lack := _lacking_in_opengl(texture)):
        return lack
    return _lacking(device, kind, replace(texture, mips=1, is_storage=bool(kind and kind.access)), filters)


def _lacking_in_opengl(texture: Texture) -> str | None:
    """What wgpu-native 29 accepts there, and gets wrong. It has no views, and reads a texture back as a screen."""
    if texture.size[2] > 1 or texture.dimensions == 1:
        return "textures that are 1D, or have layers or several samples"
    if texture.is_storage and (texture.mips > 1 or texture.format.encoding == "snorm"):
        return f"storage textures of {texture.format}" + (" with mip levels" if texture.mips > 1 else "")
    return None


@lru_cache(256)
def _lacking(device: Any, kind: HandleType | None, texture: Texture, filters: bool) -> str | None:
    format_ = texture.format
    if not _can_bind(device, None, replace(texture, is_storage=False), False):
        return f"the format {format_}" + (" with several samples" if texture.is_multisampled else "")
    if not kind or _can_bind(device, kind, texture, filters):
        return None
    if kind.access:
        feature = " (bgra8unorm-storage)" if format_.name == "bgra8unorm" and kind.access == "write" else ""
        return f"{_ACCESS_MODES[kind.access]} storage textures of {format_}{feature}"
    if filters:
        return f"linear filtering of {format_}" + ("" if format_.is_narrow else " (float32-filterable)")
    return f"{kind} of {format_}"


def _can_bind(device: Any, kind: HandleType | None, texture: Texture, filters: bool) -> bool:
    try:
        made = DeviceTexture(device, texture)
        if kind:
            entry = {"binding": 0, "visibility": wgpu.ShaderStage.COMPUTE, **binding_layout(kind, filters)}
            resource = made.view(kind, TextureView(texture, range(1), range(6 if kind.is_cube else 1)))
            layout = device.create_bind_group_layout(entries=[entry])
            device.create_bind_group(layout=layout, entries=[{"binding": 0, "resource": resource}])
    except wgpu.GPUError:
        return False
    return True
