"""Which size a kernel compares each axis of its global id with, and where it stores."""

from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import (
    Constant,
    Declare,
    Field,
    Index,
    Load,
    Named,
    Operation,
    Swizzle,
    Term,
    Use,
    Variable,
    stored_type,
)
from gpureport.wgsl.types import StructType

_COMPARISONS = ("<", "<=", ">", ">=")


def sizes_by_axis(kernel: Kernel) -> dict[int, str]:
    """As in `if id.y >= params.height`: the axis, and the name of the param or field."""
    values = {each.target: each.value for each in kernel.statements if isinstance(each, Declare) and each.value}

    def plain(term: Term) -> Term:
        while True:
            if isinstance(term, Use) and isinstance(term.target, Named) and term.target in values:
                term = values[term.target]
            elif isinstance(term, Load) or (isinstance(term, Operation) and term.name == "convert"):
                term = term.operands[0]
            else:
                return term

    def axis_of(term: Term) -> int | None:
        if not (isinstance(term, Index) and isinstance(position := term.operands[1], Constant)):
            return None
        axis, whole = int(position.value[0]), plain(term.operands[0])
        if isinstance(whole, Swizzle):
            axis, whole = whole.components[axis], plain(whole.operands[0])
        is_id = isinstance(whole, Use) and isinstance(whole.target, Named) and whole.target.syntax is global_id
        return axis if is_id else None

    global_id, found = kernel.builtins.get("global_invocation_id"), dict[int, str]()
    for comparison in kernel.calls(*_COMPARISONS):
        left, right = map(plain, comparison.operands)
        for index, size in ((left, right), (right, left)):
            if (axis := axis_of(index)) is not None and (name := _name_of(size)):
                found.setdefault(axis, name)
    return found


def _name_of(term: Term) -> str | None:
    if isinstance(term, Field) and isinstance(struct := stored_type(term.operands[0]), StructType):
        return struct.members[term.position].name
    return term.target.name if isinstance(term, Use) and isinstance(term.target, Variable) else None


def fixed_length(kernel: Kernel, variable: Variable) -> int | None:
    """Of an array that is written only at constant indexes, as a total is."""
    indexes = []
    for access in kernel.accesses(variable):
        if access.writes:
            steps = route_to(access.reference).steps
            index = next((step.operands[1] for step in steps if isinstance(step, Index)), None)
            if not isinstance(index, Constant):
                return None
            indexes.append(int(index.value[0]))
    return max(indexes) + 1 if indexes else None
