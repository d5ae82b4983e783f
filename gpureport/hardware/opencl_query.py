"""The child process that loads OpenCL drivers: `opencl_query.py DEVICE_TYPE POSITIONS_TO_SKIP`.

It writes a JSON line, [position, values], before it touches a platform or a device and after each answer,
so the last line tells the parent where it died. A position of null says that it finished.
"""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

_POWERED_DOWN_ID = 0xFFFFFFFF
_PLATFORM_QUERIES = ("name", "vendor", "version", "profile", "extensions")
_SCALAR_TYPES = ("char", "short", "int", "long", "float", "double", "half")

# Every query of clGetDeviceInfo in OpenCL 1.2, and half_fp_config from cl_khr_fp16.
_DEVICE_QUERIES = (
    *("name", "type", "vendor", "vendor_id", "platform", "profile", "version", "driver_version", "opencl_c_version"),
    *("available", "compiler_available", "linker_available", "reference_count"),
    *("max_compute_units", "max_clock_frequency", "profiling_timer_resolution"),
    *("max_work_item_dimensions", "max_work_item_sizes", "max_work_group_size"),
    *(f"{kind}_vector_width_{scalar}" for kind in ("preferred", "native") for scalar in _SCALAR_TYPES),
    *("half_fp_config", "single_fp_config", "double_fp_config"),
    *("address_bits", "endian_little", "error_correction_support", "host_unified_memory"),
    *("global_mem_size", "max_mem_alloc_size", "mem_base_addr_align", "min_data_type_align_size"),
    *("global_mem_cache_type", "global_mem_cache_size", "global_mem_cacheline_size"),
    *("local_mem_type", "local_mem_size", "max_constant_buffer_size", "max_constant_args"),
    *("max_parameter_size", "printf_buffer_size"),
    *("image_support", "max_read_image_args", "max_write_image_args", "max_samplers"),
    *("image2d_max_width", "image2d_max_height", "image3d_max_width", "image3d_max_height", "image3d_max_depth"),
    *("image_max_buffer_size", "image_max_array_size"),
    *("execution_capabilities", "queue_properties", "preferred_interop_user_sync"),
    *("parent_device", "partition_max_sub_devices", "partition_properties", "partition_affinity_domain"),
    *("partition_type", "built_in_kernels", "extensions"),
)
_BOOLEANS = {
    *("available", "compiler_available", "linker_available", "endian_little", "error_correction_support"),
    *("host_unified_memory", "image_support", "preferred_interop_user_sync"),
}
# A query's class of constants in pyopencl, and the prefix that makes their names those of the specification.
_ENUMS = {"global_mem_cache_type": ("device_mem_cache_type", "CL_"), "local_mem_type": ("device_local_mem_type", "CL_")}
_ENUM_LISTS = dict.fromkeys(
    ("partition_properties", "partition_type"), ("device_partition_property", "CL_DEVICE_PARTITION_")
)
_BIT_FIELDS = {
    "type": ("device_type", "CL_DEVICE_TYPE_"),
    "execution_capabilities": ("device_exec_capabilities", "CL_EXEC_"),
    "queue_properties": ("command_queue_properties", "CL_QUEUE_"),
    "partition_affinity_domain": ("device_affinity_domain", "CL_DEVICE_AFFINITY_DOMAIN_"),
    **{f"{precision}_fp_config": ("device_fp_config", "CL_FP_") for precision in ("half", "single", "double")},
}

Record = tuple[list[int], dict[str, object]]


def _survey(cl: Any, device_type: str, skip: list[list[int]]) -> Iterator[Record]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that no driver is installed
        return
    for number, platform in enumerate(platforms):
        if [number] in skip:
            continue
        yield [number], {}
        try:
            for query in _PLATFORM_QUERIES:
                yield [number], {query: _readable(cl, query, getattr(platform, query))}
            devices = platform.get_devices(getattr(cl.device_type, device_type.upper()))
        except cl.Error as error:
            if error.code != cl.status_code.DEVICE_NOT_FOUND:
                yield [number], {"problem": str(error)}
            continue
        for index, device in enumerate(devices):
            if [number, index] not in skip:
                yield from (([number, index], values) for values in _describe(cl, device))


def _describe(cl: Any, device: Any) -> Iterator[dict[str, object]]:
    yield {}
    powered_down: dict[str, object] = {"problem": f"the device is powered down (id 0x{_POWERED_DOWN_ID:X})"}
    if device.int_ptr == _POWERED_DOWN_ID:  # not a handle: any query on it is undefined
        yield powered_down
        return
    for query in _DEVICE_QUERIES:
        try:
            value = _readable(cl, query, _ask(cl, device, query))
        except cl.Error as error:
            # An older device refuses the newer queries, but a working one knows its name.
            if query == "name":
                yield {"problem": str(error)}
                return
            value = None
        yield {query: value}
        if query == "vendor_id" and value == _POWERED_DOWN_ID:
            yield powered_down
            return
        if query == "available" and value is False:
            yield {"problem": "the driver says that the device is not available"}


def _ask(cl: Any, device: Any, query: str) -> Any:
    code = getattr(cl.device_info, query.upper())
    if query != "printf_buffer_size":
        return device.get_info(code)
    # pyopencl 2026.1 names this query but does not pass it on, so ask the loader that it is linked to.
    loader = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else cl._cl.__file__)
    size = ctypes.c_size_t()
    handle, room = ctypes.c_void_p(device.int_ptr), ctypes.c_size_t(ctypes.sizeof(size))
    return size.value if loader.clGetDeviceInfo(handle, code, room, ctypes.byref(size), None) == 0 else None


def _readable(cl: Any, query: str, value: Any) -> object:
    if query in _BOOLEANS:
        return bool(value)
    if query in _ENUMS:
        return _name(cl, *_ENUMS[query], value)
    if query in _ENUM_LISTS:
        return [_name(cl, *_ENUM_LISTS[query], item) for item in value if item]
    if query in _BIT_FIELDS:
        bits = sum(value) if isinstance(value, list) else value  # pyopencl wraps the affinity domains in a list
        return [_name(cl, *_BIT_FIELDS[query], 1 << bit) for bit in range(bits.bit_length()) if bits >> bit & 1]
    if query in ("extensions", "built_in_kernels"):
        return value.replace(";", " ").split()
    if query in ("platform", "parent_device"):
        return None if value is None else value.name
    return value.strip() if isinstance(value, str) else value


def _name(cl: Any, constants: str, prefix: str, value: int) -> str:
    names = (name for name, known in vars(getattr(cl, constants)).items() if name.isupper() and known == value)
    return next((prefix + name for name in names), hex(value))


def _main(device_type: str, skip: str) -> None:
    with os.fdopen(os.dup(1), "w") as records:
        os.dup2(2, 1)  # drivers print
        for record in _survey(import_module("pyopencl"), device_type, json.loads(skip)):
            print(json.dumps(record), file=records, flush=True)
        print(json.dumps([None, {}]), file=records, flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
