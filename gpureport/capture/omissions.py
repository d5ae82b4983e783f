"""What a capture leaves out, as the entries of its config's `left_out`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from gpureport.capture.calls import called_from
from gpureport.capture.folding import Captured
from gpureport.capture.recording import Call, Recordings
from gpureport.config.model import Level
from gpureport.init.lines import quoted
from gpureport.report.text import counted, one_line

_CUT = "whatever ran after the recording stopped short, as it does on a full disk"


@dataclass(frozen=True)
class Omission:
    level: Level
    what: str
    kernel: str = ""
    calls: tuple[Call, ...] = ()

    @property
    def message(self) -> str:
        return f"Left out: {one_line(self.what, 400)}"


def omissions_of(kernels: Sequence[Captured], recordings: Recordings) -> list[Omission]:
    """The gravest first."""
    found = [Omission("error", _CUT)] * recordings.is_cut
    for kernel in kernels:
        for gap, sizes in kernel.left_out.items():
            level = gap.beside_checks if kernel.kept else gap.alone
            others = len(sizes.keys() - {None})
            extent = f" at {counted(others, 'other size')}" if others else " in a repeat"
            what = f"{kernel.name}{extent * bool(kernel.kept)}: {gap.reason}"
            found.append(Omission(level, what, kernel.name, next(iter(sizes.values()))))
    for trouble, cost_work in recordings.troubles.items():
        level, what = ("error", "work") if cost_work else ("note", "a call")
        found.append(Omission(level, f"{what} that the recorder could not follow: {trouble}"))
    return sorted(found, key=lambda omission: get_args(Level).index(omission.level))


def left_out_lines(omissions: Sequence[Omission], folder: Path) -> Iterator[str]:
    yield from ["left_out:"] * bool(omissions)
    for omission in omissions:
        yield f"  - message: {quoted(omission.message)}"
        yield f"    level: {omission.level}"
        if omission.kernel:
            yield f"    kernel: {quoted(omission.kernel)}"
        if omission.level != "note" and (calls := called_from(omission.calls, folder)):
            yield f"    called_from: [{', '.join(map(quoted, calls))}]"
