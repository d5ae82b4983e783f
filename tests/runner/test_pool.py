"""Real workers, both forked from a nursery and started afresh, as they are off Linux or where sockets are forbidden."""

import os
import signal
import socket

import psutil
import pytest
from processes import is_running, wait_for

from gpureport.runner.messages import Done, Lost, Task
from gpureport.runner.pool import Pool

ITS_ID = Task("os:getpid")


def forbidden(*_):
    raise RuntimeError("a test tried to use a socket")


@pytest.fixture(params=["forked", "fresh"])
def any_start(request, monkeypatch):
    if request.param == "fresh":
        monkeypatch.setattr(socket, "socket", forbidden)


def started_by(pid):
    """The nursery of a forked worker, or the keeper of a fresh one."""
    return next(each for each in psutil.Process(pid).parents() if each.ppid() == os.getpid())


@pytest.mark.parametrize(
    ("task", "words", "is_native"),
    [(Task("os:_exit", (7,)), "exited with code 7", False), (Task("os:abort"), "signal 6", True)],
)
def test_a_lost_worker_says_how_it_ended_and_another_follows(any_start, task, words, is_native):
    with Pool() as pool:
        first = pool.call(ITS_ID).value
        pool.call(Task("os:write", (1, b"its last words")))
        lost = pool.call(task)
        assert words in lost.message
        assert (lost.kind, lost.detail, lost.is_native_crash) == ("crash", "its last words", is_native)
        assert pool.call(ITS_ID).value != first
        assert pool.call(task).detail == ""


def test_a_worker_that_cannot_import_says_why(any_start, tmp_path, monkeypatch):
    (tmp_path / "wgpu.py").write_text("raise ImportError('a broken install')")
    monkeypatch.syspath_prepend(tmp_path)
    with Pool(2) as pool:
        pool.warm(2)
        for lost in pool.call_on_each(ITS_ID)(), pool.call(ITS_ID):
            assert "exited with code 1" in lost.message
            assert "a broken install" in lost.detail


def test_a_task_gets_its_environment_and_no_other_task_does(any_start):
    read = Task("os:getenv", ("SOME_SETTING",))
    tasks = [read, read._replace(environment=(("SOME_SETTING", "on"),)), read]
    with Pool() as pool:
        assert [pool.call(task).value for task in tasks] == [None, "on", None]


def test_closing_ends_every_process(any_start):
    with Pool(2) as pool:
        pids = {outcome.value for _, outcome in pool.run([ITS_ID] * 2)}
        roots = set(map(started_by, pids))
        family = [each for root in roots for each in (root, *root.children(recursive=True))]
    assert len(pids) == 2
    wait_for(lambda: not any(is_running(each.pid) for each in family))


def test_a_dead_nursery_costs_no_worker_and_is_replaced():
    with Pool() as pool:
        pid = pool.call(ITS_ID).value
        (first := started_by(pid)).send_signal(signal.SIGKILL)
        wait_for(lambda: not is_running(first.pid))
        assert pool.call(ITS_ID) == Done(pid)
        assert isinstance(pool.call(Task("os:abort")), Lost)
        assert started_by(pool.call(ITS_ID).value) != first


def test_a_host_that_ignores_its_children_loses_only_the_worker_that_crashed():
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with Pool() as pool:
            for _ in range(3):
                assert "signal 6" in pool.call(Task("os:abort")).message
                assert isinstance(pool.call(ITS_ID), Done)
    finally:
        signal.signal(signal.SIGCHLD, previous)


def test_forks_do_not_share_their_random_numbers():
    with Pool(2) as pool:
        for function in "random:random", "numpy.random:random":
            one, other = (outcome.value for _, outcome in pool.run([Task(function)] * 2))
            assert one != other


def test_outcomes_that_nobody_asked_for_do_not_pass_for_later_ones():
    with Pool(2) as pool:
        pool.warm(2)
        pool.call_on_each(Task("builtins:str", ("earlier",)))
        later = pool.run([Task("builtins:str", (number,)) for number in range(3)])
        assert dict(later) == {number: Done(str(number)) for number in range(3)}
