"""No way of running costs the user a file."""

from pathlib import Path

import pytest
from sample_checks import elementwise
from sample_reports import passed, report

import gpureport
from gpureport.cli.main import main
from gpureport.errors import ConfigError
from gpureport.github.inputs import Inputs
from gpureport.github.runner import Runner, publish_refusal
from gpureport.report import files

WRONG = elementwise("-v", "x")
MINE = ["summary.md", "report.json", "junit.xml", "report.html", "failures/mine.npz"]


@pytest.fixture(autouse=True)
def in_project(project, tmp_path, monkeypatch):
    project(WRONG.config, WRONG.kernel)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("words", [["--quik"], [], ["-c", "absent.yml"], ["merge", "in"], ["merge", "absent"]])
def test_the_users_files_stay(project, words):
    project(None, files=dict.fromkeys(MINE, "mine"))
    files.write_reports(report(passed()), Path("in"))
    assert main([*words, "-o", "."]) == 2
    assert {Path(name).read_text() for name in MINE} == {"mine"}


def test_the_api_and_the_action_leave_them_too(project):
    project(None, files=dict.fromkeys(MINE, "mine"))
    with pytest.raises(ConfigError, match="not a file that gpureport wrote"):
        gpureport.run(out=".")
    publish_refusal(Runner.from_environment({}), Inputs({"out": "."}), ConfigError("no"))
    assert {Path(name).read_text() for name in MINE} == {"mine"}


def test_an_empty_folder_name_is_bad_usage(capsys):
    files.write_reports(report(passed()), Path())
    assert [main(["-o", ""]), main(["merge", "report.json", "--out="])] == [2, 2]
    assert capsys.readouterr().err.count("--out: is empty") == 2
    with pytest.raises(ConfigError, match="is empty"):
        gpureport.run(out="")
    assert Path("summary.md").exists()


def test_saved_arrays_are_cleared_and_never_written_through_a_link():
    assert main(["--quick", "-o", "out"]) == 1
    linked, other = Path("out/failures").iterdir()
    linked.unlink()
    linked.symlink_to("../../kernel.wgsl")
    assert main(["--quick", "-o", "out"]) == 1
    assert other.exists()
    assert main(["--quik", "-o", "out"]) == 2
    assert list(Path("out/failures").iterdir()) == [linked]
    assert Path("kernel.wgsl").read_text().strip() == WRONG.kernel.strip()


@pytest.mark.parametrize("words", [["--quik"], ["-c", "absent.yml"], []])
def test_a_refusal_keeps_the_baseline(words):
    files.write_reports(report(passed()), Path("out"))
    assert main(["-o", "out", "--baseline", "out/report.json", *words]) == 2
    inputs = Inputs({"out": "out", "baseline": "out/report.json"})
    publish_refusal(Runner.from_environment({}), inputs, ConfigError("no"))
    assert list(Path("out").iterdir()) == [Path("out/report.json")]


def test_a_baseline_is_set_aside_beside_a_file_of_the_users():
    command = ["--bench", "--duration", "0.001", "--adapter", "lavapipe", "-k", "dispatch/queued", "-o", "out"]
    main(command)
    baseline = Path("out/report.json").read_bytes()
    Path("out", files.SET_ASIDE).write_text("mine")
    assert main([*command, "--baseline", "out/report.json", "--require", "absent"]) == 1
    assert Path("out", files.SET_ASIDE).read_text() == "mine"
    assert Path("out/report.previous-2.json").read_bytes() == baseline != Path("out/report.json").read_bytes()


def test_the_last_report_serves_as_the_baseline_and_outlasts_a_red_run():
    command = ["--bench", "--duration", "0.001", "--adapter", "lavapipe", "-k", "dispatch/queued", "-o", "out"]
    main(command)
    baseline = Path("out/report.json").read_bytes()
    assert main([*command, "--baseline", "out/report.json", "--require", "absent"]) == 1
    assert Path("out", files.SET_ASIDE).read_bytes() == baseline != Path("out/report.json").read_bytes()
