"""Finds the `webgpu.h` that fits a library. Headers differ by vendor and by month, and the recorder reads structs."""

import itertools
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpureport.capture.native import compiler
from gpureport.errors import ConfigError, display_path

_FUNCTION = re.compile(r"(?<=[;}])\s*([^;{}()]*?)\b(wgpu[A-Z]\w*)\s*\(([^()]*)\)\s*(?=;)")
_NEAR = ("", "include", "include/webgpu", "include/dawn", "gen/include/dawn", "ffi/webgpu-headers")
_FOLDERS_UP, _MAX_FOLDERS, _MAX_NAMED = 5, 5000, 3
_BINDINGS = Path(__file__).with_name("bindings.py")


@dataclass(frozen=True)
class Function:
    result: str
    parameters: tuple[str, ...]  # each with its type and its name


@dataclass(frozen=True)
class Header:
    path: Path  # as the user knows it
    text: str  # preprocessed
    flags: tuple[str, ...]  # that have the compiler include it
    functions: dict[str, Function]


def exports_of(library: Path) -> frozenset[str]:
    """Empty for a file that is no WebGPU library."""
    symbols = compiler.output_of("nm", "--defined-only", "-g" if is_archive(library) else "-D", library)
    names = frozenset(re.findall(r" [TWi] (wgpu[A-Z]\w*)$", symbols, re.MULTILINE))
    return names if "wgpuQueueSubmit" in names else frozenset()


def is_archive(library: Path) -> bool:
    with library.open("rb") as file:
        return file.read(8) in (b"!<arch>\n", b"!<thin>\n")


def fitting_header(library: Path, exports: frozenset[str], given: Path | None, spare: Path | None) -> Header:
    misfits = []
    for path in [given.absolute()] if given else _unique(_candidates(library)):
        try:
            header = _read(path, library, exports, spare)
            _require_fit(header, exports)
            return header
        except ConfigError as error:
            misfits.append(f"{display_path(path)} does not fit {library.name}: {error}")
    problem = misfits[0] if misfits else f"there is no webgpu.h beside {display_path(library)}"
    raise ConfigError(f"{problem}. Name the header that the library was built with, by --header")


def _unique(paths: Iterator[Path]) -> Iterator[Path]:
    seen = set()
    for path in filter(os.path.isfile, paths):
        if path.resolve() not in seen:
            seen.add(path.resolve())
            yield path


def _candidates(library: Path) -> Iterator[Path]:
    """The nearest first."""
    for folder in library.parents[:_FOLDERS_UP]:
        yield from (folder / near / "webgpu.h" for near in _NEAR)
    yield library.parent.parent / "webgpu.py"
    for name, inner, files in itertools.islice(os.walk(Path.cwd()), _MAX_FOLDERS):
        inner[:] = sorted(each for each in inner if not each.startswith(".") and each != "node_modules")
        if "webgpu.h" in files:
            yield Path(name, "webgpu.h")


def _read(path: Path, library: Path, exports: frozenset[str], spare: Path | None) -> Header:
    files = [_from_bindings(path, spare) if path.suffix == ".py" else path]
    if "wgpuDevicePoll" in exports:  # wgpu-native
        folders = (path.parent, path.parent.parent, library.parent, library.parent.parent / "include")
        files += itertools.islice(filter(os.path.isfile, (folder / "wgpu.h" for folder in folders)), 1)
    # Dawn's webgpu/webgpu.h only includes dawn/webgpu.h.
    flags = tuple(f"-I{folder}" for folder in (path.parent, path.parent.parent, path.parents[:3][-1] / "gen/include"))
    flags += tuple(itertools.chain.from_iterable(("-include", str(file)) for file in files))
    text = compiler.output_of(*compiler.command(), "-E", "-P", *flags, "-x", "c", os.devnull)
    return Header(path, text, flags, functions_in(text))


def functions_in(preprocessed: str) -> dict[str, Function]:
    return {
        name: Function(result.replace("extern ", "").strip(), tuple(each.strip() for each in parameters.split(",")))
        for result, name, parameters in _FUNCTION.findall(" ".join(preprocessed.split()))
    }


def _from_bindings(path: Path, spare: Path | None) -> Path:
    def make(folder: Path) -> None:
        (folder / "webgpu.h").write_text(compiler.output_of(sys.executable, "-I", "-B", _BINDINGS, path))

    return compiler.cached([path.read_bytes(), _BINDINGS.read_bytes()], make, spare) / "webgpu.h"


def _require_fit(header: Header, exports: frozenset[str]) -> None:
    """No header has a version, but few months pass without a function coming or going."""
    if lacking := exports - header.functions.keys():
        raise ConfigError(f"it lacks {_named(lacking)}")
    if surplus := header.functions.keys() - exports:
        raise ConfigError(f"it has {_named(surplus)}, which the library has not")
    if "WGPUFuture" not in header.text or "WGPUShaderSourceWGSL" not in header.text:
        raise ConfigError("both are too old. The recorder needs wgpu-native 24, or a Dawn from November 2024 on")


def _named(names: frozenset[str] | set[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(sorted(names)[:_MAX_NAMED]) + more
