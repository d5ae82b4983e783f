"""A worker process: takes tasks from standard input until it closes."""

import gc
import os
import pickle
import pkgutil
import queue
import sys
import threading
import traceback
from typing import IO, Any

from gpureport.runner.family import LIFELINE_VARIABLE, end_own_family, watch_parent
from gpureport.runner.messages import Done, Lost, Progress, Task
from gpureport.runner.nursery import fork_on_request
from gpureport.worker.announcing import Announcer


def main() -> None:
    gc.disable()  # imports make no garbage, and the collector would take a tenth of their time
    if LIFELINE_VARIABLE not in os.environ:  # this is a nursery, which gives each fork its own
        _import_ahead()
        fork_on_request()
    watch_parent()
    # Drivers and hooks may print or read. They get the log and an empty input, not the parent's pipes.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    pickles: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, pickles), daemon=True).start()

    def send(message: Done | Lost | Progress) -> None:
        outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        outgoing.flush()

    _import_ahead()  # a worker that was started afresh does so only now, so that nothing they print reaches the pipe
    import numpy as np

    from gpureport.engines.opening import open_engine
    from gpureport.worker.case.compiler_crashes import WATCH, CompilerWatch

    np.random.seed()  # or every fork's hooks would draw the same numbers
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
            announcer = Announcer(send)
            WATCH.set(CompilerWatch(task.compiler_crashes, announcer.compiling))
            options: dict[str, Any] = {"announce": announcer.announce} if task.announces else {}
            send(Done(function(*([] if shared is None else [shared]), *task.arguments, **options)))
        except Exception as error:  # the process boundary: whatever went wrong costs only this task
            send(Lost("crash", f"{type(error).__name__}: {error}".partition("\n")[0], traceback.format_exc()))
        sys.stdout.flush()


def _import_ahead() -> None:
    """Before any task, while the parent plans. No driver is loaded yet, and no thread started."""
    import gpureport.engines.webgpu.engine
    import gpureport.worker.case.running  # noqa: F401


def _listen(incoming: IO[bytes], pickles: "queue.SimpleQueue[bytes]") -> None:
    """Ends the process when the parent has gone. On Windows, nothing else watches for that."""
    try:
        while True:
            pickles.put(pickle.load(incoming))
    finally:
        end_own_family()
        os._exit(0)
