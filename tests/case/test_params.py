"""Params, bindings and defines reach the kernel as the config gives them."""

import pytest
from twins import MAIN, one_check, shader, write_project

from gpureport import ConfigError

PARAMS = "struct Inner { a: vec3f, b: i32 } struct P { flag: u32, inner: Inner, m: mat2x2f, rest: vec2u, raw: u32 }"


USE_PARAMS = """
    y[0] = p.inner.a.z; y[1] = f32(p.inner.b); y[2] = p.m[1].x; y[3] = f32(p.rest.y + p.flag);
    y[4] = bitcast<f32>(p.raw);
"""


@pytest.mark.parametrize("space", ["uniform", "storage", "immediate"])
def test_params_in_each_address_space(twins, space):
    config = """
        shapes: {n: 7}
        params:
          p: {inner: {a: [1, 2, n], b: -n}, m: [[1, 2], [3, 4]], raw: bits(0.25), "*": 0}
        dispatch: 1
        expect: {y: [n, -n, 3, 0, 0.25]}
    """
    binding = "" if space == "immediate" else "@group(0) @binding(1)"
    kernel = shader(USE_PARAMS, f"{PARAMS} {binding} var<{space}> p: P;", y="array<f32>")
    twins(config, kernel, ("p.m[1].x", "p.m[0].y", "mismatch"))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ("{flag: 1}", "'p' lacks inner, m, rest, raw"),
        ("{flags: 1}", "'p.flags' is not a field of struct P; did you mean 'flag'"),
        ("{raw: 0.25, '*': 0}", r"write bits\(0.25\)"),
        ("{flag: -1, '*': 0}", "u32, which cannot hold -1"),
        ("{rest: [1, 2, 3], '*': 0}", "takes 2 items, not 3"),
    ],
)
def test_params_that_do_not_fit_are_refused(run_config, tmp_path, params, cause):
    kernel = shader(USE_PARAMS, PARAMS, y="array<f32>", p="uniform P")
    with pytest.raises(ConfigError, match=cause):
        run_config(
            write_project(tmp_path, one_check(f"params: {{p: {params}}}\ndispatch: 1\nexpect: {{y: 0}}", kernel))
        )


def test_bind_groups_with_gaps_and_a_reused_binding(twins):
    kernel = f"""
        @group(3) @binding(7) var<storage> x: array<f32>;
        @group(0) @binding(2) var<storage, read_write> y: array<f32>;
        @group(0) @binding(2) var<storage> for_another_entry_point: array<u32>;
        @group(1) @binding(0) var<uniform> a: f32;
        {MAIN} {{ y[id.x] = a * x[id.x]; }}
    """
    twins("inputs: {x: [5]}\nparams: {a: 3}\ndispatch: 5\nexpect: {y: 3 * x}", kernel, ("a * x", "a + x", "mismatch"))


def test_probes_run_beside_three_uniforms(twins):
    """A probe that added a fourth crashed Mesa 22.3."""
    body = """if i < a.x {
        var s = 0u;
        for (var j = 0u; j < b.x; j++) { for (var k = 0u; k < c.x; k++) { s++; } }
        y[i] = s;
    }"""
    kernel = shader(body, **dict.fromkeys("abc", "uniform vec4u"), y="array<u32>").replace("size(1)", "size(64)")
    config = "params: {a: 5, b: 2, c: 3}\ndispatch: 5\nexpect:\n  y: full(5, 6)"
    assert "reorder" in twins(config, kernel, ("k < c.x", "k < b.x", "mismatch")).cases[0].probes


def test_each_pass_has_its_own_binds_params_and_overrides(twins):
    config = """
        inputs: {x: [5]}
        scratch: {between: [5]}
        params: {p: {scale: 2, shift: 1}}
        passes:
          - {dispatch: 5, bind: {source: x, sink: between}}
          - {dispatch: 5, bind: {source: between, sink: y}, params: {p: {scale: 3}}, overrides: {extra: 10}}
        expect: {y: 3 * (2 * x + 1) + 11}
    """
    kernel = shader(
        "sink[i] = p.scale * source[i] + p.shift + extra;",
        "struct P { scale: f32, shift: f32 } override extra = 0.0;",
        source="storage array<f32>",
        sink="array<f32>",
        p="uniform P",
    )
    twins(config, kernel, ("p.scale *", "2 *", "mismatch"))


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        ('{a: [1, 2], b: [3, 4, 5], "*": 9}', [1, 2, 9, 9, 3, 4, 5, 9, 9, 9, 9, 9]),
        ('{a: [1, "*"], b: [3, 4, "*": 7]}', [1, 0, 0, 0, 3, 4, 7, 7, 7, 7, 7, 7]),
        ('{a: x.shape, b: [[1], [2, 3]], "*": 0}', [2, 6, 0, 0, 1, 0, 0, 0, 2, 3, 0, 0]),
        ('[[1, 2, 3, 4], "*": 5]', [1, 2, 3, 4, 5, 5, 5, 5, 5, 5, 5, 5]),
    ],
)
def test_short_lists_are_padded(twins, value, wanted):
    body = f"inputs: {{x: [2, 6]}}\nparams:\n  p: {value}\ndispatch: 1\nexpect:\n  y: {wanted}"
    types = "struct P { a: vec4u, b: array<vec4u, 2> }"
    twins(body, shader("y = array(p.a, p.b[0], p.b[1]);", types, y="array<vec4u, 3>", p="uniform P"))


def test_the_rest_fills_structs_within_a_struct(twins):
    types = "struct Light { at: vec4u, kind: u32 } struct P { n: u32, lights: array<Light, 2> }"
    kernel = shader("y = vec3(p.n, p.lights[0].at.w, p.lights[1].kind);", types, y="vec3u", p="uniform P")
    twins('params: {p: {n: 2, "*": 7}}\ndispatch: 1\nexpect: {y: [2, 7, 7]}', kernel)


@pytest.mark.parametrize("size", ["4, 1, 1", "n // 2, 2", "4u, 1u"])
def test_quoted_define_with_commas_is_text(twins, size):
    body = f'shapes: {{n: 4}}\ndefines: {{SIZE: "{size}"}}\ndispatch: 1\nexpect: {{y: ones(n)}}'
    kernel = "@compute @workgroup_size(SIZE) fn main(@builtin(local_invocation_index) i: u32) { y[i] = 1; }"
    twins(body, f"@group(0) @binding(0) var<storage, read_write> y: array<f32>;\n{kernel}")
