"""The geometry of a roofline chart: arithmetic rate against flops per byte, both on log scales."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from gpureport.report.ceilings import Ceilings, is_kernel
from gpureport.report.rankings import Ranking
from gpureport.report.units import si
from gpureport.results.report import Benchmark

# The plot area, in the SVG's units.
WIDTH = 400
HEIGHT = 260
_MAX_TICKS = 7


class Tick(NamedTuple):
    at: float
    label: str


class Roof(NamedTuple):
    dtype: str
    flops_per_s: float
    corners: list[tuple[float, float]]


class Point(NamedTuple):
    x: float
    y: float
    benchmark: Benchmark
    number: int | None  # only the fastest variant of a measurement is numbered


class Roofline(NamedTuple):
    bytes_per_s: float
    roofs: list[Roof]
    points: list[Point]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


class _Axis(NamedTuple):
    """Whole decades, from 10**low at `start` to 10**high at `end`."""

    low: int
    high: int
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "_Axis":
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
    kernels = [
        (variant.flops_per_s / variant.bytes_per_s, variant.flops_per_s, variant, place == 0)
        for ranking in rankings
        for place, variant in enumerate(ranking.variants)
        if variant.flops_per_s and variant.bytes_per_s and is_kernel(variant.name, variant.variant)
    ]
    if not (bandwidth and peaks):
        return None

    ridges = [peak / bandwidth for peak in peaks.values()]
    x = _Axis.around([*ridges, *(intensity for intensity, *_ in kernels)], 0, WIDTH)
    leftmost = 10.0**x.low
    y = _Axis.around([bandwidth * leftmost, *peaks.values(), *(rate for _, rate, *_ in kernels)], HEIGHT, 0)
    foot = (0.0, y.place(bandwidth * leftmost))
    roofs = [
        Roof(dtype, peak, [foot, (x.place(peak / bandwidth), y.place(peak)), (WIDTH, y.place(peak))])
        for dtype, peak in peaks.items()
    ]
    numbers = iter(range(1, len(kernels) + 1))
    points = [
        Point(x.place(intensity), y.place(rate), variant, next(numbers) if fastest else None)
        for intensity, rate, variant, fastest in kernels
    ]
    x_ticks = [Tick(x.place(value), f"{value:g}") for value in x.decades()]
    y_ticks = [Tick(y.place(value), si(value, "").replace(".00", "").replace(".0", "")) for value in y.decades()]
    return Roofline(bandwidth, roofs, points, x_ticks, y_ticks)
