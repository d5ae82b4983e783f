"""What data that a recording lacks may have decided in a kernel. Zeros stand in for it."""

from collections.abc import Hashable
from functools import lru_cache

from gpureport.wgsl.analysis.influence import Where
from gpureport.wgsl.analysis.loops import exit_conditions
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import MemoryView

WORKGROUPS = "indirect counts"  # among the names of variables


def reached_by(kernel: Kernel, guessed: tuple[str, ...]) -> set[Hashable]:
    sources = [each for each in kernel.resources if each.name in guessed]
    return kernel.influence.of([*sources, kernel.entry] if WORKGROUPS in guessed else sources)


@lru_cache(256)
def steered_lines(kernel: Kernel, guessed: tuple[str, ...]) -> frozenset[int]:
    """Those on which it may decide which element is used, or whether any is."""
    reached, source = reached_by(kernel, guessed), kernel.module.source
    terms = [term for each in kernel.statements if each in reached for term in tree.terms_within(*tree.terms_of(each))]
    terms += (each for each in kernel.terms if not reached.isdisjoint(_deciding(each)))
    return frozenset(source.place(each.start).line for each in tree.terms_within(*terms))


@lru_cache(256)
def may_not_end(kernel: Kernel, guessed: tuple[str, ...]) -> bool:
    """Whether it has a say in when a loop ends, as a step of zero would."""
    return not reached_by(kernel, guessed).isdisjoint(each for loop in kernel.loops for each in exit_conditions(loop))


def _deciding(term: tree.Term) -> tuple[Hashable, ...]:
    match term:
        case tree.Use(target=tree.Named(type=MemoryView()) as pointer):
            return (Where(pointer),)
        case tree.Index() | tree.Tile():
            return term.operands[1:]
        case tree.Operation(name="&&" | "||"):
            return term.operands[:1]
        case tree.Operation(name="textureStore"):
            return term.operands[1:-1]
        case tree.Operation() if term.name.startswith("texture"):
            return term.operands[1:]
    return ()
