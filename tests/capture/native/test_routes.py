"""The ways in which a program comes by its library, and what is said where it cannot be recorded."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from capturing import capture, checks, data
from records import record
from twins import assert_all_pass

from gpureport.capture.native import building, compiler, fitting, headers
from gpureport.numerics.textures.formats import FORMATS

WITH_WGPU_PY = (sys.executable, "-c", "from kernels import reverse; reverse()")


def dispatches(*command):
    code, recordings = record(*command)
    assert code == 0
    assert not any(each.of("trouble") or each.of("unrecorded") for each in recordings)
    return [len(each.of("dispatch")) for each in recordings]


def unrecorded(*command):
    code, recordings = record(*command)
    assert code == 0
    (message,) = (found["message"] for each in recordings for found in each.of("unrecorded"))
    return message


@pytest.mark.usefixtures("plain")
def test_a_script_that_builds_with_cmake_and_runs_ctest(libraries):
    wgpu = libraries["wgpu"]
    script = f"cmake -B build -DWEBGPU_INCLUDE={wgpu.include} -DWEBGPU_LIBRARY={wgpu.file} && make -C build all test"
    assert dispatches("sh", "-c", script) == [1]


@pytest.mark.parametrize("name", ["wgpu", "dawn"])
def test_dlopen_with_dlsym_or_get_proc_address(libraries, name):
    library = libraries[name]
    names = headers.exports_of(library.file)
    Path("found.h").write_text("".join(f"#define {each} FOUND({each})\n" for each in names))
    assert dispatches(library.build("lookup.c", "lookup", "-ldl"), str(library.file)) == [1]


@pytest.mark.usefixtures("plain")
def test_a_static_link_is_recorded_by_the_examples_cmake_and_is_named_without(libraries, archive):
    script = f"cmake -B build -DCMAKE_BUILD_TYPE=Debug -DWEBGPU_INCLUDE={archive.parent}"
    script += f" -DWEBGPU_LIBRARY={archive} && make -C build"
    subprocess.run(script, shell=True, check=True)
    assert subprocess.check_output("build/blur", text=True) == "The last is 249.5.\n"
    assert capture("--", "build/blur").returncode == 0
    assert checks()["blur"]["called_from"][0].startswith("../blur.c:")
    assert "no recorder in it" in unrecorded(libraries["wgpu"].build("blur.c", "bare", archive, "-ldl", cc="cc"))


@pytest.mark.usefixtures("plain")
def test_tinygrad_on_dawn_python(libraries, packages, run_config, here, monkeypatch):
    Path("model.py").write_text("from tinygrad import Tensor\nprint((Tensor([1.0, 2, 3]) * 2).sum().item())\n")
    monkeypatch.setenv("WEBGPU_PATH", str(libraries["dawn"].file))
    ran = capture(
        "--", "sh", "-c", f"PYTHONPATH=$PYTHONPATH:{packages} DEV=WEBGPU CACHELEVEL=0 {sys.executable} model.py"
    )
    assert ran.stdout == "12.0\n", ran.stderr
    (check,) = checks().values()
    assert [1, 2, 3] in [data(check, name).tolist() for name in check["inputs"]]
    assert "../model.py:2" in check["called_from"]
    assert_all_pass(run_config(here / "out/gpureport.yml"))


@pytest.mark.usefixtures("plain")
def test_ctypes_in_the_process_of_pytest_itself(packages, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER", "")
    command = [sys.executable, "-m", "pytest", "--gpureport", "--gpureport-capture=out", "-o", f"pythonpath={packages}"]
    ran = subprocess.run([*command, "with_pydawn.py"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    assert data(checks()["twice"], "y").tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("cc", ["cc", "no-such-compiler"])
def test_wgpu_py_is_recorded_once_and_needs_no_compiler(monkeypatch, cc):
    monkeypatch.setenv("CC", cc)
    code, (records,) = record(*WITH_WGPU_PY)
    assert (code, len(records.of("dispatch"))) == (0, 1)
    assert not any("frames" in each for each in records.of("site"))


def test_wgpu_py_may_be_given_a_library_of_any_name(libraries, here, monkeypatch):
    monkeypatch.setenv("WGPU_LIB_PATH", str(shutil.copy(libraries["wgpu"].file, here / "own.so")))
    assert dispatches(*WITH_WGPU_PY) == [1]


def refusal(*arguments):
    ran = capture(*arguments)
    assert (ran.returncode, ran.stdout) == (2, "")
    return ran.stderr


def test_no_compiler_is_an_error_before_the_start_or_else_is_named(scenes, monkeypatch):
    program = scenes("wgpu")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "needs a C compiler" in refusal("--", program, "tour")
    assert "needs a C compiler" in unrecorded("sh", "-c", f"{program} steps 2000")


def test_a_header_that_does_not_fit_is_an_error_before_the_start(libraries, scenes):
    for library, header in (("wgpu", "conda"), ("conda", "dawn"), ("dawn", "wgpu")):
        assert "does not fit" in refusal(
            "--header", libraries[header].include / "webgpu.h", "--", scenes(library), "tour"
        )
    Path("webgpu.h").write_text("not C")
    assert "does not fit" in refusal("--header", "webgpu.h", "--", scenes("dawn"), "tour")
    assert "there is no file" in refusal("--header", "missing.h", "--", scenes("dawn"), "tour")
    assert "no static library" in refusal("--link", libraries["wgpu"].file)


def test_a_library_with_no_header_still_runs_and_is_named(libraries, scenes, here):
    shutil.copy(libraries["dawn"].file, "libdawn.so")
    message = unrecorded("sh", "-c", f"LD_LIBRARY_PATH={here} {scenes('dawn')} tour")
    assert "There is no webgpu.h beside libdawn.so" in message
    assert "--header" in message


def test_a_script_that_shuts_the_auditor_out_is_named(scenes):
    assert "keep what LD_AUDIT holds" in unrecorded("sh", "-c", f"LD_AUDIT= {scenes('wgpu')} steps 2000")


@pytest.mark.usefixtures("plain")
def test_a_program_with_much_thread_local_data_still_starts(capfd):
    """As one with jemalloc or ThreadSanitizer has."""
    Path("much.c").write_text("_Thread_local char much[99999]; int last(void) { return much[99998] += 7; }")
    Path("main.c").write_text("int last(void); int main(int count, char **words) { return last() + *words[1]; }")
    script = "cc -shared -fPIC -ftls-model=initial-exec much.c -o libmuch.so && cc main.c ./libmuch.so"
    subprocess.run(script, shell=True, check=True)
    assert record("./a.out", "A") == (7 + ord("A"), [])


def test_a_program_with_only_the_leak_sanitizer_runs_and_is_named(libraries, monkeypatch):
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    program = libraries["wgpu"].build("scenes.c", "scenes", cc="gcc -fsanitize=leak")
    assert "in place of -fsanitize=leak" in unrecorded("timeout", "--signal=KILL", "60", program, "steps", "2000")


def test_first_uses_side_by_side_get_one_whole_folder(here, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "cache"))
    with ThreadPoolExecutor(3) as pool:
        (built,) = set(pool.map(building.auditor, [here] * 3))
    assert os.listdir(built.parent.parent) == [built.parent.name]
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "blur.c"))
    assert compiler.cached([], lambda folder: None, here).parent == here


def test_formats_and_modes_get_their_names_in_webgpu(libraries):
    text = (libraries["wgpu"].include / "webgpu.h").read_text()

    def names(enum):
        return {fitting.web_name(enum, each) for each in re.findall(rf"WGPU{enum}_(\w+) =", text)}

    assert names("TextureFormat") >= {
        *FORMATS.keys() - {"r64uint"},
        "bc6h-rgb-ufloat",
        "etc2-rgb8a1unorm-srgb",
        "astc-10x5-unorm",
        "eac-r11snorm",
    }
    assert names("TextureViewDimension") >= {"1d", "2d-array", "cube-array"}
    assert names("FeatureName") >= {"shader-f16", "float32-filterable", "texture-compression-bc"}
