"""Runs `gpureport capture`, and knows what a capture of tests/capture/programs/tour.* and textures.* must hold."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml
from twins import assert_all_pass

from gpureport.results.identity import label_of

CAPTURE = (sys.executable, "-m", "gpureport", "capture", "-o", "out")
_SHIFTED = np.arange(64, 72) + 0.5
_NEGATED = -3 * (_SHIFTED + 10)
TOUR_PRINTS = " ".join(map(str, _NEGATED + 9)) + " 136 true true"


def capture(*arguments, **options):
    return subprocess.run([*CAPTURE, *arguments], capture_output=True, text=True, timeout=120, **options)


def checks():
    """By their names with no digest, but for one whose name another has then."""
    found = {}
    for name, check in yaml.safe_load(Path("out/gpureport.yml").read_text(encoding="utf-8"))["checks"].items():
        found[name if label_of(name) in found else label_of(name)] = check
    return found


def data(check, name):
    return np.load(Path("out", check["inputs"][name]["file"]))


def run_edited(run_config, found):
    Path("out/edited.yml").write_text(yaml.safe_dump({"checks": found}))
    return run_config(Path("out/edited.yml").absolute())


def assert_tour(printed, run_config, program, has_immediates=True):
    assert printed == TOUR_PRINTS
    found = checks()
    before = {"shift": [0] * 8, "add_immediates": _SHIFTED, "multiply": _SHIFTED + 10, "negate": -_NEGATED}
    before |= {"overlap": _NEGATED, "sample": _NEGATED + 8, "wide": _NEGATED + 8}
    assert {name: data(check, "y").tolist() for name, check in found.items()} == {
        name: list(values) for name, values in before.items()
    }
    assert data(found["shift"], "x").tolist() == list(range(64, 72))
    assert found["shift"]["params"] == {"p": {"add": 0.5, "count": 8}}
    assert found["add_immediates"].get("params") == ({"added": [2, 5]} if has_immediates else None)
    assert found["multiply"]["overrides"] == {"scale": 3}
    assert found["negate"]["dispatch"] == [2, 1, 1]
    assert found["overlap"]["passes"][0]["bind"] == {"tail": {"buffer": "x", "offset": 256, "size": 32}}
    is_wide = found["wide"]["overrides"]["width"] > 256
    assert [name for name, check in found.items() if "limits" in check] == ["wide"] * is_wide
    assert Path("out", found["shift"]["wgsl"]).read_text() == Path("tour.wgsl").read_text()
    file, line, *_ = found["shift"]["called_from"][0].split(":")
    assert file == f"../{program}"
    assert "the first dispatch" in Path(program).read_text().splitlines()[int(line) - 1]

    for name, expected in {"shift": "x + 0.5", "overlap": "y + 8", "multiply": "y * 3"}.items():
        found[name]["expect"] = {"y": expected}
    assert_all_pass(run_edited(run_config, found))


def assert_textures(printed, run_config):
    """Each replay has to see what the program's own kernel saw."""
    found, seen = checks(), json.loads(printed)
    assert list(found) == list(seen) == list(json.loads(Path("textures.json").read_text()))
    for name, values in seen.items():
        assert len({*values}) > 4, name
        np.save(f"out/{name}.npy", np.float32(values).reshape(32, 4))
        found[name] |= {"expect": {"y": {"file": f"{name}.npy"}}, "tolerance": {"abs": 0.01}, "probes": "none"}
    assert_all_pass(run_edited(run_config, found))


def left_out():
    """The level of each kernel's gravest entry."""
    entries = yaml.safe_load(Path("out/gpureport.yml").read_text(encoding="utf-8")).get("left_out", [])
    return {label_of(entry.get("kernel", "")) or None: entry["level"] for entry in reversed(entries)}
