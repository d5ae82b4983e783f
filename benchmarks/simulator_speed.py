"""Times the simulator against wgsl_reflect's interpreter on the corpus: simulator_speed.py node_modules/wgsl_reflect

Both get the same bytes, and both results are held to the check's own reference. Only the dispatches are timed, after a
round that warms both up. The two take turns, and the least time of each counts.
"""

import argparse
import base64
import json
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

from gpureport.case.trial.making import TrialMaker
from gpureport.case.trial.passes import resolve_passes
from gpureport.config.loader import load_config
from gpureport.engines.simulator.simulation import Simulator
from gpureport.numerics.judge import compare
from gpureport.numerics.values import UNIFORM
from gpureport.plan.blueprint import blueprint_of
from gpureport.plan.scope import Scope
from gpureport.wgsl.rewrite import Edit, apply_edits
from gpureport.wgsl.semantics.tree import Use
from gpureport.wgsl.types import StructType

HERE = Path(__file__).parent
ROUNDS = 3
GOAL = 20


class CannotRunError(Exception):
    pass


def shapes(elements):
    """Those at which each kernel's first input has about that many elements."""
    side = round(elements**0.5)
    return {
        **{name: {"n": elements} for name in ("affine", "dot", "gelu", "histogram", "saxpy")},
        **{name: {"rows": side, "cols": side} for name in ("layer_norm", "mean_square_f16", "row_sum", "softmax")},
        "matmul": {"m": side, "k": side, "n": 16},
        "relu": {"n": elements, "width": 32},
    }


def trial_of(name, shape):
    (check,) = load_config(HERE.parent / "tests/corpus" / name / "gpureport.yml").checks
    scope = Scope(check, shape)
    return next(TrialMaker(blueprint_of(scope, resolve_passes(scope, 0)), 0).trials((UNIFORM.family,)))


def on_simulator(trial):
    started = time.perf_counter()
    (outcome,) = Simulator().execute([trial.job])
    return time.perf_counter() - started, outcome.buffers


def spelt_for_wgsl_reflect(kernel):
    """Version 1.6 reads @workgroup_size(64) as 6x4, cannot load a uniform that is no struct, and stops at `enable`."""
    module = kernel.module
    edits = [Edit.replace(directive, "") for directive in module.directives]
    edits += [Edit.replace(kernel.entry.syntax.attributes["workgroup_size"], f"@workgroup_size{kernel.workgroup_size}")]
    bare = [each for each in kernel.buffers if each.space == "uniform" and not isinstance(each.type, StructType)]
    edits += [Edit.replace(module.declarations[each.name].type, f"Holds_{each.name}") for each in bare]
    edits += [Edit.insert(term.end, ".value") for term in kernel.terms if isinstance(term, Use) and term.target in bare]
    structs = [f"struct Holds_{each.name} {{ value: {each.type} }}\n" for each in bare]
    return "".join(structs) + apply_edits(module.source.text, edits)


def on_wgsl_reflect(node, trial):
    dispatches = [
        {
            "text": spelt_for_wgsl_reflect(each.kernel),
            "entry": each.kernel.entry.name,
            "groups": each.groups,
            "bindings": [
                {"group": variable.group, "binding": variable.binding, "buffer": each.buffers[variable.name]}
                for variable in each.kernel.buffers
            ],
        }
        for each in trial.arrangement.dispatches
    ]
    contents = {name: base64.b64encode(content).decode() for name, content in trial.contents.items()}
    print(json.dumps({"contents": contents, "dispatches": dispatches}), file=node.stdin, flush=True)
    answer = json.loads(node.stdout.readline())
    if "error" in answer:
        raise CannotRunError(f"wgsl_reflect stops: {answer['error']}")
    buffers = {name: np.frombuffer(base64.b64decode(text), np.uint8) for name, text in answer["buffers"].items()}
    return answer["seconds"], buffers


def is_right(trial, buffers):
    outputs = trial.arrangement.outputs
    return all(
        compare(outputs[name].read(buffers[outputs[name].buffer]), each).passed
        for name, each in trial.expectations.items()
    )


def least_seconds(node, trial):
    rounds = []
    for _ in range(ROUNDS + 1):
        ours, our_buffers = on_simulator(trial)
        if not is_right(trial, our_buffers):
            raise SystemExit("the simulator gives a wrong result")
        theirs, their_buffers = on_wgsl_reflect(node, trial)
        if not is_right(trial, their_buffers):
            raise CannotRunError("wgsl_reflect gives a wrong result")
        rounds.append((ours, theirs))
    return map(min, zip(*rounds[1:], strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the folder that `npm install wgsl_reflect` makes")
    parser.add_argument("--elements", type=int, default=16384, help="the size of each kernel's work")
    args = parser.parse_args()
    command = ["node", HERE / "wgsl_reflect_side.mjs", args.package.resolve()]
    ratios = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        for name, shape in shapes(args.elements).items():
            try:
                ours, theirs = least_seconds(node, trial_of(name, shape))
            except CannotRunError as error:
                print(f"{name}: left out, {error}")
            else:
                ratios.append(theirs / ours)
                print(f"{name} {shape}: {ours * 1000:.2f} ms against {theirs * 1000:.1f} ms, {ratios[-1]:.1f}x")
    median = statistics.median(ratios or [0])
    print(f"median of {len(ratios)} kernels: {median:.1f} times wgsl_reflect's speed")
    return 0 if median >= GOAL else 1


if __name__ == "__main__":
    raise SystemExit(main())
