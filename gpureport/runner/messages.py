"""What passes between the parent and a worker, as pickles on the worker's standard streams."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from gpureport.results.cases import Finding
from gpureport.results.kinds import Kind

GREETING = b"\0gpureport\n"  # a worker's first bytes, after which all are pickled messages


class Task(Struct, frozen=True):
    """A call of `function`, written as "module:name", in a worker. The parent need not import that module."""

    function: str
    arguments: tuple[Any, ...] = ()
    timeout_s: float = 60.0
    adapter: str | None = None  # its device is opened before the clock starts
    environment: tuple[tuple[str, str], ...] = ()  # only a worker that was started with this takes the task
    group: str = ""  # tasks of a group go to one worker where they can, so that its pipelines are reused
    announces: bool = False  # the function takes `announce`, and tells it what it is doing
    # Arguments that many tasks share go to a worker only once. They are passed first.
    shared: Any = None
    compiler_crashes: Mapping[str, "Lost"] = {}  # the pool fills this in


class Done(Struct, frozen=True):
    value: Any


class Lost(Struct, frozen=True):
    """A task that gave no result."""

    kind: Kind
    message: str
    detail: str = ""
    probes: tuple[str, ...] = ()  # those that were running, as the task last announced
    is_native_crash: bool = False
    compiling: str = ""  # as in Progress
    own_limit_s: float = 0  # the activity's, if that is what ran out

    @property
    def probes_to_blame(self) -> tuple[str, ...]:
        """Those without which the task may well finish."""
        return self.probes if self.is_native_crash or self.own_limit_s else ()

    @property
    def finding(self) -> Finding:
        return Finding(kind=self.kind, message=self.message, detail=self.detail)


class Progress(Struct, frozen=True):
    activity: str
    probes: tuple[str, ...] = ()
    own_limit_s: float = 0  # if above 0, the task's clock stands, and the activity has so long until the next one
    starts_clock: bool = False
    compiling: str = ""  # a key for the kernel that an engine is compiling
