"""Runs a shader's text on an engine, with arrays in and arrays out."""

import numpy as np

from gpureport.engines.interface import Dispatch, Job
from gpureport.engines.opening import open_engine
from gpureport.engines.simulator.machine import Budget
from gpureport.engines.simulator.simulation import Conditions, simulate
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module


def kernel_of(text, **overrides):
    return Kernel(parse_module(Source.of(text, "kernel.wgsl")), "main", overrides)


def job_of(kernel, arrays, groups=(1, 1, 1), **options):
    contents = {name: np.ascontiguousarray(array).reshape(-1).view(np.uint8) for name, array in arrays.items()}
    return Job(contents, [Dispatch(kernel, groups, {name: name for name in arrays})], **options)


def outcome_of(label, job):
    engine = open_engine(label)
    engine.prepare(job.dispatches[0].kernel)
    (outcome,) = engine.execute([job])
    return outcome


def run(label, kernel, arrays, groups=(1, 1, 1), **options):
    """The writable buffers afterwards, in the types and shapes that they were given in."""
    outcome = outcome_of(label, job_of(kernel, arrays, groups, **options))
    assert not outcome.halt
    return _as_given(outcome.buffers, arrays)


def simulated(kernel, arrays, groups=(1, 1, 1), max_steps=500_000, **conditions):
    """As `run`, on the simulator under chosen conditions."""
    job = job_of(kernel, arrays, groups)
    (buffers,) = simulate([job.contents], job.commands, Conditions(**conditions), budget=Budget(max_steps))
    return _as_given(buffers, arrays)


def _as_given(buffers, arrays):
    return {name: data.view(arrays[name].dtype).reshape(arrays[name].shape) for name, data in buffers.items()}
