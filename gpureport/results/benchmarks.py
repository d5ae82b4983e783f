"""What `gpureport bench` measured."""

from dataclasses import dataclass, field
from typing import Literal

from gpureport.results.cases import ShapeValue


@dataclass(frozen=True, kw_only=True)
class HostBandwidth:
    level: Literal["l1", "memory"]
    threads: int
    bytes_per_s: float
    bytes_per_s_per_thread: float


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    adapter: str
    name: str  # copy, peak, upload, readback, dispatch, matmul, or a check's name
    variant: str
    dtype: str
    shape: dict[str, ShapeValue] = field(default_factory=dict)
    seconds: float  # the median
    spread: float = 0.0  # the interquartile range, as a share of the median
    flops_per_s: float | None = None
    bytes_per_s: float | None = None
    best: bool = False  # the fastest variant of its adapter, name, dtype and shape
    builtin: bool = False  # the variant that the built-in check uses
    roofline_share: float | None = None
