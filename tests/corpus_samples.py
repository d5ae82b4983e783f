"""The corpus of right kernels and their one-edit faulty twins, as samples."""

from pathlib import Path

import yaml
from sample_checks import Sample

FOLDERS = {folder.name: folder for folder in sorted((Path(__file__).parent / "corpus").iterdir())}
FAULTS = {
    f"{name}/{title}": (name, fault)
    for name, folder in FOLDERS.items()
    for title, fault in yaml.safe_load((folder / "faults.yml").read_text()).items()
}
NEEDS_ITS_LARGE_SHAPE = {"saxpy/ignores-folded-grid", "softmax/long-rows-cut-short"}


def sample(name, large=False):
    keys = yaml.safe_load((FOLDERS[name] / "gpureport.yml").read_text())["checks"][name]
    if isinstance(keys["shapes"], list):
        keys["shapes"] = keys["shapes"][-1 if large else 0]
    return Sample((FOLDERS[name] / "kernel.wgsl").read_text(), keys)


def twin(title):
    name, fault = FAULTS[title]
    return sample(name, title in NEEDS_ITS_LARGE_SHAPE).edited(fault["old"], fault["new"])
