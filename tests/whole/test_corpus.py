"""The corpus of right kernels and their one-edit faulty twins."""

import pytest
from corpus_samples import FAULTS, FOLDERS, NEEDS_ITS_LARGE_SHAPE, sample, twin
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sample_checks import red_cases


@pytest.mark.parametrize("title", FAULTS)
def test_fault_is_caught_as_its_kind_and_at_its_line(run_sample, title):
    fault = FAULTS[title][1]
    # Without its small shapes a check is brief, and so is the search for a cause.
    budget = 12 if title in NEEDS_ITS_LARGE_SHAPE and fault["kind"] == "mismatch" else 1
    red = red_cases(run_sample(twin(title), quick=fault["tier"] == "plain", budget=budget))
    assert (fault["kind"], fault["line"]) in {(case.kind, at.line) for case in red for at in case.finding.places[:1]}
    assert {(case.status, case.other_findings) for case in red} == {("failed", ())}  # one edit is one finding


@pytest.mark.parametrize("name", FOLDERS)
@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=3,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(seed=st.integers(0, 2**32), sizes=st.lists(st.integers(2, 300), min_size=3, max_size=3))
def test_every_rewrite_leaves_a_right_kernel_within_tolerance(run_sample, name, seed, sizes):
    right = sample(name)
    free = iter(sizes)
    shapes = {variable: next(free) if size == "auto" else size for variable, size in right.keys["shapes"].items()}
    report = run_sample(right.with_keys(shapes=shapes), seed=seed)
    assert [case.message for case in report.cases if case.status != "passed"] == []
    needed = {"guard", "reorder", "repeat", "browser", "sanitize"} | {"gelu": {"math"}, "row_sum": {"subgroups"}}.get(
        name, set()
    )
    assert all(needed == set(case.probes) for case in report.cases)
