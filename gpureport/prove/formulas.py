"""Formulas over whole numbers of any size, each with the least and the greatest value that it can have.

What those bounds settle is a plain `int` or `bool`, and never reaches the solver. Equal formulas are one object.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, get_args

Operator = Literal["unknown", "sum", "product", "quotient", "remainder", "wrap", "choice", "apply"]
Connective = Literal["positive", "zero", "not", "and"]

_CONNECTIVES = get_args(Connective)
_births = itertools.count(1)


class NotModelledError(Exception):
    """Its text says what a proof cannot follow."""


class Formula:
    """A sum's `detail` is its constant and its weights, a wrap's its range, and a function's its name and range."""

    def __init__(self, operator: Operator | Connective, parts: tuple[Any, ...], detail: Any, low: int, high: int):
        self.operator, self.parts, self.detail, self.low, self.high = operator, parts, detail, low, high
        self.number = next(_births)
        # Of its youngest unknown. What is older than a loop is the same in all of its rounds.
        self.birth: int = max((part.birth for part in parts if isinstance(part, Formula)), default=0)

    def __bool__(self) -> bool:
        raise NotModelledError("a choice that depends on a size")

    def __add__(self, other: "Number") -> "Number":
        return total([(self, 1), (other, 1)])

    def __sub__(self, other: "Number") -> "Number":
        return total([(self, 1), (other, -1)])

    def __rsub__(self, other: "Number") -> "Number":
        return total([(other, 1), (self, -1)])

    def __neg__(self) -> "Number":
        return total([(self, -1)])

    def __mul__(self, other: "Number") -> "Number":
        return product(self, other)

    def __lt__(self, other: "Number") -> "Truth":
        return less(self, other)

    def __gt__(self, other: "Number") -> "Truth":
        return less(other, self)

    __radd__, __rmul__ = __add__, __mul__


Number = int | Formula
Truth = bool | Formula


class Unknown(Formula):
    """Any value in its range of which its `facts` hold. With no range, it stands for data that is not followed."""

    def __init__(self, low: int = 0, high: int = 0, inputs: Iterable[Any] = ()) -> None:
        super().__init__("unknown", (), None, low, high)
        self.birth = self.number
        self.inputs = list(inputs)  # that settle it, in a way that is not modelled
        self.facts: list[Truth] = []
        self.history: list[Truth] = []  # facts about the round before, in a loop
        self.guesses: list[tuple[Truth, Truth, Truth]] = []  # a fact, what would refute it, and the fact to use then
        self.rounds: tuple[Number, ...] | None = None  # of the loops around it, if those and its inputs settle it
        self.origin: tuple[Copy, Unknown] | None = None


def now() -> int:
    """Later than the birth of every unknown so far."""
    return next(_births)


_made: dict[tuple[Any, ...], Formula] = {}


def start_afresh() -> None:
    """So that a proof's formulas, and with them the solver's answers, are the same whatever came before it."""
    global _births
    _births = itertools.count(1)
    _made.clear()


def _formula(operator: Operator | Connective, parts: tuple[Any, ...], low: int, high: int, detail: Any = None) -> Any:
    if low == high:
        return low
    key = operator, parts, detail
    if (found := _made.get(key)) is None:
        found = _made[key] = Formula(operator, parts, detail, low, high)
    return found


def bounds(x: Number) -> tuple[int, int]:
    return (x.low, x.high) if isinstance(x, Formula) else (x, x)


def birth(x: Number) -> int:
    return x.birth if isinstance(x, Formula) else 0


def addends(x: Number) -> tuple[int, dict[Formula, int]]:
    """Its constant, and the weight of each other part."""
    if not isinstance(x, Formula):
        return int(x), {}
    return (x.detail[0], dict(zip(x.parts, x.detail[1:], strict=True))) if x.operator == "sum" else (0, {x: 1})


def total(weighted: Iterable[tuple[Number, int]]) -> Number:
    constant, weights = 0, dict[Formula, int]()
    for x, factor in weighted:
        own, parts = addends(x)
        constant += own * factor
        for part, weight in parts.items():
            weights[part] = weights.get(part, 0) + weight * factor
    kept = sorted((part for part in weights if weights[part]), key=lambda part: part.number)
    if len(kept) == 1 and weights[kept[0]] == 1 and not constant:
        return kept[0]
    ends = [sorted((part.low * weights[part], part.high * weights[part])) for part in kept]
    low, high = (constant + sum(each[side] for each in ends) for side in (0, 1))
    return _formula("sum", tuple(kept), low, high, (constant, *(weights[part] for part in kept)))  # type: ignore[no-any-return]


def common_factor(x: Number) -> int:
    constant, weights = addends(x)
    return math.gcd(constant, *weights.values())


def _divided_exactly(x: Number, factor: int) -> Number:
    constant, weights = addends(x)
    return total([(constant // factor, 1), *((part, weight // factor) for part, weight in weights.items())])


def product(a: Number, b: Number) -> Number:
    if not isinstance(b, Formula):
        return total([(a, b)])
    if not isinstance(a, Formula):
        return total([(b, a)])
    if (factor := common_factor(a) * common_factor(b)) > 1:
        return product(_divided_exactly(a, common_factor(a)), _divided_exactly(b, common_factor(b))) * factor
    corners = [x * y for x in bounds(a) for y in bounds(b)]
    parts = (a, b) if a.number < b.number else (b, a)
    return _formula("product", parts, min(corners), max(corners))  # type: ignore[no-any-return]


def divided(x: Number, divisor: Number) -> tuple[Number, Number]:
    """Rounded down, with the remainder. By a divisor below 1, each is any value in its range."""
    least, most = (max(1, end) for end in bounds(divisor))
    whole: Number = 0
    if not isinstance(divisor, Formula):
        constant, weights = addends(x)
        even = ((part, weight // least) for part, weight in weights.items() if weight % least == 0)
        whole = total([(constant // least, 1), *even])
        x = x - whole * least
        if (quotient := bounds(x)[0] // least) == bounds(x)[1] // least:
            return whole + quotient, x - quotient * least
    corners = [end // by for end in bounds(x) for by in (least, most)]
    greatest = min(most - 1, bounds(x)[1]) if bounds(x)[0] >= 0 else most - 1
    floor = _formula("quotient", (x, divisor), min(corners), max(corners))
    return whole + floor, _formula("remainder", (x, divisor, floor), 0, greatest)


def rounded_up(x: Number, divisor: Number) -> Number:
    return divided(x + divisor - 1, divisor)[0]


def wrapped(x: Number, low: int, high: int) -> Number:
    span = high - low + 1
    first, last = ((end - low) // span for end in bounds(x))
    return x - first * span if first == last else _formula("wrap", (x,), low, high, (low, high))


def applied(function: str, arguments: Iterable[Number], low: int, high: int) -> Number:
    """Of which only this is known: the same arguments give the same value."""
    return _formula("apply", tuple(arguments), low, high, (function, low, high))  # type: ignore[no-any-return]


def choice(condition: Truth, yes: Number, no: Number) -> Number:
    if not isinstance(condition, Formula):
        return yes if condition else no
    if yes == no:
        return yes
    ends = (*bounds(yes), *bounds(no))
    return _formula("choice", (condition, yes, no), min(ends), max(ends))  # type: ignore[no-any-return]


def least(a: Number, b: Number) -> Number:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a_high <= b_low or b_high <= a_low:
        return a if a_high <= b_low else b
    return _narrowed(choice(less(a, b), a, b), min(a_low, b_low), min(a_high, b_high))


def greatest(a: Number, b: Number) -> Number:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a_high <= b_low or b_high <= a_low:
        return b if a_high <= b_low else a
    return _narrowed(choice(less(a, b), b, a), max(a_low, b_low), max(a_high, b_high))


def _narrowed(x: Number, low: int, high: int) -> Number:
    if isinstance(x, Formula) and x.operator == "choice":
        x.low, x.high = max(x.low, low), min(x.high, high)
    return x


def less(a: Number, b: Number) -> Truth:
    low, high = bounds(gap := b - a)
    return True if low > 0 else False if high <= 0 else _formula("positive", (gap,), 0, 1)


def at_most(a: Number, b: Number) -> Truth:
    return less(a, b + 1)


def within(x: Number, count: Number) -> Truth:
    return all_of(at_most(0, x), less(x, count))


def equal(a: Number, b: Number) -> Truth:
    low, high = bounds(gap := a - b)
    return False if low > 0 or high < 0 else True if low == high else _formula("zero", (gap,), 0, 1)


def negated(truth: Truth) -> Truth:
    if not isinstance(truth, Formula):
        return not truth
    return truth.parts[0] if truth.operator == "not" else _formula("not", (truth,), 0, 1)  # type: ignore[no-any-return]


def all_of(*truths: Truth) -> Truth:
    parts: dict[Formula, None] = {}
    for truth in truths:
        if isinstance(truth, Formula):
            parts |= dict.fromkeys(truth.parts if truth.operator == "and" else [truth])
        elif not truth:
            return False
    return _formula("and", tuple(parts), 0, 1) if len(parts) > 1 else next(iter(parts), True)


def any_of(*truths: Truth) -> Truth:
    return negated(all_of(*map(negated, truths)))


def implies(condition: Truth, truth: Truth) -> Truth:
    return any_of(negated(condition), truth)


def is_truth(x: object) -> bool:
    return isinstance(x, bool) or (isinstance(x, Formula) and x.operator in _CONNECTIVES)


def reached_from(roots: Iterable[Any], onward: Callable[[Formula], Iterable[Any]]) -> Iterator[Formula]:
    """Each formula once. Tuples are opened, and constants passed over."""
    seen, waiting = set[Formula](), list(roots)
    while waiting:
        if isinstance(each := waiting.pop(), tuple):
            waiting += each
        elif isinstance(each, Formula) and each not in seen:
            seen.add(each)
            yield each
            waiting += onward(each)


class Copy:
    """The same formulas for another round of a loop or another invocation: each unknown since `start` has a twin."""

    def __init__(
        self, start: int, given: dict[Formula, Number], inputs: Iterable[Any] = (), forgets: Iterable[Unknown] = ()
    ) -> None:
        """The twins also depend on `inputs`. Those that it `forgets` have no history, or that would never end."""
        self._start, self._birth, self._inputs, self.forgets = start, now(), list(inputs), set(forgets)
        self._copies: dict[Formula, Any] = dict(given)

    def __call__(self, x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(self, x))
        if not isinstance(x, Formula) or x.birth < self._start:
            return x
        if x not in self._copies:
            self._copies[x] = self._twin(x) if isinstance(x, Unknown) else _rebuilt(x, self(x.parts))
        return self._copies[x]

    def _twin(self, original: Unknown) -> Unknown:
        twin = Unknown(original.low, original.high, [original, *self._inputs])
        twin.birth, twin.origin = self._birth, (self, original)
        return twin


def _rebuilt(model: Formula, parts: tuple[Any, ...]) -> Any:
    match model.operator:
        case "sum":
            return total(zip((1, *parts), model.detail, strict=True))
        case "quotient" | "remainder":
            return divided(parts[0], parts[1])[model.operator == "remainder"]
        case "wrap":
            return wrapped(parts[0], *model.detail)
        case "apply":
            return applied(model.detail[0], parts, *model.detail[1:])
        case "positive":
            return less(0, parts[0])
        case "zero":
            return equal(parts[0], 0)
    builders: dict[str, Callable[..., Any]] = {"product": product, "choice": choice, "not": negated, "and": all_of}
    return builders[model.operator](*parts)
