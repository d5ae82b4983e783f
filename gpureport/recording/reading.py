"""Opens a recording. One pass notes where each object is and how the run ended; nothing else stays in memory."""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import msgspec
from msgspec import Struct, field

from gpureport.recording import records
from gpureport.recording.dispatches import Call
from gpureport.records import replace

T = TypeVar("T")
MAX_LINE_BYTES = 16 << 20
PIECE_BYTES = 16 << 20  # of data that may be too large to hold at once
_CACHED = 4096
_DECODER = msgspec.json.Decoder(records.AnyRecord)
_KINDS = {each.__struct_config__.tag for each in get_args(records.AnyRecord)}


class DamageError(Exception):
    """A record that no recorder would write. All before it still counts."""


class Damage(Struct, frozen=True):
    offset: int  # of the record, in its file
    cause: str


class Summary(Struct):
    """What holds for a recording as a whole."""

    dispatches: int = 0  # that were submitted, as far as they have been walked
    submits: int = 0
    finished: int = 0  # of those
    whole_bytes: int = 0  # up to where the file is cut or damaged
    has_frames: bool = False
    has_ended: bool = False
    is_cut: bool = False
    is_in_submit: bool = False
    damage: Damage | None = None
    lost: bool = False
    full_mib: float | None = None
    more_dispatches: int = 0
    more_pipelines: dict[int | None, None] = field(default_factory=dict)
    refused_submits: dict[int, bool] = field(default_factory=dict)  # whether the program caught the error
    refused_encoders: dict[int, bool] = field(default_factory=dict)  # likewise
    troubles: dict[str, bool] = field(default_factory=dict)  # the recorder's own, and whether each may have cost work
    unrecorded: dict[str, None] = field(default_factory=dict)
    is_inferred: bool = False
    guessed: dict[int, tuple[str, ...]] = field(default_factory=dict)  # by the number of their dispatch
    lacking: dict[records.Lacking, tuple[Call, ...]] = field(default_factory=dict)  # with their calls, once walked

    def is_unfinished(self, submit: int) -> bool:
        return submit >= self.finished and (self.lost or not (self.has_ended or self.full_mib))


def is_log(path: Path) -> bool:
    with path.open("rb") as file, contextlib.suppress(ValueError, AttributeError, RecursionError):
        opening = json.loads(file.readline(4096))
        return bool(opening.get("record") == "start" and opening.get("format") == records.FORMAT)
    return False


def note_abort(path: Path) -> None:
    """If its process was inside a submit, then the device refused that."""
    with Recording(path) as recording:
        summary = recording.summary
    if summary.is_in_submit and not (summary.has_ended or summary.damage):
        os.truncate(path, summary.whole_bytes)
        with path.open("ab") as file:
            file.write(msgspec.json.encode(records.Refused(submit=summary.submits - 1)) + b"\n")


def _decoded(line: bytes) -> Any:
    """None for a kind that came later than this reader."""
    with contextlib.suppress(msgspec.MsgspecError, ValueError, RecursionError):
        return _DECODER.decode(line)
    try:
        fields = json.loads(line)  # which also takes the half of a surrogate pair that a label may end in
        return msgspec.convert(fields, records.AnyRecord) if fields["record"] in _KINDS else None
    except msgspec.MsgspecError as error:
        raise DamageError(f"a '{fields['record']}' is wrong: {error}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise DamageError("it is not a record") from None


class Recording:
    def __init__(self, path: Path) -> None:
        self.path, self.summary = path, Summary()
        self._file = path.open("rb")
        self.summary.whole_bytes = os.fstat(self._file.fileno()).st_size
        if not is_log(path):
            self.stop_at(0, DamageError(f"it does not start with format {records.FORMAT}"))
        # With no name, SQLite keeps a few pages in memory and the rest in a file of its own.
        self._index = sqlite3.connect("")
        self._index.execute("create table places (id integer primary key, offset integer)")
        self._index.executemany("insert or ignore into places values (?, ?)", self._scan())
        self._starts: dict[records.Elsewhere, int] = {}
        self._found = lru_cache(_CACHED)(self._find)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._index.close()
        self._file.close()

    def in_order(self) -> Iterator[tuple[int, Any]]:
        """Each with its offset. Where it stops short, the summary says why."""
        with self.path.open("rb") as file:
            offset = len(file.readline(MAX_LINE_BYTES))
            while offset < self.summary.whole_bytes:
                line = file.readline(MAX_LINE_BYTES)
                try:
                    if len(line) == MAX_LINE_BYTES:
                        raise DamageError(f"it is over the limit of {MAX_LINE_BYTES >> 20} MiB")
                    record = _decoded(line) if line.endswith(b"\n") else None
                except DamageError as error:
                    self.stop_at(offset, error)
                    return
                following = offset + len(line) + (record.bytes if type(record) is records.Bytes else 0)
                if following > self.summary.whole_bytes or not line.endswith(b"\n"):
                    self.summary.is_cut, self.summary.whole_bytes = True, offset
                    return
                if type(record) is records.Bytes:
                    file.seek(following)
                if record is not None:
                    yield offset, record
                offset = following

    def stop_at(self, offset: int, error: DamageError) -> None:
        self.summary.damage, self.summary.whole_bytes = Damage(offset, str(error)), offset

    def _scan(self) -> Iterator[tuple[int, int]]:
        """Each id with its record's offset. A snapshot's contents go by the complement of its id."""
        summary = self.summary
        last_submits: dict[int | None, int] = {}  # of the encoders that have not been used again
        for offset, record in self.in_order():
            match record:
                case records.Command():
                    last_submits.pop(record.encoder, None)
                case records.Object() | records.SamplerRecord():
                    yield record.id, offset
                case records.Submit():
                    last_submits |= dict.fromkeys(record.commands, summary.submits)
                    while len(last_submits) > _CACHED:
                        del last_submits[next(iter(last_submits))]
                    summary.submits, summary.is_in_submit = summary.submits + 1, True
                case records.Returned():
                    summary.is_in_submit = False
                case records.Finished():
                    summary.finished = max(summary.finished, record.submits)
                    summary.is_in_submit &= summary.finished < summary.submits
                case records.Contents():
                    yield ~record.snapshot, offset
                case records.Refused():
                    submit = record.submit if record.encoder is None else last_submits.get(record.encoder)
                    if submit is not None:
                        summary.refused_submits[submit] = record.is_caught
                    elif record.encoder is not None:
                        summary.refused_encoders[record.encoder] = record.is_caught
                case _:
                    self._note(record)

    def _note(self, record: records.Record) -> None:
        summary = self.summary
        match record:
            case records.Frame():
                summary.has_frames = True
            case records.Lost():
                summary.lost = True
            case records.Trouble():
                summary.troubles[record.message] = summary.troubles.get(record.message) or not record.is_harmless
            case records.Unrecorded():
                summary.unrecorded[record.message] = None
            case records.Inferred():
                summary.is_inferred = True
            case records.Guessed():
                summary.guessed |= dict.fromkeys(record.dispatches, record.variables)
            case records.Lacking():
                summary.lacking[record] = ()
            case records.Full():
                summary.full_mib = record.mib
            case records.More():
                summary.more_dispatches += record.dispatches
                summary.more_pipelines |= dict.fromkeys(record.pipelines)
            case records.Ended():
                summary.has_ended = True

    def _find(self, id_: int) -> tuple[Any, int]:
        """Its record, if there is one, and where the bytes that go with it start."""
        if not (row := self._index.execute("select offset from places where id = ?", (id_,)).fetchone()):
            return None, 0
        self._file.seek(row[0])
        record = _decoded(self._file.readline(MAX_LINE_BYTES))
        if isinstance(record, records.Site):
            record = replace(record, calls=tuple(map(self._anchored, record.calls)))
        if isinstance(record, records.Bytes) and record.elsewhere:
            return replace(record, bytes=record.elsewhere.size), self._start_of(record.elsewhere)
        return record, self._file.tell()

    def _start_of(self, kept: records.Elsewhere) -> int:
        if kept not in self._starts:
            path = self.path.parent / kept.file
            with contextlib.suppress(OSError, ValueError):
                if path.is_file():
                    with path.open("rb") as file:
                        start = file.seek(-kept.size, os.SEEK_END)
                        if hashlib.file_digest(file, "sha256").hexdigest() == kept.sha256:
                            self._starts[kept] = start
        if kept not in self._starts:
            raise DamageError(f"it keeps an upload in {kept.file}, which is missing or has been changed")
        return self._starts[kept]

    def _anchored(self, call: Call) -> Call:
        if not call.file.startswith("../"):
            return call
        return replace(call, file=os.path.normpath(self.path.parent.resolve() / call.file))

    def get(self, kind: type[T], id_: int | None) -> T:
        """Raises DamageError, as do the others."""
        record = None if id_ is None else self._found(id_)[0]
        if not isinstance(record, kind):
            raise DamageError(f"it names {id_} as a {kind.__name__.removesuffix('Record').lower()}, and there is none")
        return record

    def data(self, id_: int | None, start: int = 0, most: int | None = None) -> bytes:
        record = self.get(records.Bytes, id_)
        kept, size = record.elsewhere, record.bytes - start
        with (self.path.parent / kept.file).open("rb") if kept else contextlib.nullcontext(self._file) as file:
            file.seek(self._found(record.id)[1] + start)
            return file.read(size if most is None else min(size, most))

    def pieces(self, id_: int) -> Iterator[bytes]:
        """Its data, in bounded memory."""
        starts = range(0, self.get(records.Bytes, id_).bytes, PIECE_BYTES)
        return (self.data(id_, start, PIECE_BYTES) for start in starts)

    def contents_of(self, snapshot: records.Snapshot) -> records.Contents | None:
        contents: records.Contents | None = self._found(~snapshot.id)[0]
        return contents

    def calls(self, site: int | None) -> tuple[Call, ...]:
        return () if site is None else self.get(records.Site, site).calls
