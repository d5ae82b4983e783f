"""Variables that are bound to parts of one buffer."""

import numpy as np
import pytest
from twins import assert_all_pass, findings, one_check, with_fault, write_project

from gpureport import ConfigError
from gpureport.case.pipeline import run_case
from gpureport.config.loader import load_config
from gpureport.plan.cases import plan_cases
from gpureport.plan.request import CaseRequest

KERNEL = """
    @group(0) @binding(0) var<storage, read_write> keys: array<u32>;
    @group(0) @binding(1) var<storage, read_write> weights: array<f32>;
    @group(0) @binding(2) var<storage, read_write> sums: array<f32>;
    @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&keys) { sums[id.x] = f32(keys[id.x]) * weights[id.x]; }
    }
"""
PASSES = """
    passes:
      - dispatch: 1
        bind:
          keys: {buffer: heap, size: 20}
          weights: {buffer: heap, offset: 256, size: 20}
          sums: {buffer: heap, offset: 512, size: 20}
    expect: {heap.sums: heap.keys * heap.weights}
    values: [uniform]
"""
HEAP = one_check("\n    inputs: {heap.keys: {range: [1, 15]}, heap.weights: [5]}" + PASSES, KERNEL)
SHIFT = """
    @group(0) @binding(0) var<storage, read_write> source: array<f32>;
    @group(0) @binding(1) var<storage, read_write> sink: array<f32>;
    @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&sink) { sink[id.x] = source[id.x] * source[id.x] + source[id.x]; }
    }
"""


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_windows_of_several_types_are_fields(run_files, adapter):
    report = run_files(HEAP, use=[adapter])
    assert_all_pass(report)
    assert not report.cases[0].warnings


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("< arrayLength", "<= arrayLength", "out-of-bounds", "writes 'sums' at index 5, and its length is 5"),
        ("weights[id.x]; }", "weights[id.x]; weights[id.x] = 0; }", "input-changed", "'heap.weights' changed"),
        ("sums[id.x] =", "sums[id.x] +=", "uninitialised", "reads 'sums[0]'"),
        ("sums[id.x] =", "sums[max(id.x, 3)] =", "race", "'sums[3]'"),
        ("offset: 256", "offset: 128", "limit", "no multiple of WebGPU's default"),
        ("offset: 512", "offset: 256", "limit", "share bytes of 'heap'"),
    ],
)
def test_fault_is_named_by_its_window(run_files, old, new, kind, words):
    files = with_fault(HEAP, old, new)
    files = with_fault(files, "heap.sums:", "heap.weights:") if "share" in words else files
    (finding,) = findings(run_files(files))
    assert (finding.kind, words in finding.message) == (kind, True), finding.message
    assert finding.places


def test_guard_zone_follows_a_window_on_the_adapter(run_config, tmp_path):
    def brief(folder, files):
        path = write_project(tmp_path / folder, files)
        adapter = run_config(path, quick=True).cases[0].adapter
        request = CaseRequest("it", {}, adapter, without_probes=("instrument",), is_brief=True, budget=1e-9)
        return run_case(load_config(path).checks[0], request).case

    assert (brief("right", HEAP).status, "guard" in brief("right", HEAP).probes) == ("passed", True)
    write = brief("write", with_fault(HEAP, "< arrayLength", "<= arrayLength"))
    assert "past the end of the window at byte 512 of 'heap'" in write.message
    read = brief("read", with_fault(HEAP, "* weights[id.x]", "* weights[id.x] + weights[id.x + 5]"))
    assert (read.kind, "a guard zone after 'weights'" in read.message) == ("out-of-bounds", True)


def test_raw_bytes_are_split_by_their_windows(run_config, tmp_path):
    path = write_project(tmp_path, one_check("\n    inputs: {heap: {file: heap.npy}}" + PASSES, KERNEL))
    heap = np.full(200, np.nan, np.float32)
    heap.view(np.uint32)[:5], heap[64:69] = range(5), np.linspace(1, 2, 5)
    np.save(tmp_path / "heap.npy", heap.view(np.uint8))
    assert_all_pass(run_config(path))
    unreferenced = path.read_text().replace("expect: {heap.sums: heap.keys * heap.weights}", "outputs: [heap]")
    assert_all_pass(run_config(write_project(tmp_path, {"gpureport.yml": unreferenced})))


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
@pytest.mark.parametrize(("type_", "row"), [("f32", 64), ("f16", 128)])
def test_one_array_is_written_and_read_through_other_windows(run_files, adapter, type_, row):
    body = f"""
        inputs: {{data: [2, {row}]}}
        passes:
          - {{dispatch: 16, bind: {{source: {{buffer: data, size: 256}}, sink: {{buffer: data, offset: 256}}}}}}
          - {{dispatch: 16, bind: {{source: {{buffer: data, offset: 256}}, sink: y}}}}
        expect:
          data: "stack([data[0], data[0] ** 2 + data[0]])"
          y: "(data[0] ** 2 + data[0]) ** 2 + (data[0] ** 2 + data[0])"
        values: [uniform]
    """
    report = run_files(one_check(body, "enable f16;" * (type_ == "f16") + SHIFT.replace("f32", type_)), use=[adapter])
    assert_all_pass(report)
    assert not report.cases[0].warnings
    assert ("precision" in report.cases[0].probes) == (type_ == "f16")


def test_window_of_halves_beside_words_is_widened(run_files):
    report = run_files(HEAP | {"kernel.wgsl": "enable f16;" + KERNEL.replace("f32", "f16")})
    assert_all_pass(report)
    assert "precision" in report.cases[0].probes and not report.cases[0].warnings


@pytest.mark.parametrize(("offset", "kinds"), [(0, []), (32, ["race"])])
def test_native_program_may_alias_and_is_checked_for_races(run_files, offset, kinds):
    body = f"""
        inputs: {{data: [24]}}
        passes: [{{dispatch: 2, bind: {{source: data, sink: {{buffer: data, offset: {offset}, size: 64}}}}}}]
        expect: {{data: "concatenate([data[:{offset // 4}], data[:16] ** 2 + data[:16], data[16 + {offset // 4}:]])"}}
        limits: adapter
        values: [uniform]
    """
    found = findings(run_files(one_check(body, SHIFT)))
    assert [finding.kind for finding in found] == kinds
    assert all("'source[8]'" in finding.message and "'sink[0]'" in finding.message for finding in found)


def test_output_may_reuse_an_inputs_bytes_in_a_later_pass(run_files):
    body = """
        inputs: {heap.source: [8]}
        scratch: {tmp: [8]}
        passes:
          - {dispatch: 1, bind: {source: {buffer: heap, size: 32}, sink: tmp}}
          - {dispatch: 1, bind: {source: tmp, sink: {buffer: heap, size: 16}}}
        expect: {heap.sink: "((heap.source ** 2 + heap.source) ** 2 + heap.source ** 2 + heap.source)[:4]"}
        values: [uniform]
    """
    assert_all_pass(run_files(one_check(body, SHIFT)))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("offset: 256,", "offset: 258,", "258 bytes are not a multiple of 4"),
        ("heap, size: 20", "heap, size: 18", "18 bytes are not a multiple of 4"),
        ("heap, size: 20", "heap", "'keys' needs a `size`"),
        ("heap, size: 20", "heap, size: 260", "'heap.keys' and 'heap.weights' share bytes"),
        ("heap, size: 20", "heap, sise: 20", "did you mean 'size'"),
        ("storage, read_write> keys", "storage> keys", "both writable 'sums' and read-only 'keys'"),
        ("heap.keys: {range: [1, 15]}, ", "", "the kernel uses 'heap.keys'"),
    ],
)
def test_bad_window_is_a_located_error(tmp_path, old, new, cause):
    with pytest.raises(ConfigError, match=rf"gpureport.yml:\d+:\d+: .*{cause}"):
        plan_cases(load_config(write_project(tmp_path, with_fault(HEAP, old, new))))


def test_window_past_its_buffer_is_a_located_error(run_files):
    body = "passes: [{dispatch: 1, bind: {source: {buffer: x, offset: 256}}}]\ninputs: {x: [64]}\nexpect: {sink: x}"
    (case,) = run_files(one_check(body, SHIFT)).cases
    assert "gpureport.yml:4:" in case.message and "'x' has 256 bytes, and this needs 4 from byte 256" in case.message
