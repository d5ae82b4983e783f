"""Runs other programs, and passes a cancellation on to them."""

import contextlib
import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from gpureport.errors import ConfigError
from gpureport.report.console import echo
from gpureport.signals import ENDING, handled

PIP_INSTALL = ("-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--progress-bar=off")
_LAST_LINES = 20


def run_child(command: Sequence[str]) -> int:
    """Wait for the command even when cancelled, so that it can write its partial report."""
    with _started(command) as (child, _):
        return child.wait()


def run_family(command: Sequence[str], **options: Any) -> int:
    """For a shell, which passes no signal on: all that it has started gets the cancellation."""
    with _started(command, whole_group=True, **options) as (child, signals):
        child.wait()
    if signals:
        raise KeyboardInterrupt
    return child.returncode


def ask(command: Sequence[str]) -> "subprocess.CompletedProcess[str]":
    """For a quick answer, which the log does not show."""
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def run_setup(command: Sequence[str], failure: str) -> list[str]:
    """Show the command's output as it comes, and return its last lines. If it fails, raise `failure` with them."""
    last: deque[str] = deque(maxlen=_LAST_LINES)
    with _started(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as (child, signals):
        for line in child.stdout or ():
            last.append(line.decode(errors="replace").rstrip())
            echo(last[-1])
        child.wait()
    if signals:
        raise KeyboardInterrupt
    if child.returncode:
        raise ConfigError(failure, detail="\n".join(last))
    return list(last)


@contextlib.contextmanager
def _started(
    command: Sequence[str], whole_group: bool = False, **options: Any
) -> Iterator[tuple["subprocess.Popen[bytes]", list[int]]]:
    children: list[subprocess.Popen[bytes]] = []
    signals: list[int] = []

    def forward(number: int) -> None:
        signals.append(number)
        for child in children:
            # Windows cannot send SIGINT; its console has given the child Ctrl+C already.
            with contextlib.suppress(ValueError, ProcessLookupError):
                if whole_group and sys.platform != "win32":
                    os.killpg(child.pid, number)
                else:
                    child.send_signal(number)

    # Set before the child starts: it would inherit an ignored SIGINT, as a background job has, but not a handler.
    with handled(forward, ENDING), _spawn(command, options) as child:
        children.append(child)
        if signals:
            forward(signals[0])
        yield child, signals


def _spawn(command: Sequence[str], options: dict[str, Any]) -> "subprocess.Popen[bytes]":
    try:
        # In a session of its own, the child gets a signal for the whole group once: from here.
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    except OSError as error:
        raise ConfigError(f"cannot start {command[0]}: {error.strerror}") from None
