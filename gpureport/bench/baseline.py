"""Earlier benchmarks, and whether today's are slower."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from gpureport.errors import ConfigError, display_path
from gpureport.report.benchmarks import title
from gpureport.report.text import percent, si
from gpureport.results.adapters import Adapter
from gpureport.results.report import Benchmark, Header, require_known_format

_SPREADS_OF_NOISE = 1.5  # Tukey's fence for an outlier


@dataclass(frozen=True, kw_only=True)
class _Host:
    model: str = ""


@dataclass(frozen=True, kw_only=True)
class Baseline(Header):
    """What `bench --json` and the report.json of `run --bench` have in common."""

    adapters: tuple[Adapter, ...]
    benchmarks: tuple[Benchmark, ...]
    host: _Host = field(default_factory=_Host)  # in `bench --json`
    processor: str = ""  # in report.json
    path: str = ""  # where it was read from

    def counterpart(self, benchmark: Benchmark) -> Benchmark | None:
        return next((old for old in self.benchmarks if _identity(old) == _identity(benchmark)), None)

    def require_same(self, adapters: Sequence[Adapter], processor: str) -> None:
        """A new driver is what a baseline is for; another device, or another CPU under a software adapter, is not."""
        timed = {benchmark.adapter for benchmark in self.benchmarks}
        known = {adapter.label: adapter for adapter in self.adapters if adapter.label in timed}
        old_processor = self.processor or self.host.model or processor
        for adapter in adapters:
            if (old := known.get(adapter.label)) is None:
                cause = f"it has no figures for {adapter.label}, only for {', '.join(sorted(timed))}"
            elif _device(old) != _device(adapter):
                cause = f"its {adapter.label} is {_device(old)}, and this one is {_device(adapter)}"
            elif adapter.is_software and old_processor != processor:
                cause = f"its {adapter.label} ran on {old_processor}, and this one runs on {processor}"
            else:
                continue
            raise ConfigError(f"the baseline is from a different adapter: {cause}; record one here, or use --adapter")

    def slowdown(self, benchmark: Benchmark, threshold: float) -> str | None:
        """In words, where it is beyond both the threshold and the noise of the two measurements."""
        if (old := self.counterpart(benchmark)) is None:
            return None
        slower = benchmark.seconds / old.seconds - 1
        noise = _SPREADS_OF_NOISE * (old.spread + benchmark.spread)
        if slower <= max(threshold, noise):
            return None
        times = f"{si(benchmark.seconds, 's')} against {si(old.seconds, 's')}"
        return f"{slower:.0%} slower than the baseline: {times} (threshold {threshold:.0%}, noise {percent(noise)})"


def read_baseline(path: Path) -> Baseline:
    name = f"the baseline {display_path(path)}"
    try:
        data = path.read_bytes()
        # PowerShell's `>` writes UTF-16.
        text = data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig")
        require_known_format(msgspec.json.decode(text, type=Header).format, name)
        baseline = msgspec.json.decode(text, type=Baseline)
    except OSError as error:
        raise ConfigError(f"cannot read {name}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"{name} is not the output of `gpureport bench --json`: {error}") from None
    if not baseline.benchmarks:
        raise ConfigError(f"{name} holds no benchmarks; record one with `gpureport bench --json`")
    if unusable := [old for old in baseline.benchmarks if old.seconds <= 0 or old.spread < 0]:
        raise ConfigError(f"{name} has an impossible time for {title(unusable[0])}")
    return replace(baseline, path=display_path(path))


def _identity(benchmark: Benchmark) -> tuple[object, ...]:
    return benchmark.adapter, benchmark.name, benchmark.variant, benchmark.dtype, benchmark.shape


def _device(adapter: Adapter) -> str:
    without_versions = re.sub(r"\s*\([^()]*\d[^()]*\)", "", adapter.name)
    return f"'{without_versions}' ({adapter.vendor}, {adapter.device_type}, {adapter.backend})"
