"""Copies a recording for a capture's folder, which gets committed and run on other machines."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import json

from gpureport.recording import records
from gpureport.recording.dispatches import Snapshot, telling_calls
from gpureport.recording.reading import PIECE_BYTES, DamageError, Recording
from gpureport.records import replace

SHARED_BYTES = 4 << 20  # smaller data stays in the recording, so that a check's copy can be edited


def movable(whole: Snapshot, folder: Path, arrays: Mapping[str, str]) -> Iterator[bytes]:
    """Its sites keep only the calls that findings name, with paths from `folder`.

    `arrays` are files, likewise, by the digest of the data that they end with. That is then not stored again.
    """
    with Recording(whole.path) as recording, whole.path.open("rb") as file:

        def up_to(end: int) -> Iterator[bytes]:
            while piece := file.read(max(min(end - file.tell(), PIECE_BYTES), 0)):
                yield piece

        for offset, record in recording.in_order():
            if offset >= whole.size:
                break
            with contextlib.suppress(DamageError, UnicodeError):  # it is then copied as it is
                if isinstance(record, records.Site):
                    yield from up_to(offset)
                    calls = [replace(e, file=e.seen_from(folder)) for e in telling_calls(recording.calls(record.id))]
                    yield json.encode({"record": "site", "id": record.id, "calls": calls}) + b"\n"
                    file.readline()
                elif isinstance(record, records.Bytes) and (record.elsewhere or record.bytes >= SHARED_BYTES):
                    yield from up_to(offset)
                    yield from _stored(recording, record.id, arrays)
                    file.seek(offset + len(file.readline()) + record.bytes)
        yield from up_to(whole.size)


def _stored(recording: Recording, id_: int, arrays: Mapping[str, str]) -> Iterator[bytes]:
    size, hashed = recording.get(records.Bytes, id_).bytes, hashlib.sha256()
    for piece in recording.pieces(id_):
        hashed.update(piece)
    if name := arrays.get(digest := hashed.hexdigest()):
        elsewhere = records.Elsewhere(name, size, digest)
        yield json.encode({"record": "bytes", "id": id_, "bytes": 0, "elsewhere": elsewhere}) + b"\n"
    else:
        yield json.encode({"record": "bytes", "id": id_, "bytes": size}) + b"\n"
        yield from recording.pieces(id_)
