"""`#import`: whole files, as vello has it, or the items that a shader uses, as naga_oil has it."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gpureport.errors import ShaderError, display_path
from gpureport.places import Place
from gpureport.wgsl.preprocess.budget import RunawayError, Variant
from gpureport.wgsl.preprocess.directives import expand_directives
from gpureport.wgsl.preprocess.linker import Import, Linker, ModulePath, Name, NameUse, Unit, needs_no_import
from gpureport.wgsl.preprocess.missing import missing_file
from gpureport.wgsl.source import Source, error_at
from gpureport.wgsl.syntax.tokens import blank_comments

_MAX_IMPORT_DEPTH = 512
_TYPES_OF_EXTENSIONS = {
    "wgpu_binding_array": ("binding_array",),
    "wgpu_ray_query": ("ray_query", "acceleration_structure", "RayDesc", "RayIntersection"),
}

_IMPORT_PATH = re.compile(r"^[ \t]*#[ \t]*define_import_path[ \t]+(\S+)", re.MULTILINE)

_IMPORT = re.compile(r"[ \t]*#[ \t]*import\b")
_VIRTUAL = re.compile(r"\bvirtual(?=\s+fn\b)")  # until it is overridden, an ordinary function
_WORD = re.compile(r'"[^"]*"|<[^<>]*>|[\w./-]+|::|[{},]')


def link(source: Source, variant: Variant, named: Collection[str]) -> Source:
    file = Path(source.origins[0].file)
    expanded, macros = expand_directives(source, variant, file.parent, {})
    source, imports = _take_imports(expanded)
    if not imports and "::" not in source.text:
        return source
    root = _File(file.resolve(), source, imports, 0, is_namespace=False)
    return _OilLinker(root, variant, file.parent, macros).link(named)


class _File(Unit):
    def __init__(self, file: Path, source: Source, imports: list[Import], depth: int, is_namespace: bool) -> None:
        super().__init__(file, source, imports, is_namespace)
        self.depth = depth
        self.opened: list[_File] = []  # imported plainly, so all of their names are in scope

    @cached_property
    def plain_imports(self) -> list[Import]:
        """Those that serve as no qualifier, so that one that names a file brings its names into scope."""
        qualifiers = {path[:-1] for path in self.qualified_uses}
        heads = {path[0] for path in qualifiers}
        return [it for it in self.imports if not (it.alias or it.name in heads or it.path in qualifiers)]

    def with_opened(self) -> list[_File]:
        units, seen = [self], {self}
        for unit in units:
            units += [other for other in unit.opened if other not in seen]
            seen.update(unit.opened)
        return units


class _OilLinker(Linker[_File]):
    def __init__(self, root: _File, variant: Variant, folder: Path, macros: Mapping[str, str]) -> None:
        super().__init__(root)
        self._variant = variant
        self._folder = folder
        self._macros = macros
        self._finder = _Finder(folder, variant.include)
        by_file = (self._finder.find_by_file_name(it.path[:1], it.place) for it in root.imports if "." in it.path[0])
        self._finder.chosen |= {root.file, *filter(None, by_file)}
        self._files = {root.file: root}
        self._declared_anywhere = set(root.declared)
        self._unopened: deque[_File] = deque()

    def _keep_own_items(self) -> None:
        self._keep_as_written(self._add(self._root), self._root.items)
        self._open_plain_imports()

    def _directives(self) -> Iterator[tuple[str, Place]]:
        """naga_oil hands on no text, so an extension of wgpu that nothing needs never reaches a browser."""
        used = {path[0] for _, path in self._targets}
        unneeded = {f"enable {name};" for name, types in _TYPES_OF_EXTENSIONS.items() if used.isdisjoint(types)}
        return (line for line in super()._directives() if line[0] not in unneeded)

    def _add(self, unit: _File) -> _File:
        if unit not in self._units:
            for item in unit.declared.get("fn", ()):
                raise unit.source.error("naga_oil's `override fn` is not supported", item.start)
            self._units[unit] = None
            self._unopened.append(unit)
        return unit

    def _read(self, file: Path, importer: _File, place: Place) -> _File:
        if file not in self._files:
            if importer.depth >= _MAX_IMPORT_DEPTH:
                raise RunawayError(f"imports nest over the limit of {_MAX_IMPORT_DEPTH} deep", place.location)
            written = Source.read(file)
            expanded, _ = expand_directives(written, self._variant, self._folder, self._macros)
            self._files[file] = _File(file, *_take_imports(expanded), importer.depth + 1, bool(_declared_path(written)))
            self._declared_anywhere.update(self._files[file].declared)
        return self._files[file]

    def _open_plain_imports(self) -> None:
        while self._unopened:
            unit = self._unopened.popleft()
            for statement in unit.plain_imports:
                if file := self._finder.find(statement.path, statement.place):
                    unit.opened.append(opened := self._add(self._read(file, unit, statement.place)))
                    if not opened.is_namespace:
                        self._keep_as_written(opened, opened.items)
                elif len(statement.path) == 1:
                    raise missing_file(statement.place, statement.name, "import")

    @cached_property
    def _within_reach(self) -> dict[_File, bool]:
        """Every file that a chain of imports names, and whether any file imports it plainly."""
        reachable, waiting = {self._root: True}, [self._root]
        for unit in waiting:
            for statement in unit.imports:
                with contextlib.suppress(ShaderError):  # an import that nothing uses need not work
                    file, is_whole = self._file_of(statement)
                    if file:
                        other = self._read(file, unit, statement.place)
                        if other not in reachable:
                            waiting.append(other)
                        reachable[other] = reachable.get(other) or (is_whole and statement in unit.plain_imports)
        return reachable

    def _file_of(self, statement: Import) -> tuple[Path | None, bool]:
        """With whether the statement names the file, and not an item in it. None where several files claim it."""
        path, place = statement.path, statement.place
        with contextlib.suppress(ShaderError):
            whole = self._finder.find(path, place)
            return whole or (self._finder.find(path[:-1], place) if path[:-1] else None), bool(whole)
        return None, False

    def _keep_imported_entry_points(self, called: Container[Name[_File]]) -> None:
        """Those that the shader imports by name and does not call, or all of them if it has none of its own."""
        has_own = any("compute" in item.stages for item in self._entry_points)
        for statement in self._root.imports:
            file, is_whole = self._file_of(statement)
            if file and not (has_own and is_whole) and "compute" in Source.read(file).text:
                unit = self._joined(self._read(file, self._root, statement.place))
                wanted = [name for name in unit.declared if not has_own or name == statement.path[-1]]
                items = (item for name in wanted if (unit, name) not in called for item in unit.declared[name])
                self._keep_as_written(unit, [item for item in items if "compute" in item.stages])

    def _joined(self, unit: _File) -> _File:
        return unit if unit in self._units else self._as_module(unit)

    def _as_module(self, unit: _File) -> _File:
        self._add(unit).is_namespace = unit is not self._root
        self._open_plain_imports()
        return unit

    def _resolve_unimported(self, unit: _File, name: str) -> Name[_File] | None:
        """Plainly imported files share one scope, which also holds the buffers and overrides of every module."""
        is_predeclared = needs_no_import(name)
        if is_predeclared and name not in self._declared_anywhere:
            return None
        shared = self._root.with_opened()
        if is_predeclared and unit not in shared:
            return _declaring(unit.with_opened(), name)
        if (target := _declaring(unit.with_opened() + shared, name)) or is_predeclared:
            return target
        for other, is_plain in self._within_reach.items():
            if name in other.declared and (is_plain or other.declared[name][0].is_named_in_configs):
                return other, name
        return None

    def _resolve(self, unit: _File, use: NameUse) -> Name[_File] | None:
        head, *rest = use.path
        if not rest and head in unit.declared:
            return unit, head
        statement = unit.only_import([it for it in unit.imported.get(head, ()) if rest or it.path[1:]], use.start)
        if not statement and not rest:
            return self._resolve_unimported(unit, head)
        place = statement.place if statement else unit.source.place(use.start)
        path = (*statement.path, *rest) if statement else use.path
        wanted = {path[-1], *(it[-1] for it in unit.qualified_uses if rest and it[:-1] == use.path[:-1])}
        file = self._finder.find(path[:-1], place, wanted)
        if file and (target := _declaring(self._as_module(self._read(file, unit, place)).with_opened(), path[-1])):
            return target
        if not rest and self._finder.find(path, place):  # the word only happens to be the name of a module
            return self._resolve_unimported(unit, head)
        if not file:
            raise missing_file(place, "::".join(path[:-1]), "import")
        raise unit.source.error(f"'{'::'.join(path[:-1])}' does not declare '{path[-1]}'", use.start)


def _declaring(units: Sequence[_File], name: str) -> Name[_File] | None:
    return next(((unit, name) for unit in units if name in unit.declared), None)


def _declared_path(source: Source) -> str | None:
    if "define_import_path" in source.text and (match := _IMPORT_PATH.search(blank_comments(source).text)):
        return match[1].strip('";')
    return None


class _Finder:
    """Finds the files that `#import` names."""

    def __init__(self, own_folder: Path, include: Sequence[Path]) -> None:
        self.chosen = {path.resolve() for path in include}  # files that win over others with their import path
        self._own_folder = own_folder
        self._include = include

    def find(self, path: ModulePath, importer: Place, wanted: Collection[str] = ()) -> Path | None:
        """Of several files that claim the path, one that lacks a `wanted` name cannot be the one that is meant."""
        name = "::".join(path)
        if not (files := self._declared.get(name)):
            return self.find_by_file_name(path, importer)
        files = [file for file in files if file in self.chosen] or files
        if len(files) > 1:
            words = {file: re.findall(r"\w+", blank_comments(Source.read(file)).text) for file in files}
            files = [file for file in files if set(wanted).issubset(words[file])] or files
        if len(files) > 1:
            first, *others = map(display_path, files)
            cause = f"'{name}' is the #define_import_path of {first} and of {', '.join(others)}"
            raise error_at(importer, f"{cause}; to choose one, add that file to `include`")
        self._declared[name] = files
        return files[0]

    def find_by_file_name(self, path: ModulePath, importer: Place) -> Path | None:
        folders = [Path(importer.file).parent, self._own_folder, *self._include]
        names = (os.path.join(folder, "/".join(path) + suffix) for folder in folders for suffix in (".wgsl", ""))
        return next((Path(name).resolve() for name in names if os.path.isfile(name)), None)

    @cached_property
    def _declared(self) -> dict[str, list[Path]]:
        files = sorted(self._own_folder.glob("*.wgsl"))
        files += [file for path in self._include for file in (sorted(path.rglob("*.wgsl")) or [path])]
        declared = defaultdict(list)
        for file in dict.fromkeys(file.resolve() for file in files if os.path.isfile(file)):
            with contextlib.suppress(ShaderError):  # a broken file that may be nobody's business
                if name := _declared_path(Source.read(file)):
                    declared[name].append(file)
        return declared


def _take_imports(source: Source) -> tuple[Source, list[Import]]:
    """The source with its statements blanked, and what they import."""
    kept: list[tuple[str, Place]] = []
    imports: list[Import] = []
    words: list[str] = []
    depth, start = 0, source.origins[0]
    for line, place in source.lines():
        if not depth:
            if not (statement := _IMPORT.match(line)):
                kept.append((_VIRTUAL.sub(lambda word: " " * len(word[0]), line), place))
                continue
            words, start, line = [], place, line[statement.end() :]
        kept.append(("", place))
        words += (found := _WORD.findall(line))
        if not (depth := max(0, depth + found.count("{") - found.count("}"))):
            imports += _imports(words, start)
    if depth:
        raise error_at(start, "the '{' of this #import is never closed")
    return Source.from_lines(kept), imports


def _imports(words: list[str], place: Place) -> Iterator[Import]:
    """Each full path in `a::b::{c, d as e}`, or in the older form `a::b c, d`."""
    stems: list[ModulePath] = [()]
    parts: list[str] = []
    alias, previous = None, ""
    for word in [*words, ","]:
        if previous == "as":
            alias = word
        elif word == "{":
            stems.append((*stems[-1], *parts))
            parts = []
        elif word in (",", "}"):
            if parts:
                yield Import((*stems[-1], *parts), alias, place)
            parts, alias = [], None
            if word == "}" and len(stems) > 1:
                stems.pop()
        elif word not in ("::", "as"):
            if parts and previous != "::":
                stems.append((*stems[-1], *parts))
                parts = []
            parts.append(word.strip('"<>'))
        previous = word
