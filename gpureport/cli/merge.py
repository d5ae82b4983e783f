"""`gpureport merge`: joins shards or machines into one set of reports."""

import argparse
from dataclasses import replace
from pathlib import Path

from gpureport.errors import ConfigError, display_path
from gpureport.report import console, files
from gpureport.results.cases import Case
from gpureport.results.merge import Source, merge
from gpureport.results.report import Report

_KEPT_INPUT = "report.before-merge.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports", nargs="+", type=Path, metavar="REPORT", help="a report.json, or a folder to search for them"
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        default=Path("gpureport-results"),
        metavar="DIR",
        help="where the joined reports go (default: %(default)s)",
    )


def execute(args: argparse.Namespace) -> int:
    out: Path = args.out
    own_report = out / "report.json"
    try:
        paths = [path for given in args.reports for path in _find_reports(given, own_report)]
        saved = _SavedFiles(out)
        # An input that lies in the output folder goes first, so that its saved files keep their names.
        paths.sort(key=lambda path: not _same_file(path.parent, out))
        report = merge([Source(display_path(path), saved.adopt(files.read_report(path), path)) for path in paths])
        files.prepare_folder(out)
    except ConfigError:
        if not any(_covers(given, own_report) for given in args.reports):
            files.clear_reports(out)
        raise

    if not _same_file(paths[0].parent, out):
        files.clear_reports(out)
    elif any(_same_file(path, own_report) for path in paths) and not files.read_report(own_report).merged:
        files.replace_file(out / _KEPT_INPUT, own_report.read_bytes())
    saved.copy()
    files.write_reports(report, out)
    console.print_verdict(report, out)
    return 0 if report.passed else 1


def _find_reports(given: Path, own_report: Path) -> list[Path]:
    if not given.is_dir():
        return [given]
    found = sorted(given.rglob("report.json"))
    if not found:
        raise ConfigError(f"there is no report.json in {display_path(given)} or below it")
    others = [path for path in found if not _same_file(path, own_report)]
    if 0 < len(others) < len(found) and files.read_report(own_report).merged:
        # An earlier merge of this same folder would repeat everything in it; the input it replaced counts instead.
        return [*others, *own_report.parent.glob(_KEPT_INPUT)]
    return found


def _same_file(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()


def _covers(given: Path, own_report: Path) -> bool:
    """Whether the output folder may hold an input, which an error must not cost."""
    return own_report.resolve().is_relative_to(given.resolve()) or _same_file(given.parent, own_report.parent)


class _SavedFiles:
    """Brings the inputs' .npz files into the output folder, under names that do not collide."""

    def __init__(self, out: Path) -> None:
        self._folder = out / files.FAILURES_FOLDER
        self._origins: dict[str, Path] = {}  # by the name in the output folder

    def adopt(self, report: Report, path: Path) -> Report:
        return replace(report, cases=tuple(self._adopt_case(case, path.parent) for case in report.cases))

    def _adopt_case(self, case: Case, folder: Path) -> Case:
        if case.finding is None or case.finding.saved is None:
            return case
        # Only the name is trusted: a report must not be able to pull in files from elsewhere.
        origin = folder / files.FAILURES_FOLDER / Path(case.finding.saved).name
        saved = None
        if origin.suffix == ".npz" and origin.is_file() and not origin.is_symlink():
            name, repeats = origin.name, 1
            while self._origins.setdefault(name, origin) != origin:
                repeats += 1
                name = f"{origin.stem}-{repeats}.npz"
            saved = f"{files.FAILURES_FOLDER}/{name}"
        return replace(case, finding=replace(case.finding, saved=saved))

    def copy(self) -> None:
        for name, origin in self._origins.items():
            if not _same_file(origin, self._folder / name):
                files.replace_file(self._folder / name, origin.read_bytes())
