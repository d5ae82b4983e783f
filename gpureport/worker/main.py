"""A worker process: takes tasks from standard input until it closes."""

import gc
import os
import pickle
import pkgutil
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from gpureport.records import replace
from gpureport.runner.family import end_own_family, end_with_keeper
from gpureport.runner.messages import GREETING, Done, Lost, Progress, Task


class _Announcer:
    """Tells the parent what a task is doing, for when it never comes back."""

    def __init__(self, send: Callable[[Progress], None]) -> None:
        self._send, self._last = send, Progress("")

    def announce(self, *words: Any) -> None:
        self._last = Progress(*words)
        self._send(self._last)

    @contextmanager
    def compiling(self, key: str) -> Iterator[None]:
        self._send(replace(self._last, compiling=key))
        try:
            yield
        finally:
            self._send(self._last)


def main() -> None:
    gc.disable()  # imports make no garbage, and the collector would take a tenth of their time
    end_with_keeper()
    # Drivers and hooks may print or read. They get the log and an empty input, not the parent's pipes.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    outgoing.write(GREETING)
    pickles: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, pickles), daemon=True).start()

    def send(message: Done | Lost | Progress) -> None:
        outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        outgoing.flush()

    # Only now, so that nothing they print reaches the pipe. The parent plans meanwhile.
    import gpureport.case.pipeline
    import gpureport.engines.webgpu.engine  # noqa: F401
    from gpureport.case.loading import WATCH, CompilerWatch
    from gpureport.engines.opening import open_engine

    gc.freeze()  # the collector need not walk the modules again and again
    gc.enable()
    shared = None
    while True:
        task: Task
        task, is_shared_new = pickle.loads(pickles.get())
        shared = task.shared if is_shared_new else shared
        try:
            function = pkgutil.resolve_name(task.function)
            if task.adapter:
                open_engine(task.adapter)
            send(Progress("", starts_clock=True))
            announcer = _Announcer(send)
            WATCH.set(CompilerWatch(task.compiler_crashes, announcer.compiling))
            options: dict[str, Any] = {"announce": announcer.announce} if task.announces else {}
            send(Done(function(*([] if shared is None else [shared]), *task.arguments, **options)))
        except Exception as error:  # the process boundary: whatever went wrong costs only this task
            send(Lost("crash", f"{type(error).__name__}: {error}".partition("\n")[0], traceback.format_exc()))
        sys.stdout.flush()


def _listen(incoming: IO[bytes], pickles: "queue.SimpleQueue[bytes]") -> None:
    """Ends the process when the parent has gone. On Windows, nothing else watches for that."""
    try:
        while True:
            pickles.put(pickle.load(incoming))
    finally:
        end_own_family()
        os._exit(0)
