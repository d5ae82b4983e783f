"""Shards that ran different shaders do not merge, although only workers can see what a hook supplies."""

import pytest
from sample_checks import elementwise

from gpureport.config.loader import load_config
from gpureport.results.merge import MergeInput, merge
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool
from gpureport.runner.suite import Suite

COPY = elementwise("v", "x")
HOOKS = """
from pathlib import Path

def text(): return Path(__file__).with_name("kernel.wgsl").read_text()
def path(n): return Path("kernel.wgsl" if n == 5 else "same.wgsl")
def including(): return '#include "kernel.wgsl"'
def passes(): return [{"wgsl": "kernel.wgsl", "dispatch": 4}]
"""


@pytest.mark.parametrize(
    "keys",
    [
        {"wgsl": {"python": "hooks.py:text"}},
        {"wgsl": {"python": "hooks.py:path"}},
        {"wgsl": {"python": "hooks.py:including"}, "include": ["."]},
        {"wgsl": "same.wgsl", "dispatch": None, "passes": {"python": "hooks.py:passes"}},
    ],
)
def test_a_change_between_shards_is_red(project, keys):
    def shard(index, kernel):
        path = project(COPY.with_keys(**keys).config, kernel, {"hooks.py": HOOKS, "same.wgsl": COPY.kernel})
        with Pool() as pool:
            options = Options(use=["lavapipe"], shard=(index, 2), quick=True)
            return MergeInput(f"{index}.json", Suite(load_config(path), options, pool).run())

    first = shard(1, COPY.kernel)
    assert merge([first, shard(2, COPY.kernel.lstrip().replace("\n", "\r\n"))]).passed
    (red,) = (case for case in merge([first, shard(2, COPY.edited("= v", "= v * 1.0").kernel)]).cases if case.is_red)
    assert "a shader that a hook supplies" in red.message
