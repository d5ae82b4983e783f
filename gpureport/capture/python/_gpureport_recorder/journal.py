"""One process's recording, and its choice of the dispatches that get a snapshot."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

MIB = 1 << 20
_recorder = sys.modules[__package__]


@dataclass(eq=False)
class Size:
    left_out: str  # the limit that denies it a snapshot
    seen: int = 1
    first: Any = None  # the note of its first dispatch, which stands for the repeats that have none
    id: int | None = None  # of a dispatch of this size in the recording, unless the device refused the last
    has_run: bool = False  # a snapshot shows workgroups, which one of an indirect dispatch need not


@dataclass
class _Kernel:
    least: tuple[int, ...]  # in bytes and in workgroups, of the sizes with a snapshot
    most: tuple[int, ...]
    sizes: dict[Hashable, Size] = field(default_factory=dict)

    def is_far_from(self, work: tuple[int, ...]) -> bool:
        """In either measure alone, since a program may reuse one large buffer at every size."""
        return any(not self.least[i] * 0.75 < amount < self.most[i] * 2 for i, amount in enumerate(work))


class Journal:
    def __init__(self, folder: str, limits: dict[str, float]) -> None:
        self.limits, self._folder = limits, folder
        self._path = os.path.join(folder, f"{time.time_ns()}-{os.getpid()}.recording")
        self._lock = threading.RLock()
        self._is_started = self._has_failed = False
        self._shaders: dict[str, int] = {}
        self._troubles: set[tuple[str, bool]] = set()
        self._kernels: dict[Hashable, _Kernel] = {}
        self._spent = self._lent = 0

    def write(self, record: dict[str, Any], data: bytes | memoryview | None = None) -> None:
        """Each record is on disk at once, so a crash loses none."""
        line = json.dumps(record if data is None else {**record, "bytes": len(data)})
        with self._lock:
            if self._has_failed:
                return
            opening = "" if self._is_started else json.dumps({"record": "start", "format": 1}) + "\n"
            self._is_started = True
            try:
                with open(self._path, "ab") as file:
                    file.write(f"{opening}{line}\n".encode())
                    file.write(data or b"")
            except OSError as error:
                self._has_failed = True
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(self._folder, "whole"))  # so that gpureport knows
                with contextlib.suppress(OSError):
                    print(f"gpureport: the recording stops here: {error}", file=sys.stderr)

    def shader_id(self, code: str) -> int:
        with self._lock:
            if code not in self._shaders:
                self._shaders[code] = len(self._shaders)
                self.write({"record": "shader", "id": self._shaders[code]}, code.encode())
            return self._shaders[code]

    def note_trouble(self, message: str, is_harmless: bool) -> None:
        if (message, is_harmless) not in self._troubles:
            self._troubles.add((message, is_harmless))
            self.write({"record": "trouble", "message": message, "is_harmless": is_harmless})

    def sample(
        self, kernel_key: Hashable, size_key: Hashable, groups: int, size_bytes: int, in_encoder: Collection[Size]
    ) -> tuple[Size, bool]:
        """False for a repeat that is dropped. More are taken than the config will keep, so that it can choose."""
        work = size_bytes, groups
        kernel, total = self._kernels.setdefault(kernel_key, _Kernel(work, work)), self.limits["totalMib"] * MIB
        if size := kernel.sizes.get(size_key):
            size.seen = turn = size.seen + 1
            is_turn = size_bytes <= MIB and (turn <= 8 or (turn <= 256 and not turn & (turn - 1)))
            may_be_only_one = size.id is None and size not in in_encoder
            if size.left_out or not (is_turn or may_be_only_one) or self._spent + size_bytes > total / 2:
                return size, False
        else:
            is_wanted = len(kernel.sizes) < 4 * self.limits["sizes"] or kernel.is_far_from(work)
            left_out = "sizes" if not is_wanted else "total" if self._spent + size_bytes > total else ""
            size = kernel.sizes[size_key] = Size(left_out)
            if left_out:
                return size, True
            kernel.least, kernel.most = tuple(map(min, kernel.least, work)), tuple(map(max, kernel.most, work))
        self._spent += size_bytes
        return size, True

    def lend(self, size_bytes: int) -> bool:
        """Room for a snapshot that will most likely be thrown away."""
        total = self.limits["totalMib"] * MIB
        has_room = self._lent + size_bytes <= min(total / 2, total - self._spent)
        self._lent += size_bytes if has_room else 0
        return has_room

    def take_back(self, size_bytes: int, is_kept: bool) -> None:
        self._lent -= size_bytes
        self._spent += size_bytes if is_kept else 0


_journals: dict[tuple[str, int], Journal | None] = {}


def current() -> Journal | None:
    """A forked child gets one of its own."""
    key = _recorder.folder, os.getpid()
    if key not in _journals:
        limits = _recorder.settings().get("limits")
        _journals.setdefault(key, limits and Journal(key[0], limits))
    return _journals[key]


@contextlib.contextmanager
def guarded(is_harmless: bool) -> Iterator[None]:
    """The program must never see a fault of the recorder. A harmless one shows again at any dispatch that it spoils."""
    try:
        yield
    except Exception as error:
        if journal := current():
            journal.note_trouble(f"{type(error).__name__}: {error}", is_harmless)
