"""All the words of faults in host code."""

import numpy as np

from gpureport.places import DISPATCH_ROLE, HOST_ROLE, READBACK_ROLE, STALE_ROLE, WRITER_ROLE, Place
from gpureport.recording.kernels import entry_of
from gpureport.recording.reading import Recording
from gpureport.recording.requests import Told
from gpureport.recording.steps import Setup
from gpureport.replay.host import evidence
from gpureport.replay.messages import call_places
from gpureport.results.cases import Finding
from gpureport.results.kinds import Kind

_AT_ONCE = "An upload takes effect before all that is submitted later, whenever that was encoded."
_NEW, _STALE = "What nothing has written is zero.", "A buffer is zero only when it is new."


def told(fault: evidence.Fault, recording: Recording) -> Told:
    assert fault.step
    setup = fault.step.setup
    message, why, fix = _words(fault, _name(setup))
    kind, first = _kind(fault)
    places = [first] if first else [*_calls(recording, fault.site, HOST_ROLE)]
    others = [*_calls(recording, fault.step.record.site, DISPATCH_ROLE)]
    if isinstance(fault, evidence.Uninitialised):
        others += _calls(recording, fault.writer.record.site, WRITER_ROLE)[:1]
    if isinstance(fault, evidence.Unwritten | evidence.Uninitialised | evidence.Reused) and fault.stale:
        others += _calls(recording, fault.stale.site, STALE_ROLE)[:1]
    for place in (*others, *_calls(recording, fault.read_at, READBACK_ROLE)[:1]):
        if (place.file, place.line) not in [(each.file, each.line) for each in places]:
            places.append(place)
    if isinstance(fault, evidence.Uninitialised) and not first:
        places.append(fault.load.with_role("read here"))
    for stray in fault.strays[:1]:
        message += f", and so the shader {'writes' if stray.is_write else 'reads'} out of range"
        places.append(stray.place.with_role("out of range here"))
    variable = fault.variable.partition(".")[0]  # without its field
    finding = Finding(kind=kind, message=message, why=why, fix=fix, places=tuple(places), variable=variable)
    lines = frozenset(each.place.line for each in fault.strays)
    setup = (fault.strays_in or fault.step).setup
    return Told(finding, evidence.is_harmful(fault), setup.code or "", entry_of(setup.code, setup.entry), lines)


def _kind(fault: evidence.Fault) -> tuple[Kind, Place | None]:
    """With the shader's guilty line, where the program's calls are right."""
    match fault:
        case evidence.Unwritten():
            return "unwritten", fault.store.with_role("the store")
        case evidence.Uninitialised(is_of_calls=False):
            return "uninitialised", fault.load.with_role("read here")
        case evidence.Reused(is_added_to=True):
            return "uninitialised", fault.place.with_role("added to here")
        case evidence.Reused():
            return "unwritten", fault.place.with_role("the store")
    return "host", None


def _calls(recording: Recording, site: evidence.Site, role: str) -> tuple[Place, ...]:
    """A library's line is of no use to whoever has to mend the call."""
    calls = recording.calls(site)
    return call_places(tuple(each for each in calls if each.is_own) or calls, role)


def _name(setup: Setup) -> str:
    return next(filter(None, (*setup.labels, entry_of(setup.code, setup.entry))), "a kernel")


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
                _AT_ONCE,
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
        case evidence.EarlyReset():
            return (
                f"this resets {name} between two encoded dispatches, but before either is submitted:"
                f" '{kernel}' starts from the first one's result, which changes its own",
                _AT_ONCE,
                "Encode a clear or a copy between the two, or submit before the upload.",
            )
        case evidence.LateUpload():
            return (
                f"this is the first upload to {name}, and '{kernel}' has by then run for the last time, on zeros",
                "An upload takes effect only for what is submitted after it.",
                "Upload before the submit.",
            )
        case evidence.OneSlot():
            return (
                f"the buffer of {name} has {fault.slots:,} slots with different bytes, and only the first is bound",
                "A binding starts at its offset plus its dynamic offset.",
                "Give each dispatch the offset of its own slot.",
            )
        case evidence.Unsubmitted():
            return (
                f"this reads back bytes that nothing has written, while a dispatch of '{kernel}' has been encoded and"
                " not submitted, and no result of that kernel is ever read",
                "Commands do nothing until they are submitted.",
                "Submit before mapping.",
            )
        case evidence.OneBehind():
            return (
                f"this reads back the input of the last step of '{kernel}', and nothing reads what that left in {name}",
                "Which buffer of a pair has the result depends on whether the steps are even or odd in number.",
                "Read the buffer that the last step wrote.",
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
        case evidence.ShortCopy():
            return (
                f"this reads back {fault.size:,} bytes, and of what '{kernel}' left in {name} only as many bytes were"
                " copied there as it has elements",
                "A copy takes its size in bytes.",
                "Give the copy's size in bytes.",
            )
        case evidence.TooEarly():
            return (
                f"'{kernel}' reads {name} before a later pass writes it as '{fault.unread}', and nothing reads it then",
                "Passes run in the order of their submits, and a new buffer holds zeros.",
                "Encode and submit the pass that writes it first.",
            )
        case evidence.InPadding():
            value = fault.bits if fault.bits < 1 << 24 else _float(fault.bits)
            layout = f"packs {fault.type} in {fault.packed} bytes, and WGSL in {fault.size}"
            layout = layout if fault.packed else f"pads a vec3 in {fault.type} that WGSL follows with a scalar"
            sign = f"{value} lies at byte {fault.offset:,} of {name}, where '{kernel}' has no field"
            sign = f"it ends before the last field of {name} in '{kernel}'" if fault.is_cut_short else sign
            return (
                f"this upload {layout}: {sign}",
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
            cause = f"made for larger workgroups than these of {fault.size}" if fault.is_miscounted else "too small"
            cause = "rounded down" if fault.is_rounded_down else cause
            return (
                f"this dispatches {fault.given:,} of the {fault.needed:,} workgroups along {'xyz'[fault.axis]} that"
                f" '{kernel}' needs to reach the end of {name}: the count looks {cause}",
                "One more workgroup would work on elements in range, which no other dispatch does.",
                f"Dispatch (n + {fault.size - 1}) / {fault.size} workgroups for n invocations.",
            )
        case evidence.NoSwap():
            return (
                f"'{kernel}' runs {fault.times:,} times from the same {name} to '{fault.output}',"
                " and no result ever becomes its input",
                "Each step starts again from the first state.",
                "Swap the two buffers after each step.",
            )
        case evidence.NoClear(is_in_part=True):
            return (
                f"this clears as many bytes of {name} as it has elements,"
                f" and '{kernel}' adds to the old sums in the rest",
                "A clear takes its size in bytes.",
                "Leave out the size, or give it in bytes.",
            )
        case evidence.NoClear():
            return (
                f"'{kernel}' adds to {name} again after its result was used, and nothing has cleared that",
                _STALE,
                "Clear it before each dispatch.",
            )
        case evidence.LostResult(is_by_pass=True):
            return (
                f"this pass takes the input of '{kernel}' again and overwrites what that left in {name},"
                " and no result of that kernel is ever read",
                "A pass sees only the buffers that it is bound to.",
                "Swap the buffers between the two passes.",
            )
        case evidence.LostResult():
            return (
                f"this overwrites what '{kernel}' left in {name}, and no result of that kernel is ever read",
                "Uploads take effect at once, and commands in the order of their submits.",
                "Clear or upload before the dispatch, or read the result first.",
            )
        case evidence.Unwritten():
            return (
                f"'{kernel}' leaves {_elements(fault)} of the {fault.length:,} in {name} unwritten, and"
                f" {'what an earlier use left there' if fault.stale else 'the zeros of the new buffer'}"
                f" {'reaches' if fault.stale else 'reach'} a result",
                _STALE if fault.stale else _NEW,
                "Check the test at the edge and the stride, or clear the buffer if zeros are meant.",
            )
        case evidence.Reused():
            does = f"adds to {name}" if fault.is_added_to else f"stores to {name} only where its data says so"
            return (
                f"'{kernel}' {does}, and what an earlier use left in that buffer reaches a result",
                _STALE,
                "Clear the buffer before this dispatch, or have the kernel store every element.",
            )
    assert isinstance(fault, evidence.Uninitialised)
    rest = "what an earlier use left in the rest" if fault.stale else "the unwritten rest"
    return (
        f"'{_name(fault.writer.setup)}' writes {fault.written:,} of {fault.length:,} elements, and '{kernel}' then"
        f" reads {rest} as {name}, which changes a result",
        _STALE if fault.stale else _NEW,
        "Give both passes the same count, or clear the buffer if zeros are meant.",
    )


def _elements(fault: evidence.Unwritten) -> str:
    first = fault.firsts[0]
    if fault.count == 1:
        return f"element {first:,}"
    if fault.count == fault.last + 1 - first:
        return f"elements {first:,} to {fault.last:,}"
    return f"elements {', '.join(f'{each:,}' for each in fault.firsts)} and so on, which are {fault.count:,}"
