"""Writes a capture's folder. It replaces only an earlier capture that nobody has changed or added to."""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpureport import signals
from gpureport.config.loader import DEFAULT_NAMES
from gpureport.errors import ConfigError, display_path
from gpureport.results.report import CAPTURE_MANIFEST, DEFAULT_OUT

DEFAULT_FOLDER = "gpureport-capture"
_DRAFT = ".gpureport-draft"  # a capture that was killed outright leaves it, and the next one removes it


def _obstacle(folder: Path) -> str:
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
            if name in written and (not path.is_file() or _digest(path) != written[name]):
                return f"holds '{name}', which has been edited"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return ""


def require_free(folder: Path) -> None:
    """Called before the program runs, so that its time is not lost."""
    if why := _obstacle(folder):
        raise ConfigError(f"{display_path(folder)} {why}, so it is left alone; name another folder, or remove this one")
    try:
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ConfigError(f"cannot write {display_path(folder)}: {error.strerror}") from None


def free_folder(wanted: Path) -> Path:
    """One beside it, if the program has written there meanwhile."""
    if not _obstacle(wanted):
        return wanted
    return Path(tempfile.mkdtemp(prefix=f"{wanted.resolve().name}-", dir=wanted.resolve().parent))


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives a draft to `fill`, which becomes the folder's contents if all goes well. The folder has no obstacle."""
    draft, created = folder / _DRAFT, [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        yield draft
        with signals.held():
            _move_up(draft)
    except OSError as error:
        raise ConfigError(f"cannot write {display_path(folder)}: {error.strerror}") from None
    finally:
        with signals.held(), contextlib.suppress(OSError):
            shutil.rmtree(draft, ignore_errors=True)
            for each in created:
                each.rmdir()  # only while it is empty


def fill(draft: Path, files: Iterable[tuple[str, bytes | Iterable[bytes]]]) -> None:
    if draft.exists():
        shutil.rmtree(draft)
    written = {}
    for name, data in files:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        with (draft / name).open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        written[name] = _digest(draft / name)
    (draft / CAPTURE_MANIFEST).write_text(json.dumps({"sha256": written}, indent=1) + "\n")


def _move_up(draft: Path) -> None:
    """The manifest covers all that the folder holds at every step, and a config is there only with all its files."""
    folder = draft.parent
    (folder / DEFAULT_NAMES[0]).unlink(missing_ok=True)
    for path in reversed(list(_entries(folder))):
        path.rmdir() if path.is_dir() else path.unlink()
    order = {CAPTURE_MANIFEST: -1, DEFAULT_NAMES[0]: 1}
    for path in sorted(draft.iterdir(), key=lambda path: order.get(path.name, 0)):
        path.replace(folder / path.name)


def _entries(folder: Path, is_top: bool = True) -> Iterable[Path]:
    """Each folder comes before what it holds."""
    for path in sorted(folder.iterdir()):
        is_ours = path.name in (DEFAULT_OUT, _DRAFT) or (path.name == CAPTURE_MANIFEST and _manifest(folder))
        if not (is_top and is_ours):
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _entries(path, is_top=False)


def _manifest(folder: Path) -> dict[str, str]:
    path = folder / CAPTURE_MANIFEST
    try:
        return {} if path.is_symlink() else dict(json.loads(path.read_bytes())["sha256"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
