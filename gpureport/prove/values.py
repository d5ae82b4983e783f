"""Values of any WGSL type. An integer or a bool is a formula, and a composite that holds some is a tuple of its parts.

All else, such as a float or a long array, is one Unknown with no range, which only records what it was made from.
"""

from functools import lru_cache
from typing import Any

from gpureport.prove import formulas as f
from gpureport.prove.arithmetic import RANGES
from gpureport.prove.formulas import Truth, Unknown
from gpureport.wgsl.types import BOOL, DataType, ScalarType, StructType, Type, scalars_in

Value = Any
_MOST_FOLLOWED = 256  # bytes of an array


@lru_cache(4096)
def is_followed(type_: Type) -> bool:
    if not isinstance(type_, DataType):
        return False
    is_whole = any(each.name in (*RANGES, "bool", "abstract-int") for each in scalars_in(type_))
    return is_whole and (isinstance(type_, StructType) or type_.size <= _MOST_FOLLOWED)


def parts_of(type_: DataType) -> list[tuple[DataType, int]]:
    """With their offsets."""
    assert not isinstance(type_, ScalarType)
    if isinstance(type_, StructType):
        return [(member.type, member.offset) for member in type_.members]
    return [(type_.element, position * type_.stride) for position in range(type_.count or 0)]


def is_data(value: Value) -> bool:
    return isinstance(value, Unknown) and value.low == value.high


def zero(type_: DataType) -> Value:
    if not is_followed(type_):
        return Unknown()
    if isinstance(type_, ScalarType):
        return False if type_ == BOOL else 0
    return tuple(zero(part) for part, _ in parts_of(type_))


def constant(type_: DataType, arrays: Any) -> Value:
    """A table of integers is followed however long it is."""
    if isinstance(type_, StructType):
        return tuple(constant(member.type, own) for member, own in zip(type_.members, arrays, strict=True))
    if isinstance(arrays, tuple) or arrays.dtype.kind == "f":
        return Unknown()
    return _nested(arrays[..., 0].tolist())


def _nested(numbers: Any) -> Value:
    return tuple(map(_nested, numbers)) if isinstance(numbers, list) else numbers


def chosen(condition: Truth, yes: Value, no: Value) -> Value:
    if isinstance(condition, bool) or yes is no:
        return no if condition is False else yes
    if is_data(yes) or is_data(no):
        return Unknown(inputs=[condition, yes, no])
    if isinstance(yes, tuple):
        return tuple(chosen(condition, a, b) for a, b in zip(yes, no, strict=True))
    if f.is_truth(yes):
        return f.any_of(f.all_of(condition, yes), f.all_of(f.negated(condition), no))
    return f.choice(condition, yes, no)
