"""`gpureport trace`"""

import argparse
import re

from gpureport.cli import arguments
from gpureport.config.loader import load_config
from gpureport.config.model import SUBGROUP_SIZES, Config
from gpureport.errors import ConfigError
from gpureport.plan.cases import Planned, plan_cases
from gpureport.plan.request import CaseRequest, TraceRequest
from gpureport.records import replace
from gpureport.report.causes import statement_lines
from gpureport.report.console import echo
from gpureport.report.text import listed, one_line
from gpureport.results.adapters import SIMULATOR
from gpureport.runner.messages import Lost, Task
from gpureport.runner.picking import Picker
from gpureport.runner.pool import interruptible_pool
from gpureport.runner.selection import named_case

_ELEMENT = re.compile(r"\s*([^\[\]\s]+)\s*((?:\[[0-9,\s]*\]\s*)*)")
_ID = re.compile(r"\(?\s*[0-9]{1,10}\s*(?:,\s*[0-9]{1,10}\s*){0,2}\)?")
_LONGEST_S = 600.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument("-k", dest="filter", default="", metavar="CASE", help="a case's id, or a part of it")
    whom = parser.add_mutually_exclusive_group()
    whom.add_argument("--element", type=_element, help="the invocation that stores this last, as in 'y[3]'")
    whom.add_argument("--invocation", type=_id, metavar="X,Y,Z", help="the one with this global id")
    parser.add_argument("--workgroup", type=_id, metavar="X,Y,Z", help="makes --invocation a local id within this one")
    parser.add_argument("--dispatch", type=arguments.at_least(1, int), metavar="N", help="only this one, from 1")
    parser.add_argument("--values", metavar="FAMILY", help="default: the first that goes wrong")
    parser.add_argument("--subgroup-size", type=int, choices=SUBGROUP_SIZES, metavar="N", help="lanes in a subgroup")
    parser.add_argument("--all", action="store_true", help="print every pass of long loops")
    parser.add_argument("--seed", type=arguments.at_least(0, int), metavar="N", help="for the input values")
    parser.add_argument("--budget", type=arguments.factor, default=1.0, metavar="FACTOR", help="scales its steps")


def _element(text: str) -> tuple[str, tuple[int, ...]]:
    if not (match := _ELEMENT.fullmatch(text)) or len(text) > 1000:
        raise argparse.ArgumentTypeError(f"'{one_line(text, 60)}' is not an element such as 'y[3]' or 'c[1, 2]'")
    return match[1], tuple(map(int, re.findall("[0-9]+", match[2])))


def _id(text: str) -> tuple[int, int, int]:
    if not _ID.fullmatch(text.strip()):
        raise argparse.ArgumentTypeError(f"'{one_line(text, 60)}' is not one to three whole numbers, such as 3,0,0")
    x, y, z, *_ = [*map(int, re.findall("[0-9]+", text)), 0, 0]
    return x, y, z


def execute(args: argparse.Namespace) -> int:
    if args.element and (args.workgroup or args.dispatch):
        raise ConfigError("--workgroup and --dispatch go with --invocation; an element has its own")
    config = load_config(args.config)
    cases, seed = _cases(config, args.filter), config.seed if args.seed is None else args.seed
    request = TraceRequest(
        tuple(CaseRequest(each.check.name, each.shape, SIMULATOR, seed, budget=args.budget) for each in cases),
        args.element,
        args.invocation,
        args.workgroup,
        args.dispatch and args.dispatch - 1,
        args.values,
        args.subgroup_size,
        args.all,
    )
    task = Task("gpureport.worker.trace:trace", (request,), timeout_s=_LONGEST_S * max(1, args.budget))
    with interruptible_pool() as pool:
        outcome = pool.call(replace(task, shared=replace(cases[0].check, sweeps=())))
        if pool.interrupted:
            return 1
    if isinstance(outcome, Lost):
        echo(f"gpureport: error: the trace failed: {one_line(outcome.message)}", error=True)
        return 1
    if isinstance(outcome.value, str):
        raise ConfigError(outcome.value)
    for listing in outcome.value:
        echo("\n".join([one_line(listing.heading), *statement_lines(listing.statements)]))
    return 0


def _cases(config: Config, text: str) -> list[Planned]:
    """Of one check, from the smallest. An id starts with its adapter, which has no say here."""
    planned = [*plan_cases(config), *named_case(config.checks, text)]
    for name in (text, text.partition("/")[2] or text):
        picker = Picker(name, (each.name for each in planned))
        cases = {x.name: x for x in planned if x.check.name == name} or {
            x.name: x for x in planned if picker.picks(x.name)
        }
        if len(checks := dict.fromkeys(each.check.name for each in cases.values())) > 1:
            raise ConfigError(f"name one case with -k, or one of the checks {listed(checks)}")
        if cases:
            return sorted(cases.values(), key=lambda each: each.elements)
    if any(each.name == text.rpartition("/")[2] for each in config.programs):
        raise ConfigError(f"'{text}' is the program's whole run; name one of its checks with -k")
    raise ConfigError(f"no case matches -k '{one_line(text, 200)}'; `gpureport list` prints them")
