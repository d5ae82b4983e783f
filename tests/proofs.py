"""Puts a check to the prover alone, which is told of no finding."""

import numpy as np

from gpureport.case.trial.making import TrialMaker
from gpureport.config.loader import load_config
from gpureport.plan.blueprint import static_blueprint
from gpureport.plan.request import ProofRequest
from gpureport.plan.scope import Scope
from gpureport.plan.sweeps import expand_shapes
from gpureport.prove.proving import prove


@np.errstate(all="ignore")
def first_trial(check, shape):
    maker = TrialMaker(static_blueprint(Scope(check, shape)), seed=0)
    return maker.trial(maker.recipes(("uniform",))[0]), maker.arranger.extents()


def proof_of(check, shapes=None, has_sweeps=True, suggests=False):
    shapes = expand_shapes(check, check.sweeps)[:3] if shapes is None else shapes
    ran = tuple((shape, first_trial(check, shape)[1]) for shape in shapes)
    return prove(check, ProofRequest(ran, has_sweeps, suggests))


def only_check(path):
    (check,) = load_config(path).checks
    return check


def open_kinds(outcome):
    return {gap.kind for gap in outcome.proof["gaps"]}
