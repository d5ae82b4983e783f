"""Where in the user's files an error or a finding is."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

CONTEXT_LINES = 3
# The roles of lines in the user's program. Reports quote only the line itself for these, and never those around it.
HOST_ROLE = "the call to look at"
DISPATCH_ROLE, CALLER_ROLE, READBACK_ROLE = "dispatched here", "called from here", "read back here"
WRITER_ROLE, STALE_ROLE = "the earlier pass", "the stale data is from here"
CALLER_ROLES = (DISPATCH_ROLE, CALLER_ROLE, READBACK_ROLE, WRITER_ROLE, STALE_ROLE)  # on the way to a fault
_MAX_CONTEXT_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Place:
    """A line of the user's own file that is worth a look."""

    file: str
    line: int = 1  # 0 in a config that was given as a mapping
    column: int = 1
    text: str = ""
    role: str = ""  # its part in a finding, such as "output stored here"
    before: tuple[str, ...] = field(default=(), compare=False)  # the lines around it, where they are known
    after: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    @property
    def location(self) -> "Place":
        """The position alone."""
        return Place(self.file, self.line, self.column)

    def with_role(self, role: str) -> "Place":
        return replace(self, role=role)

    def amid(self, lines: Sequence[str]) -> "Place":
        """With its neighbours among the lines of its file."""
        start = max(0, self.line - 1 - CONTEXT_LINES)
        before, after = lines[start : self.line - 1], lines[self.line : self.line + CONTEXT_LINES]
        return replace(self, before=tuple(map(_shortened, before)), after=tuple(map(_shortened, after)))


def _shortened(line: str) -> str:
    return line if len(line) <= _MAX_CONTEXT_CHARACTERS else f"{line[:_MAX_CONTEXT_CHARACTERS]}..."
