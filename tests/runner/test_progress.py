"""What a run tells of cases that have not ended."""

import subprocess
import sys

from sample_checks import elementwise

from gpureport.config.loader import load_config
from gpureport.runner.messages import Task
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool
from gpureport.runner.suite import Suite

COPY = elementwise("v", "x").with_keys(shapes={"n": 5})
WAITING = """
import pathlib, time

def passes():
    while not pathlib.Path(__file__).with_name("seen").exists():
        time.sleep(0.01)
    return [{"dispatch": 1}]
"""
# The action's launcher, whose child is the command with no wait before its first line.
LAUNCHER = """
import sys
from gpureport.github.children import run_child

child = "from gpureport.report import console; console._FIRST_SILENCE_S = console._LONG_CASE_S = 0\\n"
child += "from gpureport.cli.main import main; raise SystemExit(main(['--adapter=lavapipe', '--jobs=1']))"
sys.exit(run_child([sys.executable, "-c", child]))
"""


def test_a_suite_tells_of_its_running_case_and_its_activity(project, pool):
    told = []
    suite = Suite(load_config(project(COPY.config, COPY.kernel)), Options(use=["lavapipe"]), pool)
    assert suite.run(on_running=lambda *facts: told.append(facts)).passed
    ids, seconds, activities = zip(*told, strict=True)
    of_case = [each for id_, each in zip(ids, seconds, strict=True) if id_ == "lavapipe/k[n=5]"]
    assert set(ids) == {"lavapipe/k[n=5]", "k"} and of_case == sorted(of_case)
    assert activities[-1] == "proving"
    assert any(activity.startswith("simulating") for activity in activities)


def test_the_task_that_has_run_longest_is_the_one_told_of():
    told = set()
    with Pool(2) as pool:
        tasks = [Task("time:sleep", (300,)), Task("os:getpid"), Task("os:getpid")]
        outcomes = pool.run(tasks, lambda position, *_: told.add(position))
        assert [next(outcomes)[0], next(outcomes)[0]] == [1, 2]
    assert told == {0}


def test_the_line_passes_through_the_actions_launcher_while_the_case_runs(project, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    sample = COPY.with_keys(dispatch=None, passes={"python": "hooks.py:passes"})
    project(sample.config, sample.kernel, {"hooks.py": WAITING})
    with subprocess.Popen([sys.executable, "-c", LAUNCHER], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as step:
        first = step.stdout.readline()
        (tmp_path / "seen").touch()  # only now can the case pass
        step.communicate()
    assert first.startswith("[0/1] lavapipe/k[n=5], ") and step.returncode == 0
