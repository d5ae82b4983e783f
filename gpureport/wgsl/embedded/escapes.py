"""The value of string literals, with each of its lines at the line of the file that it is written on."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpureport.places import Place
from gpureport.wgsl.source import Source

_QUOTES = re.compile(r"""\w*R"(?P<cpp>[^(]*)\(|[bc]?r(?P<rust>#*)"|\w*["'`]""")
_CODES = r"x[0-9a-fA-F]{1,2}|u\{[0-9a-fA-F_]+\}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}"
_ESCAPES = {
    "rust": re.compile(rf"\\({_CODES}|\n\s*|.)|\n"),  # after a backslash, it skips the next line's indent too
    "other": re.compile(rf"\\({_CODES}|[0-7]{{1,3}}|\n|.)|\n"),
}
_LINE_BREAK = re.compile(r"\n()")
_LETTERS = {"n": "\n", "t": "\t", **dict.fromkeys("rvf", " ")}


class Literal(NamedTuple):
    start: int  # offsets into the file, with the quotes
    end: int
    is_raw: bool  # whatever its quotes say


def value_of(file: Source, literals: Iterable[Literal], language: str) -> Source:
    lines: list[tuple[list[str], Place]] = []
    is_open = False
    for text, offset in (part for literal in literals for part in _parts(file, literal, language)):
        place = file.place(offset)
        if not is_open or (place.line != lines[-1][1].line and _may_break("".join(lines[-1][0]), text)):
            lines.append(([], place))
        if not (is_open := text != "\n"):
            continue
        if not any(lines[-1][0]):
            lines[-1] = (lines[-1][0], place)
        lines[-1][0].append(text)
    return Source.from_lines(("".join(parts), place) for parts, place in lines)


def _may_break(line: str, rest: str) -> bool:
    """A line of the shader that spans lines of the file is split, where a line break changes nothing."""
    if "//" in line or "#" in line or rest in ("", "\n"):
        return False
    return not line or line[-1] in " \t;{},(" or rest[0] in " \t}"


def _parts(file: Source, literal: Literal, language: str) -> Iterator[tuple[str, int]]:
    """Each is a line break or has none, and comes with its offset."""
    quotes = _QUOTES.match(file.text, literal.start)
    assert quotes, "the parser found a string here"
    fence = quotes["cpp"] + ")" if quotes["cpp"] is not None else quotes["rust"]
    position, end = quotes.end(), literal.end - 1 - len(fence or "")
    pattern = _LINE_BREAK if literal.is_raw or fence is not None else _ESCAPES.get(language, _ESCAPES["other"])
    for match in pattern.finditer(file.text, position, end):
        yield file.text[position : match.start()], position
        yield _escaped(match[1]) if match[1] else "\n", match.start()
        position = match.end()
    yield file.text[position:end], position


def _escaped(code: str) -> str:
    """What follows a backslash."""
    if code[0] in "01234567" or (code[0] in "xuU" and code[1:]):
        number = int(code, 8) if code[0].isdigit() else int(re.sub(r"[{}_]", "", code[1:]) or "0", 16)
        character = chr(number) if number <= 0x10FFFF else " "
        return character if character.isprintable() or character == "\n" else " "
    return "" if code[0] == "\n" else _LETTERS.get(code, code)
