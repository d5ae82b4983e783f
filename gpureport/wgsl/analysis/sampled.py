"""Which sampler a kernel uses on which texture, through any calls that they are passed to."""

from functools import lru_cache
from typing import NamedTuple

from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Call, Function, Handle, Named, Operation, Use, Variable, terms_in
from gpureport.wgsl.types import HandleType

_Pair = tuple[Variable | Named, Variable | Named, bool]


class Sampled(NamedTuple):
    texture: Handle
    sampler: Handle
    is_gather: bool


@lru_cache(256)
def sampled_in(kernel: Kernel) -> tuple[Sampled, ...]:
    pairs: dict[Function, dict[_Pair, None]] = {}
    for function in reversed(kernel.functions) if kernel.textures else ():
        own = pairs[function] = {}
        for term in terms_in(function.body):
            handles = {
                position: each.target
                for position, each in enumerate(term.operands)
                if isinstance(each, Use) and isinstance(each.type, HandleType)
            }
            if isinstance(term, Operation) and len(handles) == 2:
                texture, sampler = handles.values()
                own[texture, sampler, "Gather" in term.name] = None
            elif isinstance(term, Call):
                given: dict[Variable | Named, Variable | Named] = {
                    term.function.parameters[position]: handle for position, handle in handles.items()
                }
                for texture, sampler, is_gather in pairs.get(term.function, ()):
                    own[given.get(texture, texture), given.get(sampler, sampler), is_gather] = None
    return tuple(
        Sampled(texture, sampler, is_gather)
        for texture, sampler, is_gather in pairs.get(kernel.entry, ())
        if isinstance(texture, Handle) and isinstance(sampler, Handle)
    )
