"""Too few workgroups to reach the end of an output."""

import math
from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Groups, Window
from gpureport.numerics.dtypes import Array
from gpureport.replay.host.evidence import Fault, TooFewGroups
from gpureport.replay.host.ledger import end_of, flagged_range
from gpureport.replay.host.rule import Run, Shared, trim
from gpureport.replay.host.shaders import COMPARISONS, elements, rows_of
from gpureport.replay.host.trails import Following, Trail
from gpureport.replay.host.trials import Result, Trial, words_of
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

_SORTS_OF_A_KERNEL, _MOST_WRITERS = 4, 32
_POISON = 0xA5
RATIOS = (2, 4, 8, 16, 32, 64, 128, 256)  # of the size that workgroups were counted for, to their own
_MOST_INVOCATIONS = 1 << 22


class _Writer(Struct, eq=False):
    """The dispatches of a kernel that write the same places."""

    kernel: Kernel
    extent: Window  # its whole binding, unless it `is_measured`
    is_update: bool  # it reads what is there
    is_measured: bool = False


class _Gap(Struct):
    """What more workgroups would write."""

    fault: TooFewGroups
    writer: _Writer
    window: Window
    is_asked_for: bool  # by a count in a uniform
    is_used: bool
    binding: Window
    places: list[Window]  # in that, and in the other buffer of a pair
    copies: list[Window] = []


class Coverage(Following):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._writers: dict[str, dict[Hashable, _Writer]] = {}
        self._gaps: dict[Hashable, _Gap] = {}

    def dispatched(self, run: Run) -> None:
        super().dispatched(run)
        new, sort = {}, (run.facts.kernel, run.step.record.groups, self.params(run, run.facts.placing))
        for variable in run.facts.written:
            window = run.window(variable.name)
            own = self._writers.setdefault(window.buffer, {})
            if (key := (sort, window)) not in own:
                if len(own) >= _MOST_WRITERS:  # too many to tell what none of them writes
                    self._cancel(window.buffer)
                    continue
                own[key] = _Writer(run.facts.kernel, window, variable in run.facts.read)
                self._mirror(own[key], run)
                trim(self._writers)
                if variable not in run.facts.scattered and elements(variable.type, window.size or 0):
                    new[variable] = own[key]
        if new:
            is_full = all(_is_full_or_new(run, each) for each in run.facts.read if each.space == "storage")
            self.trials.ask(self, run.facts.kernel, _SORTS_OF_A_KERNEL, run.step, partial(self._measure, new, is_full))

    def _mirror(self, writer: _Writer, run: Run) -> None:
        """A kernel that goes back and forth leaves the same gap in both buffers."""
        for gap in self._gaps.values():
            is_pair = gap.binding in (run.window(each.name) for each in run.facts.data) and len(gap.places) == 1
            if (
                is_pair
                and gap.fault.step
                and (gap.writer.kernel, gap.fault.step.record.groups) == (writer.kernel, run.step.record.groups)
            ):
                offset = gap.places[0].offset - gap.binding.offset + writer.extent.offset
                gap.places.append(Window(writer.extent.buffer, offset, gap.places[0].size))

    def _cancel(self, buffer: str) -> None:
        for key in [key for key, gap in self._gaps.items() if gap.window.buffer == buffer]:
            del self._gaps[key]

    def copying(self, source: Window, target: Window) -> None:
        super().copying(source, target)
        for gap in self._gaps.values():
            for each in [each for each in (*gap.places, *gap.copies) if each.overlaps(source)][:1]:
                start, end = max(each.offset, source.offset), min(end_of(each), end_of(source))
                gap.copies = [
                    *gap.copies[-3:],
                    Window(target.buffer, start - source.offset + target.offset, end - start),
                ]

    def read(self, window: Window, site: int | None) -> None:
        super().read(window, site)
        for gap in self._gaps.values():
            gap.is_used |= any(each.overlaps(window) for each in (*gap.places, *gap.copies))

    def drawn(self, window: Window) -> None:
        for gap in self._gaps.values():  # a draw may well take only the first of a buffer's elements
            gap.is_used |= gap.fault.is_rounded_down and any(each.overlaps(window) for each in gap.places)

    def _measure(self, new: dict[Variable, _Writer], is_full: bool, trial: Trial) -> None:
        facts, groups = trial.facts, trial.groups
        # Poison shows the stores that would change nothing.
        start = {e.name: np.full_like(trial.contents[e.name], _POISON) for e in new if e not in facts.read}
        if not (plain := trial.run(start)):
            return
        for variable, writer in new.items():
            window, written = writer.extent, _written(trial, start, plain, variable)
            if trial.step.record.groups and (variable.name in start or written.any()):
                writer.extent, writer.is_measured = _extent(variable, window, written), True
            for axis in range(3) if facts.tells_workgroups_apart and not written.all() else ():
                if not axis or groups[axis] > 1 or facts.kernel.workgroup_size[axis] > 1:
                    self._extend(trial, start, plain, variable, writer, window, axis, is_full)

    def _extend(
        self,
        trial: Trial,
        start: dict[str, Array],
        plain: Result,
        variable: Variable,
        writer: _Writer,
        window: Window,
        axis: int,
        is_full: bool,
    ) -> None:
        step, kernel = trial.step, trial.facts.kernel
        groups, key = trial.groups, (step.record.site, kernel, window.buffer)
        given, written = groups[axis], _written(trial, start, plain, variable)
        if (
            key in self._gaps
            or given >= MAX_GROUPS_ON_AN_AXIS
            or ("num_workgroups" in kernel.builtins and not written.any())
        ):
            return
        more = trial.run(start, _with(groups, axis, given + 1))
        if not more or any(each.is_write for each in more.strays - plain.strays):
            return
        if not (added := _written(trial, start, more, variable) & ~written).any():
            return
        across = max(kernel.invocations * math.prod(_with(groups, axis, 1)), 1)
        plenty = min((given + 1) * RATIOS[-1], max(_MOST_INVOCATIONS // across, given + 2), MAX_GROUPS_ON_AN_AXIS)
        if not (most := trial.run(start, _with(groups, axis, plenty))):
            return
        left = _written(trial, start, most, variable) & ~written
        needed = given * (1 + left.sum() / written.sum()) if written.any() else 0.5
        is_rounded_down = bool(left.sum() == added.sum() and needed < given + 1)
        is_miscounted = written.any() and any(given == math.ceil(needed / ratio) for ratio in RATIOS)
        is_asked_for = most.strays == plain.strays and _has_count(trial, len(written), int((left | written).sum()))
        # A kernel's own counts differ from frame to frame, so a later dispatch may reach further.
        is_live = is_full and _has_data(trial, left) and bool(step.record.groups or is_asked_for)
        is_named = bool(step.record.groups) and (left | written).sum() in trial.sizes
        is_suspect = (is_rounded_down or is_miscounted or is_named) and (written.any() or left.all())
        if (is_rounded_down and is_asked_for) or (is_suspect and is_live):
            fault = TooFewGroups(
                site=step.record.site,
                step=step,
                variable=variable.name,
                axis=axis,
                given=given,
                needed=math.ceil(needed),
                size=kernel.workgroup_size[axis],
                is_rounded_down=is_rounded_down,
                is_miscounted=bool(is_miscounted),
            )
            gap = _extent(variable, window, left)
            self._gaps[key] = _Gap(fault, writer, _extent(variable, window, added), is_asked_for, False, window, [gap])
            if not is_asked_for:  # what the workgroups would write may count only in a later pass
                words = np.flatnonzero(words_of(most.buffers[variable.name]) != words_of(plain.buffers[variable.name]))
                self.start(window, Trail(key, step.number, words, words_of(most.buffers[variable.name])[words], fault))

    def _is_filled(self, gap: _Gap) -> bool:
        """By other dispatches. Another kernel's pass over everything makes up only for a count that may be meant."""
        if not (writers := self._writers.get(gap.window.buffer)):
            return True
        others = (each for each in writers.values() if each is not gap.writer and each.extent.overlaps(gap.window))
        is_sure = gap.is_asked_for or gap.fault.is_rounded_down
        return any(
            not (is_sure and (each.is_measured or each.is_update) and each.kernel is not gap.writer.kernel)
            or not each.extent.overlaps(gap.writer.extent)
            for each in others
        )

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        gaps = (e for key, e in self._gaps.items() if is_whole and (e.is_asked_for or e.is_used or key in self.found))
        return {(gap.fault.site, gap.writer.kernel): gap.fault for gap in gaps if not self._is_filled(gap)}.values()


def _with(groups: Groups, axis: int, count: int) -> Groups:
    x, y, z = (count if each == axis else groups[each] for each in range(3))
    return x, y, z


def _written(trial: Trial, start: dict[str, Array], result: Result, variable: Variable) -> Array:
    before = start.get(variable.name, trial.contents[variable.name])
    return np.asarray((rows_of(variable, before) != rows_of(variable, result.buffers[variable.name])).any(axis=1))


def _extent(variable: Variable, window: Window, flags: Array) -> Window:
    start, stride, _ = elements(variable.type, window.size or 0) or (0, 1, 0)
    first, end = flagged_range(flags)
    return Window(window.buffer, window.offset + start + first * stride, (end - first) * stride)


def _is_full_or_new(run: Run, variable: Variable) -> bool:
    """A pool's buffer, or one with room to spare, has another origin at its end than at its start."""
    spans, window = run.spans[variable.name], run.window(variable.name)
    return not spans or (spans[0].origin is spans[-1].origin and spans[-1].end == end_of(window))


def _has_count(trial: Trial, length: int, reached: int) -> bool:
    """Whether it is a count that ends the work, and not the size of a buffer."""
    facts = trial.facts
    is_compared = any(field.uses & COMPARISONS for each in facts.params for field in facts.fields(each))
    return reached in trial.counts or (is_compared and (reached < length or not facts.kernel.calls("arrayLength")))


def _has_data(trial: Trial, left: Array) -> bool:
    """Whether the inputs go on where the workgroups end."""
    inputs = (rows_of(each, trial.contents[each.name]) for each in trial.facts.read if each.space == "storage")
    return all(rows[left].any() or not rows.any() for rows in inputs if len(rows) == len(left))
