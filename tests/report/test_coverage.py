"""The lines that no case reached, and the roles of a finding's lines, in each report."""

import pytest
from sanitized_checks import kernel

from gpureport.report.files import clear_reports, write_reports
from gpureport.results.merge import MergeInput, merge

BY_SIZE = kernel(
    """if (n < 10u) {
        if (g.x < n) { y[g.x] = x[g.x]; }
    } else if (n < 1000u) {
        if (g.x < n) { y[g.x] = x[g.x] + 0u; }
    } else {
        y[0] = 1u;
        y[1] = 2u;
    }""",
    "x",
    n=[5, 70],
)
SMALL, LARGE, NEVER = 8, 10, (12, 13)


def counts(out):
    lines = (out / "lcov.info").read_text().splitlines()
    return dict(map(int, line[3:].split(",")) for line in lines if line.startswith("DA:"))


def test_lines_that_no_case_reached_are_listed(run_sample, tmp_path):
    write_reports(run_sample(BY_SIZE), tmp_path)
    assert [line for line, count in counts(tmp_path).items() if not count] == [*NEVER]
    assert counts(tmp_path)[SMALL] == counts(tmp_path)[LARGE] == 1
    for name in ("summary.md", "report.html"):
        assert "that no simulated run reached: 12-13." in (tmp_path / name).read_text().replace("\\", "")


def test_a_merge_counts_a_line_that_any_shard_reached(project, run_config):
    config = project(BY_SIZE.config, BY_SIZE.kernel)
    shards = [MergeInput(str(index), run_config(config, shard=(index, 2))) for index in (1, 2)]
    assert all(shard.report.coverage[0].missed != NEVER for shard in shards)
    assert [file.missed for file in merge(shards).coverage] == [NEVER]


def test_a_users_own_lcov_file_is_kept(run_sample, tmp_path):
    (tmp_path / "lcov.info").write_text(own := "TN:\nSF:main.c\nend_of_record\n")
    clear_reports(tmp_path)
    write_reports(run_sample(BY_SIZE), tmp_path)
    assert (tmp_path / "lcov.info").read_text() == own
    assert "was not written" in (tmp_path / "summary.md").read_text()


def test_an_earlier_runs_lcov_file_goes(run_sample, tmp_path):
    write_reports(run_sample(BY_SIZE), tmp_path)
    clear_reports(tmp_path)
    assert not (tmp_path / "lcov.info").exists()


@pytest.mark.parametrize("name", ["summary.md", "report.html", "junit.xml", "report.json"])
def test_roles_show_in_every_report(run_sample, tmp_path, name):
    racy = kernel("tile[l] = x[l];\ny[l] = tile[0];", "x * 0 + x[0]", "var<workgroup> tile: array<u32, 64>;", n=64)
    write_reports(run_sample(racy), tmp_path)
    text = (tmp_path / name).read_text()
    assert "written here" in text
    assert "read here" in text
