"""The processor that gpureport runs on."""

import os
import platform
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePosixPath

import psutil

# NumPy's names for the instruction sets that decide a kernel's speed on a CPU.
_FLAGS = re.compile(r"S+E\d*|AVX\d*|AVX512[A-Z0-9]+|FMA\d|F16C|NEON.*|ASIMD.*|FPHP|SVE\d*|VSX\d*|VXE?\d*|RVV|LSX")
_USUAL_NAMES = {"FMA3": "fma", "SSE41": "sse4.1", "SSE42": "sse4.2"}
_APPLE_CACHES = (
    (1, "data", "hw.l1dcachesize"),
    (1, "instruction", "hw.l1icachesize"),
    (2, "unified", "hw.l2cachesize"),
    (3, "unified", "hw.l3cachesize"),
)


@dataclass(frozen=True, kw_only=True)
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
    families = arm_families(cpuinfo)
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


def cpu_quota(root: Path) -> float | None:
    """In CPUs, as `docker run --cpus` sets it: the tightest limit on the process's control group or any above it."""
    quotas = []
    for membership in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers. A container sees its own group at the top, whatever the path says.
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            # No limit is "max" in version 2 and -1 in version 1.
            if limit := re.fullmatch(r"(\d+) (\d+)", " ".join(_read(mount / folder / name) for name in files)):
                quotas.append(int(limit[1]) / int(limit[2]))
    return min(quotas, default=None)


# Names of Arm cores, from the implementer and part numbers in their MIDR register.

_IMPLEMENTERS = {
    0x41: "Arm",
    0x42: "Broadcom",
    0x43: "Cavium",
    0x46: "Fujitsu",
    0x48: "HiSilicon",
    0x4E: "NVIDIA",
    0x51: "Qualcomm",
    0x53: "Samsung",
    0x61: "Apple",
    0x6D: "Microsoft",
    0xC0: "Ampere",
}
_PARTS = {
    0x41: {
        0xC07: "Cortex-A7",
        0xC08: "Cortex-A8",
        0xC09: "Cortex-A9",
        0xC0F: "Cortex-A15",
        0xD03: "Cortex-A53",
        0xD04: "Cortex-A35",
        0xD05: "Cortex-A55",
        0xD07: "Cortex-A57",
        0xD08: "Cortex-A72",
        0xD09: "Cortex-A73",
        0xD0A: "Cortex-A75",
        0xD0B: "Cortex-A76",
        0xD0C: "Neoverse-N1",
        0xD0D: "Cortex-A77",
        0xD40: "Neoverse-V1",
        0xD41: "Cortex-A78",
        0xD42: "Cortex-A78AE",
        0xD44: "Cortex-X1",
        0xD46: "Cortex-A510",
        0xD47: "Cortex-A710",
        0xD48: "Cortex-X2",
        0xD49: "Neoverse-N2",
        0xD4D: "Cortex-A715",
        0xD4E: "Cortex-X3",
        0xD4F: "Neoverse-V2",
        0xD80: "Cortex-A520",
        0xD81: "Cortex-A720",
        0xD82: "Cortex-X4",
        0xD84: "Neoverse-V3",
        0xD85: "Cortex-X925",
        0xD87: "Cortex-A725",
        0xD8E: "Neoverse-N3",
    },
    0x43: {0x0AF: "ThunderX2"},
    0x46: {0x001: "A64FX"},
    0x48: {0xD01: "TaiShan-v110"},
    0x4E: {0x003: "Denver 2", 0x004: "Carmel"},
    0x51: {0x001: "Oryon"},
    0x61: dict.fromkeys(range(0x022, 0x02A), "Apple M1") | dict.fromkeys(range(0x032, 0x03A), "Apple M2"),
    0x6D: {0xD49: "Cobalt 100"},
    0xC0: {0xAC3: "AmpereOne", 0xAC4: "AmpereOne A"},
}


def arm_families(cpuinfo: str) -> tuple[str, ...]:
    """Each kind of core in the text of /proc/cpuinfo, once. Empty on other architectures."""
    implementers, parts = (
        [int(number, 16) for number in re.findall(rf"^CPU {field}\s*:\s*0x([0-9a-fA-F]+)", cpuinfo, re.MULTILINE)]
        for field in ("implementer", "part")
    )
    return tuple(dict.fromkeys(map(_arm_family, implementers, parts)))


def apple_family(model: str) -> tuple[str, ...]:
    """macOS hides the register, but its model name starts with the family."""
    return tuple(re.findall(r"^Apple [AM]\d+", model))


def _arm_family(implementer: int, part: int) -> str:
    maker = _IMPLEMENTERS.get(implementer, f"implementer {implementer:#04x}")
    return _PARTS.get(implementer, {}).get(part, f"{maker} part {part:#05x}")
