"""Parentheses, aliases, pointers and helper functions change no verdict."""

import random

import pytest
from corpus_samples import FAULTS, FOLDERS, NEEDS_ITS_LARGE_SHAPE, sample, twin
from respelling import WAYS, respelt
from sample_checks import outcomes

from gpureport.records import replace
from gpureport.results.kinds import FAILURE_KINDS

# One shape for each kernel, at which all of its faults show.
SIZES = {"n": 70, "m": 5, "k": 37, "rows": 2, "cols": 131, "width": 32}


def at_one_shape(given):
    return given.with_keys(shapes={name: SIZES[name] for name in given.keys["shapes"]})


def in_every_way(given, seed):
    rng = random.Random(seed)
    return replace(given, kernel=respelt(given.kernel, rng.sample(WAYS, len(WAYS)), rng))


@pytest.mark.parametrize("way", WAYS)
def test_each_way_changes_the_text_and_not_the_verdict(run_sample, way):
    right = at_one_shape(sample("dot"))
    kernel = respelt(right.kernel, [way], random.Random(0))
    assert kernel.split() != right.kernel.split()
    assert outcomes(run_sample(replace(right, kernel=kernel))) == {("passed", None)}


@pytest.mark.parametrize("name", FOLDERS)
def test_right_kernel_passes_however_it_is_spelt(run_sample, name):
    assert outcomes(run_sample(in_every_way(at_one_shape(sample(name)), name))) == {("passed", None)}


@pytest.mark.parametrize("title", sorted(FAULTS.keys() - NEEDS_ITS_LARGE_SHAPE))
def test_fault_is_the_same_however_it_is_spelt(run_sample, title):
    plain = at_one_shape(twin(title))
    ((status, kind),) = outcomes(run_sample(plain))
    assert kind in FAILURE_KINDS
    assert outcomes(run_sample(in_every_way(plain, title))) == {(status, kind)}
