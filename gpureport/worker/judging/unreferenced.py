"""What is wrong with an output whatever its formula: an element that nothing wrote, or a NaN made from numbers."""

import re
from weakref import WeakKeyDictionary

import numpy as np

from gpureport.config.model import buffer_of
from gpureport.engines.interface import Buffers
from gpureport.engines.simulator.checkers.origins import FiniteArithmetic
from gpureport.numerics.dtypes import Array, convert
from gpureport.numerics.values import EVERYDAY, UNIFORM
from gpureport.plan.buffers import poison
from gpureport.plan.scope import Scope
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Constant, terms_within
from gpureport.wgsl.values import arrays_of
from gpureport.worker.hooks.calling import HookError, accepts
from gpureport.worker.judging.faults import Fault, flagged
from gpureport.worker.judging.replaying import simulated
from gpureport.worker.judging.unwritten_texels import surely_unwritten
from gpureport.worker.judging.verifying import verified
from gpureport.worker.probing import Run
from gpureport.worker.trial.model import Trial

_PADDING = re.compile(r"\.(_|pad|unused|reserved)[^.]*$", re.IGNORECASE)
_LEAST_TELLING_BYTES = 4
_ONE_VECTOR = 4
_FIX_UNWRITTEN = (
    "Write every element, and check that the dispatch covers the whole output. If some are meant to stay as they"
    " were, list '{}' under `inputs` too."
)
_FIX_NAN = "Guard the operation that makes it. If the kernel never gets such inputs, give them a `range`."
_without_own_nans: WeakKeyDictionary[Trial, Buffers | None] = WeakKeyDictionary()


def with_no_reference(scope: Scope, run: Run, name: str, after: Buffers) -> Fault | None:
    trial, verify = run.trial, scope.check.verify
    got = trial.read(name, after)
    if (flags := unwritten_elements(trial, name, got)).any() and not _is_unneeded(scope, run, name, after, flags):
        return flagged("unwritten", "never written", name, got, flags, _FIX_UNWRITTEN.format(buffer_of(name)))
    # `verify` may well excuse an overflow on extreme values, or ask for NaN.
    if (verify and trial.values.family not in EVERYDAY) or not (flags := _nans_from_numbers(trial, name, got)).any():
        return None
    if verify and _rejects(scope, run, name, after, flags, 0):
        return None
    return flagged("mismatch", "NaN from finite inputs", name, got, flags, "" if trial.is_replay else _FIX_NAN)


def _is_unneeded(scope: Scope, run: Run, name: str, after: Buffers, unwritten: Array) -> bool:
    """Whether `verify` judges this output by its written elements alone.

    That it has accepted the poison is not enough, since many a test lets NaN through.
    """
    if not (scope.check.verify and accepts(scope.check.verify, buffer_of(name))):
        return False
    dtype = run.trial.arrangement.outputs[name].dtype
    large = 60_000 if dtype.kind == "f" else np.iinfo(dtype).max
    fills = (0, large, 1 if dtype.kind == "u" else -large)
    if any(_rejects(scope, run, name, after, unwritten, fill) for fill in fills):
        return False
    if unwritten.all():
        return unwritten.size <= _ONE_VECTOR  # as the part below the diagonal is, in a matrix of one row
    return any(_rejects(scope, run, name, after, ~unwritten, fill) for fill in fills)


def _rejects(scope: Scope, run: Run, name: str, after: Buffers, flags: Array, fill: int) -> bool:
    """Whether `verify` fails with this number in the flagged elements."""
    assert scope.check.verify
    tensor, got = run.trial.arrangement.outputs[name], run.trial.read(name, after)
    tensor.write(content := after[tensor.buffer].copy(), np.where(flags, convert(np.array(fill), got.dtype), got))
    try:
        return verified(scope, scope.check.verify, run, after | {tensor.buffer: content}) is not None
    except HookError:  # it may well use the number as an index
        return True


def unwritten_elements(trial: Trial, name: str, got: Array) -> Array:
    """A poison that a kernel might well compute tells nothing."""
    arrangement, none = trial.arrangement, np.zeros(got.shape, bool)
    tensor, poisoned = arrangement.outputs[name], poison(arrangement.outputs[name].dtype, trial.turn)
    if name in trial.inputs or _PADDING.search(name) or not (untouched := trial.untouched(name, got)).any():
        return none
    if arrangement.is_scattered(name):
        return none
    if format_ := arrangement.narrow_format(name):
        return surely_unwritten(trial, name, format_, untouched)
    if np.isnan(poisoned) or (tensor.itemsize >= _LEAST_TELLING_BYTES and abs(float(poisoned)) > 2**24):
        return untouched
    run = max(1, _LEAST_TELLING_BYTES // tensor.itemsize)
    has_run = got.size >= run and np.lib.stride_tricks.sliding_window_view(untouched.ravel(), run).all(axis=1).any()
    return untouched if has_run and trial.values == UNIFORM else none


def _nans_from_numbers(trial: Trial, name: str, got: Array) -> Array:
    if got.dtype.kind != "f":
        return np.zeros(got.shape, bool)
    is_nan = np.isnan(got) & ~trial.untouched(name, got)
    if not is_nan.any() or not _may_bring_nan(trial):
        return np.asarray(is_nan)
    if trial not in _without_own_nans:
        _without_own_nans[trial] = simulated(trial, trial.contents, FiniteArithmetic())
    result = _without_own_nans[trial]
    return np.asarray(is_nan & (np.False_ if result is None else ~np.isnan(trial.read(name, result))))


def _may_bring_nan(trial: Trial) -> bool:
    arrangement = trial.arrangement
    words = (content[: len(content) // 4 * 4].view(np.float32) for content in arrangement.params.values())
    return not all(
        np.isfinite(each).all() for each in (*(each.stored for each in trial.inputs.values()), *words)
    ) or any(map(_makes_floats_from_bits, arrangement.kernels))


def _makes_floats_from_bits(kernel: Kernel) -> bool:
    """A constant's `bitcast` has been worked out already, and shows only in its value."""
    terms = (*kernel.terms, *terms_within(*filter(None, (each.initializer for each in kernel.variables))))
    arrays = (array for term in terms if isinstance(term, Constant) for array in arrays_of(term.value))
    return bool(kernel.calls("bitcast", "unpack2x16float")) or not all(np.isfinite(each).all() for each in arrays)
