"""Starts workers. On Linux one process, the nursery, imports their modules, and each worker is a fork of it.

Elsewhere each starts afresh: Windows cannot fork, and Metal does not work in a fork. Forking needs Unix sockets too.
"""

import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from typing import IO, Any

from gpureport.runner.family import LIFELINE_VARIABLE, end_family

_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from gpureport.worker.main import main; main()"
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "XDG_RUNTIME_DIR": tempfile.gettempdir()}
_NUMBER = struct.Struct("i")
_LONGEST_EXIT_S = 5.0


class Nursery:
    def __init__(self, environment: Iterable[tuple[str, str]]) -> None:
        self._variables = _ENVIRONMENT | os.environ | dict(environment)
        self._variables["GPUREPORT_CAPTURE"] = ""  # a probe's kernels are not those of a program that is being captured
        self._forks = _can_fork()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    def start(self, log: IO[bytes], lifeline: int) -> "Fresh | Fork":
        """Returns at once, however long the imports take."""
        if not self._forks:
            variables = self._variables | {LIFELINE_VARIABLE: str(lifeline)}
            kept = () if sys.platform == "win32" else (lifeline,)
            return Fresh(_python(variables, subprocess.PIPE, subprocess.PIPE, log, kept))
        if not self._running or self._running[0].poll() is not None:
            self._stop()
            requests, its_end = socket.socketpair()
            with its_end:
                self._running = _python(self._variables, its_end, self._log, self._log), requests
        return Fork(*self._running, self._log, log, lifeline)

    def close(self) -> None:
        self._stop()
        self._log.close()

    def _stop(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            _discard(process)


def _can_fork() -> bool:
    if sys.platform != "linux":
        return False
    try:
        socket.socket(socket.AF_UNIX).close()
    except Exception:  # a sandbox may forbid sockets, and so may a test suite, with an error of its own
        return False
    return True


class Fresh:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self.stdin, self.stdout, self._process = process.stdin, process.stdout, process

    def exit_code(self) -> int:
        return _exit_code(self._process)

    def end(self) -> None:
        end_family(self._process.pid)
        _discard(self._process)


class Fork:
    """The nursery sends its process id. It sends the exit code once this side of their line is shut."""

    def __init__(
        self,
        nursery: "subprocess.Popen[bytes]",
        requests: socket.socket,
        nursery_log: IO[bytes],
        log: IO[bytes],
        lifeline: int,
    ) -> None:
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        self._nursery, self._nursery_log, self._log, self._pid = nursery, nursery_log, log, 0
        self._line, its_end = socket.socketpair()
        with its_end, contextlib.suppress(OSError):  # if the nursery has just died, the pipes say so
            socket.send_fds(requests, [b"\0"], [its_input, its_output, log.fileno(), lifeline, its_end.fileno()])
        os.close(its_input)
        os.close(its_output)

    def exit_code(self) -> int:
        self._line.shutdown(socket.SHUT_WR)
        self._pid = self._pid or self._received(_LONGEST_EXIT_S) or 0
        if self._pid:
            return self._received(_LONGEST_EXIT_S) or 0
        # It was never forked, so the nursery's end and last words are its own.
        code = _exit_code(self._nursery)
        self._nursery_log.seek(0)
        self._log.write(self._nursery_log.read())
        return code

    def end(self) -> None:
        """One that is still to be forked will find its lifeline cut."""
        if pid := self._pid or self._received(0):
            end_family(pid)
        self._line.close()

    def _received(self, timeout_s: float) -> int | None:
        self._line.settimeout(timeout_s)
        with contextlib.suppress(OSError, struct.error):
            return int(_NUMBER.unpack(self._line.recv(_NUMBER.size))[0])
        return None


def fork_on_request() -> None:
    """The nursery's life. It returns only in a fork, which is then as a worker that was started afresh."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the parent ignores it, there would be no exit codes to wait for
    requests = socket.socket(fileno=os.dup(0))
    forks: dict[socket.socket, int] = {}
    while True:
        ready = select.select([requests, *forks], [], [])[0]
        for line in forks.keys() & ready:
            # Only now, so that the id of one that ended unnoticed stays taken until the parent has killed by it.
            code = os.waitstatus_to_exitcode(os.waitpid(forks.pop(line), 0)[1])
            with line:
                _send(line, code)
        if requests not in ready:
            continue
        if not (given := socket.recv_fds(requests, 1, 5)[1]):
            os._exit(0)
        streams, lifeline, line = given[:3], given[3], socket.socket(fileno=given[4])
        if not (pid := os.fork()):
            break
        forks[line] = pid
        for descriptor in (*streams, lifeline):
            os.close(descriptor)
    os.setsid()
    _send(line, os.getpid())  # only now that it names a process group
    for each in (requests, line, *forks):
        each.close()
    for standard, stream in enumerate(streams):
        os.dup2(stream, standard)
        os.close(stream)
    os.environ[LIFELINE_VARIABLE] = str(lifeline)


def _send(line: socket.socket, number: int) -> None:
    with contextlib.suppress(OSError):  # the parent has let go of this worker
        line.sendall(_NUMBER.pack(number))


def _python(
    variables: dict[str, str], stdin: Any, stdout: Any, log: IO[bytes], kept: tuple[int, ...] = ()
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path)],
        stdin=stdin,
        stdout=stdout,
        stderr=log,
        env=variables,
        pass_fds=kept,
        start_new_session=True,  # Ctrl-C is for the parent, which decides what is reported
    )


def _exit_code(process: "subprocess.Popen[bytes]") -> int:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_LONGEST_EXIT_S)
    return process.returncode or 0


def _discard(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError):
        process.kill()
    # Tearing a driver down takes a while, and nothing has to wait for it.
    threading.Thread(target=process.wait, daemon=True).start()
