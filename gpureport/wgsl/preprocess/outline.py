"""Splits a file into its top-level items, and finds the names that each one uses. It never refuses a text."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import DIRECTIVES
from gpureport.wgsl.syntax.tokens import Token, tokenize

_KEYWORDS = ("let", "var", "const", "override", "alias", "struct", "fn")
_ATTRIBUTES_WITH_OWN_WORDS = ("builtin", "interpolate", "diagnostic")
_STRUCTURE = {"{", "}", ";"}
_SYMBOLS_THAT_MATTER = {*_STRUCTURE, "@", '"'}
_STAGES = {"compute", "vertex", "fragment"}
_BOUND_SPACES = {"storage", "uniform", "immediate", "push_constant"}


class NameUse(NamedTuple):
    path: tuple[str, ...]
    start: int
    end: int


class Item(Struct, eq=False):
    start: int
    end: int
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
    return [_Reader(tokens).read() for tokens in _split(tokenize(source))]


def _split(tokens: list[Token]) -> Iterator[list[Token]]:
    start = depth = 0
    for end, word in [(end, token.text) for end, token in enumerate(tokens, 1) if token.text in _STRUCTURE]:
        depth += (word == "{") - (word == "}")
        if depth <= 0:
            yield tokens[start:end]
            start, depth = end, 0
    if tokens[start:]:
        yield tokens[start:]


class _Reader:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._words = [*(token.text for token in tokens), "", "", ""]
        self._index = 0
        self._item = Item(tokens[0].start, tokens[-1].end, is_directive=tokens[0].text in DIRECTIVES)
        self._scopes: list[tuple[str, set[str]]] = []  # each with the word that opened it
        self._declared: set[str] = set()  # not in scope until their statement or the parameters end
        self._attribute_end = 0

    def read(self) -> Item:
        item = self._item
        words = self._words
        for index, token in enumerate(() if item.is_directive else self._tokens):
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
            self._item.attributes.append(NameUse((name,), at.start, self._tokens[last].end))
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
        for _, names in self._scopes if len(path) == 1 else ():
            if path[0] in names:
                self._item.locals.append(first)
                return
        self._item.uses.append(NameUse(tuple(path), first.start, self._tokens[self._index - 1].end))
