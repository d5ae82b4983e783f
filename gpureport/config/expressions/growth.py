"""Works out how large a call's result will be, so that a runaway one is refused before it takes the memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpureport.numerics.bounds.bounded import plain
from gpureport.numerics.dtypes import OPERATORS
from gpureport.numerics.library import FUNCTIONS, TEXTURE_READERS


def _count(shape: Any) -> float:
    return math.prod(float(size) for size in np.ravel(shape))


def _arange(start: Any, stop: Any = None, step: Any = 1, **_: Any) -> float:
    return float(start if stop is None else (stop - start) / step)


def _padded(array: Any, pad_width: Any, *_: Any, **__: Any) -> float:
    return _count(np.shape(array) + np.broadcast_to(pad_width, (np.ndim(array), 2)).sum(axis=1, dtype=float))


def _contracted(a: Any, b: Any, *_: Any, **__: Any) -> float:
    return float(np.size(a) * np.size(b) / max(1, np.shape(a)[-1]) ** 2) if np.ndim(a) < 3 or np.ndim(b) < 3 else 0


def _broadcast(*operands: Any, **_: Any) -> float:
    shapes = [operand.shape for operand in operands if getattr(operand, "ndim", 0) > 1 or np.size(operand) > 1]
    return _count(np.broadcast_shapes(*shapes)) if len(set(shapes)) > 1 else 0


_SIZES: dict[str, Callable[..., float]] = {
    **{name: _broadcast for name, f in FUNCTIONS.items() if isinstance(f, np.ufunc) and f.nin == 2},
    **dict.fromkeys([*OPERATORS, "where", "clip", "cdiv"], _broadcast),
    **dict.fromkeys(["zeros", "ones", "full", "indices"], lambda shape, *_, **__: _count(shape)),
    **dict.fromkeys(["broadcast_to", "repeat_to"], lambda array, shape: _count(shape)),
    **dict.fromkeys(["zeros_like", "ones_like", "full_like"], lambda *_, shape=0, **__: _count(shape)),
    **dict.fromkeys(["eye", "identity", "tri"], lambda rows, columns=None, *_, **__: _count([rows, columns or rows])),
    **dict.fromkeys(
        ["kron", "meshgrid", "outer", "add.outer", "multiply.outer", "subtract.outer"],
        lambda *arrays, **_: _count([np.size(x) for x in arrays]),
    ),
    **dict.fromkeys(["dot", "inner", "matmul"], _contracted),
    **dict.fromkeys(TEXTURE_READERS, lambda texture, *coordinates, **_: _broadcast(*coordinates)),
    "arange": _arange,
    "centres": lambda *shape: _count(shape),
    "bincount": lambda keys, weights=None, minlength=0: float(max(np.max(keys, initial=0), minlength)),
    "diag": lambda array, k=0: _count([len(array) + abs(k)] * 2) if np.ndim(array) == 1 else 0,
    "diff": lambda array, n=1, **_: float(n),
    "histogram": lambda array, bins=10, *_, **__: float(bins),
    "linspace": lambda start, stop, num=50, *_, **__: float(num),
    "pad": _padded,
    "repeat": lambda array, repeats, *_, **__: float(np.size(array) * np.mean(repeats)),
    **dict.fromkeys(["array_split", "split"], lambda array, sections, *_, **__: float(sections)),
    "tile": lambda array, reps: float(np.size(array) * _count(reps)),
}


def refuse_growth(name: str, args: list[Any], kwargs: dict[str, Any], max_elements: int) -> None:
    if name not in _SIZES:
        return
    try:
        elements = _SIZES[name](*map(plain, args), **{key: plain(option) for key, option in kwargs.items()})
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
        return  # wrong arguments get a better message from the function itself
    refuse_elements(name, elements, max_elements)


def refuse_elements(name: str, elements: float, max_elements: int) -> None:
    if elements > max_elements:
        raise ValueError(f"`{name}` would make {elements:.3g} elements, over the limit of {max_elements:,}")
