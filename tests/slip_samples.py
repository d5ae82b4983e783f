"""Right kernels with one-edit twins that only give wrong numbers."""

from pathlib import Path

import yaml
from sample_checks import Sample

FOLDERS = {folder.name: folder for folder in sorted((Path(__file__).parent / "slips").iterdir())}
SLIPS = {
    f"{name}/{title}": slip
    for name, folder in FOLDERS.items()
    for title, slip in yaml.safe_load((folder / "faults.yml").read_text()).items()
}


def right(name):
    keys = yaml.safe_load((FOLDERS[name] / "gpureport.yml").read_text())["checks"][name]
    return Sample((FOLDERS[name] / "kernel.wgsl").read_text(), keys)


def slipped(title):
    return right(title.partition("/")[0]).edited(SLIPS[title]["old"], SLIPS[title]["new"])


def edited_line(title):
    return right(title.partition("/")[0]).kernel.partition(SLIPS[title]["old"])[0].count("\n") + 1
