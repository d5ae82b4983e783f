from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from gpureport.errors import ConfigError
from gpureport.github.inputs import Inputs
from gpureport.github.runner import (
    MAX_SUMMARY_BYTES,
    Annotation,
    Runner,
    publish_capture,
    publish_refusal,
    publish_report,
)
from gpureport.places import Place
from gpureport.report import report_json
from gpureport.results.cases import Case, CaseWarning, Finding
from gpureport.results.report import Report
from gpureport.results.verdict import strictly


@pytest.fixture
def runner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    Path("out/summary.md").write_text("## - gpureport: Passed\n**1 passed.**\n")
    return Runner.from_environment({"GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "step.md"})


def failure(check, size=1, places=()):
    finding = Finding(kind="mismatch", message="wrong", places=places)
    case_id = f"lavapipe/{check}[n={size}]"
    return Case(
        id=case_id, check=check, adapter="lavapipe", status="failed", kind="mismatch", size=size, finding=finding
    )


def warned(check, size=1):
    places = (Place("/elsewhere/builtin.wgsl", 1), Place("k.wgsl", 4, 9))
    warnings = (CaseWarning("portability", "native only", places), CaseWarning("timeout", "cut short"))
    case_id = f"lavapipe/{check}[n={size}]"
    return Case(id=case_id, check=check, adapter="lavapipe", status="passed", size=size, warnings=warnings)


def outputs_of(runner):
    return dict(line.split("=", 1) for line in runner.output_file.read_text().splitlines())


def test_an_annotation_is_one_line_whatever_its_text():
    annotation = Annotation("a: b, c", "100%\r\n::error::%0A", Place("x,y:z.wgsl", 3, 7))
    assert str(annotation) == "::error file=x%2Cy%3Az.wgsl,line=3,col=7,title=a%3A b%2C c::100%25%0A::error::%250A"


def test_a_long_annotation_keeps_its_end():
    line = str(Annotation("title", "x" * 10_000 + "Rerun: this"))
    assert len(line) < 4096
    assert line.endswith("Rerun: this")


def test_one_annotation_for_a_finding_at_its_first_place_in_the_workspace(runner, capsys):
    places = (Place("/elsewhere/builtin.wgsl", 1), Place(str(runner.workspace / "shaders/k.wgsl"), 4, 9))
    publish_report(runner, Report(cases=tuple(failure("k", size, places) for size in (9, 2, 5))), Path("out"))
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("::error file=shaders/k.wgsl,line=4,col=9,title=k%3A mismatch (3 cases")
    assert "::wrong%0A" in line
    assert line.endswith("%0ASmallest case: lavapipe/k[n=2]%0AMore: out/report.html#finding-1")


def test_annotations_and_the_summary_link_to_the_manual_where_it_is_known(runner, capsys):
    publish_report(replace(runner, manual="https://git.test/docs"), Report(cases=(failure("k"),)), Path("out"))
    assert capsys.readouterr().out.endswith("%0AAbout mismatch: https://git.test/docs/findings.md#mismatch\n")
    assert "[mismatch](https://git.test/docs/findings.md#mismatch)" in runner.summary_file.read_text()


def test_annotations_stop_at_ten_and_counts_do_not(runner, capsys):
    publish_report(runner, Report(cases=tuple(failure(f"k{i}") for i in range(25))), runner.workspace / "out")
    assert len(capsys.readouterr().out.splitlines()) == 10
    assert outputs_of(runner).items() >= {"verdict": "failed", "failed": "25", "junit-path": "out/junit.xml"}.items()
    assert runner.summary_file.read_text() == "## - gpureport: Passed\n**1 passed.**\n"


def test_a_warning_is_annotated_once_and_counted_in_every_case(runner, capsys):
    publish_report(runner, Report(cases=tuple(warned("k", size) for size in (9, 2, 5))), Path("out"))
    placed, unplaced = capsys.readouterr().out.splitlines()
    assert placed.startswith("::warning file=k.wgsl,line=4,col=9,title=k%3A portability (3 cases")
    assert "::native only%0A" in placed
    assert "%0ASmallest case: lavapipe/k[n=2]%0A" in placed
    assert unplaced.startswith("::warning title=k%3A timeout")
    assert outputs_of(runner).items() >= {"verdict": "passed", "warnings": "6"}.items()


def test_each_level_has_ten_annotations_of_its_own(runner, capsys):
    cases = tuple(make(f"{make.__name__}{i}") for i in range(12) for make in (failure, warned))
    publish_report(runner, Report(cases=cases, notice="Only built-in checks ran."), Path("out"))
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["::notice", *["::error"] * 10, *["::warning"] * 10]
    assert lines[0].endswith("::Only built-in checks ran.")


def test_a_warning_that_strict_made_red_is_annotated_as_an_error_alone(runner, capsys):
    publish_report(runner, Report(cases=(strictly(warned("k")),), strict=True), Path("out"))
    error, other = capsys.readouterr().out.splitlines()
    assert error.startswith("::error file=k.wgsl,line=4,")
    assert other.startswith("::warning title=k%3A timeout")
    assert outputs_of(runner).items() >= {"verdict": "failed", "warnings": "2"}.items()


def test_the_outputs_are_those_that_the_action_declares(runner):
    declared = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())["outputs"]
    publish_capture(runner, Inputs({"capture": "make"}), "")
    publish_report(runner, Report(), Path("out"))
    assert {name: output["value"] for name, output in declared.items()} == {
        name: f"${{{{ steps.gpureport.outputs.{name} }}}}" for name in outputs_of(runner)
    }


def test_a_line_break_in_an_output_cannot_set_another(runner):
    runner.set_outputs({"out-path": "a\nverdict=passed"})
    opening, *lines, closing = runner.output_file.read_text().splitlines()
    assert (opening, lines) == (f"out-path<<{closing}", ["a", "verdict=passed"])


def test_the_summary_is_cut_to_the_room_that_is_left(runner):
    runner.add_summary(b"x" * 1000)
    runner.add_summary("é€\n".encode() * MAX_SUMMARY_BYTES)
    assert MAX_SUMMARY_BYTES - 100 < runner.summary_file.stat().st_size < MAX_SUMMARY_BYTES
    assert "left out" in runner.summary_file.read_text(encoding="utf-8")[-100:]


def test_a_refusal_says_why_and_clears_earlier_reports(runner, capsys):
    error = ConfigError("no key '```'", Place("gpureport.yml", 2, 5))
    assert publish_refusal(runner, Inputs({"out": "out"}), error) == 2
    assert "````text\ngpureport.yml:2:5: no key '```'\n````" in runner.summary_file.read_text()
    assert capsys.readouterr().out.startswith("::error file=gpureport.yml,line=2,col=5,")
    assert outputs_of(runner).items() >= {"verdict": "error", "warnings": "0", "junit-path": ""}.items()
    assert not Path("out/summary.md").exists()


@pytest.mark.parametrize("given", ["*/report.json", "."])
def test_a_refused_merge_keeps_a_report_that_it_was_given(runner, given):
    Path("out/report.json").touch()
    publish_refusal(runner, Inputs({"out": "out", "merge": given}), ConfigError("no"))
    assert Path("out/report.json").exists()


def test_a_refused_merge_keeps_another_input_in_the_output_folder(runner):
    given = Path("out/report.before-merge.json")
    given.write_bytes(report_json.render(Report()))
    publish_refusal(runner, Inputs({"out": "out", "merge": str(given)}), ConfigError("no"))
    assert given.exists()
