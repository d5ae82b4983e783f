"""The sizes that a check's kernels work in, for `auto` to pick its awkward ones around."""

import ast
import contextlib
from collections.abc import Iterator

from gpureport.config.expressions.syntax import Expression, function_name
from gpureport.config.model import Hook, kernel_passes
from gpureport.errors import UserError
from gpureport.plan.kernels import load_kernel
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.types import ArrayType


def tile_sizes(scope: Scope, variable: str) -> list[int]:
    """First what `dispatch` divides the variable by, then the kernels' own sizes. Hooks are not run for this."""
    passes = kernel_passes(scope.check.passes)
    counts = [spec.dispatch for spec in passes if isinstance(spec.dispatch, Expression)]
    sizes = [size for dispatch in counts for size in _divisors(scope, dispatch, variable)]
    for spec in passes:
        if not isinstance(spec.wgsl, Hook):
            with contextlib.suppress(UserError):  # reported when the case is validated or run
                sizes += _kernel_sizes(load_kernel(scope, spec))
    return sizes


def _divisors(scope: Scope, dispatch: Expression, variable: str) -> Iterator[int]:
    for node in ast.walk(dispatch.tree):
        match node:
            case ast.BinOp(left=dividend, op=ast.Div() | ast.FloorDiv(), right=divisor):
                pass
            case ast.Call(args=[dividend, divisor]) if function_name(node.func) == "cdiv":
                pass
            case _:
                continue
        if any(isinstance(name, ast.Name) and name.id == variable for name in ast.walk(dividend)):
            with contextlib.suppress(UserError):
                yield scope.integer(replace(dispatch, tree=divisor))


def _kernel_sizes(kernel: Kernel) -> Iterator[int]:
    yield from kernel.workgroup_size
    yield from (size for size in kernel.integer_constants if 4 <= size <= 1024)
    for variable in kernel.workgroup_variables:
        if isinstance(variable.type, ArrayType) and (variable.type.count or 0) <= 1024:
            yield variable.type.count or 0
