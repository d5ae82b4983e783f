"""Each kernel reads its data through WGSL's own types, so a wrong packing shows as a wrong result."""

import pytest
from twins import assert_twins, one_check, shader


@pytest.mark.parametrize(
    ("dtype", "right", "wrong"),
    [
        ("i8", "extractBits(i32(x[i / 4]), i % 4 * 8, 8u)", "extractBits(x[i / 4], i % 4 * 8, 8u)"),
        ("u8", "extractBits(x[i / 4], i % 4 * 8, 8u)", "extractBits(x[i / 4], 24 - i % 4 * 8, 8u)"),
        ("int16", "extractBits(i32(x[i / 2]), i % 2 * 16, 16u)", "extractBits(x[i / 2], i % 2 * 16, 16u)"),
        ("f16", "unpack2x16float(x[i / 2])[i % 2]", "unpack2x16float(x[i / 2]).x"),
        ("f32", "bitcast<f32>(x[i])", "x[i] + 0"),
    ],
)
def test_type_packed_into_words(twins, dtype, right, wrong):
    config = f"inputs: {{x: {{shape: [13], dtype: {dtype}}}}}\ndispatch: 13\ntolerance: exact\nexpect: {{y: x}}"
    twins(config, shader(f"y[i] = f32({right});", x="array<u32>", y="array<f32>"), (right, wrong, "mismatch"))


def test_packed_output_may_spoil_the_rest_of_its_last_word(twins):
    config = """
        inputs: {x: [7]}
        outputs: {y: {dtype: f16}}
        precision: f32
        dispatch: 4
        expect: {y: x / 3}
    """
    body = "y[i] = pack2x16float(vec2f(x[2 * i], x[min(2 * i + 1, 6u)]) / 3);"
    twins(config, shader(body, x="array<f32>", y="array<u32>"), (") / 3);", ").yx / 3);", "mismatch"))


def test_four_bit_codes_are_packed_by_a_derived_input(twins):
    config = """
        inputs:
          x: {dtype: u8, value: "codes[::2] | codes[1::2] << 4"}
          codes: {shape: [22], dtype: u8, range: [0, 15]}
        dispatch: 22
        expect: {y: codes - 8}
    """
    body = "y[i] = i32((x[i / 8] >> (i % 8 * 4)) & 15) - 8;"
    twins(config, shader(body, x="array<u32>", y="array<i32>"), ("& 15", "& 7", "mismatch"))


def test_vec3_is_padded_and_a_matrix_is_indexed_by_column_first(twins):
    config = """
        inputs: {m: [5, 2, 3], v: [5, 2]}
        dispatch: 5
        expect:
          y: einsum('ncr,nc->nr', m, v)
    """
    kernel = shader("y[i] = m[i] * v[i];", m="array<mat2x3f>", v="array<vec2f>", y="array<vec3f>")
    twins(config, kernel, ("* v[i]", "* v[i].yx", "mismatch"))


PARTICLE = "struct Particle { position: vec3f, id: u32, @align(32) @size(20) mass: f32, velocity: vec2f }"


def test_array_of_structs_by_field_in_place(twins):
    config = """
        inputs:
          p:
            shape: [9]
            fields:
              mass: {range: [1, 2]}
              id: {value: arange(9)}
        dispatch: 9
        expect:
          p:
            velocity: p.velocity + p.position[:, :2] / p.mass[:, None] + p.id[:, None]
    """
    step = "p[i].velocity += p[i].position.xy / clamp(p[i].mass, 1.0, 2.0) + f32(i);"
    twins(
        config,
        shader(step, PARTICLE, p="array<Particle>"),
        ("position.xy", "position.xz", "mismatch"),
        ("f32(i);", "f32(i); p[i].id = 0;", "input-changed"),
    )


@pytest.mark.parametrize("field", ["p.mass", "p.items.mass"])
@pytest.mark.parametrize("expected", ["p.mass", "p.items.mass"])
def test_name_of_a_wrapped_array_may_be_left_out(twins, field, expected):
    config = f"""
        inputs: {{p: [9], {field}: {{range: [1, 2]}}}}
        outputs: {{{field}: {{tolerance: exact}}}}
        dispatch: 9
        expect: {{{expected}: 2 * {field}}}
    """
    types = PARTICLE + "struct Particles { items: array<Particle> }"
    kernel = shader("p.items[i].mass = 2 * clamp(p.items[i].mass, 1.0, 2.0);", types, p="Particles")
    report = twins(config, kernel, ("= 2 *", "= 2.0000003 *", "mismatch"))
    assert report.cases[0].tolerance == "exact, from the config"


def test_fields_of_an_output_inherit_its_shape(twins):
    config = """
        outputs: {p: [9]}
        dispatch: 9
        expect:
          p: {position: 0.5, id: arange(9), mass: 1, velocity: 0}
    """
    kernel = shader("p[i] = Particle(vec3f(0.5), i, 1, vec2f());", PARTICLE, p="array<Particle>")
    twins(config, kernel, ("let i = id.x;", "let i = min(id.x, 7u);", "unwritten"))


@pytest.mark.parametrize("expected", ["v", "v.data"])
def test_runtime_array_behind_a_header(twins, expected):
    config = f"""
        inputs: {{v: [11]}}
        params: {{v: {{scale: 3, count: 11}}}}
        dispatch: 16
        expect: {{{expected}: 3 * v}}
    """
    types = "struct Vector { scale: f32, count: u32, @align(16) data: array<f32> }"
    kernel = shader("if i < v.count { v.data[i] *= v.scale; }", types, v="Vector")
    twins(config, kernel, ("i < v.count", "i <= v.count", "out-of-bounds"))


def test_array_length_is_that_of_the_data(twins):
    types = "struct Vector { @size(12) scale: f32, data: array<vec3f> }"
    kernel = shader("y = arrayLength(&v.data);", types, v="Vector", y="u32")
    twins("inputs: {v: [7, 3]}\ndispatch: 1\nexpect: {y: 7}", kernel, ("v.data)", "v.data) - 1", "mismatch"))


def test_struct_of_one_type_may_be_one_array(twins):
    config = """
        inputs: {z: [6, 2]}
        dispatch: 6
        expect:
          y: z[:, 0] - z[:, 1]
    """
    kernel = shader("y[i] = z[i].re - z[i].im;", "struct Z { re: f32, im: f32 }", z="array<Z>", y="array<f32>")
    twins(config, kernel, ("z[i].im", "z[0].im", "mismatch"))


BF16 = """
fn load(i: u32) -> f32 { return bitcast<f32>((x[i / 2] >> (i % 2 * 16)) << 16); }
fn packed(value: f32) -> u32 { let b = bitcast<u32>(value); return (b + 0x7fff + ((b >> 16) & 1)) >> 16; }
"""


def test_bf16_input_leaves_the_bound_that_of_f32(twins):
    body = """
        inputs: {x: {shape: [7], dtype: bf16, range: [-0.3, 1e6]}}
        dispatch: 7
        expect: {y: x / 3}
    """
    kernel = shader("y[i] = load(i) / 3;", BF16, x="storage array<u32>", y="array<f32>")
    twins(body, kernel, ("(i) / 3;", "(i) / 3.0001;", "mismatch"), ("i % 2 * 16", "16 - i % 2 * 16", "mismatch"))


def test_reference_sees_the_very_bf16_that_the_kernel_does(twins):
    body = "inputs: {x: {shape: [4, 2], dtype: bf16}}\ndispatch: 4\nexpect:\n  y: max(x, axis=1)\ntolerance: exact"
    twins(body, shader("y[i] = max(load(2 * i), load(2 * i + 1));", BF16, x="storage array<u32>", y="array<f32>"))


@pytest.mark.parametrize(
    ("rounding", "keys"),
    [("+ 0x7fff", "expect: {y: x / 3}"), ("+ 0", "expect: {y: bf16(x / 3)}"), ("+ 0", "expect: {python: hooks.py:f}")],
)
def test_bf16_output_may_be_rounded_either_way(run_config, tmp_path, rounding, keys):
    body = f"inputs: {{x: {{shape: [64], dtype: bf16}}}}\noutputs: {{y: {{dtype: bf16}}}}\ndispatch: 32\n{keys}"
    store = "y[i] = packed(load(2 * i) / 3) | (packed(load(2 * i + 1) / 3) << 16);"
    kernel = shader(store, BF16.replace("+ 0x7fff", rounding), x="storage array<u32>", y="array<u32>")
    files = one_check(body, kernel, hooks="def f(x): return {'y': x / 3}")
    faults = ("1) / 3)", "1) / 3.1)", "mismatch"), ("dispatch: 32", "dispatch: 31", "unwritten")
    assert_twins(run_config, tmp_path, files, *faults)
