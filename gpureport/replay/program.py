"""The case of a whole program: replays its recordings, and tells what that shows."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from msgspec import Struct

from gpureport.errors import display_path
from gpureport.plan.digests import own_code
from gpureport.recording.parts import parts_of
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


class _Outcome(Struct, frozen=True):
    """Of one recording. It counts dispatches."""

    told: list[Told]
    watched: int
    spared: int
    in_part: Counter[Partly]


@np.errstate(all="ignore")
def check_program(request: ReplayRequest, shaders: Mapping[Path, str], announce: Announce) -> ProgramOutcome:
    """Findings point into those of the `shaders` that still have the recorded text, by these names."""
    files, lessons = dict(_texts(shaders)), Lessons(compares_strays=False)
    outcomes, clean = list[_Outcome](), list[str]()
    for log, path in enumerate(request.logs):
        announce("reading the recording", (), 10 * request.limit_s)
        parts = parts_of(path, f"{own_code()} {request.budget}")
        spared = frozenset(text for digest in parts.keys() & request.clean_parts for text in parts[digest])
        found = _watch(request, log, announce, files, lessons, spared)
        while lessons.is_late or (found.told and spared):
            spared = frozenset() if found.told else spared  # only a whole replay has the evidence for what is told
            found = _watch(request, log, announce, files, lessons, spared)
        outcomes.append(found)
        clean += () if found.told or found.in_part or request.mishaps else parts
    return ProgramOutcome(
        told=tuple(told for each in outcomes for told in each.told),
        watched=sum(each.watched for each in outcomes),
        files=files,
        in_part=dict(sum((each.in_part for each in outcomes), Counter())),
        spared=sum(each.spared for each in outcomes),
        clean_parts=tuple(dict.fromkeys(clean)),
    )


def _texts(shaders: Mapping[Path, str]) -> Iterator[tuple[str, str]]:
    for path, name in shaders.items():
        with contextlib.suppress(OSError):
            yield path.read_bytes().decode(errors="replace"), name


def _watch(
    request: ReplayRequest,
    log: int,
    announce: Announce,
    files: Mapping[str, str],
    lessons: Lessons,
    spared: frozenset[str],
) -> _Outcome:
    """The rules for host code see the dispatches of `spared` shaders too, since some of them compare parts."""
    with Replayer(request, log, announce, files) as replayer:
        replayer.spared = spared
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
        return _Outcome([*faults, *map(messages.told, evidence)], count, replayer.spared_dispatches, in_part)
