"""What a run and a probe are, and how a run becomes work for an engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache

from msgspec import Struct, field

from gpureport.config.model import Check
from gpureport.engines.interface import Buffers, Command, Dispatch, Engine, Job, Outcome, Window
from gpureport.engines.simulator.simulation import Conditions
from gpureport.errors import ShaderError
from gpureport.numerics.dtypes import Array
from gpureport.numerics.values import POSITIVE_INTEGERS
from gpureport.plan.request import CaseRequest, Sanitized
from gpureport.plan.textures import Textures
from gpureport.records import replace
from gpureport.results.cases import Case, CaseWarning, Finding
from gpureport.results.kinds import Kind
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Rewrite, rewritten, unshadowed
from gpureport.wgsl.source import Span
from gpureport.worker.judging.faults import Fault
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.likeness.standard import Leeway, Standard
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial

Rewriter = Callable[[Kernel], Rewrite]
_LARGE_BYTES = 1 << 20


class Run(Struct, frozen=True):
    trial: Trial
    probe: "Probe | None" = None
    change: str = ""  # what the probe did, in words
    why: str = ""  # why the spec allows that
    # In place of the trial's, or beside them. A buffer that a rewrite adds is `NAME@N` in pass N.
    contents: Mapping[str, Array] = field(default_factory=dict)
    rewriter: Rewriter | None = None
    is_less_accurate: bool = False  # than the kernel for which any figures in the config were chosen
    is_audited: bool = False
    is_widened: bool = False  # from f16, and held to a tighter bound than the plain run on these values
    perform: Callable[[Engine, "Run"], Outcome] | None = None  # for a run that takes more than one job
    standards: tuple[Standard, ...] = ()  # for the outputs with no formula
    leeway: Leeway = field(default_factory=Leeway)
    commands: Sequence[Command] = ()  # in place of the trial's
    # Contents that stand in for a window, and go on past it with a guard zone.
    detached: Mapping[str, Window] = field(default_factory=dict)
    spoiled: frozenset[str] = frozenset()  # buffers that an earlier finding accounts for, and that are not judged

    @property
    def description(self) -> str:
        values = "the inputs from the files" if self.trial.is_replay else self.trial.values.description
        return ", ".join(part for part in (values, self.change) if part)

    @property
    def starting_contents(self) -> Buffers:
        return {**self.trial.contents, **self.contents}

    @property
    def job(self) -> Job:
        arrangement = self.trial.arrangement
        job = Job(
            self.starting_contents, self.commands or arrangement.commands, arrangement.subgroup_sizes, self.is_audited
        )
        return job.with_dispatches(self._dispatch(*each) for each in enumerate(job.dispatches))

    def _dispatch(self, index: int, plain: Dispatch) -> Dispatch:
        if not self.rewriter:
            return plain
        kernel = _applied(self.rewriter, plain.kernel)
        buffers = {each.name: plain.buffers.get(each.name, f"{each.name}@{index}") for each in kernel.resources}
        return replace(plain, kernel=kernel, buffers=buffers)


class Subject(Struct):
    """What a case's probes are applied to, and what they share."""

    engine: Engine
    check: Check
    kernels: Sequence[Kernel]
    request: CaseRequest
    probes: frozenset[str]  # the names that are asked for
    untimed: Callable[[], AbstractContextManager[None]]  # for work that a budget bounds, and not the time-out
    textures: Textures
    sanitized: Sanitized | None = None

    def conditions_of_adapter(self) -> Conditions:
        """For a simulation that stands in for a run on the adapter."""
        uses_subgroups = any(kernel.subgroup_uses for kernel in self.kernels)
        size = self.engine.subgroup_size(self.check.subgroup_sizes) if uses_subgroups else None
        return Conditions(size or Conditions().subgroup_size)


class Examination(Struct, frozen=True):
    """What a probe has found without the adapter."""

    finding: Finding
    explains_wrong_results: bool = False
    saved: bytes | None = None
    spoils: frozenset[str] = frozenset()


class Probe:
    """Made anew for each case."""

    name: str
    kind: Kind
    fix: str
    serves_every_case = False  # even one that does not ask for it

    def __init__(self, subject: Subject) -> None:
        self.subject, self.engine, self.kernels = subject, subject.engine, subject.kernels
        self.applied: dict[str, None] = {}  # names of probes, where it has done their work with no run on the adapter
        self.left_out: dict[str, None] = {}  # parts of the probe that this shader does not allow, in words
        self.warnings: dict[CaseWarning, None] = {}

    def screen(self, maker: TrialMaker, families: tuple[str, ...]) -> Finding | None:
        """Before anything runs on the adapter: a reason why nothing should."""
        return None

    def compare_first_result(self, trial: Trial, result: Buffers, standards: Standards) -> None:
        """Of the plain run on the adapter, which has passed."""

    def examine(self, has_run: bool, spoiled: frozenset[str]) -> Sequence[Examination]:
        """Asked last, even where the case cannot run. Findings so far account for the `spoiled` buffers."""
        return ()

    def diagnose(self, run: Run, finding: Finding, fault: Fault) -> Finding:
        """The finding of a run that failed, with whatever the probe can tell of its cause."""
        return finding

    def credited(self, case: Case) -> Case:
        """The case, with what the probe did and did not do."""
        if not (self.applied or self.left_out or self.warnings):
            return case
        reasons = "; ".join(filter(None, [case.not_applied.get(self.name), *self.left_out]))
        return replace(
            case,
            probes=tuple(dict.fromkeys([*case.probes, *self.applied])),
            not_applied=case.not_applied | ({self.name: reasons} if reasons else {}),
            warnings=(*case.warnings, *self.warnings),
        )

    def wants(self, trial: Trial) -> bool:
        """Asked before any probe runs, so that no other trial has to be kept or made again."""
        return False

    def runs(self, trial: Trial) -> Iterator[Run]:
        return iter(())

    def suspects(self, kernel: Kernel) -> Sequence[Span]:
        """What its runs change in the shader."""
        return ()

    def narrowed(self, run: Run) -> Iterator[Run]:
        """Smaller changes to try when `run` fails. The first that fails too tells more about the cause."""
        return iter(())

    def claim(self, plain: Run, varies: Callable[[], bool]) -> Run | None:
        """A run of its own that better describes a plain one which failed. `varies` runs that again."""
        return None

    def can_apply(self, rewriter: Rewriter, what: str) -> bool:
        try:
            for kernel in self.kernels:
                self.engine.prepare(_applied(rewriter, kernel))
        except ShaderError as error:
            reason = f"{what}: the rewritten shader does not compile ({error.cause[:120]})"
            self.left_out[reason] = None
            self.warnings[CaseWarning("compile", f"the {self.name} probe left out {reason}")] = None
            return False
        return True


def likeliest_conditions(subgroup_sizes: Sequence[int]) -> Conditions:
    """For a simulation that has to be the same whatever the adapter."""
    return Conditions(32 if 32 in subgroup_sizes else subgroup_sizes[0])


def is_main(trial: Trial) -> bool:
    """The first shows most faults, and exact sums of positive integers show the rest."""
    return trial.is_first or trial.values == POSITIVE_INTEGERS


def is_large(trial: Trial) -> bool:
    """A large case gets each probe fewer times, since every run of it is costly."""
    return sum(trial.arrangement.sizes.values()) > _LARGE_BYTES


@lru_cache(256)
def _applied(rewriter: Rewriter, kernel: Kernel) -> Kernel:
    return rewritten(plain := unshadowed(kernel), rewriter(plain))


def perform(engine: Engine, runs: Sequence[Run]) -> Iterator[Outcome]:
    batched = engine.execute([run.job for run in runs if not run.perform])
    for run in runs:
        yield run.perform(engine, run) if run.perform else next(batched)
