"""The parent's handle on one worker process: its start, its clock, and how it ended."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO, Any

from gpureport.records import replace
from gpureport.results.kinds import Kind
from gpureport.runner.family import end_family, python_command, worker_command
from gpureport.runner.messages import GREETING, Lost, Progress, Task

Events = queue.SimpleQueue[tuple["Worker | None", Any]]

_START_TIMEOUT_S = 120.0
_LONGEST_EXIT_S = 5.0
_LOG_TAIL_BYTES = 4000
_DEFAULT_VARIABLES = {"OPENBLAS_NUM_THREADS": "1", "XDG_RUNTIME_DIR": tempfile.gettempdir()}
_FAULT_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")
# Windows ends a process with the code of the exception that nothing handled.
_WINDOWS_FAULTS = {
    3: "abort",  # the C runtime's, where it does not fail fast
    0x80000001: "guard page violation",
    0x80000002: "misaligned data",
    0x80000003: "breakpoint",
    0xC0000005: "access violation",
    0xC0000006: "in-page error",
    0xC000001D: "illegal instruction",
    0xC000008C: "array bounds exceeded",
    **dict.fromkeys(range(0xC000008D, 0xC0000094), "floating-point fault"),
    0xC0000094: "integer division by zero",
    0xC0000095: "integer overflow",
    0xC0000096: "privileged instruction",
    0xC00000FD: "stack overflow",
    0xC00002B4: "floating-point fault",
    0xC00002B5: "floating-point fault",
    0xC0000374: "heap corruption",
    0xC0000409: "abort or fast fail",
    0xC0000417: "invalid parameter to the C runtime",
    0xC0000420: "assertion failure",
    0xC0000602: "fast fail",
    0xE06D7363: "C++ exception",
}


class Worker:
    def __init__(self, events: Events, environment: tuple[tuple[str, str], ...] = ()) -> None:
        """Returns at once, however long its imports take."""
        self.environment = environment
        self.task: Task | None = None
        self.group: str | None = None
        self.progress = Progress("")
        self.given_at = self.deadline = self._left_s = 0.0
        self.started: float | None = None
        self._shared: Any = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = _Process(dict(environment), self._log)
        threading.Thread(target=self._listen, args=(events,), daemon=True).start()

    def _listen(self, events: Events) -> None:
        with self._process.stdout as stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            for line in stream:  # a sitecustomize may have printed before it
                if line.endswith(GREETING):
                    break
            while True:
                events.put((self, pickle.load(stream)))
        events.put((self, None))

    def give(self, task: Task) -> None:
        self.task, self.group, self.progress, self.started = task, task.group, Progress(""), None
        self.given_at = time.monotonic()
        self.deadline = self.given_at + _START_TIMEOUT_S
        is_new, self._shared = task.shared is not self._shared, task.shared
        # Pickled twice, so that the worker's listener can take it without importing what it refers to.
        payload = pickle.dumps((task if is_new else replace(task, shared=None), is_new), pickle.HIGHEST_PROTOCOL)
        with contextlib.suppress(OSError):  # a worker that has died is reported by its listener
            self._process.stdin.write(pickle.dumps(payload))
            self._process.stdin.flush()

    def note(self, progress: Progress) -> None:
        assert self.task
        now = time.monotonic()
        if progress.starts_clock:
            self.started, self.deadline = now, now + self.task.timeout_s
        elif not (progress.compiling or self.progress.compiling):  # those only repeat the activity
            if not self.progress.own_limit_s:
                self._left_s = self.deadline - now
            self.deadline = now + (progress.own_limit_s or self._left_s)
        self.progress = progress

    def timed_out(self) -> Lost:
        assert self.task
        if self.started is None:
            return self._lost("timeout", f"the worker did not start within {_START_TIMEOUT_S:g} s")
        if limit_s := self.progress.own_limit_s:
            lost = self._lost("timeout", f"no result after {limit_s:g} s, which is this activity's own limit")
            return replace(lost, own_limit_s=limit_s)
        return self._lost(
            "timeout", f"no result after {self.task.timeout_s:g} s: a hang, or a case that needs a longer `timeout`"
        )

    def crashed(self) -> Lost:
        code = self._process.exit_code()
        lost = self._lost("crash", f"the worker {describe_exit(code, sys.platform)}")
        return replace(lost, is_native_crash=is_native_crash(code, sys.platform), compiling=self.progress.compiling)

    def _lost(self, kind: Kind, message: str) -> Lost:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        tail = self._log.read().decode(errors="replace").strip()
        activity = self.progress.activity
        return Lost(kind, f"{message} ({activity})" if activity else message, tail, self.progress.probes)

    def stop(self) -> None:
        self._process.end()
        self._log.close()


class _Process:
    """A new interpreter, under a keeper where the platform has them."""

    def __init__(self, environment: dict[str, str], log: IO[bytes]) -> None:
        variables = _DEFAULT_VARIABLES | os.environ | environment
        variables["GPUREPORT_CAPTURE"] = ""  # a probe's kernels are not those of a program that is being captured
        (watched, self._lifeline), (self._exit_pipe, told) = os.pipe(), os.pipe()
        kept = () if sys.platform == "win32" else (watched, told)
        self._child = subprocess.Popen(
            python_command("gpureport.runner.family", "keep_worker", *kept) if kept else worker_command(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=variables,
            pass_fds=kept,
            start_new_session=True,  # Ctrl-C is for the parent, which decides what is reported
        )
        os.close(watched)
        os.close(told)
        assert self._child.stdin and self._child.stdout
        self.stdin, self.stdout = self._child.stdin, self._child.stdout

    def exit_code(self) -> int:
        """The worker's, as its keeper told it before their output closed. Failing that, the child's own."""
        if sys.platform != "win32":
            os.set_blocking(self._exit_pipe, False)
            with contextlib.suppress(BlockingIOError, ValueError):
                return int(os.read(self._exit_pipe, 16))
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(_LONGEST_EXIT_S)
        return self._child.returncode or 0

    def end(self) -> None:
        end_family(self._child.pid)
        with contextlib.suppress(OSError):
            self._child.kill()
        # Tearing a driver down takes a while, and nothing has to wait for it.
        threading.Thread(target=self._child.wait, daemon=True).start()
        os.close(self._lifeline)
        os.close(self._exit_pipe)
        with contextlib.suppress(OSError):
            self.stdin.close()


def is_native_crash(code: int, platform: str) -> bool:
    """Whether native code fell over, as against an exit, or a kill from outside. `platform` is as in `sys`."""
    if platform == "win32":
        return code & 0xFFFFFFFF in _WINDOWS_FAULTS
    return any(-code == getattr(signal, name, None) for name in _FAULT_SIGNALS)


def describe_exit(code: int, platform: str) -> str:
    if platform == "win32" and (fault := _WINDOWS_FAULTS.get(code & 0xFFFFFFFF)):
        return f"exited with code 0x{code & 0xFFFFFFFF:08X} ({fault})"
    if platform == "win32" or code >= 0:
        return f"exited with code {code}"
    cause = ", most likely for want of memory" if code == -9 else ""
    return f"was ended by signal {-code} ({signal.strsignal(-code)}){cause}"
