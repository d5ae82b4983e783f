"""A large texture is worked on in blocks. That saves memory, and changes no value."""

import tracemalloc

import numpy as np
import pytest
from texture_checks import only_case, per_texel

from gpureport.case.pipeline import run_case
from gpureport.config.loader import load_config
from gpureport.engines.webgpu import textures
from gpureport.numerics import blocks, values
from gpureport.numerics.textures.formats import FORMATS
from gpureport.plan.kernels import forget_shaders
from gpureport.plan.request import CaseRequest

LOAD = "textureLoad(src, at, 0)"


@pytest.mark.parametrize(
    "name",
    [
        "r8unorm",
        "rg8snorm",
        "bgra8unorm-srgb",
        "rgba16float",
        "rg16sint",
        "rgb10a2uint",
        "rg11b10ufloat",
        "rgb9e5ufloat",
    ],
)
def test_texels_are_the_same_in_blocks_and_whole(monkeypatch, name):
    format_ = FORMATS[name]
    shape = (3, 301, 299, format_.channels)
    drawn = np.random.default_rng(0).uniform(0, 3, shape).astype(values.drawn_type(format_))

    def results():
        texels = values.as_texels(format_, drawn, shape, (0.1, 0.7))
        content = format_.encoded(drawn)
        poisons = [values.texel_poison(format_, shape, 1, wanted) for wanted in (None, texels)]
        return [texels, format_.rounded(drawn), content, format_.decoded(content), *poisons]

    in_blocks = results()
    monkeypatch.setattr(blocks, "LARGE", drawn.size * 8)
    monkeypatch.setattr(blocks, "BLOCK", drawn.size * 8)
    for got, wanted in zip(in_blocks, results(), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("expect", ["src", None])
def test_one_unwritten_texel_in_a_late_block_is_found(run_sample, expect):
    sample = per_texel(LOAD, expect, outputs={"dst": ["h", "w", 4]}, probes="none", values="uniform")
    sample = sample.with_keys(shapes={"h": 301, "w": 299})  # so that its staged rows are padded
    assert only_case(run_sample(sample)).status == "passed"
    case = only_case(run_sample(sample.edited("any(at >= size)", "any(at >= size) || all(at == vec2(298, 290))")))
    assert (case.kind, {each.index[:2] for each in case.finding.worst}) == ("unwritten", {(290, 298)})


def test_case_holds_little_more_than_its_input_its_poison_and_its_result(project):
    given = per_texel(LOAD, None, outputs={"dst": ["h", "w", 4]}, probes="none", values="uniform")
    (check,) = load_config(project(given.config, given.kernel)).checks
    forget_shaders()
    run_case(check, CaseRequest(check.name, {"h": 4, "w": 4}, "lavapipe"))
    tracemalloc.start()
    try:
        case = run_case(check, CaseRequest(check.name, {"h": 1024, "w": 1024}, "lavapipe")).case
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert case.status == "passed"
    assert peak < 4.5 * 1024 * 1024 * 16


@pytest.mark.parametrize("band_bytes", [28, 120, 400])
def test_texture_filled_in_bands_arrives_whole(project, monkeypatch, band_bytes):
    given = per_texel("textureLoad(src, at, 2, 0) - textureLoad(src, at, 1, 0)", "src[2] - src[1]", probes="none")
    given = given.edited("texture_2d<", "texture_2d_array<").with_keys(
        inputs={"src": {"shape": [3, "h", "w", 4], "format": "rgba8unorm"}}, values="uniform"
    )
    (check,) = load_config(project(given.config, given.kernel)).checks
    monkeypatch.setattr(textures, "_BAND_BYTES", band_bytes)
    forget_shaders()
    assert run_case(check, CaseRequest(check.name, {"h": 6, "w": 7}, "lavapipe")).case.status == "passed"
