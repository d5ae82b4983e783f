"""The machine's adapters, and one device on each."""

import re
from collections import Counter
from functools import cache
from typing import Any

from gpureport.engines.webgpu.device import Device
from gpureport.engines.webgpu.native import wgpu
from gpureport.engines.webgpu.vulkan import supply_nvidia_manifest
from gpureport.errors import UserError
from gpureport.results.adapters import Adapter

_DEVICE_TYPES = {"DiscreteGPU": "DiscreteGpu", "IntegratedGPU": "IntegratedGpu", "CPU": "Cpu"}
_VENDORS = {
    **{0x1002: "AMD", 0x1022: "AMD", 0x10DE: "NVIDIA", 0x8086: "Intel", 0x106B: "Apple", 0x5143: "Qualcomm"},
    **{0x13B5: "Arm", 0x1010: "Imagination", 0x14E4: "Broadcom", 0x10005: "Mesa"},
}
_LABEL_SUFFIXES = {"OpenGL": "-gl", "D3D12": "-d3d12"}


def list_adapters() -> list[Adapter]:
    return [adapter for adapter, _ in _found().values()]


@cache
def open_device(label: str) -> Device:
    if label not in _found():
        raise UserError(f"the adapter '{label}' is no longer listed")
    return Device(*_found()[label])


@cache
def _found() -> dict[str, tuple[Adapter, Any]]:
    supply_nvidia_manifest()
    handles = wgpu.gpu.enumerate_adapters_sync()
    preferred = dict(wgpu.gpu.request_adapter_sync(power_preference="high-performance").info) if handles else None
    selected = next((handle for handle in handles if dict(handle.info) == preferred), None)
    found, seen = {}, Counter[str]()
    for handle in handles:
        info, limits = handle.info, {name.replace("-", "_"): value for name, value in handle.limits.items()}
        label = adapter_label(info["device"], info["backend_type"])
        seen[label] += 1
        label += f"-{seen[label]}" if seen[label] > 1 else ""
        adapter = Adapter(
            label=label,
            name=info["device"],
            vendor=vendor_name(info["vendor_id"], info["backend_type"]),
            device_type=_DEVICE_TYPES.get(info["adapter_type"], "Other"),
            backend=info["backend_type"],
            driver=f"{info['vendor']} {info['description']}".strip(),
            max_buffer_size=limits["max_buffer_size"],
            max_storage_buffer_binding_size=limits["max_storage_buffer_binding_size"],
            max_compute_invocations_per_workgroup=limits["max_compute_invocations_per_workgroup"],
            max_compute_workgroup_storage_size=limits["max_compute_workgroup_storage_size"],
            shader_f16="shader-f16" in handle.features,
            selected=handle is selected,
            features=tuple(sorted(handle.features)),
            limits=limits,
        )
        found[label] = adapter, handle
    return found


def vendor_name(vendor_id: int, backend: str) -> str:
    if vendor_id == 0:
        return "Apple" if backend == "Metal" else "unknown"
    return _VENDORS.get(vendor_id, f"0x{vendor_id:04x}")


def adapter_label(name: str, backend: str) -> str:
    """One that stays the same when the driver is updated."""
    if name.startswith("llvmpipe") and backend == "Vulkan":
        return "lavapipe"
    # Drivers put their versions in brackets, and NVIDIA's OpenGL adds "/PCIe/SSE2".
    bare = re.sub(r"\([^()]*\)|/PCIe.*", " ", re.sub(r"\([^()]*\)", " ", name))
    return ("-".join(re.findall(r"[^\W_]+", bare.lower())) or "adapter") + _LABEL_SUFFIXES.get(backend, "")
