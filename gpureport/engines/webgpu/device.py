"""Compiles kernels on one adapter and runs them, many at a time."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.engines import interface
from gpureport.engines.webgpu.native import wgpu
from gpureport.engines.webgpu.textures import TEXTURE_FEATURES, DeviceTexture, binding_layout, sampler_on
from gpureport.errors import UserError
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.sampling import Sampler
from gpureport.results.adapters import Adapter
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Handle, Variable
from gpureport.wgsl.types import round_up

_WGPU_FEATURES = {
    **{"f16": "shader-f16", "subgroups": "subgroup", "immediates": "immediates", "timestamps": "timestamp-query"},
    **{"f64": "shader-f64", "i64": "shader-int64", "f32-atomics": "shader-float32-atomic"},
    "i64-atomics": "shader-int64-atomic-all-ops",
}
_EXTRA_FEATURES = ("subgroup-barrier", *TEXTURE_FEATURES)
_ALIGNMENT = 256
_KEPT_BYTES = 64 << 20  # larger buffers are released after use
_CACHED = 256


class Pipeline(Struct, frozen=True, eq=False):
    handle: Any
    # Each one's layout, and its variables in the order of their bindings.
    groups: tuple[tuple[Any, list[Variable]], ...]
    immediates: list[Variable]
    has_dynamic_offsets: bool


Work = tuple[interface.Job, Sequence[Pipeline]]  # a pipeline for each dispatch
Slot = tuple[Any, int, int]  # a buffer, an offset and a size
Slots = Mapping[str, Any]  # a Slot for each buffer, and a DeviceTexture for each texture
# From a layout, and each binding's number with its slot, or else with its texture's view or its sampler.
BindGroups = Callable[[Any, tuple[tuple[Any, ...], ...]], Any]


class DriverError(UserError):
    """wgpu refused something. `detail` is its whole message."""


def _refusal(error: Exception) -> DriverError:
    detail = str(getattr(error, "message", error)).strip()
    lines = [line.strip() for line in detail.splitlines()]
    said = [line for line in lines if line and not line.startswith(("Validation Error", "Caused by", "In wgpu"))]
    return DriverError(": ".join(said)[:400] or type(error).__name__, detail=detail)


class Device:
    def __init__(self, adapter: Adapter, handle: Any) -> None:
        self.adapter = adapter
        features = [name for name in (*_WGPU_FEATURES.values(), *_EXTRA_FEATURES) if name in handle.features]
        try:
            self.handle = handle.request_device_sync(required_features=features)
        except RuntimeError as error:
            raise _refusal(error) from None
        self.features = frozenset(name for name, native in _WGPU_FEATURES.items() if native in features)
        self._buffers: dict[int, Any] = {}
        self._module = lru_cache(_CACHED)(self._new_module)
        self._bind_group = lru_cache(_CACHED)(self._new_bind_group)

    def _new_module(self, text: str) -> Any:
        return self.handle.create_shader_module(code=text, label="wgsl")

    def pipeline(self, kernel: Kernel, text: str, filtering: Collection[str] = ()) -> Pipeline:
        """`text` is the kernel's shader, or a rewrite of it with the same buffers. `filtering` is a dispatch's."""
        variables = sorted((*kernel.buffers, *kernel.handles), key=lambda variable: variable.binding)
        bound = [variable for variable in variables if variable.space != "immediate"]
        immediates = [variable for variable in variables if variable.space == "immediate"]
        groups = [
            [variable for variable in bound if variable.group == group]
            for group in range(max((variable.group + 1 for variable in bound), default=0))
        ]
        # With dynamic offsets, all the runs of a case can share one bind group, which is costly to make from Python.
        is_dynamic = self.adapter.backend == "Vulkan" and all(
            sum(v.space == space for v in bound)
            <= self.adapter.limits[f"max_dynamic_{space}_buffers_per_pipeline_layout"]
            for space in ("storage", "uniform")
        )
        try:
            module = self._module(text)
            entries = ([_layout_entry(v, is_dynamic, v.name in filtering) for v in group] for group in groups)
            layouts = tuple(self.handle.create_bind_group_layout(entries=each) for each in entries)
            immediate_size = sum(round_up(v.type.size, 4) for v in immediates)
            handle = self.handle.create_compute_pipeline(
                layout=self.handle.create_pipeline_layout(bind_group_layouts=layouts, immediate_size=immediate_size),
                compute={"module": module, "entry_point": kernel.entry.name, "constants": kernel.pipeline_constants},
            )
        except wgpu.GPUError as error:
            raise _refusal(error) from None
        return Pipeline(handle, tuple(zip(layouts, groups, strict=True)), immediates, is_dynamic)

    def execute(self, work: Sequence[Work]) -> list[interface.Buffers]:
        """Runs the jobs in one submission, and returns the buffers that each could write."""
        try:
            return self._execute(work)
        except wgpu.GPUError as error:
            self._buffers.clear()
            raise _refusal(error) from None
        finally:
            for key in [key for key, buffer in self._buffers.items() if buffer.size > _KEPT_BYTES]:
                del self._buffers[key]
                self._bind_group.cache_clear()

    def _execute(self, work: Sequence[Work]) -> list[interface.Buffers]:
        slots, written = self.upload(work)
        encoder = self.handle.create_command_encoder()
        recorder = self.recorder(encoder)
        for each, own in zip(work, slots, strict=True):
            recorder.record(each, own)
        recorder.end_pass()
        results: list[interface.Buffers] = [{} for _ in slots]
        pairs = zip(results, slots, strict=True)
        wanted = [(result, name, own[name]) for result, own in pairs for name in written if name in own]
        extents: dict[Any, int] = {}
        for _, _, slot in wanted:
            if isinstance(slot, DeviceTexture):
                slot.stage(encoder)
            else:
                extents[slot[0]] = max(extents.get(slot[0], 0), slot[1] + slot[2])
        staged, for_reading = {}, wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
        for index, (buffer, extent) in enumerate(extents.items(), 1):
            if extent <= PIECE_BYTES:
                staged[buffer] = self._buffer(-index, extent, for_reading)
                encoder.copy_buffer_to_buffer(buffer, 0, staged[buffer], 0, extent)
        self.handle.queue.submit([encoder.finish()])
        # READ_NOSYNC spares the empty submission with which wgpu-py flushes writes; the one above has done that.
        for promise in [staging.map_async("READ_NOSYNC", 0, extents[buffer]) for buffer, staging in staged.items()]:
            promise.sync_wait()
        mapped = {}
        for buffer, staging in staged.items():
            mapped[buffer] = np.frombuffer(staging.read_mapped(0, extents[buffer]), np.uint8)
            staging.unmap()
        for buffer in extents.keys() - staged.keys():
            stagings = [self._buffer(key, PIECE_BYTES, for_reading) for key in (-1, -2)]
            mapped[buffer] = _read_in_pieces(self.handle, buffer, extents[buffer], stagings)
        for texture in {slot for own in slots for slot in own.values() if isinstance(slot, DeviceTexture)}:
            texture.handle.destroy()  # it is staged by now, and cached bind groups would keep its memory
        for result, name, slot in wanted:
            is_texture = isinstance(slot, DeviceTexture)
            result[name] = slot.read() if is_texture else mapped[slot[0]][slot[1] : slot[1] + slot[2]]
        return results

    def upload(self, work: Sequence[Work]) -> tuple[list[dict[str, Any]], list[str]]:
        """Where each job's buffers are, and which ones can be written. They last until the next upload.

        All contents of one name share a buffer, and jobs share a content that none of them can write.
        """
        jobs = [job for job, _ in work]
        commands = list(itertools.chain.from_iterable({id(job.commands): job.commands for job in jobs}.values()))
        used, textures = interface.buffers_in(commands), interface.textures_in(commands)
        written = [name for name, is_written in used.items() if is_written]
        groups = (each.groups for each in interface.dispatches_in(commands))
        counts = {each.buffer for each in groups if isinstance(each, interface.Window)}
        slots: list[dict[str, Any]] = self._textures(jobs, written) if textures else [{} for _ in jobs]
        usage = wgpu.BufferUsage
        usual = usage.STORAGE | usage.UNIFORM | usage.COPY_DST | usage.COPY_SRC
        for index, name in enumerate(name for name in used if name not in textures):
            placed: dict[int, tuple[int, Array]] = {}
            users, end = [], 0
            for job, own in zip(jobs, slots, strict=True):
                if (content := job.contents.get(name)) is not None:
                    key = id(own if used[name] else content)
                    if key not in placed:
                        placed[key] = (start := end + -end % _ALIGNMENT), content
                        end = start + len(content)
                    users.append((own, *placed[key]))
            buffer = self._buffer(index, end, usual | (usage.INDIRECT if name in counts else 0))
            if len(placed) == 1:
                whole = users[0][2]
            else:
                whole = np.zeros(end, np.uint8)
                for offset, content in placed.values():
                    whole[offset : offset + len(content)] = content
            _write_in_pieces(self.handle.queue, buffer, whole)
            for own, offset, content in users:
                own[name] = buffer, offset, len(content)
        return slots, written

    def _textures(self, jobs: Sequence[interface.Job], written: Collection[str]) -> list[dict[str, Any]]:
        made: dict[object, DeviceTexture] = {}
        slots: list[dict[str, Any]] = [{} for _ in jobs]
        for job, own in zip(jobs, slots, strict=True):
            for name, texture in interface.textures_in(job.commands).items():
                key = name, texture, id(own if name in written else job.contents[name])
                own[name] = made[key] = made.get(key) or DeviceTexture(self.handle, texture, job.contents[name])
        return slots

    def recorder(self, encoder: Any) -> "Recorder":
        return Recorder(encoder, self._bind_group)

    def _new_bind_group(self, layout: Any, bindings: tuple[tuple[Any, ...], ...]) -> Any:
        entries = [{"binding": binding, "resource": self._resource(*bound)} for binding, *bound in bindings]
        return self.handle.create_bind_group(layout=layout, entries=entries)

    def _resource(self, bound: Any, *window: int) -> Any:
        if window:
            return {"buffer": bound, "offset": window[0], "size": window[1]}
        return sampler_on(self.handle, bound) if isinstance(bound, Sampler) else bound

    def _buffer(self, key: int, size: int, usage: int) -> Any:
        if key not in self._buffers or self._buffers[key].size < size or usage & ~self._buffers[key].usage:
            roomy = size if size > _KEPT_BYTES else max(1 << 16, 1 << (size - 1).bit_length())
            self._buffers[key] = self.handle.create_buffer(size=roomy, usage=usage)
            self._bind_group.cache_clear()
        return self._buffers[key]


def _layout_entry(variable: Variable, is_dynamic: bool, filters: bool) -> dict[str, Any]:
    entry = {"binding": variable.binding, "visibility": wgpu.ShaderStage.COMPUTE}
    if isinstance(variable, Handle):
        return entry | binding_layout(variable.kind, filters)
    kind = "uniform" if variable.space == "uniform" else "storage" if variable.writable else "read-only-storage"
    return entry | {"buffer": {"type": kind, "has_dynamic_offset": is_dynamic}}


class Recorder:
    """Dispatches share a compute pass until a copy or a clear ends it."""

    def __init__(self, encoder: Any, bind_groups: BindGroups) -> None:
        self._encoder, self._bind_groups = encoder, bind_groups
        self._compute: Any = None
        self._bound: tuple[interface.Dispatch, interface.Job] | None = None
        self._pipeline: Pipeline | None = None

    def begin_pass(self, timestamp_writes: Mapping[str, Any] | None = None) -> None:
        self.end_pass()
        self._compute = self._encoder.begin_compute_pass(timestamp_writes=timestamp_writes)

    def end_pass(self) -> None:
        if self._compute:
            self._compute.end()
        self._compute = self._bound = self._pipeline = None

    def record(self, work: Work, slots: Slots) -> None:
        job, pipelines = work[0], iter(work[1])
        for command in job.commands:
            if isinstance(command, interface.Dispatch):
                self._dispatch(command, next(pipelines), job, slots)
                continue
            self.end_pass()
            if isinstance(command, interface.Copy):
                self._copy(command.source, command.target, slots)
            elif command.target.texels:
                slots[command.target.buffer].clear(self._encoder, command.target.texels)
            else:
                self._encoder.clear_buffer(*_slot_of(command.target, slots))

    def _copy(self, source: interface.Window, target: interface.Window, slots: Slots) -> None:
        encoder, origin, goal = self._encoder, slots[source.buffer], slots[target.buffer]
        if source.texels and target.texels:
            ends = origin.start_of(source.texels), goal.start_of(target.texels)
            encoder.copy_texture_to_texture(*ends, source.texels.extent)
        elif source.texels:
            for in_texture, in_buffer, size in origin.rows(source.texels, *_slot_of(target, slots)[:2]):
                encoder.copy_texture_to_buffer(in_texture, in_buffer, size)
        elif target.texels:
            for in_texture, in_buffer, size in goal.rows(target.texels, *_slot_of(source, slots)[:2]):
                encoder.copy_buffer_to_texture(in_buffer, in_texture, size)
        else:
            encoder.copy_buffer_to_buffer(*_slot_of(source, slots)[:2], *_slot_of(target, slots))

    def _dispatch(self, dispatch: interface.Dispatch, pipeline: Pipeline, job: interface.Job, slots: Slots) -> None:
        if not self._compute:
            self.begin_pass()
        if not (self._bound and self._bound[0] is dispatch and self._bound[1] is job):
            self._bind(dispatch, pipeline, job, slots)
            self._bound = dispatch, job
        if isinstance(dispatch.groups, interface.Window):
            self._compute.dispatch_workgroups_indirect(*_slot_of(dispatch.groups, slots)[:2])
        else:
            self._compute.dispatch_workgroups(*dispatch.groups)

    def _bind(self, dispatch: interface.Dispatch, pipeline: Pipeline, job: interface.Job, slots: Slots) -> None:
        if pipeline is not self._pipeline:
            self._compute.set_pipeline(pipeline.handle)
            self._pipeline = pipeline
        for variable in pipeline.immediates:
            content = job.contents[dispatch.buffers[variable.name]]
            self._compute.set_immediates(0, content, 0, round_up(variable.type.size, 4))
        for index, (layout, variables) in enumerate(pipeline.groups):
            bindings: list[tuple[Any, ...]] = []
            offsets = []
            for variable in variables:
                if isinstance(variable, Handle):
                    bindings.append((variable.binding, _resource(variable, dispatch, slots)))
                    continue
                window = dispatch.windows.get(variable.name)
                buffer, offset, size = _slot_of(window, slots) if window else slots[dispatch.buffers[variable.name]]
                if pipeline.has_dynamic_offsets:
                    offsets.append(offset)
                    offset = 0
                bindings.append((variable.binding, buffer, offset, size))
            self._compute.set_bind_group(index, self._bind_groups(layout, tuple(bindings)), offsets)


def _resource(handle: Handle, dispatch: interface.Dispatch, slots: Slots) -> Any:
    if handle.kind.is_sampler:
        return dispatch.samplers[handle.name]
    return slots[dispatch.buffers[handle.name]].view(handle.kind, dispatch.textures[handle.name])


def _slot_of(window: interface.Window, slots: Slots) -> Slot:
    buffer, offset, size = slots[window.buffer]
    return buffer, offset + window.offset, window.size_in(size)


# A large buffer's bytes move a piece at a time, since wgpu would stage a whole second copy of them.

PIECE_BYTES = 4 << 20


def _write_in_pieces(queue: Any, buffer: Any, content: Array) -> None:
    if len(content) <= PIECE_BYTES:
        queue.write_buffer(buffer, 0, content)
        return
    for start in range(0, len(content), PIECE_BYTES):
        queue.write_buffer(buffer, start, content[start : start + PIECE_BYTES])
        queue.on_submitted_work_done_sync()  # for the piece before, which the adapter has copied meanwhile
        queue.submit([])


def _read_in_pieces(device: Any, buffer: Any, size: int, stagings: Sequence[Any]) -> Array:
    """Each of the two `stagings` holds a piece, so that the adapter fills one while the other is emptied."""
    content = np.empty(size, np.uint8)
    pieces = list(zip(range(0, size, PIECE_BYTES), itertools.cycle(stagings), strict=False))

    def fetch(start: int, staging: Any) -> None:
        encoder = device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, start, staging, 0, min(PIECE_BYTES, size - start))
        device.queue.submit([encoder.finish()])

    fetch(*pieces[0])
    for (start, staging), following in itertools.zip_longest(pieces, pieces[1:]):
        piece = content[start : start + PIECE_BYTES]
        staging.map_sync("READ_NOSYNC", 0, len(piece))
        if following:
            fetch(*following)
        piece[:] = np.frombuffer(staging.read_mapped(0, len(piece), copy=False), np.uint8)
        staging.unmap()
    return content
