import pytest
from sample_checks import Sample, outcomes
from texture_checks import COPY, only_case, per_texel

SHIFTED = "pad(src[:, 1:], [(0, 0), (0, 1), (0, 0)]{})"
MIRROR = Sample(
    """@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var t: texture_storage_2d<r32float, read_write>;
fn put(image: texture_storage_2d<r32float, read_write>, i: u32) { textureStore(image, vec2(i, 0), vec4(x[i])); }
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    put(t, id.x);
    textureBarrier();
    y[id.x] = textureLoad(t, vec2(id.x ^ 3, 0)).x;
}""",
    {"inputs": {"x": [8]}, "scratch": {"t": [1, 8]}, "dispatch": 2, "expect": {"y": "x[arange(8) ^ 3]"}},
)


@pytest.mark.parametrize("mode", ["", ", mode='edge'"])
def test_a_load_out_of_range_gives_neither_zero_nor_the_edge_for_sure(run_sample, mode):
    case = only_case(run_sample(per_texel("textureLoad(src, at + vec2(1, 0), 0)", SHIFTED.format(mode))))
    assert case.kind == "out-of-bounds"
    assert "reads 'src(7, 0)', and its size is 7 x 6" in case.message
    assert (case.finding.places[0].line, case.finding.places[0].role) == (10, "read here")


def test_a_level_out_of_range_is_found(run_sample):
    assert "reads 'src.mip1(0, 0)', and it has 1 level" in only_case(run_sample(COPY.edited("at, 0", "at, 1"))).message


def test_a_store_out_of_range_does_nothing_and_a_load_that_only_feeds_one_is_a_warning(run_sample):
    unguarded = COPY.edited("if any(at >= size) { return; }", "")
    case = only_case(run_sample(unguarded))
    assert (case.status, [warning.kind for warning in case.warnings]) == ("passed", ["out-of-bounds"])
    case = only_case(run_sample(unguarded.edited("(src, at,", "(src, min(at, size - 1),")))
    assert (case.status, case.warnings) == ("passed", ())


def test_only_a_texture_barrier_orders_texels_and_only_within_a_workgroup(run_sample):
    assert outcomes(run_sample(MIRROR)) == {("passed", None)}
    case = only_case(run_sample(MIRROR.edited("textureBarrier", "storageBarrier")))
    assert case.kind == "race"
    assert "'t(3, 0)'" in case.message or "'t(0, 0)'" in case.message
    assert "The storageBarrier() there does not order texture memory" in case.finding.fix
    across = MIRROR.edited("^ 3", "^ 7").with_keys(expect={"y": "flip(x)"})
    assert "no barrier parts workgroups" in only_case(run_sample(across)).message


def test_two_stores_to_one_texel_race(run_sample):
    sample = COPY.edited("(dst, at,", "(dst, at / 2,").edited("vec2i(textureDimensions(dst))", "vec2(6)")
    assert only_case(run_sample(sample.with_keys(expect=None, outputs={"dst": [3, 3, 4]}))).kind == "race"


def test_a_read_of_an_unwritten_texel_is_found(run_sample):
    case = only_case(run_sample(MIRROR.edited("put(t, id.x);", "if id.x != 5 { put(t, id.x); }")))
    assert case.kind == "uninitialised"
    assert "reads 't(5, 0)'" in case.message


def test_a_nearest_sample_on_the_edge_of_a_texel_may_take_either(run_sample):
    sample = per_texel("textureSampleLevel(src, s, uv, 0.0)", "src", samplers={"s": None})
    assert outcomes(run_sample(sample)) == {("passed", None)}
    on_edges = sample.edited("+ 0.5)", ")")
    assert only_case(run_sample(on_edges, use=["simulator"])).kind == "portability"
    assert outcomes(run_sample(on_edges.with_keys(shapes={"h": 4, "w": 8}))) == {("passed", None)}
    unreferenced = on_edges.with_keys(expect=None, outputs={"dst": ["h", "w", 4]})
    case = only_case(run_sample(unreferenced))
    assert (case.status, case.warnings) == ("passed", ())
