"""What some browser refuses although wgpu runs it: pipelines, WGSL's limits, language extensions and features."""

from pathlib import Path

import pytest
from sample_checks import Sample, elementwise, outcomes
from texture_checks import COPY, LINEAR, only_case, per_texel

from gpureport.case.messages import finding_of, warning_of
from gpureport.cli.main import main
from gpureport.engines import tint
from gpureport.numerics.textures.formats import FORMATS
from gpureport.plan import limits
from gpureport.plan.browsers import NATIVE_ONLY, TextureUse, extension_lacks, features_for, storage_uses
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module

BOUND = "@group(0) @binding(0) var"
SAME = elementwise("v", "x", "u32", "u32").with_keys(shapes={"n": 70})


def shader(declarations="", body="", parameters=""):
    """The declarations are on line 1, the parameters on line 2 and the body on line 3."""
    return f"{declarations}\n@compute @workgroup_size(1) fn main({parameters}) {{\n{body}\n}}"


def kernel_of(text):
    return Kernel(parse_module(Source.of(text, "k.wgsl")), "main", {})


def in_place(format_, channels, extra=""):
    kernel = f"""{BOUND} t: texture_storage_2d<{format_}, read_write>;{extra}
@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {{
    textureStore(t, id.xy, textureLoad(t, id.xy) * 0.5);
}}"""
    return Sample(kernel, {"inputs": {"t": [8, 8, channels]}, "dispatch": 1, "expect": {"t": "t * 0.5"}})


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
@pytest.mark.parametrize("extra", ["", "override unused = 1;"])
def test_a_pipeline_that_no_browser_makes_is_red_at_its_texture(run_sample, adapter, extra):
    sample = in_place("rg32float", 2, extra)
    case = only_case(run_sample(sample, use=[adapter]))
    assert (case.status, case.kind, case.finding.places[0].line) == ("failed", "portability", 1)
    assert "read_write storage texture of rg32float" in case.message
    assert run_sample(sample.with_keys(limits="adapter"), use=[adapter]).passed
    right = only_case(run_sample(in_place("r32float", 1, extra), use=[adapter]))
    assert (right.status, right.warnings) == ("passed", ())


@pytest.mark.parametrize("access", ["read", "write", "read_write"])
def test_chrome_with_every_feature_takes_the_storage_formats_that_some_feature_allows(access):
    for name in (name for name in FORMATS if "-" not in name and not name.startswith(("depth", "rgb9"))):
        kernel = kernel_of(shader(f"{BOUND} t: texture_storage_2d<{name}, {access}>;", "_ = t;"))
        refusal = tint.refusal_of(kernel.module.source) or tint.pipeline_refusal_of(kernel)
        assert bool(refusal) == (NATIVE_ONLY in dict(features_for(*storage_uses(kernel)))), name
        assert not refusal or refusal.places[0].line == 1


def listed(count, item="{}"):
    return ", ".join(map(item.format, range(count)))


def nested(count, innermost):
    return "array<" * count + innermost + ", 1>" * count


# The limit, the line, and a shader that has so many.
WGSL_LIMITS = {
    "private": (
        2048,
        1,
        lambda n: shader(f"var<private> a: array<u32, {n - 1}>; var<private> b: bool;", "_ = a; _ = b;"),
    ),
    "padded": (512, 1, lambda n: shader(f"var<private> a: array<vec3f, {n}>; fn f() {{ _ = a; }}", "f();")),
    "function": (2048, 3, lambda n: shader("", f"{{ var a: array<u32, {n - 1}>; }} for (var i = 0; i < 1; i++) {{}}")),
    "callee": (2048, 1, lambda n: shader(f"fn f() {{ var a = array<u32, {n}>(); }}", "var b: array<u32, 2048>; f();")),
    "members": (1023, 1, lambda n: shader(f"struct S {{ {listed(n, 'm{}: u32')} }}")),
    "arrays": (15, 3, lambda n: shader("", f"var a: {nested(n, 'u32')};")),
    "matrix": (15, 1, lambda n: shader(f"struct S {{ m: {nested(n - 3, 'mat2x2f')} }}")),
    "inferred": (15, 3, lambda n: shader("", f"const a = {'array(' * n}1{')' * n};")),
    "braces": (127, 3, lambda n: shader("", "{" * (n - 1) + "}" * (n - 1))),
    "continuing": (127, 3, lambda n: shader("", "{" * (n - 3) + "loop { break; continuing {} }" + "}" * (n - 3))),
    "parameters": (255, 1, lambda n: shader(f"fn f({listed(n, 'p{}: u32')}) {{}}")),
    "cases": (1023, 3, lambda n: shader("", f"switch 0 {{ case {listed(n - 1)} {{}} default {{}} }}")),
    "elements": (2047, 1, lambda n: shader(f"const a = array({listed(n)});")),
    "aliased": (2047, 3, lambda n: shader(f"alias A = array<u32, {n}>;", f"_ = A({listed(n)})[0];")),
}


def excess(text):
    over = limits.over_browsers(limits.kernel_needs(kernel_of(text)), {})
    return over and finding_of(over)


@pytest.mark.parametrize("name", WGSL_LIMITS)
def test_each_limit_of_wgsl_holds_exactly(name):
    most, line, text = WGSL_LIMITS[name]
    assert excess(text(most)) is None
    finding = excess(text(most + 1))
    assert (finding.kind, finding.places[0].line) == ("limit", line)


@pytest.mark.parametrize(
    "text",
    [
        shader("var<private> a: array<u32, 4096>; fn unreached() { _ = a; var b: array<u32, 4096>; }"),
        shader("", "let a = array<u32, 4096>();"),
        shader("", "if true {}" + " else if true {}" * 200),
    ],
    ids=["unreached", "zero value", "chain"],
)
def test_what_the_limits_do_not_count(text):
    assert excess(text) is None


def test_a_run_holds_a_kernel_to_wgsl_s_limits(run_sample):
    large = SAME.edited("y[i] = v;", "var a: array<u32, 2049>; a[i] = v; y[i] = a[i];")
    assert outcomes(run_sample(large)) == {("failed", "limit")}
    assert outcomes(run_sample(large.with_keys(limits="adapter", probes="none"))) == {("passed", None)}


def test_a_buffer_that_is_bound_in_part_is_held_to_max_buffer_size(run_sample):
    window = {"buffer": "arena", "size": 256}
    keys = {"inputs": {"arena": [(64 << 20) + 1]}, "passes": [{"dispatch": 1, "bind": {"x": window}}]}
    case = only_case(run_sample(SAME.with_keys(dispatch=None, shapes={"n": 64}, expect={"y": "arena[:64]"}, **keys)))
    assert case.kind == "limit"
    assert "max_buffer_size of 268,435,456" in case.message
    assert Path(case.finding.places[0].file).name == "gpureport.yml"
    assert limits.over_browsers([limits.Need("max_buffer_size", 256 << 20, "bytes")], {}) is None


TAKES = "fn f(p: ptr<function, u32>) {}"
INNER = "struct A { a: f32 }"
POINTERS, LAYOUT = "unrestricted_pointer_parameters, which Firefox lacks", "uniform_buffer_standard_layout"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (shader("fn unreached(p: ptr<workgroup, u32>) {}"), 1, POINTERS),
        (shader("alias P = ptr<storage, u32>; fn f(p: P) {}"), 1, POINTERS),
        (shader(TAKES, "var a: array<u32, 2>; f(&a[1]);"), 3, POINTERS),
        (shader(f"{TAKES} struct S {{ m: u32 }}", "var s: S; let p = &s.m; let q = &*p; f(q);"), 3, POINTERS),
        (shader("requires unrestricted_pointer_parameters;"), 1, POINTERS),
        (shader("requires texture_formats_tier1;"), 1, "which Firefox lacks"),
        (shader("", "var v: vec3u; v.xy += vec2u();"), 3, "swizzle_assignment, which Firefox and Safari lack"),
        (shader("", "var v: vec3u; v.zy.x = 1;"), 3, "swizzle_assignment"),
        (shader("", "var v: vec3u; (v.zy)[1] = 1;"), 3, "swizzle_assignment"),
        (shader(f"{BOUND}<uniform> u: array<vec2f, 2>;"), 1, LAYOUT),
        (shader(f"{INNER} struct B {{ a: A, b: f32 }} {BOUND}<uniform> u: B;"), 1, LAYOUT),
        (shader(f"{INNER} struct B {{ b: f32, a: A }} {BOUND}<uniform> u: B;"), 1, LAYOUT),
        (shader(f"struct B {{ a: array<f32, 4> }} {BOUND}<uniform> u: array<B, 2>;"), 1, LAYOUT),
        (shader(parameters="@builtin(workgroup_index) i: u32"), 2, "linear_indexing"),
        (shader("struct I { @builtin(global_invocation_index) i: u32 }", "", "i: I"), 1, "linear_indexing"),
        (shader(f"{BOUND} t: texture_2d<f32>;", "let same = t;"), 3, "texture_and_sampler_let"),
        (shader("var<immediate> p: u32;"), 1, "immediate_address_space"),
        (shader(f"{BOUND}<uniform> b: buffer<64>;"), 1, "buffer_view"),
    ],
)
def test_a_language_extension_that_a_browser_lacks_is_named_at_its_line(text, line, words):
    kernel = kernel_of(text)
    assert tint.refusal_of(kernel.module.source) is None
    (warning,) = map(warning_of, extension_lacks(kernel.program))
    assert words in warning.message
    assert warning.places[0].line == line


@pytest.mark.parametrize(
    "text",
    [
        shader(f"{TAKES} fn g(p: ptr<function, u32>) {{ f(p); f(&*p); }}", "var a: u32; let p = &a; g(p);"),
        shader("var<workgroup> w: array<atomic<u32>, 2>;", "let p = &w[1]; atomicAdd(p, 1u);"),
        shader("fn f(v: u32) {}", "var a: array<u32, 2>; let p = &a[1]; f(*p); f(a[0]);"),
        shader("struct S { xy: vec2u }", "var s: S; s.xy = s.xy.yx; s.xy.x = 1; (s.xy)[1] = 2; let p = &s; p.xy.y++;"),
        shader(
            f"{INNER} struct B {{ a: A, @align(16) b: f32, m: mat2x2f, v: array<vec3f, 2> }} {BOUND}<uniform> u: B;"
        ),
        shader(f"{BOUND}<storage> u: array<f32, 4>;", "let buffer = u[0];"),
        shader("struct buffer { a: u32 } var<private> b: buffer;"),
        shader("requires packed_4x8_integer_dot_product, pointer_composite_access;", "_ = dot4U8Packed(1u, 2u);"),
        shader("enable subgroups; requires subgroup_id;", "", "@builtin(subgroup_id) i: u32"),
    ],
)
def test_what_every_browser_has_gets_no_warning(text):
    kernel = kernel_of(text)
    assert tint.refusal_of(kernel.module.source) is None
    assert list(extension_lacks(kernel.program)) == []


SAMPLED = per_texel("textureSampleLevel(src, s, uv, 0.0)", "src", "rgba32float", "rgba32float", samplers=LINEAR)


@pytest.mark.parametrize(
    ("sample", "feature"),
    [
        (SAME.edited("y[i] = v;", "var w: vec3u; w.xy = vec2(v); y[i] = w.y;"), "swizzle_assignment"),
        (in_place("rgba8unorm", 4), "texture-formats-tier2"),
        (per_texel("textureLoad(src, at, 0)", "src[..., 0]", target="r8unorm"), "texture-formats-tier1"),
        (per_texel("textureLoad(src, at, 0)", "src", "rgba16unorm"), "texture-formats-tier1"),
        (per_texel("textureLoad(src, at, 0)", "src", target="bgra8unorm"), "bgra8unorm-storage"),
        (SAMPLED, "float32-filterable"),
    ],
)
def test_a_run_warns_unless_the_check_says_what_it_needs(run_sample, sample, feature):
    def warnings(**keys):
        case = only_case(run_sample(sample.with_keys(probes=["browser"], **keys), use=["simulator"]))
        assert case.status == "passed"
        return case.warnings

    (warning,) = warnings()
    assert feature in warning.message
    assert "Firefox" in warning.message
    assert warnings(requires=feature) == warnings(limits="adapter") == ()
    assert bool(warnings(requires="texture-formats-tier2")) != feature.startswith("texture-formats")


@pytest.mark.parametrize("sample", [COPY, SAMPLED.with_keys(samplers={"s": {"filter": "nearest"}})])
def test_core_formats_and_filters_get_no_warning(run_sample, sample):
    case = only_case(run_sample(sample))
    assert (case.status, case.warnings) == ("passed", ())


@pytest.mark.parametrize(
    ("format_", "type_", "is_filtered", "features"),
    [
        ("rgba16float", "texture_2d<f32>", True, []),
        ("r16unorm", "texture_2d<f32>", True, ["texture-formats-tier1", NATIVE_ONLY]),
        ("depth32float-stencil8", "texture_depth_2d", False, ["depth32float-stencil8"]),
        ("r32float", "texture_multisampled_2d<f32>", False, []),
        ("rg11b10ufloat", "texture_multisampled_2d<f32>", False, ["rg11b10ufloat-renderable"]),
        ("r32uint", "texture_multisampled_2d<u32>", False, [NATIVE_ONLY]),
    ],
)
def test_features_of_sampled_textures(format_, type_, is_filtered, features):
    kernel = kernel_of(shader(f"{BOUND} t: {type_};", "_ = t;"))
    use = TextureUse(FORMATS[format_], *kernel.places(kernel.textures), kernel.textures[0].kind, is_filtered)
    assert list(dict(features_for(use))) == features


@pytest.fixture
def lint(tmp_path, capsys):
    def run(text, *arguments):
        (tmp_path / "k.wgsl").write_text(text, encoding="utf-8")
        return main(["lint", str(tmp_path / "k.wgsl"), *arguments]), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (in_place("rg32float", 2).kernel, 1, "error: Chrome refuses"),
        (in_place("rg32float", 2, "override W: u32;").edited("(8, 8)", "(W)").kernel, 1, "error: Chrome refuses"),
        (in_place("rgba8unorm", 4).kernel, 0, "warning: a read_write storage texture of rgba8unorm needs"),
        (WGSL_LIMITS["private"][2](2049), 1, "over WGSL's limit of 8,192"),
        (f"const a = array({listed(2048)});", 1, "over WGSL's limit of 2,047"),
        ("fn f(p: ptr<storage, u32>) {}", 0, POINTERS),
        (shader("var<private> a: f64;"), 1, "Chrome refuses"),
        (shader("override N: u32; const c = 4u;", "_ = c / (N - 1);"), 0, "ok"),
    ],
    ids=range(8),
)
def test_lint_does_the_same(lint, text, code, words):
    got, output = lint(text)
    assert got == code
    assert words in output


@pytest.mark.parametrize(
    ("text", "define"),
    [
        (shader("", "_ = BLOCK;"), "BLOCK=4"),
        (shader("var<private> a: array<dtype, 4>;"), "dtype=f32"),
        (shader(f"{BOUND} t: texture_storage_2d<FORMAT, write>;"), "FORMAT=r32float"),
        (shader("", "_ = {{ N }};"), "N=4"),
        (shader("PRELUDE"), "PRELUDE=const a = 1;"),
        (shader("", "_ = 1 OP 2;"), "OP=+"),
        (shader("", "BODY // of the kernel\n"), "BODY=_ = 1;"),
    ],
)
def test_lint_asks_for_a_missing_define_and_does_not_blame_chrome(lint, text, define):
    code, output = lint(text)
    assert code == 1
    assert f"-D {define.split('=')[0]}=" in output
    assert "Chrome" not in output
    assert lint(text, "-D", define)[0] == 0


@pytest.mark.parametrize(
    "text",
    [
        shader("const SIZE = 4;", "_ = SIZE SIZE;"),
        shader("var<private> SUM = 4;", "_ = SUM }"),
        shader("struct P { ROWS: u32 }", "_ = P().ROWS 1;"),
        shader("", "_ = 1 2; // TODO"),
    ],
)
def test_lint_takes_no_declared_name_or_comment_for_a_define(lint, text):
    code, output = lint(text)
    assert code == 1
    assert "Chrome refuses" in output
    assert "-D" not in output
