"""What a device can do with each texture format. wgpu has no call that tells, so the smallest texture is tried."""

from functools import lru_cache
from typing import Any

from gpureport.engines.textures import Texture, TextureView
from gpureport.engines.webgpu.native import wgpu
from gpureport.engines.webgpu.textures import ACCESS_MODES, DeviceTexture, binding_layout
from gpureport.records import replace
from gpureport.wgsl.types import HandleType

TEXTURE_FEATURES = (
    *("float32-filterable", "bgra8unorm-storage", "depth32float-stencil8", "rg11b10ufloat-renderable"),
    *("texture-format16bit-norm", "texture-adapter-specific-format-features"),
)


def beyond_wgpu(kind: HandleType) -> str | None:
    """wgpu-py has no way to bind these."""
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
    """What wgpu accepts there, and gets wrong. It has no views, and reads a texture back as if it were a screen."""
    if texture.size[2] > 1 or texture.dimensions == 1:
        return "textures that are 1D, or have layers or several samples"
    if texture.is_storage and (texture.mips > 1 or texture.format.encoding == "snorm"):
        return f"storage textures of {texture.format}" + " with mip levels" * (texture.mips > 1)
    return None


@lru_cache(256)
def _lacking(device: Any, kind: HandleType | None, texture: Texture, filters: bool) -> str | None:
    format_ = texture.format
    if not _can_bind(device, None, replace(texture, is_storage=False), False):
        return f"the format {format_}" + " with several samples" * texture.is_multisampled
    if not kind or _can_bind(device, kind, texture, filters):
        return None
    if kind.access:
        feature = " (bgra8unorm-storage)" * (format_.name == "bgra8unorm" and kind.access == "write")
        return f"{ACCESS_MODES[kind.access]} storage textures of {format_}{feature}"
    if filters:
        return f"linear filtering of {format_}" + " (float32-filterable)" * (not format_.is_narrow)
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
