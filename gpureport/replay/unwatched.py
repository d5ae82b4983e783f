"""Counts the dispatches that a replay could not watch, by kernel and by reason."""

from collections.abc import Hashable

from gpureport.recording.dispatches import Recorded, Seen
from gpureport.recording.requests import Unwatched
from gpureport.replay.replayer import Replayer
from gpureport.replay.watching import Watched


class UnwatchedTally:
    def __init__(self, replayer: Replayer, log: int) -> None:
        self._replayer, self._log = replayer, log
        self.entries: dict[Hashable, Unwatched] = {}

    def add(self, watched: Watched) -> None:
        step = watched.step
        if not (why := watched.why_not or ("doubtful" if watched.is_doubtful else None)) or 0 in watched.groups:
            return
        key = step.setup.code or step.setup.labels, step.setup.entry, why
        if key not in self.entries:
            seen = Seen(self._log, step.number, step.frame, watched.groups)
            first = Recorded(self._replayer.walk.described(step), step.setup.code, seen=seen)
            self.entries[key] = Unwatched(first, why, watched.detail)
        self.entries[key].count += 1
