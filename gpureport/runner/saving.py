"""Keeps the arrays of the failures that are most worth a look, within a cap."""

import contextlib
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from gpureport.config.model import Check
from gpureport.plan.files import captured_files
from gpureport.records import replace
from gpureport.results.cases import Case

MAX_FILES = 20


class SavedFailures:
    """Which are kept does not depend on the order in which they arrive: each check's smallest first, then the next."""

    def __init__(self, out: Path | None, checks: Mapping[str, Check]) -> None:
        self._out, self._checks = out, checks
        self._kept: dict[str, Case] = {}

    def offer(self, case: Case, content: bytes | None) -> None:
        if self._out is None or content is None or case.is_captured:
            return
        self._kept[case.id] = case
        if len(self._kept) > MAX_FILES:
            dropped = self._kept.pop(self._least_wanted().id)
            if dropped is case:
                return
            with contextlib.suppress(OSError):
                (self._out / _file_name(dropped)).unlink()
        try:
            _write(self._out / _file_name(case), content)
        except OSError:  # a full disk, or a file of the user's in the way, must not cost the verdict
            del self._kept[case.id]

    def _least_wanted(self) -> Case:
        by_size = sorted(self._kept.values(), key=lambda case: (case.size, case.id))
        checks = [case.check for case in by_size]
        return max(enumerate(by_size), key=lambda entry: (checks[: entry[0]].count(entry[1].check), entry[0]))[1]

    def linked(self, case: Case) -> Case:
        """Results get published, and a capture's arrays are the program's own data. So they stay where they are."""
        if case.finding and case.is_captured:
            files = captured_files(self._checks[case.check])
            return case.with_each_finding(lambda finding: replace(finding, captured=files, pictures=None))
        if case.id not in self._kept or not case.finding:
            return case
        return replace(case, finding=replace(case.finding, saved=_file_name(case)))


def _write(path: Path, content: bytes) -> None:
    """An earlier run's files are gone by now, so whatever else has this name is not ours to replace."""
    if path.parent.is_symlink():
        raise NotADirectoryError(path.parent)
    path.parent.mkdir(exist_ok=True)
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()  # no later run would recognise half a file
        raise


def _file_name(case: Case) -> str:
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", case.id))[:80]
    return f"failures/{readable}-{hashlib.sha256(case.id.encode(errors='replace')).hexdigest()[:8]}.npz"
