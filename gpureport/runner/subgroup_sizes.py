"""Measures each adapter's subgroup size, which wgpu does not report."""

from collections.abc import Iterable

from gpureport.records import replace
from gpureport.results.adapters import Adapter
from gpureport.runner.messages import Done, Task
from gpureport.runner.pool import Pool


def with_subgroup_sizes(pool: Pool, adapters: Iterable[Adapter]) -> list[Adapter]:
    """An adapter whose driver fails at it is still listed, with no size."""
    return [replace(adapter, subgroup_size=_measure(pool, adapter)) for adapter in adapters]


def _measure(pool: Pool, adapter: Adapter) -> int | None:
    if "subgroup" not in adapter.features:
        return None
    outcome = pool.call(Task("gpureport.engines.opening:subgroup_size_of", (adapter.label,), adapter=adapter.label))
    return outcome.value if isinstance(outcome, Done) else None
