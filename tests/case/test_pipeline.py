"""A case keeps its independent findings, tells one fault once, and stays within one budget."""

import pytest
from sample_checks import elementwise, serial
from sanitized_checks import kernel

from gpureport.case import context, messages
from gpureport.case.pipeline import run_case
from gpureport.case.remarks import Topic
from gpureport.config.loader import load_config
from gpureport.engines.simulator.hazards import Variation
from gpureport.plan.request import CaseRequest

TILES = "var<workgroup> a: array<u32, 64>; var<workgroup> b: array<u32, 64>;"
TWO_OUTPUTS = {"z": "array<u32>", "n": 64, "outputs": {"y": ["n"], "z": ["n"]}}


def lines_of_findings(report):
    (case,) = report.cases
    return [sorted({place.line for place in each.places}) for each in case.findings]


def test_two_missing_barriers_are_two_findings(run_sample):
    body = "a[l] = x[l];\ny[l] = a[63u - l];\nworkgroupBarrier();\nb[l] = x[l];\nz[l] = b[63u - l];"
    assert lines_of_findings(run_sample(kernel(body, None, TILES, **TWO_OUTPUTS))) == [[7, 8], [10, 11]]


def test_one_missing_barrier_is_one_finding_for_two_arrays(run_sample):
    body = "a[l] = x[l];\nb[l] = x[l];\ny[l] = a[63u - l];\nz[l] = b[63u - l];"
    assert lines_of_findings(run_sample(kernel(body, None, TILES, **TWO_OUTPUTS))) == [[7, 9]]


def test_one_missing_bounds_test_is_one_finding_for_two_buffers(run_sample):
    sample = kernel("y[g.x] = x[g.x];\nz[g.x] = x[g.x];", None, **TWO_OUTPUTS | {"n": 60})
    assert len(lines_of_findings(run_sample(sample))) == 1


def test_a_second_adapter_gets_the_same_warnings_and_findings(run_sample):
    harmless = elementwise("select(0.0, x[i + 1u], i + 1u < n) * 0.0 + v", "x").with_keys(shapes={"n": 5})
    for sample in (harmless, harmless.edited("y[i] =", "y[i + 1u] =")):
        first, second = run_sample(sample, use=["lavapipe", "simulator"]).cases
        assert first.warnings or first.finding
        assert (first.warnings, first.message) == (second.warnings, second.message)


def test_every_simulation_of_a_case_comes_out_of_its_one_budget(project, monkeypatch):
    halves = elementwise("v * 0.5h + subgroupAdd(0h)", None, "f16", "f16").with_keys(expect=None, outputs={"y": ["n"]})
    (check,) = load_config(project(halves.config, "enable subgroups;" + halves.kernel)).checks
    budgets, simulate = [], context.simulate

    def counting(*arguments):
        budgets.append(arguments[4])
        return simulate(*arguments)

    monkeypatch.setattr(context, "simulate", counting)
    monkeypatch.setattr(context.Purpose.SANITIZING, "_value_", (1, 50))
    case = run_case(check, CaseRequest("k", {"n": 64}, "lavapipe", max_steps=1000)).case
    assert "had used up its 50 steps" in case.not_applied["sanitize"]
    assert "precision" not in case.not_applied  # the sanitizer has not starved it
    assert len(budgets) > 2 and {budget.max_steps for budget in budgets} == {1000, 1_000_000}  # and a sample's least


@pytest.mark.parametrize("topic", Topic)
def test_every_topic_has_words(topic):
    tables = ("_UNSUPPORTED", "_UNJUDGED", "_LEFT_OUT", "_WARNINGS", "_NOTES", "_METHODS")
    assert any(topic in getattr(messages, name) for name in tables)


def test_every_variation_has_words():
    assert messages._VARIATIONS.keys() == set(Variation)


def test_two_outputs_that_are_wrong_throughout_are_two_findings(run_sample):
    sample = kernel("y[g.x] = x[g.x] + 2u;\nz[g.x] = x[g.x] + 3u;", None, z="array<u32>", n=64)
    (case,) = run_sample(sample.with_keys(expect={"y": "x", "z": "x"})).cases
    assert [each.buffer for each in case.findings] == ["y", "z"]


@pytest.mark.parametrize("step", ["a[l] = a[l - 1u] + a[l];", "let before = a[l - 1u];\na[l] += before;"])
def test_race_that_counts_on_taking_turns_is_one_finding(run_sample, step):
    body = f"a[l] = x[l];\nworkgroupBarrier();\nif (l > 0u) {{ {step} }}\nworkgroupBarrier();\ny[l] = a[l];"
    (case,) = run_sample(kernel(body, "cumsum(x)", TILES, n=64)).cases
    assert [each.kind for each in case.findings] == ["race"]


def test_known_weak_maths_does_not_hide_a_fault_in_f16_logic(run_sample):
    loop = "var s = 0h; for (var i = 0u; i < n; i++) { s += tanh(x[i]); } y[0] = s / 255h;"
    sample = serial(loop, "mean(tanh(x))", "f16", "f16", [256]).with_keys(
        known=[{"kind": "portability", "reason": "r"}]
    )
    case = run_sample(sample).cases[0]
    assert (case.status, case.kind) == ("failed", "mismatch")


def test_nan_is_found_however_many_shapes_share_the_budget(project):
    loop = "var s = 0.0; for (var i = 0u; i < n; i++) { s += abs(bitcast<f32>(bitcast<u32>(x[i]))); }"
    loop += "y[0] = sqrt(-s - 1.0);"
    sample = serial(loop, None).with_keys(expect=None, outputs={"y": [1]})
    (check,) = load_config(project(sample.config, sample.kernel)).checks
    assert "NaN from finite" in run_case(check, CaseRequest("k", {"n": 900}, "lavapipe", max_steps=1000)).case.message


def test_verify_may_reject_a_kernel_that_writes_nothing(project, run_config):
    text = "@group(0) @binding(0) var<storage> x: array<f32>; @compute @workgroup_size(1) fn main() { _ = x[0]; }"
    config = "checks: {k: {wgsl: kernel.wgsl, inputs: {x: [4]}, dispatch: 1, verify: {python: 'h.py:ok'}}}"
    assert run_config(project(config, text, {"h.py": "def ok(x): return False"})).cases[0].kind == "mismatch"
