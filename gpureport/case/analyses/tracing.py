"""Traces a wrong element back, where no hazard explains it: to the operation that spoiled it, or else to its store."""

import contextlib

import numpy as np

from gpureport.case.context import Context
from gpureport.case.evidence import Failure, StrayWrite, Trace
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.tracers.origins import LastStore, Origins
from gpureport.errors import UserError

_MAX_ORIGINS_TRIED = 6


def trace(context: Context, failure: Failure) -> Trace | None:
    """None where the simulator cannot tell more."""
    run, fault, arrangement = failure.run, failure.fault, failure.run.trial.arrangement
    tensor = (arrangement.inputs | arrangement.outputs).get(fault.tensor or "") if fault else None
    if not (fault and tensor) or failure.kind == "unwritten" or run.rewriter:
        return None
    if fault.elements:
        index, chosen = fault.elements.worst[0], np.zeros(tensor.view.shape, bool)
        chosen[index] = True
        offset = int(tensor.bytes_of(chosen, arrangement.sizes[tensor.buffer]).argmax())
    elif isinstance(fault, StrayWrite) and fault.offset is not None:
        index, offset = None, fault.offset
    else:
        return None

    def is_finite_under(*watchers: Watcher) -> bool:
        (result,) = context.simulate([run.job], watchers, conditions=failure.conditions)
        return index is None or bool(np.isfinite(tensor.read((run.starting_contents | result)[tensor.buffer])[index]))

    store, origins = LastStore(tensor.buffer, offset), Origins()
    has_number = not fault.elements or np.isfinite(fault.elements.got[index])
    try:
        is_finite = is_finite_under(store) if has_number else is_finite_under(store, origins)
    except (HaltError, UserError):
        return None
    sites = [] if is_finite else list(origins.found)[:_MAX_ORIGINS_TRIED]
    # An infinity that the kernel absorbs is no fault, so each origin has to show that it reaches this element.
    for mended in [*([site] for site in sites), *(sites[:count] for count in range(2, len(sites) + 1))]:
        with contextlib.suppress(HaltError):
            if is_finite_under(Origins(frozenset(mended))):
                return Trace(failure, store.found, origins.found[mended[-1]])
    return Trace(failure, store.found, None)
