"""Wraps wgpu-py's methods. What WebGPU will not tell about an object is kept on it, as `_gpureport`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from . import snapshots
from .journal import Journal, current, guarded
from .snapshots import COPY_SRC, Binding, Commands, Pass, Pipeline, view_of

_BINDABLE = 64 | 128 | 256  # UNIFORM, STORAGE and INDIRECT
_PASS_SETTERS = (
    *("set_pipeline", "set_bind_group", "set_immediates", "push_debug_group", "pop_debug_group"),
    *("_begin_pipeline_statistics_query", "_end_pipeline_statistics_query"),
)


def install(api: Any) -> None:
    if (api.GPUQueue, "submit") in snapshots.originals:
        return
    device, encoder, pass_ = api.GPUDevice, api.GPUCommandEncoder, api.GPUComputePassEncoder
    _wrap(device, "create_buffer", functools.partial(_widen_usage, api), functools.partial(_note_buffer, api))
    _wrap(api.GPUTexture, "create_view", after=functools.partial(_note_view, api))
    _wrap(device, "create_sampler", after=_note_sampler)
    _wrap(device, "create_shader_module", after=lambda made, given: _keep(made, given["code"]))
    for name in ("create_compute_pipeline", "create_render_pipeline"):
        _wrap(device, name, after=lambda made, given: _keep(made, _pipeline(given)))
        _wrap(device, f"{name}_async", after=_note_promised_pipeline)
    _wrap(device, "create_bind_group_layout", after=_note_layout)
    _wrap(device, "create_pipeline_layout", after=_note_pipeline_layout)
    for pipeline in (api.GPUComputePipeline, api.GPURenderPipeline):
        _wrap(pipeline, "get_bind_group_layout", after=_note_derived_layout)
    _wrap(device, "create_bind_group", after=functools.partial(_note_bind_group, api))
    _wrap(device, "create_command_encoder", after=lambda made, given: _keep(made, Commands(given["self"])))
    _wrap(encoder, "copy_buffer_to_buffer", _deny_copy)
    _wrap(encoder, "copy_buffer_to_texture", _deny_copy_to_texture)
    _wrap(encoder, "begin_compute_pass", after=_note_pass)
    _wrap(encoder, "finish", after=_note_finish, failed=_note_failed_encoding)
    for name in _PASS_SETTERS:
        _wrap(pass_, name, after=functools.partial(_note_setting, name))
    _wrap(pass_, "end", after=lambda _, given: _keep(given["self"], None), failed=_note_failed_encoding)
    _wrap(pass_, "dispatch_workgroups", _note_dispatch)
    _wrap(pass_, "dispatch_workgroups_indirect", _note_dispatch)
    _wrap(api.GPUQueue, "submit", _announce_submit, _note_submit, _note_failed_submit)


def _wrap(
    owner: type,
    name: str,
    before: Callable[[dict[str, Any]], object] | None = None,
    after: Callable[[Any, dict[str, Any]], object] | None = None,
    failed: Callable[[Exception, dict[str, Any]], object] | None = None,
) -> None:
    """`before` may change the arguments. `after` gets them as the program gave them, and may replace the result."""
    if not (original := getattr(owner, name, None)):
        return
    snapshots.originals[owner, name], signature = original, inspect.signature(original)
    is_harmless = name.startswith(("create_", "copy_"))

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs) if current() else None
        except TypeError:
            bound = None
        if bound is None:
            return original(*args, **kwargs)
        for key, value in bound.arguments.items():
            bound.arguments[key] = list(value) if hasattr(value, "__next__") else value  # it is read twice
        given = dict(bound.arguments)
        if before:
            with guarded(is_harmless):
                before(bound.arguments)
        try:
            result = original(*bound.args, **bound.kwargs)
        except Exception as error:
            if failed:
                with guarded(is_harmless):
                    failed(error, given)
            raise
        if after:
            with guarded(is_harmless):
                result = after(result, given) or result
        return result

    setattr(owner, name, wrapper)


def _keep(made: Any, facts: object) -> None:
    made._gpureport = facts


def _facts(of: Any) -> Any:
    return getattr(of, "_gpureport", None)


def _usage(api: Any, given: dict[str, Any], flags: str = "BufferUsage") -> int:
    usage = given.get("usage") or 0
    return int(api.str_flag_to_int(getattr(api.flags, flags), usage) if isinstance(usage, str) else usage)


def _needs_widening(usage: int) -> bool:
    return bool(usage & _BINDABLE) and not usage & COPY_SRC


def _widen_usage(api: Any, given: dict[str, Any]) -> None:
    if _needs_widening(usage := _usage(api, given)):
        given["usage"] = usage | COPY_SRC


def _note_buffer(api: Any, buffer: Any, given: dict[str, Any]) -> None:
    buffer._usage = _usage(api, given)
    _keep(buffer, next(snapshots.ids))


def _as_made(buffer: Any) -> Any:
    """A copy from a buffer that the program gave no COPY_SRC must still fail, so it gets one that has none."""
    if _facts(buffer) is None or not _needs_widening(buffer.usage):
        return buffer
    return snapshots.unpatched(
        buffer._device, "create_buffer", label=buffer.label, size=buffer.size, usage=buffer.usage
    )


def _deny_copy(given: dict[str, Any]) -> None:
    given["source"] = _as_made(given["source"])


def _deny_copy_to_texture(given: dict[str, Any]) -> None:
    if (buffer := _as_made(given["source"]["buffer"])) is not given["source"]["buffer"]:
        given["source"] = {**{key: value for key, value in given["source"].items() if value}, "buffer": buffer}


def _note_view(api: Any, view: Any, given: dict[str, Any]) -> None:
    texture = given.pop("self")
    if _facts(texture) is None:
        _keep(texture, next(snapshots.ids))
    _keep(view, (view_of(texture, given), _usage(api, given, "TextureUsage") or texture.usage, given))


def _note_sampler(sampler: Any, given: dict[str, Any]) -> None:
    settings = ((name, value) for name, value in given.items() if name not in ("self", "label") and value is not None)
    _keep(sampler, tuple(sorted((name, value if isinstance(value, str) else float(value)) for name, value in settings)))


def _pipeline(given: dict[str, Any]) -> Pipeline:
    if not (stage := given.get("compute")):  # of a render pipeline only the layout matters
        return Pipeline("", None, (), (), given["layout"])
    constants = tuple((str(name), float(value)) for name, value in (stage.get("constants") or {}).items())
    labels = given.get("label"), stage["module"].label
    return Pipeline(stage["module"]._gpureport, stage.get("entry_point"), constants, labels, given["layout"])


def _note_promised_pipeline(promise: Any, given: dict[str, Any]) -> Any:
    pipeline, handler = _pipeline(given), getattr(promise, "_handler", None)

    def noted(made: Any) -> Any:
        _keep(made, pipeline)
        return made

    async def awaited() -> Any:
        return noted(await promise)

    if inspect.iscoroutine(promise):  # older versions of wgpu-py
        return awaited()
    if handler:
        promise._handler = lambda value: noted(handler(value))
    else:
        noted(promise._value)
    return None


def _note_layout(layout: Any, given: dict[str, Any]) -> None:
    buffers = {int(entry["binding"]): entry.get("buffer") or {} for entry in given["entries"]}
    _keep(layout, {binding for binding, buffer in buffers.items() if buffer.get("has_dynamic_offset")})


def _note_pipeline_layout(layout: Any, given: dict[str, Any]) -> None:
    _keep(layout, dict(enumerate(map(_facts, given["bind_group_layouts"]))))


def _note_derived_layout(layout: Any, given: dict[str, Any]) -> None:
    """An automatic layout has no dynamic offsets."""
    if (pipeline := _facts(given["self"])) and (groups := _facts(pipeline.layout)):
        _keep(layout, groups.get(int(given["index"])))


def _note_bind_group(api: Any, group: Any, given: dict[str, Any]) -> None:
    bindings = []
    for entry in given["entries"]:
        number, resource = int(entry["binding"]), entry["resource"]
        if isinstance(resource, (api.GPUSampler, api.GPUTexture, api.GPUTextureView)):
            bindings.append(_handle(api, number, resource))
            continue
        window = {"buffer": resource} if isinstance(resource, api.GPUBuffer) else resource
        source, offset = window["buffer"], int(window.get("offset") or 0)
        if _facts(source) is None:
            bindings.append(Binding(number, "unreadable"))
            continue
        size = min(int(window.get("size") or source.size), source.size - offset)
        is_dynamic = number in (_facts(given["layout"]) or ())
        bindings.append(Binding(number, "buffer", source, _facts(source), offset, size, is_dynamic))
    _keep(group, sorted(bindings, key=lambda each: each.binding))


def _handle(api: Any, number: int, resource: Any) -> Binding:
    handle = resource.create_view() if isinstance(resource, api.GPUTexture) else resource
    if (facts := _facts(handle)) is None:
        return Binding(number, "unreadable")
    if isinstance(handle, api.GPUSampler):
        return Binding(number, "sampler", sampler=facts)
    return Binding(number, "texture", handle, _facts(handle.texture), size=facts[0].size_bytes, view=facts[0])


def _note_pass(made: Any, given: dict[str, Any]) -> None:
    sequel = {"label": made.label}
    # Each later part writes the closing timestamp again, so the pair still spans the whole pass.
    if (writes := given.get("timestamp_writes")) and writes.get("end_of_pass_write_index") is not None:
        sequel["timestamp_writes"] = {key: writes[key] for key in ("query_set", "end_of_pass_write_index")}
    _keep(made, Pass(given["self"], given["self"]._gpureport, sequel))


def _note_setting(name: str, _: None, given: dict[str, Any]) -> None:
    state: Pass = given["self"]._gpureport
    if name == "set_pipeline":
        old, state.pipeline = _facts(state.pipeline), given["pipeline"]
        is_native = type(state.pipeline).__module__.startswith("wgpu.")
        if is_native and old and old.layout is not _facts(state.pipeline).layout:
            state.immediates.clear()  # as wgpu-native does, and Dawn does not
    elif name == "set_bind_group":
        start, length = given.get("dynamic_offsets_data_start") or 0, given.get("dynamic_offsets_data_length")
        offsets = list(given.get("dynamic_offsets_data", ()))[start:][:length]
        state.groups[int(given["index"])] = given["bind_group"], list(map(int, offsets))
    elif name == "set_immediates":
        at = int(given["range_offset"])
        data = bytes(memoryview(given["data"]))[given.get("data_offset", 0) :][: given.get("data_size")]
        state.immediates = state.immediates.ljust(at + len(data), b"\0")
        state.immediates[at : at + len(data)] = data
    elif name.endswith("debug_group"):
        state.debug_groups = [*state.debug_groups, given["group_label"]] if "push" in name else state.debug_groups[:-1]
    else:
        state.is_counted = "begin" in name


def _note_dispatch(given: dict[str, Any]) -> None:
    journal = current()
    assert journal
    if "indirect_buffer" in given:
        snapshots.note_dispatch(journal, given["self"], None, (given["indirect_buffer"], int(given["indirect_offset"])))
    elif min(groups := [int(given.get(f"workgroup_count_{axis}", 1)) for axis in "xyz"]) > 0:
        snapshots.note_dispatch(journal, given["self"], groups, None)


def _with_work(commands: Any) -> Iterator[tuple[Journal, Commands]]:
    journal = current()
    return ((journal, each) for each in commands if journal and each and each.sizes)


def _announce_submit(given: dict[str, Any]) -> None:
    for work in _with_work(map(_facts, given["command_buffers"])):
        snapshots.announce_submit(*work)


def _note_submit(_: None, given: dict[str, Any]) -> None:
    for step in (snapshots.note_return, snapshots.read_snapshots):
        for work in _with_work(map(_facts, given["command_buffers"])):
            step(*work)


def _note_failed_submit(error: Exception, given: dict[str, Any]) -> None:
    for work in _with_work(map(_facts, given["command_buffers"])):
        snapshots.note_return(*work)
        snapshots.note_refusal(*work, error)


def _note_finish(made: Any, given: dict[str, Any]) -> None:
    _keep(made, vars(given["self"]).pop("_gpureport", None))


def _note_failed_encoding(error: Exception, given: dict[str, Any]) -> None:
    """Of an encoder, or of a pass, which older versions of wgpu check when it ends."""
    facts = _facts(given["self"])
    for work in _with_work([facts.commands if isinstance(facts, Pass) else facts]):
        snapshots.note_refusal(*work, error)
