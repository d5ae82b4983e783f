"""A module under one set of overrides. Each declaration is typed when it is first asked for."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from gpureport.errors import ShaderError
from gpureport.wgsl.semantics.conversions import FoldingBudget, TypingError
from gpureport.wgsl.semantics.expressions import ExpressionTyper, Meaning, as_data, space_and_access
from gpureport.wgsl.semantics.statements import BodyTyper, check_assertion, initial_value
from gpureport.wgsl.semantics.tree import Constant, Function, Handle, Named, Variable
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax import nodes
from gpureport.wgsl.types import (
    VOID,
    ArrayType,
    DataType,
    HandleType,
    ScalarType,
    Type,
    holds_subgroup_matrix,
    struct_of,
)
from gpureport.wgsl.values import dtype_of

Overrides = Mapping[str, bool | int | float]
_NUMBER_ATTRIBUTES = ("workgroup_size", "subgroup_size", "id", "location", "blend_src")


class Program:
    def __init__(self, module: nodes.Module, overrides: Overrides) -> None:
        self.module = module
        self._overrides = overrides
        self._meanings: dict[str, Meaning | ShaderError] = {}
        self._scalars: set[ScalarType] = set()
        self._deepest_type = 0, Span(0, 0)
        self._references: dict[str, set[int]] = defaultdict(set)
        self._under_way: set[str] = set()
        self._budget = FoldingBudget()
        self.uses: dict[str, dict[str, None]] = {}  # for each declaration that is typed, the others that it names

    def meaning(self, name: str) -> Meaning:
        """Raises ShaderError. A function with errors in its body is returned, and lists them."""
        with _typing():
            # In this order nothing has to wait for another, so a long chain of declarations does not recurse.
            for needed in _leaves_first(name, self._untyped_mentions):
                with contextlib.suppress(ShaderError):
                    self._resolved(needed)
            return self._resolved(name)

    def integer(self, node: nodes.ExpressionSyntax) -> int:
        """Of an expression at module scope, such as an attribute's."""
        with _typing():
            return self._typer(self.meaning).integer(node)

    def attribute(self, attributes: nodes.Attributes, name: str) -> int | None:
        return self.integer(attributes[name].arguments[0]) if name in attributes else None

    @cached_property
    def declarations(self) -> list[Meaning | ShaderError]:
        """All of them, typed."""
        for name in self.module.declarations:
            with contextlib.suppress(ShaderError):
                self.meaning(name)
        return [self._meanings[name] for name in self.module.declarations]

    @property
    def scalars(self) -> set[ScalarType]:
        """Every scalar type that the module spells out, by its name or by a literal's suffix."""
        return self._scalars if self.declarations else set()

    @property
    def deepest_type(self) -> tuple[int, Span]:
        """The greatest nesting depth of any type in the module, and where that type is."""
        return self._deepest_type if self.declarations else (0, Span(0, 0))

    def errors(self) -> list[ShaderError]:
        """Of the whole module."""
        found = [[each] if isinstance(each, ShaderError) else getattr(each, "errors", []) for each in self.declarations]
        for attribute in (each for each in self.module.attributes if each.name in _NUMBER_ATTRIBUTES):
            for argument in attribute.arguments:
                try:
                    self.integer(argument)
                except ShaderError as error:
                    found.append([error])
        return list(dict.fromkeys([*(error for errors in found for error in errors), *self.failed_assertions()]))

    def references_to(self, name: str) -> set[int]:
        """Where a declaration is named, and not hidden by a local."""
        self.errors()
        return self._references[name]

    def failed_assertions(self) -> list[ShaderError]:
        typer = self._typer(self.meaning)
        with _typing():
            for assertion in self.module.assertions:
                check_assertion(typer, assertion)
        return typer.errors

    def dependencies(self, name: str) -> list[str]:
        """The declaration and all that it uses, each before those that it uses itself."""
        self.meaning(name)
        return list(_leaves_first(name, self.uses.__getitem__))[::-1]

    def _untyped_mentions(self, name: str) -> Iterator[str]:
        mentions = self.module.mentions[name] if name not in self._meanings else ()
        return (each for each in mentions if each in self.module.declarations and each not in self._meanings)

    def _typer(self, resolve: Callable[[str], Meaning]) -> ExpressionTyper:
        def global_named(node: nodes.NameSyntax) -> Meaning | None:
            if node.name in self._under_way:
                raise self.module.source.error(f"'{node.name}' depends on itself", node.start)
            if node.name not in self.module.declarations:
                return None
            self._references[node.name].add(node.start)
            return resolve(node.name)

        return ExpressionTyper(self.module.source, global_named, self._budget)

    def _resolved(self, name: str) -> Meaning:
        if name not in self._meanings:
            node = self.module.declarations[name]
            typer = self._typer(self._resolved)
            self._under_way.add(name)
            try:
                with typer.located(node):
                    self._meanings[name] = self._typed(node, typer)
            except ShaderError as error:
                self._meanings[name] = error
            except RecursionError:
                self._meanings[name] = self.module.source.error(f"'{name}' depends on too long a chain", node.start)
            self._under_way.remove(name)
            self.uses[name] = typer.uses
            self._scalars |= typer.scalars
            self._deepest_type = max(self._deepest_type, typer.deepest_type, key=lambda each: each[0])
        if isinstance(meaning := self._meanings[name], ShaderError):
            raise meaning.with_traceback(None)
        return meaning

    def _typed(self, node: nodes.GlobalSyntax, typer: ExpressionTyper) -> Meaning:
        if isinstance(node, nodes.FunctionSyntax):
            return _function(node, typer)
        if isinstance(node, nodes.StructSyntax):
            return _struct(node, typer)
        (type_, value), name = initial_value(typer, node), node.name
        if typer.errors:
            raise typer.errors[0]
        if node.keyword == "alias":
            return type_
        if node.keyword == "var" and (node.template or isinstance(type_, HandleType)):
            group, binding = (_attribute(typer, node.attributes, key) or 0 for key in ("group", "binding"))
            if isinstance(type_, HandleType):
                texels, writable = ArrayType(type_.texel, None), type_.access not in ("", "read")
                return Handle(name.start, name.end, name.text, "handle", writable, texels, group, binding, kind=type_)
            space, writable = space_and_access(node.template)
            if space != "private" and holds_subgroup_matrix(as_data(type_)):
                raise TypingError(f"{space} memory cannot hold {type_}")
            return Variable(name.start, name.end, name.text, space, writable, as_data(type_), group, binding, value)
        if node.keyword == "var" and isinstance(type_, DataType):
            raise TypingError(f"'{name.text}' needs an address space, as in var<private>")
        if node.keyword == "override" and name.text in self._overrides:
            return Constant(name.start, name.end, type_, (), _overriding(type_, self._overrides[name.text]), True)
        if isinstance(value, Constant):
            return Constant(name.start, name.end, type_, (), value.value, node.keyword == "override")
        if node.keyword == "const":
            raise TypingError(f"the value of '{name.text}' is not a constant")
        return Named(name.start, name.end, name.text, type_, node)


def _leaves_first(root: str, leads_to: Callable[[str], Iterable[str]]) -> Iterator[str]:
    seen, path = {root}, [(root, iter(leads_to(root)))]
    while path:
        if new := next((name for name in path[-1][1] if name not in seen), None):
            seen.add(new)
            path.append((new, iter(leads_to(new))))
        else:
            yield path.pop()[0]


@contextlib.contextmanager
def _typing() -> Iterator[None]:
    with nodes.room_for_deep_trees(), np.errstate(all="ignore"):
        yield


def _attribute(typer: ExpressionTyper, attributes: nodes.Attributes, name: str) -> int | None:
    if name not in attributes:
        return None
    if (number := typer.integer(attributes[name].arguments[0])) < 0:
        raise typer.source.error(f"@{name} is {number}", attributes[name].start)
    return number


def _overriding(type_: Type, number: float) -> object:
    if not isinstance(type_, ScalarType):
        raise TypingError(f"an override is a scalar, and this is {type_}")
    try:
        return np.array([number], dtype_of(type_))
    except (OverflowError, ValueError):
        raise TypingError(f"this override is of type {type_}, which cannot hold {number}") from None


def _struct(node: nodes.StructSyntax, typer: ExpressionTyper) -> Type:
    if not node.members:
        raise TypingError(f"struct '{node.name.text}' has no members")
    number = partial(_attribute, typer)
    fields = [
        (each.name.text, typer.data_type(each.type), number(each.attributes, "align"), number(each.attributes, "size"))
        for each in node.members
        if each.type
    ]
    return typer.limited(struct_of(node.name.text, fields), node)


def _function(node: nodes.FunctionSyntax, typer: ExpressionTyper) -> Function:
    parameters = [
        Named(each.name.start, each.name.end, each.name.text, initial_value(typer, each)[0], each)
        for each in node.parameters
    ]
    result = typer.type(node.result) if node.result else VOID
    typer.locals.update({parameter.name: parameter for parameter in parameters})
    body = BodyTyper(typer, result).block(node.body)
    return Function(node.name.text, node, tuple(parameters), result, body, typer.errors)
