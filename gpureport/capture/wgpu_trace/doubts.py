"""What a trace cannot settle, and what else a report has to say that it lacks."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Literal

from msgspec import Struct, field

from gpureport.capture.wgpu_trace.actions import Described
from gpureport.capture.wgpu_trace.log import Log
from gpureport.capture.wgpu_trace.objects import Buffer, BufferUsage, Pipeline
from gpureport.recording import records

_MOST_TOLD, _MOST_RANGES = 50, 16
_WORKGROUP_MEMORY = re.compile(r"\bvar\s*<\s*workgroup\b")


class _Uploads(Struct):
    """To the same bytes, with no submit between them."""

    latest: records.Write
    line: int
    may_be_default: bool  # the first may be what the buffer was made with
    count: int = 1
    do_differ: bool = False
    dispatches: Counter[Pipeline] = field(default_factory=Counter)  # of the next submit, that bind those bytes
    settings: set[Hashable] = set()  # two at most

    @property
    def look_interleaved(self) -> bool:
        """Whether each may have been meant for a dispatch of its own."""
        if self.may_be_default and self.count == 2:
            return self.dispatches.total() == 2 and len(self.settings) == 1
        meant = self.dispatches.total() if self.do_differ else max(self.dispatches.values(), default=0)
        return meant >= self.count - self.may_be_default


class Doubts:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._told: set[Hashable] = set()
        self._uploads: dict[tuple[Buffer, int, int], _Uploads] = {}
        self._rewritten: dict[Buffer, dict[tuple[int, int], _Uploads]] = {}
        self._never_written: dict[Buffer, None] = {}
        self.has_error = False

    def tell(
        self,
        level: Literal["error", "warning", "note"],
        message: str,
        line: int = 0,
        named: Described | None = None,
        like: Hashable = None,
    ) -> None:
        """Of those that are alike, only the first."""
        key = level, like or message
        if like and level == "warning" and len(self._told) >= _MOST_TOLD:
            key, message, line = (level, "more"), "more doubts about buffers, like those before", 0
        if key not in self._told:
            self._told.add(key)
            self.has_error |= level == "error"
            self._log.add(records.Lacking(message, level, site=self._log.site(key, line, named) if line else None))

    def uploaded(self, buffer: Buffer, write: records.Write, size: int, line: int, may_be_default: bool) -> None:
        if not (earlier := self._uploads.get((buffer, write.offset, size))):
            self._uploads[buffer, write.offset, size] = _Uploads(write, line, may_be_default)
            return
        earlier.do_differ |= earlier.latest.data != write.data
        earlier.latest, earlier.line, earlier.count = write, line, earlier.count + 1
        is_reset = buffer.is_storage and self._log.is_zeros(write.data)
        if (earlier.do_differ or is_reset) and len(ranges := self._rewritten.setdefault(buffer, {})) < _MOST_RANGES:
            ranges[write.offset, size] = earlier

    def dispatched(self, pipeline: Pipeline, windows: list[tuple[Buffer, int, int]]) -> None:
        for buffer, offset, size in windows:
            if not (buffer.is_written or buffer.is_storage) and buffer.record.usage & BufferUsage.COPY_DST:
                self._never_written[buffer] = None
            for (start, length), uploads in self._rewritten.get(buffer, {}).items():
                if start < offset + size and offset < start + length:
                    uploads.dispatches[pipeline] += 1
                    if len(uploads.settings) < 2:
                        uploads.settings.add((pipeline, *windows))

    def first_dispatched(self, pipeline: Pipeline) -> None:
        if not pipeline.desc.stage.zero_initialize_workgroup_memory and _WORKGROUP_MEMORY.search(pipeline.code):
            self.tell(
                "note", "reads of workgroup memory that the program told wgpu not to zero; here it starts as zeros"
            )

    def submitted(self) -> None:
        for buffer, ranges in self._rewritten.items():
            for uploads in (each for each in ranges.values() if each.look_interleaved):
                message = (
                    f"whether {_called(buffer)} is rewritten while an encoded dispatch waits, which a trace does not"
                    f" show. It gets {uploads.count:,} uploads before one submit, and they all take effect before the"
                    f" first of the {uploads.dispatches.total():,} dispatches that bind it"
                )
                like = "rewritten", buffer.record.label, buffer.record.size, next(iter(uploads.dispatches))
                self.tell("warning", message, uploads.line, buffer.desc, like=like)
        self._uploads.clear()
        self._rewritten.clear()

    def finish(self) -> None:
        for buffer in (each for each in self._never_written if not each.is_written):
            message = (
                f"what {_called(buffer)} held. The trace has no upload to it, so its dispatches are checked on zeros."
                " If the program uses write_buffer_with, which wgpu does not trace, use write_buffer"
            )
            self.tell("warning", message, buffer.desc.line, like=("blank", buffer.record.label, buffer.record.size))


def _called(buffer: Buffer) -> str:
    label = buffer.record.label
    return f"the buffer '{label[:60]}'" if label else f"a buffer of {buffer.record.size:,} bytes"
