"""On the real loader. A copy of lavapipe stands in for the library that NVIDIA's container toolkit mounts."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gpureport.engines.webgpu.vulkan import find_manifests, library_of, likely_causes, load_error

LIBRARY = "libGLX_nvidia.so.0"
COUNT = "from gpureport.engines.webgpu.adapters import *; print(sum(a.backend == 'Vulkan' for a in list_adapters()))"

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not load_error(LIBRARY), reason="needs Linux with no NVIDIA")


def write_manifest(path, library):
    path.parent.mkdir(parents=True, exist_ok=True)
    icd = {"library_path": library, "api_version": "1.3.0"}
    path.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": icd}))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Has lavapipe, and a folder for more libraries and manifests. Returns lavapipe's library."""
    name = next(name for name in map(library_of, find_manifests()) if name and "lvp" in name and not load_error(name))
    ctypes.CDLL(name)
    lavapipe = next(mapped.path for mapped in psutil.Process().memory_maps() if "libvulkan_lvp" in mapped.path)
    write_manifest(tmp_path / "vulkan/icd.d/lvp.json", lavapipe)
    for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{Path(lavapipe).parent}")
    monkeypatch.setenv("NVIDIA_DRIVER_CAPABILITIES", "graphics,compute,utility")
    return lavapipe


def count_adapters(**variables):
    return int(subprocess.check_output([sys.executable, "-c", COUNT], env={**os.environ, **variables}))


@pytest.mark.parametrize(
    "manifests",
    [
        {},
        {"nvidia_icd.json": LIBRARY},
        {"nvidia_icd.x86_64.json": LIBRARY},
        {"nvidia_icd.json": f"/no/lib64/{LIBRARY}"},
    ],
)
def test_the_driver_is_listed_once(machine, tmp_path, manifests):
    shutil.copy(machine, tmp_path / LIBRARY)
    for name, library in manifests.items():
        write_manifest(tmp_path / "vulkan/icd.d" / name, library)
    assert count_adapters() == 2


def test_a_choice_of_drivers_is_respected(machine, tmp_path):
    shutil.copy(machine, tmp_path / LIBRARY)
    assert count_adapters(VK_DRIVER_FILES=str(tmp_path / "vulkan/icd.d/lvp.json")) == 1


def test_nvidia_is_a_likely_cause_only_beside_its_card(machine, tmp_path):
    assert likely_causes(tmp_path) == []
    (tmp_path / "nvidiactl").touch()
    (cause,) = likely_causes(tmp_path)
    assert LIBRARY in cause
    assert "graphics libraries" in cause
