"""What passes between the runner and a worker about the fixes for a finding."""

from msgspec import Struct


class Change(Struct, frozen=True):
    """Within one line of a user's file."""

    file: str
    line: int
    written: str  # that line, to tell that the file is still the same
    start: int  # columns, from 0
    end: int
    text: str


class Proposal(Struct, frozen=True):
    """A fix that has not been tried."""

    changes: tuple[Change, ...]
    words: str  # the advice, if it works
    if_fails: str = ""  # in place of the usual advice, with {case} for where it failed
    if_not_uniform: str = ""  # likewise, where Chrome's analysis of uniformity refuses it


class Tried(Struct, frozen=True):
    words: str  # in place of the usual advice
    diff: str = ""
