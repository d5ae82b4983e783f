"""Finds the valid WGSL over which wgpu-native 29 ends the whole process, as it translates to SPIR-V."""

from collections.abc import Iterator

from gpureport.engines.interface import CompilerCrashError
from gpureport.wgsl.analysis.references import arguments_to_parts
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import (
    Function,
    Load,
    Term,
    terms_in,
)
from gpureport.wgsl.types import ArrayType, MatrixType, MemoryView, StructType, Type, without_arrays


def refuse_what_aborts(kernel: Kernel) -> None:
    for function in kernel.functions:
        for term, cause in fatal_terms(function):
            raise CompilerCrashError(f"it would crash on {cause}", kernel.module.source.place(term.start).location)


def fatal_terms(function: Function) -> Iterator[tuple[Term, str]]:
    for argument in arguments_to_parts(function):
        if isinstance(argument.type, MemoryView) and argument.type.space in ("function", "private"):
            yield argument, "an argument that is a pointer to a member or an element"
    for load in filter(_loads_mixed_uniform, terms_in(function.body)):
        yield load, "a load of a whole uniform struct that has a matrix of two rows"


def _loads_mixed_uniform(term: Term) -> bool:
    view = term.operands[0].type if isinstance(term, Load) else None
    if not (isinstance(view, MemoryView) and view.space == "uniform"):
        return False
    type_ = without_arrays(view.store)
    members = [member.type for member in type_.members] if isinstance(type_, StructType) else []
    return any(map(_has_two_rows, members)) and not all(map(_holds_two_rows, members))


def _has_two_rows(type_: Type) -> bool:
    return isinstance(type_, MatrixType) and type_.element.count == 2


def _holds_two_rows(type_: Type) -> bool:
    if isinstance(type_, StructType):
        return any(_holds_two_rows(member.type) for member in type_.members)
    return _holds_two_rows(type_.element) if isinstance(type_, ArrayType) else _has_two_rows(type_)
