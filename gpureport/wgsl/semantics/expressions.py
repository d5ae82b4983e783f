"""Types expressions, and the types that are written in them, within nested scopes."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np

from gpureport.errors import ShaderError
from gpureport.records import replace
from gpureport.wgsl import types
from gpureport.wgsl.semantics import builtins, conversions, matrices, tree
from gpureport.wgsl.semantics.conversions import TypingError, folded
from gpureport.wgsl.source import Source, Span
from gpureport.wgsl.syntax import nodes
from gpureport.wgsl.values import dtype_of, element_at

# A Term is the value of a const or an override.
Meaning = types.Type | tree.Variable | tree.Named | tree.Function | tree.Term
_MAX_TYPE_NESTING = 64  # WGSL promises 15
_MAX_FIELDS = 1 << 15  # WGSL promises 1,023 in one struct

# Those that start with l are wgpu's own.
_SUFFIXES = {"i": "i32", "u": "u32", "f": "f32", "h": "f16", "li": "i64", "lu": "u64", "lf": "f64"}
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|[0-9]+)(l?[iu])?")
_HEX_FLOAT = re.compile(r"(0[xX][0-9a-fA-F.]+)(?:([pP][+-]?[0-9]+)(l?f|h)?)?")
_FLOAT = re.compile(r"([0-9.]+)([eE][+-]?[0-9]+)?(l?f|h)?")

_VECTOR_OR_MATRIX = re.compile(r"(?:vec|mat(?P<columns>[234])x)(?P<rows>[234])(?P<suffix>[iufh]?)")
_HANDLE = re.compile(
    r"sampler(_comparison)?|texel_buffer|acceleration_structure|texture_external"
    r"|texture_(depth_|storage_)?(multisampled_)?([123]d|cube)(_array)?"
)
_TYPE_WORDS = {*types.SCALAR_BYTES, "array", "atomic", "ptr", "buffer", "binding_array"}
_SPACES = ("function", "private", "workgroup", "storage", "uniform", "immediate")


def is_predeclared(name: str) -> bool:
    return name in builtins.FUNCTIONS or _names_a_type(name)


class UndeclaredError(ShaderError):
    name = ""
    is_type = False


class ExpressionTyper:
    """An expression with an error becomes Invalid, and the work goes on: a compiler may know what it means."""

    def __init__(
        self,
        source: Source,
        global_named: Callable[[nodes.NameSyntax], Meaning | None],
        budget: conversions.FoldingBudget,
    ) -> None:
        self.source = source
        self.locals: ChainMap[str, Meaning] = ChainMap()
        self.errors: list[ShaderError] = []
        self.uses: dict[str, None] = {}
        self.scalars: set[types.ScalarType] = set()
        self.deepest_type = 0, Span(0, 0)
        self._global_named, self._budget = global_named, budget

    @contextmanager
    def located(self, span: Span) -> Iterator[None]:
        try:
            yield
        except TypingError as error:
            raise self.source.error(str(error), span.start) from None

    def attempt(self, span: Span, operands: Sequence[tree.Term], build: Callable[[], tree.Term]) -> tree.Term:
        try:
            return build()
        except TypingError as error:
            if not any(operand.type == types.UNKNOWN_TYPE for operand in operands) or not self.errors:
                self.errors.append(self.source.error(str(error), span.start))
        except ShaderError as error:
            self.errors.append(error)
        return tree.Invalid(span.start, span.end, types.UNKNOWN_TYPE, tuple(operands))

    def value(self, node: nodes.ExpressionSyntax) -> tree.Term:
        return loaded(self.term(node))

    def value_as(self, node: nodes.ExpressionSyntax, type_: types.Type) -> tree.Term:
        value = self.value(node)
        return self.attempt(node, [value], lambda: conversions.coerced(value, type_))

    def term(self, node: nodes.ExpressionSyntax) -> tree.Term:
        """It may be a reference."""
        match node:
            case nodes.NameSyntax():
                return self.attempt(node, (), lambda: self._name(node))
            case nodes.LiteralSyntax():
                number = self.attempt(node, (), lambda: _literal(node))
                self._note(number.type)
                return number
            case nodes.OperatorSyntax(operator="&" | "*", operands=[inner]):
                base = self.term(inner)
                return self.attempt(node, [base], lambda: _aliased(node, base, node.operator == "&"))
            case nodes.OperatorSyntax():
                operands = [self.value(operand) for operand in node.operands]
                name = "negate" if node.operator == "-" and len(operands) == 1 else node.operator
                return self.attempt(node, operands, lambda: builtins.overloaded_call(node, name, operands))
            case nodes.IndexSyntax():
                base, index = self.term(node.base), self.value(node.index)
                return self.attempt(node, [base, index], lambda: _indexed(node, base, index))
            case nodes.MemberSyntax():
                base = self.term(node.base)
                return self.attempt(node, [base], lambda: _member(node, base, node.name))
            case nodes.CallSyntax():
                arguments = [self.value(argument) for argument in node.arguments]
                return self.attempt(node, arguments, lambda: self._call(node, arguments))

    def integer(self, node: nodes.ExpressionSyntax) -> int:
        """Of a const-expression or an override-expression. Raises ShaderError."""
        known = len(self.errors)
        term = self.value(node)
        if len(self.errors) > known:
            raise self.errors[known]
        if (number := integer_in(term)) is not None:
            return number
        for target in (use.target for use in tree.terms_within(term) if isinstance(use, tree.Use)):
            if isinstance(target, tree.Named) and target.syntax.keyword == "override":
                raise self.source.error(f"override '{target.name}' has no value; set it under `overrides`", node.start)
        raise self.source.error("expected a constant integer", node.start)

    def type(self, node: nodes.ExpressionSyntax) -> types.Type:
        """Raises ShaderError."""
        if not isinstance(node, nodes.NameSyntax):
            raise self.source.error("expected a type", node.start)
        meaning = self._meaning(node)
        if isinstance(meaning, types.Type):
            return meaning
        if meaning:
            raise self.source.error("expected a type", node.start)
        if not _names_a_type(node.name):
            raise self._undeclared(node, is_type=True)
        with self.located(node):
            if isinstance(type_ := _predeclared_type(node, self), types.DataType):
                self.limited(type_, node)
        self._note(type_)
        return type_

    def matrix_argument(self, node: nodes.ExpressionSyntax) -> types.Type | str:
        """Between < and >, where subgroup matrices have some words of their own."""
        if isinstance(node, nodes.NameSyntax) and not self._meaning(node):
            if node.name in matrices.MAJORNESS:
                return node.name
            if node.name in matrices.BYTE_TYPES:
                return types.ScalarType(node.name)
        return self.type(node)

    def data_type(self, node: nodes.ExpressionSyntax) -> types.DataType:
        with self.located(node):
            return as_data(self.type(node))

    def limited(self, type_: types.DataType, span: Span) -> types.DataType:
        if (nesting := types.nesting_of(type_)) > _MAX_TYPE_NESTING or type_.size >> 40:
            raise TypingError(f"this type is over 1 TiB, or nested deeper than the limit of {_MAX_TYPE_NESTING}")
        if types.fields_in(type_) > _MAX_FIELDS:
            raise TypingError(f"this type and those in it have more members than the limit of {_MAX_FIELDS:,}")
        if nesting > self.deepest_type[0]:
            self.deepest_type = nesting, span
        return type_

    def _note(self, type_: types.Type) -> None:
        if isinstance(type_, types.ScalarType):
            self.scalars.add(type_)

    def count(self, node: nodes.ExpressionSyntax) -> int:
        if (count := self.integer(node)) < 1:
            raise self.source.error(f"this array has {count} elements", node.start)
        return count

    def _meaning(self, node: nodes.NameSyntax) -> Meaning | None:
        if local := self.locals.get(node.name):
            return local
        if meaning := self._global_named(node):
            self.uses[node.name] = None
        return meaning

    def _undeclared(self, node: nodes.NameSyntax, is_type: bool = False) -> UndeclaredError:
        error = UndeclaredError(f"'{node.name}' is not declared", self.source.place(node.start))
        error.name, error.is_type = node.name, is_type
        return error

    def _name(self, node: nodes.NameSyntax) -> tree.Term:
        match self._meaning(node):
            case tree.Constant() as constant:
                return replace(constant, start=node.start, end=node.end)
            case tree.Handle() as handle:
                return tree.Use(node.start, node.end, handle.kind, (), handle)
            case tree.Variable() as variable:
                view = types.MemoryView(variable.space, variable.type, variable.writable)
                return tree.Use(node.start, node.end, view, (), variable)
            case tree.Named() as named:
                return tree.Use(node.start, node.end, named.type, (), named)
            case tree.Term():
                raise TypingError(f"the value of '{node.name}' could not be worked out")
            case None if not _names_a_type(node.name):
                raise self._undeclared(node)
        raise TypingError(f"'{node.name}' is not a value")

    def _call(self, node: nodes.CallSyntax, arguments: list[tree.Term]) -> tree.Term:
        callee, name = node.callee, node.callee.name
        if isinstance(meaning := self._meaning(callee), tree.Function):
            return _user_call(node, meaning, arguments)
        self._budget.spend(arguments)
        if not meaning and (model := _model_to_infer(callee)):
            return builtins.construct(node, self.limited(builtins.inferred_type(model, arguments), node), arguments)
        if meaning or _names_a_type(name):
            return builtins.construct(node, self.type(callee), arguments)
        if name in matrices.FUNCTIONS:
            return matrices.call(node, name, list(map(self.matrix_argument, callee.template)), arguments)
        template = self.type(callee.template[0]) if callee.template else None
        if name not in builtins.FUNCTIONS:
            raise self._undeclared(callee, is_type=True)
        return builtins.call(node, name, template, arguments)


def integer_in(meaning: Meaning) -> int | None:
    if isinstance(meaning, tree.Constant) and isinstance(meaning.type, types.ScalarType):
        return int(meaning.value[0]) if meaning.value.dtype.kind in "iu" else None
    return None


def _user_call(span: Span, function: tree.Function, arguments: list[tree.Term]) -> tree.Term:
    if len(arguments) != len(function.parameters):
        raise TypingError(f"'{function.name}' takes {len(function.parameters)} arguments, not {len(arguments)}")
    operands = [
        argument if _is_buffer_pointer(argument.type, parameter.type) else conversions.coerced(argument, parameter.type)
        for argument, parameter in zip(arguments, function.parameters, strict=True)
    ]
    return tree.Call(span.start, span.end, function.result, tuple(operands), function)


def _is_buffer_pointer(*given: types.Type) -> bool:
    """A pointer to a `buffer` converts to one of a smaller size, or of none."""
    return all(isinstance(type_, types.MemoryView) and isinstance(type_.store, types.ArrayType) for type_ in given)


def _literal(node: nodes.LiteralSyntax) -> tree.Constant:
    try:
        type_, number = _read_literal(node.text)
        if not np.isfinite(value := np.array([number], dtype_of(type_))).all():
            raise OverflowError
        return folded(node, type_, value, ())
    except (OverflowError, ValueError):
        raise TypingError(f"'{node.text[:40]}' is not a number that its type can hold") from None


def _read_literal(text: str) -> tuple[types.ScalarType, float]:
    if text in ("true", "false"):
        return types.BOOL, text == "true"
    if found := _INTEGER.fullmatch(text):
        base = 16 if "x" in text.lower() else 10
        return types.ScalarType(_SUFFIXES[found[2]]) if found[2] else types.ABSTRACT_INT, int(found[1], base)
    if not (found := _HEX_FLOAT.fullmatch(text) or _FLOAT.fullmatch(text)):
        raise ValueError(text)
    digits = found[1] + (found[2] or "")
    number = float.fromhex(digits) if found.re is _HEX_FLOAT else float(digits)
    return types.ScalarType(_SUFFIXES[found[3]]) if found[3] else types.ABSTRACT_FLOAT, number


def loaded(term: tree.Term) -> tree.Term:
    if not isinstance(term.type, types.MemoryView) or term.type.is_pointer:
        return term
    if isinstance(term, tree.Swizzle):
        return tree.Swizzle(term.start, term.end, term.type.store, (loaded(term.operands[0]),), term.components)
    if pointer := atomic_pointer(term):
        return builtins.memory_call(term, "atomicLoad", None, [pointer])
    return tree.Load(term.start, term.end, term.type.store, (term,))


def atomic_pointer(reference: tree.Term) -> tree.Term | None:
    """wgpu takes a plain load or store of an atomic for an atomic one."""
    match reference.type:
        case types.MemoryView(store=types.ScalarType(atomic=True), is_pointer=False):
            return _aliased(reference, reference, as_pointer=True)
    return None


def _aliased(span: Span, operand: tree.Term, as_pointer: bool) -> tree.Term:
    view = operand.type
    if not isinstance(view, types.MemoryView) or view.is_pointer == as_pointer or isinstance(operand, tree.Swizzle):
        raise TypingError(f"'{'&' if as_pointer else '*'}' does not take {operand.type}")
    return tree.Alias(span.start, span.end, replace(view, is_pointer=as_pointer), (operand,))


def _indexed(span: Span, base: tree.Term, index: tree.Term) -> tree.Term:
    if isinstance(base, tree.Swizzle) and isinstance(base.type, types.MemoryView):
        components = np.array([base.components], np.uint32).T
        order = folded(base, types.VectorType(types.U32, len(components)), components, ())
        return _indexed(span, base.operands[0], _indexed(span, order, index))
    base = _through_pointer(base)
    if not (isinstance(index.type, types.ScalarType) and dtype_of(index.type).kind in "iu"):
        raise TypingError(f"an index is an integer, and this is {index.type}")
    base = base if conversions.is_const_expression(index) else conversions.concrete(base)
    index, whole = conversions.concrete(index), _stored(base)
    if isinstance(whole, types.HandleType) and whole.element:
        return tree.Index(span.start, span.end, whole.element, (base, index))
    if not isinstance(whole, types.IndexableType):
        raise TypingError(f"{whole} has no elements to index")
    count = whole.count or 0
    if isinstance(base, tree.Constant) and isinstance(index, tree.Constant) and 0 <= index.value[0] < count:
        return folded(span, whole.element, element_at(base.value, index.value), (base, index))
    return tree.Index(span.start, span.end, _part(base, whole.element), (base, index))


def _member(span: Span, base: tree.Term, name: str) -> tree.Term:
    base = _through_pointer(base)
    whole = _stored(base)
    if isinstance(whole, types.VectorType):
        return _swizzled(span, base, whole, name)
    if not isinstance(whole, types.StructType) or name not in whole.positions:
        raise TypingError(f"{whole} has no member '{name}'")
    position = whole.positions[name]
    if isinstance(base, tree.Constant):
        return folded(span, whole.members[position].type, base.value[position], (base,))
    return tree.Field(span.start, span.end, _part(base, whole.members[position].type), (base,), position)


def _swizzled(span: Span, base: tree.Term, vector: types.VectorType, letters: str) -> tree.Term:
    alphabets = ("xyzw"[: vector.count], "rgba"[: vector.count])
    alphabet = next((each for each in alphabets if set(letters) <= set(each)), "")
    if not alphabet or len(letters) > 4:
        raise TypingError(f"{vector} has no component '{letters}'")
    chosen = [alphabet.index(letter) for letter in letters]
    if isinstance(base, tree.Swizzle):
        chosen, base = [base.components[position] for position in chosen], base.operands[0]
    if len(chosen) == 1:
        return _indexed(span, base, folded(span, types.U32, np.array(chosen, np.uint32), ()))
    result = types.VectorType(vector.element, len(chosen))
    if isinstance(base, tree.Constant):
        return folded(span, result, base.value[chosen], (base,))
    return tree.Swizzle(span.start, span.end, _part(base, result), (base,), tuple(chosen))


def _through_pointer(base: tree.Term) -> tree.Term:
    is_pointer = isinstance(base.type, types.MemoryView) and base.type.is_pointer
    return _aliased(base, base, as_pointer=False) if is_pointer else base


def _stored(term: tree.Term) -> types.Type:
    return term.type.store if isinstance(term.type, types.MemoryView) else term.type


def _part(base: tree.Term, part: types.DataType) -> types.Type:
    return replace(base.type, store=part) if isinstance(base.type, types.MemoryView) else part


def _names_a_type(name: str) -> bool:
    return name in _TYPE_WORDS or any(each.fullmatch(name) for each in (_VECTOR_OR_MATRIX, _HANDLE, matrices.TYPE_NAME))


def _model_to_infer(node: nodes.NameSyntax) -> types.DataType | None:
    """For a constructor that leaves its element type to its arguments."""
    if node.template:
        return None
    if node.name == "array":
        return types.ArrayType(types.ABSTRACT_INT, None)
    found = _VECTOR_OR_MATRIX.fullmatch(node.name)
    return _vector_or_matrix(found, types.ABSTRACT_INT) if found and not found["suffix"] else None


def _predeclared_type(node: nodes.NameSyntax, typer: ExpressionTyper) -> types.Type:
    name, template = node.name, node.template
    if name in types.SCALAR_BYTES:
        return types.ScalarType(name)
    if name == "buffer":
        # Only its size shows, through bufferLength and the views that are taken of it.
        size = typer.count(template[0]) if template else None
        if size and size % 4:
            return types.ArrayType(types.F16, max(size // 2, 1))
        return types.ArrayType(types.U32, size and size // 4)
    if _HANDLE.fullmatch(name):
        return _handle(node, typer)
    if (matrix := matrices.TYPE_NAME.fullmatch(name)) and len(template) == (3 if matrix["role"] else 2):
        return _subgroup_matrix(matrix, template, typer)
    if name == "ptr" and len(template) > 1:
        space, writable = space_and_access((template[0], *template[2:]))
        return types.MemoryView(space, as_data(typer.type(template[1])), writable, is_pointer=True)
    found = _VECTOR_OR_MATRIX.fullmatch(name)
    if found and found["suffix"]:
        return _vector_or_matrix(found, types.ScalarType(_SUFFIXES[found["suffix"]]))
    element = typer.type(template[0]) if template else None
    if name == "binding_array" and isinstance(element, types.HandleType):
        return types.HandleType(name, element=element)
    if name == "array" and element:
        if types.runtime_array(as_data(element)):
            raise TypingError(f"the elements of an array need a fixed size, which {element} lacks")
        return types.ArrayType(as_data(element), typer.count(template[1]) if len(template) > 1 else None)
    if name == "atomic" and isinstance(element, types.ScalarType):
        return types.ScalarType(element.name, atomic=True)
    if found and isinstance(element, types.ScalarType):
        return _vector_or_matrix(found, element)
    raise TypingError(f"'{name}' needs other arguments between < and >")


def space_and_access(template: tuple[nodes.ExpressionSyntax, ...]) -> tuple[types.Space, bool]:
    space, access, *_ = [*(each.name if isinstance(each, nodes.NameSyntax) else "?" for each in template), ""]
    if space not in _SPACES:
        raise TypingError(f"'{space}' is not an address space")
    return cast(types.Space, space), access == "read_write" or space in ("function", "private", "workgroup")


def as_data(type_: types.Type) -> types.DataType:
    if not isinstance(type_, types.DataType):
        raise TypingError(f"memory cannot hold {type_}")
    return type_


def _vector_or_matrix(found: re.Match[str], scalar: types.ScalarType) -> types.DataType:
    vector = types.VectorType(scalar, int(found["rows"]))
    return types.MatrixType(vector, int(found["columns"])) if found["columns"] else vector


def _subgroup_matrix(
    found: re.Match[str], template: tuple[nodes.ExpressionSyntax, ...], typer: ExpressionTyper
) -> types.SubgroupMatrixType:
    if isinstance(component := typer.matrix_argument(template[0]), str):
        raise TypingError(f"'{component}' is not a type")
    if found["role"]:
        return matrices.subgroup_matrix(found["role"], component, *map(typer.integer, template[1:]))
    return matrices.cooperative_matrix(int(found["side"]), component, getattr(template[1], "name", ""))


def _handle(node: nodes.NameSyntax, typer: ExpressionTyper) -> types.HandleType:
    first = node.template[0] if node.template else None
    if isinstance(first, nodes.NameSyntax) and ("storage" in node.name or node.name == "texel_buffer"):
        texel = types.U32 if first.name.endswith("uint") else types.I32 if first.name.endswith("sint") else types.F32
        texel = types.ScalarType("u64") if first.name == "r64uint" else texel
        return types.HandleType(node.name, texel, first.name, access=getattr(node.template[-1], "name", ""))
    sampled = typer.type(first) if first and node.name.startswith("texture") else types.F32
    return types.HandleType(node.name, sampled if isinstance(sampled, types.ScalarType) else types.F32)
