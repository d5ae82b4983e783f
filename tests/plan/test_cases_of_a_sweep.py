"""Each case of a sweep gets the result that it gets when it runs alone."""

import numpy as np
import pytest
from sample_checks import Sample, elementwise

from gpureport.records import replace

SIZES = {"n": [1, 2, 3, 70]}
COPY = elementwise("v", "x").with_keys(shapes=SIZES)
WORDS = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1) fn main() { for (var i = 0u; i < arrayLength(&y); i++) { y[i] = x[i]; } }
"""
# Each with the kinds of its cases' findings.
VARYING = {
    "dtype": (
        Sample(WORDS, {"shapes": {"t": ["u32", "f32"], "n": [2, 4]}, "dispatch": 1, "expect": {"y": "x"}}).with_keys(
            inputs={"x": {"shape": ["n"], "dtype": "t"}}, outputs={"y": {"shape": ["n"], "dtype": "t"}}
        ),
        [None] * 4,
    ),
    "precision": (
        elementwise("v * 0.3001", "x * 0.3").with_keys(shapes={"p": ["f16", "f32"], "n": [70, 71]}, precision="p"),
        [None, None, "mismatch", "mismatch"],
    ),
    "override": (
        elementwise("v * K", "x * 2", extra="override K: f32;").with_keys(shapes=SIZES, overrides={"K": "n"}),
        ["mismatch", None, "mismatch", "mismatch"],
    ),
    "range": (
        elementwise("abs(v)", "x").with_keys(shapes=SIZES, inputs={"x": {"shape": ["n"], "range": ["3 - n", 4]}}),
        [None, None, None, "mismatch"],
    ),
    "window": (
        Sample(WORDS, {"shapes": SIZES, "inputs": {"heap.x": ["n"]}, "expect": {"y": "heap.x"}}).with_keys(
            passes=[{"dispatch": 1, "bind": {"x": {"buffer": "heap", "offset": "256 * n", "size": "4 * n"}}}]
        ),
        [None] * 4,
    ),
    "fields": (
        COPY.edited("x: array<f32>", "x: array<Pair>")
        .edited("let v = x[i];", "let v = x[i].a - x[i].b;")
        .edited("@compute", "struct Pair { a: f32, b: f32 }\n@compute")
        .with_keys(expect={"y": "x.a - x.b"}),
        [None] * 4,
    ),
}


def comparable(case):
    return replace(case, seconds=0.0)


@pytest.mark.parametrize("name", VARYING)
def test_what_varies_with_the_shape_is_worked_out_for_each_case(project, run_config, name):
    sample, kinds = VARYING[name]
    path = project(sample.config, sample.kernel)
    options = {"quick": True, "finds_causes": False}  # a cause is looked for in the smallest case of a run
    together = run_config(path, **options).cases
    assert [case.kind for case in together] == kinds
    alone = [run_config(path, **options, filter=case.id).cases[0] for case in together]
    assert list(map(comparable, alone)) == list(map(comparable, together))


def test_each_size_reads_its_own_file(project, run_config, tmp_path):
    for n in SIZES["n"]:
        np.save(tmp_path / f"x{n}.npy", np.arange(1, n + 1, dtype=np.float32))
    sample = COPY.with_keys(inputs={"x": {"file": "x{n}.npy"}})
    report = run_config(project(sample.config, sample.kernel), quick=True)
    assert [(case.status, case.judged) for case in report.cases] == [("passed", n) for n in SIZES["n"]]
