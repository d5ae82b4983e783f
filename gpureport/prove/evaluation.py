"""Works out a kernel's expressions for any one invocation, and notes each index and each access to shared memory."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from msgspec import Struct

from gpureport.engines.simulator.checkers.shadow import BARRIER_FOR, COMMUTING
from gpureport.prove import formulas as f
from gpureport.prove import values
from gpureport.prove.arithmetic import RANGES, exact, on_bools, on_integers
from gpureport.prove.formulas import Formula, NotModelledError, Number, Truth, Unknown
from gpureport.prove.invocation import Invocation
from gpureport.prove.launch import Launch
from gpureport.prove.solver import Solver
from gpureport.prove.values import Value, chosen, is_data, is_followed, parts_of
from gpureport.records import replace
from gpureport.wgsl import types
from gpureport.wgsl.analysis.sharing import vector_around
from gpureport.wgsl.semantics import builtins, tree
from gpureport.wgsl.semantics.tree import Term, Variable, stored_type
from gpureport.wgsl.source import Span

WRITE, READ = 0, 1  # sorts of access. Two of one sort need no order, unless they are writes.
_WORK_FOR_A_TERM = 40
_LONGEST_CHOICE = 64
_ROUNDS_APART = 2**32


class Reference(Struct, frozen=True):
    variable: Variable
    type: types.DataType
    path: tuple[tuple[types.DataType, Number], ...] = ()  # each part that leads to it, and that part's position
    offset: Number = 0
    field: str = ""
    is_in_range: Truth = True
    vector: "Reference | None" = None  # of which it is a component


class Period(Struct, frozen=True):
    """The time since a barrier. It goes by which one that was, and by the rounds of the loops around it."""

    barrier: Number = 0
    rounds: Number = 0
    options: list[Any] = []  # the numbers that `barrier` may be, and further such lists


class Indexing(Struct, frozen=True):
    span: Span
    when: Truth
    index: Any
    is_in_range: Truth


class Access(Struct, frozen=True):
    span: Span
    when: Truth
    variable: Variable
    sort: int
    start: tuple[Number, ...]  # a byte, or a texel
    size: int
    period: Period


class Evaluator:
    """`when` is the condition under which the invocation gets to where it now is."""

    def __init__(self, launch: Launch, solver: Solver) -> None:
        self.launch, self.invocation, self._solver = launch, Invocation(launch), solver
        self.when: Truth = self.invocation.exists
        # The variables of the invocation's own, and under the name of each address space its period.
        self.state: dict[Variable | str, Any] = {space: Period(options=[0]) for space in BARRIER_FOR}
        self.named: dict[tree.Named, Any] = {}
        self.rounds: tuple[Number, ...] = ()
        self.indexings: list[Indexing] = []
        self.accesses: list[Access] = []
        self.barriers: list[tuple[Span, Truth]] = []  # with what has to be uniform for each
        self._functions: dict[tuple[Variable, str], str] = {}  # the solver's name for each field's data

    def call(self, function: tree.Function, arguments: Sequence[Value]) -> Value:
        raise NotImplementedError

    def unknown(self, type_: types.Type, inputs: Iterable[Any]) -> Value:
        inputs = list(inputs)
        if not is_followed(type_):
            return Unknown(inputs=inputs)
        assert isinstance(type_, types.DataType)
        if not isinstance(type_, types.ScalarType):
            return tuple(self.unknown(part, inputs) for part, _ in parts_of(type_))
        number = self.number(*RANGES.get(type_.name, (0, 1) if type_ == types.BOOL else (-(2**63), 2**63)), inputs)
        return f.equal(number, 1) if type_ == types.BOOL else number

    def number(self, low: int, high: int, inputs: Iterable[Any]) -> Number:
        if low == high:
            return low
        unknown = Unknown(low, high, inputs)
        unknown.rounds = self.rounds
        return unknown

    def value(self, term: Term) -> Value:
        self._solver.spend(_WORK_FOR_A_TERM)
        match term:
            case tree.Constant():
                return values.constant(stored_type(term), term.value)
            case tree.Use(target=tree.Handle() as handle):
                return handle
            case tree.Use(target=Variable() as variable):
                return Reference(variable, variable.type)
            case tree.Use(target=tree.Named() as name) if name in self.named:
                return self.named[name]
            case tree.Alias():
                return self.value(term.operands[0])
            case tree.Load():
                return self.load(self.value(term.operands[0]), term.operands[0])
            case tree.Index() | tree.Field():
                return self._part(term)
            case tree.Swizzle():
                whole = self.value(term.operands[0])
                if isinstance(whole, Reference):
                    raise NotModelledError("it assigns to a swizzle")
                return self._swizzled(term, whole)
            case tree.Call():
                return self.call(term.function, [self.value(each) for each in term.operands])
            case tree.Operation():
                return self._operation(term)
        raise NotModelledError("it has an expression that cannot be typed")

    def _swizzled(self, term: tree.Swizzle, whole: Value) -> Value:
        return self.unknown(term.type, [whole]) if is_data(whole) else tuple(whole[at] for at in term.components)

    def _part(self, term: tree.Index | tree.Field) -> Value:
        whole, type_ = self.value(term.operands[0]), stored_type(term)
        outer = stored_type(term.operands[0])
        position: Number
        offset: Number
        is_in_range: Truth = True
        if isinstance(term, tree.Field):
            assert isinstance(outer, types.StructType)
            member = outer.members[position := term.position]
            offset, name = member.offset, member.name
        else:
            assert isinstance(outer, types.IndexableType)
            position = self._exact(term.operands[1])
            is_in_range = f.within(position, outer.count or self._length(whole))
            offset, name = position * outer.stride, ""
            self._note_index(term, position, is_in_range)
        if not isinstance(whole, Reference):
            return self._element(whole, type_, position, is_in_range)
        return Reference(
            whole.variable,
            type_,
            (*whole.path, (type_, position)),
            whole.offset + offset,
            f"{whole.field}.{name}".strip("."),
            f.all_of(whole.is_in_range, is_in_range),
            whole if vector_around(term) else None,
        )

    def _exact(self, term: Term) -> Any:
        scalar, value = types.scalar_of(term.type), self.value(term)
        assert scalar
        return tuple(exact(each, scalar) for each in value) if isinstance(value, tuple) else exact(value, scalar)

    def _note_index(self, span: Span, index: Any, is_in_range: Truth) -> None:
        if is_in_range is not True:
            self.indexings.append(Indexing(span, self.when, index, is_in_range))

    def _length(self, array: Reference) -> Number:
        assert isinstance(array.type, types.ArrayType)
        return f.divided(self.launch.buffers[array.variable].size - array.offset, array.type.stride)[0]

    def _element(self, whole: Value, type_: types.DataType, position: Number, is_in_range: Truth = True) -> Value:
        if is_data(whole) or is_in_range is False:
            return self.unknown(type_, [whole, position])
        first, last = (min(max(end, 0), len(whole) - 1) for end in f.bounds(position))
        if last - first < _LONGEST_CHOICE:
            options = range(first, last)
            picked = reduce(lambda rest, at: chosen(f.equal(position, at), whole[at], rest), options, whole[last])
        elif all(type(each) is int for each in whole):
            picked = self.number(min(whole), max(whole), [position])
        else:
            return self.unknown(type_, [whole, position])
        return picked if is_in_range is True else chosen(is_in_range, picked, self.unknown(type_, [whole, position]))

    def load(self, source: Reference, span: Span, sort: int = READ) -> Value:
        variable, type_ = source.variable, source.type
        if variable.space in ("function", "private"):
            value = reduce(lambda whole, part: self._element(whole, *part), source.path, self.state[variable])
        elif variable.space == "workgroup" or self.launch.buffers[variable].is_written:
            self._note_access(source, span, sort)
            return self.unknown(type_, [self.invocation.own])
        else:
            value = self._given(variable, type_, source.offset, source.field)
        if source.is_in_range is True:
            return value
        return chosen(source.is_in_range, value, self.unknown(type_, [value, source.offset]))

    def _given(self, variable: Variable, type_: types.DataType, offset: Number, field: str) -> Value:
        """From a buffer that the dispatch leaves as it is."""
        if not is_followed(type_):
            return Unknown(inputs=[offset])
        if not isinstance(type_, types.ScalarType):
            names = [f"{field}.{each.name}".strip(".") for each in getattr(type_, "members", ())]
            parts = [(part, at, names[n] if names else field) for n, (part, at) in enumerate(parts_of(type_))]
            return tuple(self._given(variable, part, offset + at, name) for part, at, name in parts)
        bound = self.launch.buffers[variable]
        if not isinstance(offset, Formula) and offset in bound.words:
            return bound.words[offset]
        low, high = bound.ranges.get(field, RANGES[type_.name])
        name = self._functions.setdefault((variable, field), f"data{self.invocation.start}_{len(self._functions)}")
        value = f.applied(name, [offset], f.bounds(low)[0], f.bounds(high)[1])
        value = f.least(f.greatest(value, low), high)
        (first, last), step = f.bounds(offset), f.common_factor(offset - f.addends(offset)[0])
        known = [at for at in bound.words if first <= at <= last and step and (at - f.addends(offset)[0]) % step == 0]
        options = known if len(known) <= _LONGEST_CHOICE else []
        return reduce(lambda rest, at: f.choice(f.equal(offset, at), bound.words[at], rest), options, value)

    def store(self, target: Reference, span: Span, value: Value) -> None:
        variable = target.variable
        if variable.space not in ("function", "private"):
            return self._note_access(target.vector or target, span, WRITE)
        new = self._replaced(self.state[variable], target.path, value)
        if target.is_in_range is not True:  # it may land anywhere in the variable
            new = chosen(target.is_in_range, new, self.unknown(variable.type, [new, self.invocation.own]))
        self.state[variable] = new

    def _replaced(self, whole: Value, path: Sequence[tuple[types.DataType, Number]], value: Value) -> Value:
        if not path:
            return value
        if is_data(whole):
            return Unknown(inputs=[whole, value, *(position for _, position in path)])
        tests = [f.equal(path[0][1], at) for at in range(len(whole))]
        return tuple(
            old if test is False else chosen(test, self._replaced(old, path[1:], value), old)
            for old, test in zip(whole, tests, strict=True)
        )

    def _note_access(self, reference: Reference, span: Span, sort: int) -> None:
        variable, when = reference.variable, f.all_of(self.when, reference.is_in_range)
        start = reference.offset + (0 if variable.space == "workgroup" else self.launch.buffers[variable].offset)
        period = self.state["workgroup" if variable.space == "workgroup" else "storage"]
        self.accesses.append(Access(span, when, variable, sort, (start,), reference.type.size, period))

    def _barrier(self, span: Span, space: str) -> None:
        self.barriers.append((span, self.when))
        rounds = f.total((each, _ROUNDS_APART**depth) for depth, each in enumerate(reversed(self.rounds)))
        self.state[space] = Period(len(self.barriers), rounds, [len(self.barriers)])

    def join(self, ways: Sequence[tuple[Truth, dict[Any, Any]]]) -> None:
        """Takes the state of whichever of these ways the invocation came by."""
        if not (ways := [way for way in ways if way[0] is not False]):
            return
        state = dict(ways[-1][1])
        for condition, other in reversed(ways[:-1]):
            state = {key: _joined(condition, other[key], own) for key, own in state.items() if key in other}
        self.state = state

    def _operation(self, term: tree.Operation) -> Value:
        name, operands = term.name, term.operands
        if name in ("&&", "||") and term.type == types.BOOL:
            first, when, before = self.value(operands[0]), self.when, dict(self.state)
            goes_on = first if name == "&&" else f.negated(first)
            if goes_on is False:
                return first
            self.when = f.all_of(when, goes_on)
            second, self.when = self.value(operands[1]), when
            self.join([(goes_on, self.state), (f.negated(goes_on), before)])
            return on_bools(name, [first, second])
        if name in builtins.ON_TEXTURES:
            return self._on_texture(term)
        arguments = [self.value(each) for each in operands]
        if name in builtins.ON_POINTERS:
            return self._on_pointer(term, arguments[0])
        if space := next((space for space, barrier in BARRIER_FOR.items() if barrier == name), None):
            return self._barrier(term, space)
        if name == "subgroupElect" and not self.rounds and self.invocation.is_uniform(self.when):
            subgroup, lane = self.invocation.place_in_subgroups
            return f.equal(lane, f.applied("elected", [*self.invocation.group, subgroup], 0, 127))
        if name.startswith(("subgroup", "quad")):
            return self.unknown(term.type, [self.invocation.own])
        return self.computed(name, term.type, [each.type for each in operands], arguments)

    def computed(self, name: str, result: types.Type, given: Sequence[types.Type], arguments: list[Value]) -> Value:
        if name == "select" and not isinstance(arguments[2], tuple):
            return chosen(arguments[2], arguments[1], arguments[0])
        if name == "construct" and is_followed(result) and not isinstance(result, types.VectorType):
            return tuple(arguments)
        if not (is_followed(result) and all(map(is_followed, given))) or any(map(is_data, arguments)):
            return self.unknown(result, arguments)
        match name, result:
            case "construct", types.VectorType(count=count):
                parts = [part for each in arguments for part in (each if isinstance(each, tuple) else [each])]
                return tuple(parts * (count // len(parts)))
            case "all" | "any", _:
                truths = arguments[0] if isinstance(arguments[0], tuple) else arguments
                return f.all_of(*truths) if name == "all" else f.any_of(*truths)
            case "dot", _:
                return f.total((a * b, 1) for a, b in zip(*arguments, strict=True))
            case _, types.VectorType(element=element, count=count) if "pack" not in name:
                scalars = [types.scalar_of(each) or each for each in given]
                own = ([each[at] if isinstance(each, tuple) else each for each in arguments] for at in range(count))
                return tuple(self.computed(name, element, scalars, each) for each in own)
        found = self._on_scalars(name, result, given[0], arguments) if isinstance(given[0], types.ScalarType) else None
        return self.unknown(result, arguments) if found is None else found

    def _on_scalars(self, name: str, result: types.Type, scalar: types.ScalarType, arguments: list[Value]) -> Value:
        if not isinstance(result, types.ScalarType):
            return None
        if name in ("convert", "bitcast"):
            if scalar == types.BOOL:
                return arguments[0] if result == types.BOOL else f.choice(arguments[0], 1, 0)
            return f.negated(f.equal(exact(arguments[0], scalar), 0)) if result == types.BOOL else arguments[0]
        if scalar == types.BOOL:
            return on_bools(name, arguments)
        return on_integers(name, scalar, arguments, lambda most: self.number(0, most, arguments))

    def _on_pointer(self, term: tree.Operation, pointer: Reference) -> Value:
        if term.name == "arrayLength":
            return self._length(pointer)
        if term.name == "workgroupUniformLoad":
            self._barrier(term, "workgroup")
            self._note_access(pointer, term, READ)
            self._barrier(term, "workgroup")
            return self.unknown(term.type, [pointer.offset, *self.invocation.group])
        if not term.name.startswith("atomic"):
            raise NotModelledError(f"it calls {term.name}")
        # The order of atomics may matter too, unless they are all loads or all one sort of update.
        self._note_access(pointer, term, READ if term.name == "atomicLoad" else COMMUTING.get(term.name, WRITE))
        return self.unknown(term.type, [self.invocation.own])

    def _on_texture(self, term: tree.Operation) -> Value:
        operands = [self._exact(x) if is_followed(x.type) else self.value(x) for x in term.operands]
        handle = next(each for each in operands if isinstance(each, tree.Handle))
        texels, kind, rest = self.launch.textures[handle], handle.kind, operands[1:]
        inputs = [each for each in operands if not isinstance(each, tree.Handle)]
        if term.name in ("textureNumLayers", "textureNumLevels") and not kind.is_cube:
            return texels.extent[2] if term.name == "textureNumLayers" else texels.levels
        if term.name not in ("textureDimensions", "textureLoad", "textureStore", *builtins.WGPU_ATOMICS):
            return self.unknown(term.type, inputs)
        is_measure, has_level = term.name == "textureDimensions", not (kind.access or kind.is_multisampled)
        level = rest[-1] if rest and (has_level or is_measure) else 0
        extent = [self._at_level(each, level, texels.levels) for each in texels.extent[: kind.dimensions]]
        if is_measure:
            size = tuple(extent) if isinstance(term.type, types.VectorType) else extent[0]
            return chosen(f.within(level, texels.levels), size, self.unknown(term.type, inputs))
        texel = rest[0] if isinstance(rest[0], tuple) else (rest[0],)
        if kind.is_array or kind.is_multisampled:
            texel, extent = (*texel, rest[1]), [*extent, texels.extent[2]]
        is_in_range = f.all_of(f.within(level, texels.levels), *map(f.within, texel, extent))
        if term.name != "textureStore":  # which does nothing out of range
            self._note_index(term, texel, is_in_range)
        if not handle.writable:
            return self.unknown(term.type, inputs)
        sort, when = READ if term.name == "textureLoad" else WRITE, f.all_of(self.when, is_in_range)
        self.accesses.append(Access(term, when, handle, sort, texel, 1, self.state["handle"]))
        return self.unknown(term.type, [self.invocation.own])

    def _at_level(self, size: Number, level: Number, levels: Number) -> Number:
        halved = ((n, f.greatest(f.divided(size, 2**n)[0], 1)) for n in range(1, f.bounds(levels)[1]))
        return reduce(lambda rest, each: f.choice(f.equal(level, each[0]), each[1], rest), halved, size)


def _joined(condition: Truth, yes: Any, no: Any) -> Any:
    if not isinstance(yes, Period) or yes is no:
        return chosen(condition, yes, no)
    barrier, rounds = chosen(condition, (yes.barrier, yes.rounds), (no.barrier, no.rounds))
    return replace(yes, barrier=barrier, rounds=rounds, options=[yes.options, no.options])
