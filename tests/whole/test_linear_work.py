"""Twice the shader takes about twice the work. Work is counted in lines run and bytes held, never in seconds."""

import sys
import tracemalloc

import numpy as np
import pytest
from engines.running import kernel_of
from large_shaders import LOOPS, POINTERS

from gpureport.engines.simulator.compiler import compiled
from gpureport.engines.webgpu.workarounds.refusals import avoid_refusals


def work_of(analyse, text):
    kernel, lines, tracer = kernel_of(text), 0, sys.gettrace()
    assert not kernel.errors

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    tracemalloc.start()
    sys.settrace(count)
    try:
        analyse(kernel)
        return np.array([lines, tracemalloc.get_traced_memory()[1]])
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()


def growth(analyse, shader):
    """With four times the items: 4 if linear, and up to 16 if quadratic."""
    work_of(analyse, shader(2))  # fills the caches
    return max(work_of(analyse, shader(400)) / work_of(analyse, shader(100)))


@pytest.mark.parametrize("name", LOOPS)
def test_finding_what_ends_each_loop(name):
    assert growth(lambda kernel: compiled(kernel, False, False), LOOPS[name]) < 5.5


@pytest.mark.parametrize("name", POINTERS)
def test_following_pointers(name):
    def analyse(kernel):
        avoid_refusals(kernel)
        assert kernel.analysis
        for variable in (*kernel.buffers, *kernel.workgroup_variables):
            assert kernel.accesses(variable)

    assert growth(analyse, POINTERS[name]) < 5.5
