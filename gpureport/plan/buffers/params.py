"""Packs numbers, lists and mappings of fields into a value of a WGSL type."""

import struct
from typing import Any

import numpy as np

from gpureport.errors import did_you_mean
from gpureport.numerics.dtypes import NUMPY_VALUES, Array
from gpureport.wgsl.types import ArrayType, DataType, ScalarType, StructType, round_up

OTHER_FIELDS = "*"
_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d", "i32": "<i", "u32": "<I", "i64": "<q", "u64": "<Q", "bool": "<I"}


class ParamError(ValueError):
    def __init__(self, path: tuple[str | int, ...], cause: str) -> None:
        super().__init__(cause)
        self.path = path


def pack(type_: DataType, value: Any, skip_runtime_array: bool = False) -> Array:
    """With `skip_runtime_array`, a struct's last field may be left out, for a tensor to fill."""
    content = bytearray(type_.size)
    if skip_runtime_array and isinstance(type_, StructType) and isinstance(value, dict):
        value = {type_.members[-1].name: 0} | value
    _write(content, 0, type_, value, ())
    return np.frombuffer(content.ljust(round_up(len(content), 4), b"\0"), np.uint8)


def _write(
    content: bytearray, offset: int, type_: DataType, value: Any, path: tuple[str | int, ...], rest: Any = None
) -> None:
    """`rest` is the nearest "*" around the value, which pads its short lists."""
    if isinstance(value, NUMPY_VALUES):
        value = value.tolist()
    if isinstance(value, dict):
        rest = value.get(OTHER_FIELDS, rest)
    if isinstance(type_, ScalarType):
        _write_scalar(content, offset, type_, value, path)
    elif isinstance(type_, StructType):
        value = {OTHER_FIELDS: rest} if isinstance(value, int | float) and value == rest else value
        for member, field in zip(type_.members, _fields(type_, value, path), strict=True):
            _write(content, offset + member.offset, member.type, field, (*path, member.name), rest)
    else:
        items = _items(type_, _padded(type_, value, rest), path)
        content.extend(bytes(max(0, offset + len(items) * type_.stride - len(content))))
        for index, item in enumerate(items):
            _write(content, offset + index * type_.stride, type_.element, item, (*path, index), rest)


def _write_scalar(content: bytearray, offset: int, type_: ScalarType, value: Any, path: tuple[str | int, ...]) -> None:
    if not isinstance(value, (int, float)):
        raise ParamError(path, f"is of type {type_}, so it takes one number, not {value!r}")
    is_integer = not type_.name.startswith("f")
    if is_integer and isinstance(value, float) and not value.is_integer():
        raise ParamError(path, f"is of type {type_}, and {value} is not whole; for a float's bits write bits({value})")
    try:
        struct.pack_into(_FORMATS[type_.name], content, offset, int(value) if is_integer else value)
    except (OverflowError, struct.error):
        raise ParamError(path, f"is of type {type_}, which cannot hold {value}") from None


def _fields(type_: StructType, value: Any, path: tuple[str | int, ...]) -> list[Any]:
    names = [member.name for member in type_.members]
    if not isinstance(value, dict):
        if len(names) == 1:
            return [value]
        if _ends_in_rest(value) and len(value) <= len(names) + 1:
            unnamed = type_.members[len(value) - 1 :]
            rest = (value[-1] if isinstance(each.type, StructType) else value[-1][OTHER_FIELDS] for each in unnamed)
            return [*value[:-1], *rest]
        if isinstance(value, list | tuple) and len(value) == len(names):
            return list(value)
        if path and value == 0:
            return [0] * len(names)
        raise ParamError(path, f"is a struct, so it takes a mapping of its fields: {', '.join(names)}")
    if list(value) == names:
        return list(value.values())
    if unknown := [name for name in value if name not in (*names, OTHER_FIELDS)]:
        raise ParamError((*path, unknown[0]), f"is not a field of struct {type_}{did_you_mean(unknown[0], names)}")
    if (missing := [name for name in names if name not in value]) and OTHER_FIELDS not in value:
        raise ParamError(path, f'lacks {", ".join(missing)}; set each field, or add "*": 0 for the rest')
    return [value.get(name, value.get(OTHER_FIELDS)) for name in names]


def _ends_in_rest(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[-1], dict) and set(value[-1]) == {OTHER_FIELDS}


def _padded(type_: Any, value: Any, rest: Any) -> Any:
    """A short list, filled up by its own last item `"*": x`, or else by `rest`."""
    if not (type_.count and isinstance(value, list | tuple)):
        return value
    if _ends_in_rest(value):
        if isinstance(type_.element, StructType) and len(value) <= type_.count:
            return [*value, *value[-1:] * (type_.count - len(value))]
        value, rest = value[:-1], value[-1][OTHER_FIELDS]
    elif rest is None or len(value) == type_.count:
        return value
    is_flat = all(isinstance(item, int | float) for item in value)
    width = (getattr(type_.element, "count", None) or 1) if is_flat else 1
    return [*value, *[rest] * (type_.count * width - len(value))]


def _items(type_: Any, value: Any, path: tuple[str | int, ...]) -> list[Any]:
    if isinstance(value, dict) and not isinstance(type_, ArrayType) and set(value) <= {*"xyzw"[: type_.count], "*"}:
        return [value.get(axis, value.get(OTHER_FIELDS)) for axis in "xyzw"[: type_.count]]
    if isinstance(value, int | float):
        return [value] * (type_.count or 1)
    if not isinstance(value, list | tuple):
        raise ParamError(path, f"is of type {type_}, so it takes a list")
    width = getattr(type_.element, "count", None)
    is_flat = all(isinstance(item, int | float) for item in value)
    if width and is_flat and len(value) == width * (type_.count or len(value) // width):
        return [value[start : start + width] for start in range(0, len(value), width)]
    if len(value) != (type_.count or len(value)):
        hint = '; add "*": 0 for the rest' * (len(value) < type_.count)
        raise ParamError(path, f"is of type {type_}, so it takes {type_.count} items, not {len(value)}{hint}")
    return list(value)
