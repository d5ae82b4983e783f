"""The three checks of `info --check`. They are an ordinary config, run by the same code as any other."""

from gpureport.config.loader import CATALOG, load_config
from gpureport.config.model import Check
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope, tolerance_figures
from gpureport.plan.sweeps import expand_shapes
from gpureport.results.adapters import Adapter, SelfCheck
from gpureport.runner.messages import Done, Task
from gpureport.runner.pool import Pool


def run_self_check(pool: Pool, adapter: Adapter) -> list[SelfCheck]:
    return [_run(pool, adapter, check) for check in load_config(CATALOG / "info/check.yml").checks]


def _run(pool: Pool, adapter: Adapter, check: Check) -> SelfCheck:
    (shape,) = expand_shapes(check, check.sweeps)
    figures = tolerance_figures(Scope(check, shape), check.tolerance)
    assert figures
    request = CaseRequest(check.name, shape, adapter.label)
    outcome = pool.call(Task("gpureport.case.pipeline:run_case", (request,), adapter=adapter.label, shared=check))
    if not isinstance(outcome, Done):
        return SelfCheck(check.name, None, figures.abs, False, outcome.message)
    case = outcome.value.case
    return SelfCheck(check.name, case.max_abs_err, figures.abs, case.status == "passed", case.message)
