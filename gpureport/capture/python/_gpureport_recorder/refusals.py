"""Work that the device refused. Its error counts as caught until it reaches a hook for those that nothing caught."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from .log import Log


def note_refusal(log: Log, error: BaseException, **work: int) -> None:
    record = {"record": "refused", **work, "message": str(error).strip()}
    log.conclude({**record, "is_caught": True})
    # By path, since a pool hands its errors to another process.
    vars(error).setdefault("_gpureport", {}).setdefault(log.path, []).append(record)

    def watch(owner: Any, name: str, error_in: Any) -> None:
        original = getattr(owner, name)

        def hook(*args: Any, **kwargs: Any) -> Any:
            for each in _causes(error_in(*args, **kwargs), set()):
                for refused in getattr(each, "_gpureport", {}).pop(log.path, ()):
                    log.conclude({**refused, "is_caught": False})
            return original(*args, **kwargs)

        if getattr(original, "_gpureport", None) is not log:
            vars(hook)["_gpureport"] = log
            setattr(owner, name, hook)

    watch(sys, "excepthook", lambda _, value, __: value)
    watch(sys, "unraisablehook", lambda given: given.exc_value)
    watch(threading, "excepthook", lambda given: given.exc_value)
    watch(traceback, "print_exc", _error_that_ends_child)
    if asyncio := sys.modules.get("asyncio"):
        watch(asyncio.BaseEventLoop, "default_exception_handler", lambda _, context: context.get("exception"))


def _error_that_ends_child(*_: Any, **__: Any) -> BaseException | None:
    """A child of multiprocessing has no hook: it catches whatever is left, and prints it."""
    _type, error, trace = sys.exc_info()
    return error if trace and trace.tb_frame.f_globals.get("__name__") == "multiprocessing.process" else None


def _causes(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        for cause in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
            yield from _causes(cause, seen)
