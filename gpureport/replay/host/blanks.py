"""The wrong buffer, or the right one too early: the program or a pass reads it, while a result lies unread."""

from collections.abc import Hashable, Iterable

from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.steps import Dispatched, Encoded
from gpureport.replay.host.evidence import BlankInput, BlankRead, Fault, OneBehind, ShortCopy, TooEarly, Unsubmitted
from gpureport.replay.host.ledger import Blank, Made, Origin, Span
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.shaders import elements, facts_of
from gpureport.wgsl.kernel import Kernel


class _Steps(Struct):
    """A kernel that goes from its own last result to the next."""

    before: Made
    last: Made
    reads: int = 0  # of its results, by the program
    fault: OneBehind | None = None


class Blanks(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._blanks: dict[Window, tuple[Fault, Made]] = {}
        self._results: dict[int | None, Made] = {}  # the latest of each size, from a kernel that has no other
        self._early: dict[Window, tuple[Run, str]] = {}  # the first pass to read each while it was new
        self._misordered: dict[tuple[Kernel, Kernel], TooEarly] = {}
        # By the identities of kernels:
        self._encoded: dict[Hashable, Encoded | Kernel] = {}  # the kernel itself, once it has run
        self._unsubmitted: dict[Hashable, Unsubmitted] = {}
        self._steps: dict[Kernel, _Steps] = {}
        self._inputs: list[Origin] = []  # of the latest dispatch

    def encoded(self, step: Encoded) -> None:
        self._encoded.setdefault(step.setup.identity, step)

    def dispatched(self, run: Run) -> None:
        self._encoded[run.step.setup.identity], self._inputs = run.facts.kernel, run.origins(run.facts.data)
        for name in (each.name for each in run.facts.data if not run.spans[each.name]):
            made = self._results.get((window := run.window(name)).size)
            self._early.setdefault(window, (run, name))
            trim(self._early)
            if made and not made.is_used and made.kernel is not run.facts.kernel and window not in self._blanks:
                fault = BlankInput(site=run.step.record.site, step=run.step, variable=name, unread=made.variable.name)
                self._blanks[window] = fault, made
                trim(self._blanks)

    def writing(self, window: Window, origin: Origin | None) -> None:
        if origin:
            self._fill(window)
        if not isinstance(origin, Made):
            return
        if len(facts_of(origin.kernel).written) == 1:
            self._results[origin.binding.size] = origin
            trim(self._results)
        if early := self._early.pop(origin.binding, None):
            self._note_order(*early, origin)
        for each in self._inputs:
            if isinstance(each, Made) and each.variable is origin.variable:
                reads = steps.reads if (steps := self._steps.get(origin.kernel)) else int(each.is_read_back)
                self._steps[origin.kernel] = _Steps(each, origin, reads)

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
        self._fill(target)

    def read(self, window: Window, site: int | None) -> None:
        spans = self.ledger.spans(window)
        if written := [each for each in spans if not isinstance(each.origin, Blank)]:
            self._read_result(window, written, site)
        elif window.size:
            self._read_blank(spans[0].origin.source if spans and isinstance(spans[0].origin, Blank) else window, site)

    def _read_result(self, window: Window, spans: list[Span], site: int | None) -> None:
        if not isinstance(made := spans[0].origin, Made):
            return
        array, name = elements(made.variable.type, made.extent.size or 0), made.variable.name
        if array and len(spans) == 1 and made.extent.size == window.size and spans[0].end - spans[0].start == array[2]:
            self.found[site] = ShortCopy(site=site, step=made.step, variable=name, size=window.size or 0)
        if steps := self._steps.get(made.kernel):
            # A program that reads again and again may well look at one state while the next is made.
            steps.reads += 1
            is_behind = made is steps.before and steps.reads == 1
            steps.fault = OneBehind(site=site, step=steps.last.step, variable=name) if is_behind else None

    def _read_blank(self, source: Window, site: int | None) -> None:
        """Zeros may be what it wants, unless a result lies unread elsewhere or is still to come."""
        for identity, step in self._encoded.items():
            if isinstance(step, Encoded):
                waiting = Dispatched(step.record, step.setup, number=0, frame=0)
                self._unsubmitted.setdefault(identity, Unsubmitted(site=site, step=waiting))
        if source in self._blanks:
            return
        unread = [each for each in self.ledger.origins() if isinstance(each, Made) and not each.is_used]
        if made := max(unread, key=lambda each: each.step.number, default=None):
            label = self.recording.get(records.Buffer, int(source.buffer)).label or ""
            fault = BlankRead(
                site=site, step=made.step, variable=made.variable.name, label=label, size=source.size or 0
            )
            self._blanks[source] = fault, made
            trim(self._blanks)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        heard, unread = self.ledger.heard, ((fault, made) for fault, made in self._blanks.values() if not made.is_used)
        faults: list[Fault] = [
            *(each for each, made in unread if isinstance(each, BlankRead) or made.kernel not in heard),
            *(each for (reader, writer), each in self._misordered.items() if reader in heard and writer not in heard),
            *(each for identity, each in self._unsubmitted.items() if not self._is_heard(identity)),
            *(each.fault for each in self._steps.values() if each.fault and not each.last.is_used),
            *self.found.values(),
        ]
        return {each.site: each for each in faults if is_whole}.values()

    def _is_heard(self, identity: Hashable) -> bool:
        """One that writes no buffer leaves its result in a texture, which is not followed."""
        kernel = self._encoded[identity]
        return isinstance(kernel, Kernel) and (kernel in self.ledger.heard or not facts_of(kernel).written)
