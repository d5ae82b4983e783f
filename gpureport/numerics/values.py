"""The families of input values, and how each is drawn for a buffer or a texture."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.numerics.blocks import Sampling, by_blocks, by_rows, drawn_by_blocks, part_of, row_keys
from gpureport.numerics.dtypes import Array, DType, convert, is_bf16, precision_of, short_name, to_bf16
from gpureport.numerics.textures.formats import Format
from gpureport.records import replace

# In words, as they follow the value in a description.
PREFIX, SCATTERED, WHOLE_ROW = PATTERNS = ("at the start of each row", "scattered", "as a whole row")

# Each is the last power of two before a seed that right kernels use, 1e30 and 65,504. A power of two scales without
# rounding, so a fused `x * c - peak * c` is zero at the peak, as it would not be at 1e30 itself.
_MASK, _F16_MASK = 2.0**99, 2.0**15
_SCATTERED_SHARE = 0.4

EVERYDAY = ("uniform", "integers")
FAMILIES = (*EVERYDAY, "wide", "negative", "offset", "huge", "tiny", "constant", "masked", "nonfinite")
# Each step makes the integers smaller or sparser, until their sums are exact: (largest value, share that is not zero).
INTEGER_STEPS = ((4, 1.0), (2, 1.0), (1, 0.5), (1, 0.125), (1, 0.02))
_F16_REACH = 50_000  # in place of 100,000, since f16 ends at 65,504
_EXACT_IN_F32 = 2**24

Range = tuple[float, float]


class Values(Struct, frozen=True):
    family: str
    description: str
    # The family as a window of values. It slides and shrinks to fit an input's `range`.
    centre: float = 0.0
    radius: float = 1.0
    whole: bool = False
    # What is put among uniform values, and where. For a mask this is only its sign.
    planted: float = 0.0
    pattern: str = ""


UNIFORM = Values("uniform", "uniform values")
_SIGNED_INTEGERS = Values("integers", "small integers of both signs", whole=True)
POSITIVE_INTEGERS = Values("integers", "small positive integers", whole=True)
# Products of two inputs are positive in the other windows. Here they are far below zero.
OPPOSED = Values("negative", "the first input near -300 and the others near 300", 300, 1)
TO_ENDS_OF_RANGE = Values("huge", "integers past 2^24 and at the ends of their range")
PAST_DEFAULT_RANGE = Values("huge", "integers past 2^24 and at their type's limits")
_NEAR_LIMITS = tuple(Values(family, "integers near their type's limit") for family in ("negative", "huge"))
PAST_DEFAULTS = (PAST_DEFAULT_RANGE, *_NEAR_LIMITS)
# With a tiny weight as well, an f16 result is subnormal and may be anything.
TINY_BESIDE_UNIFORM = Values("tiny", "the largest input near 0.0001, and uniform values in the others")
_PLANTED = (
    ("masked", "a mask far below zero", -1.0),
    ("masked", "a mask far above zero", 1.0),
    ("nonfinite", "-inf", -math.inf),
    ("nonfinite", "inf", math.inf),
    ("nonfinite", "NaN", math.nan),
)
# A trial's place here seeds it, so new ones go last.
ALL_VALUES = (
    UNIFORM,
    _SIGNED_INTEGERS,
    POSITIVE_INTEGERS,
    Values("wide", "magnitudes from 0.001 to 1,500"),
    Values("negative", "values near -1,000", -1000, 4),
    Values("negative", "values near -100,000, or -50,000 in f16", -100_000, 1000),
    OPPOSED,
    Values("offset", "values within 1 of 1,000", 1000, 1),
    Values("offset", "integers within 1 of 2,000", 2000, 1, whole=True),
    Values("huge", "values near 100,000, or 50,000 in f16", 100_000, 1000),
    Values("tiny", "magnitudes near 0.0001"),
    Values("constant", "constant rows"),
    TO_ENDS_OF_RANGE,
    PAST_DEFAULT_RANGE,
    *(
        Values(family, f"{words} {pattern}", planted=value, pattern=pattern)
        for family, words, value in _PLANTED
        for pattern in PATTERNS
    ),
    TINY_BESIDE_UNIFORM,
    *_NEAR_LIMITS,
)


class Draw(Struct, frozen=True):
    """One input to fill."""

    shape: tuple[int, ...]
    dtype: DType
    range: Range | None
    is_first: bool = True  # of the float inputs that are drawn
    is_largest: bool = True  # of those


def representable_range(dtype: DType, bounds: Range) -> Range:
    """The least and the greatest value of the type within `bounds`."""
    least: float
    greatest: float
    if is_bf16(dtype):
        largest = precision_of(dtype).largest
        least = float(to_bf16(max(bounds[0], -largest), np.ceil))
        greatest = float(to_bf16(min(bounds[1], largest), np.floor))
    elif dtype.kind == "f":
        largest = precision_of(dtype).largest
        low, high = (dtype.type(min(max(end, -largest), largest)) for end in bounds)
        with np.errstate(over="ignore"):
            least = float(low if float(low) >= bounds[0] else np.nextafter(low, dtype.type(np.inf)))
            greatest = float(high if float(high) <= bounds[1] else np.nextafter(high, dtype.type(-np.inf)))
    else:
        limits = np.iinfo(dtype)
        least = math.ceil(min(max(bounds[0], limits.min), limits.max + 1))
        greatest = math.floor(max(min(bounds[1], limits.max), limits.min - 1))
    if least > greatest:
        raise ValueError(f"no {short_name(dtype)} value lies in the range {list(bounds)}")
    return least, greatest


def draw(values: Values, request: Draw, rng: np.random.Generator, step: int = 0) -> Array:
    if is_enlarged(values, request):
        if values in _NEAR_LIMITS:
            return _integers(values, replace(request, range=_bounds(request)), rng)
        return _large_integers(request, rng)
    is_beside = values == TINY_BESIDE_UNIFORM and not request.is_largest
    if values.pattern or is_beside or values in (TO_ENDS_OF_RANGE, *PAST_DEFAULTS):
        values = UNIFORM
    if request.dtype.kind != "f":
        return _integers(values, request, rng)
    match values.family:
        case "uniform":
            return _uniform(request, rng)
        case "integers":
            return _small_integers(values, request, rng, step)
        case "wide":
            return _wide(request, rng)
        case "tiny":
            return _signed(lambda own, shape: own.uniform(0.7e-4, 2e-4, shape), request, rng)
        case "constant":
            return _constant(request, rng)
    return _window(values, request, rng)


def _stored(drawn: Any, request: Draw) -> Array:
    low, high = representable_range(request.dtype, request.range) if request.range else (-math.inf, math.inf)
    rounded: Array = convert(np.clip(drawn, low, high) if request.range else drawn, request.dtype)
    # WGSL may flush subnormal inputs, so none is used.
    tiny = precision_of(request.dtype).tiny
    if (subnormal := (np.abs(rounded) < tiny) & (rounded != 0)).any():
        return np.where(subnormal, np.clip(np.copysign(tiny, rounded), low, high), rounded).astype(rounded.dtype)
    return np.asarray(rounded)


def _filled(request: Draw, rng: np.random.Generator, sample: Sampling) -> Array:
    return drawn_by_blocks(lambda own, shape: _stored(sample(own, shape), request), rng, request.shape)


def is_enlarged(values: Values, request: Draw) -> bool:
    """Whether these values take an input to integers that f32 cannot hold."""
    if request.dtype.kind == "f" or request.dtype.itemsize < 4:
        return False
    if request.range is None:
        return values in PAST_DEFAULTS and request.dtype.itemsize == 4
    return values == TO_ENDS_OF_RANGE and max(map(abs, request.range)) > _EXACT_IN_F32


def _large_integers(request: Draw, rng: np.random.Generator) -> Array:
    """Half are of every magnitude. The others crowd where f32 loses a bit, where a sign flips, and at the ends."""
    low, high = map(int, representable_range(request.dtype, _bounds(request)))
    edges = (low, high, 0, _EXACT_IN_F32, -_EXACT_IN_F32, 2**31)
    near = [edge + offset for edge in edges for offset in range(-3, 4) if low <= edge + offset <= high]
    even = rng.integers(low, high, request.shape, request.dtype, endpoint=True)
    spread = np.clip(even >> rng.integers(0, 9, request.shape, request.dtype), low, high)
    drawn = np.where(rng.random(request.shape) < 0.5, spread, rng.choice(np.array(near, request.dtype), request.shape))
    drawn.flat[:1], drawn.flat[-1:] = low, high
    return drawn


def _bounds(request: Draw) -> Range:
    return request.range or (-math.inf, math.inf)


def _everyday_range(request: Draw) -> Range:
    low, high = _bounds(request)
    if math.isinf(low) and math.isinf(high):
        return -1.0, 1.0
    if math.isinf(low) or math.isinf(high):
        return (low, max(low, 0) + 1) if math.isinf(high) else (min(high, 0) - 1, high)
    return representable_range(request.dtype, (low, high))


def _uniform(request: Draw, rng: np.random.Generator) -> Array:
    low, high = _everyday_range(request)
    return _filled(request, rng, lambda own, shape: own.uniform(low, high, shape))


def _small_integers(values: Values, request: Draw, rng: np.random.Generator, step: int) -> Array:
    (largest, density), (low, high) = INTEGER_STEPS[step], _bounds(request)
    if not (grid := _multiples(1 if values == POSITIVE_INTEGERS else -largest, largest, low, high)):
        return _uniform(request, rng)
    quantum, least, largest = grid

    def sample(own: np.random.Generator, shape: tuple[int, ...]) -> Array:
        whole = own.integers(least, largest, shape, endpoint=True)
        return _stored(quantum * whole, request) if request.range else convert(whole, request.dtype)

    drawn = drawn_by_blocks(sample, rng, request.shape)
    if density == 1 or not low <= 0 <= high or not request.shape:
        return drawn
    kept = drawn_by_blocks(lambda own, shape: own.random(shape) < density, rng, request.shape)
    # The first and last terms of a long sum are the ones that kernels drop.
    np.moveaxis(kept, np.argmax(request.shape), 0)[[0, -1]] = True
    drawn[~kept] = 0
    return drawn


def _multiples(least: int, largest: int, low: float, high: float) -> tuple[float, int, int] | None:
    """A quantum, and the ends of its multiples that stand in for these integers within a range."""
    quantum = _quantum_within(low, high)
    low, high = low / quantum, high / quantum
    shift = math.floor(high) - largest if high < least else math.ceil(low) - least if low > largest else 0
    shift -= shift == -largest  # a range that ends at zero gets negative integers for the positive ones
    least, largest = math.ceil(max(least + shift, low)), math.floor(min(largest + shift, high))
    return None if least > largest or abs(shift) > 2**24 else (quantum, least, largest)


def _quantum_within(low: float, high: float) -> float:
    """1, or for a range that is too narrow for integers, a power of two with several multiples in it."""
    if high - low >= 2 or math.floor(high) > math.ceil(low) or high == low:
        return 1.0
    return float(2.0 ** math.floor(math.log2((high - low) / 3)))


def _window(values: Values, request: Draw, rng: np.random.Generator) -> Array:
    low, high = _bounds(request)
    reach = _F16_REACH if request.dtype == np.float16 else math.inf
    centre = -values.centre if values == OPPOSED and request.is_first else max(-reach, min(values.centre, reach))
    radius = min(values.radius, (high - low) / 16)
    centre = min(max(centre, low + radius), high - radius)
    rounded = np.rint if values.whole and radius >= 1 else np.asarray
    drawn = _filled(request, rng, lambda own, shape: rounded(own.uniform(centre - radius, centre + radius, shape)))
    if values.family == "huge":
        _set_ends(drawn, *_stored([centre + 1.25 * radius, centre - 1.25 * radius], request))
    return drawn


def _set_ends(drawn: Array, first: float, last: float) -> None:
    """Kernels drop a row's first or last element, so `wide` and `huge` put the extremes there, each way round."""
    if drawn.size > 4:
        drawn.flat[-drawn.shape[-1] if drawn.shape[-1] > 4 else 0], drawn.flat[-1] = first, last


def _signed(magnitudes: Sampling, request: Draw, rng: np.random.Generator) -> Array:
    low, high = _bounds(request)

    def signed(own: np.random.Generator, shape: tuple[int, ...]) -> Array:
        sizes = magnitudes(own, shape)
        return low + sizes if low >= 0 else high - sizes if high <= 0 else np.copysign(sizes, own.random(shape) - 0.5)

    return _filled(request, rng, signed)


def _wide(request: Draw, rng: np.random.Generator) -> Array:
    low, high = _bounds(request)
    largest = min(1500.0, max(abs(low), abs(high)))
    drawn = _signed(lambda own, shape: largest * np.exp(own.uniform(-math.log(1.5e6), 0, shape)), request, rng)
    _set_ends(drawn, *_stored([max(low, min(high, 0) - 1500), min(high, max(low, 0) + 1500)], request))
    return drawn


def _row_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-1], 1) if shape else ()


def _constant(request: Draw, rng: np.random.Generator) -> Array:
    rows = np.array(rng.uniform(*_everyday_range(request), _row_shape(request.shape)))
    rows.flat[1:2] = 0  # a row of zeros, where there are several
    return np.array(np.broadcast_to(_stored(rows, request), request.shape), order="C")


def _integers(values: Values, request: Draw, rng: np.random.Generator) -> Array:
    default = (-math.inf, math.inf) if request.dtype.itemsize < 4 else (-1000, 1000)
    low, high = map(int, representable_range(request.dtype, request.range or default))
    eighth = (high - low) // 8
    if values == POSITIVE_INTEGERS and low < 0 < high:
        low = 1
    elif values.family == "negative":
        high = low + eighth
    elif values.family == "huge":
        low = high - eighth
    shape = _row_shape(request.shape) if values.family == "constant" else request.shape
    drawn = np.array(np.broadcast_to(rng.integers(low, high, shape, request.dtype, endpoint=True), request.shape))
    if values.family in ("wide", "huge"):
        _set_ends(drawn, *((low, high) if values.family == "wide" else (high, low)))
    return drawn


def mask_magnitude(in_f16: bool, gain: float) -> float:
    """`gain` is the most that the mask is multiplied by on its way to the maximum."""
    return math.ldexp(_F16_MASK if in_f16 else _MASK, -math.ceil(math.log2(max(gain, 1.0))))


def planted(array: Array, value: float, pattern: str, rng: np.random.Generator) -> Array:
    """Puts a mask, an infinity or NaN among everyday values.

    Rows lie along the last axis. Only `WHOLE_ROW` leaves one with no everyday value.
    """
    if not array.size:
        return array
    columns = array.shape[-1] if array.ndim else 1
    rows = array.size // columns
    if pattern == PREFIX:
        lengths = rng.integers(0, columns, (rows, 1))
        lengths[0] = columns - 1  # whole tiles are masked before anything else is seen
        chosen = np.arange(columns) < lengths
    elif pattern == SCATTERED:
        chosen = drawn_by_blocks(lambda own, shape: own.random(shape) < _SCATTERED_SHARE, rng, (rows, columns))
        chosen[np.arange(rows), rng.integers(0, columns, rows)] = False
    else:
        chosen = np.zeros((rows, columns), bool)
        chosen[0] = True  # which is a prefix where the kernel works down the columns
    filler = _nans_like(array) if math.isnan(value) else array.dtype.type(value)
    return by_blocks(np.where, chosen.reshape(array.shape), filler, array)


def _nans_like(array: Array) -> Array:
    """Processors make NaN with different signs and payloads, and a test of the bits has to know them all."""
    bits, info = f"u{array.itemsize}", np.finfo(array.dtype)
    marks = np.array([0, 1 << info.bits - 1, 1 << info.nmant - 2], bits)
    return np.resize(np.full(3, np.nan, array.dtype).view(bits) | marks, array.shape).view(array.dtype)


# The values that a texture starts with: those that are drawn for an input, and poison.

_F16_POISONS = (0x7EAD, 0x7B5D, 0xFA5D)  # NaN, and large numbers that differ in more than their sign


def drawn_type(format_: Format) -> DType:
    """The narrowest that holds its values, so that each family keeps within them."""
    if format_.is_integer:
        return np.dtype(f"<{format_.dtype.kind}{-(-format_.bits[0] // 8)}")
    return np.dtype(np.float16 if format_.is_narrow and not format_.is_normalised else np.float32)


def texel_draw(format_: Format, shape: tuple[int, ...], bounds: Range | None) -> Draw:
    """Raises ValueError. Channels join the last axis, so that a constant row is a row of the image."""
    low, high = (float(np.ravel(end)[0]) for end in format_.limits)
    if bounds and (bounds[0] > high or bounds[1] < low):
        raise ValueError(f"no {format_} value lies in the range {list(bounds)}")
    if bounds:
        bounds = max(bounds[0], low), min(bounds[1], high)
    elif (low, high) != (-math.inf, math.inf) and (format_.is_narrow or format_.is_depth):
        bounds = low, high
    return Draw((*shape[:-2], math.prod(shape[-2:])) if format_.channels > 1 else shape, drawn_type(format_), bounds)


def as_texels(format_: Format, drawn: Array, shape: tuple[int, ...], bounds: Range | None) -> Array:
    return by_rows(lambda values: _held_in(format_, values, bounds), drawn.reshape(shape))


def _held_in(format_: Format, values: Array, bounds: Range | None) -> Array:
    if format_.is_integer:  # a narrower channel takes the low bits
        return format_.rounded(values % (format_.limits[1] + 1) if len(set(format_.bits)) > 1 else values)
    texels = format_.rounded(values)
    if bounds and format_.is_narrow and bounds != format_.limits:
        is_under, is_over = texels.astype(np.float64) < bounds[0], texels.astype(np.float64) > bounds[1]
        inwards = np.where(is_under | is_over, np.where(is_under, 1, -1) * format_.step(texels), 0)
        texels = format_.rounded(texels + inwards)
    return texels


def is_poison_plain(format_: Format) -> bool:
    """Whether any value that it holds might be a real result, since it has no NaN and few bits."""
    return format_.is_narrow and (format_.is_integer or format_.is_normalised)


def texel_poison(format_: Format, shape: tuple[int, ...], turn: int, wanted: Array | None = None) -> Array:
    """For a format of under 32 bits. Where it has no NaN this is noise, and far from any `wanted` values."""
    if not is_poison_plain(format_):
        value = np.array(_F16_POISONS[turn % len(_F16_POISONS)], np.uint16).view(np.float16)
        return format_.rounded(np.broadcast_to(value if format_.encoding == "float" else np.abs(value), shape))
    texels, rng = np.empty(shape, format_.dtype), np.random.default_rng(turn)
    for key in row_keys(shape):  # in turn, since they share the generator
        texels[key] = _noise(format_, rng.random(texels[key].shape, np.float32), part_of(wanted, key, len(shape)))
    return texels


def _noise(format_: Format, shares: Array, wanted: Array | None) -> Array:
    low, high = format_.limits
    if wanted is not None:
        shares = shares + (np.abs((wanted - low) / (high - low) - shares) < 0.25) * np.copysign(0.5, 0.5 - shares)
    values = low + shares * (high - low + format_.is_integer)
    return format_.rounded(np.floor(values) if format_.is_integer else values)
