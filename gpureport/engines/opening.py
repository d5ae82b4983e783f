"""Opens the engine behind an adapter's label. Neither engine is loaded before it is needed."""

from functools import cache

from gpureport.engines.interface import Engine
from gpureport.results.adapters import SIMULATOR


@cache
def open_engine(label: str) -> Engine:
    if label == SIMULATOR:
        from gpureport.engines.simulator.simulation import Simulator

        return Simulator()
    from gpureport.engines.webgpu.engine import open_webgpu

    return open_webgpu(label)


def subgroup_size_of(label: str) -> int | None:
    return open_engine(label).subgroup_size()
