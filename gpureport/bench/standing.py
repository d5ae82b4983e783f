"""Where a benchmark stands: among its variants, and under its adapter's roofline."""

from collections.abc import Sequence
from dataclasses import replace

from gpureport.report.rankings import title
from gpureport.results.benchmarks import Benchmark

# These measure the machine and not a kernel.
_CEILINGS = ("copy", "peak", "upload", "readback", "dispatch")


def place(benchmarks: Sequence[Benchmark]) -> tuple[Benchmark, ...]:
    """With `best` and `roofline_share` filled in."""
    fastest: dict[tuple[str, str], Benchmark] = {}
    for benchmark in sorted(benchmarks, key=lambda benchmark: benchmark.seconds):
        fastest.setdefault((benchmark.adapter, title(benchmark)), benchmark)
    return tuple(
        replace(each, best=fastest[each.adapter, title(each)] is each, roofline_share=_share(each, benchmarks))
        for each in benchmarks
    )


def _share(kernel: Benchmark, benchmarks: Sequence[Benchmark]) -> float | None:
    """The least time that its flops or its bytes allow, over the time that it took."""
    if _is_ceiling(kernel):
        return None
    ceilings = [other for other in benchmarks if other.adapter == kernel.adapter and _is_ceiling(other)]
    bandwidth = next((other.bytes_per_s for other in ceilings if other.name == "copy"), None)
    peaks = {other.dtype: other.flops_per_s for other in ceilings if other.name == "peak"}
    pairs = ((kernel.bytes_per_s, bandwidth), (kernel.flops_per_s, peaks.get(kernel.dtype, peaks.get("f32"))))
    return max((rate / ceiling for rate, ceiling in pairs if rate and ceiling), default=None)


def _is_ceiling(benchmark: Benchmark) -> bool:
    # A user's check may have one of these names, but it has no variant.
    return benchmark.name in _CEILINGS and bool(benchmark.variant)
