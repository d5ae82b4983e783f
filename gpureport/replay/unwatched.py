"""Counts the dispatches that a replay could not watch, by kernel and by reason."""

from collections import Counter
from collections.abc import Hashable

from gpureport.recording.dispatches import Recorded, Seen
from gpureport.recording.requests import Partly, Unwatched
from gpureport.replay.binding import Bound
from gpureport.replay.replayer import Replayer
from gpureport.replay.watching import Watched


class UnwatchedTally:
    def __init__(self, replayer: Replayer, log: int) -> None:
        self._replayer, self._log = replayer, log
        self.entries: dict[Hashable, Unwatched] = {}
        self.in_part = Counter[Partly]()

    def add(self, watched: Watched) -> None:
        step = watched.step
        if watched.misses_meetings and not watched.why_not:
            self.in_part["meetings"] += 1
        if watched.stray_reads and watched.writes_texture:
            self.in_part["stray reads"] += 1
        if isinstance(watched.bound, Bound) and watched.bound.kernel.matrix_uses and not watched.why_not:
            self.in_part["matrices"] += 1
        if not (why := watched.why_not or ("doubtful" if watched.is_doubtful else None)) or 0 in watched.groups:
            return
        key = step.setup.code or step.setup.labels, step.setup.entry, why
        if key not in self.entries:
            seen = Seen(self._log, step.number, step.frame, watched.groups)
            first = Recorded(self._replayer.walk.described(step), step.setup.code, seen=seen)
            self.entries[key] = Unwatched(first, why, watched.detail)
        self.entries[key].count += 1
