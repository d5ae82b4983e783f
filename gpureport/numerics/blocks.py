"""Cuts a large array into blocks, so that work on it needs no temporary of its size, and can use two cores."""

import contextlib
import contextvars
import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from gpureport.numerics.dtypes import Array

BLOCK = 1 << 17  # elements. With fewer, threads spend their time handing the interpreter over.
LARGE = 1 << 18  # an array with more is worked on in blocks

T = TypeVar("T")
U = TypeVar("U")
Key = tuple[slice, ...]  # for the leading axes
Sampling = Callable[[np.random.Generator, tuple[int, ...]], Any]  # draws an array of a shape

_IS_SHARING = contextvars.ContextVar("is_sharing", default=False)


def keys_of(shape: tuple[int, ...], most: int = BLOCK) -> Iterator[Key]:
    """Blocks of at most so many elements, in the order of the elements."""
    axis = next((axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most), None)
    if axis is None:
        yield ()
        return
    step = most // max(1, math.prod(shape[axis + 1 :]))
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield (*(slice(each, each + 1) for each in outer), slice(start, start + step))


def own_key(key: Key, shape: tuple[int, ...], ndim: int) -> Key:
    """The part of an operand that is broadcast to `ndim` axes."""
    own = key[ndim - len(shape) :] if len(shape) < ndim else key
    return tuple(slice(None) if size == 1 else each for each, size in zip(own, shape, strict=False))


def part_of(operand: Any, key: Key, ndim: int) -> Any:
    return operand[own_key(key, operand.shape, ndim)] if isinstance(operand, np.ndarray) and operand.ndim else operand


def each_block(function: Callable[..., T], first: Array, *others: Any) -> list[T]:
    """The others broadcast against the first. A small array is one block."""
    if first.size <= LARGE:
        return [function(first, *others)]
    return in_threads(lambda key: function(*_blocks_at(key, first, *others)), keys_of(first.shape))


def _blocks_at(key: Key, first: Array, *others: Any) -> tuple[Any, ...]:
    return first[key], *(part_of(each, key, first.ndim) for each in others)


def by_blocks(function: Callable[..., Any], first: Array, *others: Any) -> Array:
    """The result of a function that works on each element alone."""
    if first.size <= LARGE:
        return np.asarray(function(first, *others))
    corner = function(*_blocks_at((slice(1),) * first.ndim, first, *others))
    result = np.empty(first.shape, np.asarray(corner).dtype)
    each_block(lambda block, *operands: np.copyto(block, function(*operands)), result, first, *others)
    return result


def row_keys(shape: tuple[int, ...]) -> Iterator[Key]:
    """Blocks that leave the last axis whole."""
    return keys_of(shape[:-1], max(1, BLOCK // max(1, math.prod(shape[-1:]))))


def by_rows(function: Callable[[Array], Array], array: Array, out: Array | None = None) -> Array:
    """The result of a function that works on each run of the last axis alone, and may change its length."""
    if out is None:
        if array.size <= LARGE or array.ndim < 2:
            return function(array)
        corner = function(array[(slice(1),) * (array.ndim - 1)])
        out = np.empty((*array.shape[:-1], corner.shape[-1]), corner.dtype)
    in_threads(lambda key: np.copyto(out[key], function(array[key])), row_keys(array.shape))
    return out


def assembled(shape: tuple[int, ...], part: Callable[[Key], Array]) -> Array:
    """An array of float64 from its blocks. A small one is one block, whose key is empty."""
    if math.prod(shape) <= LARGE:
        return np.asarray(part(()))
    result = np.empty(shape)
    in_threads(lambda key: np.copyto(result[key], part(key)), keys_of(shape))
    return result


def drawn_by_blocks(sample: Sampling, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Each block has a generator of its own, so the values do not depend on the threads."""
    if math.prod(shape) <= LARGE:
        return np.asarray(sample(rng, shape))
    result, keys = np.empty(shape, sample(rng, (1,)).dtype), list(keys_of(shape))
    blocks = zip(rng.spawn(len(keys)), (result[key] for key in keys), strict=True)
    in_threads(lambda each: np.copyto(each[1], sample(each[0], each[1].shape)), blocks)
    return result


def mean_magnitude(array: Array, counted: Array | None = None) -> float:
    """`counted` flags the elements that count, unless all do."""
    totals, counts = zip(*each_block(_total_and_count, array, counted), strict=True)
    return float(sum(totals) / max(sum(counts), 1))


def _total_and_count(block: Array, counted: Array | None) -> tuple[float, int]:
    sizes = np.abs(block if counted is None else block[counted], dtype=np.float64)
    return float(np.add.reduce(sizes, None)), sizes.size


def in_threads(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Shares the work with a second thread. The results, and the first error, are those of a plain loop.

    NumPy lets go of the interpreter, so both get a core. More threads would be faster still, but the allocator keeps
    tens of megabytes for each.
    """
    if len(items := list(items)) < 2 or _IS_SHARING.get():
        return list(map(function, items))
    waiting, results, errors = deque(enumerate(items)), dict[int, U](), dict[int, Exception]()

    def take_items() -> None:
        """One at a time, since one core is often the slower."""
        _IS_SHARING.set(True)
        with contextlib.suppress(IndexError):
            while not errors:
                position, item = waiting.popleft()
                try:
                    results[position] = function(item)
                except Exception as error:
                    errors[position] = error

    helper = threading.Thread(target=contextvars.copy_context().run, args=[take_items], daemon=True)
    helper.start()  # with the caller's errstate
    contextvars.copy_context().run(take_items)
    helper.join()
    if errors:
        raise errors[min(errors)]
    return [results[position] for position in range(len(items))]
