"""`gpureport capture`'s flags for pages, and for the subgroup size that a program is told."""

import argparse
import functools
import re
import sys
from pathlib import Path

from gpureport.cli import arguments
from gpureport.config.model import SUBGROUP_SIZES
from gpureport.errors import ConfigError
from gpureport.report.console import echo

_DEFAULT_FRAMES = 100
_MAX_SIDE = 8192


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--page", metavar="URL_OR_FILE", help="in place of a command: a page for headless Chromium")
    parser.add_argument(
        "--frames",
        type=arguments.at_least(1, int),
        metavar="N",
        help=f"animation frames of that page (default: {_DEFAULT_FRAMES})",
    )
    parser.add_argument("--window", type=_window, metavar="WIDTHxHEIGHT", help="that page's size in pixels")
    parser.add_argument(
        "--subgroup-size",
        type=int,
        choices=SUBGROUP_SIZES,
        metavar="N",
        help="tell the program that its adapter's subgroups have this size: a power of two from 4 to 128",
    )


def _window(text: str) -> tuple[int, int]:
    match = re.fullmatch("([0-9]{1,4})x([0-9]{1,4})", text)
    if not (match and all(1 <= int(side) <= _MAX_SIDE for side in match.groups())):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 320x240, with sides from 1 to {_MAX_SIDE}")
    return int(match[1]), int(match[2])


def validate(args: argparse.Namespace) -> None:
    if (args.frames or args.window) and not args.page:
        raise ConfigError(f"{'--frames' if args.frames else '--window'} goes with --page")
    if args.subgroup_size and (args.recordings or args.recorder):
        raise ConfigError("--subgroup-size goes with a command or --page. A page sets gpureport.settings.subgroupSize")
    if args.subgroup_size:
        echo(
            f"gpureport: the program is told that its subgroups have {args.subgroup_size} lanes. "
            "Its adapter's may differ, so the program's own results may be wrong.",
            error=True,
        )


def visit(args: argparse.Namespace, folder: Path) -> int:
    if sys.platform == "win32":
        raise ConfigError("--page needs Linux or macOS. On Windows, have the page import the recorder")
    from gpureport.capture.pages import visiting

    say = functools.partial(echo, error=True)
    return visiting.visit(args.page, args.frames or _DEFAULT_FRAMES, folder, say, args.window)
