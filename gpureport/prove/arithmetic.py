"""WGSL's operators and built-in functions on integers and bools, as formulas.

Sums and products wrap alike whenever that is done, so a value is kept unwrapped until something looks at it.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, cast

from gpureport.prove import formulas as f
from gpureport.prove.formulas import Formula, Number, Truth
from gpureport.wgsl.types import ScalarType

RANGES = {"u32": (0, 2**32 - 1), "i32": (-(2**31), 2**31 - 1)}
_WORD = 32
_MOST_BITS_SPELT_OUT = 10


def exact(x: Number, scalar: ScalarType) -> Number:
    return f.wrapped(x, *RANGES[scalar.name]) if scalar.name in RANGES else x


def _unsigned(x: Number) -> Number:
    return f.wrapped(x, *RANGES["u32"])


def _magnitude(x: Number) -> Number:
    return f.greatest(x, -x) if f.bounds(x)[0] < 0 else x


def _divided(a: Number, b: Number) -> tuple[Number, Number]:
    """Towards zero. By zero it gives the dividend, and no remainder."""
    quotient, rest = f.divided(_magnitude(a), _magnitude(b))
    quotient = f.choice(same(f.less(a, 0), f.less(b, 0)), quotient, -quotient)
    return f.choice(f.equal(b, 0), a, quotient), f.choice(f.equal(b, 0), 0, f.choice(f.less(a, 0), -rest, rest))


def same(a: Truth, b: Truth) -> Truth:
    return f.all_of(f.implies(a, b), f.implies(b, a))


def _bits(x: Number, start: int, count: int) -> Number:
    return f.divided(f.divided(x, 2**start)[0], 2**count)[1]


def _shared_bits(a: Number, b: Number) -> Number | None:
    """Of two unsigned numbers."""
    if not isinstance(a, Formula):
        a, b = b, a
    width = min(f.bounds(a)[1], f.bounds(b)[1]).bit_length()
    if not isinstance(b, Formula):
        if not isinstance(a, Formula):
            return a & b
        starts = [bit for bit in range(_WORD) if b >> bit & 1 and not (b << 1) >> bit & 1]
        ends = [bit for bit in range(1, _WORD + 1) if (b << 1) >> bit & 1 and not b >> bit & 1]
        runs = zip(starts, ends, strict=True)
        return f.total((_bits(a, start, end - start), 2**start) for start, end in runs)
    if f.common_factor(a) % 2**width == 0 or f.common_factor(b) % 2**width == 0:
        return 0
    if width > _MOST_BITS_SPELT_OUT:
        return None
    return f.total((f.choice(f.equal(_bits(a, bit, 1), 1), _bits(b, bit, 1), 0), 2**bit) for bit in range(width))


def _bitwise(name: str, a: Number, b: Number, any_up_to: Callable[[int], Number]) -> Number:
    a, b = _unsigned(a), _unsigned(b)
    if (shared := _shared_bits(a, b)) is None:
        shared = f.least(any_up_to(min(f.bounds(a)[1], f.bounds(b)[1])), f.least(a, b))
    return shared if name == "&" else a + b - shared * (1 if name == "|" else 2)


def _shifted(count: Number, shift: Callable[[int], Number]) -> Number:
    count = f.divided(_unsigned(count), _WORD)[1]
    first, last = f.bounds(count)
    return reduce(lambda rest, n: f.choice(f.equal(count, n), shift(2**n), rest), range(first, last), shift(2**last))


def on_bools(name: str, values: list[Truth]) -> Any:
    """None for what is not modelled."""
    match name:
        case "!":
            return f.negated(*values)
        case "&" | "&&":
            return f.all_of(*values)
        case "|" | "||":
            return f.any_of(*values)
        case "==":
            return same(*values)
        case "!=" | "^":
            return f.negated(same(*values))
    return None


def on_integers(name: str, scalar: ScalarType, values: list[Number], any_up_to: Callable[[int], Number]) -> Any:
    """`scalar` is the type of the first. None for what is not modelled."""
    match name, values:
        case "+", [a, b]:
            return a + b
        case "-", [a, b]:
            return a - b
        case "*", [a, b]:
            return _kept_small(a, scalar) * _kept_small(b, scalar)
        case "negate", [a]:
            return -a
        case "~", [a]:
            return -1 - a
        case "&" | "|" | "^", [a, b]:
            return _bitwise(name, a, b, any_up_to)
        case "<<", [a, count]:
            return _shifted(count, lambda factor: _kept_small(a, scalar) * factor)
        case ">>", [a, count]:
            return _shifted(count, lambda factor: f.divided(exact(a, scalar), factor)[0])
        case "extractBits", [a, start, int(count)] if scalar.name == "u32" and 0 <= count <= _WORD:
            is_fixed = isinstance(start, int) and 0 <= start <= _WORD
            return _bits(_unsigned(a), cast(int, start), count) if is_fixed else any_up_to(2**count - 1)
        case "countOneBits" | "countLeadingZeros" | "countTrailingZeros", _:
            return any_up_to(_WORD)
    return _ON_EXACT[name](*(exact(each, scalar) for each in values)) if name in _ON_EXACT else None


def _kept_small(x: Number, scalar: ScalarType) -> Number:
    """A hash would otherwise grow a number of ever more digits. A small negative constant stays as it is."""
    low, high = f.bounds(x)
    if not isinstance(x, Formula):
        return x if abs(x) < 2**31 else exact(x, scalar)
    return x if max(-low, high) < 2 ** (4 * _WORD) else exact(x, scalar)


_ON_EXACT: dict[str, Callable[..., Any]] = {
    "/": lambda a, b: _divided(a, b)[0],
    "%": lambda a, b: _divided(a, b)[1],
    "==": f.equal,
    "!=": lambda a, b: f.negated(f.equal(a, b)),
    "<": f.less,
    "<=": f.at_most,
    ">": lambda a, b: f.less(b, a),
    ">=": lambda a, b: f.at_most(b, a),
    "abs": _magnitude,
    "min": f.least,
    "max": f.greatest,
    "clamp": lambda x, low, high: f.least(f.greatest(x, low), high),
    "sign": lambda x: f.least(f.greatest(x, -1), 1),
}
