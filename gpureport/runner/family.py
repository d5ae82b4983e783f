"""Ends a worker together with every process that its hooks started, however the parent ends.

Between the parent and each worker stands a small process, the keeper. It is no thread of the worker, since native code
may never free the GIL, and may crash. Windows has none: there a worker ends itself when its input closes.
"""

import contextlib
import os
import signal
import sys
import threading

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def python_command(module: str, function: str, *arguments: int) -> list[str]:
    """Calls the function in a new interpreter, which finds the modules that this one does."""
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function}; {function}{arguments}"
    return [sys.executable, "-c", program, *map(str, sys.path)]


def worker_command() -> list[str]:
    return python_command("gpureport.worker.main", "main")


def keep_worker(lifeline: int, exit_pipe: int) -> None:
    """The keeper's life. It starts the worker, on its own standard streams, and ends what that leaves behind.

    Only the parent holds the other end of `lifeline`, and never writes to it. The worker's exit code goes to
    `exit_pipe`, since a parent that ignores SIGCHLD gets none from the system.
    """

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        end_own_family()

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.set_inheritable(lifeline, False)
    os.set_inheritable(exit_pipe, False)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a daemon that a hook starts then stays among the keeper's descendants
    worker = os.posix_spawn(sys.executable, worker_command(), os.environ)  # not a fork, in which Metal does not work
    os.close(0)
    watcher = threading.Thread(target=end_with_parent, daemon=True)
    watcher.start()
    while (ended := os.wait())[0] != worker:
        pass
    with contextlib.suppress(OSError):  # the parent has gone
        os.write(exit_pipe, b"%d" % os.waitstatus_to_exitcode(ended[1]))
    _kill_descendants(os.getpid())
    os.close(1)  # the parent learns of the end when this closes
    watcher.join()  # so that this id stays taken until the parent has killed by it


def end_with_keeper() -> None:
    """Call in a worker."""
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def end_own_family() -> None:
    end_family(os.getpid() if sys.platform == "win32" else os.getpgrp())


def end_family(head: int) -> None:
    """Kills the descendants of a keeper, and then its process group. On Windows, kills those of a worker."""
    try:
        _kill_descendants(head)
    finally:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(head, signal.SIGKILL)


def _kill_descendants(head: int) -> None:
    """Looks again after each round, since one may have started another meanwhile."""
    import psutil  # only now, or each of three processes in a row would wait for it as it starts

    done = {head, os.getpid()}
    while True:
        # The group has the orphans too, where the keeper cannot adopt them or has itself been killed.
        family = {head, *(pid for pid in psutil.pids() if _is_in_group(pid, head))}
        for pid in list(family):
            with contextlib.suppress(psutil.Error):  # it has ended meanwhile
                family.update(child.pid for child in psutil.Process(pid).children(recursive=True))
        if not (found := family - done):
            return
        done |= found
        for pid in found:
            with contextlib.suppress(psutil.Error):
                psutil.Process(pid).kill()


def _is_in_group(pid: int, group: int) -> bool:
    with contextlib.suppress(OSError):
        return sys.platform != "win32" and pid > 0 and os.getpgid(pid) == group  # 0 would mean this process
    return False
