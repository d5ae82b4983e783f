"""What was found out about why a number is wrong."""

from dataclasses import dataclass

from gpureport.places import Place


@dataclass(frozen=True, slots=True)
class Clue:
    text: str  # with its evidence
    places: tuple[Place, ...] = ()  # that its finding names on account of it
    is_remedy: bool = False  # an edit with which every run was right, which leaves no need for general advice


@dataclass(frozen=True, slots=True)
class Traced:
    """One statement as it ran. Line 0 stands for passes of a loop that are left out."""

    file: str
    line: int
    code: str
    values: str
    depth: int = 0  # of loops and calls
    invocation: str = ""  # where it is another than in the line before
    times: int = 1  # that it had a say, of which this is the last


@dataclass(frozen=True, slots=True)
class Listing:
    """A part of what `gpureport trace` prints."""

    heading: str
    statements: tuple[Traced, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Inquiry:
    """Into one element of a check's smallest failing case. All of the cases that fail alike share it."""

    case: str
    element: str = ""
    clues: tuple[Clue, ...] = ()
    why_none: str = ""
    statements: tuple[Traced, ...] = ()  # that led to the element; only in its own case
    statements_left_out: int = 0
    subgroup_size: int | None = None  # of its runs, where that has a say
    command: str = ""  # that traces it

    @property
    def places(self) -> tuple[Place, ...]:
        return tuple(place for clue in self.clues for place in clue.places)
