import json
from dataclasses import asdict
from itertools import groupby
from types import SimpleNamespace

import pytest
import sample_reports

from gpureport.bench import sampling
from gpureport.bench.plan import plan_subjects
from gpureport.bench.session import Baseline, place, read_baseline, why_left_out
from gpureport.config.loader import load_config
from gpureport.errors import ConfigError
from gpureport.records import replace
from gpureport.report.benchmarks import remarks
from gpureport.results.report import Benchmark

LAVAPIPE = sample_reports.adapter(name="llvmpipe (LLVM 15.0.6, 256 bits)")
CARD = sample_reports.adapter("card")
DURATION_S = 0.1


def timed(name="saxpy", variant="", seconds=1.0, **fields):
    return Benchmark(**{"adapter": "lavapipe", "dtype": "f32", **fields}, name=name, variant=variant, seconds=seconds)


BASELINE = Baseline(adapters=(LAVAPIPE,), benchmarks=(timed(spread=0.02),), processor="EPYC")


@pytest.fixture
def simulated_clock(monkeypatch):
    """A device whose time for one repeat depends on the simulated time of day."""
    now = [0.0]
    monkeypatch.setattr(sampling, "time", SimpleNamespace(perf_counter=lambda: now[0]))

    def make(seconds_at):
        def clock(repeats):
            seconds = seconds_at(now[0])
            now[0] += repeats * seconds
            return seconds

        return clock

    return make


def test_a_gpu_is_warm_before_it_is_sampled(simulated_clock):
    clock = simulated_clock(lambda now: 3e-4 if now < 0.5 else 1e-4)
    assert sampling.sample(clock, 0.25, 256) == sampling.Timing(pytest.approx(1e-4), 0)


@pytest.mark.parametrize(("idle_s", "warm_up_s"), [(0.0, 0.025), (0.9, 0.3), (60.0, 0.5)])
def test_a_gpu_warms_up_by_how_long_it_was_idle(simulated_clock, idle_s, warm_up_s):
    sampling.sample(simulated_clock(lambda now: 1e-4), 0.25, 256, idle_s=idle_s)
    assert sampling.time.perf_counter() == pytest.approx(warm_up_s + 0.25, abs=0.02)


def test_a_slow_kernel_is_sampled_three_times_after_one_warm_up(simulated_clock):
    times = iter([9.0, 2.0, 1.0, 4.0])
    assert sampling.sample(simulated_clock(lambda now: next(times)), 0.25, 256) == sampling.Timing(2.0, 1.5)


def test_the_fastest_variant_is_best_within_its_adapter_type_and_shape():
    rows = [timed("matmul", "naive", 2), timed("matmul", "tiled", 1), timed("matmul", "naive", 3, dtype="f16")]
    rows += [timed("matmul", "naive", 4, shape={"n": 1}), timed("matmul", "naive", 5, adapter="card")]
    assert [row.best for row in place(rows)] == [False, True, True, True, True]


def test_a_kernel_is_placed_under_the_ceiling_that_binds_it():
    ceilings = [timed("copy", "vec4", bytes_per_s=100), timed("peak", "fma", flops_per_s=1000)]
    ceilings.append(timed("peak", "fma", dtype="f16", flops_per_s=2000))
    kernels = [timed(flops_per_s=10, bytes_per_s=50), timed(flops_per_s=800, bytes_per_s=10)]
    kernels += [
        timed(dtype="f16", flops_per_s=800),
        timed("copy", bytes_per_s=25),
        timed(adapter="card", bytes_per_s=1),
    ]
    shares = [row.roofline_share for row in place(ceilings + kernels)]
    assert shares == [None, None, None, 0.5, 0.8, 0.4, 0.25, None]


def test_the_roofline_is_the_most_that_any_measurement_reached():
    ceilings = [timed("copy", "vec4", bytes_per_s=100), timed("write", "vec4", bytes_per_s=400)]
    ceilings += [timed("peak", "fma", flops_per_s=1000), timed("peak", "fma", dtype="f16", flops_per_s=100)]
    placed = place([*ceilings, timed(bytes_per_s=200), timed(dtype="f16", flops_per_s=230)])
    assert [row.roofline_share for row in placed[4:]] == [0.5, 0.23]
    assert remarks(placed) == []


def test_a_roofline_that_is_missing_or_exceeded_is_explained():
    missing, exceeded = remarks(place([timed("copy", "vec4", bytes_per_s=100), timed(bytes_per_s=150)]))
    assert missing.endswith("no figure for peak arithmetic.")
    assert "above the roofline of lavapipe" in exceeded
    assert remarks([timed("upload", "write-buffer", bytes_per_s=100)]) == []


@pytest.mark.parametrize(
    ("now", "fails"),
    [
        (timed(seconds=1.3), True),
        (timed(seconds=1.15), False),
        (timed(seconds=1.3, spread=0.25), False),
        (timed(seconds=0.1), False),
        (timed(seconds=9, shape={"n": 2}), False),
    ],
)
def test_a_slowdown_must_exceed_both_the_threshold_and_the_noise(now, fails):
    assert (BASELINE.slowdown(now, 0.2) is not None) == fails


def test_a_new_driver_is_the_same_adapter():
    assert BASELINE.require_same([replace(LAVAPIPE, name="llvmpipe (LLVM 19.1.7, 256 bits)")], "EPYC") is None


@pytest.mark.parametrize(
    ("adapter", "processor", "cause"),
    [
        (CARD, "EPYC", "no figures for card, only for lavapipe"),
        (replace(LAVAPIPE, name="SwiftShader"), "EPYC", "this one is 'SwiftShader'"),
        (LAVAPIPE, "Xeon", "ran on EPYC, and this one runs on Xeon"),
    ],
)
def test_another_adapter_is_refused(adapter, processor, cause):
    with pytest.raises(ConfigError, match=cause):
        BASELINE.require_same([adapter], processor)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_is_read_however_the_shell_encoded_it(tmp_path, encoding):
    (path := tmp_path / "base.json").write_text(json.dumps(asdict(BASELINE)), encoding=encoding)
    assert read_baseline(path).benchmarks == BASELINE.benchmarks


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read the baseline"),
        ("", "is not the output of"),
        ('{"format": 1}', "missing required field"),
        ('{"format": 99, "benchmarks": 1}', "has format 99"),
        ('{"adapters": [], "benchmarks": []}', "holds no benchmarks"),
        (json.dumps({"adapters": [], "benchmarks": [asdict(timed(seconds=0))]}), "impossible time for saxpy"),
    ],
)
def test_a_bad_baseline_is_a_usage_error(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "base.json").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        read_baseline(tmp_path / "base.json")


@pytest.mark.parametrize(("adapter", "largest"), [(LAVAPIPE, 512), (CARD, 4096)])
def test_every_matmul_shape_has_four_variants_and_one_is_the_built_in(project, adapter, largest):
    subjects = plan_subjects(load_config(project("checks: {softmax: }")), adapter, DURATION_S)
    shapes = {}
    for subject in (subject for subject in subjects if subject.name == "matmul"):
        m, k, n, type_ = (subject.request.shape[name] for name in ("m", "k", "n", "type"))
        assert subject.flops == 2 * m * k * n
        shapes.setdefault((m, k, n, type_), []).append(subject.builtin)
    assert {(512, 512, n, type_) for n in (1, 512) for type_ in ("f32", "f16")} <= shapes.keys()
    assert max(shapes)[:3] == (largest,) * 3
    assert all(len(marks) >= 4 and sum(marks) == 1 for marks in shapes.values())


def test_the_variants_of_a_shape_run_in_a_row_and_small_shapes_first(project):
    subjects = plan_subjects(load_config(project("checks: {softmax: }")), CARD, DURATION_S)
    shapes = [shape for shape, _ in groupby(each.request.shape for each in subjects if each.name == "matmul")]
    assert len(shapes) == 10
    assert [shape["m"] for shape in shapes] == sorted(shape["m"] for shape in shapes)


def test_a_shape_too_large_for_the_machine_is_left_out(project):
    subjects = plan_subjects(load_config(project("checks: {softmax: }")), CARD, DURATION_S)
    (large,) = (each for each in subjects if each.id.endswith("naive[m=4096,k=4096,n=4096,type=f32]"))
    slow, fast = ([timed("matmul", "naive", adapter="card", flops_per_s=rate)] for rate in (1e10, 1e12))
    assert why_left_out(large, fast, 64 << 30) is None
    assert "13.7 s" in why_left_out(large, slow, 64 << 30)
    assert "memory" in why_left_out(large, fast, 2 << 30)


def test_a_negative_count_of_flops_is_refused_at_its_line(project):
    config = load_config(project("checks:\n  softmax:\n    bench: {shapes: {rows: 1, cols: 8}, flops: -cols}"))
    with pytest.raises(ConfigError, match=r"gpureport.yml:3:\d+: .*a count of flops"):
        plan_subjects(config, LAVAPIPE, DURATION_S)
