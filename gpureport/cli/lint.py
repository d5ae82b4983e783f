"""`gpureport lint`"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from gpureport.cli import arguments
from gpureport.errors import ConfigError, display_path
from gpureport.report.console import echo, echo_spans
from gpureport.report.evidence import place_line
from gpureport.report.text import counted, one_line
from gpureport.results.cases import Linted
from gpureport.runner.messages import Done, Task
from gpureport.runner.pool import interruptible_pool
from gpureport.wgsl.loading import SHADER_SUFFIXES, every_shader, split_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shaders", nargs="+", type=Path, metavar="SHADER", help="a file, a folder of shaders, or FILE:NAME for a string"
    )
    arguments.add_preprocessing(parser)


def with_shaders_marked(argv: Sequence[str]) -> list[str]:
    """pre-commit adds the names of files with no `--` before them, and one that starts with a dash is no flag."""
    return [
        f"./{word}" if word.startswith("-") and os.path.isfile(word) and Path(word).suffix else word for word in argv
    ]


def execute(args: argparse.Namespace) -> int:
    paths = every_shader([path for given in args.shaders for path in _shaders_at(given)])
    defines, folders = arguments.defines_and_folders(args)
    red = warned = 0
    with interruptible_pool() as pool:
        for path in paths:
            outcome = pool.call(Task("gpureport.worker.lint:lint_shader", (path, defines, folders)))
            if pool.interrupted:
                return 1
            linted = outcome.value if isinstance(outcome, Done) else Linted((outcome.finding,))
            if isinstance(linted, str):
                raise ConfigError(linted)
            _print(path, linted)
            red += bool(linted.findings)
            warned += len(linted.warnings)
    warnings = f", with {counted(warned, 'warning')}" if warned else ""
    echo(f"{'Failed' if red else 'Passed'}: {len(paths) - red:,} of {counted(len(paths), 'shader')} passed{warnings}")
    return 1 if red else 0


def _shaders_at(given: Path) -> list[Path]:
    if not given.is_dir():
        if not (file := split_name(given)[0]).is_file():
            raise ConfigError(f"there is no file '{display_path(file)}'")
        return [given]
    if found := sorted(path for path in given.rglob("*") if path.suffix in SHADER_SUFFIXES and path.is_file()):
        return found
    raise ConfigError(
        f"there is no .wgsl file in '{display_path(given)}', and no .wesl file; for strings, name their files"
    )


def _print(path: Path, linted: Linted) -> None:
    name = display_path(path)
    for finding in (*linted.findings, *(warning.as_finding() for warning in linted.warnings)):
        is_error = finding in linted.findings
        where = finding.places[0] if finding.places else name
        cause = finding.message.removeprefix(f"{where}: ")
        echo_spans(
            (f"{one_line(str(where))}: ", "plain"),
            ("error", "red") if is_error else ("warning", "yellow"),
            (f": {one_line(cause, 2000)}", "plain"),
        )
        for place in finding.places:
            echo(f"  {place_line(place)}")
    if not linted.findings:
        limits = "" if linted.gaps else ", and it fits the browser limits"
        echo_spans((f"{one_line(name)}: ", "plain"), ("ok", "green"), (f": Chrome compiles it{limits}", "plain"))
    for gap in linted.gaps:
        echo_spans((f"{one_line(name)}: ", "plain"), ("note", "cyan"), (f": {one_line(gap)}", "plain"))
