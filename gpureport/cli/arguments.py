"""Flags that several commands share."""

import argparse
import contextlib
import math
import re
from collections.abc import Callable
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.results.report import DEFAULT_OUT, parse_shard


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, metavar="FILE", help="default: gpureport.yml, or else the built-in checks"
    )


def add_out(parser: argparse.ArgumentParser, default: str = DEFAULT_OUT, what: str = "the reports") -> None:
    purpose = f"where {what} go (default: %(default)s)"
    parser.add_argument("-o", "--out", type=_folder, default=Path(default), metavar="DIR", help=purpose)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", dest="filter", metavar="TEXT", help="only the cases whose id contains this")
    parser.add_argument("--shard", type=shard, metavar="I/N", help="only part I of N, counted from 1")


def add_adapters(parser: argparse.ArgumentParser) -> None:
    selector = "all, hardware, software, selected, a backend, a vendor, part of a label, or simulator"
    for flag, purpose in (
        ("--adapter", f"use only these adapters: {selector}"),
        ("--require", "fail unless such an adapter runs"),
    ):
        parser.add_argument(flag, action="extend", type=_selectors, default=[], metavar="SELECTOR", help=purpose)


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="make warnings red")


def add_benchmarking(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="fail on a slowdown against these benchmarks")
    parser.add_argument(
        "--threshold",
        type=at_least(0, float),
        default=20,
        metavar="PERCENT",
        help="the least slowdown that fails (default: %(default)s)",
    )
    parser.add_argument(
        "--duration",
        type=at_least(0.001, float),
        default=0.25,
        metavar="SECONDS",
        help="of each benchmark's sampling; its warm-up scales with it (default: %(default)s)",
    )


def add_seed_and_timeout(parser: argparse.ArgumentParser, timeout_help: str) -> None:
    parser.add_argument("--seed", type=at_least(0, int), metavar="N", help="for the input values")
    parser.add_argument("--timeout", type=at_least(0.001, float), metavar="SECONDS", help=timeout_help)


def _folder(text: str) -> Path:
    if not text:  # most likely a variable that is not set
        raise argparse.ArgumentTypeError("is empty; name a folder, or . for the working folder")
    return Path(text)


def _selectors(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def shard(text: str) -> tuple[int, int]:
    if not (parsed := parse_shard(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N")
    return parsed


def at_least(least: float, kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least:g}")
        return value

    return number


def factor(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise argparse.ArgumentTypeError(f"'{text}' is not a finite number above 0, such as 0.5 or 10")


def add_preprocessing(parser: argparse.ArgumentParser) -> None:
    """For the commands that read shaders with no config."""
    parser.add_argument(
        "-D", dest="defines", action="append", type=_define, default=[], metavar="NAME[=VALUE]", help="set a define"
    )
    parser.add_argument(
        "-I", dest="include", action="append", type=Path, default=[], metavar="DIR", help="a folder to include from"
    )


def defines_and_folders(args: argparse.Namespace) -> tuple[dict[str, object], list[Path]]:
    for folder in args.include:
        if not (folder.is_dir() or (folder.suffix == ".wgsl" and folder.is_file())):
            raise ConfigError(f"there is no folder '{folder}'")
    return dict(args.defines), args.include


def _define(text: str) -> tuple[str, object]:
    name, has_value, value = text.partition("=")
    if not name.isidentifier():
        raise argparse.ArgumentTypeError(f"'{name}' cannot be the name of a define")
    if not has_value or value in ("true", "false"):
        return name, value != "false"
    if value.removeprefix("-").isdecimal():
        return name, int(value)
    return name, float(value) if re.fullmatch(r"-?[0-9]+\.[0-9]+", value) else value
