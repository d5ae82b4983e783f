"""Reads from an expression which inputs reach a maximum, a minimum or a sort with their size intact."""

import ast
import math
from collections.abc import Callable, Collection, Iterator

from msgspec import Struct

from gpureport.config.expressions.syntax import Expression, called, dotted_name, has_infinity
from gpureport.numerics.bounds.moves import FILLS, JOINS, MOVES

_MAXIMA = "max amax argmax softmax log_softmax logsumexp maximum.reduce maximum.accumulate".split()  # noqa: SIM905
_MINIMA = "min amin argmin minimum.reduce minimum.accumulate".split()  # noqa: SIM905
# The signs of the values that each function passes over.
_IGNORED_SIGNS = {
    **dict.fromkeys((*_MAXIMA, "maximum", "logaddexp"), (-1,)),
    **dict.fromkeys((*_MINIMA, "minimum"), (1,)),
    **dict.fromkeys(("sort", "argsort"), (-1, 1)),
}
_PAIRWISE = ("maximum", "minimum", "logaddexp")
_KEEP_SIZE = {*MOVES, *FILLS, "array", "take", "take_along_axis", "f32", "sort", "max", "amax", "min", "amin"}
_Term = tuple[str, float]  # an input, and its factor


class Feed(Struct, frozen=True):
    input: str
    sign: int  # of the input's values that are passed over
    gain: float  # the most that the operand is beside its inputs, if all of them are as large


def feeds(
    expression: Expression, inputs: Collection[str], number: Callable[[ast.expr], float | None]
) -> Iterator[Feed]:
    """`number` gives the value of a part that the shape alone decides."""
    return _Reader(inputs, number).feeds(expression.tree)


class _Reader(Struct, frozen=True):
    inputs: Collection[str]
    number: Callable[[ast.expr], float | None]

    def feeds(self, node: ast.AST) -> Iterator[Feed]:
        if isinstance(node, ast.IfExp):
            yield from self.feeds(self._branch(node))
            return
        if isinstance(node, ast.Call):
            name, arguments = called(node)
            operands = arguments[: 2 if name in _PAIRWISE else 1] if name in _IGNORED_SIGNS else []
            # Against a constant, as in ReLU, there is no seed to get wrong.
            if all(self.number(operand) is None for operand in operands):
                for terms in map(self._terms, operands):
                    gain = sum(abs(factor) for _, factor in terms)
                    for source, factor in terms:
                        for sign in _IGNORED_SIGNS[name]:
                            yield Feed(source, sign if factor > 0 else -sign, gain)
        for child in ast.iter_child_nodes(node):
            yield from self.feeds(child)

    def _branch(self, node: ast.IfExp) -> ast.expr:
        return node.body if self.number(node.test) else node.orelse

    def _terms(self, node: ast.expr) -> list[_Term]:
        """The inputs that are only moved, added and scaled by constants here. A product of two arrays has none.

        Nor has a part with a mask of its own: a kernel may write -1e9 for that, which a lower input would outweigh.
        """
        if (name := dotted_name(node)) in self.inputs:
            return [(str(name), 1.0)]
        match node:
            case ast.Attribute(value=inner, attr="T" | "mT") | ast.Subscript(value=inner) | ast.Starred(value=inner):
                return self._terms(inner)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=inner):
                return self._scaled(inner, -1.0 if isinstance(sign, ast.USub) else 1.0)
            case ast.IfExp():
                return self._terms(self._branch(node))
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right) if not has_infinity(node):
                return self._terms(left) + self._scaled(right, -1.0 if isinstance(op, ast.Sub) else 1.0)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return self._scaled(left, self.number(right)) + self._scaled(right, self.number(left))
            case ast.BinOp(left=left, op=ast.Div(), right=right) if divisor := self.number(right):
                return self._scaled(left, 1 / divisor)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [term for item in items for term in self._terms(item)]
            case ast.Call():
                return self._terms_of_call(node)
        return []

    def _terms_of_call(self, node: ast.Call) -> list[_Term]:
        name, arguments = called(node)
        if name == "where" and not has_infinity(node):
            passed = arguments[1:]
        elif name == "astype":
            passed = arguments[:1] if dotted_name(arguments[-1]) == "f32" else []
        else:
            passed = arguments[:2] if name in _PAIRWISE else arguments[:1] if name in (*_KEEP_SIZE, *JOINS) else []
        return [term for argument in passed for term in self._terms(argument)]

    def _scaled(self, node: ast.expr, factor: float | None) -> list[_Term]:
        if not factor or not math.isfinite(factor):
            return []
        return [(source, inner * factor) for source, inner in self._terms(node)]
