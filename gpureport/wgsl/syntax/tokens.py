"""WGSL's comments and tokens, and a reader that steps through them, knowing which `<` and `>` are brackets."""

import re
from collections.abc import Sequence

from msgspec import Struct

from gpureport.errors import ShaderError
from gpureport.records import replace
from gpureport.wgsl.source import Source

# A Jinja tag is matched only to be passed over: inside one, // divides.
_COMMENT_START = re.compile(r"\{%(?:(?!\{%).)*?%\}|\{\{(?:(?!/\*)[^{};\n])+\}\}|//[^\n\v\f\r\x85\u2028\u2029]*|/\*")
_COMMENT_NESTING = re.compile(r"/\*|\*/")
# ">" is always a token of its own, because ">>" and ">=" may close a template list.
_TOKEN = re.compile(
    r"""(?P<number>0[xX][0-9a-fA-F]*\.?[0-9a-fA-F]*(?:[pP][+-]?[0-9]+)?\w*|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\w*)
      |(?P<name>(?:[^\W0-9]|[\u1885\u1886\u2118\u212e])(?:\w|[^\x00-\x7f\s\u200e\u200f])*)
      |(?P<symbol><<=|<<|<=|->|&&|\|\||\+\+|--|::|[-+*/%&|^=!]=|[^\s\u200e\u200f])""",
    re.VERBOSE,
)

OPEN_TEMPLATE, CLOSE_TEMPLATE = "<template", "template>"
_END = "the end of the shader"


class Token(Struct, frozen=True):
    kind: str  # name, number or symbol
    text: str
    start: int
    end: int


def blank_comments(source: Source) -> Source:
    """Spaces in place of comments, so that every offset and line stays where it was."""
    pieces, copied, position = [], 0, 0
    while opening := _COMMENT_START.search(source.text, position):
        position = opening.end()
        if opening.group().startswith("{"):
            continue
        depth = int(opening.group() == "/*")
        while depth:
            if not (mark := _COMMENT_NESTING.search(source.text, position)):
                raise source.error("this block comment is never closed", opening.start())
            depth += 1 if mark.group() == "/*" else -1
            position = mark.end()
        comment = source.text[opening.start() : position]
        pieces += [source.text[copied : opening.start()], re.sub(r"[^\n]", " ", comment)]
        copied = position
    return Source("".join([*pieces, source.text[copied:]]), source.origins)


def tokenize(source: Source) -> list[Token]:
    text = blank_comments(source).text
    return [Token(match.lastgroup or "", match[0], match.start(), match.end()) for match in _TOKEN.finditer(text)]


class TokenReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        tokens = _with_operators_joined(_with_templates_marked(tokenize(source)))
        end = tokens[-1].start if tokens else 0
        self._tokens = [*tokens, Token("end", _END, end, end)]
        self.position = 0
        self.next = self._tokens[0]
        self.end = 0  # of the last token taken

    @property
    def is_done(self) -> bool:
        return self.next.kind == "end"

    def take(self) -> Token:
        token = self.next
        if token.kind == "end":
            raise self.source.error("the shader ends too early", token.start)
        self.position += 1
        self.next, self.end = self._tokens[self.position], token.end
        return token

    def braces_from(self, position: int) -> list[Token]:
        """Goes back to an opening brace, and takes all up to its partner. Empty where there is no such pair."""
        self.position, self.next, depth = position, self._tokens[position], 0
        while (depth or self.next.text == "{") and not self.is_done:
            depth += {"{": 1, "}": -1}.get(self.take().text, 0)
            if not depth:
                return self._tokens[position : self.position]
        return []

    def operator(self) -> str:
        """Of `--` it takes only the half, since `a--b` is `a - -b`."""
        if self.next.text != "--":
            return self.take().text
        self.end = self.next.start + 1
        self.next = replace(self.next, text="-", start=self.end)
        return "-"

    def accept(self, text: str) -> bool:
        return self.next.text == text and bool(self.take())

    def expect(self, text: str) -> Token:
        if self.next.text != text:
            raise self.unexpected(f"'{text.replace('template', '')}'")
        return self.take()

    def name(self) -> Token:
        if self.next.kind != "name":
            raise self.unexpected("a name")
        return self.take()

    def unexpected(self, wanted: str) -> ShaderError:
        found = _END if self.is_done else f"'{self.source.text[self.next.start : self.next.end][:40]}'"
        return self.source.error(f"expected {wanted}, found {found}", self.next.start)


def _with_templates_marked(tokens: list[Token]) -> list[Token]:
    """The spec's "template list discovery"."""
    pending: list[tuple[int, int]] = []  # the position of a `<`, and the depth of brackets there
    depth = 0
    for position, token in enumerate(tokens):
        text = token.text
        if token.kind != "symbol":
            continue
        if text == "<" and position and tokens[position - 1].kind == "name":
            pending.append((position, depth))
        elif text == ">" and pending and pending[-1][1] == depth:
            opening = pending.pop()[0]
            tokens[opening] = replace(tokens[opening], text=OPEN_TEMPLATE)
            tokens[position] = replace(token, text=CLOSE_TEMPLATE)
        elif text in ("(", "["):
            depth += 1
        elif text in (")", "]", "&&", "||"):
            while pending and pending[-1][1] >= depth:
                pending.pop()
            depth = max(0, depth - (text in ")]"))
        elif text in (";", "{", ":") or _assigns(tokens, position):
            pending.clear()
            depth = 0
    return tokens


def _assigns(tokens: Sequence[Token], position: int) -> bool:
    before, symbol = tokens[position - 1], tokens[position]
    ends_comparison = before.text == ">" and before.end == symbol.start
    return symbol.text.endswith("=") and symbol.text not in ("==", "!=", "<=") and not ends_comparison


def _with_operators_joined(tokens: Sequence[Token]) -> list[Token]:
    """A `>` that closes no template may be the start of `>=`, `>>` or `>>=`."""
    joined: list[Token] = []
    for token in tokens:
        if joined and joined[-1].end == token.start and joined[-1].text + token.text in (">=", ">>", ">>="):
            joined[-1] = replace(joined[-1], text=joined[-1].text + token.text, end=token.end)
        else:
            joined.append(token)
    return joined
