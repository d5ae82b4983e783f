"""The parent's handle on one worker process."""

import contextlib
import os
import pickle
import queue
import sys
import tempfile
import threading
import time
from typing import Any

from gpureport.results.kinds import Kind
from gpureport.runner.exits import describe_exit, is_native_crash
from gpureport.runner.messages import Lost, Progress, Task
from gpureport.runner.nursery import Nursery

Events = queue.SimpleQueue[tuple["Worker | None", Any]]

_START_TIMEOUT_S = 120.0
_LONGEST_UNTIMED_S = 600.0
_LOG_TAIL_BYTES = 4000


class Worker:
    def __init__(self, nursery: Nursery, events: Events) -> None:
        self.nursery = nursery
        self.task: Task | None = None
        self.group: str | None = None
        self.progress = Progress("")
        self.deadline = self._left_s = 0.0
        self.started: float | None = None
        self._shared: Any = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        watched, self._lifeline = os.pipe()
        self._process = nursery.start(self._log, watched)
        os.close(watched)
        threading.Thread(target=self._listen, args=(events,), daemon=True).start()

    def _listen(self, events: Events) -> None:
        with self._process.stdout as stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                events.put((self, pickle.load(stream)))
        events.put((self, None))

    def give(self, task: Task) -> None:
        self.task, self.group, self.progress, self.started = task, task.group, Progress(""), None
        self.deadline = time.monotonic() + _START_TIMEOUT_S
        is_new, self._shared = task.shared is not self._shared, task.shared
        # Pickled twice, so that the worker's listener can take it without importing what it refers to.
        payload = pickle.dumps((task if is_new else task._replace(shared=None), is_new), pickle.HIGHEST_PROTOCOL)
        with contextlib.suppress(OSError):  # a worker that has died is reported by its listener
            self._process.stdin.write(pickle.dumps(payload))
            self._process.stdin.flush()

    def note(self, progress: Progress) -> None:
        assert self.task
        now = time.monotonic()
        if progress.starts_clock:
            self.started, self.deadline = now, now + self.task.timeout_s
        elif progress.is_untimed:
            self._left_s, self.deadline = self.deadline - now, now + _LONGEST_UNTIMED_S
        elif self.progress.is_untimed:
            self.deadline = now + self._left_s
        self.progress = progress

    def timed_out(self) -> Lost:
        assert self.task
        if self.started is None:
            return self._lost("timeout", f"the worker did not start within {_START_TIMEOUT_S:g} s")
        return self._lost(
            "timeout", f"no result after {self.task.timeout_s:g} s: a hang, or a case that needs a longer `timeout`"
        )

    def crashed(self) -> Lost:
        code = self._process.exit_code()
        lost = self._lost("crash", f"the worker {describe_exit(code, sys.platform)}")
        return lost._replace(is_native_crash=is_native_crash(code, sys.platform), compiling=self.progress.compiling)

    def _lost(self, kind: Kind, message: str) -> Lost:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        tail = self._log.read().decode(errors="replace").strip()
        activity = self.progress.activity
        return Lost(kind, f"{message} ({activity})" if activity else message, tail, self.progress.probes)

    def stop(self) -> None:
        self._process.end()
        os.close(self._lifeline)
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._log.close()
