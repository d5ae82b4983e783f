"""Picks the shader in a program's source by its name."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gpureport.errors import ShaderError, did_you_mean
from gpureport.places import Place
from gpureport.wgsl.embedded.escapes import Literal, value_of
from gpureport.wgsl.embedded.literals import Text, name_of, nodes_in, parse, texts_in, written
from gpureport.wgsl.source import Source, error_at

_MAY_BE_WGSL = re.compile(r"@\w|\bfn\s+\w+\s*\(|\bstruct\s+\w+\s*\{|#import\b|\bimport\s+\w+::")
_ENTRY_POINT = re.compile(r"@(compute|vertex|fragment)\b(?=[^;{}]{0,300}?(?:@workgroup_size|fn\s+[\w${]))")
_SAYS_LITTLE = ("code", "source", "src", "wgsl", "shader")
_USE_CAPTURE = "to check what it runs, use `gpureport capture -o DIR -- COMMAND`"


class HostFile:
    def __init__(self, file: Source, language: str) -> None:
        self._file = file
        self._language = language
        self._root = parse(file.text, language)
        self._texts = list(texts_in(self._root, _MAY_BE_WGSL))
        self._shaders = [text for text in self._texts if _stages(text)]

    def shader_names(self) -> list[str]:
        return [self._name(text) for text in self._shaders]

    def shader(self, name: str) -> Source:
        """With no name, the only one."""
        found = self._named(name) if name else [it for it in self._shaders if "compute" in _stages(it)] or self._shaders
        if not found:
            raise self._absent(name)
        if len(found) > 1:
            what = f"strings go by the name '{name}'" if name else "shaders are in this file"
            paths = ", ".join(f"{self._place.file}:{self._name(text)}" for text in found)
            raise ShaderError(f"{len(found)} {what}; name one of {paths}", self._place)
        (text,) = found
        if not text.pieces:
            cause = f"the program assembles this shader, so its text cannot be read from the file; {_USE_CAPTURE}"
            raise error_at(self._file.place(self._offset(text.node.start_point)), cause)
        return value_of(self._file, map(self._literal, text.pieces), self._language)

    @property
    def _place(self) -> Place:
        return self._file.origins[0].location

    def _named(self, name: str) -> list[Text]:
        """By its line, or line and column, by its own name, or else by the name of something that holds it."""
        if name.isdecimal():
            return [it for it in self._texts if it.node.start_point.row < int(name) <= it.node.end_point.row + 1]
        if name[0].isdecimal():
            return [text for text in self._texts if self._position(text) == name]
        parts = tuple(re.split(r"\.|::", name))
        own = [text for text in self._texts if text.names[-len(parts) :] == parts]
        return (
            [text for text in own if text in self._shaders]
            or own
            or [text for text in self._shaders if _in_order(parts, text.names)]
        )

    def _name(self, text: Text) -> str:
        return next((name for name in _possible_names(text) if self._named(name) == [text]), self._position(text))

    def _position(self, text: Text) -> str:
        place = self._file.place(self._offset(text.node.start_point))
        return f"{place.line}:{place.column}"

    def _absent(self, name: str) -> ShaderError:
        last = re.split(r"\.|::", name)[-1]
        if declared := name and next((node for node in nodes_in(self._root) if name_of(node) == last), None):
            cause = f"'{last}' is no plain string of WGSL; if the program assembles it, then {_USE_CAPTURE}"
            return error_at(self._file.place(self._offset(declared.start_point)), cause)
        if self._shaders:
            where = f"at line {name}" if name.isdecimal() else f"named '{name}'"
            return ShaderError(f"there is no shader {where}{did_you_mean(name, self.shader_names())}", self._place)
        cause = f"no string in this file is a shader; if the program assembles one, then {_USE_CAPTURE}"
        return ShaderError(cause, self._place)

    def _literal(self, node: Node) -> Literal:
        tag = node.parent and node.parent.child_by_field_name("function")
        return Literal(self._offset(node.start_point), self._offset(node.end_point), written(tag) == "String.raw")

    def _offset(self, point: tuple[int, int]) -> int:
        row, column = point  # in bytes
        return self._file.line_starts[row] + len(self._file.origins[row].text.encode()[:column].decode())


def _stages(text: Text) -> list[str]:
    return _ENTRY_POINT.findall(written(text.node))


def _possible_names(text: Text) -> Iterator[str]:
    yield from (name for name in text.names[-2:][::-1] if name not in _SAYS_LITTLE)
    yield from (".".join(text.names[-count:]) for count in range(1, len(text.names) + 1))
    yield str(text.node.start_point.row + 1)


def _in_order(parts: tuple[str, ...], names: tuple[str, ...]) -> bool:
    remaining = iter(names)
    return all(part in remaining for part in parts)
