"""What WGSL's operators and pure built-in functions compute. Constants and the simulator both use these."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gpureport.wgsl.types import ArrayType, DataType, MatrixType, Type, VectorType, scalar_of
from gpureport.wgsl.values import Lanes, Value, bits_of, components, converted, dtype_of, each_array, stacked, zero

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def pure_function(name: str, result: Type) -> Callable[..., Value] | None:
    """`name` is an operator, a built-in function, `convert` or `construct`. None if it needs memory or other lanes."""
    if name in _FUNCTIONS or not isinstance(result, DataType):
        return _FUNCTIONS.get(name)
    if name == "construct":
        return _constructor(result)
    if name == "convert":
        return partial(_converted_to, zero(result))
    if name == "bitcast" and (scalar := scalar_of(result)):
        return partial(_reinterpreted, dtype=dtype_of(scalar))
    return None


def _converted_to(model: Value, value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_converted_to, model, value))
    return converted(value, model.dtype)


def _constructor(type_: DataType) -> Callable[..., Value]:
    if isinstance(type_, VectorType):
        return partial(_vector, type_.count)
    if isinstance(type_, MatrixType):
        return lambda *parts: stacked(*parts).reshape(type_.count, type_.element.count, -1)
    return partial(each_array, stacked) if isinstance(type_, ArrayType) else lambda *members: members


def _vector(count: int, *parts: Lanes) -> Lanes:
    scalars = components(parts)
    return stacked(*scalars) if len(scalars) > 1 else np.repeat(parts[0][None], count, axis=0)


def _safe_divisor(a: Lanes, b: Lanes) -> Lanes:
    """Dividing by zero, or the lowest integer by -1, gives the dividend and no remainder."""
    is_undefined = b == 0
    if a.dtype.kind == "i":
        is_undefined = is_undefined | ((b == -1) & (a == np.iinfo(a.dtype).min))
    return np.where(is_undefined, b.dtype.type(1), b) if is_undefined.any() else b


def _divide(a: Lanes, b: Lanes) -> Lanes:
    if a.dtype.kind == "f":
        return a / b
    b = _safe_divisor(a, b)
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


def _remainder(a: Lanes, b: Lanes) -> Lanes:
    return np.fmod(a, b if a.dtype.kind == "f" else _safe_divisor(a, b))


def _shift(direction: np.ufunc) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, count: direction(a, (count & (8 * a.itemsize - 1)).astype(a.dtype, copy=False))


# Those on matrices are with the rest of linear algebra.
_OPERATORS: dict[str, Callable[..., Lanes]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": _divide, "%": _remainder},
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor, "&&": np.logical_and, "||": np.logical_or},
    **{"<<": _shift(np.left_shift), ">>": _shift(np.right_shift)},
    "abstract>>": lambda a, count: a >> np.minimum(count, 63),  # its count is not taken modulo a width
    **{"negate": np.negative, "!": np.logical_not, "~": np.invert},
}


def _widened(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """Worked out in f64 and rounded once, so that the result does not depend on the host's vector units."""
    return lambda *arrays: function(*[array.astype(np.float64) for array in arrays]).astype(arrays[0].dtype)


def _clamp(x: Lanes, low: Lanes | float, high: Lanes | float) -> Lanes:
    return np.fmin(np.fmax(x, low), high)


def _smoothstep(low: Lanes, high: Lanes, x: Lanes) -> Lanes:
    t = _clamp((x - low) / (high - low), 0, 1)
    return np.asarray(t * t * (3 - 2 * t))


def _ldexp(x: Lanes, exponent: Lanes) -> Lanes:
    return np.ldexp(x.astype(np.float64), np.clip(exponent, -4096, 4096).astype(np.int32)).astype(x.dtype)


_ROUNDED_ONCE: dict[str, Callable[..., Lanes]] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "log", "log2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "degrees": lambda x: x * (180 / math.pi),
    "fma": lambda a, b, c: a * b + c,
    "inverseSqrt": lambda x: 1 / np.sqrt(x),
    "mix": lambda a, b, t: a * (1 - t) + b * t,
    "pow": np.power,
    "radians": lambda x: x * (math.pi / 180),
    "smoothstep": _smoothstep,
}

# These work on each component alone.
_MATHS: dict[str, Callable[..., Value]] = {
    **{name: _widened(function) for name, function in _ROUNDED_ONCE.items()},
    **{name: getattr(np, name) for name in ("abs", "ceil", "floor", "sign", "sqrt", "trunc")},
    "all": lambda x: x.all(axis=0) if x.ndim > 1 else x,
    "any": lambda x: x.any(axis=0) if x.ndim > 1 else x,
    "clamp": _clamp,
    "fract": lambda x: x - np.floor(x),
    "frexp": np.frexp,
    "ldexp": _ldexp,
    "max": np.fmax,
    "min": np.fmin,
    "modf": lambda x: (x - np.trunc(x), np.trunc(x)),
    "quantizeToF16": lambda x: x.astype(np.float16).astype(x.dtype),
    "round": np.rint,
    "saturate": lambda x: _clamp(x, 0, 1),
    "select": lambda if_false, if_true, condition: np.where(condition, if_true, if_false),
    "step": lambda edge, x: (edge <= x).astype(x.dtype),
}


def _sum(terms: Lanes | list[Lanes]) -> Lanes:
    return reduce(np.add, terms)


def _dot(a: Lanes, b: Lanes) -> Lanes:
    return _sum(a * b)


def _length(x: Lanes) -> Lanes:
    return np.sqrt(_dot(x, x)) if x.ndim > 1 else np.abs(x)


def _cross(a: Lanes, b: Lanes) -> Lanes:
    return np.asarray(a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]])


def _refract(incident: Lanes, normal: Lanes, ratio: Lanes) -> Lanes:
    cosine = _dot(normal, incident)
    k = 1 - ratio * ratio * (1 - cosine * cosine)
    return np.where(k < 0, 0, ratio * incident - (ratio * cosine + np.sqrt(k)) * normal)


def _determinant(m: Lanes) -> Lanes:
    if len(m) == 1:
        return np.asarray(m[0, 0])
    terms = [m[0, row] * _determinant(np.delete(m[1:], row, axis=1)) for row in range(len(m))]
    return _sum([-term if row % 2 else term for row, term in enumerate(terms)])


def _matrix_times_vector(m: Lanes, v: Lanes) -> Lanes:
    return _sum(m * v[:, None])


# Each product and each sum is rounded to the operands' type, as on a GPU.
LINEAR: dict[str, Callable[..., Lanes]] = {
    "cross": _cross,
    "determinant": _determinant,
    "distance": lambda a, b: _length(a - b),
    "dot": _dot,
    "faceForward": lambda a, b, c: np.where(_dot(b, c) < 0, a, -a),
    "length": _length,
    "normalize": lambda v: v / _length(v),
    "reflect": lambda incident, normal: incident - 2 * _dot(normal, incident) * normal,
    "refract": _refract,
    "transpose": lambda m: m.swapaxes(0, 1),
    "matrix*vector": _matrix_times_vector,
    "vector*matrix": lambda v, m: _matrix_times_vector(m.swapaxes(0, 1), v),
    "matrix*matrix": lambda a, b: stacked(*[_matrix_times_vector(a, column) for column in b]),
}


def _reinterpreted(value: Lanes, dtype: np.dtype[Any] | type) -> Lanes:
    """The same bytes as scalars of another type. One scalar has no component axis."""
    if np.dtype(dtype).itemsize == value.itemsize:
        return value.view(dtype)
    result = np.ascontiguousarray(np.atleast_2d(value).T).view(dtype).T
    return result[0] if len(result) == 1 else result


def _count_ones(x: Lanes) -> Lanes:
    return np.bitwise_count(bits_of(x)).astype(x.dtype)


def _bit_length(x: Lanes) -> Lanes:
    smeared = bits_of(x)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> shift)
    return np.bitwise_count(smeared).astype(x.dtype)


def _trailing_zeros(x: Lanes) -> Lanes:
    return _count_ones(~x & (x - 1))


def _reverse_bits(x: Lanes) -> Lanes:
    return _REVERSED_BYTES[np.ascontiguousarray(x).view(np.uint8)].view(x.dtype).byteswap()


def _field(x: Lanes, offset: Lanes, count: Lanes) -> tuple[Lanes, Lanes]:
    """Cut to the type's width. NumPy shifts every bit out where the count is that width."""
    width = 8 * x.itemsize
    offset = np.minimum(offset, width)
    return offset.astype(x.dtype), np.minimum(count, width - offset).astype(x.dtype)


def _extract_bits(x: Lanes, offset: Lanes, count: Lanes) -> Lanes:
    (offset, count), width = _field(x, offset, count), 8 * x.itemsize
    return np.where(count == 0, 0, (x << (width - offset - count)) >> (width - count))


def _insert_bits(x: Lanes, new: Lanes, offset: Lanes, count: Lanes) -> Lanes:
    offset, count = _field(x, offset, count)
    mask = ((x.dtype.type(1) << count) - 1) << offset
    return np.asarray((x & ~mask) | ((new << offset) & mask))


def _normalised(dtype: type) -> tuple[Callable[[Lanes], Lanes], Callable[[Lanes], Lanes]]:
    """The functions that pack and unpack one snorm or unorm format."""
    scale, least = np.iinfo(dtype).max, -1 if np.iinfo(dtype).min else 0

    def pack(v: Lanes) -> Lanes:
        return _reinterpreted(np.floor(0.5 + scale * _clamp(v, least, 1)).astype(dtype), np.uint32)

    return pack, lambda word: np.maximum(_reinterpreted(word, dtype).astype(np.float32) / scale, least)


def _unpack_bytes(word: Lanes, is_signed: bool) -> Lanes:
    return _reinterpreted(word, np.int8 if is_signed else np.uint8).astype(np.int32 if is_signed else np.uint32)


def _pack_bytes(v: Lanes) -> Lanes:
    return _reinterpreted(v.astype(np.uint8), np.uint32)


_FORMATS = {"4x8snorm": np.int8, "4x8unorm": np.uint8, "2x16snorm": np.int16, "2x16unorm": np.uint16}

# Bit fields and packing.
_BITS: dict[str, Callable[..., Lanes]] = {
    **{
        verb + name: function
        for name, dtype in _FORMATS.items()
        for verb, function in zip(("pack", "unpack"), _normalised(dtype), strict=True)
    },
    "countLeadingZeros": lambda x: 8 * x.itemsize - _bit_length(x),
    "countOneBits": _count_ones,
    "countTrailingZeros": _trailing_zeros,
    "dot4I8Packed": lambda a, b: _dot(_unpack_bytes(a, True), _unpack_bytes(b, True)),
    "dot4U8Packed": lambda a, b: _dot(_unpack_bytes(a, False), _unpack_bytes(b, False)),
    "extractBits": _extract_bits,
    "firstLeadingBit": lambda x: _bit_length(np.where(x < 0, ~x, x)) - 1,
    "firstTrailingBit": lambda x: np.where(x == 0, ~x, _trailing_zeros(x)),
    "insertBits": _insert_bits,
    "pack2x16float": lambda v: _reinterpreted(v.astype(np.float16), np.uint32),
    "pack4xI8": _pack_bytes,
    "pack4xI8Clamp": lambda v: _pack_bytes(np.clip(v, -128, 127)),
    "pack4xU8": _pack_bytes,
    "pack4xU8Clamp": lambda v: _pack_bytes(np.minimum(v, 255)),
    "reverseBits": _reverse_bits,
    "unpack2x16float": lambda word: _reinterpreted(word, np.float16).astype(np.float32),
    "unpack4xI8": lambda word: _unpack_bytes(word, True),
    "unpack4xU8": lambda word: _unpack_bytes(word, False),
}


_FUNCTIONS: dict[str, Callable[..., Value]] = {**_OPERATORS, **_MATHS, **LINEAR, **_BITS}
