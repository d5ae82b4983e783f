import re
from dataclasses import replace
from pathlib import Path

from markdown_it import MarkdownIt
from sample_reports import AWKWARD, passed

from gpureport.places import Place
from gpureport.report import console, markdown, page
from gpureport.results.cases import CaseWarning
from gpureport.results.report import Report


def warned(text):
    warning = CaseWarning("portability", text, (Place("k.wgsl", 7, 3, "let a = 1;", text),))
    return Report(cases=tuple(passed(n=n, warnings=(warning,)) for n in (9, 3)))


def test_one_warning_at_two_shapes_shows_once_in_each_report(capsys):
    report = warned("Chrome says no")
    console.print_verdict(report, Path())
    for text in (capsys.readouterr().out, markdown.render(report).decode(), page.render(report).decode()):
        assert text.count("k.wgsl:7:3") == 1
        assert "2 passed, 2 warnings" in text
        assert "lavapipe/matmul[n=3]" in text.partition("matmul: portability")[2]
    assert report.passed


def test_warnings_and_the_notice_stay_text():
    report = replace(warned(AWKWARD), notice=AWKWARD)
    for html in (page.render(report).decode(), MarkdownIt().render(markdown.render(report).decode())):
        assert "<script>alert" not in html
        assert not re.search('<a href="[^#]', html)


def test_warnings_with_no_place_are_told_apart_by_their_words(capsys):
    def warnings(n):
        return CaseWarning("unjudged", f"no run judged more than {1 / n:.2%}"), CaseWarning("unjudged", "it holds NaN")

    report = Report(cases=tuple(passed(n=n, warnings=warnings(n)) for n in (900, 20)))
    console.print_verdict(report, Path())
    for text in (capsys.readouterr().out, markdown.render(report).decode()):
        assert text.count("no run judged") == text.count("it holds NaN") == 1
