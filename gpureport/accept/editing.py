"""Adds entries to a file of accepted findings and takes them out, leaving all else as its authors wrote it."""

import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from gpureport.config.accepted import WHAT, Entry, entries_in
from gpureport.config.nodes import read_limited
from gpureport.errors import ConfigError, display_path
from gpureport.places import Place

_OPENING = """\
# Findings that gpureport reports as accepted, and does not fail on. `gpureport accept` adds to this list.
# An entry holds while the text of its lines does. One with `only: warning` does not hold once that does harm.
"""
_MARK = "\ufeff"


class AcceptedFile:
    def __init__(self, path: Path) -> None:
        """Raises ConfigError for one that is broken."""
        self._path = path
        content = read_limited(path, WHAT) if os.path.lexists(path) else _OPENING.encode()
        self.entries: list[Entry] = entries_in(content, path)
        self._encoding = yaml.reader.Reader(content).encoding
        text = content.decode(self._encoding)
        self._mark, self._text = _MARK if text.startswith(_MARK) else "", text.removeprefix(_MARK)
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def add(self, entries: Sequence[Sequence[str]]) -> None:
        """Each is given as its lines."""
        root = yaml.compose(self._text, yaml.BaseLoader)
        if not self.entries:
            self._cut([(root.start_mark.index, root.end_mark.index)] if root else [])
        indent = " " * root.start_mark.column if root and self.entries else ""
        lines = [line for entry in entries for line in ("", *(indent + each for each in entry))]
        ending = "" if self._text.endswith("\n") or not self._text else self._newline
        self._text += ending + "".join(line + self._newline for line in lines)
        self._expect(len(self.entries) + len(entries))

    def remove(self, numbers: Collection[int]) -> None:
        """By their places among `entries`. The comments in and around them stay."""
        tokens = [
            each for each in yaml.scan(self._text, yaml.BaseLoader) if each.start_mark.index < each.end_mark.index
        ]
        dashes = [each for each in tokens if isinstance(each, yaml.BlockEntryToken)]
        starts = {each.start_mark.index for each in dashes if each.start_mark.column == dashes[0].start_mark.column}
        spans, number = [], -1
        for token in tokens:
            number += token.start_mark.index in starts
            if number in numbers and not isinstance(token, yaml.DocumentEndToken):
                spans.append((token.start_mark.index, token.end_mark.index))
        self._cut(spans)
        self._expect(len(self.entries) - len(numbers))

    def _cut(self, spans: Sequence[tuple[int, int]]) -> None:
        """A line that has nothing else goes too, and so does the empty line before an entry."""
        letters = list(self._text)
        for start, end in spans:
            letters[start:end] = (each if each in "\r\n" else "\0" for each in letters[start:end])
        text = re.sub(r"^(?:\r?\n)?(?:[ \t]*\0[\0 \t]*(?:\r?\n|\Z))+", "", "".join(letters), flags=re.MULTILINE)
        self._text = re.sub(r"[ \t]*\0[\0 \t]*", "", text)

    def _content(self) -> bytes:
        return (self._mark + self._text).encode(self._encoding)

    def _expect(self, count: int) -> None:
        try:
            self.entries = entries_in(self._content(), self._path)
        except ConfigError:
            count = -1
        if len(self.entries) != count:
            cause = "this file cannot be changed as it is written; make it a plain list of `- kind:`, with no anchors"
            raise ConfigError(cause, Place(display_path(self._path)))

    def save(self) -> None:
        """Whole or not at all."""
        path = Path(os.path.realpath(self._path))
        draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(self._content())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise ConfigError(f"cannot write {display_path(self._path)}: {error.strerror}") from None
