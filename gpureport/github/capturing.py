"""Records the input `capture` with `gpureport capture`, wherever this runs.

Where the check is for the container, the launcher runs this module on the host first.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from gpureport.capture.folder import require_free
from gpureport.cli import capture as capture_command
from gpureport.cli import run as run_command
from gpureport.errors import ConfigError
from gpureport.github.children import run_family
from gpureport.github.inputs import INPUT_NAMES, Inputs, bad_input, variable_of
from gpureport.github.runner import MANUAL_VARIABLE, Annotation, Runner, publish_capture, run_or_refuse, speak_utf8
from gpureport.report.console import echo
from gpureport.runner.adapters import start_discovery
from gpureport.runner.pool import Pool

# As GitHub's `shell: bash` runs the file in $0. Only gpureport's own words are then left on standard error.
_SHELL = 'exec "$BASH" --noprofile --norc -eo pipefail "$0" 2>&1'
_GET_A_DRIVER = (
    "The command runs on the runner, which has no WebGPU driver. On Ubuntu or Debian, this step before it installs"
    " lavapipe, which needs no GPU:\n- run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)


def capture(runner: Runner, inputs: Inputs) -> int:
    """Returns only with a new capture of a command that succeeded."""
    flags = _flags(inputs)
    _refuse_early(inputs)
    with tempfile.TemporaryDirectory(prefix="gpureport-", dir=runner.temp, ignore_cleanup_errors=True) as scratch:
        arguments = [f"--out={os.path.abspath(inputs.capture_out)}", *flags]
        if text := inputs.values.get("capture"):
            script = Path(scratch, "command.sh")
            script.write_bytes(os.fsencode(text))
            arguments += ["--", shutil.which("bash") or "bash", "-c", _SHELL, script.as_posix()]
        # A file, since a pipe would stay open for as long as a server that the command leaves running.
        with (log := Path(scratch, "log")).open("wb") as stream:
            code = run_family(_command(arguments), cwd=inputs.capture_directory, env=_own_variables(), stderr=stream)
        said = log.read_text(encoding="utf-8", errors="replace").strip()
    advice = _driver_advice()
    if code:
        cause = f"the capture failed with exit code {code}, so nothing was checked"
        raise bad_input("capture" if text else "capture-args", cause, f"{said}\n\n{advice}".strip())
    echo(said)
    if advice:
        runner.annotate(Annotation("The capture was replayed with no driver", advice, level="warning"))
    publish_capture(runner, inputs, said)
    return 0


def _flags(inputs: Inputs) -> list[str]:
    """They are flags alone: no word of them may become a command."""
    flags, parser = inputs.words("capture-args"), _Parser(add_help=False)
    capture_command.add_arguments(parser)
    parser.set_defaults(out=None)
    try:
        args = parser.parse_args(flags)
    except ConfigError as error:
        raise bad_input("capture-args", error.cause) from None
    if args.command:
        raise bad_input("capture-args", f"'{args.command[0]}' is no flag; a command goes in the input 'capture'")
    if args.out:
        raise bad_input("capture-args", "name the folder with the input 'capture-out'")
    if args.recorder:
        raise bad_input("capture-args", "--recorder captures nothing")
    if sum(map(bool, (inputs.values.get("capture"), args.page, args.recordings))) != 1:
        raise bad_input("capture-args", "give one of: a command in the input 'capture', --page, or --from")
    return flags


def _refuse_early(inputs: Inputs) -> None:
    """The command may take long, and a mistake in the check's inputs would show only after it."""
    parser = _Parser()
    run_command.add_arguments(parser)
    arguments = inputs.arguments()
    try:
        parser.parse_args(arguments[1:])
    except ConfigError as error:
        raise inputs.reword(error) from None
    try:
        require_free(inputs.capture_out)
    except ConfigError as error:
        raise bad_input("capture-out", error.cause) from None


def _command(arguments: list[str]) -> list[str]:
    """The project's folder and its PYTHONPATH are for the program, and must not replace a module of gpureport's."""
    paths = [os.path.abspath(path) for path in sys.path]
    program = f"import sys; sys.path[:] = {paths!r}; from gpureport.cli.main import main; sys.exit(main())"
    return [sys.executable, "-I", "-X", "utf8", "-c", program, "capture", *arguments]


def _own_variables() -> dict[str, str]:
    """The job's, without those that the action has added."""
    added = {MANUAL_VARIABLE, *map(variable_of, INPUT_NAMES)}
    return {name: value for name, value in os.environ.items() if name not in added}


def _driver_advice() -> str:
    """Asked after the command, which may install a driver, or bring its own as Chromium does."""
    if sys.platform != "linux":
        return ""
    with Pool() as pool:
        found = start_discovery(pool)()
    return "" if found.chosen else "\n".join([_GET_A_DRIVER, *(error.message for error in found.errors)])


if __name__ == "__main__":
    speak_utf8()
    sys.exit(run_or_refuse(capture, Runner.from_environment(os.environ), Inputs.from_environment(os.environ)))
