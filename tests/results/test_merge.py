import itertools
from dataclasses import replace

import numpy as np
import pytest
from sample_reports import adapter, benchmarked, failed, passed, report, skipped

from gpureport.cli.main import dispatch, main
from gpureport.errors import ConfigError
from gpureport.places import Place
from gpureport.report import files
from gpureport.results.cases import CaseWarning, KnownEntry, run_error
from gpureport.results.merge import MergeInput, merge
from gpureport.results.verdict import conclude

ENTRY = KnownEntry(1, "mismatch", "a driver bug", Place("gpureport.yml", 7))


def shard(index, *cases, of=2, **fields):
    return report(*(cases or [passed(n=index)]), **({"shard": f"{index}/{of}", "machine": f"runner{index}"} | fields))


def joined(*reports):
    return merge([MergeInput(f"{number}.json", source) for number, source in enumerate(reports)])


def columns(merged):
    return [found.label for found in merged.adapters]


def errors(merged):
    return {case.check: case.message for case in merged.cases if case.adapter == "gpureport"}


def test_shards_on_different_hosts_share_a_column():
    merged = joined(shard(2), shard(1))
    assert merged.passed
    assert (merged.shard, merged.planned, columns(merged)) == (None, 2, ["lavapipe"])
    assert merged.cases == (passed(n=1), passed(n=2))


def test_the_processor_is_kept_for_a_later_run_to_hold_its_own_against():
    assert joined(shard(1, processor="Xeon"), shard(2)).processor == "Xeon"


def test_a_shard_may_be_empty_or_all_skipped_but_the_whole_may_not():
    empty, all_skipped = report(shard="1/3"), shard(2, skipped(), of=3)
    assert joined(empty, all_skipped, shard(3, of=3)).passed
    assert list(errors(joined(empty, all_skipped, report(shard="3/3")))) == ["nothing-passed"]


@pytest.mark.parametrize(
    ("shards", "error", "words"),
    [
        ([shard(1, of=3), shard(3, of=3)], "missing-shard", "missing shard 2/3"),
        ([shard(1, of=999_999_999)], "missing-shard", "and 999,999,988 more"),
        ([shard(1), shard(2), shard(2)], "repeated-shard", "shard 2/2: it is in both 1.json and 2.json"),
        ([shard(1), shard(2, passed(n=1))], "repeated-shard", "case lavapipe/matmul[n=1]"),
        ([shard(1), conclude(shard(2, complete=False))], "incomplete", "1.json (shard 2/2)"),
        ([shard(1), shard(2, planned=5)], "incomplete", "has 1 of its 5 cases"),
        ([shard(1), shard(2), shard(3, of=3)], "mismatched-shard", "number of shards"),
        ([shard(1), shard(2, config_hash="other")], "mismatched-shard", "config is 'other' in 1.json"),
        ([shard(1), shard(2, seed=4)], "mismatched-shard", "seed is 4"),
        ([shard(1), shard(2, budget=0.5)], "mismatched-shard", "--budget factor is 0.5"),
        ([shard(1), shard(2, quick=True)], "mismatched-shard", "--quick"),
        ([shard(1), shard(2, strict=True)], "mismatched-shard", "--strict"),
        ([shard(1), shard(2, filter="mat")], "mismatched-shard", "-k"),
        ([shard(1), shard(2, gpureport="9")], "mismatched-shard", "version"),
        ([report(passed()), report(passed())], "repeated-shard", "--machine"),
    ],
)
def test_a_bad_set_of_shards_is_red(shards, error, words):
    merged = joined(*shards)
    assert not merged.passed
    assert words in errors(merged)[error]
    assert len({case.id for case in merged.cases}) == len(merged.cases)


def test_a_repeat_that_passed_does_not_hide_a_failure():
    for first, second in itertools.permutations([shard(1, failed(), of=1), shard(1, passed(), of=1)]):
        assert joined(first, second).cases[0].status == "failed"


def test_shards_that_saw_different_adapters_are_red():
    one, two = shard(1, passed(), passed(on="h100")), shard(2)
    unnamed = errors(joined(one, two))
    assert len(unnamed) == 2
    assert any("1.json is such a shard, but of linux x86_64 with lavapipe" in message for message in unnamed.values())
    named = (replace(part, machine="gpu", machine_named=True) for part in (one, two))
    assert "the set of adapters" in errors(joined(*named))["mismatched-shard"]


@pytest.mark.parametrize(
    ("other", "labels"),
    [
        (report(passed(on="h100"), machine="b"), {"lavapipe", "h100"}),
        (report(passed(), machine="b"), {"lavapipe@host", "lavapipe@b"}),
        (report(passed(), arch="aarch64"), {"lavapipe@linux-x86_64", "lavapipe@linux-aarch64"}),
        (report(passed(on="h100"), machine="gpu", machine_named=True), {"lavapipe", "h100@gpu"}),
        (report(passed(), adapters=(adapter(driver="Mesa 22"),)), {"lavapipe@host", "lavapipe@host-2"}),
    ],
)
def test_each_machine_gets_its_columns(other, labels):
    merged = joined(report(passed()), other)
    assert merged.passed
    assert set(columns(merged)) == labels
    assert {case.id for case in merged.cases} == {f"{label}/matmul[n=1]" for label in labels}


def test_sharded_machines_are_told_apart_by_name_or_platform_in_any_order():
    shards = [shard(index, machine="old", machine_named=True) for index in (1, 2)]
    shards += [shard(index, arch="aarch64") for index in (1, 2)]
    sources = [MergeInput(f"{number}.json", part) for number, part in enumerate(shards)]
    merged = merge(sources)
    assert merged.passed
    assert columns(merged) == ["lavapipe@old", "lavapipe@linux-aarch64"]
    assert all(merge(order) == merged for order in itertools.permutations(sources))
    assert list(errors(merge(sources[1:]))) == ["missing-shard@old"]


def test_runs_of_one_machine_that_share_no_case_share_its_column():
    merged = joined(report(passed("a"), filter="a"), report(passed("b"), filter="b"))
    assert merged.passed
    assert columns(merged) == ["lavapipe"]


def test_each_machine_keeps_its_own_run_errors():
    broken = [report(run_error("no-adapter", "none"), machine=name, adapters=()) for name in "ab"]
    assert list(errors(joined(*broken))) == ["no-adapter@a", "no-adapter@b"]


def test_machines_with_different_configs_get_a_note():
    merged = joined(report(passed()), report(passed(), machine="b", config_hash="other"))
    assert merged.passed
    assert merged.notes == ("The machines did not all run the same config.",)


def test_benchmarks_follow_their_column():
    merged = joined(benchmarked(), replace(benchmarked(), machine="b"))
    assert {row.adapter for row in merged.benchmarks} == set(columns(merged))
    assert merged.notes == ("The host bandwidth is that of b.",)


def test_a_known_entry_is_stale_only_if_it_passes_in_every_shard_and_on_every_machine():
    mended, still_failing = passed(known=(ENTRY,)), replace(failed(n=2, status="known"), known=(ENTRY,))
    assert joined(shard(1, mended), shard(2, still_failing)).passed
    assert joined(conclude(report(mended)), report(still_failing, machine="b")).passed
    assert list(errors(joined(shard(1, mended), shard(2)))) == ["stale-known[check=matmul,entry=1]"]
    assert list(errors(joined(shard(1, mended)))) == ["missing-shard"]


@pytest.mark.parametrize("text", ["0/2", "3/2", "one", "1/"])
def test_a_shard_that_is_not_i_of_n_is_refused(text):
    with pytest.raises(ConfigError, match=r"0\.json: 'shard'"):
        joined(report(shard=text))


def run(*arguments):
    return dispatch(["merge", *map(str, arguments)])


def write_failing_shards(folder):
    """Both shards save a file of the same name."""
    for index in (1, 2):
        files.write_reports(shard(index, failed(n=index, saved="failures/c.npz")), folder / f"s{index}")
        files.replace_file(folder / f"s{index}/failures/c.npz", b"shard %d" % index)


def saved_contents(out):
    return [(out / case.finding.saved).read_bytes() for case in files.read_report(out / "report.json").cases]


def test_the_command_writes_every_report_whether_green_or_red(tmp_path):
    for index in (1, 2):
        files.write_reports(shard(index), tmp_path / f"in/s{index}")
    assert run(tmp_path / "in", "-o", tmp_path / "green") == 0
    assert run(tmp_path / "in/s1/report.json", "-o", tmp_path / "red") == 1
    assert all("missing shard 2/2" in (tmp_path / "red" / name).read_text("utf-8") for name in files.REPORT_NAMES)


def test_saved_files_come_along_and_stale_ones_go(tmp_path):
    write_failing_shards(tmp_path)
    files.replace_file(tmp_path / "out/failures/c.npz", b"the user's")
    np.savez(tmp_path / "out/failures/stale-0123abcd.npz", got=0, wanted=1, allowed=0)
    run(tmp_path / "s1", tmp_path / "s2", "-o", tmp_path / "out")
    assert saved_contents(tmp_path / "out") == [b"shard 1", b"shard 2"]
    assert not (tmp_path / "out/failures/stale-0123abcd.npz").exists()
    assert (tmp_path / "out/failures/c.npz").read_bytes() == b"the user's"


def test_the_output_folder_may_hold_an_input(tmp_path):
    write_failing_shards(tmp_path)
    original = (tmp_path / "s2/report.json").read_bytes()
    run(tmp_path / "s1/report.json", tmp_path / "s2/report.json", "-o", tmp_path / "s2")
    assert saved_contents(tmp_path / "s2") == [b"shard 1", b"shard 2"]
    assert (tmp_path / "s2/report.before-merge.json").read_bytes() == original
    assert (tmp_path / "s2/failures/c.npz").read_bytes() == b"shard 2"


@pytest.mark.parametrize("folder", [".", "out", "s2"])
def test_merging_a_folder_into_itself_twice_changes_nothing(tmp_path, folder):
    out = tmp_path / folder
    write_failing_shards(tmp_path)
    run(tmp_path, "-o", out)
    first = (out / "report.json").read_bytes()
    run(tmp_path, "-o", out)
    assert (out / "report.json").read_bytes() == first
    assert saved_contents(out) == [b"shard 1", b"shard 2"]


@pytest.mark.parametrize("saved", ["failures/absent.npz", "../elsewhere.npz"])
def test_a_saved_file_that_is_not_beside_its_report_loses_its_link(tmp_path, saved):
    (tmp_path / "elsewhere.npz").touch()
    files.write_reports(report(failed(saved=saved)), tmp_path / "in")
    run(tmp_path / "in", "-o", tmp_path / "out")
    assert files.read_report(tmp_path / "out/report.json").cases[0].finding.saved is None


@pytest.mark.parametrize(("given", "cause"), [("absent.json", "cannot read"), ("empty", "no report.json in")])
def test_bad_usage_clears_an_earlier_merge_but_never_an_input(tmp_path, given, cause):
    (tmp_path / "empty").mkdir()
    for folder in ("in", "out"):
        files.write_reports(shard(1), tmp_path / folder)
    for out in ("in", "out"):
        with pytest.raises(ConfigError, match=cause):
            run(tmp_path / given, tmp_path / "in/report.json", "-o", tmp_path / out)
    assert (tmp_path / "in/report.json").exists()
    assert list((tmp_path / "out").iterdir()) == []


def test_a_sharded_machine_that_ran_nothing_is_red_beside_one_that_passed():
    idle = [report(shard="1/2"), shard(2, skipped())]
    merged = joined(report(passed()), *(replace(part, machine="gpu", machine_named=True) for part in idle))
    assert list(errors(merged)) == ["nothing-passed@gpu"]


def test_strict_makes_the_warnings_of_the_inputs_red(tmp_path):
    files.write_reports(report(passed(warnings=(CaseWarning("portability", "Chrome refuses it"),))), tmp_path / "in")
    assert run(tmp_path / "in", "-o", tmp_path / "out") == 0
    assert run(tmp_path / "in", "-o", tmp_path / "out", "--strict") == 1
    assert files.read_report(tmp_path / "out/report.json").strict


def test_strict_and_the_notice_are_carried():
    merged = joined(shard(1, strict=True), shard(2, strict=True, notice="No config."))
    assert (merged.strict, merged.notice) == (True, "No config.")


def merge_green_shards(folder, out):
    for index in (1, 2):
        files.write_reports(shard(index), folder / f"s{index}")
    assert run(folder, "-o", out) == 0


@pytest.mark.parametrize("given", [".", "out", "out/report.json"])
def test_an_earlier_merge_does_not_stand_in_for_its_inputs(tmp_path, given):
    merge_green_shards(tmp_path, tmp_path / "out")
    for index in (1, 2):
        files.clear_reports(tmp_path / f"s{index}")
    with pytest.raises(ConfigError, match="output of an earlier merge"):
        run(tmp_path / given, "-o", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [files.SET_ASIDE]


def test_a_pattern_may_catch_the_earlier_merge_but_none_of_its_cases_may_vanish(tmp_path):
    out = tmp_path / "out"
    merge_green_shards(tmp_path, out)
    assert run(*tmp_path.glob("*/report.json"), "-o", out) == 0
    earlier = (out / "report.json").read_bytes()
    assert len(files.read_report(out / "report.json").cases) == 2
    files.write_reports(report(passed(n=1)), tmp_path / "fewer")
    with pytest.raises(ConfigError, match="no other input has its case"):
        run(out / "report.json", tmp_path / "fewer", "-o", out)
    assert (out / files.SET_ASIDE).read_bytes() == earlier


@pytest.mark.parametrize("given", ["all", "all/report.json"])
@pytest.mark.parametrize(("first", "code"), [(failed(), 1), (passed(), 0)])
def test_machines_are_added_to_an_earlier_merge(tmp_path, given, first, code):
    out = tmp_path / "all"
    for name, case in zip("abc", [first, passed(), passed()], strict=True):
        files.write_reports(report(case, machine=name, machine_named=True), tmp_path / name)
    assert run(tmp_path / "a", "-o", out) == code
    for count, name in enumerate("bc", 2):
        earlier = (out / "report.json").read_bytes()
        assert run(tmp_path / given, tmp_path / name, "-o", out) == code
        assert (out / files.SET_ASIDE).read_bytes() == earlier
        once = files.read_report(out / "report.json")
        assert run(tmp_path / given, tmp_path / name, "-o", out) == code
        assert files.read_report(out / "report.json") == once
        assert len(once.cases) == count
    with pytest.raises(ConfigError, match="no report to merge"):
        run(tmp_path / given, "-o", out)
    assert not (out / "report.json").exists()


@pytest.mark.parametrize("given", ["all", "all/report.json"])
@pytest.mark.parametrize(
    ("first", "other", "code"), [("red", "green", 2), ("green", "red", 1), ("green", "typo", 2), ("green", "--typo", 2)]
)
def test_a_named_earlier_merge_is_neither_hidden_nor_lost(tmp_path, monkeypatch, given, first, other, code):
    monkeypatch.chdir(tmp_path)
    files.write_reports(report(failed()), tmp_path / "red")
    files.write_reports(report(passed()), tmp_path / "green")
    run(first, "-o", "all")
    earlier = (tmp_path / "all/report.json").read_bytes()
    assert main(["merge", given, other, "-o", "all"]) == code
    assert (tmp_path / "all" / files.SET_ASIDE).read_bytes() == earlier
    assert [(tmp_path / "all" / name).exists() for name in files.REPORT_NAMES] == [code == 1] * 4


def test_setting_aside_does_not_replace_an_input(tmp_path):
    out = tmp_path / "out"
    files.write_reports(report(passed(on="h100")), out)
    aside = (out / "report.json").rename(out / files.SET_ASIDE)
    original = aside.read_bytes()
    merge_green_shards(tmp_path, out)
    with pytest.raises(ConfigError):
        run(out, aside, tmp_path / "typo", "-o", out)
    assert aside.read_bytes() == original
    assert files.is_earlier_merge(out / "report.previous-2.json")


@pytest.mark.parametrize("word", ["absent.json", "--no-such-flag"])
@pytest.mark.parametrize("folder", ["out", "s2"])
def test_a_refusal_takes_back_the_earlier_merge_and_keeps_its_input(tmp_path, folder, word):
    out = tmp_path / folder
    merge_green_shards(tmp_path, out)
    with pytest.raises(ConfigError):
        run(tmp_path, word, "-o", out)
    assert {path.suffix for path in out.iterdir()} <= {".json"}
    assert not files.is_earlier_merge(out / "report.json")
    assert run(tmp_path, "-o", out) == 0


def test_the_kept_input_does_not_replace_a_link(tmp_path):
    files.write_reports(report(passed()), tmp_path)
    (tmp_path / files.KEPT_INPUT).symlink_to("mine")
    with pytest.raises(ConfigError, match="is a link"):
        run(tmp_path, "-o", tmp_path)
    assert files.read_report(tmp_path / "report.json") == report(passed())


def test_machines_may_differ_in_budget_and_the_smallest_is_told():
    merged = joined(*(report(passed(), machine=f"m{each}", machine_named=True, budget=each) for each in (4.0, 0.5)))
    assert merged.passed and merged.budget == 0.5
    assert "The machines did not all run the same --budget factor." in merged.notes
