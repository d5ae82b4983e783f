"""Measures a shader for WGSL's own limits, the spec's "Quantifiable shader complexity limits"."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.semantics.tree import Declare, Variable, statements_in
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes

_VARIABLE_BYTES = 8192
_TYPE_NESTING = 15
_BRACE_NESTING = 127
_MEMBERS = 1023
_PARAMETERS = 255
_CASE_VALUES = 1023
_CONSTRUCTOR_ELEMENTS = 2047


class Measure(Struct, frozen=True):
    amount: int
    limit: int
    what: str
    spans: Sequence[Span]


def kernel_excesses(kernel: Kernel) -> list[Measure]:
    """Only the variables that an entry point reaches take up room."""
    private = [variable for variable in kernel.variables if variable.space == "private"]
    measures = [_total(private, "private variables")]
    for function in kernel.functions:
        declared = (each.target for each in statements_in(function.body) if isinstance(each, Declare))
        variables = [each for each in declared if isinstance(each, Variable)]
        measures.append(_total(variables, f"variables in '{function.name}'"))
    return [each for each in measures if each.amount > each.limit]


def module_excesses(program: Program) -> list[Measure]:
    """A compiler meets these as it reads the module, so they count wherever they stand."""
    depth, span = program.deepest_type
    measures = [Measure(depth, _TYPE_NESTING, "levels of nesting in a type", [span]), *_counts(program.module)]
    return [each for each in measures if each.amount > each.limit]


def _total(variables: list[Variable], what: str) -> Measure:
    largest_first = sorted(variables, key=lambda variable: -variable.type.size)
    return Measure(sum(each.type.size for each in variables), _VARIABLE_BYTES, f"bytes of {what}", largest_first)


def _counts(module: nodes.Module) -> Iterator[Measure]:
    for node in nodes.nodes_in(module):
        match node:
            case nodes.StructSyntax():
                yield Measure(len(node.members), _MEMBERS, f"members in '{node.name.text}'", [node])
            case nodes.FunctionSyntax():
                yield Measure(len(node.parameters), _PARAMETERS, f"parameters for '{node.name.text}'", [node])
                depth, at = node.deepest_brace
                yield Measure(depth, _BRACE_NESTING, f"levels of braces in '{node.name.text}'", [Span(at, at + 1)])
            case nodes.SwitchSyntax():
                count = sum(len(values) for values, _ in node.clauses)
                yield Measure(count, _CASE_VALUES, "case values in a switch", [node])
            # A function or a struct that takes so many is over a limit of its own.
            case nodes.CallSyntax() if len(node.arguments) > _CONSTRUCTOR_ELEMENTS:
                yield Measure(len(node.arguments), _CONSTRUCTOR_ELEMENTS, "elements in an array constructor", [node])
