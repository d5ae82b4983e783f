"""Adds up what a case's runs covered, and how close they came to their tolerance."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple

from gpureport.case.evidence import Inspection
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import Run
from gpureport.numerics.tolerance import Expectation
from gpureport.numerics.values import EVERYDAY

_FEW = 0.1  # of an output's elements


class Counts(Struct, frozen=True, order=True):
    judged: int = 0
    loose: int = 0
    undefined: int = 0


class Tally(Struct):
    runs: int = 0
    max_abs_err: float | None = None
    tolerance_used: float | None = None
    closest: tuple[float, float] | None = None  # the error and the allowance of the element that came closest
    values: dict[str, None] = field(default_factory=dict)
    probes: dict[str, None] = field(default_factory=dict)
    subgroup_sizes: set[int] = field(default_factory=set)
    unreferenced: dict[str, None] = field(default_factory=dict)  # buffers, or their fields
    methods: Mapping[str, None] = field(default_factory=dict)  # by which the tolerances were found
    _counts: dict[tuple[str, int], Counts] = field(default_factory=dict)  # by output and turn
    _best_shares: dict[str, float] = field(default_factory=dict)  # of each output, that one telling run judged
    _not_all_zero: set[str] = field(default_factory=set)
    _judged_at_all: set[str] = field(default_factory=set)

    def count(self, run: Run) -> None:
        self.runs += 1
        self.values["files" if run.trial.is_replay else run.trial.values.family] = None
        if run.change:
            self.probes[run.change.probe] = None
        elif run.trial.is_first:
            arrangement = run.trial.arrangement
            lacking = arrangement.without_reference
            partly_compared = {tensor.buffer for name, tensor in arrangement.outputs.items() if name not in lacking}
            for name in lacking:
                buffer = arrangement.tensor(name).buffer
                self.unreferenced[name if buffer in partly_compared else buffer] = None

    def measure(self, run: Run, inspection: Inspection) -> None:
        for name, comparison in inspection.comparisons.items():
            expectation = inspection.expectations[name]
            defined = expectation.wanted.size - expectation.undefined_count
            judged = expectation.judged(run.trial.input_size)
            counts = Counts(judged, defined - judged, expectation.undefined_count)
            # A widened run judges the same elements as the plain one, and more of them.
            self._counts[name, run.trial.turn] = max(counts, self._counts.get((name, run.trial.turn), counts))
            # A mask that comes out as it went in says nothing about the values beside it.
            if run.trial.is_first or not run.trial.values.pattern:
                self._note_reach(name, expectation, judged, run.trial.values.family in EVERYDAY)
            if not defined or (run.has_tighter_bound and not inspection.fault):
                continue
            nearest, error, share = comparison.nearest()
            if share >= (self.tolerance_used or 0.0):
                self.tolerance_used, self.closest = share, (error, float(expectation.allowed.flat[nearest]))
            # An absolute error on values near 50,000 would say nothing about the usual ones.
            if run.trial.values.family in EVERYDAY or run.trial.is_first or inspection.fault:
                self.max_abs_err = float(np.maximum(comparison.error.max(initial=0), self.max_abs_err or 0.0))

    def _note_reach(self, name: str, expectation: Expectation, judged: int, is_everyday: bool) -> None:
        """An output has a best share once some run has told it from zeros."""
        share = judged / max(expectation.wanted.size, 1)
        if share > self._best_shares.get(name, 0.0) and expectation.rejects_zeros:
            self._best_shares[name] = share
        if judged:
            self._judged_at_all.add(name)
        if name not in self._best_shares and not expectation.is_all_zero(where_undefined_too=is_everyday):
            self._not_all_zero.add(name)

    @property
    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*map(astuple, self._counts.values()), strict=True)))

    @property
    def judged_share(self) -> float | None:
        """Of the output that was judged least, in the run that judged most of it."""
        return min(self._best_shares.values(), default=None)

    def thinly_judged(self) -> Remark | None:
        """For a pass that rests on a few elements."""
        thin = (
            Remark(Topic.THINLY_JUDGED, (name,), share) for name, share in self._best_shares.items() if share < _FEW
        )
        return next(thin, None)

    def why_unjudged(self) -> Remark | None:
        """An output counts only if some run would have told it from one that is all zeros."""
        for name in dict.fromkeys(name for name, _ in self._counts):
            is_zero = name not in self._not_all_zero
            if name in self._best_shares or (is_zero and name in self._judged_at_all):
                continue
            if self.counts.undefined and not (self.counts.judged or self.counts.loose):
                return Remark(Topic.REFERENCE_UNDEFINED, (name,))
            return Remark(Topic.REFERENCE_ZERO if is_zero else Topic.BOUND_TOO_LOOSE, (name,))
        return None
