"""What every rule is shown, and what it has to work with."""

from collections.abc import Hashable, Iterable

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.recording.reading import Recording
from gpureport.recording.steps import Dispatched, Encoded
from gpureport.replay.binding import Bound
from gpureport.replay.host.evidence import Fault
from gpureport.replay.host.ledger import Blank, Ledger, Made, Origin, Span
from gpureport.replay.host.shaders import Facts, Param, elements, values_of
from gpureport.replay.host.trials import Trials
from gpureport.wgsl.semantics.tree import Variable

MOST_KEPT = 1024  # in any table that would otherwise grow with the steps


class Run(Struct, frozen=True):
    """A dispatch that is about to run."""

    step: Dispatched
    bound: Bound
    facts: Facts
    spans: dict[str, list[Span]]  # of each variable's bytes

    def window(self, name: str) -> Window:
        return self.bound.dispatch.windows[name]

    def origins(self, variables: Iterable[Variable]) -> list[Origin]:
        return [span.origin for each in variables for span in self.spans[each.name]]

    def tensor_length(self, variable: Variable) -> int | None:
        """The elements that one upload or pass put at the start of its array. A pool's buffer has room for more."""
        window, spans = self.window(variable.name), self.spans[variable.name]
        if not spans or spans[0].start != window.offset or isinstance(spans[0].origin, Blank):
            return None
        array = elements(variable.type, spans[0].end - window.offset)
        return array[2] if array else None


class Shared(Struct, frozen=True):
    recording: Recording
    ledger: Ledger
    trials: Trials


class Rule:
    """Each of the methods from `encoded` on is called before the ledger has the step."""

    def __init__(self, shared: Shared) -> None:
        self.recording, self.ledger, self.trials = shared.recording, shared.ledger, shared.trials
        self.found: dict[Hashable, Fault] = {}

    def params(self, run: Run, which: list[Param]) -> Hashable:
        """What these hold, with no wait for the adapter. One that a kernel wrote counts as new each time."""
        values = []
        for variable, region in which:
            spans, content = self.sent(run, variable, variable.type.size)
            made = tuple(each.origin.number for each in spans if isinstance(each.origin, Made))
            values.append((made, values_of(region, variable.type, content).tobytes()))
        return tuple(values)

    def sent(self, run: Run, variable: Variable, size: int) -> tuple[list[Span], Array]:
        """What the host put in a variable's first bytes, with zeros elsewhere."""
        if variable.space == "immediate":
            record = run.step.record
            data = b"" if record.immediates is None else self.recording.data(record.immediates)
            return [], np.frombuffer(data.ljust(size, b"\0")[:size], np.uint8)
        window = Window(run.window(variable.name).buffer, run.window(variable.name).offset, size)
        spans = self.ledger.spans(window)
        return spans, self.ledger.uploaded(window, spans)

    def encoded(self, step: Encoded) -> None:
        pass

    def dispatched(self, run: Run) -> None:
        pass

    def writing(self, window: Window, origin: Origin | None) -> None:
        """By anything, and by a dispatch once its trials have run. A copy has no origin of its own."""

    def copying(self, source: Window, target: Window) -> None:
        pass

    def drawn(self, window: Window) -> None:
        """Used by a render pass, or by other work that cannot be looked into."""

    def read(self, window: Window, site: int | None) -> None:
        pass

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        """What never happens can only be told of a recording that `is_whole`."""
        return self.found.values()


def trim(table: dict, most: int = MOST_KEPT) -> None:  # type: ignore[type-arg]
    """Forgets its oldest entry, if it is full."""
    if len(table) > most:
        del table[next(iter(table))]
