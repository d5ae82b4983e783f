"""The worker's side of `gpureport bench`: verifies a piece of work, and only then times it."""

import contextlib
import math
import time
from collections.abc import Hashable

import numpy as np

from gpureport.bench.plan import Measurement
from gpureport.bench.sampling import Clock, Timing, sample
from gpureport.case.context import Announce, Context
from gpureport.case.loading import gap_in
from gpureport.case.oracles.inspection import inspect
from gpureport.case.pipeline import run_case
from gpureport.case.runs import Run
from gpureport.case.trial.model import Arrangement, Trial
from gpureport.config.model import Check
from gpureport.engines.interface import Buffers, buffers_in
from gpureport.engines.webgpu.adapters import open_device
from gpureport.engines.webgpu.engine import open_webgpu
from gpureport.engines.webgpu.timing import MAX_REPEATS, KernelClock, TransferClock
from gpureport.errors import UserError
from gpureport.numerics.dtypes import short_name
from gpureport.numerics.values import EVERYDAY
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import Tensor
from gpureport.plan.commands import commands_of, fitted_commands
from gpureport.plan.request import CaseRequest
from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, Finding

_SAMPLED_AT: dict[str, float] = {}  # when each adapter was last kept busy


class SharedTrial:
    """Lets the variants of a benchmark share one float64 reference, which costs far more than running them does.

    It holds one trial at a time, since a large one takes gigabytes.
    """

    def __init__(self) -> None:
        self._work: Hashable = None
        self._trial: Trial | None = None
        self._right: Buffers = {}  # a result that was judged. Most variants repeat it bit for bit.

    def keep(self, work: Hashable, trial: Trial | None) -> None:
        self._work, self._trial, self._right = work, trial, {}

    def passed_by(self, work: Hashable, check: Check, request: CaseRequest) -> Trial | None:
        """The trial with this check's kernels in it, if it is of the same `work` and they get all of it right.

        None is no verdict: the check then needs a case of its own, which can say what is wrong.
        """
        if self._trial and work == self._work:
            with contextlib.suppress(UserError), np.errstate(all="ignore"):
                if passed := self._tried(self._trial, check, request):
                    return passed
        self.keep(None, None)
        return None

    def _tried(self, shared: Trial, check: Check, request: CaseRequest) -> Trial | None:
        context = Context(check, request)
        if gap_in(context.engine, context.kernels):
            return None
        trial = _with_kernels(shared, context.blueprint)
        (outcome,) = context.engine.execute([trial.job])
        if outcome.halt:
            return None
        result = outcome.buffers
        is_same = bool(result) and all(np.array_equal(result[name], self._right.get(name, ())) for name in result)
        if not is_same and inspect(context, Run(trial), result).fault:
            return None
        self._right = result
        return trial


def _with_kernels(trial: Trial, blueprint: Blueprint) -> Trial:
    sizes = trial.arrangement.sizes
    commands, params = commands_of(blueprint, sizes, trial.arrangement.textures)
    arrangement = replace(trial.arrangement, commands=fitted_commands(blueprint.scope, commands, sizes), params=params)
    return replace(trial, arrangement=arrangement, contents={name: trial.contents[name] for name in sizes} | params)


_SHARED = SharedTrial()


def time_kernel(
    check: Check, request: CaseRequest, duration_s: float, round_trip: bool, work: Hashable | None, announce: Announce
) -> Measurement:
    """`work` is the same for checks that compute the same from the same buffers, and None for one that stands alone."""
    announce("verifying", ())
    if trial := _SHARED.passed_by(work, check, request):
        case = request.case()
    else:
        # Shipped kernels run on data that f16 holds exactly, and so need no second run in f32.
        case, trial = _verified(replace(check, builtin=True) if work else check, request, announce)
        if work:
            _SHARED.keep(work, trial)
    if trial is None:
        return Measurement(case)

    announce("timing", ())
    engine, arrangement = open_webgpu(request.adapter), trial.arrangement
    device, job = engine.device, trial.job
    clock = KernelClock(
        device, (job, engine.pipelines(job)), {arrangement.inputs[name].buffer for name in arrangement.overwritable}
    )
    timing = _sampled(clock.round_trip if round_trip else clock.on_device, duration_s, device.adapter)
    bound = buffers_in(job.commands)
    moved = [t for t in (*arrangement.inputs.values(), *arrangement.outputs.values()) if t.buffer in bound]
    moved = moved or list(arrangement.scratch.values())  # with no outputs, the result lies there
    narrowest = min((t.dtype for t in moved), key=lambda dtype: (dtype.kind != "f", dtype.itemsize))
    moved_bytes = sum(int(min(t.view.size, t.view.span) * _element_bytes(arrangement, t)) for t in moved)
    return Measurement(case, timing, short_name(narrowest), moved_bytes)


def _element_bytes(arrangement: Arrangement, tensor: Tensor) -> float:
    format_ = arrangement.narrow_format(tensor.name)
    return format_.texel_bytes / format_.channels if format_ else tensor.itemsize


def _verified(check: Check, request: CaseRequest, announce: Announce) -> tuple[Case, Trial | None]:
    # One family is enough, unless its bound is too loose to judge anything, as it is for a long sum in f16.
    passed: list[Trial] = []
    for family in [family for family in check.values if family in EVERYDAY] or check.values:
        announce(f"verifying on {family} values", ())
        case = run_case(replace(check, values=(family,), probes=()), request, on_pass=passed.append).case
        if case.kind != "unjudged":
            break
    return case, passed[0] if case.status == "passed" else None


def time_transfer(request: CaseRequest, duration_s: float, upward: bool) -> Measurement:
    sent = np.frombuffer(np.random.default_rng(request.seed).bytes(int(request.shape["bytes"])), np.uint8)
    device = open_device(request.adapter)
    clock = TransferClock(device, sent)
    clock.upload(1)
    clock.readback(1)
    if wrong := int(np.count_nonzero(clock.received != sent)):
        message = f"{wrong:,} of {sent.size:,} bytes changed on their way to the adapter and back"
        return Measurement(request.case(Finding(kind="mismatch", message=message)))
    timing = _sampled(clock.upload if upward else clock.readback, duration_s, device.adapter)
    return Measurement(request.case(), timing, "u8", sent.size)


def _sampled(clock: Clock, duration_s: float, adapter: Adapter) -> Timing:
    idle_s = time.perf_counter() - _SAMPLED_AT.get(adapter.label, -math.inf)
    timing = sample(clock, duration_s, MAX_REPEATS, adapter.is_software, idle_s)
    _SAMPLED_AT[adapter.label] = time.perf_counter()
    return timing
