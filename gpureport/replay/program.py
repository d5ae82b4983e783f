"""The case of a whole program: replays its recordings, and tells what that shows."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from gpureport.errors import display_path
from gpureport.recording.requests import Partly, ProgramOutcome, ReplayRequest, Told
from gpureport.recording.wording import missing_words
from gpureport.replay import messages
from gpureport.replay.evidence import Evidence, Incomplete
from gpureport.replay.host import messages as host_messages
from gpureport.replay.host.watch import HostWatch
from gpureport.replay.replayer import Announce, Replayer
from gpureport.replay.sightings import Sightings
from gpureport.replay.unwatched import UnwatchedTally
from gpureport.replay.watching import Lessons, Watched, Watcher


@np.errstate(all="ignore")
def check_program(request: ReplayRequest, shaders: Mapping[Path, str], announce: Announce) -> ProgramOutcome:
    """Findings point into those of the `shaders` that still have the recorded text, by these names."""
    files, lessons = dict(_texts(shaders)), Lessons(compares_strays=False)
    told: list[Told] = []
    total, in_part = 0, Counter[Partly]()
    for log in range(len(request.logs)):
        found, count, partly = _watch(request, log, announce, files, lessons)
        while lessons.is_late:
            found, count, partly = _watch(request, log, announce, files, lessons)
        told += found
        total += count
        in_part += partly
    return ProgramOutcome(tuple(told), total, files, dict(in_part))


def _texts(shaders: Mapping[Path, str]) -> Iterator[tuple[str, str]]:
    for path, name in shaders.items():
        with contextlib.suppress(OSError):
            yield path.read_bytes().decode(errors="replace"), name


def _watch(
    request: ReplayRequest, log: int, announce: Announce, files: Mapping[str, str], lessons: Lessons
) -> tuple[list[Told], int, Counter[Partly]]:
    """With how many dispatches were watched, and how many of those only in part."""
    with Replayer(request, log, announce, files) as replayer:
        sightings, unwatched, count = Sightings(replayer), UnwatchedTally(replayer, log), 0
        host = HostWatch(replayer)
        for step in Watcher(replayer, lessons, stops_at_reads=True):
            sightings.add(step)
            if isinstance(step, Watched):
                unwatched.add(step)
                count += not step.why_not
        # A kernel that cannot be read or bound is under `left_out` already.
        gaps = [each for each in unwatched.entries.values() if each.why not in ("unreadable", "unbindable")]
        missing = missing_words(replayer.recording.summary, display_path(request.logs[log]))
        evidence: list[Evidence] = [*sightings.finish(), *gaps, *map(Incomplete, missing)]
        faults = [host_messages.told(each, replayer.recording) for each in host.finish()]
        in_part = unwatched.in_part + Counter[Partly]({"trials": host.trials.untried})
        return [*faults, *map(messages.told, evidence)], count, in_part
