"""Where a shader rounds to f16, and whether it then uses what it has rounded."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache

from gpureport.wgsl.analysis.influence import reachable
from gpureport.wgsl.analysis.references import Holder, route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.types import DataType, MemoryView, Type, scalars_in
from gpureport.wgsl.values import arrays_of

# These give one of their operands with either sign, or a whole number near one.
_EXACT = frozenset(
    {"construct", "convert", "select", "bitcast", "transpose", "abs", "min", "max", "clamp", "saturate", "sign", "step"}
    | {"negate", "floor", "ceil", "trunc", "round", "workgroupUniformLoad", "subgroupMin", "subgroupMax"}
    | {matrices.LOAD, matrices.FILL}
)
_EXACT_FAMILIES = ("subgroupShuffle", "subgroupBroadcast", "quad")
_ROUNDED = "rounded"  # what a value depends on if it was rounded on the way
_Edge = tuple[Hashable, Hashable]  # an origin, and what takes its value


def holds_f16(type_: Type) -> bool:
    type_ = type_.store if isinstance(type_, MemoryView) else type_
    return isinstance(type_, DataType) and any(scalar.name == "f16" for scalar in scalars_in(type_))


def _narrows(term: tree.Term) -> bool:
    return _is_named(term, "convert") and holds_f16(term.type) and not holds_f16(term.operands[0].type)


def _is_named(term: tree.Term, name: str) -> bool:
    return isinstance(term, tree.Operation) and term.name == name


@lru_cache(256)
def arithmetic_sites(kernel: Kernel) -> tuple[tree.Term, ...]:
    """Operations that compute in f16. That of a compound assignment is its target."""
    operations = (term for term in kernel.terms if isinstance(term, tree.Operation) and holds_f16(term.type))
    updated = (each.target for each in kernel.statements if isinstance(each, tree.Assign) and each.operation)
    return (
        *(term for term in operations if term.name not in _EXACT and not term.name.startswith(_EXACT_FAMILIES)),
        *kernel.calls("quantizeToF16"),
        *(target for target in updated if holds_f16(tree.stored_type(target))),
    )


def rounding_sites(kernel: Kernel) -> list[tree.Term]:
    return [*arithmetic_sites(kernel), *filter(_narrows, kernel.terms)]


Passes = Iterable[tuple[Kernel, Mapping[tree.Variable, str]]]  # each with the names of its buffers


def stages_f16(passes: Passes, is_packed: bool = False) -> bool:
    """Whether a value that was narrowed to f16, or an f16 constant, may be widened again.

    With `is_packed`, whether a word from `pack2x16float` may be unpacked again. It follows assignments whatever their
    order, so it may find too much, and never too little.
    """
    feeds: dict[Hashable, set[Hashable]] = defaultdict(set)
    for kernel, buffers in passes:
        for origin, holder in _flows(kernel, buffers, is_packed):
            feeds[origin].add(holder)
    reached = reachable(feeds[_ROUNDED], feeds)
    return any(isinstance(holder, tree.Operation) and _widens(holder, is_packed) for holder in reached)


def _widens(term: tree.Operation, is_packed: bool) -> bool:
    if is_packed:
        return term.name == "unpack2x16float" or (term.name == "bitcast" and holds_f16(term.type))
    takes_f16 = any(holds_f16(operand.type) for operand in term.operands)
    return takes_f16 and not holds_f16(term.type) and term.name not in ("bitcast", "arrayLength", matrices.STORE)


def _flows(kernel: Kernel, buffers: Mapping[tree.Variable, str], is_packed: bool) -> Iterator[_Edge]:
    """What each term, variable, parameter and function's result may take its value from."""
    for term in kernel.terms:
        yield from ((origin, term) for origin in _origins(term, is_packed))
        if isinstance(term, tree.Call):
            for argument, parameter in zip(term.operands, term.function.parameters, strict=True):
                yield from _passed(argument, parameter)
    for function in kernel.functions:
        for statement in tree.statements_in(function.body):
            if isinstance(statement, tree.Declare) and statement.value:
                yield from _passed(statement.value, statement.target)
            elif isinstance(statement, tree.Jump) and statement.value:
                yield statement.value, function
            elif isinstance(statement, tree.Assign) and (local := _local_behind(statement.target)):
                yield statement.value, local
    for access in kernel.analysis.accesses:
        memory = buffers.get(access.variable, access.variable)
        if access.reads:
            yield memory, access.reference
        if access.writes:
            yield from ((term, memory) for term in tree.terms_of(access.statement)[-1:])


def _origins(term: tree.Term, is_packed: bool) -> Iterator[Hashable]:
    if isinstance(term, tree.Call):
        yield term.function
    elif isinstance(term, tree.Use):
        yield term.target
    elif _is_named(term, "pack2x16float") if is_packed else _narrows(term) or _is_inexact_f16(term):
        yield _ROUNDED
    else:
        yield from term.operands


def _passed(value: tree.Term, target: Holder) -> Iterator[_Edge]:
    yield value, target
    if local := _local_behind(value):
        yield target, local  # what is stored through a pointer lands in its variable


def _local_behind(reference: tree.Term) -> Holder | None:
    """A function's own variable, or a pointer into one. The analysis of accesses has only the module's."""
    is_local = isinstance(reference.type, MemoryView) and reference.type.space == "function"
    return route_to(reference).holder if is_local else None


def _is_inexact_f16(term: tree.Term) -> bool:
    """Zero and other whole numbers are taken to be meant as they are."""
    arrays = arrays_of(term.value) if isinstance(term, tree.Constant) and holds_f16(term.type) else []
    return any((array % 1).any() for array in arrays)
