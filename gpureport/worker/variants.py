"""Lets the variants of a benchmark share one float64 reference, which costs far more than running them does."""

import contextlib
from collections.abc import Hashable

import numpy as np

from gpureport.config.model import Check
from gpureport.engines.interface import Buffers
from gpureport.engines.opening import open_engine
from gpureport.errors import UserError
from gpureport.plan.blueprint import Blueprint, blueprint_of
from gpureport.plan.commands import commands_of, fitted
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.worker.case.compiling import gap_in
from gpureport.worker.judging.inspection import inspect
from gpureport.worker.probing import Run
from gpureport.worker.trial.model import Trial
from gpureport.worker.trial.passes import resolve_passes


class SharedTrial:
    """Holds one trial at a time, since a large one takes gigabytes."""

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
        scope, engine = Scope(check, request.shape), open_engine(request.adapter)
        blueprint = blueprint_of(scope, resolve_passes(scope, request.seed))
        if gap_in(engine, [pass_.kernel for pass_ in blueprint.passes]):
            return None
        trial = _with_kernels(shared, blueprint)
        (outcome,) = engine.execute([trial.job])
        if outcome.observations:
            return None
        result = outcome.buffers
        is_same = bool(result) and all(np.array_equal(result[name], self._right.get(name, ())) for name in result)
        if not is_same and inspect(scope, Run(trial), result).fault:
            return None
        self._right = result
        return trial


def _with_kernels(trial: Trial, blueprint: Blueprint) -> Trial:
    sizes = trial.arrangement.sizes
    commands, params = commands_of(blueprint, sizes, trial.arrangement.textures)
    arrangement = replace(trial.arrangement, commands=fitted(blueprint.scope, commands, sizes), params=params)
    return replace(trial, arrangement=arrangement, contents={name: trial.contents[name] for name in sizes} | params)
