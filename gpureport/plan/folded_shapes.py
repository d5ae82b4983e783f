"""The large shapes that `auto` adds: one just past each fold in a check's dispatches, as cheap as it can be."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct, field

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Auto, Check, Shape, kernel_passes
from gpureport.errors import UserError
from gpureport.plan.folds import Fold, find_fold
from gpureport.plan.footprint import largest_array, largest_buffer_bytes
from gpureport.plan.limits import WEBGPU_LIMITS
from gpureport.plan.scope import Scope
from gpureport.plan.sizes import Sizes, nearest_allowed
from gpureport.plan.sweeps import Combination, combinations

_BINDING_BYTES = WEBGPU_LIMITS["max_storage_buffer_binding_size"]
_SMALL_SIZES = (3, 1)  # for the other variables. 1 hides faults in strides, so it is the last resort.
_SAMPLE_SIZE = 64


class FoldedShapes(Struct):
    shapes: list[Shape] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def folded_shapes(check: Check, usual: Sequence[Shape]) -> FoldedShapes:
    """`usual` are the shapes that the check has anyway."""
    found = FoldedShapes()
    counts = (spec.dispatch for spec in kernel_passes(check.passes))
    dispatches = {each.text: each for each in counts if isinstance(each, Expression)}.values()
    sweeps = [sweep for sweep in check.sweeps if any(isinstance(values, Auto) for values in sweep.values())]
    for combination in (each for sweep in sweeps for each in combinations(check, sweep)):
        for dispatch in dispatches:
            search = _Search(combination, dispatch, usual)
            if sizes := search.cheapest():
                shape = combination.shape(sizes)
                found.shapes += [shape] * (shape not in (*usual, *found.shapes))
            elif search.too_large:
                at = Scope(check, combination.shape(search.too_large)).at()
                found.left_out.append(
                    f"`auto` left out the fold in `dispatch`{at}, where a buffer or an array of the"
                    f" reference would be over {_BINDING_BYTES >> 20} MiB"
                )
    return found


class _Search(Struct):
    combination: Combination
    dispatch: Expression
    usual: Sequence[Shape]
    too_large: Sizes | None = None

    def cheapest(self) -> Sizes | None:
        axes, conditions = self.combination.axes, self.combination.conditions
        for small in _SMALL_SIZES:
            least = {name: axis.snap(small, 1) for name, axis in axes.items()}
            if not any(self._fold(least, name) for name in axes):
                return None
            base, costs = nearest_allowed(least, axes, conditions) or least, []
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
            allowed = nearest_allowed(sizes, axes, self.combination.conditions)
            if allowed and allowed[name] >= fold.first:
                yield allowed, name

    def _is_reached(self, name: str, fold: Fold) -> bool:
        listed = {key: value for key, value in self.combination.fixed.items() if not isinstance(value, Expression)}
        alike = (shape.get(name) for shape in self.usual if listed.items() <= shape.items())
        return any(isinstance(size, int) and size >= fold.first for size in alike)

    def _scope(self, sizes: Sizes) -> Scope:
        return Scope(self.combination.check, self.combination.shape(sizes))

    def _fold(self, base: Sizes, name: str) -> Fold | None:
        multiple = self.combination.axes[name].multiple

        @cache
        def counts(size: int) -> list[int]:
            scope = self._scope(base | {name: -(-size // multiple) * multiple})
            return [math.ceil(count) for count in (*scope.numbers(self.dispatch), 1, 1, 1)[:3]]

        try:
            return find_fold(counts, base[name])
        except (UserError, OverflowError):
            return None

    def _bytes(self, sizes: Sizes, grown: str) -> float:
        sample = _SAMPLE_SIZE * self.combination.axes[grown].multiple
        if (size_bytes := largest_buffer_bytes(self._scope(sizes))) > _BINDING_BYTES:
            return size_bytes
        small, doubled = (self._scope(sizes | {grown: size}) for size in (sample, 2 * sample))
        return max(size_bytes, 4 * largest_array(small, doubled, sizes[grown] / sample))
