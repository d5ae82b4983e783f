"""Each probe exposes faults that a plain run on lavapipe lets through, and leaves their right twins alone."""

import pytest
from sample_checks import TREE_SUM, Sample, elementwise, outcomes, red_cases, serial

COPY = elementwise("v", "x")
BY_LENGTH = COPY.edited("i >= n", "i >= arrayLength(&y)")
VECTORS = elementwise("tanh(clamp(v, vec4(-9.0), vec4(9.0)))", "tanh(x)", "vec4f", "vec4f").with_keys(
    inputs={"x": ["n", 4]}
)
HALF_TANH = elementwise("tanh(clamp(v, -10.0, 10.0))", "tanh(x)", "f16", "f16")
HALF_POW = elementwise("pow(abs(v), vec2(2.0))", "x * x", "vec2<f16>", "vec2<f16>").with_keys(inputs={"x": ["n", 2]})
BROADCAST = Sample(
    """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
struct Ids { @builtin(local_invocation_id) at: vec3u, @builtin(global_invocation_id) id: vec3u }
override SIDE: u32;
var<workgroup> first: f32;
@compute @workgroup_size(SIDE, SIDE)
fn main(ids: Ids) {
    if (all(ids.at == vec3(0u))) { first = x[0]; }
    workgroupBarrier();
    y[ids.id.y * SIDE + ids.id.x] = first;
}""",
    {"overrides": {"SIDE": 6}, "inputs": {"x": [1]}, "dispatch": 1, "expect": {"y": "repeat(x, 36)"}},
)
COUNTER = Sample(
    """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: atomic<u32>;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) group: vec3u) { atomicAdd(&y, x[group.x]); }""",
    {"inputs": {"x": [2], "y": {"shape": [1], "fill": 0}}, "dispatch": 2, "expect": {"y": "sum(x)"}},
)
SUBGROUP_SUM = Sample(
    """enable subgroups;
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
var<workgroup> partial: array<f32, 16>;
@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32, @builtin(subgroup_size) size: u32) {
    let sum = subgroupAdd(x[lane]);
    if (lane % size == 0u) { partial[lane / size] = sum; }
    workgroupBarrier();
    if (lane == 63u) {
        var total = 0.0;
        for (var i = 0u; i * size < 64u; i++) { total += partial[i]; }
        y[0] = total;
    }
}""",
    {"inputs": {"x": [64]}, "dispatch": 1, "expect": {"y": "sum(x)"}},
)
LOCKSTEP = """
    if (step == 8u) { break; }
}
for (var step = 4u; step > 0u; step /= 2u) {
    if (lane < step) { terms[lane] += terms[lane + step]; }"""
UNIFORM_LOAD = BROADCAST.edited("workgroupBarrier();", "let seen = workgroupUniformLoad(&first);").edited(
    "= first;", "= seen;"
)
FOUR_LANES = UNIFORM_LOAD.with_keys(overrides={"SIDE": 2}, expect={"y": "repeat(x, 4)"})
VECTOR_SUM = serial(
    """var s = vec4f();
    for (var i = 0u; 4u * i < n; i++) { s += select(vec4f(), x[i], 4u * i + vec4(0u, 1u, 2u, 3u) < vec4(n)); }
    y[0] = dot(s, vec4(1.0));""",
    "sum(x)",
    x="vec4f",
)
IN_PLACE = BY_LENGTH.edited("let v = x[i]", "let v = 2.0 * y[i]").with_keys(inputs={"y": ["n"]}, expect={"y": "2 * y"})
BARRIER_FIRST = (
    TREE_SUM.edited("workgroupBarrier(); // loaded", "")
    .edited("workgroupBarrier(); // summed", "")
    .edited("if (lane < step)", "workgroupBarrier(); if (lane < step)")
    .edited("if (lane == 0u) { y[0] = terms[0]; }", "workgroupBarrier(); // finished\n y[lane] = terms[0];")
    .with_keys(expect={"y": "full(64, sum(x))"})
)

HIDDEN = {
    "no bounds check": (COPY, ("if (i >= n) { return; }", ""), "guard"),
    "one past arrayLength": (BY_LENGTH, ("i >= arrayLength", "i > arrayLength"), "guard"),
    "zero read past the end": (
        elementwise("select(0.0, x[i + 1u], i + 1u < n)", "append(x[1:], 0)"),
        ("select(0.0, x[i + 1u], i + 1u < n)", "x[i + 1u]"),
        "guard",
    ),
    "zero read before the start": (
        elementwise("select(0.0, x[i - 1u], i > 0u)", "append(0, x[:-1])"),
        ("select(0.0, x[i - 1u], i > 0u)", "x[i - 1u]"),
        "guard",
    ),
    "lockstep": (TREE_SUM, ("// summed", LOCKSTEP), "reorder"),
    "broadcast, ids in a struct, size from an override": (BROADCAST, ("workgroupBarrier();", ""), "reorder"),
    "a workgroup that fits in one vector": (FOUR_LANES, ("workgroupUniformLoad(&first)", "first"), "reorder"),
    "barrier between subgroups": (SUBGROUP_SUM, ("workgroupBarrier();", ""), "reorder"),
    "unmasked last vector": (
        VECTOR_SUM,
        ("select(vec4f(), x[i], 4u * i + vec4(0u, 1u, 2u, 3u) < vec4(n))", "x[i]"),
        "guard",
    ),
    "one past arrayLength, in place": (IN_PLACE, ("i >= arrayLength", "i > arrayLength"), "guard"),
    "barrier after a loop that has one": (BARRIER_FIRST, ("workgroupBarrier(); // finished", ""), "reorder"),
    "tanh of a vector": (VECTORS, ("clamp(v, vec4(-9.0), vec4(9.0))", "v"), "math"),
    "tanh in f16, clamped as for f32": (HALF_TANH, ("-10.0, 10.0", "-15.0, 15.0"), "math"),
    "pow of an f16 vector": (HALF_POW, ("abs(v)", "v"), "math"),
    "subgroups of at least 8": (SUBGROUP_SUM, ("array<f32, 16>", "array<f32, 8>"), "subgroups"),
    "subgroups of at most 8": (
        SUBGROUP_SUM,
        (
            "lane % size == 0u) { partial[lane / size] =",
            "lane % min(size, 8u) == 0u) { partial[lane / min(size, 8u)] = f32(size) / f32(min(size, 8u)) *",
        ),
        "subgroups",
    ),
}
KINDS = {"guard": "out-of-bounds", "reorder": "race", "math": "portability", "subgroups": "portability"}


@pytest.mark.parametrize("name", HIDDEN)
def test_probe_exposes_what_a_plain_run_does_not(run_sample, name):
    right, edit, probe = HIDDEN[name]
    assert outcomes(run_sample(right)) == {("passed", None)}
    faulty = right.edited(*edit)
    assert outcomes(run_sample(faulty.with_keys(probes=[]))) == {("passed", None)}
    for sample in (faulty, faulty.with_keys(probes=[probe])):
        red = red_cases(run_sample(sample))
        assert {case.kind for case in red} == {KINDS[probe]}
        assert all(case.finding.why and case.finding.fix and case.finding.places for case in red)


PLAIN_COUNTER = COUNTER.edited("atomic<u32>", "u32").edited("atomicAdd(&y, x[group.x])", "y += x[group.x]")
NOT_ATOMIC = {
    "sum": PLAIN_COUNTER,
    "maximum": PLAIN_COUNTER.edited("y += x[group.x]", "y = max(y, x[group.x])").with_keys(expect={"y": "max(x)"}),
    "load and store": COUNTER.edited("atomicAdd(&y, ", "atomicStore(&y, atomicLoad(&y) + "),
    "beside an atomic": PLAIN_COUNTER.edited("y += ", "atomicAdd(&calls, 1u); y += ")
    .edited("@compute", "@group(0) @binding(2) var<storage, read_write> calls: atomic<u32>;\n@compute")
    .with_keys(scratch={"calls": [1]}),
}


@pytest.mark.parametrize("name", NOT_ATOMIC)
def test_update_that_is_not_atomic_is_caught_every_time(run_sample, name):
    assert run_sample(COUNTER).passed
    faulty = NOT_ATOMIC[name]
    for seed in range(6):
        assert not run_sample(faulty.with_keys(probes=["reorder"]), seed=seed).passed


def test_workgroup_that_counts_on_an_earlier_one_is_caught(run_sample):
    chained = elementwise("v + select(0.0, y[i - 1u], i > 0u)", "cumsum(x)").edited("(64)", "(1)")
    assert not run_sample(chained.with_keys(shapes={"n": 2}, dispatch="n")).passed


def test_race_points_at_the_write_and_the_read(run_sample):
    (case,) = run_sample(BROADCAST.edited("workgroupBarrier();", "")).cases
    assert [place.line for place in case.finding.places] == [9, 11]


def test_stray_read_names_its_buffer(run_sample):
    right, edit, _ = HIDDEN["zero read past the end"]
    assert run_sample(right.edited(*edit)).cases[0].finding.exposed_by.endswith("a guard zone after 'x'")


def test_weak_maths_evaluates_each_argument_once(run_sample):
    counted = "const EIGHT = pow(2.0, 3.0); var<private> calls = 0.0; fn next() -> f32 { calls += 1.0; return calls; }"
    formula = "v * tanh(next()) * pow(next(), next()) / pow(2.0, 3.0) * calls"
    report = run_sample(elementwise(formula, "x * tanh(1) * 3", extra=counted))
    assert report.passed
    assert "math" in report.cases[0].probes


def test_guard_leaves_out_only_the_measured_buffer(run_sample):
    case = run_sample(BY_LENGTH).cases[0]
    assert case.not_applied == {"guard": "no guard zone after 'y', whose arrayLength the kernel takes"}


CLASHING = elementwise("tanh(clamp(v, -9.0, 9.0))", "tanh(x)", extra="var<private> exp: f32;")


def test_probe_that_cannot_be_applied_is_reported(run_sample):
    case = run_sample(CLASHING).cases[0]
    assert (case.status, [warning.kind for warning in case.warnings]) == ("passed", ["compile"])
    assert "the rewritten shader does not compile" in case.not_applied["math"]


def test_subgroup_features_that_wgpu_lacks_are_made_good(run_sample):
    elected = SUBGROUP_SUM.edited("lane % size == 0u", "subgroupElect()")
    square = (
        SUBGROUP_SUM.edited("@workgroup_size(64)", "@workgroup_size(16, 4)")
        .edited("size: u32)", "size: u32, @builtin(subgroup_invocation_id) member: u32)")
        .edited("member: u32)", "member: u32, @builtin(local_invocation_id) at: vec3u)")
        .edited("x[lane]", "x[at.y * 16u + at.x]")
        .edited("member: u32,", "member: u32, @builtin(subgroup_id) own: u32,")
        .edited("lane % size == 0u) { partial[lane / size]", "member == 0u) { partial[own]")
    )
    assert outcomes(run_sample(elected)) == outcomes(run_sample(square)) == {("passed", None)}


def test_unreadable_subgroup_shader_is_blamed_for_its_own_fault(run_sample):
    (case,) = run_sample(SUBGROUP_SUM.edited("array<f32, 16>", "array<f32, 16")).cases
    assert case.kind == "compile"
    assert "kernel.wgsl:4:" in case.message


def test_quick_runs_everyday_values_and_no_probes(run_sample):
    case = run_sample(SUBGROUP_SUM, quick=True).cases[0]
    assert (case.values, case.probes, case.runs) == (("uniform", "integers"), (), 3)


def test_workgroup_memory_of_any_type_starts_at_zero(run_sample):
    declarations = """struct Cell { count: atomic<u32>, parts: array<vec2f, 3> }
        var<workgroup> cells: array<array<Cell, 5>, 20>; var<workgroup> grid: mat2x2f;"""
    body = """let cell = &cells[i % 64u / 5u + 7u][i % 64u % 5u];
        y[i] = v + f32(atomicAdd(&(*cell).count, 1u)) + (*cell).parts[2].y + grid[1].x;
        (*cell).parts[2].y = 5.0; workgroupBarrier(); if (i % 64u == 0u) { grid[1].x = 3.0; }"""
    sample = elementwise("v", "x", extra=declarations).edited("y[i] = v;", body).with_keys(shapes={"n": 6400})
    sample = sample.edited("if (i >= n) { return; }", "")
    assert run_sample(sample).passed


@pytest.mark.parametrize(
    ("edit", "keys", "limit"),
    [
        (("array<f32, 64>", "array<f32, 4097>"), {}, "max_compute_workgroup_storage_size"),
        (
            ("@compute @workgroup_size(64)", "override N = 64; @compute @workgroup_size(N)"),
            {"overrides": {"N": 512}},
            "max_compute_invocations_per_workgroup",
        ),
    ],
)
def test_browser_limits_hold_unless_the_config_lifts_them(run_sample, edit, keys, limit):
    sample = (
        TREE_SUM.edited(*edit)
        .edited("terms[lane] = sum", "if (lane < 64u) { terms[lane] = sum; } _ = 0")
        .with_keys(**keys)
    )
    report = run_sample(sample)
    assert outcomes(report) == {("failed", "limit")}
    assert limit in report.cases[0].message
    assert run_sample(sample.with_keys(limits="adapter")).passed


def test_too_many_workgroups_is_over_the_limit(run_sample):
    assert outcomes(run_sample(COPY.with_keys(dispatch=65536))) == {("failed", "limit")}


def test_case_too_large_for_the_adapter_is_skipped(run_sample):
    small, large = run_sample(COPY.with_keys(shapes={"n": [5, 2**30]})).cases
    assert (small.status, large.status, large.kind) == ("passed", "skipped", "unsupported")
    assert "max_storage_buffer_binding_size" in large.message
