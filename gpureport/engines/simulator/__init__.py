"""Runs WGSL with NumPy and no driver. Every invocation is one lane of an array, and control flow is a mask.

`compiler` turns a kernel into basic blocks, `simulation` runs those on the threads of `machine`, and a `Watcher` from
`events` is told of each step. Only the adapter is here, so that the parent can list it without loading the rest.
"""

from gpureport.results.adapters import SIMULATOR, Adapter
from gpureport.version import VERSION

_LIMITS = {
    "max_buffer_size": 1 << 31,
    "max_storage_buffer_binding_size": 1 << 31,
    "max_compute_invocations_per_workgroup": 1024,
    "max_compute_workgroup_storage_size": 1 << 16,
}

ADAPTER = Adapter(
    label=SIMULATOR,
    name="gpureport's WGSL simulator",
    vendor="gpureport",
    device_type="Cpu",
    backend="Simulator",
    driver=f"gpureport {VERSION}",
    max_buffer_size=_LIMITS["max_buffer_size"],
    max_storage_buffer_binding_size=_LIMITS["max_storage_buffer_binding_size"],
    max_compute_invocations_per_workgroup=_LIMITS["max_compute_invocations_per_workgroup"],
    max_compute_workgroup_storage_size=_LIMITS["max_compute_workgroup_storage_size"],
    shader_f16=True,
    selected=False,
    limits=_LIMITS | {"max_compute_workgroups_per_dimension": 65535},
)
