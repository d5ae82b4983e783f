"""A whole run, which is also the form of report.json, and the names that a run's files and shards go by."""

import platform
import re
from dataclasses import dataclass, field
from typing import Literal

from gpureport.errors import ConfigError
from gpureport.results.accepting import Acceptance
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, ShapeValue
from gpureport.results.comparison import Comparison
from gpureport.results.coverage import FileCoverage
from gpureport.results.identity import Marks
from gpureport.results.proofs import Proof
from gpureport.version import VERSION

FORMAT = 1
DEFAULT_OUT = "gpureport-results"
CAPTURE_MANIFEST = ".gpureport-capture.json"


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


def require_known_format(version: int, name: str) -> None:
    """Ask before anything else is read, since a newer format may have changed all of that."""
    if version > FORMAT:
        raise ConfigError(f"{name} has format {version}, and this gpureport reads up to {FORMAT}; upgrade it")


@dataclass(frozen=True, kw_only=True)
class Header:
    """The opening fields of every JSON document that gpureport writes."""

    format: int = FORMAT
    gpureport: str = VERSION
    os: str = field(default_factory=lambda: platform.system().lower())
    arch: str = field(default_factory=platform.machine)


@dataclass(frozen=True, kw_only=True)
class Report(Header):
    notice: str = ""  # what a reader must know before the verdict: that none of their own shaders ran
    machine: str = field(default_factory=platform.node)
    machine_named: bool = False  # by --machine, not by its host name
    shard: str | None = None  # "I/N"
    seed: int = 0
    config: str = ""  # its path
    config_hash: str = ""
    hook_shaders_hash: str = ""  # of the shaders that hooks supply; only a shard has it
    complete: bool = True
    budget: float = 1.0  # the factor on the sanitizer's budget
    quick: bool = False
    strict: bool = False  # warnings are red
    filter: str | None = None  # the text of -k
    planned: int = 0  # cases that this run set out to do
    seconds: float = 0.0
    adapters: tuple[Adapter, ...] = ()  # those that were chosen to run
    cases: tuple[Case, ...] = ()
    benchmarks: tuple[Benchmark, ...] = ()
    host_bandwidth: tuple[HostBandwidth, ...] = ()
    processor: str = ""  # the host's, where benchmarks ran
    coverage: tuple[FileCoverage, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()  # the entries and the comments that applied
    stale: tuple[Acceptance, ...] = ()  # those of them that match nothing any more
    against: Comparison | None = None
    digests: dict[str, str] = field(default_factory=dict)  # by check, of all that its result depends on
    marks: dict[str, Marks] = field(default_factory=dict)  # by kernel, where there is anything to accept
    proofs: dict[str, Proof] = field(default_factory=dict)  # by check
    merged: bool = False  # written by `merge`
    notes: tuple[str, ...] = ()  # about the run as a whole; they do not change the verdict

    @property
    def is_whole(self) -> bool:
        """So that what it did not find is not there."""
        return self.complete and self.shard is None and self.filter is None and not self.quick and self.budget >= 1

    @property
    def passed(self) -> bool:
        """A shard may be empty or all skipped: `merge` applies that rule to the whole."""
        something_passed = self.shard is not None or any(case.is_passed_or_accepted for case in self.cases)
        return self.complete and something_passed and not any(case.is_red for case in self.cases)


def parse_shard(text: str) -> tuple[int, int] | None:
    """None unless it is I/N, with I from 1 to N."""
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    return (int(match[1]), int(match[2])) if match and 1 <= int(match[1]) <= int(match[2]) else None
