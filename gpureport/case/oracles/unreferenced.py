"""What is wrong with an output whatever its formula: an element that nothing wrote, or a NaN made from numbers."""

import contextlib
import math
import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from gpureport.case.context import Context, Purpose
from gpureport.case.evidence import Elements, Fault, InfinityFromF16, NanFromNumbers, NeverWritten
from gpureport.case.hooks import HookError, accepts
from gpureport.case.oracles.verify import rejection
from gpureport.case.remarks import Remark, Topic
from gpureport.case.trial.model import Trial
from gpureport.config.expressions.syntax import Expression, has_infinity
from gpureport.config.model import Check, buffer_of
from gpureport.engines.interface import Buffers, Job
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.tracers.origins import FiniteArithmetic, NoF16Overflow
from gpureport.errors import UserError
from gpureport.numerics.blocks import each_block
from gpureport.numerics.dtypes import Array, convert
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.values import EVERYDAY, UNIFORM, is_poison_plain, texel_poison
from gpureport.plan.buffers import poison
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Constant, terms_within
from gpureport.wgsl.values import arrays_of, bits_of

_PADDING = re.compile(r"\.(_|pad|unused|reserved)[^.]*$", re.IGNORECASE)
_LEAST_TELLING_BYTES = 4
_ONE_VECTOR = 4
_LARGE_SHARE = 0.25
_LEAST_MASK = 10_000
_TIMES_CHANCE, _FEW = 4, 3
# Each trial is simulated once for these, however many runs it has.
_mended: WeakKeyDictionary[Trial, dict[type[Watcher], Buffers | None]] = WeakKeyDictionary()
_repainted: WeakKeyDictionary[Trial, dict[str, Array | None]] = WeakKeyDictionary()


def fault_with_no_reference(context: Context, trial: Trial, name: str, after: Buffers) -> Fault | None:
    got, verify = trial.read(name, after), context.check.verify
    if (unwritten := _unwritten_elements(context, trial, name, got)).any():
        if not _is_unneeded(context, trial, name, after, unwritten):
            return NeverWritten(name, Elements.flagged(got, unwritten))
        context.note(Remark(Topic.VERIFY_IGNORES_UNWRITTEN, (name,)))
    # `verify` may well excuse an overflow on extreme values, or ask for NaN.
    if verify and trial.values.family not in EVERYDAY:
        return None
    if got.dtype.kind != "f" or all(each_block(lambda block: np.isfinite(block).all(), got)):
        return None
    for sort, find in ((NanFromNumbers, _nans_from_numbers), (InfinityFromF16, _infinities_from_f16)):
        flags = find(context, trial, name, got)
        if flags.any() and not (verify and _rejects(context, trial, name, after, flags, 0)):
            return sort(name, Elements.flagged(got, flags))
    return None


def remarks_on_passed(context: Context, trial: Trial, buffers: Buffers) -> Iterator[Remark]:
    """What a plain run was excused."""
    arrangement = trial.arrangement
    if trial.is_first:
        for name in arrangement.without_reference:
            buffer = arrangement.tensor(name).buffer
            if arrangement.may_vary(name):
                yield Remark(Topic.ATOMICS_MAY_REORDER, (buffer,))
            if name not in trial.inputs and arrangement.is_scattered(name):
                yield Remark(Topic.DATA_CHOOSES_PLACES, (buffer,))
    for name, expectation in trial.expectations.items():
        if arrangement.outputs[name].dtype.kind == "f" and expectation.undefined_count:
            # Not where the reference only overflowed, nor where a family went out of its way to leave the domain.
            is_nan = np.isnan(expectation.wanted) & np.isnan(trial.read(name, buffers))
            if is_nan.any() and _is_ordinary(context.check, trial):
                yield Remark(Topic.NAN_WHERE_UNDEFINED, (name,))


def _unwritten_elements(context: Context, trial: Trial, name: str, got: Array) -> Array:
    """A poison that a kernel might well compute tells nothing."""
    arrangement, none = trial.arrangement, np.broadcast_to(False, got.shape)
    tensor, poisoned = arrangement.outputs[name], poison(arrangement.outputs[name].dtype, trial.turn)
    if name in trial.inputs or _PADDING.search(name) or not (untouched := trial.untouched(name, got)).any():
        return none
    if arrangement.is_scattered(name):
        return none
    if format_ := arrangement.narrow_format(name):
        return unwritten_texels(context, trial, name, format_, untouched)
    if np.isnan(poisoned) or (tensor.itemsize >= _LEAST_TELLING_BYTES and abs(float(poisoned)) > 2**24):
        return untouched
    run = max(1, _LEAST_TELLING_BYTES // tensor.itemsize)
    has_run = got.size >= run and np.lib.stride_tricks.sliding_window_view(untouched.ravel(), run).all(axis=1).any()
    return untouched if has_run and trial.values == UNIFORM else none


def unwritten_texels(context: Context, trial: Trial, name: str, format_: Format, untouched: Array) -> Array:
    """Of the elements that still hold their poison, which might be a real result."""
    if format_.channels > 1:  # a store writes all of a texel's channels
        untouched = np.broadcast_to(untouched.all(axis=-1, keepdims=True), untouched.shape)
    if not untouched.any():
        return untouched
    known = _repainted.setdefault(trial, {})
    if name not in known:
        known[name] = _keeps_other_poison(context, trial, name, format_)
    if (again := known[name]) is not None:
        return np.asarray(untouched & again)
    if not is_poison_plain(format_):
        return np.asarray(untouched & np.isnan(trial.read(name, {})))
    by_chance = untouched.size / 2 ** sum(format_.bits)
    return np.asarray(untouched & (np.count_nonzero(untouched) > _TIMES_CHANCE * by_chance + _FEW * format_.channels))


def _keeps_other_poison(context: Context, trial: Trial, name: str, format_: Format) -> Array | None:
    tensor = trial.arrangement.outputs[name]
    other = texel_poison(format_, tensor.view.shape, trial.turn + 1, trial.read(name, {}))
    contents: Buffers = trial.contents | {tensor.buffer: trial.contents[tensor.buffer].copy()}
    tensor.write(contents[tensor.buffer], other)
    result = _simulated(context, replace(trial.job, contents=contents))
    return None if result is None else np.asarray(bits_of(trial.read(name, contents | result)) == bits_of(other))


def _is_unneeded(context: Context, trial: Trial, name: str, after: Buffers, unwritten: Array) -> bool:
    """Whether `verify` judges this output by its written elements alone.

    That it has accepted the poison is not enough, since many a test lets NaN through.
    """
    if not (context.check.verify and accepts(context.check.verify, buffer_of(name))):
        return False
    dtype = trial.arrangement.outputs[name].dtype
    large = 60_000 if dtype.kind == "f" else np.iinfo(dtype).max
    fills = (0, large, 1 if dtype.kind == "u" else -large)
    if any(_rejects(context, trial, name, after, unwritten, fill) for fill in fills):
        return False
    if unwritten.all():
        return unwritten.size <= _ONE_VECTOR  # as the part below the diagonal is, in a matrix of one row
    written = [~unwritten]
    if unwritten.mean() < _LARGE_SHARE:  # a `verify` that only samples may have missed a few by chance
        positions = np.flatnonzero(~unwritten)
        written = [(np.arange(unwritten.size) == at).reshape(unwritten.shape) for at in positions[-2:]]
    spoilers = (*fills, math.nan) if dtype.kind == "f" else fills
    return all(any(_rejects(context, trial, name, after, flags, fill) for fill in spoilers) for flags in written)


def _rejects(context: Context, trial: Trial, name: str, after: Buffers, flags: Array, fill: float) -> bool:
    """Whether `verify` fails with this number in the flagged elements."""
    assert context.check.verify
    tensor, got = trial.arrangement.outputs[name], trial.read(name, after)
    tensor.write(content := after[tensor.buffer].copy(), np.where(flags, convert(np.array(fill), got.dtype), got))
    try:
        return rejection(context.scope, context.check.verify, trial, after | {tensor.buffer: content}) is not None
    except HookError:  # it may well use the number as an index
        return True


def _nans_from_numbers(context: Context, trial: Trial, name: str, got: Array) -> Array:
    is_nan = np.asarray(np.isnan(got) & ~trial.untouched(name, got))
    if not is_nan.any() or not _may_bring_nan(trial):
        return is_nan
    mended = _mended_by(FiniteArithmetic, context, trial, name)
    return np.asarray(is_nan & (mended is not None and ~np.isnan(mended)))


def _infinities_from_f16(context: Context, trial: Trial, name: str, got: Array) -> Array:
    """Those that widening cannot show to be wrong: in an f16 output, or from `pack2x16float`.

    A right kernel's result may be too large for f16 on extreme values, by chance, or as a mask.
    """
    is_infinite, packs = np.isinf(got), any(kernel.calls("pack2x16float") for kernel in context.kernels)
    if context.check.precision or not is_infinite.any() or not (got.dtype == np.float16 or packs):
        return np.zeros(got.shape, bool)
    if got.dtype == np.float16:
        if any((each.stored <= -_LEAST_MASK).any() for each in trial.inputs.values() if each.stored.dtype.kind == "f"):
            is_infinite &= got > 0
        is_infinite &= trial.is_replay or (trial.values == UNIFORM and is_infinite.mean() > 0.5)
    mended = _mended_by(NoF16Overflow, context, trial, name) if is_infinite.any() else None
    return np.asarray(is_infinite & (mended is not None and np.isfinite(mended)))


def _mended_by(watcher: type[Watcher], context: Context, trial: Trial, name: str) -> Array | None:
    """The output on the simulator. None where that cannot be done."""
    results = _mended.setdefault(trial, {})
    if watcher not in results:
        results[watcher] = _simulated(context, trial.job, watcher())
    if (result := results[watcher]) is None:
        context.note(Remark(Topic.NAN_NOT_TRACED, (name,)))
        return None
    return trial.read(name, result)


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


def _is_ordinary(check: Check, trial: Trial) -> bool:
    """Any family may happen to hide a whole row, by a mask of the check's own or by flags that are all zero."""
    arrays = [each.stored for each in trial.inputs.values()]
    if trial.values.pattern or any(np.isnan(array).any() for array in arrays):
        return False
    expressions = check.expect.values() if isinstance(check.expect, dict) else ()
    return (
        trial.values == UNIFORM
        or any(isinstance(each, Expression) and has_infinity(each.tree) for each in expressions)
        or any(np.isinf(array).any() for array in arrays)
        or any(array.dtype.kind != "f" and array.ndim and not array.any(axis=-1).all() for array in arrays)
    )


def _simulated(context: Context, job: Job, *watchers: Watcher) -> Buffers | None:
    """None where it cannot be done."""
    with contextlib.suppress(HaltError, UserError):
        return context.simulate([job], watchers, Purpose.JUDGING)[0]
    return None
