"""A case keeps its independent findings, tells one fault once, and stays within one budget."""

import pytest
from sample_checks import elementwise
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
        budgets.append(arguments[-1])
        return simulate(*arguments)

    monkeypatch.setattr(context, "simulate", counting)
    monkeypatch.setattr(context.Purpose.SANITIZING, "_value_", (1, 50))
    case = run_case(check, CaseRequest("k", {"n": 64}, "lavapipe", max_steps=1000)).case
    assert "had used up its 50 steps" in case.not_applied["sanitize"]
    assert "precision" not in case.not_applied  # the sanitizer has not starved it
    assert len(budgets) > 2 and {budget.max_steps for budget in budgets} == {1000}


@pytest.mark.parametrize("topic", Topic)
def test_every_topic_has_words(topic):
    tables = ("_UNSUPPORTED", "_UNJUDGED", "_LEFT_OUT", "_WARNINGS", "_NOTES", "_METHODS")
    assert any(topic in getattr(messages, name) for name in tables)


def test_every_variation_has_words():
    assert messages._VARIATIONS.keys() == set(Variation)
