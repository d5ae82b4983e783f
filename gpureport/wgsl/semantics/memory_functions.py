"""Types the built-in functions that take a pointer."""

from collections.abc import Sequence

from gpureport.records import replace
from gpureport.wgsl.semantics.conversions import TypingError, coerced, concrete, result_struct
from gpureport.wgsl.semantics.tree import Operation, Term
from gpureport.wgsl.source import Span
from gpureport.wgsl.types import BOOL, U32, VOID, ArrayType, DataType, MemoryView, ScalarType, Type

ATOMIC_UPDATES = tuple(f"atomic{verb}" for verb in ("Add", "Sub", "Max", "Min", "And", "Or", "Xor", "Exchange"))
COMPARE_EXCHANGE = "atomicCompareExchangeWeak"
# Invocations that load an atomic while others apply one of these are spreading a label or a bound, in any order.
RELAXATIONS = ("atomicMin", "atomicMax", "atomicOr", "atomicAnd", "atomicExchange", COMPARE_EXCHANGE)
BUFFER_VIEWS = ("bufferView", "bufferArrayView")
_FURTHER_ARGUMENTS = {
    **dict.fromkeys(("arrayLength", "bufferLength", "workgroupUniformLoad", "atomicLoad"), 0),
    **dict.fromkeys(("atomicStore", *ATOMIC_UPDATES, "bufferView"), 1),
    **dict.fromkeys((COMPARE_EXCHANGE, "bufferArrayView"), 2),
}


def takes_pointer(name: str) -> bool:
    return name in _FURTHER_ARGUMENTS


def memory_call(span: Span, name: str, template: Type | None, arguments: Sequence[Term]) -> Term:
    view = arguments[0].type if len(arguments) == 1 + _FURTHER_ARGUMENTS[name] else None
    if not (isinstance(view, MemoryView) and view.is_pointer):
        raise TypingError(f"'{name}' takes a pointer and {_FURTHER_ARGUMENTS[name]} more arguments")
    store, rest = view.store, list(arguments[1:])
    result: Type
    if name.endswith("Length"):
        if not isinstance(store, ArrayType):
            raise TypingError(f"'{name}' does not take a pointer to {store}")
        result = U32
    elif name in BUFFER_VIEWS:
        if not isinstance(template, DataType):
            raise TypingError(f"'{name}' needs a type between < and >")
        result, rest = replace(view, store=template), list(map(concrete, rest))
    elif name == "workgroupUniformLoad":
        result = replace(store, atomic=False) if isinstance(store, ScalarType) else store
    elif isinstance(store, ScalarType) and store.atomic:
        plain = ScalarType(store.name)
        exchanged = result_struct("__atomic_compare_exchange_result", ("old_value", plain), ("exchanged", BOOL))
        result = VOID if name == "atomicStore" else exchanged if name == COMPARE_EXCHANGE else plain
        rest = [coerced(argument, plain) for argument in rest]
    else:
        raise TypingError(f"'{name}' takes a pointer to an atomic, not to {store}")
    return Operation(span.start, span.end, result, (arguments[0], *rest), name)
