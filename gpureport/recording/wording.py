"""Why part of a recording is unchecked, in the words that `capture` and the check of a program share."""

from collections.abc import Iterator

from gpureport.recording.reading import Summary
from gpureport.recording.requests import Partly, Unwatched, Why

CUT = "whatever ran after the recording stopped short, as it does on a full disk"
_WHY: dict[Why, str] = {
    "unbindable": "it uses something that a replay cannot make",
    "unreadable": "its shader is not WGSL that gpureport can read",
    "loops": "this driver cuts its loops short, and they are too long to simulate; use the image or Mesa 25",
    "too long": "the adapter cannot run it as the program did, and it is too much to simulate",
    "uninstrumented": "it could not be made to watch itself",
    "doubtful": "it reads what the replay could not make as the program did",
    "lost": "the replay hung or crashed in it",
}
_CHECKED = "the kernel's checks do that for a few"
_PARTLY: dict[Partly, str] = {
    "meetings": f"races were looked for in part or not at all, since the kernel can write so many words; {_CHECKED}",
    "stray reads": f"a stray read was seen but not tried for harm, since the kernel writes a texture; {_CHECKED}",
    "matrices": "no driver ran the subgroup matrices, and what they store was not searched for NaN or infinities",
    "trials": "some faults of host code or unwritten elements were not looked for, since no variant could be tried",
}


def dispatches_were(count: int) -> str:
    return "1 dispatch was" if count == 1 else f"{count:,} dispatches were"


def partly_words(what: Partly, count: int) -> str:
    return f"in {count:,} of the dispatches, {_PARTLY[what]}"


def unwatched_words(unwatched: Unwatched) -> str:
    which, seen = dispatches_were(unwatched.count), unwatched.first.seen
    start = f", from frame {seen.frame:,}" if seen and seen.frame else ""
    return f"{which} not watched{start}: {_WHY[unwatched.why]}" + (f" ({unwatched.detail})" if unwatched.detail else "")


def missing_words(summary: Summary, file: str) -> Iterator[str]:
    """For each way in which the file itself is not whole."""
    if summary.damage:
        yield f"whatever ran after byte {summary.damage.offset:,} of {file}, which is damaged: {summary.damage.cause}"
    elif summary.is_cut:
        yield CUT
