"""For `same_as` where either kernel rounds to f16: both run widened, which compares their logic."""

import numpy as np

from gpureport.engines.interface import Outcome
from gpureport.numerics.values import EVERYDAY
from gpureport.records import replace
from gpureport.worker.halves.jobs import Widening
from gpureport.worker.halves.logic import GROSS, WideRunner
from gpureport.worker.judging.inspection import inspect
from gpureport.worker.likeness.bound import size_of
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.likeness.standard import Leeway
from gpureport.worker.probing import Run, Subject
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial


class WidePair:
    def __init__(self, subject: Subject, maker: TrialMaker, first: Trial, standards: Standards) -> None:
        """Raises ShaderError where the shaders cannot be widened."""
        assert maker.peer and first.peer
        self._scope, self._standards = maker.blueprint.scope, standards
        self._has_failed = False  # a failure takes long to measure, and a case ends at its first
        self._stages_packed = any(each.reference.float_use.stages_packed for each in (maker, maker.peer))
        self._own, self._other = (
            WideRunner(subject.engine, self._scope, Widening(trial.arrangement), trial.job, self._stages_packed)
            for trial in (first, first.peer)
        )

    def logic_run(self, trial: Trial) -> tuple[Run, Outcome] | None:
        assert trial.peer
        is_everyday = trial.values.family in EVERYDAY
        if self._has_failed or (self._stages_packed and not is_everyday):
            return None
        standard, result = self._standards.widened_reference(trial, self._own.widening, self._other.widening)
        room = {name: GROSS * size_of(x) * (not is_everyday) for name, x in standard.wanted.items()}
        standards = (replace(standard, room=room),)
        run = Run(replace(trial, expectations={}), standards=standards, leeway=Leeway(True, "moved"))
        outcome = self._own.outcome(trial.job)
        if outcome.observations or not inspect(self._scope, run, outcome.buffers).fault:
            return run, outcome
        moves = self._own.room(trial, outcome.buffers, room), self._other.room(trial.peer, result, room)
        room = {name: x + sum(np.reshape(each[name], x.shape) for each in moves) for name, x in room.items()}
        run = replace(run, standards=(replace(standard, room=room),))
        self._has_failed = bool(inspect(self._scope, run, outcome.buffers).fault)
        return run, self._own.audited(trial.job, outcome) if self._has_failed else outcome
