"""The output folder. The renderers are imported late, since their libraries are slow to load."""

import contextlib
import os
from pathlib import Path

from gpureport.errors import ConfigError, display_path
from gpureport.results.report import Report

REPORT_NAMES = ("report.json", "junit.xml", "summary.md", "report.html")
FAILURES_FOLDER = "failures"


def prepare_folder(out: Path) -> None:
    """Create the folder, and prove that it can be written before anything runs."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        trial = _temporary(out / "trial")
        trial.write_bytes(b"\n")
        trial.unlink()
    except FileExistsError:
        raise _unwritable(out, "it is a file") from None
    except OSError as error:
        raise _unwritable(out, error.strerror) from None
    for name in REPORT_NAMES:
        if (out / name).is_dir():
            raise _unwritable(out, f"{name} in it is a folder")


def clear_reports(out: Path) -> None:
    """Remove what an earlier run wrote, so that it cannot pass for new. `prepare_folder` reports a bad folder."""
    stale = [out / name for name in REPORT_NAMES]
    with contextlib.suppress(OSError):
        stale += (out / FAILURES_FOLDER).glob("*.npz")
    for path in stale:
        with contextlib.suppress(OSError):
            path.unlink()


def write_reports(report: Report, out: Path) -> None:
    """The files that machines read come first, in case a cancelled job is killed halfway."""
    from gpureport.report import junit, report_json

    replace_file(out / "report.json", report_json.render(report))
    replace_file(out / "junit.xml", junit.render(report))

    from gpureport.report import markdown, page

    replace_file(out / "summary.md", markdown.render(report))
    replace_file(out / "report.html", page.render(report))


def read_report(path: Path) -> Report:
    from gpureport.report import report_json

    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {display_path(path)}: {error.strerror}") from None
    return report_json.parse(data, display_path(path))


def replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    temporary = _temporary(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(content)
        temporary.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {display_path(path)}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _temporary(path: Path) -> Path:
    # Not tempfile, whose files only their owner can read.
    return path.with_name(f".{path.name}.{os.getpid()}.tmp")


def _unwritable(out: Path, cause: str | None) -> ConfigError:
    return ConfigError(f"cannot write to the output folder {display_path(out)}: {cause}; choose another with --out")
