"""What is judged, and what is never let through."""

import io
import shlex

import numpy as np
import pytest
from sample_checks import TREE_SUM, elementwise, outcomes, red_cases, serial

EACH = "for (var i = 0u; i < n; i++)"
COPY = elementwise("v", "x")
F16_SUM = serial(f"var s = 0h; {EACH} {{ s += x[i]; }} y[0] = s;", "sum(x)", "f16", "f16", sizes=[4096])
ARGMAX = serial(f"var b = 0u; {EACH} {{ if (x[i] > x[b]) {{ b = i; }} }} y[0] = b;", "argmax(x)", y="u32", sizes=[50])

FAULTS = {
    "NaN": (elementwise("bitcast<f32>(0x7fc00000u | n)", "x"), "mismatch", "uniform"),
    "a few ulps in a copy": (elementwise("v * 1.0000002", "x"), "mismatch", "uniform"),
    "an integer off by one": (elementwise("v + u32(i == 3u)", "x", "u32", "u32"), "mismatch", "uniform"),
    "rounding the wrong way": (elementwise("i32(v * 10.0)", "floor(x * 10)", y="i32"), "mismatch", "uniform"),
    "ties rounded up": (elementwise("floor(v * 0.5 + 0.5)", "round(x * 0.5)"), "mismatch", "integers"),
    "one term dropped from a long sum": (
        TREE_SUM.edited("i < n;", "i < n - 1u;").with_keys(shapes={"n": 200_000}),
        "mismatch",
        "integers",
    ),
    "one term dropped, in a range with no integers": (
        TREE_SUM.edited("i < n;", "i < n - 1u;").with_keys(
            shapes={"n": 50_257}, inputs={"x": {"shape": ["n"], "range": [-0.1, 0.1]}}
        ),
        "mismatch",
        "integers",
    ),
    "the first term dropped from a sparse f16 sum": (
        F16_SUM.edited("i = 0u", "i = 1u").with_keys(shapes={"n": 30_000}),
        "mismatch",
        "integers",
    ),
    "a minimum that drops its last element": (
        serial(
            "var m = x[0]; for (var i = 1u; i < n - 1u; i++) { m = min(m, x[i]); } y[0] = m;", "min(x)", sizes=[9999]
        ),
        "mismatch",
        "huge",
    ),
    "an f32 maximum that starts at f16's lowest": (
        serial(f"var m = -65504.0; {EACH} {{ m = max(m, x[i]); }} y[0] = m;", "max(x)"),
        "mismatch",
        "negative",
    ),
    "an unstable sort where a stable one is asked for": (
        serial(
            f"""{EACH} {{
                var rank = 0u;
                for (var j = 0u; j < n; j++) {{ rank += u32(x[j] < x[i] || (x[j] == x[i] && j > i)); }}
                y[rank] = i;
            }}""",
            "argsort(x, kind='stable')",
            y="u32",
            sizes=[40],
        ),
        "mismatch",
        "integers",
    ),
    "every other element of an upsampling": (
        elementwise("x[i / 2u] * f32(i % 2u)", "x[floor(arange(n) / 2).astype(int)]"),
        "mismatch",
        "uniform",
    ),
    "an element left unwritten outside the domain": (
        elementwise("sqrt(v)", "sqrt(x)").edited("y[i] = sqrt(v);", "if (v >= 0.0) { y[i] = sqrt(v); }"),
        "unwritten",
        "uniform",
    ),
    "zeros under a loose f16 bound": (F16_SUM.edited("y[0] = s", "y[0] = 0h"), "mismatch", "integers"),
    "an index that is not the maximum": (ARGMAX.edited("y[0] = b", "y[0] = (b + 1u) % n"), "mismatch", "uniform"),
    "a maximum that starts at -10,000": (
        serial(f"var m = -10000.0; {EACH} {{ m = max(m, x[i]); }} y[0] = m;", "max(x)"),
        "mismatch",
        "negative",
    ),
    "a minimum that starts at 32,767": (
        serial(f"var m = 32767.0; {EACH} {{ m = min(m, x[i]); }} y[0] = m;", "min(x)"),
        "mismatch",
        "huge",
    ),
    "one-pass variance on a long row": (
        serial(
            f"""var s = 0.0; var q = 0.0; {EACH} {{ s += x[i]; q += x[i] * x[i]; }}
            y[0] = q / f32(n) - s * s / f32(n * n);""",
            "var(x)",
            sizes=[4096],
        ),
        "mismatch",
        "offset",
    ),
    "a sigmoid that overflows": (elementwise("exp(v) / (1.0 + exp(v))", "sigmoid(x)"), "mismatch", "wide"),
    "an output that is added to": (COPY.edited("y[i] = v", "y[i] += v"), "uninitialised", "uniform"),
    "a maximum with what was there": (COPY.edited("y[i] = v", "y[i] = max(y[i], v)"), None, None),
    "an output that is never touched": (COPY.edited("y[i] = v;", ""), "unwritten", "uniform"),
    "an input that is cleared": (
        COPY.edited("read> x", "read_write> x").edited("y[i] = v;", "y[i] = v; x[i] = 0.0;"),
        "input-changed",
        "uniform",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_caught(run_sample, name):
    sample, kind, values = FAULTS[name]
    findings = {(case.kind, case.finding.values) for case in red_cases(run_sample(sample))}
    assert (kind, values) in findings if kind else findings


def test_one_pass_variance_is_caught_where_its_sums_are_accurate(run_sample):
    one_pass = (
        TREE_SUM.edited("var sum = 0.0", "var sum = vec2f()")
        .edited("sum += x[i]", "sum += vec2(x[i], x[i] * x[i])")
        .edited("array<f32, 64>", "array<vec2f, 64>")
        .edited(
            "if (lane == 0u) { y[0] = terms[0]; }",
            """let means = terms[0] / f32(n);
            let scale = inverseSqrt(max(means.y - means.x * means.x, 0.0) + 1e-5);
            for (var i = lane; i < n; i += 64u) { y[i] = (x[i] - means.x) * scale; }""",
        )
        .with_keys(shapes={"n": 4096}, expect={"y": "(x - mean(x)) / sqrt(var(x) + 1e-5)"}, probes=[])
    )
    for seed in range(5):
        assert [case.finding.values for case in red_cases(run_sample(one_pass, seed=seed))] == ["offset"]


def test_products_far_below_zero_are_tried(run_sample):
    sample = serial(f"var m = -10000.0; {EACH} {{ m = max(m, x[i] * w[i]); }} y[0] = m;", "max(x * w)", sizes=[50])
    sample = sample.edited("@compute", "@group(0) @binding(3) var<storage> w: array<f32>;\n@compute")
    (case,) = run_sample(sample.with_keys(inputs={"x": ["n"], "w": ["n"]})).cases
    assert case.finding.exposed_by == "the first input near -300 and the others near 300"


def test_python_argmax_allows_any_tie(project, run_config):
    sample = ARGMAX.edited("x[i] > x[b]", "x[i] >= x[b]")
    sample = sample.with_keys(expect={"python": "hooks.py:reference"}, shapes={"n": [2, 3, 50]})
    hooks = "def reference(x):\n    return {'y': x.argmax(keepdims=True)}"
    assert run_config(project(sample.config, sample.kernel, {"hooks.py": hooks})).passed


def test_failure_says_what_is_wrong_and_how_to_rerun_it(run_sample, tmp_path):
    sample = elementwise("select(v, v + 0.5, i == n - 1u)", "x").with_keys(shapes={"n": 200})
    (case,) = run_sample(sample, seed=7, out=tmp_path).cases
    finding, (worst,) = case.finding, case.finding.worst
    assert (finding.wrong, finding.total, finding.pattern, worst.index) == (1, 200, "only the last element", (199,))
    assert worst.got == pytest.approx(worst.wanted + 0.5)
    assert worst.allowed == 0
    assert case.message.startswith("1 of 200 elements of 'y' wrong (only the last element); worst at [199]: got ")
    assert {place.text.strip() for place in finding.places} == {"y[i] = select(v, v + 0.5, i == n - 1u);"}
    assert shlex.split(case.rerun)[3:] == ["-k", "lavapipe/k[n=200]", "--adapter", "lavapipe", "--seed", "7"]
    saved = np.load(io.BytesIO((tmp_path / finding.saved).read_bytes()))
    assert saved["got"][199] == worst.got
    assert np.array_equal(saved["wanted"], saved["input.x"])


def test_case_with_nothing_judged_is_no_pass(run_sample):
    report = run_sample(elementwise("v", "(x + 1e9) - 1e9").with_keys(values=["uniform"]))
    assert (report.cases[0].status, report.cases[0].kind) == ("error", "unjudged")
    assert "set a `tolerance`" in report.cases[0].message
    assert not report.passed


def test_zeros_do_not_get_through_loose_figures(run_sample):
    zeros = elementwise("0.0", "x * 1e-6").with_keys(tolerance={"abs": 1e-4})
    assert outcomes(run_sample(zeros, quick=True)) == {("error", "unjudged")}


def test_loose_bound_still_fails_outside_itself(run_sample):
    sample = F16_SUM.edited("y[0] = s", "y[0] = 60000h").with_keys(values=["uniform"])
    assert outcomes(run_sample(sample)) == {("failed", "mismatch")}


def test_elements_outside_the_domain_are_counted(run_sample):
    (case,) = run_sample(elementwise("sqrt(v)", "sqrt(x)").with_keys(shapes={"n": 200}, values=["uniform"])).cases
    assert case.status == "passed"
    assert 50 < case.undefined < 150
    assert case.judged + case.undefined == 200


@pytest.mark.parametrize(
    ("tolerance", "status"),
    [
        ("auto", "failed"),
        ("exact", "failed"),
        ({"abs": 2e-3}, "passed"),
        ({"abs": 5e-4}, "failed"),
        ({"rel": 2e-3}, "passed"),
        ({"abs": 6e-4, "rel": 6e-4}, "passed"),
        ({"ulp": 20_000}, "passed"),
        ({"ulp": 4_000}, "failed"),
        ({"abs": "1e-5 * n"}, "passed"),
    ],
)
def test_figures_replace_the_derived_bound(run_sample, tolerance, status):
    sample = elementwise("v * 1.001", "x").with_keys(shapes={"n": 200}, values=["uniform"], tolerance=tolerance)
    assert run_sample(sample).cases[0].status == status


def test_figures_do_not_tighten_other_families(run_sample):
    assert run_sample(elementwise("v / 3.0", "x / 3").with_keys(tolerance={"abs": 1e-6})).passed


def test_default_figures_leave_integers_exact(project, run_config):
    sample = elementwise("v + u32(v > 500u)", "x", "u32", "u32")
    assert not run_config(project("tolerance: {rel: 0.01}\n" + sample.config, sample.kernel)).passed


def test_range_is_never_left(run_sample):
    sample = elementwise("select(1e9, v, v >= 0.1 && v <= 0.3)", "x")
    assert run_sample(sample.with_keys(inputs={"x": {"shape": ["n"], "range": [0.1, 0.3]}})).passed
    assert not run_sample(sample).passed


def test_wrong_length_never_passes(run_sample):
    assert outcomes(run_sample(COPY.with_keys(expect={"y": "concatenate([x, x])"}))) == {("failed", "unwritten")}
    assert outcomes(run_sample(COPY.with_keys(expect={"y": "x[:-1]"}))) == {("failed", "out-of-bounds")}
    assert outcomes(run_sample(COPY.with_keys(expect={"y": "x[:-1]"}, outputs={"y": ["n"]}))) == {("error", "setup")}


def test_input_under_scratch_may_be_overwritten(run_sample):
    assert run_sample(FAULTS["an input that is cleared"][0].with_keys(scratch={"x": ["n"]})).passed


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("let v = x[i];", "let v = x[i]", 11),
        ("y[i] = v", "y[i] = undefined_name", 11),
        ("y[i] = v", "y[i] = 1u", 11),
        ("if (i >= n) { return; }", "if (i >= n) { return 1; }", 9),
        ("array<f32>;\n@group(0) @binding(1)", "array<float>;\n@group(0) @binding(1)", 2),
        ("fn main(", "/* fn main(", 7),
    ],
)
def test_compile_error_names_its_file_and_line(run_sample, old, new, line):
    for case in run_sample(COPY.edited(old, new)).cases:
        assert (case.status, case.kind) == ("error", "compile")
        assert f"kernel.wgsl:{line}:" in case.message
