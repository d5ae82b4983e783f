"""Picks the awkward sizes that `auto` stands for. Nothing here is random."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

Sizes = dict[str, int]
Condition = Callable[[Sizes], bool]

_USUAL_TILE = 64
_LARGEST_TILE = 4096
_VOLUME = 1 << 18  # the most that the product of a row's sizes may be, where `min` allows
_SEARCH = 4096  # how far a size may move to meet `where`


class Axis(Struct, frozen=True):
    least: int
    most: int | None
    multiple: int
    tiles: Sequence[int]  # the sizes that the kernel works in, most telling first

    def snap(self, size: int, direction: int) -> int:
        """The nearest allowed size, looking first in `direction`."""
        size = (-(-size // self.multiple) if direction >= 0 else size // self.multiple) * self.multiple
        highest = math.inf if self.most is None else self.most // self.multiple * self.multiple
        return int(min(max(size, -(-self.least // self.multiple) * self.multiple), highest))

    def candidates(self, alone: bool) -> list[tuple[int, int]]:
        """Each size with the direction that keeps its point: one under a tile must not move up to it."""
        tiles = [tile for tile in dict.fromkeys(self.tiles) if 1 < tile <= _LARGEST_TILE][: 3 if alone else 2]
        tiles = tiles or [_USUAL_TILE]
        wanted = [(1, 1), (3, 1), *([(2, 1), (7, 1)] if alone else [])]
        wanted += [(tile + step, step) for tile in tiles for step in (-1, 0, 1)]
        wanted += [(_prime_from(2 * max(tiles) + 2), 1), (3 * max(tiles), 1)]
        wanted += [(_prime_from(max(1025, 4 * min(max(tiles), 256))), 1)] if alone else []
        if self.least > 1:
            above = -(-self.least // tiles[0]) * tiles[0] + tiles[0]
            wanted += [(above - 1, -1), (above, 1), (above + 1, 1), (_prime_from(self.least), 1)]
        if self.most is not None:
            wanted += [(self.most - 1, -1), (self.most, -1)]
        return sorted({self.snap(size, direction): direction for size, direction in reversed(wanted)}.items())


def _prime_from(start: int) -> int:
    if start > 2**40:
        return start
    return next(n for n in itertools.count(max(start, 2)) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def awkward_sizes(axes: dict[str, Axis], conditions: Sequence[Condition]) -> list[Sizes]:
    """Rows in which every axis takes each of its candidates, and in which the axes differ both ways round."""
    options = {name: axis.candidates(alone=len(axes) == 1) for name, axis in axes.items()}
    count = max(map(len, options.values()))
    rows = [
        {
            name: own[(row + shift * (len(own) // len(axes) + 1)) % len(own)]
            for shift, (name, own) in enumerate(options.items())
        }
        for row in range(count)
    ]
    if len(axes) > 1:
        first_tiles = {
            name: next((t for t in axis.tiles if 1 < t <= _LARGEST_TILE), _USUAL_TILE) for name, axis in axes.items()
        }
        rows.append({name: own[0] for name, own in options.items()})
        rows.append({name: (axis.snap(first_tiles[name], 1), 1) for name, axis in axes.items()})
        # Several groups and a ragged edge on every axis at once, both ways round; then each axis long in turn.
        for order in (list(axes), list(axes)[::-1]):
            ragged = {name: _prime_from(first_tiles[name] * (1 + place) + 2) for place, name in enumerate(order)}
            rows.append({name: (axis.snap(ragged[name], 1), 1) for name, axis in axes.items()})
        for long in axes:
            size = _prime_from(max(258, 2 * first_tiles[long]))
            rows.append({name: (axis.snap(size if name == long else 5, 1), 1) for name, axis in axes.items()})
    found = (_repaired(_shrunk(row, options), axes, conditions) for row in rows)
    unique = {tuple(row.values()): row for row in found if row}
    return sorted(unique.values(), key=lambda row: (math.prod(row.values()), tuple(row.values())))


def nearest_allowed(sizes: Sizes, axes: dict[str, Axis], conditions: Sequence[Condition]) -> Sizes | None:
    """Looks upwards first."""
    return _repaired({name: (size, 1) for name, size in sizes.items()}, axes, conditions)


def _shrunk(row: dict[str, tuple[int, int]], options: dict[str, list[tuple[int, int]]]) -> dict[str, tuple[int, int]]:
    """Keeps the largest axis, and steps the next largest down until the row is cheap to run."""
    row, keep = dict(row), max(row, key=lambda name: row[name])
    while math.prod(size for size, _ in row.values()) > _VOLUME:
        smaller = {name: [o for o in options[name] if o[0] < row[name][0]] for name in row if name != keep}
        if not (movable := [name for name in smaller if smaller[name]]):
            break
        name = max(movable, key=lambda name: row[name])
        row[name] = smaller[name][-1]
    return row


def _repaired(row: dict[str, tuple[int, int]], axes: dict[str, Axis], conditions: Sequence[Condition]) -> Sizes | None:
    """Meets each condition in turn, by the smallest move of one axis, or of all, that breaks none before it."""
    sizes = {name: size for name, (size, _) in row.items()}
    for count in range(1, len(conditions) + 1):
        if conditions[count - 1](sizes):
            continue
        groups = [*([name] for name in axes), *([list(axes)] if len(axes) > 1 else [])]
        walks = [_walk(sizes, names, axes, row[names[0]][1]) for names in groups]
        moves = (moved for step in itertools.zip_longest(*walks) for moved in step if moved)
        tests = conditions[count - 1 :: -1]
        if not (met := next((moved for moved in _distinct(moves) if all(test(moved) for test in tests)), None)):
            return None
        sizes = met
    return sizes


def _walk(sizes: Sizes, names: list[str], axes: dict[str, Axis], direction: int) -> Iterator[Sizes]:
    """First up to a factor of two in `direction`, so that one under a tile stays under it; then both ways."""
    reach = min(sizes[names[0]] // axes[names[0]].multiple, _SEARCH)
    preferred = range(-1, -reach // 2 - 1, -1) if direction < 0 else range(1, reach + 1)
    for step in itertools.chain(preferred, (side * distance for distance in range(1, _SEARCH) for side in (1, -1))):
        yield sizes | {name: axes[name].snap(sizes[name] + step * axes[name].multiple, step) for name in names}


def _distinct(moves: Iterable[Sizes]) -> Iterator[Sizes]:
    seen = set()
    for moved in moves:
        if (key := tuple(moved.values())) not in seen:
            seen.add(key)
            yield moved
