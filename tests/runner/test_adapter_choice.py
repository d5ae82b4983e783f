import pytest

from gpureport.engines.webgpu.adapters import adapter_label, vendor_name
from gpureport.results.adapters import Adapter
from gpureport.runner.adapters import choose


def adapter(name, vendor, device_type, backend, selected=False):
    limits = dict.fromkeys(name for name in Adapter.__annotations__ if name.startswith("max_"))
    return Adapter(
        label=adapter_label(name, backend),
        name=name,
        vendor=vendor,
        device_type=device_type,
        backend=backend,
        driver="",
        shader_f16=True,
        selected=selected,
        **limits,
    )


ADAPTERS = [
    adapter("NVIDIA H100 80GB HBM3", "NVIDIA", "DiscreteGpu", "Vulkan", selected=True),
    adapter("llvmpipe (LLVM 15.0.6, 256 bits)", "Mesa", "Cpu", "Vulkan"),
    adapter("NVIDIA H100 80GB HBM3/PCIe/SSE2", "NVIDIA", "Other", "OpenGL"),
]
CARD, LAVAPIPE, CARD_GL = "nvidia-h100-80gb-hbm3", "lavapipe", "nvidia-h100-80gb-hbm3-gl"


@pytest.mark.parametrize(
    ("use", "labels"),
    [
        ([], [CARD, LAVAPIPE]),
        (["ALL"], [CARD, LAVAPIPE, CARD_GL]),
        (["Hardware"], [CARD]),
        (["software"], [LAVAPIPE]),
        (["selected"], [CARD]),
        (["VULKAN"], [CARD, LAVAPIPE]),
        (["opengl", "mesa"], [LAVAPIPE, CARD_GL]),
        (["nvidia"], [CARD]),
        (["H100"], [CARD]),
        (["hbm3-gl"], [CARD_GL]),
        (["metal"], []),
    ],
)
def test_selectors(use, labels):
    assert [adapter.label for adapter in choose(ADAPTERS, use)] == labels


@pytest.mark.parametrize(
    ("vendor_id", "backend", "name"),
    [
        (0x1002, "Vulkan", "AMD"),
        (0x1022, "Vulkan", "AMD"),
        (0, "Metal", "Apple"),
        (0, "OpenGL", "unknown"),
        (0x1AE0, "Vulkan", "0x1ae0"),
    ],
)
def test_vendor_names(vendor_id, backend, name):
    assert vendor_name(vendor_id, backend) == name


def test_labels_hold_no_versions():
    assert adapter_label("AMD Radeon RX 6800 (navi21, LLVM 15.0.7, DRM 3.49)", "OpenGL") == "amd-radeon-rx-6800-gl"
    assert adapter_label("Intel(R) Arc(tm) A770 Graphics (DG2)", "Vulkan") == "intel-arc-a770-graphics"
