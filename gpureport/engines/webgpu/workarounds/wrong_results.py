"""Rewrites the valid WGSL that wgpu-native 29 accepts, and then runs wrongly."""

from collections.abc import Iterator
from math import prod

from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Edit, Rewrite, on_one_line
from gpureport.wgsl.semantics.tree import Declare, Loop, statements_in
from gpureport.wgsl.syntax.nodes import DeclarationSyntax, Module, StructSyntax
from gpureport.wgsl.types import ArrayType, DataType, ScalarType, StructType, without_arrays


def correct_results(kernel: Kernel) -> Rewrite:
    aligned: dict[StructType, list[Edit]] = {}
    for variable in kernel.buffers:
        _align_nested_structs(kernel.module, variable.type, aligned)
    edits = [*_initialise_variables(kernel), *(edit for own in aligned.values() for edit in own)]
    return Rewrite(tuple(edits), before=_clear_workgroup_memory(kernel))


def _initialise_variables(kernel: Kernel) -> Iterator[Edit]:
    """wgpu-native 29 zeroes a `var` once for each call, where WGSL does on each pass of a loop."""
    for function in kernel.functions:
        loop_end = 0
        for statement in statements_in(function.body):
            if isinstance(statement, Loop):
                loop_end = max(loop_end, statement.end)
            elif isinstance(statement, Declare) and not statement.value and statement.start < loop_end:
                yield Edit.insert(statement.end, f" = {on_one_line(kernel.module.source, statement.syntax.type)}()")


def _align_nested_structs(module: Module, type_: DataType, done: dict[StructType, list[Edit]]) -> None:
    """wgpu-native 29 places a struct within another as if none of its members had an @align."""
    if not isinstance(struct := without_arrays(type_), StructType) or struct in done:
        return
    syntax, done[struct] = module.declarations[struct.name], []
    fields: tuple[DeclarationSyntax, ...] = syntax.members if isinstance(syntax, StructSyntax) else ()
    for member, field in zip(struct.members, fields, strict=True):
        if isinstance(without_arrays(member.type), StructType) and "align" not in field.attributes:
            done[struct].append(Edit.insert(field.name.start, f"@align({member.type.align}) "))
        _align_nested_structs(module, member.type, done)


def _clear_workgroup_memory(kernel: Kernel) -> str:
    """wgpu-native 29 builds its pipelines with zero_initialize_workgroup_memory off."""
    statements = []
    for variable in kernel.workgroup_variables:
        for store, count in _zero_stores(variable.name, variable.type, ()):
            start = "gpureport_i = gpureport_real_local_invocation_index"
            if count <= kernel.invocations:
                statements.append(f"{{ let {start}; if gpureport_i < {count}u {{ {store} }} }}")
            else:
                step = f"gpureport_i += {kernel.invocations}u"
                statements.append(f"for (var {start}; gpureport_i < {count}u; {step}) {{ {store} }}")
    return "\n    ".join([*statements, "workgroupBarrier();\n"]) if statements else ""


def _zero_stores(target: str, type_: DataType, counts: tuple[int, ...]) -> Iterator[tuple[str, int]]:
    """Statements that each zero element `gpureport_i` of a part of the variable, and how many elements it has."""
    if isinstance(type_, StructType):
        for member in type_.members:
            yield from _zero_stores(f"{target}.{member.name}", member.type, counts)
    elif isinstance(type_, ArrayType):
        count = type_.count or 1
        index = f"gpureport_i / {prod(counts)}u % {count}u"
        yield from _zero_stores(f"{target}[{index}]", type_.element, (*counts, count))
    elif isinstance(type_, ScalarType) and type_.atomic:
        yield f"atomicStore(&{target}, {type_.name}());", prod(counts)
    else:
        yield f"{target} = {type_}();", prod(counts)
