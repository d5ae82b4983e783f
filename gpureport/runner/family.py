"""Ends a worker together with every process that its hooks started, however the parent ends."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict

# Names the worker's end of a pipe that only the parent holds open, and never writes to.
LIFELINE_VARIABLE = "GPUREPORT_LIFELINE"
_STAT_BYTES = 256  # enough for the name, the parent and the group
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def watch_parent() -> None:
    """Call in a worker, before it has threads. It goes on in a child, and this process stays behind as its keeper.

    The keeper is a process, since native code may never free the GIL, and may crash.
    """
    if sys.platform == "win32":
        return
    lifeline = int(os.environ.pop(LIFELINE_VARIABLE))
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a daemon that a hook starts then stays among the keeper's descendants
    if worker := os.fork():
        try:
            _keep(worker, lifeline)
        finally:
            os._exit(1)
    os.close(lifeline)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _keep(worker: int, lifeline: int) -> None:
    """Outlasts the worker, ends what it leaves behind, and then ends as it did, for the parent to see."""
    import resource

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        end_own_family()

    os.closerange(0, 2)  # the parent learns of a crash when these pipes close
    threading.Thread(target=end_with_parent, daemon=True).start()
    while (ended := os.wait())[0] != worker:
        pass
    _kill_descendants(os.getpid())
    if (code := os.waitstatus_to_exitcode(ended[1])) < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would replace the worker's core dump
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


def end_own_family() -> None:
    end_family(os.getpid() if sys.platform == "win32" else os.getpgrp())


def end_family(keeper: int) -> None:
    """Kills the keeper, its process group, and on Linux the descendants that have left that group."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(keeper)], capture_output=True, check=False)
        return
    _kill_descendants(keeper)
    with contextlib.suppress(OSError):
        os.killpg(keeper, signal.SIGKILL)


def _kill_descendants(keeper: int) -> None:
    """Looks again after each round, since one may have started another meanwhile."""
    done = {keeper, os.getpid()}
    while found := _family(keeper) - done:
        done |= found
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _family(keeper: int) -> set[int]:
    children: dict[int, list[int]] = defaultdict(list)
    family = []
    for name in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError, ValueError):  # it has ended meanwhile
            with open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
                parent, group = map(int, stat.read(_STAT_BYTES).rpartition(b")")[2].split()[1:3])
            children[parent].append(int(name))
            if group == keeper:
                family.append(int(name))
    for pid in family:
        family.extend(children.pop(pid, ()))
    return set(family)
