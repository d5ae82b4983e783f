"""Writes the recording, with the data from the trace's folder."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct, json

from gpureport.capture.wgpu_trace.actions import Described, File
from gpureport.capture.wgpu_trace.ron import TraceError
from gpureport.recording import records
from gpureport.recording.dispatches import Call
from gpureport.recording.reading import Recording

_REMEMBERED = 1 << 16
_PIECE_BYTES, _HEAD_BYTES = 16 << 20, 512


class FullError(Exception):
    """The recording has reached its limit."""


def name_of(file: File | str) -> str:
    return file if isinstance(file, str) else file.name


class Log:
    def __init__(self, file: BinaryIO, trace: Path, most_bytes: float) -> None:
        self._file, self._most_bytes = file, most_bytes
        self._trace, self._folder = str(trace.absolute()), trace.parent.resolve()
        self._ids = itertools.count(1)
        self._known: dict[Hashable, int] = {}  # the ids of data and of sites
        self._zeros: set[int] = set()
        self._heads: dict[int, bytes] = {}
        file.write(json.encode({"record": "start", "format": records.FORMAT}) + b"\n")

    def new_id(self) -> int:
        return next(self._ids)

    def add(self, record: Struct) -> int:
        """Returns its offset."""
        offset = self._file.tell()
        self._file.write(json.encode(record) + b"\n")
        return offset

    def revoke(self, offset: int) -> None:
        """Makes the one there a record of a kind that readers pass over."""
        self._file.seek(offset + len(b'{"record":"'))
        self._file.write(b"_")
        self._file.seek(0, os.SEEK_END)

    def so_far(self) -> Recording:
        self._file.flush()
        return Recording(Path(self._file.name))

    def require_room(self, size: int = 0) -> None:
        if self._file.tell() + size > self._most_bytes:
            raise FullError

    def site(self, like: Hashable, line: int, named: Described | None = None) -> int:
        """With the line of its object's label, if that has one.

        A loop's calls have a line each. Those that are alike get the first, as they would in the program.
        """
        if ("site", like) not in self._known:
            lines = [line, named.line] if named and named.label else [line]
            calls = tuple(Call(self._trace, each) for each in lines)
            self.add(records.Site(id=self._remember(("site", like)), calls=calls))
        return self._known["site", like]

    def _remember(self, key: Hashable) -> int:
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
            self._heads.clear()
        self._known[key] = self.new_id()
        return self._known[key]

    def data(self, content: bytes) -> int:
        if (digest := hashlib.sha256(content).digest()) not in self._known:
            self.add(records.Bytes(id=self._remember(digest), bytes=len(content)))
            self._file.write(content)
            self._heads[self._known[digest]] = content[:_HEAD_BYTES]
            if not content.strip(b"\0"):
                self._zeros.add(self._known[digest])
        return self._known[digest]

    def head(self, id_: int) -> bytes:
        """The first bytes of that data, if they are remembered."""
        return self._heads.get(id_, b"")

    def is_zeros(self, id_: int) -> bool:
        return id_ in self._zeros

    def upload(self, file: File | str, start: int = 0, size: int | None = None) -> int:
        """The id of that part of a data file."""
        with self._opened(file) as (source, length):
            is_whole = size is None or length in (size, size + -size % 4)  # a staging buffer has whole words
            if not is_whole or start > length:
                wanted = start if size is None else size
                raise TraceError(f"{name_of(file)!r} has {length:,} bytes, and this upload has {wanted:,}")
            size = length - start if size is None else size
            self.require_room(size)
            source.seek(start)
            if size <= _PIECE_BYTES:
                return self.data(source.read(size))
            self.add(records.Bytes(id=(id_ := self.new_id()), bytes=size))
            for at in range(0, size, _PIECE_BYTES):
                self._file.write(source.read(min(size - at, _PIECE_BYTES)))
            return id_

    def text(self, file: File | str) -> str:
        with self._opened(file) as (source, length):
            self.require_room(length)
            return source.read().decode("utf-8-sig", errors="replace")

    @contextlib.contextmanager
    def _opened(self, file: File | str) -> Iterator[tuple[BinaryIO, int]]:
        """With its length. A capture gets published, so a trace from elsewhere must not bring other files into it."""
        name = name_of(file)
        try:
            path = Path(os.path.realpath(self._folder / name))
            if path.parent != self._folder:
                raise TraceError(f"its data file {name!r} lies outside the trace's folder")
            if not path.is_file():
                raise TraceError(f"its data file {name!r} is missing")
            source = path.open("rb")
        except (OSError, ValueError) as error:
            raise TraceError(f"its data file {name!r} cannot be read: {getattr(error, 'strerror', error)}") from None
        with source:
            yield source, os.fstat(source.fileno()).st_size
