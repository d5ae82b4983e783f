"""The output folder, in which only gpureport's own files are removed or replaced, and none through a link.

Whose a file is shows in what it holds. Every release's must be recognised. One that the user has edited is kept under
another name. An edit shows in its checksum, which report.html lists in its last line; a file that is not listed there
is judged by its form and its date. The renderers are imported late, since their libraries are slow to load.
"""

import contextlib
import dataclasses
import filecmp
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpureport.errors import ConfigError, display_path
from gpureport.report.console import echo
from gpureport.report.text import printable
from gpureport.results.cases import Case
from gpureport.results.coverage import FileCoverage
from gpureport.results.report import Report

FAILURES_FOLDER = "failures"
KEPT_INPUT = "report.before-merge.json"  # the input that a merge's own report.json replaced
SET_ASIDE = "report.previous.json"  # a report.json that had to go although the user had named it
_PAGE_NAME = "report.html"
REPORT_NAMES = ("report.json", "junit.xml", "summary.md", _PAGE_NAME)
_COVERAGE_NAME = "lcov.info"  # other tools write one too, so a file of this name never stops a run

# A file of ours has all of these, wherever additions have moved them.
_MARKS = {
    # `bench --json` has the same first fields, but the user chose where that went.
    ".json": (rb'"format":\s*\d+,', rb'"gpureport":\s*"', rb'"machine_named":'),
    ".xml": (rb'<testsuites name="gpureport" ',),
    ".md": (rb"## \S+ gpureport: (?:Passed|Failed)\b", rb"\n\*\*"),
    ".info": (rb"TN:gpureport\r?\n",),
    ".html": (rb'"Content-Security-Policy"', rb"<title>gpureport: (?:Passed|Failed)\b"),
}
_SAVED_NAME = r"[\w-]+-[0-9a-f]{8}(?:-\d+)*\.npz"  # a case's id, its checksum, and the numbers that merges add
_SAVED_RESULTS = (set[str](), {"got.npy"}, {"got.npy", "wanted.npy", "allowed.npy"})  # beside the inputs

_CHECKSUMS = re.compile(rb"<!-- Checksums, by which gpureport tells an edited file: (\{.*\}) -->\n")
_LONGEST_WRITING_S = 10  # from a run's first report to its last
_CODE_BLOCK = re.compile(rb"^(`{3,})\w*\n.*?\n\1$", re.MULTILINE | re.DOTALL)
_BULLET = re.compile(rb"^- (?:\*\*\w+:\*\*)?(.*)", re.MULTILINE)
_SUMMARY_BLOCKS = (
    rb"### (?:Findings|More findings, .*|Warnings|About these kinds|Known failures|Not covered|Skipped)",
    rb"### (?:Benchmarks|Covered|Notes|Tolerances|Adapters)",
    rb"\|.*\n\|(?:---\|)+(?:\n\|.*\|)*",
    rb"- .*(?:\n- .*)*",
    rb'<a id="user-content-[\w-]+"></a>(?:\n\n(?:#### .*|<details><summary>.*)\n\n.*)?',
    rb"<details><summary>.*|</details>|```|Rerun:|To rerun a case in the image, .*|\[About .*\)",
    rb"\*\*(?:As a warning|To tolerate it):\*\* .*|\*Left out for size: .*",
    rb"In .* is wrong.* A cell is .*|.*A multiply-add counts as two flops\. .*",
)
_SUMMARY_WORDS = b"right ninths wrong nearly all docker run user work IMAGE"  # of its error map and its command
_JUNIT_TAGS = rb"testsuites?|testcase|properties|property|failure|error|skipped|system-out|system-err"
_FORMS = {
    ".md": rb"## \S+ gpureport: \w+\n\n(?:> \S+ \*\*.*\*\*\n\n)?\*\*.*\n*"
    rb"(?:(?:%b)\n\n)*+(?:<sub>gpureport [^<\n]*</sub>\n)?" % b"|".join(_SUMMARY_BLOCKS),
    ".info": rb"(?:TN:gpureport\nSF:.*\n(?:DA:\d+,[01]\n)*LF:\d+\nLH:\d+\nend_of_record\n)+",
    ".xml": rb'<\?xml [^>]*>\n(?:<!--[^>]*-->\n)?<testsuites name="gpureport" '
    rb"(?:[^<]++|<(?!/testsuites)/?(?:%b)\b)*+(?:</testsuites>\n)?" % _JUNIT_TAGS,
    ".html": rb"<!doctype html>(?:[^<]++|<(?!!--|/body>))*+(?<=</script>\n)</body>\n</html>\n?",
}


def write_reports(report: Report, out: Path) -> None:
    """The files that machines read come first, in case a cancelled job is killed halfway."""
    from gpureport.report import junit, report_json

    coverage = out / _COVERAGE_NAME
    is_taken = os.path.lexists(coverage) and not is_ours(coverage)
    if report.coverage and is_taken:
        note = f"{_COVERAGE_NAME} was not written: the output folder has one that is not gpureport's."
        report = replace(report, notes=tuple(dict.fromkeys([*report.notes, note])))
    replace_file(out / "report.json", report_json.render(report))
    replace_file(out / "junit.xml", junit.render(report))
    if report.coverage and not is_taken:
        replace_file(coverage, _lcov(report))

    from gpureport.report import markdown, page

    replace_file(out / "summary.md", markdown.render(report))
    replace_file(out / _PAGE_NAME, _with_checksums(page.render(report), _run_files(out)))


def _lcov(report: Report) -> bytes:
    """For coverage viewers. A line counts once if it ran at all."""
    return "".join(f"{line}\n" for file in report.coverage for line in _lcov_record(file)).encode()


def _lcov_record(coverage: FileCoverage) -> Iterator[str]:
    counts = dict.fromkeys(coverage.missed, 0) | dict.fromkeys(coverage.reached, 1)
    yield from ("TN:gpureport", "SF:" + printable(coverage.file).replace("\n", " "))
    yield from (f"DA:{line},{count}" for line, count in sorted(counts.items()))
    yield from (f"LF:{len(counts)}", f"LH:{len(coverage.reached)}", "end_of_record")


def read_report(path: Path) -> Report:
    from gpureport.report import report_json

    return report_json.parse(_read(path), display_path(path))


def load_renderers() -> None:
    """Ahead of time, while the parent would only wait for its workers to start."""
    from gpureport.report import junit, markdown, page, report_json  # noqa: F401

    page.template()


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
    for name in REPORT_NAMES:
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
        edited = _edited_among(ours, out)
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
    paths = [out / name for name in (*REPORT_NAMES, _COVERAGE_NAME, KEPT_INPUT)]
    with contextlib.suppress(OSError):
        paths += out.glob(f"{Path(SET_ASIDE).stem}*.json")
        paths += () if (out / FAILURES_FOLDER).is_symlink() else sorted((out / FAILURES_FOLDER).glob("*.npz"))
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
    note = f"{display_path(path)} was changed after gpureport wrote it, and is kept as {aside.name}."
    echo(note, error=True)


def clear_all_but_input(out: Path, inputs: Sequence[Path] = ()) -> None:
    """For a refused merge whose inputs take in the output folder.

    An earlier merge is set aside, and the input that it replaced returns.
    """
    own, kept = out / "report.json", out / KEPT_INPUT
    keep = [own, kept, out / FAILURES_FOLDER]
    if is_earlier_merge(own):
        with contextlib.suppress(OSError, ConfigError):
            own.replace(place_aside(out, inputs))
            if is_ours(kept) and not is_earlier_merge(kept):
                copy_file(kept, own)
    clear_reports(out, keep)


def place_aside(out: Path, inputs: Sequence[Path]) -> Path:
    """Where a report can be set aside at no cost to an input or to a file of the user's."""
    path, repeats = out / SET_ASIDE, 1
    while os.path.lexists(path) and (
        not is_ours(path) or _edited_among([path], out) or any(is_same_file(path, other) for other in inputs)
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
        if path.exists() and _edited_among([path], path.parent):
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
    if os.path.lexists(path) and not is_ours(path):
        what = "a link" if path.is_symlink() else "a folder" if path.is_dir() else "not a file that gpureport wrote"
        raise _unwritable(path.parent, f"{path.name} in it is {what}")


def _temporary(path: Path) -> Path:
    # Not tempfile, whose files only their owner can read.
    return path.with_name(f".{path.name}.{os.urandom(8).hex()}.tmp")


def _unwritable(out: Path, cause: str | None) -> ConfigError:
    return ConfigError(f"cannot write to the output folder {display_path(out)}: {cause}; choose another with --out")


def is_ours(path: Path) -> bool:
    """Edited or not. Never true of a link, whatever it points to, nor of a file that cannot be read."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return False
        if path.suffix not in _MARKS:
            return bool(re.fullmatch(_SAVED_NAME, path.name)) and _holds_saved_arrays(path)
        content = path.read_bytes()
        return all(re.search(mark, content) for mark in _MARKS[path.suffix])
    except OSError:
        return False


def _with_checksums(page: bytes, others: Iterable[Path]) -> bytes:
    """report.html, with the line that lists its own checksum and those of our other files."""
    listed = {path.name: _checksum(path.read_bytes()) for path in others if is_ours(path)}
    line = json.dumps(listed | {_PAGE_NAME: _checksum(page)}).encode()
    return page + b"<!-- Checksums, by which gpureport tells an edited file: %b -->\n" % line


def _edited_among(paths: Iterable[Path], out: Path) -> list[Path]:
    """Those of our files in the folder `out` that are not as they were written. In doubt, a file counts as edited."""
    listed: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        if is_ours(page := out / _PAGE_NAME) and (line := _CHECKSUMS.search(page.read_bytes())):
            listed = json.loads(line[1])
    return [path for path in paths if _is_edited(path, listed)]


def _is_edited(path: Path, listed: dict[str, str]) -> bool:
    try:
        content = path.read_bytes()
        if path.name in listed:  # under any name, since a report.json is copied when it is set aside
            own = _CHECKSUMS.sub(b"", content, count=1) if path.name == _PAGE_NAME else content
            return _checksum(own) not in listed.values()
        return not _has_our_form(path.suffix, content) or _has_other_words(path) or _is_newer_than_its_run(path)
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return True


def _has_our_form(suffix: str, content: bytes) -> bool:
    if suffix == ".json":
        report = json.loads(content)
        return _field_names(Report).issuperset(report) and all(map(_field_names(Case).issuperset, report["cases"]))
    text = _CODE_BLOCK.sub(b"```", content) if suffix == ".md" else content
    return suffix not in _FORMS or bool(re.fullmatch(_FORMS[suffix], text))


def _field_names(record: type) -> set[str]:
    return {field.name for field in dataclasses.fields(record)}


def _has_other_words(path: Path) -> bool:
    """Any text has the form of a list or a code block. But those of a summary only repeat the other reports."""
    others = [path.with_name(name) for name in REPORT_NAMES if name != path.name]
    if path.suffix != ".md" or not all(map(is_ours, others)):
        return False
    content, known = path.read_bytes(), b" ".join([_SUMMARY_WORDS, *map(Path.read_bytes, others)])
    free = [*(block[0].partition(b"\n")[2] for block in _CODE_BLOCK.finditer(content)), *_BULLET.findall(content)]
    return any(word not in known for word in set(re.findall(rb"[A-Za-z]+", b" ".join(free))))


def _is_newer_than_its_run(path: Path) -> bool:
    if path.name not in (*REPORT_NAMES, _COVERAGE_NAME):
        return False
    reports = [path, *filter(is_ours, map(path.with_name, REPORT_NAMES))]
    return path.stat().st_mtime > min(each.stat().st_mtime for each in reports) + _LONGEST_WRITING_S


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _holds_saved_arrays(path: Path) -> bool:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            others = {name for name in archive.namelist() if not name.startswith("input.")}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False
    return others in _SAVED_RESULTS
