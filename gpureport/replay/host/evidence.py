"""Faults in host code, with no words."""

from typing import Literal

from msgspec import Struct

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


class Rewritten(Fault, frozen=True, kw_only=True):
    changed: int | None  # words of the result, if that could be tried


class NeverBound(Fault, frozen=True, kw_only=True):
    """`variable` gets another buffer of its size."""

    label: str
    is_other_blank: bool


class BlankRead(Fault, frozen=True, kw_only=True):
    """`variable` is a result that nothing reads."""

    label: str
    size: int


class BlankInput(Fault, frozen=True, kw_only=True):
    """`variable` is bound to bytes that nothing writes, while `unread` is an earlier result of their size."""

    unread: str


class InPadding(Fault, frozen=True, kw_only=True):
    type: str
    offset: int
    bits: int
    size: int  # of the type, or of an array's element
    packed: int | None  # the host's, if it left out the padding


class WrongBits(Fault, frozen=True, kw_only=True):
    holds: Literal["float", "integer", "nan"]
    bits: int


class TooFewGroups(Fault, frozen=True, kw_only=True):
    axis: int
    given: int
    needed: int
    size: int  # of a workgroup, on that axis
    is_rounded_down: bool


class NoSwap(Fault, frozen=True, kw_only=True):
    output: str
    times: int


class NoClear(Fault, frozen=True, kw_only=True):
    pass


class LostResult(Fault, frozen=True, kw_only=True):
    pass


class LeftUnwritten(Fault, frozen=True, kw_only=True):
    """`site` dispatched the pass that wrote too little, and `step` reads the rest."""

    written: int  # elements
    length: int


class Unwritten(Fault, frozen=True, kw_only=True):
    """Elements of `variable` that the program gave data for and reads back, and that the kernel passes over."""

    elements: range
    length: int
    store: Place


def is_harmful(fault: Fault) -> bool:
    return bool(isinstance(fault, Rewritten) and fault.changed) or any(each.is_write for each in fault.strays)
