"""Reads `inputs`, `outputs` and `scratch`, with their layouts and tolerances."""

import re
from collections.abc import Collection
from pathlib import Path

from gpureport.config import reading
from gpureport.config.expressions.syntax import Expression
from gpureport.config.files import read_file
from gpureport.config.model import Layout, TensorSpec, Tolerance, Word
from gpureport.config.nodes import Entries, Node, Scalar
from gpureport.errors import ConfigError
from gpureport.numerics.views import ORDERINGS
from gpureport.places import Place

INPUT_KEYS = ("shape", "dtype", "range", "fill", "value", "layout", "python", "file", "fields", "format", "mips")
OUTPUT_KEYS = ("shape", "dtype", "layout", "tolerance", "fields", "format", "mips")
SCRATCH_KEYS = ("shape", "dtype", "format", "mips")
LAYOUT_KEYS = ("order", "pad", "offset", "strides", "ggml")
FIGURE_KEYS = ("abs", "rel", "ulp")
TOLERANCE_WORDS = ("auto", "exact", "spec")


def read_tensors(node: Node | None, key: str, keys: Collection[str], folder: Path) -> dict[str, TensorSpec]:
    specs: dict[str, TensorSpec] = {}
    if key != "inputs" and node is not None and not isinstance(node, Entries):
        names = {reading.text(item, f"each name in `{key}`"): item.location for item in reading.items(node)}
        return {name: TensorSpec(name, location) for name, location in names.items()}
    for name, value in reading.mapping(node, f"`{key}`").items():
        assert isinstance(node, Entries)
        specs |= _read_tensor(name, node.keys[name], value, keys, folder)
    return specs


def _read_tensor(name: str, where: Place, node: Node, keys: Collection[str], folder: Path) -> dict[str, TensorSpec]:
    if not isinstance(node, Entries):
        return {name: TensorSpec(name, where, None if reading.is_null(node) else reading.expression(node, f"'{name}'"))}
    fields = reading.mapping(node, f"'{name}'", keys)
    if len(sources := [key for key in ("fill", "value", "python", "file") if key in fields]) > 1:
        raise ConfigError(f"'{name}' has both `{sources[0]}` and `{sources[1]}`; keep one", node.keys[sources[1]])
    source = fields.get("fill") or fields.get("value")
    layout = fields.get("layout")
    spec = TensorSpec(
        name,
        where,
        shape=reading.optional_expression(fields, "shape"),
        dtype=reading.word(fields.get("dtype"), "`dtype`"),
        layout=_layout_of_tensor(layout) if layout else None,
        range=reading.optional_expression(fields, "range"),
        value=reading.hook(node, folder, keys)
        or reading.hook(source, folder)
        or read_file(node, folder, keys)
        or read_file(source, folder)
        or (reading.expression(source, f"`{sources[0]}`") if source else None),
        tolerance=read_tolerance(fields.get("tolerance")),
        format=reading.word(fields.get("format"), "`format`"),
        mips=reading.optional_expression(fields, "mips"),
    )
    specs = {name: spec}
    for field, value in reading.mapping(fields.get("fields"), "`fields`").items():
        specs |= _read_tensor(f"{name}.{field}", value.location, value, keys, folder)
    return specs


def _layout_of_tensor(node: Node) -> Word | Expression | Layout | None:
    if isinstance(node, Entries):
        return read_layout(node)
    is_name = re.fullmatch(r"[\w-]*", reading.text(node, "`layout`"))
    return reading.word(node, "`layout`") if is_name else reading.expression(node, "`layout`")


def read_layout(node: Entries) -> Layout:
    fields = reading.mapping(node, "a layout", LAYOUT_KEYS)
    if "strides" in fields and (other := fields.keys() & {"order", "pad"}):
        raise ConfigError(f"a layout has `strides` or `{min(other)}`, not both", node.location)
    order = fields.get("order")
    is_named = isinstance(order, Scalar) and (order.text.lower() in ORDERINGS or order.text.isidentifier())
    return Layout(
        node.location,
        Word(order.text, order.location)
        if is_named and isinstance(order, Scalar)
        else reading.optional_expression(fields, "order"),
        reading.optional_expression(fields, "pad"),
        reading.optional_expression(fields, "offset"),
        reading.optional_expression(fields, "strides"),
        reading.flag(fields.get("ggml"), "value of `ggml`"),
    )


def read_tolerance(node: Node | None) -> Tolerance | None:
    if node is None:
        return None
    if isinstance(node, Scalar):
        if reading.literal_number(node) is not None:
            raise ConfigError(f"say which kind of tolerance this is: {{abs: {node.text}}}, rel or ulp", node.location)
        mode = reading.choice(node, "tolerance", TOLERANCE_WORDS)
        return Tolerance("figures" if mode == "exact" else "spec" if mode == "spec" else "auto")
    fields = reading.mapping(node, "`tolerance`", FIGURE_KEYS)
    if not fields:
        raise ConfigError("`tolerance` is empty; write auto, exact, or some of abs, rel and ulp", node.location)
    return Tolerance("figures", {key: reading.expression(value, f"`{key}`") for key, value in fields.items()})
