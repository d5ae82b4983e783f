"""Where a tensor's elements lie in its buffer: sizes, strides and an offset, all counted in elements."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import as_strided

from gpureport.errors import did_you_mean
from gpureport.numerics.dtypes import Array

ORDERINGS = ("row-major", "column-major")
PADDED = "padded"


class View(Struct, frozen=True):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    trailing: int = 0  # padding after the last element

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def span(self) -> int:
        """The number of elements in a buffer that holds this view."""
        if 0 in self.shape:
            return self.offset
        reach = sum((size - 1) * max(stride, 0) for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + reach + 1 + self.trailing

    @property
    def may_overlap(self) -> bool:
        """Whether two elements may share an address, as they do along an axis of stride 0."""
        reach = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return bool(self.size)
            reach += stride * (size - 1)
        return False

    def of(self, flat: Array) -> Array:
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat, self.offset * flat.itemsize, strides)

    def derive(self, operation: Callable[[Array], Array]) -> "View":
        """The view that a NumPy indexing or axis operation gives. The operation must not read any element."""
        phantom = as_strided(np.empty(1, np.uint8), self.shape, self.strides, writeable=False)
        result = operation(phantom)
        return View(result.shape, result.strides, self.offset + result.ctypes.data - phantom.ctypes.data)

    def reshape(self, shape: Any) -> "View":
        contiguous(self.shape).derive(lambda array: array.reshape(shape))  # so that a wrong size gets NumPy's own error
        try:
            return self.derive(lambda array: np.reshape(array, shape, copy=False))
        except ValueError:
            raise ValueError("a view that is not contiguous in row-major order cannot be reshaped") from None

    def index(self, key: Any) -> "View":
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
            raise ValueError("a view can be indexed only with whole numbers and slices")
        return self.derive(lambda array: array[parts if ... in parts else (*parts, ...)])


def axis_order(ordering: str, ndim: int) -> list[int]:
    if ordering == PADDED:
        raise ValueError(f"'{PADDED}' is a whole layout, and no order of axes")
    if ordering not in ORDERINGS:
        raise ValueError(f"'{ordering}' is not a layout{did_you_mean(ordering, (*ORDERINGS, PADDED))}")
    order = list(range(ndim))
    if ordering == "column-major":
        order[-2:] = reversed(order[-2:])
    return order


def permutation(axes: Sequence[int], ndim: int) -> list[int]:
    if outside := [axis for axis in axes if not -ndim <= axis < ndim]:
        raise ValueError(f"there is no axis {outside[0]} in a tensor of {ndim} axes")
    order = [axis % ndim for axis in axes]
    if repeated := [axis for axis in order if order.count(axis) > 1]:
        raise ValueError(f"axis {repeated[0]} is repeated in {list(axes)}")
    if len(order) != ndim:
        raise ValueError(f"{list(axes)} names {len(order)} axes, but the tensor has {ndim}")
    return order


def contiguous(
    shape: Sequence[int], order: Sequence[int] | None = None, pad: Sequence[int] = (), offset: int = 0
) -> View:
    """`order` runs from the slowest axis to the fastest. `pad` lengthens each axis, or with one entry the fastest."""
    fastest_first = (list(range(len(shape))) if order is None else permutation(order, len(shape)))[::-1]
    if len(pad) not in (0, 1, len(shape)):
        raise ValueError(f"`pad` has {len(pad)} entries, but the tensor has {len(shape)} axes")
    extra = dict(zip(fastest_first[:1] if len(pad) == 1 else range(len(shape)), pad, strict=False))
    strides, stride = [0] * len(shape), 1
    for axis in fastest_first:
        strides[axis] = stride
        stride *= shape[axis] + extra.get(axis, 0)
    unpadded = View(tuple(shape), tuple(strides), offset)
    return View(unpadded.shape, unpadded.strides, offset, offset + stride - unpadded.span) if pad else unpadded


row_major = lru_cache(1024)(contiguous)


def padded(shape: Sequence[int]) -> View:
    """Row-major, with another padding on each axis. The last one's and the offset keep vec4s and packed words whole."""
    fastest_first = [4, *(amount for amount in range(1, len(shape) + 1) if amount != 4)][: len(shape)]
    return contiguous(shape, None, fastest_first[::-1], offset=12)


def strided(shape: Sequence[int], strides: Sequence[int], offset: int) -> View:
    if len(strides) != len(shape):
        raise ValueError(f"there are {len(strides)} strides, but the tensor has {len(shape)} axes")
    if offset + sum((size - 1) * min(stride, 0) for size, stride in zip(shape, strides, strict=True)) < 0:
        raise ValueError("these strides reach before the start of the buffer; raise `offset`")
    return View(tuple(shape), tuple(strides), offset)


def ordering(view: View) -> str:
    """The order in which the view is contiguous, or "none". Row-major wins where both hold."""
    return next((name for name in ORDERINGS if is_contiguous(view, name)), "none")


def is_contiguous(view: View, order: str | None = None) -> bool:
    if order is None:
        return ordering(view) != "none"
    dense = contiguous(view.shape, axis_order(order, view.ndim))
    return all(size == 1 or a == b for size, a, b in zip(view.shape, view.strides, dense.strides, strict=True))


def permute_axes(axes: Sequence[int], ndim: int, ggml: bool) -> list[int]:
    """Axes for `transpose`. As ggml_permute has them, `axes[i]` is where axis i goes, counting from the last."""
    if not ggml:
        return permutation(axes, ndim)
    targets = permutation(axes, max(len(axes), ndim))
    if targets[ndim:] != list(range(ndim, len(targets))):
        raise ValueError(f"{list(axes)} moves an axis that a tensor of {ndim} axes does not have")
    return [ndim - 1 - targets.index(ndim - 1 - axis) for axis in range(ndim)]


def in_vec4(view: View) -> View:
    dense = [axis for axis in reversed(range(view.ndim)) if view.strides[axis] == 1]
    if not dense:
        raise ValueError(f"a vec4 view needs an axis of stride 1, and the strides are {list(view.strides)}")
    packed = max(dense, key=lambda axis: view.shape[axis] > 1)
    if view.shape[packed] % 4:
        raise ValueError(f"a vec4 view needs a size divisible by 4, and axis {packed} has size {view.shape[packed]}")
    for axis, stride in enumerate(view.strides):
        if axis != packed and view.shape[axis] > 1 and stride % 4:
            raise ValueError(f"a vec4 view needs strides divisible by 4, and axis {axis} has stride {stride}")
    if view.offset % 4:
        raise ValueError(f"a vec4 view needs an offset divisible by 4, and the offset is {view.offset}")
    shape = tuple(size // 4 if axis == packed else size for axis, size in enumerate(view.shape))
    return View(shape, tuple(-(-stride // 4) for stride in view.strides), view.offset // 4)


def four_axes(view: View, ggml: bool = False, vec4: bool = False) -> dict[str, list[int]]:
    """Size and stride as stensor orders them (rows, columns, then batches from last to first), or as ggml does."""
    if view.ndim > 4:
        raise ValueError(f"a view has at most four axes, and this tensor has {view.ndim}")
    view = in_vec4(view) if vec4 else view
    axes = list(reversed(range(view.ndim)))
    if not ggml:
        axes[:2] = reversed(axes[:2])
    beyond = max((size * stride for size, stride in zip(view.shape, view.strides, strict=True)), default=1)
    missing = 4 - view.ndim
    return {
        "size": [view.shape[axis] for axis in axes] + [1] * missing,
        "stride": [view.strides[axis] for axis in axes] + [beyond] * missing,
    }
