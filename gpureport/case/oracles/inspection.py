"""Looks at the buffers that a run left, for the first thing that is wrong in each."""

from collections.abc import Iterator

import numpy as np

from gpureport.case.context import Context
from gpureport.case.differential import Basis, Held, not_held
from gpureport.case.evidence import Elements, Fault, InputChanged, Inspection, Mismatch, NeverWritten, StrayWrite
from gpureport.case.oracles.unreferenced import fault_with_no_reference, unwritten_texels
from gpureport.case.oracles.verify import buffers_given_to, rejection
from gpureport.case.runs import Run
from gpureport.case.trial.model import Arrangement, Trial
from gpureport.config.model import buffer_of
from gpureport.engines.interface import Buffers
from gpureport.numerics.dtypes import Array, widened
from gpureport.numerics.judge import Comparison, compare
from gpureport.numerics.tolerance import Expectation
from gpureport.plan.buffers import Tensor
from gpureport.records import replace
from gpureport.wgsl.values import bits_of


def inspect(context: Context, run: Run, buffers: Buffers) -> Inspection:
    trial, before = run.trial, run.starting_contents
    after = before | buffers
    inspection = Inspection(list(_past_the_ends(run, buffers)))  # no earlier fault accounts for these
    spoiled = set(run.spoiled).union(*(fault.buffers for fault in inspection.faults))

    def note(fault: Fault | None) -> None:
        if fault and spoiled.isdisjoint(fault.buffers):
            inspection.faults.append(fault)
            spoiled.update(fault.buffers)

    for fault in _forbidden_changes(trial.arrangement, before, buffers):
        note(fault)
    for name, expectation in trial.expectations.items():
        inspection.expectations[name] = expectation
        expectation = expectation.widened() if run.is_less_accurate else expectation
        got = trial.read(name, after)
        inspection.comparisons[name] = compare(got, expectation)
        if buffer_of(name) not in spoiled:
            note(_against_formula(context, trial, name, Elements(got, inspection.comparisons[name], expectation)))
    for other in run.held_to:
        for name in (name for name in other.wanted if buffer_of(name) not in run.spoiled):
            if held := other.hold(name, trial.read(name, after), trial, run.may_differ):
                note(_against_other(trial, name, other.basis, held))
            if other.basis.is_reference and name not in inspection.comparisons:
                held = held or not_held(other.wanted[name])
                inspection.comparisons[name], inspection.expectations[name] = held.comparison, held.expectation
    if (hook := context.check.verify) and spoiled.isdisjoint(buffers_given_to(hook, trial.arrangement)):
        note(rejection(context.scope, hook, trial, after))
    if context.tolerates_failures:
        inspection.faults += filter(None, (_hidden_beside(fault, trial) for fault in list(inspection.faults)))
    for name in trial.arrangement.unchecked:
        if buffer_of(name) not in spoiled:
            note(fault_with_no_reference(context, trial, name, after))
    return inspection


def _against_formula(context: Context, trial: Trial, name: str, elements: Elements) -> Fault | None:
    got, expectation = elements.got, elements.expectation
    assert expectation
    if not elements.comparison.passed:
        return _wrong(trial, name, elements, None)
    if name in trial.inputs or expectation.is_all_ordinary or name in trial.arrangement.unchecked:
        return None
    # Where the reference is undefined any value will do, but there has to be one.
    untouched = trial.untouched(name, got)
    if (format_ := trial.arrangement.narrow_format(name)) and (untouched & ~expectation.ordinary).any():
        untouched = unwritten_texels(context, trial, name, format_, untouched)
    untouched = np.asarray(untouched & ~expectation.ordinary)
    if not untouched.any() or (got.itemsize < 4 and not np.isnan(got[untouched][0])):
        return None  # a short poison that is a number might be a real result
    return NeverWritten(name, Elements.flagged(got, untouched, expectation))


def _against_other(trial: Trial, name: str, basis: Basis, held: Held) -> Fault | None:
    if held.comparison.passed:
        return None
    if held.is_sorted:
        return Mismatch(name, None, basis)
    return _wrong(trial, name, Elements(held.got, held.comparison, held.expectation), basis)


def _wrong(trial: Trial, name: str, elements: Elements, basis: Basis | None) -> Fault:
    if name not in trial.inputs and trial.untouched(name, elements.got)[elements.comparison.wrong].mean() > 0.5:
        return NeverWritten(name, elements, basis)
    return Mismatch(name, elements, basis)


def _hidden_beside(fault: Fault, trial: Trial) -> Fault | None:
    """An output is wrong or never written by the majority of its elements. An entry for one must not hide the other."""
    name, elements = fault.tensor or "", fault.elements
    if not (isinstance(fault, Mismatch | NeverWritten) and elements) or name in trial.inputs:
        return None
    is_unwritten = isinstance(fault, NeverWritten)
    rest = elements.comparison.wrong & (trial.untouched(name, elements.got) != is_unwritten)
    if not rest.any() or elements.got.itemsize < 4:  # a short poison might be a real result
        return None
    sort = Mismatch if is_unwritten else NeverWritten
    return sort(name, Elements.flagged(elements.got, rest, elements.expectation), fault.basis)


def is_another_result(was: Fault, now: Fault | None) -> bool:
    """Whether a run that failed has passed the next time, or failed with values that no rounding could account for."""
    if not (now and now.elements and was.elements) or now.tensor != was.tensor:
        return now is None
    before, after, expectation = was.elements.got, now.elements.got, was.elements.expectation
    is_number = np.isfinite(before)
    if expectation:
        first = replace(expectation, wanted=before, allowed=2 * expectation.leeway, ties=None, span=None)
        has_moved = compare(after, first).wrong
    else:
        has_moved = np.isnan(after)
    return bool(((has_moved & is_number) | (np.isfinite(after) & ~is_number)).any())


def has_written_past_end(run: Run, buffers: Buffers) -> bool:
    return any(_past_the_ends(run, buffers))


def _past_the_ends(run: Run, after: Buffers) -> Iterator[Fault]:
    """Writes to the run's guard zones."""
    for name, window in run.detached.items():
        if name in after and not np.array_equal(after[name][window.size :], run.contents[name][window.size :]):
            yield StrayWrite(window.buffer, None, past="window", first=window.offset)
    arrangement = run.trial.arrangement
    for name in (name for name in arrangement.sizes if name in after and name in run.contents):
        size = arrangement.sizes[name]
        if len(changed := np.flatnonzero(after[name][size:] != run.contents[name][size:])):
            tensor = next(tensor for tensor in reversed(arrangement.tensors) if tensor.buffer == name)
            elements = np.unique(changed // tensor.itemsize)
            first, offset = int(elements[0]) + 1, size + int(changed[0])
            yield StrayWrite(name, None, past="end", first=first, count=len(elements), offset=offset)


def _forbidden_changes(arrangement: Arrangement, before: Buffers, after: Buffers) -> Iterator[Fault | None]:
    for name, tensor in arrangement.inputs.items():
        if tensor.buffer in after and name not in arrangement.overwritable:
            yield _changed(name, tensor.read(before[tensor.buffer]), tensor.read(after[tensor.buffer]))
    for name, packed in arrangement.params.items():
        if name in after and name not in arrangement.sizes:
            yield _changed(name, packed.view(np.uint32), after[name].view(np.uint32))
    for tensor in (arrangement.inputs | arrangement.outputs).values():
        if tensor.buffer in after:
            yield _gap_written(tensor, before[tensor.buffer], after[tensor.buffer])


def _changed(name: str, before: Array, after: Array) -> Fault | None:
    changed = np.asarray(bits_of(before) != bits_of(after))
    if not changed.any():
        return None
    error, none = np.abs(np.subtract(after, before, dtype=np.float64)), np.zeros(before.shape)
    comparison = Comparison(changed, error, np.where(changed, np.inf, 0))
    return InputChanged(name, Elements(after, comparison, Expectation(widened(before), none, none)))


def _gap_written(tensor: Tensor, before: Array, after: Array) -> Fault | None:
    if tensor.gaps is None:
        return None
    changed = np.flatnonzero((bits_of(tensor.flat(before)) != bits_of(tensor.flat(after))) & tensor.gaps)
    if not len(changed):
        return None
    offset = int(((before != after) & ~tensor.bytes_of(np.array(True), len(before))).argmax())
    return StrayWrite(tensor.name, None, past="view", first=int(changed[0]), count=len(changed), offset=offset)
