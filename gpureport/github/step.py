"""The entry point: turns the inputs into a command, runs it, and shows GitHub the result."""

import os
from collections.abc import Sequence

from gpureport.cli import main as cli
from gpureport.errors import ConfigError
from gpureport.github.inputs import Inputs
from gpureport.github.packages import extra_packages
from gpureport.github.publish import publish_report, run_or_refuse
from gpureport.github.runner import Runner
from gpureport.report.console import echo
from gpureport.report.files import read_report


def main(arguments: Sequence[str]) -> int:
    inputs = Inputs.from_environment(os.environ)
    if arguments:
        return _run_command_line(arguments, inputs)
    return run_or_refuse(_run_step, Runner.from_environment(os.environ), inputs)


def _run_command_line(arguments: Sequence[str], inputs: Inputs) -> int:
    try:
        with extra_packages(inputs.values.get("packages", "")):
            return cli.main(arguments)
    except ConfigError as error:
        echo(f"error: {error}", error=True)
        return cli.USAGE_ERROR
    except KeyboardInterrupt:
        return 1


def _run_step(runner: Runner, inputs: Inputs) -> int:
    fail_on_error = inputs.switch("fail-on-error", default=True)
    arguments = inputs.arguments()
    with extra_packages(inputs.values.get("packages", "")):
        try:
            code = cli.dispatch(arguments)
        except ConfigError as error:
            raise inputs.reword(error) from None
    publish_report(runner, read_report(inputs.out / "report.json"), inputs.out)
    return 0 if code == 1 and not fail_on_error else code
