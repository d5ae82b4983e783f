"""`auto` reaches a dispatch's fold, however that is spelt."""

import pytest
from twins import assert_all_pass, findings, one_check, write_project

from gpureport.config.loader import mapping_config
from gpureport.plan.cases import plan_cases

KERNEL = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> count: u32;
@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    let i = id.y * grid.x + id.x;
    if i < count { y[i] = 2 * x[i]; }
}
"""
FOLDED = "min(cdiv(n, 64), 65535), cdiv(n, 64 * 65535)"
BY_ROW = "min(n, 65535), cdiv(n, 65535)"
PAST = 65536 * 64 + 1


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "k.wgsl").write_text(KERNEL)

    def planned(dispatch=None, **keys):
        check = {"wgsl": tmp_path / "k.wgsl", "shapes": {"n": "auto"}, "inputs": {"x": ["n"]}, "dispatch": dispatch}
        check |= {"params": {"count": "n"}, "expect": {"y": "2 * x"}} | keys
        return plan_cases(mapping_config({"checks": {"it": check}}))

    return planned


def added(cases):
    return [case.shape for case in cases if case.is_brief]


@pytest.mark.parametrize(
    ("dispatch", "n"),
    [
        (FOLDED, PAST),
        ("min(g, 65535), 1, (g + 65534) // 65535", PAST),
        ("cdiv(g, cdiv(g, 65535)), cdiv(g, 65535)", PAST),
        ("[g] if g <= 65535 else [ceil(sqrt(g)), ceil(sqrt(g))]", PAST),
        ("ceil(sqrt(g)), cdiv(g, ceil(sqrt(g)))", PAST),
        ("min(g, 65535)", PAST),
        ("65535, cdiv(g, 65535)", PAST),
        ("min(g, 32768), cdiv(g, 32768)", 32770 * 64 + 1),
        ("min(g, 65536), cdiv(g, 65536)", 65538 * 64 + 1),
        (BY_ROW, 65537),
    ],
)
def test_one_size_just_past_the_fold_is_added(plan, dispatch, n):
    assert added(plan(dispatch, defaults={"g": "cdiv(n, 64)"})) == [{"n": n}]


@pytest.mark.parametrize(
    "dispatch", ["cdiv(n, 64)", "1", "cdiv(n, 16), cdiv(n, 16)", "n, cdiv(n, 2048)", "512, cdiv(n, 64)", "min(n, 64)"]
)
def test_nothing_is_added_without_a_fold(plan, dispatch):
    assert not added(plan(dispatch))


def test_usual_sizes_stay(plan):
    assert [case.shape["n"] for case in plan(FOLDED)] == [1, 2, 3, 7, 63, 64, 65, 131, 192, 1031, PAST]


def test_each_pass_is_looked_at(plan):
    passes = [{"dispatch": each} for each in ("1", FOLDED, BY_ROW, BY_ROW)]
    assert added(plan(passes=passes)) == [{"n": PAST}, {"n": 65537}]


@pytest.mark.parametrize(
    ("keys", "shapes"),
    [
        ({"shapes": {"n": {"max": 5000}}}, []),
        ({"where": "n < 5000"}, []),
        ({"shapes": [{"n": "auto"}, {"n": 70000}]}, []),
        ({"shapes": {"n": {"multiple_of": 4}}}, [{"n": 65536}]),
        ({"where": "n % 10 == 0"}, [{"n": 65540}]),
        ({"shapes": {"m": "auto", "n": "auto"}, "inputs": {"x": ["n", "m"]}}, [{"m": 3, "n": 65537}]),
    ],
)
def test_limits_and_conditions_hold(plan, keys, shapes):
    assert added(plan(BY_ROW, **keys)) == shapes


def test_variables_with_a_max_reach_the_fold_together(plan):
    shapes = {"m": {"max": 1000}, "n": {"max": 1000}}
    (shape,) = added(plan(BY_ROW.replace("(n", "(m * n"), shapes=shapes, inputs={"x": ["m", "n"]}))
    assert max(shape.values()) == 1000 and 65535 < shape["m"] * shape["n"] < 70000


def test_other_variables_shrink_to_fit_a_binding(plan):
    cases = plan(BY_ROW, shapes={"m": "auto", "n": "auto"}, inputs={"x": ["n", "m", 256]})
    assert added(cases) == [{"m": 1, "n": 65537}]


@pytest.mark.parametrize("keys", [{"inputs": {"x": ["n", 1024]}}, {"expect": {"y": "sum(x[:, None] * x, axis=1)"}}])
def test_fold_that_is_too_large_is_left_out_and_noted(plan, keys):
    cases = plan(BY_ROW, **keys)
    assert not added(cases)
    assert "left out the fold in `dispatch` at n=65537" in cases[0].notes[0]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [("", "", None), ("id.y * grid.x + ", "", "unwritten"), ("if i < count", "", "out-of-bounds")],
)
def test_faults_past_the_fold_are_found_briefly(run_config, tmp_path, old, new, kind):
    body = f"shapes: {{n: auto}}\ninputs: {{x: [n]}}\nparams: {{count: n}}\ndispatch: {BY_ROW}\nexpect: {{y: 2 * x}}"
    report = run_config(write_project(tmp_path, one_check(body, KERNEL.replace(old, new))), filter="n=65537")
    assert [finding.kind for finding in findings(report)] == [kind] * bool(kind)
    if not kind:
        assert_all_pass(report)
        (case,) = report.cases
        assert (set(case.values), case.warnings) == ({"uniform", "integers"}, ())
        assert set(case.probes) == {"guard", "browser", "sanitize"}
