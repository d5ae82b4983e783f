"""All the words of faults in host code."""

import numpy as np

from gpureport.places import HOST_ROLE
from gpureport.recording.kernels import entry_of
from gpureport.recording.reading import Recording
from gpureport.recording.requests import Told
from gpureport.records import replace
from gpureport.replay.host import evidence
from gpureport.replay.messages import call_places
from gpureport.results.cases import Finding
from gpureport.runner.places import CALL_ROLES


def told(fault: evidence.Fault, recording: Recording) -> Told:
    assert fault.step
    setup, calls = fault.step.setup, recording.calls(fault.site)
    entry = entry_of(setup.code, setup.entry)
    message, why, fix = _words(fault, next(filter(None, (*setup.labels, entry)), "a kernel"))
    # A library's line is of no use to whoever has to mend the call.
    own = call_places(tuple(each for each in calls if each.is_own) or calls, HOST_ROLE)
    dispatch = recording.calls(fault.step.record.site)
    others = call_places(tuple(each for each in dispatch if each.is_own) or dispatch, CALL_ROLES[0])
    places = [
        *own,
        *(each for each in others if (each.file, each.line) not in [(place.file, place.line) for place in own]),
    ]
    for stray in fault.strays[:1]:
        message += f", and so the shader {'writes' if stray.is_write else 'reads'} out of range"
        places.append(stray.place.with_role("out of range here"))
    finding = Finding(kind="host", message=message, why=why, fix=fix, places=tuple(places))
    if isinstance(fault, evidence.Unwritten):  # the calls are right, and the shader is not
        finding = replace(finding, kind="unwritten", places=(fault.store.with_role("the store"), *others))
    lines = frozenset(each.place.line for each in fault.strays)
    return Told(finding, evidence.is_harmful(fault), setup.code or "", entry, lines)


def _float(bits: int) -> str:
    return str(np.uint32(bits).view(np.float32))


def _buffer(label: str, otherwise: str) -> str:
    return f"'{label}'" if label else otherwise


def _words(fault: evidence.Fault, kernel: str) -> tuple[str, str, str]:
    """The message, the reason and the fix."""
    name = f"'{fault.variable}'"
    match fault:
        case evidence.Rewritten():
            harm = "and no replay could try what that changes"
            harm = f"which changes {fault.changed:,} of the words that it writes" if fault.changed else harm
            return (
                f"this rewrites {name} before an encoded dispatch of '{kernel}' is submitted, {harm}",
                "An upload takes effect before all that is submitted later, whenever that was encoded.",
                "Give each dispatch a buffer or an offset of its own, or submit before the next upload.",
            )
        case evidence.NeverBound():
            other = "one that nothing writes" if fault.is_other_blank else "another of its size"
            return (
                f"this writes {_buffer(fault.label, 'a uniform buffer')}, which nothing ever binds:"
                f" for {name}, '{kernel}' gets {other}",
                "A bind group keeps the buffers that it was made with.",
                "Write to the buffer that is bound, or make the bind group again.",
            )
        case evidence.BlankRead():
            return (
                f"this reads back {fault.size:,} bytes of {_buffer(fault.label, 'a buffer')} that nothing ever writes,"
                f" and nothing reads what '{kernel}' left in {name}",
                "A new buffer holds zeros.",
                "Read the buffer that the last pass wrote, and submit the copy before mapping.",
            )
        case evidence.BlankInput():
            return (
                f"'{kernel}' reads {name} from a buffer that nothing ever writes,"
                f" and nothing reads what an earlier pass left in '{fault.unread}'",
                "A new buffer holds zeros.",
                "Bind the buffer that the earlier pass wrote.",
            )
        case evidence.InPadding():
            value = fault.bits if fault.bits < 1 << 24 else _float(fault.bits)
            layout = f"packs {fault.type} in {fault.packed} bytes, and WGSL in {fault.size}"
            layout = layout if fault.packed else f"pads a vec3 in {fault.type} that WGSL follows with a scalar"
            return (
                f"this upload {layout}: {value} lies at byte {fault.offset:,} of {name}, where '{kernel}' has no field",
                "A vec3 takes 12 bytes and starts at a multiple of 16, and a struct is aligned as its widest member.",
                "Put each field at the offset that WGSL gives it.",
            )
        case evidence.WrongBits():
            holds = {
                "float": f"{fault.bits}, the bits of the float {_float(fault.bits)}",
                "integer": f"{_float(fault.bits)}, the bits of the integer {np.uint32(fault.bits).view(np.int32)}",
                "nan": "a NaN",
            }
            is_nan = fault.holds == "nan"
            return (
                f"{name} holds {holds[fault.holds]}, and '{kernel}' uses it as a number",
                "WGSL lets a GPU give any value for a NaN."
                if is_nan
                else "An upload copies bits, and converts nothing.",
                "Look for an undefined value or 0 / 0."
                if is_nan
                else "Write each field with the type that it has in WGSL.",
            )
        case evidence.TooFewGroups():
            cause = (
                "rounded down" if fault.is_rounded_down else f"made for larger workgroups than these of {fault.size}"
            )
            return (
                f"this dispatches {fault.given:,} of the {fault.needed:,} workgroups along {'xyz'[fault.axis]} that"
                f" '{kernel}' needs to reach the end of {name}: the count looks {cause}",
                "One more workgroup would write in range, where no other dispatch does.",
                f"Dispatch (n + {fault.size - 1}) / {fault.size} workgroups for n invocations.",
            )
        case evidence.NoSwap():
            return (
                f"'{kernel}' runs {fault.times:,} times from the same {name} to '{fault.output}',"
                " and no result ever becomes its input",
                "Each step starts again from the first state.",
                "Swap the two buffers after each step.",
            )
        case evidence.NoClear():
            return (
                f"'{kernel}' adds to {name} again after its result was used, and nothing has cleared that",
                "A buffer is zero only when it is new.",
                "Clear it before each dispatch.",
            )
        case evidence.LostResult():
            return (
                f"this overwrites what '{kernel}' left in {name}, and no result of that kernel is ever read",
                "Uploads take effect at once, and commands in the order of their submits.",
                "Clear or upload before the dispatch, or read the result first.",
            )
        case evidence.Unwritten():
            first, last = fault.elements[0], fault.elements[-1]
            which = f"element {first:,}" if first == last else f"elements {first:,} to {last:,}"
            return (
                f"'{kernel}' leaves {which} of the {fault.length:,} in {name} unwritten and ignores their input,"
                " and the program reads them back",
                "What nothing has written is zero.",
                "Check the test at the edge, or clear the buffer if its zeros are meant.",
            )
    assert isinstance(fault, evidence.LeftUnwritten)
    return (
        f"this dispatch writes {fault.written:,} of {fault.length:,} elements, and '{kernel}' then reads the"
        f" unwritten rest as {name}, which changes its result",
        "What nothing has written is zero.",
        "Give both passes the same count, or clear the buffer if its zeros are meant.",
    )
