"""The comments by which a shader or a program accepts a finding: `// gpureport: accept KIND (reason)`."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from gpureport.errors import ShaderError, did_you_mean
from gpureport.places import Place
from gpureport.results.accepting import Acceptance
from gpureport.results.identity import without_comments
from gpureport.results.kinds import RED_KINDS
from gpureport.wgsl.source import Source

_START = re.compile(r"(?://+|#)\s*gpureport:\s*accept\b")
_REST = re.compile(r"\s+([\w-]+)\s*\((.*\S.*)\)")


@lru_cache(256)
def comments_of(source: Source) -> tuple[Acceptance, ...]:
    """Raises ShaderError. They are read from the files, since a preprocessor drops lines that hold only a comment."""
    by_file: dict[str, dict[int, str]] = defaultdict(dict)
    for origin in source.origins:
        by_file[origin.file][origin.line] = origin.text
    for file, lines in by_file.items():
        with contextlib.suppress(ShaderError, ValueError):  # a hook's shader has none
            lines |= {each.line: each.text for each in Source.read(Path(file)).origins}
    return tuple(each for file, lines in by_file.items() for each in _comments_in(lines, file))


def comments_in_file(file: str) -> tuple[Acceptance, ...]:
    """Of a shader or a program. One that cannot be read accepts nothing."""
    with contextlib.suppress(ShaderError, ValueError):
        return tuple(_comments_in({each.line: each.text for each in Source.read(Path(file)).origins}, file))
    return ()


def _comments_in(lines: Mapping[int, str], file: str) -> Iterator[Acceptance]:
    waiting: list[tuple[Place, str]] = []  # for the next line of code
    for number, text in sorted(lines.items()):
        starts = list(_START.finditer(text))
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            rest = text[start.end() : following.start() if following else None]
            waiting.append((Place(file, number, start.start() + 1), rest))
        if without_comments(text[: starts[0].start() if starts else None], file).strip():
            yield from (_read(place, rest, number) for place, rest in waiting)
            waiting.clear()


def _read(place: Place, rest: str, line: int) -> Acceptance:
    if not (parts := _REST.match(rest)):
        raise ShaderError("this comment is written as `// gpureport: accept KIND (reason)`", place)
    if not (kind := next((each for each in RED_KINDS if each == parts[1].lower()), None)):
        raise ShaderError(f"unknown kind '{parts[1]}'{did_you_mean(parts[1], RED_KINDS)}", place)
    return Acceptance(place=place, kind=kind, reason=" ".join(parts[2].split()), line=line)
