"""Faults in host code, and in what kernels leave to each other, with no words."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, structs

from gpureport.places import Place
from gpureport.recording.steps import Dispatched

Site = int | None  # of a call, in its recording


class Stray(Struct, frozen=True):
    place: Place
    is_write: bool


class Fault(Struct, frozen=True, kw_only=True):
    site: Site  # the call to mend
    step: Dispatched | None = None  # that shows it
    variable: str = ""
    strays: tuple[Stray, ...] = ()  # indexes that are in range once the fault is mended
    strays_in: Dispatched | None = None  # where that is a later dispatch
    is_harm: bool = False  # a replay shows that it changes a result
    read_at: Site = None  # where the program gets that result


class Rewritten(Fault, frozen=True, kw_only=True):
    changed: int | None  # words of the result, if that could be tried


class NeverBound(Fault, frozen=True, kw_only=True):
    """`variable` gets another buffer of its size."""

    label: str
    is_other_blank: bool


class LateUpload(Fault, frozen=True, kw_only=True):
    """The first to a uniform, after the last dispatch that binds it."""


class OneSlot(Fault, frozen=True, kw_only=True):
    slots: int


class Unsubmitted(Fault, frozen=True, kw_only=True):
    """`site` reads back zeros, while `step` has only been encoded."""


class OneBehind(Fault, frozen=True, kw_only=True):
    """`site` reads back the input of the last step, and not its result."""


class EarlyReset(Fault, frozen=True, kw_only=True):
    """An upload that was made between the encoding of two dispatches, and that takes effect before both."""


class BlankRead(Fault, frozen=True, kw_only=True):
    """`variable` is a result that nothing reads."""

    label: str
    size: int


class BlankInput(Fault, frozen=True, kw_only=True):
    """`variable` is bound to bytes that nothing writes, while `unread` is an earlier result of their size."""

    unread: str


class ShortCopy(Fault, frozen=True, kw_only=True):
    """Of `variable`, before it is read back: as many bytes as it has elements."""

    size: int


class TooEarly(Fault, frozen=True, kw_only=True):
    """`variable` is still new, and a later pass leaves `unread` there."""

    unread: str


class InPadding(Fault, frozen=True, kw_only=True):
    type: str
    offset: int
    bits: int
    size: int  # of the type, or of an array's element
    packed: int | None  # the host's, if it left out the padding
    is_cut_short: bool  # no data lies in padding, but the word at `offset` is the upload's last


class WrongBits(Fault, frozen=True, kw_only=True):
    holds: Literal["float", "integer", "nan"]
    bits: int


class TooFewGroups(Fault, frozen=True, kw_only=True):
    axis: int
    given: int
    needed: int
    size: int  # of a workgroup, on that axis
    is_rounded_down: bool
    is_miscounted: bool = True  # otherwise nothing shows how the count came about


class NoSwap(Fault, frozen=True, kw_only=True):
    output: str
    times: int


class NoClear(Fault, frozen=True, kw_only=True):
    is_in_part: bool = False  # `site` is a clear whose size was counted in elements


class LostResult(Fault, frozen=True, kw_only=True):
    is_by_pass: bool = False


class Stale(Struct, frozen=True):
    """What an earlier use left in a buffer."""

    site: Site


class Unwritten(Fault, frozen=True, kw_only=True):
    """Elements of `variable` that the kernel is asked for and passes over, and that reach a result."""

    firsts: tuple[int, ...]
    last: int
    count: int
    length: int
    store: Place
    stale: Stale | None  # otherwise they are new


class Uninitialised(Fault, frozen=True, kw_only=True):
    """`step` reads elements that `writer` left, and they change a result."""

    writer: Dispatched
    written: int  # elements
    length: int
    load: Place
    stale: Stale | None
    is_of_calls: bool  # the counts that the program gave the two passes differ


class Reused(Fault, frozen=True, kw_only=True):
    """The kernel counts on zeros in `variable`, which holds another tensor."""

    is_added_to: bool  # otherwise it stores only where its data says so
    place: Place
    stale: Stale


def is_harmful(fault: Fault) -> bool:
    return fault.is_harm or any(each.is_write for each in fault.strays)


def without_symptoms(faults: list[Fault]) -> list[Fault]:
    """Fields that are out of place hold odd values too, and a dispatch on wrong data shows more that is wrong."""
    shifted = {each.site for each in faults if isinstance(each, InPadding)}
    faults = [each for each in faults if not (isinstance(each, WrongBits) and each.site in shifted)]
    causes = [each for each in faults if isinstance(each, Rewritten | EarlyReset | InPadding | WrongBits)]
    misled = {each.step.setup.identity for each in causes if each.step}
    short: dict[Site, Fault] = {each.site: each for each in reversed(faults) if isinstance(each, TooFewGroups)}
    kept: list[Fault] = [*causes]
    for each in (each for each in faults if each not in causes):
        steps = [step for step in (each.step, each.writer if isinstance(each, Uninitialised) else None) if step]
        is_of_holes = isinstance(each, Uninitialised | Unwritten) and steps[-1].record.site in short
        is_again = (
            isinstance(each, TooFewGroups) and short[each.site] is not each and _is_same_kernel(short[each.site], each)
        )
        if not (is_of_holes or is_again or any(step.setup.identity in misled for step in steps)):
            kept.append(each)
    return kept


def as_inferred(faults: list[Fault], takes_uploads: Callable[[Fault], bool]) -> list[Fault]:
    """Where reads are guesses and uploads may be missing, not all harm is sure. And each frame has sites of its own."""
    kept: dict[object, Fault] = {}
    for each in faults:
        if any(step.guessed for step in (each.step, each.strays_in) if step):
            each = structs.replace(each, is_harm=False, strays=(), strays_in=None)
        elif isinstance(each, Unwritten) or (isinstance(each, Uninitialised | Reused) and takes_uploads(each)):
            each = structs.replace(each, is_harm=False)
        key = type(each), each.step and (each.step.setup.identity, each.step.setup.labels), each.variable
        kept[key] = max(kept.get(key, each), each, key=lambda fault: (is_harmful(fault), bool(fault.strays)))
    return list(kept.values())


def _is_same_kernel(one: Fault, other: Fault) -> bool:
    return bool(one.step and other.step and one.step.setup.identity == other.step.setup.identity)
