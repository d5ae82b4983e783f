"""Copies what a dispatch binds just before it runs, and reads the copy back after the submit."""

from __future__ import annotations

import itertools
import math
import os
import re
import struct
import sys
import threading
import traceback
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .journal import MIB, Journal, Size

_MAP_READ, COPY_SRC, _COPY_DST, _UNIFORM, _STORAGE = 1, 4, 8, 64, 128
# A snapshot opens with a word that shows that its commands ran, and then any indirect counts.
_MARK, _COUNTS_AT, _OPENING_BYTES = b"GPUR", 4, 16
_MAX_CALLS = 60
ids = itertools.count()
originals: dict[tuple[type, str], Any] = {}  # each wrapped method, by its class and name


@dataclass
class Binding:
    binding: int
    kind: str
    source: Any = None  # a buffer, or a view of a texture
    buffer: int = 0  # the id of that buffer or texture
    offset: int = 0
    size: int = 0
    is_dynamic: bool = False
    group: int = 0
    at: int | None = None  # in the snapshot
    view: View | None = None
    is_unreadable: bool = False
    sampler: tuple[tuple[str, Any], ...] = ()

    @property
    def shape(self) -> Hashable:
        """What the repeats of a dispatch have in common."""
        view = self.view and (self.view.format, self.view.size, self.view.levels)
        return self.group, self.binding, self.size, view, self.sampler

    def overlaps(self, other: Binding) -> bool:
        return self.source is other.source and -self.size < self.offset - other.offset < other.size


@dataclass(frozen=True)
class Pipeline:
    code: str | bytes
    entry: str | None
    constants: tuple[tuple[str, float], ...]
    labels: tuple[Any, ...] = field(compare=False)
    layout: Any = field(compare=False)


_NO_PIPELINE = Pipeline("", None, (), ("", ""), None)


@dataclass
class Note:
    size: Size
    code: str | bytes
    record: dict[str, Any]
    staging: Any = None
    lent: int | None = None  # bytes, for a repeat that is kept only if it is the first with any workgroups


@dataclass
class Commands:
    device: Any
    notes: list[Note] = field(default_factory=list)
    sizes: dict[Size, None] = field(default_factory=dict)  # of all its dispatches, in order
    dispatches: int = 0
    submit: int = 0  # the id of its record


@dataclass
class Pass:
    encoder: Any
    commands: Commands
    sequel: dict[str, Any]  # the arguments that begin its next part
    pipeline: Any = None
    groups: dict[int, tuple[Any, list[int]]] = field(default_factory=dict)
    immediates: bytearray = field(default_factory=bytearray)
    debug_groups: list[str] = field(default_factory=list)
    is_counted: bool = False  # by a statistics query, which cannot span two passes


def note_dispatch(journal: Journal, target: Any, groups: list[int] | None, indirect: tuple[Any, int] | None) -> None:
    state: Pass = target._gpureport
    commands, pipeline = state.commands, state.pipeline._gpureport if state.pipeline else _NO_PIPELINE
    commands.dispatches += 1
    bindings, are_offsets_known = _bindings(state)
    limits = {name: value for name, value in commands.device.limits.items() if isinstance(value, int)}
    room = min(journal.limits["dispatchMib"] * MIB + _OPENING_BYTES, limits.get("max-buffer-size", math.inf))
    windows, size_bytes = _lay_out(bindings, room)
    shapes = [(a.shape, tuple(map(a.overlaps, bindings))) for a in bindings]
    kernel_key, size_key = replace(pipeline, layout=None), (tuple(groups or ()), *shapes)
    size, is_wanted = journal.sample(kernel_key, size_key, math.prod(groups or ()), size_bytes, commands.sizes)
    commands.sizes[size] = None
    left_out, lent = size.left_out or _hindrance(state, are_offsets_known), None
    has_snapshot = not left_out
    if not is_wanted:
        # Only the device knows indirect counts, so every repeat is looked at until one has any workgroups.
        if left_out or not indirect or size.has_run:
            return
        if journal.lend(size_bytes):
            lent = size_bytes
        else:
            windows, size_bytes, left_out, lent = [], _OPENING_BYTES, "total", 0
    staging = _snapshot(target, state, bindings, windows, size_bytes, indirect) if has_snapshot else None
    record = {
        "record": "dispatch",
        "entry": pipeline.entry,
        "constants": dict(pipeline.constants),
        "labels": [str(label or "") for label in (*pipeline.labels, target.label)],
        "groups": groups,
        "immediates": list(state.immediates),
        "bindings": [_described(binding) for binding in bindings],
        "calls": _callers(type(target).__module__.partition(".")[0]),
        "limits": limits,
        "left_out": left_out,
        "is_watched": True,
    }
    commands.notes.append(Note(size, pipeline.code, record, staging, lent))
    size.first = size.first or Note(size, pipeline.code, record)


def _hindrance(state: Pass, are_offsets_known: bool) -> str:
    hindrances = {"statistics": state.is_counted, "offsets": not are_offsets_known, "pipeline": not state.pipeline}
    return next((name for name, applies in hindrances.items() if applies), "")


def _bindings(state: Pass) -> tuple[list[Binding], bool]:
    """Also whether each dynamic offset has found its binding."""
    bindings, are_offsets_known = [], True
    for index, (group, offsets) in sorted(state.groups.items()):
        remaining = iter(offsets)
        are_offsets_known &= len(offsets) == sum(entry.is_dynamic for entry in group._gpureport)
        for entry in group._gpureport:
            offset = entry.offset + (entry.is_dynamic and next(remaining, 0))
            bindings.append(replace(entry, group=index, offset=offset))
    return bindings, are_offsets_known


def _described(binding: Binding) -> dict[str, Any]:
    fields = {name: value for name, value in vars(binding).items() if name not in ("source", "is_dynamic")}
    labels = (getattr(each, "label", "") for each in (getattr(binding.source, "texture", None), binding.source))
    fields.update(view=binding.view and vars(binding.view), sampler=dict(binding.sampler))
    return {**fields, "label": str(next(filter(None, labels), ""))}


def _lay_out(bindings: list[Binding], room: float) -> tuple[list[Binding], int]:
    """Gives each buffer and texture its place in the snapshot, smallest first while there is room."""
    windows: dict[tuple[int, int, int], Binding] = {}
    end = _OPENING_BYTES
    for binding in sorted((each for each in bindings if each.source), key=lambda each: each.size):
        if (key := (id(binding.source), binding.offset, binding.size)) in windows:
            binding.at = windows[key].at
        elif end + binding.size <= room:
            windows[key], binding.at, end = binding, end, end + (binding.size + 3 & ~3)
    return list(windows.values()), end


def _callers(package: str) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    frame: Any = sys._getframe()
    while frame and len(calls) < _MAX_CALLS:
        file, owner = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        if owner not in (package, __package__, *getattr(sys, "stdlib_module_names", ())) and not file.startswith("<"):
            calls.append({"file": os.path.abspath(file), "line": frame.f_lineno or 1})
        frame = frame.f_back
    return calls


def _snapshot(
    target: Any,
    state: Pass,
    bindings: list[Binding],
    windows: list[Binding],
    size_bytes: int,
    indirect: tuple[Any, int] | None,
) -> Any:
    """A copy cannot be made inside a pass, so the pass is ended and another takes its place."""
    device, encoder = state.commands.device, state.encoder
    staging = device.create_buffer(size=size_bytes, usage=_MAP_READ | _COPY_DST)
    copies = [(device.create_buffer_with_data(data=_MARK, usage=COPY_SRC), 0, 0, len(_MARK))]
    copies += [(*indirect, _COUNTS_AT, 12)] if indirect else []
    readers = []
    for each in windows:
        source = each.source
        if each.view:
            try:
                *reader, source = _reading(device, source)
            except Exception:  # such as a format that only allows stores
                for same in (same for same in bindings if same.source is source):
                    same.at, same.is_unreadable = None, True
                continue
            readers.append((*reader, each.view.size))
        # Nothing can write the odd bytes at a buffer's end, so they are zero.
        copies.append((source, each.offset, each.at or 0, min(each.size + 3, source.size - each.offset) & ~3))

    for _ in state.debug_groups:
        unpatched(target, "pop_debug_group")
    unpatched(target, "end")
    try:
        for pipeline, group, (width, height, depth) in readers:
            own = unpatched(encoder, "begin_compute_pass")
            unpatched(own, "set_pipeline", pipeline)
            unpatched(own, "set_bind_group", 0, group, [])
            unpatched(own, "dispatch_workgroups", -(-width // 8), -(-height // 8), depth)
            unpatched(own, "end")
        for source, offset, at, size in copies:
            unpatched(encoder, "copy_buffer_to_buffer", source, offset, staging, at, size)
    finally:
        sequel = unpatched(encoder, "begin_compute_pass", **state.sequel)
        target._internal, sequel._internal = sequel._internal, target._internal
        for label in state.debug_groups:
            unpatched(target, "push_debug_group", label)
        unpatched(target, "set_pipeline", state.pipeline)
        for index, (group, offsets) in state.groups.items():
            unpatched(target, "set_bind_group", index, group, offsets)
        if state.immediates:
            unpatched(target, "set_immediates", 0, bytes(state.immediates), 0, len(state.immediates))
    return staging


def unpatched(target: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return originals[type(target), name](target, *args, **kwargs)


def _write_dispatch(journal: Journal, note: Note, **changes: Any) -> int:
    is_wgsl = isinstance(note.code, str) and not note.code.lstrip().startswith("#version ")
    shader, id_ = journal.shader_id(str(note.code)) if is_wgsl else None, next(ids)
    journal.write({**note.record, **changes, "id": id_, "shader": shader})
    return id_


def announce_submit(journal: Journal, commands: Commands) -> None:
    """Before the submit, which the process may not survive."""
    for note in commands.notes:
        note.record = {**note.record, "id": _write_dispatch(journal, note)}
        note.size.id = note.record["id"] if note.lent is None else note.size.id
    for size in (size for size in commands.sizes if size.id is None):  # its snapshot was in commands that never ran
        size.id = _write_dispatch(journal, size.first, left_out=size.left_out or "total")
    commands.submit, like = next(ids), [size.id for size in commands.sizes]
    journal.write({"record": "submit", "dispatches": commands.dispatches, "id": commands.submit, "like": like})


def note_return(journal: Journal, commands: Commands) -> None:
    journal.write({"record": "returned", "id": commands.submit})


def read_snapshots(journal: Journal, commands: Commands) -> None:
    for note in (note for note in commands.notes if note.staging):
        (getattr(note.staging, "map_sync", None) or note.staging.map)(_MAP_READ)  # `map` before wgpu-py 0.19
        contents = note.staging.read_mapped()
        if contents[: len(_MARK)] != _MARK:
            _refuse(journal, commands, is_caught=False)
            return
        has_run = bool(note.record["groups"]) or all(contents[_COUNTS_AT:_OPENING_BYTES].cast("I"))
        is_kept = note.lent is None or (has_run and not note.size.has_run)
        journal.write(
            {"record": "contents" if is_kept else "folded", "id": note.record["id"]}, contents if is_kept else None
        )
        journal.take_back(note.lent or 0, is_kept)
        note.size.has_run |= has_run and not note.record["left_out"]
        note.staging.unmap()
        note.staging.destroy()
    commands.notes = []


def _refuse(journal: Journal, commands: Commands, is_caught: bool) -> list[int]:
    refused = [note.record["id"] for note in commands.notes if "id" in note.record]
    refused += [_write_dispatch(journal, size.first) for size in commands.sizes]
    for each in refused:
        journal.write({"record": "refused", "id": each, "is_caught": is_caught})
    for note in commands.notes:
        journal.take_back(note.lent or 0, is_kept=False)
        note.size.id = None
    commands.notes, commands.sizes = [], {}
    return refused


def note_refusal(journal: Journal, commands: Commands, error: BaseException) -> None:
    """wgpu-py raises the error. It counts as caught until it reaches a hook for those that nothing caught."""
    vars(error).setdefault("_gpureport", {}).setdefault(os.getpid(), []).extend(_refuse(journal, commands, True))

    def watch(owner: Any, name: str, error_in: Any) -> None:
        original = getattr(owner, name)

        def hook(*args: Any, **kwargs: Any) -> Any:
            for each in _causes(error_in(*args, **kwargs), set()):
                for id_ in getattr(each, "_gpureport", {}).get(os.getpid(), ()):
                    journal.write({"record": "refused", "id": id_})
            return original(*args, **kwargs)

        if getattr(original, "_gpureport", None) is not journal:
            vars(hook)["_gpureport"] = journal
            setattr(owner, name, hook)

    watch(sys, "excepthook", lambda _, value, __: value)
    watch(sys, "unraisablehook", lambda given: given.exc_value)
    watch(threading, "excepthook", lambda given: given.exc_value)
    watch(traceback, "print_exc", _error_that_ends_child)
    if asyncio := sys.modules.get("asyncio"):
        watch(asyncio.BaseEventLoop, "default_exception_handler", lambda _, context: context.get("exception"))


def _error_that_ends_child(*_: Any, **__: Any) -> BaseException | None:
    """A child of multiprocessing has no hook: it catches whatever is left, and prints it."""
    _type, error, trace = sys.exc_info()
    return error if trace and trace.tb_frame.f_globals.get("__name__") == "multiprocessing.process" else None


def _causes(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        for cause in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
            yield from _causes(cause, seen)


# A kernel of the recorder's own reads textures. A copy would need COPY_SRC, and cannot read every depth format,
# several samples or compressed blocks.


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
class View:
    """As `recording.View` describes it."""

    format: str
    dimension: str
    size: tuple[int, ...]
    level: int
    levels: int
    layer: int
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


def view_of(texture: Any, given: dict[str, Any]) -> View:
    """From the arguments of `create_view`, with wgpu-py's defaults."""
    format_ = "stencil8" if given.get("aspect") == "stencil-only" else given.get("format") or texture.format
    format_, dimension = format_.replace("-stencil8", ""), given.get("dimension") or texture.dimension
    level, layer = int(given.get("base_mip_level") or 0), int(given.get("base_array_layer") or 0)
    width, height, depth = (max(int(each) >> level, 1) for each in texture.size)
    if dimension != "3d":
        rest = texture.size[2] - layer if dimension.endswith("array") else 6 if dimension == "cube" else 1
        depth = int(given.get("array_layer_count") or rest) * texture.sample_count
    levels = int(given.get("mip_level_count") or texture.mip_level_count - level)
    is_packed, channels = format_ in ("rgba8unorm", "bgra8unorm"), re.match(r"(rg?)\d+[usf]", format_)
    words = 1 if is_packed or format_.startswith(("depth", "stencil")) else len(channels[1]) if channels else 4
    size = width, height, depth
    return View(format_, dimension, size, level, levels, layer, texture.sample_count > 1, words, is_packed)


def _reading(device: Any, handle: Any) -> tuple[Any, Any, Any]:
    """A pipeline, its bind group and the buffer that it fills. Raises what the device does if it cannot read that."""
    view, usage, arguments = handle._gpureport
    # A cube has no `textureLoad`, and SwiftShader's counts a view's first level twice if more follow.
    if view.dimension.startswith("cube"):
        arguments = {**arguments, "dimension": "2d-array", "array_layer_count": view.size[2]}
    skipped = view.level if view.levels > 1 else 0
    levels = {"base_mip_level": view.level - skipped, "mip_level_count": skipped + view.levels}
    handle = handle.texture.create_view(**{**arguments, **levels})
    code, binding = _reader(view, skipped, is_sampled=bool(usage & _TEXTURE_BINDING))
    pipelines = vars(device).setdefault("_gpureport", {})
    if code not in pipelines:
        kinds = [binding, {"buffer": {"type": "storage"}}, {"buffer": {"type": "uniform"}}]
        entries = [{"binding": number, "visibility": _COMPUTE, **kind} for number, kind in enumerate(kinds)]
        layout = device.create_bind_group_layout(entries=entries)
        stage = {"module": device.create_shader_module(code=code), "entry_point": "main"}
        whole = device.create_pipeline_layout(bind_group_layouts=[layout])
        pipelines[code] = device.create_compute_pipeline(layout=whole, compute=stage), layout
    pipeline, layout = pipelines[code]
    words = device.create_buffer(size=view.size_bytes, usage=_STORAGE | COPY_SRC)
    extent = device.create_buffer_with_data(data=struct.pack("<4I", *view.size, view.levels), usage=_UNIFORM)
    resources = [handle, *({"buffer": each, "offset": 0, "size": each.size} for each in (words, extent))]
    entries = [{"binding": number, "resource": resource} for number, resource in enumerate(resources)]
    return pipeline, device.create_bind_group(layout=layout, entries=entries), words


def _reader(view: View, skipped: int, is_sampled: bool) -> tuple[str, dict[str, Any]]:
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
