"""Shaders that are string literals in JavaScript, TypeScript, Rust and C++.

tree-sitter finds a program's strings and the names that they go by. The one that is asked for is then unescaped, with
each of its lines at the line of the file that it is written on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import tree_sitter_cpp
import tree_sitter_rust
import tree_sitter_typescript
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from gpureport.errors import ShaderError, did_you_mean
from gpureport.places import Place
from gpureport.wgsl.source import Source, error_at

_MAY_BE_WGSL = re.compile(r"@\w|\bfn\s+\w+\s*\(|\bstruct\s+\w+\s*\{|#import\b|\bimport\s+\w+::")
_ENTRY_POINT = re.compile(r"@(compute|vertex|fragment)\b(?=[^;{}]{0,300}?(?:@workgroup_size|fn\s+[\w${]))")
_SAYS_LITTLE = ("code", "source", "src", "wgsl", "shader")
_USE_CAPTURE = "to check what it runs, use `gpureport capture -o DIR -- COMMAND`"

_GRAMMARS = {
    "typescript": tree_sitter_typescript.language_typescript,
    "tsx": tree_sitter_typescript.language_tsx,  # which reads JavaScript too
    "rust": tree_sitter_rust.language,
    "cpp": tree_sitter_cpp.language,
}
# The grammars' kinds of node. No kind means one thing in one language and another in the next.
_LITERALS = ("string", "template_string", "string_literal", "raw_string_literal")
_WRAPPERS = (
    *("parenthesized_expression", "as_expression", "satisfies_expression"),
    *("reference_expression", "user_defined_literal"),
)
_MEMBERS = ("member_expression", "field_expression")
_ARGUMENTS = ("arguments", "argument_list", "token_tree")
_VARIABLES = {"variable_declarator": "name", "let_declaration": "pattern", "init_declarator": "declarator"}
_NAME_FIELDS = {
    **_VARIABLES,
    **dict.fromkeys(("function_declaration", "method_definition", "public_field_definition"), "name"),
    **dict.fromkeys(("class_declaration", "struct_specifier", "class_specifier", "namespace_definition"), "name"),
    **dict.fromkeys(("const_item", "static_item", "function_item", "mod_item"), "name"),
    **dict.fromkeys(("function_definition", "field_declaration"), "declarator"),
    **dict.fromkeys(("assignment_expression", "augmented_assignment_expression", "compound_assignment_expr"), "left"),
    "pair": "key",
    "field_initializer": "field",
    "initializer_pair": "designator",
}
_CONVERSIONS = ("String", "String::from", "string", "std::string")
_KEEPS_THE_TEXT = re.compile(r"trim\w*|to_?[sS]tring|to_owned|into|as_\w+|c_str|data|clone")
_CHANGES_THE_TEXT = re.compile(r"(?i)\w*(format|printf|replace|substitute|concat|strcat|append)\w*|push_str|write(ln)?")
_STRING_MACRO = re.compile(
    r'^([ \t]*#[ \t]*define)([ \t]+\w+)[ \t]((?:(?:[ \t]|\\\n)*+(?:R"(\w*)\((?s:.*?)\)\4"|"(?:[^"\\\n]|\\[\s\S])*"))++)'
    r"(?=[ \t]*$)",
    re.MULTILINE,
)

_QUOTES = re.compile(r"""\w*R"(?P<cpp>[^(]*)\(|[bc]?r(?P<rust>#*)"|\w*["'`]""")
_CODES = r"x[0-9a-fA-F]{1,2}|u\{[0-9a-fA-F_]+\}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}"
_ESCAPES = re.compile(rf"\\({_CODES}|[0-7]{{1,3}}|\n|.)|\n")
_RUST_ESCAPES = re.compile(rf"\\({_CODES}|\n\s*|.)|\n")  # after a backslash, it skips the next line's indent too
_LINE_BREAK = re.compile(r"\n()")
_LETTERS = {"n": "\n", "t": "\t", **dict.fromkeys("rvf", " ")}


class HostFile:
    def __init__(self, file: Source, language: str) -> None:
        self._file = file
        self._place = file.origins[0].location
        self._escapes = _RUST_ESCAPES if language == "rust" else _ESCAPES
        code = file.text
        if language == "cpp":  # whose grammar does not look into macros. Every line and column stays where it is.
            code = _STRING_MACRO.sub(lambda it: f"{'auto':{len(it[1])}}{it[2]}={it[3]};", code)
        self._root = Parser(Language(_GRAMMARS[language]())).parse(code.encode()).root_node
        self._texts = list(_texts_in(self._root))
        self._shaders = [text for text in self._texts if text.stages]

    def shader_names(self) -> list[str]:
        return [self._name(text) for text in self._shaders]

    def shader(self, name: str) -> Source:
        """With no name, the only one."""
        found = self._named(name) if name else [it for it in self._shaders if "compute" in it.stages] or self._shaders
        if not found:
            raise self._absent(name)
        if len(found) > 1:
            what = f"strings go by the name '{name}'" if name else "shaders are in this file"
            paths = ", ".join(f"{self._place.file}:{self._name(text)}" for text in found)
            raise ShaderError(f"{len(found)} {what}; name one of {paths}", self._place)
        (text,) = found
        if not text.pieces:
            cause = f"the program assembles this shader, so its text cannot be read from the file; {_USE_CAPTURE}"
            raise error_at(self._start(text.node), cause)
        return self._value(text)

    def _named(self, name: str) -> list[_Text]:
        """By its line, or line and column, by its own name, or else by the name of something that holds it."""
        if name.isdecimal():
            return [it for it in self._texts if it.node.start_point.row < int(name) <= it.node.end_point.row + 1]
        if name[0].isdecimal():
            return [text for text in self._texts if self._position(text) == name]
        parts = tuple(re.split(r"\.|::", name))
        own = [text for text in self._texts if text.names[-len(parts) :] == parts]
        held = [text for text in self._shaders if _in_order(parts, text.names)]
        return [text for text in own if text in self._shaders] or own or held

    def _name(self, text: _Text) -> str:
        return next((name for name in _possible_names(text) if self._named(name) == [text]), self._position(text))

    def _position(self, text: _Text) -> str:
        place = self._start(text.node)
        return f"{place.line}:{place.column}"

    def _absent(self, name: str) -> ShaderError:
        last = re.split(r"\.|::", name)[-1]
        if declared := name and next((node for node in _nodes_in(self._root) if _name_of(node) == last), None):
            cause = f"'{last}' is no plain string of WGSL; if the program assembles it, then {_USE_CAPTURE}"
            return error_at(self._start(declared), cause)
        if self._shaders:
            where = f"at line {name}" if name.isdecimal() else f"named '{name}'"
            return ShaderError(f"there is no shader {where}{did_you_mean(name, self.shader_names())}", self._place)
        cause = f"no string in this file is a shader; if the program assembles one, then {_USE_CAPTURE}"
        return ShaderError(cause, self._place)

    def _value(self, whole: _Text) -> Source:
        lines: list[tuple[list[str], Place]] = []
        is_open = False
        for text, offset in (part for literal in whole.pieces for part in self._parts(literal)):
            place = self._file.place(offset)
            if not is_open or (place.line != lines[-1][1].line and _may_break("".join(lines[-1][0]), text)):
                lines.append(([], place))
            if not (is_open := text != "\n"):
                continue
            if not any(lines[-1][0]):
                lines[-1] = (lines[-1][0], place)
            lines[-1][0].append(text)
        return Source.from_lines(("".join(parts), place) for parts, place in lines)

    def _parts(self, literal: Node) -> Iterator[tuple[str, int]]:
        """Each is a line break or has none, and comes with its offset."""
        code = self._file.text
        quotes = _QUOTES.match(code, self._offset(literal.start_point))
        assert quotes, "the parser found a string here"
        fence = quotes["cpp"] + ")" if quotes["cpp"] is not None else quotes["rust"]
        position, end = quotes.end(), self._offset(literal.end_point) - 1 - len(fence or "")
        tag = _written(literal.parent and literal.parent.child_by_field_name("function"))
        pattern = _LINE_BREAK if tag == "String.raw" or fence is not None else self._escapes
        for match in pattern.finditer(code, position, end):
            yield code[position : match.start()], position
            yield _escaped(match[1]) if match[1] else "\n", match.start()
            position = match.end()
        yield code[position:end], position

    def _start(self, node: Node) -> Place:
        return self._file.place(self._offset(node.start_point))

    def _offset(self, point: tuple[int, int]) -> int:
        row, column = point  # in bytes
        return self._file.line_starts[row] + len(self._file.origins[row].text.encode()[:column].decode())


def _possible_names(text: _Text) -> Iterator[str]:
    yield from (name for name in text.names[-2:][::-1] if name not in _SAYS_LITTLE)
    yield from (".".join(text.names[-count:]) for count in range(1, len(text.names) + 1))
    yield str(text.node.start_point.row + 1)


def _in_order(parts: tuple[str, ...], names: tuple[str, ...]) -> bool:
    remaining = iter(names)
    return all(part in remaining for part in parts)


class _Text(Struct, frozen=True):
    """A literal, or the whole of an expression that makes a string from literals."""

    node: Node
    names: tuple[str, ...]  # of all that encloses it, from the outside in
    pieces: tuple[Node, ...]  # the literals that it is no more than; none where the program assembles it
    stages: list[str]  # of its entry points


def _written(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def _nodes_in(root: Node) -> Iterator[Node]:
    """In the order of the text, and none from inside a literal."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        if node.type not in _LITERALS:
            waiting += reversed(node.named_children)


def _texts_in(root: Node) -> Iterator[_Text]:
    """Those with a literal that may be WGSL."""
    end = 0
    for node in _nodes_in(root):
        if node.type in _LITERALS and node.start_byte >= end and _MAY_BE_WGSL.search(_written(node)):
            whole = node
            while outer := _made_from(whole):
                whole = outer
            end, enclosing = whole.end_byte, list(_enclosing(whole))
            names = tuple(filter(None, map(_name_of, reversed(enclosing))))
            pieces = () if _is_added_to(enclosing) else _pieces(whole)
            yield _Text(whole, names, pieces, _ENTRY_POINT.findall(_written(whole)))


def _name_of(node: Node) -> str:
    """The name that this node gives to what it holds."""
    if node.type == "export_statement":
        return "default" if node.child_by_field_name("value") else ""
    named = node.child_by_field_name(_NAME_FIELDS[node.type]) if node.type in _NAME_FIELDS else None
    while named and (inner := named.child_by_field_name("declarator")):
        named = inner
    return "".join(re.findall(r"[\w$]+(?:-[\w$]+)*", _written(named).partition("(")[0])[-1:])


def _enclosing(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def _operator(node: Node) -> str:
    return _written(node.child_by_field_name("operator"))


def _callee(call: Node) -> str:
    """The last word of what a call or a macro names."""
    callee = call.child_by_field_name("function") or call.child_by_field_name("macro")
    return "".join(re.findall(r"\w+", _written(callee)[-80:])[-1:])


def _is_conversion(call: Node) -> bool:
    return call.type == "call_expression" and _written(call.child_by_field_name("function")) in _CONVERSIONS


def _made_from(node: Node) -> Node | None:
    """The expression around this one that is a string too."""
    if not (parent := node.parent):
        return None
    call = parent.parent
    if parent.type in (*_WRAPPERS, "concatenated_string") or _operator(parent) in ("+", "<<", "+="):
        return parent
    if parent.type == "call_expression" and node.type == "template_string":  # it has a tag
        return parent
    if call and parent.type in _MEMBERS and call.type == "call_expression":
        return call
    if call and parent.type in _ARGUMENTS and (_CHANGES_THE_TEXT.fullmatch(_callee(call)) or _is_conversion(call)):
        return call
    if call and parent.type in ("array", "array_expression") and call.type in _MEMBERS:  # as in [a, b].join()
        return parent
    return None


def _pieces(whole: Node) -> tuple[Node, ...]:
    pieces, waiting = [], [whole]
    while waiting:
        node = waiting.pop()
        parts = [child for child in node.named_children if not child.is_extra]
        if node.type in _LITERALS and not any(part.type == "template_substitution" for part in parts):
            pieces.append(node)
        elif node.type in _WRAPPERS:
            waiting += parts[:1]
        elif node.type in ("concatenated_string", "token_tree") or _operator(node) == "+":
            waiting += reversed(parts)
        elif (node.type, _callee(node)) == ("macro_invocation", "concat") or (
            node.type == "call_expression" and parts[-1].type == "template_string"
        ):
            waiting.append(parts[-1])
        elif node.type == "call_expression" and parts[0].type in _MEMBERS and _KEEPS_THE_TEXT.fullmatch(_callee(node)):
            waiting.append(parts[0].named_children[0])
        elif _is_conversion(node):
            waiting += parts[-1].named_children[:1]
        else:
            return ()
    return tuple(pieces)


def _is_added_to(enclosing: list[Node]) -> bool:
    """Whether it is the first value of a variable that the program goes on to build."""
    index = next((index for index, node in enumerate(enclosing) if _name_of(node)), None)
    if index is None or (variable := enclosing[index]).type not in _VARIABLES:
        return False
    scope = enclosing[index + 1 :][: 1 if variable.type == "let_declaration" else 2][-1]
    later = (scope.text or b"")[variable.end_byte - scope.start_byte :].decode()
    name = re.escape(_name_of(variable))
    changes = r"\+=|\.\s*(?:push_str|append|insert\w*)\s*\("
    uses = re.finditer(rf"(?<![\w.]){name}\s*(?:{changes}|=\s*{name}\b)", later)
    return any(_is_code(scope, variable.end_byte + len(later[: use.start()].encode())) for use in uses)


def _is_code(scope: Node, offset: int) -> bool:
    node = scope.descendant_for_byte_range(offset, offset + 1)
    return bool(node and node.type == "identifier")


def _may_break(line: str, rest: str) -> bool:
    """A line of the shader that spans lines of the file is split, where a line break changes nothing."""
    if "//" in line or "#" in line or rest in ("", "\n"):
        return False
    return not line or line[-1] in " \t;{},(" or rest[0] in " \t}"


def _escaped(code: str) -> str:
    """What follows a backslash."""
    if code[0] in "01234567" or (code[0] in "xuU" and code[1:]):
        number = int(code, 8) if code[0].isdigit() else int(re.sub(r"[{}_]", "", code[1:]) or "0", 16)
        character = chr(number) if number <= 0x10FFFF else " "
        return character if character.isprintable() or character == "\n" else " "
    return "" if code[0] == "\n" else _LETTERS.get(code, code)
