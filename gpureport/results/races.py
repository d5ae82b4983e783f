"""The two sides of a race, for reports to draw."""

from dataclasses import dataclass

from gpureport.places import Place


@dataclass(frozen=True, slots=True)
class Access:
    invocation: str  # such as "invocation 63 of workgroup 0"
    verb: str  # reads, writes or updates
    element: str  # such as "tile[63]"
    place: Place


@dataclass(frozen=True, slots=True)
class Race:
    first: Access  # in the run that showed it
    second: Access
    crosses_workgroups: bool = False
    missing_barrier: str = ""  # empty where none could part them
    wrong_barrier: str = ""  # one that lies between them, but orders another memory
    is_lost_update: bool = False  # each stores what it made of an earlier load, which no barrier mends
