"""Applies `@if`, `@elif` and `@else`. What goes is blanked, so that every line and column stays where it was."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpureport.errors import ShaderError
from gpureport.places import Place
from gpureport.wgsl.rewrite import apply_edits, erase
from gpureport.wgsl.source import Source, Span

_ANY_CONDITION = re.compile(r"@\s*(?:if|elif|else)\b")
_WORD = re.compile(r"\w+|::|&&|\|\||<[<=]|\S")  # all that matters here, at half the cost of tokens
_CONDITIONS = ("if", "elif", "else")
_END_WITH_A_BLOCK = ("{", "fn", "struct", "if", "switch", "loop", "for", "while", "continuing", "case", "default")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MAX_NESTING = 100


class LeftOut(NamedTuple):
    text: str
    condition: str
    place: Place


def apply_conditions(source: Source, defines: Mapping[str, object]) -> tuple[Source, list[LeftOut]]:
    """`source` has no comments."""
    if not _ANY_CONDITION.search(source.text):
        return source, []
    conditions = _Conditions(source, defines)
    edits = [erase(source, span) for span in conditions.dropped()]
    return Source(apply_edits(source.text, edits), source.origins), conditions.left_out


class _Conditions:
    """Positions are indexes of tokens. An end is the index after the last."""

    def __init__(self, source: Source, defines: Mapping[str, object]) -> None:
        self.left_out: list[LeftOut] = []
        self._source = source
        self._defines = defines
        self._tokens = list(_WORD.finditer(source.text))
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
        start = 0
        while (start := self._words.index("@", start)) < len(self._tokens):
            condition, node = self._attributes(start)
            if condition:
                keyword, end = self._words[condition.start + 1], self._node_end(node, condition.start)
                if keyword != "if" and start not in chosen_before:
                    raise self._error(
                        f"@{keyword} must directly follow what an @if or @elif applies to", condition.start
                    )
                is_settled = keyword != "if" and chosen_before[start]
                holds = (keyword == "else" or self._holds(condition)) and not is_settled
                if keyword != "else":
                    chosen_before[end] = is_settled or holds
                if not holds:
                    yield self._left_out(self._span(start, end), self._span(condition.start, condition.stop))
                    node = end
                elif self._words[node] == "{":  # such a block is no scope
                    yield from (self._span(start, node + 1), self._span(end - 1, end))
                else:
                    yield self._span(condition.start, condition.stop)
            start = node

    def _left_out(self, span: Span, condition: Span) -> Span:
        source = self._source
        words = " ".join(source.text_of(condition).split())
        self.left_out.append(LeftOut(source.text_of(span), words, source.place(condition.start)))
        return span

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
