"""A uniform that is written and never bound, and a buffer that is read though nothing wrote it."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.steps import Dispatched, Encoded
from gpureport.replay.host.evidence import BlankInput, BlankRead, Fault, NeverBound
from gpureport.replay.host.ledger import Blank, Made, Origin, Span, Upload
from gpureport.replay.host.rule import MOST_KEPT, Rule, Run, trim
from gpureport.replay.host.shaders import facts_of
from gpureport.wgsl.kernel import Kernel

_UNIFORM = 64


class _Uniform(Struct):
    record: records.Buffer
    upload: Upload | None = None  # the latest
    is_written: bool = False
    is_used: bool = False
    # Counted in dispatches:
    written_at: int = 0
    first_at: int = -1
    last: Dispatched | None = None  # that read it as `variable`
    variable: str = ""
    settings: set[Hashable] = set()  # two, at most, of the sets of buffers that it was bound with


class Orphans(Rule):
    _dispatches, _has_drawn = 0, False

    @cached_property
    def _uniforms(self) -> dict[str, _Uniform]:
        return {}

    @cached_property
    def _blanks(self) -> dict[Window, tuple[Fault, Made]]:
        return {}

    @cached_property
    def _results(self) -> dict[int | None, Made]:
        """The latest of each size, from a kernel that has no other."""
        return {}

    def _uniform(self, buffer: str) -> _Uniform | None:
        if not (found := self._uniforms.get(buffer)):
            record = self.recording.get(records.Buffer, int(buffer))
            if not record.usage & _UNIFORM or len(self._uniforms) >= MOST_KEPT:
                return None
            found = self._uniforms[buffer] = _Uniform(record)
        return found

    @cached_property
    def _heard(self) -> set[Kernel]:
        """Those of which some result has been used. An unread one of theirs may be a warm-up's."""
        return set()

    def _hear(self, spans: Iterable[Span]) -> None:
        self._heard.update(each.origin.kernel for each in spans if isinstance(each.origin, Made))

    def _use(self, buffer: str) -> None:
        if found := self._uniform(buffer):
            found.is_used = True

    def encoded(self, step: Encoded) -> None:
        for binding in (each for each in step.setup.bindings if each.kind == "buffer"):
            self._use(str(binding.buffer))

    def dispatched(self, run: Run) -> None:
        self._dispatches = run.step.number + 1
        self._hear(span for each in run.facts.read for span in run.spans[each.name])
        for name in (each.name for each in run.facts.inputs if each.space == "storage" and not run.spans[each.name]):
            made = self._results.get((window := run.window(name)).size)
            if made and not made.is_used and made.kernel is not run.facts.kernel and window not in self._blanks:
                fault = BlankInput(site=run.step.record.site, step=run.step, variable=name, unread=made.variable)
                self._blanks[window] = fault, made
                trim(self._blanks)
        for variable in (each for each in run.facts.inputs if each.space == "uniform" or not run.spans[each.name]):
            if found := self._uniform(run.window(variable.name).buffer):
                found.first_at = run.step.number if found.last is None else found.first_at
                found.last, found.variable = run.step, variable.name
                if len(found.settings) < 2:
                    found.settings.add((run.facts.kernel, *run.bound.dispatch.windows.values()))

    def writing(self, window: Window, origin: Origin | None) -> None:
        if found := self._uniform(window.buffer):
            found.is_written, found.written_at = True, self._dispatches
            found.upload = origin if isinstance(origin, Upload) else None
        if isinstance(origin, Made) and len(facts_of(origin.kernel).written) == 1:
            self._results[window.size] = origin
            trim(self._results)
        if origin:
            self._fill(window)

    def _fill(self, window: Window) -> None:
        """It was only read early, as a first frame's state or a ring's empty place is."""
        for each in [each for each in self._blanks if each.overlaps(window)]:
            del self._blanks[each]

    def copying(self, source: Window, target: Window) -> None:
        self._use(source.buffer)
        self._fill(target)

    def drawn(self, window: Window) -> None:
        self._has_drawn = True
        self._hear(self.ledger.spans(window))
        self._use(window.buffer)

    def read(self, window: Window, site: int | None) -> None:
        self._use(window.buffer)
        self._hear(self.ledger.spans(window))
        if not window.size or self.ledger.written_bytes(window):
            return
        source = next((e.origin.source for e in self.ledger.spans(window) if isinstance(e.origin, Blank)), window)
        if source in self._blanks:
            return
        # Zeros may be what it wants, unless a result lies unread elsewhere.
        unread = [each for each in self.ledger.origins() if isinstance(each, Made) and not each.is_used]
        if made := max(unread, key=lambda each: each.step.number, default=None):
            label = self.recording.get(records.Buffer, int(source.buffer)).label or ""
            fault = BlankRead(site=site, step=made.step, variable=made.variable, label=label, size=window.size)
            self._blanks[source] = fault, made
            trim(self._blanks)

    def _never_bound(self) -> Iterator[NeverBound]:
        """Engines keep uniforms for work that may never come, so a dispatch has to have taken another in its place."""
        bound = [each for each in self._uniforms.values() if each.last]
        for orphan in (each for each in self._uniforms.values() if not each.is_used):
            for other in (each for each in bound if each.record.size == orphan.record.size):
                assert other.last
                if not orphan.upload or other.last.number < orphan.written_at:
                    continue
                is_stale = other.first_at < orphan.written_at and other.written_at < orphan.written_at
                is_shared = len(other.settings) > 1 and other.written_at <= other.first_at
                is_sibling = bool(other.upload and other.upload.site == orphan.upload.site)
                is_alike = is_sibling or (other.record.site, other.record.label) == (
                    orphan.record.site,
                    orphan.record.label,
                )
                is_suspect = (is_stale or (is_shared and is_alike)) and not self._has_drawn
                if (is_suspect or not other.is_written) and self._differs(orphan.upload, other.upload):
                    yield NeverBound(
                        site=orphan.upload.site,
                        step=other.last,
                        variable=other.variable,
                        label=orphan.record.label or "",
                        is_other_blank=not other.is_written,
                    )
                    break

    def _differs(self, upload: Upload, other: Upload | None) -> bool:
        data = self.recording.data(upload.record.data)
        return data != self.recording.data(other.record.data) if other else any(data)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        unread = ((fault, made) for fault, made in self._blanks.values() if not made.is_used)
        blanks = (fault for fault, made in unread if isinstance(fault, BlankRead) or made.kernel not in self._heard)
        return {each.site: each for each in (*self._never_bound(), *blanks)}.values() if is_whole else ()
