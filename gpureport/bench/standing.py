"""Where a benchmark stands: among its variants, and under its adapter's roofline."""

from collections.abc import Sequence
from dataclasses import replace

from gpureport.report.ceilings import Ceilings
from gpureport.report.rankings import title
from gpureport.results.report import Benchmark


def place(benchmarks: Sequence[Benchmark]) -> tuple[Benchmark, ...]:
    """With `best` and `roofline_share` filled in."""
    fastest: dict[tuple[str, str], Benchmark] = {}
    for benchmark in sorted(benchmarks, key=lambda benchmark: benchmark.seconds):
        fastest.setdefault((benchmark.adapter, title(benchmark)), benchmark)
    ceilings = {adapter: Ceilings.among(benchmarks, adapter) for adapter, _ in fastest}
    return tuple(
        replace(
            each, best=fastest[each.adapter, title(each)] is each, roofline_share=ceilings[each.adapter].share(each)
        )
        for each in benchmarks
    )
