"""What a slow case leaves out. The clock is the test's own, so nothing here depends on the machine's speed."""

from types import SimpleNamespace

import pytest

from gpureport.checking import schedule
from gpureport.numerics.values import ALL_VALUES, UNIFORM
from gpureport.probes.probe import Run


class OneRunEach:
    def runs(self, trial):
        yield Run(trial, self)


@pytest.fixture
def scheduled(monkeypatch):
    def run(first_run_s, run_s):
        clock = SimpleNamespace(now=0.0)
        monkeypatch.setattr(schedule, "time", SimpleNamespace(perf_counter=lambda: clock.now))
        arrangement = SimpleNamespace(sizes={"x": 4})
        trials = [SimpleNamespace(values=v, is_first=v == UNIFORM, arrangement=arrangement) for v in ALL_VALUES]
        plan, runs = schedule.Schedule([OneRunEach()], True, 0.0, 60.0), []
        for batch in plan.batches(trials):
            clock.now += run_s * len(batch) if runs else first_run_s
            runs += batch
        return plan.is_cut_short, runs, clock.now

    return run


def test_slow_compile_leaves_nothing_out(scheduled):
    is_cut_short, runs, _ = scheduled(first_run_s=20, run_s=0.01)
    assert (is_cut_short, len(runs)) == (False, 2 * len(ALL_VALUES))


@pytest.mark.parametrize("run_s", [3, 8, 14])
def test_slow_kernel_ends_in_time_with_the_everyday_values_run(scheduled, run_s):
    is_cut_short, runs, seconds = scheduled(run_s, run_s)
    assert is_cut_short
    assert seconds < 60
    assert [run.trial.values for run in runs if not run.probe][:3] == list(ALL_VALUES[:3])
