import os
import subprocess
import sys

import pytest
from sample_reports import every_status, passed, report

from gpureport.errors import ConfigError
from gpureport.report import files, page


def listing(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_four_reports_are_written_for_others_to_read(tmp_path):
    before = os.umask(0o022)
    try:
        files.write_reports(every_status(), tmp_path)
    finally:
        os.umask(before)
    assert listing(tmp_path) == {"report.json", "junit.xml", "summary.md", "report.html"}
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o644}
    assert files.read_report(tmp_path / "report.json") == every_status()


def test_a_reader_of_the_old_report_never_sees_the_new_one_half_written(tmp_path):
    files.write_reports(report(passed()), tmp_path)
    old = (tmp_path / "junit.xml").read_bytes()
    with (tmp_path / "junit.xml").open("rb") as reader:
        files.write_reports(every_status(), tmp_path)
        assert reader.read() == old != (tmp_path / "junit.xml").read_bytes()


def test_the_reports_for_machines_are_out_before_the_page_is_begun(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "render", lambda _: sys.exit())
    with pytest.raises(SystemExit):
        files.write_reports(every_status(), tmp_path)
    assert listing(tmp_path) == {"report.json", "junit.xml", "summary.md"}


def test_clearing_removes_only_what_a_run_wrote(tmp_path):
    files.write_reports(every_status(), tmp_path)
    (tmp_path / "failures").mkdir()
    for name in ("failures/a.npz", "failures/notes.txt", "mine.npz"):
        (tmp_path / name).touch()
    files.clear_reports(tmp_path)
    assert listing(tmp_path) == {"failures/notes.txt", "mine.npz"}


def test_clearing_an_absent_folder_leaves_it_absent(tmp_path):
    files.clear_reports(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()


def test_preparing_makes_an_empty_folder(tmp_path):
    files.prepare_folder(tmp_path / "a" / "b")
    assert list((tmp_path / "a" / "b").iterdir()) == []


@pytest.mark.parametrize(("out", "cause"), [("file", "it is a file"), ("file/below", ""), (".", "junit.xml in it")])
def test_an_unwritable_folder_is_refused(tmp_path, out, cause):
    (tmp_path / "file").touch()
    (tmp_path / "junit.xml").mkdir()
    with pytest.raises(ConfigError, match=f"cannot write to the output folder .*{cause}"):
        files.prepare_folder(tmp_path / out)


def test_slow_libraries_load_only_when_asked_for():
    program = (
        "import sys; from gpureport.report import console, files\n"
        "slow = {'numpy', 'jinja2', 'junit_xml', 'msgspec', 'png'}\n"
        "print(sorted(slow & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["[]"]
