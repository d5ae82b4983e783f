"""The processor that gpureport runs on."""

import os
import platform
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import psutil

from gpureport.hardware.arm import apple_family, core_families
from gpureport.hardware.quota import cpu_quota

# NumPy's names for the instruction sets that decide a kernel's speed on a CPU.
_FLAGS = re.compile(r"S+E\d*|AVX\d*|AVX512[A-Z0-9]+|FMA\d|F16C|NEON.*|ASIMD.*|FPHP|SVE\d*|VSX\d*|VXE?\d*|RVV|LSX")
_USUAL_NAMES = {"FMA3": "fma", "SSE41": "sse4.1", "SSE42": "sse4.2"}
_APPLE_CACHES = (
    (1, "data", "hw.l1dcachesize"),
    (1, "instruction", "hw.l1icachesize"),
    (2, "unified", "hw.l2cachesize"),
    (3, "unified", "hw.l3cachesize"),
)


@dataclass(frozen=True, order=True, kw_only=True)
class Cache:
    level: int
    kind: str  # data, instruction or unified
    size_bytes: int  # of one instance
    instances: int | None = None


@dataclass(frozen=True, kw_only=True)
class Host:
    model: str
    logical_cpus: int
    physical_cpus: int | None
    usable_cpus: int  # those that this process may be scheduled on
    cpu_quota: float | None  # in CPUs; None where no control group sets one
    memory_bytes: int
    caches: tuple[Cache, ...]
    flags: tuple[str, ...]
    core_families: tuple[str, ...]  # on Arm; a big.LITTLE chip has several


def describe_host(root: Path = Path("/")) -> Host:
    """`root` is the folder that holds Linux's proc and sys."""
    cpuinfo = _read(root / "proc/cpuinfo")
    families = core_families(cpuinfo)
    logical = os.cpu_count() or 1
    if sys.platform == "darwin":
        model = _sysctl("machdep.cpu.brand_string")
        families, caches = apple_family(model), _apple_caches()
    else:
        named = re.search(r"^model name\s*:\s*(.+)$", cpuinfo, re.MULTILINE)
        model = named[1].strip() if named else " + ".join(families)
        caches = _linux_caches(root)
    return Host(
        model=model or platform.processor() or platform.machine(),
        logical_cpus=logical,
        physical_cpus=psutil.cpu_count(logical=False),
        usable_cpus=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical,
        cpu_quota=cpu_quota(root),
        memory_bytes=psutil.virtual_memory().total,
        caches=caches,
        flags=_flags(),
        core_families=families,
    )


def _flags() -> tuple[str, ...]:
    # NumPy asks the processor and the system, on every platform, and has no public name for the answer.
    features: dict[str, bool] = import_module("numpy._core._multiarray_umath").__cpu_features__
    present = (name for name, supported in features.items() if supported and _FLAGS.fullmatch(name))
    return tuple(_USUAL_NAMES.get(name, name.lower()) for name in present)


def _linux_caches(root: Path) -> tuple[Cache, ...]:
    # Every CPU lists the caches that it can reach, so a shared one appears once for each of its users.
    distinct = {
        tuple(_read(folder / name) for name in ("level", "type", "size", "shared_cpu_list"))
        for folder in root.glob("sys/devices/system/cpu/cpu[0-9]*/cache/index[0-9]*")
    }
    counts = Counter(
        (int(level), kind.lower(), int(size[:-1]) * 1024)
        for level, kind, size, _ in distinct
        if level.isdigit() and re.fullmatch(r"\d+K", size)
    )
    return tuple(
        Cache(level=level, kind=kind, size_bytes=size_bytes, instances=instances)
        for (level, kind, size_bytes), instances in sorted(counts.items())
    )


def _apple_caches() -> tuple[Cache, ...]:
    sizes = ((level, kind, _sysctl(key)) for level, kind, key in _APPLE_CACHES)
    return tuple(Cache(level=level, kind=kind, size_bytes=int(size)) for level, kind, size in sizes if size.isdigit())


def _sysctl(key: str) -> str:
    return subprocess.run(["/usr/sbin/sysctl", "-n", key], capture_output=True, text=True).stdout.strip()


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
