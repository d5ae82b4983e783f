"""A tested fix is a file in the output folder, which is owned as the reports are."""

from dataclasses import replace

from sample_reports import AWKWARD, failed, report

from gpureport.report import evidence, files, page
from gpureport.report.patches import patches_in

DIFF = "--- a/k.wgsl\n+++ b/k.wgsl\n@@ -1 +1 @@\n-old\r\n+new\r\n"


def patched(diff=DIFF):
    source = report(failed(diff=diff))
    return source, patches_in(source.cases[0].findings)[0].file


def test_every_report_names_the_file_and_the_next_run_removes_it(tmp_path):
    source, file = patched()
    files.write_reports(source, tmp_path)
    assert (tmp_path / file).read_bytes().endswith(DIFF.encode())
    for name in ("report.html", "summary.md", "junit.xml", "gpureport.sarif"):
        assert file in (tmp_path / name).read_text("utf-8")
    files.clear_reports(tmp_path)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == []


def test_an_edited_patch_is_kept(tmp_path):
    source, file = patched()
    files.write_reports(source, tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes().replace(b"new", b"mine"))
    files.clear_reports(tmp_path)
    assert b"mine" in (tmp_path / f"{file}.edited").read_bytes()


def test_another_file_of_its_name_stays_and_costs_no_report(tmp_path):
    source, file = patched()
    (tmp_path / "failures").mkdir()
    (tmp_path / file).write_text("mine")
    files.clear_reports(tmp_path)
    files.write_reports(source, tmp_path)
    assert (tmp_path / file).read_text() == "mine"
    assert f"{file} was not written" in files.read_report(tmp_path / "report.json").notes[-1]


def test_a_long_patch_is_named_and_never_shown_in_part():
    source, file = patched(DIFF + " context\n" * 1000)
    text = page.render(source).decode()
    assert (file in text, "+new" in text) == (True, False)


def test_one_patch_is_shown_for_each_variable():
    case = failed(diff=DIFF, variable="tile")
    others = tuple(replace(case.finding, diff=f"{DIFF} {name}\n", variable=name) for name in ("tile", "y"))
    assert sum(line.startswith("Patch for") for line in evidence.describe(replace(case, other_findings=others))) == 2


def test_its_text_stays_text():
    assert "<script>alert" not in page.render(patched(f"{DIFF}+{AWKWARD}\n")[0]).decode()
