"""Asks the user's `verify` about a run's results."""

import numpy as np

from gpureport.config.model import Hook
from gpureport.engines.interface import Buffers
from gpureport.numerics.dtypes import Array, widened
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.worker.hooks.calling import HookError, call_hook, own_float_errors
from gpureport.worker.judging.faults import Fault, flagged
from gpureport.worker.probing import Run
from gpureport.worker.trial.inputs import for_hook

_INDEXES_SHOWN = 8


def verified(scope: Scope, hook: Hook, run: Run, after: Buffers) -> Fault | None:
    arrangement, inputs = run.trial.arrangement, {name: each.seen for name, each in run.trial.inputs.items()}
    results = [*arrangement.scratch.values(), *(arrangement.inputs[name] for name in arrangement.overwritable)]
    with np.errstate(invalid="ignore"):
        got = {
            tensor.name: widened(tensor.read(after[tensor.buffer]))
            for tensor in (*results, *arrangement.outputs.values())
        }
    originals = {
        f"{buffer}_before": value
        for buffer, value in for_hook({n: inputs[n] for n in arrangement.overwritable}).items()
    }
    try:
        with own_float_errors(hook):  # it may count on them to raise
            verdict = call_hook(hook, scope.variables | for_hook(inputs | got), originals)
    except HookError as error:
        if not error.is_assertion:
            raise
        return Fault("mismatch", error.cause, detail=error.detail, location=error.location)
    if isinstance(verdict, str):
        return Fault("mismatch", f"{hook.function} says: {verdict}", location=hook.location) if verdict else None
    try:
        flags = np.asarray(verdict)
    except ValueError:  # a sequence of unlike shapes
        flags = np.asarray(None)
    if verdict is None or (flags.dtype == bool and np.all(verdict)):
        return None
    if flags.dtype != bool or not flags.ndim:
        return Fault("mismatch", f"{hook.function} returned {str(verdict)[:200]}, not True", location=hook.location)
    alike = [name for name, array in got.items() if array.shape == flags.shape and name in arrangement.outputs]
    if len(alike) == 1:
        fault = flagged("mismatch", f"rejected by {hook.function}", alike[0], got[alike[0]], ~flags)
        return replace(fault, location=hook.location)
    return Fault("mismatch", f"{hook.function} is false for {_indexes(~flags)}", location=hook.location)


def _indexes(flags: Array) -> str:
    found = np.argwhere(flags)
    listed = ", ".join(str(index.tolist()) for index in found[:_INDEXES_SHOWN]) + ", ..." * (
        len(found) > _INDEXES_SHOWN
    )
    return f"{len(found):,} of {flags.size:,} elements, at {listed}"
