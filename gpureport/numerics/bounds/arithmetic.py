"""The operations that WGSL has, each with its row of the accuracy table: from `+` and `max` to `pow` and `atan2`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain, plain_options, spread
from gpureport.numerics.dtypes import operate
from gpureport.numerics.library import FUNCTIONS

_DIVISION_ULPS = 2.5


def add(ar: Arithmetic, a: Any, b: Any, name: str = "add") -> Bounded:
    a, b = ar.lift(a), ar.lift(b)
    if not (a.is_float or b.is_float):
        return Bounded(operate(name, a.value, b.value), a.error + b.error, min(a.quantum, b.quantum))
    a, b = ar.real(a), ar.real(b)
    value = a.value + b.value if name == "add" else a.value - b.value
    # WGSL may reassociate, so the rounding error goes by the operands and not by what is left after they cancel.
    passed_on = b.error if a.is_exact else a.error if b.is_exact else a.error + b.error
    error = passed_on + ar.unit * (np.abs(a.value) + np.abs(b.value) + passed_on)
    total = ar.result(value, error, quantum=min(a.quantum, b.quantum))
    if np.isinf(value).any():
        masked = (np.isinf(a.value) | np.isinf(b.value)) & np.isfinite(passed_on) & np.isinf(value)
        return Bounded(total.value, np.where(masked, 0.0, total.error))
    return total


def subtract(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    return add(ar, a, b, "subtract")


def multiply(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    a, b = ar.lift(a), ar.lift(b)
    if not (a.is_float or b.is_float):
        return Bounded(operate("multiply", a.value, b.value), _passed_on(a, b), a.quantum * b.quantum)
    a, b = ar.real(a), ar.real(b)
    value = a.value * b.value
    magnitude, error = np.abs(value), _passed_on(a, b)
    if not (_is_power_of_two(a) or _is_power_of_two(b)):
        error = error + ar.unit * (magnitude + error)
    return _keeping_masks(ar.result(value, error, magnitude, a.quantum * b.quantum), (a, b), (b, a))


def divide(ar: Arithmetic, a: Any, b: Any) -> Bounded:
    on_integers = not (ar.lift(a).is_float or ar.lift(b).is_float)
    a, b = ar.real(a), ar.real(b)
    value, divisor = a.value / b.value, np.abs(b.value)
    magnitude = np.abs(value)
    if ar.margin > 1 and _is_power_of_two(b):
        return multiply(ar, a, ar.lift(1 / b.value))
    # A whole quotient of two integers is a count or an index, which a kernel works out in integers.
    is_count = value % 1 == 0 if on_integers and a.quantum and b.quantum else np.False_
    if is_count.all():
        return Bounded(np.asarray(value), 0.0, quantum=1.0)
    error = (a.error + magnitude * b.error) / (divisor - b.error)
    error = error + ar.ulps(_DIVISION_ULPS, magnitude + error)
    in_domain = (divisor - b.error >= ar.precision.tiny) & (divisor + b.error <= 1 / ar.precision.tiny)
    quotient = ar.result(value, error if in_domain.all() else np.where(in_domain, error, np.nan), magnitude)
    quotient = _keeping_masks(quotient, (a, b))
    return Bounded(quotient.value, np.where(is_count, 0.0, quotient.error)) if is_count.any() else quotient


def signed(function: Callable[[Any], Any], ar: Arithmetic, x: Any) -> Bounded:
    """For negation and `abs`, which leave the error as it is."""
    x = ar.lift(x)
    return Bounded(np.asarray(function(x.value)), x.error, x.quantum)


def selection(function: Callable[..., Any], operands: int, ar: Arithmetic, *args: Any, **kwargs: Any) -> Bounded:
    """For `maximum`, `sort` and the like, which round nothing and rise with each of their operands."""
    chosen_from = [ar.lift(arg) for arg in args[:operands]]

    def choose(*values: Any) -> Any:
        return function(*values, *plain(args[operands:]), **plain_options(kwargs))

    value = np.asarray(choose(*(x.value for x in chosen_from)))
    quantum = min(x.quantum for x in chosen_from)
    if all(x.is_exact for x in chosen_from):
        return Bounded(value, 0.0, quantum)
    error = spread(choose, value, *((x.value, x.error) for x in chosen_from))
    if function is np.sort:  # an undefined element could belong anywhere
        error = error + 0.0 * chosen_from[0].errors.sum()
    return Bounded(value, error, quantum)


maximum = partial(selection, np.maximum, 2)
minimum = partial(selection, np.minimum, 2)


def clip(ar: Arithmetic, x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Bounded:
    for rule, limit in ((maximum, a_min), (maximum, min), (minimum, a_max), (minimum, max)):
        x = x if limit is None else rule(ar, x, limit)
    return ar.lift(x)


def _keeping_masks(result: Bounded, *pairs: tuple[Bounded, Bounded]) -> Bounded:
    """Each pair is an operand and its factor. An infinite mask stays one under a factor whose sign is sure."""
    if not np.isinf(result.value).any():
        return result
    error = result.error
    for x, factor in pairs:
        is_kept = np.isinf(x.value) & np.isfinite(x.error) & (np.abs(factor.value) > factor.error)
        error = np.where(is_kept, 0.0, error)
    return Bounded(result.value, error)


def _passed_on(a: Bounded, b: Bounded) -> Any:
    from_a = 0.0 if a.is_exact else a.error * (np.abs(b.value) + b.error)
    return from_a if b.is_exact else from_a + b.error * np.abs(a.value)


def _is_power_of_two(x: Bounded) -> bool:
    return x.is_exact and x.value.ndim == 0 and abs(math.frexp(x.value.item())[0]) == 0.5


# Exponentials, logarithms, roots, powers and trigonometry.

OwnError = Callable[[Arithmetic, Bounded, Any], Any]  # of the operand and the result's magnitude

TANH_ABSOLUTE = 1e-5
_ERF_ABSOLUTE = 1e-6  # WGSL has no erf; kernels use a polynomial such as Abramowitz and Stegun's 7.1.26
_LARGEST_ANGLE = 2.0**17  # WGSL promises nothing past pi; up to here, reducing the angle adds an ULP of it
_KEEP_HUGE = {"exp": 1.0, "exp2": 1.0, "sqrt": 0.5}  # each grows at least as fast as this power


def _by_type(ar: Arithmetic, f32: float, f16: float) -> float:
    return f16 if ar.precision.dtype == np.float16 else f32


def sine_absolute(ar: Arithmetic) -> float:
    return _by_type(ar, 2.0**-11, 2.0**-7)


def log_absolute(ar: Arithmetic) -> float:
    return _by_type(ar, 2.0**-21, 2.0**-7)


def exp_ulps(ar: Arithmetic, x: Any) -> Any:
    return _by_type(ar, 3, 1) + 2 * np.minimum(np.abs(x), 1e3)


def _exp_error(ar: Arithmetic, x: Bounded, size: Any) -> Any:
    return ar.ulps(exp_ulps(ar, x.value), size)


def _log_error(ar: Arithmetic, x: Bounded, size: Any) -> Any:
    near_one = (x.value + x.error >= 0.5) & (x.value - x.error <= 2)
    return np.maximum(ar.margin * log_absolute(ar) * near_one, ar.ulps(3, size))


def _sqrt_error(ar: Arithmetic, x: Bounded, size: Any) -> Any:
    """As 1 / inverseSqrt(x)."""
    return ar.ulps(2, 1 / np.where(size > 0, size, 1)) * size * size + ar.ulps(2.5, size)


def _tanh_error(ar: Arithmetic, x: Bounded, size: Any) -> Any:
    # Past 10 tanh is 1 to the last bit. It is judged there even where sinh / cosh would overflow: a kernel that lets
    # that happen is the fault to find.
    from_ratio = ar.unit * ((exp_ulps(ar, np.minimum(np.abs(x.value), 10)) + 1) * (1 + size) + 2.5 * size)
    return np.maximum(ar.margin * TANH_ABSOLUTE, from_ratio)


def _sigmoid_error(ar: Arithmetic, x: Bounded, size: Any) -> Any:
    return ar.unit * size * (4 + exp_ulps(ar, x.value) * np.abs(1 - size))


def _atan_error(ar: Arithmetic, x: Bounded, size: Any) -> Any:
    return ar.ulps(_by_type(ar, 4096, 5), size)


def _arc_error(absolute_f32: float, ar: Arithmetic, x: Bounded, size: Any) -> Any:
    # In atan2(x, root) an error in root counts x times. Root has that of 1 - x * x, and that of sqrt.
    root = np.sqrt(np.maximum(1 - x.value**2, ar.unit))
    from_root = np.abs(x.value) * (ar.unit / (2 * root) + _sqrt_error(ar, x, root))
    return np.maximum(ar.margin * _by_type(ar, absolute_f32, 3.91e-3), _atan_error(ar, x, size) + from_root)


def _keeping_huge_masks(ar: Arithmetic, result: Bounded, x: Bounded, exponent: Any) -> Bounded:
    """A mask stays one where the huge number that a kernel has in its place stays huge, as it does not under `log`."""
    if not np.isinf(x.value).any():
        return result
    stays_huge = exponent >= _by_type(ar, 0.5, 1)
    is_kept = np.isinf(x.value) & np.isfinite(x.error) & np.isinf(result.value) & stays_huge
    return Bounded(result.value, np.where(is_kept, 0.0, result.error))


def _monotone(name: str, own_error: OwnError, ar: Arithmetic, operand: Any) -> Bounded:
    """Outside its domain the function gives NaN, which marks the element as undefined."""
    function, x = FUNCTIONS[name], ar.real(operand)
    value = function(x.value)
    size = np.abs(value)
    passed_on = 0.0 if x.is_exact else spread(function, value, (x.value, x.error))
    result = ar.result(value, passed_on + own_error(ar, x, size + passed_on), size)
    return _keeping_huge_masks(ar, result, x, _KEEP_HUGE[name]) if name in _KEEP_HUGE else result


exp = partial(_monotone, "exp", _exp_error)
exp2 = partial(_monotone, "exp2", _exp_error)
log = partial(_monotone, "log", _log_error)
log2 = partial(_monotone, "log2", _log_error)
rsqrt = partial(_monotone, "rsqrt", lambda ar, x, size: ar.ulps(2, size))
sqrt = partial(_monotone, "sqrt", _sqrt_error)
tanh = partial(_monotone, "tanh", _tanh_error)
arctan = partial(_monotone, "arctan", _atan_error)
arcsin = partial(_monotone, "arcsin", partial(_arc_error, 6.81e-5))
arccos = partial(_monotone, "arccos", partial(_arc_error, 6.77e-5))
erf = partial(_monotone, "erf", lambda ar, x, size: ar.margin * _ERF_ABSOLUTE + 8 * ar.unit)
sigmoid = partial(_monotone, "sigmoid", _sigmoid_error)


def _periodic(function: Callable[[Any], Any], ar: Arithmetic, operand: Any) -> Bounded:
    x = ar.real(operand)
    # WGSL's table stops at pi, and rotary embeddings do not: beyond it, allow for reducing the angle.
    angle = np.abs(x.value)
    reduction = np.where(angle <= math.pi, 0.0, np.where(angle <= _LARGEST_ANGLE, ar.unit * angle, np.nan))
    return ar.result(function(x.value), np.minimum(x.error + reduction, 2.0) + ar.margin * sine_absolute(ar))


sin = partial(_periodic, np.sin)
cos = partial(_periodic, np.cos)


def tan(ar: Arithmetic, x: Any) -> Bounded:
    return divide(ar, sin(ar, x), cos(ar, x))


def arctan2(ar: Arithmetic, y: Any, x: Any) -> Bounded:
    y, x = ar.real(y), ar.real(x)
    value = np.arctan2(y.value, x.value)
    clear_of_axes = (np.abs(x.value) - x.error >= ar.precision.tiny) & (np.abs(y.value) - y.error >= ar.precision.tiny)
    passed_on = np.arcsin(np.hypot(x.error, y.error) / np.hypot(x.value, y.value))
    return ar.result(value, np.where(clear_of_axes, passed_on + _atan_error(ar, x, np.abs(value)), np.nan))


def power(ar: Arithmetic, base: Any, exponent: Any) -> Bounded:
    x, y = ar.real(base), ar.real(exponent)
    value = np.power(x.value, y.value)
    size, low, high = np.abs(value), np.abs(x.value) - x.error, np.abs(x.value) + x.error
    by_products = y.quantum >= 1 and bool(np.all(y.value >= 0))
    if by_products:
        passed_on = np.power(high, y.value) - size
    else:
        corners = [np.power(end, y.value + side * y.error) for end in (low, high) for side in (-1, 1)]
        passed_on = np.where(low >= 0, np.abs(np.array(corners) - size).max(axis=0), np.nan)
    # A kernel may use products, or pow, which is as accurate as exp2(y * log2(x)).
    logarithm = np.abs(np.log2(np.maximum(high, ar.precision.tiny)))
    log_error = np.maximum(ar.margin * log_absolute(ar), 3 * ar.unit * logarithm) + ar.unit * logarithm
    relative = math.log(2) * np.abs(y.value) * log_error + ar.unit * exp_ulps(ar, y.value * logarithm)
    quantum = min(x.quantum, 1.0) ** float(y.value.max(initial=1)) if by_products else 0.0
    result = ar.result(value, passed_on + relative * (size + passed_on), size, quantum)
    return _keeping_huge_masks(ar, result, x, y.value)
