import json
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml

from gpureport.config import loader

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(loader.SCHEMA.read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
CONFIGS = [*ROOT.glob("tests/corpus/*/gpureport.yml"), *ROOT.glob("examples/*/gpureport.yml")]


def test_schema_is_valid():
    jsonschema.Draft7Validator.check_schema(SCHEMA)


def test_schema_is_what_the_readers_declare():
    made = runpy.run_path(str(ROOT / "docs/tools/config_schema.py"))["render"]()
    assert loader.SCHEMA.read_text(encoding="utf-8") == made, "run docs/tools/config_schema.py"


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
