"""OpenCL platforms and devices. Drivers load only in a child process, which may crash or hang."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Property = bool | int | str | list[int] | list[str] | None
# Lower-case query names, then `usable`, and `problem` where that is false.
OpenClDevice = dict[str, Property]
# (platform,) or (platform, device), by their positions in the loader's lists.
_Position = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Platform:
    name: str = "unknown"
    vendor: str = ""
    version: str = ""
    profile: str = ""
    extensions: Sequence[str] = ()
    problem: str | None = None  # why its devices could not be listed
    devices: tuple[OpenClDevice, ...] = ()


def is_installed() -> bool:
    return importlib.util.find_spec("pyopencl") is not None


def list_platforms(device_type: str = "all", timeout_s: float = 20.0) -> list[Platform]:
    """Empty where there is no pyopencl or no driver. `timeout_s` is for each child process."""
    if not is_installed():
        return []
    platforms, problem = _survey(device_type, timeout_s, {})
    if problem is None:
        return platforms
    # The loader starts every driver at once, so one that fails hides the rest. Give each a process of its own.
    manifests = sorted(Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors").glob("*.icd"))
    if len(manifests) < 2:
        return [Platform(name=manifests[0].name if manifests else "unknown", problem=problem)]
    for manifest in manifests:
        found, problem = _survey(device_type, timeout_s, {"OCL_ICD_VENDORS": str(manifest.resolve())})
        platforms += found if problem is None else [Platform(name=manifest.name, problem=problem)]
    return platforms


def _survey(device_type: str, timeout_s: float, environment: dict[str, str]) -> tuple[list[Platform], str | None]:
    """The platforms, or why the loader could not list any. Starts again past each one that takes the child down."""
    found: dict[_Position, dict[str, Any]] = {}
    failed: list[_Position] = []
    while True:
        output, problem = _run_child(device_type, failed, timeout_s, environment)
        last: _Position = ()
        for line in output.split(b"\n")[:-1]:
            position, values = json.loads(line)
            if position is None:  # it finished; a driver that crashes on unloading has still answered
                return _assemble(found), None
            found.setdefault(last := tuple(position), {}).update(values)
        if not last or last in failed:
            return [], problem
        found[last]["problem"] = problem
        failed.append(last)


def _run_child(
    device_type: str, skip: list[_Position], timeout_s: float, environment: dict[str, str]
) -> tuple[bytes, str]:
    """Its output, and how it ended, in case that output is not whole."""
    # By path and with -P: the child needs nothing of this package, and nothing from the user's folder.
    command = [sys.executable, "-P", str(Path(__file__).with_name("opencl_query.py")), device_type, json.dumps(skip)]
    try:
        child = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s, env=os.environ | environment
        )
    except subprocess.TimeoutExpired as expired:
        return expired.stdout or b"", f"the driver did not answer in {timeout_s:g} s"
    if child.returncode < 0:
        return child.stdout, f"the driver crashed ({signal.strsignal(-child.returncode)})"
    if child.returncode > 0:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return child.stdout, f"the query ended with exit code {child.returncode}: {last_words}".removesuffix(": ")
    return child.stdout, "the driver ended the process"


def _assemble(found: dict[_Position, dict[str, Any]]) -> list[Platform]:
    def devices_of(platform: _Position) -> tuple[OpenClDevice, ...]:
        devices = (values for at, values in sorted(found.items()) if at[:-1] == platform)
        return tuple({"name": "unknown", **device, "usable": "problem" not in device} for device in devices)

    return [Platform(**values, devices=devices_of(at)) for at, values in sorted(found.items()) if len(at) == 1]
