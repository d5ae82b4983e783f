"""The user's `verify` as an oracle."""

from functools import partial

import numpy as np

from gpureport.case.evidence import Elements, Rejection
from gpureport.case.hooks import HookError, accepts, call_hook, own_float_errors
from gpureport.case.trial.inputs import for_hook
from gpureport.case.trial.model import Arrangement, Trial
from gpureport.config.model import Hook
from gpureport.engines.interface import Buffers
from gpureport.errors import UserError
from gpureport.numerics.dtypes import widened
from gpureport.plan.scope import Scope


def buffers_given_to(hook: Hook, arrangement: Arrangement) -> frozenset[str]:
    """Those of the results that it looks at. One that names none is taken to speak for all."""
    return frozenset(each for each in arrangement.results if accepts(hook, each)) or arrangement.results


def rejection(scope: Scope, hook: Hook, trial: Trial, after: Buffers) -> Rejection | None:
    arrangement, inputs = trial.arrangement, {name: each.seen for name, each in trial.inputs.items()}
    results = [*arrangement.scratch.values(), *(arrangement.inputs[name] for name in arrangement.overwritable)]
    with np.errstate(invalid="ignore"):
        got = {each.name: widened(each.read(after[each.buffer])) for each in (*results, *arrangement.outputs.values())}
    originals = for_hook({name: inputs[name] for name in arrangement.overwritable})
    originals = {f"{buffer}_before": value for buffer, value in originals.items()}
    rejected = partial(Rejection, hook=hook, given=buffers_given_to(hook, arrangement))
    try:
        with own_float_errors(hook):  # it may count on them to raise
            answer = call_hook(hook, scope.variables | for_hook(inputs | got), originals)
    except HookError as error:
        if not error.is_assertion:
            raise
        return rejected(None, None, answer=UserError(*error.args))  # without the frames, which hold the arrays
    if isinstance(answer, str):
        return rejected(None, None, answer=answer) if answer else None
    try:
        flags = np.asarray(answer)
    except ValueError:  # a sequence of unlike shapes
        flags = np.asarray(None)
    if answer is None or (flags.dtype == bool and np.all(answer)):
        return None
    if flags.dtype != bool or not flags.ndim:
        return rejected(None, None, answer=answer)
    alike = [name for name, array in got.items() if array.shape == flags.shape and name in arrangement.outputs]
    if len(alike) == 1:
        return rejected(alike[0], Elements.flagged(got[alike[0]], ~flags), answer=flags)
    return rejected(None, None, answer=flags)
