"""What last wrote each byte of each buffer. A dispatch counts as writing all that it binds for writing."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.recording import records
from gpureport.recording.reading import Recording
from gpureport.recording.steps import Dispatched
from gpureport.wgsl.kernel import Kernel

_MOST_SPANS = 2048  # of one buffer. Beyond that, the half that lies farther from the latest write is blurred.
_START, _END = attrgetter("start"), attrgetter("end")


class Origin(Struct, eq=False, kw_only=True):
    """As such, it stands for contents of which nothing is known, such as a render pass leaves."""

    site: int | None = None
    is_used: bool = False  # by a dispatch, a draw or the host


class Upload(Origin, eq=False, kw_only=True):
    record: records.Write
    size: int


class Cleared(Origin, eq=False, kw_only=True):
    pass


class Made(Origin, eq=False, kw_only=True):
    step: Dispatched
    kernel: Kernel
    variable: str


class Blank(Origin, eq=False, kw_only=True):
    """Copied from bytes that nothing had written."""

    source: Window


class Span(Struct, frozen=True):
    start: int
    end: int
    origin: Origin
    base: int  # where the origin's first byte would lie in this buffer

    def cut(self, start: int, end: int) -> "Span":
        if start <= self.start and self.end <= end:
            return self
        return Span(max(start, self.start), min(end, self.end), self.origin, self.base)


def end_of(window: Window) -> int:
    return window.offset + (window.size or 0)


class Ledger:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._spans: dict[str, list[Span]] = {}

    def spans(self, window: Window) -> list[Span]:
        spans, start, end = self._spans.get(window.buffer, []), window.offset, end_of(window)
        found = spans[bisect_right(spans, start, key=_END) : bisect_left(spans, end, key=_START)]
        return [each.cut(start, end) for each in found]

    def written_bytes(self, window: Window) -> int:
        return sum(each.end - each.start for each in self.spans(window) if not isinstance(each.origin, Blank))

    def put(self, window: Window, origin: Origin) -> None:
        self._put(window.buffer, Span(window.offset, end_of(window), origin, window.offset))

    def _put(self, buffer: str, new: Span) -> None:
        if new.start >= new.end:
            return
        spans = self._spans.setdefault(buffer, [])
        first, last = bisect_right(spans, new.start, key=_END), bisect_left(spans, new.end, key=_START)
        old = spans[first:last]
        before = [each.cut(each.start, new.start) for each in old[:1] if each.start < new.start]
        after = [each.cut(new.end, each.end) for each in old[-1:] if each.end > new.end]
        spans[first:last] = [*before, new, *after]
        if len(spans) > _MOST_SPANS:
            far = slice(_MOST_SPANS // 2) if first > _MOST_SPANS // 2 else slice(_MOST_SPANS // 2 + 2, None)
            spans[far] = [Span(spans[far][0].start, spans[far][-1].end, Origin(is_used=True), 0)]

    def copy(self, source: Window, target: Window) -> None:
        carried, shift = self.spans(source), target.offset - source.offset
        self.put(target, Blank(source=source))
        for each in carried:
            self._put(target.buffer, Span(each.start + shift, each.end + shift, each.origin, each.base + shift))

    def drop(self, buffer: str) -> None:
        self._spans.pop(buffer, None)

    def origins(self) -> Iterator[Origin]:
        return (each.origin for spans in self._spans.values() for each in spans)

    def uploaded(self, window: Window, spans: list[Span]) -> Array:
        """What the uploads among these spans put in the window, with zeros elsewhere. It needs no adapter."""
        content = np.zeros(window.size or 0, np.uint8)
        for each in spans:
            if isinstance(each.origin, Upload):
                data = self._recording.data(each.origin.record.data, each.start - each.base, each.end - each.start)
                content[each.start - window.offset : each.end - window.offset] = np.frombuffer(data, np.uint8)
        return content
