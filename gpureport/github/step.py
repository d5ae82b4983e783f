"""The entry point: turns the inputs into a command, runs it, and shows GitHub the result."""

import contextlib
import os
import site
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

from gpureport.cli import main as cli
from gpureport.errors import ConfigError
from gpureport.github.children import PIP_INSTALL, run_setup
from gpureport.github.inputs import Inputs
from gpureport.github.runner import Runner, publish_report, run_or_refuse, speak_utf8
from gpureport.report.console import echo
from gpureport.report.files import read_report


def main(arguments: Sequence[str]) -> int:
    inputs = Inputs.from_environment(os.environ)
    if arguments:
        return _run_command_line(arguments, inputs)
    speak_utf8()
    return run_or_refuse(_run_step, Runner.from_environment(os.environ), inputs)


def _run_command_line(arguments: Sequence[str], inputs: Inputs) -> int:
    try:
        with _extra_packages(inputs.words("packages")):
            return cli.main(arguments)
    except ConfigError as error:
        echo(f"error: {error}", error=True)
        return cli.USAGE_ERROR
    except KeyboardInterrupt:
        return 1


def _run_step(runner: Runner, inputs: Inputs) -> int:
    fail_on_error = inputs.switch("fail-on-error", default=True)
    arguments, packages = inputs.arguments(), inputs.words("packages")
    if inputs.captures:
        from gpureport.github.capturing import capture  # it loads NumPy, which a plain check leaves until later

        capture(runner, inputs)
        if not inputs.checks:
            return 0
    with _extra_packages(packages):
        try:
            code = cli.dispatch(arguments)
        except ConfigError as error:
            raise inputs.reword(error) from None
    publish_report(runner, read_report(inputs.out / "report.json"), inputs.out)
    return 0 if code == 1 and not fail_on_error else code


@contextlib.contextmanager
def _extra_packages(arguments: list[str]) -> Iterator[None]:
    """Make what `pip install` gets for these arguments importable here and in the workers that call hooks.

    They go in a folder of their own, since there may be no write access to gpureport's.
    """
    if not arguments:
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


def _installed_versions() -> str:
    # The first on the path is the one that is imported.
    versions = {found.name: found.version for found in reversed(list(distributions()))}
    return "".join(f"{name}=={version}\n" for name, version in versions.items())


def _site_folders(prefix: Path) -> list[str]:
    """Their place under a prefix differs with the system, and on Debian with the way Python was installed."""
    return sorted({os.path.realpath(info.parent) for info in prefix.glob("**/*-packages/*.dist-info")})
