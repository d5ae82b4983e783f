"""The inventory as lines for the console."""

import textwrap
from collections.abc import Iterable, Mapping

from gpureport.hardware.host import Cache, Host
from gpureport.hardware.opencl import Platform, Property
from gpureport.results.adapters import Adapter

_WIDTH = 120
_UNITS = {"max_clock_frequency": "MHz", "profiling_timer_resolution": "ns", "mem_base_addr_align": "bits"}


def host_lines(host: Host) -> list[str]:
    physical = "" if host.physical_cpus is None else f", {host.physical_cpus} physical"
    usable = "" if host.usable_cpus == host.logical_cpus else f", {host.usable_cpus} usable by this process"
    rows = {
        "model": host.model,
        "core family": ", ".join(host.core_families),
        "CPUs": f"{host.logical_cpus} logical{physical}{usable}",
        "CPU quota": "none" if host.cpu_quota is None else f"{host.cpu_quota:g} CPUs",
        "memory": _binary_size(host.memory_bytes),
        "caches": ", ".join(map(_cache, host.caches)) or "unknown",
        "flags": " ".join(host.flags),
    }
    return ["Host", *_table({name: text for name, text in rows.items() if text}, "  ")]


def capability_lines(adapter: Adapter) -> list[str]:
    unmeasured = "could not be measured" if "subgroup" in adapter.features else "no subgroups"
    rows = {
        "subgroup size": unmeasured if adapter.subgroup_size is None else f"{adapter.subgroup_size} (measured)",
        "features": " ".join(adapter.features),
    }
    limits = {name: str(value) for name, value in adapter.limits.items()}
    return [f"Adapter {adapter.label}", *_table(rows, "  "), "  limits", *_table(limits, "    ")]


def opencl_lines(platforms: Iterable[Platform]) -> list[str]:
    lines = []
    for platform in platforms:
        rows = {
            "vendor": platform.vendor,
            "version": platform.version,
            "profile": platform.profile,
            "extensions": " ".join(platform.extensions),
            "devices": f"unknown: {platform.problem}" if platform.problem else str(len(platform.devices)),
        }
        lines += [f"OpenCL platform {platform.name}", *_table({k: text for k, text in rows.items() if text}, "  ")]
        for device in platform.devices:
            lines.append(
                f"  Device {device['name']}" + ("" if device["usable"] else f": unusable, {device['problem']}")
            )
            queries = (query for query in device if query not in ("name", "usable", "problem"))
            lines += _table({query: _property(query, device[query]) for query in queries}, "    ")
    return lines


def _cache(cache: Cache) -> str:
    kind = {"data": "d", "instruction": "i"}.get(cache.kind, "")
    instances = f"{cache.instances} x " if cache.instances and cache.instances > 1 else ""
    return f"L{cache.level}{kind} {instances}{_binary_size(cache.size_bytes)}"


def _property(query: str, value: Property) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " ".join(map(str, value)) or "none"
    if isinstance(value, int) and query == "vendor_id":
        return hex(value)
    is_in_bytes = query.endswith("_size") and not query.startswith(("image", "max_w"))
    if is_in_bytes and isinstance(value, int) and value >= 1024:
        return f"{value} ({_binary_size(value)})"
    return "n/a" if value is None else f"{value} {_UNITS.get(query, '')}".rstrip()


def _binary_size(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, 4)
    return f"{size_bytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _table(rows: Mapping[str, str], indent: str) -> list[str]:
    width = max(map(len, rows), default=0) + 2
    return [
        f"{indent}{'' if number else name:<{width}}{line}"
        for name, text in rows.items()
        for number, line in enumerate(
            textwrap.wrap(text, _WIDTH - len(indent) - width, break_long_words=False, break_on_hyphens=False) or [""]
        )
    ]
