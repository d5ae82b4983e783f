"""What action.yml runs: starts the entry point in the image or on the host, and waits for it."""

import contextlib
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.github.children import PIP_INSTALL, run_child, run_setup
from gpureport.github.container import container_command
from gpureport.github.inputs import Inputs, bad_input, origin_of
from gpureport.github.runner import MANUAL_VARIABLE, Runner, log_group, run_or_refuse
from gpureport.report.console import echo
from gpureport.report.markup import escape
from gpureport.signals import ENDING

_ACTION_FOLDER = Path(__file__).absolute().parents[2]
_OLDEST_PYTHON = (3, 11)


def main() -> int:
    runner, inputs = Runner.from_environment(os.environ), Inputs.from_environment(os.environ)
    os.chdir(runner.workspace)
    for number in ENDING:
        signal.signal(number, signal.default_int_handler)  # so that a cancellation between children cleans up too
    return run_or_refuse(_launch, runner, inputs)


def _launch(runner: Runner, inputs: Inputs) -> int:
    started, origin = time.monotonic(), origin_of(os.environ, runner.workspace)
    os.environ[MANUAL_VARIABLE] = origin.manual if origin else ""
    with contextlib.ExitStack() as stack:
        if inputs.switch("container", default=True):
            command, way = stack.enter_context(container_command(runner, inputs, _ACTION_FOLDER, origin))
        else:
            scratch = tempfile.TemporaryDirectory(prefix="gpureport-", dir=runner.temp, ignore_cleanup_errors=True)
            command, way = _host_command(_ACTION_FOLDER, Path(stack.enter_context(scratch))), "installed on the host"
        set_up = f"Set-up took {time.monotonic() - started:.1f} s: {way}."
        echo(set_up)
        code = run_child(command)
    if code in (0, 1, 2):
        runner.add_summary(f"\n<sub>{escape(set_up)}</sub>\n".encode())
        return code
    # 125 is Docker's own code for a container that never started.
    cause = "Docker could not start the image" if code == 125 else f"gpureport was stopped with exit code {code}"
    raise ConfigError(f"{cause}; the step's log has the details")


def _host_command(action: Path, scratch: Path) -> list[str]:
    """Starts the entry point on the runner itself, in a new virtual environment."""
    if sys.version_info < _OLDEST_PYTHON:
        cause = f"the host needs Python 3.11 or later, not {platform.python_version()}"
        raise bad_input("container", f"{cause}; run actions/setup-python first")
    python = str(scratch / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
    with log_group("Install gpureport"):
        run_setup([sys.executable, "-I", "-m", "venv", str(scratch / "venv")], "cannot create a virtual environment")
        pins = f"--constraint={action / 'requirements.txt'}"
        run_setup([python, *PIP_INSTALL, pins, str(action)], "pip could not install gpureport")
    # A copy, since beside the sources it would import those and not the installed package.
    return [python, str(shutil.copy(action / "entrypoint.py", scratch))]


if __name__ == "__main__":
    sys.exit(main())
