"""Which elements a dispatch writes: too few workgroups, and a readback or a later pass that uses what was left."""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property, partial

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Groups, Window
from gpureport.numerics.dtypes import Array
from gpureport.recording.steps import Dispatched
from gpureport.replay.host.evidence import Fault, LeftUnwritten, TooFewGroups, Unwritten
from gpureport.replay.host.ledger import Made, Origin, end_of
from gpureport.replay.host.rule import Rule, Run, trim
from gpureport.replay.host.shaders import COMPARISONS, elements, values_of
from gpureport.replay.host.trials import Result, Trial, words_of
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

_SORTS_OF_A_KERNEL, _MOST_WRITERS = 4, 32
_POISON, _FILL = 0xA5, 100
_RATIOS = (2, 4, 8, 16, 32, 64, 128, 256)  # of the size that workgroups were counted for, to their own
_MOST_INVOCATIONS = 1 << 22


class _Writer(Struct, eq=False):
    """The dispatches of a kernel that write the same places."""

    kernel: Kernel
    extent: Window  # its whole binding, unless it `is_measured`
    is_measured: bool = False


class _Gap(Struct):
    """What more workgroups would write, or what a kernel passes over."""

    fault: TooFewGroups | Unwritten
    writer: _Writer
    window: Window
    is_asked_for: bool  # by a count in a uniform
    is_used: bool
    copies: list[Window]


class _Tail(Struct, frozen=True):
    """The end of an array, which is still new after a pass has written the rest."""

    step: Dispatched
    window: Window
    first: int  # where the array starts, in its buffer
    is_padding: bool  # the pass wrote as many elements as it was given


class Coverage(Rule):
    @cached_property
    def _writers(self) -> dict[str, dict[Hashable, _Writer]]:
        return {}

    @cached_property
    def _gaps(self) -> dict[Hashable, _Gap]:
        return {}

    @cached_property
    def _tails(self) -> dict[str, _Tail]:
        return {}

    def dispatched(self, run: Run) -> None:
        for variable in run.facts.inputs:
            tail = self._tails.get((window := run.window(variable.name)).buffer)
            if (
                tail
                and tail.window.overlaps(window)
                and tail.first == window.offset
                and tail.step.record.site not in self.found
            ):
                pair = tail.step.record.site, run.facts.kernel
                self.trials.ask(self, pair, 2, run.step, partial(self._try_reader, variable, tail))
        new, sort = {}, (run.facts.kernel, run.step.record.groups, run.step.record.immediates, self._placing(run))
        for variable in run.facts.written:
            window = run.window(variable.name)
            own = self._writers.setdefault(window.buffer, {})
            if (key := (sort, window)) not in own:
                if len(own) >= _MOST_WRITERS:  # too many to tell what none of them writes
                    self._cancel(window.buffer)
                    continue
                own[key] = _Writer(run.facts.kernel, window)
                trim(self._writers)
                if variable not in run.facts.scattered and elements(variable.type, window.size or 0):
                    new[variable] = own[key]
        if new and run.step.record.groups:
            blank = {each for each in new if not run.spans[each.name]}
            is_full = all(_is_full_or_new(run, each) for each in run.facts.read if each.space == "storage")
            then = partial(self._measure, new, blank, is_full)
            self.trials.ask(self, run.facts.kernel, _SORTS_OF_A_KERNEL, run.step, then)

    def _placing(self, run: Run) -> Hashable:
        values = []
        for variable, region in run.facts.placing:
            window = Window(run.window(variable.name).buffer, run.window(variable.name).offset, variable.type.size)
            spans = self.ledger.spans(window)
            made = tuple(each.origin.step.number for each in spans if isinstance(each.origin, Made))
            values.append((made, values_of(region, variable.type, self.ledger.uploaded(window, spans)).tobytes()))
        return tuple(values)

    def _cancel(self, buffer: str) -> None:
        for key in [key for key, gap in self._gaps.items() if gap.window.buffer == buffer]:
            del self._gaps[key]

    def writing(self, window: Window, origin: Origin | None) -> None:
        if (tail := self._tails.get(window.buffer)) and tail.window.overlaps(window):
            del self._tails[window.buffer]
        for key, gap in [] if isinstance(origin, Made) else list(self._gaps.items()):
            if isinstance(gap.fault, Unwritten) and not gap.is_used and gap.window.overlaps(window):
                del self._gaps[key]  # the host fills it in

    def copying(self, source: Window, target: Window) -> None:
        for gap in self._gaps.values():
            for each in [each for each in gap.copies if each.overlaps(source)][:1]:
                start, end = max(each.offset, source.offset), min(end_of(each), end_of(source))
                gap.copies[1:] = [
                    *gap.copies[1:][-3:],
                    Window(target.buffer, start - source.offset + target.offset, end - start),
                ]

    def read(self, window: Window, site: int | None) -> None:
        for gap in self._gaps.values():
            gap.is_used |= any(each.overlaps(window) for each in gap.copies)

    def drawn(self, window: Window) -> None:
        for gap in self._gaps.values():  # a draw may well take only the first of a buffer's elements
            if isinstance(gap.fault, TooFewGroups):
                gap.is_used |= gap.fault.is_rounded_down and gap.window.buffer == window.buffer

    def _measure(self, new: dict[Variable, _Writer], blank: set[Variable], is_full: bool, trial: Trial) -> None:
        facts, groups = trial.facts, trial.step.record.groups
        assert groups
        # Poison shows the stores that would change nothing.
        start = {e.name: np.full_like(trial.contents[e.name], _POISON) for e in new if e not in facts.read}
        if not (plain := trial.run(start)):
            return
        for variable, writer in list(new.items()):
            window, written = writer.extent, _written(trial, start, plain, variable)
            if variable.name in start or written.any():
                writer.extent, writer.is_measured = _extent(variable, window, written), True
            if written.all():
                del new[variable]
                continue
            count = int(written.sum())
            if variable in blank and variable.name in start and count and written[:count].all():
                rest = Window(window.buffer, end_of(writer.extent), end_of(window) - end_of(writer.extent))
                given = (elements(each.type, len(trial.contents[each.name])) for each in facts.inputs)
                is_padding = not is_full or any(each and each[2] == count for each in given)
                self._tails[window.buffer] = _Tail(trial.step, rest, window.offset, is_padding)
                trim(self._tails)
            for axis in range(3):
                if not axis or groups[axis] > 1 or facts.kernel.workgroup_size[axis] > 1:
                    self._extend(trial, start, plain, variable, writer, window, axis, is_full)
            key = (trial.step.record.site, facts.kernel, window.buffer)
            is_new = is_full and variable in blank and variable.name in start and key not in self._gaps
            if is_new and (fault := _passed_over(trial, start, plain, variable)):
                gap = _extent(variable, window, ~written)
                self._gaps[key] = _Gap(fault, writer, gap, False, False, [gap])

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
        assert step.record.groups
        groups, key = step.record.groups, (step.record.site, kernel, window.buffer)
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
        plenty = min((given + 1) * _RATIOS[-1], max(_MOST_INVOCATIONS // across, given + 2), MAX_GROUPS_ON_AN_AXIS)
        if not (most := trial.run(start, _with(groups, axis, plenty))):
            return
        left = _written(trial, start, most, variable) & ~written
        needed = given * (1 + left.sum() / written.sum()) if written.any() else 0.5
        is_rounded_down = bool(left.sum() == added.sum() and needed < given + 1)
        is_miscounted = written.any() and any(given == math.ceil(needed / ratio) for ratio in _RATIOS)
        is_asked_for = most.strays == plain.strays and _has_count(trial, len(written), int((left | written).sum()))
        is_live = is_full and _has_data(trial, left)
        if (is_rounded_down and is_asked_for) or ((is_rounded_down or is_miscounted) and is_live and written.any()):
            fault = TooFewGroups(
                site=step.record.site,
                step=step,
                variable=variable.name,
                axis=axis,
                given=given,
                needed=math.ceil(needed),
                size=kernel.workgroup_size[axis],
                is_rounded_down=is_rounded_down,
            )
            gap = _extent(variable, window, left)
            self._gaps[key] = _Gap(fault, writer, _extent(variable, window, added), is_asked_for, False, [gap])

    def _try_reader(self, variable: Variable, tail: _Tail, trial: Trial) -> None:
        content, first = trial.contents[variable.name], tail.window.offset - tail.first
        if not (array := elements(variable.type, len(content))) or not (plain := trial.plain):
            return
        count = (first - array[0]) // array[1]
        uniforms = (words_of(trial.contents[each.name]) for each in trial.facts.read if each.space == "uniform")
        results = []
        for fill in (_FILL, -_FILL):
            filled = content.copy()
            for field in trial.facts.fields(variable):
                dtype = field.region.dtype
                values_of(field.region, variable.type, filled)[...] = np.array(fill if dtype.kind == "f" else 1, dtype)
            filled[:first] = content[:first]
            if not (result := trial.run({variable.name: filled})):
                return
            results.append(result)
        outputs = [_numbers(trial, each) for each in (plain, *results)]
        if any(np.array_equal(outputs[0], each, equal_nan=True) for each in outputs[1:]):
            return  # zero does no harm, as in a maximum of positive numbers
        up, down = outputs[1] - outputs[0], outputs[0] - outputs[2]
        is_linear = np.allclose(up, down, rtol=0.05, atol=1e-3) or np.array_equal(outputs[1], outputs[2])
        is_reduction = 2 * np.count_nonzero(outputs[1]) <= count
        is_ranked = any(each.uses & {*COMPARISONS, "min", "max"} for each in trial.facts.fields(variable))
        if (is_linear or not is_ranked) if is_reduction else tail.is_padding or any(count in each for each in uniforms):
            return  # zeros that pad a sum, or an array whose true length the program knows
        site = tail.step.record.site
        self.found[site] = LeftUnwritten(
            site=site, step=trial.step, variable=variable.name, written=count, length=array[2]
        )

    def _is_filled(self, gap: _Gap) -> bool:
        """By other dispatches. A count that asks for more is not answered by another kernel's pass over everything."""
        if not (writers := self._writers.get(gap.window.buffer)):
            return True
        others = (each for each in writers.values() if each is not gap.writer and each.extent.overlaps(gap.window))
        return any(
            not (gap.is_asked_for and each.is_measured and each.kernel is not gap.writer.kernel)
            or not each.extent.overlaps(gap.writer.extent)
            for each in others
        )

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        gaps = (gap for gap in self._gaps.values() if is_whole and (gap.is_asked_for or gap.is_used))
        short = {(gap.fault.site, gap.writer.kernel): gap.fault for gap in gaps if not self._is_filled(gap)}
        sites = {site for site, _ in short}
        return [*short.values(), *(each for each in self.found.values() if each.site not in sites)]


def _passed_over(trial: Trial, start: dict[str, Array], plain: Result, variable: Variable) -> Unwritten | None:
    """A stencil's border is meant to stay zero, but its input counts. So does a mask, but it is more than one run."""
    facts, step, left = trial.facts, trial.step, ~_written(trial, start, plain, variable)
    assert step.record.groups
    places = np.flatnonzero(left)
    run, count = range(int(places[0]), int(places[-1]) + 1), len(left) - len(places)
    inputs = [each for each in facts.inputs if len(_rows(each, trial.contents[each.name])) == len(left)]
    if len(run) > len(places) or len(run) >= count or not (inputs and _has_data(trial, left)):
        return None
    fields = ((each, field) for each in facts.read if each.space == "uniform" for field in facts.fields(each))
    bounds = {
        value
        for each, field in fields
        if field.uses & COMPARISONS
        for value in values_of(field.region, each.type, trial.contents[each.name]).reshape(-1).tolist()
    }
    is_asked_for = not bounds or (len(left) in bounds and not (bounds - {0, len(left)}) & {run.start, run.stop})
    if not is_asked_for or step.record.immediates is not None:
        return None
    changes = {each.name: trial.contents[each.name].copy() for each in inputs}
    for each in inputs:
        _rows(each, changes[each.name])[left] ^= _POISON
    x, y, z = (min(each + 1, MAX_GROUPS_ON_AN_AXIS) for each in step.record.groups)
    for other in (trial.run(start | changes), trial.run(start, (x, y, z))):
        if not (other and all(np.array_equal(other.buffers[e.name], plain.buffers[e.name]) for e in facts.written)):
            return None
    store = next(use.reference for use in facts.kernel.accesses(variable) if use.writes)
    place = facts.kernel.module.source.place(store.start)
    return Unwritten(
        site=step.record.site, step=step, variable=variable.name, elements=run, length=len(left), store=place
    )


def _with(groups: Groups, axis: int, count: int) -> Groups:
    x, y, z = (count if each == axis else groups[each] for each in range(3))
    return x, y, z


def _rows(variable: Variable, content: Array) -> Array:
    start, stride, length = elements(variable.type, len(content)) or (0, 1, 0)
    return content[start:][: stride * length].reshape(-1, stride)


def _written(trial: Trial, start: dict[str, Array], result: Result, variable: Variable) -> Array:
    before = start.get(variable.name, trial.contents[variable.name])
    return np.asarray((_rows(variable, before) != _rows(variable, result.buffers[variable.name])).any(axis=1))


def _extent(variable: Variable, window: Window, flags: Array) -> Window:
    start, stride, _ = elements(variable.type, window.size or 0) or (0, 1, 0)
    first, end = (int(flags.argmax()), len(flags) - int(flags[::-1].argmax())) if flags.any() else (0, 0)
    return Window(window.buffer, window.offset + start + first * stride, (end - first) * stride)


def _is_full_or_new(run: Run, variable: Variable) -> bool:
    """A pool's buffer, or one with room to spare, has another origin at its end than at its start."""
    spans, window = run.spans[variable.name], run.window(variable.name)
    return not spans or (spans[0].origin is spans[-1].origin and spans[-1].end == end_of(window))


def _has_count(trial: Trial, length: int, reached: int) -> bool:
    """Whether it is a uniform that ends the work, and not the size of a buffer."""
    facts = trial.facts
    fields = (field for each in facts.read if each.space == "uniform" for field in facts.fields(each))
    return any(field.uses & COMPARISONS for field in fields) and (
        reached < length or not facts.kernel.calls("arrayLength")
    )


def _has_data(trial: Trial, left: Array) -> bool:
    """Whether the inputs go on where the workgroups end."""
    inputs = (_rows(each, trial.contents[each.name]) for each in trial.facts.read if each.space == "storage")
    return all(rows[left].any() or not rows.any() for rows in inputs if len(rows) == len(left))


def _numbers(trial: Trial, result: Result) -> Array:
    fields = ((each, field) for each in trial.facts.written for field in trial.facts.fields(each))
    values = (values_of(field.region, each.type, result.buffers[each.name]).reshape(-1) for each, field in fields)
    return np.concatenate([np.zeros(0), *values], dtype=np.float64)
