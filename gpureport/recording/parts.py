"""Splits a recording into parts that share no buffer, texture or shader, and so cannot change each other's results.

A part's digest covers all its steps in order, with their data. Ids, lines of calls and the other parts do not count.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, structs

from gpureport.recording import records
from gpureport.recording.reading import DamageError, Recording
from gpureport.recording.steps import Dispatched, Encoded, NeverRan, Step, Walk

_Member = int | str  # a buffer's or a texture's id, or a shader's text
_MOST_MEMBERS = 1 << 16  # beyond that there are no parts, so that memory does not grow with the steps
_CACHED = 1024
_DIGITS = 24
# The fields of records that hold another record's id.
_REFERENCES = frozenset(
    {"buffer", "texture", "view", "sampler", "source", "target", "reads", "writes"}
    | {"pipeline", "bind_groups", "shader", "device", "code", "data", "immediates", "site"}
)


class _Content(Struct, frozen=True):
    digest: bytes  # of all but which members it has
    members: tuple[_Member, ...] = ()


class _Part:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.numbers: dict[_Member, int] = {}
        self._frame: int | None = None
        self._encoder: int | None = None

    def add(self, content: _Content, upload: bytes, frame: int, encoder: int | None) -> None:
        numbers = [self.numbers.setdefault(each, len(self.numbers)) for each in content.members]
        self.hash.update(
            content.digest + upload + repr((numbers, frame == self._frame, encoder == self._encoder)).encode()
        )
        self._frame, self._encoder = frame, self._encoder if encoder is None else encoder


def parts_of(path: Path, salt: str) -> dict[str, frozenset[str]]:
    """The texts of each part's shaders, by its digest. One with no shader is left out."""
    with Recording(path) as recording:
        try:
            return dict(_Splitter(recording).parts(salt))
        except DamageError:  # the replay tells of that
            return {}


class _Splitter:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._parents: dict[_Member, _Member] = {}
        self._of_id = lru_cache(_CACHED)(self._new_of_id)
        self._of_values = lru_cache(_CACHED)(lambda *values: _joined(self._flattened(values)))

    def parts(self, salt: str) -> Iterator[tuple[str, frozenset[str]]]:
        has_read = False  # in a program that reads nothing back, the state that a part is left in is its result
        for step in Walk(self._recording):
            has_read |= isinstance(step, records.Read)
            roots = [self._root(each) for each in self._of_step(step).members]
            self._parents.update((each, roots[0]) for each in roots)
            if len(self._parents) > _MOST_MEMBERS:
                return
        parts = defaultdict[_Member, _Part](_Part)
        for step in (walk := Walk(self._recording)):
            if (content := self._of_step(step)).members:
                upload = self._of_bytes(step.data) if isinstance(step, records.Write) else b""
                encoder = getattr(getattr(step, "record", step), "encoder", None)
                parts[self._root(content.members[0])].add(content, upload, walk.frame, encoder)
        for part in parts.values():
            if shaders := frozenset(each for each in part.numbers if isinstance(each, str)):
                part.hash.update(repr((salt, has_read)).encode())
                yield part.hash.hexdigest()[:_DIGITS], shaders

    def _root(self, member: _Member) -> _Member:
        parents = self._parents
        while (parent := parents.get(member, member)) != member:
            parents[member] = parents[parent]
            member = parent
        return member

    def _of_step(self, step: Step) -> _Content:
        """Without its encoder and a write's data, so that a loop's steps are mostly in the cache."""
        match step:
            case records.Write():
                return self._of_values(structs.replace(step, data=None))
            case Encoded():
                return self._of_values("encoded", structs.replace(step.record, encoder=0))
            case Dispatched():
                return self._of_values(structs.replace(step.record, encoder=0), step.subgroups, step.is_unfinished)
            case NeverRan():
                return self._of_values("refused", structs.replace(step.record, encoder=0), step.is_caught)
            case records.Destroy():
                return _joined(["destroyed", self._of_id(step.id)])
            case records.Snapshot():
                return self._of_values(structs.replace(step, encoder=0), self._recording.contents_of(step))
            case records.Command():
                return self._of_values(structs.replace(step, encoder=0))
        return self._of_values(step)

    def _of_bytes(self, id_: int) -> bytes:
        found = hashlib.sha256()
        for piece in self._recording.pieces(id_):
            found.update(piece)
        return found.digest()

    def _new_of_id(self, id_: int) -> _Content:
        record = self._recording.get(Struct, id_)
        if isinstance(record, records.Bytes):
            return _Content(self._of_bytes(id_))
        if isinstance(record, records.Site):  # a file's name can mark a benchmark
            return _joined(each.file.replace("\\", "/").rpartition("/")[2] for each in record.calls)
        content = _joined(self._flattened(record))
        if isinstance(record, records.Shader) and record.code is not None:
            return _Content(content.digest, (self._recording.data(record.code).decode(errors="replace"),))
        return _Content(content.digest, (id_,)) if isinstance(record, records.Buffer | records.Texture) else content

    def _flattened(self, value: object, field: str = "") -> Iterator[object]:
        if isinstance(value, Struct):
            yield type(value).__name__
            for name in value.__struct_fields__:
                if name not in ("id", "snapshot") and (name != "site" or isinstance(value, records.Dispatch)):
                    yield from self._flattened(getattr(value, name), name)
        elif isinstance(value, tuple):
            yield len(value)
            for each in value:
                yield from self._flattened(each, field)
        else:
            yield self._of_id(value) if isinstance(value, int) and field in _REFERENCES else value


def _joined(values: Iterable[object]) -> _Content:
    listed = list(values)
    plain = [each.digest if isinstance(each, _Content) else each for each in listed]
    members = tuple(member for each in listed if isinstance(each, _Content) for member in each.members)
    return _Content(hashlib.sha256(repr(plain).encode()).digest(), members)
