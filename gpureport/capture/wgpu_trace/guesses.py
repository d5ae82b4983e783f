"""Finds the dispatches that read what a trace lacks, by following that through the finished recording.

It lacks what a render pass or a shader that is not WGSL leaves, and a compressed texture's texels. An upload by
`write_buffer_with` leaves no mark at all, so it shows only in bytes that take uploads, are read, and were not written.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from gpureport.capture.wgpu_trace.objects import BufferUsage, TextureUsage, kernel_in
from gpureport.recording import records
from gpureport.recording.dispatches import is_compressed
from gpureport.recording.guessed import WORKGROUPS, may_not_end, reached_by
from gpureport.recording.reading import Recording
from gpureport.recording.steps import Dispatched, Setup, Step, Walk
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel

_INDIRECT_BYTES = 12


class _Span(Struct, frozen=True):
    """Of a buffer, or all of a texture."""

    id: int
    start: float = 0
    end: float = math.inf


class _Spans:
    def __init__(self) -> None:
        self._bounds: dict[int, list[float]] = defaultdict(list)  # starts and ends in turn

    def set(self, span: _Span, is_in: bool = True) -> None:
        bounds = self._bounds[span.id]
        first, last = bisect_left(bounds, span.start), bisect_right(bounds, span.end)
        if span.start < span.end:
            bounds[first:last] = [span.start] * (first % 2 != is_in) + [span.end] * (last % 2 != is_in)

    def meets(self, span: _Span) -> bool:
        bounds = self._bounds.get(span.id, [])
        at = bisect_right(bounds, span.start)
        return bool(at % 2) or (at < len(bounds) and bounds[at] < span.end)


class _Flow(Struct, frozen=True):
    """What a step reads and writes, by variable."""

    reads: dict[str, _Span]
    writes: dict[str, _Span]
    kernel: Kernel | None = None
    is_unknown: bool = False  # whatever it reads
    counters: frozenset[str] = frozenset()  # atomics, for which zeros are the natural start


class Blank(Struct, frozen=True):
    buffer: records.Buffer
    site: int | None  # of its first read
    is_guess: bool  # otherwise the trace writes it later, and zeros are most likely its first state


class Guesses:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._of_setup = lru_cache(1024)(self._new_flow)
        self.dispatches: dict[tuple[str, ...], list[int]] = defaultdict(list)  # by the variables that are guessed
        self.blanks: dict[int, Blank] = {}
        self._ever_written, self._written, self._guessed = _Spans(), _Spans(), _Spans()
        for _, flow in self._flows():
            for span in flow.writes.values():
                self._ever_written.set(span)
        for step, flow in self._flows():
            self._follow(step, flow)

    def _has_usage(self, span: _Span, usage: BufferUsage) -> bool:
        record = self._recording.get(records.Object, span.id)
        return isinstance(record, records.Buffer) and bool(record.usage & usage)

    def _is_blank(self, span: _Span) -> bool:
        return span.start < span.end and not self._written.meets(span) and self._has_usage(span, BufferUsage.COPY_DST)

    def _follow(self, step: Step, flow: _Flow) -> None:
        is_readback = all(self._has_usage(each, BufferUsage.MAP_READ) for each in flow.writes.values())
        for name, span in flow.reads.items() if flow.kernel or not is_readback else ():
            if name not in flow.counters and self._is_blank(span):
                if is_guess := not self._ever_written.meets(span):
                    self._guessed.set(span)
                if span.id not in self.blanks or is_guess > self.blanks[span.id].is_guess:
                    site = (step.record if isinstance(step, Dispatched) else step).site  # type: ignore[union-attr]
                    self.blanks[span.id] = Blank(self._recording.get(records.Buffer, span.id), site, is_guess)
        guessed = tuple(name for name, span in flow.reads.items() if self._guessed.meets(span))
        spoilt = flow.writes.keys() if guessed or flow.is_unknown else frozenset()
        if guessed and flow.kernel and isinstance(step, Dispatched):
            self.dispatches[guessed].append(step.number)
            spoilt = _spoilt(flow.kernel, guessed)
        for name, span in flow.writes.items():
            self._written.set(span)
            if name not in spoilt and span.end < math.inf:  # a texture may keep other layers
                self._guessed.set(span, is_in=False)
        for name in flow.writes.keys() & spoilt:
            self._guessed.set(flow.writes[name])

    def _flows(self) -> Iterator[tuple[Step, _Flow]]:
        for step in Walk(self._recording):
            if flow := self._flow(step):
                yield step, flow

    def _flow(self, step: Step) -> _Flow | None:
        match step:
            case Dispatched(record=records.Dispatch(indirect=indirect)):
                flow = self._of_setup(step.setup)
                if not (indirect and indirect.buffer):
                    return flow
                counts = _Span(indirect.buffer, indirect.offset, indirect.offset + _INDIRECT_BYTES)
                return replace(flow, reads=flow.reads | {WORKGROUPS: counts})
            case records.Write():
                size = self._recording.get(records.Bytes, step.data).bytes
                return _Flow({}, {"": _Span(step.buffer, step.offset, step.offset + size)})
            case records.Clear():
                return _Flow({}, {"": _Span(step.buffer, step.offset, step.offset + step.size)})
            case records.Copy(source_offset=start, target_offset=to, size=size):
                return _Flow({"": _Span(step.source, start, start + size)}, {"": _Span(step.target, to, to + size)})
            case records.WriteTexture():
                return _Flow({}, {"": _span_of(step.to)}, is_unknown=self._is_compressed(step.to))
            case records.CopyTexture():
                is_unknown = self._is_compressed(step.target)
                return _Flow({"": _span_of(step.source)}, {"": _span_of(step.target)}, is_unknown=is_unknown)
            case records.Draw():
                return _Flow({}, {str(each): _Span(each) for each in step.writes}, is_unknown=True)
        return None

    def _is_compressed(self, end: records.End) -> bool:
        return end.texture is not None and is_compressed(self._recording.get(records.Texture, end.texture).format)

    def _new_flow(self, setup: Setup) -> _Flow:
        spans = {
            (e.group, e.binding): _Span(e.buffer) if e.view else _Span(e.buffer, e.offset, e.offset + e.size)
            for e in setup.bindings
            if e.kind in ("buffer", "texture")
        }
        if not (kernel := kernel_in(setup.code, setup.entry, setup.constants)):
            return _Flow({}, {str(k): e for k, e in spans.items() if self._is_storage(e)}, is_unknown=True)
        bound = (each for each in kernel.resources if each.space != "immediate" and (each.group, each.binding) in spans)
        uses = [(use, spans[each.group, each.binding]) for each in bound for use in kernel.accesses(each)]
        return _Flow(
            {use.variable.name: span for use, span in uses if use.reads},
            {use.variable.name: span for use, span in uses if use.writes},
            kernel,
            counters=frozenset(use.variable.name for use, _ in uses if use.is_atomic),
        )

    def _is_storage(self, span: _Span) -> bool:
        record = self._recording.get(records.Object, span.id)
        if isinstance(record, records.Texture):
            return bool(record.usage & TextureUsage.STORAGE_BINDING)
        return self._has_usage(span, BufferUsage.STORAGE)


def _span_of(end: records.End) -> _Span:
    return _Span(end.buffer or 0, end.offset) if end.texture is None else _Span(end.texture)


@lru_cache(256)
def _spoilt(kernel: Kernel, guessed: tuple[str, ...]) -> frozenset[str]:
    reached, may_not_run = reached_by(kernel, guessed), may_not_end(kernel, guessed)
    return frozenset(each.name for each in kernel.resources if may_not_run or each in reached)
