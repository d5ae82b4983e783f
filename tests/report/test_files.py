import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sample_reports import every_status, passed, report

from gpureport.errors import ConfigError
from gpureport.report import files, page
from gpureport.results.coverage import FileCoverage


def listing(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_reports_are_written_for_others_to_read(tmp_path):
    before = os.umask(0o022)
    try:
        files.write_reports(every_status(), tmp_path)
    finally:
        os.umask(before)
    assert listing(tmp_path) == {"report.json", "junit.xml", "gpureport.sarif", "summary.md", "report.html"}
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
    assert listing(tmp_path) == {"report.json", "junit.xml", "gpureport.sarif", "summary.md"}


def save_arrays(path, names=("input.x", "got", "wanted", "allowed")):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **dict.fromkeys(names, np.zeros(3)))


def test_clearing_removes_only_what_a_run_wrote(tmp_path):
    files.write_reports(every_status(), tmp_path)
    save_arrays(tmp_path / "failures/lavapipe-k-n-5-0123abcd.npz")
    save_arrays(tmp_path / "failures/lavapipe-k-n-5-0123abcd-2.npz", ["input.x"])
    save_arrays(tmp_path / "failures/lavapipe-no-formula-0123abcd.npz", ["input.x", "got"])
    save_arrays(tmp_path / "failures/renamed.npz")
    save_arrays(tmp_path / "failures/run-20240101.npz", ["got", "wanted"])
    (tmp_path / "failures/run-20240102.npz").touch()
    files.clear_reports(tmp_path)
    assert listing(tmp_path) == {"failures/renamed.npz", "failures/run-20240101.npz", "failures/run-20240102.npz"}


STORED = Path(__file__).parents[1] / "stored"


def test_the_reports_of_the_first_release_are_recognised(tmp_path):
    (tmp_path / "report.json").write_bytes((STORED / "report-1.json").read_bytes())
    (tmp_path / "summary.md").write_text("## ✅ gpureport: Passed\n\n**2 passed.** On lavapipe", encoding="utf-8")
    (tmp_path / "junit.xml").write_text('<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="gpureport" tests=')
    files.clear_reports(tmp_path)
    assert listing(tmp_path) == set()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.md", b""),
        ("summary.md", b"## Our gpureport: notes\n\n**Mine**"),
        ("report.json", b'{"format": 1, "cases": [], "tool": "gpureport"}'),
        ("report.json", (STORED / "baseline-1.json").read_bytes()),
        ("junit.xml", b'<?xml version="1.0"?><testsuites name="pytest"><testsuite name="gpureport" /></testsuites>'),
        ("report.html", b"<!doctype html><title>gpureport: Passed at last</title>"),
    ],
    ids=range(6),
)
def test_a_file_of_the_users_is_neither_removed_nor_replaced(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    files.clear_reports(tmp_path)
    for write in (files.prepare_folder, lambda out: files.write_reports(every_status(), out)):
        with pytest.raises(ConfigError, match=f"{name} in it is not a file that gpureport wrote"):
            write(tmp_path)
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(("name", "target"), [("summary.md",) * 2, ("failures",) * 2, ("junit.xml", "absent")])
def test_a_link_is_refused_and_not_followed(tmp_path, name, target):
    elsewhere, out = tmp_path / "elsewhere", tmp_path / "out"
    files.write_reports(every_status(), elsewhere)
    save_arrays(elsewhere / "failures/lavapipe-k-0123abcd.npz")
    before = listing(elsewhere)
    out.mkdir()
    (out / name).symlink_to(elsewhere / target)
    files.clear_reports(out)
    with pytest.raises(ConfigError, match=f"{name} in it is a link"):
        files.prepare_folder(out)
    assert listing(elsewhere) == before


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


COVERED = replace(every_status(), coverage=(FileCoverage("k.wgsl", (1, 2), (3,)),))
WRITTEN_BY_0_2 = ["summary.md", "lcov.info", "junit.xml", "report.json", "report.html"]
WRITTEN = [*WRITTEN_BY_0_2, "gpureport.sarif"]


def run_again(out):
    files.clear_reports(out)
    files.prepare_folder(out)
    files.write_reports(COVERED, out)


def add_line(path, share, line=b"A note of mine\n"):
    lines = path.read_bytes().splitlines(keepends=True)
    lines.insert(round(share * len(lines)), line)
    path.write_bytes(content := b"".join(lines))
    return content


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("name", WRITTEN)
def test_a_report_that_was_added_to_is_kept_aside_once(tmp_path, capsys, name, share):
    run_again(tmp_path)
    written, edited = (tmp_path / name).read_bytes(), add_line(tmp_path / name, share)
    run_again(tmp_path)
    run_again(tmp_path)
    assert listing(tmp_path) == {*WRITTEN, f"{name}.edited"}
    assert [(tmp_path / each).read_bytes() for each in (name, f"{name}.edited")] == [written, edited]
    assert capsys.readouterr().err.count(f"is kept as {name}.edited") == 1


def test_each_edit_is_kept_also_one_made_during_a_run(tmp_path):
    run_again(tmp_path)
    first = add_line(tmp_path / "summary.md", 1, b"first")
    run_again(tmp_path)
    second = add_line(tmp_path / "summary.md", 1, b"second")
    files.write_reports(COVERED, tmp_path)
    assert [(tmp_path / f"summary.md.edited{number}").read_bytes() for number in ("", "-2")] == [first, second]


def test_saved_arrays_and_a_baseline_that_were_changed_are_kept(tmp_path):
    save_arrays(saved := tmp_path / "failures/lavapipe-k-0123abcd.npz")
    files.write_reports(COVERED, tmp_path)
    save_arrays(saved, ["input.x", "input.mine"])
    baseline = tmp_path / "report.json"
    baseline.write_bytes(edited := baseline.read_bytes().replace(b'"notes": [', b'"notes": [  '))
    files.clear_reports(tmp_path, keep=[baseline])
    assert listing(tmp_path) == {"report.json", "report.json.edited", f"failures/{saved.name}.edited"}
    assert (tmp_path / "report.json.edited").read_bytes() == edited


@pytest.fixture
def from_0_2(tmp_path):
    return shutil.copytree(STORED / "results-0.2.0", tmp_path / "out", copy_function=shutil.copyfile)


def test_what_0_2_wrote_leaves_no_copy(from_0_2):
    run_again(from_0_2)
    assert listing(from_0_2) == set(WRITTEN)


@pytest.mark.parametrize(
    ("name", "share"),
    [(name, share) for name in WRITTEN_BY_0_2 for share in (0, 1)]
    + [(name, share / 10) for name in ("summary.md", "lcov.info", "report.json") for share in (1, 3, 8, 9)],
)
def test_an_addition_to_what_0_2_wrote_is_kept(from_0_2, name, share):
    edited = add_line(from_0_2 / name, share)
    run_again(from_0_2)
    assert listing(from_0_2) == {*WRITTEN, f"{name}.edited"}
    assert (from_0_2 / f"{name}.edited").read_bytes() == edited


def test_an_item_added_to_a_list_that_0_2_wrote_is_kept(from_0_2):
    summary = from_0_2 / "summary.md"
    summary.write_bytes(edited := summary.read_bytes().replace(b"\n- ", b"\n- Ask Priya\n- ", 1))
    run_again(from_0_2)
    assert (from_0_2 / "summary.md.edited").read_bytes() == edited


def test_a_later_edit_in_our_own_form_shows_by_its_date(from_0_2):
    summary = from_0_2 / "summary.md"
    summary.write_bytes(edited := summary.read_bytes().replace(b"\n- ", b"\n- 1\n- ", 1))
    os.utime(summary, (later := summary.stat().st_mtime + 60, later))
    run_again(from_0_2)
    assert (from_0_2 / "summary.md.edited").read_bytes() == edited
