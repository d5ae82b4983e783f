"""Benchmarks arranged for reading: the variants of one measurement together, fastest first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpureport.report import ceilings
from gpureport.report.units import percent, si
from gpureport.results.report import Benchmark

_FLOP_COUNTING = "A multiply-add counts as two flops. Times are medians; the spread is the interquartile range."


class Ranking(NamedTuple):
    adapter: str
    title: str
    variants: list[Benchmark]  # fastest first

    def share_of_fastest(self, variant: Benchmark) -> float:
        fastest = _speed(self.variants[0])
        return _speed(variant) / fastest if fastest > 0 else 0.0

    def marks(self, variant: Benchmark) -> list[str]:
        marks = {"fastest": variant.best and len(self.variants) > 1, "built-in": variant.builtin}
        return [mark for mark, applies in marks.items() if applies]


def rank(benchmarks: Iterable[Benchmark]) -> list[Ranking]:
    variants: dict[tuple[str, str], list[Benchmark]] = defaultdict(list)
    for benchmark in benchmarks:
        variants[benchmark.adapter, title(benchmark)].append(benchmark)
    return [Ranking(*key, sorted(group, key=_speed, reverse=True)) for key, group in variants.items()]


def footnote(benchmarks: Sequence[Benchmark]) -> str:
    return " ".join([*ceilings.remarks(benchmarks), _FLOP_COUNTING])


def title(benchmark: Benchmark) -> str:
    shape = ",".join(f"{name}={value}" for name, value in benchmark.shape.items())
    return " ".join(filter(None, (benchmark.name, benchmark.dtype, shape and f"[{shape}]")))


def rates(benchmark: Benchmark) -> list[str]:
    measured = ((benchmark.flops_per_s, "flop/s"), (benchmark.bytes_per_s, "B/s"))
    return [si(rate, unit) for rate, unit in measured if rate]


def timing(benchmark: Benchmark) -> str:
    return si(benchmark.seconds, "s") + (f", spread {percent(benchmark.spread)}" if benchmark.spread else "")


def _speed(benchmark: Benchmark) -> float:
    return benchmark.flops_per_s or benchmark.bytes_per_s or (1 / benchmark.seconds if benchmark.seconds else 0.0)
