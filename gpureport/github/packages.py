"""Installs the packages that a config's Python hooks import, with no write access to gpureport's own."""

import contextlib
import os
import shlex
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpureport.github.children import run_setup
from gpureport.github.inputs import bad_input

PIP_INSTALL = ("-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--progress-bar=off")


@contextlib.contextmanager
def extra_packages(requirements: str) -> Iterator[None]:
    """Make `requirements`, as typed after `pip install`, importable here and in the workers."""
    if not (arguments := split_requirements(requirements)):
        yield
        return
    with tempfile.TemporaryDirectory(prefix="gpureport-packages-", ignore_cleanup_errors=True) as scratch:
        # Held to what is installed, pip reuses NumPy and the rest, and reports a conflict rather than replace them.
        constraints, prefix = Path(scratch, "installed.txt"), Path(scratch, "prefix")
        constraints.write_text(_installed_versions(), encoding="utf-8")
        options = ["--no-cache-dir", "--no-warn-script-location", f"--prefix={prefix}", f"--constraint={constraints}"]
        run_setup([sys.executable, *PIP_INSTALL, *options, *arguments], "input 'packages': pip could not install them")
        for folder in _site_folders(prefix):
            site.addsitedir(folder)
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))
        yield


def split_requirements(requirements: str) -> list[str]:
    lexer = shlex.shlex(requirements, posix=True)
    lexer.whitespace_split = True
    lexer.escape = lexer.commenters = ""  # Windows paths have backslashes, and URLs have fragments
    try:
        return list(lexer)
    except ValueError:
        raise bad_input("packages", "a quote is not closed") from None


def _installed_versions() -> str:
    from importlib.metadata import distributions

    # The first on the path is the one that is imported.
    versions = {found.name: found.version for found in reversed(list(distributions()))}
    return "".join(f"{name}=={version}\n" for name, version in versions.items())


def _site_folders(prefix: Path) -> list[str]:
    """Their place under a prefix differs with the system, and on Debian with the way Python was installed."""
    return sorted({os.path.realpath(info.parent) for info in prefix.glob("**/*-packages/*.dist-info")})
