"""Holds the trials that passed plainly until the probes' turn comes, within a budget of memory."""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gpureport.engines.interface import Buffers
from gpureport.numerics.blocks import in_threads
from gpureport.worker.trial.making import Recipe, TrialMaker
from gpureport.worker.trial.model import Trial

_MAX_BYTES = 32 << 20  # of buffers. With its reference and bounds, a trial takes several times that.
_PIECE_BYTES = 1 << 20


class _Checksums(NamedTuple):
    sizes: dict[str, int]  # of each buffer
    values: list[int]


class KeptTrials:
    def __init__(self) -> None:
        self._results: dict[Trial, Buffers] = {}
        self._dropped: dict[Recipe, _Checksums] = {}
        self._checksums: WeakKeyDictionary[Trial, _Checksums] = WeakKeyDictionary()
        self._size_bytes = 0

    def add(self, trial: Trial, result: Buffers) -> None:
        sizes = {name: len(content) for name, content in result.items()}
        checksums = _Checksums(sizes, _checksums_of(result, sizes))
        self._size_bytes += sum(trial.arrangement.sizes.values())
        if self._size_bytes <= _MAX_BYTES:
            self._results[trial], self._checksums[trial] = result, checksums
        else:
            self._dropped[Recipe(trial.turn, trial.values, trial.is_first)] = checksums

    def trials(self, maker: TrialMaker) -> Iterator[Trial]:
        yield from self._results
        yield from (self._made_again(maker, recipe) for recipe in self._dropped)

    def _made_again(self, maker: TrialMaker, recipe: Recipe) -> Trial:
        self._checksums[trial := maker.trial(*recipe)] = self._dropped[recipe]
        return trial

    def result_of(self, trial: Trial) -> Buffers | None:
        """What its plain run left."""
        return self._results.get(trial)

    def is_plain_result(self, trial: Trial, buffers: Buffers) -> bool:
        """Whatever follows the bytes that the plain run had does not count."""
        plain = self._checksums.get(trial)
        return plain is not None and _checksums_of(buffers, plain.sizes) == plain.values


def _checksums_of(buffers: Buffers, sizes: Mapping[str, int]) -> list[int]:
    """A changed piece keeps its checksum once in four billion times."""
    contents = [buffers[name][:size] for name, size in sizes.items()]
    pieces = [
        each[start : start + _PIECE_BYTES].data for each in contents for start in range(0, len(each), _PIECE_BYTES)
    ]
    return in_threads(zlib.crc32, pieces) if len(pieces) > len(contents) else list(map(zlib.crc32, pieces))
