"""`gpureport merge`: joins shards or machines into one set of reports."""

import argparse
import contextlib
import filecmp
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpureport.cli import arguments
from gpureport.errors import ConfigError, display_path
from gpureport.report import console, files
from gpureport.report.ownership import is_ours
from gpureport.report.patches import FAILURES_FOLDER
from gpureport.results.cases import Case
from gpureport.results.merge import MergeInput, is_another_machine, merge, vanished_case
from gpureport.results.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports", nargs="+", type=Path, metavar="REPORT", help="a report.json, or a folder to search for them"
    )
    arguments.add_out(parser)
    arguments.add_strict(parser)


def clear_stale_reports(argv: Sequence[str]) -> None:
    """After bad usage too, no earlier report may be left to pass for a new one. Any other word may be an input."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    arguments.add_out(parser)
    with contextlib.suppress(argparse.ArgumentError):
        args, others = parser.parse_known_args(argv)
        files.clear_after_refused_merge(args.out, [Path(word) for word in others])


def execute(args: argparse.Namespace) -> int:
    try:
        report = _merge_into(args.reports, args.out, args.strict)
    except ConfigError:
        files.clear_after_refused_merge(args.out, args.reports)
        raise
    console.print_verdict(report, args.out)
    return 0 if report.passed else 1


def _merge_into(given: list[Path], out: Path, strict: bool) -> Report:
    own, kept = out / "report.json", out / files.KEPT_INPUT
    found = [_find_reports(each) for each in given]
    paths = [path for reports in found for path in reports]
    earlier = None  # the output folder's earlier merge, where an argument stands for nothing else
    if _is_among(own, paths) and files.is_earlier_merge(own):
        if any(all(files.is_same_file(path, own) for path in reports) for reports in found):
            earlier = files.read_report(own)
        paths = _instead_of_earlier_merge(paths, out, earlier)
    # An input that lies in the output folder goes first, so that its saved files keep their names.
    paths.sort(key=lambda path: not files.is_same_file(path.parent, out))
    saved = _SavedFiles(out)
    sources = [MergeInput(display_path(path), saved.adopt(files.read_report(path), path)) for path in paths]
    report = merge(sources, strict)
    if earlier and not _is_among(own, paths) and report.passed and (lost := vanished_case(earlier, report)):
        raise ConfigError(
            f"{display_path(own)} is the output of an earlier merge, and no other input has its"
            f" {'red ' if lost.is_red else ''}case {lost.id}; leave it out, or to merge it all the same,"
            f" name its copy {display_path(files.place_aside(out, given))}"
        )
    files.prepare_folder(out)
    if earlier:
        files.copy_file(own, files.place_aside(out, paths))
    if _is_among(own, paths):
        if _is_among(kept, paths):
            files.copy_file(kept, files.place_aside(out, paths))
        files.copy_file(own, kept)
        paths.append(kept)
    saved_earlier = [out / FAILURES_FOLDER] if earlier else []
    files.clear_reports(out, keep=[*paths, *saved.origins.values(), *saved_earlier])
    saved.copy()
    files.write_reports(report, out)
    return report


def _instead_of_earlier_merge(paths: list[Path], out: Path, named: Report | None) -> list[Path]:
    """It is an input only where new machines are added to it, or it would stand in for jobs that did not run."""
    own, kept = out / "report.json", out / files.KEPT_INPUT
    others = [path for path in paths if not files.is_same_file(path, own)]
    if named and others and all(is_another_machine(files.read_report(path), named) for path in others):
        return [own, *others]
    if is_ours(kept) and not _is_among(kept, others) and ((named and others) or not files.is_earlier_merge(kept)):
        others.append(kept)
    if not others:
        raise ConfigError(f"there is no report to merge: {display_path(own)} is the output of an earlier merge")
    return others


def _find_reports(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given]
    if not (found := sorted(given.rglob("report.json"))):
        raise ConfigError(f"there is no report.json in {display_path(given)} or below it")
    return found


def _is_among(path: Path, paths: list[Path]) -> bool:
    return any(files.is_same_file(path, other) for other in paths)


class _SavedFiles:
    """Brings the inputs' .npz files into the output folder, under names that do not collide."""

    def __init__(self, out: Path) -> None:
        self._folder = out / FAILURES_FOLDER
        self.origins: dict[str, Path] = {}  # by the name in the output folder

    def adopt(self, report: Report, path: Path) -> Report:
        return replace(report, cases=tuple(self._adopt_case(case, path.parent) for case in report.cases))

    def _adopt_case(self, case: Case, folder: Path) -> Case:
        if case.finding is None or case.finding.saved is None:
            return case
        # Only the name is trusted: a report must not be able to pull in files from elsewhere.
        origin = folder / FAILURES_FOLDER / Path(case.finding.saved).name
        saved = None
        if origin.suffix == ".npz" and origin.is_file() and not (origin.is_symlink() or origin.parent.is_symlink()):
            name, repeats = origin.name, 1
            while self._is_in_the_way(name, origin) or self.origins.setdefault(name, origin) != origin:
                repeats += 1
                name = f"{origin.stem}-{repeats}.npz"
            saved = f"{FAILURES_FOLDER}/{name}"
        return replace(case, finding=replace(case.finding, saved=saved))

    def _is_in_the_way(self, name: str, origin: Path) -> bool:
        path = self._folder / name
        if not os.path.lexists(path) or is_ours(path):
            return False
        with contextlib.suppress(OSError):
            return path.is_symlink() or not filecmp.cmp(path, origin, shallow=False)
        return True

    def copy(self) -> None:
        for name, origin in self.origins.items():
            path = self._folder / name
            if not path.exists() or (is_ours(path) and not files.is_same_file(path, origin)):
                files.copy_file(origin, path)
