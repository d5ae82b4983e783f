"""Reads what a kernel binds: `inputs`, `outputs` and `scratch`, with their layouts and tolerances, and `samplers`."""

import re
from pathlib import Path

from gpureport.config import reading
from gpureport.config.expressions.syntax import Expression
from gpureport.config.files import read_file
from gpureport.config.model import Layout, SamplerSpec, TensorSpec, Tolerance, Word
from gpureport.config.nodes import Entries, Node, Scalar
from gpureport.config.reading import EXPRESSION, TEXT, Form, Key, either, expression_key, nested, word_key
from gpureport.errors import ConfigError
from gpureport.numerics.views import ORDERINGS
from gpureport.places import Place

_TOLERANCE_WORDS = ("auto", "exact", "spec")
_FILTERS = ("mag_filter", "min_filter", "mipmap_filter")


def read_tensors(node: Node | None, key: str, form: Form, folder: Path) -> dict[str, TensorSpec]:
    specs: dict[str, TensorSpec] = {}
    if key != "inputs" and node is not None and not isinstance(node, Entries):
        names = {reading.text(item, f"each name in `{key}`"): item.location for item in reading.items(node)}
        return {name: TensorSpec(name, location) for name, location in names.items()}
    for name, value in reading.mapping(node, f"`{key}`").items():
        assert isinstance(node, Entries)
        specs |= _read_tensor(name, node.keys[name], value, form, folder)
    return specs


def _read_tensor(name: str, where: Place, node: Node, form: Form, folder: Path) -> dict[str, TensorSpec]:
    if not isinstance(node, Entries):
        return {name: TensorSpec(name, where, None if reading.is_null(node) else reading.expression(node, f"'{name}'"))}
    fields = reading.mapping(node, f"'{name}'", form.keys)
    if len(sources := [key for key in ("fill", "value", "python", "file") if key in fields]) > 1:
        raise ConfigError(f"'{name}' has both `{sources[0]}` and `{sources[1]}`; keep one", node.keys[sources[1]])
    source = fields.get("fill") or fields.get("value")
    value = (
        reading.hook(node, folder, form.keys)
        or reading.hook(source, folder)
        or read_file(node, folder, form.keys)
        or read_file(source, folder)
        or (reading.expression(source, f"`{sources[0]}`") if source else None)
    )
    specs = {name: TensorSpec(name, where, value=value, **form.values(fields))}
    for field, inner in reading.mapping(fields.get("fields"), "`fields`").items():
        specs |= _read_tensor(f"{name}.{field}", inner.location, inner, form, folder)
    return specs


def _layout_of_tensor(node: Node, what: str) -> Word | Expression | Layout:
    if isinstance(node, Entries):
        return read_layout(node)
    text = reading.text(node, what)
    return Word(text, node.location) if re.fullmatch(r"[\w-]*", text) else reading.expression(node, what)


def read_layout(node: Entries) -> Layout:
    fields = reading.mapping(node, "a layout", LAYOUT.keys)
    if "strides" in fields and (other := fields.keys() & {"order", "pad"}):
        raise ConfigError(f"a layout has `strides` or `{min(other)}`, not both", node.location)
    return Layout(node.location, **LAYOUT.values(fields))


def _order(node: Node, what: str) -> Word | Expression:
    if isinstance(node, Scalar) and (node.text.lower() in ORDERINGS or node.text.isidentifier()):
        return Word(node.text, node.location)
    return reading.expression(node, what)


def read_tolerance(node: Node, what: str) -> Tolerance:
    if isinstance(node, Scalar):
        if reading.literal_number(node) is not None:
            raise ConfigError(f"say which kind of tolerance this is: {{abs: {node.text}}}, rel or ulp", node.location)
        mode = reading.choice(node, "tolerance", _TOLERANCE_WORDS)
        return Tolerance("figures" if mode == "exact" else "spec" if mode == "spec" else "auto")
    fields = reading.mapping(node, what, _FIGURES.keys)
    if not fields:
        raise ConfigError("`tolerance` is empty; write auto, exact, or some of abs, rel and ulp", node.location)
    return Tolerance("figures", {key: reading.expression(value, f"`{key}`") for key, value in fields.items()})


def read_samplers(node: Node, what: str) -> dict[str, SamplerSpec]:
    keys = node.keys if isinstance(node, Entries) else {}
    samplers = {}
    for name, value in reading.mapping(node, what).items():
        fields = reading.mapping(value, f"sampler '{name}'", SAMPLER.keys)
        words = {key: reading.word(fields.get(key, fields.get("filter")), "a filter") for key in _FILTERS}
        modes = reading.items(fields.get("address"))
        address = tuple(Word(reading.text(mode, "`address`"), mode.location) for mode in modes)
        if len(address) > 3:
            raise ConfigError("`address` is one mode, or one for each of u, v and w", fields["address"].location)
        filters = {key: word for key, word in words.items() if word}
        samplers[name] = SamplerSpec(keys[name], filters, address, **SAMPLER.values(fields))
    return samplers


def tensors_of(form: Form | reading.Schema) -> reading.Schema:
    """Each by its shape, its keys, or its name alone."""
    return reading.mapping_of(either(EXPRESSION, form, {"type": "null"}))


_FIGURES = Form("figures", {"minProperties": 1}).with_keys(
    abs=Key(EXPRESSION, "An absolute error."),
    rel=Key(EXPRESSION, "A share of the wanted value."),
    ulp=Key(EXPRESSION, "Units in the last place."),
)
TOLERANCE = Form("tolerance", either({"enum": _TOLERANCE_WORDS}, _FIGURES))
LAYOUT = Form("layout").with_keys(
    order=Key(EXPRESSION, "row-major, column-major, or the axes from slowest to fastest.", _order),
    pad=expression_key("Extra elements on the fastest axis, or on each axis."),
    offset=expression_key("Elements before the first."),
    strides=expression_key("Each axis's stride, in elements."),
    ggml=Key({"type": "boolean"}, "Number the axes from the last, as ggml does.", reading.flag),
)
_ARRAY_KEYS = {
    "shape": expression_key("The logical shape, as a list of sizes."),
    "dtype": word_key("The element type, where it is packed into another: i8, u8, i16, u16, f16, bf16 and so on."),
}
_TEXTURE_KEYS = {
    "format": word_key("Of a texture, where the shader does not say: rgba8unorm and so on."),
    "mips": expression_key("How many mip levels a texture has, which are then its fields mip0, mip1 and so on."),
}
_LAYOUT_KEY = Key(
    either(TEXT | {"examples": ["row-major", "column-major", "padded"]}, LAYOUT),
    "Where the elements lie in the buffer. A shape variable, or an expression that gives a name, may stand for it.",
    _layout_of_tensor,
)
INPUT = Form("input").with_keys(
    **_ARRAY_KEYS,
    range=expression_key("[least, greatest]: the kernel's contract. No value leaves it."),
    fill=Key(EXPRESSION, "One value for every element."),
    value=Key(either(EXPRESSION, reading.HOOK), "An expression of the other inputs."),
    layout=_LAYOUT_KEY,
    python=Key(TEXT, "file.py:function that makes this input."),
    file=Key(
        TEXT,
        "A .npy file with its values or the buffer's bytes, an array of a .npz file as data.npz:name, or a .png"
        " file. {name} stands for a shape variable.",
    ),
    fields=Key(tensors_of(nested("input")), "The keys of single fields of a struct."),
    **_TEXTURE_KEYS,
)
OUTPUT = Form("output").with_keys(
    **_ARRAY_KEYS,
    layout=_LAYOUT_KEY,
    tolerance=Key(TOLERANCE, "For this output alone.", read_tolerance),
    fields=Key(tensors_of(nested("output")), "The keys of single fields of a struct."),
    **_TEXTURE_KEYS,
)
SCRATCH = Form("scratch").with_keys(**_ARRAY_KEYS, **_TEXTURE_KEYS)
SAMPLER = Form("sampler", {"type": ["object", "null"]}).with_keys(
    filter=Key(TEXT, "nearest (the default) or linear, for all three filters."),
    mag_filter=Key(TEXT, "In place of `filter`, at a level of 0."),
    min_filter=Key(TEXT, "In place of `filter`, at a level above 0."),
    mipmap_filter=Key(TEXT, "In place of `filter`, between mip levels."),
    address=Key(reading.WORDS, "clamp-to-edge (the default), repeat or mirror-repeat; or a list for u, v and w."),
    compare=word_key("For a sampler_comparison: less, greater-equal and so on."),
    lod=expression_key("[least, greatest] for the level. Default: [0, 32]."),
)
