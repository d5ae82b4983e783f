"""A script that overwrites NODE_OPTIONS, with real Dawn. `.ci/run capture` installs that."""

from pathlib import Path

import pytest
from records import record

PROGRAM = """const gpu = require("webgpu").create([]);
gpu.requestAdapter().then((adapter) => adapter.requestDevice()).then(() => setTimeout(process.exit, 300));"""


@pytest.mark.parametrize(("options", "count"), [("--no-warnings", 1), ("$NODE_OPTIONS --no-warnings", 0)])
def test_node_is_named_only_if_the_recorder_is_shut_out(here, options, count):
    Path("main.cjs").write_text(PROGRAM)
    code, recordings = record("sh", "-c", f'NODE_OPTIONS="{options}" node main.cjs')
    named = [each["message"] for records in recordings for each in records.of("unrecorded")]
    assert (code, ["`node main.cjs` used WebGPU" in message for message in named]) == (0, [True] * count)
