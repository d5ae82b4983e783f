"""Every format and every way to sample: the adapter, the simulator and the expressions agree."""

from pathlib import Path

import pytest

CONFIG = Path(__file__).with_name("conformance") / "gpureport.yml"


@pytest.mark.parametrize("adapter", ["lavapipe", "simulator"])
def test_every_format_and_lookup_passes(run_config, adapter):
    report = run_config(CONFIG, use=[adapter], quick=True)
    assert [f"{case.id}: {case.message}" for case in report.cases if case.status != "passed"] == []
    assert min(case.judged_share for case in report.cases) > 0.9
