"""`gpureport bench`, and the benchmarks on the console, which `run --bench` prints too."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict

import msgspec

from gpureport.bench.session import Baseline, BenchOptions, Results, Session, read_baseline
from gpureport.cli import arguments
from gpureport.config.loader import load_config
from gpureport.hardware.text import host_lines
from gpureport.report import evidence
from gpureport.report.benchmarks import footnote, rank, rates, standing
from gpureport.report.console import Style, echo, echo_spans
from gpureport.report.text import one_line, si
from gpureport.results.cases import Case
from gpureport.results.report import Benchmark, Header, HostBandwidth
from gpureport.runner.pool import abandoned_on_signal, interruptible_pool

# A variant's colour, by its share of the fastest one's speed.
_COLOURS: tuple[tuple[float, Style], ...] = ((0.9, "green"), (0.5, "yellow"), (0.0, "red"))
_LEVELS = {"l1": "L1", "memory": "memory"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument("-k", dest="filter", metavar="TEXT", help="only the benchmarks whose id contains this")
    arguments.add_adapters(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, which can serve as a baseline")
    arguments.add_benchmarking(parser)
    arguments.add_seed_and_timeout(parser, "for each of the config's benchmarks")


def execute(args: argparse.Namespace) -> int:
    with interruptible_pool() as pool:
        with abandoned_on_signal(pool):
            session = Session(load_config(args.config), options_from(args), pool)
        session.require_work()
        results = session.run(print_progress)
    cases = (*session.found.errors, *results.cases)
    if args.json:
        document = asdict(Header()) | {
            "complete": results.complete,
            "adapters": session.found.chosen,
            "host": asdict(session.host) | {"bandwidth": results.bandwidth},
            "benchmarks": results.benchmarks,
            "cases": msgspec.to_builtins(cases),  # a finding may hold PNG files
        }
        print(json.dumps(document, indent=2, allow_nan=False, default=asdict))
    else:
        echo("\n".join(host_lines(session.host)))
        print_results(results)
    _print_cases(cases)
    if not results.complete:
        echo("The benchmarks were interrupted.", error=True)
    return 0 if results.complete and not any(case.is_red for case in cases) else 1


def options_from(args: argparse.Namespace) -> BenchOptions:
    """The flags that `bench` and `run` have in common."""
    return BenchOptions(
        filter=args.filter,
        use=args.adapter,
        require=args.require,
        seed=args.seed,
        timeout_s=args.timeout,
        duration_s=args.duration,
        baseline=args.baseline and read_baseline(args.baseline),
        threshold=args.threshold / 100,
    )


def print_progress(step: str) -> None:
    echo(one_line(step), error=True)


def print_results(results: Results) -> None:
    _print_bandwidth(results.bandwidth)
    _print_rankings(results.benchmarks, results.baseline)


def _print_cases(cases: Sequence[Case]) -> None:
    """On standard error, like the progress, so that standard output holds only the figures."""
    for case in cases:
        heading = one_line(f"{case.status} ({case.kind}) {case.id}")
        if case.is_red:
            echo("\n  ".join([heading, *evidence.describe(case)]), error=True)
        else:
            echo(f"{heading}: {one_line(case.message)}", error=True)


def _print_bandwidth(rows: Sequence[HostBandwidth]) -> None:
    if rows:
        echo("")
        echo_spans((f"{'Host reads':<12}{'threads':>8}{'total':>12}{'per thread':>12}", "bold"))
    for row in rows:
        speeds = (si(rate, "B/s") for rate in (row.bytes_per_s, row.bytes_per_s_per_thread))
        echo(f"  {_LEVELS[row.level]:<10}{row.threads:>8}" + "".join(f"{rate:>12}" for rate in speeds))


def _print_rankings(benchmarks: Sequence[Benchmark], baseline: Baseline | None) -> None:
    adapter = None
    for ranking in rank(benchmarks):
        if ranking.adapter != adapter:
            echo("")
            echo_spans((adapter := ranking.adapter, "bold"))
        echo(f"  {one_line(ranking.title)}")
        for variant in ranking.variants:
            colour = next(style for least, style in _COLOURS if ranking.share_of_fastest(variant) >= least)
            speeds = "".join(f"{rate:>14}" for rate in rates(variant))
            remarks = standing(variant)
            if baseline:
                old = baseline.counterpart(variant)
                remarks.append(f"time {variant.seconds / old.seconds - 1:+.0%}" if old else "not in the baseline")
            marks = ", ".join(ranking.marks(variant))
            echo_spans(
                (f"    {variant.variant:<14}", "plain"),
                (f"{speeds:<28}", colour if len(ranking.variants) > 1 else "plain"),
                (f"  {', '.join(remarks)}", "dim"),
                (marks and f"  <- {marks}", "cyan"),
            )
    if benchmarks:
        echo(f"\n{footnote(benchmarks)}")
