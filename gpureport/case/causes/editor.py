"""The small edits of each statement that would undo the slips that people make."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from gpureport.case.causes.edits import Change, Edit, Given, Sort, When, kind_of, literal
from gpureport.case.causes.names import Name, Scopes, alike, is_named
from gpureport.engines.simulator.matrices import transposed
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.rewrite import on_one_line
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.types import BOOL, I32, U32, SubgroupMatrixType, Type, scalar_of
from gpureport.wgsl.values import Lanes, Value, dtype_of

_ORDERINGS = ("<", "<=", ">", ">=")
_ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "^")
# What people write in place of each other.
_KIN = (
    *(_ORDERINGS, ("==", "<=", ">="), ("+", "-", "*"), ("*", "/"), ("/", "%"), ("<<", ">>"), ("&", "|", "^")),
    *(("min", "max"), ("sin", "cos"), ("floor", "ceil", "round", "trunc"), ("exp", "exp2"), ("log", "log2")),
    *(("sqrt", "inverseSqrt"), ("tan", "tanh"), ("degrees", "radians"), ("all", "any")),
    *(("countLeadingZeros", "countTrailingZeros"), ("firstLeadingBit", "firstTrailingBit")),
    *(("unpack4x8snorm", "unpack4x8unorm"), ("unpack2x16snorm", "unpack2x16unorm"), ("dot4I8Packed", "dot4U8Packed")),
    *(("pack4x8snorm", "pack4x8unorm"), ("pack2x16snorm", "pack2x16unorm")),
)
_IN_ORDER = ("-", "/", "%", "select", "pow", "atan2", "cross", "mix", "step", "construct")
_FORGOTTEN_CALLS = {"f": ("abs", "sqrt", "floor", "round", "saturate"), "i": ("abs",), "u": ()}
_REGROUPED_CALLS = ("sqrt", "inverseSqrt", "exp", "exp2", "log", "log2", "abs", "floor", "round", "tanh", "sin", "cos")
_ORDERS = (("row_major", "col_major"), ("false", "true"), ("coopLoad", "coopLoadT"), ("coopStore", "coopStoreT"))
_OTHER_ORDER = {one: other for pair in _ORDERS for one, other in permutations(pair)}
_LARGEST = {2: 65504.0, 4: 3.4e38, 8: 1.7e308}
_MOST_CONSTANTS, _MOST_EXCHANGED = 12, 6


class Editor:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._text = cache(lambda start, end: on_one_line(kernel.module.source, Span(start, end)))
        constants = {self.text(x): x for x in kernel.terms if isinstance(x, tree.Constant) and kind_of(x.type)}
        self._constants = list(constants.values())
        self._scopes = Scopes(kernel, [Name(text, tree.stored_type(each), each) for text, each in constants.items()])
        self.of = cache(self._of)

    def _of(self, statement: tree.Statement, adds: bool) -> list[Edit]:
        """Those that change or drop something in it, or else the far more numerous ones that add something."""
        edits = self._additions(statement) if adds else self._changes(statement)
        return [each for each in edits if each.new != each.old]

    def text(self, span: Span) -> str:
        return str(self._text(span.start, span.end))

    def operand(self, term: tree.Term) -> str:
        """In parentheses, if it may need them beside an operator."""
        text = self.text(term)
        is_folded_sum = isinstance(term, tree.Constant) and " " in text.partition("(")[0]
        return f"({text})" if _is_binary(term) or is_folded_sum else text

    def _with(self, whole: Span, parts: dict[Span, str]) -> str:
        """Its text with other texts for some spans within it."""
        source, pieces, at = self._kernel.module.source.text, [], whole.start
        for part in sorted(parts, key=lambda each: each.start):
            pieces += [source[at : part.start], parts[part]]
            at = part.end
        return " ".join("".join([*pieces, source[at : whole.end]]).split())

    def edit(self, site: tree.Term, sort: Sort, new: str, change: Change, when: When = When.EVALUATED) -> Edit:
        return Edit(self._kernel, site, when, sort, change, self.text(site), new)

    def _changes(self, statement: tree.Statement) -> Iterator[Edit]:
        names, values = self._scopes.at(statement), list(_values_in(statement))
        summands = {x for each in values if getattr(each, "name", "") in ("+", "-") for x in each.operands}
        for term in values:
            if isinstance(term, tree.Operation) and _is_pure(term):
                yield from (*self._of_operation(term), *self._regrouped(term), *self._of_division(term))
            if isinstance(term, tree.Constant):
                yield from self._of_constant(term, names)
            elif kind_of(term.type) in ("i", "u") and term not in summands:
                yield from (self._joined(term, Sort.OFF_BY_ONE, name, _number(1, term.type)) for name in "+-")
            if isinstance(term, tree.Swizzle):
                yield from self._of_swizzle(term)
            if is_named(term) or isinstance(term, tree.Constant):
                others = alike(self.text(term), names, [term.type])
                yield from (self.edit(term, Sort.NAME, each.text, each.value) for each in others)
            if term.type == BOOL:
                yield self.edit(term, Sort.SETTLED, f"!({self.text(term)})", lambda given: ~given.value)
        for test in tree.terms_of(statement) if isinstance(statement, tree.Loop) else ():
            yield from self._other_limits(test, names, Sort.REGROUPED)
        yield from self._exchanged(values, names)
        yield from self._in_other_order(statement)
        yield from self.of_control(statement)
        if isinstance(statement, tree.Assign) and kind_of(tree.stored_type(statement.target)):
            yield from self._of_assignment(statement)

    def of_control(self, statement: tree.Statement) -> Iterator[Edit]:
        condition = statement.condition if isinstance(statement, tree.Loop) else None
        if condition:
            yield self.edit(condition, Sort.ONE_MORE_PASS, "", _one_more_pass)
        for term in (each for each in _values_in(statement) if each.type == BOOL and each is not condition):
            yield from (self.edit(term, Sort.SETTLED, str(x).lower(), partial(_fixed, x)) for x in (False, True))

    def _renamed(self, term: tree.Operation, name: str, parts: dict[Span, str]) -> str:
        """With another function or operator."""
        text = self._kernel.module.source.text
        start = text.find(term.name, term.operands[0].end if _is_binary(term) else term.start, term.end)
        return self._with(term, parts | ({Span(start, start + len(term.name)): name} if start >= 0 else {}))

    def _of_operation(self, term: tree.Operation) -> Iterator[Edit]:
        name, operands, given = term.name, term.operands, _operands_of(term)
        for other in _kin_of(name):
            yield self.edit(term, Sort.OPERATOR, self._renamed(term, other, {}), _applied(other, term.type, *given))
        for operand, value in zip(operands, given, strict=True):
            if operand.type == term.type and name != "convert":
                yield self.edit(term, Sort.DROPPED, self.text(operand), value)
        if name in _IN_ORDER and len(operands) > 1 and operands[0].type == operands[1].type:
            first, second = operands[:2]
            new = self._with(term, {first: self.text(second), second: self.text(first)})
            new = f"{self.operand(second)} {name} {self.operand(first)}" if _is_binary(term) else new
            yield self.edit(term, Sort.OPERATOR, new, _applied(name, term.type, given[1], given[0], *given[2:]))

    def _regrouped(self, outer: tree.Operation) -> Iterator[Edit]:
        """With the parentheses of an operand in another place."""
        type_, given = outer.type, _operands_of(outer)

        def spelled(name: str, *texts: str) -> str:
            return f"{name}({texts[0]})" if name[0].isalpha() else f" {name} ".join(texts)

        for at, inner in enumerate(outer.operands):
            if not (isinstance(inner, tree.Operation) and _can_regroup(outer, inner)):
                continue
            parts = list(zip(map(self.operand, inner.operands), _operands_of(inner), strict=True))
            others = list(zip(map(self.operand, outer.operands), given, strict=True))
            nearest = (len(parts) - 1) * (at == 0 and len(others) > 1)  # the part beside the outer operator
            others[at] = parts[nearest]
            text = spelled(outer.name, *(each for each, _ in others))
            text = f"({text})" if _is_binary(inner) and _is_binary(outer) else text
            parts[nearest] = text, _applied(outer.name, type_, *(each for _, each in others))
            change = _applied(inner.name, type_, *(each for _, each in parts))
            yield self.edit(outer, Sort.REGROUPED, spelled(inner.name, *(each for each, _ in parts)), change)

    def _of_division(self, term: tree.Operation) -> Iterator[Edit]:
        inner, type_, kind = term.operands[0], term.type, kind_of(term.type)
        if term.name == "convert" and kind == "f" and getattr(inner, "name", "") == "/" and kind_of(inner.type) != "f":
            top, bottom = _operands_of(inner)
            new = " / ".join(f"{type_}({self.text(each)})" for each in inner.operands)
            yield self.edit(term, Sort.REGROUPED, new, lambda given: top(given) / bottom(given))
        elif term.name in ("/", "%") and kind in ("i", "u"):
            (top, bottom), (a, b) = _operands_of(term), map(self.operand, term.operands)
            if term.name == "/":
                above = _applied("+", type_, top, lambda given: bottom(given) - 1)
                new = f"({a} + {b} - {literal(1, type_)}) / {b}"
                yield self.edit(term, Sort.OFF_BY_ONE, new, _applied("/", type_, above, bottom))
            elif kind == "i":
                positive = _applied("%", type_, _applied("+", type_, _own, bottom), bottom)
                yield self.edit(term, Sort.REGROUPED, f"({a} % {b} + {b}) % {b}", positive)

    def _of_constant(self, term: tree.Constant, names: Sequence[Name]) -> Iterator[Edit]:
        if not (kind := kind_of(term.type)) or (term.value != term.value.flat[0]).any():
            return
        own, dtype = (float if kind == "f" else int)(str(term.value.flat[0])), term.value.dtype
        limits = np.finfo(dtype) if kind == "f" else np.iinfo(dtype)
        if kind == "f":
            largest = _LARGEST[dtype.itemsize]
            numbers = [-largest, largest, 0, 1, -own, -1, 0.5, own * 2, own / 2, own * 10, own / 10, own + 1, own - 1]
            yield from (self.edit(term, Sort.NAME, *each) for each in _counts(term.type, names))
        else:
            numbers = [own + 1, own - 1, own * 2, own // 2, own * 2 + 1, 0, 1, -own, own * 4, own // 4]
            numbers += [limits.min, limits.max]
        numbers += [type(own)(str(x.value.flat[0])) for x in self._constants if x.value.dtype == dtype][
            :_MOST_CONSTANTS
        ]
        for number in dict.fromkeys(x for x in numbers if x != own and float(limits.min) <= x <= float(limits.max)):
            text, change = _number(number, term.type)
            yield self.edit(term, Sort.CONSTANT, f"{term.type}({text})" if term.value.size > 1 else text, change)

    def _of_swizzle(self, term: tree.Swizzle) -> Iterator[Edit]:
        stem, _, letters = self.text(term).rpartition(".")
        for order in list(permutations(range(len(letters))))[1:]:
            new = f"{stem}.{''.join(letters[at] for at in order)}"
            yield self.edit(term, Sort.NAME, new, partial(_in_order, list(order)))

    def _exchanged(self, values: Sequence[tree.Term], names: Sequence[Name]) -> Iterator[Edit]:
        """Two names that change places, as those of a transposed index do."""
        known, uses = {each.text: each for each in names}, dict[str, list[tree.Term]]()
        for term in (each for each in values if is_named(each) and self.text(each) in known):
            uses.setdefault(self.text(term), []).append(term)
        for one, other in combinations(list(uses)[:_MOST_EXCHANGED], 2):
            if known[one].type != known[other].type:
                continue
            # Everywhere in the statement, or only the last of each, as in the value of an assignment.
            for ours, theirs in dict.fromkeys(tuple(tuple(uses[x][at:]) for x in (one, other)) for at in (0, -1)):
                new = dict.fromkeys(ours, known[other]) | dict.fromkeys(theirs, known[one])
                around = Span(min(each.start for each in new), max(each.end for each in new))
                whole = next((x for x in reversed(values) if x.start <= around.start and around.end <= x.end), around)
                texts = self.text(whole), self._with(whole, {term: name.text for term, name in new.items()})
                (site, change), *more = ((term, name.value) for term, name in new.items())
                yield Edit(self._kernel, site, When.EVALUATED, Sort.REGROUPED, change, *texts, tuple(more))

    def _in_other_order(self, statement: tree.Statement) -> Iterator[Edit]:
        """A square matrix that is loaded or stored by columns for rows, or the other way round."""
        for call in (each for each in tree.terms_within(*tree.terms_of(statement)) if each.operands):
            if isinstance(tile := call.operands[0], tree.Tile) and tile.matrix.rows == tile.matrix.columns:
                arguments = [each for each in (*tile.operands, *call.operands[1:]) if each.start > call.start]
                for word in re.compile(r"\w+").finditer(self._kernel.module.source.text, call.start, call.end):
                    if word[0] in _OTHER_ORDER and not any(x.start <= word.start() < x.end for x in arguments):
                        site = call.operands[1] if call.operands[1:] else call
                        new = self._with(call, {Span(*word.span()): _OTHER_ORDER[word[0]]})
                        change = partial(_transposed, tile.matrix)
                        yield Edit(self._kernel, site, When.EVALUATED, Sort.OPERATOR, change, self.text(call), new)

    def _of_assignment(self, statement: tree.Assign) -> Iterator[Edit]:
        site, name, type_ = statement.target, statement.operation, tree.stored_type(statement.target)
        if isinstance(site, tree.Swizzle):
            return
        edit, old, (before, value) = partial(Edit, self._kernel, site), self.text(statement), _operands_of(site, 2)

        def spelled(operator: str) -> str:
            return f"{self.text(site)} {operator}= {self.text(statement.value)}"

        if not name:
            yield edit(When.STORED, Sort.OPERATOR, _applied("+", type_, before, _own), old, spelled("+"))
        elif not old.endswith(("++", "--")):
            for other in _kin_of(name):
                yield edit(When.COMPUTED, Sort.OPERATOR, _applied(other, type_, before, value), old, spelled(other))
            if statement.value.type == type_:
                yield edit(When.COMPUTED, Sort.DROPPED, value, old, spelled(""))
        yield edit(When.STORED, Sort.SKIPPED, before, old, "")

    def _joined(self, term: tree.Term, sort: Sort, name: str, other: tuple[str, Change]) -> Edit:
        text, value = other
        new = f"{name}({self.text(term)}, {text})" if name[0].isalpha() else f"{self.operand(term)} {name} {text}"
        return self.edit(term, sort, new, _applied(name, term.type, _own, value))

    def _additions(self, statement: tree.Statement) -> Iterator[Edit]:
        names = self._scopes.at(statement)
        for term in (each for each in _values_in(statement) if not isinstance(each, tree.Constant)):
            if not isinstance(statement, tree.Loop):
                yield from self._other_limits(term, names, Sort.ADDED)
            if not (kind := kind_of(term.type)):
                continue
            type_, text, joined = term.type, self.text(term), partial(self._joined, term, Sort.ADDED)
            for name in _FORGOTTEN_CALLS[kind]:
                yield self.edit(term, Sort.ADDED, f"{name}({text})", _applied(name, type_, _own))
            if kind != "u":
                yield self.edit(term, Sort.ADDED, f"-{self.operand(term)}", _applied("negate", type_, _own))
                yield joined("max", _number(0, type_))
            yield from (joined(name, _number(2, type_)) for name in "*/")
            if kind == "f":
                yield from (joined(name, _number(1, type_)) for name in "+-")
                yield joined("*", (self.operand(term), _own))
                yield from (joined(name, count) for count in _counts(type_, names) for name in "*/")
            operators = ("+", "-", "*", "/", "max") if kind == "f" else ("+", "-", "*", "%", "min")
            for other in alike(text, names, [type_, scalar_of(type_)]):
                yield from (joined(name, (other.text, other.value)) for name in operators)

    def _other_limits(self, term: tree.Term, names: Sequence[Name], sort: Sort) -> Iterator[Edit]:
        """A comparison with another name, and with or without equality."""
        if not (isinstance(term, tree.Operation) and term.name in _ORDERINGS):
            return
        (left, _), limit = _operands_of(term), term.operands[1]
        other = term.name.removesuffix("=") if term.name.endswith("=") else f"{term.name}="
        for each, name in product(alike(self.text(limit), names, [limit.type]), (term.name, other)):
            new = self._renamed(term, name, {limit: each.text})
            yield self.edit(term, sort, new, _applied(name, term.type, left, each.value))


editor_of = lru_cache(32)(Editor)


def _is_binary(term: tree.Term) -> bool:
    return isinstance(term, tree.Operation) and not term.name[0].isalpha() and len(term.operands) == 2


def _is_pure(term: tree.Operation) -> bool:
    return term.name not in ("&&", "||") and pure_function(term.name, term.type) is not None


def _can_regroup(outer: tree.Operation, inner: tree.Operation) -> bool:
    pair = outer, inner
    is_one_type = all(x.type == outer.type for each in pair for x in each.operands)
    is_plain = all(x.name in _ARITHMETIC or (x.name in _REGROUPED_CALLS and len(x.operands) == 1) for x in pair)
    is_idle = outer.name == inner.name and outer.name in "+*&|^"
    return is_one_type and is_plain and not is_idle and (_is_binary(outer) or _is_binary(inner))


def _kin_of(name: str) -> list[str]:
    return list(dict.fromkeys(other for kin in _KIN if name in kin for other in kin if other != name))


def _values_in(statement: tree.Statement) -> Iterator[tree.Term]:
    """The scalars and vectors that it works out, as far as they are written out in it. Each is before its parts."""
    terms = list(tree.terms_within(*tree.terms_of(statement)))
    implied = {each.operands[1] for each in terms if isinstance(each, tree.Index) and each.operands[1].end >= each.end}
    implied |= {each.operands[0] for each in terms if isinstance(each, tree.Index) and is_named(each)}
    implied |= {x for each in terms if isinstance(each, tree.Tile) for x in each.operands if x.start == each.start}
    if isinstance(statement, tree.Assign) and statement.value.start <= statement.target.start:
        implied.add(statement.value)  # the 1 of `i++`
    return (each for each in terms if each not in implied and (each.type == BOOL or kind_of(each.type)))


def _number(number: float, type_: Type) -> tuple[str, Change]:
    return literal(number, type_), partial(_fixed, np.full(1, number, dtype_of(scalar_of(type_) or BOOL)))


def _counts(type_: Type, names: Sequence[Name]) -> Iterator[tuple[str, Change]]:
    """The sizes that the host gives, as floats."""
    scalar = scalar_of(type_) or BOOL
    for name in alike("", [each for each in names if each.is_given], [U32, I32])[: _MOST_CONSTANTS // 2]:
        yield f"{scalar}({name.text})", _applied("convert", scalar, name.value)


def _operands_of(term: tree.Term, count: int = 0) -> list[Change]:
    return [partial(Given.operand, term=term, at=at) for at in range(count or len(term.operands))]


def _applied(name: str, type_: Type, *operands: Change) -> Change:
    function = pure_function(name, type_)
    assert function
    return lambda given: function(*[each(given) for each in operands])


def _own(given: Given) -> Lanes:
    return given.value


def _fixed(value: Any, given: Given) -> Value:
    return value


def _in_order(order: list[int], given: Given) -> Lanes:
    return given.value[order]


def _transposed(matrix: SubgroupMatrixType, given: Given) -> Lanes:
    grid = given.thread.part.grid
    fragments = np.zeros((matrix.count, grid.lane_count), given.value.dtype)
    fragments[:, given.lanes] = given.value
    return transposed(grid, matrix, fragments)[:, given.lanes]


def _one_more_pass(given: Given) -> Lanes:
    active = given.thread.active.flags[given.lanes]
    has_had_it = given.memory.get("extra", np.zeros(len(active), bool))
    given.memory["extra"] = np.where(active, ~given.value & ~has_had_it, has_had_it)
    return ~has_had_it
