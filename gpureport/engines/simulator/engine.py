"""The simulator behind the engines' interface."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from gpureport.engines.interface import Engine, Job, Observation, Outcome, RefusedError
from gpureport.engines.simulator.adapter import ADAPTER
from gpureport.engines.simulator.compiler import compiled
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.simulation import Conditions, simulate
from gpureport.errors import ShaderError
from gpureport.wgsl.kernel import Kernel


class Simulator(Engine):
    adapter = ADAPTER
    features = frozenset({"f16", "subgroups", "immediates", "f64", "i64", "f32-atomics", "i64-atomics"})

    def prepare(self, kernel: Kernel) -> None:
        try:
            compiled(kernel, False)
        except ShaderError as error:
            raise RefusedError(error.cause, error.location) from None

    def execute(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        for _, alike in groupby(jobs, _likeness):
            yield from self._together(list(alike))

    def _together(self, jobs: list[Job]) -> Iterator[Outcome]:
        conditions = Conditions(self.subgroup_size(jobs[0].subgroup_sizes))
        try:
            results = simulate([job.contents for job in jobs], jobs[0].commands, conditions)
        except HaltError as halt:
            if len(jobs) == 1:
                yield Outcome({}, (Observation(halt.kind, halt.cause, halt.places),))
            for job in jobs if len(jobs) > 1 else ():
                yield from self._together([job])
        else:
            yield from map(Outcome, results)

    def subgroup_size(self, wanted: Sequence[int] = ()) -> int:
        return wanted[0] if wanted and Conditions().subgroup_size not in wanted else Conditions().subgroup_size


def _likeness(job: Job) -> object:
    """Jobs that differ only in their data run as one."""
    sizes = {name: len(content) for name, content in job.contents.items()}
    return list(job.commands), sizes, job.subgroup_sizes
