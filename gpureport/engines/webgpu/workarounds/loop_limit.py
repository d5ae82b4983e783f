"""Tells whether Mesa 22.3's llvmpipe cut a kernel's loops short, as it does after 65,535 passes in all."""

import numpy as np

from gpureport.engines.interface import Buffers, Job, LoopsCut, Outcome
from gpureport.wgsl.kernel import MAX_PLACES, Kernel
from gpureport.wgsl.rewrite import Rewrite, added_buffer

FLAG = "gpureport_cap"
CONTENTS = {FLAG: np.array([2, 0], np.uint32).view(np.uint8)}
MOST_PASSES = 65_535


def watch(kernel: Kernel) -> Rewrite:
    """Once the budget is spent, every loop runs once: so does this last one, which should run twice."""
    after = f"""var gpureport_passes = 0u;
    for (var i = 0u; i < {FLAG}[0]; i++) {{ gpureport_passes = gpureport_passes * 2u + 1u; }}
    if gpureport_passes != 3u {{ {FLAG}[1] = 1u; }}"""
    return Rewrite(declarations=added_buffer(kernel, FLAG, "read_write", "array<u32, 2>"), after=after)


def outcome_of(job: Job, buffers: Buffers) -> Outcome:
    if FLAG not in buffers or not buffers.pop(FLAG).view(np.uint32)[1]:
        return Outcome(buffers)
    # The last loop of a watched kernel is the one that `watch` added.
    loops = (each.kernel.places(each.kernel.loops[:-1]) for each in job.dispatches)
    places = tuple(dict.fromkeys(place.with_role("loop") for own in loops for place in own))[:MAX_PLACES]
    return Outcome(buffers, LoopsCut(MOST_PASSES, places=places))
