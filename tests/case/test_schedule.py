"""What a slow case leaves out. The clock is the test's own, so nothing here depends on the machine's speed."""

from types import SimpleNamespace

import pytest

from gpureport.case.adapter_runs import PLAIN_SHARE, Schedule
from gpureport.case.runs import Run


@pytest.fixture
def scheduled():
    def run(first_run_s, run_s):
        clock = SimpleNamespace(now=0.0)
        trial = SimpleNamespace(arrangement=SimpleNamespace(sizes={"x": 4}))
        plan, done = Schedule(lambda: clock.now, 60.0), []

        def perform(batch):
            clock.now += run_s * len(batch) if done else first_run_s
            done.extend(batch)
            return True

        plan.run([Run(trial)] * 24, PLAIN_SHARE, perform)
        return plan.is_cut_short, len(done), clock.now

    return run


def test_slow_compile_leaves_nothing_out(scheduled):
    assert scheduled(first_run_s=40, run_s=0.01)[:2] == (False, 24)


@pytest.mark.parametrize("run_s", [3, 8, 14])
def test_slow_kernel_uses_its_time_and_ends_within_it(scheduled, run_s):
    is_cut_short, _, seconds = scheduled(run_s, run_s)
    assert is_cut_short
    assert 54 - run_s < seconds < 60
