"""The ways in which a simulation ends before the kernel does."""

from gpureport.engines.simulator.events import Invocation
from gpureport.places import Place
from gpureport.results.kinds import Kind


class HaltError(Exception):
    kind: Kind

    def __init__(self, cause: str, places: tuple[Place, ...] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.places = places


class StuckError(HaltError):
    """No invocation can ever get further."""

    kind = "deadlock"

    def __init__(self, invocation: Invocation, copy: int, places: tuple[Place, ...]) -> None:
        super().__init__(never_leaves_loop(invocation), places)
        self.invocation = invocation
        self.copy = copy  # which set of buffers it worked on


class OverBudgetError(HaltError):
    """The kernel may be right: it only needs more steps or memory than the simulation was given."""

    kind = "unjudged"


def never_leaves_loop(invocation: Invocation) -> str:
    return f"{invocation} never leaves a loop: its exit is out of reach, or what that depends on only repeats itself"
