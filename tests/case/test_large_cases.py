"""A large case saves time and memory in several ways. None of them may change what it finds."""

import gc
import weakref

import numpy as np
import pytest
from corpus_samples import sample, twin
from sample_checks import TREE_SUM, elementwise, red_cases

from gpureport.case.pipeline import run_case
from gpureport.case.trial.making import TrialMaker
from gpureport.config.loader import load_config
from gpureport.engines.simulator.memory import Memory
from gpureport.engines.webgpu.device import PIECE_BYTES
from gpureport.numerics.values import FAMILIES
from gpureport.plan.blueprint import blueprint_of
from gpureport.plan.kernels import forget_shaders
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope

TOO_LARGE_TO_KEEP = 3_000_000  # elements of 12 bytes


def check_of(project, given):
    (check,) = load_config(project(given.config, given.kernel)).checks
    return check


@pytest.mark.parametrize("at", ["0u", "2000001u", "n - 1u"])
def test_one_element_that_changes_only_under_a_probe_is_found(run_sample, at):
    # Past its end, lavapipe gives zero or the last element, and so this adds nothing until there is a guard zone.
    stray = elementwise(f"v + select(0.0, max(abs(x[2u * n]) - 1.0, 0.0), i == {at})", "x[:n]").with_keys(
        shapes={"n": TOO_LARGE_TO_KEEP}, inputs={"x": ["2 * n"]}, values=["uniform"], probes=["guard"]
    )
    assert not red_cases(run_sample(stray.edited("2u * n", "2u * n - 1u")))
    (case,) = red_cases(run_sample(stray))
    assert (case.kind, case.finding.wrong) == ("out-of-bounds", 1)
    assert "guard zone" in case.finding.exposed_by


@pytest.mark.parametrize(
    "given",
    [
        sample("softmax").with_keys(shapes={"rows": 3, "cols": 70}),
        elementwise("v", "sum(x) + 0 * x", "f16", "f16").with_keys(shapes={"n": 3000}, precision="f16"),
    ],
    ids=["masks", "sparser integers"],
)
def test_trial_is_the_same_when_made_again(project, given):
    check = check_of(project, given)

    def new_maker():
        return TrialMaker(blueprint_of(Scope(check, given.keys["shapes"]), check.passes), seed=5)

    def contents(trials):
        return [
            (each.turn, dict(each.contents), {name: (x.wanted, x.allowed) for name, x in each.expectations.items()})
            for each in trials
        ]

    maker = new_maker()
    first = contents(maker.trials(FAMILIES))
    np.testing.assert_equal(contents(maker.trials(FAMILIES)), first)


@pytest.mark.parametrize("pieces", [2, 3])
def test_buffer_moved_in_pieces_arrives_whole(run_sample, pieces):
    n = (pieces - 1) * PIECE_BYTES // 4 + 1
    sample = elementwise("v ^ i", "x ^ u32(arange(n))", "u32", "u32").with_keys(shapes={"n": n})
    (case,) = run_sample(sample, quick=True).cases
    assert (case.status, case.judged) == ("passed", n * case.runs)


@pytest.mark.parametrize(
    ("given", "shape"),
    [
        (TREE_SUM, {"n": 200}),
        (sample("row_sum"), {"rows": 3, "cols": 200}),
        (twin("softmax/half-the-lanes-summed"), {"rows": 2, "cols": 70}),
    ],
    ids=["barriers", "atomics", "failing"],
)
def test_data_is_freed_without_waiting_for_the_collector(project, given, shape):
    check, trials = check_of(project, given), weakref.WeakSet()
    gc.collect()
    gc.disable()
    try:
        outcome = run_case(check, CaseRequest(check.name, shape, "simulator"), on_pass=trials.add)
        assert outcome.coverage
        assert not trials
        assert not [each for each in gc.get_objects(0) if type(each) is Memory]
    finally:
        gc.enable()


@pytest.mark.parametrize("n", [1001, 300_001])
def test_nan_fails_where_the_bound_is_past_f32(run_sample, n):
    nan = "bitcast<f32>(bitcast<u32>(v) | 0x7fc00000u)"
    given = elementwise(f"select(v, {nan}, i % 2u == 0u)", "where(arange(n) % 2 == 0, -1e50, x)")
    (case,) = run_sample(given.with_keys(shapes={"n": n}), quick=True).cases
    assert (case.kind, case.finding.wrong) == ("mismatch", (n + 1) // 2)


def test_workgroups_overlap_both_ways_round_only_where_they_meet(project):
    def runs_with_a_flag_set_by_each(step):
        given = elementwise("v", "x", extra="@group(0) @binding(3) var<storage, read_write> flag: u32;")
        given = given.edited("let v", f"if (i % {step}u == 0u) {{ flag = 1u; }} let v")
        check = check_of(project, given.with_keys(scratch={"flag": [1]}, values=["uniform"], probes=["reorder"]))
        request = CaseRequest(check.name, {"n": 2_000_000}, "lavapipe", budget=1e-9)  # nothing is simulated
        forget_shaders()
        case = run_case(check, request).case
        assert (case.status, case.probes) == ("passed", ("reorder",))
        return case.runs

    assert runs_with_a_flag_set_by_each(64) == runs_with_a_flag_set_by_each(2_000_000) + 1
