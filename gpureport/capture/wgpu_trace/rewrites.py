"""Uploads to the same bytes that may each have been meant for a dispatch of their own, in one submit.

A trace has its commands only at their submit. Where it leaves no doubt that each upload had its dispatch encoded before
the next, the recording gets that order, and the rule for host code judges it. Any other such run of uploads is a doubt.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from gpureport.capture.wgpu_trace.doubts import Doubts, called
from gpureport.capture.wgpu_trace.log import Log
from gpureport.capture.wgpu_trace.objects import Buffer, Pipeline, kernel_in
from gpureport.recording import records

_MOST_RANGES, _MOST_COMPARED = 16, 16  # of one buffer, and of the uploads to one range


class Window(Struct, frozen=True):
    buffer: Buffer
    offset: int
    size: int

    def overlaps(self, other: "Window") -> bool:
        is_near = self.offset < other.offset + other.size and other.offset < self.offset + self.size
        return is_near and self.buffer is other.buffer


class Upload(Struct, frozen=True):
    record: records.Write
    place: int  # in the log
    line: int
    may_be_default: bool  # it may be what the buffer was made with


class Use(Struct, frozen=True):
    """A dispatch."""

    position: int  # among the commands of its submit
    pipeline: Pipeline
    windows: dict[Window, int]  # each with the line at which its bind group was made


class Rewrites:
    def __init__(self, log: Log, doubts: Doubts) -> None:
        self._log, self._doubts = log, doubts
        self._uploads: dict[Buffer, dict[Window, list[Upload]]] = defaultdict(dict)  # since the last submit
        self._shared: set[tuple[Buffer, Pipeline]] = set()  # its dispatches have been content with one upload

    def uploaded(self, window: Window, upload: Upload) -> None:
        self._uploads[window.buffer].setdefault(window, []).append(upload)

    def in_order(self, commands: list[records.Command], uses: list[Use]) -> Iterator[records.Record]:
        """Those of one submit, with the uploads that belong between them."""
        by_buffer, between = defaultdict(list), defaultdict(list)
        for use in uses:
            for buffer in dict.fromkeys(each.buffer for each in use.windows if each.buffer in self._uploads):
                by_buffer[buffer].append(use)
        for buffer, own in by_buffer.items():
            for position, upload in self._placed(buffer, own):
                self._log.revoke(upload.place)
                between[position].append(upload.record)
        self._uploads.clear()
        for position, command in enumerate(commands):
            yield from between.get(position, ())
            yield command

    def _placed(self, buffer: Buffer, uses: list[Use]) -> Iterator[tuple[int, Upload]]:
        ranges = self._uploads[buffer]
        rewritten = [window for window, uploads in ranges.items() if self._is_rewritten(buffer, uploads)]
        if not rewritten:
            counts = Counter(each.pipeline for each in uses)
            self._shared |= {(buffer, pipeline) for pipeline, count in counts.items() if count > 1}
        for window in rewritten[:_MOST_RANGES]:
            uploads, own = ranges[window], [use for use in uses if any(map(window.overlaps, use.windows))]
            if sum(map(window.overlaps, ranges)) == 1 and (pairs := self._paired(window, uploads, own)):
                yield from ((use.position, upload) for upload, use in pairs[1:])
            elif _look_interleaved(uploads, own):
                message = (
                    f"whether {called(buffer.record)} is rewritten while an encoded dispatch waits, which a trace does"
                    f" not show. It gets {len(uploads):,} uploads before one submit, and they all take effect before"
                    f" the first of the {len(own):,} dispatches that bind it"
                )
                like = "rewritten", buffer.record.label, buffer.record.size, own[0].pipeline
                self._doubts.tell("warning", message, uploads[-1].line, buffer.desc, like=like)

    def _is_rewritten(self, buffer: Buffer, uploads: list[Upload]) -> bool:
        is_reset = buffer.is_storage and self._log.is_zeros(uploads[-1].record.data)
        return len(uploads) > 1 and (is_reset or _do_differ(uploads))

    def _paired(self, window: Window, uploads: list[Upload], uses: list[Use]) -> list[tuple[Upload, Use]]:
        by_pipeline = defaultdict(list)
        for use in uses:
            by_pipeline[use.pipeline].append(use)
        for own in (*by_pipeline.values(), uses):
            if len(own) > 1 and len(uploads) - len(own) in (0, uploads[0].may_be_default):
                meant = uploads[-len(own) :]
                if _alternate(window, meant, own) or (own is not uses and self._is_loop(window.buffer, meant, own)):
                    return list(zip(meant, own, strict=True))
        return []

    def _is_loop(self, buffer: Buffer, uploads: list[Upload], uses: list[Use]) -> bool:
        """Over one pipeline. A right program may upload a default and then the real value, or set field after field."""
        if (buffer, uses[0].pipeline) in self._shared:
            return False
        if not _do_differ(uploads):
            return len(uploads) > 1 + uploads[0].may_be_default
        if len(uploads) == 2:
            return uses[0].windows.keys() == uses[1].windows.keys() and _repeats_itself(uses[0].pipeline)
        return self._change_a_word_twice(uploads)

    def _change_a_word_twice(self, uploads: list[Upload]) -> bool:
        pairs = pairwise(self._log.head(each.record.data) for each in uploads[:_MOST_COMPARED])
        changes = Counter(at for a, b in pairs for at in range(0, len(a), 4) if a[at : at + 4] != b[at : at + 4])
        return max(changes.values(), default=0) > 1


def _alternate(window: Window, uploads: list[Upload], uses: list[Use]) -> bool:
    """Whether each one's bind group was made after its upload, and before the next."""
    made = [max(line for each, line in use.windows.items() if each.overlaps(window)) for use in uses]
    lines = [line for upload, own in zip(uploads, made, strict=True) for line in (upload.line, own)]
    return all(one < other for one, other in pairwise(lines))


def _do_differ(uploads: list[Upload]) -> bool:
    return len({each.record.data for each in uploads}) > 1


def _repeats_itself(pipeline: Pipeline) -> bool:
    """Whether a second dispatch on the same data can only store what the first did."""
    stage = pipeline.desc.stage
    if not (kernel := kernel_in(pipeline.code, stage.entry_point, tuple(sorted(stage.constants.items())))):
        return False
    uses = map(kernel.accesses, kernel.resources)
    return not any(any(each.reads for each in own) and any(each.writes for each in own) for own in uses)


def _look_interleaved(uploads: list[Upload], uses: list[Use]) -> bool:
    has_default = uploads[0].may_be_default
    if has_default and len(uploads) == 2:
        return len(uses) == 2 and (_do_differ(uploads) or uses[0].pipeline is uses[1].pipeline)
    meant = len(uses) if _do_differ(uploads) else max(Counter(each.pipeline for each in uses).values(), default=0)
    return meant >= len(uploads) - has_default
