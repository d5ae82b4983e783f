"""Shader text that remembers which line of which file each of its lines came from."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from gpureport.errors import ShaderError, display_path
from gpureport.places import Place

MAX_SHADER_BYTES = 4 << 20
HASH_PLACEHOLDER = re.compile(r"#\{[ \t]*(\w+)[ \t]*\}")
DEFINED_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
# A directive or a placeholder of any kind.
TEMPLATE_MARK = re.compile(r"#|\{%|\{\{(?!\s*\}\})[^{};]+\}\}|\{[^\W\d]\w*\}")
# Files with the text that is read in place of theirs, while a fix is tried.
COPIES: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("copies", default=())


class Span(Struct, eq=False):
    """Offsets into a source's text."""

    start: int
    end: int


class Source(Struct, frozen=True, eq=False, dict=True):
    text: str
    origins: tuple[Place, ...]  # one for each line of `text`, where it starts, with the line as its author wrote it

    @classmethod
    def of(cls, text: str, file: str) -> "Source":
        source = cls(text, tuple(Place(file, number, 1, line) for number, line in enumerate(text.split("\n"), 1)))
        if "\0" in text:
            raise source.error("the shader holds a NUL character; save it as UTF-8", text.index("\0"))
        return source

    @classmethod
    def generated(cls, text: str, name: str) -> "Source":
        """No file holds it, so each line keeps its neighbours for the reports."""
        lines = text.split("\n")
        return cls(text, tuple(origin.amid(lines) for origin in cls.of(text, name).origins))

    @classmethod
    def read(cls, path: Path) -> "Source":
        file = display_path(path)
        if (copy := dict(COPIES.get()).get(file)) is not None:
            return cls.of(copy, file)
        try:
            if path.stat().st_size > MAX_SHADER_BYTES:
                raise ShaderError(f"the shader is over the limit of {MAX_SHADER_BYTES >> 20} MiB", Place(file))
            return cls.of(path.read_text(encoding="utf-8-sig", errors="replace"), file)
        except OSError as error:
            raise ShaderError(f"cannot read the shader: {error.strerror}", Place(file)) from None

    @classmethod
    def from_lines(cls, lines: Iterable[tuple[str, Place]]) -> "Source":
        listed = list(lines)
        return cls("\n".join(text for text, _ in listed), tuple(origin for _, origin in listed))

    def lines(self) -> list[tuple[str, Place]]:
        return list(zip(self.text.split("\n"), self.origins, strict=True))

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n")[:-1])]

    def place_at(self, line: int, column: int = 1) -> Place:
        origin = self.origins[min(max(line, 1), len(self.origins)) - 1]
        column = max(1, min(origin.column - 1 + column, len(origin.text)))
        return Place(origin.file, origin.line, column, origin.text, "", origin.before, origin.after)

    def place(self, offset: int) -> Place:
        line = bisect_right(self.line_starts, offset)
        return self.place_at(line, offset - self.line_starts[line - 1] + 1)

    def text_of(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def error(self, cause: str, offset: int) -> ShaderError:
        return error_at(self.place(offset), cause)


def error_at(place: Place, cause: str) -> ShaderError:
    return ShaderError(cause, place.location)


def as_wgsl(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
