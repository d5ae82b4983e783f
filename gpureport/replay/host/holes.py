"""Words that a dispatch leaves as they were, which is new or another tensor's, and that reach a result all the same.

Right programs leave many: borders, padding, the spare room of a pool. So either the kernel has to look as if it was
asked for those elements, or the pass that reads them as if it did not mean to.
"""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct

from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Window
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.replay.host.evidence import Fault, Stale, Uninitialised, Unwritten
from gpureport.replay.host.footprints import Footprints
from gpureport.replay.host.ledger import Blank, Made, Origin, Span, Upload, end_of, words_in_spans
from gpureport.replay.host.rule import Run, Shared, trim
from gpureport.replay.host.shaders import COMPARISONS, elements, rows_of
from gpureport.replay.host.trails import Following, Judge, Trail, Verdict
from gpureport.replay.host.trials import Difference, Trial, words_of
from gpureport.wgsl.semantics.tree import Variable

_SORTS_OF_A_KERNEL = 32
_Shape = Literal["tail", "stride", "other"]  # of what is left


class _Left(Struct, frozen=True):
    """What one dispatch left of an array."""

    run: Run
    variable: Variable
    written: int  # words
    count: int  # elements
    shape: _Shape
    is_counted: bool  # a count in its params is that of the elements
    is_padded: bool  # it wrote as many as it was given, or its inputs too have room to spare
    is_reduction: bool  # of the whole of a longer input. Only looked into where there are older contents.
    given: list[int | None]  # the lengths of its inputs
    older: Origin | None  # whose contents these are, unless they are new


class Holes(Following):
    def __init__(self, shared: Shared, footprints: Footprints) -> None:
        super().__init__(shared)
        self._footprints = footprints
        self._seen: dict[Hashable, None] = {}
        # For each buffer, the offsets of the first word that a dispatch wrote, and of the first that it left.
        self._firsts: dict[str, dict[Hashable, tuple[int, int]]] = {}
        # What a kernel passes over in one buffer of a pair, it will in the other, if they are swapped.
        self._mirrors: dict[tuple[Variable, Window], Trail] = {}
        self._filled: set[Hashable] = set()

    def dispatched(self, run: Run) -> None:
        super().dispatched(run)
        for variable in run.facts.regular:
            window, footprint = run.window(variable.name), self._footprints.latest.get(variable)
            if trail := self._mirrors.pop((variable, window), None):
                self.start(window, replace(trail, born=run.step.number))
            if footprint and footprint.flags is None and 4 * (footprint.end - footprint.first) == window.size:
                continue
            older = None if variable in run.facts.read else self._older(run, variable)
            key: Hashable = (
                self._footprints.setting,
                run.step.record.groups,
                variable,
                older.extent.size if isinstance(older, Made) else older is None,
            )
            if key not in self._seen and elements(variable.type, window.size or 0):
                self._seen[key] = None
                trim(self._seen)
                then = partial(self._look, run, variable, older)
                self.trials.ask(self, run.facts.kernel, _SORTS_OF_A_KERNEL, run.step, then)

    def _older(self, run: Run, variable: Variable) -> Origin | None:
        """The tensor that was in this place, and has been used."""
        spans = run.spans[variable.name]
        if not spans or not (older := spans[0].origin).is_used or spans[0].start != run.window(variable.name).offset:
            return None
        if isinstance(older, Made):
            return None if older.setting == self._footprints.setting else older
        return older if isinstance(older, Upload) else None

    def _look(self, run: Run, variable: Variable, older: Origin | None, trial: Trial) -> None:
        if not (plain := trial.plain) or (stored := plain.stored.get(variable.name)) is None or stored.all():
            return
        window, content = run.window(variable.name), trial.contents[variable.name]
        written = _elements(variable, stored, len(content))
        if not written.any() or written.all():
            return
        is_left = _words(variable, ~written, len(content)) & ~stored
        is_old = words_in_spans(
            window, (each for each in run.spans[variable.name] if each.origin is older), is_exact=True
        )
        # What lies only where it does not write was put there for good, as a border is.
        is_stale = is_left & is_old if (is_old & stored).any() else np.zeros_like(is_left)
        given = (each for each in run.spans[variable.name] if not _is_as_new(each, window, content))
        is_new = is_left & ~words_in_spans(window, given)
        if not words_of(content)[is_stale].any():
            is_new, is_stale = is_new | is_stale, np.zeros_like(is_stale)
        if (passed := _passed_over(run, variable, written, trial)) is not None:
            is_passed = _words(variable, passed, len(content))
            if not _holds_input(variable, passed, trial):
                self._follow_passed(run, variable, older, np.flatnonzero(is_stale & is_passed), passed, trial)
            self._follow_passed(run, variable, None, np.flatnonzero(is_new & is_passed), passed, trial)
            return
        for origin, flags in ((older, is_stale), (None, is_new)):
            if flags.any() and (left := _left(run, variable, origin, written, trial)):
                words = np.flatnonzero(flags)
                self._start(run, variable, origin, words, words, judge=partial(_judge, left))

    def _follow_passed(
        self, run: Run, variable: Variable, older: Origin | None, words: Array, passed: Array, trial: Trial
    ) -> None:
        if not len(words):
            return
        places = np.flatnonzero(passed)
        fault = Unwritten(
            site=run.step.record.site,
            step=run.step,
            variable=variable.name,
            is_harm=_is_another_tensor(older, variable, len(passed)),
            firsts=tuple(places[:3].tolist()),
            last=int(places[-1]),
            count=len(places),
            length=len(passed),
            store=run.facts.place_of(variable, is_store=True),
            stale=Stale(older.site) if older else None,
        )
        values = words_of(next(trial.variants(variable, words))[variable.name])[words]
        self._start(run, variable, older, words, values, fault=fault)
        for peer in (each for each in run.facts.data if each.type == variable.type and not older):
            stale = replace(fault, stale=Stale(next((each.site for each in run.origins([peer])), None)))
            key = run.step.record.site, variable, True
            self._mirrors[variable, run.window(peer.name)] = Trail(key, 0, words, values, stale)
            trim(self._mirrors, _SORTS_OF_A_KERNEL)

    def _start(
        self,
        run: Run,
        variable: Variable,
        older: Origin | None,
        words: Array,
        values: Array,
        fault: Fault | None = None,
        judge: Judge | None = None,
    ) -> None:
        window, key = run.window(variable.name), (run.step.record.site, variable, older is None)
        self.start(window, Trail(key, run.step.number, words, values, fault, judge))
        written = self._footprints.of(run, variable)[0].offset
        self._firsts.setdefault(window.buffer, {})[key] = written, window.offset + 4 * int(words[0])
        trim(self._firsts)

    def writing(self, window: Window, origin: Origin | None) -> None:
        super().writing(window, origin)
        for key, (written, left) in self._firsts.get(window.buffer, {}).items():
            # The work came in slices, and an early look at the rest of it is no fault. A new tensor starts afresh.
            if _covers(window, origin, left) and not _covers(window, origin, written):
                self._filled.add(key)

    def is_settled(self, key: Hashable) -> bool:
        return key in self._filled or super().is_settled(key)

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        kept = (each for key, each in self.found.items() if is_whole and key not in self._filled)
        faults = sorted(kept, key=lambda each: (each.is_harm, bool(getattr(each, "stale", None))))
        return {(each.step and each.step.setup.identity, each.variable): each for each in faults}.values()


def _covers(window: Window, origin: Origin | None, offset: int) -> bool:
    if not window.offset <= offset < end_of(window):
        return False
    flags = origin.footprint.flags if isinstance(origin, Made) and origin.footprint else None
    return flags is None or bool(flags[(offset - window.offset) // 4])


def _is_as_new(span: Span, window: Window, content: Array) -> bool:
    """To make a buffer from an array of zeros is one way to make a new one."""
    if isinstance(span.origin, Upload) and span.origin.record.is_mapped:
        return not content[span.start - window.offset : span.end - window.offset].any()
    return isinstance(span.origin, Blank)


def _elements(variable: Variable, words: Array, size: int) -> Array:
    """Those that have any of these words."""
    flags = np.zeros(size, np.bool_)
    flags[: 4 * len(words)] = np.repeat(words, 4)
    return np.asarray(rows_of(variable, flags).any(axis=1))


def _words(variable: Variable, chosen: Array, size: int) -> Array:
    """Those of these elements, which are the first of its array."""
    flags = np.zeros(size, np.uint8)
    rows_of(variable, flags)[: len(chosen)][chosen] = 1
    return np.asarray(words_of(flags) != 0)


def _period(flags: Array) -> int | None:
    """Of a pattern that comes three times or more."""
    starts = np.flatnonzero(flags[1:] & ~flags[:-1])
    period = int(starts[1] - starts[0]) if len(starts) > 1 else 0
    return period if 0 < 3 * period <= len(flags) and np.array_equal(flags[period:], flags[:-period]) else None


def _is_another_tensor(older: Origin | None, variable: Variable, length: int) -> bool:
    """Beyond doubt, so that it cannot be a default that the dispatch was to write over in part."""
    if not isinstance(older, Made):
        return False
    array = elements(variable.type, older.extent.size or 0)
    return older.is_other_type(variable) or bool(array and array[2] != length)


# The kernel's side.


def _passed_over(run: Run, variable: Variable, written: Array, trial: Trial) -> Array | None:
    """For each element of the tensor, whether it is one that the kernel was asked for and leaves out."""
    facts, count = run.facts, int(written.sum())
    given = {each: length for each in facts.data if (length := run.tensor_length(each))}
    lanes = max((elements(variable.type, 0) or (0, 4, 0))[1] // 4, 1)
    sizes = trial.sizes | {-(-each // lanes) for each in trial.sizes}
    if count in {*sizes, *given.values(), *facts.kernel.integer_constants}:
        return None
    if not trial.counts or facts.kernel.calls("arrayLength") or not trial.sizes.isdisjoint(given.values()):
        sizes |= {len(written), *given.values()}
    last = int(np.flatnonzero(written)[-1])
    lengths = sorted(each for each in sizes if last < each <= len(written))
    if not (length := next((each for each in lengths if each in given.values()), lengths[0] if lengths else 0)):
        return None
    left, peers = ~written[:length], [each for each, own in given.items() if own == length]
    places, period = np.flatnonzero(left), _period(left)
    is_run = len(places) == places[-1] + 1 - places[0] < count
    edges = {int(places[0]), int(places[-1]) + 1} - {length}
    if length / len(places) not in trial.counts:  # a margin, unless it is one row of a matrix
        edges.add(len(places))
    if period:  # rows with padding have their width in a param, and a border is the same from both ends
        edges = {int(written[:period].sum())} - {1}
    if not (is_run or period) or edges & {*trial.counts, *facts.kernel.integer_constants}:
        return None
    if peers:
        is_asked_for = all(_is_ignored_data(each, left, bool(period), trial) for each in peers)
    else:
        cuts = (_is_cut_short(each, own, count / length, trial) for each, own in given.items() if own > length)
        is_asked_for = is_run and left[-1] and bool(given) and (length in trial.sizes or any(cuts))
    if not is_asked_for or (period and np.array_equal(left, left[::-1])):
        return None
    x, y, z = (min(each + 1, MAX_GROUPS_ON_AN_AXIS) for each in trial.groups)
    more = trial.run(groups=(x, y, z))
    size = len(trial.contents[variable.name])
    return left if more and not _elements(variable, more.stored[variable.name], size)[:length][left].any() else None


def _is_ignored_data(variable: Variable, left: Array, is_stride: bool, trial: Trial) -> bool:
    """A stencil's border is meant to stay as it is, but its input counts. A lane of padding has one value."""
    content = trial.contents[variable.name]
    rows = rows_of(variable, content)[: len(left)]
    if (rows.any() and not rows[left].any()) or (is_stride and (rows[left] == rows[left][0]).all()):
        return False
    alike = content.copy()
    rows_of(variable, alike)[: len(left)][left] = np.roll(rows, -1 if left[0] else 1, axis=0)[left]
    variants = *trial.variants(variable, np.flatnonzero(_words(variable, left, len(content)))), {variable.name: alike}
    return all(trial.differences(each) == {} for each in variants)


def _is_cut_short(variable: Variable, length: int, share: float, trial: Trial) -> bool:
    """Whether a reduction's input goes on with data, and counts for just that share of its length."""
    if not rows_of(variable, trial.contents[variable.name])[length - 1].any() or (
        trial.counts and length not in trial.sizes
    ):
        return False
    is_ignored = all(trial.differences(each) == {} for each in trial.variants_of_element(variable, length - 1))
    return is_ignored and any(map(trial.differences, trial.variants_of_element(variable, int(share * length) - 1)))


def _holds_input(variable: Variable, passed: Array, trial: Trial) -> bool:
    """As both buffers of a pair do, where an element never changes."""
    own = rows_of(variable, trial.contents[variable.name])[: len(passed)][passed]
    inputs = (rows_of(each, trial.contents[each.name])[: len(passed)] for each in trial.facts.data)
    return any(len(rows) == len(passed) and np.array_equal(rows[passed], own) for rows in inputs)


# The reader's side.


def _left(run: Run, variable: Variable, older: Origin | None, written: Array, trial: Trial) -> _Left | None:
    """None where no reader could be blamed."""
    assert trial.plain
    count, last = int(written.sum()), int(np.flatnonzero(written)[-1])
    shape: _Shape = "stride" if written[0] and _period(written[: last + 1]) else "other"
    shape = "tail" if count == last + 1 else shape
    given = [run.tensor_length(each) for each in run.facts.data]
    room = [(elements(each.type, run.window(each.name).size or 0) or (0, 0, None))[2] for each in run.facts.data]
    longer = [(each, n) for each, n in zip(run.facts.data, given, strict=True) if older and n and 2 * count <= n]
    is_reduction = any(trial.differences(e) for each, n in longer for e in trial.variants_of_element(each, n - 1))
    is_replaced = shape == "tail" and (is_reduction or (count in given and isinstance(older, Made)))
    if (older and not is_replaced) or (not written[0] and not written[-1]):
        return None
    return _Left(
        run=run,
        variable=variable,
        written=int(trial.plain.stored[variable.name].sum()),
        count=count,
        shape=shape,
        is_counted=count in trial.sizes,
        is_padded=count in given or given != room,
        is_reduction=is_reduction,
        given=given,
        older=older,
    )


def _judge(left: _Left, run: Run, variable: Variable, words: Array, trial: Trial) -> Verdict | None:
    if not trial.plain or left.count in trial.counts:  # it knows the true length, and the rest is padding
        return None
    array = elements(left.variable.type, len(trial.contents[variable.name]))
    length = max(array[2] if array else 0, left.count + 1)
    asked = min((each for each in trial.counts if left.count < each <= length), default=None)
    found = _unmeant_changes(left, variable, words, asked, trial)
    if not found or (run.facts.counters and trial.differences({}) != {}):  # the order of atomics may be the cause
        return None
    is_of_calls = left.shape == "tail" and bool(asked or (left.is_counted and not left.older))
    fault = Uninitialised(
        site=(run if asked or not is_of_calls else left.run).step.record.site,
        step=run.step,
        variable=variable.name,
        is_harm=bool(left.older and (left.is_reduction or left.older.is_other_type(left.variable))),
        writer=left.run.step,
        written=left.count,
        length=asked or length,
        load=run.facts.place_of(variable, is_store=False),
        stale=Stale(left.older.site) if left.older else None,
        is_of_calls=is_of_calls,
    )
    return fault, found


def _unmeant_changes(
    left: _Left, variable: Variable, words: Array, asked: int | None, trial: Trial
) -> dict[str, Difference] | None:
    """What the holes do to a pass's result, unless a right program could have them do that."""
    assert trial.plain
    stored = trial.plain.stored
    outputs = sum(
        stored[name].sum() if name in stored else (words_of(each) != words_of(trial.contents[name])).sum()
        for name, each in trial.plain.buffers.items()
    )
    is_reduction = outputs <= max(left.written // 2, 1)
    if left.older:
        return trial.differences(trial.with_words(variable, words, 0)) if is_reduction else None
    if left.shape == "tail" and not left.is_padded:
        is_cut_off = left.is_counted and any(left.given)  # by a count, though it had more data
        if (is_cut_off and asked and asked in left.given) if is_reduction else (asked or is_cut_off):
            return trial.differences(_filled(variable, words, trial))
    return _decided_by_zeros(left, variable, words, trial) if is_reduction or left.shape == "stride" else None


def _filled(variable: Variable, words: Array, trial: Trial) -> dict[str, Array]:
    """With copies of the other words, which no minimum or maximum would notice."""
    return trial.with_words(
        variable, words, np.resize(np.delete(words_of(trial.contents[variable.name]), words), len(words))
    )


def _decided_by_zeros(left: _Left, variable: Variable, words: Array, trial: Trial) -> dict[str, Difference] | None:
    """Zeros pad a sum. But one alone decides a product, or a minimum or a maximum that it wins."""
    assert trial.plain
    filled = _filled(variable, words, trial)
    if not (found := trial.differences(filled)):
        return None
    if left.shape == "stride":  # it takes the holes in place of the later elements
        last = np.flatnonzero(words_of(trial.contents[variable.name]))[-1:]
        if len(last) and all(trial.differences(each) == {} for each in trial.variants(variable, last)):
            return found
    first = -(-(elements(left.variable.type, 0) or (0, 4, 0))[1] // 4)  # words of one element
    words_of(filled[variable.name])[words[:first]] = 0
    if (with_one := trial.differences(filled)) is None:
        return None
    is_ranked = any(each.uses & {*COMPARISONS, "min", "max"} for each in trial.facts.fields(variable))
    for name, each in found.items():
        decided = np.setdiff1d(each.words, with_one[name].words if name in with_one else ())
        is_zero = words_of(trial.plain.buffers[name])[decided] << 1 == 0
        if is_zero.any() or (len(decided) and is_ranked and len(words) > first and left.shape == "tail"):
            return found
    return None
