"""Files that a release wrote open whole in every later one. Those in tests/stored are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from gpureport.bench.session import read_baseline
from gpureport.capture.folder import require_free
from gpureport.cli.main import main
from gpureport.recording.reading import Recording
from gpureport.recording.steps import Dispatched, Walk
from gpureport.report.files import read_report, write_reports
from gpureport.results.identity import label_of

STORED = Path(__file__).parent.parent / "stored"
# Both are of examples/capture: the folder without the kernel's bounds test, and the recording without the swap.
CAPTURE, RECORDING = STORED / "capture-0.3.0-format-2", STORED / "0.3.0-format-2.recording"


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


def told(report):
    return {(label_of(case.check), each.kind, each.places[0].line) for case in report.cases for each in case.told}


@pytest.mark.parametrize("path", [RECORDING, CAPTURE / "program/1.recording"], ids=["alone", "in a capture"])
def test_recording_opens_whole(path):
    with Recording(path) as recording:
        frames = [step.frame for step in Walk(recording) if isinstance(step, Dispatched)]
        summary = recording.summary
    assert frames == list(range(10))
    assert (summary.has_ended, summary.damage, summary.whole_bytes) == (True, None, path.stat().st_size)


def test_recording_gives_its_checks_and_its_warning(tmp_path, run_config):
    assert main(["capture", "-o", str(tmp_path / "out"), "--from", str(RECORDING)]) == 0
    report = run_config(tmp_path / "out/gpureport.yml", quick=True)
    assert report.passed and {label_of(case.kernel or case.check) for case in report.cases} == {"diffuse", "program"}
    assert told(report) == {("program", "host", 23)}


def test_capture_gives_its_findings_and_may_be_replaced(tmp_path, run_config):
    shutil.copytree(CAPTURE, out := tmp_path / "out")
    require_free(out)
    stray_writes = {(f"diffuse.{number}", "out-of-bounds", 8) for number in (1, 2, 3)}
    assert told(run_config(out / "gpureport.yml", quick=True)) == stray_writes
    assert told(run_config(out / "gpureport.yml", filter="lavapipe/program")) == {("program", "out-of-bounds", 8)}
