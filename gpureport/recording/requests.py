"""What the parent asks of a worker that replays recordings, and what it gets back."""

from collections.abc import Hashable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from gpureport.recording.dispatches import Recorded
from gpureport.recording.reading import Summary
from gpureport.results.cases import Finding
from gpureport.results.kinds import Kind

Position = tuple[int, int]  # a recording's number, and a dispatch's within it
# Why a dispatch was not watched, or not run as the program ran it.
Why = Literal["unbindable", "unreadable", "loops", "too long", "uninstrumented", "doubtful", "lost"]
Partly = Literal["meetings", "stray reads", "trials", "matrices"]  # what a watch of a dispatch could not tell


class Mishap(Struct, frozen=True):
    """An earlier try at the replay hung or crashed between these dispatches."""

    log: int
    first: int
    last: int
    kind: Kind
    message: str

    @property
    def is_pinned(self) -> bool:
        return self.first == self.last


class ReplayRequest(Struct, frozen=True):
    logs: tuple[Path, ...]
    adapter: str
    limit_s: float  # for each batch of dispatches
    budget: float = 1.0  # scales what may be simulated
    mishaps: tuple[Mishap, ...] = ()
    cut: frozenset[Hashable] = frozenset()  # the identities of kernels whose loops this adapter is known to cut short
    hanging: frozenset[tuple[str, str]] = frozenset()  # the file and the entry point of those that are not to run
    clean_parts: frozenset[str] = frozenset()  # the digests of those in which an earlier run found nothing


class Unwatched(Struct):
    """Dispatches of one kernel."""

    first: Recorded
    why: Why
    detail: str = ""
    count: int = 0


class Survey(Struct):
    """Of one recording."""

    summary: Summary
    candidates: list[Recorded]  # a few of each kernel, which stand for the rest
    unwatched: list[Unwatched]
    past_limit: list[Recorded]  # one for each pipeline that ran after the recording was full
    cut: frozenset[Hashable]  # as in a request


class Told(Struct, frozen=True):
    """A finding or a warning of a program. One that names a kernel gives way to that kernel's own checks."""

    finding: Finding
    is_red: bool
    code: str = ""
    entry: str = ""
    strays: frozenset[int] = frozenset()  # the lines of that kernel whose stray indexes this fault of the host causes
    lines: frozenset[int] = frozenset()  # at any of which a check may tell this stray write


class ProgramOutcome(Struct, frozen=True):
    told: tuple[Told, ...]
    watched: int  # dispatches
    files: dict[str, str]  # the name of each saved shader, by its text
    in_part: dict[Partly, int]  # dispatches
    spared: int  # dispatches that were not run, since their parts were known to be clean
    clean_parts: tuple[str, ...]
