"""What a kernel does with each of its buffers, and with each field of those."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, lru_cache

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array
from gpureport.plan.buffers import Region, regions_of
from gpureport.wgsl.analysis.influence import Where, reachable
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import ArrayType, DataType, StructType, runtime_array, without_arrays

COMPARISONS = frozenset(("<", "<=", ">", ">=", "==", "!="))
INDEX = "[]"  # among the uses of a value, as is "switch"


class Field(Struct, frozen=True):
    region: Region
    uses: frozenset[str]  # the operators and built-in functions that its value goes into
    terms: tuple[tree.Term, ...]


class Facts:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.buffers = [each for each in kernel.buffers if each.space != "immediate"]
        self.read = [each for each in self.buffers if any(use.reads for use in kernel.accesses(each))]
        self.written = [each for each in self.buffers if any(use.writes for use in kernel.accesses(each))]
        self.inputs = [each for each in self.read if each not in self.written]
        self._fields: dict[tree.Variable, list[Field]] = {}

    def fields(self, variable: tree.Variable) -> list[Field]:
        if variable not in self._fields:
            self._fields[variable] = [self._field(variable, each) for each in regions_of(variable.type)]
        return self._fields[variable]

    def _field(self, variable: tree.Variable, region: Region) -> Field:
        key: Hashable = variable
        type_ = variable.type
        for name in filter(None, region.path.split(".")):
            struct = without_arrays(type_)
            assert isinstance(struct, StructType)
            key, type_ = (struct, struct.positions[name]), struct.members[struct.positions[name]].type
        terms = tuple(self._mentions.get(key, ()))
        reached = reachable(terms, self._flow)
        return Field(region, frozenset(each for each in reached if isinstance(each, str)), terms)

    @cached_property
    def _mentions(self) -> dict[Hashable, list[tree.Term]]:
        """Of each variable, and of each member of a struct, in whichever copy of that."""
        found = defaultdict[Hashable, list[tree.Term]](list)
        for term in self.kernel.terms:
            if isinstance(term, tree.Use):
                found[term.target].append(term)
            elif isinstance(term, tree.Field):
                type_ = term.operands[0].type
                found[getattr(type_, "store", type_), term.position].append(term)
        return found

    @cached_property
    def _flow(self) -> dict[Hashable, list[Hashable]]:
        """Where a value itself goes. Unlike its influence, that ends at a comparison or an index."""
        edges = defaultdict[Hashable, list[Hashable]](list)
        for term in self.kernel.terms:
            if isinstance(term, tree.Use):
                edges[term.target].append(term)
            elif isinstance(term, tree.Call):
                edges[term.function].append(term)
                for parameter, argument in zip(term.function.parameters, term.operands, strict=True):
                    edges[argument].append(parameter)
            elif isinstance(term, tree.Index):
                edges[term.operands[0]].append(term)
                edges[term.operands[1]].append(INDEX)
            else:
                name = term.name if isinstance(term, tree.Operation) else ""
                for operand in term.operands:
                    edges[operand] += [name] if name in (*COMPARISONS, "arrayLength") else [name, term]
        for function in self.kernel.functions:
            for statement in tree.statements_in(function.body):
                match statement:
                    case tree.Declare(value=tree.Term() as value):
                        edges[value].append(statement.target)
                    case tree.Assign():
                        edges[statement.value] += [statement.operation, route_to(statement.target).holder]
                        edges[statement.target].append(statement.operation)
                    case tree.Jump(value=tree.Term() as value):
                        edges[value].append(function)
                    case tree.Switch():
                        edges[statement.selector].append("switch")
        return edges

    @cached_property
    def scattered(self) -> set[tree.Variable]:
        """Those in which data from a storage buffer or a texture decides where it writes."""
        sources = [*(each for each in self.read if each.space == "storage"), *self.kernel.textures]
        reached = self.kernel.influence.of(sources)
        return {each for each in self.written if Where(each) in reached}

    @cached_property
    def placing(self) -> list[tuple[tree.Variable, Region]]:
        """The fields of uniforms that decide where it writes."""
        places = {Where(each) for each in self.written}
        fields = ((each, field) for each in self.read if each.space == "uniform" for field in self.fields(each))
        return [(each, field.region) for each, field in fields if places & self.kernel.influence.of(field.terms)]

    @cached_property
    def adders(self) -> list[tree.Variable]:
        """Those that it only ever adds to, with atomics."""
        adds = {call.operands[0] for call in self.kernel.calls("atomicAdd")}
        writes = {each: [use for use in self.kernel.accesses(each) if use.writes] for each in self.written}
        return [each for each, uses in writes.items() if all(use.reference in adds for use in uses)]

    def steers_loops(self, variable: tree.Variable) -> bool:
        return bool(self.kernel.loops) and not self.kernel.influence.of([variable]).isdisjoint(self._loop_tests)

    @cached_property
    def _loop_tests(self) -> set[tree.Term]:
        tests = {loop.condition for loop in self.kernel.loops if loop.condition}
        for loop in (each for each in self.kernel.loops if not each.condition):
            branches = (each for each in tree.statements_in((loop,)) if isinstance(each, tree.If | tree.Switch))
            tests |= {term for each in branches for term in tree.terms_of(each)}
        return tests


@lru_cache(1024)
def facts_of(kernel: Kernel) -> Facts:
    return Facts(kernel)


def elements(type_: DataType, size: int) -> tuple[int, int, int] | None:
    """Where its array starts in a binding of this size, the stride, and the length."""
    if tail := runtime_array(type_):
        return tail.offset, tail.type.size, (size - tail.offset) // tail.type.size
    return (0, type_.stride, type_.count or 0) if isinstance(type_, ArrayType) else None


def values_of(region: Region, type_: DataType, content: Array) -> Array:
    """A view. The content has at least the type's size."""
    found = elements(type_, len(content))
    return region.of(content, found[2] if found else 1)


def field_words(type_: DataType) -> Array:
    """Which words of one value hold a field, and so are not padding."""
    content = np.zeros(-(-type_.size // 4) * 4, np.uint8)
    for region in regions_of(type_):
        region.of(content, 1)[...] = 1
    return np.asarray(content.view(np.uint32) != 0)
