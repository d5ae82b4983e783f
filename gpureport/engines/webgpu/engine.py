"""wgpu behind the engines' interface. It runs valid WGSL as the spec has it, or says that it cannot."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import TypeVar

from gpureport.engines.interface import Engine, Job, Outcome, RefusedError
from gpureport.engines.textures import Texture
from gpureport.engines.webgpu import loop_cap
from gpureport.engines.webgpu.aborts import refuse_what_aborts
from gpureport.engines.webgpu.adapters import open_device
from gpureport.engines.webgpu.complaints import located
from gpureport.engines.webgpu.device import Device, DriverError
from gpureport.engines.webgpu.gaps import fill_gaps
from gpureport.engines.webgpu.promises import keep_promises
from gpureport.engines.webgpu.recording import Pipeline
from gpureport.engines.webgpu.texture_support import beyond_wgpu, lacking
from gpureport.engines.webgpu.traits import caps_loops, subgroup_size
from gpureport.errors import ShaderError
from gpureport.records import replace
from gpureport.wgsl.analysis.loops import may_wait
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import render, rewritten, unshadowed
from gpureport.wgsl.types import HandleType

T = TypeVar("T")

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
        waits = list(_by_commands(self._may_be_cut_while_waiting, jobs))
        jobs = [self._with_audit(job) if job.is_audited or wait else job for job, wait in zip(jobs, waits, strict=True)]
        outcomes = list(self._outcomes(jobs)) if any(waits) else self._outcomes(jobs)
        for job, wait, outcome in zip(jobs, waits, outcomes, strict=True):
            # How long one workgroup waits for another is up to the system's scheduler, so a cut is mere bad luck.
            for _ in range(_ATTEMPTS_AT_WAITING if wait else 0):
                (outcome,) = self._outcomes([job]) if outcome.observations else (outcome,)
            yield outcome

    def _outcomes(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        work = list(zip(jobs, _by_commands(self.pipelines, jobs), strict=True))
        yield from map(loop_cap.outcome_of, jobs, self.device.execute(work) if jobs else ())

    def subgroup_size(self, wanted: Sequence[int] = ()) -> int | None:
        return subgroup_size(self.device)

    def most_loop_passes(self) -> int | None:
        return loop_cap.MOST_PASSES if caps_loops(self.device) else None

    def _may_be_cut_while_waiting(self, job: Job) -> bool:
        if not any(may_wait(each.kernel) for each in job.dispatches) or not caps_loops(self.device):
            return False
        try:
            self.pipelines(self._with_audit(job))
        except ShaderError:  # there may be no binding to spare
            return False
        return True

    def _with_audit(self, job: Job) -> Job:
        if not caps_loops(self.device):
            return job
        watched = [
            replace(each, kernel=_watched(each.kernel), buffers={**each.buffers, loop_cap.FLAG: loop_cap.FLAG})
            for each in job.dispatches
        ]
        return replace(job, contents={**job.contents, **loop_cap.CONTENTS}).with_dispatches(watched)

    def _new_pipeline(self, given: Kernel, filtering: frozenset[str]) -> Pipeline:
        for handle in (each for each in given.textures if beyond_wgpu(each.kind)):
            place = given.module.source.place(handle.start)
            raise RefusedError(f"wgpu-py cannot bind a {beyond_wgpu(handle.kind)}", place, is_engines_fault=True)
        if self.adapter.backend == "OpenGL" and (calls := given.calls("textureSampleBaseClampToEdge")):
            raise RefusedError("on OpenGL it leaves out the clamp", given.places(calls)[0], is_engines_fault=True)
        if self.adapter.backend == "Vulkan":
            refuse_what_aborts(given)
        kernel = unshadowed(given)
        source = render(kernel, keep_promises(kernel) + fill_gaps(kernel))
        try:
            return self.device.pipeline(kernel, source.text, filtering)
        except DriverError as error:
            refusal = located(error, source, kernel)
        # The complaint about the author's own text is the one to show. If there is none, the rewrite is at fault.
        source = render(kernel, fill_gaps(kernel))
        try:
            self.device.pipeline(kernel, source.text, filtering)
        except DriverError as error:
            raise located(error, source, kernel) from None
        raise RefusedError(f"gpureport's rewrite for wgpu does not compile: {refusal.cause}", is_engines_fault=True)


def _by_commands(function: Callable[[Job], T], jobs: Iterable[Job]) -> Iterator[T]:
    """For what only a job's commands decide. The jobs of one case often share theirs."""
    commands = None
    for job in jobs:
        if job.commands is not commands:
            commands, result = job.commands, function(job)
        yield result


@lru_cache(256)
def _watched(kernel: Kernel) -> Kernel:
    return rewritten(plain := unshadowed(kernel), loop_cap.watch(plain))


@cache
def open_webgpu(label: str) -> WebGpuEngine:
    return WebGpuEngine(open_device(label))
