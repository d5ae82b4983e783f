"""The memory in which a kernel's invocations can race, and the least part of it that an access touches."""

import math
from collections.abc import Mapping
from functools import lru_cache

from gpureport.wgsl.analysis.accesses import Access
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Index, Swizzle, Term, Variable, stored_type
from gpureport.wgsl.types import DataType, MemoryView, VectorType


def vector_around(reference: Term) -> VectorType | None:
    """A write to some components may touch the whole vector."""
    whole = stored_type(reference.operands[0]) if isinstance(reference, Index | Swizzle) else None
    return whole if isinstance(whole, VectorType) else None


def is_plain_store(access: Access) -> bool:
    """An update of a texel is one of wgpu's atomics."""
    return not access.is_atomic and (access.action == "write" or (access.writes and access.variable.space != "handle"))


@lru_cache(256)
def word_sizes(kernel: Kernel) -> Mapping[Variable, int]:
    """For each variable that invocations share and may write: a power of two, such that every access to it starts and
    ends at a multiple of so many bytes. A texture's is up to its format.
    """
    sizes = {}
    for variable in (each for each in kernel.variables if each.space in ("workgroup", "storage", "handle")):
        accesses = [each for each in kernel.accesses(variable) if each.action != "measure"]
        if any(each.writes for each in accesses):
            types = [_touched(each.reference) for each in accesses if isinstance(each.reference.type, MemoryView)]
            sizes[variable] = math.gcd(*(math.gcd(each.align, each.size) for each in types))
    return sizes


def _touched(reference: Term) -> DataType:
    return vector_around(reference) or stored_type(reference)
