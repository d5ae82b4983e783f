"""Keeps the arrays of the failures that are most worth a look, within a cap."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

from gpureport.results.cases import Case

MAX_FILES = 20


class SavedFailures:
    """Which are kept does not depend on the order in which they arrive: each check's smallest first, then the next."""

    def __init__(self, out: Path | None) -> None:
        self._out = out
        self._kept: dict[str, Case] = {}

    def offer(self, case: Case, content: bytes | None) -> None:
        if self._out is None or content is None:
            return
        self._kept[case.id] = case
        dropped = self._least_wanted() if len(self._kept) > MAX_FILES else None
        if dropped:
            del self._kept[dropped.id]
            (self._out / _file_name(dropped)).unlink(missing_ok=True)
        if dropped is not case:
            path = self._out / _file_name(case)
            try:
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
            except OSError:  # a full disk must not cost the verdict
                del self._kept[case.id]

    def _least_wanted(self) -> Case:
        by_size = sorted(self._kept.values(), key=lambda case: (case.size, case.id))
        checks = [case.check for case in by_size]
        return max(enumerate(by_size), key=lambda entry: (checks[: entry[0]].count(entry[1].check), entry[0]))[1]

    def linked(self, case: Case) -> Case:
        if case.id not in self._kept or not case.finding:
            return case
        return replace(case, finding=replace(case.finding, saved=_file_name(case)))


def _file_name(case: Case) -> str:
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", case.id))[:80]
    return f"failures/{readable}-{hashlib.sha256(case.id.encode(errors='replace')).hexdigest()[:8]}.npz"
