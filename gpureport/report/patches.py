"""Tested fixes, as files for `git apply`. What a report shows of one may have other line ends, and escapes."""

import hashlib
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from gpureport.report.text import printable
from gpureport.results.cases import Finding

FAILURES_FOLDER = "failures"
OPENING = b"A fix that gpureport tried on a copy.\n\n"  # git passes over it
LONGEST_SHOWN = 4000  # characters


@dataclass(frozen=True, slots=True)
class Patch:
    label: str
    diff: str

    @property
    def content(self) -> bytes:
        return OPENING + self.diff.encode(errors="replace")

    @property
    def file(self) -> str:
        """In the output folder."""
        return f"{FAILURES_FOLDER}/{name_for(self.content)}"

    @property
    def shown(self) -> str:
        """Empty where it is too long, since a part would pass for the whole."""
        text = printable(self.diff).rstrip("\n")
        return text if len(text) <= LONGEST_SHOWN else ""

    def command(self, out: str) -> str:
        """For the folder in which the run was started. A shader outside that has an absolute path."""
        path = shlex.quote(str(PurePosixPath(out, self.file)))
        return f"git -C / apply < {path}" if self.diff.startswith("--- /") else f"git apply {path}"


def patches_in(findings: Iterable[Finding]) -> list[Patch]:
    patches: dict[str, Patch] = {}
    for each in (each for each in findings if each.diff):
        patches.setdefault(each.diff, Patch(f"Patch for the {each.kind} finding", each.diff))
    return list(patches.values())


def name_for(content: bytes) -> str:
    """It holds a checksum, by which an edit shows."""
    return f"fix-{hashlib.sha256(content).hexdigest()[:8]}.patch"


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"fix-[0-9a-f]{8}\.patch", name))
