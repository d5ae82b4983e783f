"""What leads from the table to a finding, and from there to its explanation, in each report."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from sample_reports import benchmarked, dispatched_twice, every_status, failed, passed, raced, report

from gpureport.report import console, junit, markdown, page, sarif
from gpureport.report.files import read_report
from gpureport.results.cases import CaseWarning, run_error


def summary_as_html(source):
    return MarkdownIt("commonmark").enable("table").render(markdown.render(source).decode())


def page_as_html(source):
    return re.sub("<script.*", "", page.render(source).decode(), flags=re.DOTALL)


def each_format(source, capsys):
    console.print_verdict(source, Path("out"))
    return [capsys.readouterr().out, summary_as_html(source), page_as_html(source)]


def crowded():
    warning = CaseWarning("portability", "native only")
    many = [case for n in range(120) for case in (failed(f"red{n}"), passed(f"warned{n}", warnings=(warning,)))]
    return report(*many, run_error("incomplete", "interrupted"))


def on_many_adapters():
    """More cells than the page has room to show one by one."""
    return report(*(failed(f"red{n}", on=f"gpu{on}") for n in range(25) for on in range(20)))


@pytest.mark.parametrize("as_html", [summary_as_html, page_as_html])
@pytest.mark.parametrize("source", [every_status, crowded, dispatched_twice, on_many_adapters])
def test_every_link_has_one_target(as_html, source):
    html = as_html(source())
    links, ids = set(re.findall('href="#(.*?)"', html)), re.findall(' id="(.*?)"', html)
    assert len(links) > 4
    assert links <= set(ids)
    assert len(ids) == len(set(ids))


def test_the_page_links_to_its_benchmarks():
    html = page_as_html(benchmarked())
    assert html.index('href="#benchmarks"') < html.index('id="benchmarks"') < html.index("<svg")


def test_two_summaries_on_one_page_share_no_anchor():
    first, second = (set(re.findall(' id="(.*?)"', summary_as_html(report(failed(name))))) for name in "ab")
    assert first
    assert first.isdisjoint(second)


def test_the_console_and_junit_name_the_finding_in_the_page(capsys):
    source = report(failed("a"), raced("b"))
    printed, _, html = each_format(source, capsys)
    assert re.search(r'id="finding-2".*\n.*b: race', html)
    assert "More: out/report.html#finding-2" in printed.partition("b: race")[2]
    assert "More: report.html#finding-2" in junit.render(source).decode().partition("lavapipe/b")[2]


def first_cell(html):
    return re.search("<tbody>.*?(?:</th>|</td>).*?<td.*?>(.*?)</td>", html, flags=re.DOTALL)[1]


def words_of(html):
    return " ".join(re.sub("<.*?>", "", html).split())


def test_a_cell_names_each_kind_once_and_keeps_warnings_apart_from_failures():
    in_summary, in_page = (first_cell(as_html(dispatched_twice())) for as_html in (summary_as_html, page_as_html))
    assert words_of(in_summary) == "❌ 1 failed: mismatch; ⚠️ 3 warnings: out-of-bounds (also line 6, line 7)"
    assert words_of(in_page) == "1 failed mismatch 3 warnings out-of-bounds (also line 6, line 7)"
    assert re.findall('class="tally (.*?)"', in_page) == ["failed", "warning"]


def test_a_known_failure_beside_a_red_one_is_not_red():
    source = report(failed(n=1), failed(n=2, status="known", reason="a driver bug"), passed(n=3))
    assert words_of(first_cell(summary_as_html(source))) == "❌ 1 failed, 1 passed: mismatch; ⚠️ 1 known"
    assert re.findall('class="tally (.*?)"', first_cell(page_as_html(source))) == ["failed", "known"]


def test_a_cell_names_only_the_kinds_of_its_own_cases(capsys):
    printed, *pages = each_format(report(failed("reverse"), raced(on="h100")), capsys)
    assert re.search(r"lavapipe/reverse +1 failed \(see mismatch below\)", printed)
    assert all("race" not in first_cell(html) for html in pages)


def test_a_cell_that_does_not_lead_has_its_own_call_and_command_in_each_report(capsys):
    source = dispatched_twice()
    printed, summary, html = each_format(source, capsys)
    assert "In lavapipe/scale.2[n=1]: app.js:2:1 (dispatched here)" in printed
    assert "More: report.html#finding-1-4" in junit.render(source).decode().partition('name="h100/scale.2')[2]
    assert "dispatched here, in lavapipe/scale.2[n=1]" in sarif.render(source).decode()
    for text, end in ((summary, "</li>"), (html, "</article>")):
        *_, anchor = re.findall('href="#([^"]*finding[^"]*)"', text.partition("</table>")[0])
        arrival = words_of(text.partition(f'id="{anchor}"')[2].partition(end)[0])
        assert "app.js:2:1" in arrival
        assert "h100/scale.2[n=1]" in arrival.partition("gpureport -k")[2]
        assert "app.js:1" not in arrival
        assert "lavapipe" not in arrival


@pytest.mark.parametrize("status", ["failed", "known"])
def test_a_cell_with_a_failure_shows_no_margin_of_its_passing_cases(capsys, status):
    for text in each_format(report(passed(tolerance_used=0.07), failed(n=2, status=status)), capsys):
        assert "of tolerance" not in text


@pytest.mark.parametrize("as_html", [summary_as_html, page_as_html])
def test_advice_shows_code_as_code_and_a_name_as_it_is(as_html):
    html = as_html(report(failed("a `b` c", fix="Set `range: [0, 1]` or `a<b`.")))
    assert "Set <code>range: [0, 1]</code> or <code>a&lt;b</code>." in html
    assert "a `b` c: mismatch" in html
    assert "`" not in html.replace("`b`", "")


def test_notes_on_accuracy_do_not_bury_what_was_not_covered(capsys):
    cases = [passed("maths", n, notes=(f"maths[n={n}]: error {n}e-07 where WGSL allows 4e-06",)) for n in range(36)]
    printed, *pages = each_format(report(*cases), capsys)
    assert len(printed.splitlines()) < 10
    assert "3.5e-06 of 4e-06 (88%), in lavapipe/maths[n=35]" in printed
    for html in pages:
        before, _, table = html.partition("Errors against what WGSL allows")
        assert "Not covered" in before
        assert table.partition("</details>")[0].count(" of 4e-06") == 1 + 36


def test_a_stored_report_gets_the_same_links():
    html = page_as_html(read_report(Path(__file__).parents[1] / "stored/report-1.json"))
    assert 'href="#finding-1"' in html.partition("</table>")[0]
    assert "About portability" in html


def test_a_python_call_is_not_offered_as_a_docker_command():
    source = report(replace(failed(), rerun="gpureport.run(config)"))
    assert all("docker run" not in html for html in (summary_as_html(source), page_as_html(source)))
