"""Which drivers the Vulkan loader finds on Linux, and why not. It loads libraries, so only a worker may call it."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_INSTALL = "on Debian or Ubuntu, install libvulkan1 and mesa-vulkan-drivers"
_CAPABILITY = (
    "a container gets it only with the `graphics` capability (NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility)"
)
_NVIDIA_LIBRARY = "libGLX_nvidia.so.0"
_NVIDIA_MANIFEST = Path(__file__).with_name("nvidia_icd.json")
_ADDED_VARIABLE = "VK_ADD_DRIVER_FILES"


def likely_causes(dev: Path = Path("/dev")) -> list[str]:
    """Why a machine lists no adapter, or not the one that was required."""
    if sys.platform != "linux":
        return []
    if load_error("libvulkan.so.1"):
        return [f"there is no Vulkan loader (libvulkan.so.1): {_INSTALL}"]
    supply_nvidia_manifest()
    variable = _overriding_variable()
    manifests = list(find_manifests())
    causes = [cause for manifest in manifests if (cause := _fault_in(manifest))]
    if not manifests:
        causes.append("there is no Vulkan driver manifest" + (f" in {variable}" if variable else f": {_INSTALL}"))
    elif variable and not causes:
        causes.append(f"{variable} is set, which hides every other Vulkan driver")
    return [*_nvidia_causes(dev), *causes]


def _fault_in(manifest: Path) -> str | None:
    library = library_of(manifest)
    if library is None:
        return f"the Vulkan driver manifest {manifest} is malformed, which can hide every driver"
    error = load_error(library)
    if error and "ELF class" not in error:  # a 32-bit driver beside the 64-bit one
        return f"the library that {manifest} names fails to load: {error}"
    return None


def _nvidia_causes(dev: Path) -> Iterator[str]:
    capabilities = os.environ.get("NVIDIA_DRIVER_CAPABILITIES")
    if capabilities is not None and not {"all", "graphics", "display"} & set(capabilities.split(",")):
        yield f"NVIDIA's Vulkan driver is missing: {_CAPABILITY}"
    elif (dev / "nvidiactl").exists() and not _has_nvidia_manifest() and (error := load_error(_NVIDIA_LIBRARY)):
        advice = "the host's driver must include its graphics libraries"
        advice += f", and {_CAPABILITY}" if capabilities is None else ""
        yield f"NVIDIA's Vulkan driver fails to load ({error}): {advice}"


def supply_nvidia_manifest() -> None:
    """Names NVIDIA's driver to the loader where nothing else does. Call it before the loader first looks for drivers.

    NVIDIA's container toolkit mounts the driver's manifest under its runtime or CDI. Its older hook, which serves a
    bare `--gpus all`, mounts only the libraries. A manifest in the image's search path would list the GPU twice
    whenever the toolkit's came under another name, so ours is added only when it is needed.
    """
    if sys.platform != "linux" or _overriding_variable() or _has_nvidia_manifest() or load_error(_NVIDIA_LIBRARY):
        return
    os.environ[_ADDED_VARIABLE] = ":".join(filter(None, [os.environ.get(_ADDED_VARIABLE), str(_NVIDIA_MANIFEST)]))


def _has_nvidia_manifest() -> bool:
    """A manifest from the host does not count if it gives a path that the container lacks."""
    libraries = filter(None, map(library_of, find_manifests()))
    return any("nvidia" in Path(name).name and ("/" not in name or os.path.exists(name)) for name in libraries)


def _overriding_variable() -> str | None:
    """The variable, if one is set, whose manifests replace all others."""
    return next((name for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES") if os.environ.get(name)), None)


def find_manifests() -> Iterator[Path]:
    variable = _overriding_variable()
    places = [Path(entry) for entry in os.environ.get(variable or _ADDED_VARIABLE, "").split(":") if entry]
    if not variable:
        places += [Path(root, "vulkan/icd.d") for root in _search_roots().split(":")]
    for place in places:
        if os.path.isdir(place):
            yield from sorted(place.glob("*.json"))
        elif os.path.exists(place):
            yield place


def library_of(manifest: Path) -> str | None:
    """A path, or a bare name for the system to look up. None where the manifest is malformed."""
    try:
        library = json.loads(manifest.read_bytes())["ICD"]["library_path"]
        return os.path.join(manifest.parent, library) if os.path.dirname(library) else str(library)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def load_error(library: str) -> str | None:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def _search_roots() -> str:
    roots = {
        "XDG_CONFIG_HOME": os.path.expanduser("~/.config"),
        "XDG_CONFIG_DIRS": "/etc/xdg",
        "XDG_DATA_HOME": os.path.expanduser("~/.local/share"),
        "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
    }
    return ":".join(["/etc", *(os.environ.get(name) or default for name, default in roots.items())])
