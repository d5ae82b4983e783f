"""Where numbers decide something: which element is used, which way a branch goes, or which integer a float becomes."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from gpureport.wgsl.analysis.nondeterminism import is_param
from gpureport.wgsl.analysis.references import Holder, route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import DataType, Type, scalars_in

_CUTS = ("floor", "ceil", "trunc", "==", "!=")
_WRAPS = ("fract", "modf", "%")  # which keep what a cut drops


def _is_float(type_: Type) -> bool:
    return isinstance(type_, DataType) and any(each.name.startswith("f") for each in scalars_in(type_))


def _data_of(kernel: Kernel) -> list[tree.Variable]:
    return [each for each in kernel.resources if not is_param(kernel, each)]


def _indexes(kernel: Kernel) -> Iterator[tree.Term]:
    yield from (each for term in kernel.terms if isinstance(term, tree.Index | tree.Tile) for each in term.operands[1:])
    yield from (each for call in kernel.calls("textureLoad", "textureStore") for each in call.operands[1:2])


@lru_cache(256)
def data_steers(kernel: Kernel) -> bool:
    """Whether other data may have it touch other elements, by an index or by a branch."""
    reached = kernel.influence.of(_data_of(kernel))
    short_circuits = (term.operands[0] for term in kernel.calls("&&", "||"))
    return not reached.isdisjoint((*_indexes(kernel), *kernel.statements, *short_circuits))


def _divisions(kernel: Kernel) -> Iterator[tuple[tree.Term, str, Iterable[tree.Term]]]:
    """Of floats: the term at which the simulator reports each, its operator, and its operands."""
    for call in kernel.calls("/", "%"):
        if _is_float(call.type):
            yield call, call.name, call.operands
    for each in kernel.statements:
        if isinstance(each, tree.Assign) and each.operation in ("/", "%") and _is_float(each.value.type):
            yield each.target, each.operation, (each.target, each.value)


@lru_cache(256)
def cut_quotients(kernel: Kernel, only_of_counts: bool) -> frozenset[tree.Term]:
    """The float divisions whose result may be cut to an integer or compared for equality, and the float remainders.

    Those of counts stand for an integer division: no data has a say in them, and nothing but cuts looks at them.
    """
    casts = (call for call in kernel.calls("convert") if not _is_float(call.type))
    cuts = [call for call in (*casts, *kernel.calls(*_CUTS)) if _is_float(call.operands[0].type)]
    of_data = kernel.influence.of(_data_of(kernel))
    found = set()
    for term, operator, operands in _divisions(kernel):
        reached = kernel.influence.of(_source(term), ends=cuts)
        is_cut = not reached.isdisjoint((*cuts, *kernel.calls(*_WRAPS)))
        is_of_counts = of_data.isdisjoint(operands) and (operator == "%" or reached.isdisjoint(kernel.resources))
        if (is_cut or operator == "%") and (is_of_counts or not only_of_counts):
            found.add(term)
    return frozenset(found)


def _source(term: tree.Term) -> list[tree.Term | Holder | None]:
    """`x /= y` gives its result to a variable."""
    return [term] if isinstance(term, tree.Operation) else [route_to(term).holder]
