"""A call of each overload of WGSL's operators and pure built-in functions, with its domain and its accuracy."""

from dataclasses import dataclass

import numpy as np

from gpureport.wgsl.types import ScalarType
from gpureport.wgsl.values import dtype_of

FLOATS, INTEGERS = "f32 f16", "u32 i32"


@dataclass(frozen=True)
class Call:
    """In `text`, a, b and c are vec4s of type T, and n and m are vec4<u32>. `.G` is one shape, a scalar or a vector."""

    text: str
    scalar: str
    domain: tuple[float, float] | None = None  # of a, b and c; None for any number, edges included
    ulps: float = 0
    absolute: float = 0  # for f32. For f16, it is at least the 2**-7 that the spec gives its loosest functions.


def _calls(scalars, texts, **accuracy):
    shaped = dict.fromkeys(text.replace(".G", shape) for text in texts for shape in (".w", ".xyz"))
    return [Call(text.replace("<T>", f"<{each}>"), each, **accuracy) for each in scalars.split() for text in shaped]


def _unary(names):
    return [f"{name}(a.G)" for name in names.split()]


def _binary(operators):
    return [f"a.G {operator} b.G" for operator in operators.split()]


_ANY_NUMBER = [
    *(f"select(a.G, b.G, {test})" for test in (*_binary("== != < <= > >="), "a.x < c.x")),
    *("abs(a.G)", "min(a.G, b.G)", "max(a.G, b.G)", "clamp(a.G, min(b.G, c.G), max(b.G, c.G))"),
    *("u32(all(a.G < b.G))", "u32(any(!(a.G < b.G)))", "u32(bool(a.x) && (b.x < c.x || b.y < c.y))"),
    "vec4<u32>(((a < b) & (b < c)) | (a == c))",
]
_INTEGER = [
    *_binary("+ - * / & | ^"),
    *("~a.G", "a.G << n.G", "a.G >> n.G", "a.x * b", "a / b.x", "dot(a, b)", "vec4<u32>(a)", "vec4<i32>(a)"),
]
_BIT_COUNTS = _unary("countLeadingZeros countOneBits countTrailingZeros firstLeadingBit firstTrailingBit reverseBits")
_SQUARE = "mat3x3(a.xyz, b.xyz, c.xyz)"
_GEOMETRY = [
    *("dot(a, b)", "cross(a.xyz, b.xyz)", "length(a.G)", "distance(a.G, b.G)", "reflect(a, b)", "fma(a.G, b.G, c.G)"),
    *("mix(a.G, b.G, c.G)", "mix(a, b, c.x)", "smoothstep(a.G - 2, b.G + 2, c.G * 4)", "normalize(a + 2)"),
    *("refract(a * 0.25, b * 0.25, c.x * 0.5)", "refract(a * 0.25, b * 0.25, c.x + 3)"),
    *("faceForward(a, b + 2, c + 2)", "faceForward(a, b + 2, c - 2)"),
    *("determinant(mat2x2(a.xy, b.xy))", f"determinant({_SQUARE})", "determinant(mat4x4(a, b, c, a.yzwx * b))"),
    *("mat3x4(a, b, c) * b.xyz", "c * mat2x4(a, b)", "mat2x4(a, b) * mat3x2(c.xy, c.zw, a.xy)"),
    *("transpose(mat2x3(a.xyz, b.xyz))", f"{_SQUARE} * c.w + a.w * {_SQUARE}", "mat2x4(a, b) - mat2x4(c, a)"),
    "mat2x2<T>(a.x, a.y, b.z, c.w)",
]
_PACKED = ("4x8snorm", "4x8unorm", "2x16snorm", "2x16unorm")
_WIDE, _UNIT = (-60.0, 60.0), (-1.0, 1.0)

CALLS = [
    *_calls(f"{INTEGERS} {FLOATS}", _ANY_NUMBER),
    *_calls(f"{INTEGERS} u64 i64", _INTEGER[:-2]),
    *_calls(INTEGERS, [*_INTEGER[-2:], *_BIT_COUNTS, "extractBits(a.G, n.x, m.x)", "insertBits(a.G, b.G, n.x, m.x)"]),
    *_calls(INTEGERS, ["vec4<f32>(a)"], ulps=1),
    *_calls(INTEGERS, ["a.G % b.G"]),
    *_calls("i32", ["-a.G", "sign(a.G)", "pack4xI8(a)", "pack4xI8Clamp(a)", "bitcast<vec4<u32>>(a)"]),
    *_calls("u32", ["pack4xU8(a)", "pack4xU8Clamp(a)", "unpack4xI8(a.x)", "unpack4xU8(a.x)"]),
    *_calls("u32", ["dot4U8Packed(a.x, b.x)", "dot4I8Packed(a.x, b.x)"]),
    *_calls("u32", [f"unpack{format_}(a.x)" for format_ in _PACKED], ulps=3),
    # Only normal f16 numbers: a driver may flush the small ones, and assume that there is no NaN.
    *_calls("u32", ["unpack2x16float((a.x & 0xbfffbfffu) | 0x04000400u)"]),
    *_calls("u32", ["bitcast<vec4<f16>>((a.xy & vec2(0xbfffbfffu)) | vec2(0x04000400u))"]),
    *_calls(FLOATS, [*_unary("ceil floor round trunc sign saturate -"), "step(a.G, b.G)"]),
    *_calls(FLOATS, ["modf(a.G).fract", "modf(a.G).whole"]),
    *_calls("f32", ["frexp(a.G).fract", "frexp(a.G).exp"]),  # for f16, wgpu makes the exponent a 16-bit integer
    *_calls(FLOATS, ["vec4<i32>(a)", "vec4<u32>(a)", "vec4<f32>(a)"]),
    *_calls(f"{FLOATS} f64", [*_binary("+ - *"), "fract(a.G)", "a.x - b"], domain=_WIDE, ulps=1),
    *_calls(FLOATS, ["ldexp(a, vec4<i32>(n & vec4(7u)) - 3)", "vec4<f16>(a)"], domain=_WIDE, ulps=1),
    *_calls(FLOATS, ["degrees(a.G)", "radians(a.G)"], domain=_WIDE, ulps=3),
    *_calls(FLOATS, ["a.G / b.G", *_unary("sqrt inverseSqrt")], domain=(0.1, 900), ulps=5),
    *_calls(FLOATS, ["(floor(a.G) + 0.5) % 4.0"], domain=_WIDE, absolute=2**-16),
    *_calls(FLOATS, _unary("log log2"), domain=(0.01, 900), ulps=3, absolute=2**-21),
    *_calls(FLOATS, _unary("exp exp2"), domain=(-8, 8), ulps=19),
    *_calls(FLOATS, ["pow(a.G, b.G)"], domain=(0.5, 4), ulps=48),
    *_calls(FLOATS, _unary("sin cos"), domain=(-3.14, 3.14), absolute=2**-11),
    *_calls(FLOATS, _unary("tan"), domain=_UNIT, absolute=2**-9),
    *_calls(FLOATS, [*_unary("asin acos atan"), "atan2(a.G, b.G + sign(b.G + 0.3))"], domain=_UNIT, absolute=2**-10),
    *_calls(
        FLOATS, [*_unary("sinh cosh tanh asinh"), "acosh(a.G + 2.5)", "atanh(a.G / 2)"], domain=_UNIT, absolute=1e-5
    ),
    *_calls(FLOATS, _GEOMETRY, domain=_UNIT, ulps=16, absolute=2**-19),
    *_calls("f32", ["bitcast<vec4<u32>>(a)", "bitcast<i32>(a.x)"]),
    *_calls("f32", ["quantizeToF16(a.G)", "unpack2x16float(pack2x16float(a.xy))"], domain=_WIDE, ulps=2**13),
    # Off the halves, at which an intermediate value may be rounded either way.
    *_calls("f32", [f"pack{f}(floor(a.{'xyzw'[: int(f[0])]}) / 7)" for f in _PACKED], domain=(-9, 9)),
]


def operands(scalar, domain, count, rng):
    """Values for a, b and c."""
    dtype, shape = dtype_of(ScalarType(scalar)), (3, count, 4)
    if dtype.kind != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = np.array([0, 1, 2, 127, 128, 255, 256, low, low + 1, high, high // 2, high // 2 + 1], dtype)
        edges = np.concatenate([edges, -edges])
        usual = rng.integers(low, high, shape, dtype, endpoint=True) >> rng.integers(0, 32, shape).astype(dtype)
    elif domain:
        edges, usual = np.array([*domain, sum(domain) / 2]), rng.uniform(*domain, shape)
    else:
        info = np.finfo(dtype)
        edges = np.array([0, 0.5, 1, 1.5, 2.5, info.tiny, info.max, 1 / info.eps + 1, 2**31, 2**32, 1 - info.eps / 2])
        edges = edges[edges <= info.max]
        edges = np.concatenate([edges, -edges[1:]])  # WGSL may ignore the sign of zero
        usual = rng.choice([-1, 1], shape) * 2 ** rng.uniform(-4, 15, shape)
    return np.where(rng.random(shape) < 0.4, rng.choice(edges, shape), usual).astype(dtype)


def counts(count, rng):
    """Values for n and m."""
    edges = np.array([0, 1, 31, 32, 33, 63, 64, 0xFFFFFFFF], np.uint32)
    shape = (2, count, 4)
    return np.where(rng.random(shape) < 0.4, rng.choice(edges, shape), rng.integers(0, 32, shape, np.uint32))


def allowed_error(call, expected):
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape)
    absolute = max(call.absolute, 2**-7) if call.absolute and call.scalar == "f16" else call.absolute
    info = np.finfo(expected.dtype)
    flushed = float(info.tiny) if call.ulps else 0
    return absolute + flushed + call.ulps * float(info.eps) * np.abs(expected.astype(np.float64))
