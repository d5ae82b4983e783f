"""Reads a view's texels with a kernel of the recorder's own.

A copy would need COPY_SRC, and cannot read every depth format, several samples or compressed blocks.
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from typing import Any

from .objects import COPY_SRC, STORAGE, UNIFORM, View

_TEXTURE_BINDING = _COMPUTE = 4
_READER = """
@group(0) @binding(0) var source: {type};
@group(0) @binding(1) var<storage, read_write> words: array<u32>;
@group(0) @binding(2) var<uniform> extent: vec4<u32>;
@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    var size = extent.xyz;
    var start = 0u;
    for (var level = 0; level < i32(extent.w) && all(id < size); level++) {{
        let texel = textureLoad(source, {address});
        var bits = {bits};
        let at = start + (id.z * size.y + id.y) * size.x + id.x;
        for (var i = 0u; i < {words}u; i++) {{ words[{words}u * at + i] = bits[i]; }}
        start += size.x * size.y * size.z;
        size = max(size >> vec3(1u, 1u, {halves_depth:d}u), vec3(1u));
    }}
}}"""


@dataclass(frozen=True)
class Texels:
    format: str
    dimension: str
    size: tuple[int, int, int]  # samples count as layers
    levels: int
    is_multisampled: bool
    words: int
    is_packed: bool

    @property
    def size_bytes(self) -> int:
        total, (width, height, depth) = 0, self.size
        for level in range(self.levels):
            layers = max(depth >> level, 1) if self.dimension == "3d" else depth
            total += max(width >> level, 1) * max(height >> level, 1) * layers
        return 4 * self.words * total


def texels_of(view: View) -> Texels:
    texture = view.texture
    format_ = "stencil8" if view.aspect == "stencil-only" else view.format.replace("-stencil8", "")
    width, height, depth = (max(int(each) >> view.level, 1) for each in texture.size)
    size = width, height, depth if view.dimension == "3d" else view.layers * texture.sample_count
    is_packed, channels = format_ in ("rgba8unorm", "bgra8unorm"), re.match(r"(rg?)\d+[usf]", format_)
    words = 1 if is_packed or format_.startswith(("depth", "stencil")) else len(channels[1]) if channels else 4
    return Texels(format_, view.dimension, size, view.levels, texture.sample_count > 1, words, is_packed)


def reading(device: Any, view: View, texels: Texels) -> tuple[Any, Any, Any]:
    """A pipeline, its bind group and the buffer that it fills. Raises what the device does if it cannot read that."""
    # A cube has no `textureLoad`, and SwiftShader's counts a view's first level twice if more follow.
    arguments = dict(view.arguments)
    if view.dimension.startswith("cube"):
        arguments.update(dimension="2d-array", array_layer_count=view.layers)
    skipped = view.level if view.levels > 1 else 0
    arguments.update(base_mip_level=view.level - skipped, mip_level_count=skipped + view.levels)
    handle = view.texture.create_view(**arguments)
    code, binding = _reader(texels, skipped, is_sampled=bool(view.usage & _TEXTURE_BINDING))
    pipelines = vars(device).setdefault("_gpureport_readers", {})
    if code not in pipelines:
        kinds = [binding, {"buffer": {"type": "storage"}}, {"buffer": {"type": "uniform"}}]
        entries = [{"binding": number, "visibility": _COMPUTE, **kind} for number, kind in enumerate(kinds)]
        layout = device.create_bind_group_layout(entries=entries)
        stage = {"module": device.create_shader_module(code=code), "entry_point": "main"}
        whole = device.create_pipeline_layout(bind_group_layouts=[layout])
        pipelines[code] = device.create_compute_pipeline(layout=whole, compute=stage), layout
    pipeline, layout = pipelines[code]
    words = device.create_buffer(size=texels.size_bytes, usage=STORAGE | COPY_SRC)
    extent = device.create_buffer_with_data(data=struct.pack("<4I", *texels.size, view.levels), usage=UNIFORM)
    resources = [handle, *({"buffer": each, "offset": 0, "size": each.size} for each in (words, extent))]
    entries = [{"binding": number, "resource": resource} for number, resource in enumerate(resources)]
    return pipeline, device.create_bind_group(layout=layout, entries=entries), words


def _reader(view: Texels, skipped: int, is_sampled: bool) -> tuple[str, dict[str, Any]]:
    """Its code, and the layout of its first binding."""
    dimension = "2d-array" if view.dimension.startswith("cube") else view.dimension
    sort = "sint" if view.format.endswith("sint") else "uint" if view.format.endswith(("uint", "stencil8")) else "float"
    name, address = dimension.replace("-", "_"), {"1d": "id.x", "2d": "id.xy", "3d": "id"}.get(dimension, "id.xy, id.z")
    if is_sampled:
        type_ = f"texture_{'multisampled_' if view.is_multisampled else ''}{name}<{sort[0].replace('s', 'i')}32>"
        address += ", i32(id.z)" if view.is_multisampled else f", {skipped} + level"
        sampled = {"sample_type": sort.replace("float", "unfilterable-float"), "multisampled": view.is_multisampled}
        binding = {"texture": {"view_dimension": dimension, **sampled}}
    else:
        type_ = f"texture_storage_{name}<{view.format}, read>"
        binding = {"storage_texture": {"view_dimension": dimension, "access": "read-only", "format": view.format}}
    bits = "vec4(pack4x8unorm(texel))" if view.is_packed else "bitcast<vec4<u32>>(texel)"
    return _READER.format(type=type_, address=address, bits=bits, words=view.words, halves_depth=name == "3d"), binding
