"""What last wrote each byte of each buffer. A dispatch writes its footprint, or else all that it binds for writing."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.plan.buffers import regions_of
from gpureport.recording import records
from gpureport.recording.reading import Recording
from gpureport.recording.steps import Dispatched
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

_MOST_SPANS = 2048  # of one buffer. Beyond that, the half that lies farther from the latest write is blurred.
_MOST_ANCESTORS = 256
_START, _END = attrgetter("start"), attrgetter("end")


class Origin(Struct, eq=False, kw_only=True):
    """As such, it stands for contents of which nothing is known, such as a render pass leaves."""

    site: int | None = None
    number: int = 0  # in the order of all writes
    lineage: int = 1  # a bit for itself, and for each of the writes just before it that it was computed from
    is_used: bool = False  # by a dispatch, a draw or the host
    is_read_back: bool = False

    def is_other_type(self, variable: Variable) -> bool:
        """Whether one is known to have only floats, and the other only integers."""
        return False

    def may_stem_from(self, other: "Origin") -> bool:
        distance = self.number - other.number
        return distance >= _MOST_ANCESTORS or (distance >= 0 and bool(self.lineage >> distance & 1))


def lineage_of(number: int, sources: Iterable[Origin]) -> int:
    lineage = 1
    for each in sources:
        lineage |= each.lineage << min(number - each.number, _MOST_ANCESTORS)
    return lineage & ~(-1 << _MOST_ANCESTORS)


class Footprint(Struct, frozen=True, eq=False):
    """The words of a binding that a dispatch stores to."""

    first: int
    end: int
    flags: Array | None  # for those in between, unless it stores to all of them


class Upload(Origin, eq=False, kw_only=True):
    record: records.Write
    size: int


class Cleared(Origin, eq=False, kw_only=True):
    pass


class Made(Origin, eq=False, kw_only=True):
    step: Dispatched
    kernel: Kernel
    variable: Variable
    binding: Window
    extent: Window  # from the first word that it wrote to the last
    footprint: Footprint | None = None
    setting: Hashable = None  # all that decides a footprint, but for the workgroups
    is_second_tenant: bool = False  # it took the place of something else that had been used

    def is_other_type(self, variable: Variable) -> bool:
        own, other = ({region.dtype.kind == "f" for region in regions_of(e.type)} for e in (self.variable, variable))
        return own.isdisjoint(other)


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


def flagged_range(flags: Array) -> tuple[int, int]:
    """From the first that is set to just past the last."""
    return (int(flags.argmax()), len(flags) - int(flags[::-1].argmax())) if flags.any() else (0, 0)


def words_in_spans(window: Window, spans: Iterable[Span], is_exact: bool = False) -> Array:
    """A flag for each word of the window. One that `is_exact` is off in the holes of a dispatch's footprint."""
    flags = np.zeros((window.size or 0) // 4, np.bool_)
    for each in spans:
        own = flags[(each.start - window.offset) // 4 : (each.end - window.offset) // 4]
        footprint = each.origin.footprint if is_exact and isinstance(each.origin, Made) else None
        own[:] = True
        if footprint and footprint.flags is not None:
            own[:] = footprint.flags[(each.start - each.base) // 4 :][: len(own)]
    return flags


class Ledger:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._spans: dict[str, list[Span]] = {}
        self.has_drawn = False
        self.heard: set[Kernel] = set()  # those with a result that was used. An unread one may then be a warm-up's.

    def spans(self, window: Window) -> list[Span]:
        spans, start, end = self._spans.get(window.buffer, []), window.offset, end_of(window)
        found = spans[bisect_right(spans, start, key=_END) : bisect_left(spans, end, key=_START)]
        return [each.cut(start, end) for each in found]

    def use(self, origins: Iterable[Origin], by: Kernel | None = None, is_by_host: bool = False) -> None:
        for each in origins:
            each.is_used = True
            each.is_read_back |= is_by_host
            if isinstance(each, Made) and each.kernel is not by:
                self.heard.add(each.kernel)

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
