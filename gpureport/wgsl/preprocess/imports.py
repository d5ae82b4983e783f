"""`#import`: plain, as vello has it, and with `as`, paths and item lists, as naga_oil has it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gpureport.results.cases import Place
from gpureport.wgsl.declarations import parse_module
from gpureport.wgsl.preprocess.directives import expand_directives
from gpureport.wgsl.preprocess.missing import missing_file
from gpureport.wgsl.rewrite import Edit, apply_edits
from gpureport.wgsl.source import Source
from gpureport.wgsl.tokens import Cursor, tokenize

_IMPORT = re.compile(r"^[ \t]*#[ \t]*import\b((?:[^\n{]|\{[^#;]*\})*)", re.MULTILINE)
_IMPORT_PATH = re.compile(r"^[ \t]*#define_import_path[ \t]+([\w:]+)", re.MULTILINE)
_GLOBAL_DIRECTIVE = re.compile(r"\s*(enable\s|requires\s|diagnostic\s*\()[^;]*;\s*")
_NAMED_IN_CONFIGS = ("storage", "uniform", "immediate")


@dataclass(eq=False)
class _Unit:
    """One file. Its names get a prefix where it is imported as a namespace, so that they cannot clash."""

    source: Source
    prefix: str = ""
    imported: dict[str, tuple["_Unit", str | None]] = field(default_factory=dict)  # a namespace, or one item of it
    included: list["_Unit"] = field(default_factory=list)  # imported plainly, so all of their names are in scope

    @cached_property
    def renamed(self) -> set[str]:
        if not self.prefix:
            return set()
        module = parse_module(self.source)
        kept = {name for name, variable in module.variables.items() if variable.space in _NAMED_IN_CONFIGS}
        kept |= {*module.overrides, *module.entry_points}
        return {token.text for token in module.tokens if module.declares(token.text)} - kept

    def final_name(self, name: str) -> str:
        return self.prefix + name if name in self.renamed else name


def link(source: Source, defines: Mapping[str, object], folders: Sequence[Path]) -> Source:
    linker = _Linker(defines, [Path(source.origins[0].file).parent, *folders])
    linker.load(source)
    lines = [line for unit in linker.units.values() for line in _with_final_names(unit).lines()]
    if len(linker.units) > 1:
        lines.sort(key=lambda line: not _GLOBAL_DIRECTIVE.fullmatch(line[0]))
    return Source.from_lines(lines)


class _Linker:
    def __init__(self, defines: Mapping[str, object], folders: Sequence[Path]) -> None:
        self.units: dict[Path, _Unit] = {}
        self._defines = defines
        self._folders = folders

    def load(self, source: Source) -> _Unit:
        file = Path(source.origins[0].file)
        expanded = expand_directives(source, self._defines, self._folders)
        text = _IMPORT.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), expanded.text)
        self.units[file.resolve()] = unit = _Unit(Source(text, expanded.origins))
        for statement in _IMPORT.finditer(expanded.text):
            place = expanded.place(statement.start())
            words = re.findall(r'"[^"]*"|<[^>]*>|[\w./-]+|[{},]', statement[1])
            for parts, alias in _import_tree(words, []):
                self._import(unit, parts, alias, place)
        return unit

    def _import(self, unit: _Unit, parts: list[str], alias: str | None, place: Place) -> None:
        item, path = None, self._find(parts, place)
        if not path and len(parts) > 1:
            item, path = parts[-1], self._find(parts[:-1], place)
        if not path:
            raise missing_file(place, "::".join(parts), "import")
        imported = self.units.get(path.resolve()) or self.load(Source.read(path))
        name = alias or parts[-1]
        unit.imported[name] = unit.imported["::".join(parts)] = imported, item
        if item or alias or re.search(rf"\b{re.escape(name)}\s*::", unit.source.text):
            imported.prefix = f"module{list(self.units.values()).index(imported)}_"
        else:
            unit.included.append(imported)

    def _find(self, parts: list[str], importer: Place) -> Path | None:
        if path := self._declared_paths.get("::".join(parts)):
            return path
        folders = [Path(importer.file).parent, *self._folders]
        candidates = (folder / ("/".join(parts) + suffix) for folder in folders for suffix in (".wgsl", ""))
        return next((path for path in candidates if path.is_file()), None)

    @cached_property
    def _declared_paths(self) -> dict[str, Path]:
        own, *included = self._folders
        files = [*sorted(own.glob("*.wgsl")), *(file for top in included for file in sorted(top.rglob("*.wgsl")))]
        texts = ((file, file.read_text(encoding="utf-8-sig", errors="replace")) for file in reversed(files))
        return {match[1]: file for file, text in texts if (match := _IMPORT_PATH.search(text))}


def _import_tree(words: list[str], stem: list[str]) -> Iterator[tuple[list[str], str | None]]:
    """Consumes `a b { c , d as e }` (the words of `a::b::{c, d as e}`) and yields each full path with its alias."""
    parts, alias = list(stem), None
    while True:
        word = words.pop(0) if words else "}"
        if word == "{":
            yield from _import_tree(words, parts)
            parts = list(stem)
        elif word == "as" and words:
            alias = words.pop(0)
        elif word not in (",", "}"):
            parts.append(word.strip('"<>'))
        else:
            if parts != stem:
                yield parts, alias
            if word == "}":
                return
            parts, alias = list(stem), None


def _with_final_names(unit: _Unit) -> Source:
    cursor, edits = Cursor(unit.source, tokenize(unit.source)), []
    previous = earlier = ""
    in_struct = False
    while not cursor.done:
        first = last = cursor.take()
        parts = [first.text]
        while first.kind == "name" and cursor.accept("::"):
            last = cursor.name()
            parts.append(last.text)
        in_struct = first.text == "struct" or (in_struct and first.text != "}")
        is_field = previous == "." or (in_struct and cursor.peek() == ":")
        is_attribute = previous == "@" or (earlier, previous) == ("builtin", "(")
        if first.kind == "name" and not is_field and not is_attribute:
            edits.append(Edit(first.start, last.end, _final_name(unit, parts, first.start)))
        earlier, previous = previous, last.text
    return Source(apply_edits(unit.source.text, edits), unit.source.origins)


def _final_name(unit: _Unit, parts: list[str], offset: int) -> str:
    *path, name = parts
    if path:
        if "::".join(path) not in unit.imported:
            raise unit.source.error(f"'{'::'.join(path)}' is not imported", offset)
        return unit.imported["::".join(path)][0].final_name(name)
    if name in unit.renamed:
        return unit.final_name(name)
    if name in unit.imported and (item := unit.imported[name][1]):
        return unit.imported[name][0].final_name(item)
    return next((other.final_name(name) for other in unit.included if name in other.renamed), name)
