"""Follows what a watch shows from dispatch to dispatch: stray writes, and where infinities and NaNs end up."""

from collections.abc import Hashable, Iterator

import numpy as np
from msgspec import Struct

from gpureport.case.sanitizer.instrumenting import Record, Use
from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.places import Place
from gpureport.plan.buffers import regions_of
from gpureport.recording import records
from gpureport.recording.dispatches import Call
from gpureport.recording.guessed import steered_lines
from gpureport.recording.steps import Step
from gpureport.records import replace
from gpureport.replay.binding import Bound
from gpureport.replay.evidence import Moment, Nonfinite, StrayWrite
from gpureport.replay.marking import Sort, means_nonfinite
from gpureport.replay.replayer import Replayer
from gpureport.replay.watching import Watched
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import I32, runtime_array


class _Origin(Struct, eq=False):
    at: Moment
    sort: Sort
    variable: str
    is_late: bool  # its kernel had run in an earlier frame, and made none
    kernel: Kernel
    is_fed_back: bool = False  # that kernel has since read it, and stored it again


class _Taint(Struct, frozen=True):
    origin: _Origin
    variable: Variable
    start: int  # of its binding, in the buffer. After a copy, that may lie before the buffer's own.
    size: int
    window: Window  # the part of that binding that is here


class Sightings:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        self._found: dict[Hashable, StrayWrite | Nonfinite] = {}
        self._first_frames: dict[Kernel, int] = {}
        self._origins: dict[Hashable, _Origin] = {}
        self._taints: dict[str, dict[int, _Taint]] = {}  # by buffer and offset
        self._has_read = False

    def add(self, step: Step | Watched) -> None:
        """The memory has to be up to date at a read."""
        match step:
            case Watched(bound=Bound() as bound):
                self._first_frames.setdefault(bound.kernel, step.step.frame)
                if step.sites and not step.is_doubtful:
                    self._note_stray_writes(step, bound)
                self._follow(step, bound)
            case records.Write():
                size = self._replayer.recording.get(records.Bytes, step.data).bytes
                self._clear(Window(str(step.buffer), step.offset, size))
            case records.Clear():
                self._clear(Window(str(step.buffer), step.offset, step.size))
            case records.Snapshot():
                self._clear(Window(str(step.buffer), step.offset, step.size))
            case records.Destroy():
                self._taints = {name: own for name, own in self._taints.items() if name.split()[0] != str(step.id)}
            case records.Copy():
                self._copy(step)
            case records.Read():
                self._has_read = True
                for taint in self._within(Window(str(step.buffer), step.offset, step.size)):
                    self._judge(taint, self._replayer.recording.calls(step.site))

    def finish(self) -> list[StrayWrite | Nonfinite]:
        """A program that reads nothing back draws its state instead, so that is judged as it was left."""
        for taint in (each for own in self._taints.values() for each in own.values()):
            if taint.origin.is_late and (taint.origin.is_fed_back or not self._has_read):
                self._judge(taint, None)
        return list(self._found.values())

    def _moment(self, watched: Watched, bound: Bound, place: Place) -> Moment:
        step = watched.step
        calls = self._replayer.recording.calls(step.record.site)
        return Moment(step.setup.code or "", bound.kernel.entry.name, step.frame, calls, place)

    def _note_stray_writes(self, watched: Watched, bound: Bound) -> None:
        assert watched.marked
        source = bound.kernel.module.source
        sites = {at: site for at in watched.sites if (site := watched.marked.base.sites[at]).use is Use.WRITE}
        # The dispatch's own check warns of those that made-up data may have caused.
        steered = steered_lines(bound.kernel, guessed) if (guessed := watched.step.guessed) else frozenset()
        for at, site in sites.items():
            if source.place(site.term.start).line in steered:
                continue
            record = watched.sites[at]
            if record[Record.CLAIMS] and (source, site.term.start) not in self._found:
                (base, index, *_), detail = site.term.operands, record[Record.DETAIL]
                # An invocation reports its last stray write, and a check tells the first to the same element.
                alike = (each.term for each in sites.values() if source.text_of(each.term) == source.text_of(site.term))
                self._found[source, site.term.start] = StrayWrite(
                    self._moment(watched, bound, source.place(min(each.start for each in alike))),
                    " ".join(source.text_of(base).split()),
                    int(np.uint32(detail).view(np.int32)) if index.type == I32 else detail,
                    record[Record.LENGTH],
                    site.variable.name if site.variable else "",
                    frozenset(source.place(e.term.start).line for e in sites.values() if e.variable is site.variable),
                )

    def _follow(self, watched: Watched, bound: Bound) -> None:
        stores, dispatch = list(watched.nonfinite_stores()), bound.dispatch
        if not (stores or self._taints):
            return
        assert watched.marked or not stores
        read = (taint.origin for name in sorted(bound.reads) for taint in self._taints.get(name, {}).values())
        inherited = min(read, key=lambda origin: origin.at.frame, default=None)
        written = [each for each in bound.kernel.resources if any(a.writes for a in bound.kernel.accesses(each))]
        for variable in written:  # a pool's bytes may hold another type now
            window = dispatch.window(variable)
            for taint in self._within(window):
                if str(taint.variable.type) != str(variable.type):
                    self._clear(window)
        for store, made, passed in stores if not (watched.is_doubtful or watched.step.guessed) else ():
            origin = inherited if passed else None
            if origin:
                origin.is_fed_back |= origin.kernel is bound.kernel
            elif made and watched.marked and not means_nonfinite(bound.kernel):
                at = self._moment(watched, bound, watched.marked.base.kernel.module.source.place(store.start))
                is_late = at.frame > self._first_frames[bound.kernel]
                new = _Origin(at, Sort(made), store.variable, is_late, bound.kernel)
                origin = self._origins.setdefault((bound.kernel, store.bit, made), new)
            for variable in (each for each in written if origin and store.variable in (each.name, "")):
                assert origin
                view = dispatch.textures.get(variable.name)
                window = Window(dispatch.buffers[variable.name], *view.span) if view else dispatch.window(variable)
                taint = _Taint(origin, variable, window.offset, window.size or 0, window)
                self._taints.setdefault(window.buffer, {})[window.offset] = taint

    def _within(self, window: Window) -> list[_Taint]:
        """Each cut to its part that lies there."""
        found = []
        for taint in (each for each in self._taints.get(window.buffer, {}).values() if each.window.overlaps(window)):
            start = max(window.offset, taint.window.offset)
            end = min(each.offset + each.size for each in (window, taint.window) if each.size is not None)
            found.append(replace(taint, window=Window(window.buffer, start, end - start)))
        return found

    def _clear(self, window: Window) -> None:
        if own := self._taints.get(window.buffer):
            self._taints[window.buffer] = {at: each for at, each in own.items() if not each.window.overlaps(window)}

    def _copy(self, step: records.Copy) -> None:
        carried, shift = self._within(Window(str(step.source), step.source_offset, step.size)), step.target_offset
        self._clear(Window(target := str(step.target), step.target_offset, step.size))
        shift -= step.source_offset
        for taint in carried:
            window = Window(target, taint.window.offset + shift, taint.window.size)
            moved = replace(taint, start=taint.start + shift, window=window)
            self._taints.setdefault(target, {})[window.offset] = moved

    def _judge(self, taint: _Taint, read_at: tuple[Call, ...] | None) -> None:
        origin, known = taint.origin, self._found.get(taint.origin)
        if isinstance(known, Nonfinite) and known.is_harm and known.nans:
            return
        values = list(self._floats(taint))
        nans, infinities = (sum(int(test(each).sum()) for each in values) for test in (np.isnan, np.isinf))
        is_mask = origin.sort is Sort.MINUS_INFINITY and not origin.is_late
        if nans or (infinities and not is_mask):
            # Where it began as a NaN, the check of that dispatch decides.
            is_result = read_at is not None or not self._has_read
            is_harm = Sort.NAN not in origin.sort and bool(
                nans or (origin.is_late and origin.is_fed_back and is_result)
            )
            if not known or is_harm:
                self._found[origin] = Nonfinite(
                    origin.at, origin.sort, origin.variable, taint.variable.name, nans, infinities, is_harm, read_at
                )

    def _floats(self, taint: _Taint) -> Iterator[Array]:
        memory, window, type_ = self._replayer.memory, taint.window, taint.variable.type
        if texture := memory.textures.get(window.buffer):
            yield memory.read(window).view(texture.format.dtype)
            return
        content, tail = np.zeros(max(taint.size, type_.size), np.uint8), runtime_array(type_)
        content[window.offset - taint.start :][: window.size] = memory.read(window)
        count = (len(content) - tail.offset) // tail.type.size if tail else 1
        yield from (region.of(content, count) for region in regions_of(type_) if region.dtype.kind == "f")
