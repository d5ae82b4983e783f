"""Masks, integers and cancellation in a reference: the right kernel is green, and its wrong twin is red."""

import json

import pytest
from sample_checks import serial
from twins import assert_all_pass, assert_twins, findings, one_check, write_project

import gpureport

HOOK = "{python: hooks.py:wanted}"


def kernel(body, x="f32", y="f32"):
    return f"""{"enable f16;" * ("f16" in (x, y))}
@group(0) @binding(0) var<storage> x: array<{x}>;
@group(0) @binding(1) var<storage, read_write> y: array<{y}>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x; let n = arrayLength(&x); {body}
}}"""


def files(shader, expect, keys="", x="[n]", sizes="60", groups="n"):
    """An `expect` that starts with `return` is a Python reference."""
    is_hook = expect.startswith("return")
    config = f"shapes: {{n: {sizes}}}\ndispatch: {groups}\nprobes: none\ninputs:\n  x: {x}\n{keys}\n"
    hooks = {"hooks": f"import numpy as np\ndef wanted(x, n): {expect}"} if is_hook else {}
    return one_check(f"{config}expect:\n  y: {HOOK if is_hook else expect}", shader, **hooks)


@pytest.mark.parametrize(
    ("expect", "type_", "masked", "keys"),
    [
        ("where(arange(n) % 2, -inf, x)", "f32", "-3.4e38", ""),
        ("where(arange(n) % 2, -inf, x)", "f32", "x[i] - 1e4", "tolerance: {abs: 1e-3, rel: 1e-3}"),
        ("where(arange(n) % 2, -inf, x)", "f16", "-65504.0", "tolerance: exact"),
        ("(x + where(arange(n) % 2, -inf, 0)) * 3 / 3", "f32", "x[i] - 1e9", ""),
        ("f16(x + where(arange(n) % 2, inf, 0))", "f16", "6e4", "precision: f32"),
        ("return np.where(np.arange(n) % 2, -np.inf, x)", "f32", "-1e30", ""),
        ("return x + np.where(np.arange(n) % 2, -np.inf, 0)", "f16", "-65504.0", "tolerance: {rel: 1e-2}"),
        ("return np.where(np.arange(n) % 2, -np.inf, x / (1 - np.arange(n) % 2))", "f32", "-1e30", ""),
        ("return np.where(np.arange(n) % 2, -np.inf, x * (1 / (1 - np.arange(n) % 2)))", "f32", "-1e30", ""),
    ],
)
def test_mask_takes_a_huge_stand_in_and_nothing_else(run_config, tmp_path, expect, type_, masked, keys):
    shader = kernel(f"y[i] = x[i]; if i % 2 == 1 {{ y[i] = {masked}; }}", type_, type_)
    faults = [(f"= {masked};", wrong, "mismatch") for wrong in ("= x[i];", f"= -({masked});")]
    report = assert_twins(run_config, tmp_path, files(shader, expect, keys), *faults, ("x[i]; if", "0; if", "mismatch"))
    assert report.cases[0].max_abs_err < 1e-3


@pytest.mark.parametrize("type_", ["f32", "u32"])
def test_output_that_is_all_mask_is_judged(run_config, tmp_path, type_):
    project = files(kernel("y[i] = 1000000000;", y=type_), "full(n, inf)")
    assert_twins(run_config, tmp_path, project, ("1000000000", "7", "mismatch"))


def test_forgotten_mask_is_explained_in_plain_json(tmp_path):
    config = write_project(tmp_path, files(kernel("y[i] = x[i];"), "where(arange(n) % 2, -inf, x)"))
    (finding,) = findings(gpureport.run(config, adapter="lavapipe", out=tmp_path / "out"))
    assert "each wrong one is under the mask" in finding.message
    assert "at least 5,000" in finding.fix
    (case,) = json.loads((tmp_path / "out/report.json").read_text(), parse_constant=pytest.fail)["cases"]
    assert (case["kind"], case["finding"]["worst"][0]["wanted"]) == ("mismatch", "-inf")


@pytest.mark.parametrize("quiet", ["({})", "np.errstate(all='ignore')(lambda: {})()"])
@pytest.mark.parametrize(
    ("formula", "body", "x"),
    [
        ("x / (np.arange(n) % 2)", "y[i] = x[i] * f32(i % 2);", "[n]"),
        ("np.log(np.where(x > 0, x, 0))", "y[i] = select(0, log(x[i]), x[i] > 0);", "[n]"),
        ("1 / x", "y[i] = select(1 / x[i], 0.0, x[i] == 0);", "[n]"),
        ("np.log(1 + np.exp(x))", "y[i] = max(x[i], 0) + log(1 + exp(-abs(x[i])));", "{shape: [n], range: [0, 999]}"),
    ],
)
def test_pole_or_overflow_in_a_python_reference_is_no_mask(run_config, tmp_path, quiet, formula, body, x):
    assert_all_pass(run_config(write_project(tmp_path, files(kernel(body), "return " + quiet.format(formula), x=x))))


@pytest.mark.parametrize("cast", ["", ".astype(np.int32)"])
@pytest.mark.parametrize(
    ("keys", "wrong"),
    [
        ("", "clamp(x[i], -0.5, 0.5) * 1e7"),
        ("tolerance: {abs: 4}", "x[i] * 1e7 + 9 * step(0.5, x[i]) * f32(x[i] < 0.9)"),
    ],
)
def test_fixed_point_output_is_held_to_a_python_reference(run_config, tmp_path, cast, keys, wrong):
    shader = kernel("y[i] = i32(x[i] * 1e7);", y="i32")
    project = files(shader, f"return np.trunc(x * 1e7){cast}", keys, "{shape: [n], range: [-1, 1]}")
    assert_twins(run_config, tmp_path, project, ("x[i] * 1e7", wrong, "mismatch"))


# Ties go to the higher index here, and to the lower in NumPy.
RANK = "var r = 0u; for (var j = 0u; j < n; j++) { r += u32(x[j] < x[i] || (x[j] == x[i] && j > i)); }"
STEPS = {
    "argsort": (RANK + "y[r] = i32(i);", "np.argsort(x, stable=True)"),
    "argmax": (RANK + "if r == 0 { for (var j = 0u; j < n; j++) { y[j] = i32(i); } }", "np.full(n, np.argmin(x))"),
    "floor": ("y[i] = i32(floor(f32(x[i]) * 0.1 * 10));", "np.floor(x).astype(int)"),
    "quantise": ("y[i] = i32(floor(clamp(x[i], -1, 1) * 127 + 0.5));", "np.rint(x.clip(-1, 1) * 127).astype(int)"),
    "wrap": ("y[i] = i32(fract(x[i] * 0.3) * 1000);", "(x * 0.3 % 1 * 1000).astype(int)"),
    "bins": (
        "var c = 0; for (var j = 0u; j < n; j++) { c += i32(floor(f32(x[j]) / 3 * 3) == f32(i)); } y[i] = c;",
        "(np.floor(x) == np.arange(n)[:, None]).sum(1)",
    ),
}


@pytest.mark.parametrize("keys", ["", "tolerance: exact", "precision: f16"])
@pytest.mark.parametrize(("body", "formula"), STEPS.values(), ids=STEPS)
def test_ties_and_steps_stay_legal(run_config, tmp_path, body, formula, keys):
    project = files(kernel(body, y="i32"), f"return {formula}", keys, sizes="[5, 200]")
    report = run_config(write_project(tmp_path, project))
    assert not findings(report)
    assert "passed" in {case.status for case in report.cases}


def test_top_k_mask_may_break_ties_either_way(run_config, tmp_path):
    formula = "return np.where(np.argsort(np.argsort(x, stable=True)) < 3, x, -np.inf)"
    project = files(kernel(RANK + "y[i] = select(-1e30, x[i], r < 3);"), formula, sizes="[9, 200]")
    assert_twins(run_config, tmp_path, project, ("r < 3", "r < 4", "mismatch"))


def test_tie_does_not_excuse_any_index(run_config, tmp_path):
    body = "y[i] = i32(x[1] >= x[0]) + 0 * i32(x[0] == x[1]);"
    project = files(kernel(body, y="i32"), "return np.full(n, np.argmax(x[:2]))")
    assert_twins(run_config, tmp_path, project, ("+ 0 *", "+ 3000000 *", "mismatch"))


@pytest.mark.parametrize(
    ("expect", "body"),
    [
        ("return np.where(x > 0, np.log(np.maximum(x, 0)), -np.inf)", "select(-1e30, log(x[i]), x[i] > 0)"),
        ("sqrt(where(arange(n) % 2, x * x, inf))", "sqrt(select(1e30, x[i] * x[i], i % 2 == 1))"),
        ("where(arange(n) % 2, x * x, inf) ** 0.5", "sqrt(select(1e30, x[i] * x[i], i % 2 == 1))"),
    ],
)
def test_mask_is_judged_beside_a_pole_and_under_a_root(run_config, tmp_path, expect, body):
    assert_twins(run_config, tmp_path, files(kernel(f"y[i] = {body};"), expect), ("1e30", "0.0", "mismatch"))


@pytest.mark.parametrize("keys", ["", "tolerance: exact"])
@pytest.mark.parametrize(
    ("formula", "body", "wrong"),
    [
        ("np.floor(x * 4).astype(int) * 10**6", "i32(ceil(x[i] * 4) - 1) * 1000000 + 0 * i32(x[i] == 1)", "3000000"),
        ("np.floor(x * 4) * 1e6", "i32(floor(x[i] * 4)) * 1000000 + 0 * i32(x[i] == 1)", "900000"),
        ("(x > 0) * 5000000", "i32(x[i] >= 0) * 5000000 + 0 * i32(x[i] == 0)", "-7000000"),
        ("(x > 0) * 1", "i32(x[i] > 0) + 0 * i32(x[i] == 0)", "-1"),
    ],
)
def test_step_may_fall_to_either_side_and_no_farther(run_config, tmp_path, formula, body, wrong, keys):
    project = files(kernel(f"y[i] = {body};", y="i32"), f"return {formula}", f"values: [uniform, integers]\n{keys}")
    assert_twins(run_config, tmp_path, project, ("+ 0 *", f"+ {wrong} *", "mismatch"))


# Tied elements are ranked in a scrambled order, which is neither NumPy's nor its reverse.
RANK_IN_ROW = """let row = i / 16 * 16; var r = 0u; var ties = 0;
for (var j = row; j < row + 16; j++) {
    r += u32(x[j] > x[i] || (x[j] == x[i] && (j * 7 + 5) % 16 < (i * 7 + 5) % 16)); ties += i32(x[j] == x[i]);
}
let index = select(i32(i % 16), i32(i - row), ties > 1);"""


@pytest.mark.parametrize(
    ("formula", "store"),
    [("np.argmax(x, 1)", "if r == 0 { y[i / 16] = index; }"), ("np.argsort(-x, 1)", "y[row + r] = index;")],
)
def test_tie_takes_any_candidate_and_no_index_outside_the_row(run_config, tmp_path, formula, store):
    shader = kernel(RANK_IN_ROW + store, y="i32")
    project = files(shader, f"return {formula}", x="[n, 16]", sizes="[3, 200]", groups="n * 16")
    assert_twins(run_config, tmp_path, project, *(("i32(i - row)", index, "mismatch") for index in ("-1", "16")))


@pytest.mark.parametrize("keys", ["", "tolerance: {abs: 1e-4}"])
@pytest.mark.parametrize("prefix", ["", "return "])
@pytest.mark.parametrize(
    ("formula", "body"),
    [("(x + 1) ** 2 - x * x - 2 * x - 1", "(v + 1) * (v + 1) - v * v - 2 * v - 1"), ("x - x", "v - v")],
)
def test_reference_that_is_zero_throughout_is_judged(run_config, tmp_path, formula, body, prefix, keys):
    project = files(kernel(f"let v = x[i]; y[i] = {body} + 0.0;"), prefix + formula, keys)
    assert_twins(run_config, tmp_path, project, ("+ 0.0", "+ 1e-3", "mismatch"))


@pytest.mark.parametrize("prefix", ["", "return "])
@pytest.mark.parametrize(("formula", "allowed"), [("x * 1e-6", "1e-4"), ("x * 1e-20", "1e-4"), ("x - x", "1")])
def test_zeros_under_loose_figures_stay_unjudged(run_config, tmp_path, prefix, formula, allowed):
    keys = f"values: [uniform, integers, tiny]\ntolerance: {{abs: {allowed}}}"
    report = run_config(write_project(tmp_path, files(kernel("y[i] = 0 * x[i];"), prefix + formula, keys)))
    assert [case.kind for case in report.cases] == ["unjudged"]


SPLINE = """
@group(0) @binding(2) var<storage> grid: array<i32>;
fn slope(at: f32) -> f32 {
    let d = at - (floor(at) + 0.5);
    var w = array(0.5 * (0.5 - d) * (0.5 - d), 0.75 - d * d, 0.5 * (0.5 + d) * (0.5 + d));
    var s = 0.0;
    for (var k = 0; k < 3; k++) { s += f32(grid[i32(at) + k - 1]) / 1e7 * w[k] * (f32(k - 1) - d); }
    return s;
}"""
SPLINE_HOOK = """import numpy as np
def wanted(x, grid):
    node = np.floor(x).astype(int)[:, None] + np.arange(-1, 2)
    r = node + 0.5 - x[:, None]
    return (grid[node] / 1e7 * np.where(abs(r) < .5, .75 - r * r, .5 * (1.5 - abs(r)) ** 2) * r).sum(1)
"""


def test_reference_that_cancels_on_a_flat_grid(run_config, tmp_path):
    x = "{shape: [n], range: [1, 6]}\n  grid: {shape: [8], range: [-10000000, 10000000]}"
    project = files(kernel("y[i] = slope(x[i]);") + SPLINE, HOOK, x=x, sizes="[1, 3, 300]") | {"hooks.py": SPLINE_HOOK}
    only_when_flat = ("return s;", "return s + 1e-3 * f32(grid[0] == grid[7]);", "mismatch")
    assert_twins(run_config, tmp_path, project, only_when_flat, ("return s;", "return s * 1.001;", "mismatch"))


def test_reference_that_cancels_with_no_float_input(run_config, tmp_path):
    body = "y[i] = f32(x[i]) * 0.1 + f32(x[(i + 1) % n]) * 0.6 - f32(x[(i + 2) % n]) * 0.7;"
    project = files(kernel(body, "i32"), "return (x + 6 * np.roll(x, -1) - 7 * np.roll(x, -2)) / 10", sizes="[7, 8, 9]")
    assert_twins(run_config, tmp_path, project, ("* 0.6", "* 0.6001", "mismatch"))


def test_matmul_drops_no_third_operand(run_sample):
    (case,) = run_sample(serial("y[0] = x[0] * x[0];", "matmul(x, x, x)", sizes=[1]), quick=True).cases
    assert (case.status, case.kind) == ("error", "setup")
