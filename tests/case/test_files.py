"""Inputs from .npy and .npz files."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from twins import assert_all_pass, findings, one_check, write_project

from gpureport import ConfigError
from gpureport.config.loader import load_config
from gpureport.plan.cases import plan_cases
from gpureport.plan.digests import Digests

DOUBLE = """
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = 2 * x[id.x]; }
"""
PARTICLES = """
    struct Particle { position: vec3f, @size(16) mass: f32 }
    struct Particles { count: u32, items: array<Particle> }
    struct Step { dt: f32, wind: vec3f }
    @group(0) @binding(0) var<storage, read_write> p: Particles;
    @group(0) @binding(1) var<uniform> s: Step;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < min(p.count, arrayLength(&p.items)) { p.items[id.x].position += s.wind * s.dt / p.items[id.x].mass; }
    }
"""


def saved(folder, body, kernel=DOUBLE, **arrays):
    path = write_project(folder, one_check(body, kernel))
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return path


def raw(*words, dtype=np.float32):
    return np.array(words, dtype).view(np.uint8)


def doubling(entry="{file: x.npy}"):
    return f"inputs: {{x: {entry}}}\ndispatch: x.size\nexpect: {{y: 2 * x}}"


@pytest.mark.parametrize(
    ("array", "entry"),
    [
        (np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3), "{file: x.npy}"),
        (np.asfortranarray(np.linspace(-1, 1, 6).reshape(2, 3)).astype(">f8"), "{file: x.npy}"),
        (np.arange(6), "{file: x.npy, shape: [3, 2]}"),
        (np.arange(6, dtype=np.float16), "{file: x.npy, dtype: f32}"),
        (raw(1, 2, 3, 4), "{file: x.npy}"),
        (raw(1, 2, 3, 4), "{file: x.npy, shape: [2, 2]}"),
    ],
)
def test_file_gives_values_and_shape(run_config, tmp_path, array, entry):
    report = run_config(saved(tmp_path, doubling(entry), x=array))
    assert_all_pass(report)
    assert report.cases[0].values == ("files",)


def test_shape_variable_chooses_the_file_and_a_failure_shows_its_values(run_config, tmp_path):
    body = "shapes: {k: [0, 1]}\n" + doubling('{file: "x{k}.npy"}')
    path = saved(tmp_path, body, DOUBLE.replace("2 * x[id.x]", "2 * abs(x[id.x])"), x0=[1.0, 2.0], x1=[3.0, 4.0, -7.0])
    (finding,) = findings(run_config(path))
    assert (finding.worst[0].index, finding.worst[0].wanted) == ((2,), -14)
    assert finding.exposed_by == "the inputs from the files"


def test_file_stays_as_it_is_beside_drawn_inputs(run_config, tmp_path):
    kernel = DOUBLE.replace("2 * x[id.x]", "x[order[id.x]]") + "@group(0) @binding(2) var<storage> order: array<u32>;"
    body = "inputs: {x: [len(order)], order: {file: order.npy}}\ndispatch: 3\nexpect: {y: 'x[array([2, 0, 1])]'}"
    report = run_config(saved(tmp_path, body, kernel, order=np.array([2, 0, 1], np.uint32)))
    assert_all_pass(report)
    assert "huge" in report.cases[0].values


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_bytes_are_the_fields_of_structs(run_config, tmp_path, adapter):
    body = """
        inputs: {p: {file: p.npy}, s: {file: s.npy}}
        dispatch: len(p)
        expect: {p.position: "p.position + s.wind * s.dt / p.mass[:, None]"}
    """
    records = (raw(k, 2 * k, 3, 1 + k, np.nan, 0, 0, 0) for k in range(3))
    arrays = {"p": np.concatenate([raw(3, 9, 9, 9, dtype=np.uint32), *records]), "s": raw(0.5, 9, 9, 9, 1, 2, 3, 9)}
    assert_all_pass(run_config(saved(tmp_path / "right", body, PARTICLES, **arrays), use=[adapter]))
    twin = saved(tmp_path / "twin", body, PARTICLES.replace("].mass; }", "].mass; p.items[id.x].mass = 1; }"), **arrays)
    (finding,) = findings(run_config(twin, use=[adapter]))
    assert finding.kind == "input-changed"


def test_padding_and_nan_payloads_reach_the_kernel(run_config, tmp_path):
    kernel = """
        @group(0) @binding(0) var<storage> x: array<vec3f>;
        @group(0) @binding(1) var<storage> words: array<u32>;
        @group(0) @binding(2) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(1) fn first() { y[0] = arrayLength(&x); }
        @compute @workgroup_size(1) fn second() { y[1] = words[1]; y[2] = words[3]; y[3] = arrayLength(&words); }
    """
    body = """
        inputs: {x: {file: x.npy}}
        passes: [{entry: first, dispatch: 1}, {entry: second, dispatch: 1, bind: {words: x}}]
        expect: {y: "array([1, 0x7f801234, 77, 5])"}
    """
    assert_all_pass(run_config(saved(tmp_path, body, kernel, x=raw(0, 0x7F801234, 0, 77, 5, dtype=np.uint32))))


def test_records_go_by_their_names_and_a_field_may_be_replaced(run_config, tmp_path):
    body = """
        inputs: {p: {file: p.npy}, p.count: {fill: 2}, s: {file: s.npy}, s.dt: {fill: 2}}
        dispatch: 2
        expect: {p.position: "p.position + 2 * s.wind / p.mass[:, None]"}
    """
    records = np.array([(2, (1, 2, 3)), (4, (5, 6, 7))], [("mass", "f4"), ("position", "f4", 3)])
    assert_all_pass(run_config(saved(tmp_path, body, PARTICLES, p=records, s=raw(0.5, 9, 9, 9, 1, 2, 3, 9))))


@pytest.mark.parametrize(
    ("array", "entry", "cause"),
    [
        ([1.0], "{file: xx.npy}", "there is no file .* did you mean 'x.npy'"),
        ([1.0], "{file: kernel.wgsl}", "is not a .npy file"),
        ([1.0], "{file: x.npy, fill: 0}", "both `fill` and `file`"),
        ([1.0], "{file: x.npy, shape: [2]}", r"has shape \[1\], which does not fit \[2\]"),
        (np.array([{}]), "{file: x.npy}", "pickled Python objects"),
        (["a"], "{file: x.npy}", "not real numbers"),
        (np.ones(2, np.uint32), "{file: x.npy}", "holds f32, and its file u32"),
        (np.ones((3, 4), np.uint8), "{file: x.npy}", r"u8 of shape \[3, 4\], and raw bytes have one axis"),
        (np.ones((1, 4), np.uint8), "{file: x.npy, shape: [1]}", "raw bytes have one axis"),
        (np.ones(6, np.uint8), "{file: x.npy}", "has 6 bytes, .* a multiple of 4"),
        (np.ones(0, np.uint8), "{file: x.npy}", "has 0 bytes, .* at least 4"),
        (raw(1, 2), "{file: x.npy, shape: [3]}", r"has 2 elements, which does not fit \[3\]"),
    ],
)
def test_bad_file_is_a_located_error(tmp_path, array, entry, cause):
    with pytest.raises(ConfigError, match=rf"gpureport.yml:4:\d+: .*{cause}"):
        plan_cases(load_config(saved(tmp_path, doubling(entry), x=array)))


def test_value_that_the_buffer_cannot_hold_is_a_located_error(run_config, tmp_path):
    (case,) = run_config(saved(tmp_path, doubling(), x=[1.0, 1e300])).cases
    assert case.status == "error"
    assert "gpureport.yml:4:" in case.message and "cannot hold the 1e+300" in case.message


def test_file_that_is_cut_short_anywhere_is_a_located_error(tmp_path):
    path = saved(tmp_path, doubling(), x=np.ones(4, np.float32))
    content = (tmp_path / "x.npy").read_bytes()
    for length in (0, 5, 9, 40, 128, len(content) - 1):
        (tmp_path / "x.npy").write_bytes(content[:length])
        with pytest.raises(ConfigError, match=r"gpureport.yml:4:.*(cut short|not a .npy file)"):
            plan_cases(load_config(path))


def test_files_count_in_the_hash(tmp_path):
    def hash_with(folder, values):
        config = load_config(saved(tmp_path / folder, doubling(), x=values))
        return Digests(config, plan_cases(config)).of_config()

    assert hash_with("a", [1.0]) == hash_with("b", [1.0]) != hash_with("c", [2.0])


@pytest.mark.parametrize(
    ("dtype", "declared", "read"),
    [("f32", "f32", "x[id.x]"), ("u8", "u32", "f32(extractBits(x[id.x / 4], 8 * (id.x % 4), 8))")],
)
def test_table_of_uint8_is_its_numbers(run_config, tmp_path, dtype, declared, read):
    kernel = DOUBLE.replace("x: array<f32>", f"x: array<{declared}>").replace("x[id.x]", read)
    body = f"inputs: {{x: {{file: x.npy, dtype: {dtype}}}}}\ndispatch: 12\nexpect: {{y: 2 * arange(12)}}"
    assert_all_pass(run_config(saved(tmp_path, body, kernel, x=np.arange(12, dtype=np.uint8).reshape(3, 4))))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archive_gives_inputs_and_outputs(run_config, tmp_path, save):
    body = """
        shapes: {name: [right, wrong]}
        inputs: {x: {file: one.npz}}
        dispatch: x.size
        expect: {y: {file: "several.npz:{name}"}}
    """
    path, x = saved(tmp_path, body), np.asfortranarray(np.arange(6.0).reshape(2, 3))
    save(tmp_path / "one.npz", x)
    save(tmp_path / "several.npz", wrong=3 * x, right=2 * x, notes=np.array([{}]))
    assert [case.status for case in run_config(path).cases] == ["passed", "failed"]


def test_archive_holds_records_and_raw_bytes(run_config, tmp_path):
    body = """
        inputs: {p: {file: all.npz:p}, p.count: {fill: 2}, s: {file: all.npz:s}}
        dispatch: 2
        expect: {p.position: "array([[1.25, 2.5, 3.75], [5.125, 6.25, 7.375]])"}
    """
    path = saved(tmp_path, body, PARTICLES)
    records = np.array([(2, (1, 2, 3)), (4, (5, 6, 7))], [("mass", "f4"), ("position", "f4", 3)])
    np.savez_compressed(tmp_path / "all.npz", p=records, s=raw(0.5, 9, 9, 9, 1, 2, 3, 9))
    assert_all_pass(run_config(path))


def header_alone(count):
    np.lib.format.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (count,)}
    )
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("x.npz", r"holds 6 arrays \(weights, .*name one, as in `x.npz:weights`"),
        ("x.npz:weight", "has no array 'weight'; did you mean 'weights'"),
        ("x.npz:objects", "pickled Python objects"),
        ("x.npz:words", "not real numbers"),
        ("x.npz:table", "raw bytes have one axis"),
        ("x.npz:huge", "unpacks to over the limit of 16 GiB"),
        ("x.npz:short", "is cut short"),
        ("empty.npz", "holds no array"),
        ("half.npz", "is not a .npz file"),
        ("archive.npy", "a name that ends in .npz"),
    ],
)
def test_bad_archive_is_a_located_error(tmp_path, name, cause):
    path = saved(tmp_path, doubling(f"{{file: {name}}}"))
    np.savez(tmp_path / "empty.npz")
    np.savez(tmp_path / "x.npz", weights=[1.0], objects=np.array([{}]), words=["a"], table=np.ones((3, 4), np.uint8))
    with zipfile.ZipFile(tmp_path / "x.npz", "a") as archive:
        archive.writestr("huge.npy", header_alone(1 << 33))
        archive.writestr("short.npy", header_alone(4))
    (tmp_path / "archive.npy").write_bytes(content := (tmp_path / "x.npz").read_bytes())
    (tmp_path / "half.npz").write_bytes(content[:200])
    with pytest.raises(ConfigError, match=rf"gpureport.yml:4:\d+: .*{cause}"):
        plan_cases(load_config(path))


def test_damaged_values_in_an_archive_are_a_located_error(run_config, tmp_path):
    path, x = saved(tmp_path, doubling("{file: x.npz}")), np.arange(5000, dtype=np.float32)
    np.savez(tmp_path / "x.npz", x)
    (tmp_path / "x.npz").write_bytes((tmp_path / "x.npz").read_bytes().replace(x[-2:].tobytes(), bytes(8)))
    (case,) = run_config(path).cases
    assert case.status == "error"
    assert "gpureport.yml:4:" in case.message and "Bad CRC" in case.message


def test_planning_unpacks_no_archive(tmp_path):
    config = load_config(saved(tmp_path, doubling("{file: x.npz}").replace("x.size", "1")))
    np.savez_compressed(tmp_path / "x.npz", x := np.zeros(1 << 24, np.float32))
    tracemalloc.start()
    try:
        plan_cases(config)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()
