"""The folder that a program's processes record into, and the environment in which they load the recorders."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpureport.capture import signals
from gpureport.capture.limits import Limits
from gpureport.capture.recording import Recordings
from gpureport.errors import ConfigError

PYTHON_RECORDER = Path(__file__).with_name("python")
JAVASCRIPT_RECORDER = Path(__file__).with_name("javascript") / "recorder.js"
FOLDER_VARIABLE = "GPUREPORT_CAPTURE"
_WHOLE = "whole"  # a recorder that cannot write removes this file, which works on a full disk too


@contextlib.contextmanager
def recording_folder(limits: Limits) -> Iterator[Path]:
    """It holds the program's buffers, so it goes whatever happens."""
    folder = None
    try:
        try:
            with signals.held():
                folder = Path(tempfile.mkdtemp(prefix="gpureport-"))
            (folder / _WHOLE).touch()
            settings = {"limits": limits.for_recorders(), "variables": _additions()}
            (folder / "settings.json").write_text(json.dumps(settings))
        except OSError as error:
            raise ConfigError(f"cannot write to the temporary folder: {error.strerror}") from None
        yield folder
    finally:
        with signals.held():
            if folder:
                shutil.rmtree(folder, ignore_errors=True)


def _additions() -> dict[str, tuple[str, str]]:
    """Each with what parts it from the variable's own value."""
    preload = JAVASCRIPT_RECORDER.with_name("node.cjs").as_posix().replace('"', '\\"')
    return {
        "PYTHONPATH": (str(PYTHON_RECORDER), os.pathsep),
        "NODE_OPTIONS": (f'--require "{preload}"', " "),
        "BUN_OPTIONS": (f'"--preload={preload}"' if " " in preload else f"--preload={preload}", " "),
    }


def recording_variables(folder: Path) -> dict[str, str]:
    """To lay over the environment. Each process that does compute work then writes a recording into `folder`."""
    return {FOLDER_VARIABLE: str(folder)} | {
        name: separator.join(filter(None, (value, os.environ.get(name))))
        for name, (value, separator) in _additions().items()
    }


def recordings_in(folder: Path) -> Recordings:
    """Oldest first."""
    recordings = Recordings(is_cut=not (folder / _WHOLE).exists())
    for path in sorted(folder.glob("*.recording")):
        recordings.add(path)
    return recordings
