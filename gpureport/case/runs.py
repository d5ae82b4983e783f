"""A run: one trial with at most one change, and the work for an engine that it makes. A probe is a source of runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import ClassVar, Protocol

from msgspec import Struct, field

from gpureport.case.differential import MayDiffer, OtherResult
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import Buffers, Command, Dispatch, Engine, Job, Outcome, Window
from gpureport.errors import ShaderError
from gpureport.numerics.dtypes import Array
from gpureport.numerics.values import POSITIVE_INTEGERS
from gpureport.places import Place
from gpureport.records import replace
from gpureport.results.kinds import Kind
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Rewrite, rewritten, unshadowed

Rewriter = Callable[[Kernel], Rewrite]
_LARGE_BYTES = 1 << 20  # a case with more gets each probe fewer times


class Change(Struct, frozen=True):
    """What a run does to its trial."""

    probe: ClassVar[str]
    kind: ClassVar[Kind]  # of a failure that only this change brings out


class GuardZones(Change, frozen=True):
    probe, kind = "guard", "out-of-bounds"
    only_after: str = ""  # a buffer


class Order(Enum):
    REVERSED = auto()
    SCATTERED = auto()
    SCATTERED_AND_REVERSED = auto()
    INTERLEAVED = auto()
    INTERLEAVED_AND_REVERSED = auto()
    WORKGROUPS_REVERSED = auto()
    WORKGROUPS_FROM_MIDDLE = auto()
    WORKGROUPS_AT_ONCE = auto()


class Reordering(Change, frozen=True):
    probe, kind = "reorder", "race"
    order: Order


class Repetition(Change, frozen=True):
    probe, kind = "repeat", "race"


class WeakFunctions(Change, frozen=True):
    probe, kind = "math", "portability"
    functions: tuple[str, ...]
    calls: tuple[Place, ...]
    is_tanh_clamped: bool = False  # in every call, so that it cannot overflow


class F16Widened(Change, frozen=True):
    probe, kind = "precision", "mismatch"


class ExactWeights(Change, frozen=True):
    probe, kind = "filtering", "mismatch"


class Run(Struct, frozen=True):
    trial: Trial
    change: Change | None = None  # None for a plain run

    # How its work differs from the trial's.
    contents: Mapping[str, Array] = field(default_factory=dict)  # a buffer that a rewrite adds is `NAME@N` in pass N
    commands: Sequence[Command] = ()
    rewriter: Rewriter | None = None
    perform: Callable[[Engine, "Run"], Outcome] | None = None  # for one that is not a single job on the adapter
    detached: Mapping[str, Window] = field(default_factory=dict)  # windows whose stand-ins have a guard zone
    narrower: Callable[[], Iterable["Run"]] = tuple  # smaller changes. One that fails too tells more.

    # How its result is judged.
    held_to: tuple[OtherResult, ...] = ()  # for the outputs with no formula
    may_differ: MayDiffer = field(default_factory=MayDiffer)
    is_less_accurate: bool = False  # than the kernel for which any figures in the config were chosen
    spoiled: frozenset[str] = frozenset()  # buffers that an earlier fault accounts for, and that are not judged

    @property
    def has_tighter_bound(self) -> bool:
        """Than the plain run on these values, so that the same result is not good enough."""
        return isinstance(self.change, F16Widened | ExactWeights)

    @property
    def starting_contents(self) -> Buffers:
        return {**self.trial.contents, **self.contents}

    @property
    def job(self) -> Job:
        arrangement = self.trial.arrangement
        job = Job(self.starting_contents, self.commands or arrangement.commands, arrangement.subgroup_sizes)
        return job.with_dispatches(self._dispatch(*each) for each in enumerate(job.dispatches))

    def _dispatch(self, index: int, plain: Dispatch) -> Dispatch:
        if not self.rewriter:
            return plain
        kernel = _applied(self.rewriter, plain.kernel)
        buffers = {each.name: plain.buffers.get(each.name, f"{each.name}@{index}") for each in kernel.resources}
        return replace(plain, kernel=kernel, buffers=buffers)


class Probe(Protocol):
    name: str

    def wants(self, trial: Trial) -> bool:
        """Asked before any probe runs, so that no other trial has to be kept or made again."""

    def runs(self, trial: Trial) -> Iterator[Run]: ...


def perform(engine: Engine, runs: Sequence[Run]) -> Iterator[Outcome]:
    batched = engine.execute([run.job for run in runs if not run.perform])
    for run in runs:
        yield run.perform(engine, run) if run.perform else next(batched)


def refusal_of_rewrite(engine: Engine, kernels: Iterable[Kernel], rewriter: Rewriter) -> str | None:
    """The compiler's message, if a rewritten kernel does not compile."""
    try:
        for kernel in kernels:
            engine.prepare(_applied(rewriter, kernel))
    except ShaderError as error:
        return error.cause
    return None


@lru_cache(256)
def _applied(rewriter: Rewriter, kernel: Kernel) -> Kernel:
    return rewritten(plain := unshadowed(kernel), rewriter(plain))


def is_main(trial: Trial) -> bool:
    """The first shows most faults, and exact sums of positive integers show the rest."""
    return trial.is_first or trial.values == POSITIVE_INTEGERS


def is_large(trial: Trial) -> bool:
    """A large case gets each probe fewer times, since every run of it is costly."""
    return sum(trial.arrangement.sizes.values()) > _LARGE_BYTES
