"""The program's objects. What the recorder knows of each is kept on it, as `_gpureport`.

Each `note_` function, here and elsewhere, takes the log, a method's result, and then that method's own arguments.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any

from .log import Log

COPY_SRC, UNIFORM, STORAGE, _INDIRECT = 4, 64, 128, 256
_STORAGE_BINDING = 8
_COMPRESSED = ("bc", "etc2", "eac", "astc")
_MAX_FLOAT = 3.4e38  # JSON has no infinity
_OLDER = "older than the recorder"


@dataclass(eq=False)
class Facts:
    log: Log


def facts(log: Log, of: Any) -> Any:
    """None for an object that is older than this recording."""
    found = getattr(of, "_gpureport", None)
    return found if found and found.log is log else None


@dataclass(eq=False)
class Described(Facts):
    """An object whose record may be put off until compute work uses it."""

    record: dict[str, Any]
    id: int | None = field(default=None, init=False)

    def declare(self) -> int:
        if self.id is None:
            self.id = self.log.new_id()
            self._write({**self.record, "id": self.id})
        return self.id

    def _write(self, record: dict[str, Any]) -> None:
        self.log.write(record)


@dataclass(eq=False)
class Resource(Facts):
    """A buffer or a texture. Bind groups and commands hold this, so it goes when nothing can use it any more."""

    id: int
    known: frozenset[Any] | None = None  # the only parts that a replay would have, or None for all
    is_compressed: bool = False
    is_destroyed: bool = False
    submits: int = 0  # up to the last that copied into it
    mapped: list[tuple[int, memoryview]] = field(default_factory=list)  # that the program may write until it unmaps

    def __del__(self) -> None:
        if not self.is_destroyed:
            self.log.dropped.append(self.id)


@dataclass(eq=False)
class View(Described):
    texture: Any
    arguments: dict[str, Any]
    usage: int
    format: str
    dimension: str
    aspect: str
    level: int
    levels: int
    layer: int
    layers: int

    def _write(self, record: dict[str, Any]) -> None:
        names = ("format", "dimension", "aspect", "level", "levels", "layer", "layers")
        self.log.write({**record, **{name: getattr(self, name) for name in names}})


@dataclass(eq=False)
class Shader(Described):
    wgsl: str | None

    def _write(self, record: dict[str, Any]) -> None:
        code = None if self.wgsl is None else self.log.data(self.wgsl.encode(), is_vital=True)
        self.log.write({**record, "code": code}, is_vital=True)


@dataclass(eq=False)
class Layout(Facts):
    dynamic: frozenset[int]  # the bindings with dynamic offsets


@dataclass(eq=False)
class PipelineLayout(Facts):
    groups: list[Layout | None]


@dataclass(eq=False)
class Pipeline(Described):
    shader: Shader | None  # the compute or fragment stage's
    layout: Any
    has_run = False

    def _write(self, record: dict[str, Any]) -> None:
        assert self.shader
        self.log.write({**record, "shader": self.shader.declare()}, is_vital=True)


@dataclass(frozen=True, eq=False)
class Use:
    """A buffer or a view that a command uses."""

    resource: Resource
    buffer: Any = None
    view: View | None = None

    @property
    def part(self) -> Any:
        """What one snapshot covers. That of a buffer is whole."""
        view = self.view
        return view and (view.aspect, view.level, view.levels, view.layer, view.layers)

    @property
    def is_storage(self) -> bool:
        return bool(self.view.usage & _STORAGE_BINDING if self.view else self.buffer.usage & STORAGE)


@dataclass(eq=False)
class BindGroup(Described):
    uses: dict[int, Use]  # by binding
    is_replayable: bool

    def _write(self, record: dict[str, Any]) -> None:
        entries = [
            {name: value.declare() if isinstance(value, Described) else value for name, value in entry.items()}
            for entry in record["entries"]
        ]
        self.log.write({**record, "entries": entries})


def _record(log: Log, kind: str, made: Any, **fields: Any) -> dict[str, Any]:
    record = {"record": kind, **fields}
    if made.label:
        record["label"] = str(made.label)
    if (site := log.site()) is not None:
        record["site"] = site
    return record


def device_id(log: Log, device: Any) -> int:
    if not (found := facts(log, device)):
        limits = {_camel_case(name): value for name, value in device.limits.items() if isinstance(value, int)}
        found = device._gpureport = Described(log, {"record": "device", "limits": limits})
        found.id = log.new_id()
        log.write({**found.record, "id": found.id, "features": sorted(device.features)}, is_vital=True)
        log.progress.devices.add(device)
    return int(found.id)


def _camel_case(name: str) -> str:
    first, *rest = name.replace("_", "-").split("-")
    return first + "".join(word.title() for word in rest)


def _flags(owner: Any, kind: str, given: int | str) -> int:
    api = sys.modules[type(owner).__module__]
    return int(api.str_flag_to_int(getattr(api.flags, kind), given) if isinstance(given, str) else given)


def _needs_widening(usage: int) -> bool:
    return bool(usage & (UNIFORM | STORAGE | _INDIRECT)) and not usage & COPY_SRC


def widen_usage(log: Log, device: Any, label: str, size: int, usage: int | str, *rest: Any) -> tuple[Any, ...]:
    """A snapshot may have to copy from any buffer that a dispatch can use."""
    usage = _flags(device, "BufferUsage", usage)
    return (device, label, size, usage | COPY_SRC if _needs_widening(usage) else usage, *rest)


def as_made(log: Log, buffer: Any) -> Any:
    """A copy from a buffer that the program gave no COPY_SRC must still fail, so it gets one that has none."""
    if not (facts(log, buffer) and _needs_widening(buffer.usage)):
        return buffer
    with log.quiet():
        return buffer._device.create_buffer(label=buffer.label, size=buffer.size, usage=buffer.usage)


def note_buffer(log: Log, buffer: Any, device: Any, label: str, size: int, usage: int | str, *_: Any) -> None:
    buffer._usage = _flags(device, "BufferUsage", usage)
    buffer._gpureport = Resource(log, id_ := log.new_id())
    log.write(_record(log, "buffer", buffer, id=id_, device=device_id(log, device), size=size, usage=buffer.usage))


def note_texture(log: Log, texture: Any, device: Any, **_: Any) -> None:
    _declare_texture(log, texture)


def _declare_texture(log: Log, texture: Any, **more: bool) -> None:
    id_ = log.new_id()
    texture._gpureport = Resource(log, id_, is_compressed=texture.format.startswith(_COMPRESSED))
    record = _record(log, "texture", texture, id=id_, device=device_id(log, texture._device), **more)
    record.update(format=texture.format, dimension=texture.dimension, size=[int(each) for each in texture.size])
    log.write({**record, "levels": texture.mip_level_count, "samples": texture.sample_count, "usage": texture.usage})


def texture_facts(log: Log, texture: Any) -> Resource:
    """One that the program did not make here is a canvas's, or as good as one."""
    if not facts(log, texture):
        _declare_texture(log, texture, is_foreign=True)
        texture._gpureport.known, log.has_unknown = frozenset(), True
    found: Resource = texture._gpureport
    return found


def note_destroy(log: Log, _: None, resource: Any) -> None:
    if (found := facts(log, resource)) and not found.is_destroyed:
        found.is_destroyed = True
        log.write({"record": "destroy", "id": found.id, "site": log.site()})


def note_view(log: Log, view: Any, texture: Any, **given: Any) -> None:
    view._gpureport = _view(log, view, texture, given)


def _view(log: Log, made: Any, texture: Any, given: dict[str, Any]) -> View:
    """With wgpu-py's defaults."""
    dimension = given.get("dimension") or texture.dimension
    level, layer = int(given.get("base_mip_level") or 0), int(given.get("base_array_layer") or 0)
    layers = texture.size[2] - layer if dimension.endswith("array") else 6 if dimension == "cube" else 1
    return View(
        log,
        _record(log, "view", made, texture=texture_facts(log, texture).id),
        texture,
        given,
        usage=_flags(texture, "TextureUsage", given.get("usage") or texture.usage),
        format=given.get("format") or texture.format,
        dimension=dimension,
        aspect=given.get("aspect") or "all",
        level=level,
        levels=int(given.get("mip_level_count") or texture.mip_level_count - level),
        layer=layer,
        layers=int(given.get("array_layer_count") or layers),
    )


def note_sampler(log: Log, sampler: Any, device: Any, label: str = "", **given: Any) -> None:
    fields = {name: value for name, value in given.items() if value is not None}
    for name in fields.keys() & {"lod_min_clamp", "lod_max_clamp", "max_anisotropy"}:
        fields[name] = int(fields[name]) if name == "max_anisotropy" else min(float(fields[name]), _MAX_FLOAT)
    sampler._gpureport = Described(log, _record(log, "sampler", sampler, **fields))


def note_shader(log: Log, module: Any, device: Any, *, code: Any, **_: Any) -> None:
    is_wgsl = isinstance(code, str) and not code.lstrip().startswith("#version ")
    module._gpureport = Shader(log, _record(log, "shader", module), code if is_wgsl else None)


def note_pipeline(log: Log, pipeline: Any, device: Any, **given: Any) -> None:
    pipeline._gpureport = pipeline_facts(log, device, **given)


def pipeline_facts(log: Log, device: Any, *, layout: Any, label: str = "", **stages: Any) -> Pipeline:
    stage = stages.get("compute") or stages.get("fragment") or stages["vertex"]
    constants = {str(name): float(value) for name, value in (stage.get("constants") or {}).items()}
    fields = {"entry": stage.get("entry_point"), "constants": constants, "label": str(label or "")}
    record = {"record": "pipeline", "device": device_id(log, device), **{k: v for k, v in fields.items() if v}}
    if (site := log.site()) is not None:
        record["site"] = site
    return Pipeline(log, record, facts(log, stage["module"]), layout)


def note_layout(log: Log, layout: Any, device: Any, *, entries: Any, **_: Any) -> None:
    dynamic = (entry for entry in entries if (entry.get("buffer") or {}).get("has_dynamic_offset"))
    layout._gpureport = Layout(log, frozenset(int(entry["binding"]) for entry in dynamic))


def note_pipeline_layout(log: Log, layout: Any, device: Any, *, bind_group_layouts: Any, **_: Any) -> None:
    layout._gpureport = PipelineLayout(log, [facts(log, each) for each in bind_group_layouts])


def note_derived_layout(log: Log, layout: Any, pipeline: Any, index: int) -> None:
    """An automatic layout has no dynamic offsets."""
    if (found := facts(log, pipeline)) and (whole := facts(log, found.layout)) and index < len(whole.groups):
        layout._gpureport = whole.groups[index]


def note_bind_group(log: Log, group: Any, device: Any, *, layout: Any, entries: Any, **_: Any) -> None:
    dynamic = found.dynamic if (found := facts(log, layout)) else ()
    described, uses = [], {}
    for entry in sorted(entries, key=lambda each: int(each["binding"])):
        binding = int(entry["binding"])
        fields, use = _entry(log, entry["resource"])
        if binding in dynamic:
            fields["is_dynamic"] = True
        described.append({"binding": binding, **fields})
        if use:
            uses[binding] = use
    group._gpureport = BindGroup(
        log,
        _record(log, "bind_group", group, entries=described),
        uses,
        not any("unknown" in each for each in described),
    )


def _entry(log: Log, resource: Any) -> tuple[dict[str, Any], Use | None]:
    kind = type(resource).__name__
    if kind == "GPUSampler":
        return {"sampler": sampler} if (sampler := facts(log, resource)) else {"unknown": _OLDER}, None
    if kind in ("GPUTexture", "GPUTextureView"):
        view = _view(log, resource, resource, {}) if kind == "GPUTexture" else facts(log, resource)
        return ({"view": view}, Use(view.texture._gpureport, view=view)) if view else ({"unknown": _OLDER}, None)
    window = {"buffer": resource} if kind == "GPUBuffer" else resource
    buffer, offset = window["buffer"], int(window.get("offset") or 0)
    if not (found := facts(log, buffer)):
        return {"unknown": _OLDER}, None
    size = min(int(window.get("size") or buffer.size), buffer.size - offset)
    return {"buffer": found.id, "offset": offset, "size": size}, Use(found, buffer)


def older_bind_group(log: Log) -> BindGroup:
    return BindGroup(
        log, {"record": "bind_group", "entries": [{"binding": 0, "unknown": _OLDER}]}, {}, is_replayable=False
    )
