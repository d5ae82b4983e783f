"""A check's ranges, precision and tolerances at one shape."""

import math

from gpureport.config.model import TensorSpec, Tolerance
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import DType, Precision, is_bf16, precision_of
from gpureport.numerics.tolerance import Figures
from gpureport.numerics.values import Range, representable_range, texel_draw
from gpureport.plan.scope import Scope


def input_range(scope: Scope, spec: TensorSpec, dtype: DType) -> Range | None:
    if spec.range is None:
        return None
    if len(ends := scope.numbers(spec.range)) != 2 or ends[0] > ends[1]:
        raise spec.range.error(f"`range` is [least, greatest], and this is {ends}{scope.at()}")
    try:
        representable_range(dtype, (ends[0], ends[1]))
        if format_ := scope.format_of(spec.name):
            texel_draw(format_, (), (ends[0], ends[1]))
    except ValueError as error:
        raise spec.range.error(str(error)) from None
    return ends[0], ends[1]


def stated_precision(scope: Scope) -> Precision | None:
    if not (word := scope.check.precision):
        return None
    if (chosen := scope.dtype(word)).kind != "f" or is_bf16(chosen):
        raise ConfigError("`precision` is f32 or f16", word.location)
    return precision_of(chosen)


def tolerance_figures(scope: Scope, tolerance: Tolerance | None) -> Figures | None:
    if tolerance is None or tolerance.mode != "figures":
        return None
    figures = {name: scope.number(expression) for name, expression in tolerance.figures.items()}
    for name, figure in figures.items():
        if not 0 <= figure < math.inf:
            raise tolerance.figures[name].error("a tolerance is finite and not negative")
    return Figures(**figures)
