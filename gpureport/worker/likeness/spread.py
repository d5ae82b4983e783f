"""How far other rounding, and other orders of atomic updates, move a trial's outputs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct, field

from gpureport.engines.interface import Buffers, Engine, Job
from gpureport.engines.simulator.checkers.jitter import Jitter
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError, OverBudgetError
from gpureport.engines.simulator.simulation import Conditions
from gpureport.errors import UserError
from gpureport.numerics.dtypes import Array, convert, precision_of
from gpureport.records import replace
from gpureport.worker.trial.model import Arrangement, Trial

_ROUNDS_OF_SEEDS = ((0, 1, -1), (2, -2, 3, -3, 4, -4, 5, -5))
_NUDGE_UNITS = {2: 2, 4: 64, 8: 64}
_NUDGES = 3


class Recasting(Protocol):
    """Runs a job in other types, and gives back its results in its own."""

    def job(self, job: Job, /) -> Job: ...
    def narrowed(self, job: Job, results: Buffers, /) -> Buffers: ...


class AsWritten:
    def job(self, job: Job) -> Job:
        return job

    def narrowed(self, job: Job, results: Buffers) -> Buffers:
        return results


AS_WRITTEN = AsWritten()


class Gauge(Struct, frozen=True):
    """Where a case's spreads are measured."""

    simulate: Callable[[Sequence[Job], Conditions, Sequence[Watcher]], list[Buffers]]
    conditions: Conditions
    engine: Engine | None = None  # for work that is too much to simulate
    too_long: set[Arrangement] = field(default_factory=set)  # that one trial has shown to be so


class Spread:
    """Most results are the same to the bit, so nothing is measured until it is asked for."""

    def __init__(self, trial: Trial, gauge: Gauge, recasting: Recasting = AS_WRITTEN) -> None:
        self.trial, self._gauge, self._recasting = trial, gauge, recasting
        self._results: list[Buffers] = []
        self._rounds = self._measure()
        self.rounds_as_stored = recasting is AS_WRITTEN
        self.is_simulated = True
        self.has_contention = False

    def refine(self) -> bool:
        """False when there is no more to measure. Raises OverBudgetError if nothing could be."""
        more = next(self._rounds, None)
        self._results += more or []
        if more is None and not self._results:
            raise OverBudgetError("the effect of rounding on its result could not be measured within the budget")
        return more is not None

    def samples(self, name: str) -> Array | None:
        """An output in each run so far, along a first axis."""
        return np.stack([self.trial.read(name, result) for result in self._results]) if self._results else None

    def _measure(self) -> Iterator[list[Buffers]]:
        gauge, job, recasting = self._gauge, self.trial.job, self._recasting
        if self.trial.arrangement not in gauge.too_long:
            with contextlib.suppress(HaltError, UserError):
                for seeds in _ROUNDS_OF_SEEDS:
                    jobs = [recasting.job(job)] * len(seeds)
                    results = gauge.simulate(jobs, gauge.conditions, [jitter := Jitter(seeds)])
                    self.has_contention |= jitter.has_contention
                    yield [recasting.narrowed(job, each) for each in results]
                return
        if gauge.engine:
            gauge.too_long.add(self.trial.arrangement)
            self.is_simulated = False
            yield []  # most results are within what that alone allows, and runs of this size take their time
            yield self._on_adapter(gauge.engine, [job, *self._nudged_jobs()])

    def _on_adapter(self, engine: Engine, jobs: list[Job]) -> list[Buffers]:
        outcomes = zip(jobs, engine.execute(list(map(self._recasting.job, jobs))), strict=True)
        return [self._recasting.narrowed(job, each.buffers) for job, each in outcomes if not each.observations]

    def _nudged_jobs(self) -> Iterator[Job]:
        trial = self.trial
        for seed, sign in ((seed, sign) for seed in range(_NUDGES) for sign in (1, -1)):
            rng, contents = np.random.default_rng(seed), dict(trial.contents)
            for name, tensor in trial.arrangement.inputs.items():
                if tensor.dtype.kind == "f" and not trial.arrangement.narrow_format(name):
                    values = trial.inputs[name].seen
                    reach = _NUDGE_UNITS[tensor.itemsize] * precision_of(tensor.dtype).unit * sign
                    nudged = values * (1 + reach * rng.uniform(-1, 1, values.shape))
                    # Whole numbers are likely counts or indexes, and what is not normal may be an integer's bits.
                    is_real = (np.trunc(values) != values) & (np.abs(values) >= precision_of(tensor.dtype).tiny)
                    contents[tensor.buffer] = contents[tensor.buffer].copy()
                    stored = np.where(is_real, convert(nudged, tensor.dtype), trial.inputs[name].stored)
                    tensor.write(contents[tensor.buffer], stored)
            yield replace(trial.job, contents=contents)
