"""Orders a case's runs into batches, and leaves out the optional ones that its time-out has no room for."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from gpureport.numerics.values import EVERYDAY
from gpureport.probes.probe import Probe, Run
from gpureport.trials.trial import Trial

_BATCH_BYTES = 4 << 20
_BATCH_SHARE = 0.05  # of the time-out, so that the pace is measured often enough
_USABLE_SHARE = 0.75
_REQUIRED_RUNS = 3  # the plain runs on everyday values


class Schedule:
    def __init__(self, probes: Sequence[Probe], with_plain_runs: bool, started: float, timeout_s: float) -> None:
        self._probes = probes
        self._with_plain_runs = with_plain_runs
        self._started = started
        self._timeout_s = timeout_s
        self._paces_s: list[float] = []  # for one run, in each batch so far
        self.is_cut_short = False

    def batches(self, trials: Iterable[Trial]) -> Iterator[list[Run]]:
        """The time until the next batch is asked for is taken as the time that the last one needed."""
        batch: list[Run] = []
        since = time.perf_counter()
        for trial in trials:
            is_required = trial.is_first or trial.values.family in EVERYDAY
            if self.is_cut_short and not is_required:
                break
            plain = [Run(trial)] if self._with_plain_runs else []
            for run in chain(plain, chain.from_iterable(probe.runs(trial) for probe in self._probes)):
                if (run.probe or not is_required) and not self._has_room(len(batch) + 1):
                    break
                batch.append(run)
                if self._is_full(batch):
                    yield batch
                    self._paces_s.append((time.perf_counter() - since) / len(batch))
                    batch, since = [], time.perf_counter()
        if batch:
            yield batch

    def _is_full(self, batch: list[Run]) -> bool:
        if not self._paces_s and self._probes:
            return True  # most faults and hangs show in the first run, before any probe has to be compiled
        is_long = len(batch) * min(self._paces_s, default=0) > _BATCH_SHARE * self._timeout_s
        return is_long or len(batch) * sum(batch[-1].trial.arrangement.sizes.values()) > _BATCH_BYTES

    def _has_room(self, runs: int) -> bool:
        # The first batch's pace is mostly the compiler's, so it alone never cuts a case short.
        if len(self._paces_s) > 1:
            needed_s = time.perf_counter() - self._started + (runs + _REQUIRED_RUNS) * min(self._paces_s)
            self.is_cut_short |= needed_s > _USABLE_SHARE * self._timeout_s
        return not self.is_cut_short
