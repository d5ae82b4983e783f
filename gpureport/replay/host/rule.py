"""What every rule is shown, and what it has to work with."""

from collections.abc import Hashable, Iterable

from msgspec import Struct

from gpureport.engines.interface import Window
from gpureport.recording.reading import Recording
from gpureport.recording.steps import Dispatched, Encoded
from gpureport.replay.binding import Bound
from gpureport.replay.host.evidence import Fault
from gpureport.replay.host.ledger import Ledger, Origin, Span
from gpureport.replay.host.shaders import Facts
from gpureport.replay.host.trials import Trials

MOST_KEPT = 1024  # in any table that would otherwise grow with the steps


class Run(Struct, frozen=True):
    """A dispatch that is about to run."""

    step: Dispatched
    bound: Bound
    facts: Facts
    spans: dict[str, list[Span]]  # of each variable's bytes

    def window(self, name: str) -> Window:
        return self.bound.dispatch.windows[name]


class Rule:
    """Each method is called before the ledger has the step."""

    def __init__(self, recording: Recording, ledger: Ledger, trials: Trials) -> None:
        self.recording, self.ledger, self.trials = recording, ledger, trials
        self.found: dict[Hashable, Fault] = {}

    def encoded(self, step: Encoded) -> None:
        pass

    def dispatched(self, run: Run) -> None:
        pass

    def writing(self, window: Window, origin: Origin | None) -> None:
        """By anything, a dispatch too. A copy has no origin of its own."""

    def copying(self, source: Window, target: Window) -> None:
        pass

    def drawn(self, window: Window) -> None:
        """Used by a render pass, or by other work that cannot be looked into."""

    def read(self, window: Window, site: int | None) -> None:
        pass

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        """What never happens can only be told of a recording that `is_whole`."""
        return self.found.values()


def trim(table: dict) -> None:  # type: ignore[type-arg]
    """Forgets its oldest entry, if it is full."""
    if len(table) > MOST_KEPT:
        del table[next(iter(table))]
