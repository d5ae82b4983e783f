"""Follows a call in a bundle, or in compiled TypeScript, to its place in the user's own file, and marks a library's.

PyPI's readers of source maps have had no release for years, and the format is small: it is ECMA-426.
"""

import bisect
import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import string
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname, urlopen

_COMMENT = re.compile(rb"^[ \t]*//[#@] ?sourceMappingURL=(\S+)\s*$", re.MULTILINE)
_SCRIPT_SUFFIXES = {".js", ".mjs", ".cjs"}
_DIGITS = {digit: i for i, digit in enumerate(string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/")}
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_VENDORED = {"vendor", "vendored", "third_party", "third-party"}
_BANNER = re.compile(rb"/\*!|@license|@preserve")
_BANNER_BYTES, _BUILD_BYTES = 1000, 100_000
_TIMEOUT_S = 5
_MAX_LINE_BYTES = 16 << 20
_PIECE_BYTES = 1 << 20
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Position(NamedTuple):
    file: str  # a path or a URL
    line: int  # from 1, as the column is
    column: int


class _Map:
    def __init__(self, fields: dict[str, Any], url: str) -> None:
        # By line: the column, and then the source, line and column that it came from, if any. All count from 0.
        self._lines: dict[int, list[tuple[int, ...]]] = {}
        self.sources: list[str] = []
        self.is_here: bool | None = None  # whether any of them is a file here, once that has been asked
        for section in fields.get("sections") or [{"offset": {"line": 0, "column": 0}, "map": fields}]:
            self._add(section["map"], section["offset"]["line"], section["offset"]["column"], url)

    def _add(self, fields: dict[str, Any], first_line: int, first_column: int, url: str) -> None:
        source, line, column = len(self.sources), 0, 0
        root = fields["sourceRoot"].removesuffix("/") + "/" if fields.get("sourceRoot") else ""
        self.sources += [urljoin(url, root + (name or "")) for name in fields["sources"]]
        for number, text in enumerate(fields["mappings"].split(";"), first_line):
            at = first_column if number == first_line else 0
            for segment in filter(None, text.split(",")):
                steps = _numbers(segment)
                at += steps[0]
                if len(steps) >= 4:
                    source, line, column = source + steps[1], line + steps[2], column + steps[3]
                self._lines.setdefault(number, []).append((at, source, line, column) if len(steps) >= 4 else (at,))

    def original(self, line: int, column: int) -> Position | None:
        segments = self._lines.get(line - 1, [])
        index = bisect.bisect_left(segments, (column,)) - 1
        match segments[max(index, 0)] if segments else ():
            case (_, source, its_line, its_column) if 0 <= source < len(self.sources):
                return Position(self.sources[source], its_line + 1, its_column + 1)
        return None


@functools.lru_cache(maxsize=1 << 14)
def _numbers(segment: str) -> tuple[int, ...]:
    """Each has five bits a digit, least first, and its sign in the lowest."""
    numbers, value, shift = [], 0, 0
    for digit in map(_DIGITS.__getitem__, segment):
        value, shift = value | (digit & 31) << shift, shift + 5
        if not digit & 32:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    return tuple(numbers)


def download(url: str) -> bytes | None:
    """From a development server. A page names the URLs, so no other machine is asked, nor a redirect followed."""
    parts = urlsplit(url)
    if parts.scheme != "http" or parts.hostname not in _LOOPBACK:
        return None
    connection = http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_S)
    try:
        connection.request("GET", parts._replace(scheme="", netloc="", fragment="").geturl() or "/")
        response = connection.getresponse()
        return response.read() if response.status == http.HTTPStatus.OK else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class SourceMaps:
    """A URL stands for the file of that path under one of `roots`. With `fetch`, its server is asked first."""

    def __init__(self, roots: Sequence[Path] = (), fetch: Callable[[str], bytes | None] | None = None) -> None:
        self._roots = [*roots, Path.cwd()]
        self._fetch = fetch
        self._maps: dict[str, _Map | None] = {}
        self._is_library = functools.cache(_is_library)
        self._has_marked_any = False

    def original(self, file: str, line: int, column: int) -> Position | None:
        """With no map, a damaged one, or none of its sources here, it is the call itself.

        None if only its own source is missing: a library was bundled with a map that names its author's files.
        """
        try:
            url = Path(file).as_uri() if os.path.isabs(file) else file
            if url not in self._maps:
                self._maps[url] = None
                self._maps[url] = self._load(url)
            found = self._maps[url]
            if found and (position := found.original(line, column)):
                if path := self._file(position.file):
                    return position._replace(file=str(path))
                if "node_modules" in position.file:  # it is enough to know that the call is a library's
                    return position
                if found.is_here is None:
                    found.is_here = any(map(self._file, found.sources))
                if found.is_here:
                    return None
            return Position(str(self._file(url) or file), line, column)
        except (OSError, *_DAMAGE):
            return Position(file, line, column)

    def follow(self, site: dict[str, Any]) -> bytes:
        """A `site` record, as the line that takes its place."""
        found = (self.original(call["file"], call["line"], call.get("column", 1)) for call in site["calls"])
        calls = [position._asdict() for position in found if position] or site["calls"]
        libraries = [call for call in calls if self._is_library(call["file"])]
        if any(call not in libraries and "node_modules" not in call["file"] for call in calls):
            for call in libraries:
                call["is_library"] = self._has_marked_any = True
        return json.dumps(site | {"calls": calls}).encode() + b"\n"

    @property
    def has_changed_any(self) -> bool:
        return self._has_marked_any or any(self._maps.values())

    def _load(self, url: str) -> _Map | None:
        if "node_modules" in url:  # findings never point there
            return None
        script = self._download(url)
        if script is None and (path := self._file(url)) and path.suffix in _SCRIPT_SUFFIXES:
            url, script = path.as_uri(), path.read_bytes()
        if not (names := _COMMENT.findall(script or b"")):
            return None
        if (name := names[-1].decode()).startswith("data:"):
            with urlopen(name) as inline:
                return _Map(json.load(inline), url)
        url = urljoin(url, name)
        text = self._download(url) or ((path := self._file(url)) and path.read_bytes())
        return _Map(json.loads(text), url) if text else None

    def _download(self, url: str) -> bytes | None:
        return self._fetch(url) if self._fetch else None

    def _file(self, url: str) -> Path | None:
        parts = urlsplit(url)
        if parts.scheme == "file":
            candidates = [Path(url2pathname(parts.path))]
        elif parts.scheme:
            name = unquote(parts.path) + ("index.html" if parts.path.endswith("/") else "")
            # Vite also serves a file under its whole path, with or without /@fs before it.
            whole = Path(os.path.abspath(name.removeprefix("/@fs")))
            paths = [*(Path(os.path.abspath(root / name.lstrip("/"))) for root in self._roots), whole]
            candidates = [path for path in paths if any(map(path.is_relative_to, self._roots))]
        else:
            candidates = []
        return next(filter(os.path.isfile, candidates), None)


def _is_library(file: str) -> bool:
    """One outside node_modules: on another machine, in a folder for others' code, or a build with no map."""
    with contextlib.suppress(OSError, ValueError):
        if not os.path.isabs(file):
            parts = urlsplit(file)
            return parts.scheme in ("http", "https") and parts.hostname not in _LOOPBACK
        path = Path(file)
        if ".min" in path.suffixes or _VENDORED & ({*path.parts} - {*Path.cwd().parts}):
            return True
        if path.suffix in _SCRIPT_SUFFIXES and path.stat().st_size > _BUILD_BYTES:
            with path.open("rb") as script:
                return bool(_BANNER.search(script.read(_BANNER_BYTES)))
    return False


def rewrite(recording: Path, copy: Path, maps: SourceMaps | None = None) -> bool:
    """Writes a copy whose call sites have been followed on disk. False if that changes none, or cannot be done.

    Damage is copied as it is, for the reader to word.
    """
    maps = maps or SourceMaps()
    try:
        with recording.open("rb") as source:
            changes = list(_followed_sites(source, maps))
            if not maps.has_changed_any:
                return False
            source.seek(0)
            with copy.open("wb") as target:
                for start, end, line in changes:
                    while (left := start - source.tell()) and (piece := source.read(min(left, _PIECE_BYTES))):
                        target.write(piece)
                    target.write(line)
                    source.seek(end)
                shutil.copyfileobj(source, target)
    except OSError:
        return False
    return True


def _followed_sites(file: BinaryIO, maps: SourceMaps) -> Iterator[tuple[int, int, bytes]]:
    with contextlib.suppress(*_DAMAGE):
        for start, end, site in sites_in(file):
            yield start, end, maps.follow(site)


def sites_in(file: BinaryIO) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each `site` record, after where it starts and ends."""
    with contextlib.suppress(*_DAMAGE):
        while (line := file.readline(_MAX_LINE_BYTES)).endswith(b"\n"):
            if b'"bytes"' in line or b'"calls"' in line:
                record = json.loads(line)
                if record["record"] == "site":
                    yield file.tell() - len(line), file.tell(), record
                file.seek(max(record.get("bytes", 0), 0), os.SEEK_CUR)
