"""Runs a trial again on the simulator, to settle a question about its result."""

from gpureport.engines.interface import Buffers
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.halts import HaltError
from gpureport.engines.simulator.machine import Budget
from gpureport.engines.simulator.simulation import simulate
from gpureport.errors import UserError
from gpureport.worker.probing import likeliest_conditions
from gpureport.worker.trial.model import Trial

_MAX_STEPS = 1_000_000


def simulated(trial: Trial, contents: Buffers, *watchers: Watcher) -> Buffers | None:
    """None where it cannot be done."""
    job = trial.job
    conditions = likeliest_conditions(job.subgroup_sizes)
    try:
        return simulate([contents], job.commands, conditions, watchers, Budget(_MAX_STEPS))[0]
    except (HaltError, UserError):
        return None
