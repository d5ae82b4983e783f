"""Other rounding, and another order of atomic updates, in each of several copies of one job."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gpureport.engines.simulator.checkers.subnormals import subnormals_in
from gpureport.engines.simulator.checkers.texel_edges import on_edge
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Slice, Thread
from gpureport.engines.simulator.subgroups import subgroup_operation
from gpureport.numerics.bounds.texels import load_error
from gpureport.numerics.textures.formats import Format
from gpureport.wgsl.operations import LINEAR
from gpureport.wgsl.semantics.matrices import ACCUMULATE, MULTIPLY
from gpureport.wgsl.semantics.tree import Operation, Term
from gpureport.wgsl.types import SubgroupMatrixType
from gpureport.wgsl.values import Lanes, Value, bits_of

# A result moves by up to this many units in the last place. That is more than real rounding, so that few runs will do.
_UNITS = {2: 2, 4: 8, 8: 8}
_EDGE_DOUBT = 2.0**-17  # of a texture coordinate, after several such moves
_SPARE_BITS = 0b111  # a number that ends in these zeros is most likely exact, as a count or a coordinate is
_SUMS_OF_PRODUCTS = ("dot", "matrix*vector", "vector*matrix", "matrix*matrix")
_MATRIX_PRODUCTS = (MULTIPLY, ACCUMULATE)  # whose operands are the sum of their products' magnitudes, and any addend
_ARITHMETIC = (
    *_MATRIX_PRODUCTS,
    *("+", "-", "*", "/", "fma", "mix", "smoothstep", "sqrt", "inverseSqrt", "degrees", "radians", "convert"),
    *(LINEAR.keys() - {"transpose", "faceForward"}),
    *(f"subgroup{scan}{how}" for scan in ("", "Inclusive", "Exclusive") for how in ("Add", "Mul")),
)


def _sine(unit: float, x: Lanes) -> Lanes:
    return np.asarray(max(2.0**-11, 8 * unit) + unit * np.abs(x))


def _exponential(unit: float, y: Lanes, x: Lanes) -> Lanes:
    return np.asarray(unit * (3 + 2 * np.abs(x)) * np.abs(y))


def _near_one(unit: float) -> float:
    return 4 * unit  # a logarithm's absolute error


# What WGSL's accuracy table allows beyond rounding, from the unit, the result and the operands.
_BUILT_IN_ERRORS: dict[str, Callable[..., Lanes | float]] = {
    **dict.fromkeys(("sin", "cos"), lambda unit, y, x: _sine(unit, x)),
    **dict.fromkeys(("exp", "exp2"), _exponential),
    **dict.fromkeys(("sinh", "cosh"), lambda unit, y, x: _exponential(unit, np.abs(y) + 1, x)),
    **dict.fromkeys(("log", "log2", "asinh", "acosh", "atanh"), lambda unit, y, x: _near_one(unit)),
    **dict.fromkeys(("atan", "atan2"), lambda unit, y, *_: 2.0**-11 * np.abs(y)),
    **dict.fromkeys(("asin", "acos"), lambda unit, y, x: 2.0**-11 * np.abs(y) + max(7e-5, 4 * unit)),
    "tan": lambda unit, y, x: _sine(unit, x) * (1 + np.abs(y)) * np.hypot(1, y),
    "tanh": lambda unit, y, x: max(1e-5, 4 * unit),
    "pow": lambda unit, y, x, power: (
        _exponential(unit, y, 2 * np.log2(np.abs(y) + 1e-38)) + np.abs(power * y) * _near_one(unit)
    ),
    "quantizeToF16": lambda unit, y, x: 2.0**-10 * np.abs(y) * (y != x),
}


class Jitter(Watcher):
    """A copy with the seed 0 runs as it is. Two whose seeds differ only in sign move every result opposite ways,
    and the one with the positive seed flushes subnormals.
    """

    watches_operations = True

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = np.array(seeds)
        self._rng = np.random.default_rng(np.abs(self._seeds))
        self.has_contention = False  # two lanes updated one atomic at once

    def started(self, part: Slice) -> None:
        self._of_lanes = self._seeds[part.grid.copy]
        self._salt = np.abs(self._of_lanes).astype(np.uint32) * np.uint32(0x9E3779B9)
        self._sign = np.sign(self._of_lanes).astype(np.float32)

    def queued(self, thread: Thread, lanes: Lanes, positions: Lanes) -> Lanes:
        self.has_contention = self.has_contention or len(np.unique(positions)) < len(positions)
        seeds = self._of_lanes[lanes]
        in_turn = np.arange(len(positions)) * np.where(seeds < 0, -1, 1)
        return np.argsort(np.where(seeds > 0, self._rng.random(len(positions)), in_turn), kind="stable")

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        if isinstance(value, tuple) or value.dtype.kind != "f" or name == "bitcast":  # a flush there loses data
            return value
        is_widening = name == "convert" and operands[0].dtype.kind == "f" and operands[0].itemsize <= value.itemsize
        if is_widening or not (name in _ARITHMETIC or name in _BUILT_IN_ERRORS):
            return self._flushed(name, value)
        wide = np.promote_types(value.dtype, np.float32)
        unit, result = float(np.finfo(value.dtype).eps), value.astype(wide, copy=False)
        sizes = [np.abs(each.astype(wide, copy=False)) for each in operands]
        reach = (
            max(_UNITS[value.itemsize], _roundings(term, name) / 2)
            * unit
            * _magnitude(thread, term, name, sizes, result)
        )
        if name in _BUILT_IN_ERRORS:
            reach = reach * (name != "quantizeToF16") + _BUILT_IN_ERRORS[name](unit, result, *sizes)
        else:
            reach = np.where(_is_exact(name, operands, value), 0, reach)
        moved = result + np.where(np.isfinite(reach), reach, 0) * self._shares(result)
        return self._flushed(name, np.where(moved == result, value, moved.astype(value.dtype)))

    def _flushed(self, name: str, value: Lanes) -> Lanes:
        is_subnormal = subnormals_in(name, value)
        return value if is_subnormal is None else np.where(is_subnormal & (self._of_lanes > 0), value * 0, value)

    def mixed(self, value: Lanes, reach: Lanes) -> Lanes:
        return np.asarray(value + np.where(np.isfinite(reach), reach, 0) * self._shares(value), value.dtype)

    def decoded(self, texel: Lanes, format_: Format) -> Lanes:
        if format_.is_depth:  # a comparison with it would flip
            return texel
        reach = np.where(np.trunc(texel) == texel, 0.0, load_error(format_, texel.T).T)
        return np.asarray(np.clip(self.mixed(texel, reach), *format_.limits), texel.dtype)

    def choosing(self, thread: Thread, call: Operation, exact: list[Lanes], snapped: list[Lanes]) -> list[Lanes]:
        moves = (0.25 * on_edge(call, own, _EDGE_DOUBT) * self._shares(own + axis) for axis, own in enumerate(exact))
        return [near + move for near, move in zip(snapped, moves, strict=True)]

    def _shares(self, result: Lanes) -> Lanes:
        """From a half to one, of either sign. Equal results get equal shares, so that they stay equal."""
        mixed = ((bits_of(result.astype(np.float32, copy=False)) >> 15) ^ self._salt) * np.uint32(0x85EBCA6B)
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(0xC2B2AE35)
        signed = mixed.view(np.int32).astype(np.float32) * np.float32(2.0**-32)
        return np.asarray((signed + np.copysign(np.float32(0.5), signed)) * self._sign)


def _roundings(term: Term, name: str) -> int:
    """A GPU may round each partial sum of a product of subgroup matrices, in the result's own type."""
    left = term.operands[0].type if name in _MATRIX_PRODUCTS else None
    return left.columns + 1 if isinstance(left, SubgroupMatrixType) else 1


def _magnitude(thread: Thread, term: Term, name: str, sizes: list[Lanes], result: Lanes) -> Lanes:
    """A sum in another order errs in proportion to its terms, however small it comes out."""
    if name in ("+", "-"):
        return np.asarray((sizes[0] + sizes[1]) * (np.minimum(*sizes) > 0))
    if name in _SUMS_OF_PRODUCTS:
        return LINEAR[name](*sizes)
    if name in _MATRIX_PRODUCTS:
        return np.asarray(sum(sizes))
    if name == "fma":
        return np.asarray(sizes[0] * sizes[1] + sizes[2])
    if name == "mix":
        return np.asarray((sizes[0] + sizes[1]) * (1 + sizes[2]))
    if name == "cross":
        return np.asarray(math.prod(each.max(axis=0, keepdims=True) for each in sizes))
    if name.endswith("Add") and isinstance(term, Operation):
        return subgroup_operation(thread, term, sizes)
    return np.abs(result)


def _is_exact(name: str, operands: Sequence[Lanes], value: Lanes) -> Lanes:
    if name == "convert":
        return np.asarray(value == operands[0])
    if name in _MATRIX_PRODUCTS:  # whole numbers, of which no partial sum is too large for the type
        magnitude = sum(np.abs(each.astype(np.float32)) for each in operands)
        is_whole = np.logical_and.reduce([each % 1 == 0 for each in np.broadcast_arrays(value, *operands)])
        return np.asarray(is_whole & (magnitude * float(np.finfo(value.dtype).eps) <= 2))
    is_exact = _is_short(value)
    for operand in operands:
        is_short = _is_short(operand)
        is_by_component = operand.shape[:-1] == value.shape[:-1]
        is_exact = is_exact & (is_short if is_by_component else is_short.reshape(-1, operand.shape[-1]).all(axis=0))
    if name == "/":  # a GPU may multiply by a rounded reciprocal
        is_exact = is_exact & (np.abs(np.frexp(operands[1])[0]) == 0.5)
    return np.asarray(is_exact | (value == 0))


def _is_short(array: Lanes) -> Lanes:
    return np.asarray(bits_of(array) & _SPARE_BITS == 0)
