"""A missing swap: a kernel that steps from one buffer to another, again and again, and never gets its own result."""

import math
import re
from collections.abc import Hashable, Iterable
from functools import partial

from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording import records
from gpureport.recording.steps import Dispatched
from gpureport.replay.host.evidence import Fault, NoSwap
from gpureport.replay.host.ledger import Made, Origin, Upload
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.shaders import rows_of, words_in
from gpureport.replay.host.trials import Trial
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

# A benchmark repeats on the same input too. Names such as these tell a step in time from a function.
_OF_STATE = re.compile(
    r"\b(next|new|prev|previous|old|cur|curr|current|ping|pong|state|dt|delta time|time step|timestep|generation)\b"
)
_OF_A_BENCHMARK = re.compile(r"\b(bench\w*|perf|performance|timing|profile|speed|warm ?up)\b")
_LEAST_REPEATS, _MOST_NEIGHBOURS = 3, 128

_Key = tuple[Kernel, Window, Window]


class _Loop(Struct):
    """Dispatches from one buffer to another of the same type and size."""

    step: Dispatched
    source: Variable
    target: Variable
    is_only: bool  # no other input has that type
    is_step: bool
    times: int = 0
    lost: int = 0  # results that the next dispatch overwrote unread
    is_stencil: bool = False
    is_fed: bool = False  # something has written the source since the first
    is_source_shown: bool = False
    is_target_shown: bool = False
    params: set[Hashable] = set()  # two, at most, of those that decide what it reads


class Swaps(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._loops: dict[_Key, _Loop] = {}
        self._by_buffer: dict[str, dict[_Key, None]] = {}

    def dispatched(self, run: Run) -> None:
        facts = run.facts
        for target in (each for each in facts.written if each not in facts.read):
            sources = [each for each in facts.data if each.type == target.type]
            for source in (each for each in sources if run.window(each.name).size == run.window(target.name).size):
                key = facts.kernel, run.window(source.name), run.window(target.name)
                loop = self._loops.get(key) or self._new_loop(run, key, source, target, len(sources) == 1)
                loop.times += 1
                results = run.origins([target])
                loop.lost += any(isinstance(e, Made) and e.kernel is facts.kernel and not e.is_used for e in results)
                if len(loop.params) < 2 and not loop.is_fed:
                    loop.params.add(self.params(run, facts.indexing))
                if loop.is_only and not (loop.is_fed or loop.is_step) and loop.lost == 1:
                    self.trials.ask(self, facts.kernel, 2, run.step, partial(_try_stencil, loop))

    def _new_loop(self, run: Run, key: _Key, source: Variable, target: Variable, is_only: bool) -> _Loop:
        starts = [run.origins([each]) for each in (source, target)]
        data = [[each.record.data for each in own if isinstance(each, Upload)] for own in starts]
        is_step = is_only and (bool(_OF_STATE.search(run.facts.words)) or bool(data[0] and data[0] == data[1]))
        loop = self._loops[key] = _Loop(run.step, source, target, is_only, is_step)
        loop.is_fed = any(isinstance(each, Made) and each.kernel is key[0] for each in starts[0])
        trim(self._loops)
        for window in key[1:]:
            self._by_buffer.setdefault(window.buffer, {})[key] = None
            trim(self._by_buffer[window.buffer])
            trim(self._by_buffer)
        return loop

    def _loops_on(self, window: Window) -> Iterable[tuple[_Loop, bool]]:
        """Each with whether that is its source."""
        for key in self._by_buffer.get(window.buffer, ()):
            if loop := self._loops.get(key):
                yield loop, key[1].overlaps(window)

    def writing(self, window: Window, origin: Origin | None) -> None:
        for loop, is_source in self._loops_on(window):
            loop.is_fed |= is_source

    def drawn(self, window: Window) -> None:
        for loop, is_source in self._loops_on(window):
            loop.is_source_shown |= is_source and loop.times > 1
            loop.is_target_shown |= not is_source

    def copying(self, source: Window, target: Window) -> None:
        self.drawn(source)

    def read(self, window: Window, site: int | None) -> None:
        self.drawn(window)

    def _has_way_back(self, loop: _Loop, source: Window, target: Window) -> bool:
        """Whether the program made a bind group with the two the other way round."""
        slots = {str(each.buffer): each.binding for each in loop.step.setup.bindings if each.kind == "buffer"}
        wanted = {(slots[source.buffer], target.buffer), (slots[target.buffer], source.buffer)}
        groups = (each for _, each in self.recording.in_order() if isinstance(each, records.BindGroup))
        return any(wanted <= {(entry.binding, str(entry.buffer)) for entry in each.entries} for each in groups)

    def _is_benchmark(self, loop: _Loop) -> bool:
        files = (re.split(r"[/\\]", each.file)[-1] for each in self.recording.calls(loop.step.record.site))
        return bool(_OF_A_BENCHMARK.search(words_in(*files, *loop.step.setup.labels, loop.step.record.label or "")))

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        swaps: dict[Kernel, NoSwap] = {}
        fed = {kernel for (kernel, _, _), loop in self._loops.items() if loop.is_fed}
        idle = [(key, loop) for key, loop in self._loops.items() if is_whole and key[0] not in fed and loop.times > 1]
        for number, ((kernel, source, target), loop) in enumerate(idle):
            is_wasted = loop.is_stencil and loop.lost == loop.times - 1 and kernel in self.ledger.heard
            is_misread = loop.is_source_shown and not loop.is_target_shown and kernel not in self.ledger.heard
            if loop.times < _LEAST_REPEATS:  # two passes, as along the rows and then the columns
                is_missing = is_wasted and len(loop.params) > 1
            else:
                is_missing = loop.is_step or is_wasted or is_misread
                is_missing = is_missing or (number < 8 and self._has_way_back(loop, source, target))
            if is_missing and not self._is_benchmark(loop):
                swaps[kernel] = NoSwap(
                    site=loop.step.record.site,
                    step=loop.step,
                    variable=loop.source.name,
                    output=loop.target.name,
                    times=loop.times,
                )
        return swaps.values()


def _try_stencil(loop: _Loop, trial: Trial) -> None:
    """An element then counts for a few results, and its neighbour for others. In a softmax it is the same row."""
    size, reached = len(trial.contents[loop.source.name]), []
    length = len(rows_of(loop.source, trial.contents[loop.source.name]))
    middle = (length // 2 + math.isqrt(length) // 2) & ~1  # off the edge, if the rows are those of a square
    for element in (middle, middle + 1) if middle + 1 < length else ():
        found = (trial.differences(each) or {} for each in trial.variants_of_element(loop.source, element))
        words = {word for each in found if (own := each.get(loop.target.name)) for word in own.words.tolist()}
        reached.append({4 * word * length // size for word in words})
    is_near = all(1 < len(each) <= min(_MOST_NEIGHBOURS, length // 2) for each in reached)
    loop.is_stencil |= bool(reached) and is_near and reached[0] != reached[1]
