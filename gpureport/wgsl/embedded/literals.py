"""Finds a program's strings, with the names that they go by and whether the program works on them."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_cpp
import tree_sitter_rust
import tree_sitter_typescript
from msgspec import Struct
from tree_sitter import Language, Node, Parser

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


class Text(Struct, frozen=True):
    """A literal, or the whole of an expression that makes a string from literals."""

    node: Node
    names: tuple[str, ...]  # of all that encloses it, from the outside in
    pieces: tuple[Node, ...]  # the literals that it is no more than; none where the program assembles it


def parse(code: str, language: str) -> Node:
    """Every node is at the line and column that it has in `code`."""
    if language == "cpp":  # whose grammar does not look into macros
        code = _STRING_MACRO.sub(lambda it: f"{'auto':{len(it[1])}}{it[2]}={it[3]};", code)
    return _parser(language).parse(code.encode()).root_node


@cache
def _parser(language: str) -> Parser:
    return Parser(Language(_GRAMMARS[language]()))


def written(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def nodes_in(root: Node) -> Iterator[Node]:
    """In the order of the text, and none from inside a literal."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += [] if node.type in _LITERALS else reversed(node.named_children)


def texts_in(root: Node, marks: re.Pattern[str]) -> Iterator[Text]:
    """Those with a literal that holds one of the `marks`."""
    end = 0
    for node in nodes_in(root):
        if node.type in _LITERALS and node.start_byte >= end and marks.search(written(node)):
            whole = node
            while outer := _made_from(whole):
                whole = outer
            end, enclosing = whole.end_byte, list(_enclosing(whole))
            names = tuple(filter(None, map(name_of, reversed(enclosing))))
            yield Text(whole, names, () if _is_added_to(enclosing) else _pieces(whole))


def name_of(node: Node) -> str:
    """The name that this node gives to what it holds."""
    if node.type == "export_statement":
        return "default" if node.child_by_field_name("value") else ""
    named = node.child_by_field_name(_NAME_FIELDS[node.type]) if node.type in _NAME_FIELDS else None
    while named and (inner := named.child_by_field_name("declarator")):
        named = inner
    return "".join(re.findall(r"[\w$]+(?:-[\w$]+)*", written(named).partition("(")[0])[-1:])


def _enclosing(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def _operator(node: Node) -> str:
    return written(node.child_by_field_name("operator"))


def _callee(call: Node) -> str:
    """The last word of what a call or a macro names."""
    callee = call.child_by_field_name("function") or call.child_by_field_name("macro")
    return "".join(re.findall(r"\w+", written(callee)[-80:])[-1:])


def _is_conversion(call: Node) -> bool:
    return call.type == "call_expression" and written(call.child_by_field_name("function")) in _CONVERSIONS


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
    index = next((index for index, node in enumerate(enclosing) if name_of(node)), None)
    if index is None or (variable := enclosing[index]).type not in _VARIABLES:
        return False
    scope = enclosing[index + 1 :][: 1 if variable.type == "let_declaration" else 2][-1]
    later = (scope.text or b"")[variable.end_byte - scope.start_byte :].decode()
    name = re.escape(name_of(variable))
    changes = r"\+=|\.\s*(?:push_str|append|insert\w*)\s*\("
    uses = re.finditer(rf"(?<![\w.]){name}\s*(?:{changes}|=\s*{name}\b)", later)
    start = variable.end_byte
    return any(_is_code(scope, start + len(later[: use.start()].encode())) for use in uses)


def _is_code(scope: Node, offset: int) -> bool:
    node = scope.descendant_for_byte_range(offset, offset + 1)
    return bool(node and node.type == "identifier")
