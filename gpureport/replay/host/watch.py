"""Shows each step of a replay to the rules, and keeps the ledger."""

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.reading import DamageError
from gpureport.recording.steps import Dispatched, Encoded, NeverRan, Step
from gpureport.replay.binding import Bound
from gpureport.replay.host.bits import Bits
from gpureport.replay.host.coverage import Coverage
from gpureport.replay.host.evidence import Fault, InPadding, Rewritten, WrongBits
from gpureport.replay.host.ledger import Cleared, Ledger, Made, Origin, Upload
from gpureport.replay.host.orphans import Orphans
from gpureport.replay.host.padding import Padding
from gpureport.replay.host.repeats import Repeats
from gpureport.replay.host.rewrites import Rewrites
from gpureport.replay.host.rule import Run
from gpureport.replay.host.shaders import facts_of
from gpureport.replay.host.texels import Texels
from gpureport.replay.host.trials import Trials
from gpureport.replay.replayer import Replayer


class HostWatch:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._recording = replayer, replayer.recording
        self._ledger, self.trials = Ledger(self._recording), Trials(replayer)
        rules = Rewrites, Padding, Bits, Coverage, Texels, Orphans, Repeats
        self._rules = [each(self._recording, self._ledger, self.trials) for each in rules]
        replayer.before_step = self._add

    def _add(self, step: Step) -> None:
        self.trials.run_waiting()
        match step:
            case Encoded():
                for rule in self._rules:
                    rule.encoded(step)
            case Dispatched() | NeverRan():
                self._dispatch(step)
            case records.Write():
                size = self._recording.get(records.Bytes, step.data).bytes
                self._write(Window(str(step.buffer), step.offset, size), Upload(site=step.site, record=step, size=size))
            case records.Clear():
                self._write(Window(str(step.buffer), step.offset, step.size), Cleared(site=step.site))
            case records.Copy():
                source = Window(str(step.source), step.source_offset, step.size)
                target = Window(str(step.target), step.target_offset, step.size)
                for rule in self._rules:
                    rule.copying(source, target)
                    rule.writing(target, None)
                self._ledger.copy(source, target)
            case records.Read():
                window = Window(str(step.buffer), step.offset, step.size)
                for rule in self._rules:
                    rule.read(window, step.site)
                self._use(window)
            case records.Draw():
                self._opaque(step.reads, step.writes)
            case records.CopyTexture():
                self._opaque((step.source.buffer,), (step.target.buffer,))
            case records.Destroy():
                self._ledger.drop(str(step.id))

    def _dispatch(self, step: Dispatched | NeverRan) -> None:
        if isinstance(step, NeverRan) or not isinstance(bound := self._replayer.bound(step), Bound):
            buffers = tuple(each.buffer for each in step.setup.bindings if each.kind == "buffer")
            self._opaque(buffers, buffers)
            return
        facts, windows = facts_of(bound.kernel), bound.dispatch.windows
        if (indirect := step.record.indirect) and indirect.buffer is not None:
            self._opaque((indirect.buffer,), ())
        run = Run(step, bound, facts, {name: self._ledger.spans(window) for name, window in windows.items()})
        for rule in self._rules:
            rule.dispatched(run)
        for variable in facts.read:
            for span in run.spans[variable.name]:
                span.origin.is_used = True
        for name in (each.name for each in facts.written):
            self._write(windows[name], Made(site=step.record.site, step=step, kernel=bound.kernel, variable=name))

    def _write(self, window: Window, origin: Origin) -> None:
        for rule in self._rules:
            rule.writing(window, origin)
        self._ledger.put(window, origin)

    def _use(self, window: Window) -> None:
        for span in self._ledger.spans(window):
            span.origin.is_used = True

    def _opaque(self, reads: tuple[int | None, ...], writes: tuple[int | None, ...]) -> None:
        """Work that may use any byte of these. Some of them are textures."""
        for window in filter(None, map(self._whole, reads)):
            for rule in self._rules:
                rule.drawn(window)
            self._use(window)
        for window in filter(None, map(self._whole, writes)):
            self._write(window, Origin())

    def _whole(self, id_: int | None) -> Window | None:
        try:
            return Window(str(id_), 0, self._recording.get(records.Buffer, id_).size)
        except DamageError:
            return None

    def finish(self) -> list[Fault]:
        self.trials.run_waiting()
        summary = self._recording.summary
        is_whole = not (
            summary.is_cut or summary.damage or summary.full_mib or summary.lost or any(summary.troubles.values())
        )
        faults = [fault for rule in self._rules for fault in rule.finish(is_whole)]
        # Fields that are out of place hold odd values too, and a dispatch on wrong data shows more that is wrong.
        shifted = {each.site for each in faults if isinstance(each, InPadding)}
        faults = [each for each in faults if not (isinstance(each, WrongBits) and each.site in shifted)]
        causes = [each for each in faults if isinstance(each, Rewritten | InPadding | WrongBits)]
        misled = {each.step.setup.identity for each in causes if each.step}
        return [*causes, *(e for e in faults if e not in causes and not (e.step and e.step.setup.identity in misled))]
