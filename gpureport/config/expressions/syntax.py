"""Parses an expression and refuses what the language does not have."""

import ast
import math
import re
import warnings
from collections.abc import Collection
from functools import cache, lru_cache

from msgspec import Struct

from gpureport.errors import ConfigError, did_you_mean
from gpureport.numerics.dtypes import MAX_INTEGER_BITS
from gpureport.numerics.library import ALIASES, FUNCTIONS, TYPE_NAMES
from gpureport.places import Place

MAX_CHARACTERS = 20_000
MAX_DEPTH = 150

VIEW_QUERIES = ("view", "strides", "offset", "is_contiguous", "ordering")
FINITENESS_TESTS = ("isnan", "isinf", "isfinite")
CALLABLE = {*FUNCTIONS, *ALIASES, *TYPE_NAMES, *VIEW_QUERIES, "max", "min"}
CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "newaxis": None, "true": True, "false": False} | TYPE_NAMES

_ALLOWED = (
    *(ast.Attribute, ast.BinOp, ast.BoolOp, ast.Call, ast.Compare, ast.Constant, ast.IfExp, ast.List, ast.Name),
    *(ast.Slice, ast.Starred, ast.Subscript, ast.Tuple, ast.UnaryOp, ast.keyword, ast.Load),
    *(ast.operator, ast.boolop, ast.unaryop, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
# Python's keywords that WGSL allows as names. `in` is a name unless it follows an operand.
_KEYWORD_NAME = re.compile(
    r"\b(?:lambda|global|def|del|is|raise|except|assert|elif)\b|(?:^|(?<=[-+*/%@&|^~<>=(\[,:]))\s*in\b|(?<=\.)in\b"
)
_KEYWORD_SUFFIX = "__keyword"
NAMESPACES = ("np", "numpy")


class Expression(Struct, frozen=True):
    text: str
    tree: ast.expr
    names: frozenset[str]  # the variables that it reads, with any constants
    location: Place

    def error(self, cause: str) -> ConfigError:
        shown = self.text if len(self.text) <= 120 else self.text[:117] + "..."
        return ConfigError(f"in `{shown}`: {cause}", self.location)

    def calls(self, *functions: str) -> list[ast.Call]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call) and called(node)[0] in functions]

    def require_names(self, known: Collection[str]) -> None:
        for name in sorted(self.names):
            if name not in known and name not in CONSTANTS:
                raise self.error(f"unknown name '{name}'{did_you_mean(name, known)}")


def parse_expression(text: str, location: Place) -> Expression:
    text = " ".join(text.split())
    try:
        return Expression(text, *_parse(text), location)
    except ValueError as error:
        raise Expression(text, ast.Constant(None), frozenset(), location).error(str(error)) from None


def function_name(node: ast.expr) -> str | None:
    """The library's name for what is being called, or None where it is a method of a value."""
    if (dotted := dotted_name(node)) is None:
        return None
    owner, _, rest = dotted.partition(".")
    if owner in NAMESPACES and rest:
        return rest
    return dotted if not rest or dotted in CALLABLE else None


@lru_cache(1024)
def called(node: ast.Call) -> tuple[str, list[ast.expr]]:
    """The library's own name for the function, and its arguments, of which a method's owner is the first."""
    name, arguments = function_name(node.func), node.args
    if name is None and isinstance(node.func, ast.Attribute):
        name, arguments = node.func.attr, [node.func.value, *arguments]
    return ALIASES.get(str(name), str(name)), arguments


def dotted_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return f"{owner}.{node.attr}" if (owner := dotted_name(node.value)) else None
    return node.id if isinstance(node, ast.Name) else None


def has_infinity(node: ast.AST) -> bool:
    return any(dotted_name(part) in ("inf", "np.inf", "numpy.inf") for part in ast.walk(node))


@cache
def _parse(text: str) -> tuple[ast.expr, frozenset[str]]:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the expression is over the limit of {MAX_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_KEYWORD_NAME.sub(rf"\g<0>{_KEYWORD_SUFFIX}", text), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"not a valid expression ({error.msg}){_syntax_hint(text)}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"the expression is nested deeper than the limit of {MAX_DEPTH}") from None
    names: set[str] = set()
    _check(tree, names, 0)
    return tree, frozenset(names)


def _syntax_hint(text: str) -> str:
    if re.search(r"&&|\|\||!(?!=)", text):
        return "; write `and`, `or` and `not`"
    return "; leave the type suffix off numbers" if re.search(r"\b[0-9.]+[uifh]\b", text) else ""


def _check(node: ast.AST, names: set[str], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"the expression is nested deeper than the limit of {MAX_DEPTH}")
    if not isinstance(node, _ALLOWED):
        raise ValueError(
            f"expressions have no {type(node).__name__} syntax; use a Python hook for more than they offer"
        )
    children = list(ast.iter_child_nodes(node))
    for field, content in ast.iter_fields(node):
        if isinstance(content, str):  # a name, a field or a string gets its keyword back
            setattr(node, field, content.replace(_KEYWORD_SUFFIX, ""))
    match node:
        case ast.Constant(value=value):
            if isinstance(value, complex | bytes) or (isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS):
                raise ValueError(f"numbers must be real and under 2**{MAX_INTEGER_BITS}")
        case ast.Name():
            names.add(node.id)
        case ast.Attribute(value=ast.Name(id=namespace), attr=name) if namespace in NAMESPACES:
            if name not in CONSTANTS:
                raise ValueError(f"unknown constant '{name}'{did_you_mean(name, CONSTANTS)}")
            children = []
        case ast.Call(func=callee):
            method = callee if isinstance(callee, ast.Attribute) and not function_name(callee) else None
            name = method.attr if method else function_name(callee) or ast.unparse(callee)
            if name not in CALLABLE:
                raise ValueError(f"unknown function '{name}'{did_you_mean(name, sorted(CALLABLE))}")
            if any(keyword.arg in (None, "out", "like") for keyword in node.keywords):
                raise ValueError("`out`, `like` and `**` are not arguments that expressions have")
            children = [*([method.value] if method else []), *node.args, *node.keywords]
    for child in children:
        _check(child, names, depth + 1)
