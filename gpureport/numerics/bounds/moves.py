"""Indexing and the functions that only move elements about, so that each error travels with its element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain, plain_options
from gpureport.numerics.library import FUNCTIONS

MOVES = """
    atleast_1d atleast_2d broadcast_to delete diagonal expand_dims flip fliplr flipud moveaxis permute ravel repeat
    repeat_to reshape roll rot90 squeeze swapaxes tile transpose lib.stride_tricks.sliding_window_view
""".split()  # noqa: SIM905
FILLS = ("diag", "pad", "tril", "triu")  # these also add zeros
JOINS = ("column_stack", "concatenate", "dstack", "hstack", "stack", "vstack")


def _call(name: str, args: Any, kwargs: dict[str, Any]) -> Callable[[Any], Any]:
    return lambda array: FUNCTIONS[name](array, *plain(args), **plain_options(kwargs))


def move(name: str, ar: Arithmetic, x: Any, *args: Any, **kwargs: Any) -> Bounded:
    return ar.lift(x).rearranged(_call(name, args, kwargs))


def fill(name: str, ar: Arithmetic, operand: Any, *args: Any, **kwargs: Any) -> Bounded:
    x, filler = ar.lift(operand), ar.lift(kwargs.get("constant_values", 0))
    error_options = kwargs | {"constant_values": filler.errors} if "constant_values" in kwargs else kwargs
    error = 0.0 if x.is_exact and filler.is_exact else _call(name, args, error_options)(x.errors)
    return Bounded(_call(name, args, kwargs)(x.value), error, min(x.quantum, filler.quantum))


def join(name: str, ar: Arithmetic, arrays: Any, *args: Any, **kwargs: Any) -> Bounded:
    parts, joined = [ar.lift(part) for part in arrays], _call(name, args, kwargs)
    error = 0.0 if all(part.is_exact for part in parts) else joined([part.errors for part in parts])
    return Bounded(joined([part.value for part in parts]), error, min(part.quantum for part in parts))


def split(name: str, ar: Arithmetic, operand: Any, *args: Any, **kwargs: Any) -> list[Bounded]:
    x, cut = ar.lift(operand), _call(name, args, kwargs)
    return [Bounded(value, error, x.quantum) for value, error in zip(cut(x.value), cut(x.errors), strict=True)]


def take(name: str, ar: Arithmetic, x: Any, indices: Any, *args: Any, **kwargs: Any) -> Bounded:
    return _gather(ar, x, (indices,), lambda array, key: _call(name, (*key, *args), kwargs)(array))


def index(ar: Arithmetic, x: Any, key: Any) -> Bounded:
    return _gather(ar, x, key if isinstance(key, tuple) else (key,), lambda array, parts: array[parts])


def _gather(ar: Arithmetic, operand: Any, key: tuple[Any, ...], pick: Callable[[Any, Any], Any]) -> Bounded:
    x = ar.lift(operand)
    picked = x.rearranged(lambda array: pick(array, plain(key)))
    unsure = [position for position, part in enumerate(key) if isinstance(part, Bounded) and np.any(ar.doubt(part))]
    if not unsure:
        return picked
    if any(key[position].value.dtype.kind == "b" for position in unsure):  # one flag moves all that follow it
        return Bounded(picked.value, np.full(np.shape(picked.error), np.nan))
    # An element that was fetched with an index in doubt is undefined. To find those, change just these indexes.
    positions = np.arange(x.value.size).reshape(x.shape)
    in_doubt: Any = False
    for position in unsure:
        part = key[position]
        other = np.where(part.errors != 0, np.where(part.value == 0, -1, 0), part.value)
        changed = plain((*key[:position], other, *key[position + 1 :]))
        in_doubt = in_doubt | (pick(positions, changed) != pick(positions, plain(key)))
    return Bounded(picked.value, np.where(in_doubt, np.nan, picked.error))
