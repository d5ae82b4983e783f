"""The most that an adapter was measured to do, and how near a kernel comes to it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from gpureport.results.report import Benchmark

_BANDWIDTH = ("copy", "read", "write")
ROOFLINE = (*_BANDWIDTH, "peak")
_OF_THE_MACHINE = (*ROOFLINE, "upload", "readback", "dispatch")


def is_kernel(name: str, variant: str) -> bool:
    """As against a measurement of the machine. A user's check may have such a name, but it has no variant."""
    return name not in _OF_THE_MACHINE or not variant


class Ceilings(NamedTuple):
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
