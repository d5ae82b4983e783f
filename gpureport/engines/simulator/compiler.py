"""Turns a kernel into code for threads."""

from functools import lru_cache, partial

from msgspec import Struct

from gpureport.engines.simulator.assembler import Assembler
from gpureport.engines.simulator.expressions import ExpressionCompiler
from gpureport.engines.simulator.grid import BUILTIN_VALUES
from gpureport.engines.simulator.machine import BasicBlock, Thread
from gpureport.engines.simulator.statements import StatementCompiler
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Alias, Assign, Declare, Load, Use, Variable
from gpureport.wgsl.syntax.nodes import room_for_deep_trees
from gpureport.wgsl.types import ArrayType, DataType, StructType, runtime_array
from gpureport.wgsl.values import Value

_MAX_REGISTER_BYTES = 64
_MAX_VALUE_BYTES = 64 << 20


class Code(Struct, frozen=True):
    start: BasicBlock
    registers: int
    bytes_per_workgroup: int  # about


@lru_cache(256)
def compiled(kernel: Kernel, reports_operations: bool) -> Code:
    """Raises ShaderError for a kernel that it cannot run."""
    _require_complete(kernel)
    statements = kernel.statements
    # Only a variable that is always written whole, and that nothing points to, can live in a register.
    parts = [each.target for each in statements if isinstance(each, Assign) and not isinstance(each.target, Use)]
    aliases = [term for term in kernel.terms if isinstance(term, Alias)]
    in_memory = {route_to(reference).holder for reference in (*parts, *aliases)}

    def in_register(variable: Variable) -> bool:
        is_small = variable.type.size <= _MAX_REGISTER_BYTES and not isinstance(variable.type, ArrayType)
        return variable.space in ("function", "private") and is_small and variable not in in_memory

    out = Assembler(kernel.functions)
    privates = [variable for variable in kernel.variables if variable.space == "private"]
    expressions = ExpressionCompiler(kernel.module.source, out, in_register, reports_operations)
    compiler = StatementCompiler(out, expressions, in_register, privates)
    with room_for_deep_trees():
        for function in kernel.functions:
            out.place(out.starts[function])
            if function is kernel.entry:
                _receive_builtins(kernel, out)
                for variable in privates:
                    compiler.declare(variable, variable.initializer)
            compiler.function(function)
    held = [*privates, *(each.target for each in statements if isinstance(each, Declare))]
    types = [each.type for each in (*held, *(term for term in kernel.terms if isinstance(term, Load)))]
    lane_bytes = 64 + 2 * sum(type_.size for type_ in types if isinstance(type_, DataType))
    shared_bytes = sum(variable.type.size for variable in kernel.workgroup_variables)
    return Code(out.starts[kernel.entry], len(out.registers), kernel.invocations * lane_bytes + shared_bytes)


def _require_complete(kernel: Kernel) -> None:
    source = kernel.module.source
    for error in (*kernel.errors, *kernel.program.failed_assertions()):
        raise error.with_traceback(None)
    for override in kernel.unset_overrides:
        raise source.error(f"override '{override.name}' has no value; set it under `overrides`", override.start)
    for term in kernel.terms:
        if isinstance(term.type, DataType) and (term.type.size > _MAX_VALUE_BYTES or runtime_array(term.type)):
            raise source.error(f"a value of {term.type} is too large to simulate", term.start)
    for each in (each for parameter in kernel.entry.parameters for each in kernel.builtin_inputs(parameter)):
        if each.builtin not in BUILTIN_VALUES:
            raise source.error(f"'{each.name.text}' is not a built-in value of compute shaders", each.start)


def _receive_builtins(kernel: Kernel, out: Assembler) -> None:
    def values(names: list[str], is_struct: bool, thread: Thread) -> Value:
        members = tuple(map(thread.part.grid.builtin, names))
        return members if is_struct else members[0]

    for parameter in kernel.entry.parameters:
        names = [each.builtin or "" for each in kernel.builtin_inputs(parameter)]
        out.keep(partial(values, names, isinstance(parameter.type, StructType)), out.register(parameter))
