import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from sample_reports import awkward, every_status, failed, passed, report

from gpureport.places import Place
from gpureport.report import junit
from gpureport.results.cases import CaseWarning, run_error


def parsed(source):
    return ElementTree.fromstring(junit.render(source))


def names(*cases):
    return [test.get("name") for test in parsed(report(*cases)).iter("testcase")]


def test_each_adapter_is_a_suite_and_the_totals_add_up():
    root = parsed(every_status())
    totals = [[suite.get(key) for key in ("name", "tests", "failures", "errors", "skipped")] for suite in root]
    assert totals == [["lavapipe", "6", "2", "1", "1"], ["h100", "2", "0", "0", "1"]]
    assert root.attrib == {"name": "gpureport", "tests": "8", "failures": "2", "errors": "1", "time": "0.800"}


def test_only_what_the_schema_allows_is_written():
    root = parsed(report(passed(seconds=0.0), passed(n=2, seconds=1e-5), passed(n=3, seconds=0.1 + 0.2)))
    assert set(root[0].attrib) == {"name", "tests", "failures", "errors", "skipped", "time"}
    assert all(set(test.attrib) == {"name", "classname", "time"} for test in root.iter("testcase"))
    assert [element.get("time") for element in root.iter("testcase")] == ["0.000", "0.000", "0.300"]
    assert root[0].get("time") == "0.300"


def test_the_finding_is_in_the_message_and_tops_the_body():
    case = failed()
    failure = parsed(report(case)).find(".//failure")
    assert failure.attrib == {"type": "mismatch", "message": case.message}
    assert failure.text.splitlines()[0] == case.message
    for part in ("got 1.5, wanted 2.25, allowed 1e-05", "shaders/matmul.wgsl:21", case.rerun, case.finding.fix):
        assert part in failure.text


def test_a_failure_with_no_words_is_still_a_failure():
    assert parsed(report(passed(status="failed"))).find(".//failure").get("message") == "failed"


def test_a_known_failure_is_skipped_with_its_reason():
    skip = parsed(report(failed(status="known", reason="a driver bug"))).find(".//skipped")
    assert skip.get("message").startswith("known failure (a driver bug): 37 of")
    assert "a driver bug" in skip.text


def test_a_fault_of_the_run_is_an_error_in_a_suite_of_its_own():
    root = parsed(report(run_error("no-adapter", "no Vulkan loader"), adapters=()))
    assert root.find("testsuite[@name='gpureport']/testcase/error").get("message") == "no Vulkan loader"


def test_a_plain_name_is_the_id_and_the_class_splits_once():
    test = parsed(report(passed("v1.2"))).find(".//testcase")
    assert (test.get("name"), test.get("classname")) == ("lavapipe/v1.2[n=1]", "lavapipe.v1_2")


@pytest.mark.parametrize(
    "pair",
    [
        (passed(n=1), passed(n=-1)),
        (passed("加法"), passed("乘法")),
        (passed("rms_norm"), passed("rms-norm")),
        (passed("sum"), passed("Sum")),
    ],
)
def test_names_differ_for_a_reader_that_drops_punctuation(pair):
    assert len({re.sub("[^a-z0-9]+", "-", name.lower()) for name in names(*pair)}) == 2


def test_a_name_does_not_depend_on_the_outcome_or_on_the_other_shapes():
    case = passed(n=-1)
    assert names(case) == names(replace(case, status="failed"), passed(n=1))[:1]


def test_awkward_text_stays_text():
    root = parsed(awkward())
    assert root.find(".//script") is None
    text = root.find(".//failure").text
    assert "<script>alert(1)</script>" in text
    assert "red\\x1b]0;title\\x07 \\x00 \\udc80 \\ufffe" in text
    assert "[31m" not in text


def test_a_suite_names_the_file_of_its_failures():
    built_in, own = Place("/lib/gelu.wgsl", 1), Place("sum.wgsl", 3)
    root = parsed(report(passed(), failed(n=2), failed("sum", places=(built_in, own)), failed("other", places=())))
    assert [(suite.get("name"), suite.get("file"), suite.get("tests")) for suite in root] == [
        ("lavapipe", "shaders/matmul.wgsl", "2"),
        ("lavapipe", "sum.wgsl", "1"),
        ("lavapipe", None, "1"),
    ]


def test_a_failure_ends_with_its_first_place_as_stack_frames():
    places = (Place("src/gpu/k.wgsl", 21, 9), Place("src/gpu/k.wgsl", 40))
    text = parsed(report(failed(places=places))).find(".//failure").text
    assert text.splitlines()[-2:] == ["    at src.gpu.Kernel(k.wgsl:21)", "    at kernel (src/gpu/k.wgsl:21:9)"]


def test_a_warning_is_in_the_output_of_a_case_that_still_passes():
    warning = CaseWarning("portability", "native only", (Place("k.wgsl", 4, 9),))
    (output,) = parsed(report(passed(warnings=(warning,)))).find(".//testcase")
    assert output.tag == "system-out"
    assert output.text == "warning (portability): native only\nLook at: k.wgsl:4:9\nMore: report.html#warning-1"


def test_the_notice_comes_first_and_is_no_test():
    source = report(passed(), notice="None of your shaders ran.")
    assert source.notice.encode() in junit.render(source).splitlines()[4]
    assert (parsed(source).get("tests"), parsed(source).findtext("testsuite/system-out")) == ("1", source.notice)
