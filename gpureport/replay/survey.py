"""A worker's two tasks for `capture`: to find the dispatches that could add something, and to save the chosen ones.

However long the recording, only a few dispatches of each kernel and size are remembered.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec import Struct

from gpureport.case.sanitizer.instrumenting import Record, Site, Use
from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Window
from gpureport.recording.dispatches import Binding, Dispatch, Recorded, Seen
from gpureport.recording.reading import PIECE_BYTES, DamageError
from gpureport.recording.requests import Position, ReplayRequest, Survey
from gpureport.recording.steps import Dispatched, NeverRan, Setup
from gpureport.records import replace
from gpureport.replay.binding import Bound
from gpureport.replay.marking import Sort
from gpureport.replay.replayer import Announce, Replayer
from gpureport.replay.unwatched import UnwatchedTally
from gpureport.replay.watching import Lessons, Watched, Watcher

_MOST_SIZES = 256  # of one kernel under one set of overrides, beyond which only new extremes count
_MOST_VALUES = 4  # of an integer param. One that has more is a counter or a size, rather than a mode.
_MOST_SPREAD = 32
_MOST_LABELS = 16
_MEETING = "two invocations that meet at a word"
_STRAYS = {Use.READ: "a stray read", Use.WRITE: "a stray write", Use.POINTER: "a stray pointer"}
_SORTS = {Sort.NAN: "a NaN", Sort.INFINITY: "an infinity", Sort.MINUS_INFINITY: "an infinity"}


@np.errstate(all="ignore")
def survey(request: ReplayRequest, announce: Announce) -> list[Survey]:
    lessons = Lessons(compares_strays=True)
    return [_survey(request, log, lessons, announce) for log in range(len(request.logs))]


def _survey(request: ReplayRequest, log: int, lessons: Lessons, announce: Announce) -> Survey:
    while True:
        with Replayer(request, log, announce) as replayer:
            shortlist, unwatched = _Shortlist(replayer, log), UnwatchedTally(replayer, log)
            cut: set[Hashable] = set()
            for step in Watcher(replayer, lessons):
                if isinstance(step, Watched):
                    shortlist.add(step)
                    unwatched.add(step)
                    if isinstance(step.bound, Bound) and step.bound.kernel in lessons.cut:
                        cut.add(step.step.setup.identity)
                elif isinstance(step, NeverRan):
                    shortlist.add_refused(step)
            if not lessons.is_late:
                summary, entries = replayer.recording.summary, list(unwatched.entries.values())
                return Survey(summary, shortlist.candidates(), entries, list(_past_limit(replayer)), frozenset(cut))


def _past_limit(replayer: Replayer) -> Iterator[Recorded]:
    for id_ in replayer.recording.summary.more_pipelines:
        try:
            setup = replayer.walk.pipeline(id_)
        except DamageError:  # the recorder had no room for it
            continue
        yield Recorded(Dispatch(id=0, shader=None, entry=setup.entry, labels=setup.labels), setup.code)


class _Spread(Struct):
    """The last of a run of dispatches, and others at even distances."""

    items: list[Watched] = []
    last: Watched | None = None
    count: int = 0
    stride: int = 1

    def add(self, item: Watched) -> None:
        if not self.count % self.stride:
            self.items.append(item)
        if len(self.items) > _MOST_SPREAD:
            self.items, self.stride = self.items[::2], 2 * self.stride
        self.last, self.count = item, self.count + 1

    @property
    def middle_and_last(self) -> list[Watched]:
        return [self.items[len(self.items) // 2], self.last] if self.last else []


class _Variant(Struct):
    """One kernel under one set of overrides."""

    sizes: set[Hashable] = set()
    labels: set[Hashable] = set()
    extremes: dict[str, tuple[int, Watched]] = {}
    branches: int = 0
    values: dict[int, set[int]] = {}  # of each integer param
    noticed: set[Hashable] = set()
    runs: _Spread | None = None
    harms: _Spread | None = None  # of those that count on their stray reads
    doubts: dict[Site, _Spread] = {}  # of those where only a check can tell whether that site does harm


class _Shortlist:
    def __init__(self, replayer: Replayer, log: int) -> None:
        self._replayer, self._log = replayer, log
        self._variants: dict[Hashable, _Variant] = defaultdict(_Variant)
        self._kept: dict[int, Watched] = {}
        self._leads: dict[int, list[str]] = defaultdict(list)
        self._refused: dict[Hashable, Recorded] = {}
        self._unfinished: set[Hashable] = set()
        self._frames: set[int] = set()  # up to two

    def add_refused(self, step: NeverRan) -> None:
        if (key := (step.setup.identity, step.is_caught)) not in self._refused:
            described = self._replayer.walk.described(step)
            self._refused[key] = Recorded(described, step.setup.code, is_refused=True, is_caught=step.is_caught)

    def add(self, watched: Watched) -> None:
        step, identity = watched.step, watched.step.setup.identity
        variant = self._variants[identity]
        if len(self._frames) < 2:
            self._frames.add(step.frame)
        is_new = self._is_new_size(variant, watched)
        if step.is_unfinished and identity not in self._unfinished:
            self._unfinished.add(identity)
            is_new = True
        if 0 not in watched.groups and not watched.is_doubtful:
            is_new |= self._takes_new_path(variant, watched)
            if step.setup.labels not in variant.labels and len(variant.labels) < _MOST_LABELS:
                variant.labels.add(step.setup.labels)
                is_new = True
            for key, words in self._leads_of(variant, watched):
                if (key, step.guessed) not in variant.noticed:
                    variant.noticed.add((key, step.guessed))
                    self._leads[step.number].append(words)
                    is_new = True
            variant.runs = variant.runs or _Spread()
            variant.runs.add(watched)
        if is_new:
            self._kept[step.number] = watched

    def _is_new_size(self, variant: _Variant, watched: Watched) -> bool:
        doubts = watched.is_doubtful, watched.are_counts_doubtful, watched.step.guessed
        size = watched.groups, doubts, _shapes(watched.step.setup)
        if size in variant.sizes:
            return False
        if len(variant.sizes) < _MOST_SIZES:
            variant.sizes.add(size)
            return True
        groups, size_bytes = math.prod(watched.groups), sum(each.size for each in watched.step.setup.bindings)
        for name, measure in {"most": groups, "fewest": -groups, "largest": size_bytes, "least": -size_bytes}.items():
            if groups and (name not in variant.extremes or measure > variant.extremes[name][0]):
                variant.extremes[name] = measure, watched
        return False

    def _takes_new_path(self, variant: _Variant, watched: Watched) -> bool:
        is_new = bool(watched.branches & ~variant.branches)
        variant.branches |= watched.branches
        for position, value in enumerate(watched.params):
            known = variant.values.setdefault(position, set())
            if value not in known and len(known) <= _MOST_VALUES:
                known.add(value)
                is_new = True
        return is_new

    def _leads_of(self, variant: _Variant, watched: Watched) -> Iterator[tuple[Hashable, str]]:
        if watched.why_not == "lost":
            yield "lost", "a hang or a crash of the replay"
        if watched.why_not in ("loops", "too long"):  # it may be endless, which its check can tell
            yield "unended", "work that the replay could not follow to its end"
        if not watched.marked:
            return
        for at, record in watched.sites.items():
            site = watched.marked.base.sites[at]
            if site.use is not Use.SHARED_WORD or record[Record.CLAIMS]:
                yield site, _STRAYS.get(site.use, _MEETING)
                if site.use is Use.SHARED_WORD or (site.use is Use.READ and watched.writes_texture):
                    variant.doubts.setdefault(site, _Spread()).add(watched)
        if watched.counts_on_strays:
            yield ("harm", *watched.stray_reads), "a stray read that changes the result"
            variant.harms = variant.harms or _Spread()
            variant.harms.add(watched)
        for store, made, _ in watched.nonfinite_stores():
            yield from (
                ((store.bit, sort), f"{words} from finite data") for sort, words in _SORTS.items() if made & sort
            )

    def candidates(self) -> list[Recorded]:
        for variant in self._variants.values():
            later = [
                *(variant.runs.middle_and_last if variant.runs else ()),
                *(e for _, e in variant.extremes.values()),
            ]
            if variant.harms and variant.harms.count > 1 and variant.harms.last:
                # Atomics can make any two runs differ, so the first may have been no harm at all.
                self._leads[variant.harms.last.step.number].append("a stray read that changes the result")
                later.append(variant.harms.last)
            for site, doubts in variant.doubts.items():
                # The first is often on a state that is all zeros, where no order and no stray value matters.
                for each in doubts.middle_and_last if doubts.count > 1 else ():
                    if each.versions != doubts.items[0].versions:
                        self._leads[each.step.number].append(_STRAYS.get(site.use, _MEETING))
                        later.append(each)
            self._kept |= {each.step.number: each for each in later}
        return [*(self._recorded(self._kept[number]) for number in sorted(self._kept)), *self._refused.values()]

    def _recorded(self, watched: Watched) -> Recorded:
        step, identity = watched.step, watched.step.setup.identity
        values, branches = self._variants[identity].values, watched.branches
        seen = Seen(
            self._log,
            step.number,
            step.frame if len(self._frames) > 1 else None,
            watched.groups if max(watched.groups) <= MAX_GROUPS_ON_AN_AXIS or step.record.groups else (0, 0, 0),
            frozenset(bit for bit in range(branches.bit_length()) if branches >> bit & 1),
            frozenset(pair for pair in enumerate(watched.params) if len(values.get(pair[0], ())) <= _MOST_VALUES),
            tuple(dict.fromkeys(self._leads.get(step.number, ()))),
            watched.is_doubtful,
            watched.are_counts_doubtful,
        )
        dispatch = self._replayer.walk.described(step)
        bindings = tuple(
            replace(each, at=0, version=watched.versions.get(_name_of(each), 0)) for each in dispatch.bindings
        )
        dispatch = replace(dispatch, bindings=bindings)
        return Recorded(dispatch, step.setup.code, seen=seen, is_unfinished=step.is_unfinished)


def _name_of(binding: Binding) -> str:
    return f"{binding.buffer} {binding.view.format}" if binding.view else str(binding.buffer)


@lru_cache(1024)
def _shapes(setup: Setup) -> Hashable:
    """With which bindings overlap, and which cannot be replayed."""
    buffers = [Window(str(each.buffer), each.offset, each.size) for each in setup.bindings if each.kind == "buffer"]
    overlaps = tuple(one.overlaps(other) for at, one in enumerate(buffers) for other in buffers[:at])
    return tuple((each.group, each.binding, each.kind, each.shape) for each in setup.bindings), overlaps


@np.errstate(all="ignore")
def save(
    request: ReplayRequest, wanted: Sequence[Position], cut: Path, announce: Announce
) -> dict[Position, dict[str, int | None]]:
    """Writes what these dispatches bind to one file, and returns where each variable's bytes start there.

    That is None for a texture that the kernel only stores to, and that the recorder could not read.
    """
    places: dict[Position, dict[str, int | None]] = {}
    with cut.open("wb") as file:
        for log in sorted({log for log, _ in wanted}):
            numbers, saved = {number for own, number in wanted if own == log}, dict[Hashable, int]()
            with Replayer(request, log, announce) as replayer:
                for step in replayer:
                    if isinstance(step, Dispatched) and step.number in numbers:
                        places[log, step.number] = dict(_save_bindings(replayer, step, file, saved))
                        numbers.remove(step.number)
                        if not numbers:
                            break
    return places


def _save_bindings(
    replayer: Replayer, step: Dispatched, file: BinaryIO, saved: dict[Hashable, int]
) -> Iterator[tuple[str, int | None]]:
    bound, memory = replayer.bound(step), replayer.memory
    assert isinstance(bound, Bound)
    for name, window in bound.dispatch.windows.items():
        if (key := (window, memory.versions.get(window.buffer))) not in saved:
            saved[key], size = file.tell(), window.size or 0
            for start in range(0, size, PIECE_BYTES):
                piece = Window(window.buffer, window.offset + start, min(PIECE_BYTES, size - start))
                file.write(memory.read(piece).data)
        yield name, saved[key]
    for name, view in bound.dispatch.textures.items():
        plane = bound.dispatch.buffers[name]
        yield name, None if plane in memory.unknown and plane not in bound.reads else file.tell()
        for level in view.levels:
            file.write(
                view.texture.level_of(memory.texels(plane), level)[view.layers.start : view.layers.stop].tobytes()
            )
