"""Real workers, and their keepers."""

import os
import signal
import socket

import psutil
import pytest
from processes import is_running, wait_for

from gpureport.records import replace
from gpureport.runner.messages import Done, Task
from gpureport.runner.pool import Pool

ITS_ID = Task("os:getpid")


def forbidden(*_):
    raise RuntimeError("a test tried to use a socket")


def started_by(pid):
    return psutil.Process(pid).parent()


def test_a_worker_is_a_new_interpreter_and_no_fork(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os\nSTARTED_AS = os.getpid()\nstarted_as = lambda: STARTED_AS")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Pool() as pool:
        assert pool.call(Task("sitecustomize:started_as")) == pool.call(ITS_ID)


def test_what_python_prints_as_it_starts_is_no_message(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome\\nto this machine', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Pool() as pool:
        assert pool.call(Task("builtins:str", (1,))) == Done("1")


def test_workers_need_no_sockets(monkeypatch):
    monkeypatch.setattr(socket, "socket", forbidden)
    with Pool() as pool:
        assert "signal 6" in pool.call(Task("os:abort")).message


@pytest.mark.parametrize(
    ("task", "words", "is_native"),
    [(Task("os:_exit", (7,)), "exited with code 7", False), (Task("os:abort"), "signal 6", True)],
)
def test_a_lost_worker_says_how_it_ended_and_another_follows(task, words, is_native):
    with Pool() as pool:
        first = pool.call(ITS_ID).value
        pool.call(Task("os:write", (1, b"its last words")))
        lost = pool.call(task)
        assert words in lost.message
        assert (lost.kind, lost.detail, lost.is_native_crash) == ("crash", "its last words", is_native)
        assert pool.call(ITS_ID).value != first
        assert pool.call(task).detail == ""


def test_a_worker_that_cannot_import_says_why(tmp_path, monkeypatch):
    (tmp_path / "wgpu.py").write_text("raise ImportError('a broken install')")
    monkeypatch.syspath_prepend(tmp_path)
    with Pool(2) as pool:
        pool.warm(2)
        for lost in pool.start(ITS_ID)(), pool.call(ITS_ID):
            assert "exited with code 1" in lost.message
            assert "a broken install" in lost.detail


def test_a_task_gets_its_environment_and_no_other_task_does():
    read = Task("os:getenv", ("SOME_SETTING",))
    tasks = [read, replace(read, environment=(("SOME_SETTING", "on"),)), read]
    with Pool() as pool:
        assert [pool.call(task).value for task in tasks] == [None, "on", None]


def test_closing_ends_every_process():
    with Pool(2) as pool:
        pids = {outcome.value for _, outcome in pool.run([ITS_ID] * 2)}
        roots = set(map(started_by, pids))
        family = [each for root in roots for each in (root, *root.children(recursive=True))]
    assert len(pids) == 2
    wait_for(lambda: not any(is_running(each.pid) for each in family))


def test_a_killed_keeper_takes_its_worker_along_and_another_follows():
    with Pool() as pool:
        pid = pool.call(ITS_ID).value
        started_by(pid).kill()
        wait_for(lambda: not is_running(pid))
        assert "signal 9" in pool.call(ITS_ID).message
        assert pool.call(ITS_ID).value != pid


def test_a_timeout_ends_the_daemons_that_the_worker_started():
    start = "setsid sleep 300 >&- 2>&- & echo $!"
    with Pool() as pool:
        daemon = pool.call(Task("subprocess:getoutput", (start,))).value
        assert is_running(daemon)
        assert pool.call(Task("time:sleep", (300,), timeout_s=0.01)).kind == "timeout"
        wait_for(lambda: not is_running(daemon))


def test_a_host_that_ignores_its_children_loses_only_the_worker_that_crashed():
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with Pool() as pool:
            for _ in range(3):
                assert "signal 6" in pool.call(Task("os:abort")).message
                assert isinstance(pool.call(ITS_ID), Done)
    finally:
        signal.signal(signal.SIGCHLD, previous)


def test_workers_do_not_share_their_random_numbers():
    with Pool(2) as pool:
        for function in "random:random", "numpy.random:random":
            one, other = (outcome.value for _, outcome in pool.run([Task(function)] * 2))
            assert one != other


def test_outcomes_that_nobody_asked_for_do_not_pass_for_later_ones():
    with Pool(2) as pool:
        pool.warm(2)
        pool.start(Task("builtins:str", ("earlier",)))
        later = pool.run([Task("builtins:str", (number,)) for number in range(3)])
        assert dict(later) == {number: Done(str(number)) for number in range(3)}
