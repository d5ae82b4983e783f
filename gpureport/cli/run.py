"""`gpureport run`"""

import argparse
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpureport.cli import arguments
from gpureport.errors import ConfigError
from gpureport.report import files
from gpureport.report.console import ProgressLine, print_notice, print_verdict
from gpureport.results.report import Report
from gpureport.results.verdict import conclude
from gpureport.runner.pool import Pool, abandoned_on_signal, default_jobs, interruptible_pool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_out(parser)
    arguments.add_selection(parser)
    arguments.add_adapters(parser)
    arguments.add_seed_and_timeout(parser, "for each case")
    parser.add_argument(
        "--budget", type=arguments.factor, default=1.0, metavar="FACTOR", help="scales the sanitizer's budget"
    )
    parser.add_argument("--jobs", type=arguments.at_least(1, int), default=default_jobs(), metavar="N", help="workers")
    parser.add_argument(
        "--quick", action="store_true", help="everyday values, and no probes where there is a reference"
    )
    arguments.add_strict(parser)
    parser.add_argument(
        "--accepted",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="a file of accepted findings, beside any gpureport-accepted.yml in the working folder",
    )
    parser.add_argument(
        "--against", type=Path, metavar="CONFIG", help="hold each kernel to its counterpart in this config or capture"
    )
    parser.add_argument(
        "--reuse",
        type=Path,
        metavar="DIR",
        help="an earlier run's reports: what passed there and is unchanged is not run",
    )
    parser.add_argument("--machine", metavar="NAME", help="this machine's name in merged reports")
    parser.add_argument("--bench", action="store_true", help="run the benchmarks too, into the same reports")
    arguments.add_benchmarking(parser)


def clear_stale_reports(argv: Sequence[str]) -> None:
    """After bad usage too, no earlier report may be left to pass for a new one."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    arguments.add_out(parser)
    parser.add_argument("--baseline", type=Path, nargs="?")
    with contextlib.suppress(argparse.ArgumentError):
        args = parser.parse_known_args(argv)[0]
        files.clear_reports(args.out, keep=filter(None, [args.baseline]))


def execute(args: argparse.Namespace) -> int:
    with interruptible_pool(args.jobs) as pool:
        return 0 if _run_and_report(args, pool).passed else 1


def _run_and_report(args: argparse.Namespace, pool: Pool) -> Report:
    earlier = files.earlier_reports(args.reuse, args.against, args.out)
    files.clear_reports(args.out, keep=filter(None, [args.baseline]))
    # Imported only now, while the first worker starts.
    from gpureport.config.loader import load_base, load_config
    from gpureport.plan.accepted import with_accepted
    from gpureport.runner.options import Options
    from gpureport.runner.suite import Suite

    if has_benchmarks := args.bench and (not args.shard or args.shard[0] == 1):
        from gpureport.bench.session import Session
        from gpureport.cli import bench

    options = Options(
        filter=args.filter or None,
        use=args.adapter,
        require=args.require,
        shard=args.shard,
        seed=args.seed,
        timeout_s=args.timeout,
        budget=args.budget,
        quick=args.quick,
        strict=args.strict,
        machine=args.machine,
        accepted=args.accepted,
        earlier=earlier,
        reuse=args.reuse,
        out=args.out,
    )
    try:
        with abandoned_on_signal(pool):
            config = with_accepted(load_config(args.config), args.accepted)
            files.prepare_folder(args.out)
            suite = Suite(config, replace(options, against=args.against and load_base(args.against)), pool)
            print_notice(suite.notice)
            if args.baseline and not args.bench:
                raise ConfigError("--baseline is compared with benchmarks; add --bench")
            # Before any case runs, so that a bad baseline is refused at once.
            benchmarks = Session(config, bench.options_from(args), pool) if has_benchmarks else None
    except KeyboardInterrupt:
        files.prepare_folder(args.out)
        report = _never_started(args)
    else:
        with contextlib.closing(ProgressLine(len(suite))) as progress:
            report = suite.run(progress.case_done, progress.case_running)
        if benchmarks:
            results = benchmarks.run(bench.print_progress)
            bench.print_results(results)
            report = results.added_to(report)
        elif args.bench:
            report = replace(report, notes=(*report.notes, "only shard 1 runs the benchmarks"))
    pool.close()
    files.write_reports(_with_baseline_kept(args, report), args.out)
    print_verdict(report, args.out)
    return report


def _never_started(args: argparse.Namespace) -> Report:
    shard = args.shard and "/".join(map(str, args.shard))
    report = Report(complete=False, shard=shard, budget=args.budget, strict=args.strict)
    return conclude(replace(report, machine=args.machine, machine_named=True) if args.machine else report)


def _with_baseline_kept(args: argparse.Namespace, report: Report) -> Report:
    """A red or interrupted run is no baseline for the next, so the one that it replaces must not be lost."""
    own = args.out / "report.json"
    if report.passed or not (args.baseline and own.exists() and files.is_same_file(args.baseline, own)):
        return report
    files.copy_file(own, aside := files.place_aside(args.out, [own]))
    return replace(report, notes=(*report.notes, f"The baseline that this report replaced is now {aside.name}."))
