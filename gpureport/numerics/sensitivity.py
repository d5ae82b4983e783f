"""An error bound for a reference that is a Python function, found by watching how its result moves.

Such a function is a black box, so `estimate` calls it on nudged inputs and in the kernel's own float type.
The sections after it deal with what those calls do not show: terms that cancel, integers, infinities and NaN.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.errors import UserError
from gpureport.numerics.blocks import each_block
from gpureport.numerics.bounds.bounded import WHOLE_SLACK, Bounded
from gpureport.numerics.dtypes import Array, Precision
from gpureport.numerics.tolerance import Span
from gpureport.numerics.values import EVERYDAY

Arrays = Mapping[str, Array]
Reference = Callable[[Arrays], Arrays]

_TRIALS = 3
_UNITS = 16  # of rounding, in the largest nudge
# One element may round well by luck, so a small output is sampled at several inputs.
_FEW_ELEMENTS, _TRIALS_FOR_FEW = 16, 6
_MEDIAN_SAMPLE = 10_000


class Experiment(Struct, frozen=True):
    """A reference at one set of inputs."""

    reference: Reference
    inputs: Arrays
    varied: list[str]  # the float inputs that may be disturbed
    wanted: Arrays
    precision: Precision
    rng: np.random.Generator

    def shares(self, most: float) -> Arrays:
        """Uniform and of either sign, for each element that may be disturbed."""
        return {name: self.rng.uniform(-most, most, np.shape(self.inputs[name])) for name in self.varied}

    def nudges(self) -> Arrays:
        """Never near zero: among many elements, one would be left almost still in every trial."""
        largest = _UNITS * self.precision.unit
        return {name: largest * (share + np.copysign(0.5, share)) for name, share in self.shares(0.5).items()}

    def along(self, nudges: Mapping[str, Array | float], times: float) -> Arrays | None:
        return self.given(_scaled(self.inputs, {name: times * share for name, share in nudges.items()}))

    def given(self, changed: Arrays) -> Arrays | None:
        """None where the reference refuses these inputs, or gives other shapes for them."""
        try:
            results = self.reference({**self.inputs, **changed})
        except UserError:
            return None
        return results if all(n in results and results[n].shape == x.shape for n, x in self.wanted.items()) else None


class Steps(Struct, frozen=True):
    error: Array  # beyond the span
    least: Array  # the part of `error` that holds whatever the config's figures
    jumps: Array
    span: Span | None = None


class Estimate(Struct, frozen=True):
    bounded: Bounded
    steps: Steps | None = None  # for an output that holds integers

    def plus(self, error: Array) -> "Estimate":
        return Estimate(Bounded(self.bounded.value, self.bounded.error + error), self.steps)


def estimate(
    experiment: Experiment, terms: int, absolute: float, family: str, holds_integers: Callable[[str], bool]
) -> dict[str, Estimate]:
    """`absolute` is the loosest absolute accuracy among the built-in functions that the shader calls."""
    inputs, precision, may_overflow = experiment.inputs, experiment.precision, family not in EVERYDAY
    moved, rounded = _movement(experiment), _own_rounding(experiment)
    exact = set() if may_overflow else _exact_outputs(experiment)
    input_scale = max((peak(inputs[name]) for name in experiment.varied), default=0.0)

    def as_float(wanted: Array, moved: Array, own_rounding: Array) -> Array:
        size = np.abs(wanted)
        typical = _median(size)
        one_rounding = (moved + _median(moved)) / _UNITS + precision.unit * (size + typical)
        # Cancellation inside the formula, as in exp(x) - 1, does not show when only the inputs move.
        error = np.maximum((_UNITS + terms) * one_rounding, _UNITS * (own_rounding + _median(own_rounding)))
        return np.asarray(error + absolute * max(typical, input_scale, 1.0) + precision.tiny)

    estimates = {}
    for name, array in experiment.wanted.items():
        own = rounded[name] if may_overflow else np.nan_to_num(rounded[name], posinf=0.0)
        error = as_float(array.astype(np.float64, copy=False), moved[name], own)
        is_float = array.dtype.kind == "f"
        steps = _allow_steps(experiment, name, moved[name], error) if holds_integers(name) or not is_float else None
        if steps and not is_float:
            estimates[name] = Estimate(Bounded(array, steps.error), steps)
            continue
        if steps and steps.span:  # the span covers the jumps, so they must not widen the bound as well
            smooth, own = (np.where(steps.jumps, 0.0, each) for each in (moved[name], own))
            error = np.maximum(as_float(array, smooth, own), steps.error * steps.jumps)
        error = error + _UNITS * precision.unit * _cancelled_terms(experiment, name, moved[name])
        if family == "masked":  # in a row of masks, rounding alone decides which terms count, and how often
            is_adrift = moved[name] > np.abs(array) / _UNITS
            error = error + is_adrift * (_UNITS + terms) * (moved[name] + np.abs(array))
        if name in exact:
            error = np.where(moved[name] < WHOLE_SLACK / 2, np.minimum(error, WHOLE_SLACK), error)
        error = np.where(np.abs(array) + error <= precision.largest, error, np.nan)
        if not may_overflow:
            error = np.where(_masks(experiment, name, rounded[name]), 0.0, error)
        estimates[name] = Estimate(Bounded(array, error), steps)
    if may_overflow and any(np.isnan(inputs[name]).any() for name in experiment.varied):
        for name, is_ordered in _ordered_nans(experiment.reference, inputs, experiment.wanted).items():
            estimates[name] = estimates[name].plus(np.where(is_ordered, np.nan, 0.0))
    return estimates


def _movement(experiment: Experiment) -> Arrays:
    inputs, varied, wanted = experiment.inputs, experiment.varied, experiment.wanted
    moved = {name: np.zeros(array.shape) for name, array in wanted.items()}
    for trial in range(_TRIALS if varied else 0):
        shares = experiment.nudges()
        for side in (1, -1) if trial == 0 else (1,):
            nudged = experiment.reference(_scaled(inputs, {name: side * share for name, share in shares.items()}))
            moved = {name: np.maximum(moved[name], distance(nudged[name], wanted[name])) for name in wanted}
    if varied and any(array.dtype.kind != "f" for array in wanted.values()):
        # Tilting each input one way and then the other breaks every tie both ways, at zero too.
        for side in (1, -1):
            tilted = experiment.reference({**inputs, **{name: _tilted(inputs[name], side) for name in varied}})
            moved |= {n: np.maximum(moved[n], distance(tilted[n], x)) for n, x in wanted.items() if x.dtype.kind != "f"}
    return moved


def _own_rounding(experiment: Experiment) -> Arrays:
    """How far the reference is off when it is given its inputs in the kernel's own float type."""
    inputs, varied, wanted = experiment.inputs, experiment.varied, experiment.wanted
    off = {name: np.zeros(array.shape) for name, array in wanted.items()}
    is_small = min(array.size for array in wanted.values()) < _FEW_ELEMENTS
    for trial in range(0 if not varied else _TRIALS_FOR_FEW if is_small else 1):
        near = _scaled(inputs, {name: experiment.rng.uniform(-0.01, 0) for name in varied}) if trial else inputs
        narrow = {name: near[name].astype(experiment.precision.dtype) for name in varied}
        try:
            got = experiment.reference({**inputs, **narrow})
            wide = {name: array.astype(np.float64) for name, array in narrow.items()}
            exact = experiment.reference({**inputs, **wide}) if trial else wanted
        except UserError:  # much of np.linalg, for one, takes no f16
            break
        for name, array in wanted.items():
            gap = distance(got[name], exact[name])
            if gap.shape == array.shape:
                off[name] = np.fmax(off[name], gap) + 0.0 * off[name] if trial else gap
    return off


def _exact_outputs(experiment: Experiment) -> set[str]:
    """Those made of whole numbers from whole numbers, and too small for any order of summing to round."""
    inputs, varied, wanted = experiment.inputs, experiment.varied, experiment.wanted
    if not all(_is_whole(inputs[name]) for name in varied):
        return set()
    if not (whole := [name for name, array in wanted.items() if array.dtype.kind == "f" and _is_whole(array)]):
        return set()
    try:
        uncancelled = experiment.reference({**inputs, **{name: np.abs(inputs[name]) for name in varied}})
    except UserError:
        return set()
    peaks = {name: max(np.abs(each[name]).max(initial=0) for each in (wanted, uncancelled)) for name in whole}
    return {name for name, largest in peaks.items() if largest <= experiment.precision.exact_up_to}


def count_terms(experiment: Experiment) -> int:
    """About how many input elements each output element depends on.

    Disturbs an ever smaller share of the inputs, until most of the output no longer notices.
    """
    inputs, varied, wanted = experiment.inputs, experiment.varied, experiment.wanted
    elements = sum(array.size for array in inputs.values())
    terms, one_in = elements // max(1, max(array.size for array in wanted.values())), 8

    def is_noticed() -> bool:
        some = {name: 1e-6 * (experiment.rng.random(inputs[name].shape) < 1 / one_in) for name in varied}
        nudged = experiment.reference(_scaled(inputs, some))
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
    steady = masks = _written_infinities(experiment, name)
    for changed in _shifted(experiment) if experiment.varied else ():
        if results := experiment.given(changed):
            steady = steady & (results[name] == wanted)
    # Whole numbers tie in such crowds that a few shifts do not find every element that a top-k may keep.
    is_tied = (steady != masks).any() and all(_is_whole(inputs[each]) for each in experiment.varied)
    return np.asarray(steady & (not is_tied))


def _shifted(experiment: Experiment) -> Iterator[Arrays]:
    inputs = experiment.inputs
    for side in (1, -1):
        yield {name: _tilted(inputs[name], side) for name in experiment.varied}
    for _ in range(_TRIALS):
        shifts = {name: share * (peak(inputs[name]) or 1.0) for name, share in experiment.nudges().items()}
        for side in (1, -1):
            yield {name: np.asarray(inputs[name] + side * shift) for name, shift in shifts.items()}


def _tilted(array: Array, side: int) -> Array:
    ramp = np.linspace(0, side, array.size).reshape(array.shape)
    return np.asarray(array + 1e-8 * ramp * max(peak(array), 1e-20))


def _is_whole(array: Array) -> bool:
    return bool((np.trunc(array) == array).all())


def _scaled(inputs: Arrays, shares: Mapping[str, Array | float]) -> Arrays:
    """A product leaves zeros and infinite masks as they are."""
    return {**inputs, **{name: np.asarray(inputs[name] * (1 + share)) for name, share in shares.items()}}


def peak(array: Array) -> float:
    return max(each_block(_peak_at_once, array))


def _peak_at_once(array: Array) -> float:
    sizes = np.abs(array, dtype=np.float64)
    if math.isfinite(largest := float(sizes.max(initial=0))):  # far faster than with `where`
        return largest
    return float(sizes.max(initial=0, where=np.isfinite(array)))


def _median(array: Array) -> float:
    sample = np.ravel(array)[:: np.size(array) // _MEDIAN_SAMPLE | 1]
    finite = sample[np.isfinite(sample)]
    return float(np.median(finite)) if finite.size else 0.0


def distance(a: Array, b: Array) -> Array:
    return np.abs(np.subtract(a, b, dtype=np.float64)) if a.shape == b.shape else np.full(b.shape, np.nan)


# Where a reference cancels to zero, its result says nothing of the terms that a kernel has to round.

_FLOAT64_UNIT = float(np.finfo(np.float64).eps)
_STRIDE = 2.0**-38  # enough to change how float64 rounds, and too little for any curve to show
_NOISES = 32  # a result within so many times its own noise is nothing but noise
_VANISHED = 1e-12


def _cancelled_terms(experiment: Experiment, name: str, moved: Array) -> Array:
    """The size of the terms behind each element that cancels to zero, and zero for every other element."""
    size = np.abs(experiment.wanted[name])
    terms = np.zeros(size.shape)
    if ((moved > 0) & (size <= _NOISES * moved)).any():
        noise = _noise(experiment, name)
        # One element may round well by luck, so those that cancel share the largest noise.
        level = peak(np.where(size <= _NOISES * noise, noise, 0.0))
        terms = np.where(size <= _NOISES * level, level / _FLOAT64_UNIT, 0.0)
    if not terms.any():
        terms = terms + _terms_from_integers(experiment, name)
    return terms


def _noise(experiment: Experiment, name: str) -> Array:
    """Float64's own rounding: a second difference, taken to one side of the inputs, where there may be an edge."""
    noise = np.zeros(experiment.wanted[name].shape)
    for _ in range(_TRIALS_FOR_FEW if noise.size < _FEW_ELEMENTS else 1):
        line = {each: _STRIDE * share for each, share in experiment.shares(1).items()}
        first, second, third = (experiment.along(line, times) for times in (1, 2, 3))
        if first and second and third:
            noise = np.fmax(noise, distance(first[name] - second[name], second[name] - third[name]))
    return noise


def _terms_from_integers(experiment: Experiment, name: str) -> float:
    """Integers cannot be nudged. If the whole output has vanished, their terms show once some of them are zero."""
    size = peak(experiment.wanted[name])
    integers = {each: array for each, array in experiment.inputs.items() if array.dtype.kind in "iu"}
    if not integers or size > _VANISHED * max(map(peak, integers.values())):
        return 0.0
    terms = 0.0
    for _ in range(_TRIALS_FOR_FEW):
        thinned = {each: np.asarray(x * (experiment.rng.random(x.shape) < 0.5)) for each, x in integers.items()}
        if results := experiment.given(thinned):
            terms = max(terms, peak(results[name]))
    return terms if size <= _VANISHED * terms else 0.0


# How far a reference's integers may be off, where they move with its inputs.

_FARTHER = 16  # times the usual nudge, to tell a slope from a jump
_ROUNDINGS = 2  # that no figures can forbid on the way to an integer


def _allow_steps(experiment: Experiment, name: str, moved: Array, as_float: Array) -> Steps:
    """`as_float` is the bound that a float would have."""
    whole = np.ceil(moved)
    slopes = _slopes(experiment, name, whole) if peak(moved) >= 1 else np.zeros(moved.shape, bool)
    jumps = (moved >= 1) & ~slopes
    if peak(moved) < 1 or (peak(moved) == 1 and slopes.any()):
        return Steps(2 * whole, whole, np.zeros_like(jumps))
    step = max(1, int(np.gcd.reduce(whole[whole < 2**53].astype(np.int64))))
    least = np.where(jumps, 0.0, step * np.ceil(_ROUNDINGS * whole / _UNITS / step))
    error = np.where(whole == 0, 0.0, np.ceil(as_float) + whole)
    # Beside slopes, what seems to jump may be one more slope, whose terms cancelled in the trials.
    error = np.where(jumps, np.minimum(error, _median(error[slopes])), error)
    span = _span_of_jumps(experiment, name, ~slopes, may_share=not slopes.any()) if jumps.any() else None
    return Steps(error, least, jumps, span)


def _slopes(experiment: Experiment, name: str, moved: Array) -> Array:
    """The elements that move in proportion to the inputs, as a fixed-point number does and an index does not."""
    wanted, slopes = experiment.wanted[name].astype(np.float64), np.zeros(moved.shape, bool)
    for _ in range(2):  # an element's terms may cancel in one direction
        nudges = experiment.nudges()
        ahead, behind = (experiment.along(nudges, side * _FARTHER) for side in (1, -1))
        if ahead and behind:
            rise, fall = ahead[name] - wanted, wanted - behind[name]
            slopes |= (moved > 0) & (np.abs(rise) > 2 * moved) & (np.abs(rise - fall) <= np.abs(rise + fall) / 4)
    # Among many indexes, a few look like that by chance.
    return np.asarray(slopes & (2 * np.count_nonzero(slopes) >= np.count_nonzero(moved)))


# The range in which integers may land, where a tie or an edge makes them jump.

_OFF_ZERO = 1e-8  # of an input's peak: a push that breaks exact ties, at zero too
_FEW_VALUES = 16
_SMALL_INPUTS = 10_000
_PUSHES, _PUSHES_FOR_SMALL = 6, 18

Push = Mapping[str, Array | float]  # for each input, in shares of the largest nudge


def _span_of_jumps(experiment: Experiment, name: str, among: Array, may_share: bool) -> Span:
    """Each element's own range, or with `may_share`, one range for all where the trials cannot find each one's ends."""
    wanted = np.trunc(experiment.wanted[name].astype(np.float64))
    low, high, has_third = wanted, wanted, False

    def widen(pushes: Iterable[Push]) -> None:
        nonlocal low, high, has_third
        for result in _results(experiment, name, pushes):
            seen = np.where(among & np.isfinite(result) & np.isfinite(wanted), np.trunc(result), wanted)
            has_third |= bool(((low < high) & (seen != low) & (seen != high)).any())
            low, high = np.minimum(low, seen), np.maximum(high, seen)

    widen(_orderly_pushes(experiment))
    orderly_low, orderly_high = low, high
    widen(_random_pushes(experiment))
    jumps = low < high
    # In a sort any of the tied elements may take any of their places, which no number of trials would show.
    if may_share and has_third and ((low < orderly_low) | (high > orderly_high)).any():
        low, high = _shared_range(experiment, low[jumps].min(), high[jumps].max())
    return Span(np.where(jumps, wanted - low, 0.0), np.where(jumps, high - wanted, 0.0))


def _shared_range(experiment: Experiment, low: float, high: float) -> tuple[Array, Array]:
    """What look like indexes get the whole of the shortest axis that holds them."""
    lengths = [n for array in experiment.inputs.values() for n in (*array.shape, array.size) if n > high]
    if lengths and low >= 0:
        return np.asarray(0.0), np.asarray(min(lengths) - 1.0)
    unseen = (high - low) // 4  # a sample falls short of its ends
    return np.asarray(low - unseen), np.asarray(high + unseen)


def _results(experiment: Experiment, name: str, pushes: Iterable[Push]) -> Iterator[Array]:
    inputs, largest = experiment.inputs, _UNITS * experiment.precision.unit
    reach = {n: largest * np.abs(inputs[n]) + _OFF_ZERO * (peak(inputs[n]) or 1.0) for n in experiment.varied}
    reach = {n: np.nan_to_num(array, posinf=0.0) for n, array in reach.items()}
    for push in pushes:
        for side in (1, -1):
            if results := experiment.given({n: np.asarray(inputs[n] + side * push[n] * reach[n]) for n in reach}):
                yield results[name].astype(np.float64)


def _orderly_pushes(experiment: Experiment) -> Iterator[Push]:
    """Those that take a step, a count or an argmax to its ends."""
    inputs = {name: experiment.inputs[name] for name in experiment.varied}
    yield dict.fromkeys(inputs, 1.0)
    yield dict.fromkeys(inputs, 1e-6)  # a value that wraps around is farthest off just past the edge
    for name in list(inputs)[1:]:
        yield dict.fromkeys(inputs, 1.0) | {name: -1.0}
    for steepness in (1.0, 1e-3):  # the first orders near ties, and the second exact ones alone
        yield {name: steepness * np.linspace(-1, 1, x.size).reshape(x.shape) for name, x in inputs.items()}
    # Equal values round alike, so a bin may gain or lose at both of its edges at once.
    ranks = {name: np.unique(x, return_inverse=True)[1].reshape(x.shape) for name, x in inputs.items()}
    last = max((int(rank.max(initial=0)) for rank in ranks.values()), default=0)
    for bit in range(last.bit_length() if last < _FEW_VALUES else 0):
        yield {name: 1.0 - 2 * (rank >> bit & 1) for name, rank in ranks.items()}


def _random_pushes(experiment: Experiment) -> Iterator[Push]:
    is_small = sum(experiment.inputs[name].size for name in experiment.varied) <= _SMALL_INPUTS
    for trial in range(_PUSHES_FOR_SMALL if is_small else _PUSHES):
        yield experiment.shares(4.0 ** -(trial % 3))  # a kernel's own rounding is nearer to the smallest


# Which infinities a reference writes, and which ones its arithmetic runs into.


def _written_infinities(experiment: Experiment, name: str) -> Array:
    """The reference is called again, on arrays whose poles and overflows give NaN."""
    wanted, untraced = experiment.wanted[name], []
    with np.errstate(over="call", divide="call", call=lambda kind, _: untraced.append(kind)):
        traced = experiment.given({each: _traced(array) for each, array in experiment.inputs.items()})
    written = np.isinf(wanted) & (traced is None or traced[name] == wanted)
    if untraced or traced is None:
        # Some arithmetic was out of sight. A pole that scales an input changes its sign with that input.
        for each in experiment.varied:
            negated = experiment.given({each: np.asarray(-experiment.inputs[each])})
            written = written & (negated is not None and negated[name] == wanted)
    return np.asarray(written)


class _Traced(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *operands: Any, **keywords: Any) -> Any:
        operands, keywords = _plain(operands), {key: _plain(value) for key, value in keywords.items()}
        is_elementwise = method == "__call__" and ufunc.signature is None and ufunc.nout == 1
        if not is_elementwise:
            return _traced(getattr(ufunc, method)(*operands, **keywords))
        from_finite = keywords.get("where", True)
        for operand in map(np.asarray, operands):
            from_finite = from_finite & (operand.dtype.kind != "f" or np.isfinite(operand))
        with np.errstate(all="ignore"):
            result = np.asarray(ufunc(*operands, **keywords))
        if result.dtype.kind == "f":
            result[np.isinf(result) & from_finite] = np.nan
        return _traced(result)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _traced(super().__array_function__(func, types, args, kwargs))


def _traced(value: Any) -> Any:
    return value.view(_Traced) if isinstance(value, np.ndarray) else value


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, _Traced) else value


# What calls of a reference tell about its treatment of masks and NaN.


_SHIFT = 8.0
_HUGE = 1e30
_MASK = 1_000_003.0  # fits an i32, so that a cast gives another result for it than for an infinity


def passes_over(reference: Reference, inputs: Arrays, name: str, sign: int) -> bool:
    """Whether the reference treats an input as a maximum, softmax or sort does, for masks of this sign."""
    # A mask that is multiplied by another input drops out for only one sign of that input.
    negated = {each: -x if x.dtype.kind == "f" and each != name else x for each, x in inputs.items()}
    try:
        return (
            inputs[name].size > 0
            and _follows_shifts(reference, inputs, name)
            and all(_drops_mask(reference, each, name, sign) for each in (inputs, negated))
        )
    except (UserError, ValueError, KeyError):  # it refuses such inputs, or gives other outputs for them
        return False


def _follows_shifts(reference: Reference, inputs: Arrays, name: str) -> bool:
    """Adding one number to a whole input moves each output as a whole, if at all. That rules out activations."""
    below, plain, above = (reference({**inputs, name: inputs[name] + shift}) for shift in (-_SHIFT, 0, _SHIFT))
    for output, array in plain.items():
        steps = np.array([array - 1.0 * below[output], above[output] - 1.0 * array])
        if steps.size and not np.allclose(steps, steps.flat[0], atol=1e-6):
            return False
    return True


def _drops_mask(reference: Reference, inputs: Arrays, name: str, sign: int) -> bool:
    """Masking the winner changes some finite result, and an infinite mask does the same as a huge one."""
    is_winner = np.arange(inputs[name].size).reshape(inputs[name].shape) == np.argmin(sign * inputs[name])
    plain = reference(inputs)
    huge, endless = (reference({**inputs, name: np.where(is_winner, sign * x, inputs[name])}) for x in (_MASK, np.inf))
    is_same = all((np.isclose(huge[output], x) | np.isinf(x)).all() for output, x in endless.items())
    return is_same and any((np.isfinite(x) & (x != plain[output])).any() for output, x in endless.items())


def _ordered_nans(reference: Reference, inputs: Arrays, wanted: Arrays) -> dict[str, Array]:
    """The elements for which NumPy took NaN as lower or higher than any number. WGSL does not say which it is.

    A reference that tests for NaN gives a result that neither a low number nor a high one would.
    """
    try:
        low, high = (
            reference({name: np.where(np.isnan(x), end, x) if x.dtype.kind == "f" else x for name, x in inputs.items()})
            for end in (-_HUGE, _HUGE)
        )
        return {name: (low[name] != high[name]) & ((x == low[name]) | (x == high[name])) for name, x in wanted.items()}
    except (UserError, ValueError, KeyError):
        return {name: np.ones(x.shape, bool) for name, x in wanted.items()}
