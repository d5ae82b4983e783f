"""`gpureport info`"""

import argparse
import json
from dataclasses import asdict

from gpureport.cli.signals import interruptible_pool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="run three quick kernels on the selected adapter")
    parser.add_argument("--json", action="store_true", help="print JSON, for a bug report")


def execute(args: argparse.Namespace) -> int:
    with interruptible_pool() as pool:
        # Imported only now, while the worker is starting.
        from gpureport.report.adapter_list import adapter_lines, self_check_lines
        from gpureport.report.console import echo
        from gpureport.results.report import Header
        from gpureport.runner.discovery import discover
        from gpureport.runner.self_check import run_self_check

        found = discover(pool, ["selected"])
        checks = run_self_check(pool, found.chosen[0]) if args.check and found.chosen else None
    if args.json:
        adapters = [asdict(adapter) for adapter in found.listed]
        results = [asdict(check) for check in checks or ()] if args.check else None
        print(json.dumps(asdict(Header()) | {"adapters": adapters, "checks": results}, indent=2))
    else:
        echo("\n".join([*adapter_lines(found.listed), *self_check_lines(checks or ())]))
    for error in found.errors:
        echo(error.message, error=True)
    return 1 if found.errors or pool.interrupted or not all(check.passed for check in checks or ()) else 0
