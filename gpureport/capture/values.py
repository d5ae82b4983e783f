"""A binding's bytes in the form that is easiest to read: params in the config, a typed array, or else raw bytes."""

import io
import json
from typing import Any

import numpy as np

from gpureport.init.lines import quoted
from gpureport.numerics.dtypes import DTYPES, Array
from gpureport.plan.buffers import regions_of
from gpureport.wgsl.types import DataType, ScalarType, StructType, runtime_array

_MAX_PARAM_BYTES = 512


def param_text(type_: DataType, data: bytes) -> str | None:
    """None where the config's numbers would not give the same bits, or would be too many to read."""
    if runtime_array(type_) or not type_.size <= min(len(data), _MAX_PARAM_BYTES):
        return None
    content = np.frombuffer(data, np.uint8)
    floats = [region.of(content, 1) for region in regions_of(type_) if region.dtype.kind == "f"]
    return _text(type_, data, 0) if all(np.isfinite(values).all() for values in floats) else None


def _text(type_: DataType, data: bytes, offset: int) -> str:
    if isinstance(type_, ScalarType):
        value: Any = np.frombuffer(data, DTYPES[type_.name], 1, offset)[0]
        is_short_enough = abs(value.item()) < 1e38 and type(value)(float(str(value))) == value
        return str(value) if is_short_enough else json.dumps(value.item())
    if isinstance(type_, StructType):
        fields = (f"{quoted(each.name)}: {_text(each.type, data, offset + each.offset)}" for each in type_.members)
        return f"{{{', '.join(fields)}}}"
    items = (_text(type_.element, data, offset + index * type_.stride) for index in range(type_.count or 0))
    return f"[{', '.join(items)}]"


def array_of(type_: DataType, data: bytes) -> Array:
    """Typed only where that keeps every byte: one type of scalar, no padding, and no NaN, which has a payload."""
    content, (region, *others) = np.frombuffer(data, np.uint8), regions_of(type_)
    records, rest = divmod(len(data), region.payload_bytes)
    tail = runtime_array(type_)
    if others or rest or region.payload_bytes != (tail.type if tail else type_).size or (records != 1 and not tail):
        return content
    typed = region.of(content, records)
    return content if typed.dtype.kind == "f" and np.isnan(typed).any() else typed


def npy_bytes(array: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()
