"""Workflow commands: the lines of a log that the runner obeys."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gpureport.places import Place
from gpureport.report.plaintext import clip, one_line, printable
from gpureport.report.terminal import write_raw

# The runner cuts a message at 4,096 characters, which would lose the rerun command at its end.
_MAX_MESSAGE_CHARACTERS = 4000
_MAX_TITLE_CHARACTERS = 200


@dataclass(frozen=True)
class Annotation:
    title: str
    message: str
    location: Place | None = None  # its file is relative to the workspace
    level: Literal["error", "warning", "notice"] = "error"

    def __str__(self) -> str:
        at = self.location
        properties = {"file": at.file, "line": str(at.line), "col": str(at.column)} if at else {}
        properties["title"] = one_line(self.title, _MAX_TITLE_CHARACTERS)
        fields = ",".join(f"{name}={_escape_property(value)}" for name, value in properties.items())
        return f"::{self.level} {fields}::{_escape(clip(printable(self.message), _MAX_MESSAGE_CHARACTERS))}"


def send(command: Annotation | str) -> None:
    write_raw(sys.stdout, f"{command}\n")


@contextlib.contextmanager
def log_group(title: str) -> Iterator[None]:
    send(f"::group::{_escape(title)}")
    try:
        yield
    finally:
        send("::endgroup::")


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")
