"""A large result with no formula gets its bound in blocks, and it is the bound that it would get whole."""

import tracemalloc

import numpy as np
import pytest
from sample_checks import elementwise
from texture_checks import per_texel

from gpureport.case import differential
from gpureport.case.differential import Basis, MayDiffer, OtherResult, Rerunner, Spread, is_steady, size_of
from gpureport.case.trial.making import TrialMaker
from gpureport.config.loader import load_config
from gpureport.engines.opening import open_engine
from gpureport.numerics import blocks
from gpureport.plan.blueprint import blueprint_of
from gpureport.plan.kernels import forget_shaders
from gpureport.plan.scope import Scope

BUFFER = elementwise("v * v - 0.3", None).with_keys(expect=None, outputs={"y": ["n"]})
TEXTURE = per_texel("textureLoad(src, at, 0) / 3", None, "rgba16float", "rgba16float", outputs={"dst": ["h", "w", 4]})


def result_on_adapter(project, given, shape):
    (check,) = load_config(project(given.config, given.kernel)).checks
    forget_shaders()
    trial = next(TrialMaker(blueprint_of(Scope(check, shape), check.passes), seed=5).trials(("uniform",)))
    engine, (name,) = open_engine("lavapipe"), trial.arrangement.outputs
    rerunner = Rerunner(None, engine, too_long={trial.arrangement})
    return trial, rerunner, name, trial.read(name, next(engine.execute([trial.job])).buffers).copy()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u4"])
@pytest.mark.parametrize("n", [0, 1, 6, 7, 300_000, 300_001])
def test_size_has_the_median_of_the_numbers_that_are_not_zero(dtype, n):
    wanted = np.random.default_rng(n).uniform(0 if dtype == "u4" else -129, 127, n).astype(dtype)
    wanted[1:4] = np.array([0, np.nan, -np.inf] if wanted.dtype.kind == "f" else [0, 0, 0])[: max(n - 1, 0)]
    sizes = np.abs(np.nan_to_num(wanted.astype(np.float64), posinf=0, neginf=0))
    np.testing.assert_array_equal(size_of(wanted), sizes + (np.median(sizes[sizes > 0]) if n else 0), strict=True)


def test_one_element_in_a_late_block_is_unsteady():
    samples = np.ones((3, 300_001), np.float32)
    samples[:, 5], samples[1, 200_000] = np.nan, 1.01
    assert is_steady(samples)
    samples[2, -1] = 1.1
    assert not is_steady(samples)


@pytest.mark.parametrize(("given", "shape"), [(BUFFER, {"n": 300_001}), (TEXTURE, {"h": 301, "w": 299})])
@pytest.mark.parametrize("rounds", [False, True])
@np.errstate(all="ignore")
def test_bound_is_the_same_in_blocks_and_whole(project, monkeypatch, given, shape, rounds):
    trial, rerunner, name, got = result_on_adapter(project, given, shape)
    wanted, undefined = got.astype(np.float64), np.zeros(got.shape, bool)
    wanted.flat[[7, 200_000]], undefined.flat[250_000] = (np.nan, np.inf), True
    got.flat[[250_000, -1]] += 1

    def held():
        spreads, room = (Spread(trial, rerunner), Spread(trial, rerunner)), {name: np.abs(got) / 1e6}
        other = OtherResult(Basis("peer"), {name: wanted}, *spreads, 1e-3, undefined={name: undefined}, room=room)
        return other.hold(name, got, trial, MayDiffer(rounds))

    in_blocks = held()
    assert list(np.flatnonzero(in_blocks.comparison.wrong)) == [7, 200_000, got.size - 1]
    monkeypatch.setattr(blocks, "LARGE", got.size)
    monkeypatch.setattr(differential, "keys_of", lambda shape: [()])
    np.testing.assert_array_equal(in_blocks.expectation.allowed, held().expectation.allowed, strict=True)


def test_comparing_takes_little_more_memory_than_the_bound(project):
    trial, rerunner, name, got = result_on_adapter(project, BUFFER, {"n": 4_000_000})
    other = OtherResult(Basis("plain run"), {name: got.copy()}, Spread(trial, rerunner))
    tracemalloc.start()
    try:
        assert other.hold(name, got, trial, MayDiffer(rounds=True)).comparison.passed
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3.5 * got.nbytes
