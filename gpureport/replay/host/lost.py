"""A result that is overwritten before anything reads it, from a kernel of which no result is ever read."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from gpureport.engines.interface import Window
from gpureport.replay.host.evidence import Fault, LostResult
from gpureport.replay.host.ledger import Cleared, Made, Origin, Upload, end_of
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.shaders import facts_of, values_of
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable


class Lost(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._wiped: dict[Origin, Made] = {}
        self._lost: dict[Kernel, tuple[LostResult, Kernel | None]] = {}  # with the kernel that took its place
        self._repeated: set[Kernel] = set()  # over their own results, as in a benchmark
        self._last: Run | None = None

    def dispatched(self, run: Run) -> None:
        facts, last, self._last = run.facts, self._last, run
        if self._wiped:
            self._use(run.origins(facts.read), is_by_host=False)
        for variable in (each for each in facts.regular if each not in facts.read):
            older = next(iter(run.origins([variable])), None)
            if not isinstance(older, Made) or older.is_used:
                continue
            if older.kernel is facts.kernel:
                self._repeated.add(facts.kernel)
            elif (
                last
                and older.step is last.step
                and not set(last.origins(last.facts.data)).isdisjoint(run.origins(facts.data))
            ):
                # It takes the earlier pass's input again, where it should have taken the result.
                self.trials.ask(self, older.kernel, 1, run.step, partial(self._try, run, variable, older))

    def _try(self, run: Run, variable: Variable, older: Made, trial: Trial) -> None:
        if not (plain := trial.plain) or variable.name not in plain.stored or older.variable.type != variable.type:
            return
        first = (older.extent.offset - run.window(variable.name).offset) // 4
        if first < 0 or not plain.stored[variable.name][first:][: (older.extent.size or 0) // 4].all():
            return
        contents = trial.contents[variable.name], plain.buffers[variable.name]
        pairs = ([values_of(f.region, variable.type, each) for each in contents] for f in run.facts.fields(variable))
        if not all(np.allclose(old, new, rtol=1e-2, atol=1e-3) for old, new in pairs):  # as two ways to one result are
            fault = LostResult(
                site=run.step.record.site, step=older.step, variable=older.variable.name, is_by_pass=True
            )
            self._lost.setdefault(older.kernel, (fault, run.facts.kernel))

    def writing(self, window: Window, origin: Origin | None) -> None:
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

    def _use(self, origins: Iterable[Origin], is_by_host: bool) -> None:
        for origin in origins:
            made = self._wiped.get(origin)
            # A kernel that reads nothing only sets a first state, and a program may well set another.
            if (
                made
                and not made.is_used
                and (is_by_host or (isinstance(origin, Cleared) and facts_of(made.kernel).read))
            ):
                fault = LostResult(site=origin.site, step=made.step, variable=made.variable.name)
                self._lost.setdefault(made.kernel, (fault, None))

    def drawn(self, window: Window) -> None:
        self._use((each.origin for each in self.ledger.spans(window)), is_by_host=False)

    def read(self, window: Window, site: int | None) -> None:
        self._use((each.origin for each in self.ledger.spans(window)), is_by_host=True)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        heard = self.ledger.heard
        for kernel, (fault, other) in self._lost.items() if is_whole else ():
            if kernel not in heard and (other is None or (other in heard and kernel not in self._repeated)):
                yield fault
