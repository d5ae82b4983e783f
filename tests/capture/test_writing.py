"""From recordings to a folder, with no program."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import yaml
from capturing import checks, data, left_out
from twins import assert_all_pass

from gpureport.capture.launching import JAVASCRIPT_RECORDER
from gpureport.capture.recording import Limits
from gpureport.cli.main import main
from gpureport.results.identity import label_of

pytestmark = pytest.mark.usefixtures("here")
COPY = """
@group(0) @binding(0) var<storage> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> step: u32;
override k = 0u;
@compute @workgroup_size(1) fn main() { y[0] = x[0] + step + k; }
"""
ONE = struct.pack("I", 1)


def record(*dispatches, code=COPY):
    """Each dispatch is a mapping with `buffers`: bytes, or bytes and the fields of their binding."""
    parts = [{"record": "start", "format": 1}, {"record": "shader", "id": 0, "bytes": len(code)}, code.encode()]
    for number, dispatch in enumerate(dispatches):
        contents, bindings = bytes(16), []
        for index, buffer in enumerate(dispatch.get("buffers", [ONE] * 3)):
            held, own = buffer if isinstance(buffer, tuple) else (buffer, {})
            where = {"group": 0, "binding": index, "kind": "buffer", "buffer": index, "at": len(contents)}
            bindings.append(where | {"size": len(held)} | own)
            contents += held
        parts += [
            {"record": "dispatch", "id": number, "shader": 0, "groups": [1, 1, 1], "bindings": bindings} | dispatch
        ]
        parts[-1].pop("buffers", None)
        parts += [{"record": "contents", "id": number, "bytes": len(contents)}, contents]
    Path("saved").write_bytes(b"".join(p if isinstance(p, bytes) else f"{json.dumps(p)}\n".encode() for p in parts))


def write(*flags):
    return main(["capture", "-o", "out", "--from", "saved", *flags])


def test_params_keep_their_bits(run_config, here):
    floats = np.float32([-0.0, 1e-45, 0.1, 3.4028235e38, 16777216, 7.038531e-26, -1e-7, 1e20])
    code = """
        struct P { on: array<vec4f, 2>, m: mat2x2f, TODO: i32 }
        @group(0) @binding(0) var<uniform> p: P;
        @group(0) @binding(1) var<uniform> odd: vec2f;
        @group(0) @binding(2) var<storage, read_write> y: array<vec4u, 4>;
        @compute @workgroup_size(1) fn main() {
            y = array(bitcast<vec4u>(p.on[0]), bitcast<vec4u>(p.on[1]),
                bitcast<vec4u>(vec4f(p.m[1], odd)), vec4u(u32(p.TODO)));
        }"""
    odd = np.uint32([0x7FC01234, 0xFF800000])
    record({"buffers": [floats.tobytes() + struct.pack("4fi12x", 1, 2, 3, 4, -5), odd.tobytes(), bytes(64)]}, code=code)
    assert write() == 0
    assert list(checks()["main"]["params"]) == ["p"]
    wanted = [*floats.view("u4"), *np.float32([3, 4]).view("u4"), *odd, *[2**32 - 5] * 4]
    np.save("out/y.npy", np.uint32(wanted).reshape(4, 4))
    with open("out/gpureport.yml", "a") as config:
        config.write("    expect: {y: {file: y.npy}}\n    probes: none\n")
    assert_all_pass(run_config(here / "out/gpureport.yml"))


@pytest.mark.parametrize(
    ("second", "kind"), [({"offset": 0}, "race"), ({"offset": 256}, "race"), ({"offset": 512}, None)]
)
def test_bindings_that_overlap_stay_one_buffer(run_config, here, second, kind):
    code = """
        @group(0) @binding(0) var<storage, read_write> a: array<u32>;
        @group(0) @binding(1) var<storage, read_write> b: array<i32>;
        @compute @workgroup_size(128)
        fn main(@builtin(local_invocation_index) i: u32) { a[i] = u32(b[127 - i] + 1); }"""
    words = np.arange(256, dtype="u4").tobytes()
    record({"buffers": [words[:512], (words[second["offset"] :][:512], {"buffer": 0} | second)]}, code=code)
    assert write() == 0
    with open("out/gpureport.yml", "a") as config:
        config.write("    limits: adapter\n")
    assert [case.kind for case in run_config(here / "out/gpureport.yml").cases] == [kind]


def test_a_repeat_is_kept_only_if_it_may_take_another_path():
    zero = bytes(4)
    repeats = [[zero, zero, zero], [zero, ONE, zero], [ONE, ONE, zero], [ONE, zero, zero], [ONE, ONE, ONE]]
    record(*({"buffers": buffers} for buffers in repeats))
    assert write() == 0
    assert [(data(check, "x")[0], check["params"]["step"]) for check in checks().values()] == [(0, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize(("flag", "value"), [("variants", "2"), ("checks", "2"), ("total-mib", "0.001")])
def test_limits(flag, value, capsys):
    record(*({"constants": {"k": k}, "buffers": [ONE * 100, ONE, ONE]} for k in range(5)))
    assert write(f"--max-{flag}", value) == 0
    assert len(checks()) == 2
    assert f"main at 3 other sizes: over the limit --max-{flag} {value}" in label_of(capsys.readouterr().err)


def test_by_default_no_kernel_goes_unchecked_for_their_number(monkeypatch):
    monkeypatch.setattr("gpureport.capture.choosing.USUAL_CHECKS", 1)
    code = COPY + "".join(f"@compute @workgroup_size(1) fn other{n}() {{ y[0] = x[0] + step + {n}; }}" for n in (1, 2))
    record(
        *({"entry": entry, "groups": [n, 1, 1]} for entry in ("main", "other1", "other2") for n in (1, 2)), code=code
    )
    assert write() == 0
    assert (len(checks()), set(left_out().values())) == (3, {"note"})


def test_a_dispatch_that_no_config_can_hold_costs_only_itself(capsys):
    record({"groups": [2, 1, 1], "buffers": [ONE, (ONE, {"buffer": 0}), ONE]}, {})
    assert write() == 0
    assert [check["dispatch"] for check in checks().values()] == [[1, 1, 1]]
    assert "main at 1 other size: a config cannot describe it" in label_of(capsys.readouterr().err)


def test_the_pages_recorder_has_the_commands_limits():
    assert json.dumps(Limits().for_recorders()).replace('"', "")[1:-1] in JAVASCRIPT_RECORDER.read_text()


def names_of(*kernels):
    """Each kernel's name in a capture of them all, by the number that it adds."""
    entries = (f"@compute @workgroup_size(1) fn {entry}() {{ y[0] = x[0] + {adds}u; }}" for entry, adds, _ in kernels)
    module = COPY[: COPY.index("@compute")] + "\n".join(entries)
    record(*({"entry": entry, "labels": [label]} for entry, _, label in kernels), code=module)
    assert write() == 0
    listed = yaml.safe_load(Path("out/gpureport.yml").read_text())["checks"]
    return {adds: name for (_, adds, _), name in zip(kernels, listed, strict=True)}


def test_a_name_stays_with_its_kernel_as_others_come_and_go():
    alone, other = names_of(("main", 1, "Add 1")), names_of(("main", 2, "Add 1"))
    among = names_of(("add", 3, "Add 1"), ("main", 1, "Add 2"))
    assert among[1] == alone[1] and len({alone[1], other[2], among[3]}) == 3


def test_labels_stay_text():
    record({"labels": ["", "../blur: {x}\n#.wgsl"], "buffers": [(ONE, {"label": "a\nb: c\ud800"}), ONE, ONE]})
    assert write() == 0
    assert label_of(checks()["blur_x"]["wgsl"]) == "shaders/blur_x.wgsl"


def test_a_recording_that_stops_short_keeps_the_rest(capsys):
    record({}, {"groups": [2, 1, 1]})
    Path("saved").write_bytes(Path("saved").read_bytes()[:-3])
    assert write() == 0
    assert len(checks()) == 1
    assert "main at 1 other size: the program ended" in label_of(capsys.readouterr().err)
    assert left_out() == {None: "error", "main": "warning"}


@pytest.mark.parametrize(
    "contents", [b"\xff\x00", b"[]\n", b'{"record": "start", "format": 1}\n{"record": "dispatch"}\n']
)
def test_other_files_are_refused(contents, capsys):
    Path("saved").write_bytes(contents)
    assert write() == 2
    assert "saved: error: this is not a recording" in capsys.readouterr().err


def test_only_an_untouched_capture_is_replaced():
    record({"labels": ["old"]})
    assert write() == 0
    record({"labels": ["new"]})
    assert write() == 0
    assert [label_of(path.name) for path in Path("out/shaders").iterdir()] == ["new.wgsl"]


@pytest.mark.parametrize("name", ["gpureport.yml", "data/notes.txt", ".gpureport-capture.json"])
def test_a_folder_of_the_users_is_refused_before_the_program_runs(name, capsys):
    record({})
    assert write() == 0
    Path("out", name).write_text("mine")
    assert main(["capture", "-o", "out", "--", "touch", "ran"]) == 2
    assert (Path("out", name).read_text(), Path("ran").exists()) == ("mine", False)
    assert "so it is left alone" in capsys.readouterr().err


def test_a_folder_that_the_program_fills_is_left_alone_too(here):
    record({})
    program = 'cp saved "$GPUREPORT_CAPTURE/1.recording"; mkdir out; echo mine > out/gpureport.yml'
    assert main(["capture", "-o", "out", "--", "sh", "-c", program]) == 2
    assert Path("out/gpureport.yml").read_text() == "mine\n"
    assert len(list(here.glob("out-*/gpureport.yml"))) == 1
