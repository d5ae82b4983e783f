"""The arrays of a failing run, for the user to load."""

import io

import numpy as np

from gpureport.worker.judging.faults import Fault
from gpureport.worker.probing import Run

MAX_SAVED_BYTES = 16 << 20


def saved_arrays(run: Run, fault: Fault | None) -> bytes | None:
    """An .npz of the run's inputs and result, unless it would be over the cap."""
    arrays = {f"input.{name}": each.stored for name, each in run.trial.inputs.items()}
    if fault and fault.expectation and fault.got is not None:
        arrays["got"] = fault.got
        if fault.has_wanted_values:
            arrays |= {"wanted": fault.expectation.wanted, "allowed": fault.expectation.allowed}
    if sum(array.nbytes + 1024 for array in arrays.values()) > MAX_SAVED_BYTES:
        return None
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    return stream.getvalue()
