"""Evaluates an expression on numbers, arrays, views, or arrays with error bounds."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.config.expressions.syntax import CONSTANTS, NAMESPACES, VIEW_QUERIES, Expression, called, function_name
from gpureport.errors import did_you_mean
from gpureport.numerics import views
from gpureport.numerics.bounds import moves
from gpureport.numerics.bounds.bounded import Arithmetic, plain
from gpureport.numerics.bounds.deferred import Deferred, call_in_blocks, forced
from gpureport.numerics.bounds.rules import call_bounded, settled
from gpureport.numerics.dtypes import NUMPY_VALUES, OPERATORS, operate
from gpureport.numerics.library import FUNCTIONS, TEXTURE_READERS, TYPE_NAMES
from gpureport.numerics.views import View
from gpureport.records import replace

_MAX_ELEMENTS_WITH_DATA = 1 << 28
_MAX_ELEMENTS_WITHOUT = 1 << 20

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide"},
    **{ast.Mod: "mod", ast.Pow: "power", ast.MatMult: "matmul", ast.LShift: "left_shift", ast.RShift: "right_shift"},
    **{ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"},
    **{ast.USub: "negative", ast.Invert: "invert", ast.Not: "logical_not", ast.UAdd: "array"},
    **{ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal"},
    **{ast.Gt: "greater", ast.GtE: "greater_equal"},
}
# Python's own operators are many times faster than NumPy's on the numbers that most of a config is made of.
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "negative": operator.neg,
    "logical_not": operator.not_,
    "maximum": max,
    "minimum": min,
    "cdiv": FUNCTIONS["cdiv"],
}
_EXACT, _EXACT_OR_FLOAT = frozenset([int, bool, str]), frozenset([int, bool, str, float])
_VIEW_MOVES = ("broadcast_to", "expand_dims", "flip", "moveaxis", "permute", "squeeze", "swapaxes", "transpose")
_VIEW_QUERIES: dict[str, Callable[..., Any]] = {
    "view": views.four_axes,
    "strides": lambda view, vec4=False: list((views.in_vec4(view) if vec4 else view).strides),
    "offset": lambda view, vec4=False: (views.in_vec4(view) if vec4 else view).offset,
    "is_contiguous": views.is_contiguous,
    "ordering": views.ordering,
}


@np.errstate(all="ignore")
def evaluate(
    expression: Expression,
    scope: Mapping[str, Any],
    data: Mapping[str, Any] | None = None,
    arithmetic: Arithmetic | None = None,
) -> Any:
    """`scope` has the shape's variables and each buffer's view. `data` has the buffers' contents, where known."""
    try:
        result = _Interpreter(scope, data, arithmetic).operand(expression.tree)
        # The last bound has no need of more digits, and a large one is much of a case's memory.
        return forced(result, np.float32 if arithmetic and arithmetic.precision.dtype.itemsize <= 4 else np.float64)
    except MemoryError:
        raise expression.error("it needs more memory than this machine has") from None
    except (ArithmeticError, AttributeError, LookupError, NotImplementedError, TypeError, ValueError) as error:
        raise expression.error(str(error).strip().partition("\n")[0] or type(error).__name__) from None


class _Interpreter(Struct, frozen=True):
    scope: Mapping[str, Any]
    data: Mapping[str, Any] | None
    arithmetic: Arithmetic | None

    def value(self, node: ast.expr) -> Any:
        return forced(self.operand(node))

    def operand(self, node: ast.expr) -> Any:
        """A large one may be deferred."""
        match node:
            case ast.Name(id=name):
                return self._name(name)
            case ast.Constant(value=constant):
                return constant
            case ast.BinOp(left=left, op=binary, right=right):
                return self._call(_OPERATORS[type(binary)], [self.operand(left), self.operand(right)], {})
            case ast.Call():
                return self._call_node(node)
            case ast.List(elts=items):
                return self._items(items)
            case ast.UnaryOp(op=unary, operand=operand):
                return self._call(_OPERATORS[type(unary)], [self.operand(operand)], {})
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp(op=logic, values=operands):
                settles = isinstance(logic, ast.Or)
                return settles if any(self._truth(operand) == settles for operand in operands) else not settles
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self.operand(body if self._truth(test) else otherwise)
            case ast.Tuple(elts=items):
                return tuple(self._items(items))
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*(part and plain(self.value(part)) for part in (lower, upper, step)))
            case ast.Attribute(value=ast.Name(id=namespace), attr=name) if namespace in NAMESPACES:
                return CONSTANTS[name]
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self.operand(owner), name)
            case ast.Subscript(value=owner, slice=key):
                return self._index(self.value(owner), self.value(key))
        raise ValueError("`*` unpacks only inside a list or a call")

    def _name(self, name: str) -> Any:
        for table in (self.data or {}, self.scope, CONSTANTS):
            if name in table:
                return table[name]
        raise ValueError(f"unknown name '{name}'{did_you_mean(name, self.scope)}")

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        return list(map(forced, self._operands(nodes)))

    def _operands(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items.extend(self.value(node.value) if type(node) is ast.Starred else [self.operand(node)])
        return items

    def _truth(self, node: ast.expr) -> bool:
        condition = plain(self.value(node))
        if np.ndim(condition):
            raise ValueError("`if`, `and` and `or` take one number; on arrays use `where`, `&` and `|`")
        return bool(condition)

    def _compare(self, node: ast.Compare) -> Any:
        operands, results = self._operands([node.left, *node.comparators]), []
        for op, left, right in zip(node.ops, operands, operands[1:], strict=False):
            if isinstance(op, ast.In | ast.NotIn):
                results.append((plain(forced(left)) in plain(forced(right))) == isinstance(op, ast.In))
            elif all(isinstance(operand, list | tuple) for operand in (left, right)):
                results.append(_ON_NUMBERS[_OPERATORS[type(op)]](list(plain(left)), list(plain(right))))
            else:
                results.append(self._call(_OPERATORS[type(op)], [left, right], {}))
        return reduce(lambda a, b: self._call("bitwise_and", [a, b], {}), results)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, dict):
            if name in owner:
                return owner[name]
            raise ValueError(f"there is no field '{name}'{did_you_mean(name, owner)}")
        if name in ("T", "mT"):
            return self._call("transpose", [owner], {}) if name == "T" else self._call("swapaxes", [owner, -1, -2], {})
        if name in ("shape", "size", "ndim"):
            return self._call(name, [owner], {})
        raise ValueError(f"there is no attribute '{name}'{did_you_mean(name, ['T', 'mT', 'shape', 'size', 'ndim'])}")

    def _index(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, dict):
            if isinstance(key, str):
                return self._attribute(owner, key)
            return {name: self._index(forced(field), key) for name, field in owner.items()}
        if isinstance(owner, View):
            return owner.index(key)
        if isinstance(owner, list | tuple) and isinstance(plain(key), int | slice):
            return owner[plain(key)]
        return settled(moves.index(self.arithmetic, owner, key)) if self.arithmetic else np.asarray(owner)[key]

    def _call_node(self, node: ast.Call) -> Any:
        name, arguments = called(node)
        is_method = function_name(node.func) is None
        if is_method and name == "view":
            raise ValueError("write `view(x)` for a layout; to reinterpret, use `bits`, `from_bits` or a `dtype`")
        reader = replace(self, data=None, arithmetic=None) if name in VIEW_QUERIES else self
        args = reader._operands(arguments)
        kwargs = {str(keyword.arg): reader.value(keyword.value) for keyword in node.keywords}
        if is_method and name in ("reshape", "transpose") and len(args) > 2:
            args = [args[0], list(map(forced, args[1:]))]
        if name in ("max", "min"):
            if is_method or len(args) < 2:
                return self._call(f"a{name}", args, kwargs)
            return self._extreme(name, list(map(forced, args)))
        return self._call("astype", [*args, name], {}) if name in TYPE_NAMES else self._call(name, args, kwargs)

    def _extreme(self, name: str, numbers: list[Any]) -> Any:
        if any(np.ndim(number) for number in plain(numbers)):
            raise ValueError(
                f"`{name}` of an array and something else is ambiguous: "
                f"write `{name}imum(a, b)` to compare elements, or `{name}(a, axis=...)` to reduce"
            )
        return reduce(lambda a, b: self._call(f"{name}imum", [a, b], {}), numbers)

    def _call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not kwargs and (_EXACT if self.arithmetic else _EXACT_OR_FLOAT).issuperset(map(type, args)):
            if name in _ON_NUMBERS:
                return _ON_NUMBERS[name](*args)
            if name in OPERATORS and not any(type(arg) is str for arg in args):
                number = operate(name, *args)
                if not (self.arithmetic and isinstance(number, float)):
                    return number
        if args and isinstance(args[0], View):
            return _call_on_view(name, args[0], args[1:], kwargs)
        if name in VIEW_QUERIES:
            raise ValueError(f"`{name}` takes a buffer, or a view of one such as `x.T`")
        if name in TEXTURE_READERS and args and isinstance(args[0], dict):  # its mip levels
            _refuse_non_numbers(name, [*args[0].values(), *args[1:]])
            levels = {level: forced(texels) for level, texels in args[0].items()}
            return self._call_at_once(name, [levels, *map(forced, args[1:])], kwargs)
        _refuse_non_numbers(name, args)
        if self.arithmetic:
            if name in ("shape", "size", "ndim") and isinstance(args[0], Deferred):
                return FUNCTIONS[name](np.broadcast_to(0, args[0].shape), *args[1:], **kwargs)
            if (in_blocks := call_in_blocks(self.arithmetic, self._call_at_once, name, args, kwargs)) is not None:
                _refuse_elements(name, math.prod(getattr(in_blocks, "shape", ())), _MAX_ELEMENTS_WITH_DATA)
                return in_blocks
        return self._call_at_once(name, list(map(forced, args)), kwargs)

    def _call_at_once(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name == "add" and all(isinstance(arg, tuple) for arg in args):
            return args[0] + args[1]
        _refuse_growth(name, args, kwargs, _MAX_ELEMENTS_WITHOUT if self.data is None else _MAX_ELEMENTS_WITH_DATA)
        result = (
            call_bounded(self.arithmetic, name, args, kwargs) if self.arithmetic else FUNCTIONS[name](*args, **kwargs)
        )
        is_number = isinstance(result, NUMPY_VALUES) and result.ndim == 0
        return result.item() if is_number and result.dtype.itemsize != 4 else result


def _refuse_non_numbers(name: str, args: list[Any] | tuple[Any, ...]) -> None:
    for arg in args:
        if isinstance(arg, View):
            raise ValueError("only a buffer's shape and layout are known here, not its values")
        if isinstance(arg, dict):
            raise ValueError(f"name one field of the struct: {', '.join(arg)}")
        if isinstance(arg, str) and name in OPERATORS:
            raise ValueError(f"'{arg}' is text, not a number")
        if isinstance(arg, list | tuple):
            _refuse_non_numbers(name, arg)


def _call_on_view(name: str, view: View, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name in _VIEW_QUERIES:
        return _VIEW_QUERIES[name](view, *args, **kwargs)
    if name in ("shape", "size", "ndim", "len"):
        return view.shape[0] if name == "len" else getattr(view, name)
    if name in ("reshape", "ravel"):
        return view.reshape(args[0] if args else -1)
    if name not in _VIEW_MOVES:
        _refuse_non_numbers(name, [view])
    if name == "transpose" and args:
        views.permutation(args[0], view.ndim)
    return view.derive(lambda array: FUNCTIONS[name](array, *args, **kwargs))


def _refuse_growth(name: str, args: list[Any], kwargs: dict[str, Any], max_elements: int) -> None:
    """Works out how large a result will be, so that a runaway call is refused before it takes the memory."""
    if name not in _SIZES:
        return
    try:
        elements = _SIZES[name](*map(plain, args), **{key: plain(option) for key, option in kwargs.items()})
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
        return  # wrong arguments get a better message from the function itself
    _refuse_elements(name, elements, max_elements)


def _refuse_elements(name: str, elements: float, max_elements: int) -> None:
    if elements > max_elements:
        raise ValueError(f"`{name}` would make {elements:.3g} elements, over the limit of {max_elements:,}")


def _count(shape: Any) -> float:
    return math.prod(float(size) for size in np.ravel(shape))


def _arange(start: Any, stop: Any = None, step: Any = 1, **_: Any) -> float:
    return float(start if stop is None else (stop - start) / step)


def _padded(array: Any, pad_width: Any, *_: Any, **__: Any) -> float:
    return _count(np.shape(array) + np.broadcast_to(pad_width, (np.ndim(array), 2)).sum(axis=1, dtype=float))


def _contracted(a: Any, b: Any, *_: Any, **__: Any) -> float:
    return float(np.size(a) * np.size(b) / max(1, np.shape(a)[-1]) ** 2) if np.ndim(a) < 3 or np.ndim(b) < 3 else 0


def _broadcast(*operands: Any, **_: Any) -> float:
    shapes = [operand.shape for operand in operands if getattr(operand, "ndim", 0) > 1 or np.size(operand) > 1]
    return _count(np.broadcast_shapes(*shapes)) if len(set(shapes)) > 1 else 0


_SIZES: dict[str, Callable[..., float]] = {
    **{name: _broadcast for name, f in FUNCTIONS.items() if isinstance(f, np.ufunc) and f.nin == 2},
    **dict.fromkeys([*OPERATORS, "where", "clip", "cdiv"], _broadcast),
    **dict.fromkeys(["zeros", "ones", "full", "indices"], lambda shape, *_, **__: _count(shape)),
    **dict.fromkeys(["broadcast_to", "repeat_to"], lambda array, shape: _count(shape)),
    **dict.fromkeys(["zeros_like", "ones_like", "full_like"], lambda *_, shape=0, **__: _count(shape)),
    **dict.fromkeys(["eye", "identity", "tri"], lambda rows, columns=None, *_, **__: _count([rows, columns or rows])),
    **dict.fromkeys(
        ["kron", "meshgrid", "outer", "add.outer", "multiply.outer", "subtract.outer"],
        lambda *arrays, **_: _count([np.size(x) for x in arrays]),
    ),
    **dict.fromkeys(["dot", "inner", "matmul"], _contracted),
    **dict.fromkeys(TEXTURE_READERS, lambda texture, *coordinates, **_: _broadcast(*coordinates)),
    "arange": _arange,
    "centres": lambda *shape: _count(shape),
    "bincount": lambda keys, weights=None, minlength=0: float(max(np.max(keys, initial=0), minlength)),
    "diag": lambda array, k=0: _count([len(array) + abs(k)] * 2) if np.ndim(array) == 1 else 0,
    "diff": lambda array, n=1, **_: float(n),
    "histogram": lambda array, bins=10, *_, **__: float(bins),
    "linspace": lambda start, stop, num=50, *_, **__: float(num),
    "pad": _padded,
    "repeat": lambda array, repeats, *_, **__: float(np.size(array) * np.mean(repeats)),
    **dict.fromkeys(["array_split", "split"], lambda array, sections, *_, **__: float(sections)),
    "tile": lambda array, reps: float(np.size(array) * _count(reps)),
}
