"""Changed copies of the user's files, which are held in memory, and their diff."""

import difflib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from gpureport.errors import display_path
from gpureport.plan.fixes import Change
from gpureport.wgsl.source import COPIES

_BOM = "\ufeff"


class Copy(Struct, frozen=True):
    """Its texts keep their line ends and any byte order mark."""

    originals: Mapping[str, str] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)

    def changed(self, changes: Iterable[Change]) -> "Copy | None":
        """None where no UTF-8 file holds those lines, as for a shader from a hook."""
        originals, texts = dict(self.originals), dict(self.texts)
        by_file: dict[str, list[Change]] = {}
        for change in changes:
            by_file.setdefault(change.file, []).append(change)
        for file, own in by_file.items():
            try:
                originals.setdefault(file, Path(file).read_bytes().decode())
            except (OSError, ValueError):
                return None
            if not file.isprintable() or (text := _changed(texts.get(file, originals[file]), own)) is None:
                return None
            texts[file] = text
        return Copy(originals, texts)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Shaders are read from it meanwhile."""
        as_read = ((file, io.StringIO(text.removeprefix(_BOM), None).read()) for file, text in self.texts.items())
        token = COPIES.set(tuple(as_read))
        try:
            yield
        finally:
            COPIES.reset(token)

    def diff(self) -> str:
        """Of the files behind any links, which git will not follow. If one path has to be absolute, all are."""
        names = {file: display_path(Path(file).resolve()) for file in self.texts}
        if any(map(os.path.isabs, names.values())):
            names = {file: Path(name).absolute().as_posix() for file, name in names.items()}
        return "".join(_diff(names[file], self.originals[file], text) for file, text in sorted(self.texts.items()))


def _changed(text: str, changes: list[Change]) -> str | None:
    mark = _BOM if text.startswith(_BOM) else ""
    lines = io.StringIO(text.removeprefix(_BOM), "").readlines()
    usual_end = "\r\n" if "\r\n" in text else "\n"
    for number in {each.line for each in changes}:
        line = "".join(lines[number - 1 : number])
        code = line.rstrip("\r\n")
        end, own = line[len(code) :], sorted((x for x in changes if x.line == number), key=lambda each: each.start)
        if not line or any(each.written != code for each in own):
            return None
        for change in reversed(own):
            code = code[: change.start] + change.text.replace("\n", end or usual_end) + code[change.end :]
        lines[number - 1] = code + end if code.strip() else ""
    return mark + "".join(lines)


def _diff(file: str, old: str, new: str) -> str:
    names = [file if os.path.isabs(file) else f"{side}/{file}" for side in "ab"]
    names = [f"{name}\t" if " " in name else name for name in names]  # as git marks the end of such a name
    before, after = (io.StringIO(text, "\n").readlines() for text in (old, new))
    lines = difflib.unified_diff(before, after, names[0], names[1])
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
