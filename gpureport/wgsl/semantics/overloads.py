"""Picks the overload of an operator or built-in function that fits its operands."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from gpureport.wgsl.semantics.conversions import (
    TypingError,
    coerced,
    concrete_type,
    fraction_result,
    is_const_expression,
    operation,
    scalar_converts,
)
from gpureport.wgsl.semantics.signatures import OVERLOADS, SCALAR_CLASSES
from gpureport.wgsl.semantics.tree import Term
from gpureport.wgsl.source import Span
from gpureport.wgsl.types import (
    I32,
    U32,
    VOID,
    DataType,
    MatrixType,
    ScalarType,
    Type,
    VectorType,
    scalar_of,
)

_BY_NAME = {name: overloads for names, overloads in OVERLOADS.items() for name in names.split()}
_OVERLOAD = re.compile(r"(?P<parameters>.*)->(?P<result>[^,]*)(?:, (?P<scalars>\S+))?(?: as (?P<operation>\S+))?")
Counts = dict[str, int]  # by the letter that stands for each. G is 1 for a scalar.


class Overload(Struct, frozen=True):
    operation: str
    parameters: tuple[Type, ...]
    result: Type


def is_overloaded(name: str) -> bool:
    return name in _BY_NAME


def overloaded_call(span: Span, name: str, operands: Sequence[Term]) -> Term:
    overload = overload_for(name, operands)
    return operation(span, overload.operation, overload.result, list(map(coerced, operands, overload.parameters)))


def overload_for(name: str, operands: Sequence[Term]) -> Overload:
    types = tuple([operand.type for operand in operands])
    if overload := _first_fit(name, types, all(map(is_const_expression, operands))):
        return overload
    raise TypingError(f"'{'-' if name == 'negate' else name}' does not take ({', '.join(map(str, types))})")


@lru_cache(4096)
def _first_fit(name: str, types: tuple[Type, ...], may_stay_abstract: bool) -> Overload | None:
    for text in _BY_NAME[name]:
        parts = _OVERLOAD.fullmatch(text)
        assert parts
        patterns, sizes = parts["parameters"].split(), Counts()
        if len(patterns) != len(types) or not all(
            _has_shape(*pair, sizes) for pair in zip(types, patterns, strict=True)
        ):
            continue
        scalars = [scalar_of(type_) or I32 for type_ in types]
        shared = [scalar for scalar, pattern in zip(scalars, patterns, strict=True) if ":" not in pattern]
        if not (chosen := _shared_scalar(shared, parts["scalars"] or "bool", may_stay_abstract)):
            continue
        parameters = [_filled(pattern, sizes, chosen, given) for pattern, given in zip(patterns, scalars, strict=True)]
        if all(
            scalar_converts(given, scalar_of(wanted) or I32) for given, wanted in zip(scalars, parameters, strict=True)
        ):
            computed_by = "abstract>>" if name == ">>" and chosen.is_abstract else parts["operation"] or name
            return Overload(computed_by, tuple(parameters), _result(name, parts["result"], sizes, chosen))
    return None


def _has_shape(type_: Type, pattern: str, sizes: Counts) -> bool:
    form = pattern.partition(":")[0]
    match type_, form[0]:
        case ScalarType(atomic=False), "T" | "G":
            letters, counts = form.replace("T", "1"), [1]
        case VectorType(), "G" | "V":
            letters, counts = form[-1], [type_.count]
        case MatrixType(), "M":
            letters, counts = form[1:], [type_.count, type_.element.count]
        case _:
            return False
    wanted = (
        int(letter) if letter.isdigit() else sizes.setdefault(letter, count)
        for letter, count in zip(letters, counts, strict=True)
    )
    return list(wanted) == counts


def _shared_scalar(given: list[ScalarType], scalar_class: str, may_stay_abstract: bool) -> ScalarType | None:
    for candidate in map(ScalarType, SCALAR_CLASSES[scalar_class].split()):
        if all(scalar_converts(scalar, candidate) for scalar in given):
            return candidate if may_stay_abstract else scalar_of(concrete_type(candidate))
    return None


def _filled(pattern: str, sizes: Counts, shared: ScalarType, given: ScalarType = I32) -> DataType:
    form, _, own = pattern.partition(":")
    scalar = (U32 if given == U32 else I32) if own == "int" else ScalarType(own) if own else shared
    counts = [sizes.get(letter) or int(letter) for letter in (form if form == "G" else form[1:])]
    if counts in ([], [1]):
        return scalar
    vector = VectorType(scalar, counts[-1])
    return MatrixType(vector, counts[0]) if len(counts) == 2 else vector


def _result(name: str, pattern: str, sizes: Counts, shared: ScalarType) -> Type:
    if not pattern.strip():
        return VOID
    result = _filled(pattern.strip(), sizes, shared)
    return fraction_result(name, result) if name in ("frexp", "modf") else result
