"""Traces a wrong element back, where no hazard explains it: to the operation that spoiled it, or else to its store."""

import contextlib

import numpy as np

from gpureport.engines.simulator.checkers.last_store import LastStore
from gpureport.engines.simulator.checkers.origins import Origins
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.simulation import Conditions
from gpureport.records import replace
from gpureport.results.cases import Finding
from gpureport.worker.judging.explaining import store_role
from gpureport.worker.probing import Run
from gpureport.worker.sanitizer.experiment import Laboratory

_MAX_ORIGINS_TRIED = 6


def traced(
    laboratory: Laboratory, run: Run, conditions: Conditions, finding: Finding, stray_offset: int | None
) -> Finding:
    """The finding as it is, where the simulator cannot tell more."""
    arrangement = run.trial.arrangement
    tensor = (arrangement.inputs | arrangement.outputs).get(finding.buffer or "")
    if not tensor or finding.kind == "unwritten" or not (finding.worst or stray_offset is not None):
        return finding
    offset, index = stray_offset, finding.worst[0].index if finding.worst else ()
    if offset is None:
        chosen = np.zeros(tensor.view.shape, bool)
        chosen[index] = True
        offset = int(tensor.bytes_of(chosen, arrangement.sizes[tensor.buffer]).argmax())

    def is_finite_under(*watchers: Watcher) -> bool:
        (result,) = laboratory.simulate([run], conditions, watchers)
        return not finding.worst or bool(
            np.isfinite(tensor.read((run.starting_contents | result)[tensor.buffer])[index])
        )

    store = LastStore(tensor.buffer, offset, store_role(finding.kind))
    origins = Origins()
    has_no_number = bool(finding.worst) and isinstance(finding.worst[0].got, str)
    try:
        is_reproduced = not is_finite_under(store, *[origins] * has_no_number) and has_no_number
    except HaltError:
        return finding
    if store.places:
        note = f"That element was last stored by {store.invocation}. The store is not known to be the cause."
        finding = replace(finding, places=store.places, detail=f"{finding.detail}\n{note}".lstrip())
    sites = list(origins.found)[:_MAX_ORIGINS_TRIED] if is_reproduced else []
    # An infinity that the kernel absorbs is no fault, so each origin has to show that it reaches this element.
    for chosen_sites in [*([site] for site in sites), *(sites[:count] for count in range(2, len(sites) + 1))]:
        with contextlib.suppress(HaltError):
            if is_finite_under(Origins(frozenset(chosen_sites))):
                message, places = origins.found[chosen_sites[-1]]
                return replace(
                    finding,
                    message=f"{message}, and so {finding.message}",
                    detail="",
                    places=(*places[:3], *store.places[:1]),
                )
    return finding
