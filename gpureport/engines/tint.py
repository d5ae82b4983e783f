"""Tint, the WGSL compiler of Chrome, on a Dawn device that needs no driver. The only importer of Dawn."""

import os
import re
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from msgspec import Struct

from gpureport.errors import UserError
from gpureport.places import Place
from gpureport.records import replace
from gpureport.wgsl.kernel import MAX_PLACES, Kernel
from gpureport.wgsl.semantics.expressions import is_predeclared
from gpureport.wgsl.semantics.matrices import CHROMIUM_EXTENSION
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.tokens import blank_comments

# The optional features of WebGPU that allow a shader to enable something.
_FEATURES = (
    *("shader-f16", "subgroups", "subgroup-size-control", "atomic-vec2u-min-max"),
    *("clip-distances", "dual-source-blending", "primitive-index"),
    "chromium-experimental-subgroup-matrix",  # which only an adapter with unsafe APIs has
    *("bgra8unorm-storage", "texture-formats-tier1", "texture-formats-tier2", "float32-filterable"),
)
_BACKEND_VARIABLE = "WGPU_BACKEND_TYPE"
_MESSAGE = re.compile(r"(?:^:|(?<=WGSL: ):?)(\d+):(\d+) (error|note|warning): (.*)", re.MULTILINE)
# Only where Tint reports no error, since an error quotes the user's text.
_LIMIT = re.compile(r"\A(?!.*error: ).*?(exceeds the|infringes limits|larger than the maximum)", re.DOTALL)
# The device here is no real one, so its subgroup size and its lack of matrix shapes say nothing.
_OF_MATRIX_SUPPORT = re.compile(r"\A(?!.*error: ).*?(uses a subgroup matrix|Subgroup matrix \w+ found)", re.DOTALL)
_LARGE_VARIABLE = re.compile(r"error: var: .* exceeds maximum allowed")
_IN_LAYOUT = "While validating [BindGroupLayoutDescriptor]"
_STORAGE_ACCESS = re.compile(r"TextureFormat::(\w+) does not support .* StorageTextureAccess::(\w+)")
_ACCESS_MODES = {"ReadOnly": "read", "WriteOnly": "write", "ReadWrite": "read_write"}
_UNRESOLVED = re.compile(r"unresolved ([a-z ]+) '(\w+)'")
_ONCE_COMPILED = "While initializing [ComputePipeline"
_LINE_BREAK = re.compile("\r\n|[\n\v\f\r\x85\u2028\u2029]")


class NoTintError(UserError):
    """Dawn is not installed, or does not load."""


class Refusal(Struct, frozen=True):
    message: str  # one line
    places: tuple[Place, ...]  # the refused line, then those of Tint's notes, each with the note as its role
    is_of_binding: bool = False  # the code compiles, but WebGPU has no such resource
    offset: int = 0  # in the source, of what was refused

    def __str__(self) -> str:
        return f"Chrome refuses this shader: {self.message}"

    @property
    def is_about_uniformity(self) -> bool:
        return "uniform control flow" in self.message

    @property
    def undeclared_name(self) -> str | None:
        """One that no WGSL knows, so that it may be a define. Native wgpu's own names are not among those."""
        if not (found := _UNRESOLVED.match(self.message)) or is_predeclared(name := found[2]):
            return None
        return name if found[1] in ("value", "type", "call target") or not name.islower() else None


@lru_cache(256)
def refusal_of(source: Source) -> Refusal | None:
    dawn, device = _dawn(_has_matrices(source))
    try:
        device.create_shader_module(code=source.text)
    except dawn.GPUError as error:
        return _located(str(error), source)
    return None


@lru_cache(256)
def pipeline_refusal_of(kernel: Kernel) -> Refusal | None:
    """Of a kernel whose module Chrome takes, for the errors that come later. Its size is not judged here."""
    if refusal_of(kernel.module.source):
        return None
    if not (output := _pipeline_error(kernel)) or _LIMIT.search(output) or _LARGE_VARIABLE.search(output):
        return None
    if found := _STORAGE_ACCESS.search(output):
        format_, access = found[1].lower(), _ACCESS_MODES.get(found[2], found[2])
        handles = [each for each in kernel.textures if (each.kind.format, each.kind.access) == (format_, access)]
        places = (place.with_role("refused here") for place in kernel.places(handles or [kernel.entry.syntax]))
        return Refusal(f"WebGPU has no {access} storage texture of {format_}", tuple(places), is_of_binding=True)
    refusal = _located(output, kernel.module.source, kernel.entry.syntax.name.start)
    return replace(refusal, is_of_binding=_IN_LAYOUT in output)


def override_refusal_of(kernel: Kernel) -> Refusal | None:
    """For the errors that its overrides or its subgroup size bring, which keep it from any device."""
    has_late_values = kernel.module.declared("override") or kernel.required_subgroup_size
    refusal = pipeline_refusal_of(kernel) if has_late_values else None
    return None if refusal and refusal.is_of_binding else refusal


def builds_pipeline(kernel: Kernel) -> bool:
    """Whether Chrome compiles the kernel with its overrides. It stops short of that if there are too many bindings."""
    output = _pipeline_error(kernel)
    return not output or bool(_LIMIT.search(output) and _ONCE_COMPILED in output)


def _pipeline_error(kernel: Kernel) -> str:
    dawn, device = _dawn(_has_matrices(kernel.module.source))
    try:
        module = device.create_shader_module(code=kernel.module.source.text)
        stage = {"module": module, "entry_point": kernel.entry.name, "constants": kernel.pipeline_constants}
        device.create_compute_pipeline(layout="auto", compute=stage)
    except dawn.GPUError as error:
        return "" if _OF_MATRIX_SUPPORT.search(output := str(error)) else output
    return ""


def _has_matrices(source: Source) -> bool:
    return CHROMIUM_EXTENSION in source.text and CHROMIUM_EXTENSION in blank_comments(source).text


@cache
def _dawn(is_experimental: bool) -> tuple[Any, Any]:
    try:
        import wgpudawn
        from wgpudawn.backends.dawn._helpers import dawn_instance_extras
    except ImportError as error:
        raise NoTintError(f"Chrome's compiler is in the package wgpudawn, which did not load here: {error}") from None
    # wgpu-py reads this variable too, so it is set for one call only.
    before = os.environ.get(_BACKEND_VARIABLE)
    os.environ[_BACKEND_VARIABLE] = "Null"
    wgpudawn.logger.disabled = True  # it would announce the backend
    # Its public way sets this for the whole instance, and every shader could then use what Chrome does not ship.
    dawn_instance_extras["adapter_toggles"] = ("allow_unsafe_apis",) if is_experimental else (), ()
    try:
        adapter = wgpudawn.gpu.request_adapter_sync()
    finally:
        dawn_instance_extras["adapter_toggles"] = (), ()
        del os.environ[_BACKEND_VARIABLE]
        os.environ.update({} if before is None else {_BACKEND_VARIABLE: before})
    return wgpudawn, adapter.request_device_sync(required_features=[f for f in _FEATURES if f in adapter.features])


def _located(output: str, source: Source, otherwise: int = 0) -> Refusal:
    """The first error with its notes. Later errors mostly follow from the first. One with no line is at `otherwise`."""
    messages = list(_MESSAGE.finditer(output))
    first = next((index for index, message in enumerate(messages) if message[3] == "error"), None)
    if first is None:
        said = output.partition(" - While ")[0].rpartition("\nerror: ")[2]
        return Refusal(" ".join(said.split()), (source.place(otherwise),))
    offset = _offset(source, messages[first])
    places = [source.place(offset).with_role("refused here")]
    for note in messages[first + 1 :]:
        if note[3] != "note":
            break
        places.append(source.place(_offset(source, note)).with_role(note[4]))
    return Refusal(messages[first][4].rstrip(":"), tuple(places[:MAX_PLACES]), offset=offset)


def _offset(source: Source, message: re.Match[str]) -> int:
    """Tint ends a line at more characters than an editor does, and counts columns in bytes."""
    starts = [0, *(found.end() for found in _LINE_BREAK.finditer(source.text)), len(source.text)]
    lines = list(pairwise(starts))
    start, end = lines[min(max(int(message[1]), 1), len(lines)) - 1]
    before = source.text[start:end].encode()[: max(int(message[2]), 1) - 1].decode(errors="ignore")
    return start + len(before)
