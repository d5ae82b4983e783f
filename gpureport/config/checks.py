"""Reads one check."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import get_args

from gpureport.config import reading
from gpureport.config.expressions.syntax import FINITENESS_TESTS, Expression
from gpureport.config.files import read_file
from gpureport.config.model import (
    BROWSER_FEATURES,
    FEATURES,
    PROBES,
    SUBGROUP_SIZES,
    Bench,
    Check,
    DataFile,
    Hook,
    Known,
    LeftOut,
    Level,
    Pass,
    Step,
    TensorSpec,
    Tolerance,
)
from gpureport.config.nodes import Entries, Items, Node, Scalar
from gpureport.config.passes import read_defines, read_dispatch, read_overrides, read_params, read_passes, read_shader
from gpureport.config.shapes import ShapeReader
from gpureport.config.tensors import INPUT_KEYS, OUTPUT_KEYS, SCRATCH_KEYS, read_tensors, read_tolerance
from gpureport.config.textures import read_samplers
from gpureport.errors import ConfigError
from gpureport.numerics.values import FAMILIES
from gpureport.places import Place
from gpureport.results.kinds import RED_KINDS

CHECK_KEYS = (
    *("wgsl", "entry", "use", "shapes", "defaults", "where", "inputs", "params", "scratch", "expect", "outputs"),
    *("verify", "dispatch", "passes", "overrides", "defines", "include", "requires", "tolerance", "precision"),
    *("same_as", "values", "probes", "subgroup_sizes", "limits", "known", "advisory", "called_from", "bench"),
    "samplers",
)
KNOWN_KEYS = ("adapter", "where", "kind", "reason")
LEFT_OUT_KEYS = ("kernel", "level", "message", "called_from")
BENCH_KEYS = ("shapes", "flops", "bytes")
LIMITS = ("webgpu", "adapter")
_FEATURE_SPELLINGS = {
    **{"shader-f16": "f16", "subgroup": "subgroups", "timestamp-query": "timestamps"},
    **{"immediate_address_space": "immediates", "texture_formats_tier1": "texture-formats-tier1"},
}


def read_check(
    name: str, where: Place, node: Entries, folder: Path, default_tolerance: Tolerance, builtin: bool
) -> Check:
    fields = reading.mapping(node, f"check '{name}'", CHECK_KEYS)
    shapes = ShapeReader()
    defaulted = reading.mapping(fields.get("defaults"), "`defaults`")
    sweeps = shapes.sweeps(fields.get("shapes"), defaulted)
    wgsl, entry = read_shader(fields.get("wgsl"), folder), reading.word(fields.get("entry"), "`entry`")
    if ("dispatch" in fields) == ("passes" in fields):
        raise ConfigError(f"check '{name}' needs `dispatch` or `passes`, and only one of them", where)
    if "dispatch" in fields:
        if wgsl is None:
            raise ConfigError(f"check '{name}' needs `wgsl`", where)
        passes: tuple[Step, ...] | Hook = (Pass(where, wgsl, entry, read_dispatch(fields["dispatch"])),)
    else:
        passes = reading.hook(fields["passes"], folder) or read_passes(fields["passes"], folder, wgsl, entry)
    verify = reading.hook(fields.get("verify"), folder)
    if "verify" in fields and not verify:
        raise ConfigError("`verify` is written as {python: file.py:function}", fields["verify"].location)
    hook, same_as = reading.hook(fields.get("expect"), folder), reading.word(fields.get("same_as"), "`same_as`")
    listed = {} if hook else dict(_expectations(fields.get("expect"), "", folder))
    expect = hook or {name: each for name, each in listed.items() if not isinstance(each, DataFile)}
    golden = {name: each for name, each in listed.items() if isinstance(each, DataFile)}
    outputs = read_tensors(fields.get("outputs"), "outputs", OUTPUT_KEYS, folder)
    outputs = {name: TensorSpec(name, file.location) for name, file in golden.items()} | outputs
    if not (expect or outputs or same_as or verify):
        raise ConfigError(f"check '{name}' needs `outputs`, `expect` or `verify`, or it has nothing to judge", where)
    required = frozenset(_feature(item) for item in reading.items(fields.get("requires")))
    return Check(
        name=name,
        location=where,
        folder=folder,
        builtin=builtin,
        wgsl=wgsl,
        entry=entry,
        sweeps=sweeps,
        defaults=shapes.defaults(fields.get("defaults"), {variable for sweep in sweeps for variable in sweep}),
        bench=_bench(fields["bench"], shapes, defaulted) if "bench" in fields else None,
        layouts=shapes.layouts,
        where=reading.optional_expression(fields, "where"),
        inputs=read_tensors(fields.get("inputs"), "inputs", INPUT_KEYS, folder),
        params=read_params(fields.get("params")),
        scratch=read_tensors(fields.get("scratch"), "scratch", SCRATCH_KEYS, folder),
        expect=expect,
        golden=golden,
        samplers=read_samplers(fields.get("samplers")),
        same_as=same_as,
        outputs=outputs,
        verify=verify,
        passes=passes,
        overrides=read_overrides(fields.get("overrides")),
        defines=read_defines(fields.get("defines")),
        include=tuple(
            reading.folder_or_file(item, folder, "`include`") for item in reading.items(fields.get("include"))
        ),
        requires=required.intersection(FEATURES),
        browser_features=required.difference(FEATURES),
        tolerance=read_tolerance(fields.get("tolerance")),
        default_tolerance=default_tolerance,
        precision=reading.word(fields.get("precision"), "`precision`"),
        values=_families(fields.get("values"), expect),
        named_values=_named_families(fields.get("values")),
        probes=() if builtin and "probes" not in fields else _narrowed(fields.get("probes"), "probe", PROBES),
        subgroup_sizes=_subgroup_sizes(fields.get("subgroup_sizes")),
        limits=reading.choice(fields["limits"], "kind of limits", LIMITS) if "limits" in fields else LIMITS[0],
        known=tuple(_known(item) for item in reading.items(fields.get("known"))),
        advisory=reading.reason(fields.get("advisory"), "`advisory`"),
        called_from=tuple(map(_call, reading.items(fields.get("called_from")))),
    )


def selectors(node: Node | None) -> tuple[str, ...]:
    return tuple(reading.text(item, "an adapter selector") for item in reading.items(node))


def _expectations(node: Node | None, prefix: str, folder: Path) -> Iterator[tuple[str, Expression | Hook | DataFile]]:
    for name, value in reading.mapping(node, "`expect`").items():
        if source := reading.hook(value, folder) or (read_file(value, folder) if _names_file(value) else None):
            yield prefix + name, source
        elif isinstance(value, Entries):
            yield from _expectations(value, f"{prefix}{name}.", folder)
        else:
            yield prefix + name, reading.expression(value, f"'{name}'")


def _names_file(node: Node) -> bool:
    """A struct may have a field that is called `file`."""
    return isinstance(node, Entries) and list(node.values) == ["file"]


def _feature(node: Node) -> str:
    spelling = reading.text(node, "a feature").lower()
    return _FEATURE_SPELLINGS.get(spelling) or reading.choice(node, "feature", (*FEATURES, *BROWSER_FEATURES))


def _narrowed(node: Node | None, what: str, choices: Collection[str], may_be_empty: bool = True) -> tuple[str, ...]:
    if node is None:
        return tuple(choices)
    chosen = {reading.choice(item, what, (*choices, "all", "none")) for item in reading.items(node)}
    narrowed = tuple(name for name in choices if chosen & {name, "all"})
    if not narrowed and not may_be_empty:
        raise ConfigError(f"name at least one {what}", node.location)
    return narrowed


def _named_families(node: Node | None) -> frozenset[str]:
    return frozenset(reading.text(item, "a family of values").lower() for item in reading.items(node)) & {*FAMILIES}


def _families(node: Node | None, expect: dict[str, Expression | Hook] | Hook) -> tuple[str, ...]:
    """Most kernels are promised finite inputs, so `nonfinite` is among the defaults only if `expect` tests for them."""
    chosen = _narrowed(node, "family of values", FAMILIES, may_be_empty=False)
    sources = expect.values() if isinstance(expect, dict) else ()
    is_tested = any(isinstance(each, Expression) and each.calls(*FINITENESS_TESTS) for each in sources)
    return tuple(name for name in chosen if name != "nonfinite" or is_tested or name in _named_families(node))


def _subgroup_sizes(node: Node | None) -> tuple[int, ...]:
    return tuple(map(int, _narrowed(node, "subgroup size", tuple(map(str, SUBGROUP_SIZES)), may_be_empty=False)))


def _known(node: Node) -> Known:
    fields = reading.mapping(node, "an entry of `known`", KNOWN_KEYS)
    if "reason" not in fields:
        raise ConfigError("a known failure needs a `reason`", node.location)
    return Known(
        node.location,
        " ".join(reading.text(fields["reason"], "`reason`").split()),
        selectors(fields.get("adapter")),
        reading.optional_expression(fields, "where"),
        reading.choice(fields["kind"], "kind", RED_KINDS) if "kind" in fields else None,
    )


def read_left_out(node: Node, folder: Path, prefix: str) -> LeftOut:
    fields = reading.mapping(node, "an entry of `left_out`", LEFT_OUT_KEYS)
    if "message" not in fields:
        raise ConfigError("an entry of `left_out` needs a `message`", node.location)
    return LeftOut(
        prefix + reading.text(fields["kernel"], "`kernel`") if "kernel" in fields else "",
        reading.choice(fields["level"], "level", get_args(Level)) if "level" in fields else "error",
        " ".join(reading.text(fields["message"], "`message`").split()),
        folder,
        tuple(map(_call, reading.items(fields.get("called_from")))),
    )


def _call(node: Node) -> Place:
    text = reading.text(node, "each item of `called_from`")
    if not (parts := re.fullmatch(r"([^\0]+?):([0-9]{1,9})(?::([0-9]{1,9}))?", text)):
        raise ConfigError("a call is written as FILE:LINE or FILE:LINE:COLUMN", node.location)
    return Place(parts[1], int(parts[2]), int(parts[3] or 1))


def _bench(node: Node, shapes: ShapeReader, defaulted: Collection[str]) -> Bench:
    fields = reading.mapping(node, "`bench`", BENCH_KEYS)
    sweeps = shapes.sweeps(fields["shapes"], defaulted) if "shapes" in fields else ()
    return Bench(sweeps, reading.optional_expression(fields, "flops"), reading.optional_expression(fields, "bytes"))


def anchor_paths(node: Node, folder: Path, key: str = "") -> Node:
    """A built-in's keys with their paths made absolute, so that a user's keys can be laid over them."""
    if isinstance(node, Entries):
        values = {name: anchor_paths(value, folder, name) for name, value in node.values.items()}
        return Entries(values, node.keys, node.location)
    if isinstance(node, Items):
        return Items([anchor_paths(item, folder, key) for item in node.items], node.location)
    return Scalar(str(folder / node.text), node.location, True) if key in ("wgsl", "include", "python") else node
