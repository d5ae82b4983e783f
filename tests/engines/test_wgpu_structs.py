"""wgpu's dataclasses are made only once a hook is loaded."""

import subprocess
import sys

import pytest

DESCRIBE = """
import dataclasses, inspect
{loading}
for name in wgpu.structs.__all__:
    print(inspect.signature(struct := getattr(wgpu, name)), [each.name for each in dataclasses.fields(struct)])
print(wgpu.Extent3D(width=2), dataclasses.dataclass.__module__)
"""
LOADING = "from gpureport.engines.webgpu.native import finish_structs, wgpu"


def described(loading):
    command = [sys.executable, "-c", DESCRIBE.format(loading=loading)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_import_does_not_make_them():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        described(LOADING)
    assert "must be called with a dataclass" in failure.value.stderr


def test_finished_ones_are_those_of_plain_wgpu():
    assert described(f"{LOADING}; finish_structs()") == described("import wgpu")
