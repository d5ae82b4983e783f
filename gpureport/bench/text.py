"""Benchmarks on the console."""

from collections.abc import Sequence

from gpureport.bench.baseline import Baseline
from gpureport.bench.session import Results
from gpureport.report import evidence, rankings
from gpureport.report.console import echo, echo_spans
from gpureport.report.plaintext import one_line
from gpureport.report.terminal import Style
from gpureport.report.units import percent, si
from gpureport.results.cases import Case
from gpureport.results.report import Benchmark, HostBandwidth

# A variant's colour, by its share of the fastest one's speed.
_COLOURS: tuple[tuple[float, Style], ...] = ((0.9, "green"), (0.5, "yellow"), (0.0, "red"))
_LEVELS = {"l1": "L1", "memory": "memory"}


def print_progress(step: str) -> None:
    echo(one_line(step), error=True)


def print_results(results: Results) -> None:
    _print_bandwidth(results.bandwidth)
    _print_rankings(results.benchmarks, results.baseline)


def print_cases(cases: Sequence[Case]) -> None:
    """On standard error, like the progress, so that standard output holds only the figures."""
    for case in cases:
        echo(
            one_line(f"{case.status} ({case.kind}) {case.id}") + ("" if case.is_red else f": {one_line(case.message)}"),
            error=True,
        )
        if case.is_red:
            echo("\n".join(f"  {line}" for line in evidence.describe(case)), error=True)


def _print_bandwidth(rows: Sequence[HostBandwidth]) -> None:
    if rows:
        echo("")
        echo_spans((f"{'Host reads':<12}{'threads':>8}{'total':>12}{'per thread':>12}", "bold"))
    for row in rows:
        rates = (si(rate, "B/s") for rate in (row.bytes_per_s, row.bytes_per_s_per_thread))
        echo(f"  {_LEVELS[row.level]:<10}{row.threads:>8}" + "".join(f"{rate:>12}" for rate in rates))


def _print_rankings(benchmarks: Sequence[Benchmark], baseline: Baseline | None) -> None:
    adapter = None
    for ranking in rankings.rank(benchmarks):
        if ranking.adapter != adapter:
            echo("")
            echo_spans((adapter := ranking.adapter, "bold"))
        echo(f"  {one_line(ranking.title)}")
        for variant in ranking.variants:
            colour = next(style for least, style in _COLOURS if ranking.share_of_fastest(variant) >= least)
            rates = "".join(f"{rate:>14}" for rate in rankings.rates(variant))
            remarks = [] if variant.roofline_share is None else [f"{percent(variant.roofline_share)} of roofline"]
            if baseline:
                old = baseline.counterpart(variant)
                remarks.append(f"time {variant.seconds / old.seconds - 1:+.0%}" if old else "not in the baseline")
            marks = ", ".join(ranking.marks(variant))
            echo_spans(
                (f"    {variant.variant:<14}", "plain"),
                (f"{rates:<28}", colour if len(ranking.variants) > 1 else "plain"),
                (f"  {', '.join([rankings.timing(variant), *remarks])}", "dim"),
                (marks and f"  <- {marks}", "cyan"),
            )
    if benchmarks:
        echo(f"\n{rankings.footnote(benchmarks)}")
