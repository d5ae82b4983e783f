"""Tells whether a file in the output folder is gpureport's, and whether the user has edited it.

Whose a file is shows in what it holds, and every release's must be recognised. An edit shows in its checksum, which
report.html lists in its last line. A file that is not listed there, as one of 0.2.0, is judged by its form and date.
"""

import contextlib
import dataclasses
import hashlib
import json
import re
import stat
import zipfile
from collections.abc import Iterable
from pathlib import Path

from gpureport.report import patches
from gpureport.results.cases import Case
from gpureport.results.report import Report

PAGE_NAME = "report.html"
REPORT_NAMES = ("report.json", "junit.xml", "summary.md", PAGE_NAME)
SARIF_NAME = "gpureport.sarif"
COVERAGE_NAME = "lcov.info"  # other tools write one too, so a file of this name never stops a run

# A file of ours has all of these, wherever additions have moved them.
_MARKS = {
    # `bench --json` has the same first fields, but the user chose where that went.
    ".json": (rb'"format":\s*\d+,', rb'"gpureport":\s*"', rb'"machine_named":'),
    ".xml": (rb'<testsuites name="gpureport" ',),
    ".md": (rb"## \S+ gpureport: (?:Passed|Failed)\b", rb"\n\*\*"),
    ".sarif": (rb'"driver":\s*\{\s*"name":\s*"gpureport"',),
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
    rb"### (?:Beside the base|Accepted|Stale entries|Proofs|Benchmarks|Covered|Notes|Tolerances|Adapters)",
    rb"\|.*\n\|(?:---\|)+(?:\n\|.*\|)*",
    rb"- .*(?:\n- .*)*",
    rb'<a id="user-content-[\w-]+"></a>(?:\n\n(?:#### .*|<details><summary>.*)\n\n.*)?',
    rb"<details><summary>.*|</details>|```|Rerun:|Trace:|To rerun a case in the image, .*|\[About .*\)",
    rb"\*\*(?:As a warning|To tolerate it):\*\* .*|\*Left out for size: .*",
    rb"Patch for the .* finding, saved as .*",
    rb"In .* (?:is wrong|differs).* A cell is .*|.*A multiply-add counts as two flops\. .*",
)
_SUMMARY_WORDS = (
    b"right the same ninths wrong differing nearly all docker run user work IMAGE"  # of its error map and its command
)
_JUNIT_TAGS = rb"testsuites?|testcase|properties|property|failure|error|skipped|system-out|system-err"
_FORMS = {
    ".md": rb"## \S+ gpureport: \w+\n\n(?:> \S+ \*\*.*\*\*\n\n)?\*\*.*\n*"
    rb"(?:(?:%b)\n\n)*+(?:<sub>gpureport [^<\n]*</sub>\n)?" % b"|".join(_SUMMARY_BLOCKS),
    ".info": rb"(?:TN:gpureport\nSF:.*\n(?:DA:\d+,[01]\n)*LF:\d+\nLH:\d+\nend_of_record\n)+",
    ".xml": rb'<\?xml [^>]*>\n(?:<!--[^>]*-->\n)?<testsuites name="gpureport" '
    rb"(?:[^<]++|<(?!/testsuites)/?(?:%b)\b)*+(?:</testsuites>\n)?" % _JUNIT_TAGS,
    ".html": rb"<!doctype html>(?:[^<]++|<(?!!--|/body>))*+(?<=</script>\n)</body>\n</html>\n?",
}


def is_ours(path: Path) -> bool:
    """Edited or not. Never true of a link, whatever it points to, nor of a file that cannot be read."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return False
        if path.suffix in _MARKS:
            content = path.read_bytes()
            return all(re.search(mark, content) for mark in _MARKS[path.suffix])
        if patches.is_name(path.name):
            return patches.OPENING in path.read_bytes()
        if not re.fullmatch(_SAVED_NAME, path.name):
            return False
        with zipfile.ZipFile(path) as archive:
            return {name for name in archive.namelist() if not name.startswith("input.")} in _SAVED_RESULTS
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def with_checksums(page: bytes, others: Iterable[Path]) -> bytes:
    """report.html, with the line that lists its own checksum and those of our other files."""
    listed = {path.name: _checksum(path.read_bytes()) for path in others if is_ours(path)}
    line = json.dumps(listed | {PAGE_NAME: _checksum(page)}).encode()
    return page + b"<!-- Checksums, by which gpureport tells an edited file: %b -->\n" % line


def edited_among(paths: Iterable[Path], out: Path) -> list[Path]:
    """Those of our files in the folder `out` that are not as they were written. In doubt, a file counts as edited."""
    listed: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        if is_ours(page := out / PAGE_NAME) and (line := _CHECKSUMS.search(page.read_bytes())):
            listed = json.loads(line[1])
    return [path for path in paths if _is_edited(path, listed)]


def _is_edited(path: Path, listed: dict[str, str]) -> bool:
    try:
        content = path.read_bytes()
        if patches.is_name(path.name):
            return path.name != patches.name_for(content)
        if path.name in listed:  # under any name, since a report.json is copied when it is set aside
            own = _CHECKSUMS.sub(b"", content, count=1) if path.name == PAGE_NAME else content
            return _checksum(own) not in listed.values()
        return not _has_our_form(path.suffix, content) or _has_other_words(path) or _is_newer_than_its_run(path)
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return True


def _has_our_form(suffix: str, content: bytes) -> bool:
    if suffix == ".json":
        report = json.loads(content)
        of_report, of_case = ({field.name for field in dataclasses.fields(record)} for record in (Report, Case))
        return of_report.issuperset(report) and all(map(of_case.issuperset, report["cases"]))
    text = _CODE_BLOCK.sub(b"```", content) if suffix == ".md" else content
    return suffix not in _FORMS or bool(re.fullmatch(_FORMS[suffix], text))


def _has_other_words(path: Path) -> bool:
    """Any text has the form of a list or a code block. But those of a summary only repeat the other reports."""
    others = [path.with_name(name) for name in REPORT_NAMES if name != path.name]
    if path.suffix != ".md" or not all(map(is_ours, others)):
        return False
    content, known = path.read_bytes(), b" ".join([_SUMMARY_WORDS, *map(Path.read_bytes, others)])
    free = [*(block[0].partition(b"\n")[2] for block in _CODE_BLOCK.finditer(content)), *_BULLET.findall(content)]
    return any(word not in known for word in set(re.findall(rb"[A-Za-z]+", b" ".join(free))))


def _is_newer_than_its_run(path: Path) -> bool:
    if path.name not in (*REPORT_NAMES, SARIF_NAME, COVERAGE_NAME):
        return False
    reports = [path, *filter(is_ours, map(path.with_name, REPORT_NAMES))]
    return path.stat().st_mtime > min(each.stat().st_mtime for each in reports) + _LONGEST_WRITING_S


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
