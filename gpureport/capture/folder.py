"""Writes a capture's folder. It replaces only an earlier capture that nobody has changed or added to."""

import hashlib
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gpureport.errors import ConfigError, display_path
from gpureport.results.names import DEFAULT_OUT

DEFAULT_FOLDER = "gpureport-capture"
MANIFEST = ".gpureport-capture.json"


def obstacle(folder: Path) -> str:
    """Why the folder is the user's. Empty if it is not."""
    try:
        if not (folder.exists() or folder.is_symlink()):
            return ""
        if not folder.is_dir():
            return "is not a folder"
        written = _manifest(folder)
        for path in _entries(folder):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink() or not (name in written or any(each.startswith(f"{name}/") for each in written)):
                return f"holds '{name}', which no capture wrote"
            if name in written and (not path.is_file() or _digest(path.read_bytes()) != written[name]):
                return f"holds '{name}', which has been edited"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return ""


def require_free(folder: Path) -> None:
    """Called before the program runs, so that its time is not lost."""
    if why := obstacle(folder):
        raise ConfigError(f"{display_path(folder)} {why}, so it is left alone; name another folder, or remove this one")
    try:
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ConfigError(f"cannot write {display_path(folder)}: {error.strerror}") from None


def free_folder(wanted: Path) -> Path:
    """One beside it, if the program has written there meanwhile."""
    if not obstacle(wanted):
        return wanted
    return Path(tempfile.mkdtemp(prefix=f"{wanted.resolve().name}-", dir=wanted.resolve().parent))


def replace_contents(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Of a folder with no obstacle."""
    written = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in reversed(list(_entries(folder))):
            path.rmdir() if path.is_dir() else path.unlink()
        try:
            for name, data in files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                written[name] = _digest(data)
                (folder / name).write_bytes(data)
        finally:
            (folder / MANIFEST).write_text(json.dumps({"sha256": written}, indent=1) + "\n")
    except OSError as error:
        raise ConfigError(f"cannot write {display_path(folder)}: {error.strerror}") from None


def _entries(folder: Path, is_top: bool = True) -> Iterable[Path]:
    """Each folder comes before what it holds."""
    for path in sorted(folder.iterdir()):
        if not (is_top and (path.name == DEFAULT_OUT or (path.name == MANIFEST and _manifest(folder)))):
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _entries(path, is_top=False)


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return {} if (folder / MANIFEST).is_symlink() else dict(json.loads((folder / MANIFEST).read_bytes())["sha256"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
