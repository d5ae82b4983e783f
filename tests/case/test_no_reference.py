"""A check with no `expect` is held to all that needs no formula."""

import pytest
from sample_checks import Sample, elementwise, outcomes, red_cases
from texture_checks import per_texel

from gpureport.report import junit, markdown, page

FEW = ["uniform", "integers", "offset"]


def bare(sample, **keys):
    return sample.with_keys(**{"expect": None, "outputs": {"y": ["n"]}, "shapes": {"n": 200}, "values": FEW} | keys)


def kernel(body, y="array<f32>", extra="", size=64, **keys):
    text = f"""{"enable subgroups;" * ("subgroup" in body)}
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: {y};
{extra}
@compute @workgroup_size({size})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {{
    let i = id.x;
{body}
}}
"""
    return Sample(
        text, {"inputs": {"x": [256]}, "outputs": {"y": [256]}, "dispatch": 256 // size, "values": FEW} | keys
    )


def finding(report):
    (case,) = red_cases(report)
    return case.finding


def guilty(report):
    return [place.text.strip() for place in finding(report).places]


def assert_clean(report):
    assert [(case.status, case.message, case.warnings) for case in report.cases] == [("passed", "", ())]


TILE = "var<workgroup> tile: array<f32, 64>;"
COUNT = "@group(0) @binding(2) var<storage, read_write> count: atomic<u32>;"
OFFSET = "@group(0) @binding(2) var<storage, read> at: array<u32>;"
COUNTED = {"inputs": {"x": [256], "count": {"shape": [1], "fill": 0}}, "outputs": {"y": [256], "count": None}}
REVERSE = kernel("tile[l] = x[i];\nworkgroupBarrier();\ny[i] = tile[63u - l];", extra=TILE)
APPEND = kernel("if (x[i] > 0.0) { y[atomicAdd(&count, 1u)] = x[i]; }", extra=COUNT, **COUNTED)
SUBGROUP_SUM = kernel(
    """let part = subgroupAdd(x[i] * 1.1);
tile[l] = select(0.0, part, subgroupElect());
workgroupBarrier();
var total = 0.0;
for (var k = 0u; k < 64u; k++) { total += tile[k]; }
y[i] = total;""",
    extra=TILE,
)
HISTOGRAM = kernel(
    """atomicAdd(&bins[u32(abs(x[i]) * 50.0) % 64u], 1u);
workgroupBarrier();
y[i] = atomicLoad(&bins[l]);""",
    "array<u32>",
    "var<workgroup> bins: array<atomic<u32>, 64>;",
)

RIGHT = {
    "a barrier in its place": REVERSE,
    "slots from an atomic": APPEND,
    "only the first few slots": APPEND.edited(
        "y[atomicAdd(&count, 1u)] = x[i];", "let s = atomicAdd(&count, 1u); if (s < 9u) { y[s] = x[i]; }"
    ),
    "a linked list": kernel("y[i] = atomicExchange(&count, i + 1u);", "array<u32>", COUNT, **COUNTED),
    "a compaction in one invocation": kernel(
        "var k = 0u; for (var j = 0u; j < 256u; j++) { if (x[j] > 0.0) { y[k] = x[j]; k++; } }", size=1, dispatch=1
    ),
    "a sum whose order follows the subgroups": SUBGROUP_SUM,
    "a step on such a sum": SUBGROUP_SUM.edited("y[i] = total;", "y[i] = floor(total * 4096.0);"),
    "floats summed through an exchange": kernel(
        """loop {
    let old = atomicLoad(&y[0]);
    if (atomicCompareExchangeWeak(&y[0], old, bitcast<u32>(bitcast<f32>(old) + x[i])).exchanged) { break; }
}""",
        "array<atomic<u32>>",
        inputs={"x": [16], "y": {"shape": [1], "dtype": "f32", "fill": 0}},
        outputs=["y"],
        size=8,
        dispatch=2,
    ),
    "labels that spread": kernel(
        "atomicMin(&y[i], atomicLoad(&y[(i + 77u) % 256u]) + u32(x[i] > 9e9));",
        "array<atomic<u32>>",
        inputs={"x": [256], "y": [256]},
    ),
    "a histogram": HISTOGRAM,
    "a hash made from a sine": kernel("y[i] = fract(sin(x[i] * 12.9898) * 43758.5453);"),
    "tanh, clamped": kernel("y[i] = tanh(clamp(x[i], -9.0, 9.0));"),
    "results that are subnormal in f16": bare(elementwise("v * 0.0001h", "", "f16", "f16")),
    "a weight that underflows beside another": kernel(
        "let w = exp(-90.0 - abs(x[i]) % 5.0);\ny[i] = select(0.0, x[i], w > 0.0);"
    ),
    "f16 that underflows and is scaled up": bare(
        elementwise("(v * 0.0001h) * 1000h", "", "f16", "f16"), values=["uniform"]
    ),
    "bits kept in floats": kernel("y[i] = bitcast<f32>(0xffffffffu - i) + 0.0 * x[i];"),
    "padding left alone": kernel("y[i].a = x[i];", "array<Item>", "struct Item { a: f32, _pad: f32 }"),
}


@pytest.mark.parametrize("sample", RIGHT.values(), ids=RIGHT)
def test_right_kernel_is_clean(run_sample, sample):
    assert_clean(run_sample(sample))


FAULTS = {
    "a missing barrier": (REVERSE.edited("workgroupBarrier();", ""), "race", "y[i] = tile[63u - l];"),
    "bins read before they are full": (
        HISTOGRAM.edited("workgroupBarrier();", ""),
        "race",
        "y[i] = atomicLoad(&bins[l]);",
    ),
    "a stray read": (kernel("y[i] = x[i + 1u];"), "out-of-bounds", "y[i] = x[i + 1u];"),
    "a stray read beside slots": (
        APPEND.edited("= x[i]; }", "= x[i + 200u]; }"),
        "out-of-bounds",
        "if (x[i] > 0.0) { y[atomicAdd(&count, 1u)] = x[i + 200u]; }",
    ),
    "a race beside slots": (
        kernel("tile[l] = x[i];\ny[atomicAdd(&count, 1u)] = tile[63u - l];", extra=TILE + COUNT, **COUNTED),
        "race",
        "tile[l] = x[i];",
    ),
    "an output that is added to": (kernel("y[i] += x[i];"), "uninitialised", "y[i] += x[i];"),
    "an integer that is added to": (kernel("y[i] += u32(x[i]);", "array<u32>"), "uninitialised", "y[i] += u32(x[i]);"),
    "a missing else": (kernel("if (x[i] > 0.0) { y[i] = x[i]; }"), "unwritten", "if (x[i] > 0.0) { y[i] = x[i]; }"),
    "an end that is dropped beside a stated offset": (
        kernel(
            "if (i < 250u) { y[i + at[0]] = x[i]; }", extra=OFFSET, inputs={"x": [256], "at": {"shape": [1], "fill": 0}}
        ),
        "unwritten",
        "if (i < 250u) { y[i + at[0]] = x[i]; }",
    ),
    "a loop count that was never written": (
        kernel(
            "var s = 0.0;\nfor (var k = 0u; k < counts[0]; k++) { s += x[i]; }\ny[i] = s;",
            extra="@group(0) @binding(2) var<storage, read_write> counts: array<u32>;",
            scratch={"counts": [1]},
        ),
        "uninitialised",
        "for (var k = 0u; k < counts[0]; k++) { s += x[i]; }",
    ),
    "a root of a negative": (kernel("let r = sqrt(x[i]);\ny[i] = r + 1.0;"), "portability", "let r = sqrt(x[i]);"),
    "an overflow": (kernel("let e = exp(x[i]);\ny[i] = e / (e + 1.0);"), "portability", "let e = exp(x[i]);"),
    "tanh, not clamped": (kernel("y[i] = tanh(x[i]);"), None, "y[i] = tanh(x[i]);"),
}


@pytest.mark.parametrize(("sample", "kind", "line"), FAULTS.values(), ids=FAULTS)
def test_fault_is_red_at_its_line(run_sample, sample, kind, line):
    report = run_sample(sample)
    assert finding(report).kind == (kind or finding(report).kind)
    assert line in guilty(report)


def test_result_that_follows_the_subgroup_size_does_not_say_which_is_right(run_sample):
    found = finding(run_sample(SUBGROUP_SUM.edited("subgroupElect()", "l % 32u == 0u")))
    assert found.kind == "portability"
    assert found.message.startswith("another result at subgroup sizes 4 (")


def test_range_keeps_an_input_in_its_domain(run_sample):
    assert_clean(run_sample(kernel("y[i] = sqrt(x[i]);", inputs={"x": {"shape": [256], "range": [0, 9]}})))


def test_nan_that_came_in_is_no_finding_but_one_made_beside_it_is(run_sample):
    inputs = {"x": {"shape": [256], "value": "where(arange(256) == 3, inf - inf, arange(256))"}}
    assert_clean(run_sample(kernel("y[i] = x[i] * 2.0;", inputs=inputs)))
    assert finding(run_sample(kernel("y[i] = x[i] / x[i];", inputs=inputs))).worst[0].index == (0,)


def test_one_output_may_have_a_formula_and_another_none(run_sample):
    sample = kernel(
        "y[i] = x[i];\nif (i > 0u) { z[i] = 1.0; }",
        extra="@group(0) @binding(2) var<storage, read_write> z: array<f32>;",
        expect={"y": "x"},
        outputs={"z": [256]},
    )
    assert (finding(run_sample(sample)).kind, finding(run_sample(sample)).buffer) == ("unwritten", "z")
    assert run_sample(sample.edited("i > 0u", "true")).cases[0].unreferenced == ("z",)


def test_every_report_says_that_nothing_was_compared(run_sample):
    report = run_sample(bare(elementwise("v * 2.0", "")), quick=True)
    assert report.cases[0].judged == 0
    for text in (markdown.render(report), page.render(report), junit.render(report)):
        assert b"were not compared with a reference" in text
    assert b"not compared" not in markdown.render(run_sample(elementwise("v * 2.0", "x * 2"), quick=True))


@pytest.fixture
def run_verified(project, run_config):
    def run(sample, body):
        config = sample.with_keys(verify={"python": "hook.py:holds"}).config
        hook = f"import numpy as np\ndef holds(x, y):\n    return {body}\n"
        return run_config(project(config, sample.kernel, {"hook.py": hook}))

    return run


def test_race_is_red_although_verify_passes(run_verified):
    assert finding(run_verified(REVERSE.edited("workgroupBarrier();", ""), "True")).kind == "race"


@pytest.mark.parametrize(
    ("sample", "body"),
    [
        (kernel("if (x[i] > 0.0) { y[i] = x[i]; }"), "(y == x)[x > 0]"),
        (kernel("atomicStore(&y[0], i);", "array<atomic<u32>>", outputs={"y": [1]}), "y < 256"),
    ],
    ids=["stores that the data calls off", "a store that any invocation may win"],
)
def test_verify_says_what_may_stay_open(run_verified, sample, body):
    assert_clean(run_verified(sample, body))


def test_verify_may_ask_for_nan(run_verified):
    sample = kernel("y[i] = sqrt(x[i]);")
    assert outcomes(run_verified(sample, "np.allclose(y, np.sqrt(x), equal_nan=True)")) == {("passed", None)}


def test_verify_that_returns_unlike_arrays_is_told_so(run_verified):
    found = finding(run_verified(REVERSE, "y == y, True"))
    assert found.kind == "mismatch"
    assert "holds returned (array(" in found.message


@pytest.mark.parametrize(
    ("body", "words"),
    [("np.arange(256) % 100 != 7", "by holds (every element whose index is 7 modulo 100); at [7], [107], [207]"),
     ("np.arange(6).reshape(2, 3) != 4", "holds is false for 1 of 6 elements, at [1, 1]")],
)  # fmt: skip
def test_array_from_verify_shows_the_failing_indexes(run_verified, body, words):
    assert words in finding(run_verified(REVERSE, body)).message


HALF_WRITTEN = kernel("if (i < 128u) { y[i] = x[i]; }")


@pytest.mark.parametrize(("part", "outcome"), [("::8", ("failed", "unwritten")), (":252", ("passed", None))])
def test_verify_that_only_samples_does_not_excuse_a_few_unwritten_elements(run_verified, part, outcome):
    short = kernel("if (i < 252u) { y[i] = x[i]; }")
    assert outcomes(run_verified(short, f"np.array_equal(y[{part}], x[{part}])")) == {outcome}


@pytest.mark.parametrize("body", ["np.array_equal(y[:128], x[:128])", "np.isfinite(y[:128]).all()"])
def test_verify_that_looks_only_at_the_written_half_passes(run_verified, body):
    report = run_verified(HALF_WRITTEN, body)
    assert_clean(report)
    assert "`verify` does not look at them" in report.cases[0].notes[0]


@pytest.mark.parametrize("body", ["not (abs(y - x) > 1e-6).any()", "True"], ids=["blind to NaN", "blind to y"])
def test_verify_that_merely_misses_the_unwritten_half_excuses_nothing(run_verified, body):
    assert finding(run_verified(HALF_WRITTEN, body)).kind == "unwritten"


@pytest.mark.parametrize(
    ("extra", "nan"),
    [
        ("", "bitcast<f32>(0x7fc00000u)"),
        ("", "bitcast<vec2f>(vec2(0x7fc00000u, 0u))[l % 2u] + 1.0"),
        ("const BITS = 0xffffffffu;", "bitcast<f32>(BITS)"),
    ],
)
def test_nan_from_a_constant_bitcast_is_meant(run_sample, extra, nan):
    meant = kernel(f"y[i] = x[i];\nif (i == 2u) {{ y[i] = {nan}; }}", extra=extra, limits="adapter")
    assert outcomes(run_sample(meant)) == {("passed", None)}
    assert "NaN" in finding(run_sample(meant.edited("y[i] = x[i];", "y[i] = sqrt(x[i]);"))).message


def storing(body, extra=""):
    return kernel(body, "array<atomic<u32>>", extra, outputs={"y": [1]})


@pytest.mark.parametrize(
    "sample",
    [
        storing("atomicStore(&y[0], u32(abs(x[i]) * 1000.0));"),
        storing("_ = &x; if (l == 0u) { atomicStore(&y[0], i); }"),
        storing("_ = &x; if (i == 0u) { atomicStore(&y[0], 1u); }\nif (i == 1u) { atomicStore(&y[0], 2u); }"),
        storing(
            "_ = &x; atomicStore(&leader, l);\nworkgroupBarrier();"
            "if (i == 0u) { atomicStore(&y[0], atomicLoad(&leader)); }",
            "var<workgroup> leader: atomic<u32>;",
        ),
    ],
    ids=["in one statement", "between workgroups", "in two statements", "to choose a leader"],
)
def test_any_of_competing_atomic_stores_may_win(run_sample, sample):
    report = run_sample(sample)
    assert_clean(report)
    assert "`atomicStore`s may decide" in report.cases[0].notes[0]


@pytest.mark.parametrize(
    "body",
    [
        "_ = &x; if (i == 0u) { atomicStore(&y[0], 0u); }\nif (i == 70u) { atomicStore(&y[0], 1u); }",
        "if (i == 0u) { atomicStore(&y[0], 0xffffffffu); }\nif (i > 64u) { atomicStore(&y[0], bitcast<u32>(x[i])); }",
        "_ = &x; atomicStore(&y[0], atomicLoad(&y[0]) + i);",
    ],
    ids=["a reset beside a store", "a sentinel beside stores", "a lost update"],
)
def test_atomic_stores_that_count_on_an_order_are_a_race(run_sample, body):
    sample = storing(body).with_keys(inputs={"x": [256], "y": {"shape": [1], "fill": 0}})
    assert finding(run_sample(sample)).kind == "race"


def test_srgb_texture_does_not_disagree_with_the_simulator(run_sample):
    load = per_texel("textureLoad(src, at, 0)", None, "rgba8unorm-srgb", "rgba32float", outputs={"dst": ["h", "w", 4]})
    assert_clean(run_sample(load))


@pytest.mark.parametrize(
    ("extra", "parameter", "use"),
    [
        ("", "@builtin(subgroup_size) size: u32", ""),
        ("", "@builtin(subgroup_size) size: u32", "let unused = size;"),
        ("struct Ids { @builtin(subgroup_size) size: u32, @builtin(workgroup_id) w: vec3u }", "ids: Ids", "_ = ids.w;"),
    ],
)
def test_subgroup_size_that_is_never_used_starts_no_sweep(run_sample, extra, parameter, use):
    racy = kernel(f"{use} // subgroup\ntile[l] = x[i];\ny[i] = tile[63u - l];", extra=TILE + extra)
    (case,) = run_sample(racy.edited("fn main(", f"fn main({parameter}, ")).cases
    assert (case.kind, case.subgroup_sizes) == ("race", ())
    assert "subgroup" not in case.message


def test_quick_run_still_sanitizes_a_check_with_no_formula(run_sample):
    racy = kernel("tile[l] = x[i];\ny[i] = tile[l ^ 1u];", extra=TILE)
    assert finding(run_sample(racy, quick=True)).kind == "race"
    assert run_sample(REVERSE.with_keys(expect={"y": "x * 0 + 1"}, outputs=None), quick=True).cases[0].probes == ()
