"""summary.md, for a CI job's summary page."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpureport.report import benchmarks, changes, docker, evidence, overview, proofs
from gpureport.report.findings import Group, Outline, Tone, finding_of, group_skips
from gpureport.report.markup import code_block, code_span, collapsed, escape, prose
from gpureport.report.patches import Patch
from gpureport.report.table import Row, Table, Tally, check_table, line_label
from gpureport.report.text import clip, left_out, percent, si
from gpureport.results.adapters import Adapter
from gpureport.results.cases import ErrorMap
from gpureport.results.kinds import Kind
from gpureport.results.report import HostBandwidth, Report

# GitHub drops a summary of more than 1 MiB whole. These shares add up to 980,000 bytes: the findings in full and in
# brief, the table, the warnings, and 14 lists. All else is the kinds' explanations and a few clipped lines.
_FULL_FINDINGS_BYTES = 340_000
_BRIEF_FINDINGS_BYTES = 80_000
_TABLE_BYTES = 150_000
_WARNINGS_BYTES = 60_000
_LIST_BYTES = 25_000
_MAX_FULL_FINDINGS = 50
_MAX_PARTS = 12  # of a finding, beside the one that leads
_MAX_COLUMNS = 24
_MAP_ROWS = 16
_ALL_WRONG_MAP_ROWS = 3
_ICONS: dict[Tone, str] = {
    **{"passed": "✅", "failed": "❌", "error": "❌"},
    **{"known": "⚠️", "warning": "⚠️", "skipped": "⏭️"},
}


def render(report: Report) -> bytes:
    outline, anchors = Outline(report), _Anchors(report)
    findings = _within(_FULL_FINDINGS_BYTES, (_entry(it, anchors) for it in outline.red[:_MAX_FULL_FINDINGS]))
    warnings = _within(_WARNINGS_BYTES, (_entry(it, anchors) for it in outline.warnings))
    shown = outline.red[: len(findings)] + outline.warnings[: len(warnings)]
    rest = [evidence.in_brief(group) for group in outline.red[len(findings) :]]
    kinds = dict.fromkeys(kind for group in shown for kind in group.kinds)
    brought = [f"{label}: {text}" for label, text in changes.lines(report)]
    known = [evidence.in_brief(group) for group in outline.known if not group.lead.is_passed_or_accepted]
    blocks = [
        f"## {_ICONS['passed' if report.passed else 'failed']} gpureport: {overview.verdict_word(report)}",
        report.notice and f"> ⚠️ **{prose(report.notice, 2000)}**",
        f"**{overview.verdict_counts(report)}.** {escape(overview.scope_of_verdict(report))}",
        *_section("Beside the base", escape(changes.headline(report)), _bullets(brought, "change")),
        anchors.target("checks") if shown else "",
        _check_table(check_table(report, outline), shown, anchors),
        *_section("Findings", *findings),
        *_section("More findings, with their evidence left out", _bullets(rest, "finding", _BRIEF_FINDINGS_BYTES)),
        *_section("Warnings", *warnings, _left_out(len(outline.warnings) - len(warnings), "warning").strip()),
        _docker_hint(shown),
        *_section("About these kinds", *(_kind(kind, anchors) for kind in kinds)),
        *_section("Known failures", _bullets(known, "known failure")),
        *_section("Accepted", _bullets(overview.accepted(report), "accepted finding")),
        *_section("Stale entries", _bullets(overview.stale(report), "stale one")),
        *_section("Proofs", _bullets(proofs.lines(report), "line")),
        *_section("Not covered", _bullets(overview.not_covered(report), "gap")),
        *_section("Skipped", _bullets([evidence.in_brief(it) for it in group_skips(report.cases)], "skipped check")),
        *_section("Benchmarks", *_benchmarks(report)),
        *_section("Covered", _bullets(overview.covered(report), "line")),
        *_section("Notes", _bullets(overview.notes(report), "note"), _accuracy(report)),
        *_section("Tolerances", _bullets(overview.tolerances(report), "tolerance")),
        *_section("Adapters", _table(["Adapter", "Kind", "Device", "Driver"], map(_adapter_row, report.adapters))),
        f"<sub>{escape(overview.run_facts(report))}</sub>",
    ]
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


class _Anchors:
    """GitHub puts its prefix on an id that lacks it, and not on a link. It shows many summaries on one page."""

    def __init__(self, report: Report) -> None:
        identity = ascii((report.machine, report.seconds, [case.id for case in report.cases[:100]]))
        self._prefix = f"user-content-{zlib.crc32(identity.encode()):08x}-"

    def target(self, name: str) -> str:
        return f'<a id="{self._prefix}{name}"></a>'

    def link(self, label: str, name: str) -> str:
        return f"[{label}](#{self._prefix}{name})"


def _section(heading: str, *blocks: str) -> list[str]:
    return [f"### {heading}", *blocks] if any(blocks) else []


def _within(budget_bytes: int, pieces: Iterable[str]) -> list[str]:
    """The first pieces that fit. The rest are never rendered."""
    kept = []
    for piece in pieces:
        budget_bytes -= len(piece.encode()) + 2
        if budget_bytes < 0:
            break
        kept.append(piece)
    return kept


def _left_out(count: int, noun: str) -> str:
    return f"\n\n*{left_out(count, noun)}*" if count > 0 else ""


def _bullets(lines: Sequence[str], noun: str, budget_bytes: int = _LIST_BYTES) -> str:
    kept = _within(budget_bytes, (f"- {prose(line, 600)}" for line in lines))
    return "\n".join(kept) + _left_out(len(lines) - len(kept), noun)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return _marked_up_table(header, [list(map(_cell_text, row)) for row in rows], _LIST_BYTES)


def _marked_up_table(header: list[str], rows: list[list[str]], budget_bytes: int) -> str:
    if not rows:
        return ""
    head = [_table_line(map(_cell_text, header)), "|" + "---|" * len(header)]
    kept = _within(budget_bytes - len("".join(head).encode()), map(_table_line, rows))
    return "\n".join(head + kept) + _left_out(len(rows) - len(kept), "row")


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell_text(text: str) -> str:
    return escape(text, 160)


def _check_table(table: Table, shown: list[Group], anchors: _Anchors) -> str:
    adapters = table.adapters[:_MAX_COLUMNS]
    targets = {part: group.anchor for group in shown for part in group.parts}
    targets |= {part: part.anchor for group in shown for part in group.other_parts[:_MAX_PARTS]}

    def linked(kind: str, first: Group, *others: Group) -> str:
        more = ", ".join(anchors.link(line_label(part), targets[part]) for part in others)
        return anchors.link(kind, targets[first]) + (more and f" (also {more})")

    def marked_up(tally: Tally) -> str:
        links = ", ".join(linked(kind, *parts) for kind, parts in tally.by_kind(targets.__contains__).items())
        return f"{_ICONS[tally.tone]} {tally.text}" + (links and f": {links}")

    def cell_at(row: Row, adapter: str) -> str:
        if (cell := row.cells.get(adapter)) is None:
            return ""
        return "; ".join(map(marked_up, cell.tallies)) + (cell.margin and f" ({_cell_text(cell.margin)})")

    def cells(row: Row) -> list[str]:
        name = f"{_ICONS['failed']} {row.check} ({row.red_on})" if row.red_on and len(adapters) > 1 else row.check
        return [_cell_text(name), *(cell_at(row, adapter) for adapter in adapters)]

    text = _marked_up_table(["Check", *adapters], list(map(cells, table.rows)), _TABLE_BYTES)
    return text + _left_out(len(table.adapters) - len(adapters), "column")


def _adapter_row(adapter: Adapter) -> list[str]:
    kind = "software" if adapter.is_software else "hardware"
    return [adapter.label, kind, f"{adapter.name}, {adapter.backend}", adapter.driver]


def _docker_hint(groups: list[Group]) -> str:
    command = clip(docker.first_command(groups), evidence.MAX_COMMAND_CHARACTERS)
    advice = "To rerun a case in the image, put `docker run` and the image's name in place of `gpureport`:"
    return command and f"{advice}\n\n{code_block(command, 'sh')}"


def _accuracy(report: Report) -> str:
    if not (table := overview.accuracy_table(report)):
        return ""
    columns = slice(1 + _MAX_COLUMNS)
    rows = _table(table.header[columns], (row[columns] for row in table.rows))
    return collapsed(table.summary, rows + _left_out(len(table.header[columns.stop :]), "column"))


def _benchmarks(report: Report) -> list[str]:
    rows = [
        [
            ranking.adapter,
            ranking.title,
            ", ".join(filter(None, [variant.variant, *ranking.marks(variant)])),
            ", ".join(benchmarks.rates(variant)),
            benchmarks.timing(variant),
            "" if variant.roofline_share is None else percent(variant.roofline_share),
        ]
        for ranking in benchmarks.rank(report.benchmarks)
        for variant in ranking.variants
    ]
    kernels = _table(["Adapter", "Benchmark", "Variant", "Rate", "Time", "Of roofline"], rows)
    host = _table(["Host", "Threads", "Total", "Per thread"], map(_bandwidth_row, report.host_bandwidth))
    return [kernels, kernels and escape(benchmarks.footnote(report.benchmarks), 2000), host]


def _bandwidth_row(row: HostBandwidth) -> list[str]:
    rates = (si(rate, "B/s") for rate in (row.bytes_per_s, row.bytes_per_s_per_thread))
    return [row.level.capitalize(), str(row.threads), *rates]


def _entry(group: Group, anchors: _Anchors) -> str:
    finding = group.finding
    facts = [(label, prose(text)) for label, text in evidence.facts(group)]
    names = [*evidence.case_facts(group), ("Saved", finding.saved or "")]
    facts += [(label, escape(text)) for label, text in names if text]
    cause, rerun = "\n".join(evidence.cause_lines(finding)), group.lead.rerun
    trace = finding.inquiry.command if finding.inquiry else ""
    links = [anchors.link(f"About {kind}", f"about-{kind}") for kind in group.kinds]
    links += [] if group.lead.is_run_error else [anchors.link("Back to the table", "checks")]
    blocks = [
        anchors.target(group.anchor),
        f"#### {_ICONS[group.tone]} {escape(evidence.title(group), 200)} ({escape(evidence.extent(group))})",
        prose(finding.message, 2000),
        cause and code_block(cause),
        "\n".join(f"- **{label}:** {text}" for label, text in facts),
        finding.detail and code_block(clip(finding.detail, evidence.MAX_DETAIL_CHARACTERS)),
        *map(_patch, evidence.patches_of(group)),
        rerun and f"Rerun:\n\n{code_block(clip(rerun, evidence.MAX_COMMAND_CHARACTERS), 'sh')}",
        trace and f"Trace:\n\n{code_block(clip(trace, evidence.MAX_COMMAND_CHARACTERS), 'sh')}",
        "\n".join(_other_part(part, group, anchors) for part in group.other_parts[:_MAX_PARTS]),
        "" if group.tone == "warning" else _error_map(group),
        " · ".join(links),
    ]
    return "\n\n".join(filter(None, blocks))


def _patch(patch: Patch) -> str:
    return f"{escape(patch.label)}, saved as `{patch.file}`" + (
        patch.shown and f"\n\n{code_block(patch.shown, 'diff')}"
    )


def _other_part(part: Group, group: Group, anchors: _Anchors) -> str:
    """Where the link from another cell arrives."""
    message, places, rerun = part.finding.message, evidence.places_apart(part, group), part.lead.rerun
    sentences = [
        "The same." if message == group.finding.message else f"{prose(message, 400)}.",
        places and f"Look at {escape(places, 400)}.",
        rerun and f"Rerun: {code_span(rerun, evidence.MAX_COMMAND_CHARACTERS)}",
    ]
    return f"- {anchors.target(part.anchor)}**In {escape(part.lead.id, 200)}:** {' '.join(filter(None, sentences))}"


def _error_map(group: Group) -> str:
    case = group.clearest
    if (full_map := finding_of(case).error_map) is None:
        return ""
    error_map = _fewer_rows(full_map)
    caption = evidence.map_caption(case, error_map)
    if case is not group.lead and (worst := evidence.worst_element(finding_of(case))):
        caption += f" The worst there is {worst}."
    single = error_map.rows_per_cell * error_map.columns_per_cell == 1
    words = evidence.wording(finding_of(case))
    legend = ("# {0}" if single else "1 to 8 ninths {0}, # all or nearly all {0}").format(words.adjective)
    cells = "\n".join([*(row[:64].replace("9", "#") for row in error_map.cells), "", f". {words.opposite}, {legend}"])
    return f"{escape(caption)}\n\n{code_block(cells)}"


def _fewer_rows(error_map: ErrorMap) -> ErrorMap:
    is_all_wrong = set("".join(error_map.cells)) == {"9"}
    step = math.ceil(len(error_map.cells) / (_ALL_WRONG_MAP_ROWS if is_all_wrong else _MAP_ROWS))
    if step <= 1:
        return error_map
    bands = (error_map.cells[top : top + step] for top in range(0, len(error_map.cells), step))
    cells = tuple("".join(map(_blend, zip(*band, strict=False))) for band in bands)
    return replace(error_map, rows_per_cell=error_map.rows_per_cell * step, cells=cells)


def _blend(cells: tuple[str, ...]) -> str:
    # Rounded up, so that one wrong element still shows.
    return ".123456789"[math.ceil(sum(map(evidence.cell_level, cells)) / len(cells))]


def _kind(kind: Kind, anchors: _Anchors) -> str:
    about = evidence.explanations()[kind]
    blocks = [
        prose(about.meaning),
        about.as_warning and f"**As a warning:** {prose(about.as_warning)}",
        code_block(about.example, about.language),
        "\n".join(f"- {prose(fix)}" for fix in about.fixes),
        f"**To tolerate it:** {prose(about.tolerate)}",
    ]
    return f"{anchors.target(f'about-{kind}')}\n\n{collapsed(kind, *filter(None, blocks))}"
