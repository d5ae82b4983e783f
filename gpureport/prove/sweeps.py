"""The `auto` sizes of one sweep as unknowns, and the way from those back to a shape."""

import ast
from collections.abc import Callable

from gpureport.config.model import Shape
from gpureport.plan.sweeps import Combination
from gpureport.prove import formulas as f
from gpureport.prove.formulas import Copy, Formula, Number, Unknown
from gpureport.prove.solver import Model

_MOST_SIZE = 2**32 - 1
Example = Callable[..., Model | bool]  # as the solver gives one, of sizes at which further truths hold too


class FreeSizes:
    def __init__(self, combination: Combination) -> None:
        self.combination = combination
        self.sizes: dict[str, Number] = {}
        # Each size is a count of its multiple, so that what divides it does so exactly.
        self._counts: dict[str, Formula] = {}
        for name, axis in combination.axes.items():
            multiple, most = self._multiple(name), _MOST_SIZE if axis.most is None else min(axis.most, _MOST_SIZE)
            if (low := -(-axis.least // multiple)) < most // multiple:
                self._counts[name] = Unknown(low, most // multiple)
            self.sizes[name] = multiple * self._counts.get(name, low)
        self.unknowns = list(self._counts.values())

    def _multiple(self, name: str) -> int:
        own = self.combination.axes[name].multiple
        for condition in self.combination.conditions:
            match condition.tree:
                case ast.Compare(
                    left=ast.BinOp(left=ast.Name(id=size), op=ast.Mod(), right=ast.Constant(value=int(step))),
                    ops=[ast.Eq()],
                    comparators=[ast.Constant(value=0)],
                ) if size == name and step > 0 and step % own == 0:
                    return step
        return own

    def sample(self) -> Shape:
        least = {name: axis.snap(axis.least, 1) for name, axis in self.combination.axes.items()}
        return next(self.combination.shapes(), None) or self.combination.shape(least)

    def at(self, shape: Shape) -> Copy | None:
        """What puts this shape's numbers into formulas, if it is one of the sweep's."""
        given = {name: size for name in self.sizes if isinstance(size := shape.get(name), int)}
        if len(given) < len(self.sizes):
            return None
        at = Copy(0, {count: given[name] // self._multiple(name) for name, count in self._counts.items()})
        fits = (
            at(x) == given[name] and f.bounds(x)[0] <= given[name] <= f.bounds(x)[1] for name, x in self.sizes.items()
        )
        return at if all(fits) and self.combination.shape(given) == shape else None

    def least(self, example: Example, found: Model) -> dict[str, int]:
        """With as low a sum as the solver can find."""

        def sizes_in(model: Model) -> dict[str, int]:
            return {name: Copy(0, dict(model))(size) for name, size in self.sizes.items()}

        sizes, total = sizes_in(found), f.total((size, 1) for size in self.sizes.values())
        low = f.bounds(total)[0]
        while low < (high := sum(sizes.values())):
            middle = min((low + high) // 2, 16 * low)  # most are small
            if isinstance(better := example(f.at_most(total, middle)), bool):
                low = middle + 1
            else:
                sizes = sizes_in(better)
        return sizes

    def in_words(self) -> str:
        combination = self.combination
        parts = [
            f"{name} from {axis.least:,}"
            + ("" if axis.most is None else f" to {axis.most:,}")
            + (f" in multiples of {axis.multiple:,}" if axis.multiple > 1 else "")
            for name, axis in combination.axes.items()
        ]
        others = f", with {', '.join(combination.fixed)} as listed" if combination.fixed else ""
        where = f", where {combination.check.where.text}" if combination.check.where else ""
        return f"every {' and '.join(parts)}{others}{where}"
