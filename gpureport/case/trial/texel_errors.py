"""Room for what textures do between the inputs and an output, which the reference need not spell out.

A sampler's error is put on the texels that it reads, so that any formula passes it on. Where a texture between two
passes lies in the formula is not known, so its error counts once at the inputs and once at the output.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from gpureport.case.trial.inputs import Input
from gpureport.config.model import buffer_of
from gpureport.numerics.blocks import each_block
from gpureport.numerics.bounds.bounded import Bounded
from gpureport.numerics.bounds.deferred import forced
from gpureport.numerics.bounds.texels import ACROSS_SEAMS, blend_error, load_error, nearby, store_error, weight_doubt
from gpureport.numerics.dtypes import Array
from gpureport.numerics.sensitivity import Arrays, Experiment, distance
from gpureport.numerics.textures.sampling import Sampler
from gpureport.plan.textures import DeclaredTexture, Rounding, Textures
from gpureport.records import replace

_USUAL_SIZE = 1024  # of a texture between passes
_MOST_EXACT_INTEGER = 16
_LEAST_NUDGE = 2.0**-20  # the estimate for a Python reference has room for less already
_RANDOM_NUDGES = 3
_A_STEP = 1.01  # with room for the rounding of its ends to f32


class TexelErrors:
    def __init__(self, textures: Textures, mixes_exactly: bool) -> None:
        self._textures, self._mixes_exactly = textures, mixes_exactly

    def roundings(self, output: str) -> frozenset[Rounding]:
        """Those between passes. An empty name stands for every output."""
        return frozenset(each for each in self._all_roundings(output) if not each.is_of_input)

    def _all_roundings(self, output: str) -> frozenset[Rounding]:
        found = self._textures.roundings.items()
        chosen = (own for name, own in found if output in ("", name, buffer_of(name)) or name == buffer_of(output))
        return frozenset().union(*chosen)

    def of_inputs(self, inputs: Mapping[str, Input], roundings: Collection[Rounding]) -> dict[str, Array]:
        """For those that have any."""
        floats = {name: each for name, each in inputs.items() if each.stored.dtype.kind == "f"}
        declared = {name: texture for name in floats if (texture := self._textures.declared.get(buffer_of(name)))}
        errors: dict[str, Any] = {}
        for name in declared or (floats if roundings else ()):
            errors[name] = self._between_passes(values := floats[name].seen, roundings)
            if name in declared:
                errors[name] = errors[name] + self._of_reading(declared[name], values)
        return {name: np.asarray(error) for name, error in errors.items() if np.any(error)}

    def lifted(self, exact: Mapping[str, Any], errors: Arrays, roundings: Collection[Rounding]) -> dict[str, Bounded]:
        lifted = {}
        for name, error in errors.items():
            x = forced(exact[name])
            is_filtered = buffer_of(name) in self._textures.filters or any(each.filtered_axes for each in roundings)
            # Small whole numbers are mostly states or flags, which a store keeps as they are.
            is_kept = not is_filtered and np.abs(x.value).max(initial=0) <= _MOST_EXACT_INTEGER
            error = x.error + np.where(np.isfinite(x.value) | is_filtered, error, 0.0)
            lifted[name] = Bounded(x.value, error, x.quantum * is_kept)
        return lifted

    def at_output(self, result: Bounded, roundings: Collection[Rounding]) -> Bounded:
        if not roundings or not result.is_float:
            return result
        return replace(result, error=np.maximum(result.error, self._between_passes(result.value, roundings)))

    def between_runs(self, name: str, values: Array) -> Callable[[Array], Any]:
        """By how much two right results may differ, beyond what their arithmetic makes, for any block of the values."""
        if values.dtype.kind != "f" or not self._textures.declared:
            return lambda block: 0.0
        declared, roundings = self._textures.declared.get(buffer_of(name)), self._all_roundings(name)
        ends = np.concatenate(each_block(_finite_ends, values)) if roundings else None

        def room(block: Array) -> Any:
            block = block.astype(np.float64)
            own = _A_STEP * declared.format.step(block) if declared and declared.format.is_narrow else 0.0
            return np.nan_to_num(own + 2 * self._between_passes(block, roundings, ends), posinf=0.0)

        return room

    def _of_reading(self, declared: DeclaredTexture, texels: Array) -> Any:
        error = load_error(declared.format, texels)
        if not (samplers := self._textures.filters.get(declared.name)):
            return error
        rank, dimensions = declared.rank_of(texels.shape), declared.dimensions or 2
        axes, modes = range(rank - dimensions, rank)[::-1], [_widest_mode(samplers, axis) for axis in range(3)]
        mixes_levels = len(declared.levels) > 1 and any(each.mipmap_filter == "linear" for each in samplers)
        if declared.is_cube or mixes_levels:
            axes, modes = range(rank), [ACROSS_SEAMS] * rank
        least, greatest = nearby(texels, axes, modes)
        error = error + (greatest - least) * weight_doubt(texels.shape[rank - dimensions : rank], self._mixes_exactly)
        sizes = np.maximum(np.abs(least), np.abs(greatest))
        return error + blend_error(declared.format, sizes, dimensions + mixes_levels, self._mixes_exactly)

    def _between_passes(self, values: Array, roundings: Collection[Rounding], ends: Array | None = None) -> Any:
        """Where the values are a block, `ends` has the least and the greatest number of the whole."""
        error: Any = 0.0
        numbers = _finite_ends(values) if ends is None and roundings else ends
        counts = Counter((each.format.coarsest_colour, each.filtered_axes) for each in roundings)
        for (format_, axes), count in counts.items():
            if not axes:
                error = error + count * (store_error(format_, values) + load_error(format_, np.array(0.5)))
            elif numbers is not None and numbers.size:
                error = error + count * np.ptp(numbers) * weight_doubt([_USUAL_SIZE] * axes, self._mixes_exactly)
                error = error + count * blend_error(format_, np.abs(numbers).max(), axes, self._mixes_exactly)
        return error

    def movement(self, experiment: Experiment, errors: Arrays) -> Arrays:
        """How far a Python reference moves when its inputs are off by their errors."""
        errors = {n: np.nan_to_num(x) for n, x in errors.items() if n in experiment.varied and (x > _LEAST_NUDGE).any()}
        if not errors:
            return {}
        reference, inputs, wanted = experiment.reference, experiment.inputs, experiment.wanted
        moved = {name: np.zeros(array.shape) for name, array in wanted.items()}
        for side in (1, -1, *[0] * _RANDOM_NUDGES):
            signs = {name: side or experiment.rng.choice([-1, 1], inputs[name].shape) for name in errors}
            nudged = reference({**inputs, **{n: self._within(n, inputs[n] + signs[n] * errors[n]) for n in errors}})
            moved = {name: np.maximum(moved[name], distance(nudged[name], wanted[name])) for name in wanted}
        return moved

    def _within(self, name: str, values: Array) -> Array:
        declared = self._textures.declared.get(buffer_of(name))
        return np.clip(values, *declared.format.limits) if declared else values


def _finite_ends(values: Array) -> Array:
    """Empty where none is finite."""
    numbers = values[np.isfinite(values)]
    return np.array([numbers.min(), numbers.max()] if numbers.size else [], np.float64)


def _widest_mode(samplers: Collection[Sampler], axis: int) -> str:
    return "repeat" if any(each.address[axis] == "repeat" for each in samplers) else Sampler().address[axis]
