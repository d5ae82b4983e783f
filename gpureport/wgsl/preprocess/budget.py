"""What one variant of a shader is preprocessed with, and the bound on that work.

It counts steps, not time, so every machine gives the same answer.
"""

import os
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from gpureport.errors import ShaderError
from gpureport.wgsl.source import Source

_MAX_STEPS = 2_000_000  # enough to unroll a loop into about 10,000 lines
_SUSPECT_STEPS = 10_000  # for a variant of a file in which two others ran away
CHARACTERS_PER_STEP = 16
_STEPS_PER_CHARACTER_WRITTEN = 8


class RunawayError(ShaderError):
    """A limit of preprocessing was reached."""


class OverLimitError(Exception):
    """Becomes a RunawayError in the code that knows which line was at work."""


class ExpansionBudget:
    """One for each variant of a shader, shared by all of its files."""

    def __init__(self, suspects: Container[str] = ()) -> None:
        """`suspects` are the absolute paths of files that ran away in other variants, and now get few steps."""
        self._left = self._limit = _MAX_STEPS
        self._suspects = suspects
        self._files: set[str] = set()

    def allow_for(self, source: Source) -> None:
        """A long file is no runaway, so each brings the steps that it takes to read it once."""
        if (file := source.origins[0].file) not in self._files:
            self._files.add(file)
            self._left += _STEPS_PER_CHARACTER_WRITTEN * len(source.text)
            if os.path.abspath(file) in self._suspects:
                self._left -= self._limit - _SUSPECT_STEPS
                self._limit = _SUSPECT_STEPS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            why = "" if self._limit == _MAX_STEPS else f", to which other variants cut it by taking {_MAX_STEPS:,}"
            raise OverLimitError(f"preprocessing is over the limit of {self._limit:,} steps{why}")


class Variant(Struct, frozen=True):
    defines: Mapping[str, object]
    include: Sequence[Path]  # searched after the folder of the file that names another
    budget: ExpansionBudget
