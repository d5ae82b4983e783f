"""Finds the line whose f16 spoils a result, on the simulator, where no compiler can fold a conversion away."""

from collections.abc import Sequence

from msgspec import Struct

from gpureport.engines.simulator.checkers.half_rounding import HalfRounding, Sites
from gpureport.engines.simulator.simulation import Conditions
from gpureport.places import Place
from gpureport.worker.halves.jobs import Widening
from gpureport.worker.judging.faults import Fault
from gpureport.worker.judging.inspection import Inspection, inspect
from gpureport.worker.probing import Run
from gpureport.worker.sanitizer.experiment import Laboratory

_MAX_LINES_TRIED = 40


class Spoiled(Struct, frozen=True):
    run: Run
    fault: Fault
    place: Place | None = None  # that does the most harm by itself
    overflow: str = ""  # the operation, if it is one


class Blamer(Struct):
    """Every method raises HaltError."""

    laboratory: Laboratory
    conditions: Conditions
    widening: Widening

    def as_written(self, runs: Sequence[Run]) -> Spoiled | None:
        results = self.laboratory.simulate(runs, self.conditions, ())
        faults = (inspect(self.laboratory.scope, *pair).fault for pair in zip(runs, results, strict=True))
        return next((Spoiled(run, fault) for run, fault in zip(runs, faults, strict=True) if fault), None)

    def overflow(self, runs: Sequence[Run]) -> Spoiled | None:
        """Where nothing is rounded, and only what f16 cannot hold becomes infinite."""
        for run, fault in zip(runs, self._faults(runs, HalfRounding(self._sites(), True)), strict=True):
            if not fault or self._faults([run], HalfRounding(self._sites(only=()), True))[0]:
                continue
            self._faults([run], seen := HalfRounding(self._sites(), True))
            # An infinity that the kernel absorbs is no fault, so each line has to show that it does harm.
            for place in list(seen.overflows)[:_MAX_LINES_TRIED]:
                if alone := self._faults([run], HalfRounding(self._sites(only=[place]), True))[0]:
                    return Spoiled(run, alone, place, seen.overflows[place])
            return next((Spoiled(run, fault, *first) for first in seen.overflows.items()), None)
        return None

    def packed_overflow(self, run: Run) -> Spoiled | None:
        """For a run that has an infinity or NaN as written."""
        seen = HalfRounding({wide.kernel: wide.packings for wide in self.widening.kernels}, True)
        (fault,) = self._faults([run], seen)
        return next((Spoiled(run, fault, *first) for first in seen.overflows.items() if fault), None)

    def lossiest_place(self, run: Run) -> Place | None:
        """The line whose rounding does the most harm by itself. None where none does any."""
        places = sorted(
            (place for sites in self._sites().values() for place in sites.values()), key=lambda at: at.column
        )
        lines = {_line(place): place for place in reversed(places)}
        shares = {}
        for place in [None, *lines.values()] if len(lines) <= _MAX_LINES_TRIED else ():
            (seen,) = self._inspections([run], HalfRounding(self._sites(only=[place] if place else []), False))
            shares[place] = max((float(each.share.max(initial=0)) for each in seen.comparisons.values()), default=0.0)
        return max(shares, key=shares.__getitem__, default=None)

    def _sites(self, only: Sequence[Place] | None = None) -> Sites:
        lines = None if only is None else set(map(_line, only))
        return {
            wide.kernel: {site: at for site, at in wide.roundings.items() if lines is None or _line(at) in lines}
            for wide in self.widening.kernels
        }

    def _faults(self, runs: Sequence[Run], rounding: HalfRounding) -> list[Fault | None]:
        return [each.fault for each in self._inspections(runs, rounding)]

    def _inspections(self, runs: Sequence[Run], rounding: HalfRounding) -> list[Inspection]:
        results = self.laboratory.simulate_jobs(
            [self.widening.job(run.job) for run in runs], self.conditions, [rounding]
        )
        narrowed = (self.widening.narrowed(run.job, result) for run, result in zip(runs, results, strict=True))
        return [inspect(self.laboratory.scope, *pair) for pair in zip(runs, narrowed, strict=True)]


def _line(place: Place) -> tuple[str, int]:
    return place.file, place.line
