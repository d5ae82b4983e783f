import json

from sample_checks import TREE_SUM

from gpureport.places import Place
from gpureport.report import sarif
from gpureport.results.cases import Case, CaseWarning, Finding
from gpureport.results.report import Report

UNSAFE = TREE_SUM.edited("workgroupBarrier(); // loaded", "").with_keys(values=["uniform"])


def results(report):
    return json.loads(sarif.render(report))["runs"][0]["results"]


def test_a_fault_is_one_result_at_its_lines_whose_fingerprint_outlasts_other_lines_and_sizes(run_sample):
    (before,) = results(run_sample(UNSAFE.with_keys(shapes={"n": [100, 200]})))
    (after,) = results(run_sample(UNSAFE.edited("var sum", "\n\nvar sum").with_keys(shapes={"n": 300})))
    lines = [[x["physicalLocation"]["region"]["startLine"] for x in each["locations"]] for each in (before, after)]
    assert (before["ruleId"], before["level"], len(before["relatedLocations"])) == ("race", "error", 1)
    assert lines[1] == [lines[0][0] + 2] and before["partialFingerprints"] == after["partialFingerprints"]
    (other,) = results(run_sample(TREE_SUM.edited("workgroupBarrier(); // summed", "").with_keys(shapes={"n": 200})))
    assert other["partialFingerprints"] != before["partialFingerprints"]


def test_a_comment_is_a_suppression_in_the_source(run_sample):
    (result,) = results(run_sample(UNSAFE.edited("= sum;", "= sum; // gpureport: accept race (why)")))
    assert [(each["kind"], each["justification"]) for each in result["suppressions"]] == [("inSource", "why")]


def test_paths_start_at_the_repository_and_text_stays_text(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    places = Place("a b#.wgsl", 2, text="\x1b"), Place("http://localhost:1/app.js", 3)
    finding = Finding(kind="race", message="[a](1) {0} \ud800", places=places)
    (result,) = results(Report(cases=(Case(id="a/k", check="k", adapter="a", status="failed").with_finding(finding),)))
    uris = [x["physicalLocation"]["artifactLocation"]["uri"] for x in result["locations"] + result["relatedLocations"]]
    assert uris == ["sub/a%20b%23.wgsl", "sub/app.js"]
    assert result["message"]["text"].startswith("k: [a] (1) {{0}} \\ud800")


def test_strict_makes_an_error_of_a_warning_unless_it_is_accepted():
    told, accepted = CaseWarning("race", "one"), CaseWarning("portability", "other", reason="why")
    case = Case(id="a/k", check="k", adapter="a", status="passed", warnings=(told,), accepted=(accepted,))
    assert [each["level"] for each in results(Report(cases=(case,), strict=True))] == ["error", "warning"]
