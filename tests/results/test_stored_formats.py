"""Files that a release wrote open whole in every later one. Those in tests/stored are never regenerated."""

import json
from pathlib import Path

import pytest

from gpureport.bench.session import read_baseline
from gpureport.report.files import read_report, write_reports

STORED = Path(__file__).parent.parent / "stored"


def holds(new, old):
    """Whether `new` has everything in `old`. It may have more fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_report_opens_whole_and_renders_again(tmp_path):
    write_reports(read_report(STORED / "report-1.json"), tmp_path)
    old, new = (json.loads(path.read_bytes()) for path in (STORED / "report-1.json", tmp_path / "report.json"))
    assert holds(new, old)
    assert "tanh" in (tmp_path / "summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["baseline-1.json", "report-1.json"])
def test_baseline_keeps_its_times(name):
    stored = [benchmark["seconds"] for benchmark in json.loads((STORED / name).read_bytes())["benchmarks"]]
    assert stored
    assert [benchmark.seconds for benchmark in read_baseline(STORED / name).benchmarks] == stored
