"""A trial's work with every f16 widened, in its buffers too, since a kernel may stage values there."""

from collections.abc import Mapping

import numpy as np

from gpureport.engines.interface import Buffers, Job
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.values import bits_of
from gpureport.worker.halves.buffers import WideBuffers, exactly_widened
from gpureport.worker.halves.shaders import widened
from gpureport.worker.trial.model import Arrangement


class Widening:
    def __init__(self, arrangement: Arrangement) -> None:
        """Raises ShaderError for shaders that cannot be widened. So does `job`, for buffers."""
        self.kernels = [widened(dispatch.kernel) for dispatch in arrangement.dispatches]
        for dispatch, wide in zip(arrangement.dispatches, self.kernels, strict=True):
            for error in (*dispatch.kernel.errors, *wide.kernel.errors):
                raise error.with_traceback(None)

    def _buffers(self, job: Job) -> WideBuffers:
        return WideBuffers(job, [wide.kernel for wide in self.kernels])

    def job(self, job: Job, instead: Mapping[Kernel, Kernel] = {}) -> Job:
        """`instead` has stand-ins for some of the widened kernels."""
        buffers = self._buffers(job)
        contents = {name: buffers.wide_content(name, job.contents[name]) for name in buffers.pieces}
        moved = replace(job, contents={**job.contents, **contents}, commands=buffers.commands)
        return moved.with_dispatches(
            replace(dispatch, kernel=instead.get(wide.kernel, wide.kernel))
            for dispatch, wide in zip(moved.dispatches, self.kernels, strict=True)
        )

    def narrowed(self, job: Job, results: Buffers) -> Buffers:
        """What the widened job left, as the job as written would have stored it."""
        buffers, narrowed = self._buffers(job), dict(results)
        for name in results.keys() & buffers.pieces.keys():
            narrowed[name] = job.contents[name].copy()
            for narrow, wide in buffers.fields(name, narrowed[name], results[name]):
                np.copyto(narrow, wide, "same_kind", where=bits_of(wide) != bits_of(exactly_widened(narrow)))
        return narrowed

    def half_fields(self, job: Job, name: str, content: Array) -> list[Array]:
        """Views of a buffer as written."""
        buffers = self._buffers(job)
        pairs = buffers.fields(name, content, buffers.wide_content(name, content)) if name in buffers.pieces else ()
        return [narrow for narrow, _ in pairs if narrow.dtype == np.float16]
