"""Reads `#import` statements."""

import re
from collections.abc import Iterator

from gpureport.places import Place
from gpureport.wgsl.preprocess.linker import Import, ModulePath
from gpureport.wgsl.source import Source, error_at

_IMPORT = re.compile(r"[ \t]*#[ \t]*import\b")
_VIRTUAL = re.compile(r"\bvirtual(?=\s+fn\b)")  # until it is overridden, an ordinary function
_WORD = re.compile(r'"[^"]*"|<[^<>]*>|[\w./-]+|::|[{},]')


def take_imports(source: Source) -> tuple[Source, list[Import]]:
    """The source with its statements blanked, and what they import."""
    kept: list[tuple[str, Place]] = []
    imports: list[Import] = []
    words: list[str] = []
    depth, start = 0, source.origins[0]
    for line, place in source.lines():
        if not depth:
            if not (statement := _IMPORT.match(line)):
                kept.append((_VIRTUAL.sub(lambda word: " " * len(word[0]), line), place))
                continue
            words, start, line = [], place, line[statement.end() :]
        kept.append(("", place))
        words += (found := _WORD.findall(line))
        if not (depth := max(0, depth + found.count("{") - found.count("}"))):
            imports += _imports(words, start)
    if depth:
        raise error_at(start, "the '{' of this #import is never closed")
    return Source.from_lines(kept), imports


def _imports(words: list[str], place: Place) -> Iterator[Import]:
    """Each full path in `a::b::{c, d as e}`, or in the older form `a::b c, d`."""
    stems: list[ModulePath] = [()]
    parts: list[str] = []
    alias, previous = None, ""
    for word in [*words, ","]:
        if previous == "as":
            alias = word
        elif word == "{":
            stems.append((*stems[-1], *parts))
            parts = []
        elif word in (",", "}"):
            if parts:
                yield Import((*stems[-1], *parts), alias, place)
            parts, alias = [], None
            if word == "}" and len(stems) > 1:
                stems.pop()
        elif word not in ("::", "as"):
            if parts and previous != "::":
                stems.append((*stems[-1], *parts))
                parts = []
            parts.append(word.strip('"<>'))
        previous = word
