"""Measures what the sanitizer costs, as ratios within one run. Linux only.

Usage: python benchmarks/sanitizer_speed.py [--only NAME] [--rounds N]
"""

import argparse
import compileall
import json
import statistics
import tempfile
from itertools import chain
from pathlib import Path

import yaml
from verdict_speed import GPUREPORT, HERE, command_for, time_and_peak

from gpureport.case.context import Context
from gpureport.config.loader import load_config
from gpureport.engines.interface import textures_in
from gpureport.plan.cases import plan_cases
from gpureport.plan.request import CaseRequest

CONFIG = HERE / "large/gpureport.yml"


def buffer_bytes(planned):
    """As a GPU holds them."""
    context = Context(planned.check, CaseRequest(planned.check.name, planned.shape, "simulator"))
    arrangement = next(context.maker.trials(context.families)).arrangement
    textures = textures_in(arrangement.commands)
    texels = sum(each.starts[-1] * each.format.texel_bytes for each in textures.values())
    return texels + sum(size for name, size in arrangement.sizes.items() if name not in textures)


def measure(planned, rounds):
    """Whole commands. Memory is the worker's peak above that of a tiny case."""
    name = planned.check.name
    check = yaml.safe_load(CONFIG.read_text())["checks"][name]
    check["wgsl"] = str(CONFIG.parent / check["wgsl"])
    variants = {
        "idle": (dict.fromkeys(planned.shape, 16), ["sanitize"]),
        "plain": (planned.shape, "none"),
        "sanitized": (planned.shape, ["sanitize"]),
    }
    with tempfile.TemporaryDirectory() as scratch:
        measured = {key: [] for key in variants}
        for key, (shape, probes) in chain.from_iterable([variants.items()] * rounds):
            arguments = command_for(Path(scratch), key, {name: check | {"shapes": dict(shape), "probes": probes}})
            measured[key].append(time_and_peak([*GPUREPORT, *arguments, "--timeout", "600"]))
        (case,) = json.loads(Path(scratch, "sanitized/report.json").read_text())["cases"]
    seconds, peaks = (
        {key: statistics.median(each[column] for each in own) for key, own in measured.items()} for column in (0, 1)
    )
    plain, sanitized = ((peaks[key] - peaks["idle"]) / buffer_bytes(planned) for key in ("plain", "sanitized"))
    print(
        f"{planned.name}: {seconds['plain']:.1f} s with no probe, {seconds['sanitized']:.1f} s sanitized,"
        f" {seconds['sanitized'] / seconds['plain']:.2f}x; memory {sanitized:.1f}x its buffers,"
        f" and {plain:.1f}x with no probe;"
        f" {case['not_applied'].get('sanitize', 'simulated whole')}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="NAME", help="of a check")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "gpureport", quiet=1)  # as installing it would
    for planned in plan_cases(load_config(CONFIG)):
        if not options.only or planned.check.name in options.only:
            measure(planned, options.rounds)
