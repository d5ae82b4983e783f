"""Corners of the language, each with a result worked out by hand."""

import re

import numpy as np
import pytest
from engines.builtin_calls import CALLS
from engines.running import kernel_of, run
from engines.test_subgroups import MODELS

from gpureport.engines.tint import refusal_of
from gpureport.wgsl.semantics.builtins import _FURTHER_ARGUMENTS, OVERLOADS

ATOMICS = "var<workgroup> w: atomic<u32>; var<workgroup> s: atomic<i32>;"
# Declarations, a body for two invocations, and what it leaves of [10, 20, 30, 40].
ON_BOTH = {
    "64-bit integers": ("", "out[i] = u32((i64(i) - 2li) * 5000000000li >> 32u) + u32(u64(i) << 40u >> 39u);", [-3, 0]),
    "f64": ("", "out[i] = u32((f64(i) + 16777216.0lf) * 2.0) + u32(bitcast<u64>(f64(i)) >> 62u);", [2**25, 2**25 + 2]),
    "float atomics": (
        "@group(0) @binding(1) var<storage, read_write> spare: atomic<f32>;",
        "atomicAdd(&spare, 1.25); storageBarrier(); out[i] = u32(atomicLoad(&spare) * 2.0);",
        [5, 5],
    ),
    "wgpu's subgroups": ("", "subgroupBarrier(); out[i] = subgroupBallot().x;", [3, 3]),
    "no parentheses": ("", "out[i] = 1u + i << 2u & 7u | 8u;", [12, 8]),
    "a plain load and store of an atomic": (ATOMICS, "w = 5u; workgroupBarrier(); out[i] = w + i;", [5, 6]),
    "atomics": (
        ATOMICS,
        """atomicStore(&w, 12u); workgroupBarrier(); atomicSub(&w, 1u); atomicMin(&s, -i32(i)); workgroupBarrier();
        atomicMax(&s, -5); atomicAnd(&w, 14u); workgroupBarrier(); atomicOr(&w, 16u); atomicXor(&w, i << 5u);
        textureBarrier(); workgroupBarrier(); out[i] = atomicLoad(&w) + u32(atomicLoad(&s));""",
        [57, 57],
    ),
    "exchanges": (
        "var<workgroup> w: array<atomic<u32>, 2>;",
        """let old = atomicExchange(&w[i], 7u); let tried = atomicCompareExchangeWeak(&w[i], 7u + i, 100u);
        out[i] = old + tried.old_value + u32(tried.exchanged) + atomicLoad(&w[i]);""",
        [108, 14],
    ),
    "a uniform load": (
        "var<workgroup> w: array<vec2<u32>, 2>;",
        "w[i].y = i + 3u; out[i] = workgroupUniformLoad(&w)[1u - i].y * arrayLength(&out);",
        [16, 12],
    ),
    "the order of evaluation": (
        "var<private> n = 1u; fn next() -> u32 { n *= 2u; return n; }",
        "var a: array<u32, 9>; a[next()] = n + next() + n; n += next(); out[i] = a[2] * 100u + n;",
        [1012, 1012],
    ),
    "a loop's variable": ("", "for (var k = 0u; k < 3u; k++) { var v: vec2<u32>; v[i]++; out[i] += v.x; }", [13, 20]),
    "a shadowed buffer": ("", "let p = &out; { var out = i; out++; p[i] = out; } out[i] *= 3u;", [3, 6]),
    "overrides": (
        "override a = 2; override b = a * 2 + 1; var<private> c = b; var<workgroup> w: array<u32, b>;",
        "w[3u + i] = u32(c); workgroupBarrier(); out[i] = w[4u - i] + i;",
        [5, 6],
    ),
}
BUFFER = "@group(0) @binding(1) var<storage, read_write> spare: buffer;"
ON_THE_SIMULATOR = {
    "a swizzle is assigned": ("", "var v = vec4(1u, 2, 3, 4); v.wx = v.xw + i; out[i] = v.x * 10u + v.w;", [41, 52]),
    "a swizzle is updated": (
        "var<workgroup> w: array<vec3<u32>, 2>;",
        "w[i] = vec3(1u, 2, 3); let p = &w[i]; p.zx *= 3u; p.zyx.xy += vec2(i); p.yx[i] = 0u; out[i] = dot(*p, *p);",
        [90, 109],
    ),
    "buffer views": (
        BUFFER,
        """*bufferView<vec2<u32>>(&spare, 8u * i) = vec2(i + 1u, 7u); storageBarrier();
        let rest = bufferView<array<u32>>(&spare, 4u); let some = bufferArrayView<array<u32>>(&spare, 8u * i, 8u);
        out[i] = bufferLength(&spare) * 1000u + arrayLength(rest) * 100u + arrayLength(some) * 10u + some[0];""",
        [32721, 32722],
    ),
    "a buffer of a fixed size": (
        "var<workgroup> w: buffer<24>; fn size(p: ptr<workgroup, buffer>) -> u32 { return bufferLength(p); }",
        "*bufferView<f32>(&w, 4u * i) = 1.0; out[i] = size(&w) + (*bufferView<u32>(&w, 4u * i) >> 23u);",
        [151, 151],
    ),
    "pointers to parts of a buffer": (
        "fn twice(p: ptr<storage, u32, read_write>) { *p *= 2u; }",
        "twice(&out[i]); if i == 1u { twice(&out[3]); }",
        [20, 40, 30, 80],
    ),
    "halves to words": ("", "out[i] = bitcast<u32>(vec2(f16(i), 2h));", [0x40000000, 0x40003C00]),
    "frexp of f16": ("", "let r = frexp(f16(i) + 3h); out[i] = u32(r.exp * 10) + u32(r.fract * 4h);", [23, 32]),
    "out of range": ("", "out[i] = out[3u + i] + array(1u, 2u)[i * 2u]; out[4u + i] = 9u;", [41, 0]),
}


def kernel_with(declarations, body):
    return kernel_of(f"""enable f16; @group(0) @binding(0) var<storage, read_write> out: array<u32>; {declarations}
    @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {{ {body} }}""")


def check(label, declarations, body, expected):
    buffers = {"out": np.array([10, 20, 30, 40], np.uint32), "spare": np.zeros(8, np.uint32)}
    out = run(label, kernel_with(declarations, body), buffers)["out"]
    assert out.view(np.int32).tolist() == [*expected, 30, 40][:4]


@pytest.mark.parametrize("label", ["simulator", "lavapipe"])
@pytest.mark.parametrize("name", ON_BOTH)
def test_on_both_engines(name, label):
    check(label, *ON_BOTH[name])


@pytest.mark.parametrize("name", ON_THE_SIMULATOR)
def test_on_the_simulator(name):
    assert refusal_of(kernel_with(*ON_THE_SIMULATOR[name][:2]).module.source) is None
    check("simulator", *ON_THE_SIMULATOR[name])


def test_every_built_in_function_is_tested():
    bodies = (body for _, body, _ in (ON_BOTH | ON_THE_SIMULATOR).values())
    called = set(re.findall(r"(\w+)[(<]", " ".join([*(call.text for call in CALLS), *MODELS, *bodies])))
    names = {name for names in OVERLOADS for name in names.split() if name.isalnum()} | set(_FURTHER_ARGUMENTS)
    for_fragments = {name for name in names if name.startswith(("dpd", "fwidth"))}
    assert names - called == {"negate", *for_fragments}  # which is spelled `-`
