"""A finding's places as stretches of source, with each place marked and labelled."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gpureport.places import CONTEXT_LINES, Place
from gpureport.report.plaintext import one_line, printable
from gpureport.results.cases import MAX_PLACES, Finding

_TEXT_CONTEXT_LINES = 2
_MAX_WIDTH = 200
_TAB_WIDTH = 4
_TOKEN = re.compile(r"\w+|\S")
# For a place that has no role of its own, as in a report of 0.1.0.
_ROLES = {"compile": "refused here", "setup": "the error is here", "limit": "over the limit here"}


class Mark(NamedTuple):
    role: str
    start: int  # within the line as it is shown
    end: int


class Line(NamedTuple):
    number: int
    text: str
    marks: tuple[Mark, ...]
    follows_gap: bool

    @property
    def pieces(self) -> list[tuple[str, bool]]:
        """The text, cut where a mark starts or ends, with whether each piece is marked."""
        cuts = sorted({0, len(self.text), *(cut for mark in self.marks for cut in (mark.start, mark.end))})
        return [
            (self.text[start:end], any(mark.start <= start < mark.end for mark in self.marks))
            for start, end in pairwise(cuts)
        ]


class Excerpt(NamedTuple):
    """One file's."""

    heading: str  # its places, as editors and terminals open them
    lines: list[Line]


def excerpts(finding: Finding, context_lines: int = CONTEXT_LINES) -> list[Excerpt]:
    by_file: dict[str, list[Place]] = defaultdict(list)
    for place in finding.places[:MAX_PLACES]:
        role = place.role or _ROLES.get(finding.kind, "look here") * bool(place.text)
        by_file[place.file].append(place.with_role(role))
    return [Excerpt(_heading(places), _lines(places, context_lines)) for places in by_file.values()]


def as_text(finding: Finding) -> list[str]:
    text = []
    for excerpt in excerpts(finding, _TEXT_CONTEXT_LINES):
        text.append(f"Look at: {excerpt.heading}")
        width = max((len(str(line.number)) for line in excerpt.lines), default=0)
        for line in excerpt.lines:
            text += [f"  {'':>{width}} :"] * line.follows_gap
            text.append(f"{'>' if line.marks else ' '} {line.number:>{width}} | {line.text}".rstrip())
            for mark in line.marks:
                text.append(f"  {'':>{width}} | {'':>{mark.start}}{'^' * max(1, mark.end - mark.start)} {mark.role}")
    return text


def _heading(places: Sequence[Place]) -> str:
    """A place whose line is not known has its role here."""
    names = (f"{place} ({place.role})" if place.role and not place.text else str(place) for place in places)
    return ", ".join(dict.fromkeys(map(one_line, names)))


def _lines(places: Sequence[Place], context_lines: int) -> list[Line]:
    marked: dict[int, list[Place]] = defaultdict(list)
    texts: dict[int, str] = {}
    for place in (place for place in places if place.text):
        marked[place.line].append(place)
        before = place.before[::-1][:context_lines]
        texts |= {place.line - distance: text for distance, text in enumerate(before, 1)}
        texts |= dict(enumerate(place.after[:context_lines], place.line + 1))
    texts |= {number: on_line[0].text for number, on_line in marked.items()}
    numbers = sorted(texts)
    for end in (0, -1):
        while numbers and numbers[end] not in marked and not texts[numbers[end]].strip():
            del numbers[end]
    shown = [_shown(texts[number]) for number in numbers]
    indent = min((len(text) - len(text.lstrip()) for text in shown if text.strip()), default=0)
    return [
        _line(number, texts[number], marked.get(number, []), indent, number > numbers[0] and number - 1 not in texts)
        for number in numbers
    ]


def _line(number: int, written: str, places: Sequence[Place], indent: int, follows_gap: bool) -> Line:
    text = _shown(written)[indent:].rstrip()
    starts = [max(0, len(_shown(written[: place.column - 1])) - indent) for place in places]
    if len(text) > _MAX_WIDTH + len("..."):  # minified, perhaps: keep the part around the first mark
        left = max(0, min(starts, default=0) - _MAX_WIDTH // 4)
        lead = "..." * bool(left)
        text = lead + text[left : left + _MAX_WIDTH] + "..." * (left + _MAX_WIDTH < len(text))
        starts = [start - left + len(lead) for start in starts]
    marks = []
    for place, start in zip(places, starts, strict=True):
        token = _TOKEN.search(text, start)
        marks.append(Mark(one_line(place.role, 200), *(token.span() if token else (len(text), len(text)))))
    return Line(number, text, tuple(sorted(dict.fromkeys(marks), key=lambda mark: mark.start)), follows_gap)


def _shown(text: str) -> str:
    return printable(text.removesuffix("\r")).replace("\n", " ").expandtabs(_TAB_WIDTH)
