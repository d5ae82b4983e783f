"""Errors that are the user's to fix. The command loads this before it starts a worker, so it stays light."""

import difflib
import os
from collections.abc import Iterable
from pathlib import Path

from gpureport.places import Place


class UserError(Exception):
    """Shown as one located message, never as a traceback."""

    def __init__(self, cause: str, location: Place | None = None, detail: str = "") -> None:
        super().__init__(cause, location, detail)
        self.cause = cause
        self.location = location
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.location}: {self.cause}" if self.location else self.cause


class ConfigError(UserError):
    """Bad usage or a bad config: exit code 2."""


class ShaderError(UserError):
    """A shader that cannot be preprocessed, read or compiled: an error on its own check."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about an unknown `word`: the nearest choice, or all of them where they are few."""
    distinct = list({choice.casefold(): choice for choice in choices}.values())
    return near_miss(word, distinct) or (f"; choose from: {', '.join(distinct)}" if 0 < len(distinct) <= 12 else "")


def near_miss(word: str, choices: Iterable[str]) -> str:
    """The same, but empty where no choice is near."""
    by_lower_case = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_lower_case, n=1, cutoff=0.5)
    return f"; did you mean '{by_lower_case[close[0]]}'?" if close else ""


def display_path(path: Path) -> str:
    """A path as reports show it: relative to the working folder where it lies inside."""
    absolute = Path(os.path.abspath(path))
    return (absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute).as_posix()
