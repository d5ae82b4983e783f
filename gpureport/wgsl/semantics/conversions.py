"""Abstract numbers, the conversions that WGSL makes unasked, and the folding of constants."""

from collections.abc import Iterable, Sequence
from functools import cache

from gpureport.wgsl import types
from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.semantics.tree import Constant, Operation, Term
from gpureport.wgsl.source import Span

_MAX_CONSTANT_BYTES = 1 << 20
_SMALL_CONSTANT_BYTES, _MAX_COPIED_BYTES = 4096, 128 << 20
_BYTES_PER_FIELD = 256  # each is a NumPy array of its own
_FRACTION_RESULTS = ("__frexp_result", "__modf_result")


class TypingError(Exception):
    """Whoever catches it knows the place."""


class FoldingBudget:
    """A few characters can copy a large constant, so there is a limit on the copies in a whole module."""

    def __init__(self) -> None:
        self._bytes = 0

    def spend(self, operands: Sequence[Term]) -> None:
        constants = (each.type for each in operands if isinstance(each, Constant))
        copies = (type_ for type_ in constants if isinstance(type_, types.DataType))
        sizes = (type_.size + _BYTES_PER_FIELD * types.fields_in(type_) for type_ in copies)
        copied = sum(size for size in sizes if size > _SMALL_CONSTANT_BYTES)
        self._bytes += copied
        if copied and self._bytes > _MAX_COPIED_BYTES:
            raise TypingError(f"the constants of this shader are over the limit of {_MAX_COPIED_BYTES >> 20} MiB")


@cache
def result_struct(name: str, **fields: types.DataType) -> types.StructType:
    """One of those that built-in functions return."""
    return types.struct_of(name, [(field, type_, None, None) for field, type_ in fields.items()])


def fraction_result(name: str, type_: types.DataType) -> types.StructType:
    """Of frexp or modf."""
    if "modf" in name:
        return result_struct("__modf_result", fract=type_, whole=type_)
    scalar = types.ABSTRACT_INT if (types.scalar_of(type_) or types.F32).is_abstract else types.I32
    return result_struct("__frexp_result", fract=type_, exp=types.with_scalar(type_, scalar))


def _leading_scalar(type_: types.Type) -> types.ScalarType | None:
    type_ = types.without_arrays(type_) if isinstance(type_, types.ArrayType) else type_
    if isinstance(type_, types.StructType) and type_.name in _FRACTION_RESULTS:
        type_ = type_.members[0].type
    return types.scalar_of(type_)


def _with_leading_scalar(type_: types.Type, scalar: types.ScalarType) -> types.DataType:
    assert isinstance(type_, types.DataType)
    if isinstance(type_, types.ArrayType):
        return types.ArrayType(_with_leading_scalar(type_.element, scalar), type_.count)
    if isinstance(type_, types.StructType):
        return fraction_result(type_.name, types.with_scalar(type_.members[0].type, scalar))
    return types.with_scalar(type_, scalar)


def scalar_converts(source: types.ScalarType, target: types.ScalarType) -> bool:
    if source == target:
        return True
    if source == types.ABSTRACT_INT:
        return target.name != "bool" and not target.atomic
    return source == types.ABSTRACT_FLOAT and target.name.startswith("f") and not target.atomic


def converts(source: types.Type, target: types.Type) -> bool:
    if source == target:
        return True
    mine, theirs = _leading_scalar(source), _leading_scalar(target)
    return bool(mine and theirs and scalar_converts(mine, theirs) and _with_leading_scalar(source, theirs) == target)


def common_type(given: Iterable[types.Type]) -> types.Type | None:
    """The one among them that all convert to."""
    distinct = list(dict.fromkeys(given))[:8]  # no more than three can have one
    return next((target for target in distinct if all(converts(type_, target) for type_ in distinct)), None)


def concrete_type(type_: types.Type) -> types.Type:
    scalar = _leading_scalar(type_)
    if scalar is None or not scalar.is_abstract:
        return type_
    return _with_leading_scalar(type_, types.I32 if scalar == types.ABSTRACT_INT else types.F32)


def concrete(term: Term) -> Term:
    return coerced(term, concrete_type(term.type))


def coerced(term: Term, target: types.Type) -> Term:
    if term.type == target:
        return term
    if not converts(term.type, target):
        raise TypingError(f"expected {target}, and this is {term.type}")
    return operation(term, "convert", target, [term])


def is_const_expression(term: Term) -> bool:
    return isinstance(term, Constant) and not term.depends_on_overrides


def operation(span: Span, name: str, result: types.Type, operands: Sequence[Term]) -> Term:
    """Worked out now, if it can be."""
    constants = [operand for operand in operands if isinstance(operand, Constant)]
    if len(constants) < len(operands) or not (function := pure_function(name, result)):
        return Operation(span.start, span.end, result, tuple(operands), name)
    if isinstance(result, types.DataType) and result.size > _MAX_CONSTANT_BYTES:
        raise TypingError(f"this constant is over the limit of {_MAX_CONSTANT_BYTES >> 20} MiB")
    return folded(span, result, function(*[constant.value for constant in constants]), constants)


def folded(span: Span, type_: types.Type, value: object, operands: Sequence[Constant]) -> Constant:
    return Constant(span.start, span.end, type_, (), value, any(each.depends_on_overrides for each in operands))
