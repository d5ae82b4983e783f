"""Holds a GPU's subgroup matrices to gpureport's bounds, through Dawn: on_gpu.py [gpureport.yml ...]

Each family of values of each case is held to its reference. It is also held to the simulator's result, by the bound
that a check with no reference gets. Only cases of one dispatch on whole buffers can be run.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import wgpudawn
from wgpudawn.backends.dawn.extras import set_instance_extras

from gpureport.case.context import Context
from gpureport.case.differential import Basis, MayDiffer
from gpureport.config.loader import load_config
from gpureport.numerics.judge import compare
from gpureport.plan.cases import plan_cases
from gpureport.plan.request import CaseRequest
from gpureport.records import replace

FEATURES = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"]


def on_dawn(device, job):
    (dispatch,) = job.dispatches
    kernel, usage = dispatch.kernel, "STORAGE|UNIFORM|COPY_SRC"
    stage = {"module": device.create_shader_module(code=kernel.module.source.text), "entry_point": kernel.entry.name}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    buffers = {name: device.create_buffer_with_data(data=data, usage=usage) for name, data in job.contents.items()}
    entries = [
        {"binding": x.binding, "resource": {"buffer": buffers[dispatch.buffers[x.name]]}} for x in kernel.buffers
    ]
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    compute.dispatch_workgroups(*dispatch.groups)
    compute.end()
    device.queue.submit([encoder.finish()])
    return {name: np.frombuffer(device.queue.read_buffer(buffer), np.uint8) for name, buffer in buffers.items()}


def comparisons(run, case):
    """Each with its family of values, and what the result was held to."""
    context = Context(case.check, CaseRequest(case.check.name, case.shape, "simulator"))
    for recipe in context.maker.recipes(context.families):
        trial, family = context.maker.trial(recipe), recipe.values.family
        result, (simulated,) = run(trial.job), context.simulate([trial.job])
        arrangement = replace(trial.arrangement, unreferenced=tuple(trial.expectations))
        bare = replace(trial, arrangement=arrangement, expectations={})
        other = context.new_differential().first_result(bare, simulated, Basis("simulator"))
        for name, expectation in trial.expectations.items():
            got = trial.read(name, result)
            yield family, "reference", compare(got, expectation)
            yield family, "simulator", other.hold(name, got, bare, MayDiffer(rounds=True)).comparison


@np.errstate(all="ignore")
def report(run, paths):
    """Whether every element lay within its bounds."""
    passed = True
    for case in (case for path in paths for case in plan_cases(load_config(Path(path)))):
        found = list(comparisons(run, case))
        used = max(each.share.max() for _, basis, each in found if basis == "reference")
        outside = [f"{x.wrong.sum()} for {family} and the {basis}" for family, basis, x in found if not x.passed]
        print(f"{case.name}: {len(found) // 2} runs; {used:.1%} of the reference's bound; outside: {outside or 'none'}")
        passed &= not outside
    return passed


def open_dawn():
    set_instance_extras(enable_toggles=["allow_unsafe_apis", "vulkan_enable_f16_on_nvidia"])
    adapter = wgpudawn.gpu.request_adapter_sync()
    print(adapter.summary)
    return adapter.request_device_sync(required_features=FEATURES)


if __name__ == "__main__":
    configs = sys.argv[1:] or [Path(__file__).with_name("gpureport.yml")]
    sys.exit(not report(partial(on_dawn, open_dawn()), configs))
