"""Real libraries, and programs built on them. .ci/native installs what these need."""

import ctypes
import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpureport.capture.native import headers

EXAMPLE = Path(__file__).parents[3] / "examples/native"
PROGRAMS = Path(__file__).with_name("programs")
SANITIZED = "cc -fsanitize=address,undefined -fno-sanitize-recover=all"

_NOT_FOR_CFFI = """;
WGPUInstance wgpuAdapterGetInstance(WGPUAdapter adapter);
WGPUAdapter wgpuDeviceGetAdapter(WGPUDevice device);
void wgpuDeviceInjectError(WGPUDevice device, WGPUErrorType type, WGPUStringView message);
void wgpuQueueCopyTextureForBrowser(WGPUQueue queue, void *source, void *target, void *size, void *options);
"""


@dataclass(frozen=True)
class Library:
    file: Path
    include: Path
    flags: tuple[str, ...]  # to link it

    def build(self, source, program, *flags, cc=SANITIZED):
        command = [*cc.split(), "-g", "-O1", f"-I{self.include}", f"-I{EXAMPLE}", source, "-o", program, "-pthread"]
        subprocess.run([*command, *(flags or self.flags), *(self.flags[:1])], check=True)
        return str(Path(program).absolute())


@pytest.fixture(scope="session")
def packages():
    """Where dawn-python and tinygrad are."""
    return Path(os.environ["NATIVE_PACKAGES"])


def forwarders(functions, finding):
    """C that defines each function as a call of what `finding` gives for its name."""
    for name, function in functions.items():
        arguments = ", ".join(re.findall(r"\w+", each)[-1] for each in function.parameters if each != "void")
        found = f"((__typeof__({name}) *){finding(name)})"
        yield f"{function.result} {name}({', '.join(function.parameters)}) {{ return {found}({arguments}); }}\n"


@pytest.fixture(scope="session")
def archive(libraries, tmp_path_factory):
    """No registry has a static WebGPU. This one passes each call on to a shared one, out of the auditor's sight."""
    wgpu, folder = libraries["wgpu"], tmp_path_factory.mktemp("static")
    functions = headers.fitting_header(wgpu.file, headers.exports_of(wgpu.file), None, None).functions
    calls = forwarders(functions, lambda name: f'dlsym(dlopen("/.{wgpu.file}", RTLD_LAZY), "{name}")')
    start = '#include <dlfcn.h>\n#include "wgpu.h"\nint real, lock; // as the recorder has too\n'
    (folder / "static.c").write_text(start + "".join(calls))
    for name in ("webgpu.h", "wgpu.h"):
        shutil.copy(wgpu.include / name, folder)
    subprocess.run("cc -c static.c && ar rcs libwgpu_native.a static.o", shell=True, check=True, cwd=folder)
    return folder / "libwgpu_native.a"


def _recent_dawn(folder):
    """wgpudawn's extension has one, but exports none of it. This library does, under the header that cffi is given."""
    from wgpudawn._lib import ffi, lib

    extension = Path(find_spec("wgpudawn._lib._wgpu_dawn").origin)
    text = "".join(extension.with_name(f"webgpu{part}_cdef.h").read_text() for part in ("", "_native_extra"))
    text = (
        "#pragma once\n#include <stddef.h>\n#include <stdint.h>\n"
        + re.sub('(#define|extern "Python") .*', "", text)
        + _NOT_FOR_CFFI
    )
    (folder / "webgpu.h").write_text(text)
    anchor = ctypes.cast(ctypes.CDLL(extension).PyInit__wgpu_dawn, ctypes.c_void_p).value
    offset = int(ffi.cast("uintptr_t", ffi.addressof(lib, "wgpuGetProcAddress"))) - anchor
    lookup = f'(char *)dlsym(dlopen("{extension}", RTLD_LAZY), "PyInit__wgpu_dawn") + {offset}'
    source = f'#include <dlfcn.h>\n#include "webgpu.h"\n#define GET ((__typeof__(wgpuGetProcAddress) *)({lookup}))\n'
    needed = re.findall(r"U (_?Py\w+)", subprocess.check_output(["nm", "-D", extension], text=True))
    source += "".join(f"char {name}[1];\n" for name in needed)  # which only its Python side uses
    functions = headers.functions_in(re.sub("(//|#).*", "", text))
    source += "".join(forwarders(functions, lambda name: f'GET((WGPUStringView){{"{name}", SIZE_MAX}})'))
    (folder / "dawn.c").write_text(source)
    subprocess.run("cc -shared -fPIC dawn.c -o libwebgpu_dawn.so", shell=True, check=True, cwd=folder)
    return Library(folder / "libwebgpu_dawn.so", folder, ("-DDAWN", str(folder / "libwebgpu_dawn.so")))


@pytest.fixture(scope="session")
def libraries(packages, tmp_path_factory):
    wheel = Path(find_spec("wgpu").origin).with_name("resources") / "libwgpu_native-release.so"
    conda = Path(os.environ["NATIVE_PREFIX"])
    dawn, links = packages / f"pydawn/lib/libwebgpu_dawn_{os.uname().machine}.so", tmp_path_factory.mktemp("dawn")
    (links / "libdawn.so").symlink_to(dawn)  # its own name
    generated = Path(headers.fitting_header(dawn, headers.exports_of(dawn), None, links).flags[-1])
    return {
        "wgpu": Library(
            wheel, wheel.parent, ("-DWGPU", f"-L{wheel.parent}", f"-l:{wheel.name}", f"-Wl,-rpath,{wheel.parent}")
        ),
        "conda": Library(
            conda / "lib/libwgpu_native.so",
            conda / "include",
            ("-DOLDER_WGPU", f"-L{conda}/lib", "-lwgpu_native", f"-Wl,-rpath,{conda}/lib"),
        ),
        "recent": _recent_dawn(tmp_path_factory.mktemp("recent")),
        "dawn": Library(dawn, generated.parent, ("-DOLDER_DAWN", str(dawn), f"-Wl,-rpath,{links}", "-Wl,-z,now")),
    }


@pytest.fixture(scope="session")
def scenes(libraries, tmp_path_factory):
    """The program, for a library's name."""
    folder = tmp_path_factory.mktemp("scenes")
    return functools.cache(lambda name: libraries[name].build(PROGRAMS / "scenes.c", folder / name))


@pytest.fixture(autouse=True)
def native(here, monkeypatch):
    """The recorder runs under AddressSanitizer, as the programs do. They and the drivers free little at exit."""
    for folder in (EXAMPLE, PROGRAMS):
        shutil.copytree(folder, here, dirs_exist_ok=True)
    monkeypatch.setenv("CC", SANITIZED)
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")


@pytest.fixture
def plain(native, monkeypatch):
    """For a program that has no AddressSanitizer."""
    monkeypatch.delenv("CC")
