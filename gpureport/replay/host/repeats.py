"""A missing swap or clear, and a result that is wiped before anything reads it."""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property, partial

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.steps import Dispatched
from gpureport.replay.host.evidence import Fault, LostResult, NoClear, NoSwap
from gpureport.replay.host.ledger import Cleared, Made, Origin, Upload, end_of
from gpureport.replay.host.rule import Rule, Run, trim
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

# A benchmark repeats on the same input too. Names such as these tell a step in time from a function.
_OF_STATE = re.compile(
    r"\b(next|new|prev|previous|old|cur|curr|current|ping|pong|state|dt|delta time|time step|timestep|generation)\b"
)
_LEAST_REPEATS = 3


class _Loop(Struct):
    """Dispatches from one buffer to another of the same type and size."""

    step: Dispatched
    source: str
    target: str
    is_step: bool
    times: int = 0
    is_fed: bool = False  # something has written the source since the first
    is_source_shown: bool = False
    is_target_shown: bool = False


class _Sum(Struct):
    """Dispatches that add to the same bytes, with nothing else writing those in between."""

    inputs: tuple[Origin, ...]
    times: int = 1
    is_read_back: bool = False


class Repeats(Rule):
    @cached_property
    def _loops(self) -> dict[tuple[Kernel, Window, Window], _Loop]:
        return {}

    @cached_property
    def _by_buffer(self) -> dict[str, dict[tuple[Kernel, Window, Window], None]]:
        return {}

    @cached_property
    def _sums(self) -> dict[tuple[Kernel, str], _Sum]:
        return {}

    @cached_property
    def _heard(self) -> set[Kernel]:
        """Those of which some result has been used."""
        return set()

    @cached_property
    def _wiped(self) -> dict[Origin, Made]:
        return {}

    @cached_property
    def _lost(self) -> dict[Kernel, LostResult]:
        return {}

    def dispatched(self, run: Run) -> None:
        facts = run.facts
        for variable in facts.read:
            for origin in (each.origin for each in run.spans[variable.name]):
                if not (isinstance(origin, Made) and origin.kernel is facts.kernel):
                    self._use(origin, is_by_host=False)
        for target in (each for each in facts.written if each not in facts.read):
            for source in (each for each in facts.inputs if each.space == "storage" and each.type == target.type):
                self._loop(run, source, target)
        for variable in facts.adders:
            self._add(run, variable)

    def _loop(self, run: Run, source: Variable, target: Variable) -> None:
        one, other = run.window(source.name), run.window(target.name)
        if one.size != other.size:
            return
        if not (loop := self._loops.get(key := (run.facts.kernel, one, other))):
            fields = (f for each in run.facts.inputs if each.space == "uniform" for f in run.facts.fields(each))
            names = [source.name, target.name, *(each.region.path for each in fields if each.uses)]
            words = re.sub("(?<=[a-z])(?=[A-Z0-9])|_", " ", " ".join(names)).lower()
            starts = [[each.origin for each in run.spans[name]] for name in (source.name, target.name)]
            data = [[each.record.data for each in own if isinstance(each, Upload)] for own in starts]
            is_only = sum(each.space == "storage" and each.type == target.type for each in run.facts.inputs) == 1
            is_step = is_only and (bool(_OF_STATE.search(words)) or bool(data[0] and data[0] == data[1]))
            loop = self._loops[key] = _Loop(run.step, source.name, target.name, is_step)
            loop.is_fed = any(isinstance(each, Made) and each.kernel is key[0] for each in starts[0])
            trim(self._loops)
            for window in (one, other):
                self._by_buffer.setdefault(window.buffer, {})[key] = None
                trim(self._by_buffer[window.buffer])
                trim(self._by_buffer)
        loop.times += 1

    def _loops_on(self, window: Window) -> Iterable[tuple[_Loop, bool]]:
        """Each with whether that is its source."""
        for key in self._by_buffer.get(window.buffer, ()):
            if loop := self._loops.get(key):
                yield loop, key[1].overlaps(window)

    def _add(self, run: Run, variable: Variable) -> None:
        kernel, spans = run.facts.kernel, run.spans[variable.name]
        inputs = tuple(span.origin for each in run.facts.inputs for span in run.spans[each.name])
        last, key = spans[0].origin if len(spans) == 1 else None, (kernel, variable.name)
        if not (isinstance(last, Made) and last.kernel is kernel and (total := self._sums.get(key))):
            self._sums[key] = _Sum(inputs)
            return
        has_data = any(each.space == "storage" for each in run.facts.inputs) and len(run.facts.written) == len(
            run.facts.adders
        )
        is_same = inputs == total.inputs and last.step.record.groups == run.step.record.groups
        is_same &= last.step.setup.bindings == run.step.setup.bindings and not kernel.textures
        if total.is_read_back and has_data and is_same and last.step.record.immediates == run.step.record.immediates:
            self.found.setdefault(key, NoClear(site=run.step.record.site, step=run.step, variable=variable.name))
        total.inputs, total.times, total.is_read_back = inputs, total.times + 1, False
        # A counter that hands out places runs past their end sooner or later.
        is_counter = any(call not in kernel.discarded for call in kernel.calls("atomicAdd"))
        is_due = total.times <= 4 or total.times.bit_count() == 1
        if is_counter and is_due and last.step.frame != run.step.frame and kernel in self._heard:
            self.trials.ask(self, key, 16, run.step, partial(self._try_cleared, key, variable.name))

    def _try_cleared(self, key: Hashable, name: str, trial: Trial) -> None:
        if key in self.found and self.found[key].strays:
            return
        if strays := trial.strays_mended_by({name: np.zeros_like(trial.contents[name])}):
            self.found[key] = NoClear(site=trial.step.record.site, step=trial.step, variable=name, strays=strays)

    def writing(self, window: Window, origin: Origin | None) -> None:
        for loop, is_source in self._loops_on(window):
            loop.is_fed |= is_source
        if isinstance(origin, Upload | Cleared):
            for span in self.ledger.spans(window):
                made = span.origin
                if isinstance(made, Made) and not made.is_used and self._is_all_of(made, window):
                    self._wiped[origin] = made
                    trim(self._wiped)

    def _is_all_of(self, made: Made, window: Window) -> bool:
        beside = Window(window.buffer, max(window.offset - 1, 0), (window.size or 0) + 2)
        spans = (each for each in self.ledger.spans(beside) if each.origin is made)
        return all(window.offset <= each.start and each.end <= end_of(window) for each in spans)

    def _use(self, origin: Origin, is_by_host: bool) -> None:
        if isinstance(origin, Made):
            self._heard.add(origin.kernel)
            if is_by_host and (total := self._sums.get((origin.kernel, origin.variable))):
                total.is_read_back = True
        elif (made := self._wiped.get(origin)) and not made.is_used and (is_by_host or isinstance(origin, Cleared)):
            self._lost.setdefault(made.kernel, LostResult(site=origin.site, step=made.step, variable=made.variable))

    def _show(self, window: Window, is_by_host: bool) -> None:
        for span in self.ledger.spans(window):
            self._use(span.origin, is_by_host)
        self.copying(window, window)

    def copying(self, source: Window, target: Window) -> None:
        for loop, is_source in self._loops_on(source):
            loop.is_source_shown |= is_source and loop.times > 1
            loop.is_target_shown |= not is_source

    def drawn(self, window: Window) -> None:
        self._show(window, is_by_host=False)

    def read(self, window: Window, site: int | None) -> None:
        self._show(window, is_by_host=True)

    def _has_way_back(self, loop: _Loop, source: Window, target: Window) -> bool:
        """Whether the program made a bind group with the two the other way round."""
        slots = {str(each.buffer): each.binding for each in loop.step.setup.bindings if each.kind == "buffer"}
        wanted = {(slots[source.buffer], target.buffer), (slots[target.buffer], source.buffer)}
        groups = (each for _, each in self.recording.in_order() if isinstance(each, records.BindGroup))
        return any(wanted <= {(entry.binding, str(entry.buffer)) for entry in each.entries} for each in groups)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        if not is_whole:
            return self.found.values()
        swaps: dict[Kernel, NoSwap] = {}
        fed = {kernel for (kernel, _, _), loop in self._loops.items() if loop.is_fed}
        idle = [(key, loop) for key, loop in self._loops.items() if loop.times >= _LEAST_REPEATS and key[0] not in fed]
        for number, ((kernel, source, target), loop) in enumerate(idle):
            is_misread = loop.is_source_shown and not loop.is_target_shown and kernel not in self._heard
            if loop.is_step or is_misread or (number < 8 and self._has_way_back(loop, source, target)):
                site = loop.step.record.site
                swaps[kernel] = NoSwap(
                    site=site, step=loop.step, variable=loop.source, output=loop.target, times=loop.times
                )
        lost = (each for kernel, each in self._lost.items() if kernel not in self._heard)
        return [*self.found.values(), *swaps.values(), *lost]
