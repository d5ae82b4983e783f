"""A config's expressions as formulas of its `auto` sizes: numbers, views, and the shapes of the reference's arrays.

What no such size has a say in is left to the usual interpreter. A choice that one does have a say in goes the way that
it goes at one sample of the sizes, and that becomes a condition of the proof.
"""

import ast
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from msgspec import Struct

from gpureport.config import model
from gpureport.config.expressions.syntax import VIEW_QUERIES, Expression, called
from gpureport.numerics import views
from gpureport.numerics.views import View
from gpureport.plan.scope import Scope
from gpureport.prove import formulas as f
from gpureport.prove import shapes
from gpureport.prove.formulas import Formula, NotModelledError, Number, Truth
from gpureport.prove.shapes import Array
from gpureport.records import replace

_COMPARISONS: dict[type, Callable[[Any, Any], Truth]] = {
    **{ast.Eq: f.equal, ast.NotEq: lambda a, b: f.negated(f.equal(a, b))},
    **{ast.Lt: f.less, ast.LtE: f.at_most, ast.Gt: lambda a, b: f.less(b, a), ast.GtE: lambda a, b: f.at_most(b, a)},
    ast.In: lambda a, options: f.any_of(*(f.equal(a, each) for each in options)),
    ast.NotIn: lambda a, options: f.all_of(*(f.negated(f.equal(a, each)) for each in options)),
}
_GIVING_INDEXES = {"arange", "minimum", "maximum", "min", "max", "clip", "cdiv", "len", "abs", "int", "i32", "u32"}
_GIVING_INDEXES |= {"argsort", "argmax", "argmin", "ravel", "reshape"}


class _Ratio(Struct, frozen=True):
    dividend: Number
    divisor: Number


def whole(x: Any) -> Any:
    """As an integer, or a list of them."""
    if isinstance(x, list | tuple):
        return list(map(whole, x))
    if f.is_truth(x):
        return f.choice(x, 1, 0)
    if isinstance(x, _Ratio):  # with a remainder the config has no meaning
        return _floor(x.dividend, x.divisor)[0]
    if isinstance(x, int | Formula) or (isinstance(x, float) and x.is_integer()):
        return x if isinstance(x, Formula) else int(x)
    raise NotModelledError("a number that is not whole")


def _exactly(x: Any) -> Any:
    if isinstance(x, _Ratio):
        raise NotModelledError("a fraction")
    return list(map(_exactly, x)) if isinstance(x, list | tuple) else whole(x)


def _floor(x: Any, divisor: Any) -> tuple[Number, Number]:
    if f.bounds(divisor)[0] < 0:
        raise NotModelledError("a negative divisor")
    return f.divided(x, divisor)


def _truth(x: Any) -> Truth:
    return x if f.is_truth(x) else f.negated(f.equal(_exactly(x), 0))


class Sizes(Scope):
    """`sample` is the check at one shape, and `free` has a formula in place of some of its variables."""

    def __init__(self, sample: Scope, free: Mapping[str, Number], derived: Mapping[str, Any]) -> None:
        super().__init__(sample.check, sample.variables)
        self.sample, self._free = sample, dict(free)
        self.conditions: list[Truth] = []
        self._derived = {name: each for name, each in derived.items() if isinstance(each, Expression)}

    def varies(self, names: Iterable[str]) -> bool:
        """Whether a free size has a say in any of these variables or buffers."""
        seen, waiting = set[str](), list(names) if self._free else []
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            own = [spec for key, spec in self.specs.items() if model.buffer_of(key) == name]
            if name in self._free or (not own and name not in self.variables and name in self.sample):
                return True  # the second is an output, whose shape only the reference tells
            sources = [self._derived.get(name), own, self.check.layouts if own else None]
            waiting += [other for each in model.found_in(sources, Expression) for other in each.names]
        return False

    def pin(self, expression: Expression) -> None:
        """Narrows the proof to the sizes at which it has the sample's value."""
        try:
            value = self.value(expression)
            if any(isinstance(each, Formula | _Ratio | Array) for each in _flat(value)):
                ours, theirs = _exactly([value]), whole([self.sample.value(expression)])
                self.conditions += map(f.equal, _flat(ours), _flat(theirs))
        except NotModelledError:
            self.pin_all()

    def pin_all(self) -> None:
        self.conditions += [f.equal(each, int(self.variables[name])) for name, each in self._free.items()]

    def word(self, word: model.Word) -> str:
        if expression := self._derived.get(word.text):
            self.pin(expression)
        return super().word(word)

    def value(self, expression: Expression) -> Any:
        return _Interpreter(self, expression, {}).value(expression.tree)

    def integers(self, expression: Expression, least: float = 0) -> list[Any]:
        """Below `least` the config has no meaning."""
        numbers = whole(result if isinstance(result := self.value(expression), list | tuple) else [result])
        return [f.greatest(each, int(least)) if least > -math.inf else each for each in numbers]

    def holds(self, expression: Expression) -> Truth:
        return _truth(self.value(expression))

    def shape_of_result(self, expression: Expression, arrays: Mapping[str, Array]) -> tuple[Number, ...]:
        return shapes.shape_of(_Interpreter(self, expression, arrays).value(expression.tree))

    def named(self, name: str) -> Any:
        if name in self._free:
            return self._free[name]
        return self.value(self._derived[name]) if name in self._derived else self[name]


def _may_be_mask(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return called(node)[0] not in _GIVING_INDEXES
    return isinstance(node, ast.Compare | ast.Not) or isinstance(getattr(node, "value", None), bool)


def _flat(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
    return [value] if items is None else [each for item in items for each in _flat(item)]


class _Interpreter(Struct, frozen=True):
    sizes: Sizes
    expression: Expression
    arrays: Mapping[str, Array]

    def value(self, node: ast.expr) -> Any:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        is_bare = isinstance(node, ast.Slice | ast.Tuple) or names & {*self.sizes.specs, *self.arrays}
        if not (is_bare and self.arrays) and not isinstance(node, ast.Slice) and not self.sizes.varies(names):
            if not (isinstance(node, ast.Name) and node.id in self.sizes.specs):
                return self._at_sample(node)
            return self.sizes.sample[node.id]
        match node:
            case ast.Name(id=name):
                return self.arrays[name] if name in self.arrays else self.sizes.named(name)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return (list if isinstance(node, ast.List) else tuple)(self._items(items))
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*(part and _exactly(self.value(part)) for part in (lower, upper, step)))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                condition, is_taken = _truth(self.value(test)), bool(self._at_sample(test))
                self.sizes.conditions.append(condition if is_taken else f.negated(condition))
                return self.value(body if is_taken else otherwise)
            case ast.BoolOp(op=logic, values=operands):
                return (f.any_of if isinstance(logic, ast.Or) else f.all_of)(*map(_truth, self._items(operands)))
            case ast.UnaryOp(op=unary, operand=operand):
                if isinstance(value := self.value(operand), Array):
                    return value
                if isinstance(unary, ast.Not):
                    return f.negated(_truth(value))
                return self._binary(ast.Sub(), 0, value) if isinstance(unary, ast.USub) else shapes.NUMBER
            case ast.BinOp(left=left, op=binary, right=right):
                return self._binary(binary, self.value(left), self.value(right))
            case ast.Compare(left=left, ops=tests, comparators=others):
                sides = self._items([left, *others])
                if any(shapes.is_array(each) for each in sides):
                    return shapes.broadcast(*sides)
                sides = _exactly(sides)
                return f.all_of(
                    *(_COMPARISONS[type(t)](a, b) for t, a, b in zip(tests, sides, sides[1:], strict=False))
                )
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript(value=owner, slice=key):
                if any(map(_may_be_mask, ast.walk(key))):
                    raise NotModelledError("a mask as an index")
                indexed, at = self.value(owner), self.value(key)
                return indexed[at] if isinstance(indexed, list | tuple | dict) else shapes.indexed(indexed, at)
            case ast.Call():
                return self._call(node)
        raise NotModelledError("an expression")

    def _at_sample(self, node: ast.expr) -> Any:
        return self.sizes.sample.value(replace(self.expression, text="", tree=node))

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += self.value(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
        return items

    def _binary(self, binary: ast.operator, a: Any, b: Any) -> Any:
        if isinstance(binary, ast.MatMult):
            return shapes.result("matmul", [a, b], {})
        if isinstance(a, tuple) and isinstance(b, tuple) and isinstance(binary, ast.Add):
            return a + b
        if isinstance(a, _Ratio) and isinstance(binary, ast.Div) and isinstance(b, int | Formula):
            return _Ratio(a.dividend, a.divisor * b)
        if any(shapes.is_array(x) or isinstance(x, _Ratio) or (isinstance(x, float) and x % 1 != 0) for x in (a, b)):
            return shapes.broadcast(a, b)
        match binary, whole(a), whole(b):
            case ast.Add(), a, b:
                return a + b
            case ast.Sub(), a, b:
                return a - b
            case ast.Mult(), a, b:
                return a * b
            case ast.Div(), a, b:
                return _Ratio(a, b)
            case ast.FloorDiv() | ast.Mod(), a, b:
                return _floor(a, b)[isinstance(binary, ast.Mod)]
            case ast.LShift() | ast.RShift(), a, int(count):
                return a * 2**count if isinstance(binary, ast.LShift) else _floor(a, 2**count)[0]
            case ast.Pow(), a, int(count) if 0 <= count <= 4:
                return math.prod([a] * count)
        return shapes.NUMBER

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, dict):
            return owner[name]
        if name in ("shape", "size", "ndim"):
            return {"shape": owner.shape, "size": math.prod(owner.shape), "ndim": len(owner.shape)}[name]
        if name == "T":
            return shapes.result("transpose", [owner], {})
        return shapes.result("swapaxes", [owner, -1, -2], {})

    def _call(self, node: ast.Call) -> Any:
        name, nodes = called(node)
        reader = replace(self, arrays={}) if name in VIEW_QUERIES else self
        args, options = reader._items(nodes), {str(each.arg): reader.value(each.value) for each in node.keywords}
        match name, args:
            case "strides" | "offset" | "view", [View() as view] if not options.get("vec4"):
                if name == "view":
                    return views.four_axes(view, **options)
                return list(view.strides) if name == "strides" else view.offset
            case "len" | "shape" | "size" | "ndim", [View() | Array() as owner]:
                return owner.shape[0] if name == "len" else self._attribute(owner, name)
            case "cdiv", [_Ratio(dividend=dividend, divisor=divisor), int(by)] if by > 0:
                return _floor(dividend + divisor * by - 1, divisor * by)[0]
            case "int", [_Ratio(dividend=dividend, divisor=divisor)] if f.bounds(dividend)[0] >= 0:
                return _floor(dividend, divisor)[0]
            case "ceil" | "floor", [_Ratio(dividend=dividend, divisor=divisor)]:
                return _floor(dividend + (divisor - 1 if name == "ceil" else 0), divisor)[0]
        if not options and args and all(isinstance(each, int | Formula) for each in args):
            match name, whole(args):
                case "cdiv", [a, b]:
                    return _floor(a + b - 1, b)[0]
                case "min" | "minimum" | "max" | "maximum", numbers:
                    return reduce(f.least if name.startswith("min") else f.greatest, numbers)
                case "ceil" | "floor" | "round" | "int", [number]:
                    return number
        return shapes.result(name, args, options)
