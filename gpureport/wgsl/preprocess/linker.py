"""What `#import` and WESL share: take the items that a shader uses from its files, and name them apart."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct, field

from gpureport.places import Place
from gpureport.wgsl.rewrite import Edit, edited
from gpureport.wgsl.semantics.expressions import is_predeclared
from gpureport.wgsl.source import Source, Span
from gpureport.wgsl.syntax.parser import DIRECTIVES
from gpureport.wgsl.syntax.tokens import Token, tokenize

ModulePath = tuple[str, ...]

_KEYWORDS = ("let", "var", "const", "override", "alias", "struct", "fn")
_ATTRIBUTES_WITH_OWN_WORDS = ("builtin", "interpolate", "diagnostic")
_STRUCTURE = {"{", "}", ";"}
_SYMBOLS_THAT_MATTER = {*_STRUCTURE, "@", '"'}
_STAGES = {"compute", "vertex", "fragment"}
_BOUND_SPACES = {"storage", "uniform", "immediate", "push_constant"}

_PREDECLARED_WORDS = (
    *("true", "false", "function", "private", "workgroup", "uniform", "storage", "read", "write", "read_write", "_"),
    *("break", "case", "const_assert", "continue", "continuing", "default", "discard", "else", "if", "loop"),
    *("return", "switch", "while"),
)


class Import(Struct, frozen=True):
    path: ModulePath  # of a module, or of an item in one
    alias: str | None
    place: Place
    is_public: bool = False  # WESL passes it on to the module's own importers

    @property
    def name(self) -> str:
        return self.alias or self.path[-1]


class Unit:
    """One file, with its import statements taken out."""

    def __init__(self, file: Path, source: Source, imports: list[Import], is_namespace: bool) -> None:
        self.file = file
        self.source = source
        self.imports = imports
        self.is_namespace = is_namespace  # so its names cannot clash with another file's
        self.items = outline(source)
        self.nameless = [item for item in self.items if not item.name]
        self.declared: dict[str, list[Item]] = defaultdict(list)  # twice is a fault, for the compiler to report
        for item in self.items:
            if item.name:
                self.declared[item.name.text].append(item)
        self.imported: dict[str, list[Import]] = defaultdict(list)
        for statement in imports:
            self.imported[statement.name].append(statement)

    @cached_property
    def qualified_uses(self) -> set[ModulePath]:
        return {use.path for item in self.items for use in item.uses if use.path[1:]}

    def only_import(self, statements: Sequence[Import], offset: int) -> Import | None:
        """Of those that bind the name used at `offset`."""
        if len(paths := dict.fromkeys("::".join(it.path) for it in statements)) > 1:
            cause = f"'{statements[0].name}' is imported as both {' and '.join(paths)}; rename one with `as`"
            raise self.source.error(cause, offset)
        return statements[0] if statements else None


U = TypeVar("U", bound=Unit)
Name = tuple[U, str]


class Linker(ABC, Generic[U]):
    """A subclass says what each name means, and which of the shader's own items to start from."""

    def __init__(self, root: U) -> None:
        self._root = root
        self._units: dict[U, None] = {}  # those that take part in the result, the root first
        self._kept: set[Item] = set()
        self._unread: deque[tuple[U, Item]] = deque()
        self._targets: dict[tuple[U, ModulePath], Name[U] | None] = {}
        self._entry_points: set[Item] = set()

    @abstractmethod
    def _keep_own_items(self) -> None: ...

    @abstractmethod
    def _keep_imported_entry_points(self, called: Container[Name[U]]) -> None: ...

    @abstractmethod
    def _resolve(self, unit: U, use: NameUse) -> Name[U] | None:
        """None for a name that no file declares, such as a built-in function's."""

    @property
    @abstractmethod
    def _within_reach(self) -> Iterable[U]:
        """The files in which to look for what the config names and the shader does not use."""

    @abstractmethod
    def _joined(self, unit: U) -> U:
        """Makes it take part in the result."""

    def _preferred_name(self, unit: U, name: str, item: Item) -> str | None:
        """Of a module's item, if it is free. What a config can name keeps its name."""
        return name if item.is_named_in_configs or item in self._entry_points else None

    def link(self, named: Collection[str]) -> Source:
        self._keep_own_items()
        self._follow_uses()
        self._keep_imported_entry_points(called=set(filter(None, self._targets.values())))
        self._follow_uses()
        self._keep_named(named)
        self._follow_uses()
        names = self._final_names()
        lines = [line for unit in self._units for line in self._rewritten(unit, names).lines()]
        return Source.from_lines([*self._directives(), *lines])

    def _directives(self) -> Iterator[tuple[str, Place]]:
        for unit in self._units:
            for item in unit.nameless:
                if item.is_directive and item in self._kept:
                    yield " ".join(unit.source.text_of(item).split()), unit.source.place(item.start)

    def _keep_as_written(self, unit: U, items: Sequence[Item]) -> None:
        """An entry point among them stays one."""
        self._entry_points.update(item for item in items if item.stages)
        self._keep(unit, items)

    def _keep(self, unit: U, items: Sequence[Item]) -> None:
        """A file's directives and assertions come with any of its items."""
        if not self._kept.issuperset(items):
            added = [it for it in dict.fromkeys((*items, *unit.nameless)) if it not in self._kept]
            self._kept.update(added)
            self._unread += [(unit, item) for item in added]

    def _follow_uses(self) -> None:
        while self._unread:
            unit, item = self._unread.popleft()
            for use in item.uses:
                if (unit, use.path) not in self._targets:
                    self._targets[unit, use.path] = target = self._resolve(unit, use)
                    if target:
                        self._keep(self._joined(target[0]), target[0].declared[target[1]])

    def _keep_named(self, named: Collection[str]) -> None:
        """The buffers, overrides and entry points that the config names, and that the shader does not use."""
        kept = [(name, unit, item) for _, unit, name, item in self._kept_names()]
        absent = set(named) - {name for name, unit, _ in kept if not unit.is_namespace}
        absent -= {key for _, unit, item in kept if not item.stages for key in _config_keys(unit, item)}
        absent -= {item.name.text for item in self._entry_points if item.name}
        needs_entry_points = not any("compute" in item.stages for item in self._entry_points)
        if not (absent or needs_entry_points):
            return
        called = set(self._targets.values())
        for unit in dict.fromkeys([*self._units, *self._within_reach]):
            for name, (item, *_) in unit.declared.items():
                keys = _config_keys(unit, item) if (unit, name) not in called else set()
                if keys & absent or (keys and item.stages and needs_entry_points):
                    absent -= keys
                    self._keep_as_written(self._joined(unit), [item])

    def _kept_names(self) -> Iterator[tuple[int, U, str, Item]]:
        for index, unit in enumerate(self._units):
            for name, (item, *_) in unit.declared.items():
                if item in self._kept:
                    yield index, unit, name, item

    def _final_names(self) -> dict[Name[U], str]:
        """A name that is taken gets its file's name in front."""
        names = {(unit, name): name for _, unit, name, _ in self._kept_names() if not unit.is_namespace}
        taken = set(names.values())
        in_modules = [each for each in self._kept_names() if each[1].is_namespace]
        in_modules.sort(key=lambda each: not (each[3].is_named_in_configs or each[3] in self._entry_points))
        for index, unit, name, item in in_modules:
            final = f"module{index}_{name}"
            if preferred := self._preferred_name(unit, name, item):
                qualified = re.sub(r"\W", "_", f"{unit.file.stem}_{name}").lstrip("_0123456789")
                final = next((it for it in (preferred, qualified) if it not in taken), final)
            while final in taken:
                final += "_"
            names[unit, name] = final
            taken.add(final)
        return names

    def _rewritten(self, unit: U, names: Mapping[Name[U], str]) -> Source:
        edits: list[Edit] = []
        for item in unit.items:
            if item in self._kept and not item.is_directive:
                edits += self._edits(unit, item, names)
            else:
                edits.append(Edit.replace(item, ""))
        return edited(unit.source, edits)

    def _edits(self, unit: U, item: Item, names: Mapping[Name[U], str]) -> Iterator[Edit]:
        if item.name:
            yield Edit.replace(item.name, names[unit, item.name.text])
        # An imported entry point that is called becomes an ordinary function.
        removed = item.attributes if item.stages and item not in self._entry_points else []
        yield from (Edit.replace(attribute, "") for attribute in removed)
        respelled = set()
        for use in item.uses:
            target = self._targets[unit, use.path]
            if target and use.path != (names[target],) and not any(it.start <= use.start < it.end for it in removed):
                yield Edit.replace(use, names[target])
                respelled.add(names[target])
        # Once `grid::cells` is spelled `cells`, a local of that name would hide it.
        yield from (Edit.replace(it, f"gpureport_local_{it.text}") for it in item.locals if it.text in respelled)


def _config_keys(unit: Unit, item: Item) -> set[str]:
    """What a config can call it: its name, and an override's @id."""
    if not item.name or not (item.is_named_in_configs or "compute" in item.stages):
        return set()
    ids = (unit.source.text_of(it) for it in item.attributes if it.path == ("id",))
    return {item.name.text, *(text.partition("(")[2][:-1].strip() for text in ids)}


class NameUse(Span):
    path: ModulePath


class Item(Span):
    keyword: str = ""
    name: Token | None = None
    is_named_in_configs: bool = False  # a buffer, a texture, a sampler or an override
    is_directive: bool = False
    attributes: list[NameUse] = field(default_factory=list)  # of the item, its parameters and its result
    uses: list[NameUse] = field(default_factory=list)  # of names from outside the item
    locals: list[Token] = field(default_factory=list)  # where they are declared, and where they are used

    @property
    def stages(self) -> set[str]:
        return _STAGES & {attribute.path[0] for attribute in self.attributes}


def outline(source: Source) -> list[Item]:
    """Splits a file into its top-level items, and finds the names that each one uses. It never refuses a text."""
    return [_ItemReader(tokens).read() for tokens in _split(tokenize(source))]


def _split(tokens: list[Token]) -> Iterator[list[Token]]:
    start = depth = 0
    for end, word in [(end, token.text) for end, token in enumerate(tokens, 1) if token.text in _STRUCTURE]:
        depth += (word == "{") - (word == "}")
        if depth <= 0:
            yield tokens[start:end]
            start, depth = end, 0
    if tokens[start:]:
        yield tokens[start:]


class _ItemReader:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._words = [*(token.text for token in tokens), "", "", ""]
        self._index = 0
        self._item = Item(tokens[0].start, tokens[-1].end, is_directive=tokens[0].text in DIRECTIVES)
        self._scopes: list[tuple[str, set[str]]] = []  # each with the word that opened it
        self._declared: set[str] = set()  # not in scope until their statement or the parameters end
        self._attribute_end = 0

    def read(self) -> Item:
        item, words = self._item, self._words
        if item.is_directive:
            return item
        for index, token in enumerate(self._tokens):
            if index < self._index or not (token.kind == "name" or token.text in _SYMBOLS_THAT_MATTER):
                continue
            self._index = index + 1
            word, following = words[index], words[index + 1]
            if word == "@":
                self._attribute(token)
            elif word in _KEYWORDS and following != "::":
                self._declaration(token)
            elif word in _STRUCTURE or word == "for":
                self._scope(word)
            elif following == ":" and item.keyword == "fn" and not self._scopes:
                self._local(token)
            elif words[index - 1] != "." and not (following == ":" and item.keyword == "struct"):
                self._use(token)
        return item

    def _peek(self, ahead: int = 0) -> str:
        return self._words[self._index + ahead]

    def _take_through(self, closer: str) -> list[str]:
        start = self._index
        while self._peek() not in (closer, ""):
            self._index += 1
        self._index = min(self._index + 1, len(self._tokens))
        return [token.text for token in self._tokens[start : self._index]]

    def _attribute(self, at: Token) -> None:
        name, last = self._peek(), self._index
        if self._peek(1) == "(" and last > self._attribute_end:
            depth = 0
            for last in range(self._index + 1, len(self._tokens)):
                if not (depth := depth + {"(": 1, ")": -1}.get(self._tokens[last].text, 0)):
                    break
            self._attribute_end = last
        if name and not self._scopes:
            self._item.attributes.append(NameUse(at.start, self._tokens[last].end, (name,)))
        self._index = (last if name in _ATTRIBUTES_WITH_OWN_WORDS else self._index) + 1

    def _declaration(self, keyword: Token) -> None:
        item = self._item
        space = self._take_through(">") if self._peek() == "<" else []
        if not self._peek() or (name := self._tokens[self._index]).kind != "name":
            return
        self._index += 1
        if self._scopes:
            self._local(name)
        elif not item.keyword:
            item.keyword, item.name = keyword.text, name
            item.is_named_in_configs = keyword.text == "override" or (
                keyword.text == "var" and not (space and _BOUND_SPACES.isdisjoint(space))
            )

    def _local(self, name: Token) -> None:
        self._declared.add(name.text)
        self._item.locals.append(name)

    def _scope(self, word: str) -> None:
        if word in ("{", "for"):
            self._scopes.append((word, set()))
        if word == "}":
            del self._scopes[-1:]
            if self._scopes and self._scopes[-1][0] == "for":
                self._scopes.pop()
        elif self._scopes:
            self._scopes[-1][1].update(self._declared)
            self._declared = set()

    def _use(self, first: Token) -> None:
        path = ["".join(self._take_through('"')[:-1]) if first.text == '"' else first.text]
        while self._peek() == "::" and self._peek(1):
            path.append(self._peek(1))
            self._index += 2
        if len(path) == 1 and any(path[0] in names for _, names in self._scopes):
            self._item.locals.append(first)
        else:
            self._item.uses.append(NameUse(first.start, self._tokens[self._index - 1].end, tuple(path)))


def needs_no_import(name: str) -> bool:
    return name in _PREDECLARED_WORDS or is_predeclared(name)
