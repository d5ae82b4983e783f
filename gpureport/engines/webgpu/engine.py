"""wgpu behind the engines' interface. It runs valid WGSL as the spec has it, or says that it cannot."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from gpureport.engines.interface import Dispatch, Engine, Job, Outcome, RefusedError, Texture
from gpureport.engines.webgpu.adapters import open_device
from gpureport.engines.webgpu.device import Device, DriverError, Pipeline
from gpureport.engines.webgpu.textures import beyond_wgpu, lacking
from gpureport.engines.webgpu.workarounds import loop_limit
from gpureport.engines.webgpu.workarounds.messages import located
from gpureport.engines.webgpu.workarounds.refusals import avoid_refusals, refuse_what_crashes
from gpureport.engines.webgpu.workarounds.wrong_results import correct_results
from gpureport.errors import ShaderError
from gpureport.records import replace
from gpureport.wgsl.analysis.extensions import matrix_extensions
from gpureport.wgsl.analysis.loops import may_wait
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import render, rewritten, unshadowed
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.types import HandleType

_ATTEMPTS_AT_WAITING = 25


class WebGpuEngine(Engine):
    def __init__(self, device: Device) -> None:
        self.device, self.adapter, self.features = device, device.adapter, device.features
        self._pipeline = lru_cache(256)(self._new_pipeline)

    def lacking(self, texture: Texture, kind: HandleType | None, is_filtered: bool) -> str | None:
        return lacking(self.device.handle, self.adapter.backend, texture, kind, is_filtered)

    def prepare(self, kernel: Kernel) -> None:
        self._pipeline(kernel, frozenset())

    def pipelines(self, job: Job) -> list[Pipeline]:
        return [self._pipeline(dispatch.kernel, dispatch.filtering) for dispatch in job.dispatches]

    def execute(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        waits = [self._may_be_cut_while_waiting(job) for job in jobs]
        jobs = [self._with_audit(job) if job.is_audited or wait else job for job, wait in zip(jobs, waits, strict=True)]
        outcomes = list(self._outcomes(jobs)) if any(waits) else self._outcomes(jobs)
        for job, wait, outcome in zip(jobs, waits, outcomes, strict=True):
            # How long one workgroup waits for another is up to the system's scheduler, so a cut is mere bad luck.
            for _ in range(_ATTEMPTS_AT_WAITING):
                if not (wait and outcome.halt):
                    break
                (outcome,) = self._outcomes([job])
            yield outcome

    def _outcomes(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        if jobs:
            work = [(job, self.pipelines(job)) for job in jobs]
            yield from map(loop_limit.outcome_of, jobs, self.device.execute(work))

    def subgroup_size(self, wanted: Sequence[int] = ()) -> int | None:
        return _measured_subgroup_size(self.device)

    def most_loop_passes(self) -> int | None:
        return loop_limit.MOST_PASSES if _caps_loops(self.device) else None

    def _may_be_cut_while_waiting(self, job: Job) -> bool:
        if not (job.can_wait and any(may_wait(each.kernel) for each in job.dispatches) and _caps_loops(self.device)):
            return False
        try:
            self.pipelines(self._with_audit(job))
        except ShaderError:  # there may be no binding to spare
            return False
        return True

    def _with_audit(self, job: Job) -> Job:
        if not _caps_loops(self.device):
            return job
        watched = [
            replace(each, kernel=_watched(each.kernel), buffers={**each.buffers, loop_limit.FLAG: loop_limit.FLAG})
            for each in job.dispatches
        ]
        return replace(job, contents={**job.contents, **loop_limit.CONTENTS}).with_dispatches(watched)

    def _new_pipeline(self, given: Kernel, filtering: frozenset[str]) -> Pipeline:
        for name in matrix_extensions(given.module):  # it cannot turn on even wgpu's own, which is experimental
            raise RefusedError(f"wgpu-native does not offer {name}", is_engines_fault=True)
        for handle in given.textures:
            if unbindable := beyond_wgpu(handle.kind):
                place = given.module.source.place(handle.start)
                raise RefusedError(f"wgpu-py cannot bind a {unbindable}", place, is_engines_fault=True)
        if self.adapter.backend == "OpenGL" and (calls := given.calls("textureSampleBaseClampToEdge")):
            raise RefusedError("on OpenGL it leaves out the clamp", given.places(calls)[0], is_engines_fault=True)
        if self.adapter.backend == "Vulkan":
            refuse_what_crashes(given)
        kernel = unshadowed(given)
        source = render(kernel, correct_results(kernel) + avoid_refusals(kernel))
        try:
            return self.device.pipeline(kernel, source.text, filtering)
        except DriverError as error:
            refusal = located(error, source, kernel)
        # The complaint about the author's own text is the one to show. If there is none, the rewrite is at fault.
        source = render(kernel, avoid_refusals(kernel))
        try:
            self.device.pipeline(kernel, source.text, filtering)
        except DriverError as error:
            raise located(error, source, kernel) from None
        raise RefusedError(f"gpureport's rewrite for wgpu does not compile: {refusal.cause}", is_engines_fault=True)


@lru_cache(256)
def _watched(kernel: Kernel) -> Kernel:
    return rewritten(plain := unshadowed(kernel), loop_limit.watch(plain))


@cache
def open_webgpu(label: str) -> WebGpuEngine:
    return WebGpuEngine(open_device(label))


# What only a kernel can find out about an adapter.

_LONG_LOOP = 70_000


def _measure(device: Device, statements: str, argument: int = 0) -> int:
    text = f"""
        @group(0) @binding(0) var<storage, read_write> io: array<u32, 2>;
        @compute @workgroup_size(128) fn main(@builtin(local_invocation_index) lane: u32) {{
            var result = 0u;
            {statements}
            if lane == 0u {{ io[1] = result; }}
        }}"""
    kernel = Kernel(parse_module(Source.of(text, "traits")), "main", {})
    job = Job({"io": np.array([argument, 0], np.uint32).view(np.uint8)}, [Dispatch(kernel, (1, 1, 1), {"io": "io"})])
    (buffers,) = device.execute([(job, [device.pipeline(kernel, text)])])
    return int(buffers["io"].view(np.uint32)[1])


@cache
def _measured_subgroup_size(device: Device) -> int | None:
    return _measure(device, "result = subgroupAdd(1u);") if "subgroups" in device.features else None


@cache
def _caps_loops(device: Device) -> bool:
    """Mesa 22.3's llvmpipe ends every loop once a shader has made 65,535 passes in all."""
    counting = "for (var i = 0u; i < io[0]; i++) { result = max(result, i + 1u); }"
    return device.adapter.is_software and _measure(device, counting, _LONG_LOOP) < _LONG_LOOP
