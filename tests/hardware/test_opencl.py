"""Against PoCL and clinfo, which must be installed. Faulty drivers are pyopencl with one method replaced."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from gpureport.hardware import opencl
from gpureport.hardware.text import opencl_lines

POCL = "Portable Computing Language"
POCL_MANIFEST = Path("/etc/OpenCL/vendors/pocl.icd")
# Lists PoCL's device twice, the first time behind a proxy that misbehaves.
FAULTY_DEVICE = """
class Faulty:
    def __init__(self, device): self.device, self.int_ptr = device, {handle}
    def get_info(self, query):
        if query == cl.device_info.{query}: {fault}
        return self.device.get_info(query)
real = cl.Platform.get_devices
cl.Platform.get_devices = lambda self, kind: [Faulty(real(self, kind)[0]), real(self, kind)[0]]
"""


@pytest.fixture(autouse=True)
def vendors(tmp_path, monkeypatch):
    folder = tmp_path / "vendors"
    folder.mkdir()
    (folder / "pocl.icd").write_text(POCL_MANIFEST.read_text())
    monkeypatch.setenv("OCL_ICD_VENDORS", str(folder))
    return folder


@pytest.fixture
def patch_child(tmp_path, monkeypatch):
    def patch(code):
        (tmp_path / "sitecustomize.py").write_text(f"import os, time\nimport pyopencl as cl\n{code}")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")

    return patch


def as_clinfo_words(query, value):
    if isinstance(value, bool):
        return ["CL_TRUE" if value else "CL_FALSE"]
    if query == "vendor_id":
        return [hex(value)]
    if query == "double_fp_config":  # clinfo prints this bit only where OpenCL defines it, for single precision
        return [flag for flag in value if flag != "CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT"]
    return [str(item) for item in value] if isinstance(value, list) else str(value).split()


def test_every_property_agrees_with_clinfo():
    raw = subprocess.run(["clinfo", "--raw"], capture_output=True, text=True, check=True).stdout
    theirs = {
        name.lower(): re.sub("[|;]", " ", text).split()
        for name, text in re.findall(r"^\[POCL/0\] +CL_(?:DEVICE_)?(\w+) *(.*)$", raw, re.MULTILINE)
    }
    theirs.setdefault("queue_properties", theirs.get("queue_on_host_properties"))  # its name since OpenCL 2.0
    (platform,) = opencl.list_platforms()
    (device,) = platform.devices
    assert (platform.name, device["platform"], device["usable"]) == (POCL, POCL, True)
    unprinted = {"platform", "parent_device", "partition_type", "reference_count", "half_fp_config", "usable"}
    assert set(device) - set(theirs) <= unprinted
    # PoCL derives these from the free memory and the clock of the moment.
    varying = {"global_mem_size", "max_mem_alloc_size", "max_clock_frequency"}
    compared = set(device) & set(theirs) - varying
    assert len(compared) >= 65
    assert {q: as_clinfo_words(q, device[q]) for q in compared} == {q: theirs[q] for q in compared}
    assert device["global_mem_size"] >= device["max_mem_alloc_size"] > 0
    assert re.search(r"local_mem_type +CL_GLOBAL", "\n".join(opencl_lines([platform])))


def test_a_platform_without_devices_of_the_type_is_an_empty_list():
    assert [(p.name, p.devices, p.problem) for p in opencl.list_platforms("gpu")] == [(POCL, (), None)]


def test_no_driver_is_not_an_error(vendors):
    (vendors / "pocl.icd").unlink()
    assert opencl.list_platforms() == []


def test_no_pyopencl_is_not_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    assert opencl.list_platforms() == []


@pytest.mark.parametrize(
    ("handle", "query", "fault", "problem"),
    [
        ("0xFFFFFFFF", "NAME", "os.abort()", "powered down (id 0xFFFFFFFF)"),
        ("device.int_ptr", "VENDOR_ID", "return 0xFFFFFFFF", "powered down (id 0xFFFFFFFF)"),
        ("device.int_ptr", "AVAILABLE", "print('chatter'); return 0", "not available"),
        ("device.int_ptr", "MAX_COMPUTE_UNITS", "os.abort()", "the driver crashed (Abort"),
        ("device.int_ptr", "MAX_COMPUTE_UNITS", "time.sleep(60)", "did not answer in 4 s"),
    ],
)
def test_a_faulty_device_is_listed_as_such_and_costs_no_other(patch_child, handle, query, fault, problem):
    patch_child(FAULTY_DEVICE.format(handle=handle, query=query, fault=fault))
    (platform,) = opencl.list_platforms(timeout_s=4 if "sleep" in fault else 60)
    faulty, sound = platform.devices
    assert not faulty["usable"]
    assert problem in faulty["problem"]
    assert faulty["name"] == ("unknown" if query == "NAME" else sound["name"])
    assert sound["usable"]
    assert sound["max_compute_units"] >= 1
    assert f"unusable, {faulty['problem']}" in "\n".join(opencl_lines([platform]))


def test_a_driver_that_crashes_the_loader_does_not_hide_the_others(patch_child, vendors):
    (vendors / "broken.icd").write_text("libbroken.so\n")
    patch_child("if not os.environ['OCL_ICD_VENDORS'].endswith('pocl.icd'): cl.get_platforms = os.abort")
    broken, pocl = opencl.list_platforms()
    assert (broken.name, broken.devices) == ("broken.icd", ())
    assert "crashed" in broken.problem
    assert (pocl.name, len(pocl.devices)) == (POCL, 1)
