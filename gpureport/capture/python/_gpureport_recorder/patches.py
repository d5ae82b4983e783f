"""Wraps wgpu-py's methods, so that each call reaches the function that records it."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import commands, drawing, objects, refusals, submits, transfers
from .log import Log

_recorder = sys.modules[__package__]
_logs: dict[str, Log | None] = {}  # by folder
_SUBGROUP_KEYS = (
    ("subgroup_min_size", "subgroup_max_size"),
    ("stackgroup_min_size", "stackgroup_max_size"),  # as wgpu-py 0.33 spells them
)
_DRAWS_FROM_BUFFERS = (
    *("set_index_buffer", "set_vertex_buffer", "draw_indirect", "draw_indexed_indirect"),
    *("_multi_draw_indirect", "_multi_draw_indexed_indirect"),
    *("_multi_draw_indirect_count", "_multi_draw_indexed_indirect_count"),
)
_TAKE_SEQUENCES = (
    *("create_bind_group_layout", "create_pipeline_layout", "create_bind_group"),
    *("set_bind_group", "begin_render_pass", "execute_bundles"),
)


def _start_afresh() -> None:
    """A forked child gets a recording of its own."""
    for log in filter(None, _logs.values()):
        log.abandon()
    _logs.clear()
    _recorder.announce()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def install(api: Any) -> None:
    if hasattr(api, "_gpureport"):
        return
    api._gpureport = True
    _install_objects(api)
    _install_commands(api)
    _install_drawing(api)
    _install_queue(api)
    if hasattr(api, "error_handler"):
        _hear_errors(api.error_handler)
    if hasattr(api, "GPUAdapterInfo"):
        for name in ("__getitem__", "get"):
            _replace(api.GPUAdapterInfo, name, _read_info)


def _install_objects(api: Any) -> None:
    device = api.GPUDevice
    _wrap(device, "_create_buffer", objects.note_buffer, objects.widen_usage)  # wgpu-py's own come this way too
    _wrap(device, "create_texture", objects.note_texture)
    _wrap(api.GPUTexture, "create_view", objects.note_view)
    _wrap(device, "create_sampler", objects.note_sampler)
    _wrap(device, "create_shader_module", objects.note_shader)
    for name in ("create_compute_pipeline", "create_render_pipeline"):
        _wrap(device, name, objects.note_pipeline)
        _wrap(device, f"{name}_async", _note_promised_pipeline)
    _wrap(device, "create_bind_group_layout", objects.note_layout)
    _wrap(device, "create_pipeline_layout", objects.note_pipeline_layout)
    for pipeline in (api.GPUComputePipeline, api.GPURenderPipeline):
        _wrap(pipeline, "get_bind_group_layout", objects.note_derived_layout)
    _wrap(device, "create_bind_group", objects.note_bind_group)
    for resource in (api.GPUBuffer, api.GPUTexture):
        _wrap(resource, "destroy", objects.note_destroy)
    for name in ("destroy", "_release"):
        _wrap(device, name, before=submits.wait_for)
    _wrap(device, "push_error_scope", refusals.note_push)
    _wrap(device, "pop_error_scope_async", refusals.note_pop)


def _install_commands(api: Any) -> None:
    encoder, compute = api.GPUCommandEncoder, api.GPUComputePassEncoder
    _wrap(encoder, "copy_buffer_to_buffer", commands.note_copy, commands.deny_copy)
    _wrap(encoder, "copy_buffer_to_texture", commands.note_texture_copy, commands.deny_copy_to_texture)
    _wrap(encoder, "copy_texture_to_buffer", commands.note_texture_copy)
    _wrap(encoder, "copy_texture_to_texture", commands.note_texture_copy)
    _wrap(encoder, "clear_buffer", commands.note_clear)
    _wrap(encoder, "resolve_query_set", commands.note_resolve)
    _wrap(encoder, "begin_compute_pass", commands.note_pass)
    _wrap(encoder, "finish", commands.note_finish, failed=commands.note_failed_encoding)
    _wrap(compute, "set_pipeline", commands.note_pipeline)
    _wrap(compute, "set_bind_group", commands.note_bind_group)
    _wrap(compute, "set_immediates", commands.note_immediates)
    _wrap(compute, "push_debug_group", commands.note_push)
    _wrap(compute, "pop_debug_group", commands.note_pop)
    _wrap(compute, "_begin_pipeline_statistics_query", commands.note_statistics)
    _wrap(compute, "_end_pipeline_statistics_query", commands.note_statistics)
    _wrap(compute, "dispatch_workgroups", before=commands.before_dispatch)
    _wrap(compute, "dispatch_workgroups_indirect", before=commands.before_indirect_dispatch)
    _wrap(compute, "end", commands.note_end, failed=commands.note_failed_encoding)


def _install_drawing(api: Any) -> None:
    _wrap(api.GPUCommandEncoder, "begin_render_pass", drawing.note_pass)
    _wrap(api.GPUDevice, "create_render_bundle_encoder", drawing.note_bundle_encoder)
    for target in (api.GPURenderPassEncoder, api.GPURenderBundleEncoder):
        _wrap(target, "set_pipeline", drawing.note_pipeline)
        _wrap(target, "set_bind_group", drawing.note_bind_group)
        for name in _DRAWS_FROM_BUFFERS:
            _wrap(target, name, drawing.note_buffers)
    _wrap(api.GPURenderPassEncoder, "execute_bundles", drawing.note_bundles)
    _wrap(api.GPURenderPassEncoder, "end", drawing.note_end)
    _wrap(api.GPURenderBundleEncoder, "finish", drawing.note_bundle)


def _install_queue(api: Any) -> None:
    queue, buffer = api.GPUQueue, api.GPUBuffer
    _wrap(queue, "write_buffer", transfers.note_write)
    _wrap(queue, "write_texture", transfers.note_texture_write)
    _wrap(queue, "on_submitted_work_done_async", _note_promised_end)
    _wrap(buffer, "write_mapped", transfers.note_mapped_write)
    _wrap(buffer, "_experimental_get_mapped_range", transfers.note_mapped_range)
    _wrap(buffer, "unmap", before=transfers.before_unmap)
    _wrap(buffer, "read_mapped", transfers.note_mapped_read)
    _replace(queue, "read_buffer", _read_buffer)
    _replace(queue, "submit", _submit)


def _hear_errors(handler: Any) -> None:
    """On any thread, and during the recorder's own calls too, since a device is often lost while that waits."""
    original = handler.log_error

    def log_error(message: str) -> None:
        if log := _logs.get(_recorder.folder):
            submits.note_if_lost(log, message)
        original(message)

    handler.log_error = log_error


def _current() -> Log | None:
    """None unless this call is the program's, and a capture is under way."""
    if (folder := _recorder.folder) not in _logs:
        settings = _recorder.settings()
        _logs.setdefault(folder, Log(folder, settings["limits"]) if settings else None)
        if (processes := sys.modules.get("multiprocessing")) and processes.parent_process():
            sys.modules["multiprocessing.util"].Finalize(None, end, exitpriority=-100)  # it may skip `atexit`
    log = _logs[folder]
    return None if log and log.quiet_threads and threading.get_ident() in log.quiet_threads else log


def end() -> None:
    log = _logs.get(_recorder.folder)
    if log and not log.has_ended and log.lock.acquire(timeout=submits.PATIENCE_S):  # a thread may hang with it
        log.has_ended = True
        try:
            _guarded(log, True, submits.end, log)
        finally:
            log.lock.release()


def _guarded(log: Log, is_harmless: bool, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The program must never see a fault of the recorder."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        _note_trouble(log, error, is_harmless)
        return None


def _note_trouble(log: Log, error: Exception, is_harmless: bool) -> None:
    log.say_once({"record": "trouble", "message": f"{type(error).__name__}: {error}", "is_harmless": is_harmless})


def _replace(owner: type, name: str, call: Callable[..., Any]) -> None:
    """`call` takes the log, the original method and its arguments."""
    if not (original := getattr(owner, name, None)):
        return
    is_finalizing = sys.is_finalizing  # when objects are still released, though this module's names may be gone

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        log = None if is_finalizing() else _current()
        return call(log, original, *args, **kwargs) if log else original(*args, **kwargs)

    setattr(owner, name, wrapper)


def _wrap(
    owner: type,
    name: str,
    after: Callable[..., Any] | None = None,
    before: Callable[..., tuple[Any, ...] | None] | None = None,
    failed: Callable[..., None] | None = None,
) -> None:
    """`before` may give other arguments. `after` gets those of the program, and may give another result."""
    if not (original := getattr(owner, name, None)):
        return
    is_harmless = name.startswith(("create_", "_create_"))  # since it shows again at any dispatch that it spoils
    is_finalizing = sys.is_finalizing
    takes_sequence = name in _TAKE_SEQUENCES

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_finalizing() or not (log := _current()):
            return original(*args, **kwargs)
        if takes_sequence and (kwargs or hasattr(args[-1], "__next__")):  # an iterator is read twice
            args, kwargs = tuple(map(_listed, args)), {key: _listed(each) for key, each in kwargs.items()}
        with log.lock:  # so that the calls of several threads are recorded in the order that they had
            changed = trouble = None
            try:
                changed = before and before(log, *args, **kwargs)
            except Exception as error:
                trouble = error  # which is the program's own if the call fails too
            try:
                result = original(*changed) if changed else original(*args, **kwargs)
            except Exception as error:
                if failed:
                    _guarded(log, False, failed, log, error, *args, **kwargs)
                raise
            if trouble:
                _note_trouble(log, trouble, is_harmless)
            try:
                return (after and after(log, result, *args, **kwargs)) or result
            except Exception as error:
                _note_trouble(log, error, is_harmless)
                return result

    setattr(owner, name, wrapper)


def _listed(value: Any) -> Any:
    return list(value) if hasattr(value, "__next__") else value


def _submit(log: Log, original: Any, queue: Any, command_buffers: Any) -> Any:
    command_buffers = list(command_buffers)
    with log.lock:
        try:
            submit = submits.Submit(log, queue, command_buffers)
        except Exception as error:
            _note_trouble(log, error, is_harmless=False)
            submit = None
        if not submit:
            return original(queue, command_buffers)
        try:
            original(queue, submit.command_buffers)
        except BaseException as error:
            _guarded(log, False, submit.note_failure, error)
            raise
        submit.note_return()
    if submit.witness:
        _guarded(log, False, submit.ask_witness)
    if submit.snapshots:
        _guarded(log, False, submit.write_contents)
    _guarded(log, True, submit.wait_if_first)
    return None


def _read_buffer(log: Log, original: Any, queue: Any, buffer: Any, *args: Any, **kwargs: Any) -> Any:
    """One `read`, in place of the copy, the submit and the mapping that wgpu-py makes of it."""
    with log.lock:
        earlier, source = log.progress.submits, _guarded(log, True, objects.as_made, log, buffer) or buffer
    with log.quiet():
        data = original(queue, source, *args, **kwargs)
    with log.lock:
        _guarded(log, False, transfers.note_read, log, data, earlier, queue, buffer, *args, **kwargs)
    return data


def _read_info(log: Log, original: Any, info: Any, key: Any, *default: Any) -> Any:
    if keys := next((pair for pair in _SUBGROUP_KEYS if key in pair), None):
        least, greatest = (log.subgroup_size or dict.get(info, each) for each in keys)
        if least and greatest:
            record = {"record": "subgroup_size", "least": least, "greatest": greatest}
            log.say_once({**record, "is_pretended": bool(log.subgroup_size)})
            return least if key == keys[0] else greatest
    return original(info, key, *default)


def _note_promised_pipeline(log: Log, promise: Any, device: Any, **given: Any) -> Any:
    found = objects.pipeline_facts(log, device, **given)
    return _then(promise, lambda pipeline: setattr(pipeline, "_gpureport", found))


def _note_promised_end(log: Log, promise: Any, queue: Any) -> Any:
    device, earlier = objects.device_id(log, queue._device), log.progress.submits

    def note(_: None) -> None:
        with log.lock:
            submits.note_ended(log, device, earlier)

    return _then(promise, note)


def _then(promise: Any, note: Callable[[Any], None]) -> Any:
    """Gives what the program should get in the promise's place, if anything."""

    def noted(value: Any) -> Any:
        note(value)
        return value

    async def awaited() -> Any:
        return noted(await promise)

    if inspect.iscoroutine(promise):  # older versions of wgpu-py
        return awaited()
    if handler := getattr(promise, "_handler", None):
        promise._handler = lambda value: noted(handler(value))
    else:
        noted(promise._value)
    return None
