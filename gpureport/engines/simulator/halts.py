"""The ways in which a simulation ends before the kernel does."""

from typing import Literal

from gpureport.engines.interface import Halt
from gpureport.engines.simulator.events import Invocation


class Stuck(Halt, frozen=True):
    """No invocation can ever get further."""

    kind = "deadlock"
    invocation: Invocation
    copy: int  # which set of buffers it worked on


class OverBudget(Halt, frozen=True):
    """The kernel may be right: it only needs more steps or memory than the simulation was given."""

    kind = "unjudged"
    of: Literal["run", "case", "workgroup", "rounding", "accesses"]
    amount: int = 0  # the steps that were given, or the bytes that a workgroup needs


class HaltError(Exception):
    def __init__(self, halt: Stuck | OverBudget) -> None:
        super().__init__(halt)
        self.halt = halt


class StuckError(HaltError):
    halt: Stuck


class OverBudgetError(HaltError):
    halt: OverBudget
