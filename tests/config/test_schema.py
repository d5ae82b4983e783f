import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from gpureport.config import checks, loader, model, passes, shapes, tensors, textures
from gpureport.numerics.values import FAMILIES
from gpureport.results.kinds import RED_KINDS

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(loader.SCHEMA.read_text(encoding="utf-8"))
DEFINITIONS = SCHEMA["definitions"] | {"top": SCHEMA}
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
KEYS = {
    "top": loader.TOP_KEYS,
    "adapters": loader.ADAPTER_KEYS,
    "check": checks.CHECK_KEYS,
    "known": checks.KNOWN_KEYS,
    "leftOut": checks.LEFT_OUT_KEYS,
    "bench": checks.BENCH_KEYS,
    "pass": passes.PASS_KEYS,
    "transfer": passes.TRANSFER_KEYS,
    "window": passes.WINDOW_KEYS,
    "indirect": passes.INDIRECT_KEYS,
    "texturePart": textures.PART_KEYS,
    "sampler": textures.SAMPLER_KEYS,
    "auto": shapes.AUTO_KEYS,
    "input": tensors.INPUT_KEYS,
    "output": tensors.OUTPUT_KEYS,
    "scratch": tensors.SCRATCH_KEYS,
    "layout": tensors.LAYOUT_KEYS,
    "figures": tensors.FIGURE_KEYS,
}
CONFIGS = [*ROOT.glob("tests/corpus/*/gpureport.yml"), *ROOT.glob("examples/*/gpureport.yml")]


def test_schema_is_valid():
    jsonschema.Draft7Validator.check_schema(SCHEMA)


def test_every_key_table_is_compared():
    modules = (checks, loader, passes, shapes, tensors, textures)
    tables = {table for module in modules for name, table in vars(module).items() if name.endswith("_KEYS")}
    assert tables == set(KEYS.values())


@pytest.mark.parametrize("name", KEYS)
def test_keys_are_the_loaders_and_are_described(name):
    properties = DEFINITIONS[name]["properties"]
    assert set(properties) == set(KEYS[name])
    assert DEFINITIONS[name]["additionalProperties"] is False
    assert all(entry["description"] for entry in properties.values())


def test_choices_are_the_loaders():
    assert set(DEFINITIONS["family"]["enum"]) == {*FAMILIES, "all"}
    assert set(DEFINITIONS["probe"]["enum"]) == {*model.PROBES, "all", "none"}
    assert set(DEFINITIONS["feature"]["enum"]) == {*model.FEATURES, *model.BROWSER_FEATURES, *checks._FEATURE_SPELLINGS}
    assert set(DEFINITIONS["kind"]["enum"]) == set(RED_KINDS)
    assert set(DEFINITIONS["tolerance"]["anyOf"][0]["enum"]) == set(tensors.TOLERANCE_WORDS)
    assert set(DEFINITIONS["check"]["properties"]["limits"]["enum"]) == set(checks.LIMITS)


@pytest.mark.parametrize("path", sorted(CONFIGS), ids=lambda path: f"{path.parents[1].name}/{path.parent.name}")
def test_config_is_valid(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize("path", sorted(loader.CATALOG.rglob("*.yml")), ids=lambda path: path.stem)
def test_catalog_is_valid(path):
    content = yaml.safe_load(path.read_text(encoding="utf-8"))
    VALIDATOR.validate(content if "checks" in content else {"checks": {path.stem: content}})


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("shapes: {n: {min: 1}}", "shapes: {n: {least: 1}}"),
        ("inputs: {x: {shape: [n]}}", "inputs: {x: {shap: [n]}}"),
        ("tolerance: {abs: 1e-4}", "tolerance: 0.001"),
        ("probes: guard, repeat", "probes: [gaurd]"),
        ("known: [{reason: slow}]", "known: [{kind: race}]"),
        ("verify: {python: 'a.py:f'}", "verify: a.py"),
        ("passes: [{dispatch: 1}]", "passes: [{entry: main}]"),
        ("passes: [{copy: [a, {buffer: b, offset: 4}]}, {clear: a}]", "passes: [{copy: [a]}]"),
        ("passes: [{dispatch: {indirect: a}, defines: [A]}]", "dispatch: {offset: 4}"),
        ("passes: [{dispatch: 1, bind: {x: {buffer: a, size: 4}}}]", "passes: [{dispatch: 1, bind: {x: {size: 4}}}]"),
        ("", "dispach: 1"),
    ],
)
def test_mistake_is_flagged(right, wrong):
    assert VALIDATOR.is_valid({"checks": {"it": yaml.safe_load(right)}})
    assert not VALIDATOR.is_valid({"checks": {"it": yaml.safe_load(wrong)}})
