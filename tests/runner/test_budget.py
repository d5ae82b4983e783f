"""--budget, from the command line and the API to the simulations and the reports."""

import math
import shlex
import sys

import pytest
import yaml
from sample_checks import elementwise, serial

import gpureport
from gpureport.case.context import Purpose, SimulationBudget
from gpureport.cli.main import main
from gpureport.engines.simulator.halts import OverBudgetError

LONG_SUM = serial("var s = 0.0; for (var i = 0u; i < n; i++) { s += x[i]; } y[0] = s;", "sum(x)", sizes=[900])
WRONG = elementwise("v + 1", "x").with_keys(shapes={"n": 5})


def limits(purpose, factor):
    """The steps for one simulation, and for all of the purpose's."""
    budget = SimulationBudget(5_000_000, factor)
    with budget.simulation(purpose, None) as one:
        one.steps = math.inf
    with pytest.raises(OverBudgetError) as raised, budget.simulation(purpose, None):
        pass
    return one.max_steps, raised.value.halt.amount


@pytest.mark.parametrize("purpose", Purpose)
def test_every_purpose_grows_and_only_the_sanitizers_and_the_analyses_shrink(purpose):
    one, share = limits(purpose, 1)
    assert limits(purpose, 4) == (one * 4, share * 4)
    shrinks = purpose in (Purpose.SANITIZING, Purpose.SAMPLING, Purpose.ANALYSING)
    assert limits(purpose, 0.25) == ((one / 4, share / 4) if shrinks else (one, share))


def test_a_larger_budget_sanitizes_what_did_not_fit(run_sample):
    assert "budget of 1,000 steps" in run_sample(LONG_SUM, budget=0.0002).cases[0].not_applied["sanitize"]
    assert "steps" not in run_sample(LONG_SUM, budget=0.1).cases[0].not_applied.get("sanitize", "")


@pytest.mark.parametrize("factor", [5e-324, sys.float_info.max])
def test_the_extremes_run(run_sample, factor):
    assert run_sample(elementwise("v", "x"), budget=factor).passed


def test_the_simulator_as_an_adapter_keeps_its_own_limit(run_sample):
    assert run_sample(LONG_SUM, use=["simulator"], budget=1e-6).passed


@pytest.mark.parametrize("factor", ["1", "0.123456789", "10"])
def test_every_report_and_the_rerun_command_name_a_changed_budget(project, tmp_path, monkeypatch, capsys, factor):
    project(WRONG.config, WRONG.kernel)
    monkeypatch.chdir(tmp_path)
    assert main(["--adapter", "lavapipe", "--jobs", "1", "--budget", factor, "-o", "out"]) == 1
    console, short = capsys.readouterr().out, f"{float(factor):g}"
    (rerun,) = (shlex.split(line) for line in console.splitlines() if "Rerun:" in line)
    said = [
        rerun[-2:] == ["--budget", factor],
        f"had {short} times its usual budget" in console,
        f"budget {short}" in (tmp_path / "out/summary.md").read_text(encoding="utf-8"),
        f"budget {short}" in (tmp_path / "out/report.html").read_text(encoding="utf-8"),
        f'name="budget" value="{short}"' in (tmp_path / "out/junit.xml").read_text(encoding="utf-8"),
    ]
    assert said == [factor != "1"] * 5


def test_the_api_takes_it_and_repeats_it(project, tmp_path, monkeypatch):
    project(None, WRONG.kernel)
    monkeypatch.chdir(tmp_path)
    report = gpureport.run(yaml.safe_load(WRONG.config), adapter="lavapipe", jobs=1, budget=3)
    assert report.budget == 3 and report.cases[0].rerun.endswith(", budget=3.0)")


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf, "much", None])
def test_a_bad_factor_is_refused(bad, tmp_path, capsys):
    assert main([f"--budget={bad}", "-o", str(tmp_path)]) == 2
    assert f"--budget: '{bad}' is not a finite number above 0" in capsys.readouterr().err
    with pytest.raises(gpureport.ConfigError, match="`budget` must be a finite number above 0"):
        gpureport.run(budget=bad)
