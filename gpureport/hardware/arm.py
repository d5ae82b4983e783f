"""Names of Arm cores, from the implementer and part numbers in their MIDR register."""

import re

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


def core_families(cpuinfo: str) -> tuple[str, ...]:
    """Each kind of core in the text of /proc/cpuinfo, once. Empty on other architectures."""
    implementers, parts = (
        [int(number, 16) for number in re.findall(rf"^CPU {field}\s*:\s*0x([0-9a-fA-F]+)", cpuinfo, re.MULTILINE)]
        for field in ("implementer", "part")
    )
    return tuple(dict.fromkeys(map(_family, implementers, parts)))


def apple_family(model: str) -> tuple[str, ...]:
    """macOS hides the register, but its model name starts with the family."""
    return tuple(re.findall(r"^Apple [AM]\d+", model))


def _family(implementer: int, part: int) -> str:
    maker = _IMPLEMENTERS.get(implementer, f"implementer {implementer:#04x}")
    return _PARTS.get(implementer, {}).get(part, f"{maker} part {part:#05x}")
