"""Keeps lines that hold no directive and no macro away from pcpp, which takes ten times as long to pass them on."""

import re
from collections.abc import Iterable, Iterator, Set
from itertools import groupby

from gpureport.places import Place
from gpureport.wgsl.source import Source

Line = tuple[str, Place]

# With these, a line can mean something to pcpp that does not show in its own words.
_FAR_REACHING = re.compile(r"#\s*include\b|#\s*define\s+\w+\(|\\\s*$|\b__[A-Z]+__\b", re.MULTILINE)
_WORD = re.compile(r"[^\W\d]\w*")


class InertRuns:
    def __init__(self) -> None:
        self._by_stand_in: dict[str, list[Line]] = {}

    def set_aside(self, source: Source, macros: Set[str]) -> Source:
        """The source with one word in place of each run of such lines."""
        if _FAR_REACHING.search(source.text):
            return source
        lines: list[Line] = []
        for is_inert, run in groupby(
            source.lines(), lambda it: "#" not in it[0] and macros.isdisjoint(_WORD.findall(it[0]))
        ):
            if is_inert:
                self._by_stand_in[stand_in := f"gpureport_run_{len(lines)}"] = listed = list(run)
                lines.append((stand_in, listed[0][1]))
            else:
                lines += run
        return Source.from_lines(lines)

    def restored(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            yield from self._by_stand_in.get(line[0], [line])
