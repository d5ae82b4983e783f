"""Types indexes, members, swizzles, `&`, `*`, and the loads that WGSL implies."""

import numpy as np

from gpureport.records import replace
from gpureport.wgsl.operations.values import element_at
from gpureport.wgsl.semantics.conversions import TypingError, concrete, folded, is_const_expression
from gpureport.wgsl.semantics.memory_functions import memory_call
from gpureport.wgsl.semantics.tree import Alias, Constant, Field, Index, Load, Swizzle, Term
from gpureport.wgsl.source import Span
from gpureport.wgsl.types import (
    U32,
    DataType,
    HandleType,
    IndexableType,
    MemoryView,
    ScalarType,
    StructType,
    Type,
    VectorType,
)


def is_reference(term: Term) -> bool:
    return isinstance(term.type, MemoryView) and not term.type.is_pointer


def loaded(term: Term) -> Term:
    if not isinstance(term.type, MemoryView) or term.type.is_pointer:
        return term
    if isinstance(term, Swizzle):
        return Swizzle(term.start, term.end, term.type.store, (loaded(term.operands[0]),), term.components)
    if pointer := atomic_pointer(term):
        return memory_call(term, "atomicLoad", None, [pointer])
    return Load(term.start, term.end, term.type.store, (term,))


def atomic_pointer(reference: Term) -> Term | None:
    """wgpu takes a plain load or store of an atomic for an atomic one."""
    is_atomic = is_reference(reference) and isinstance(store := _stored(reference), ScalarType) and store.atomic
    return aliased(reference, reference, as_pointer=True) if is_atomic else None


def aliased(span: Span, operand: Term, as_pointer: bool) -> Term:
    if (
        not isinstance(operand.type, MemoryView)
        or operand.type.is_pointer == as_pointer
        or isinstance(operand, Swizzle)
    ):
        raise TypingError(f"'{'&' if as_pointer else '*'}' does not take {operand.type}")
    return Alias(span.start, span.end, replace(operand.type, is_pointer=as_pointer), (operand,))


def indexed(span: Span, base: Term, index: Term) -> Term:
    if isinstance(base, Swizzle) and is_reference(base):
        order = folded(base, VectorType(U32, len(base.components)), np.array([base.components], np.uint32).T, ())
        return indexed(span, base.operands[0], indexed(span, order, index))
    base = _through_pointer(base)
    if not (isinstance(index.type, ScalarType) and (index.type.name[0] in "iu" or index.type.name.endswith("int"))):
        raise TypingError(f"an index is an integer, and this is {index.type}")
    base = base if is_const_expression(index) else concrete(base)
    index, whole = concrete(index), _stored(base)
    if isinstance(whole, HandleType) and whole.element:
        return Index(span.start, span.end, whole.element, (base, index))
    if not isinstance(whole, IndexableType):
        raise TypingError(f"{whole} has no elements to index")
    if isinstance(base, Constant) and isinstance(index, Constant) and 0 <= index.value[0] < (whole.count or 0):
        return folded(span, whole.element, element_at(base.value, index.value), (base, index))
    return Index(span.start, span.end, _part(base, whole.element), (base, index))


def member(span: Span, base: Term, name: str) -> Term:
    base = _through_pointer(base)
    whole = _stored(base)
    if isinstance(whole, VectorType):
        return _swizzled(span, base, whole, name)
    if not isinstance(whole, StructType) or name not in whole.positions:
        raise TypingError(f"{whole} has no member '{name}'")
    position = whole.positions[name]
    if isinstance(base, Constant):
        return folded(span, whole.members[position].type, base.value[position], (base,))
    return Field(span.start, span.end, _part(base, whole.members[position].type), (base,), position)


def _swizzled(span: Span, base: Term, vector: VectorType, letters: str) -> Term:
    alphabet = next(
        (each[: vector.count] for each in ("xyzw", "rgba") if set(letters) <= set(each[: vector.count])), ""
    )
    if not alphabet or len(letters) > 4:
        raise TypingError(f"{vector} has no component '{letters}'")
    chosen = [alphabet.index(letter) for letter in letters]
    if isinstance(base, Swizzle):
        chosen, base = [base.components[position] for position in chosen], base.operands[0]
    if len(chosen) == 1:
        return indexed(span, base, folded(span, U32, np.array(chosen, np.uint32), ()))
    result = VectorType(vector.element, len(chosen))
    if isinstance(base, Constant):
        return folded(span, result, base.value[chosen], (base,))
    return Swizzle(span.start, span.end, _part(base, result), (base,), tuple(chosen))


def _through_pointer(base: Term) -> Term:
    is_pointer = isinstance(base.type, MemoryView) and base.type.is_pointer
    return aliased(base, base, as_pointer=False) if is_pointer else base


def _stored(term: Term) -> Type:
    return term.type.store if isinstance(term.type, MemoryView) else term.type


def _part(base: Term, part: DataType) -> Type:
    return replace(base.type, store=part) if isinstance(base.type, MemoryView) else part
