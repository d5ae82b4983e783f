"""A config, from YAML or from Python, as a tree of located nodes, with hints for the usual slips in YAML.

Scalars stay text, so that their place in the config decides what they mean.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from msgspec import Struct

from gpureport.errors import ConfigError, display_path
from gpureport.places import Place

MAX_NESTING = 50
_MAX_FILE_BYTES = 4 << 20
_MAX_NODES = 1_000_000  # with every alias counted in full

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Scalar(Struct, frozen=True):
    text: str
    location: Place
    quoted: bool = False

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.text in ("", "~", "null", "Null", "NULL")


class Items(Struct, frozen=True):
    items: list["Node"]
    location: Place


class Entries(Struct, frozen=True):
    values: dict[str, "Node"]
    keys: dict[str, Place]
    location: Place


Node = Scalar | Items | Entries


def is_balanced(text: str) -> bool:
    return text.count("(") + text.count("[") == text.count(")") + text.count("]")


def canonical(node: Node) -> Any:
    """The content alone, without layout, comments or quoting."""
    if isinstance(node, Entries):
        return {key: canonical(value) for key, value in node.values.items()}
    return [canonical(item) for item in node.items] if isinstance(node, Items) else node.text


def from_python(value: Any, location: Place) -> Node:
    """What a hook returned, as if it had been written in the config."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        values = {str(key): from_python(item, location) for key, item in value.items()}
        return Entries(values, dict.fromkeys(values, location), location)
    if isinstance(value, list | tuple):
        return Items([from_python(item, location) for item in value], location)
    return Scalar("" if value is None else str(value), location)


def from_mapping(value: Any, keys: tuple[object, ...] = ()) -> Node:
    """A config that was given in Python. With no lines to name, a place is the way to the value."""
    location = Place(("config" + "".join(f"[{key!r}]" for key in keys))[:200], line=0)
    if len(keys) > MAX_NESTING:
        raise ConfigError(f"the config is nested deeper than the limit of {MAX_NESTING}", location)
    if isinstance(value, np.ndarray | np.generic | range):
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping):
        values = {str(key): from_mapping(item, (*keys, key)) for key, item in value.items()}
        return Entries(values, {key: node.location for key, node in values.items()}, location)
    if isinstance(value, list | tuple):
        return Items([from_mapping(item, (*keys, index)) for index, item in enumerate(value)], location)
    if not (value is None or isinstance(value, str | int | float | os.PathLike)):
        hint = '; a hook is written as {"python": "file.py:function"}' if callable(value) else ""
        raise ConfigError(
            f"a config holds text, numbers, lists and mappings, and no {type(value).__name__}{hint}", location
        )
    is_text = isinstance(value, os.PathLike) or (isinstance(value, str) and "defines" in keys[2:-1])
    return Scalar("" if value is None else str(value), location, quoted=is_text)


def read_yaml(path: Path) -> Node:
    if (root := parse_yaml(read_limited(path, "the config"), display_path(path))) is None:
        raise ConfigError("the config is empty; it needs a `checks` mapping", Place(display_path(path)))
    return root


def read_limited(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {what}: {error.strerror}", Place(display_path(path))) from None
    if len(content) > _MAX_FILE_BYTES:
        raise ConfigError(f"{what} is over the limit of {_MAX_FILE_BYTES >> 20} MiB", Place(display_path(path)))
    return content


def parse_yaml(content: bytes, file: str) -> Node | None:
    """None if it is empty."""
    try:
        return _Composer(yaml.parse(content, Loader=_LOADER), file).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, content, file) from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise ConfigError(f"the file is not UTF-8 text ({error.reason}); save it as UTF-8", Place(file, line)) from None


def _syntax_error(error: yaml.MarkedYAMLError, content: bytes, file: str) -> ConfigError:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    text = b"".join(content.splitlines()[line : line + 1])
    hint = ""
    if b"\t" in text:
        hint = "; this line has a tab, and YAML takes only spaces"
    elif "\xa0".encode() in b"".join(content.splitlines()[max(line - 1, 0) : line + 1]):
        hint = "; there is a non-breaking space on this line or the one above, and YAML takes only plain spaces"
    elif text.startswith(b"```"):
        hint = "; take out the Markdown code fence"
    elif "flow" in (error.context or "") and re.search(rb"[\w)]\[|\(\[", text):
        hint = "; inside [] or {}, put quotes around an expression that has square brackets"
    elif re.search(rb"(?:^|[\s{,\[])[*@%`]", text[max(column - 2, 0) : column + 1]):
        hint = "; put quotes around text that starts with *, @ or %"
    cause = " ".join(part for part in (error.problem, error.context) if part)
    return ConfigError(f"not valid YAML: {cause}{hint}", Place(file, line + 1, column + 1))


class _Composer:
    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # with the node's weight and height
        self._count = 0
        self._deepest = 0

    def document(self) -> Node | None:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        roots = [self._node(next(self._events), 0) for _ in starts]
        roots = [root for root in roots if not (isinstance(root, Scalar) and root.is_null)]
        if len(roots) > 1:
            raise ConfigError("a second YAML document starts here, and a config is only one", roots[1].location)
        return roots[0] if roots else None

    def _node(self, event: Any, depth: int) -> Node:
        location = Place(self._file, event.start_mark.line + 1, event.start_mark.column + 1)
        count, deepest = self._count, self._deepest
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ConfigError(f"there is no finished anchor '&{event.anchor}' above this alias", location)
            node, weight, height = self._anchors[event.anchor]
            self._spend(weight, depth + height, location)
            return node
        self._deepest = 0
        self._spend(1, depth, location)
        if isinstance(event, yaml.ScalarEvent):
            node = Scalar(event.value, location, quoted=bool(event.style))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(list(self._children(depth)), location)
        else:
            node = _entries(list(self._children(depth)), location)
        if event.anchor:
            self._anchors[event.anchor] = node, self._count - count, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return node

    def _spend(self, nodes: int, depth: int, location: Place) -> None:
        self._count += nodes
        self._deepest = max(self._deepest, depth)
        if depth > MAX_NESTING:
            raise ConfigError(f"the config is nested deeper than the limit of {MAX_NESTING}", location)
        if self._count > _MAX_NODES:
            raise ConfigError(
                f"with its aliases expanded, the config is over the limit of {_MAX_NODES:,} values", location
            )

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)


def _entries(children: list[Node], location: Place) -> Entries:
    own = Entries({}, {}, location)
    bases: list[Node] = []
    for key, value, following in zip(children[::2], children[1::2], [*children[2::2], None], strict=False):
        if not isinstance(key, Scalar):
            raise ConfigError("a key must be plain text", key.location)
        if isinstance(value, Scalar):
            _refuse_misread(key, value, following)
        if key.text == "<<":
            bases += value.items if isinstance(value, Items) else [value]
        elif key.text in own.values:
            raise ConfigError(f"duplicate key '{key.text}': it is also on line {own.keys[key.text].line}", key.location)
        else:
            own.values[key.text], own.keys[key.text] = value, key.location
    for base in bases:
        if not isinstance(base, Entries):
            raise ConfigError("`<<` merges mappings only", base.location)
        own = Entries(base.values | own.values, base.keys | own.keys, location)
    return own


def _refuse_misread(key: Scalar, value: Scalar, following: Node | None) -> None:
    if isinstance(following, Scalar) and not value.quoted and not is_balanced(value.text):
        is_split = ")" in following.text or following.location.line == value.location.line
        if is_split:
            cause = f"YAML ends `{value.text}` at the comma inside this {{}} mapping; put quotes around the expression"
            raise ConfigError(cause, value.location)
    if value.is_null and not key.quoted and re.fullmatch(r"\w+:\S+", key.text):
        raise ConfigError(f"YAML needs a space after the colon in `{key.text}`", key.location)
