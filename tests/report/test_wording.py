"""A finding's parts claim no more than is known, and do not argue with its cause."""

import json

import pytest
from sample_reports import failed, report
from sanitized_checks import kernel
from slip_samples import slipped

from gpureport.report import evidence, junit, markdown, page, report_json, sarif
from gpureport.report.findings import group_findings


def facts(source):
    return dict(evidence.facts(group_findings(source.cases)[0]))


def test_with_no_reference_elements_only_differ(run_sample):
    racing = kernel("tile[l] = x[l];\ny[l] = tile[63u - l];", None, "var<workgroup> tile: array<u32, 64>;", n=64)
    source = run_sample(racing.with_keys(outputs={"y": ["n"]}))
    for text in (each.render(source).decode() for each in (junit, markdown, page)):
        claims = ("Wrong elements", "wrong elements", ") is wrong", "# wrong", "Wanted", ", wanted")
        assert [each for each in claims if each in text] == []
    assert "The differing elements" in page.render(source).decode()
    assert ") differs" in markdown.render(source).decode()


def test_the_last_store_is_told_only_where_no_cause_is(run_sample):
    mended = slipped("scan/short").with_keys(shapes={"n": 31})
    assert "not known to be the cause" in facts(run_sample(mended, finds_causes=False))["Stored by"]
    source = run_sample(mended)
    assert ("Cause" in facts(source), "Stored by" in facts(source)) == (True, False)
    assert "Cause: with `gap <= 16u`" in json.loads(sarif.render(source))["runs"][0]["results"][0]["message"]["text"]


@pytest.mark.parametrize("finds_causes", [True, False])
def test_an_edit_that_mends_it_takes_the_place_of_the_usual_fix(run_sample, finds_causes):
    source = run_sample(kernel("if (g.x + 1u < n) { y[g.x] = x[g.x]; }", "x", n=40), finds_causes=finds_causes)
    assert ("Usual fix" in facts(source)) != finds_causes


@pytest.mark.parametrize(("version", "findings"), [("0.2.0", 1), ("0.3.0", 2)])
def test_numbered_checks_of_an_earlier_release_are_one_kernel(version, findings):
    written = report_json.render(report(failed("blur.1"), failed("blur.2"), gpureport=version))
    assert len(group_findings(report_json.parse(written, "report.json").cases)) == findings
