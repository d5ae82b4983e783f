"""`gpureport run`"""

import argparse
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from gpureport.cli import arguments
from gpureport.cli.signals import interruptible_pool
from gpureport.runner.pool import default_jobs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_out(parser)
    arguments.add_selection(parser)
    arguments.add_adapters(parser)
    arguments.add_seed_and_timeout(parser, "for each case")
    parser.add_argument("--jobs", type=arguments.at_least(1, int), default=default_jobs(), metavar="N", help="workers")
    parser.add_argument("--quick", action="store_true", help="no probes, and everyday values only")
    arguments.add_strict(parser)
    parser.add_argument("--machine", metavar="NAME", help="this machine's name in merged reports")
    parser.add_argument("--bench", action="store_true", help="run the benchmarks too, into the same reports")
    arguments.add_benchmarking(parser)


def clear_stale_reports(argv: Sequence[str]) -> None:
    """After bad usage too, no earlier report may be left to pass for a new one."""
    from gpureport.report.files import clear_reports

    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    arguments.add_out(parser)
    parser.add_argument("--baseline", type=Path, nargs="?")
    with contextlib.suppress(argparse.ArgumentError):
        args = parser.parse_known_args(argv)[0]
        clear_reports(args.out, keep=filter(None, [args.baseline]))


def execute(args: argparse.Namespace) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in a worker. Its idle threads would spin on their cores.
    with interruptible_pool(args.jobs) as pool:
        # Imported only now, while the first worker is starting. NumPy is first, as it loads slowly on a deep stack.
        import numpy  # noqa: F401

        from gpureport.cli.running import run_and_report

        return 0 if run_and_report(args, pool).passed else 1
