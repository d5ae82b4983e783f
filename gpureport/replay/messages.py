"""All the words of a program's findings and warnings."""

from pathlib import Path

from gpureport.errors import display_path
from gpureport.places import CALLER_ROLE, DISPATCH_ROLE, READBACK_ROLE, Place
from gpureport.recording.dispatches import Call, telling_calls
from gpureport.recording.kernels import entry_of
from gpureport.recording.requests import Told, Unwatched
from gpureport.recording.wording import unwatched_words
from gpureport.replay.evidence import Evidence, Incomplete, Nonfinite, StrayWrite
from gpureport.replay.marking import Sort
from gpureport.results.cases import Finding

_UNCHECKED = "A green run would say nothing about this work of the program."


def told(evidence: Evidence) -> Told:
    match evidence:
        case StrayWrite():
            return _stray_write(evidence)
        case Nonfinite():
            return _nonfinite(evidence)
        case Unwatched():
            return _unwatched(evidence)
        case Incomplete():
            return Told(Finding(kind="unchecked", message=f"Left out: {evidence.words}", why=_UNCHECKED), is_red=True)


def call_places(calls: tuple[Call, ...], role: str = DISPATCH_ROLE) -> tuple[Place, ...]:
    """The call in this role, and then the program's own nearest callers."""
    places: list[Place] = []
    for call in telling_calls(calls):
        file = call.located()
        name = display_path(file) if isinstance(file, Path) else file
        places.append(Place(name, call.line, call.column, role=CALLER_ROLE if places else role))
    return tuple(places)


def _stray_write(stray: StrayWrite) -> Told:
    at = stray.at
    finding = Finding(
        kind="out-of-bounds",
        message=f"in frame {at.frame:,}, '{at.entry}' writes '{stray.indexed}' at index {stray.index:,},"
        f" and its length is {stray.length:,}",
        why="A GPU may drop that write, or make it anywhere in the buffer.",
        fix="Test the index before the write, or clamp it.",
        places=(at.place.with_role("written here"), *call_places(at.calls)),
        variable=stray.variable,
    )
    return Told(finding, True, at.code, at.entry, lines=stray.lines)


def _nonfinite(found: Nonfinite) -> Told:
    at, counts = found.origin, (("NaN", "NaNs", found.nans), ("infinity", "infinities", found.infinities))
    left = " and ".join(f"{count:,} {one if count == 1 else many}" for one, many, count in counts if count)
    made = "a NaN" if Sort.NAN in found.sort else "an infinity"
    stored = f"'{at.entry}' stores {made} from finite data" + (f" in '{found.variable}'" if found.variable else "")
    ending = "ends with" if found.read_at is None else "reads back"
    finding = Finding(
        kind="mismatch",
        message=f"in frame {at.frame:,}, {stored}, and the program {ending} {left} in '{found.left_in}'",
        why="WGSL lets a GPU give any value for an overflow or a division by zero, and for all that follows from one.",
        fix="Look for a step that is too large to be stable, or a divisor that reaches zero.",
        places=(
            at.place.with_role("first stored here"),
            *call_places(at.calls),
            *call_places(found.read_at or (), READBACK_ROLE)[:1],
        ),
        variable=found.variable or found.left_in,
    )
    return Told(finding, found.is_harm, at.code, at.entry)


def _unwatched(unwatched: Unwatched) -> Told:
    first = unwatched.first
    entry = entry_of(first.code, first.dispatch.entry)
    name = next(filter(None, (*first.dispatch.labels, entry)), "a kernel")
    message, places = f"of '{name}', {unwatched_words(unwatched)}", call_places(first.dispatch.calls)
    finding = Finding(kind="unchecked", message=message, why=_UNCHECKED, places=places)
    return Told(finding, unwatched.why == "lost" and not first.dispatch.guessed, first.code or "", entry)
