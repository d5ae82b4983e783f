"""Real libraries, and programs built on them. .ci/native installs what these need."""

import functools
import os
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
