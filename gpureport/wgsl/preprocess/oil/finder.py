"""Finds the files that `#import` names."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from gpureport.errors import ShaderError, display_path
from gpureport.places import Place
from gpureport.wgsl.preprocess.linker import ModulePath
from gpureport.wgsl.source import Source, error_at
from gpureport.wgsl.syntax.tokens import blank_comments

_IMPORT_PATH = re.compile(r"^[ \t]*#[ \t]*define_import_path[ \t]+(\S+)", re.MULTILINE)


def declared_path(source: Source) -> str | None:
    if "define_import_path" in source.text and (match := _IMPORT_PATH.search(blank_comments(source).text)):
        return match[1].strip('";')
    return None


class Finder:
    def __init__(self, own_folder: Path, include: Sequence[Path]) -> None:
        self.chosen = {path.resolve() for path in include}  # files that win over others with their import path
        self._own_folder = own_folder
        self._include = include
        self._by_file_name: dict[tuple[ModulePath, str], Path | None] = {}

    def find(self, path: ModulePath, importer: Place, wanted: Collection[str] = ()) -> Path | None:
        """Of several files that claim the path, one that lacks a `wanted` name cannot be the one that is meant."""
        name = "::".join(path)
        if not (files := self._declared.get(name)):
            return self.find_by_file_name(path, importer)
        files = [file for file in files if file in self.chosen] or files
        if len(files) > 1:
            files = [file for file in files if set(wanted) <= set(re.findall(r"\w+", _code_of(file)))] or files
        if len(files) > 1:
            first, *others = map(display_path, files)
            raise error_at(
                importer,
                f"'{name}' is the #define_import_path of {first} and of {', '.join(others)}; "
                "to choose one, add that file to `include`",
            )
        self._declared[name] = files
        return files[0]

    def find_by_file_name(self, path: ModulePath, importer: Place) -> Path | None:
        if (key := (path, importer.file)) not in self._by_file_name:
            folders = [Path(importer.file).parent, self._own_folder, *self._include]
            names = (os.path.join(folder, "/".join(path) + suffix) for folder in folders for suffix in (".wgsl", ""))
            self._by_file_name[key] = next((Path(name).resolve() for name in names if os.path.isfile(name)), None)
        return self._by_file_name[key]

    @cached_property
    def _declared(self) -> dict[str, list[Path]]:
        files = sorted(self._own_folder.glob("*.wgsl"))
        files += [file for path in self._include for file in (sorted(_shaders_under(path)) or [path])]
        declared = defaultdict(list)
        for file in dict.fromkeys(file.resolve() for file in files if os.path.isfile(file)):
            with contextlib.suppress(ShaderError):  # a broken file that may be nobody's business
                if name := declared_path(Source.read(file)):
                    declared[name].append(file)
        return declared


def _code_of(file: Path) -> str:
    return blank_comments(Source.read(file)).text


def _shaders_under(top: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(top):
        yield from (Path(folder, name) for name in names if name.endswith(".wgsl"))
