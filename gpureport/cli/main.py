"""Picks the command. Only that command's module is imported, since start-up is most of a short run."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpureport.errors import ConfigError, did_you_mean
from gpureport.version import VERSION

COMMANDS = {
    "run": "run gpureport.yml, or the built-in checks where there is none (the default)",
    "accept": "add the last run's findings and warnings to gpureport-accepted.yml",
    "trace": "print one invocation's statements with their values",
    "info": "list the adapters",
    "bench": "measure the host, each adapter and the kernels",
    "list": "validate the config and print its cases",
    "lint": "say whether Chrome compiles each shader, with no config and no driver",
    "capture": "run a program, and write its compute work as a config",
    "init": "draft a config from shaders",
    "merge": "join shards or machines into one set of reports",
}
USAGE_ERROR = 2
_INTERRUPTED = 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message} (see `{self.prog} --help`)")


def dispatch(argv: Sequence[str]) -> int:
    """The exit code. Raises ConfigError for bad usage or a bad config."""
    is_named = bool(argv) and argv[0] in COMMANDS
    name, rest = (argv[0], argv[1:]) if is_named else ("run", argv)
    if name == "run":  # before NumPy loads, or its idle threads would spin on the workers' cores
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    command = importlib.import_module(f"gpureport.cli.{name}")
    listing = "commands:\n" + "\n".join(f"  {word:7} {purpose}" for word, purpose in COMMANDS.items())
    parser = _Parser(
        prog=f"gpureport {name}" if is_named else "gpureport",
        description=COMMANDS[name] if is_named else f"The CI check for WebGPU compute kernels.\n\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gpureport {VERSION}")
    command.add_arguments(parser)
    if rest and not is_named and not rest[0].startswith("-"):
        hint = "; name a config with -c" if rest[0].endswith((".yml", ".yaml")) else did_you_mean(rest[0], COMMANDS)
        raise ConfigError(f"unknown command '{rest[0]}'{hint}")
    try:
        args = parser.parse_args(command.with_shaders_marked(rest) if name == "lint" else rest)
    except ConfigError:
        if name in ("run", "merge"):
            command.clear_stale_reports(rest)
        raise
    return int(command.execute(args))


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(200_000)  # modules and cases live to the end, so frequent collections would find nothing
    atexit.register(gc.freeze)  # or the interpreter's last act is a slow search of every module for cycles
    try:
        return dispatch(sys.argv[1:] if argv is None else argv)
    except ConfigError as error:
        from gpureport.report.console import echo

        echo(f"{error.location or 'gpureport'}: error: {error.cause}", error=True)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED
