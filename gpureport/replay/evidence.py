"""What the check of a whole program has found, with no words."""

from msgspec import Struct

from gpureport.places import Place
from gpureport.recording.dispatches import Call
from gpureport.recording.requests import Unwatched
from gpureport.replay.marking import Sort


class Moment(Struct, frozen=True):
    """A dispatch, and a place in its shader."""

    code: str
    entry: str
    frame: int
    calls: tuple[Call, ...]
    place: Place


class StrayWrite(Struct, frozen=True):
    at: Moment
    indexed: str
    index: int
    length: int
    variable: str
    lines: frozenset[int]  # of all that dispatch's stray writes to the variable


class Nonfinite(Struct, frozen=True):
    """An infinity or a NaN that was made from finite data, and what was left of it."""

    origin: Moment
    sort: Sort
    variable: str  # that it was first stored to
    left_in: str  # a variable too
    nans: int
    infinities: int
    is_harm: bool
    read_at: tuple[Call, ...] | None  # None where the program ended with them


class Incomplete(Struct, frozen=True):
    """The file lacks some of what the program did."""

    words: str


Evidence = StrayWrite | Nonfinite | Unwatched | Incomplete
