"""Reads the list in a trace.ron, one item at a time.

No RON library fits. python-ron 0.2.5 refuses `r#2d` and `\\u{1}`, which wgpu writes, and 0.2.7 has no wheel for glibc.
ron-python needs Python 3.12. Neither reads a file in pieces, or one that is cut short.

A struct or a variant becomes a dict, with its name under `kind`, its line under `line`, and unnamed fields under "0"
and so on. A struct with no name has its first field's line. A variant with no fields, and an object's id, become text.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, TextIO

MAX_ITEM_MIB = 256
_MAX_LINE, _MAX_CACHED_LINE, _MAX_DEPTH = 16 << 20, 200, 64
_TOKEN = re.compile(
    r"""[\s,]+ | //.*
    | (?P<id> (?:Pointer)?Id\( [\w\s,]* \) )
    | (?P<number> -?(?:\d{1,400}(?:\.\d*)?(?:[eE][-+]?\d+)?|inf|NaN)\b )
    | (?: "(?P<text> (?:[^"\\]|\\.)*+ )" | r\#(?P<raw> [\w.+-]+ ) | (?P<word> \w+ ) ) \s* (?P<after> [:(] )?
    | (?P<mark> [][(){}] )
    | (?P<stray> . )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_WORDS = {"None": None, "true": True, "false": False}
_VALUE, _KEY, _OPEN, _CLOSE, _STRAY = range(5)  # kinds of token. An Enum's members are slow to look up on Python 3.11.
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class TraceError(Exception):
    """All that comes before this line still counts."""

    def __init__(self, cause: str, line: int = 0) -> None:
        self.cause, self.line = cause, line


class _Open:
    """A bracket that has not been closed yet."""

    def __init__(self, name: str, closer: str, line: int) -> None:
        self.name, self.closer, self.line = name, closer, line
        self.fields: dict[str, Any] = {}
        self.items: list[Any] = []
        self.key: str | None = None

    def value(self) -> Any:
        if self.closer == "}":
            return self.fields
        if self.name == "Some" and len(self.items) == 1:
            return self.items[0]
        if not (self.name or self.fields):
            return self.items
        self.fields.update((str(at), item) for at, item in enumerate(self.items))
        self.fields["kind"], self.fields["line"] = self.name, self.line
        return self.fields


class Items:
    """`renamed` gives other names to fields."""

    def __init__(self, file: TextIO, renamed: Mapping[str, str]) -> None:
        self._file, self._renamed = file, renamed
        self._cached_tokens = lru_cache(4096)(self._tokens)  # most lines recur
        self.line = 0
        self.is_closed = False  # the list has its last bracket

    def __iter__(self) -> Iterator[Any]:
        stack: list[_Open] = []
        size = 0
        while text := self._file.readline(_MAX_LINE):
            self.line, size = self.line + 1, size + len(text)
            if len(text) == _MAX_LINE:
                raise TraceError(f"this line is over the limit of {_MAX_LINE >> 20} MiB", self.line)
            if size > MAX_ITEM_MIB << 20:
                raise TraceError(f"one action is over the limit of {MAX_ITEM_MIB} MiB", self.line)
            for token, value in self._cached_tokens(text) if len(text) < _MAX_CACHED_LINE else self._tokens(text):
                if token == _OPEN and (0 < len(stack) < _MAX_DEPTH or self._is_start(stack, value)):
                    stack.append(_Open(value[0], value[1], self.line))
                    continue
                if not stack or token in (_STRAY, _OPEN):
                    raise self._unexpected(text)
                top = stack[-1]
                if token == _KEY:
                    if top.key is not None or top.closer == "]":
                        raise self._unexpected(text)
                    top.key = value
                    top.line = top.line if top.name or top.fields else self.line
                    continue
                if token == _CLOSE:
                    if value != top.closer or top.key is not None:
                        raise self._unexpected(text)
                    value = stack.pop().value()
                    if not stack:
                        self.is_closed = True
                        continue
                    top = stack[-1]
                if len(stack) == 1:
                    size = 0
                    yield value
                elif top.key is not None:
                    top.fields[top.key], top.key = value, None
                elif top.fields or top.closer == "}":
                    raise self._unexpected(text)
                else:
                    top.items.append(value)
        if len(stack) > 1:
            raise TraceError("it ends in the middle of this action", stack[1].line)

    def _is_start(self, stack: list[_Open], opening: tuple[str, str]) -> bool:
        return not (stack or self.is_closed) and opening == ("", "]")

    def _unexpected(self, text: str) -> TraceError:
        cause = f"{text.strip()[:40]!r} does not belong here"
        return TraceError(f"{cause}; two devices that write to one folder damage it so", self.line)

    def _tokens(self, text: str) -> tuple[tuple[int, Any], ...]:
        tokens = []
        for match in _TOKEN.finditer(text):
            if match.lastgroup:
                tokens.append(self._token(match))
            if match["stray"]:
                break
        return tuple(tokens)

    def _token(self, match: re.Match[str]) -> tuple[int, Any]:
        if match["id"]:
            return _VALUE, "".join(match["id"].split())
        if number := match["number"]:
            return _VALUE, int(number) if number.lstrip("-").isdigit() else float(number)
        if mark := match["mark"]:
            return (_OPEN, ("", _CLOSERS[mark])) if mark in _CLOSERS else (_CLOSE, mark)
        if (text := match["text"]) is not None and match["after"] != "(":
            return _KEY if match["after"] else _VALUE, _ESCAPE.sub(_unescaped, text)
        if not (name := match["word"] or match["raw"]):
            return _STRAY, None
        if match["after"] == ":":
            return _KEY, self._renamed.get(name, name)
        return (_OPEN, (name, ")")) if match["after"] else (_VALUE, _WORDS.get(name, name))


def _unescaped(match: re.Match[str]) -> str:
    if not match[1]:
        return _ESCAPED.get(match[2], match[2])
    return chr(min(int(match[1], 16), sys.maxunicode)).encode(errors="replace").decode()
