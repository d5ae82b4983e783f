"""What action.yml runs: starts the entry point in the image or on the host, and waits for it."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.github import host
from gpureport.github.children import run_child
from gpureport.github.container import container_command, validate_container
from gpureport.github.inputs import Inputs, origin_of, variable_of
from gpureport.github.runner import MANUAL_VARIABLE, Runner, run_or_refuse, speak_utf8
from gpureport.report.console import echo
from gpureport.report.markup import escape
from gpureport.signals import ENDING

_ACTION_FOLDER = Path(__file__).absolute().parents[2]
_REFUSED = 2  # the child has said why


def main() -> int:
    runner, inputs = Runner.from_environment(os.environ), Inputs.from_environment(os.environ)
    speak_utf8()
    os.chdir(runner.workspace)
    for number in ENDING:
        signal.signal(number, signal.default_int_handler)  # so that a cancellation between children cleans up too
    return run_or_refuse(_launch, runner, inputs)


def _launch(runner: Runner, inputs: Inputs) -> int:
    inputs.validate_capture()
    origin = origin_of(os.environ, runner.workspace)
    os.environ[MANUAL_VARIABLE] = origin.manual if origin else ""
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        if inputs.switch("container", default=True) and inputs.checks:
            validate_container(runner, inputs)
            if inputs.captures:
                python, _ = stack.enter_context(host.installed(runner, _ACTION_FOLDER))
                paused = time.monotonic()
                if not _capture_on_host(python, inputs):
                    return _REFUSED
                started += time.monotonic() - paused
            command, way = stack.enter_context(container_command(runner, inputs.of_check(), _ACTION_FOLDER, origin))
        else:
            command, way = list(stack.enter_context(host.installed(runner, _ACTION_FOLDER))), "installed on the host"
        set_up = f"Set-up took {time.monotonic() - started:.1f} s: {way}."
        echo(set_up)
        code = run_child(command)
    if code in (0, 1, _REFUSED):
        runner.add_summary(f"\n<sub>{escape(set_up)}</sub>\n".encode())
        return code
    # 125 is Docker's own code for a container that never started.
    raise _stopped(
        "Docker could not start the image" if code == 125 else f"gpureport was stopped with exit code {code}"
    )


def _capture_on_host(python: str, inputs: Inputs) -> bool:
    """Whether it succeeded. The container is then given the capture as its input `config`."""
    if (code := run_child([python, "-I", "-m", "gpureport.github.capturing"])) not in (0, _REFUSED):
        raise _stopped(f"the capture was stopped with exit code {code}")
    os.environ[variable_of("config")] = inputs.of_check().values["config"]
    return code == 0


def _stopped(cause: str) -> ConfigError:
    return ConfigError(f"{cause}; the step's log has the details")


if __name__ == "__main__":
    sys.exit(main())
