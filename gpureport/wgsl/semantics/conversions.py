"""Abstract numbers, the conversions that WGSL makes unasked, and the folding of constants."""

from collections.abc import Iterable, Sequence
from functools import cache

from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.semantics.tree import Constant, Operation, Term
from gpureport.wgsl.source import Span
from gpureport.wgsl.types import (
    ABSTRACT_FLOAT,
    ABSTRACT_INT,
    F32,
    I32,
    ArrayType,
    DataType,
    ScalarType,
    StructType,
    Type,
    fields_in,
    scalar_of,
    struct_of,
    with_scalar,
    without_arrays,
)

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
        types = [each.type for each in operands if isinstance(each, Constant) and isinstance(each.type, DataType)]
        sizes = (type_.size + _BYTES_PER_FIELD * fields_in(type_) for type_ in types)
        copied = sum(size for size in sizes if size > _SMALL_CONSTANT_BYTES)
        self._bytes += copied
        if copied and self._bytes > _MAX_COPIED_BYTES:
            raise TypingError(f"the constants of this shader are over the limit of {_MAX_COPIED_BYTES >> 20} MiB")


@cache
def result_struct(name: str, *fields: tuple[str, DataType]) -> StructType:
    """One of those that built-in functions return."""
    return struct_of(name, [(field, type_, None, None) for field, type_ in fields])


def fraction_result(name: str, type_: DataType) -> StructType:
    """Of frexp or modf."""
    scalar = scalar_of(type_) or F32
    exponent = with_scalar(type_, ABSTRACT_INT if scalar.is_abstract else I32)
    second = ("exp", exponent) if "frexp" in name else ("whole", type_)
    return result_struct(_FRACTION_RESULTS["modf" in name], ("fract", type_), second)


def _leading_scalar(type_: Type) -> ScalarType | None:
    type_ = without_arrays(type_) if isinstance(type_, ArrayType) else type_
    is_result = isinstance(type_, StructType) and type_.name in _FRACTION_RESULTS
    return scalar_of(type_.members[0].type if isinstance(type_, StructType) and is_result else type_)


def _with_leading_scalar(type_: Type, scalar: ScalarType) -> DataType:
    assert isinstance(type_, DataType)
    if isinstance(type_, ArrayType):
        return ArrayType(_with_leading_scalar(type_.element, scalar), type_.count)
    if isinstance(type_, StructType):
        return fraction_result(type_.name, with_scalar(type_.members[0].type, scalar))
    return with_scalar(type_, scalar)


def scalar_converts(source: ScalarType, target: ScalarType) -> bool:
    if source == target:
        return True
    if source == ABSTRACT_INT:
        return target.name != "bool" and not target.atomic
    return source == ABSTRACT_FLOAT and target.name.startswith("f") and not target.atomic


def converts(source: Type, target: Type) -> bool:
    if source == target:
        return True
    mine, theirs = _leading_scalar(source), _leading_scalar(target)
    return bool(mine and theirs and scalar_converts(mine, theirs) and _with_leading_scalar(source, theirs) == target)


def common_type(types: Iterable[Type]) -> Type | None:
    """The one among them that all convert to."""
    distinct = list(dict.fromkeys(types))[:8]  # no more than three can have one
    return next((target for target in distinct if all(converts(type_, target) for type_ in distinct)), None)


def concrete_type(type_: Type) -> Type:
    scalar = _leading_scalar(type_)
    if scalar is None or not scalar.is_abstract:
        return type_
    return _with_leading_scalar(type_, I32 if scalar == ABSTRACT_INT else F32)


def concrete(term: Term) -> Term:
    return coerced(term, concrete_type(term.type))


def coerced(term: Term, target: Type) -> Term:
    if term.type == target:
        return term
    if not converts(term.type, target):
        raise TypingError(f"expected {target}, and this is {term.type}")
    return operation(term, "convert", target, [term])


def is_const_expression(term: Term) -> bool:
    return isinstance(term, Constant) and not term.depends_on_overrides


def operation(span: Span, name: str, result: Type, operands: Sequence[Term]) -> Term:
    """Worked out now, if it can be."""
    constants = [operand for operand in operands if isinstance(operand, Constant)]
    if len(constants) < len(operands) or not (function := pure_function(name, result)):
        return Operation(span.start, span.end, result, tuple(operands), name)
    if isinstance(result, DataType) and result.size > _MAX_CONSTANT_BYTES:
        raise TypingError(f"this constant is over the limit of {_MAX_CONSTANT_BYTES >> 20} MiB")
    return folded(span, result, function(*[constant.value for constant in constants]), constants)


def folded(span: Span, type_: Type, value: object, operands: Sequence[Constant]) -> Constant:
    return Constant(span.start, span.end, type_, (), value, any(each.depends_on_overrides for each in operands))
