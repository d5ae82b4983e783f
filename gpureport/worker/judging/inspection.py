"""Looks at the buffers that a run left, for the first thing that is wrong in each."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct, field

from gpureport.config.model import buffer_of
from gpureport.engines.interface import Buffers
from gpureport.numerics.dtypes import Array, widened
from gpureport.numerics.judge import Comparison, compare
from gpureport.numerics.tolerance import Expectation
from gpureport.plan.buffers import Tensor
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.report.text import counted
from gpureport.results.kinds import Kind
from gpureport.wgsl.values import bits_of
from gpureport.worker.hooks.calling import accepts
from gpureport.worker.judging.faults import Fault, all_wrong
from gpureport.worker.judging.unreferenced import with_no_reference
from gpureport.worker.judging.unwritten_texels import surely_unwritten
from gpureport.worker.judging.verifying import verified
from gpureport.worker.likeness.standard import Held, Standard, not_held
from gpureport.worker.probing import Run
from gpureport.worker.trial.model import Trial


class Inspection(Struct):
    faults: list[Fault] = field(default_factory=list)  # the first in each buffer
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    expectations: dict[str, Expectation] = field(default_factory=dict)

    @property
    def fault(self) -> Fault | None:
        return self.faults[0] if self.faults else None


def inspect(scope: Scope, run: Run, buffers: Buffers) -> Inspection:
    trial, before = run.trial, run.starting_contents
    after, inspection, spoiled = before | buffers, Inspection(), set(run.spoiled)

    def note(fault: Fault | None) -> None:
        if fault and spoiled.isdisjoint(fault.buffers):
            inspection.faults.append(fault)
            spoiled.update(fault.buffers)

    inspection.faults += _past_the_ends(run, before, buffers)  # wrong values do not account for these
    spoiled.update(*(fault.buffers for fault in inspection.faults))
    for fault in _stray_writes(run, before, buffers):
        note(fault)
    for name, expectation in trial.expectations.items():
        tensor = trial.arrangement.outputs[name]
        expectation = expectation.widened() if run.is_less_accurate else expectation
        got = tensor.read(after[tensor.buffer])
        comparison = inspection.comparisons[name] = compare(got, expectation)
        inspection.expectations[name] = trial.expectations[name]
        if tensor.buffer not in spoiled:
            note(_against_reference(trial, name, got, expectation, comparison))
    for standard in run.standards:
        for name in (name for name in standard.wanted if buffer_of(name) not in run.spoiled):
            if held := standard.hold(name, trial.read(name, after), trial, run.leeway):
                note(_against_standard(trial, name, standard, held))
            if standard.is_reference and name not in inspection.comparisons:
                held = held or not_held(standard.wanted[name])
                inspection.comparisons[name], inspection.expectations[name] = held.comparison, held.expectation
    if hook := scope.check.verify:
        given = (
            frozenset(each for each in trial.arrangement.results if accepts(hook, each)) or trial.arrangement.results
        )
        if spoiled.isdisjoint(given) and (rejected := verified(scope, hook, run, after)):
            note(replace(rejected, among=given))
    for name in trial.arrangement.unchecked:
        if buffer_of(name) not in spoiled:
            note(with_no_reference(scope, run, name, after))
    return inspection


def _against_reference(
    trial: Trial, name: str, got: Array, expectation: Expectation, comparison: Comparison
) -> Fault | None:
    if not comparison.passed:
        is_unwritten = name not in trial.inputs and trial.untouched(name, got)[comparison.wrong].mean() > 0.5
        kind: Kind = "unwritten" if is_unwritten else "mismatch"
        return Fault(kind, "never written" if is_unwritten else "wrong", name, got, expectation, comparison)
    if name in trial.inputs or expectation.is_all_ordinary or name in trial.arrangement.unchecked:
        return None
    return _unwritten_where_undefined(trial, name, got, expectation)


def _against_standard(trial: Trial, name: str, standard: Standard, held: Held) -> Fault | None:
    if held.comparison.passed:
        return None
    is_relative = not standard.is_reference
    if held.is_sorted:
        what = f"'{name}' holds other values than {standard.what} gives it, in whatever order"
        return Fault("mismatch", what, name, is_relative=is_relative)
    fault = _against_reference(trial, name, held.got, held.expectation, held.comparison)
    assert fault
    what = f"unlike those of {standard.what}" if fault.kind == "mismatch" else fault.what
    return replace(fault, what=what, is_relative=is_relative)


def is_another_result(was: Fault, now: Fault | None) -> bool:
    """Whether a run that failed has passed the next time, or failed with values that no rounding could account for."""
    if now is None or now.got is None or was.got is None or now.tensor != was.tensor or not was.expectation:
        return now is None
    first = replace(was.expectation, wanted=was.got, allowed=2 * was.expectation.leeway, ties=None, span=None)
    is_number = np.isfinite(was.got)
    return bool(((compare(now.got, first).wrong & is_number) | (np.isfinite(now.got) & ~is_number)).any())


def _unwritten_where_undefined(trial: Trial, name: str, got: Array, expectation: Expectation) -> Fault | None:
    """Any value will do there, but there has to be one. A short poison that is a number might be a real result."""
    untouched = trial.untouched(name, got)
    if (format_ := trial.arrangement.narrow_format(name)) and (untouched & ~expectation.ordinary).any():
        untouched = surely_unwritten(trial, name, format_, untouched)
    untouched = np.asarray(untouched & ~expectation.ordinary)
    if not untouched.any() or (got.itemsize < 4 and not np.isnan(got[untouched][0])):
        return None
    return Fault("unwritten", "never written", name, got, expectation, all_wrong(untouched))


def has_stray_write(run: Run, buffers: Buffers) -> bool:
    return any(_past_the_ends(run, run.contents, buffers))


def _past_the_ends(run: Run, before: Mapping[str, Array], after: Buffers) -> Iterator[Fault]:
    """Writes to the run's guard zones."""
    for name, window in run.detached.items():
        if name in after and not np.array_equal(after[name][window.size :], before[name][window.size :]):
            what = f"bytes written past the end of the window at byte {window.offset:,} of '{window.buffer}'"
            yield Fault("out-of-bounds", what, window.buffer)
    for name, size in run.trial.arrangement.sizes.items():
        if (
            name in after
            and name in run.contents
            and len(changed := np.flatnonzero(after[name][size:] != before[name][size:]))
        ):
            tensor = next(tensor for tensor in reversed(run.trial.arrangement.tensors) if tensor.buffer == name)
            elements = np.unique(changed // tensor.itemsize)
            count = counted(len(elements), "element")
            yield Fault(
                "out-of-bounds",
                f"{count} written past the end of '{name}', the first {elements[0] + 1:,} after its last",
                name,
                stray_offset=size + int(changed[0]),
            )


def _stray_writes(run: Run, before: Buffers, after: Buffers) -> Iterator[Fault | None]:
    arrangement = run.trial.arrangement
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
    none = np.zeros(before.shape)
    with np.errstate(all="ignore"):
        comparison = Comparison(
            changed, np.abs(np.subtract(after, before, dtype=np.float64)), np.where(changed, np.inf, 0)
        )
    return Fault(
        "input-changed",
        "changed, although it is only an input",
        name,
        after,
        Expectation(widened(before), none, none),
        comparison,
    )


def _gap_written(tensor: Tensor, before: Array, after: Array) -> Fault | None:
    if tensor.gaps is None:
        return None
    changed = np.flatnonzero((bits_of(tensor.flat(before)) != bits_of(tensor.flat(after))) & tensor.gaps)
    if not len(changed):
        return None
    count = counted(len(changed), "element")
    what = f"{count} written outside the view of '{tensor.name}', the first at offset {changed[0]} of its buffer"
    is_stray = (before != after) & ~tensor.bytes_of(np.array(True), len(before))
    return Fault("out-of-bounds", what, tensor.name, stray_offset=int(is_stray.argmax()))
