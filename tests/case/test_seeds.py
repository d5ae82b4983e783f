"""A rerun command names only its seed, so a seed keeps its values."""

import zlib

import numpy as np
import pytest
from sample_checks import elementwise

import gpureport
from gpureport.case.trial.inputs import InputMaker
from gpureport.config.loader import load_config
from gpureport.plan.scope import Scope


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**32, 2**70 + 5])
def test_a_seed_of_any_size_is_taken_whole(project, seed):
    sample = elementwise("v", "x")
    (check,) = load_config(project(sample.config, sample.kernel)).checks
    rng = InputMaker(Scope(check, {"n": 5}), {}, {}, seed).generator(2)
    assert rng.random() == np.random.default_rng([seed, zlib.crc32(b"k[n=5]"), 2]).random()


def test_one_of_numpys_integers_is_a_seed_too(project):
    sample = elementwise("v * 0.3", "x * 0.3")
    path = project(sample.config, sample.kernel)
    plain, numpys = (gpureport.run(path, seed=seed, quick=True, adapter="lavapipe") for seed in (3, np.int32(3)))
    assert numpys.passed
    assert [case.max_abs_err for case in numpys.cases] == [case.max_abs_err for case in plain.cases]


def test_a_fraction_is_not_cut_down_to_another_seed():
    with pytest.raises(TypeError, match="integer"):
        gpureport.run(seed=2.5)
