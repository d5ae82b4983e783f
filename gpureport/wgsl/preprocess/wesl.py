"""WESL: `import`, packages and `@if`.

The linker says what each name means. For that a path is followed to a package and a file, and the file is read under
the check's defines: first its conditions, then its imports.
"""

from __future__ import annotations

import contextlib
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from gpureport.errors import ShaderError, did_you_mean, display_path
from gpureport.places import Place
from gpureport.records import replace
from gpureport.wgsl.preprocess.budget import Variant
from gpureport.wgsl.preprocess.linker import Import, Item, Linker, ModulePath, Name, NameUse, Unit, needs_no_import
from gpureport.wgsl.preprocess.missing import missing_define, missing_file
from gpureport.wgsl.rewrite import Edit, edited, erase
from gpureport.wgsl.source import TEMPLATE_MARK, Source, Span, as_wgsl, error_at
from gpureport.wgsl.syntax.tokens import blank_comments

# WGSL sets these aside, and WESL lets a module use them.
_RESERVED = frozenset(
    """NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become cast catch
    class co_await co_return co_yield coherent column_major common compile compile_fragment concept const_cast
    consteval constexpr constinit crate debugger decltype delete demote demote_to_helper do dynamic_cast enum
    explicit export extends extern external fallthrough filter final finally friend from fxgroup get goto
    groupshared highp impl implements import inline instanceof interface layout lowp macro macro_rules match
    mediump meta mod module move mut mutable namespace new nil noexcept noinline nointerpolation non_coherent
    noncoherent noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register reinterpret_cast require
    resource restrict self set shared sizeof smooth snorm static static_assert static_cast std subroutine super
    target template this thread_local throw trait try type typedef typeid typename typeof union unless unorm
    unsafe unsized use using varying virtual volatile wgsl where with writeonly yield""".split()  # noqa: SIM905
)

_SUFFIXES = (".wesl", ".wgsl")
_USUAL_ROOTS = ("src", "shaders", "src/shaders", "")
_USUAL_HOMES = ("", "crates", "packages", "node_modules", "vendor")

_MANIFEST_NAME = "wesl.toml"

_CONSTANTS = "constants"  # the module that holds the defines

_VISIBILITY = re.compile(r"\b(public|private)(?=\s+(?:fn|const|override|struct|alias|var\s*(?:<[^<>]*>)?)\s*\b(\w+))")
_HASH_IMPORT = re.compile(r"#\s*import\b")

_ANY_CONDITION = re.compile(r"@\s*(?:if|elif|else)\b")
_CONDITION_WORD = re.compile(r"\w+|::|&&|\|\||<[<=]|\S")  # all that matters here, at half the cost of tokens
_CONDITIONS = ("if", "elif", "else")
_END_WITH_A_BLOCK = ("{", "fn", "struct", "if", "switch", "loop", "for", "while", "continuing", "case", "default")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MAX_NESTING = 100
_LeftOut = tuple[str, str]  # text that a condition dropped, and the words and place of that condition

_WILDCARD = "*"

_IMPORT_STATEMENT = re.compile(
    r"(?=[@pi])(?P<prefix>(?:@\s*\w+\s*(?:\([^()]*\)\s*)?|\bpublic\s+){0,8})\bimport\b(?P<tree>[^;]*;?)|@\s*![^;@]*;"
)
_IMPORT_WORD = re.compile(r"\w+|::|\S")


def link(source: Source, variant: Variant, named: Collection[str]) -> Source:
    return _WeslLinker(_PathResolver(source, variant)).link(named)


class _Module(Unit):
    def __init__(self, written: Source, package: _Package, variant: Variant) -> None:
        file, source = Path(written.origins[0].file), blank_comments(written)
        if statement := _HASH_IMPORT.search(source.text):
            raise source.error("WESL has no #import; write `import a::b;`", statement.start())
        if TEMPLATE_MARK.search(re.sub(r"::\s*\{", "", source.text)):
            from gpureport.wgsl.preprocess.directives import expand_directives  # slow to import, and seldom needed

            source, _ = expand_directives(source, variant, file.parent, {}, replaces_words=False)
        source, self.left_out = _apply_conditions(source, variant.defines)
        may_use_defines = any(name in source.text for name in variant.defines)
        source, imports = _take_imports(source)
        self.private = {match[2] for match in _VISIBILITY.finditer(source.text) if match[1] == "private"}
        source = Source(_VISIBILITY.sub(lambda match: " " * len(match[0]), source.text), source.origins)
        if may_use_defines:
            source = edited(source, _defines_filled(Unit(file, source, imports, is_namespace=True), variant.defines))
        super().__init__(file.resolve(), source, imports, is_namespace=True)
        self.package = package
        self.exported = {statement.name: statement for statement in imports if statement.is_public}
        self.wildcards = self.imported.pop(_WILDCARD, [])


class _WeslLinker(Linker[_Module]):
    def __init__(self, paths: _PathResolver) -> None:
        super().__init__(paths.root)
        self._paths = paths
        self._exposed_as: dict[Name[_Module], str] = {}

    def _joined(self, unit: _Module) -> _Module:
        if unit not in self._units:
            for name in unit.imported.keys() & unit.declared.keys():
                statement = unit.imported[name][0]
                if statement.path[1:] and all(path[0] != name for path in unit.qualified_uses):
                    raise error_at(statement.place, f"'{name}' is both imported and declared in this file")
            self._units[unit] = None
        return unit

    def _keep_own_items(self) -> None:
        """All but those that nothing uses and that need an import, which may not exist under these conditions."""
        root = self._joined(self._root)
        root.is_namespace = False
        optional = _needing_imports(root) if any(item.stages for item in root.items) else set()
        needed = [item for item in root.items if item.stages or not item.name or item not in optional]
        self._keep_as_written(root, needed)

    def _keep_imported_entry_points(self, called: Container[Name[_Module]]) -> None:
        """What the shader exports, and the entry points that it imports by name and does not call."""
        for statement in self._root.imports:
            if statement.name in self._root.exported:
                self._expose(self._paths.item(self._root, statement.path, statement.place), statement)
            elif (self._root, (statement.name,)) not in self._targets:
                with contextlib.suppress(ShaderError):  # an import that nothing uses need not work
                    module, name = self._paths.item(self._root, statement.path, statement.place)
                    if "compute" in module.declared[name][0].stages and (module, name) not in called:
                        self._expose((module, name), statement)

    def _expose(self, target: Name[_Module], statement: Import) -> None:
        self._exposed_as[target] = statement.name
        self._keep_as_written(self._joined(target[0]), target[0].declared[target[1]])

    @property
    def _within_reach(self) -> Iterator[_Module]:
        for statement in self._root.imports:
            for module_path in filter(None, (statement.path, statement.path[:-1])):
                with contextlib.suppress(ShaderError):
                    yield self._paths.module(self._root, module_path, statement.place)

    def _resolve(self, unit: _Module, use: NameUse) -> Name[_Module] | None:
        head, *rest = use.path
        if not rest and head in unit.declared:
            return unit, head
        statement = unit.only_import(unit.imported.get(head, ()), use.start)
        if not rest and not (statement and statement.path[1:]):
            return self._from_wildcards(unit, use)
        place = statement.place if statement and not rest else unit.source.place(use.start)
        try:
            return self._paths.item(unit, (*statement.path, *rest) if statement else use.path, place)
        except ShaderError:
            if rest or not needs_no_import(head):
                raise
            return None  # a module, such as `noise::step`, that is named like a built-in

    def _from_wildcards(self, unit: _Module, use: NameUse) -> Name[_Module] | None:
        (name,) = use.path
        offers: dict[Name[_Module], str] = {}
        for wildcard in unit.wildcards:
            path, place = wildcard.path, wildcard.place
            module = self._paths.module(unit, path[:-1], place)
            if (name in module.declared and name not in module.private) or name in module.exported:
                offers[self._paths.item(unit, (*path[:-1], name), place)] = "::".join(path)
        if len(offers) > 1:
            cause = f"'{name}' comes from both {' and '.join(offers.values())}; import one by name"
            raise unit.source.error(cause, use.start)
        return next(iter(offers), None)

    def _preferred_name(self, unit: _Module, name: str, item: Item) -> str | None:
        """Every item keeps its name where it can, so that findings use the author's words."""
        wanted = self._exposed_as.get((unit, name), name)
        return f"{wanted}_" if wanted in _RESERVED or wanted in self._unresolved or needs_no_import(wanted) else wanted

    @cached_property
    def _unresolved(self) -> set[str]:
        """Another module's item must not take over a built-in's name, or make up for a missing import."""
        return {path[0] for (_, path), target in self._targets.items() if not target}


def _needing_imports(module: _Module) -> set[Item]:
    users: dict[str, list[Item]] = defaultdict(list)
    found: list[Item] = []
    for item in module.items:
        for head, *rest in (use.path for use in item.uses):
            users[head].append(item)
            if rest or head in module.imported:
                found.append(item)
    for item in found:
        found += users.pop(item.name.text, []) if item.name else []
    return set(found)


class _PathResolver:
    """Follows a path, such as `package::lights::sun`, to its module and its item."""

    def __init__(self, source: Source, variant: Variant) -> None:
        self._variant = variant
        self._packages = _Packages(Path(source.origins[0].file).resolve(), variant.include)
        self.root = _Module(source, self._packages.own, variant)
        self._by_file = {self.root.file: self.root}
        self._by_path: dict[tuple[_Module, ModulePath], _Module] = {}

    def item(self, user: _Module, path: ModulePath, place: Place) -> Name[_Module]:
        passed: set[Name[_Module]] = set()
        while True:
            if path[:-1] == (_CONSTANTS,) and not self._packages.named(_CONSTANTS, user.package):
                raise missing_define(place, path[-1], self._variant.defines)
            module, name = self.module(user, path[:-1] or path, place, path[-1]), path[-1]
            written = "::".join(path[:-1])
            if name in module.private and module is not user:
                raise error_at(place, f"'{name}' is private to '{written}'")
            if name in module.declared:
                return module, name
            if name not in module.exported:
                raise error_at(place, f"'{written}' does not declare '{name}'{_why_not(module, name)}")
            if (module, name) in passed:
                raise error_at(place, f"'{name}' is passed on in a circle, and never declared")
            passed.add((module, name))
            user, path, place = module, module.exported[name].path, module.exported[name].place

    def module(self, user: _Module, path: ModulePath, place: Place, wanted: str = "") -> _Module:
        """`wanted` is an item of it, which may tell where a package's root is."""
        if (user, path) not in self._by_path:
            if path[0] == "super":
                self._by_path[user, path] = self._relative(user, path, place)
            elif package := user.package if path[0] == "package" else self._packages.named(path[0], user.package):
                self._by_path[user, path] = self._in_package(package, path, place, wanted)
            else:
                raise missing_file(place, path[0], "import")
        return self._by_path[user, path]

    def _relative(self, user: _Module, path: ModulePath, place: Place) -> _Module:
        steps = next((index for index, part in enumerate(path) if part != "super"), len(path))
        folder, roots = user.file, user.package.roots
        for _ in range(steps):
            if user.package.folder and roots == [folder]:
                raise error_at(place, f"`super` goes above the package's root, {display_path(folder)}")
            folder = folder.parent
        if not (file := _module_file(folder, path[steps:])):
            raise _no_module(path, place, folder.joinpath(*path[steps:] or ["package"]))
        return self._read(file, user.package)

    def _in_package(self, package: _Package, path: ModulePath, place: Place, wanted: str) -> _Module:
        files = {root: file for root in package.roots if (file := _module_file(root, path[1:]))}
        if not files:
            if len(package.roots) > 1:
                raise missing_file(place, "::".join(path), "import")
            raise _no_module(path, place, package.roots[0].joinpath(*path[1:] or ["package"]))
        roots = [root for root in files if root in self._packages.include][:1] or list(files)
        if len({files[root] for root in roots}) > 1:
            modules = {root: self._read(files[root], package) for root in roots}
            roots = [it for it in roots if wanted in (*modules[it].declared, *modules[it].exported)] or roots
        if len(candidates := dict.fromkeys(display_path(files[root]) for root in roots)) > 1:
            hint = f"add the package's root to `include`, or name it in a {_MANIFEST_NAME}"
            raise error_at(place, f"'{'::'.join(path)}' may be {' or '.join(candidates)}; {hint}")
        package.roots = roots
        return self._read(files[roots[0]], package)

    def _read(self, file: Path, package: _Package) -> _Module:
        if (key := file.resolve()) not in self._by_file:
            self._by_file[key] = _Module(Source.read(file), package, self._variant)
        return self._by_file[key]


def _why_not(module: _Module, name: str) -> str:
    declaration = re.compile(rf"\b(?:fn|const|override|struct|alias|var(?:<[^<>]*>)?)\s+{re.escape(name)}\b")
    if conditions := [condition for text, condition in module.left_out if declaration.search(text)]:
        return " with these defines; it is under " + ", and ".join(conditions)
    if name in module.imported:
        return "; to pass it on, write `public import` there"
    return did_you_mean(name, module.declared)


def _no_module(path: ModulePath, place: Place, stem: Path) -> ShaderError:
    return error_at(place, f"cannot find '{'::'.join(path)}' to import: there is no {display_path(stem)}.wesl")


class _Package(Struct, eq=False):
    roots: list[Path]  # where nothing says which it is, those that it may be
    folder: Path | None = None  # of its manifest
    dependencies: dict[str, _Dependency] = {}


def _module_file(root: Path, path: ModulePath) -> Path | None:
    """`root` may be any folder of a package. An empty path names the module that stands for the folder."""
    stems = [os.path.join(root, *path)] if path else [root / "package", root / "lib", root]
    names = (f"{stem}{suffix}" for stem in stems for suffix in _SUFFIXES)
    return next((Path(name) for name in names if os.path.isfile(name)), None)


class _Packages:
    def __init__(self, shader: Path, include: Sequence[Path]) -> None:
        self.include = [folder.resolve() for folder in include]
        self._above = _up_to_the_repository(shader.parent)
        self._by_folder: dict[Path, _Package] = {}
        self.named = cache(self._named)
        self.own = next(filter(None, map(_read_manifest, self._above)), _Package([]))
        if self.own.folder and self.own.roots:
            self._by_folder[self.own.folder] = self.own
        else:
            self.own.roots = list(dict.fromkeys([*self._above, *self.include]))

    def _named(self, name: str, user: _Package) -> _Package | None:
        if not (found := next(self._folders(name, user), None)):
            return None
        if (folder := found.resolve()) not in self._by_folder:
            package = self._by_folder[folder] = _read_manifest(folder) or _Package([])
            package.roots = package.roots or [folder / it for it in _USUAL_ROOTS]
        return self._by_folder[folder]

    def _folders(self, name: str, user: _Package) -> Iterator[Path]:
        if user.folder and (dependency := user.dependencies.get(name)):
            if dependency.path:
                yield user.folder / dependency.path
            name = dependency.package or name
        for top in self.include:
            yield from _with_name([top, *top.parents[:2]], name)
            yield from _inside(top, name)
        for top in dict.fromkeys([*(_up_to_the_repository(user.folder) if user.folder else ()), *self._above]):
            yield from _inside(top, name)


def _up_to_the_repository(folder: Path) -> list[Path]:
    folders = [folder, *folder.parents]
    return folders[: next((count for count, it in enumerate(folders, 1) if (it / ".git").exists()), None)]


def _inside(top: Path, name: str) -> Iterator[Path]:
    for home in (top / it for it in _USUAL_HOMES):
        if "/" in name and os.path.isdir(home / name):
            yield home / name
        elif os.access(home, os.R_OK) and home.is_dir():
            yield from _with_name(sorted(home.iterdir()), name)


def _with_name(paths: Iterable[Path], name: str) -> Iterator[Path]:
    """Cargo takes `-` for `_`, and puts the version after a downloaded crate's name."""
    pattern = re.compile(re.escape(name.replace("-", "_")) + r"(_\d+\.\d+\.\d.*)?")
    return (path for path in paths if pattern.fullmatch(path.name.replace("-", "_")) and path.is_dir())


class _Dependency(Struct):
    path: str | None = None
    package: str | None = None  # its name to the package manager


class _Manifest(Struct):
    root: str = "shaders"
    dependencies: dict[str, _Dependency] | str = {}  # or "auto"


def _read_manifest(folder: Path) -> _Package | None:
    """The package has no roots if the manifest names one that is not there."""
    file = folder / _MANIFEST_NAME
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        nested = table.get("package")  # where earlier drafts of the format have the keys
        keys = msgspec.convert(table | (nested if isinstance(nested, dict) else {}), _Manifest)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        at = re.search(r"\(at line (\d+), column (\d+)\)", str(error))
        place = Place(display_path(file), *(map(int, at.groups()) if at else ()))
        raise ShaderError(f"cannot read {_MANIFEST_NAME}: {error}", place) from None
    root = (folder / keys.root).resolve()
    dependencies = {} if isinstance(keys.dependencies, str) else keys.dependencies
    return _Package([root.parent] if root.is_file() else [root] if root.is_dir() else [], folder, dependencies)


def _defines_filled(module: Unit, defines: Mapping[str, object]) -> Iterator[Edit]:
    """In place of `constants::X`, and of a bare `X` that means nothing else."""
    values = {name: as_wgsl(value) for name, value in defines.items() if not isinstance(value, list | dict)}
    for use in (use for item in module.items for use in item.uses):
        head, *rest = use.path
        if rest or head not in module.declared:
            statements = module.imported.get(head)
            path: ModulePath = (*statements[0].path, *rest) if statements else use.path
            if path[-1] in values and (path[:-1] == (_CONSTANTS,) or not (statements or rest or needs_no_import(head))):
                text = " ".join(values[path[-1]].split())
                is_grouped = text.startswith("-") or (path[:-1] and not re.fullmatch(r"[\w.<>]*", text))
                yield Edit.replace(use, f"({text})" if is_grouped else text)


def _apply_conditions(source: Source, defines: Mapping[str, object]) -> tuple[Source, list[_LeftOut]]:
    """`source` has no comments. What goes is blanked, so that every line and column stays where it was."""
    if not _ANY_CONDITION.search(source.text):
        return source, []
    conditions = _Conditions(source, defines)
    return edited(source, [erase(source, span) for span in conditions.dropped()]), conditions.left_out


class _Conditions:
    """Positions are indexes of tokens. An end is the index after the last."""

    def __init__(self, source: Source, defines: Mapping[str, object]) -> None:
        self.left_out: list[_LeftOut] = []
        self._source = source
        self._defines = defines
        self._tokens = list(_CONDITION_WORD.finditer(source.text))
        self._words = [*(token[0] for token in self._tokens), "", "", "", "@"]
        self._closers: dict[int, int] = {}
        opened: list[int] = []
        for index, word in enumerate(self._words):
            if word in _CLOSERS:
                opened.append(index)
            elif opened and word == _CLOSERS[self._words[opened[-1]]]:
                self._closers[opened.pop()] = index

    def dropped(self) -> Iterator[Span]:
        chosen_before: dict[int, bool] = {}  # by where an @elif or @else may follow: whether its chain has a winner
        source, start = self._source, 0
        while (start := self._words.index("@", start)) < len(self._tokens):
            condition, node = self._attributes(start)
            if condition:
                keyword, end = self._words[condition.start + 1], self._node_end(node, condition.start)
                if keyword != "if" and start not in chosen_before:
                    cause = f"@{keyword} must directly follow what an @if or @elif applies to"
                    raise self._error(cause, condition.start)
                is_settled = keyword != "if" and chosen_before[start]
                holds = (keyword == "else" or self._holds(condition)) and not is_settled
                if keyword != "else":
                    chosen_before[end] = is_settled or holds
                written = self._span(condition.start, condition.stop)
                if not holds:
                    yield (span := self._span(start, end))
                    words = " ".join(source.text_of(written).split())
                    self.left_out.append((source.text_of(span), f"{words} at {source.place(written.start)}"))
                    node = end
                elif self._words[node] == "{":  # such a block is no scope
                    yield from (self._span(start, node + 1), self._span(end - 1, end))
                else:
                    yield written
            start = node

    def _attributes(self, index: int) -> tuple[range | None, int]:
        """The condition among the attributes that start here, and where what they apply to starts."""
        condition = None
        while self._words[index] == "@":
            start, name = index, self._words[index + 1]
            if name == "!":
                return condition, index if condition else index + 1
            index = self._after(index + 2) if self._words[index + 2] == "(" and name != "else" else index + 2
            if name in _CONDITIONS:
                if condition:
                    raise self._error("only one of @if, @elif and @else can apply here; join conditions with &&", start)
                condition = range(start, index)
        return condition, index

    def _after(self, index: int) -> int:
        """Past a token, or past all that a bracket holds."""
        if self._words[index] in _CLOSERS and index not in self._closers:
            raise self._error(f"this '{self._words[index]}' is never closed", index)
        return self._closers.get(index, index) + 1

    def _node_end(self, start: int, condition: int) -> int:
        words = self._words
        first = words[start + (words[start] in ("public", "private") and words[start + 1] != ":")]
        is_listed = words[start + 1] == ":" and first != "default"  # a member or a parameter
        index, templates = start, 0
        while (word := words[index]) not in ("", ")", "]", "}"):
            index = self._after(index)
            templates += (word == "<") - (word == ">")
            if word == ";" or (word == "," and is_listed and templates <= 0):
                break
            if word == "{" and first in _END_WITH_A_BLOCK and not (first == "if" and words[index] == "else"):
                return index + (first == "struct" and words[index] == ";")
        if index == start:
            raise self._error("there is nothing for this condition to apply to", condition)
        return index

    def _holds(self, condition: range) -> bool:
        if len(condition) == 2:
            raise self._error("this needs a condition, as in @if(NAME)", condition.start)
        value, end = self._either(condition.start + 3, 0)
        if end + (self._words[end] == ",") != condition.stop - 1:
            raise self._not_a_condition(end)
        return value

    def _either(self, index: int, depth: int) -> tuple[bool, int]:
        """The value of the expression that starts here, and its end."""
        earlier, value = False, True
        while True:
            operand, index = self._operand(index, depth)
            value &= operand
            if self._words[index] == "||":
                earlier, value = earlier or value, True
            elif self._words[index] != "&&":
                return earlier or value, index
            index += 1

    def _operand(self, index: int, depth: int) -> tuple[bool, int]:
        word = self._words[index]
        if depth > _MAX_NESTING:
            raise self._error(f"this condition nests over the limit of {_MAX_NESTING} deep", index)
        if word == "!":
            value, end = self._operand(index + 1, depth + 1)
            return not value, end
        if word == "(":
            value, end = self._either(index + 1, depth + 1)
            if self._words[end] != ")":
                raise self._not_a_condition(end)
            return value, end + 1
        if not word.isidentifier():
            raise self._not_a_condition(index)
        return word == "true" or self._defines.get(word, False) not in (False, "false", "0"), index + 1

    def _not_a_condition(self, index: int) -> ShaderError:
        return self._error("a condition may hold only names, true, false, !, &&, || and parentheses", index)

    def _span(self, start: int, end: int) -> Span:
        return Span(self._tokens[start].start(), self._tokens[end - 1].end())

    def _error(self, cause: str, index: int) -> ShaderError:
        return self._source.error(cause, self._tokens[index].start())


def _take_imports(source: Source) -> tuple[Source, list[Import]]:
    """The source comes back with the statements and the module's own attributes blanked."""
    imports: list[Import] = []
    matches = list(_IMPORT_STATEMENT.finditer(source.text))
    for match in matches:
        if match["tree"] is not None:
            is_public = bool(re.search(r"\b(public|publish)\b", match["prefix"]))
            imports += [replace(it, is_public=is_public) for it in _ImportTree(source, *match.span("tree")).read()]
    return edited(source, [erase(source, Span(*match.span())) for match in matches]), imports


class _ImportTree:
    def __init__(self, source: Source, start: int, end: int) -> None:
        self._source = source
        words = [(word[0], word.start()) for word in _IMPORT_WORD.finditer(source.text, start, end)]
        self._words = [("", start), *reversed(words)]  # the next one last

    def read(self) -> list[Import]:
        found = list(self._paths((), 0))
        if not self._takes(";"):
            raise self._expected("';'")
        return found

    def _paths(self, stem: ModulePath, depth: int) -> Iterator[Import]:
        while True:
            place = self._source.place(self._words[-1][1])
            if depth < _MAX_NESTING and self._takes("{"):
                yield from self._collection(stem, depth + 1)
                return
            if stem and self._takes(_WILDCARD):
                yield Import((*stem, _WILDCARD), None, place)
                return
            stem = (*stem, self._name())
            if not self._takes("::"):
                yield Import(stem, self._name() if self._takes("as") else None, place)
                return

    def _collection(self, stem: ModulePath, depth: int) -> Iterator[Import]:
        while True:
            yield from self._paths(stem, depth)
            has_comma = self._takes(",")
            if self._takes("}"):
                return
            if not has_comma:
                raise self._expected("',' or '}'")

    def _name(self) -> str:
        if not self._words[-1][0].isidentifier() or self._words[-1][0] in ("as", "import"):
            raise self._expected("a name")
        return self._words.pop()[0]

    def _takes(self, word: str) -> bool:
        return self._words[-1][0] == word and bool(self._words.pop())

    def _expected(self, what: str) -> ShaderError:
        word, offset = self._words[-1]
        instead = f", not '{word}'" if word else ""
        return self._source.error(f"expected {what} in this import{instead}", offset)
