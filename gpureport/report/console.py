"""The console: progress, the verdict, and a way to print in which no text can act as a command."""

import contextlib
import os
import re
import sys
import time
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sized
from itertools import accumulate
from pathlib import Path
from typing import Literal, TextIO

from gpureport.errors import display_path
from gpureport.report import changes, evidence, overview, proofs
from gpureport.report.findings import Group, Outline, Tone, cause_of, group_known, group_skips
from gpureport.report.table import check_table
from gpureport.report.text import left_out, one_line, printable
from gpureport.results.cases import Case
from gpureport.results.kinds import Status
from gpureport.results.report import Report

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]
_StyledText = tuple[str, Style]

_STYLES: dict[Tone, Style] = {
    "passed": "green",
    "failed": "red",
    "error": "red",
    "known": "yellow",
    "warning": "yellow",
    "skipped": "dim",
}
_REDRAW_INTERVAL_S = 0.05
_LOG_INTERVAL_S = 5.0
_LONG_CASE_S = 1.0  # from when a terminal names a running case, and how often it draws that again
_FIRST_SILENCE_S, _LATER_SILENCE_S = 10.0, 30.0  # after which a log names one
_LOG_WIDTH = 200
_LEAST_ID_WIDTH = 24
_BAR_WIDTH = 20
_MAX_ROWS = 200
_MAX_FINDINGS = 50
_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
# GitHub obeys "::" after any indent and "##[" anywhere; Azure and TeamCity obey "##vso[" and "##teamcity[".
_COMMAND_START = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=(?:vso|teamcity)?\[)", re.MULTILINE)


def echo(text: str, *, error: bool = False) -> None:
    """The one safe way to print: the text cannot become a workflow command or a terminal escape."""
    _write_line(sys.stderr if error else sys.stdout, (text, "plain"))


def echo_spans(*spans: _StyledText) -> None:
    """`echo` for one line of (text, style) pieces, coloured on a terminal unless NO_COLOR is set."""
    _write_line(sys.stdout, *spans)


def _write_line(stream: TextIO | None, *spans: _StyledText) -> None:
    whole = _escape("".join(text for text, _ in spans))
    pieces = [_escape(text) for text, _ in spans]
    # Two harmless spans can join into a command; such a line loses its colour instead.
    if _is_interactive(stream) and not os.environ.get("NO_COLOR") and "".join(pieces) == whole:
        whole = "".join(_paint(piece, style) for piece, (_, style) in zip(pieces, spans, strict=True))
    write_raw(stream, whole + "\n")


def _escape(text: str) -> str:
    """Text that neither a terminal nor a CI runner will act on."""
    return _COMMAND_START.sub(r"\g<0> ", printable(text))


def _is_interactive(stream: TextIO | None) -> bool:
    with contextlib.suppress(ValueError):
        return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
    return False


def _paint(text: str, style: Style) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if text and style != "plain" else text


def write_raw(stream: TextIO | None, text: str) -> None:
    """Write unescaped text. A reader that has gone away, as `head` does, must not cost the reports."""
    if stream is None or stream.closed:
        return
    try:
        stream.write(_encodable(text, stream))
        stream.flush()
    except OSError:
        # Python flushes again as it exits, and would turn a second failure into exit code 120.
        with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


class ProgressLine:
    """Names each fault once, as it first appears, and a case that is taking long. Otherwise it only counts."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._counts: Counter[Status] = Counter()
        self._causes: set[Hashable] = set()
        self._live = _is_interactive(sys.stdout)
        self._long_case: tuple[str, float, str] | None = None  # as given to `case_running`
        self._silence_s = _FIRST_SILENCE_S
        self._drawn_width = 0
        self._shown_at = time.monotonic()
        if self._live:
            self._draw()

    def case_done(self, case: Case) -> None:
        self._counts[case.status] += 1
        self._total = max(self._total, self._counts.total())  # the simulator may have been given more
        if self._long_case and self._long_case[0] == case.id:
            self._long_case = None
        if case.is_red and cause_of(case) not in self._causes and len(self._causes) < _MAX_FINDINGS:
            self._causes.add(cause_of(case))
            self.close()
            outcome = f"{case.status} ({case.kind})"
            echo_spans((f"{self._position()} ", "dim"), (outcome, "red"), (f" {one_line(case.id)}", "plain"))
        waited_s = time.monotonic() - self._shown_at
        if self._live and (waited_s >= _REDRAW_INTERVAL_S or not self._drawn_width):
            self._draw()
        elif not self._live and waited_s >= _LOG_INTERVAL_S:
            echo(f"{self._position()} {overview.tally(self._counts)}")
            self._shown_at = time.monotonic()

    def case_running(self, case_id: str, elapsed_s: float, activity: str) -> None:
        """Of the case that has run longest. It may be called at any rate."""
        self._long_case = (case_id, elapsed_s, activity) if elapsed_s >= _LONG_CASE_S else None
        if not self._long_case:
            return
        waited_s = time.monotonic() - self._shown_at
        if self._live and waited_s >= _LONG_CASE_S:
            self._draw()
        elif not self._live and waited_s >= self._silence_s:
            echo(self._running_line(*self._long_case, _LOG_WIDTH))
            self._shown_at, self._silence_s = time.monotonic(), _LATER_SILENCE_S

    def _running_line(self, case_id: str, elapsed_s: float, activity: str, width: int) -> str:
        """The id gives way first, and from its start, since its end has the shape."""
        position, name = self._position(), one_line(case_id)
        state = f", {elapsed_s:.0f} s: {one_line(activity)}" if activity else f", {elapsed_s:.0f} s"
        room = max(width - _columns(f"{position} {state}"), _LEAST_ID_WIDTH)
        if _columns(name) > room:
            name = "..." + _cut(name[::-1], room - 3)[::-1]
        return _cut(f"{position} {name}{state}", width)

    def _position(self) -> str:
        return f"[{self._counts.total():>{len(str(self._total))}}/{self._total}]"

    def _draw(self) -> None:
        width = _terminal_width() - 1  # a line that wraps cannot be drawn over
        if self._long_case:
            line = _encodable(_escape(self._running_line(*self._long_case, width)), sys.stdout)
        else:
            bar = "#" * min(_BAR_WIDTH, _BAR_WIDTH * self._counts.total() // max(self._total, 1))
            line = f"{self._position()} {bar:-<{_BAR_WIDTH}} {overview.tally(self._counts) if self._counts else ''}"
        line = _cut(line + " " * (self._drawn_width - _columns(line)), width)
        write_raw(sys.stdout, f"\r{line}")
        self._drawn_width, self._shown_at = _columns(line), time.monotonic()

    def close(self) -> None:
        """Takes the line off the screen, until it is next drawn."""
        if self._drawn_width:
            write_raw(sys.stdout, f"\r{' ' * self._drawn_width}\r")
            self._drawn_width = 0


def _columns(text: str) -> int:
    """That a terminal gives it: two for a wide character, as in Chinese, and none for an accent."""
    return sum(
        2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text if not unicodedata.combining(each)
    )


def _cut(text: str, width: int) -> str:
    ends = accumulate(map(_columns, text))
    return "".join(each for each, end in zip(text, ends, strict=True) if end <= width)


def _terminal_width() -> int:
    try:
        return os.get_terminal_size().columns or 80
    except OSError:
        return 80


def print_notice(notice: str) -> None:
    if notice:
        echo_spans((one_line(notice, 2000), "yellow"))


def print_verdict(report: Report, out: Path) -> None:
    """A line for each check, then the findings, and last the verdict, where a log's reader looks first."""
    outline = Outline(report)
    _print_changes(report)
    _print_checks(report, outline)
    _print_tolerated(report)
    _print_groups(outline.warnings, "warning", out)
    _print_groups(outline.red, "finding", out)
    echo("")
    print_notice(report.notice)
    echo(one_line(overview.scope_of_verdict(report)))
    if report.proofs:
        echo(proofs.headline(report))
    if report.against:
        echo(one_line(changes.headline(report)))
    if budget := overview.changed_budget(report):
        echo(budget)
    echo(f"Reports: {display_path(out)} (report.html, summary.md, junit.xml, gpureport.sarif, report.json)")
    word = overview.verdict_word(report)
    echo_spans((word, "green" if report.passed else "red"), (f": {overview.verdict_counts(report)}", "bold"))


def _print_changes(report: Report) -> None:
    lines = changes.lines(report)
    for label, text in lines[:_MAX_ROWS]:
        echo_spans((f"{label}:", "bold"), (f" {one_line(text)}", "plain"))
    _print_left_out(lines, _MAX_ROWS, "change")
    if lines:
        echo("")


def _print_checks(report: Report, outline: Outline) -> None:
    table = check_table(report, outline)
    cells = [
        (one_line(f"{adapter}/{row.check}", 120), row.cells[adapter])
        for row in table.rows[:_MAX_ROWS]
        for adapter in table.adapters
        if adapter in row.cells
    ]
    width = min(48, max((len(name) for name, _ in cells), default=0))
    for name, cell in cells:
        kinds = dict.fromkeys(kind for part in cell.parts if part.is_red for kind in part.kinds)
        remark = f"see {', '.join(kinds)} below" if kinds else cell.margin
        counts = [(f"{', ' if at else ''}{each.text}", _STYLES[each.tone]) for at, each in enumerate(cell.tallies)]
        echo_spans((f"{name:<{width}}  ", "plain"), *counts, (remark and f" ({remark})", "dim"))
    _print_left_out(table.rows, _MAX_ROWS, "check")


def _print_tolerated(report: Report) -> None:
    groups = [each for each in group_known(report.cases) if not each.lead.is_passed_or_accepted]
    groups += group_skips(report.cases)
    notes = overview.notes(report)
    if accuracy := overview.accuracy_table(report):
        notes.append(f"{accuracy.summary} The table is in report.html and summary.md.")
    accepted = overview.accepted(report)
    if groups or notes or accepted or report.stale:
        echo("")
    for group in groups[:_MAX_FINDINGS]:
        status = group.lead.status
        echo_spans((status, _STYLES[status]), (f" {one_line(evidence.in_brief(group))}", "plain"))
    _print_left_out(groups, _MAX_FINDINGS, "known or skipped check")
    _print_lines(("accepted", "yellow"), accepted, "accepted finding")
    _print_lines(("stale", "yellow"), overview.stale(report), "stale one")
    _print_lines(("note", "cyan"), notes, "note")


def _print_lines(label: _StyledText, lines: list[str], noun: str) -> None:
    for line in lines[:_MAX_FINDINGS]:
        echo_spans(label, (f" {one_line(line)}", "plain"))
    _print_left_out(lines, _MAX_FINDINGS, noun)


def _print_groups(groups: list[Group], noun: str, out: Path) -> None:
    page = display_path(out / "report.html")
    for group in groups[:_MAX_FINDINGS]:
        echo("")
        title, extent = one_line(evidence.title(group)), one_line(evidence.extent(group))
        echo_spans((title if group.is_red else f"{noun} {title}", _STYLES[group.tone]), (f" ({extent})", "dim"))
        lines = [*evidence.describe_group(group), f"More: {one_line(group.link(page))}"]
        echo("\n".join(f"  {line}".rstrip() for line in lines))
        for patch in evidence.patches_of(group):
            command = one_line(patch.command(display_path(out)), evidence.MAX_COMMAND_CHARACTERS)
            echo(f"  {patch.label}: {command}" + (patch.shown and f"\n{patch.shown}"))
    _print_left_out(groups, _MAX_FINDINGS, noun)


def _print_left_out(items: Sized, limit: int, noun: str) -> None:
    if len(items) > limit:
        echo(left_out(len(items) - limit, noun))
