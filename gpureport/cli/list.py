"""`gpureport list`"""

import argparse

from gpureport.cli import arguments
from gpureport.config.loader import load_config, no_config_notice
from gpureport.plan.cases import plan_cases, take_shard
from gpureport.report.console import echo
from gpureport.results.identity import label_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_selection(parser)


def execute(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    if config.path is None:
        echo(no_config_notice(), error=True)
    cases = plan_cases(config)
    cases = take_shard(cases, *args.shard) if args.shard else cases
    # An id starts with its adapter, which is not known here.
    texts = (args.filter, args.filter.partition("/")[2] or args.filter) if args.filter else ("",)
    programs = config.programs if not args.shard or args.shard[0] == 1 else ()
    every = [*(case.name for case in cases), *(program.name for program in programs)]
    if names := [name for name in every if any(text in name or text in label_of(name) for text in texts)]:
        echo("\n".join(names))
    return 0
