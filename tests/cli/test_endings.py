"""Signals end a run promptly, with a report, and leave no process behind."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from processes import is_running, wait_for
from sample_checks import elementwise

COMMAND = [sys.executable, "-m", "gpureport", "--jobs", "1"]
SAMPLE = elementwise("v", "x").with_keys(dispatch=None, passes={"python": "hooks.py:passes"})
HOOKS = """
import ctypes, os, subprocess

def passes():
    child = subprocess.Popen(["sleep", "300"]).pid
    daemon = subprocess.check_output("sleep 300 >&- & echo $!", shell=True, start_new_session=True, text=True)
    with open("pids.part", "w") as file:
        print(os.getpid(), child, daemon, file=file)
    os.rename("pids.part", "pids")
    ctypes.PyDLL(None).sleep(300)  # native code that keeps the GIL
"""


def is_complete(folder):
    return json.loads((folder / "gpureport-results/report.json").read_bytes())["complete"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_outlives_the_parent(project, tmp_path, number):
    project(SAMPLE.config, SAMPLE.kernel, {"hooks.py": HOOKS})
    with subprocess.Popen(COMMAND, cwd=tmp_path) as process:
        wait_for((tmp_path / "pids").exists)
        pids = (tmp_path / "pids").read_text().split()
        assert list(map(is_running, pids)) == [True] * 3
        process.send_signal(number)
    wait_for(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(("ending", "words"), [("os.abort()", "signal 6"), ("os._exit(7)", "7")])
def test_no_process_outlives_a_worker_that_died(project, tmp_path, ending, words):
    hooks = HOOKS.replace("ctypes.PyDLL(None).sleep(300)", ending).replace('"300"]', '"300"], start_new_session=True')
    project(SAMPLE.config, SAMPLE.kernel, {"hooks.py": hooks})
    assert subprocess.run(COMMAND, cwd=tmp_path, check=False).returncode == 1
    assert words in json.loads((tmp_path / "gpureport-results/report.json").read_bytes())["cases"][0]["message"]
    wait_for(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


def test_a_closed_terminal_gets_a_report(project, tmp_path):
    project(SAMPLE.config, SAMPLE.kernel, {"hooks.py": HOOKS})
    terminal, device = pty.openpty()
    with subprocess.Popen(COMMAND, cwd=tmp_path, stdout=device, stderr=device) as process:
        os.close(device)
        wait_for((tmp_path / "pids").exists)
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, is_complete(tmp_path)) == (1, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_planning_that_would_never_end(project, tmp_path, number):
    project(SAMPLE.config, SAMPLE.kernel, {"hooks.py": HOOKS})
    script = """
import sys
from gpureport.cli.main import main
from gpureport.runner import suite

def endless(config):
    open("planning", "w").close()
    while True: pass

suite.plan_cases = endless
sys.exit(main([]))
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        try:
            wait_for((tmp_path / "planning").exists)
            process.send_signal(number)
            process.wait(60)
        finally:
            process.kill()
    assert (process.returncode, is_complete(tmp_path)) == (1, False)
