"""NaN in an output where the reference has no value either. It fails nothing, but it spreads through a model."""

from collections.abc import Iterator

import numpy as np

from gpureport.config.expressions.syntax import Expression, has_infinity
from gpureport.config.model import Check
from gpureport.engines.interface import Buffers
from gpureport.numerics.values import UNIFORM
from gpureport.results.cases import CaseWarning
from gpureport.worker.trial.model import Trial


def nan_warnings(check: Check, trial: Trial, buffers: Buffers) -> Iterator[CaseWarning]:
    """Not where the reference only overflowed, nor where a family went out of its way to leave the domain."""
    after = trial.contents | buffers
    for name, expectation in trial.expectations.items():
        tensor = trial.arrangement.outputs[name]
        if tensor.dtype.kind != "f" or not expectation.undefined_count:
            continue
        is_nan = np.isnan(expectation.wanted) & np.isnan(tensor.read(after[tensor.buffer]))
        if is_nan.any() and _is_ordinary(check, trial):
            yield CaseWarning(
                "unjudged",
                f"'{name}' holds NaN where the reference is undefined, as for a row that is all hidden; write a"
                " number there, or set `range` if such inputs cannot occur",
            )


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
