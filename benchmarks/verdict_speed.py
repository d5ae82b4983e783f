"""Measures how fast gpureport gives a verdict, against plain_script.py in the same run. Linux only.

Usage: python benchmarks/verdict_speed.py [check] [suite] [scale] [release] [large] [--rounds N]
"""

import argparse
import compileall
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
import yaml

HERE = Path(__file__).parent
CORPUS = HERE.parent / "tests/corpus"
GPUREPORT = [sys.executable, "-m", "gpureport"]
PLAIN = [sys.executable, str(HERE / "plain_script.py")]
LEAST_ROUNDS, LARGE_ROUNDS, RESAMPLES = 5, 3, 2000
LAST_RELEASE, ITS_COMMIT = "0.2.0", "2fd6dac"
# Reports the parent's own peak memory; the usual figure for a process tree is that of its largest member.
WITH_PEAK = (
    "import sys; from gpureport.cli.main import main; main(sys.argv[2:]);"
    "open(sys.argv[1], 'w').write(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def wall_s(command, **environment):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - started


def timed_rounds(count, *commands):
    """Each command once a round, in random order. A first round in the given order fills the caches."""
    for command in commands:
        wall_s(command)
    rounds = [[0.0] * len(commands) for _ in range(count)]
    for times in rounds:
        for index in random.sample(range(len(commands)), len(commands)):
            times[index] = wall_s(commands[index])
    return rounds


def medians(rounds):
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def rate_interval(rounds):
    """Of the first command's rate as a multiple of the second's: 95%, by resampling the rounds."""
    resampled = (medians(random.choices(rounds, k=len(rounds))) for _ in range(RESAMPLES))
    low, *_, high = statistics.quantiles([other / own for own, other in resampled], n=40)
    return low, high


def corpus_check(name, **keys):
    check = yaml.safe_load((CORPUS / name / "gpureport.yml").read_text())["checks"][name]
    return check | {"wgsl": str(CORPUS / name / "kernel.wgsl")} | keys


def command_for(folder, name, checks):
    (folder / f"{name}.yml").write_text(yaml.safe_dump({"checks": checks}, sort_keys=False))
    return ["-c", str(folder / f"{name}.yml"), "-o", str(folder / name)]


def check(folder, count):
    ours, plain = medians(timed_rounds(count, [*GPUREPORT, "info", "--check"], [*PLAIN, "check"]))
    print(f"info --check: {ours:.2f} s against {plain:.2f} s, {ours / plain:.2f}x the script's time")
    first = statistics.median(
        wall_s([*GPUREPORT, "info", "--check"], XDG_CACHE_HOME=str(folder / f"ours{turn}"))
        / wall_s([*PLAIN, "check"], XDG_CACHE_HOME=str(folder / f"plain{turn}"))
        for turn in range(count)
    )
    print(f"info --check, both with empty caches: {first:.2f}x the script's time")


def suite(folder, count):
    for name, cases, flags in (("probes", 44, []), ("quick", 668, ["--quick"])):
        shapes = [(1 + index // 16, 1 + index % 16) for index in range(cases // 2)]
        checks = {
            "matmul": corpus_check("matmul", shapes=[{"m": 5, "k": k, "n": n} for k, n in shapes]),
            "softmax": corpus_check("softmax", shapes=[{"rows": 2, "cols": 16 * k + n} for k, n in shapes]),
        }
        report = folder / name / "report.json"
        command = [*GPUREPORT, *command_for(folder, name, checks), *flags, "--jobs", "2"]
        rounds = timed_rounds(count, command, [*PLAIN, "suite", str(report)])
        (ours, plain), (low, high) = medians(rounds), rate_interval(rounds)
        runs = sum(case["runs"] for case in json.loads(report.read_text())["cases"])
        print(
            f"{runs:,} runs, {cases} cases, {name}: {ours:.2f} s against {plain:.2f} s, {plain / ours:.2f}x the rate"
            f" (95% interval {low:.2f} to {high:.2f})"
        )


def scale(folder):
    def measure(name, cases):
        shapes = {"n": list(range(1, 101)), "width": 32, "copy": list(range(cases // 100))}
        arguments = command_for(folder, name, {"relu": corpus_check("relu", shapes=shapes)})
        seconds = wall_s([sys.executable, "-c", WITH_PEAK, str(folder / "peak"), *arguments, "--quick"])
        return seconds, int((folder / "peak").read_text()) / 1000

    (small, _), (large, peak_mb) = measure("small", 1000), measure("large", 10_000)
    print(
        f"1,000 to 10,000 cases: {small:.1f} s to {large:.1f} s, {large / small:.1f}x; parent's peak {peak_mb:.0f} MB"
    )


def both_versions(folder):
    """The commands of this checkout, and of the last release."""
    command = ["git", "archive", ITS_COMMIT, "gpureport"]
    archive = subprocess.run(command, cwd=HERE.parent, check=True, capture_output=True)
    subprocess.run(["tar", "-x", "-C", str(folder)], input=archive.stdout, check=True)
    compileall.compile_dir(folder / "gpureport", quiet=1)
    # -P keeps the working folder's own package off the path.
    return [["env", f"PYTHONPATH={root}", sys.executable, "-P", "-m", "gpureport"] for root in (HERE.parent, folder)]


def release(folder, count):
    checks = {kernel.parent.name: corpus_check(kernel.parent.name) for kernel in sorted(CORPUS.glob("*/kernel.wgsl"))}
    arguments = [*command_for(folder, "right", checks), "--jobs", "2"]
    commands = both_versions(folder)
    ours, released = medians(timed_rounds(count, *([*command, *arguments] for command in commands)))
    print(
        f"{len(checks)} right kernels: {ours:.1f} s against {released:.1f} s in {LAST_RELEASE},"
        f" {ours / released:.2f}x the time"
    )


def time_and_peak(command):
    """The peak is that of the largest process, in bytes."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                for each in process.children(recursive=True):
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peak = max(peak, 1024 * int(status.split("VmHWM:")[1].split()[0]))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait((time.perf_counter() - started) / 40)  # looking takes time from the command
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, peak


def large(folder):
    elements = 10_000_000
    buffer_bytes = 2 * 4 * elements
    for name, shape in (("saxpy", {"n": elements}), ("softmax", {"rows": 5000, "cols": 2000})):
        idle, full = (
            [*command_for(folder, f"{name}{index}", {name: corpus_check(name, shapes=each)}), "--timeout", "900"]
            for index, each in enumerate((dict.fromkeys(shape, 3), shape))
        )
        rounds = []
        for _ in range(LARGE_ROUNDS):
            (_, least), (seconds, peak) = time_and_peak([*GPUREPORT, *idle]), time_and_peak([*GPUREPORT, *full])
            rounds.append((seconds, (peak - least) / buffer_bytes))
        seconds, memory = medians(rounds)
        print(f"{name} of {elements:,} elements: {seconds:.1f} s, and {memory:.1f}x its buffers above idle")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument(
        "--rounds", type=int, default=LEAST_ROUNDS, help="for check, suite and release (default: %(default)s)"
    )
    if (options := parser.parse_args()).rounds < LEAST_ROUNDS:
        parser.error(f"an interval needs at least {LEAST_ROUNDS} rounds")
    parts = {part.__name__: partial(part, count=options.rounds) for part in (check, suite, release)}
    parts |= {part.__name__: part for part in (scale, large)}
    compileall.compile_dir(HERE.parent / "gpureport", quiet=1)  # as installing it would
    for chosen in options.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[chosen](Path(scratch))
