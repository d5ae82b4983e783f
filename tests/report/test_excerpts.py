"""A finding's source in context, from the run through report.json to each report."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from sample_reports import failed, finding, raced
from sanitized_checks import kernel

from gpureport.places import Place
from gpureport.report import evidence
from gpureport.report.files import read_report, write_reports
from gpureport.results.merge import MergeInput, merge
from gpureport.runner.places import SourceFiles

TILE = "var<workgroup> tile: array<u32, 64>;"
RACY = kernel("tile[l] = x[l];\n// between the two\ny[l] = tile[63u - l];", "x[::-1]", TILE, n=64, values="uniform")


def shown(lines, *places):
    marked = (Place("k.wgsl", line, column, lines[line - 1], role).amid(lines) for line, column, role in places)
    return evidence.cause_lines(finding(places=tuple(marked)))


def test_near_places_share_their_context_and_far_ones_have_a_gap():
    lines = [f"\tlet v{number} = {number};" for number in range(1, 21)]
    assert shown(lines, (15, 6, "read here"), (2, 2, "first"), (4, 6, "second")) == [
        "Look at: k.wgsl:15:6, k.wgsl:2:2, k.wgsl:4:6",
        "   1 | let v1 = 1;",
        ">  2 | let v2 = 2;",
        "     | ^^^ first",
        "   3 | let v3 = 3;",
        ">  4 | let v4 = 4;",
        "     |     ^^ second",
        "   5 | let v5 = 5;",
        "   6 | let v6 = 6;",
        "     :",
        "  13 | let v13 = 13;",
        "  14 | let v14 = 14;",
        "> 15 | let v15 = 15;",
        "     |     ^^^ read here",
        "  16 | let v16 = 16;",
        "  17 | let v17 = 17;",
    ]


def test_a_minified_line_is_cut_around_its_place():
    _, line, mark = shown(["a;" * 5000 + "tile[i];" + "b;" * 5000], (1, 10_001, "read here"))
    assert len(line) < 220
    assert line[mark.index("^") :].startswith("tile[i]")


def test_a_race_is_drawn_in_text():
    assert evidence.cause_lines(raced().finding)[-4:] == [
        "invocation 63 of workgroup 0 | invocation 0 of workgroup 0",
        "writes tile[63], line 3      |",
        "--------------- missing workgroupBarrier() ---------------",
        "                             | reads tile[63], line 4",
    ]


@pytest.mark.parametrize(
    ("body", "keys", "words"),
    [
        ("y[0] = x[l];", {"n": 64}, "one statement, so no barrier can part them"),
        ("if (l == 0u) { y[0] = x[g.x]; }", {"n": 128}, "no barrier parts workgroups"),
        (
            "y[l] = x[l];\nworkgroupBarrier();\ny[63u - l] = 7u;",
            {"n": 64},
            "missing storageBarrier(); workgroupBarrier()",
        ),
    ],
)
def test_only_a_barrier_that_would_help_is_called_missing(run_sample, body, keys, words):
    (case,) = run_sample(kernel(body, "x * 0 + 7", values="uniform", **keys)).cases
    assert words in "\n".join(evidence.describe(case))


def test_a_merged_report_shows_the_source_with_the_shader_gone(project, run_config, tmp_path):
    config = project(RACY.config, RACY.kernel.replace("\n", "\r\n"))
    write_reports(run_config(config), tmp_path / "job")
    (tmp_path / "kernel.wgsl").unlink()
    write_reports(merge([MergeInput("job", read_report(tmp_path / "job/report.json"))]), tmp_path / "merged")
    for name in ("summary.md", "report.html", "junit.xml"):
        text = (tmp_path / "merged" / name).read_text()
        assert all(part in text for part in ("// between the two", "read here", "missing workgroupBarrier()")), name
        assert "\\r" not in text


def test_a_shader_from_a_hook_has_its_context_too(project, run_config):
    config = RACY.with_keys(wgsl={"python": "make.py:shader"}).config
    (case,) = run_config(project(config, files={"make.py": f"def shader(): return {json.dumps(RACY.kernel)}"})).cases
    assert case.finding.places[0].after[0] == "// between the two"


def test_a_file_that_was_edited_during_the_run_gives_no_context(tmp_path):
    Path(file := str(tmp_path / "k.wgsl")).write_text("one\ntwo\nthree\n")
    case = failed(places=(Place(file, 2, 1, "two"), Place(file, 2, 1, "as it was"), Place(file, 3), Place(file, 9)))
    same, edited, bare, beyond = SourceFiles().with_context(case).finding.places
    assert (same.before, same.after, edited.before) == (("one",), ("three",), ())
    assert (bare.text, beyond) == ("three", replace(beyond, text=""))
