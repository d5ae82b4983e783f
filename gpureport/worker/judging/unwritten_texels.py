"""Texels that nothing wrote, where no reference tells and their poison might be a real result."""

from weakref import WeakKeyDictionary

import numpy as np

from gpureport.engines.interface import Buffers
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.values import is_poison_plain, texel_poison
from gpureport.wgsl.values import bits_of
from gpureport.worker.judging.replaying import simulated
from gpureport.worker.trial.model import Trial

_TIMES_CHANCE, _FEW = 4, 3
_repainted: WeakKeyDictionary[Trial, dict[str, Array | None]] = WeakKeyDictionary()


def surely_unwritten(trial: Trial, name: str, format_: Format, untouched: Array) -> Array:
    """Of the elements that still hold their poison. A store writes all of a texel's channels."""
    if format_.channels > 1:
        untouched = np.broadcast_to(untouched.all(axis=-1, keepdims=True), untouched.shape)
    if not untouched.any():
        return untouched
    known = _repainted.setdefault(trial, {})
    if name not in known:
        known[name] = _keeps_other_poison(trial, name, format_)
    if (again := known[name]) is not None:
        return np.asarray(untouched & again)
    if not is_poison_plain(format_):
        return np.asarray(untouched & np.isnan(trial.read(name, {})))
    by_chance = untouched.size / 2 ** sum(format_.bits)
    return np.asarray(untouched & (np.count_nonzero(untouched) > _TIMES_CHANCE * by_chance + _FEW * format_.channels))


def _keeps_other_poison(trial: Trial, name: str, format_: Format) -> Array | None:
    tensor = trial.arrangement.outputs[name]
    other = texel_poison(format_, tensor.view.shape, trial.turn + 1, trial.read(name, {}))
    contents: Buffers = trial.contents | {tensor.buffer: trial.contents[tensor.buffer].copy()}
    tensor.write(contents[tensor.buffer], other)
    result = simulated(trial, contents)
    return None if result is None else np.asarray(bits_of(trial.read(name, contents | result)) == bits_of(other))
