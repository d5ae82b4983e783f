"""What a kernel does with each of its buffers, and with each field of those."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, lru_cache

import numpy as np
from msgspec import Struct

from gpureport.numerics.dtypes import Array
from gpureport.places import Place
from gpureport.plan.buffers import Region, regions_of
from gpureport.wgsl.analysis.accesses import Access
from gpureport.wgsl.analysis.influence import Where, reachable
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import ArrayType, DataType, StructType, runtime_array, without_arrays

COMPARISONS = frozenset(("<", "<=", ">", ">=", "==", "!="))
INDEX = "[]"  # among the uses of a value, as is "switch"
_SHUFFLING = ("atomicAdd", "atomicSub", "atomicExchange", "atomicCompareExchangeWeak")
Param = tuple[tree.Variable, Region]


class Field(Struct, frozen=True):
    region: Region
    uses: frozenset[str]  # the operators and built-in functions that its value goes into
    first_uses: frozenset[str]  # those that take it as it is
    terms: tuple[tree.Term, ...]


class Facts:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.buffers = [each for each in kernel.buffers if each.space != "immediate"]
        self.read = [each for each in self.buffers if any(use.reads for use in kernel.accesses(each))]
        self.written = [each for each in self.buffers if any(use.writes for use in kernel.accesses(each))]
        self.inputs = [each for each in self.read if each not in self.written]
        self.data = [each for each in self.inputs if each.space == "storage"]
        self.immediates = [each for each in kernel.buffers if each.space == "immediate"]
        self.params = [*(each for each in self.read if each.space == "uniform"), *self.immediates]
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
        uses, first_uses = (
            frozenset(e for e in reachable(terms, flow) if isinstance(e, str)) for flow in (self._flow, self._copies)
        )
        return Field(region, uses, first_uses, terms)

    @cached_property
    def _copies(self) -> dict[Hashable, list[Hashable]]:
        """The flow of values that stay the same."""
        kept = ("convert", "construct")
        return {k: v for k, v in self._flow.items() if not isinstance(k, tree.Operation) or k.name in kept}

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
            elif isinstance(term, tree.Index | tree.Tile):
                edges[term.operands[0]].append(term)
                for index in term.operands[1:]:
                    edges[index].append(INDEX)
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
    def _reached_by_data(self) -> set[Hashable]:
        return self.kernel.influence.of([*(e for e in self.read if e.space == "storage"), *self.kernel.textures])

    def stores(self, variable: tree.Variable) -> list[Access]:
        return [each for each in self.kernel.accesses(variable) if each.writes]

    @cached_property
    def scattered(self) -> set[tree.Variable]:
        """Those in which data from a storage buffer or a texture decides where it writes."""
        return {each for each in self.written if Where(each) in self._reached_by_data}

    @cached_property
    def conditional(self) -> set[tree.Variable]:
        """Those in which such data decides whether it writes."""
        return {e for e in self.written if any(use.statement in self._reached_by_data for use in self.stores(e))}

    @cached_property
    def atomic(self) -> set[tree.Variable]:
        return {each for each in self.written if any(use.is_atomic for use in self.stores(each))}

    @cached_property
    def regular(self) -> list[tree.Variable]:
        """Those in which the params and the sizes alone decide what it writes."""
        return [each for each in self.written if each not in self.scattered | self.conditional | self.atomic]

    @cached_property
    def placing(self) -> list[Param]:
        """The params that decide where it writes."""
        return self._params_reaching({Where(each) for each in self.written})

    @cached_property
    def guarding(self) -> list[Param]:
        """Those that decide where it writes, or whether."""
        stores = {use.statement for each in self.regular for use in self.stores(each)}
        return self._params_reaching({*map(Where, self.regular), *stores})

    @cached_property
    def indexing(self) -> list[Param]:
        return [(each, field.region) for each in self.params for field in self.fields(each) if INDEX in field.uses]

    def _params_reaching(self, ends: set[Hashable]) -> list[Param]:
        fields = ((each, field) for each in self.params for field in self.fields(each))
        return [(each, field.region) for each, field in fields if ends & self.kernel.influence.of(field.terms)]

    @cached_property
    def adders(self) -> list[tree.Variable]:
        """Those that it only ever adds to."""
        adds = {call.operands[0] for call in self.kernel.calls("atomicAdd")}
        return [e for e in self.written if all(use.reference in adds or self._adds(use) for use in self.stores(e))]

    def _adds(self, store: Access) -> bool:
        if not isinstance(assign := store.statement, tree.Assign) or store.is_atomic:
            return False
        term, text_of = assign.value, self.kernel.module.source.text_of
        is_sum = isinstance(term, tree.Operation) and term.name == "+"
        return assign.operation in ("+", "-") or (is_sum and text_of(assign.target) in map(text_of, term.operands))

    @cached_property
    def counters(self) -> set[tree.Variable]:
        """Those with atomics whose old values it uses. Their order may shuffle its results."""
        used = {call.operands[0] for call in self.kernel.calls(*_SHUFFLING) if call not in self.kernel.discarded}
        return {each for each in self.atomic if any(use.reference in used for use in self.stores(each))}

    @cached_property
    def tells_workgroups_apart(self) -> bool:
        """By their places, or by a counter. If not, a further one only repeats the work of the first."""
        kernel = self.kernel
        return bool(self.counters) or any(
            re.search("workgroup|global", each.builtin or "") and kernel.influence.has_effect(parameter, position)
            for parameter in kernel.entry.parameters
            for position, each in enumerate(kernel.builtin_inputs(parameter))
        )

    def is_sum(self, variable: tree.Variable) -> bool:
        """Whether what it adds to an element is made of many, rather than of one element of each input."""
        return variable in self.atomic - self.counters or (variable not in self.atomic and bool(self.kernel.loops))

    def measures(self, variable: tree.Variable) -> bool:
        return any(each.action == "measure" for each in self.kernel.accesses(variable))

    def place_of(self, variable: tree.Variable, is_store: bool) -> Place:
        """Of its first store, or its first load."""
        uses = (each for each in self.kernel.accesses(variable) if (each.writes if is_store else each.reads))
        return self.kernel.module.source.place(next(uses).reference.start)

    @cached_property
    def words(self) -> str:
        """Those in the names of its entry point, its buffers and the params that it uses."""
        fields = (field.region.path for each in self.params for field in self.fields(each) if field.uses)
        return words_in(self.kernel.entry.name, *(each.name for each in self.kernel.buffers), *fields)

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


def words_in(*names: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z0-9])|[^A-Za-z0-9]", " ", " ".join(names)).lower()


def elements(type_: DataType, size: int) -> tuple[int, int, int] | None:
    """Where its array starts in a binding of this size, the stride, and the length."""
    if tail := runtime_array(type_):
        return tail.offset, tail.type.size, (size - tail.offset) // tail.type.size
    array = unwrapped(type_)
    return (0, array.stride, array.count or 0) if isinstance(array, ArrayType) else None


def unwrapped(type_: DataType) -> DataType:
    """The array of a struct that has nothing else."""
    members = type_.members if isinstance(type_, StructType) else ()
    return members[0].type if len(members) == 1 and isinstance(members[0].type, ArrayType) else type_


def values_of(region: Region, type_: DataType, content: Array) -> Array:
    """A view. The content has at least the type's size."""
    found = elements(type_, len(content))
    return region.of(content, found[2] if found else 1)


def rows_of(variable: tree.Variable, content: Array) -> Array:
    """A view with a row for each element, of bytes or of a flag for each byte."""
    start, stride, length = elements(variable.type, len(content)) or (0, 1, 0)
    return content[start:][: stride * length].reshape(-1, stride)


def field_words(type_: DataType) -> Array:
    """Which words of one value hold a field, and so are not padding."""
    content = np.zeros(-(-type_.size // 4) * 4, np.uint8)
    for region in regions_of(type_):
        region.of(content, 1)[...] = 1
    return np.asarray(content.view(np.uint32) != 0)
