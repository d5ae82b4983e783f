"""Runs the user's program as a shell would: same streams, same signals, same exit code."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

from gpureport.capture import signals
from gpureport.errors import ConfigError


def run_program(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """A signal for this process goes on to the program, so that what it had recorded is still written."""
    try:
        # `which` finds npm.cmd on Windows. Open descriptors stay open, as for make's jobserver.
        program = subprocess.Popen(
            command, executable=shutil.which(command[0]), env={**os.environ, **variables}, close_fds=False
        )
    except OSError as error:
        raise ConfigError(f"cannot run '{command[0]}': {error.strerror}") from None

    def pass_on(number: int) -> None:
        if number != signal.SIGINT or not _shares_keyboard():
            program.send_signal(number)

    with signals.handled(pass_on):
        code = program.wait()
    return code if code >= 0 else signals.KILLED_BY_SIGNAL - code


def _shares_keyboard() -> bool:
    """Ctrl-C then reaches the program too, and must not reach it twice."""
    if sys.platform == "win32":
        return True
    with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
