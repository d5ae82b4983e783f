"""Fills depth and multisampled textures, which WebGPU lets only a render pass write."""

from functools import lru_cache
from typing import Any

import numpy as np

from gpureport.engines.textures import SAMPLES, Texture
from gpureport.engines.webgpu.native import wgpu
from gpureport.numerics.dtypes import Array, short_name
from gpureport.numerics.textures.formats import Format

_SHADER = """
@group(0) @binding(0) var texels: texture_2d<{scalar}>;
@vertex fn corner(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {{
    return vec4f(f32(i & 1u) * 4 - 1, f32(i >> 1u) * 4 - 1, 0, 1);
}}
@fragment fn texel(@builtin(position) at: vec4f) -> {result} {{
    return textureLoad(texels, vec2u(at.xy), 0){channels};
}}"""


def paint(device: Any, target: Any, texture: Texture, content: Array) -> None:
    format_, encoder = texture.format, device.create_command_encoder()
    for level in range(texture.mips):
        for index, texels in enumerate(texture.level_of(content, level)):
            layer, sample = (0, index) if texture.is_multisampled else (index, None)
            view = target.create_view(
                dimension="2d", base_mip_level=level, mip_level_count=1, base_array_layer=layer, array_layer_count=1
            )
            pipeline, layout = _pipeline(device, format_, sample)
            entries = [{"binding": 0, "resource": _source(device, texels).create_view()}]
            render = encoder.begin_render_pass(**_attachments(format_, view, "load" if sample else "clear"))
            render.set_pipeline(pipeline)
            render.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
            render.draw(3)
            render.end()
    device.queue.submit([encoder.finish()])


def _sample_type(dtype: np.dtype[Any]) -> str:
    return {"u": "uint", "i": "sint", "f": "float"}[dtype.kind]


def _source(device: Any, texels: Array) -> Any:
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
def _pipeline(device: Any, format_: Format, sample: int | None) -> tuple[Any, Any]:
    scalar = short_name(format_.dtype)
    result, channels = ("@builtin(frag_depth) f32", ".x") if format_.is_depth else (f"@location(0) vec4<{scalar}>", "")
    module = device.create_shader_module(code=_SHADER.format(scalar=scalar, result=result, channels=channels))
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
