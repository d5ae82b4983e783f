"""Types expressions, and the types that are written in them, within nested scopes."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gpureport.errors import ShaderError
from gpureport.records import replace
from gpureport.wgsl.semantics import accessors, constructors, predeclared
from gpureport.wgsl.semantics.conversions import FoldingBudget, TypingError, coerced
from gpureport.wgsl.semantics.literals import literal
from gpureport.wgsl.semantics.memory_functions import memory_call, takes_pointer
from gpureport.wgsl.semantics.overloads import is_overloaded, overloaded_call
from gpureport.wgsl.semantics.texture_functions import takes_texture, texture_call
from gpureport.wgsl.semantics.tree import (
    Call,
    Constant,
    Function,
    Handle,
    Invalid,
    Named,
    Term,
    Use,
    Variable,
    terms_within,
)
from gpureport.wgsl.source import Source, Span
from gpureport.wgsl.syntax.nodes import (
    CallSyntax,
    ExpressionSyntax,
    IndexSyntax,
    LiteralSyntax,
    MemberSyntax,
    NameSyntax,
    OperatorSyntax,
)
from gpureport.wgsl.types import UNKNOWN_TYPE, ArrayType, DataType, MemoryView, ScalarType, Type, fields_in, nesting_of

Meaning = Type | Variable | Named | Function | Term  # a Term is the value of a const or an override
_MAX_TYPE_NESTING = 64  # WGSL promises 15
_MAX_FIELDS = 1 << 15  # WGSL promises 1,023 in one struct


def is_predeclared(name: str) -> bool:
    is_function = name == "bitcast" or takes_pointer(name) or takes_texture(name) or is_overloaded(name)
    return (is_function and name != "negate") or predeclared.names_a_type(name)


class UndeclaredError(ShaderError):
    name = ""
    is_type = False


class ExpressionTyper:
    """An expression with an error becomes Invalid, and the work goes on: a compiler may know what it means."""

    def __init__(
        self, source: Source, global_named: Callable[[NameSyntax], Meaning | None], budget: FoldingBudget
    ) -> None:
        self.source = source
        self.locals: ChainMap[str, Meaning] = ChainMap()
        self.errors: list[ShaderError] = []
        self.uses: dict[str, None] = {}
        self.scalars: set[ScalarType] = set()
        self.deepest_type = 0, Span(0, 0)
        self._global_named, self._budget = global_named, budget

    @contextmanager
    def located(self, span: Span) -> Iterator[None]:
        try:
            yield
        except TypingError as error:
            raise self.source.error(str(error), span.start) from None

    def attempt(self, span: Span, operands: Sequence[Term], build: Callable[[], Term]) -> Term:
        try:
            return build()
        except TypingError as error:
            if not any(operand.type == UNKNOWN_TYPE for operand in operands) or not self.errors:
                self.errors.append(self.source.error(str(error), span.start))
        except ShaderError as error:
            self.errors.append(error)
        return Invalid(span.start, span.end, UNKNOWN_TYPE, tuple(operands))

    def value(self, node: ExpressionSyntax) -> Term:
        return accessors.loaded(self.term(node))

    def value_as(self, node: ExpressionSyntax, type_: Type) -> Term:
        value = self.value(node)
        return self.attempt(node, [value], lambda: coerced(value, type_))

    def term(self, node: ExpressionSyntax) -> Term:
        """It may be a reference."""
        match node:
            case NameSyntax():
                return self.attempt(node, (), lambda: self._name(node))
            case LiteralSyntax():
                number = self.attempt(node, (), lambda: literal(node))
                self._note(number.type)
                return number
            case OperatorSyntax(operator="&" | "*", operands=[inner]):
                base = self.term(inner)
                return self.attempt(node, [base], lambda: accessors.aliased(node, base, node.operator == "&"))
            case OperatorSyntax():
                operands = [self.value(operand) for operand in node.operands]
                name = "negate" if node.operator == "-" and len(operands) == 1 else node.operator
                return self.attempt(node, operands, lambda: overloaded_call(node, name, operands))
            case IndexSyntax():
                base, index = self.term(node.base), self.value(node.index)
                return self.attempt(node, [base, index], lambda: accessors.indexed(node, base, index))
            case MemberSyntax():
                base = self.term(node.base)
                return self.attempt(node, [base], lambda: accessors.member(node, base, node.name))
            case CallSyntax():
                arguments = [self.value(argument) for argument in node.arguments]
                return self.attempt(node, arguments, lambda: self._call(node, arguments))

    def integer(self, node: ExpressionSyntax) -> int:
        """Of a const-expression or an override-expression. Raises ShaderError."""
        known = len(self.errors)
        term = self.value(node)
        if len(self.errors) > known:
            raise self.errors[known]
        if isinstance(term, Constant) and isinstance(term.type, ScalarType) and term.value.dtype.kind in "iu":
            return int(term.value[0])
        for use in terms_within(term):
            if isinstance(use, Use) and isinstance(use.target, Named) and use.target.syntax.keyword == "override":
                raise self.source.error(
                    f"override '{use.target.name}' has no value; set it under `overrides`", node.start
                )
        raise self.source.error("expected a constant integer", node.start)

    def type(self, node: ExpressionSyntax) -> Type:
        """Raises ShaderError."""
        if not isinstance(node, NameSyntax):
            raise self.source.error("expected a type", node.start)
        meaning = self._meaning(node)
        if isinstance(meaning, Type):
            return meaning
        if meaning or not predeclared.names_a_type(node.name):
            raise (
                self._undeclared(node, is_type=True)
                if not meaning
                else self.source.error("expected a type", node.start)
            )
        with self.located(node):
            type_ = self.limited(predeclared.predeclared_type(node, self.type, self._count), node)
        self._note(type_)
        return type_

    def data_type(self, node: ExpressionSyntax) -> DataType:
        with self.located(node):
            return predeclared.as_data(self.type(node))

    def limited(self, type_: Type, span: Span) -> Type:
        if isinstance(type_, DataType) and (nesting_of(type_) > _MAX_TYPE_NESTING or type_.size >> 40):
            raise TypingError(f"this type is over 1 TiB, or nested deeper than the limit of {_MAX_TYPE_NESTING}")
        if isinstance(type_, DataType) and fields_in(type_) > _MAX_FIELDS:
            raise TypingError(f"this type and those in it have more members than the limit of {_MAX_FIELDS:,}")
        if isinstance(type_, DataType) and nesting_of(type_) > self.deepest_type[0]:
            self.deepest_type = nesting_of(type_), span
        return type_

    def _note(self, type_: Type) -> None:
        if isinstance(type_, ScalarType):
            self.scalars.add(type_)

    def _count(self, node: ExpressionSyntax) -> int:
        if (count := self.integer(node)) < 1:
            raise self.source.error(f"this array has {count} elements", node.start)
        return count

    def _meaning(self, node: NameSyntax) -> Meaning | None:
        if local := self.locals.get(node.name):
            return local
        if meaning := self._global_named(node):
            self.uses[node.name] = None
        return meaning

    def _undeclared(self, node: NameSyntax, is_type: bool = False) -> UndeclaredError:
        error = UndeclaredError(f"'{node.name}' is not declared", self.source.place(node.start))
        error.name, error.is_type = node.name, is_type
        return error

    def _name(self, node: NameSyntax) -> Term:
        match self._meaning(node):
            case Constant() as constant:
                return replace(constant, start=node.start, end=node.end)
            case Handle() as handle:
                return Use(node.start, node.end, handle.kind, (), handle)
            case Variable() as variable:
                view = MemoryView(variable.space, variable.type, variable.writable)
                return Use(node.start, node.end, view, (), variable)
            case Named() as named:
                return Use(node.start, node.end, named.type, (), named)
            case Term():
                raise TypingError(f"the value of '{node.name}' could not be worked out")
            case None if not predeclared.names_a_type(node.name):
                raise self._undeclared(node)
        raise TypingError(f"'{node.name}' is not a value")

    def _call(self, node: CallSyntax, arguments: list[Term]) -> Term:
        callee, name = node.callee, node.callee.name
        if isinstance(meaning := self._meaning(callee), Function):
            return _user_call(node, meaning, arguments)
        self._budget.spend(arguments)
        if not meaning and (model := predeclared.model_to_infer(callee)):
            inferred = self.limited(constructors.inferred_type(model, arguments), node)
            return constructors.construct(node, inferred, arguments)
        if meaning or predeclared.names_a_type(name):
            return constructors.construct(node, self.type(callee), arguments)
        template = self.type(callee.template[0]) if callee.template else None
        if name == "bitcast":
            return constructors.bitcast(node, template, arguments)
        if takes_pointer(name):
            return memory_call(node, name, template, arguments)
        if takes_texture(name):
            return texture_call(node, name, arguments)
        if is_overloaded(name) and name != "negate":
            return overloaded_call(node, name, arguments)
        raise self._undeclared(callee, is_type=True)


def _user_call(span: Span, function: Function, arguments: list[Term]) -> Term:
    if len(arguments) != len(function.parameters):
        raise TypingError(f"'{function.name}' takes {len(function.parameters)} arguments, not {len(arguments)}")
    operands = [
        argument if _is_buffer_pointer(argument.type, parameter.type) else coerced(argument, parameter.type)
        for argument, parameter in zip(arguments, function.parameters, strict=True)
    ]
    return Call(span.start, span.end, function.result, tuple(operands), function)


def _is_buffer_pointer(*types: Type) -> bool:
    """A pointer to a `buffer` converts to one of a smaller size, or of none."""
    return all(isinstance(type_, MemoryView) and isinstance(type_.store, ArrayType) for type_ in types)
