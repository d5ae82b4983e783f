"""Runs the user's program so that its processes load the recorders, and collects what they record."""

import contextlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpureport import signals
from gpureport.capture import source_maps, unrecorded
from gpureport.capture.native import building, serving, sites
from gpureport.capture.recording import Limits, Recordings
from gpureport.errors import ConfigError

PYTHON_RECORDER = Path(__file__).with_name("python")
JAVASCRIPT_RECORDER = Path(__file__).with_name("javascript") / "recorder.js"
_PRELOAD = JAVASCRIPT_RECORDER.with_name("node.cjs").as_posix().replace('"', '\\"')
FOLDER_VARIABLE = "GPUREPORT_CAPTURE"
_WHOLE = "whole"  # a recorder that cannot write removes this file, which works on a full disk too


@contextlib.contextmanager
def recording_folder(limits: Limits, subgroup_size: int | None = None) -> Iterator[Path]:
    """It holds the program's buffers, so it goes whatever happens."""
    folder = None
    try:
        try:
            with signals.held():
                folder = Path(tempfile.mkdtemp(prefix="gpureport-"))
            (folder / _WHOLE).touch()
            given = {**limits.for_recorders(), "subgroupSize": subgroup_size}
            settings = {"limits": given, "variables": _additions(folder), "browserProxy": _browser_proxy()}
            (folder / "settings.json").write_text(json.dumps(settings))
        except OSError as error:
            raise ConfigError(f"cannot write to the temporary folder: {error.strerror}") from None
        yield folder
    finally:
        with signals.held():
            if folder:
                shutil.rmtree(folder, ignore_errors=True)


def _browser_proxy() -> list[str] | None:
    """The command that takes the place of a Chromium that a Node program starts. It ignores PYTHONPATH."""
    code = f"import sys; sys.path[:] = {[str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]!r}; "
    code += "from gpureport.capture.pages import proxy; proxy.main()"
    return None if sys.platform == "win32" else [sys.executable, "-I", "-S", "-c", code]


def _additions(folder: Path) -> dict[str, tuple[str, str]]:
    """Each with what parts it from the variable's own value."""
    additions = {
        "PYTHONPATH": (str(PYTHON_RECORDER), os.pathsep),
        # Deno may read this variable alone without --allow-env. No package exports anything under this condition.
        "NODE_OPTIONS": (f'--require "{_PRELOAD}" --conditions=gpureport-{os.fsencode(folder).hex()}', " "),
        "BUN_OPTIONS": (f'"--preload={_PRELOAD}"' if " " in _PRELOAD else f"--preload={_PRELOAD}", " "),
    }
    with contextlib.suppress(ConfigError):  # only a program that uses webgpu.h misses it, and is then told why
        additions["LD_AUDIT"] = building.auditor(folder), os.pathsep
    return additions


def recording_variables(folder: Path) -> dict[str, str]:
    """To lay over the environment. Each process that does compute work then writes a recording into `folder`."""
    return {FOLDER_VARIABLE: str(folder)} | {
        name: separator.join(filter(None, (value, None if os.environ.get(name) == value else os.environ.get(name))))
        for name, (value, separator) in _additions(folder).items()
    }


def recordings_in(folder: Path) -> Recordings:
    """Oldest first."""
    recordings = Recordings(is_cut=not (folder / _WHOLE).exists())
    for path in sorted(folder.glob("*.recording")):
        maps = sites.Sites(path) if path.name.endswith(sites.SUFFIX) else None
        if source_maps.rewrite(path, copy := path.with_suffix(".followed"), maps):
            copy.replace(path)
        recordings.add(path)
    return recordings


@contextlib.contextmanager
def watching_children(folder: Path, recorders: serving.Recorders, is_own_too: bool = False) -> Iterator[None]:
    """Meanwhile a child can get a recorder for its library. One that uses WebGPU with none is named in a recording."""
    if sys.platform != "linux":
        yield
        return
    with (
        unrecorded.watching(folder, _PRELOAD, recorders, is_own_too) as watch,
        serving.serving(folder, recorders, watch.note_driver),
    ):
        yield


def run_program(command: Sequence[str], variables: Mapping[str, str], header: Path | None = None) -> int:
    folder = variables[FOLDER_VARIABLE]
    recorders = serving.Recorders(Path(folder), header)
    recorders.prepare_for(command)
    children = importlib.import_module("gpureport.capture.python._gpureport_recorder.children")
    with watching_children(Path(folder), recorders):
        return _run(children.command(list(command), folder), variables)


def _run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """A signal for this process goes on to the program, so that what it had recorded is still written."""
    try:
        # `which` finds npm.cmd on Windows. Open descriptors stay open, as for make's jobserver.
        program = subprocess.Popen(
            command, executable=shutil.which(command[0]), env={**os.environ, **variables}, close_fds=False
        )
    except OSError as error:
        raise ConfigError(f"cannot run '{command[0]}': {error.strerror}") from None

    def pass_on(number: int) -> None:
        if number != signal.SIGINT or not _shares_keyboard():
            program.send_signal(number)

    with signals.handled(pass_on, signals.heeded()):
        code = program.wait()
    return code if code >= 0 else signals.KILLED_BY_SIGNAL - code


def _shares_keyboard() -> bool:
    """Ctrl-C then reaches the program too, and must not reach it twice."""
    if sys.platform == "win32":
        return True
    with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
