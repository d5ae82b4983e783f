"""An error bound for a reference that is a Python function, found by watching how its result moves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gpureport.numerics.bounds.bounded import Bounded
from gpureport.numerics.dtypes import Array, Precision

Arrays = Mapping[str, Array]

_UNITS = 16
_TRIALS = 3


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
        moved = {name: np.zeros(array.shape) for name, array in wanted.items()}
        for trial in range(_TRIALS if varied else 0):
            nudges = {name: self._nudge(inputs[name], rng) for name in varied}
            for side in (1, -1) if trial == 0 else (1,):
                nudged = self.reference({**inputs, **{name: inputs[name] + side * nudges[name] for name in varied}})
                for name, array in wanted.items():
                    moved[name] = np.maximum(moved[name], _distance(nudged[name], array))
        if may_overflow and varied:
            narrow = self.reference({**inputs, **{name: inputs[name].astype(self.precision.dtype) for name in varied}})
            moved = {name: moved[name] + 0.0 * _distance(narrow[name], array) for name, array in wanted.items()}
        scale = max((float(np.abs(inputs[name]).max(initial=0)) for name in varied), default=0.0)
        return {name: self._bounded(array, moved[name], self.terms, scale) for name, array in wanted.items()}

    def _nudge(self, array: Array, rng: np.random.Generator) -> Array:
        return np.asarray(_UNITS * self.precision.unit * rng.uniform(-1, 1, array.shape) * (np.abs(array) + 1e-30))

    def _count_terms(self, inputs: Arrays, varied: list[str], wanted: Arrays, rng: np.random.Generator) -> int:
        """Disturb an ever smaller share of the inputs, until most of the output no longer notices."""
        elements = sum(array.size for array in inputs.values())
        terms, one_in = elements // max(1, max(array.size for array in wanted.values())), 8
        while varied and one_in <= 2 * elements:
            some = {name: inputs[name] * (1 + 1e-6 * (rng.random(inputs[name].shape) < 1 / one_in)) for name in varied}
            nudged = self.reference({**inputs, **some})
            if all(
                np.count_nonzero(_distance(nudged[name], array)) <= array.size / 4 for name, array in wanted.items()
            ):
                break
            terms, one_in = max(terms, min(2 * one_in, elements)), one_in * 8
        return terms

    def _bounded(self, wanted: Array, moved: Array, terms: int, input_scale: float) -> Bounded:
        if wanted.dtype.kind != "f":
            return Bounded(wanted, np.where(moved == 0, 0.0, np.nan))
        size, finite = np.abs(wanted), np.isfinite(wanted) & np.isfinite(moved)
        typical, usual_move = (float(np.median(array[finite])) if finite.any() else 0.0 for array in (size, moved))
        one_rounding = (moved + usual_move) / _UNITS + self.precision.unit * (size + typical)
        error = (_UNITS + terms) * one_rounding + self.absolute * max(typical, input_scale, 1.0) + self.precision.tiny
        return Bounded(wanted, np.where(size + error <= self.precision.largest, error, np.nan))


def _distance(a: Array, b: Array) -> Array:
    return np.abs(np.subtract(a, b, dtype=np.float64)) if a.shape == b.shape else np.full(b.shape, np.nan)
