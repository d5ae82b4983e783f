"""What to time on an adapter: the shipped suite, the transfers, and the config's checks that have a `bench` key."""

import math
import os
from itertools import chain
from pathlib import Path

from msgspec import Struct

from gpureport.bench.sampling import Timing
from gpureport.config.expressions.syntax import Expression
from gpureport.config.loader import load_config
from gpureport.config.model import Check, Config, Shape
from gpureport.plan.cases import plan_case
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope
from gpureport.plan.sweeps import expand_shapes, shape_label
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.cases import BENCHMARK_PREFIX, Case
from gpureport.runner.messages import Task

SUITE = Path(__file__).parent / "kernels/suite.yml"
_ROUND_TRIP = "dispatch/round-trip"
_TRANSFERS = {"upload": "write-buffer", "readback": "mapped"}
_TRANSFER_BYTES = 64 << 20
# glibc then reuses a large array's memory. Taking fresh pages for each is over half of what a reference costs.
_KEEP_FREED_MEMORY = (("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", str(1 << 40)))


class Subject(Struct, frozen=True, kw_only=True):
    """One thing to time, at one shape, on one adapter."""

    request: CaseRequest
    name: str
    variant: str  # empty for the config's own checks
    task: Task
    check: Check | None = None
    builtin: bool = False
    input_elements: int = 0  # of a shipped kernel
    flops: float | None = None
    bytes: float | None = None  # None leaves it to the sizes of the inputs and outputs

    @property
    def id(self) -> str:
        return f"{self.request.adapter}/{self.request.name}"


class Measurement(Struct, frozen=True):
    case: Case  # the verification
    timing: Timing | None = None  # only where that passed
    dtype: str = ""
    moved_bytes: int = 0


def plan_subjects(config: Config, adapter: Adapter, duration_s: float) -> list[Subject]:
    """Raises ConfigError for what is wrong with a `bench` key."""
    kind = "software" if adapter.is_software else "hardware"
    subjects = [_transfer(name, adapter, config.seed, duration_s) for name in _TRANSFERS]
    suite = replace(load_config(SUITE), seed=config.seed)
    by_work: dict[tuple[str, str], list[Subject]] = {}  # variants run in a row, so that they can share a reference
    for check in suite.checks:
        name, _, variant = check.name.partition("/")
        for shape in _shapes(check):
            if shape.pop("only", kind) == kind:
                subject = _kernel(suite, check, shape, adapter, duration_s, name, variant)
                scope = Scope(check, shape)
                elements = sum(math.prod(scope.shape_of(spec) or ()) for spec in check.inputs.values())
                subject = replace(subject, builtin=check.builtin, input_elements=elements)
                by_work.setdefault((name, shape_label(shape)), []).append(subject)
    subjects += chain.from_iterable(by_work.values())
    for check in config.checks:
        for shape in _shapes(check):
            plan_case(check, shape)
            subjects.append(_kernel(config, check, shape, adapter, duration_s, check.name, ""))
    return subjects


def _shapes(check: Check) -> list[Shape]:
    return expand_shapes(check, check.bench.sweeps or check.sweeps) if check.bench else []


def _kernel(
    config: Config, check: Check, shape: Shape, adapter: Adapter, duration_s: float, name: str, variant: str
) -> Subject:
    assert check.bench
    # Brief, since simulating a shape that keeps a GPU busy would take many minutes.
    request = CaseRequest(BENCHMARK_PREFIX + check.name, shape, adapter.label, config.seed, is_brief=True)
    work = (adapter.label, name, shape_label(shape), config.seed) if variant else None
    task = Task(
        "gpureport.worker.timing:time_kernel",
        (request, duration_s, bool(variant) and check.name == _ROUND_TRIP, work),
        timeout_s=config.timeout_s + 4 * duration_s,
        adapter=adapter.label,
        environment=_environment(adapter),
        announces=True,
        shared=check,
    )
    scope = Scope(check, shape)
    flops, size_bytes = (_count(scope, expression) for expression in (check.bench.flops, check.bench.bytes))
    return Subject(request=request, name=name, variant=variant, task=task, check=check, flops=flops, bytes=size_bytes)


def _environment(adapter: Adapter) -> tuple[tuple[str, str], ...]:
    """A GPU's shapes need every core for their reference. Beside a software adapter, idle threads would spin."""
    return () if adapter.is_software else (("OPENBLAS_NUM_THREADS", str(os.cpu_count() or 1)), *_KEEP_FREED_MEMORY)


def _count(scope: Scope, expression: Expression | None) -> float | None:
    if expression is None:
        return None
    if not 0 <= (count := scope.number(expression)) < math.inf:
        raise expression.error(f"a count of flops or bytes is finite and not negative, and this is {count}{scope.at()}")
    return count


def _transfer(name: str, adapter: Adapter, seed: int, duration_s: float) -> Subject:
    request = CaseRequest(BENCHMARK_PREFIX + name, {"bytes": _TRANSFER_BYTES}, adapter.label, seed)
    arguments = (request, duration_s, name == "upload")
    timeout_s = 60 + 4 * duration_s
    task = Task("gpureport.worker.timing:time_transfer", arguments, timeout_s, adapter.label, _environment(adapter))
    return Subject(request=request, name=name, variant=_TRANSFERS[name], task=task)
