"""`gpureport accept`"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from gpureport.accept.editing import AcceptedFile
from gpureport.accept.entries import BREAKDOWNS, Choice, can_be_accepted, drafts_of, text_of
from gpureport.config.accepted import DEFAULT_FILE
from gpureport.config.loader import DEFAULT_NAMES
from gpureport.errors import ConfigError, display_path
from gpureport.report.console import echo
from gpureport.report.files import is_same_file, read_report
from gpureport.report.overview import in_few_words
from gpureport.report.ownership import is_ours
from gpureport.report.text import counted, listed, one_line
from gpureport.results.accepting import Acceptance
from gpureport.results.identity import name_and_mark
from gpureport.results.report import DEFAULT_OUT, Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", metavar="TEXT", help="why they are acceptable, for those who review the file")
    parser.add_argument(
        "-k", dest="filter", default="", metavar="TEXT", help="only those of this kind or variable, or in such cases"
    )
    parser.add_argument("--warnings", action="store_true", help="only warnings")
    parser.add_argument("--discarded", action="store_true", help="only the reads that a `select` discards")
    parser.add_argument("--prune", action="store_true", help="remove the entries that the last run found stale")
    parser.add_argument(
        "-o", "--out", type=Path, metavar="DIR", help="the run's reports (default: the newest in the working folder)"
    )
    parser.add_argument(
        "--accepted", type=Path, default=DEFAULT_FILE, metavar="FILE", help="the file to change (default: %(default)s)"
    )


def execute(args: argparse.Namespace) -> int:
    reason = " ".join((args.reason or "").split())
    is_choosing = args.reason is not None or args.filter or args.warnings or args.discarded
    if not reason and (is_choosing or not args.prune):
        raise ConfigError("say why with --reason TEXT, or give --prune alone")
    file, path = AcceptedFile(args.accepted), _last_report(args.out)
    report, changes = read_report(path), 0
    echo(f"From {one_line(display_path(path))}:")
    if args.prune:
        changes += _prune(file, report, args.accepted)
    if reason:
        changes += _add(file, report, Choice(args.filter, args.warnings, args.discarded), reason, args.accepted)
    if changes:
        file.save()
        echo(f"{one_line(display_path(args.accepted))} now accepts {counted(len(file.entries), 'finding')}.")
    return 0


def _last_report(given: Path | None) -> Path:
    if given:
        return given / "report.json" if given.is_dir() else given
    patterns = ("report.json", "*/report.json", f"*/{DEFAULT_OUT}/report.json")
    if not (found := [path for pattern in patterns for path in Path().glob(pattern) if is_ours(path)]):
        raise ConfigError(f"there is no {DEFAULT_OUT}/report.json; run gpureport first, or name its folder with -o")
    return max(found, key=lambda path: path.stat().st_mtime_ns)


def _add(file: AcceptedFile, report: Report, choice: Choice, reason: str, path: Path) -> int:
    drafts = drafts_of(report, choice, [each.acceptance for each in file.entries])
    if choice.text and not drafts_of(report, choice, []):
        raise ConfigError(f"no finding or warning that is still to accept matches '{choice.text}'")
    config = Path(os.path.relpath(report.config, path.absolute().parent)).as_posix() if report.config else ""
    if drafts:
        file.add([text_of(each, reason, "" if config in DEFAULT_NAMES else config) for each in drafts])
    for draft in drafts:
        names = dict.fromkeys(name_and_mark(each)[0] for each in draft.kernels)
        echo(one_line(f"Accepted in {listed(names)}: {in_few_words(draft.told)}"))
    if not drafts:
        echo("There is nothing new to accept.")
    if choice == Choice():
        _say_what_stays(report)
    return len(drafts)


def _say_what_stays(report: Report) -> None:
    for case in {(case.check, case.kind): case for case in report.cases if case.is_red}.values():
        if not can_be_accepted(case):
            echo(one_line(f"Cannot be accepted: {case.id}: {case.message}"))
        elif case.kind in BREAKDOWNS and case.finding in case.told:
            echo(one_line(f"Not accepted, since nothing of it was checked: {case.id}. `-k {case.kind}` accepts it."))


def _prune(file: AcceptedFile, report: Report, path: Path) -> int:
    if not report.is_whole:
        raise ConfigError("only a whole run tells which entries are stale: one with no -k, --quick or --shard")
    stale = {_content(each) for each in report.stale if each.line is None and is_same_file(Path(each.place.file), path)}
    gone = {number: each for number, entry in enumerate(file.entries) if _content(each := entry.acceptance) in stale}
    if gone:
        file.remove(gone.keys())
    for each in gone.values():
        echo(one_line(f"Removed: {each.kind} at {each.place.file}:{each.place.line} ({each.reason})"))
    if not gone:
        echo("No entry is stale.")
    return len(gone)


def _content(entry: Acceptance) -> Acceptance:
    """The file may have been edited since the run."""
    return replace(entry, place=replace(entry.place, file="", line=0, column=0), applied_to=(), in_programs=())
