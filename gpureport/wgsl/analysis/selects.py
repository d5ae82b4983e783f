"""Finds the values that a kernel computes only to offer them to a `select`, which evaluates both of its sides."""

from collections import defaultdict
from functools import lru_cache

from gpureport.places import Place
from gpureport.wgsl.analysis.influence import reachable
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree

_Node = tree.Term | tree.Variable | tree.Named | tree.Function


@lru_cache(256)
def offered_to_select(kernel: Kernel) -> frozenset[Place]:
    """The places of all that is a part of a side of one, directly or through local names, arguments and results."""
    sources: dict[_Node, list[_Node]] = defaultdict(list)
    for function in kernel.functions:
        for statement in tree.statements_in(function.body):
            match statement:
                case tree.Declare(target=target, value=tree.Term() as value):
                    sources[target].append(value)
                case tree.Assign(target=tree.Use(target=tree.Variable(space="function") as target), value=value):
                    sources[target].append(value)
                case tree.Jump(value=tree.Term() as value):
                    sources[function].append(value)
    for term in kernel.terms:
        sources[term] += term.operands
        if isinstance(term, tree.Use):
            sources[term].append(term.target)
        elif isinstance(term, tree.Call):
            sources[term].append(term.function)
            for parameter, argument in zip(term.function.parameters, term.operands, strict=False):
                sources[parameter].append(argument)
    sides: list[_Node] = [side for call in kernel.calls("select") for side in call.operands[:2]]
    found = reachable(sides, sources)
    return frozenset(kernel.module.source.place(each.start) for each in found if isinstance(each, tree.Term))
