"""Asks Z3 whether formulas can hold together, within a limit on its work.

Z3 is erratic on products of unknowns. So each question is first put with every product as an unknown of its own, tied
to the others by the few rules that index arithmetic rests on. Most end there, in milliseconds. Only the rest are put
again exactly.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

from gpureport.prove.formulas import Formula, NotModelledError, Number, Truth, Unknown, bounds, is_truth, reached_from
from gpureport.prove.z3_process import Z3

_WORK_FOR_A_QUESTION = 600_000  # in Z3's own units, of which it does a few million a second
_WORK_FOR_A_FORMULA = 100  # to write it out
_MOST_PER_FACTOR, _MOST_MONOMIALS = 16, 64

_Monomial = tuple[str, ...]
_Polynomial = tuple[tuple[_Monomial, int], ...]
Model = dict[Formula, int]
FactsOf = Callable[[Unknown], Iterable[Truth]]


class OutOfWorkError(NotModelledError):
    def __init__(self) -> None:
        super().__init__("it is past the limit on a proof's work")


class Solver:
    def __init__(self, work: float) -> None:
        self.work = work
        self._z3: Z3 | None = None  # many kernels need no question

    def close(self) -> None:
        if self._z3:
            self._z3.close()

    def spend(self, work: float) -> None:
        self.work -= work
        if self.work < 0:
            raise OutOfWorkError

    def example(
        self, truths: Sequence[Truth], facts_of: FactsOf, shown: Sequence[Formula] = (), is_exact: bool = True
    ) -> Model | bool:
        """False if they cannot all hold, and True if that was not settled. Else the values of `shown` where they do."""
        if any(truth is False for truth in truths):
            return False
        script = _Script([*truths, *shown], facts_of)
        self.spend(_WORK_FOR_A_FORMULA * script.size)
        z3 = self._z3 = self._z3 or Z3()
        before, may_hold = z3.work, z3.check(script.text(truths), _WORK_FOR_A_QUESTION)
        if may_hold is not False and script.exact:
            may_hold = z3.check(_asserted(script.exact), _WORK_FOR_A_QUESTION, is_new=False) if is_exact else None
        self.spend(z3.work - before)
        return dict(zip(shown, z3.values(list(map(_name, shown))), strict=True)) if may_hold else may_hold is None


def _name(x: Formula) -> str:
    return f"v{x.number}"


def _numeral(number: int) -> str:
    return str(number) if number >= 0 else f"(- {-number})"


def _asserted(lines: Iterable[str]) -> str:
    return "".join(f"(assert {line})\n" for line in lines)


def _collected(terms: Iterable[tuple[_Monomial, int]]) -> _Polynomial:
    weights: dict[_Monomial, int] = defaultdict(int)
    for monomial, weight in terms:
        weights[monomial] += weight
    return tuple(sorted((each for each in weights.items() if each[1]), key=lambda each: _order(each[0])))


def _order(monomial: _Monomial) -> list[int]:
    """By age, which is the same in every process, as the names are not."""
    return [int(name[1:]) for name in monomial]


def _times(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    return _collected((tuple(sorted(x + y, key=lambda name: int(name[1:]))), v * w) for x, v in a for y, w in b)


class _Script:
    """One question in SMT-LIB, with all that is known of the unknowns in it."""

    def __init__(self, roots: Sequence[Any], facts_of: FactsOf) -> None:
        self._declared: dict[str, None] = {}
        self._polynomials: dict[Formula, _Polynomial] = {}
        self._bounds: dict[str, tuple[int, int]] = {}
        self._monomials: dict[_Monomial, None] = {}
        self._cofactors: dict[_Polynomial, dict[_Polynomial, None]] = defaultdict(dict)  # by the factor that they share
        self._lines: list[str] = []
        self.exact: list[str] = []  # what is left out at first
        facts: list[Truth] = []

        def onward(each: Formula) -> Iterable[Any]:
            facts.extend(own := list(facts_of(each)) if isinstance(each, Unknown) else [])
            return *own, *each.parts

        formulas = sorted(reached_from(roots, onward), key=lambda each: each.number)
        self.size = len(formulas)
        for each in formulas:
            self._define(each)
        self._lines += map(self._truth, facts)
        self._tie_products([self._polynomial(each.parts[0]) for each in formulas if each.operator == "wrap"])

    def text(self, truths: Sequence[Truth]) -> str:
        return "".join(self._declared) + _asserted([*self._lines, *map(self._truth, truths)])

    def _truth(self, truth: Truth) -> str:
        return _name(truth) if isinstance(truth, Formula) else str(truth).lower()

    def _polynomial(self, x: Number) -> _Polynomial:
        return self._polynomials[x] if isinstance(x, Formula) else _collected([((), int(x))])

    def _number(self, x: Number) -> str:
        return self._written(self._polynomial(x))

    def _written(self, polynomial: _Polynomial) -> str:
        terms = [f"(* {_numeral(weight)} {self._monomial(each)})" for each, weight in polynomial]
        return f"(+ 0 {' '.join(terms)})" if terms else "0"

    def _monomial(self, monomial: _Monomial) -> str:
        name = "_".join(monomial) or "1"
        if len(monomial) > 1 and monomial not in self._monomials:
            self._monomials[monomial] = None
            low = high = 1
            for factor in monomial:
                corners = [a * b for a in (low, high) for b in self._bounds[factor]]
                low, high = min(corners), max(corners)
            self._declare(name, low, high)
            self.exact.append(f"(= {name} (* {' '.join(monomial)}))")
        return name

    def _declare(self, name: str, low: int, high: int) -> None:
        self._declared[f"(declare-const {name} Int)\n"], self._bounds[name] = None, (low, high)
        self._lines.append(f"(<= {_numeral(low)} {name} {_numeral(high)})")

    def _product(self, a: _Polynomial, b: _Polynomial) -> _Polynomial:
        for factor, cofactor in ((a, b), (b, a)):
            if any(monomial for monomial, _ in factor) and any(monomial for monomial, _ in cofactor):
                self._cofactors[factor][cofactor] = None
        return _times(a, b)

    def _define(self, x: Formula) -> None:
        name, parts = _name(x), x.parts
        if is_truth(x):
            if x.operator in ("not", "and"):
                meaning = f"({x.operator} {' '.join(map(self._truth, parts))})"
            else:
                meaning = f"({'=' if x.operator == 'zero' else '<'} 0 {self._number(parts[0])})"
            self._declared[f"(define-fun {name} () Bool {meaning})\n"] = None
        elif x.operator == "sum":
            scaled = zip(map(self._polynomial, (1, *parts)), x.detail, strict=True)
            self._polynomials[x] = _collected((each, v * w) for own, v in scaled for each, w in own)
        elif x.operator == "product" and math.prod(len(self._polynomial(each)) for each in parts) <= _MOST_MONOMIALS:
            self._polynomials[x] = self._product(*map(self._polynomial, parts))
        else:
            self._declare(name, *bounds(x))
            self._polynomials[x] = (((name,), 1),)
            self._lines += self._meaning(x)

    def _meaning(self, x: Formula) -> Iterable[str]:
        name, parts = _name(x), x.parts
        match x.operator:
            case "choice":
                yield f"(= {name} (ite {self._truth(parts[0])} {self._number(parts[1])} {self._number(parts[2])}))"
            case "apply":
                self._declared[f"(declare-fun {x.detail[0]} ({' Int' * len(parts)}) Int)\n"] = None
                yield f"(= {name} ({x.detail[0]} {' '.join(map(self._number, parts))}))"
            case "quotient" | "remainder":
                dividend, divisor = map(self._number, parts[:2])
                quotient = self._polynomial(x if x.operator == "quotient" else parts[2])
                rest = f"(- {dividend} {self._written(self._product(quotient, self._polynomial(parts[1])))})"
                holds = f"(<= 0 {rest} (- {divisor} 1))" if x.operator == "quotient" else f"(= {name} {rest})"
                yield f"(=> (< 0 {divisor}) {holds})"
            case "wrap":
                (low, high), value = x.detail, self._number(parts[0])
                first, last = ((end - low) // (span := high - low + 1) for end in bounds(parts[0]))
                for turns in range(max(first, -1), min(last, 1) + 1):
                    rest = f"(- {value} {_numeral(turns * span)})"
                    yield f"(=> (<= {_numeral(low)} {rest} {_numeral(high)}) (= {name} {rest}))"
                if first < -1 or last > 1:
                    self.exact.append(f"(= (mod (- {value} {name}) {span}) 0)")

    def _tie_products(self, wholes: list[_Polynomial]) -> None:
        """If a < b, then a * n + n <= b * n: rows of n do not overlap."""
        for polynomial in list(self._polynomials.values()):
            self._written(polynomial)
        # Other groupings of the same products: (a * b) * n beside a * (b * n), and (a + b) * n beside a * n + b * n.
        waiting: list[_Polynomial] = [*wholes, *(((each, 1),) for each in self._monomials if len(each) > 2)]
        factors: list[_Polynomial] = list(filter(_is_one_unknown, self._cofactors))
        while waiting:
            whole = waiting.pop()
            for factor in factors:
                (name,) = factor[0][0]
                cofactor = _collected((_without(each, name), weight) for each, weight in whole if name in each)
                if any(each for each, _ in cofactor) and cofactor not in self._cofactors[factor]:
                    self._cofactors[factor][cofactor] = None
                    waiting += [cofactor] if any(len(each) > 1 for each, _ in cofactor) else []
        for factor, cofactors in self._cofactors.items():
            step = self._written(factor)
            own = [(), self._polynomial(1), *list(cofactors)[:_MOST_PER_FACTOR]]
            rows = [(self._written(each), self._written(_times(each, factor))) for each in own]
            for (a, a_row), (b, b_row) in list(combinations(rows, 2))[1:]:
                self._lines.append(
                    f"(=> (<= 0 {step}) (and (=> (< {a} {b}) (<= (+ {a_row} {step}) {b_row}))"
                    f" (=> (< {b} {a}) (<= (+ {b_row} {step}) {a_row})) (=> (= {a} {b}) (= {a_row} {b_row}))))"
                )
            for cofactor, (_, row) in zip(own[2:], rows[2:], strict=True):
                if _is_one_unknown(cofactor):
                    most = _numeral(self._bounds[cofactor[0][0][0]][1])
                    self._lines.append(f"(=> (<= 0 {step}) (<= {row} (* {most} {step})))")


def _is_one_unknown(polynomial: _Polynomial) -> bool:
    return len(polynomial) == 1 and len(polynomial[0][0]) == 1 and polynomial[0][1] == 1


def _without(monomial: _Monomial, name: str) -> _Monomial:
    at = monomial.index(name)
    return monomial[:at] + monomial[at + 1 :]
