"""Declares a key, and reads a node as the kind of value that its key calls for.

Each reader declares the keys of its mappings as a `Form`. That settles which keys it takes, reads those that stand
alone, and is the source of schema.json, which docs/tools/config_schema.py writes.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from msgspec import Struct

from gpureport.config.expressions.syntax import Expression, parse_expression
from gpureport.config.model import Hook, Word
from gpureport.config.nodes import Entries, Items, Node, Scalar, is_balanced
from gpureport.errors import ConfigError, did_you_mean, display_path, near_miss
from gpureport.places import Place

UNFINISHED = "TODO"
_TRUE_WORDS = ("true", "yes", "on")
_FALSE_WORDS = ("false", "no", "off")
_NO_REASON = (*_FALSE_WORDS, "n", "f", "none", "null", "nil", "never", "disable", "disabled")
_YAML_INFINITY = re.compile(r"(?<![\w)\]])\.(?:inf|Inf|INF)\b")


Schema = dict[str, Any]  # JSON Schema, in which a Form may stand for any part


class Key(Struct, frozen=True):
    form: "Form | Schema"
    description: str  # one line, which an editor shows
    # Takes the value, and the key's name for messages. Keys that depend on others are left to their reader.
    read: Callable[[Node, str], Any] | None = None


class Form(Struct, frozen=True):
    """A named way to write a value. With `keys`, it is a mapping of those and no others."""

    name: str
    schema: Schema = {}
    keys: dict[str, Key] = {}

    def with_keys(self, **keys: Key) -> "Form":
        return Form(self.name, self.schema, keys)

    def values(self, fields: dict[str, Node]) -> dict[str, Any]:
        """Of the given keys that have a `read`. Each is also a field of the model, which has its default."""
        given = ((name, key) for name, key in self.keys.items() if name in fields)
        return {name: key.read(fields[name], f"`{name}`") for name, key in given if key.read}


def either(*forms: Form | Schema) -> Schema:
    return {"anyOf": forms}


def list_of(form: Form | Schema) -> Schema:
    return {"type": "array", "items": form}


def mapping_of(form: Form | Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": form}


def nested(name: str) -> Schema:
    """For a form that holds itself."""
    return {"$ref": f"#/definitions/{name}"}


def nested_mapping(name: str) -> Schema:
    return mapping_of(nested(name)) | {"type": "object"}


def expression_key(description: str) -> Key:
    return Key(EXPRESSION, description, expression)


def word_key(description: str) -> Key:
    return Key(TEXT, description, word)


def choice_key(what: str, choices: Collection[str], description: str) -> Key:
    return Key({"enum": choices}, description, lambda node, _: choice(node, what, choices))


TEXT = {"type": "string"}
SCALAR = {"type": ["string", "number", "boolean"]}
WORDS = Form("words", either(TEXT, list_of(TEXT)))
EXPRESSION = Form("expression", either(SCALAR, list_of(nested("expression"))))
HOOK = Form("hook", {"required": ["python"]}).with_keys(
    python=Key(TEXT | {"pattern": ".+:.+"}, "file.py:function. Hooks are trusted code.")
)


def is_null(node: Node | None) -> bool:
    return node is None or (isinstance(node, Scalar) and node.is_null)


def refuse_unfinished(node: Node, key: str = "") -> None:
    if isinstance(node, Entries):
        for name, value in node.values.items():
            refuse_unfinished(value, name)
    elif isinstance(node, Items):
        for item in node.items:
            refuse_unfinished(item, key)
    elif key != "reason" and not node.quoted and re.search(rf"\b{UNFINISHED}\b(?![./])", node.text):
        raise ConfigError(f"this draft is unfinished: replace {UNFINISHED} in `{key}`", node.location)


def mapping(node: Node | None, what: str, keys: Collection[str] | None = None) -> dict[str, Node]:
    if node is None or is_null(node):
        return {}
    if not isinstance(node, Entries):
        raise ConfigError(f"{what} must be a mapping", node.location)
    if keys is None:
        return node.values
    for key in node.values:
        if key not in keys:
            hint = did_you_mean(key, keys)
            if not near_miss(key, keys) and (is_null(node.values[key]) or not is_balanced(key)):
                hint = "; inside {}, a comma ends a value, so put quotes or [] around a list"
            raise ConfigError(f"unknown key '{key}' in {what}{hint}", node.keys[key])
    return {key: value for key, value in node.values.items() if not is_null(value)}


def text(node: Node, what: str) -> str:
    if not isinstance(node, Scalar) or is_null(node):
        raise ConfigError(f"{what} must be a single value", node.location)
    return node.text.strip()


def prose(node: Node, what: str) -> str:
    return " ".join(text(node, what).split())


def word(node: Node | None, what: str) -> Word | None:
    return None if node is None else Word(text(node, what), node.location)


def choice(node: Node, what: str, choices: Collection[str]) -> str:
    chosen = text(node, what).lower()
    if chosen not in choices:
        raise ConfigError(f"unknown {what} '{text(node, what)}'{did_you_mean(chosen, choices)}", node.location)
    return chosen


def items(node: Node | None) -> list[Node]:
    """A list, with or without its brackets. Expressions that YAML split at their commas are joined again."""
    if node is None or is_null(node):
        return []
    if isinstance(node, Entries) or (isinstance(node, Scalar) and node.quoted):
        return [node]
    pieces = node.items if isinstance(node, Items) else [Scalar(t.strip(), node.location) for t in node.text.split(",")]
    joined: list[Node] = []
    for piece in pieces:
        last = joined[-1] if joined else None
        if isinstance(last, Scalar) and not last.quoted and not is_balanced(last.text):
            joined[-1] = Scalar(f"{last.text}, {_source(piece, inside_call=True)}", last.location)
        else:
            joined.append(piece)
    return joined


def _source(node: Node, inside_call: bool = False) -> str:
    if isinstance(node, Entries):
        raise ConfigError("expected an expression or a list; put quotes around one that holds ': '", node.location)
    if isinstance(node, Items):
        return f"[{', '.join(_source(item) for item in items(node))}]"
    return repr(node.text) if inside_call and node.quoted else node.text


def expression(node: Node, what: str) -> Expression:
    if is_null(node):
        raise ConfigError(f"{what} has no value; inside {{}}, put quotes or [] around commas", node.location)
    return parse_expression(_YAML_INFINITY.sub("inf", _source(node)), node.location)


def literal_number(node: Scalar) -> int | float | None:
    if re.fullmatch(r"0[0-9]+", node.text):
        cause = f"'{node.text}' starts with a zero; write whole numbers plainly, or with _ between thousands"
        raise ConfigError(cause, node.location)
    for parse in (lambda digits: int(digits, 0), float):
        try:
            value: int | float = parse(node.text[:400])
            return value if abs(value) < 2**128 else None
        except ValueError:
            continue
    return None


def number(node: Node, what: str, least: float, whole: bool = False) -> float:
    value = literal_number(node) if isinstance(node, Scalar) else None
    if value is None or value < least or (whole and value != int(value)):
        kind = "whole number" if whole else "number"
        raise ConfigError(f"{what} must be a {kind} of at least {least:g}", node.location)
    return int(value) if whole else value


def flag(node: Node, what: str) -> bool:
    return choice(node, f"value of {what}", _TRUE_WORDS + _FALSE_WORDS) in _TRUE_WORDS


def reason(node: Node, what: str) -> str:
    """Text that turns something on by being there. It is empty for a word that means no, in quotes or not."""
    said = text(node, what)
    return "" if said.lower() in _NO_REASON or re.fullmatch(r"[-+]?(0[xob])?[0.]+", said) else said


def existing(folder: Path, name: str, where: Place, is_folder: bool = False) -> Path:
    found = folder / name.replace("\\", "/")
    try:
        if found.is_dir() if is_folder else found.is_file():
            return found
        siblings = [entry.name for entry in found.parent.iterdir()] if found.parent.is_dir() else []
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot open '{name}': {error}", where) from None
    kind = "folder" if is_folder else "file"
    raise ConfigError(f"there is no {kind} '{display_path(found)}'{near_miss(found.name, siblings)}", where)


def hook(node: Node | None, folder: Path, other_keys: Collection[str] = ()) -> Hook | None:
    if not (isinstance(node, Entries) and "python" in node.values):
        return None
    mapping(node, "a Python hook", (*HOOK.keys, *other_keys))
    target = node.values["python"]
    file, _, function = text(target, "`python`").rpartition(":")
    if not file or not function.strip().isidentifier():
        raise ConfigError("a Python hook is written as file.py:function", target.location)
    return Hook(existing(folder, file, target.location), function.strip(), target.location)
