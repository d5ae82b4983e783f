"""Right kernels on textures pass, and wrong ones fail for the right reason."""

import pytest
from sample_checks import Sample, outcomes
from texture_checks import COPY, HALVE, LINEAR, only_case, per_texel

PASSED = {("passed", None)}
LOAD = "textureLoad(src, at, 0)"
SKIPS_ONE = ("if any(at >= size)", "if any(at >= size) || all(at == vec2(3, 2))")


def test_every_family_keeps_within_the_format_and_the_range(run_sample):
    keys = {"inputs": {"src": {"shape": ["h", "w", 4], "format": "rgba8unorm", "range": [0.1, 0.7]}}}
    case = only_case(run_sample(per_texel(f"clamp({LOAD}, vec4(0.1), vec4(0.7))", "src", **keys)))
    assert case.status == "passed"
    assert {"uniform", "wide", "huge", "tiny", "constant"} <= set(case.values)
    assert {"guard", "reorder", "repeat", "sanitize", "browser"} <= set(case.probes)


@pytest.mark.parametrize(
    ("value", "formats"),
    [
        (f"{LOAD} + 1.0 / 255", ("rgba8unorm", "rgba8unorm")),
        (f"{LOAD} * 1.002", ("rgba16float", "rgba16float")),
        (f"{LOAD} + 1", ("rgba8uint", "rgba8uint")),
        (f"pow({LOAD}, vec4(1.02))", ("rgba8unorm-srgb", "rgba16float")),
    ],
)
def test_about_one_step_of_the_format_shows(run_sample, value, formats):
    assert outcomes(run_sample(per_texel(value, "src", *formats, probes="none"))) == {("failed", "mismatch")}


def test_f16_arithmetic_on_narrow_texels_is_judged_as_on_f16_buffers(run_sample):
    sample = per_texel(f"vec4f(vec4h({LOAD}) * 0.3h + 0.1h)", "0.3 * src + 0.1", "rgba16float", "rgba16float")
    sample = sample.edited("@group(0) @binding(0)", "enable f16; @group(0) @binding(0)").with_keys(values="uniform")
    assert outcomes(run_sample(sample)) == PASSED
    assert outcomes(run_sample(sample.edited("0.3h", "0.302h"))) == {("failed", "mismatch")}


def test_figures_count_in_steps_of_the_format(run_sample):
    sample = per_texel(f"{LOAD} + 2.0 / 255", "src", probes="none", values="uniform")
    assert outcomes(run_sample(sample.with_keys(tolerance={"ulp": 2}))) == PASSED
    assert outcomes(run_sample(sample.with_keys(tolerance={"ulp": 1}))) == {("failed", "mismatch")}
    assert outcomes(run_sample(per_texel(f"{LOAD} / 3", "src / 3", probes="none", tolerance="exact"))) == PASSED


@pytest.mark.parametrize("target", ["r8unorm", "r16float", "r32float"])
@pytest.mark.parametrize("expect", ["src", None])
def test_one_unwritten_texel_is_found_with_or_without_a_reference(run_sample, target, expect):
    sample = per_texel(LOAD, expect, "r8unorm", target, ("h", "w"), outputs={"dst": ["h", "w"]}, probes="none")
    assert outcomes(run_sample(sample.with_keys(shapes={"h": 40, "w": 40}))) == PASSED
    case = only_case(run_sample(sample.edited(*SKIPS_ONE)))
    assert (case.kind, [each.index for each in case.finding.worst]) == ("unwritten", [(2, 3)])


def test_a_sample_that_is_off_by_less_than_a_gpu_may_be_is_found_with_exact_weights(run_sample):
    assert "filtering" in only_case(run_sample(HALVE)).probes
    case = only_case(run_sample(HALVE.edited("+ 0.5)", "+ 0.505)")))
    assert (case.kind, case.finding.probe) == ("mismatch", "filtering")
    assert only_case(run_sample(HALVE.edited("+ 0.5)", ")"))).finding.probe is None


@pytest.mark.parametrize("between", ["rgba8unorm", "rgba16float"])
def test_a_texture_between_passes_needs_no_word_in_the_reference(run_sample, between):
    sample = per_texel("textureSampleLevel(src, s, uv, 0.0)", None, between, between, samplers=LINEAR).with_keys(
        inputs={"image": {"shape": ["4 * h", "4 * w", 4], "format": between}},
        scratch={"half": ["2 * h", "2 * w", 4]},
        dispatch=None,
        passes=[
            {"dispatch": "w, h", "bind": {"src": "image", "dst": "half"}},
            {"dispatch": "w, h", "bind": {"src": "half"}},
        ],
        expect={"dst": "mean(image.reshape(h, 4, w, 4, 4), axis=(1, 3))"},
    )
    assert outcomes(run_sample(sample)) == PASSED
    assert outcomes(run_sample(sample.edited("uv, 0.0)", "uv, 0.0) * 0.98"))) == {("failed", "mismatch")}


def test_a_python_reference_gets_room_for_the_filter(project, run_config):
    files = {"r.py": "def halved(src, h, w):\n    return src.reshape(h, 2, w, 2, 4).mean(axis=(1, 3))\n"}
    sample = HALVE.with_keys(expect={"dst": {"python": "r.py:halved"}})
    files["wrong.wgsl"] = sample.edited("+ 0.5)", "+ 0.52)").kernel
    config = sample.config.replace("  k:", "  k: &k") + "  wrong: {<<: *k, wgsl: wrong.wgsl}\n"
    assert [case.status for case in run_config(project(config, sample.kernel, files)).cases] == ["passed", "failed"]


def test_a_filter_may_be_the_same_as_four_loads(project, run_config):
    loads = " + ".join(f"textureLoad(src, 2 * at + vec2({x}, {y}), 0)" for x in (0, 1) for y in (0, 1))
    sample = HALVE.with_keys(expect=None, outputs={"dst": ["h", "w", 4]})
    files = {"loads.wgsl": per_texel(f"({loads}) / 4", None).kernel, "wrong.wgsl": HALVE.edited("+ 0.5)", ")").kernel}
    config = sample.config.replace("  k:", "  k: &k") + (
        "  loads: {<<: *k, wgsl: loads.wgsl, same_as: k}\n  wrong: {<<: *k, wgsl: wrong.wgsl, same_as: k}\n"
    )
    cases = run_config(project(config, sample.kernel, files)).cases
    assert [(case.status, case.warnings) for case in cases] == [("passed", ()), ("passed", ()), ("failed", ())]


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_passes_take_single_levels_and_layers(run_sample, adapter):
    levels = [
        {"src": {"texture": "t", "mip": n, "layer": 1}, "dst": {"texture": "t", "mip": n + 1, "layer": 1}}
        for n in (0, 1)
    ]
    sample = HALVE.with_keys(
        inputs={"t.mip0": [2, "4 * h", "4 * w", 4]},
        outputs={"t": {"mips": 3}},
        dispatch=None,
        passes=[{"clear": {"texture": "t", "mip": 1, "mips": 2}}, *({"dispatch": "w, h", "bind": b} for b in levels)],
        expect={"t.mip2": "mean(t.mip0.reshape(2, h, 4, w, 4, 4), axis=(2, 4)) * arange(2)[:, None, None, None]"},
    )
    report = run_sample(sample, use=[adapter])
    assert (outcomes(report), only_case(report).unreferenced) == (PASSED, ("t.mip0", "t.mip1"))
    # The first layer of the middle level has no reference, and now nothing writes it.
    partly = sample.with_keys(passes=[{"clear": "t.mip2"}, *sample.keys["passes"][1:]])
    case = only_case(run_sample(partly, use=[adapter]))
    assert (case.kind, case.finding.buffer) == ("unwritten", "t.mip1")


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_copies_go_between_textures_and_buffers(run_sample, adapter):
    sample = COPY.with_keys(
        inputs={"bytes": {"shape": ["h", "w", 4], "dtype": "u8"}},
        scratch={"src": {"shape": ["h", "w", 4], "format": "bgra8unorm"}, "dst": ["h", "w", 4]},
        outputs={"back": {"dtype": "u8"}},
        dispatch=None,
        passes=[
            {"copy": ["bytes", "src"]},
            {"dispatch": "w, h"},
            {"copy": ["dst", "kept"]},
            {"copy": ["kept", "back"]},
        ],
        expect={"kept": "bytes[..., [2, 1, 0, 3]] / 255", "back": "bytes[..., [2, 1, 0, 3]]"},
    )
    assert outcomes(run_sample(sample, use=[adapter])) == PASSED
    assert only_case(run_sample(sample.edited(*SKIPS_ONE), use=[adapter])).status == "failed"


def test_a_storage_texture_is_updated_in_place(run_sample):
    kernel = """@group(0) @binding(0) var t: texture_storage_3d<r32sint, read_write>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
            textureStore(t, id, textureLoad(t, id) * 3);
        }"""
    sample = Sample(kernel, {"inputs": {"t": [2, 3, 4]}, "dispatch": [4, 3, 2], "expect": {"t": "3 * t"}})
    assert outcomes(run_sample(sample)) == PASSED
    assert outcomes(run_sample(sample.with_keys(expect=None, outputs=["t"]))) == PASSED


def test_what_an_adapter_lacks_is_a_skip_that_names_it(run_sample):
    sample = per_texel(LOAD, "src", "rgba32float", "rgba32float", samplers=LINEAR).edited(
        LOAD, "textureSampleLevel(src, s, uv, 0.0)"
    )
    case = run_sample(sample, use=["opengl"]).cases[0]
    assert (case.status, case.kind) == ("skipped", "unsupported")
    assert "rgba32float (float32-filterable)" in case.message


def test_what_wgpu_cannot_bind_runs_on_the_simulator(run_sample):
    kernel = """@group(0) @binding(0) var t: texture_storage_2d<r32uint, atomic>;
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            textureAtomicAdd(t, vec2(i % 2, 0), i);
        }"""
    sample = Sample(kernel, {"inputs": {"t": [1, 2]}, "dispatch": 1, "expect": {"t": "t + [12, 16]"}})
    cases = run_sample(sample, use=["lavapipe", "simulator"]).cases
    assert [case.status for case in cases] == ["skipped", "passed"]
    assert "r32uint, atomic" in cases[0].message


def test_a_texture_over_a_browsers_limit_is_red_but_auto_keeps_within_them(run_sample):
    case = only_case(run_sample(COPY.with_keys(shapes={"h": 1, "w": 8193})))
    assert case.kind == "limit"
    assert "max_texture_dimension_2d of 8,192" in case.message
    layered = COPY.with_keys(
        shapes={"h": 1, "w": 2, "layers": "auto"},
        inputs={"src": {"shape": ["layers", "h", "w", 4], "format": "rgba8unorm"}},
        expect={"dst": "src[0]"},
    ).edited("texture_2d<", "texture_2d_array<")
    report = run_sample(layered.edited("at, 0)", "at, 0, 0)"), quick=True)
    assert outcomes(report) == PASSED
    assert "max_texture_array_layers" in " ".join(note for case in report.cases for note in case.notes)
