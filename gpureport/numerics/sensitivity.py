"""An error bound for a reference that is a Python function, found by watching how its result moves."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from gpureport.errors import UserError
from gpureport.numerics.blind_tests import ordered_nans
from gpureport.numerics.bounds.bounded import WHOLE_SLACK, Bounded
from gpureport.numerics.cancellation import cancelled_terms
from gpureport.numerics.dtypes import Array, Precision
from gpureport.numerics.nudges import (
    FEW_ELEMENTS,
    TRIALS_FOR_FEW,
    UNITS,
    Arrays,
    Experiment,
    distance,
    median,
    peak,
    scaled,
)
from gpureport.numerics.poles import written_infinities
from gpureport.numerics.steps import Steps, allow_steps

_TRIALS = 3


class Estimate(Struct, frozen=True):
    bounded: Bounded
    steps: Steps | None = None  # for an output that holds integers


class Sensitivity(Struct):
    reference: Callable[[Arrays], Arrays]
    precision: Precision
    absolute: float  # the loosest absolute accuracy among the built-in functions that the shader calls
    terms: int | None = None  # about how many input elements each output element depends on

    def bound(
        self,
        inputs: Arrays,
        varied: list[str],
        rng: np.random.Generator,
        may_overflow: bool,
        holds_integers: Callable[[str], bool],
        has_masks: bool = False,
    ) -> dict[str, Estimate]:
        """`varied` names the float inputs that may be disturbed."""
        wanted = self.reference(inputs)
        experiment = Experiment(self.reference, inputs, varied, wanted, self.precision, rng)
        if self.terms is None:
            self.terms = self._count_terms(inputs, varied, wanted, rng)
        moved = self._movement(experiment)
        rounded = self._own_rounding(inputs, varied, wanted, rng)
        exact = set() if may_overflow else self._exact_outputs(inputs, varied, wanted)
        scale = max((peak(inputs[name]) for name in varied), default=0.0)
        estimates = {}
        for name, array in wanted.items():
            own = rounded[name] if may_overflow else np.nan_to_num(rounded[name], posinf=0.0)
            error = self._error(array.astype(np.float64, copy=False), moved[name], own, self.terms, scale)
            is_float = array.dtype.kind == "f"
            steps = allow_steps(experiment, name, moved[name], error) if holds_integers(name) or not is_float else None
            if steps and not is_float:
                estimates[name] = Estimate(Bounded(array, steps.error), steps)
                continue
            if steps and steps.span:  # the span covers the jumps, so they must not widen the bound as well
                smooth, own = (np.where(steps.jumps, 0.0, each) for each in (moved[name], own))
                error = np.maximum(self._error(array, smooth, own, self.terms, scale), steps.error * steps.jumps)
            error = error + UNITS * self.precision.unit * cancelled_terms(experiment, name, moved[name])
            if has_masks:  # in a row of them, rounding alone decides which terms count, and how often
                is_adrift = moved[name] > np.abs(array) / UNITS
                error = error + is_adrift * (UNITS + self.terms) * (moved[name] + np.abs(array))
            if name in exact:
                error = np.where(moved[name] < WHOLE_SLACK / 2, np.minimum(error, WHOLE_SLACK), error)
            error = np.where(np.abs(array) + error <= self.precision.largest, error, np.nan)
            if not may_overflow:
                error = np.where(_masks(experiment, name, rounded[name]), 0.0, error)
            estimates[name] = Estimate(Bounded(array, error), steps)
        if may_overflow and any(np.isnan(inputs[name]).any() for name in varied):
            for name, is_ordered in ordered_nans(self.reference, inputs, wanted).items():
                bounded = estimates[name].bounded
                bounded = Bounded(bounded.value, np.where(is_ordered, np.nan, bounded.error))
                estimates[name] = Estimate(bounded, estimates[name].steps)
        return estimates

    def _error(self, wanted: Array, moved: Array, own_rounding: Array, terms: int, input_scale: float) -> Array:
        size = np.abs(wanted)
        typical = median(size)
        one_rounding = (moved + median(moved)) / UNITS + self.precision.unit * (size + typical)
        # Cancellation inside the formula, as in exp(x) - 1, does not show when only the inputs move.
        error = np.maximum((UNITS + terms) * one_rounding, UNITS * (own_rounding + median(own_rounding)))
        return np.asarray(error + self.absolute * max(typical, input_scale, 1.0) + self.precision.tiny)

    def _movement(self, experiment: Experiment) -> Arrays:
        inputs, varied, wanted = experiment.inputs, experiment.varied, experiment.wanted
        moved = {name: np.zeros(array.shape) for name, array in wanted.items()}
        for trial in range(_TRIALS if varied else 0):
            shares = experiment.nudges()
            for side in (1, -1) if trial == 0 else (1,):
                nudged = self.reference(scaled(inputs, {name: side * share for name, share in shares.items()}))
                moved = {name: np.maximum(moved[name], distance(nudged[name], wanted[name])) for name in wanted}
        if varied and any(array.dtype.kind != "f" for array in wanted.values()):
            # Tilting each input one way and then the other breaks every tie both ways, at zero too.
            for side in (1, -1):
                tilted = self.reference({**inputs, **{name: _tilted(inputs[name], side) for name in varied}})
                moved |= {
                    n: np.maximum(moved[n], distance(tilted[n], x)) for n, x in wanted.items() if x.dtype.kind != "f"
                }
        return moved

    def _own_rounding(self, inputs: Arrays, varied: list[str], wanted: Arrays, rng: np.random.Generator) -> Arrays:
        """How far the reference is off when it is given its inputs in the kernel's own float type."""
        off = {name: np.zeros(array.shape) for name, array in wanted.items()}
        is_small = min(array.size for array in wanted.values()) < FEW_ELEMENTS
        for trial in range(0 if not varied else TRIALS_FOR_FEW if is_small else 1):
            near = scaled(inputs, {name: rng.uniform(-0.01, 0) for name in varied}) if trial else inputs
            narrow = {name: near[name].astype(self.precision.dtype) for name in varied}
            try:
                got = self.reference({**inputs, **narrow})
                wide = {name: array.astype(np.float64) for name, array in narrow.items()}
                exact = self.reference({**inputs, **wide}) if trial else wanted
            except UserError:  # much of np.linalg, for one, takes no f16
                break
            for name, array in wanted.items():
                gap = distance(got[name], exact[name])
                if gap.shape == array.shape:
                    off[name] = np.fmax(off[name], gap) + 0.0 * off[name] if trial else gap
        return off

    def _exact_outputs(self, inputs: Arrays, varied: list[str], wanted: Arrays) -> set[str]:
        """Those made of whole numbers from whole numbers, and too small for any order of summing to round."""
        if not all(_is_whole(inputs[name]) for name in varied):
            return set()
        if not (whole := [name for name, array in wanted.items() if array.dtype.kind == "f" and _is_whole(array)]):
            return set()
        try:
            uncancelled = self.reference({**inputs, **{name: np.abs(inputs[name]) for name in varied}})
        except UserError:
            return set()
        peaks = {name: max(np.abs(each[name]).max(initial=0) for each in (wanted, uncancelled)) for name in whole}
        return {name for name, largest in peaks.items() if largest <= self.precision.exact_up_to}

    def _count_terms(self, inputs: Arrays, varied: list[str], wanted: Arrays, rng: np.random.Generator) -> int:
        """Disturb an ever smaller share of the inputs, until most of the output no longer notices."""
        elements = sum(array.size for array in inputs.values())
        terms, one_in = elements // max(1, max(array.size for array in wanted.values())), 8

        def is_noticed() -> bool:
            some = {name: 1e-6 * (rng.random(inputs[name].shape) < 1 / one_in) for name in varied}
            nudged = self.reference(scaled(inputs, some))
            changes = (distance(nudged[name], x)[np.isfinite(x)] for name, x in wanted.items())
            return any(np.count_nonzero(change) > change.size / 4 for change in changes)

        # One draw may miss a long row by luck, which would make the bound eight times too tight.
        while varied and one_in <= 2 * elements and any(is_noticed() for _ in range(_TRIALS)):
            terms, one_in = max(terms, min(2 * one_in, elements)), one_in * 8
        return terms


def _masks(experiment: Experiment, name: str, own_rounding: Array) -> Array:
    """The infinities that were written on purpose, even if the reference silences NumPy's warnings.

    A pole goes away when the inputs shift, and an overflow spreads when they are given in a narrower type.
    """
    wanted, inputs = experiment.wanted[name], experiment.inputs
    masks = np.asarray(np.isinf(wanted))
    if not masks.any():
        return masks
    if peak(wanted) > experiment.precision.largest or (np.isfinite(wanted) & ~np.isfinite(own_rounding)).any():
        return np.zeros_like(masks)
    steady = masks = written_infinities(experiment, name)
    for changed in _shifted(experiment):
        if results := experiment.given(changed):
            steady = steady & (results[name] == wanted)
    # Whole numbers tie in such crowds that a few shifts do not find every element that a top-k may keep.
    is_tied = (steady != masks).any() and all(_is_whole(inputs[each]) for each in experiment.varied)
    return np.asarray(steady & (not is_tied))


def _shifted(experiment: Experiment) -> Iterator[Arrays]:
    inputs, varied = experiment.inputs, experiment.varied
    for side in (1, -1) if varied else ():
        yield {name: _tilted(inputs[name], side) for name in varied}
    for _ in range(_TRIALS if varied else 0):
        shifts = {name: share * (peak(inputs[name]) or 1.0) for name, share in experiment.nudges().items()}
        for side in (1, -1):
            yield {name: np.asarray(inputs[name] + side * shift) for name, shift in shifts.items()}


def _tilted(array: Array, side: int) -> Array:
    ramp = np.linspace(0, side, array.size).reshape(array.shape)
    return np.asarray(array + 1e-8 * ramp * max(peak(array), 1e-20))


def _is_whole(array: Array) -> bool:
    return bool((np.trunc(array) == array).all())
