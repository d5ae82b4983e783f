"""A uniform that is written and never bound: a whole buffer, the later slots of one, or an upload after its use."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.steps import Dispatched, Encoded
from gpureport.replay.host.evidence import Fault, LateUpload, NeverBound, OneSlot
from gpureport.replay.host.ledger import Origin, Upload
from gpureport.replay.host.rule import MOST_KEPT, Rule, Run, Shared

_UNIFORM = 64  # a usage
_SLOT_BYTES, _MOST_SLOTS = 256, 256


class _Uniform(Struct):
    record: records.Buffer
    upload: Upload | None = None  # the latest
    is_used: bool = False
    is_used_otherwise: bool = False  # than by a dispatch
    # Counted in dispatches:
    first_written_at: int | None = None
    written_at: int = 0
    first_at: int = -1
    times: int = 0
    last: Dispatched | None = None  # that read it as `variable`
    variable: str = ""
    # Two at most of each:
    settings: set[Hashable] = set()  # the sets of buffers that it was bound with
    ranges: set[tuple[int, int]] = set()  # of its own that were bound


class Uniforms(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._dispatches = 0
        self._uniforms: dict[str, _Uniform] = {}

    def _uniform(self, buffer: str) -> _Uniform | None:
        if not (found := self._uniforms.get(buffer)):
            record = self.recording.get(records.Buffer, int(buffer))
            if not record.usage & _UNIFORM or len(self._uniforms) >= MOST_KEPT:
                return None
            found = self._uniforms[buffer] = _Uniform(record)
        return found

    def encoded(self, step: Encoded) -> None:
        for binding in (each for each in step.setup.bindings if each.kind == "buffer"):
            if found := self._uniform(str(binding.buffer)):
                found.is_used = True
                if len(found.ranges) < 2:
                    found.ranges.add((binding.offset, binding.size))

    def dispatched(self, run: Run) -> None:
        self._dispatches = run.step.number + 1
        for variable in (each for each in run.facts.inputs if each.space == "uniform" or not run.spans[each.name]):
            if found := self._uniform(run.window(variable.name).buffer):
                found.first_at = run.step.number if found.last is None else found.first_at
                found.last, found.variable, found.times = run.step, variable.name, found.times + 1
                found.is_used_otherwise |= variable.space != "uniform"
                if len(found.settings) < 2:
                    found.settings.add((run.facts.kernel, *run.bound.dispatch.windows.values()))

    def writing(self, window: Window, origin: Origin | None) -> None:
        if found := self._uniform(window.buffer):
            found.first_written_at = self._dispatches if found.first_written_at is None else found.first_written_at
            found.written_at, found.upload = self._dispatches, origin if isinstance(origin, Upload) else None

    def copying(self, source: Window, target: Window) -> None:
        self.read(source, None)

    def drawn(self, window: Window) -> None:
        self.read(window, None)

    def read(self, window: Window, site: int | None) -> None:
        if found := self._uniform(window.buffer):
            found.is_used = found.is_used_otherwise = True

    @cached_property
    def _grouped(self) -> set[int]:
        """The uniforms that are in any bind group."""
        groups = (each for _, each in self.recording.in_order() if isinstance(each, records.BindGroup))
        return {e.buffer for each in groups for e in each.entries if e.buffer and str(e.buffer) in self._uniforms}

    def _never_bound(self, orphan: _Uniform, upload: Upload) -> Iterator[NeverBound]:
        """Engines keep uniforms for work that may never come, so a dispatch has to have taken another in its place."""
        for other in (each for each in self._uniforms.values() if each.record.size == orphan.record.size):
            if not other.last or other.last.number < (orphan.first_written_at or 0):
                continue
            is_blank = other.first_written_at is None
            is_stale = other.first_at < orphan.written_at and other.written_at < orphan.written_at
            is_alike = (other.record.site, other.record.label) == (orphan.record.site, orphan.record.label) or bool(
                other.upload and other.upload.site == upload.site
            )
            is_shared = other.times > 1 and other.written_at <= other.first_at
            is_shared = is_shared and ((is_alike and len(other.settings) > 1) or orphan.record.id not in self._grouped)
            if (is_blank or ((is_stale or is_shared) and not self.ledger.has_drawn)) and self._differs(
                upload, other.upload
            ):
                yield NeverBound(
                    site=upload.site,
                    step=other.last,
                    variable=other.variable,
                    label=orphan.record.label or "",
                    is_other_blank=is_blank,
                )
                return

    def _differs(self, upload: Upload, other: Upload | None) -> bool:
        data = self.recording.data(upload.record.data)
        return data != self.recording.data(other.record.data) if other else any(data)

    def _slots(self, uniform: _Uniform) -> int:
        """How many the program filled, each with other bytes, where it binds only the first."""
        ((offset, size), *others), count = uniform.ranges, min(-(-uniform.record.size // _SLOT_BYTES), _MOST_SLOTS)
        if others or offset or size > _SLOT_BYTES or count < 2:
            return 0
        whole = Window(str(uniform.record.id), 0, count * _SLOT_BYTES)
        slots = self.ledger.uploaded(whole, self.ledger.spans(whole)).reshape(count, -1)
        filled = slots[: int(np.flatnonzero(slots.any(axis=1)).max(initial=0)) + 1]
        return len(filled) if len(np.unique(filled, axis=0)) == len(filled) and not filled[:, size:].any() else 0

    def _faults_of(self, uniform: _Uniform, upload: Upload) -> Iterator[Fault]:
        if not uniform.is_used:
            yield from self._never_bound(uniform, upload)
        elif (last := uniform.last) and not uniform.is_used_otherwise:
            if last.number < (uniform.first_written_at or 0) and self._differs(upload, None):
                yield LateUpload(site=upload.site, step=last, variable=uniform.variable)
            elif (slots := self._slots(uniform)) > 1 and not uniform.times % slots and not self.ledger.has_drawn:
                yield OneSlot(site=last.record.site, step=last, variable=uniform.variable, slots=slots)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        uploaded = ((each, each.upload) for each in self._uniforms.values() if is_whole and each.upload)
        return {fault.site: fault for each in uploaded for fault in self._faults_of(*each)}.values()
