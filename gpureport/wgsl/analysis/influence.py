"""Which variables a value may influence, by data or by control. It errs towards too many."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from gpureport.wgsl.analysis.references import Holder, route_to
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.semantics.builtins import MEASURES, WGPU_ATOMICS
from gpureport.wgsl.types import HandleType, MemoryView, StructType

_MEASURES = ("arrayLength", "bufferLength", *MEASURES)
_Node = TypeVar("_Node", bound=Hashable)


class Where(Struct, frozen=True):
    """Which of its elements are written, as opposed to what they then hold."""

    holder: Holder


class _Result(Struct, frozen=True):
    function: tree.Function


class Influence:
    """A graph of terms, variables, statements and functions. The last two stand for whether they are reached."""

    def __init__(self, functions: Sequence[tree.Function]) -> None:
        self._functions = functions
        self._edges: dict[Hashable, list[Hashable]] = defaultdict(list)
        for function in functions:
            loops: dict[tree.Statement, tree.Loop | None] = dict.fromkeys(function.body)
            self._edges[function] += function.body
            for statement in tree.statements_in(function.body):
                inner = [each for block in tree.blocks_of(statement) for each in block]
                loops |= dict.fromkeys(inner, statement if isinstance(statement, tree.Loop) else loops[statement])
                self._edges[statement] += inner
                self._add_statement(statement, function, loops[statement])

    def of(self, sources: Iterable[Hashable], ends: Iterable[Hashable] = ()) -> set[Hashable]:
        """It goes as far as the `ends`, and not through them."""
        return reachable(sources, {**self._edges, **dict.fromkeys(ends, ())} if ends else self._edges)

    def has_effect(self, parameter: tree.Named, position: int) -> bool:
        """Of a parameter, or of its member at this position: on the module's memory, or on which statements run."""
        terms = [term for function in self._functions for term in tree.terms_in(function.body)]
        sources: list[Hashable] = [parameter]
        if isinstance(parameter.type, StructType):
            fields = (term for term in terms if isinstance(term, tree.Field) and term.position == position)
            sources = [each for each in fields if tree.stored_type(each.operands[0]) == parameter.type]
        reached = self.of(sources)
        return (
            any(isinstance(each, tree.Statement | Where) for each in reached)
            or any(isinstance(each, tree.Variable) and each.space != "function" for each in reached)
            or any(
                not reached.isdisjoint(term.operands[1:]) for term in terms if isinstance(term, tree.Index | tree.Tile)
            )
        )

    def _add_statement(self, statement: tree.Statement, function: tree.Function, loop: tree.Loop | None) -> None:
        edges = self._edges
        match statement:
            case tree.Declare(value=tree.Term() as value):
                self._pass(value, statement.target)
            case tree.Assign():
                self._write(statement.target, statement, statement.value)
            case tree.Jump(keyword="break" | "continue"):
                edges[statement].append(loop)
            case tree.Jump():
                edges[statement] += [function, _Result(function)]
                if statement.value:
                    edges[statement.value].append(_Result(function))
            case tree.If() | tree.Switch() | tree.Loop():
                for condition in tree.terms_of(statement):
                    edges[condition].append(statement)
        for term in tree.terms_within(*tree.terms_of(statement)):
            self._add_term(term, statement)

    def _add_term(self, term: tree.Term, statement: tree.Statement) -> None:
        edges = self._edges
        if isinstance(term, tree.Operation) and term.name in _MEASURES:
            return
        for operand in term.operands:
            edges[operand].append(term)
        if isinstance(term, tree.Use):
            edges[term.target].append(term)
        elif isinstance(term, tree.Call):
            edges[statement].append(term.function)
            edges[_Result(term.function)].append(term)
            for parameter, argument in zip(term.function.parameters, term.operands, strict=True):
                self._pass(argument, parameter)
        elif isinstance(term, tree.Operation) and term.name.startswith("atomic") and term.operands[1:]:
            self._write(term.operands[0], statement, *term.operands[1:])
        elif isinstance(term, tree.Operation) and term.name in ("textureStore", *WGPU_ATOMICS):
            self._write(term.operands[0], statement, *term.operands[1:])
            if isinstance(texture := term.operands[0], tree.Use):
                for coordinate in term.operands[1:-1]:
                    edges[coordinate].append(Where(texture.target))
        elif isinstance(term, tree.Operation) and term.name == matrices.STORE:
            self._write(term.operands[0], statement, term)
        elif isinstance(term, tree.Operation) and term.name.startswith(("subgroup", "quad")):
            edges[statement].append(term)  # its result depends on which lanes get there

    def _pass(self, value: tree.Term, target: Holder) -> None:
        self._edges[value].append(target)
        is_pointer = isinstance(value.type, MemoryView | HandleType)
        if is_pointer and isinstance(target, tree.Named) and (holder := self._placed(value, target)):
            self._edges[target].append(holder)
            self._edges[Where(target)].append(Where(holder))

    def _write(self, reference: tree.Term, *causes: Hashable) -> None:
        if holder := self._placed(reference):
            for cause in (*causes, Where(holder)):
                self._edges[cause].append(holder)

    def _placed(self, reference: tree.Term, pointer: tree.Named | None = None) -> Holder | None:
        """What the reference leads into. Its indexes decide where that is written, or where `pointer` is."""
        route = route_to(reference)
        if holder := route.holder:
            for index in route.indexes:
                self._edges[index].append(Where(pointer or holder))
        return holder


def reachable(starts: Iterable[_Node], edges: Mapping[_Node, Iterable[_Node]]) -> set[_Node]:
    """The starts, and all that the edges lead to from them."""
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached
