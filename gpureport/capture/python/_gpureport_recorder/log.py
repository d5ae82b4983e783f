"""One process's recording, as docs/recording-format.md describes it."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

_MIB = 1 << 20
_BUFFER_BYTES = 1 << 16
_SMALL_BYTES = 256
_REMEMBERED = 4096  # in each table of ids, so that memory does not grow with the length of a run
_MAX_CALLS = 60
_LIBRARIES = frozenset(("wgpu", "wgpudawn", __package__, *getattr(sys, "stdlib_module_names", ())))
_RETURNED = b'{"record":"returned"}\n'
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_open, _write, _close, _seek = os.open, os.write, os.close, os.lseek  # tests replace these


class Log:
    """Hold `lock` to use it."""

    def __init__(self, folder: str, settings: dict[str, Any]) -> None:
        self.folder, self.path = folder, os.path.join(folder, f"{time.time_ns()}-{os.getpid()}.recording")
        self.subgroup_size: int | None = settings.get("subgroupSize")
        self.lock = threading.RLock()
        self.new_id = itertools.count().__next__
        self.is_full = self.has_ended = False
        self.quiet_threads: set[int] = set()  # whose calls are not the program's
        self.dropped: deque[int] = deque()  # filled by the garbage collector, which may interrupt anything
        self.has_unknown = False  # something has held contents that no replay can make
        self.drawing: weakref.WeakSet[Any] = weakref.WeakSet()  # unsubmitted encoders that leave such contents
        self.progress = Progress()
        self._mib = settings["recordingMib"]
        self._room_bytes = self._mib * _MIB
        self._pending = bytearray()
        self._file, self._size_bytes, self._reopen_at_bytes = -1, 0, 0
        self._is_started = self._has_failed = False
        # Small data has a table of its own, or a uniform that changes at every step would push out the rest.
        self._small: dict[Hashable, int] = {}
        self._large: dict[Hashable, int] = {}
        self._sites: dict[Hashable, int] = {}
        self._said: set[str] = set()

    def write(self, record: dict[str, Any] | str, data: bytes | memoryview = b"", is_vital: bool = False) -> bool:
        """False if there is no room. A vital record is written all the same.

        The records that every step of a loop makes come as text, which takes a fraction of the time.
        """
        if self.is_full and not is_vital:
            return False
        line = f"{record if isinstance(record, str) else _encode(record)}\n".encode()
        size_bytes = len(line) + len(data)
        if size_bytes > self._room_bytes and not is_vital:
            self.fill()
            return False
        self._room_bytes -= size_bytes
        if len(self._pending) + size_bytes < _BUFFER_BYTES and not self.has_ended:
            self._pending += line + data
        else:
            self.flush(line, data)
        return True

    def fill(self) -> None:
        self.is_full = True
        self.conclude({"record": "full", "mib": self._mib})

    def write_returned(self) -> None:
        """At once, or a later crash would be blamed on the submit."""
        self._room_bytes -= len(_RETURNED)
        self._pending += _RETURNED
        self.flush(is_file_checked=not self.has_ended)  # just before the submit

    def conclude(self, record: dict[str, Any]) -> None:
        """For how things turned out, which neither the limit nor a crash may lose."""
        with self.lock:
            self.write(record, is_vital=True)
            self.flush()

    def say_once(self, record: dict[str, Any]) -> None:
        if (text := _encode(record)) not in self._said:
            self._said.add(text)
            self.conclude(record)

    def flush(self, *more: bytes | memoryview, is_file_checked: bool = False) -> None:
        pending, self._pending = self._pending, bytearray()
        if self._has_failed or not (pending or more):
            return
        if not self._is_started:
            self._is_started, pending[:0] = True, b'{"record":"start","format":2}\n'
        try:
            file = self._file if is_file_checked else self._descriptor()
            for part in (pending, *more):
                done = _write(file, part)
                while done < len(part):
                    done += _write(file, memoryview(part)[done:])
                self._size_bytes += done
            if self.has_ended:
                self._file = -1
                _close(file)
        except OSError as error:
            self._has_failed = self.is_full = True
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self.folder, "whole"))  # so that gpureport knows
            if os.path.isdir(self.folder):  # or else the capture is over, and this process has outlived it
                with contextlib.suppress(OSError, ValueError):
                    print(f"gpureport: the recording stops here: {error}", file=sys.stderr)

    def _descriptor(self) -> int:
        """A program may close descriptors that it does not know, and open files of its own under their numbers."""
        try:
            if _seek(self._file, 0, os.SEEK_CUR) == self._size_bytes:
                if self._size_bytes < self._reopen_at_bytes:
                    return self._file
                _close(self._file)
        except OSError:
            pass
        self._file = _open(self.path, _APPEND, 0o600)
        self._size_bytes = _seek(self._file, 0, os.SEEK_END)
        self._reopen_at_bytes = self._size_bytes + _MIB  # which fails once the capture is over
        return self._file

    def abandon(self) -> None:
        """In a forked child, whose parent goes on writing."""
        self._has_failed = self.is_full = True

    @property
    def is_empty(self) -> bool:
        return not (self._is_started or self._pending)

    def data(self, data: bytes | memoryview, is_vital: bool = False) -> int | None:
        """The id of these bytes, or None if there is no room."""
        if self.is_full and not is_vital:
            return None
        is_small = len(data) <= _SMALL_BYTES
        table, key = (self._small, bytes(data)) if is_small else (self._large, hashlib.sha256(data).digest())
        if (id_ := table.pop(key, None)) is None:  # it goes back in as the newest
            id_ = self.new_id()
            if not self.write(f'{{"record":"bytes","id":{id_},"bytes":{len(data)}}}', data, is_vital):
                return None
            if len(table) >= _REMEMBERED:
                _forget_older_half(table)
        table[key] = id_
        return id_

    def site(self, own_frames: int = 2) -> int | None:
        """The id of the program's call stack, or None if there is no room. At least so many callers are ours."""
        if self.is_full:
            return None
        places: list[Any] = []
        frame: Any = sys._getframe(own_frames).f_back
        while frame:
            code = frame.f_code  # an instruction's place is far quicker to get than its line
            places += code.co_filename, code.co_firstlineno, frame.f_lasti
            frame = frame.f_back
        key = tuple(places)
        if (id_ := self._sites.get(key)) is None:
            id_ = self.new_id()
            if not self.write({"record": "site", "id": id_, "calls": _calls()}):
                return None
            if len(self._sites) >= _REMEMBERED:
                _forget_older_half(self._sites)
            self._sites[key] = id_
        return id_

    @contextlib.contextmanager
    def quiet(self) -> Iterator[None]:
        """Leaves this thread's calls out of the recording."""
        self.quiet_threads.add(threading.get_ident())
        try:
            yield
        finally:
            self.quiet_threads.discard(threading.get_ident())


class Progress:
    """How far the submits have come."""

    def __init__(self) -> None:
        self.submits = self.finished = 0
        self.loss: str | None = None  # the message with which some device was lost
        self.busy: dict[int, list[int]] = {}  # by a device's id, the range of submits that may not have ended there
        self.devices: weakref.WeakSet[Any] = weakref.WeakSet()
        # Past the limit:
        self.dispatches_told = self.dispatches_untold = 0
        self.pipelines_told: set[int] = set()
        self.pipelines_untold: set[int] = set()


def _forget_older_half(table: dict[Hashable, int]) -> None:
    for key in list(table)[: len(table) // 2]:
        del table[key]


def _calls() -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    frame: Any = sys._getframe()
    while frame and len(calls) < _MAX_CALLS:
        file, owner = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        if owner not in _LIBRARIES and not file.startswith("<"):
            calls.append({"file": os.path.abspath(file), "line": frame.f_lineno or 1, "column": 1})
        frame = frame.f_back
    return calls
