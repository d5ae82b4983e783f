"""The large shapes that `auto` adds: one just past each fold in a check's dispatches, as cheap as it can be.

A fold is the size at which a dispatch puts its workgroups onto another axis, or stops adding them. What a shape would
cost in buffers and in the reference is found without making its data.
"""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Auto, Check, Hook, Shape, kernel_passes
from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS
from gpureport.errors import UserError
from gpureport.numerics.dtypes import stored_as
from gpureport.plan.blueprint import static_blueprint
from gpureport.plan.buffers import buffer_bytes
from gpureport.plan.limits import WEBGPU_LIMITS
from gpureport.plan.placement import place
from gpureport.plan.scope import Scope, ShapeUnknownError
from gpureport.plan.sweeps import Combination, Sizes, combinations
from gpureport.records import replace

_BINDING_BYTES = WEBGPU_LIMITS["max_storage_buffer_binding_size"]
_SMALL_SIZES = (3, 1)  # for the other variables. 1 hides faults in strides, so it is the last resort.
_SAMPLE_SIZE = 64

_Counts = Callable[[int], list[int]]  # of one pass's workgroups, at a size of one variable

_LEAST_FOLD = 256  # workgroups on the axis that is full
_LEAST_CAP = 32767  # a lower cap on a lone axis is tuning, and no way round WebGPU's limit
_FAR = 1 << 31


def folded_shapes(check: Check, usual: Sequence[Shape]) -> tuple[list[Shape], list[str]]:
    """`usual` are the shapes that the check has anyway. Also gives a note for each fold that is left out."""
    shapes, left_out = list[Shape](), list[str]()
    counts = (spec.dispatch for spec in kernel_passes(check.passes))
    dispatches = {each.text: each for each in counts if isinstance(each, Expression)}.values()
    sweeps = [sweep for sweep in check.sweeps if any(isinstance(values, Auto) for values in sweep.values())]
    for combination in (each for sweep in sweeps for each in combinations(check, sweep)):
        for dispatch in dispatches:
            search = _Search(combination, dispatch, usual)
            if sizes := search.cheapest():
                if (shape := combination.shape(sizes)) not in (*usual, *shapes):
                    shapes.append(shape)
            elif search.too_large:
                at = Scope(check, combination.shape(search.too_large)).at()
                left_out.append(
                    f"`auto` left out the fold in `dispatch`{at}, where a buffer or an array of the"
                    f" reference would be over {_BINDING_BYTES >> 20} MiB"
                )
    return shapes, left_out


class _Search(Struct):
    combination: Combination
    dispatch: Expression
    usual: Sequence[Shape]
    too_large: Sizes | None = None

    def cheapest(self) -> Sizes | None:
        axes = self.combination.axes
        for small in _SMALL_SIZES:
            least = {name: axis.snap(small, 1) for name, axis in axes.items()}
            if not any(self._fold(least, name) for name in axes):
                return None
            base, costs = self.combination.nearest_allowed(least) or least, []
            for name in axes:
                with contextlib.suppress(UserError):  # the config has no meaning at such a size
                    costs += [(self._bytes(sizes, grown), sizes) for sizes, grown in self._past_fold(base, [name])]
            if costs:
                size_bytes, sizes = min(costs, key=lambda cost: cost[0])
                if size_bytes <= _BINDING_BYTES:
                    return sizes
                self.too_large = sizes
        return None

    def _past_fold(self, base: Sizes, grown: list[str]) -> Iterator[tuple[Sizes, str]]:
        """Grows the last variable. Where its `max` stops it short, another takes over."""
        axes, name = self.combination.axes, grown[-1]
        if not (fold := self._fold(base, name)):
            return
        sizes = base | {name: axes[name].snap(fold.size, 1)}
        if sizes[name] < fold.first:
            if other := next((other for other in axes if other not in grown and self._fold(sizes, other)), None):
                yield from self._past_fold(sizes, [*grown, other])
        elif len(grown) > 1 or not self._is_reached(name, fold):
            allowed = self.combination.nearest_allowed(sizes)
            if allowed and allowed[name] >= fold.first:
                yield allowed, name

    def _is_reached(self, name: str, fold: _Fold) -> bool:
        listed = {key: value for key, value in self.combination.fixed.items() if not isinstance(value, Expression)}
        alike = (shape.get(name) for shape in self.usual if listed.items() <= shape.items())
        return any(isinstance(size, int) and size >= fold.first for size in alike)

    def _scope(self, sizes: Sizes) -> Scope:
        return Scope(self.combination.check, self.combination.shape(sizes))

    def _fold(self, base: Sizes, name: str) -> _Fold | None:
        multiple = self.combination.axes[name].multiple

        @cache
        def counts(size: int) -> list[int]:
            scope = self._scope(base | {name: -(-size // multiple) * multiple})
            return [math.ceil(count) for count in (*scope.numbers(self.dispatch), 1, 1, 1)[:3]]

        try:
            return _find_fold(counts, base[name])
        except (UserError, OverflowError):
            return None

    def _bytes(self, sizes: Sizes, grown: str) -> float:
        sample = _SAMPLE_SIZE * self.combination.axes[grown].multiple
        if (size_bytes := _largest_buffer_bytes(self._scope(sizes))) > _BINDING_BYTES:
            return size_bytes
        small, doubled = (self._scope(sizes | {grown: size}) for size in (sample, 2 * sample))
        return max(size_bytes, 4 * _largest_array(small, doubled, sizes[grown] / sample))


class _Fold(Struct, frozen=True):
    first: int  # the least size that is past it
    size: int  # an odd number of workgroups just past it, which no grid of two rows holds without one to spare


def _find_fold(counts: _Counts, start: int) -> _Fold | None:
    """It only evaluates the counts, so it does not matter how the fold is spelt."""
    near, far = counts(start), counts(_FAR)
    moving = [axis for axis in range(3) if far[axis] != near[axis]]
    for axis in moving:
        if fold := _spill(counts, start, axis):
            return fold
    if len(moving) == 1:
        return _cap(counts, start, moving[0])
    return _square(counts, start) if moving else None


def _spill(counts: _Counts, start: int, axis: int) -> _Fold | None:
    """This axis starts to grow where another is full."""
    initial = counts(start)[axis]
    first = _first(lambda size: counts(size)[axis] != initial, start)
    before, later = counts(first - 1), counts(4 * first)
    full = max((other for other in range(3) if other != axis), key=before.__getitem__)
    if before[full] < _LEAST_FOLD or later[full] > 1.5 * before[full]:
        return None
    return _past(first, before[full])


def _cap(counts: _Counts, start: int, axis: int) -> _Fold | None:
    """The only axis stops growing, so the kernel has to loop or a later pass takes the rest."""
    cap = counts(_FAR)[axis]
    if cap < _LEAST_CAP or counts(_FAR // 2)[axis] != cap:
        return None
    reached = _first(lambda size: counts(size)[axis] >= cap, start)
    return _past(reached + max(1, round((reached - 1) / (cap - 1))), cap)


def _square(counts: _Counts, start: int) -> _Fold | None:
    """The axes share the workgroups at every size. In a grid over a square matrix, each grows in proportion."""
    if math.prod(counts(_FAR)) <= MAX_GROUPS_ON_AN_AXIS:
        return None
    side = math.isqrt(MAX_GROUPS_ON_AN_AXIS + 1)
    first = _first(lambda size: math.prod(counts(size)) > side * side, start)
    is_shared = all(later < 3 * now for now, later in zip(counts(first), counts(4 * first), strict=True))
    return _Fold(first, first) if is_shared else None


def _past(first: int, groups: int) -> _Fold:
    per_group = max(1, round((first - 1) / groups))
    return _Fold(first, first + per_group * (1 if groups % 2 else 2))


def _first(holds: Callable[[int], bool], start: int) -> int:
    low, high = start, max(2 * start, 2)
    while high < _FAR and not holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _largest_buffer_bytes(scope: Scope) -> int:
    """Of those whose shape the config gives. Where the shader cannot be read here, elements are taken to be words."""
    with contextlib.suppress(UserError):
        if blueprint := static_blueprint(scope):
            specs = [*blueprint.inputs.values(), *blueprint.scratch.values(), *scope.check.outputs.values()]
            typed = [(spec, blueprint.type_of(spec.name)) for spec in specs if spec.shape]
            tensors = [(type_, place(scope, spec, type_, scope.shape_of(spec) or ())) for spec, type_ in typed]
            return max((buffer_bytes(type_, tensor.records) for type_, tensor in tensors), default=0)
    sizes = [0]
    for spec in scope.specs.values():
        with contextlib.suppress(ShapeUnknownError):
            span = scope.lay_out(spec, scope.shape_of(spec) or ()).span
            sizes.append(span * (stored_as(scope.dtype(spec.dtype)).itemsize if spec.dtype else 4))
    return max(sizes)


def _largest_array(small: Scope, doubled: Scope, factor: float) -> float:
    """The most elements in any array of the reference, at `factor` times the size that `doubled` has twice."""
    before, after = _array_sizes(small), _array_sizes(doubled)
    growths = ((size, math.log2(after[node] / size)) for node, size in before.items() if size and after.get(node))
    return max((size * factor ** round(power) for size, power in growths), default=0)


def _array_sizes(scope: Scope) -> dict[ast.expr, int]:
    """Each part of each expression is tried on zeros. One that cannot be is left out."""
    check = scope.check
    sizes: dict[ast.expr, int] = {}
    data: dict[str, Any] = {}
    for name, spec in check.inputs.items():
        with contextlib.suppress(UserError):
            if spec.shape:
                data[name] = np.broadcast_to(np.int32(0), scope.shape_of(spec) or ())
    sources = [(name, spec.value) for name, spec in check.inputs.items()]
    for name, source in [*sources, *(() if isinstance(check.expect, Hook) else check.expect.items())]:
        if not isinstance(source, Expression):
            continue
        for node in ast.walk(source.tree):
            if isinstance(node, ast.BinOp | ast.Call | ast.Compare | ast.Subscript):
                with contextlib.suppress(UserError):
                    result = evaluate(replace(source, tree=node), scope, data)
                    sizes[node] = getattr(result, "size", 0)
                    if node is source.tree:
                        data.setdefault(name, result)
    return sizes
