"""Work that the device refused. Its error counts as caught until it reaches a hook for those that nothing caught."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .log import Log

_MAP_READ, _COPY_SRC, _COPY_DST = 1, 4, 8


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


# In an error scope, which Dawn has, a refusal raises nothing. It counts as caught once the program pops that scope.


@dataclass
class Scope:
    filter: str
    refused: list[dict[str, Any]] = field(default_factory=list)


def note_push(log: Log, _: None, device: Any, filter: str) -> None:
    vars(device).setdefault("_gpureport_scopes", []).append(Scope(filter))


def note_pop(log: Log, _: Any, device: Any) -> None:
    if scopes := vars(device).get("_gpureport_scopes"):
        for record in scopes.pop().refused:
            log.conclude({**record, "is_caught": True})


def catching_scope(device: Any) -> Scope | None:
    scopes = reversed(getattr(device, "_gpureport_scopes", ()))
    return next((each for each in scopes if each.filter == "validation"), None)


class Witness:
    """Commands that leave a mark if their submit is taken. Asking for its error would take that from the program."""

    def __init__(self, log: Log, device: Any, scope: Scope) -> None:
        self._log, self._scope = log, scope
        with log.quiet():
            mark = device.create_buffer_with_data(data=b"mark", usage=_COPY_SRC)
            self._sheet = device.create_buffer(size=4, usage=_MAP_READ | _COPY_DST)
            encoder = device.create_command_encoder()
            encoder.copy_buffer_to_buffer(mark, 0, self._sheet, 0, 4)
            self.commands = encoder.finish()

    def note_if_refused(self, submit: int) -> bool:
        """Waits for the device."""
        with self._log.quiet():
            self._sheet.map_sync(_MAP_READ)
            if any(self._sheet.read_mapped()):
                return False
        self._scope.refused.append({"record": "refused", "submit": submit, "message": "an error scope took its error"})
        self._log.conclude({**self._scope.refused[-1], "is_caught": False})
        return True
