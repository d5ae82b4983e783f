"""Activities that stop a case's clock, and have a time limit of their own."""

import queue
from types import SimpleNamespace

import pytest
from sample_checks import elementwise

from gpureport.case.pipeline import run_case
from gpureport.config.loader import load_config
from gpureport.plan.request import CaseRequest
from gpureport.records import replace
from gpureport.runner import process
from gpureport.runner.messages import Progress, Task
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool
from gpureport.runner.running import CaseRunner
from gpureport.runner.suite import Suite

COPY = elementwise("v", "x").with_keys(shapes={"n": 5})
STALLING = """
import time
from gpureport.case import pipeline

def run_case(check, request, announce):
    if "instrument" not in request.without_probes:
        announce("instrumented", {probes}, 0.01)
        time.sleep(300)
    return pipeline.run_case(check, request, announce=announce)
"""


@pytest.fixture
def deadline_after(monkeypatch):
    """Tells a worker's handle of progress at a given time. Its task has 60 s, from time 0."""
    worker = process.Worker(queue.SimpleQueue())
    worker.task = Task("os:getpid", timeout_s=60)

    def note(now, progress):
        monkeypatch.setattr(process, "time", SimpleNamespace(monotonic=lambda: now))
        worker.note(progress)
        return worker.deadline

    assert note(0, Progress("", starts_clock=True)) == 60
    yield note
    worker.stop()


def test_the_clock_stands_through_several_such_activities(deadline_after):
    assert deadline_after(10, Progress("one", own_limit_s=600)) == 610
    assert deadline_after(500, Progress("two", own_limit_s=5)) == 505
    assert deadline_after(504, Progress("")) == 554
    assert deadline_after(510, Progress("timed")) == 554


def test_compiling_does_not_renew_a_limit(deadline_after):
    activity = Progress("one", own_limit_s=100)
    assert deadline_after(10, activity) == 110
    assert deadline_after(20, replace(activity, compiling="key")) == 110
    assert deadline_after(30, activity) == 110
    assert deadline_after(40, Progress("")) == 90


@pytest.mark.parametrize(("factor", "limit_s"), [(0.5, 600), (3, 1800)])
def test_a_simulations_limit_grows_with_the_budget(project, factor, limit_s):
    (check,), said = load_config(project(COPY.config, COPY.kernel)).checks, []
    run_case(check, CaseRequest("k", {"n": 5}, "lavapipe", budget=factor), announce=lambda *words: said.append(words))
    assert ("simulating", (), limit_s) in said


@pytest.fixture
def stalled(project, tmp_path, monkeypatch):
    """The case of a right kernel, whose worker first hangs in an activity that names these probes."""

    def run(probes):
        path = project(COPY.config, COPY.kernel, {"stalling.py": STALLING.format(probes=probes)})
        monkeypatch.syspath_prepend(tmp_path)
        task = CaseRunner.task
        monkeypatch.setattr(CaseRunner, "task", lambda *given: replace(task(*given), function="stalling:run_case"))
        with Pool() as pool:
            return Suite(load_config(path), Options(use=["lavapipe"]), pool).run().cases[0]

    return run


def test_a_case_runs_again_without_a_probe_that_outlasts_its_limit(stalled):
    case = stalled(("instrument",))
    assert case.status == "passed" and case.warnings
    assert "no result after 0.01 s" in case.not_applied["instrument"]


@pytest.mark.parametrize("probes", [(), ("guard",)])
def test_with_no_probe_left_to_drop_it_is_a_timeout_that_names_the_limit(stalled, probes):
    case = stalled(probes)
    assert (case.kind, case.seconds) == ("timeout", 0.01)
    assert case.message == "no result after 0.01 s, which is this activity's own limit (instrumented)"
