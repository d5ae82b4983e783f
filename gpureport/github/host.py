"""Installs gpureport on the runner itself, in a virtual environment that the job's own tools do not see."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.github.children import PIP_INSTALL, ask, run_setup
from gpureport.github.runner import Runner, log_group
from gpureport.github.source import source_tag

_IS_FIT = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"  # Debian has ensurepip in a package of its own


@contextlib.contextmanager
def installed(runner: Runner, action: Path) -> Iterator[tuple[str, str]]:
    """Its Python and its entry point. They stay in RUNNER_TEMP, which goes with the job, for the job's later steps."""
    with tempfile.TemporaryDirectory(prefix="gpureport-", ignore_cleanup_errors=True) as scratch:
        folder = (runner.temp or Path(scratch)) / f"gpureport-{source_tag(action)}"
        python = str(folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
        # A copy, since beside the sources it would import those and not the installed package.
        entry_point = folder / "entrypoint.py"
        if not entry_point.exists():
            with log_group("Install gpureport"):
                create = [fit_python(), "-I", "-m", "venv", "--clear", str(folder)]
                run_setup(create, "cannot create a virtual environment")
                # Most modules are never loaded, so compiling them all is a loss.
                options = ["--no-compile", f"--constraint={action / 'requirements.txt'}"]
                run_setup([python, *PIP_INSTALL, *options, str(action)], "pip could not install gpureport")
            shutil.copy(action / "entrypoint.py", entry_point)  # last, so it marks a whole install
        yield python, str(entry_point)


def fit_python() -> str:
    """The first on PATH is the project's, which may well be older."""
    names = [sys.executable, *(f"python3.{minor}" for minor in (13, 12, 11, 14)), "/usr/bin/python3"]
    if tools := os.environ.get("RUNNER_TOOL_CACHE"):
        names += map(str, sorted(Path(tools).glob("Python/3.*/*/bin/python")))
    for python in filter(None, map(shutil.which, names)):
        with contextlib.suppress(OSError):
            if not ask([python, "-I", "-c", _IS_FIT]).returncode:
                return python
    raise ConfigError(
        "capturing and 'container: false' need Python 3.11 or later on the runner, with its venv module;"
        " run actions/setup-python first"
    )
