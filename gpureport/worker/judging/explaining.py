"""Turns a fault into a finding: what is wrong, what exposed it, where to look and what usually mends it."""

import math

import numpy as np

from gpureport.config.model import buffer_of
from gpureport.numerics.dtypes import Array
from gpureport.numerics.patterns import describe_pattern, describe_position, error_map
from gpureport.numerics.textures.images import pictures_of
from gpureport.numerics.values import EVERYDAY, TO_ENDS_OF_RANGE, Values
from gpureport.places import Place
from gpureport.records import replace
from gpureport.report.text import number
from gpureport.results.cases import Element, Finding, Pictures
from gpureport.results.kinds import Kind
from gpureport.worker.judging.faults import Fault
from gpureport.worker.judging.user_errors import quoted
from gpureport.worker.probing import Run

_FIX_BY_KIND = {
    "unwritten": "Write every element, zeros too, and check that the dispatch covers the whole output.",
    "input-changed": "Leave inputs as they are, or name this one under `scratch` too, or under `expect`.",
    "out-of-bounds": "Index with the view's own strides and offset, and write only its elements.",
}
_FIX_BY_FAMILY = {
    "masked": "Start a maximum at -3.4e38 and a minimum at 3.4e38, or at 65,504 in f16. Pad a sort with the same.",
    "nonfinite": "Test for NaN by its bits, and start a running maximum at a finite number, since inf - inf is NaN.",
}
_FIX_FOR_MASKS = "Where `expect` is infinite, write a number of that sign and a magnitude of at least {:,.0f}."
_WHY_VALUES = "Nothing in the config keeps the inputs from these values. If the kernel's contract does, set `range`."


def explain(run: Run, fault: Fault) -> Finding:
    probe, family = run.probe, run.trial.values.family
    finding = Finding(
        kind=probe.kind if probe else fault.kind,
        message=fault.what,
        detail=fault.detail,
        values=family,
        probe=probe.name if probe else None,
        exposed_by=run.description,
        why=run.why or _why_these(run.trial.values),
        fix=probe.fix if probe else fault.fix or _FIX_BY_KIND.get(fault.kind) or _FIX_BY_FAMILY.get(family, ""),
        places=_places(run, fault),
        buffer=fault.tensor,
    )
    if fault.comparison and fault.expectation and fault.got is not None:
        wrong, wanted = fault.comparison.wrong, fault.expectation.wanted
        worst = tuple(_element(fault.got, wanted, fault.expectation.allowed, index) for index in _worst(fault))
        count = int(np.count_nonzero(wrong))
        pattern = describe_position(wrong) if fault.kind == "unwritten" else describe_pattern(wrong, fault.got, wanted)
        if not fault.has_wanted_values:
            worst, pattern = tuple(replace(each, wanted="", allowed="") for each in worst), describe_position(wrong)
        first = worst[0]
        if fault.kind == "mismatch" and not probe and (wrong & fault.expectation.masked).any():
            finding = replace(finding, fix=_FIX_FOR_MASKS.format(fault.expectation.stand_in))
        where = (
            f"worst at {list(first.index)}: got {number(first.got)}, wanted {number(first.wanted)},"
            f" allowed {number(first.allowed, 3)}"
            if fault.has_wanted_values
            else f"at {', '.join(str(list(each.index)) for each in worst)}{', ...' * (count > len(worst))}"
        )
        message = (
            f"{count:,} of {wrong.size:,} elements of '{fault.tensor}' {fault.what}{f' ({pattern})' * bool(pattern)}"
        )
        message = f"{message}; {where}"
        finding = replace(
            finding,
            message=message,
            wrong=count,
            total=wrong.size,
            pattern=pattern,
            worst=worst,
            error_map=error_map(wrong),
            pictures=_pictures(run, fault),
        )
    return replace(finding, message=f"{finding.message}; with {run.description}")


def _pictures(run: Run, fault: Fault) -> Pictures | None:
    texture = run.trial.arrangement.textures.get(buffer_of(name := fault.tensor or ""))
    if not (texture and fault.has_wanted_values and fault.comparison and fault.expectation) or fault.got is None:
        return None
    shape = *texture.extent(int(name.partition(".mip")[2] or 0))[::-1], texture.format.channels
    return pictures_of(*(each.reshape(shape) for each in (fault.got, fault.expectation.wanted, fault.comparison.wrong)))


def _why_these(values: Values) -> str:
    if values.family == "nonfinite":
        return "`values` lists nonfinite, or `expect` tests for such values. A finite `range` keeps them out."
    if values == TO_ENDS_OF_RANGE:
        return "The input's `range` allows these integers."
    return "" if values.family in EVERYDAY else _WHY_VALUES


def _places(run: Run, fault: Fault) -> tuple[Place, ...]:
    """Only what the text alone proves: the calls that a probe changed, or a buffer's one and only store."""
    stores: dict[Place, None] = {}
    changed: list[Place] = []
    for dispatch in run.trial.arrangement.dispatches:
        kernel = dispatch.kernel
        variables = [each for each in kernel.resources if dispatch.buffers[each.name] == buffer_of(fault.tensor or "")]
        stores |= dict.fromkeys(kernel.places(each.reference for each in kernel.accesses(*variables) if each.writes))
        changed += kernel.places(run.probe.suspects(kernel)) if run.probe else ()
    places = [place.with_role("called here") for place in changed]
    places = places or [place.with_role(store_role(fault.kind)) for place in stores if len(stores) == 1]
    return tuple(dict.fromkeys([*places, *([quoted(fault.location)] if fault.location else [])]))


def store_role(kind: Kind) -> str:
    return "stored here" if kind in ("input-changed", "out-of-bounds") else "output stored here"


def _worst(fault: Fault) -> list[tuple[int, ...]]:
    assert fault.comparison
    shape = fault.comparison.wrong.shape
    return [tuple(map(int, np.unravel_index(index, shape))) for index in fault.comparison.worst()]


def _element(got: Array, wanted: Array, allowed: Array, index: tuple[int, ...]) -> Element:
    numbers = (array[index].item() for array in (got, wanted, allowed))
    return Element(index, *(number if math.isfinite(number) else str(number) for number in numbers))
