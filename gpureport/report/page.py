"""report.html: one file that works offline. The templates are in templates/."""

import functools
from collections import defaultdict
from pathlib import Path

import jinja2
from markupsafe import Markup

from gpureport.report import coverage, evidence, overview, races, rankings, roofline, units
from gpureport.report.accuracy import accuracy_table
from gpureport.report.excerpts import excerpts
from gpureport.report.explanations import explanations
from gpureport.report.findings import group_skips
from gpureport.report.outline import MAX_IN_PAGE, Outline
from gpureport.report.pictures import map_picture, side_by_side
from gpureport.report.plaintext import clip, code_spans, left_out, one_line, printable
from gpureport.results.cases import Case
from gpureport.results.report import Report

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_ROWS = 1000
_MAX_LINES = 200


def _escape(value: object) -> object:
    """Applied to every value in the templates, before Jinja escapes its markup."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(clip(value, evidence.MAX_DETAIL_CHARACTERS))
    return value


def _prose(advice: str) -> Markup:
    pieces = code_spans(str(_escape(advice)))
    return Markup().join(Markup("<code>{}</code>").format(text) if is_code else text for text, is_code in pieces)


@functools.cache
def template() -> jinja2.Template:
    """The parts for findings and benchmarks are compiled only when a page includes them."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # each template runs about once, so compiling is the larger cost
    )
    environment.filters["prose"] = _prose
    environment.globals.update(
        evidence=evidence,
        excerpts=excerpts,
        explanations=explanations,
        overview=overview,
        races=races,
        rankings=rankings,
        roofline=roofline,
        units=units,
        map_picture=map_picture,
        side_by_side=side_by_side,
        style=Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        script=Markup((_TEMPLATES / "page.js").read_text("utf-8")),
    )
    environment.get_template("checks.html")  # nearly every page includes it
    return environment.get_template("page.html")


def render(report: Report) -> bytes:
    outline = Outline(report)
    findings = outline.red + outline.known
    table = overview.check_table(report)
    by_adapter = defaultdict(list)
    for ranking in rankings.rank(report.benchmarks):
        by_adapter[ranking.adapter].append(ranking)
    gaps = {
        "Not covered": coverage.not_covered(report),
        "Skipped": [evidence.in_brief(group) for group in group_skips(report.cases)],
    }
    lists = {
        "Covered": coverage.covered(report),
        "Notes": coverage.notes(report),
        "Tolerances": coverage.tolerances(report),
        "Adapters": [
            f"{adapter.label}: {adapter.name}, {adapter.backend}, {adapter.driver}" for adapter in report.adapters
        ],
    }
    row_numbers = {row.check: number for number, row in enumerate(table.rows[:_MAX_ROWS], 1)}
    accuracy = accuracy_table(report)
    page = template().render(
        report=report,
        adapters=table.adapters,
        rows=table.rows[:_MAX_ROWS],
        rows_left_out=left_out(len(table.rows) - _MAX_ROWS, "check"),
        row_numbers=row_numbers,
        outline=outline,
        findings=findings[:MAX_IN_PAGE],
        findings_left_out=left_out(len(findings) - MAX_IN_PAGE, "finding"),
        warnings=outline.warnings[:MAX_IN_PAGE],
        warnings_left_out=left_out(len(outline.warnings) - MAX_IN_PAGE, "warning"),
        gaps={heading: _first_lines(lines) for heading, lines in gaps.items() if lines},
        accuracy=accuracy,
        accuracy_rows=accuracy.rows[:_MAX_ROWS] if accuracy else [],
        accuracy_left_out=left_out(len(accuracy.rows) - _MAX_ROWS, "row") if accuracy else "",
        rankings_by_adapter=by_adapter,
        lists={heading: _first_lines(lines) for heading, lines in lists.items() if lines},
        cases=_case_data(report, outline, row_numbers),
    )
    return page.encode()


def _first_lines(lines: list[str]) -> list[str]:
    shown = [clip(line, 600) for line in lines[:_MAX_LINES]]
    return [*shown, left_out(len(lines) - _MAX_LINES, "line")] if len(lines) > _MAX_LINES else shown


def _case_data(report: Report, outline: Outline, row_numbers: dict[str, int]) -> list[dict[str, object]]:
    """Every case, worst first, for page.js to filter and to list a screenful at a time."""
    return [
        {
            "id": one_line(case.id, 300),
            "adapter": one_line(case.adapter),
            "status": case.status,
            "message": one_line(_case_message(case), 240),
            "warned": bool(case.warnings),
            "used": "" if case.tolerance_used is None else units.percent(case.tolerance_used),
            "time": units.si(case.seconds, "s"),
            "rerun": one_line(case.rerun, evidence.MAX_COMMAND_CHARACTERS),
            "row": row_numbers.get(case.check),
            "ranks": {entry.anchor: rank for entry, rank in outline.of_case(case).items() if entry.is_in_page},
        }
        for case in sorted(report.cases, key=lambda case: overview.WORST_FIRST.index(case.status))
    ]


def _case_message(case: Case) -> str:
    if case.kind:
        return f"{case.kind}: {case.message}"
    if case.warnings:
        return f"warning: {case.warnings[0].message}"
    return case.message or "; ".join(overview.remarks_on_pass(case))
