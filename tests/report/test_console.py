import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sample_reports import awkward, every_status, failed, passed, report

from gpureport.report import console


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def on_terminal(monkeypatch):
    """Runs a function with a terminal for stdout, and returns what it wrote."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def run(function, *arguments):
        monkeypatch.setattr(sys, "stdout", Terminal())
        function(*arguments)
        return sys.stdout.getvalue()

    return run


def show(source):
    progress = console.ProgressLine(len(source.cases))
    for case in source.cases:
        progress.case_done(case)
    progress.close()
    console.print_verdict(source, Path("out"))


def test_a_log_gets_plain_lines_and_ends_with_the_verdict(capsys):
    show(every_status())
    output = capsys.readouterr().out
    assert not {"\r", "\x1b"} & set(output)
    assert output.splitlines()[-1] == "Failed: 2 findings; 2 failed, 1 error, 1 known, 3 passed, 1 skipped"
    for part in ("Rerun: gpureport -k 'lavapipe/matmul[n=17]'", "a driver bug", "needs f16", "Reports: out"):
        assert part in output


def test_a_log_stays_short_however_many_cases_agree(capsys):
    show(report(*(passed(n=n) for n in range(1000)), *(failed("scan", n) for n in range(1000))))
    assert len(capsys.readouterr().out.splitlines()) < 25


def test_a_long_run_shows_signs_of_life_in_a_log(capsys, monkeypatch):
    clock = iter(range(0, 1000, 3))
    monkeypatch.setattr(console.time, "monotonic", lambda: next(clock))
    progress = console.ProgressLine(10)
    for n in range(4):
        progress.case_done(passed(n=n))
    assert capsys.readouterr().out == "[ 2/10] 2 passed\n[ 4/10] 4 passed\n"


def test_a_terminal_gets_a_live_line_that_is_wiped_before_the_verdict(on_terminal):
    output = on_terminal(show, report(passed(), failed(n=2)))
    *drawn, wiped, rest = output.split("\r")
    assert drawn[1].startswith("[0/2] ----")
    assert drawn[-1] == f"[2/2] {'#' * 20} 1 failed, 1 passed"
    assert wiped == " " * len(drawn[-1])
    assert "\x1b[31mFailed\x1b[0m" in rest


@pytest.fixture
def long_case(monkeypatch):
    """Tells a progress line of one running case, four times in each second of an injected clock."""

    def run(seconds, case_id="lavapipe/k[n=9]", activity="simulating"):
        now = 0.0
        monkeypatch.setattr(console.time, "monotonic", lambda: now)
        progress = console.ProgressLine(2)
        while (now := now + 0.25) <= seconds:
            progress.case_running(case_id, now, activity)
        return progress

    return run


def test_a_log_names_a_long_case_now_and_then(long_case, capsys):
    long_case(9.75)
    assert not capsys.readouterr().out
    long_case(75)
    assert capsys.readouterr().out.splitlines() == [f"[0/2] lavapipe/k[n=9], {s} s: simulating" for s in (10, 40, 70)]


def test_a_terminal_names_a_long_case_every_second(long_case, on_terminal):
    assert on_terminal(long_case, 0.75).count("\r") == 1
    drawn = on_terminal(long_case, 3).split("\r")[2:]
    assert drawn == [f"[0/2] lavapipe/k[n=9], {s} s: simulating" for s in (1, 2, 3)]


def test_a_long_case_keeps_the_line_until_it_ends(long_case, on_terminal, monkeypatch):
    monkeypatch.setattr(console, "_REDRAW_INTERVAL_S", 0)

    def run():
        progress = long_case(1, passed(n=2).id)
        progress.case_done(passed(n=1))
        progress.case_done(passed(n=2))

    *_, other_ended, it_ended = on_terminal(run).split("\r")
    assert other_ended == "[1/2] lavapipe/matmul[n=2], 1 s: simulating"
    assert it_ended == f"[2/2] {'#' * 20} 2 passed".ljust(len(other_ended))


@pytest.mark.parametrize("width", [10, 40, 80])
@pytest.mark.parametrize("text", ["x" * 300, "\u884c" * 300, "a\n::error::b\r\x1b[2J\t##[error]" * 9])
def test_a_running_cases_text_neither_wraps_nor_acts(long_case, on_terminal, monkeypatch, capsys, text, width):
    long_case(10, text, text)
    (logged,) = capsys.readouterr().out.splitlines()
    monkeypatch.setattr(console, "_terminal_width", lambda: width)
    _, _, drawn = on_terminal(long_case, 1, text, text).split("\r")
    assert len(drawn) + drawn.count("\u884c") < width
    assert all(line.isprintable() and "##[" not in line for line in (logged, drawn))


def test_a_long_id_leaves_room_for_its_shape_and_the_activity(long_case, on_terminal, monkeypatch):
    monkeypatch.setattr(console, "_terminal_width", lambda: 80)
    assert on_terminal(long_case, 1, "x" * 200 + "[n=9]").endswith("xx[n=9], 1 s: simulating")


def test_no_color_is_respected(on_terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in on_terminal(show, every_status())


def test_awkward_text_becomes_no_command_or_escape(capsys):
    show(awkward())
    output = capsys.readouterr().out
    assert "<script>alert(1)</script>" in output
    assert "##[" not in output
    assert all(line.isprintable() and not line.lstrip().startswith("::") for line in output.split("\n"))


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("::error::x", ": :error::x"),
        ("a\n \t\u3000:::x", "a\n \t\u3000: ::x"),
        ("\x1b[0m::error::x", ": :error::x"),
        ("a\r::error::x", "a\\r::error::x"),
        ("a ###[error] ##vso[x]", "a ### [error] ## vso[x]"),
        ("naga::Error at x[1::2], é", "naga::Error at x[1::2], é"),
    ],
)
def test_echo_defuses_commands_and_nothing_else(capsys, text, printed):
    console.echo(text, error=True)
    assert capsys.readouterr() == ("", printed + "\n")


def test_coloured_pieces_cannot_join_into_a_command(on_terminal):
    assert on_terminal(console.echo_spans, ("#", "plain"), ("#[error]", "plain"), ("!", "red")) == "## [error]!\n"


def echo_in_a_process(**options):
    program = "from gpureport.report.console import echo; echo('\\u52a0'); echo('more')"
    return subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE, **options)


def test_an_ascii_stdout_gets_escapes():
    done = echo_in_a_process(stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout.split()) == (0, [b"\\u52a0", b"more"])


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = echo_in_a_process(stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
