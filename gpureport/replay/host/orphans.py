"""A uniform that is written and never bound, and a buffer that is read though nothing wrote it."""

from collections.abc import Hashable, Iterable, Iterator

from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.steps import Dispatched, Encoded
from gpureport.replay.host.evidence import BlankInput, BlankRead, Fault, NeverBound, ShortCopy, TooEarly
from gpureport.replay.host.ledger import Blank, Made, Origin, Upload
from gpureport.replay.host.rule import MOST_KEPT, Rule, Run, Shared, trim
from gpureport.replay.host.shaders import elements, facts_of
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
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._dispatches = 0
        self._has_drawn = False
        self._uniforms: dict[str, _Uniform] = {}
        self._blanks: dict[Window, tuple[Fault, Made]] = {}
        # The latest of each size, from a kernel that has no other.
        self._results: dict[int | None, Made] = {}
        self._misordered: dict[tuple[Kernel, Kernel], TooEarly] = {}
        self._early: dict[Window, tuple[Run, str]] = {}  # the first pass to read each while it was new

    def _uniform(self, buffer: str) -> _Uniform | None:
        if not (found := self._uniforms.get(buffer)):
            record = self.recording.get(records.Buffer, int(buffer))
            if not record.usage & _UNIFORM or len(self._uniforms) >= MOST_KEPT:
                return None
            found = self._uniforms[buffer] = _Uniform(record)
        return found

    def _use(self, buffer: str) -> None:
        if found := self._uniform(buffer):
            found.is_used = True

    def encoded(self, step: Encoded) -> None:
        for binding in (each for each in step.setup.bindings if each.kind == "buffer"):
            self._use(str(binding.buffer))

    def dispatched(self, run: Run) -> None:
        self._dispatches = run.step.number + 1
        for name in (each.name for each in run.facts.data if not run.spans[each.name]):
            made = self._results.get((window := run.window(name)).size)
            self._early.setdefault(window, (run, name))
            trim(self._early)
            if made and not made.is_used and made.kernel is not run.facts.kernel and window not in self._blanks:
                fault = BlankInput(site=run.step.record.site, step=run.step, variable=name, unread=made.variable.name)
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
            self._results[origin.binding.size] = origin
            trim(self._results)
        if origin:
            self._fill(window)
        if isinstance(origin, Made) and (early := self._early.pop(origin.binding, None)):
            self._note_order(*early, origin)

    def _note_order(self, reader: Run, name: str, made: Made) -> None:
        """A pass that goes by the reader's result makes the state for a next frame."""
        results = (span.origin for each in reader.facts.written for span in self.ledger.spans(reader.window(each.name)))
        if made.kernel is not reader.facts.kernel and not any(map(made.may_stem_from, results)):
            fault = TooEarly(site=reader.step.record.site, step=reader.step, variable=name, unread=made.variable.name)
            self._misordered.setdefault((reader.facts.kernel, made.kernel), fault)

    def _fill(self, window: Window) -> None:
        """It was only read early, as a first frame's state or a ring's empty place is."""
        for each in [each for each in self._blanks if each.overlaps(window)]:
            del self._blanks[each]

    def copying(self, source: Window, target: Window) -> None:
        self._use(source.buffer)
        self._fill(target)

    def drawn(self, window: Window) -> None:
        self._has_drawn = True
        self._use(window.buffer)

    def read(self, window: Window, site: int | None) -> None:
        self._use(window.buffer)
        if len(spans := self.ledger.spans(window)) == 1 and isinstance(made := spans[0].origin, Made):
            array = elements(made.variable.type, made.extent.size or 0)
            if array and made.extent.size == window.size and spans[0].end - spans[0].start == array[2]:
                self.found[site] = ShortCopy(
                    site=site, step=made.step, variable=made.variable.name, size=window.size or 0
                )
        if not window.size or self.ledger.written_bytes(window):
            return
        source = next((e.origin.source for e in self.ledger.spans(window) if isinstance(e.origin, Blank)), window)
        if source in self._blanks:
            return
        # Zeros may be what it wants, unless a result lies unread elsewhere.
        unread = [each for each in self.ledger.origins() if isinstance(each, Made) and not each.is_used]
        if last := max(unread, key=lambda each: each.step.number, default=None):
            label = self.recording.get(records.Buffer, int(source.buffer)).label or ""
            fault = BlankRead(site=site, step=last.step, variable=last.variable.name, label=label, size=window.size)
            self._blanks[source] = fault, last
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
        if not is_whole:
            return ()
        heard, unread = self.ledger.heard, ((fault, made) for fault, made in self._blanks.values() if not made.is_used)
        blanks = (each for each, made in unread if isinstance(each, BlankRead) or made.kernel not in heard)
        early = (each for (reader, writer), each in self._misordered.items() if reader in heard and writer not in heard)
        return {each.site: each for each in (*self._never_bound(), *blanks, *early, *self.found.values())}.values()
