"""report.html: one file that works offline. The templates are in templates/."""

import base64
import functools
import io
import math
from pathlib import Path

import jinja2
import png  # type: ignore[import-untyped]
from markupsafe import Markup
from msgspec import Struct

from gpureport.report import benchmarks, causes, changes, docker, evidence, overview, proofs
from gpureport.report.findings import Outline, group_skips, grouped
from gpureport.report.table import check_table, line_label
from gpureport.report.text import clip, code_spans, counted, left_out, one_line, percent, printable, si
from gpureport.results.cases import Case, ErrorMap, Pictures
from gpureport.results.report import Report

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_ROWS = 1000
_MAX_LINES = 200
_MAP_SIDE_PX = 320
_TEXTURE_SIDE_PX = 220
# Right cells are transparent, which suits both themes. The faintest red must still stand out: it is often the edge.
_PALETTE = [(0, 0, 0, 0), *((229, 57, 53, 120 + 15 * level) for level in range(1, 10))]


def render(report: Report) -> bytes:
    outline = Outline(report)
    table = check_table(report, outline)
    gaps = {
        "Accepted": overview.accepted(report),
        "Stale entries": overview.stale(report),
        "Proofs": proofs.lines(report),
        "Not covered": overview.not_covered(report),
        "Skipped": [evidence.in_brief(group) for group in group_skips(report.cases)],
    }
    lists = {
        "Covered": overview.covered(report),
        "Notes": overview.notes(report),
        "Tolerances": overview.tolerances(report),
        "Adapters": [f"{each.label}: {each.name}, {each.backend}, {each.driver}" for each in report.adapters],
    }
    row_numbers = {row.check: number for number, row in enumerate(table.rows[:_MAX_ROWS], 1)}
    page = _template().render(
        report=report,
        adapters=table.adapters,
        table=table,
        row_numbers=row_numbers,
        headline=changes.headline(report),
        changes=changes.lines(report),
        findings=outline.red + outline.known,
        warnings=outline.warnings,
        gaps={heading: _first_lines(lines) for heading, lines in gaps.items() if lines},
        accuracy=overview.accuracy_table(report),
        rankings_by_adapter=grouped(benchmarks.rank(report.benchmarks), lambda ranking: ranking.adapter),
        lists={heading: _first_lines(lines) for heading, lines in lists.items() if lines},
        cases=_case_data(report, outline, row_numbers),
    )
    return page.encode()


def _escape(value: object) -> object:
    """Applied to every value in the templates, before Jinja escapes its markup."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(clip(value, evidence.MAX_DETAIL_CHARACTERS))
    return value


def _prose(advice: str) -> Markup:
    pieces = code_spans(str(_escape(advice)))
    return Markup().join(Markup("<code>{}</code>").format(text) if is_code else text for text, is_code in pieces)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template runs about once, so compiling is the larger cost
    )
    environment.filters["prose"] = _prose
    environment.globals.update(
        docker=docker,
        causes=causes,
        evidence=evidence,
        overview=overview,
        benchmarks=benchmarks,
        counted=counted,
        percent=percent,
        si=si,
        left_out=left_out,
        line_label=line_label,
        MAX_ROWS=_MAX_ROWS,
        map_picture=_map_picture,
        side_by_side=_side_by_side,
        style=Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        script=Markup((_TEMPLATES / "page.js").read_text("utf-8")),
    )
    return environment.get_template("page.html")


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
            "used": "" if case.tolerance_used is None else percent(case.tolerance_used),
            "time": si(case.seconds, "s"),
            "rerun": one_line(case.rerun, evidence.MAX_COMMAND_CHARACTERS),
            "row": row_numbers.get(case.check),
            "ranks": {part.anchor: rank for part, rank in outline.of_case(case).items() if part.is_in_page},
        }
        for case in sorted(report.cases, key=lambda case: overview.WORST_FIRST.index(case.status))
    ]


def _case_message(case: Case) -> str:
    if case.kind:
        return f"{case.kind}: {case.message}"
    if case.warnings:
        return f"warning: {case.warnings[0].message}"
    return case.message or "; ".join(overview.remarks_on_pass(case))


class _Picture(Struct, frozen=True):
    """An error map or a texture, sized for the page, with the indices for its axes."""

    content: bytes  # a PNG file
    width_px: int
    height_px: int
    last_row: int
    last_column: int
    legend: tuple[tuple[str, str], ...] = ()  # a CSS colour, and what it means

    @property
    def url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.content).decode()}"


def _map_picture(error_map: ErrorMap | None, words: evidence.Wording) -> _Picture | None:
    if error_map is None or not any(error_map.cells):
        return None
    rows, columns = len(error_map.cells), max(map(len, error_map.cells))
    # Whole pixels for each cell keep a one-cell edge sharp; a thin map is stretched until it can be seen.
    cell_px = max(1, min(24, _MAP_SIDE_PX // max(rows, columns)))
    width_px, height_px = (count * max(cell_px, math.ceil(24 / count)) for count in (columns, rows))
    *leading, length = error_map.shape or (1,)
    image, pixels = io.BytesIO(), [bytes(map(evidence.cell_level, row.ljust(columns))) for row in error_map.cells]
    png.Writer(columns, rows, palette=_PALETTE).write(image, pixels)
    legend = _map_legend(error_map, words)
    return _Picture(image.getvalue(), width_px, height_px, math.prod(leading) - 1, length - 1, legend)


def _side_by_side(pictures: Pictures, words: evidence.Wording) -> dict[str, _Picture]:
    """By their labels."""
    sizes = pictures.width, pictures.height
    scale = min(24, _TEXTURE_SIDE_PX / max(*sizes, 1))
    width_px, height_px = (max(24, round(size * (int(scale) or scale))) for size in sizes)
    files = {"Got": pictures.got, words.other.capitalize(): pictures.wanted, "Difference": pictures.difference}
    channels = ", alpha" if pictures.is_alpha else ""
    return {
        label + channels: _Picture(content, width_px, height_px, pictures.height - 1, pictures.width - 1)
        for label, content in files.items()
    }


def _map_legend(error_map: ErrorMap, words: evidence.Wording) -> tuple[tuple[str, str], ...]:
    right, wrong = words.opposite, words.adjective
    levels = {0: right, 9: wrong}
    if error_map.rows_per_cell * error_map.columns_per_cell > 1:
        levels = {0: f"all {right}", 1: f"a few {wrong}", 5: "about half", 9: f"all or nearly all {wrong}"}
    return tuple((f"#{bytes(_PALETTE[level]).hex()}", meaning) for level, meaning in levels.items())
