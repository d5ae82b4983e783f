"""A config as a tree of located nodes. Scalars stay text, so that their place in the config decides what they mean."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.errors import ConfigError
from gpureport.places import Place

MAX_NESTING = 50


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

    def over(self, base: "Entries") -> "Entries":
        return Entries(base.values | self.values, base.keys | self.keys, self.location)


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
        hint = '; a hook is written as {"python": "file.py:function"}' * callable(value)
        raise ConfigError(
            f"a config holds text, numbers, lists and mappings, and no {type(value).__name__}{hint}", location
        )
    is_text = isinstance(value, os.PathLike) or (isinstance(value, str) and "defines" in keys[2:-1])
    return Scalar("" if value is None else str(value), location, quoted=is_text)
