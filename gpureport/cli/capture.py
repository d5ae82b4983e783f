"""`gpureport capture`"""

import argparse
import shlex
import signal
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from gpureport import signals
from gpureport.capture import launching, source_maps
from gpureport.capture.folder import DEFAULT_FOLDER, require_free
from gpureport.capture.native import building
from gpureport.capture.recording import USUAL_CHECKS, Limits, Recordings
from gpureport.capture.wgpu_trace import converting
from gpureport.capture.writing import write_capture
from gpureport.cli import arguments, capture_pages
from gpureport.cli.main import USAGE_ERROR
from gpureport.errors import ConfigError, display_path
from gpureport.report.console import echo

_LIMITS = {
    "sizes": "checks of one kernel under one set of overrides",
    "variants": "sets of overrides of one kernel",
    "checks": f"checks in all (default: {USUAL_CHECKS}, or more where some kernel would get none)",
    "dispatch_mib": "MiB of buffers in one check",
    "total_mib": "MiB of buffers in all",
    "recording_mib": "MiB that each process records",
    "replay_seconds": "seconds for a dispatch, or a batch of small ones, before the replay takes it to hang",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-o DIR] [options] -- COMMAND...\n       %(prog)s [-o DIR] [options] --from PATH..."
    parser.usage += "\n       %(prog)s [-o DIR] [options] --page URL_OR_FILE [--frames N] [--window WIDTHxHEIGHT]"
    arguments.add_out(parser, DEFAULT_FOLDER, "the config, shaders and data")
    parser.add_argument(
        "--from",
        dest="recordings",
        action="extend",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="in place of a command: what a page or Deno saved, or the folder of a wgpu API trace",
    )
    capture_pages.add_arguments(parser)
    parser.add_argument("--recorder", action="store_true", help="only print the recorder for a page or Deno to import")
    parser.add_argument("--header", type=Path, metavar="FILE", help="a native library's webgpu.h, if it is not found")
    parser.add_argument("--link", type=Path, metavar="LIBRARY", help="only print linker flags to record a static one")
    for limit in fields(Limits):
        is_count = not limit.name.endswith("mib")
        parser.add_argument(
            f"--max-{limit.name.replace('_', '-')}",
            dest=limit.name,
            type=arguments.at_least(1, int) if is_count else arguments.at_least(0.001, float),
            default=limit.default,
            metavar="N",
            help=_LIMITS[limit.name] + (" (default: %(default)s)" if limit.default else ""),
        )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")


def execute(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if sum(map(bool, (command, args.page, args.recordings, args.recorder, args.link))) != 1:
        raise ConfigError(
            "give one of: a command after --, --page, --from, --link, or --recorder (see `gpureport capture --help`)"
        )
    capture_pages.validate(args)
    if args.recorder:
        sys.stdout.write(launching.JAVASCRIPT_RECORDER.read_text(encoding="utf-8"))
        return 0
    if args.header and not args.header.is_file():
        raise ConfigError(f"--header: there is no file {display_path(args.header)}")
    if args.link:
        print(shlex.join(building.linker_flags(args.link, args.header)))
        return 0
    limits = Limits(**{limit.name: getattr(args, limit.name) for limit in fields(Limits)})
    require_free(args.out)
    with signals.exiting():
        if not args.recordings:
            return _run(command, args, limits)
        with tempfile.TemporaryDirectory(prefix="gpureport-") as scratch:
            _write(_saved(args.recordings, Path(scratch), limits), args.out, limits)
    return 0


def _saved(paths: Sequence[Path], scratch: Path, limits: Limits) -> Recordings:
    recordings, idle = Recordings(), []
    for number, path in enumerate(paths):
        if not (traces := converting.traces_in(path)):
            copy = scratch / f"{number}-{path.name}"
            recordings.add(copy if source_maps.rewrite(path, copy) else path)
        for device, trace in enumerate(traces):
            if converting.convert(trace, copy := scratch / f"{number}.{device}.recording", limits):
                recordings.add(copy)
            else:
                idle.append(trace)
    if idle and recordings == Recordings():
        raise ConfigError(f"{display_path(idle[0])} has no dispatch. Each device needs a folder of its own")
    return recordings


def _run(command: Sequence[str], args: argparse.Namespace, limits: Limits) -> int:
    with launching.recording_folder(limits, args.subgroup_size) as scratch:
        if args.page:
            code = capture_pages.visit(args, scratch)
        elif code := launching.run_program(command, launching.recording_variables(scratch), args.header):
            echo(f"gpureport: the program ended with exit code {code}.", error=True)
        try:
            recordings = launching.recordings_in(scratch)
            if code == signals.KILLED_BY_SIGNAL + signal.SIGABRT:
                recordings.refuse_in_submit()
            _write(recordings, args.out, limits)
        except ConfigError as error:
            echo(f"gpureport: error: {error}", error=True)
            return code or USAGE_ERROR
    return code


def _write(recordings: Recordings, folder: Path, limits: Limits) -> None:
    """Standard output is the program's alone."""
    outcome = write_capture(recordings, folder, limits)
    for line in outcome.lines:
        echo(line, error=True)
    if outcome.config:
        echo(f"Check with: {shlex.join(['gpureport', '-c', display_path(outcome.config)])}", error=True)
    if outcome.error:
        raise ConfigError(outcome.error)
