"""`gpureport init`"""

import argparse
from pathlib import Path

from gpureport.cli import arguments
from gpureport.config.loader import DEFAULT_NAMES, SCHEMA
from gpureport.config.reading import UNFINISHED
from gpureport.errors import ConfigError, display_path
from gpureport.init.draft import draft_config
from gpureport.report.console import echo

_READY = "It runs as it is. Review its guesses, and give it an `expect` to check the values too."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shaders", nargs="*", type=Path, metavar="SHADER")
    parser.add_argument(
        "-o", "--out", metavar="FILE", help=f"default: {DEFAULT_NAMES[0]}; with -, only print the draft"
    )
    arguments.add_preprocessing(parser)
    parser.add_argument("--schema", action="store_true", help="print the config's JSON Schema instead, for an editor")


def execute(args: argparse.Namespace) -> int:
    if args.schema:
        echo(SCHEMA.read_text(encoding="utf-8").rstrip())
        return 0
    if not args.shaders:
        raise ConfigError("name at least one shader (see `gpureport init --help`)")
    defines, folders = arguments.defines_and_folders(args)
    target = None if args.out == "-" else Path(args.out or _default_name())
    draft = draft_config(args.shaders, target.parent if target else Path(), defines, folders)
    if target:
        _write_new(target, draft.text)
    echo(draft.text.rstrip())
    if target:
        rest = f"Replace each {UNFINISHED} in it; until then it is refused." if draft.is_unfinished else _READY
        echo(f"Wrote {display_path(target)}. {rest}", error=True)
    for obstacle in draft.obstacles:
        echo(f"Only a stub could be drafted for a shader. Run init again with -D or -I: {obstacle}", error=True)
    return 1 if draft.obstacles else 0


def _default_name() -> str:
    """One that exists, so that a second default config never appears beside it."""
    return next((name for name in DEFAULT_NAMES if Path(name).exists()), DEFAULT_NAMES[0])


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="replace") as stream:
            stream.write(text)
    except OSError as error:
        if path.exists():
            raise ConfigError(f"{display_path(path)} exists; name another file with -o, or print with -o -") from None
        raise ConfigError(f"cannot write {display_path(path)}: {error.strerror}") from None
