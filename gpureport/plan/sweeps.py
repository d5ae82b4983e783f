"""Expands `shapes` and `where` into the list of a check's shapes."""

import ast
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Auto, Check, Shape, Sweep
from gpureport.errors import ConfigError
from gpureport.plan.scope import Scope
from gpureport.plan.sizes import Axis, Condition, Sizes, awkward_sizes
from gpureport.records import replace

MAX_CASES = 100_000
_STAND_IN = 64  # for an `auto` variable, while the shader is read for its tile sizes


def shape_label(shape: Shape) -> str:
    parts = [f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in shape.items()]
    return f"[{','.join(parts)}]" if shape else ""


def least_count(sweeps: Sequence[Sweep]) -> int:
    """About how many shapes there are before `where`, found without listing them."""
    return sum(
        math.prod(len(values) for values in sweep.values() if not isinstance(values, Auto))
        * (8 if any(isinstance(values, Auto) for values in sweep.values()) else 1)
        for sweep in sweeps
    )


def expand_shapes(check: Check, sweeps: Sequence[Sweep]) -> list[Shape]:
    shapes = {shape_label(shape): shape for sweep in sweeps for shape in _expand(check, sweep)}
    if not shapes and check.where:
        raise check.where.error("no shape meets this condition")
    return list(shapes.values())


class Combination(Struct, frozen=True):
    """One choice among a sweep's listed values, with its `auto` variables still open."""

    check: Check
    sweep: Sweep
    fixed: dict[str, Any]
    axes: dict[str, Axis]
    conditions: list[Condition]

    def shape(self, sizes: Sizes) -> Shape:
        resolved = _resolved(self.check, self.fixed | sizes)
        return {name: resolved[name] for name in self.sweep}


def _expand(check: Check, sweep: Sweep) -> Iterator[Shape]:
    for each in combinations(check, sweep):
        for row in awkward_sizes(each.axes, each.conditions) if each.axes else [{}]:
            if all(test(row) for test in each.conditions):
                yield each.shape(row)


def combinations(check: Check, sweep: Sweep) -> Iterator[Combination]:
    listed = {name: values for name, values in sweep.items() if not isinstance(values, Auto)}
    autos = {name: auto for name, auto in sweep.items() if isinstance(auto, Auto)}
    parts = _conjuncts(check.where)
    stand_ins = dict.fromkeys(autos, _STAND_IN)
    for values in itertools.product(*listed.values()):
        fixed: dict[str, Any] = dict(zip(listed, values, strict=True))
        conditions = [_condition(check, fixed, part) for part in parts]
        axes = {}
        if autos:
            scope = Scope(check, _resolved(check, fixed | stand_ins))
            axes = {name: _axis(scope, name, auto) for name, auto in autos.items()}
            # A condition on listed values alone cannot be met by moving an `auto` size.
            settled = {name for name, value in fixed.items() if not isinstance(value, Expression)} - set(check.defaults)
            if not all(test(stand_ins) for test, part in zip(conditions, parts, strict=True) if part.names <= settled):
                continue
        yield Combination(check, sweep, fixed, axes, conditions)


def _axis(scope: Scope, name: str, auto: Auto) -> Axis:
    from gpureport.plan.tiles import tile_sizes  # only `auto` needs the WGSL front end, which is slow to load

    least, most, multiple = (scope.integer(end) if end else None for end in (auto.min, auto.max, auto.multiple_of))
    axis = Axis(1 if least is None else least, most, multiple or 1, tile_sizes(scope, name))
    if multiple == 0 or axis.snap(axis.least, 1) < axis.least:
        raise ConfigError(f"no size of '{name}' is within these limits", auto.location)
    return axis


def _conjuncts(where: Expression | None) -> list[Expression]:
    if where is None:
        return []
    tree = where.tree
    is_conjunction = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
    parts = tree.values if isinstance(tree, ast.BoolOp) and is_conjunction else getattr(tree, "elts", [tree])
    return [
        replace(
            where, tree=part, names=where.names & {node.id for node in ast.walk(part) if isinstance(node, ast.Name)}
        )
        for part in parts
    ]


def _condition(check: Check, fixed: dict[str, Any], part: Expression) -> Condition:
    return lambda sizes: bool(Scope(check, _resolved(check, fixed | sizes)).number(part))


def _resolved(check: Check, variables: dict[str, Any]) -> Shape:
    """With each variable that is a formula of the others worked out."""
    waiting = {name: value for name, value in variables.items() if isinstance(value, Expression)}
    known = {name: value for name, value in variables.items() if name not in waiting}
    while waiting:
        name = next((name for name, formula in waiting.items() if not formula.names & waiting.keys()), None)
        if name is None:
            raise next(iter(waiting.values())).error("these shape variables depend on each other")
        constants = {key: value for key, value in check.defaults.items() if not isinstance(value, Expression)}
        value = Scope(replace(check, defaults={}), constants | known).number(waiting.pop(name))
        known[name] = int(value) if isinstance(value, float) and value.is_integer() else value
    return known
