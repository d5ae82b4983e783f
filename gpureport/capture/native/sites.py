"""Turns the addresses in a native recording's call stacks into files and lines, with binutils' addr2line."""

import contextlib
import functools
import json
import os
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from gpureport.capture import source_maps
from gpureport.capture.native import building, compiler
from gpureport.errors import ConfigError

SUFFIX = ".native.recording"
_PLACE = re.compile(r"(.+):([1-9]\d*)(?: \(discriminator \d+\))?")
# WebGPU's own wrappers, the system's headers and Python's library say nothing of the program.
_NOT_THE_PROGRAM = re.compile(
    r"/webgpu(_cpp\w*|-raii)?\.(h|hpp)$|-packages/wgpu/|"
    r"^/usr/(include|lib)/(?!.*-packages/)|/lib/python3[.\dt]*/(?!.*-packages/)"
)
_INTERPRETER = re.compile(r"(lib)?python[\d.]*|libffi|_ctypes|_cffi_backend|libc\.so|ld-linux|lib[atl]san")


class Sites(source_maps.SourceMaps):
    def __init__(self, recording: Path) -> None:
        super().__init__()
        addresses: dict[str, set[int]] = defaultdict(set)
        with contextlib.suppress(OSError), recording.open("rb") as file:
            for _, _, site in source_maps.sites_in(file):
                for frame in site.get("frames", ()):
                    addresses[frame["object"]].add(frame["address"])
        self._places = {path: _places(path, each) for path, each in addresses.items()}
        self._is_the_programs = functools.cache(_is_the_programs)

    @property
    def has_changed_any(self) -> bool:
        return True

    def follow(self, site: dict[str, Any]) -> bytes:
        frames = site.pop("frames", ())
        calls = [call for frame in frames for call in self._places[frame["object"]].get(frame["address"], ())]
        calls = [call for call in (*calls, *site["calls"]) if self._is_the_programs(call["file"])]
        site["calls"] = [call | {"file": os.path.abspath(call["file"])} for call in calls]
        return super().follow(site) if calls else json.dumps(site).encode() + b"\n"


def _is_the_programs(file: str) -> bool:
    is_recorder = Path(file).parent == building.SOURCE
    return os.path.isfile(file) and not (is_recorder or _NOT_THE_PROGRAM.search(file))


def _places(path: str, addresses: set[int]) -> dict[int, list[dict[str, Any]]]:
    """Innermost first, where calls were inlined. Empty if there is no debug information, or no addr2line."""
    if _INTERPRETER.match(os.path.basename(path)):
        return {}
    try:
        with tempfile.NamedTemporaryFile("w") as listed:  # there may be too many for a command line
            print(*map(hex, addresses), file=listed, flush=True)
            lines = compiler.output_of("addr2line", "--addresses", "--inlines", "--exe", path, f"@{listed.name}")
    except (ConfigError, OSError):
        return {}
    places: dict[int, list[dict[str, Any]]] = {}
    calls: list[dict[str, Any]] = []
    for line in lines.splitlines():
        if re.fullmatch("0x[0-9a-f]+", line):
            calls = places[int(line, 16)] = []
        elif match := _PLACE.fullmatch(line):
            calls.append({"file": match[1], "line": int(match[2])})
    return places
