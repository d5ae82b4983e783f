"""A large result that is worked out a block at a time, through a whole chain of calls, when it is needed."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.numerics.blocks import BLOCK, LARGE, Key, in_threads, keys_of, own_key, part_of
from gpureport.numerics.bounds import sums
from gpureport.numerics.bounds.arithmetic import divide
from gpureport.numerics.bounds.bounded import Arithmetic, Bounded, plain
from gpureport.numerics.dtypes import Array
from gpureport.numerics.library import FUNCTIONS

Call = Callable[[str, list[Any], dict[str, Any]], Any]

_ELEMENTWISE = frozenset(
    {name for name, function in FUNCTIONS.items() if isinstance(function, np.ufunc) and not function.signature}
    | {"add", "subtract", "multiply", "divide", "floor_divide", "mod", "power", "left_shift", "right_shift"}
    | {"bitwise_and", "bitwise_or", "bitwise_xor", "astype", "clip", "erf", "fract", "rsqrt", "sigmoid", "where"}
)
# With the axis that each takes if none is given. None is all of them.
_ALONG_AN_AXIS: dict[str, int | None] = {
    **dict.fromkeys(("sum", "mean", "var", "std", "amax", "amin", "cumsum")),
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp"), -1),
}


class Deferred(Struct, frozen=True):
    shape: tuple[int, ...]
    free_axes: int  # so many of the leading ones may be cut
    part: Callable[[Key], Any]
    weight: float = 1.0  # elements at work on the way, for each of its own
    least_block: int = BLOCK  # where every block takes all of some operand, a block is worth as much as that

    def keys(self) -> Iterator[Key]:
        whole = math.prod(self.shape[self.free_axes :])
        return keys_of(self.shape[: self.free_axes], max(1, int(self.least_block / self.weight) // max(1, whole)))

    def whole(self, float_errors_as: type = np.float64) -> Any:
        first, *others = self.keys()
        block = self.part(first)
        dtype = (block.value if isinstance(block, Bounded) else np.asarray(block)).dtype
        value = np.empty(self.shape, dtype)
        error: Array = np.empty(self.shape, float_errors_as if dtype.kind == "f" else np.float64)
        most_error = np.finfo(error.dtype).max

        def put(key: Key, part: Any) -> tuple[bool, bool, float]:
            own = part if isinstance(part, Bounded) else Bounded(np.asarray(part), 0.0, 1.0)
            value[key], error[key] = own.value, own.error
            if not np.max(own.error, initial=0) <= most_error:  # an infinite one would mean that anything goes
                np.minimum(error[key], most_error, out=error[key], where=np.isfinite(own.error))
            return own is part, own.is_exact, own.quantum

        traits = [put(first, block), *in_threads(lambda key: put(key, self.part(key)), others)]
        are_bounded, are_exact, quanta = zip(*traits, strict=True)
        return Bounded(value, 0.0 if all(are_exact) else error, min(quanta)) if any(are_bounded) else value


def forced(operand: Any, float_errors_as: type = np.float64) -> Any:
    return operand.whole(float_errors_as) if isinstance(operand, Deferred) else operand


def call_in_blocks(ar: Arithmetic, call: Call, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """None unless an operand is large, and the call can be made on its blocks."""
    if not any(map(_is_large, args)):
        return None
    if any(isinstance(each, list | tuple | dict) or getattr(each, "ties", None) for each in args):
        return None
    if name == "where" and len(args) == 1:  # it gives indexes, as `nonzero` does
        return None
    if name in _ELEMENTWISE and not kwargs:
        return _elementwise(call, name, args)
    if name == "matmul":
        return _product(call, args[0], forced(args[1]))
    if name not in _ALONG_AN_AXIS or len(args) > 2 or kwargs.keys() - {"axis", "keepdims"}:
        return None
    axis, ndim = plain(args[1] if args[1:] else kwargs.get("axis", _ALONG_AN_AXIS[name])), len(args[0].shape)
    if isinstance(axis, int) and axis % ndim and -ndim <= axis < ndim:
        return _by_rows(lambda rows: call(name, [rows, *args[1:]], dict(kwargs)), args[0], axis % ndim)
    is_of_all = (axis is None or (ndim == 1 and axis in (0, -1))) and not plain(kwargs.get("keepdims"))
    return _reduced(ar, call, name, args[0]) if is_of_all and isinstance(args[0], Deferred) else None


def _is_large(operand: Any) -> bool:
    return (operand.value.size if type(operand) is Bounded else math.prod(getattr(operand, "shape", ()))) > LARGE


def _part(operand: Any, key: Key, ndim: int) -> Any:
    if isinstance(operand, Deferred):
        return operand.part(own_key(key, operand.shape, ndim))
    if isinstance(operand, Bounded) and operand.shape:
        return operand.rearranged(lambda array: part_of(array, key, ndim))
    return part_of(operand, key, ndim)


def _elementwise(call: Call, name: str, args: list[Any]) -> Deferred:
    shape = np.broadcast_shapes(*(each.shape for each in args if isinstance(each, Deferred | Bounded | np.ndarray)))
    # One that is broadcast along a leading axis would be worked out again for each block.
    args = [each if getattr(each, "shape", ())[:1] == shape[:1] else forced(each) for each in args]
    args = [each if len(getattr(each, "shape", ())) == len(shape) else forced(each) for each in args]
    deferred = [each for each in args if isinstance(each, Deferred)]
    return Deferred(
        shape,
        min([len(shape), *(each.free_axes for each in deferred)]),
        lambda key: call(name, [_part(each, key, len(shape)) for each in args], {}),
        max([1.0, *(each.weight * math.prod(each.shape) / math.prod(shape) for each in deferred)]),
        max([BLOCK, *(each.least_block for each in deferred)]),
    )


def _by_rows(function: Callable[[Any], Any], operand: Any, free_axes: int, least_block: int = BLOCK) -> Deferred:
    """For a function that keeps so many leading axes apart."""
    source = operand if isinstance(operand, Deferred) else Deferred(operand.shape, free_axes, lambda key: None)
    free_axes, ndim = min(free_axes, source.free_axes), len(operand.shape)

    def part(key: Key) -> Any:
        return function(_part(operand, key, ndim))

    shape = (*operand.shape[:free_axes], *part((slice(1),) * free_axes).shape[free_axes:])
    weight = max(1.0, source.weight * math.prod(operand.shape) / max(1, math.prod(shape)))
    return Deferred(shape, free_axes, part, weight, max(least_block, source.least_block))


def _product(call: Call, left: Any, right: Any) -> Any:
    if len(getattr(left, "shape", ())) != 2 or len(getattr(right, "shape", ())) not in (1, 2):
        return call("matmul", [forced(left), right], {})
    return _by_rows(lambda rows: call("matmul", [rows, right], {}), left, 1, max(BLOCK, math.prod(right.shape)))


def _reduced(ar: Arithmetic, call: Call, name: str, operand: Deferred) -> Any:
    if name in ("amax", "amin"):
        return call(name, [in_threads(lambda key: call(name, [operand.part(key)], {}), operand.keys())], {})
    if name not in ("sum", "mean") or not ar.lift(operand.part(next(operand.keys()))).is_float:
        return None
    total = sums.total_of_blocks(ar, operand.part, operand.keys())
    return total if name == "sum" else divide(ar, total, float(math.prod(operand.shape)))
