"""gpureport puts off making wgpu's dataclasses, which a hook that uses wgpu must not notice."""

import subprocess
import sys

USE_STRUCTS = """
import dataclasses

original = dataclasses.dataclass
{loading}
assert dataclasses.dataclass is original
for name in wgpu.structs.__all__:
    struct = getattr(wgpu, name)
    values = dict.fromkeys(struct.__annotations__, 1)
    try:
        struct(**values, unknown=1)
    except TypeError as error:
        print(error)
    print(struct(**values), struct(**values) == struct(**values), dataclasses.asdict(struct(**values)))
print(wgpu.Extent3D(width=2))
"""


def printed(loading):
    command = [sys.executable, "-c", USE_STRUCTS.format(loading=loading)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_every_struct_works_as_in_plain_wgpu():
    assert printed("from gpureport.engines.webgpu.native import wgpu") == printed("import wgpu")
