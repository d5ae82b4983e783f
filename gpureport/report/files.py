"""The output folder, in which only gpureport's own files are removed or replaced, and none through a link.

One that the user has edited is kept under another name. The renderers are imported late, since the action's launcher
loads this module with no package installed.
"""

import contextlib
import filecmp
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gpureport.errors import ConfigError, display_path
from gpureport.report.console import echo
from gpureport.report.ownership import (
    COVERAGE_NAME,
    PAGE_NAME,
    REPORT_NAMES,
    SARIF_NAME,
    edited_among,
    is_ours,
    with_checksums,
)
from gpureport.report.patches import FAILURES_FOLDER, patches_in
from gpureport.report.text import printable
from gpureport.results.report import DEFAULT_OUT, Report

KEPT_INPUT = "report.before-merge.json"  # the input that a merge's own report.json replaced
SET_ASIDE = "report.previous.json"  # a report.json that had to go although the user had named it


def write_reports(report: Report, out: Path) -> None:
    """The files that machines read come first, in case a cancelled job is killed halfway."""
    from gpureport.report import junit, markdown, page, report_json, sarif

    patches = patches_in(finding for case in report.cases for finding in case.findings)
    taken = [each.file for each in patches if _is_taken(out / each.file) or (out / FAILURES_FOLDER).is_symlink()]
    taken += [COVERAGE_NAME] if report.coverage and _is_taken(out / COVERAGE_NAME) else []
    notes = (f"{name} was not written: the output folder has one that is not gpureport's." for name in taken)
    report = replace(report, notes=tuple(dict.fromkeys([*report.notes, *notes]))) if taken else report
    replace_file(out / "report.json", report_json.render(report))
    replace_file(out / "junit.xml", junit.render(report))
    replace_file(out / SARIF_NAME, sarif.render(report))
    if report.coverage and COVERAGE_NAME not in taken:
        replace_file(out / COVERAGE_NAME, _lcov(report))
    for patch in (each for each in patches if each.file not in taken):
        replace_file(out / patch.file, patch.content)
    replace_file(out / "summary.md", markdown.render(report))
    replace_file(out / PAGE_NAME, with_checksums(page.render(report), _run_files(out)))


def _is_taken(path: Path) -> bool:
    return os.path.lexists(path) and not is_ours(path)


def _lcov(report: Report) -> bytes:
    """For coverage viewers. A line counts once if it ran at all."""
    lines = []
    for coverage in report.coverage:
        counts = dict.fromkeys(coverage.missed, 0) | dict.fromkeys(coverage.reached, 1)
        lines += ["TN:gpureport", "SF:" + printable(coverage.file).replace("\n", " ")]
        lines += [f"DA:{line},{count}" for line, count in sorted(counts.items())]
        lines += [f"LF:{len(counts)}", f"LH:{len(coverage.reached)}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines).encode()


def read_report(path: Path) -> Report:
    from gpureport.report import report_json

    return report_json.parse(_read(path), display_path(path))


def earlier_reports(named: Path | None, base: Path | None, out: Path | None) -> dict[str, Report]:
    """Whose results a run may reuse, by their files. With none named, those where a run of the base may have left one.

    One that is missing or cannot be read only costs time.
    """
    folders = (
        [base / DEFAULT_OUT, base.parent / DEFAULT_OUT, out or Path(DEFAULT_OUT), Path(DEFAULT_OUT)] if base else []
    )
    reports = {}
    for place in [named] if named else folders:
        path = place / "report.json" if os.path.isdir(place) else place
        with contextlib.suppress(ConfigError):
            reports[display_path(path)] = read_report(path)
    return reports


def prepare_folder(out: Path) -> None:
    """Create the folder, and prove that it can be written before anything runs."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        trial = _temporary(out / "trial")
        with trial.open("xb") as file:
            file.write(b"\n")
        trial.unlink()
    except FileExistsError:
        raise _unwritable(out, "it is a file") from None
    except OSError as error:
        raise _unwritable(out, error.strerror) from None
    for name in (*REPORT_NAMES, SARIF_NAME):
        _require_replaceable(out / name)
    failures = out / FAILURES_FOLDER
    if failures.is_symlink() or (failures.exists() and not failures.is_dir()):
        raise _unwritable(out, f"{failures.name} in it is {'a link' if failures.is_symlink() else 'not a folder'}")


def clear_reports(out: Path, keep: Iterable[Path] = ()) -> None:
    """Remove what an earlier run wrote, so that it cannot pass for new. `prepare_folder` reports a bad folder.

    `keep` names files that are inputs of this run, or folders of them.
    """
    with contextlib.suppress(OSError, ValueError):
        kept = {Path(os.path.realpath(path)) for path in keep}
        ours = list(filter(is_ours, _run_files(out)))
        edited = edited_among(ours, out)
        for path in ours:
            with contextlib.suppress(OSError, ConfigError):
                is_input = not kept.isdisjoint([path.resolve(), *path.resolve().parents])
                stays = is_input or path.name.startswith(Path(SET_ASIDE).stem)
                if path in edited:  # one that stays too: once report.html has gone, its edit may not show
                    _keep_edited(path, stays)
                elif not stays:
                    path.unlink()


def _run_files(out: Path) -> list[Path]:
    """Where a run or a merge may have written."""
    paths = [out / name for name in (*REPORT_NAMES, SARIF_NAME, COVERAGE_NAME, KEPT_INPUT)]
    with contextlib.suppress(OSError):
        paths += out.glob(f"{Path(SET_ASIDE).stem}*.json")
        if not (failures := out / FAILURES_FOLDER).is_symlink():
            paths += sorted([*failures.glob("*.npz"), *failures.glob("*.patch")])
    return paths


def _keep_edited(path: Path, stays: bool) -> None:
    """The name gets another ending, so that a search for `*.xml` does not take the file for a new report."""
    aside, repeats = path.with_name(f"{path.name}.edited"), 1
    while os.path.lexists(aside):
        if aside.is_file() and not aside.is_symlink() and filecmp.cmp(path, aside, shallow=False):
            if not stays:
                path.unlink()
            return
        repeats += 1
        aside = aside.with_suffix(f".edited-{repeats}")
    if stays:
        copy_file(path, aside)
    else:
        path.rename(aside)
    echo(f"{display_path(path)} was changed after gpureport wrote it, and is kept as {aside.name}.", error=True)


def clear_after_refused_merge(out: Path, inputs: Sequence[Path]) -> None:
    """An error must not cost an input.

    Where the inputs take in the output folder, an earlier merge is set aside, and the input that it replaced returns.
    """
    own, kept = out / "report.json", out / KEPT_INPUT
    if not any(Path(os.path.realpath(own)).is_relative_to(os.path.realpath(path)) for path in inputs):
        holds_input = any(is_same_file(path.parent, out) for path in inputs)
        clear_reports(out, keep=[*inputs, out / FAILURES_FOLDER] if holds_input else inputs)
        return
    if is_earlier_merge(own):
        with contextlib.suppress(OSError, ConfigError):
            own.replace(place_aside(out, inputs))
            if is_ours(kept) and not is_earlier_merge(kept):
                copy_file(kept, own)
    clear_reports(out, keep=[own, kept, out / FAILURES_FOLDER])


def place_aside(out: Path, inputs: Sequence[Path]) -> Path:
    """Where a report can be set aside at no cost to an input or to a file of the user's."""
    path, repeats = out / SET_ASIDE, 1
    while os.path.lexists(path) and (
        not is_ours(path) or edited_among([path], out) or any(is_same_file(path, other) for other in inputs)
    ):
        repeats += 1
        path = path.with_stem(f"{Path(SET_ASIDE).stem}-{repeats}")
    return path


def is_earlier_merge(path: Path) -> bool:
    try:
        return is_ours(path) and read_report(path).merged
    except ConfigError:
        return False


def is_same_file(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def copy_file(origin: Path, path: Path) -> None:
    replace_file(path, _read(origin))


def replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    _require_replaceable(path)
    temporary = _temporary(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            file.write(content)
        if path.exists() and edited_among([path], path.parent):
            _keep_edited(path, stays=True)
        temporary.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {display_path(path)}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {display_path(path)}: {error.strerror}") from None


def _require_replaceable(path: Path) -> None:
    if _is_taken(path):
        what = "a link" if path.is_symlink() else "a folder" if path.is_dir() else "not a file that gpureport wrote"
        raise _unwritable(path.parent, f"{path.name} in it is {what}")


def _temporary(path: Path) -> Path:
    # Not tempfile, whose files only their owner can read.
    return path.with_name(f".{path.name}.{os.urandom(8).hex()}.tmp")


def _unwritable(out: Path, cause: str | None) -> ConfigError:
    return ConfigError(f"cannot write to the output folder {display_path(out)}: {cause}; choose another with --out")
