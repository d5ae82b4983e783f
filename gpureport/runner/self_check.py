"""The three checks of `info --check`. They are an ordinary config, run by the same code as any other."""

from gpureport.config.loader import CATALOG, load_config
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope, tolerance_figures
from gpureport.plan.sweeps import expand_shapes
from gpureport.results.adapters import Adapter, SelfCheck
from gpureport.runner.messages import Done, Task
from gpureport.runner.pool import Pool

CONFIG = CATALOG / "info/check.yml"


def run_self_check(pool: Pool, adapter: Adapter) -> list[SelfCheck]:
    results = []
    for check in load_config(CONFIG).checks:
        (shape,) = expand_shapes(check, check.sweeps)
        figures = tolerance_figures(Scope(check, shape), check.tolerance)
        assert figures
        request = CaseRequest(check.name, shape, adapter.label)
        outcome = pool.call(
            Task("gpureport.worker.case.running:run_case", (request,), adapter=adapter.label, shared=check)
        )
        if isinstance(outcome, Done):
            case = outcome.value.case
            results.append(SelfCheck(check.name, case.max_abs_err, figures.abs, case.status == "passed", case.message))
        else:
            results.append(SelfCheck(check.name, None, figures.abs, False, outcome.message))
    return results
