"""Measures what the sanitizer costs, as ratios within one run. Linux only.

Usage: python benchmarks/sanitizer_speed.py [checkers] [cases] [--only NAME] [--rounds N]
"""

import argparse
import compileall
import json
import statistics
import tempfile
import time
from itertools import chain
from pathlib import Path

import numpy as np
import yaml
from verdict_speed import GPUREPORT, HERE, command_for, time_and_peak

from gpureport.case.allocator import freed_memory_kept
from gpureport.case.context import Context, Purpose
from gpureport.case.evidence import Sanitized
from gpureport.case.runs import Run
from gpureport.case.sanitizer.experiment import Experiment
from gpureport.case.sanitizer.work import Work, stale_bytes
from gpureport.config.loader import load_config
from gpureport.engines.interface import textures_in
from gpureport.engines.simulator.simulation import Conditions
from gpureport.engines.simulator.tracers.coverage import Coverage
from gpureport.plan.cases import plan_cases
from gpureport.plan.request import CaseRequest

CONFIG = HERE / "large/gpureport.yml"


def work_of(planned):
    context = Context(planned.check, CaseRequest(planned.check.name, planned.shape, "simulator", budget=100))
    trial = next(context.maker.trials(context.families))
    return Work(context, Purpose.SANITIZING, [Run(trial)], stale_bytes(trial))


def cpu_s(work, watchers):
    started = time.process_time()
    work.simulate(watchers, Conditions())
    return time.process_time() - started


@np.errstate(all="ignore")
def checkers(name, smaller, larger, rounds):
    """One simulation of the smaller shape, bare and under all the checkers."""
    work, times = work_of(smaller), []
    with freed_memory_kept():
        for _ in range(rounds):
            watchers = Experiment(work, Conditions(), Sanitized(("sanitize",))).watchers
            times.append((cpu_s(work, []), cpu_s(work, [Coverage(), *watchers])))
    bare, checked = map(statistics.median, zip(*times, strict=True))
    print(f"{smaller.name}: {bare:.3f} s bare, {checked:.3f} s with the checkers, {checked / bare:.2f}x")


def buffer_bytes(planned):
    """As a GPU holds them."""
    arrangement = work_of(planned).runs[0].trial.arrangement
    textures = textures_in(arrangement.commands)
    texels = sum(each.starts[-1] * each.format.texel_bytes for each in textures.values())
    return texels + sum(size for name, size in arrangement.sizes.items() if name not in textures)


def cases(name, smaller, larger, rounds):
    """Whole commands. Memory is the worker's peak above that of a tiny case."""
    check = yaml.safe_load(CONFIG.read_text())["checks"][name]
    check["wgsl"] = str(CONFIG.parent / check["wgsl"])
    variants = {
        "idle": (dict.fromkeys(larger.shape, 16), ["sanitize"]),
        "plain": (larger.shape, "none"),
        "tenth": (smaller.shape, ["sanitize"]),
        "sanitized": (larger.shape, ["sanitize"]),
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
    plain, sanitized = ((peaks[key] - peaks["idle"]) / buffer_bytes(larger) for key in ("plain", "sanitized"))
    print(
        f"{larger.name}: {seconds['plain']:.1f} s with no probe, {seconds['sanitized']:.1f} s sanitized,"
        f" {seconds['sanitized'] / seconds['plain']:.2f}x; {seconds['sanitized'] / seconds['tenth']:.1f}x a tenth of"
        f" its size; memory {sanitized:.1f}x its buffers, and {plain:.1f}x with no probe;"
        f" {case['not_applied'].get('sanitize', 'simulated whole')}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["checkers", "cases"])
    parser.add_argument("--only", action="append", metavar="NAME", help="of a check")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "gpureport", quiet=1)  # as installing it would
    planned = plan_cases(config := load_config(CONFIG))
    for part in options.parts:
        for name in options.only or [check.name for check in config.checks]:
            shapes = [each for each in planned if each.check.name == name]
            {"checkers": checkers, "cases": cases}[part](name, *shapes, options.rounds)
