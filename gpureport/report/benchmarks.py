"""Benchmarks arranged for reading: the variants of each measurement ranked, and placed under their roofline."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Self

from msgspec import Struct

from gpureport.report.findings import grouped
from gpureport.report.text import percent, si
from gpureport.results.report import Benchmark

_FLOP_COUNTING = "A multiply-add counts as two flops. Times are medians; the spread is the interquartile range."
_BANDWIDTH = ("copy", "read", "write")
ROOFLINE = (*_BANDWIDTH, "peak")
_OF_THE_MACHINE = (*ROOFLINE, "upload", "readback", "dispatch")
# The roofline's plot area, in the SVG's units.
PLOT_WIDTH = 400
PLOT_HEIGHT = 260
_MAX_TICKS = 7


class Ranking(Struct, frozen=True):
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
    variants = grouped(benchmarks, lambda benchmark: (benchmark.adapter, title(benchmark)))
    return [Ranking(*key, sorted(group, key=_speed, reverse=True)) for key, group in variants.items()]


def footnote(benchmarks: Sequence[Benchmark]) -> str:
    return " ".join([*remarks(benchmarks), _FLOP_COUNTING])


def title(benchmark: Benchmark) -> str:
    shape = ",".join(f"{name}={value}" for name, value in benchmark.shape.items())
    return " ".join(filter(None, (benchmark.name, benchmark.dtype, shape and f"[{shape}]")))


def rates(benchmark: Benchmark) -> list[str]:
    measured = ((benchmark.flops_per_s, "flop/s"), (benchmark.bytes_per_s, "B/s"))
    return [si(rate, unit) for rate, unit in measured if rate]


def timing(benchmark: Benchmark) -> str:
    return si(benchmark.seconds, "s") + (f", spread {percent(benchmark.spread)}" if benchmark.spread else "")


def standing(benchmark: Benchmark) -> list[str]:
    """Its time, and its share of the roofline if it has one."""
    share = benchmark.roofline_share
    return [timing(benchmark), *([] if share is None else [f"{percent(share)} of roofline"])]


def _speed(benchmark: Benchmark) -> float:
    return benchmark.flops_per_s or benchmark.bytes_per_s or (1 / benchmark.seconds if benchmark.seconds else 0.0)


def is_kernel(name: str, variant: str) -> bool:
    """As against a measurement of the machine. A user's check may have such a name, but it has no variant."""
    return name not in _OF_THE_MACHINE or not variant


class Ceilings(Struct, frozen=True):
    """The most that an adapter was measured to do."""

    bytes_per_s: float  # zero where it was not measured
    peaks: dict[str, float]  # flop/s, by type

    @classmethod
    def among(cls, benchmarks: Iterable[Benchmark], adapter: str) -> Self:
        own = [each for each in benchmarks if each.adapter == adapter and not is_kernel(each.name, each.variant)]
        return cls(
            max((each.bytes_per_s or 0.0 for each in own if each.name in _BANDWIDTH), default=0.0),
            {each.dtype: each.flops_per_s for each in own if each.name == "peak" and each.flops_per_s},
        )

    def share(self, kernel: Benchmark) -> float | None:
        """The least time that its flops or its bytes allow, over the time that it took."""
        if not is_kernel(kernel.name, kernel.variant):
            return None
        # A kernel on f16 data is free to compute in f32, which is the faster on a CPU.
        peak = max(self.peaks.get(kernel.dtype, 0.0), self.peaks.get("f32", 0.0))
        pairs = ((kernel.bytes_per_s, self.bytes_per_s), (kernel.flops_per_s, peak))
        return max((rate / ceiling for rate, ceiling in pairs if rate and ceiling), default=None)


def remarks(benchmarks: Sequence[Benchmark]) -> list[str]:
    """For each adapter, why its roofline is missing or was exceeded."""
    kernels = [each for each in benchmarks if is_kernel(each.name, each.variant)]
    said = []
    for adapter in dict.fromkeys(kernel.adapter for kernel in kernels):
        ceilings = Ceilings.among(benchmarks, adapter)
        measured = {"bandwidth": ceilings.bytes_per_s, "peak arithmetic": ceilings.peaks.get("f32")}
        if missing := [name for name, rate in measured.items() if not rate]:
            said.append(f"The roofline of {adapter} is incomplete: it has no figure for {' or '.join(missing)}.")
        if any((kernel.roofline_share or 0) > 1 for kernel in kernels if kernel.adapter == adapter):
            said.append(
                f"A kernel is above the roofline of {adapter}: its data stays in a cache, it does less work than is"
                " counted, or the machine was busy while the roofline was measured."
            )
    return said


class Point(Struct, frozen=True):
    x: float
    y: float
    benchmark: Benchmark
    number: int | None  # only the fastest variant of a measurement is numbered


class Roofline(Struct, frozen=True):
    """A chart of arithmetic rate against flops per byte, both on log scales."""

    ceilings: Ceilings
    roofs: dict[str, list[tuple[float, float]]]  # the corners of each type's
    points: list[Point]
    undrawn: list[Benchmark]  # with a share of the roofline, but no flops or no bytes to place them by
    x_ticks: dict[str, float]  # where each label stands
    y_ticks: dict[str, float]


class _Axis(Struct, frozen=True):
    """Whole decades, from 10**low at `start` to 10**high at `end`."""

    low: int
    high: int
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> Self:
        return cls(math.floor(math.log10(min(values)) - 0.1), math.ceil(math.log10(max(values)) + 0.1), start, end)

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def decades(self) -> list[float]:
        step = math.ceil((self.high - self.low + 1) / _MAX_TICKS)
        return [10.0**power for power in range(self.low, self.high + 1, step)]


def roofline(rankings: Sequence[Ranking]) -> Roofline | None:
    """The chart for one adapter's rankings, or None where its ceilings were not measured."""
    ceilings = Ceilings.among(chain.from_iterable(ranking.variants for ranking in rankings), rankings[0].adapter)
    bandwidth, peaks = ceilings.bytes_per_s, ceilings.peaks
    if not (bandwidth and peaks):
        return None
    kernels = [
        (variant.flops_per_s / variant.bytes_per_s, variant.flops_per_s, variant, place == 0)
        for ranking in rankings
        for place, variant in enumerate(ranking.variants)
        if variant.flops_per_s and variant.bytes_per_s and is_kernel(variant.name, variant.variant)
    ]
    ridges = [peak / bandwidth for peak in peaks.values()]
    x = _Axis.around([*ridges, *(intensity for intensity, *_ in kernels)], 0, PLOT_WIDTH)
    leftmost = 10.0**x.low
    y = _Axis.around([bandwidth * leftmost, *peaks.values(), *(rate for _, rate, *_ in kernels)], PLOT_HEIGHT, 0)
    foot = (0.0, y.place(bandwidth * leftmost))
    roofs = {
        dtype: [foot, (x.place(peak / bandwidth), y.place(peak)), (PLOT_WIDTH, y.place(peak))]
        for dtype, peak in peaks.items()
    }
    numbers = count(1)
    points = [
        Point(x.place(intensity), y.place(rate), variant, next(numbers) if fastest else None)
        for intensity, rate, variant, fastest in kernels
    ]
    x_ticks = {f"{value:g}": x.place(value) for value in x.decades()}
    y_ticks = {si(value, "").replace(".00", "").replace(".0", ""): y.place(value) for value in y.decades()}
    fastest = (ranking.variants[0] for ranking in rankings)
    undrawn = [each for each in fastest if each.roofline_share and not (each.flops_per_s and each.bytes_per_s)]
    return Roofline(ceilings, roofs, points, undrawn, x_ticks, y_ticks)
