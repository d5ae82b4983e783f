"""Shows each step of a replay to the rules, and keeps the ledger."""

import itertools

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.reading import DamageError
from gpureport.recording.steps import Dispatched, Encoded, NeverRan, Step
from gpureport.replay.binding import Bound
from gpureport.replay.host import evidence
from gpureport.replay.host.bits import Bits
from gpureport.replay.host.blanks import Blanks
from gpureport.replay.host.clears import Clears
from gpureport.replay.host.coverage import Coverage
from gpureport.replay.host.footprints import Footprints
from gpureport.replay.host.holes import Holes
from gpureport.replay.host.ledger import Blank, Cleared, Ledger, Made, Origin, Upload, lineage_of
from gpureport.replay.host.lost import Lost
from gpureport.replay.host.padding import Padding
from gpureport.replay.host.recycled import Recycled
from gpureport.replay.host.remainders import Remainders
from gpureport.replay.host.rewrites import Rewrites
from gpureport.replay.host.rule import Rule, Run, Shared
from gpureport.replay.host.shaders import facts_of
from gpureport.replay.host.swaps import Swaps
from gpureport.replay.host.texels import Texels
from gpureport.replay.host.trials import Trials
from gpureport.replay.host.uniforms import Uniforms
from gpureport.replay.replayer import Replayer

_COPY_DST = 8


class HostWatch:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._recording = replayer, replayer.recording
        self._ledger, self.trials = Ledger(self._recording), Trials(replayer)
        shared = Shared(self._recording, self._ledger, self.trials)
        self._footprints = Footprints(shared)
        rules = Rewrites, Padding, Bits, Coverage, Remainders, Texels, Uniforms, Blanks, Swaps, Clears, Lost, Recycled
        self._rules: list[Rule] = [self._footprints, *(each(shared) for each in rules)]
        self._rules.append(Holes(shared, self._footprints))
        self._numbers = itertools.count(1)
        self._running: Run | None = None
        replayer.before_step = self._add

    def _add(self, step: Step) -> None:
        self._settle()
        match step:
            case Encoded():
                for rule in self._rules:
                    rule.encoded(step)
            case Dispatched() | NeverRan():
                self._dispatch(step)
            case records.Write():
                size = self._recording.get(records.Bytes, step.data).bytes
                upload = Upload(site=step.site, number=next(self._numbers), record=step, size=size)
                self._write(Window(str(step.buffer), step.offset, size), upload)
            case records.Clear():
                self._write(Window(str(step.buffer), step.offset, step.size), Cleared(site=step.site))
            case records.Copy():
                source = Window(str(step.source), step.source_offset, step.size)
                target = Window(str(step.target), step.target_offset, step.size)
                for rule in self._rules:
                    rule.writing(target, None)
                    rule.copying(source, target)
                self._ledger.copy(source, target)
            case records.Read():
                window = Window(str(step.buffer), step.offset, step.size)
                for rule in self._rules:
                    rule.read(window, step.site)
                self._use(window, is_by_host=True)
            case records.Draw():
                self._ledger.has_drawn = True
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
        self._running = run = Run(
            step, bound, facts, {name: self._ledger.spans(each) for name, each in windows.items()}
        )
        for rule in self._rules:
            rule.dispatched(run)

    def _settle(self) -> None:
        """The last dispatch has run. So its trials can, and those tell what it wrote."""
        if not (run := self._running):
            return
        self._running = None
        self.trials.run_waiting()
        kernel, sources, number = run.facts.kernel, run.origins(run.facts.read), next(self._numbers)
        for variable in run.facts.written:
            extent, footprint = self._footprints.of(run, variable)
            older = run.origins([variable])[:1] if variable not in run.facts.read else []
            made = Made(
                site=run.step.record.site,
                number=number,
                lineage=lineage_of(number, sources),
                step=run.step,
                kernel=kernel,
                variable=variable,
                binding=run.window(variable.name),
                extent=extent,
                footprint=footprint,
                setting=self._footprints.setting,
                is_second_tenant=any(
                    e.is_used and not isinstance(e, Cleared | Blank) and getattr(e, "kernel", None) is not kernel
                    for e in older
                ),
            )
            self._write(extent, made)
        self._ledger.use(sources, by=kernel)

    def _write(self, window: Window, origin: Origin) -> None:
        for rule in self._rules:
            rule.writing(window, origin)
        self._ledger.put(window, origin)

    def _use(self, window: Window, is_by_host: bool = False) -> None:
        self._ledger.use((each.origin for each in self._ledger.spans(window)), is_by_host=is_by_host)

    def _opaque(self, reads: tuple[int | None, ...], writes: tuple[int | None, ...]) -> None:
        """Work that may use any byte of these. Some of them are textures."""
        for window in filter(None, map(self._whole, reads)):
            for rule in self._rules:
                rule.drawn(window)
            self._use(window)
        for window in filter(None, map(self._whole, writes)):
            self._write(window, Origin(number=next(self._numbers), lineage=-1))

    def _whole(self, id_: int | None) -> Window | None:
        try:
            return Window(str(id_), 0, self._recording.get(records.Buffer, id_).size)
        except DamageError:
            return None

    def finish(self) -> list[evidence.Fault]:
        self._settle()
        summary = self._recording.summary
        is_whole = not (
            summary.is_cut or summary.damage or summary.full_mib or summary.lost or any(summary.troubles.values())
        )
        is_whole &= summary.has_ended or not summary.is_inferred
        faults = evidence.without_symptoms([fault for rule in self._rules for fault in rule.finish(is_whole)])
        return evidence.as_inferred(faults, self._takes_uploads) if summary.is_inferred else faults

    def _takes_uploads(self, fault: evidence.Fault) -> bool:
        """Whether the buffer of its variable may have had one that the recording lacks."""
        assert fault.step
        bound = self._replayer.bound(fault.step)
        window = bound.dispatch.windows.get(fault.variable) if isinstance(bound, Bound) else None
        return not window or bool(self._recording.get(records.Buffer, int(window.buffer)).usage & _COPY_DST)
