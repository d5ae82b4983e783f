"""How large a case's buffers and its reference would be, found without making its data."""

import ast
import contextlib
import math
from typing import Any

import numpy as np

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Hook
from gpureport.errors import UserError
from gpureport.numerics.dtypes import stored_as
from gpureport.plan.blueprint import blueprint_of, static_passes
from gpureport.plan.buffers.tensors import buffer_bytes
from gpureport.plan.placement import place
from gpureport.plan.scope import Scope, ShapeUnknownError
from gpureport.records import replace


def largest_buffer_bytes(scope: Scope) -> int:
    """Of those whose shape the config gives. Where the shader cannot be read here, elements are taken to be words."""
    with contextlib.suppress(UserError):
        if passes := static_passes(scope):
            blueprint = blueprint_of(scope, passes)
            specs = [*blueprint.inputs.values(), *blueprint.scratch.values(), *scope.check.outputs.values()]
            typed = [(spec, blueprint.type_of(spec.name)) for spec in specs if spec.shape]
            tensors = [(type_, place(scope, spec, type_, scope.shape_of(spec) or ())) for spec, type_ in typed]
            return max((buffer_bytes(type_, tensor.records) for type_, tensor in tensors), default=0)
    sizes = [0]
    for spec in (scope.check.scratch | scope.check.outputs | scope.check.inputs).values():
        with contextlib.suppress(ShapeUnknownError):
            span = scope.lay_out(spec, scope.shape_of(spec) or ()).span
            sizes.append(span * (stored_as(scope.dtype(spec.dtype)).itemsize if spec.dtype else 4))
    return max(sizes)


def largest_array(small: Scope, doubled: Scope, factor: float) -> float:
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
