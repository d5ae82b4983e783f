"""The ways in which a simulation ends before the kernel does."""

from typing import Literal

from gpureport.engines.interface import Halt
from gpureport.engines.simulator.events import Invocation


class Stuck(Halt, frozen=True):
    """No invocation can ever get further."""

    kind = "deadlock"
    invocation: Invocation
    copy: int  # which set of buffers it worked on
    waits_for_own_subgroup: bool = False


class OverBudget(Halt, frozen=True):
    """The kernel may be right: it only needs more steps or memory than the simulation was given."""

    kind = "unjudged"
    of: Literal["run", "case", "workgroup", "rounding", "adapter", "rewrite", "alternatives"]
    amount: int = 0  # the steps or the runs on the adapter that were given, or the bytes that a workgroup needs


class MayRunAway(Halt, frozen=True):
    """The commands after a sample were not run: it left other values, which may be their loops' counts."""

    kind = "unjudged"
    buffers: tuple[str, ...]


class HaltError(Exception):
    def __init__(self, halt: Halt) -> None:
        super().__init__(halt)
        self.halt = halt


class StuckError(HaltError):
    halt: Stuck


class OverBudgetError(HaltError):
    halt: OverBudget
