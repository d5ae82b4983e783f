"""An error bound for a reference that is a Python function, found by watching how its result moves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gpureport.errors import UserError
from gpureport.numerics.bounds.bounded import WHOLE_SLACK, Bounded
from gpureport.numerics.dtypes import Array, Precision

Arrays = Mapping[str, Array]

_UNITS = 16
_TRIALS = 3
_FEW_ELEMENTS = 16
_TRIALS_FOR_FEW = 6
_MEDIAN_SAMPLE = 10_000


@dataclass
class Sensitivity:
    reference: Callable[[Arrays], Arrays]
    precision: Precision
    absolute: float  # the loosest absolute accuracy among the built-in functions that the shader calls
    terms: int | None = None  # about how many input elements each output element depends on

    def bound(
        self, inputs: Arrays, varied: list[str], rng: np.random.Generator, may_overflow: bool
    ) -> dict[str, Bounded]:
        """`varied` names the float inputs that may be disturbed."""
        wanted = self.reference(inputs)
        if self.terms is None:
            self.terms = self._count_terms(inputs, varied, wanted, rng)
        moved = self._movement(inputs, varied, wanted, rng)
        rounded = self._own_rounding(inputs, varied, wanted, rng)
        exact = set() if may_overflow else self._exact_outputs(inputs, varied, wanted)
        scale = max((float(np.abs(_finite(inputs[name])).max(initial=0)) for name in varied), default=0.0)
        bounds = {}
        for name, array in wanted.items():
            if array.dtype.kind != "f":
                bounds[name] = Bounded(array, np.where(moved[name] == 0, 0.0, np.nan))
                continue
            own = rounded[name] if may_overflow else np.nan_to_num(rounded[name], posinf=0.0)
            error = self._error(array, moved[name], own, self.terms, scale)
            if name in exact:
                error = np.where(moved[name] < WHOLE_SLACK / 2, np.minimum(error, WHOLE_SLACK), error)
            bounds[name] = Bounded(array, np.where(np.abs(array) + error <= self.precision.largest, error, np.nan))
        return bounds

    def _error(self, wanted: Array, moved: Array, own_rounding: Array, terms: int, input_scale: float) -> Array:
        size = np.abs(wanted)
        typical = _median(size)
        one_rounding = (moved + _median(moved)) / _UNITS + self.precision.unit * (size + typical)
        # Cancellation inside the formula, as in exp(x) - 1, does not show when only the inputs move.
        error = np.maximum((_UNITS + terms) * one_rounding, _UNITS * (own_rounding + _median(own_rounding)))
        return np.asarray(error + self.absolute * max(typical, input_scale, 1.0) + self.precision.tiny)

    def _movement(self, inputs: Arrays, varied: list[str], wanted: Arrays, rng: np.random.Generator) -> Arrays:
        moved = {name: np.zeros(array.shape) for name, array in wanted.items()}
        for trial in range(_TRIALS if varied else 0):
            shares = {name: self._nudge(inputs[name].shape, rng) for name in varied}
            for side in (1, -1) if trial == 0 else (1,):
                nudged = self.reference(_scaled(inputs, {name: side * share for name, share in shares.items()}))
                moved = {name: np.maximum(moved[name], _distance(nudged[name], wanted[name])) for name in wanted}
        if varied and any(array.dtype.kind != "f" for array in wanted.values()):
            # Tilting each input one way and then the other breaks every tie both ways, at zero too.
            for side in (1, -1):
                tilted = self.reference({**inputs, **{name: _tilted(inputs[name], side) for name in varied}})
                moved |= {n: moved[n] + _distance(tilted[n], x) for n, x in wanted.items() if x.dtype.kind != "f"}
        return moved

    def _nudge(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Never near zero: among many elements, one would be left almost still in every trial."""
        share = rng.uniform(-0.5, 0.5, shape)
        return np.asarray(_UNITS * self.precision.unit * (share + np.copysign(0.5, share)))

    def _own_rounding(self, inputs: Arrays, varied: list[str], wanted: Arrays, rng: np.random.Generator) -> Arrays:
        """How far the reference is off when it is given its inputs in the kernel's own float type."""
        off = {name: np.zeros(array.shape) for name, array in wanted.items()}
        # One element may round well by luck, so a small output is sampled at inputs nearby too.
        is_small = min(array.size for array in wanted.values()) < _FEW_ELEMENTS
        for trial in range(0 if not varied else _TRIALS_FOR_FEW if is_small else 1):
            near = _scaled(inputs, {name: rng.uniform(-0.01, 0) for name in varied}) if trial else inputs
            narrow = {name: near[name].astype(self.precision.dtype) for name in varied}
            try:
                got = self.reference({**inputs, **narrow})
                wide = {name: array.astype(np.float64) for name, array in narrow.items()}
                exact = self.reference({**inputs, **wide}) if trial else wanted
            except UserError:  # much of np.linalg, for one, takes no f16
                break
            for name, array in wanted.items():
                distance = _distance(got[name], exact[name])
                if distance.shape == array.shape:
                    off[name] = np.fmax(off[name], distance) + 0.0 * off[name] if trial else distance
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
        return {name for name, peak in peaks.items() if peak <= self.precision.exact_up_to}

    def _count_terms(self, inputs: Arrays, varied: list[str], wanted: Arrays, rng: np.random.Generator) -> int:
        """Disturb an ever smaller share of the inputs, until most of the output no longer notices."""
        elements = sum(array.size for array in inputs.values())
        terms, one_in = elements // max(1, max(array.size for array in wanted.values())), 8

        def is_noticed() -> bool:
            some = {name: 1e-6 * (rng.random(inputs[name].shape) < 1 / one_in) for name in varied}
            nudged = self.reference(_scaled(inputs, some))
            return any(np.count_nonzero(_distance(nudged[name], x)) > x.size / 4 for name, x in wanted.items())

        # One draw may miss a long row by luck, which would make the bound eight times too tight.
        while varied and one_in <= 2 * elements and any(is_noticed() for _ in range(_TRIALS)):
            terms, one_in = max(terms, min(2 * one_in, elements)), one_in * 8
        return terms


def _scaled(inputs: Arrays, shares: Mapping[str, Array | float]) -> Arrays:
    """A product leaves zeros and infinite masks as they are."""
    return {**inputs, **{name: np.asarray(inputs[name] * (1 + share)) for name, share in shares.items()}}


def _tilted(array: Array, side: int) -> Array:
    ramp = np.linspace(0, side, array.size).reshape(array.shape)
    return np.asarray(array + 1e-8 * ramp * np.maximum(np.abs(_finite(array)).max(initial=0), 1e-20))


def _finite(array: Array) -> Array:
    return np.asarray(array[np.isfinite(array)])


def _median(array: Array) -> float:
    finite = _finite(np.ravel(array)[:: np.size(array) // _MEDIAN_SAMPLE | 1])
    return float(np.median(finite)) if finite.size else 0.0


def _is_whole(array: Array) -> bool:
    return bool((np.trunc(array) == array).all())


def _distance(a: Array, b: Array) -> Array:
    return np.abs(np.subtract(a, b, dtype=np.float64)) if a.shape == b.shape else np.full(b.shape, np.nan)
