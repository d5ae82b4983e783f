"""Records a job's commands for wgpu."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from gpureport.engines.interface import Clear, Copy, Dispatch, Job, Window
from gpureport.wgsl.semantics.tree import Handle, Variable
from gpureport.wgsl.types import round_up


class Pipeline(Struct, frozen=True, eq=False):
    handle: Any
    # Each one's layout, and its variables in the order of their bindings.
    groups: tuple[tuple[Any, list[Variable]], ...]
    immediates: list[Variable]
    has_dynamic_offsets: bool


Work = tuple[Job, Sequence[Pipeline]]  # a pipeline for each dispatch
Slot = tuple[Any, int, int]  # a buffer, an offset and a size
Slots = Mapping[str, Any]  # a Slot for each buffer, and a DeviceTexture for each texture
# From a layout, and each binding's number with its slot, or else with its texture's view or its sampler.
BindGroups = Callable[[Any, tuple[tuple[Any, ...], ...]], Any]


class Recorder:
    """Dispatches share a compute pass until a copy or a clear ends it."""

    def __init__(self, encoder: Any, bind_groups: BindGroups) -> None:
        self._encoder, self._bind_groups = encoder, bind_groups
        self._compute: Any = None
        self._bound: tuple[Dispatch, Job] | None = None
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
            match command:
                case Dispatch():
                    self._dispatch(command, next(pipelines), job, slots)
                case Copy(source, target):
                    self.end_pass()
                    self._copy(source, target, slots)
                case Clear(target) if target.texels:
                    self.end_pass()
                    slots[target.buffer].clear(self._encoder, target.texels)
                case Clear(target):
                    self.end_pass()
                    self._encoder.clear_buffer(*_slot_of(target, slots))

    def _copy(self, source: Window, target: Window, slots: Slots) -> None:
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

    def _dispatch(self, dispatch: Dispatch, pipeline: Pipeline, job: Job, slots: Slots) -> None:
        if not self._compute:
            self.begin_pass()
        if not (self._bound and self._bound[0] is dispatch and self._bound[1] is job):
            self._bind(dispatch, pipeline, job, slots)
            self._bound = dispatch, job
        if isinstance(dispatch.groups, Window):
            self._compute.dispatch_workgroups_indirect(*_slot_of(dispatch.groups, slots)[:2])
        else:
            self._compute.dispatch_workgroups(*dispatch.groups)

    def _bind(self, dispatch: Dispatch, pipeline: Pipeline, job: Job, slots: Slots) -> None:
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


def _resource(handle: Handle, dispatch: Dispatch, slots: Slots) -> Any:
    if handle.kind.is_sampler:
        return dispatch.samplers[handle.name]
    return slots[dispatch.buffers[handle.name]].view(handle.kind, dispatch.textures[handle.name])


def _slot_of(window: Window, slots: Slots) -> Slot:
    buffer, offset, size = slots[window.buffer]
    return buffer, offset + window.offset, window.size_in(size)
