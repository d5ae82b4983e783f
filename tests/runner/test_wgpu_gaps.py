"""Valid WGSL that wgpu refuses is rewritten, or else judged on the simulator. It is never a compile error."""

import pytest
from sample_checks import BEYOND_WGPU, elementwise, outcomes

from gpureport.records import replace

PASSED, SKIPPED, WRONG = ("passed", None), ("skipped", "unsupported"), ("failed", "mismatch")
COPY = elementwise("v", "x", "u32", "u32").with_keys(shapes={"n": 70})
ID = "@builtin(global_invocation_id) id: vec3u"
STORE = "fn store(to: ptr<storage, array<u32>, read_write>, i: u32, v: u32) { to[i] = v; }\n"


def with_directives(directives, sample=COPY):
    return replace(sample, kernel=f"{directives}\n{sample.kernel}")


def with_declarations(declarations, statements):
    return COPY.edited("@compute", f"{declarations}\n@compute").edited("y[i] = v;", statements)


def overridden(statements, value):
    return with_declarations("override K = 1u;", statements).with_keys(overrides={"K": value})


def indexed_by(parameters, index):
    return COPY.edited(ID, parameters).edited("id.x", index)


def by_adapter(report):
    return [(case.adapter, case.status, case.kind) for case in report.cases]


REWRITTEN = {
    "requires": with_directives("requires pointer_composite_access, unrestricted_pointer_parameters;"),
    "enable subgroups": with_directives("enable f16, subgroups;", COPY.edited("id.x;", "id.x + subgroupAdd(0u);")),
    "diagnostic": COPY.edited("if (i", "@diagnostic(off, derivative_uniformity) if (i"),
    "global_invocation_index": indexed_by("@builtin(global_invocation_index) index: u32", "index"),
    "workgroup_index": indexed_by(
        "@builtin(workgroup_index) group: u32, @builtin(local_invocation_index) lane: u32", "group * 64 + lane"
    ),
    "subgroupElect": with_directives(
        "enable subgroups;",
        COPY.edited("let i", "let one = subgroupAdd(u32(subgroupElect())); let i").edited("= v;", "= v * one;"),
    ),
    "subgroup ids on two axes": with_directives(
        "enable subgroups;",
        indexed_by(
            "@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) at: vec3u,"
            "@builtin(subgroup_invocation_id) member: u32",
            "group.x * 64 + at.y * 8 + at.x + member / 128",
        ).edited("size(64)", "size(8, 8)"),
    ),
    "storage pointer": with_declarations(STORE, "store(&y, i, v);"),
    "pointer passed on": with_declarations(
        STORE + "fn relay(y: ptr<storage, array<u32>, read_write>, i: u32) { store(y, i, x[i]); }", "relay(&y, i);"
    ),
    "workgroup pointer": with_declarations(
        "var<workgroup> tile: array<u32, 64>;\n"
        "fn put(to: ptr<workgroup, array<u32, 64>>, i: u32) { to[i % 64] = x[i]; }",
        "put(&tile, i); y[i] = tile[i % 64];",
    ),
    "return from a loop": with_declarations("fn same(v: u32) -> u32 { loop { return v; } }", "y[i] = same(v);"),
    "signed lane": with_directives("enable subgroups;", COPY.edited("id.x;", "id.x + subgroupShuffle(n / 999, 1i);")),
    "gap that is not reached": with_declarations(STORE, "y[i] = v;"),
    # 0x4000 is 2 and 0x3c00 is 1.
    "two halves": with_directives(
        "enable f16;",
        COPY.edited("y[i] = v;", "let h = bitcast<vec2h>(0x40003c00 + n / 999); y[i] = v * u32(h.y - h.x);"),
    ),
    "four halves": with_directives(
        "enable f16;", COPY.edited("= v;", "= v * u32(bitcast<vec4<f16>>(vec2(i, 0x3c000000 + n / 999)).w);")
    ),
}
UNSIGNED_SIGN = COPY.edited("= v;", "= v + 0 * sign(v);")
# Valid, and wgpu aborts on the load. Nothing predicts that.
TURNS = with_declarations(
    "struct Turns { all: array<mat2x2f, 2>, zero: f32 } @group(0) @binding(7) var<uniform> turns: Turns;",
    "let copy = turns; y[i] = v + u32(copy.zero);",
).with_keys(params={"n": "n", "turns": {"all": 0, "zero": 0}})
LEFT_TO_THE_SIMULATOR = {
    "crash of the compiler": TURNS,
    "pointer to an element": BEYOND_WGPU,
    "halves to a word": with_directives("enable f16;", COPY.edited("= v;", "= v + bitcast<u32>(vec2h(f16(i / 999)));")),
    "constant bitcast": with_declarations("const ZERO = bitcast<u32>(0.0f);", "y[i] = v + ZERO;"),
    "swizzle assignment": COPY.edited("y[i] = v;", "var pair = vec3u(); pair.zx = vec2(0, v); y[i] = pair.x;"),
    "pointer to a local's element": with_declarations(
        "fn set_to(to: ptr<function, u32>, v: u32) { *to = v; }", "var a: array<u32, 2>; set_to(&a[1], v); y[i] = a[1];"
    ),
}


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_cheap_gap_is_filled_and_runs_on_the_adapter_itself(run_sample, name):
    assert by_adapter(run_sample(REWRITTEN[name])) == [("lavapipe", *PASSED)]


@pytest.mark.parametrize("name", LEFT_TO_THE_SIMULATOR)
def test_any_other_is_skipped_and_judged_on_the_simulator(run_sample, name):
    right = LEFT_TO_THE_SIMULATOR[name]
    report = run_sample(right, use=[])
    assert report.passed
    assert {("lavapipe", *SKIPPED), ("simulator", *PASSED)} <= set(by_adapter(report))
    wrong = run_sample(right.with_keys(expect={"y": "x + 1"}), use=[])
    assert not wrong.passed
    assert ("simulator", *WRONG) in by_adapter(wrong)


def test_the_skip_names_the_gap_and_its_place(run_sample):
    message = run_sample(BEYOND_WGPU).cases[0].message
    assert "wgpu cannot compile it" in message
    assert "pointer" in message
    assert "kernel.wgsl:" in message


def test_named_adapters_get_no_stand_in(run_sample, project, run_config):
    in_config = project("adapters: {use: [lavapipe]}\n" + BEYOND_WGPU.config, BEYOND_WGPU.kernel)
    for report in run_sample(BEYOND_WGPU, use=["lavapipe"]), run_config(in_config, use=[]):
        assert [each.label for each in report.adapters] == ["lavapipe"]
        assert PASSED not in outcomes(report)
        assert not report.passed


def test_a_simulator_that_is_named_too_runs_once(run_sample):
    report = run_sample(BEYOND_WGPU, use=["lavapipe", "simulator"])
    assert by_adapter(report) == [("lavapipe", *SKIPPED), ("simulator", *PASSED)]


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ({}, "known"),
        ({"adapter": "simulator"}, "known"),
        ({"adapter": "lavapipe"}, "failed"),
        ({"kind": "race"}, "failed"),
    ],
)
def test_known_failures_apply_on_the_simulator(run_sample, entry, status):
    wrong = BEYOND_WGPU.with_keys(expect={"y": "x + 1"}, known=[{"reason": "not yet", **entry}])
    assert ("simulator", status, "mismatch") in by_adapter(run_sample(wrong, use=[]))


INVALID = {
    "wrong type": COPY.edited("= v;", "= 1.5;"),
    "syntax": COPY.edited("= v;", "= v +;"),
    "beside a gap": BEYOND_WGPU.edited("*to = v;", "*to = v; let unused: u32 = 1.5;"),
    "store to an input": COPY.edited("y[i] = v;", "y[i] = v; x[i] = 0;"),
    "override with no value": with_declarations("override K: u32;", "y[i] = v + K;"),
    "override that empties an array": with_declarations(
        "override K = 1; var<workgroup> tile: array<u32, K>;", "y[i] = v + tile[0];"
    ).with_keys(overrides={"K": 0}),
    "override that divides by zero": overridden("y[i] = v * (1 / K);", 0),
    "override that shifts too far": overridden("y[i] = v | (v << K);", 32),
    "override past an array's end": overridden("var a: array<u32, 4>; y[i] = v + a[K];", 4),
    "default that divides by zero": with_declarations("override K = 0u; override J = 1 / K;", "y[i] = v + J * 0;"),
    "crash of the compiler": UNSIGNED_SIGN,
}


@pytest.mark.parametrize("use", [[], ["simulator"]], ids=["unasked", "simulator"])
@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_shader_stays_a_compile_error(run_sample, name, use):
    report = run_sample(INVALID[name], use=use)
    assert outcomes(report) == {("error", "compile")}
    assert ("simulator" in {case.adapter for case in report.cases}) == bool(use)


def line_of(case):
    return case.finding.places[0].text


@pytest.mark.parametrize(("use", "kind"), [("simulator", "compile"), ("lavapipe", "portability")])
def test_a_pipeline_that_only_chrome_refuses_is_red_at_its_line(run_sample, use, kind):
    (case,) = run_sample(overridden("\nlet unused = v / K;\ny[i] = v;", 0), use=[use]).cases
    assert (case.is_red, case.kind, line_of(case)) == (True, kind, "let unused = v / K;")
    assert "division by zero" in case.message


def test_a_pipeline_beyond_chromes_limits_is_valid(run_sample):
    def wide(sample):
        return sample.edited("size(64)", "size(WIDTH)").edited("@compute", "override WIDTH = 512;\n@compute")

    assert outcomes(run_sample(wide(COPY).with_keys(limits="adapter"), use=["lavapipe", "simulator"])) == {PASSED}
    report = run_sample(wide(BEYOND_WGPU).with_keys(limits="adapter"), use=[])
    assert by_adapter(report) == [("lavapipe", *SKIPPED), ("simulator", *PASSED)]


def test_so_is_one_with_a_variable_that_is_too_large_for_chrome(run_sample):
    large = with_declarations("override K = 1u; var<private> big: array<u32, 20000>;", "y[i] = v + big[i * K];")
    assert outcomes(run_sample(large.with_keys(limits="adapter"), use=["simulator"])) == {PASSED}


def test_a_crash_on_an_invalid_shader_gets_chromes_explanation_in_every_case(run_sample):
    cases = run_sample(UNSIGNED_SIGN.with_keys(shapes={"n": [1, 2, 70]})).cases
    assert [case.kind for case in cases] == ["compile"] * 3
    for case in cases:
        assert "no matching call to 'sign(u32)'" in case.message
        assert "sign(v)" in line_of(case)
        assert "the compiler crashed" in case.finding.detail


def test_a_predicted_crash_on_an_invalid_shader_gets_it_too(run_sample):
    predicted = LEFT_TO_THE_SIMULATOR["pointer to a local's element"]
    (case,) = run_sample(predicted.edited("*to = v;", "*to = sign(v);")).cases
    assert case.kind == "compile"
    assert "no matching call to 'sign(u32)'" in case.message


def test_a_crash_on_a_valid_shader_is_named_as_the_gap(run_sample):
    assert "wgpu cannot compile it: the compiler crashed" in run_sample(TURNS).cases[0].message


@pytest.mark.parametrize("use", [[], ["simulator"]], ids=["unasked", "simulator"])
def test_an_experimental_extension_is_a_skip_that_names_it(run_sample, use):
    report = run_sample(with_directives("enable chromium_experimental_pixel_local;"), use=use)
    assert by_adapter(report)[0][1:] == SKIPPED
    assert "chromium_experimental_pixel_local" in report.cases[0].message
    assert PASSED not in outcomes(report)
