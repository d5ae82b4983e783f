"""What subgroup matrices compute on the simulator, against NumPy, and what the front end refuses."""

import numpy as np
import pytest
from engines.running import kernel_of, simulated

from gpureport.engines import tint

DTYPES = {"f16": "f2", "f32": "f4", "i8": "i1", "u8": "u1", "i32": "i4", "u32": "u4"}
RNG = np.random.default_rng(0)


def shader(body, a="f32", y="f32", top="", extension="chromium_experimental_subgroup_matrix", threads=64):
    return f"""enable f16; enable {extension};
@group(0) @binding(0) var<storage, read> a: array<{a}>;
@group(0) @binding(1) var<storage, read_write> y: array<{y}>;
{top}
@compute @workgroup_size({threads}) fn main(@builtin(workgroup_id) w: vec3u) {{ _ = &a; _ = &y; {body} }}"""


def accepted(text):
    kernel = kernel_of(text)
    assert not (tint.refusal_of(kernel.module.source) or tint.pipeline_refusal_of(kernel))
    return kernel


@pytest.mark.parametrize("size", [8, 32, 64])
@pytest.mark.parametrize(
    ("part", "total"), [("f16", "f16"), ("f16", "f32"), ("f32", "f32"), ("i8", "i32"), ("u8", "u32"), ("u32", "u32")]
)
def test_a_product_of_oblong_matrices_in_each_type_and_order(part, total, size):
    data = RNG.integers(-9 if part[0] != "u" else 0, 10, (2, 24, 40)).astype(DTYPES[part])
    per_word = 4 if "8" in part else 1
    body = f"""let at = w.x * {960 // per_word}u;
        let left = subgroupMatrixLoad<subgroup_matrix_left<{part}, 32, 16>, row_major>(&a, at, {40 // per_word});
        let right = subgroupMatrixLoad<subgroup_matrix_right<{part}, 8, 32>>(&a, w.x * 960u + 644u, true, 40u);
        let once = subgroupMatrixMultiply<{total}>(left, right);
        subgroupMatrixStore<col_major>(&y, w.x * 128u, subgroupMatrixMultiplyAccumulate(left, right, once), 16);"""
    kernel = accepted(shader(body, part.replace("8", "32"), total))
    got = simulated(kernel, {"a": data, "y": np.zeros((2, 8, 16), DTYPES[total])}, (2, 1, 1), subgroup_size=size)["y"]
    wide = data.astype(np.int64)
    np.testing.assert_array_equal(got, 2 * wide[:, 16:, 4:36] @ wide[:, :16, :32].swapaxes(1, 2))


def test_they_live_in_arrays_structs_pointers_and_parameters():
    top = """alias M = subgroup_matrix_result<f32, 8, 8>;
        struct Pair { scale: f32, both: array<M, 2> }
        fn scale(to: ptr<function, M>, by: f32) { *to = subgroupMatrixScalarMultiply(*to, by); }
        fn fetch(source: ptr<storage, array<vec4f>>) -> M { return subgroupMatrixLoad<M, row_major>(source, 1, 2); }"""
    body = """var pair = Pair(3, array(M(5), subgroupMatrixScalarAdd(fetch(&a), 1)));
        for (var i = 0; i < 2; i++) {
            scale(&pair.both[i], pair.scale);
            subgroupMatrixStore<row_major>(&y, i * 64, subgroupMatrixScalarSubtract(pair.both[i], 2), 8);
        }"""
    arrays = {"a": np.arange(68, dtype="f4"), "y": np.zeros(128, "f4")}
    got = simulated(accepted(shader(body, "vec4f", top=top)), arrays, subgroup_size=32)["y"]
    assert got.tolist() == [13] * 64 + [(each + 1) * 3 - 2 for each in range(4, 68)]


def test_a_scalar_is_clamped_to_a_byte():
    body = "subgroupMatrixStore<row_major>(&y, 0, subgroupMatrixScalarAdd(subgroup_matrix_left<i8, 8, 8>(-3), 300), 2);"
    got = simulated(accepted(shader(body, y="i32")), {"a": np.zeros(2, "f4"), "y": np.zeros(64, "i1")})["y"]
    assert got.tolist() == [124] * 64


def test_wgpus_matrices_are_column_major_unless_transposed():
    top = "alias Sum = coop_mat8x8<f32, C>; fn put(to: ptr<storage, f32, read_write>, m: Sum) { coopStore(m, to, 9u); }"
    body = """let first = &a[64];
        var sum = coopMultiplyAdd(coopLoad<coop_mat8x8<f32, A>>(&a[0]), coopLoadT<coop_mat8x8<f32, B>>(first), Sum());
        sum += 2.0 * sum - coopLoadT<Sum>(&a[0], 8u);
        put(&y[1], sum);"""
    data = RNG.integers(-9, 10, (2, 8, 8)).astype("f4")
    kernel = kernel_of(shader(body, top=top, extension="wgpu_cooperative_matrix"))
    got = simulated(kernel, {"a": data, "y": np.zeros((8, 9), "f4")})["y"]
    np.testing.assert_array_equal(got[:, 1:].T, 3 * data[0].T @ data[1] - data[0])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("let m = subgroup_matrix_left<bool, 8, 8>();", "cannot hold bool"),
        ("let m = subgroup_matrix_left<f32, 0, 8>();", "rows and columns"),
        ("let m = L(1, 2);", "cannot be made from"),
        ("let m = L() + L();", "does not take"),
        ("let m = L()[0];", "no elements to index"),
        ("let m = subgroupMatrixMultiply<f32>(L(), L());", "does not take"),
        ("let m = subgroupMatrixMultiply<f32>(L(), subgroup_matrix_right<f32, 8, 16>());", "does not take"),
        ("let m = subgroupMatrixMultiply<i32>(L(), subgroup_matrix_right<f32, 8, 8>());", "does not take"),
        ("let m = subgroupMatrixLoad<L>(&a, 0, w.x > 0, 8);", "does not take"),
        ("let m = subgroupMatrixLoad<L, row_major>(&a[0], 0, 8);", "pointer to an array"),
        ("var own: array<f32, 64>; let m = subgroupMatrixLoad<L, row_major>(&own, 0, 8);", "function memory"),
        ("subgroupMatrixStore<row_major>(&a, 0, L(), 8);", "cannot be stored"),
        ("let m = coopLoad<L>(&a[0]);", "does not take"),
        ("var byte: u8;", "not declared"),
    ],
)
def test_what_chrome_refuses_cannot_be_typed(body, said):
    kernel = kernel_of(shader(body, top="alias L = subgroup_matrix_left<f32, 8, 8>;"))
    assert tint.refusal_of(kernel.module.source)
    assert said in kernel.errors[0].cause


def test_other_experiments_stay_closed_to_other_shaders():
    accepted(shader(""))
    assert tint.refusal_of(kernel_of(shader("", extension="chromium_disable_uniformity_analysis")).module.source)
