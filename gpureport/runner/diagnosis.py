"""Why a machine lists no adapter, or not the one that was required. It loads libraries, so a worker runs it."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_INSTALL = "on Debian or Ubuntu, install libvulkan1 and mesa-vulkan-drivers"


def likely_causes() -> list[str]:
    if sys.platform != "linux":
        return []
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return [f"there is no Vulkan loader (libvulkan.so.1): {_INSTALL}"]
    variable = next((name for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES") if os.environ.get(name)), None)
    manifests = list(_manifests(variable))
    causes = [cause for manifest in manifests if (cause := _fault_in(manifest))]
    if not manifests:
        causes.append(
            f"there is no Vulkan driver manifest in {variable}"
            if variable
            else f"there is no Vulkan driver manifest: {_INSTALL}"
        )
    elif variable and not causes:
        causes.append(f"{variable} is set, which hides every other Vulkan driver")
    return [*_nvidia_causes(manifests), *causes]


def _manifests(variable: str | None) -> Iterator[Path]:
    if variable:
        places = [Path(entry) for entry in os.environ[variable].split(":") if entry]
    else:
        roots = ["/etc", os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg", os.path.expanduser("~/.local/share")]
        roots.append(os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share")
        places = [Path(root, "vulkan/icd.d") for root in ":".join(roots).split(":")]
    for place in places:
        yield from sorted(place.glob("*.json")) if place.is_dir() else [place] * place.exists()


def _fault_in(manifest: Path) -> str | None:
    try:
        library = json.loads(manifest.read_bytes())["ICD"]["library_path"]
    except (OSError, ValueError, LookupError, TypeError):
        return f"the Vulkan driver manifest {manifest} is malformed, which can hide every driver"
    try:
        ctypes.CDLL(str(manifest.parent / library) if "/" in library else library)
    except OSError as error:
        if "ELF class" not in str(error):  # a 32-bit driver beside the 64-bit one
            return f"the library that {manifest} names fails to load: {error}"
    return None


def _nvidia_causes(manifests: list[Path]) -> Iterator[str]:
    capabilities = os.environ.get("NVIDIA_DRIVER_CAPABILITIES")
    has_card = Path("/dev/nvidiactl").exists()
    lacks_graphics = capabilities is not None and not {"all", "graphics", "display"} & set(capabilities.split(","))
    if lacks_graphics or (has_card and not any("nvidia" in manifest.name for manifest in manifests)):
        yield (
            "NVIDIA's Vulkan driver is missing: a container gets it only with the `graphics` capability"
            " (NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility)"
        )
