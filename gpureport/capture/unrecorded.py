"""Finds processes that use WebGPU with no recorder in them, as after a script has overwritten `PYTHONPATH`.

Only Linux says cheaply what a process has loaded, so elsewhere this finds nothing.
"""

import contextlib
import json
import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpureport.capture.pages import TAPPED_FLAG

_INTERVAL_S, _LONGEST_INTERVAL_S = 0.03, 0.5
_MAX_COMMAND_CHARACTERS = 120
_LIBRARY = re.compile(rb"/(libwgpu_native[^/\n]*|_wgpu_dawn[^/\n]*|libwebgpu_dawn[^/\n]*|[^/\n]*dawn\.node)$", re.M)
_DRIVERS = (b"/libvulkan", b"/libEGL")  # a mere import loads none
_CHROMIUM = re.compile("chrom(e|ium)(?!driver)|msedge$|headless.shell")
_BROWSER_MESSAGE = (
    "`{}` was started with WebGPU, and its pages had no recorder in them. "
    "Open them with `capture --page`, Playwright or Puppeteer, or have them import the recorder"
)


@dataclass
class _Watched:
    process: psutil.Process
    seen_s: float
    next_look_s: float = 0
    is_settled: bool = False


class _Watch:
    def __init__(self, folder: Path, preload: str) -> None:
        self._folder, self._preload = folder, preload
        self._pids = set(psutil.pids())
        self._family: dict[int, _Watched] = {}
        self._suspects: dict[int, str] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_INTERVAL_S):
            self._find_family()
            now_s = time.monotonic()
            for watched in self._family.values():
                if not watched.is_settled and now_s >= watched.next_look_s:
                    # A browser's processes live long, and have much to read.
                    watched.next_look_s = now_s + min((now_s - watched.seen_s) / 20, _LONGEST_INTERVAL_S)
                    with contextlib.suppress(psutil.Error, OSError):
                        watched.is_settled = self._look_at(watched.process)

    def _find_family(self) -> None:
        """Only new processes are read, since a machine may have thousands."""
        pids = set(psutil.pids())
        for pid in self._family.keys() - pids:
            del self._family[pid]
        for pid in sorted(pids - self._pids):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if any(each.pid in self._family or each.pid == os.getpid() for each in process.parents()):
                    self._family[pid] = _Watched(process, time.monotonic())
        self._pids = pids

    def _has_python_recorder(self, pid: int) -> bool:
        return (self._folder / f"{pid}.present").exists()

    def _look_at(self, process: psutil.Process) -> bool:
        """True once there is no more to learn."""
        if self._has_python_recorder(process.pid):
            return True
        # A fork has what its parent loaded until it starts another program. So the command is read first.
        command, parent = process.cmdline(), process.parent()
        if not command or (parent and parent.cmdline() == command):
            return False
        name = Path(f"/proc/{process.pid}/exe").readlink().name  # psutil would remember a wrapper script's
        if _CHROMIUM.search(name):
            if _is_unrecorded_browser(" ".join(command)):
                self._suspects[process.pid] = _BROWSER_MESSAGE.format(name)
            return process.cmdline() == command
        maps = Path(f"/proc/{process.pid}/maps").read_bytes()
        if not (any(driver in maps for driver in _DRIVERS) and (library := _LIBRARY.search(maps))):
            return False
        variables = process.environ()
        folder = variables.get("GPUREPORT_CAPTURE")
        options = "BUN_OPTIONS" if name.startswith("bun") else "NODE_OPTIONS"
        has_preload = self._preload in variables.get(options, "")
        is_node = library[1].endswith(b".node")
        is_in_another_capture = folder and folder != str(self._folder)
        if process.cmdline() != command:  # it has meanwhile ended, or become another program
            return False
        if not (is_in_another_capture or (is_node and has_preload and folder)):
            self._suspects[process.pid] = _message(command, library[1].decode(errors="replace"))
        return True

    def messages(self) -> list[str]:
        found = (message for pid, message in self._suspects.items() if not self._has_python_recorder(pid))
        return list(dict.fromkeys(found))


def _is_unrecorded_browser(command: str) -> bool:
    """Chromium has WebGPU built in, so only its flags tell that it is meant to be used. Its helpers have a type."""
    return bool(re.search(r" --\S*webgpu", command, re.I)) and " --type=" not in command and TAPPED_FLAG not in command


def _message(command: list[str], library: str) -> str:
    program = os.path.basename(command[0])
    text = " ".join(shlex.join([program, *filter(None, command[1:])]).split())
    text = text if len(text) <= _MAX_COMMAND_CHARACTERS else f"{text[:_MAX_COMMAND_CHARACTERS]}..."
    if library.endswith(".node") and program == "bun":
        fix = " What starts it must keep what BUN_OPTIONS holds"
    elif library.endswith(".node"):
        fix = ' What starts it must keep what NODE_OPTIONS holds, as in NODE_OPTIONS="$NODE_OPTIONS --no-warnings"'
    elif program.startswith(("python", "pypy")) and not library.startswith("libwebgpu"):
        fix = " What starts it must keep what PYTHONPATH holds, as in PYTHONPATH=$PYTHONPATH:src, and not pass -E or -I"
    else:
        fix = ""
    return f"`{text}` used WebGPU through {library}, with no recorder in it{'.' if fix else ''}{fix}"


@contextlib.contextmanager
def watching(folder: Path, preload: str) -> Iterator[None]:
    """Watches the children that start from now on, and adds a recording that names those with no recorder."""
    if sys.platform != "linux":
        yield
        return
    watch, stop = _Watch(folder, preload), threading.Event()
    thread = threading.Thread(target=watch.run, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if messages := watch.messages():
        named = ({"record": "unrecorded", "message": message} for message in messages)
        records = [{"record": "start", "format": 2}, *named, {"record": "end"}]
        try:
            (folder / "unrecorded.recording").write_text("".join(f"{json.dumps(each)}\n" for each in records))
        except OSError:
            (folder / "whole").unlink(missing_ok=True)
