"""Takes the measurements one at a time, so that none disturbs another, and holds them to the baseline."""

import codecs
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from gpureport.bench.plan import Measurement, Subject, plan_subjects
from gpureport.config.model import Config
from gpureport.errors import ConfigError, display_path
from gpureport.hardware.bandwidth import measure_bandwidth
from gpureport.hardware.host import describe_host
from gpureport.records import replace
from gpureport.report.benchmarks import ROOFLINE, Ceilings, is_kernel, title
from gpureport.report.text import percent, si
from gpureport.results.adapters import SIMULATOR, Adapter
from gpureport.results.cases import Case, Finding
from gpureport.results.report import Benchmark, Header, HostBandwidth, Report, require_known_format
from gpureport.results.verdict import conclude
from gpureport.runner.adapters import start_discovery
from gpureport.runner.known import entries_for, tolerate
from gpureport.runner.messages import Done
from gpureport.runner.pool import Pool

_HOST_ID = "host/bench:bandwidth"
_REFERENCE_BYTES = 200  # for each input element: softmax's float64 values and bounds take 150
_LONGEST_DISPATCH_S = 1.0  # Windows resets a GPU that is busy for two seconds
_SPREADS_OF_NOISE = 1.5  # Tukey's fence for an outlier


class BenchOptions(Struct, frozen=True, kw_only=True):
    """Where one is not set, the config decides."""

    filter: str | None = None
    use: Sequence[str] = ()
    require: Sequence[str] = ()
    seed: int | None = None
    timeout_s: float | None = None
    duration_s: float
    baseline: "Baseline | None" = None
    threshold: float  # a share of the baseline's time


class Results(Struct, frozen=True):
    bandwidth: tuple[HostBandwidth, ...]
    benchmarks: tuple[Benchmark, ...]
    cases: tuple[Case, ...]  # what was not timed, and what was too slow
    complete: bool
    processor: str
    baseline: "Baseline | None"
    seconds: float

    def added_to(self, report: Report) -> Report:
        joined = replace(
            report,
            cases=(*report.cases, *self.cases),
            seconds=report.seconds + self.seconds,
            benchmarks=self.benchmarks,
            host_bandwidth=self.bandwidth,
            processor=self.processor,
            complete=report.complete and self.complete,
            notes=report.notes if self.complete else (*report.notes, "the benchmarks did not finish"),
        )
        return conclude(joined)


class Session:
    def __init__(self, config: Config, options: BenchOptions, pool: Pool) -> None:
        """Raises ConfigError for a bad `bench` key, and for a baseline that cannot be compared."""
        seed = config.seed if options.seed is None else options.seed
        config = replace(config, seed=seed, timeout_s=options.timeout_s or config.timeout_s)
        self._config, self._options, self._pool = config, options, pool
        self.host = describe_host()
        self.found = start_discovery(pool, options.use or config.use, options.require or config.require)()
        if any(adapter.label == SIMULATOR for adapter in self.found.chosen):
            raise ConfigError("the simulator's speed says nothing about a GPU, so it runs no benchmarks")
        if options.baseline:
            options.baseline.require_same(self.found.chosen, self.host.model)
        subjects = [
            each for adapter in self.found.chosen for each in plan_subjects(config, adapter, options.duration_s)
        ]
        self._subjects = _matching(subjects, options.filter or "")
        self._with_host = (options.filter or "") in _HOST_ID

    def require_work(self) -> None:
        if self.found.chosen and not (self._subjects or self._with_host):
            raise ConfigError(f"no benchmark's id contains '{self._options.filter}'")

    def run(self, on_start: Callable[[str], None] = lambda progress: None) -> Results:
        started = time.perf_counter()
        bandwidth: tuple[HostBandwidth, ...] = ()
        if self._with_host and not self._pool.interrupted:
            on_start(_HOST_ID)
            bandwidth = measure_bandwidth(self.host, self._options.duration_s / 4)
        benchmarks: list[Benchmark] = []
        cases = []
        for number, subject in enumerate(self._subjects, 1):
            if self._pool.interrupted:
                break
            on_start(f"[{number}/{len(self._subjects)}] {subject.id}")
            if why := why_left_out(subject, benchmarks, self.host.memory_bytes):
                cases.append(subject.request.case(Finding(kind="unsupported", message=why)))
                continue
            benchmark, case = self._judged(subject)
            if benchmark:
                benchmarks.append(benchmark)
            if case.status != "passed" and not self._pool.interrupted:
                cases.append(self._completed(subject, case))
        complete, baseline, seconds = not self._pool.interrupted, self._options.baseline, time.perf_counter() - started
        return Results(bandwidth, place(benchmarks), tuple(cases), complete, self.host.model, baseline, seconds)

    def _judged(self, subject: Subject) -> tuple[Benchmark | None, Case]:
        baseline, threshold = self._options.baseline, self._options.threshold
        first, case = self._measured(subject)
        if not (first and baseline and baseline.slowdown(first, threshold)):
            return first, case
        # A busy neighbour can slow every sample of one measurement alike, so a slowdown has to show twice.
        second, case = self._measured(subject)
        better = second and min(first, second, key=lambda benchmark: benchmark.seconds)
        if better and (message := baseline.slowdown(better, threshold)):
            case = subject.request.case(Finding(kind="slowdown", message=message))
        return better, case

    def _measured(self, subject: Subject) -> tuple[Benchmark | None, Case]:
        outcome = self._pool.call(subject.task)
        if not isinstance(outcome, Done):
            return None, subject.request.case(outcome.finding)
        measured: Measurement = outcome.value
        if measured.timing is None:
            return None, measured.case
        seconds = measured.timing.seconds
        moved_bytes = measured.moved_bytes if subject.bytes is None else subject.bytes
        benchmark = Benchmark(
            adapter=subject.request.adapter,
            name=subject.name,
            variant=subject.variant,
            dtype=measured.dtype,
            shape={name: value for name, value in subject.request.shape.items() if value != measured.dtype},
            seconds=seconds,
            spread=measured.timing.spread,
            flops_per_s=subject.flops / seconds if subject.flops else None,
            bytes_per_s=moved_bytes / seconds or None,
            builtin=subject.builtin,
        )
        return benchmark, measured.case

    def _completed(self, subject: Subject, case: Case) -> Case:
        if not case.is_red:
            return case
        words = ["gpureport", "bench", *(["-c", display_path(self._config.path)] if self._config.path else [])]
        words += ["-k", subject.id, "--adapter", subject.request.adapter]
        words += ["--seed", str(self._options.seed)] if self._options.seed is not None else []
        if case.kind == "slowdown" and self._options.baseline:
            words += ["--baseline", self._options.baseline.path, "--threshold", f"{100 * self._options.threshold:g}"]
        case = replace(case, rerun=shlex.join(words))
        if subject.check is None:
            return case
        known = entries_for(subject.check, subject.request.shape, subject.request.adapter, self.found.listed)
        return tolerate(replace(case, known=known), subject.check)


def _matching(subjects: Sequence[Subject], text: str) -> list[Subject]:
    """A kernel brings along the ceilings that it is placed against."""
    placed = {each.request.adapter for each in subjects if text in each.id and is_kernel(each.name, each.variant)}
    return [
        each
        for each in subjects
        if text in each.id or (each.request.adapter in placed and each.variant and each.name in ROOFLINE)
    ]


def why_left_out(subject: Subject, earlier: Sequence[Benchmark], memory_bytes: int) -> str | None:
    """The suite's largest shapes are for large machines."""
    if subject.name not in ROOFLINE and (needed := subject.input_elements * _REFERENCE_BYTES) > memory_bytes:
        return f"its reference needs a host with {si(needed, 'B')} of memory"
    kernel = subject.request.adapter, subject.name, subject.variant, subject.request.shape.get("type")
    rate = max((b.flops_per_s or 0 for b in earlier if (b.adapter, b.name, b.variant, b.dtype) == kernel), default=0)
    if not (subject.variant and subject.flops and rate) or subject.flops / rate <= _LONGEST_DISPATCH_S:
        return None
    return f"one dispatch would take about {si(subject.flops / rate, 's')}, long enough for a driver to reset the GPU"


def place(benchmarks: Sequence[Benchmark]) -> tuple[Benchmark, ...]:
    """With where each stands: among its variants, and under its adapter's roofline."""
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
