"""The command that starts the entry point on the runner itself, in a new virtual environment."""

import platform
import shutil
import sys
from pathlib import Path

from gpureport.github.children import run_setup
from gpureport.github.commands import log_group
from gpureport.github.inputs import bad_input
from gpureport.github.packages import PIP_INSTALL

_OLDEST_PYTHON = (3, 11)


def host_command(action: Path, scratch: Path) -> list[str]:
    if sys.version_info < _OLDEST_PYTHON:
        found = platform.python_version()
        raise bad_input(
            "container", f"the host needs Python 3.11 or later, not {found}; run actions/setup-python first"
        )
    python = str(scratch / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
    with log_group("Install gpureport"):
        run_setup([sys.executable, "-I", "-m", "venv", str(scratch / "venv")], "cannot create a virtual environment")
        pins = f"--constraint={action / 'requirements.txt'}"
        run_setup([python, *PIP_INSTALL, pins, str(action)], "pip could not install gpureport")
    # A copy, since beside the sources it would import those and not the installed package.
    return [python, str(shutil.copy(action / "entrypoint.py", scratch))]
