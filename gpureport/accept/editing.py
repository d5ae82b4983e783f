"""Adds entries to a file of accepted findings and takes them out, leaving all else as its authors wrote it."""

import os
import re
import shutil
from collections.abc import Collection, Sequence
from itertools import pairwise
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
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]*[ \t]+(?P<comment>#.*)")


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
        self._as_block_list()
        tokens = self._tokens()
        indent = " " * next((x.start_mark.column for x in tokens if isinstance(x, yaml.BlockEntryToken)), 0)
        end = next((x.start_mark.index for x in tokens if isinstance(x, yaml.DocumentEndToken)), len(self._text))
        before, after = self._text[:end], self._text[end:]
        lines = [line for entry in entries for line in ("", *(indent + each for each in entry))]
        ending = "" if before.endswith("\n") or not before else self._newline
        self._text = before + ending + "".join(line + self._newline for line in lines) + after
        self._expect(len(self.entries) + len(entries))

    def remove(self, numbers: Collection[int]) -> None:
        """By their places among `entries`. The comments in and around them stay."""
        self._as_block_list()
        tokens = self._tokens()
        dashes = [each for each in tokens if isinstance(each, yaml.BlockEntryToken)]
        starts = {each.start_mark.index for each in dashes if each.start_mark.column == dashes[0].start_mark.column}
        cut, number = set[int](), -1
        for token in tokens:
            number += token.start_mark.index in starts
            if number in numbers and not isinstance(token, yaml.DocumentEndToken):
                cut |= self._offsets_of(token)
        self._cut(cut)
        self._expect(len(self.entries) - len(numbers))

    def _tokens(self) -> list[yaml.Token]:
        tokens = yaml.scan(self._text, yaml.BaseLoader)
        return [each for each in tokens if each.start_mark.index < each.end_mark.index]

    def _offsets_of(self, token: yaml.Token) -> set[int]:
        """Without a comment after a `|` or a `>`, which YAML counts as part of the text's token."""
        offsets = set(range(token.start_mark.index, token.end_mark.index))
        if isinstance(token, yaml.ScalarToken) and (header := _BLOCK_HEADER.match(self._text, token.start_mark.index)):
            offsets -= set(range(*header.span("comment")))
        return offsets

    def _as_block_list(self) -> None:
        """From a list in brackets. Each of its entries stays as it is written, after a dash."""
        root = yaml.compose(self._text, yaml.BaseLoader)
        if isinstance(root, yaml.ScalarNode):  # a null
            self._cut(range(root.start_mark.index, root.end_mark.index))
        elif isinstance(root, yaml.SequenceNode) and root.flow_style:
            edges = [mark.index for item in root.value for mark in (item.start_mark, item.end_mark)]
            pieces = [self._text[start:end] for start, end in pairwise([0, *edges, len(self._text)])]
            # Around the entries are only the brackets, the commas and comments.
            text, *gaps = (re.sub(r"(#.*)|[\[\],]", r"\1", each) for each in pieces[::2])
            for entry, gap in zip(pieces[1::2], gaps, strict=True):
                text = text.rstrip(" \t")
                text += ("" if text.endswith("\n") or not text else self._newline) + f"- {entry}{gap}"
            self._text = text

    def _cut(self, offsets: Collection[int]) -> None:
        """A line that has nothing else goes too, and so does the empty line before an entry."""
        kept, start, is_after_gone = list[str](), 0, False
        for line in self._text.splitlines(keepends=True):
            left = "".join(each for at, each in enumerate(line, start) if at not in offsets or each in "\r\n")
            is_gone = left != line and not left.strip()
            if not is_gone:
                kept.append(line if left == line else left.lstrip())
            elif kept and not kept[-1].strip() and not is_after_gone:
                kept.pop()
            start, is_after_gone = start + len(line), is_gone
        self._text = "".join(kept)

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
