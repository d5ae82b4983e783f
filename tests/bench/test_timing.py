import pytest

from gpureport.bench.plan import SUITE, plan_subjects
from gpureport.config.loader import load_config
from gpureport.engines.webgpu.engine import open_webgpu
from gpureport.records import replace
from gpureport.worker import timing
from gpureport.worker.timing import SharedTrial

SHAPE = {"m": 9, "k": 16, "n": 8, "type": "f32"}
HALVES = """
checks:
  double:
    wgsl: kernel.wgsl
    shapes: {n: 64}
    inputs: {x: [n]}
    dispatch: [1]
    expect: {y: 2 * x}
    tolerance: exact
    bench: {flops: n}
"""
DOUBLE = """
enable f16;
@group(0) @binding(0) var<storage, read> x: array<f16>;
@group(0) @binding(1) var<storage, read_write> y: array<f16>;
@compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) { y[i] = 2 * x[i]; }
"""


@pytest.fixture
def time_subject(project, monkeypatch):
    """Times a benchmark at a small shape, and tells what it announced."""
    monkeypatch.setattr(timing, "_SHARED", SharedTrial())
    subjects = plan_subjects(load_config(project(HALVES, DOUBLE)), open_webgpu("lavapipe").adapter, duration_s=0.001)

    def run(name, shape=SHAPE, **changes):
        subject, said = next(each for each in subjects if each.check and each.check.name == name), []
        request, *rest = subject.task.arguments
        check, request = replace(subject.check, **changes), replace(request, shape=shape)
        return timing.time_kernel(check, request, *rest, lambda activity, *_: said.append(activity)), said

    return run


def test_variants_share_the_reference_of_the_first(time_subject):
    runs = [time_subject(f"matmul/{variant}") for variant in ("naive", "tiled", "registers")]
    assert [measured.timing is not None for measured, _ in runs] == [True, True, True]
    assert ["verifying on uniform values" in said for _, said in runs] == [True, False, False]
    assert {measured.moved_bytes for measured, _ in runs} == {4 * (9 * 16 + 16 * 8 + 9 * 8)}


@pytest.mark.parametrize(
    ("old", "new", "kind"), [("sum += ", "sum -= ", "mismatch"), ("sum += ", "sun += ", "compile")]
)
def test_a_wrong_variant_after_a_right_one_is_red_and_not_timed(time_subject, tmp_path, old, new, kind):
    (path := tmp_path / "wrong.wgsl").write_text(SUITE.with_name("matmul_naive.wgsl").read_text().replace(old, new))
    (step,) = next(check for check in load_config(SUITE).checks if check.name == "matmul/naive").passes
    assert all(time_subject(name)[0].timing for name in ("matmul/naive", "matmul/tiled"))
    measured, _ = time_subject("matmul/naive", passes=(replace(step, wgsl=path),))
    assert (measured.case.kind, measured.timing) == (kind, None)


def test_an_f16_kernel_is_not_simulated_at_its_bench_shape(time_subject, monkeypatch):
    monkeypatch.delattr("gpureport.case.context.simulate")
    assert time_subject("double", {"n": 64})[0].timing
