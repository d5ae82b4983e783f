"""The type of each buffer, from the variables that are bound to it and the passes that copy, clear or count by it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gpureport.config.model import DataFile, Transfer, WindowSpec
from gpureport.config.names import buffer_of, tensor_names
from gpureport.errors import ConfigError
from gpureport.plan.buffers.regions import regions_of
from gpureport.plan.kernels import LoadedPass
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import (
    U32,
    ArrayType,
    DataType,
    Member,
    ScalarType,
    StructType,
    round_up,
    runtime_array,
    scalars_in,
)

_WORDS = ArrayType(U32, None)
_Use = tuple[Variable, WindowSpec]


class BufferTypes:
    def __init__(
        self,
        scope: Scope,
        passes: Sequence[LoadedPass],
        transfers: Sequence[Transfer],
        textures: Mapping[str, DataType],
    ) -> None:
        self._scope, self._passes = scope, passes
        self.first: dict[str, DataType] = dict(textures)  # as first used
        self.written: dict[str, DataType] = {}  # as last written
        self.windows: dict[str, tuple[Member, ...]] = {}  # of the buffers that have a field for each window
        uses: dict[str, list[_Use]] = defaultdict(list)
        for pass_ in passes:
            for variable in pass_.kernel.buffers:
                uses[pass_.buffer(variable)].append((variable, pass_.window(variable)))
            stored = (pass_.buffer(handle) for handle in pass_.kernel.textures if handle.writable)
            self.written |= {name: textures[name] for name in stored}
        for buffer, own in uses.items():
            self._add_bound(buffer, own)
        self._add_unbound(transfers)

    def declared(self, buffer: str) -> DataType | None:
        """By a variable of its name, whether or not an entry point uses that."""
        return next(filter(None, (pass_.kernel.declared_type(buffer) for pass_ in self._passes)), None)

    def overlap(self, one: str, other: str) -> bool:
        """Whether two tensors lie in different windows that share bytes."""
        first, second = (self.window_of(name) for name in (one, other))
        if not (first and second) or first is second or buffer_of(one) != buffer_of(other):
            return False
        return first.offset < second.offset + second.type.size and second.offset < first.offset + first.type.size

    def window_of(self, name: str) -> Member | None:
        buffer, field, *_ = [*name.split("."), ""]
        return next((member for member in self.windows.get(buffer, ()) if member.name == field), None)

    def _add_bound(self, buffer: str, uses: list[_Use]) -> None:
        whole = [variable for variable, window in uses if window.is_whole]
        if len(whole) < len(uses) and self._goes_by_windows(buffer, uses, bool(whole)):
            self.first[buffer] = struct = self._struct_of_windows(buffer, uses)
            self.windows[buffer], whole = struct.members, []
        else:
            self.first[buffer] = whole[0].type if whole else self._common_array(buffer, uses)
        if any(variable.writable for variable, _ in uses):
            self.written[buffer] = next((each.type for each in reversed(whole) if each.writable), self.first[buffer])

    def _raw_size(self, buffer: str) -> int | None:
        spec = self._scope.check.inputs.get(buffer)
        if spec and isinstance(spec.value, DataFile) and not (spec.dtype or spec.shape):
            array = self._scope.outline(spec.value)
            return round_up(array.nbytes, 4) if self._scope.is_bytes(spec, array) else None
        return None

    def _goes_by_windows(self, buffer: str, uses: list[_Use], is_bound_whole: bool) -> bool:
        fields = {name.split(".")[1] for name in tensor_names(self._scope.check) if name.startswith(f"{buffer}.")}
        is_named = any(variable.name in (field, field.rpartition("_")[0]) for variable, _ in uses for field in fields)
        return is_named or (not is_bound_whole and self._raw_size(buffer) is not None)

    def _struct_of_windows(self, buffer: str, uses: list[_Use]) -> StructType:
        members: dict[object, Member] = {}
        end = 0
        for variable, window in uses:
            offset = self._scope.integer(window.offset) if window.offset else 0
            if window.size:
                size = self._scope.integer(window.size)
            elif not runtime_array(variable.type):
                size = variable.type.size
            elif (total := self._raw_size(buffer)) is not None:
                size = total - offset
            else:
                cause = f"'{variable.name}' needs a `size` under `bind`, since '{buffer}' goes by its windows"
                raise ConfigError(cause, window.buffer.location)
            type_, taken = _of_size(variable.type, size), {member.name for member in members.values()}
            names = (variable.name, *(f"{variable.name}_{number}" for number in range(2, len(taken) + 2)))
            member = Member(next(name for name in names if name not in taken), type_, offset)
            members.setdefault((offset, regions_of(type_)), member)
            end = max(end, offset + size, offset + type_.size)
        return StructType(f"windows of '{buffer}'", tuple(members.values()), end, 4)

    def _common_array(self, buffer: str, uses: list[_Use]) -> DataType:
        if found := _array_of(variable.type for variable, _ in uses):
            return found
        check = self._scope.check
        specs = [table[buffer] for table in (check.inputs, check.outputs) if buffer in table]
        is_judged = specs or (isinstance(check.expect, dict) and buffer in check.expect)
        if is_judged and not any(spec.dtype for spec in specs):
            names = ", ".join(dict.fromkeys(f"{buffer}.{variable.name}" for variable, _ in uses))
            cause = f"the windows of '{buffer}' have different types; give it a `dtype`, or name each one: {names}"
            raise ConfigError(cause, specs[0].location if specs else uses[0][1].buffer.location)
        return _WORDS

    def _add_unbound(self, transfers: Sequence[Transfer]) -> None:
        counts = [pass_.spec.dispatch for pass_ in self._passes if isinstance(pass_.spec.dispatch, WindowSpec)]
        for buffer in (window.buffer.text for window in (*counts, *(end for each in transfers for end in each.ends))):
            if buffer not in self.first and (declared := self.declared(buffer)):
                self.first[buffer] = declared
        for window in counts:
            self.first.setdefault(window.buffer.text, _WORDS)
        pairs = [pair for each in transfers if each.source for pair in (each.ends, each.ends[::-1])]
        while pair := next(
            (p for p in pairs if p[0].buffer.text in self.first and p[1].buffer.text not in self.first), None
        ):
            known, other = pair
            type_ = self.written.get(known.buffer.text) or self.first[known.buffer.text]
            is_alike = known.is_whole and other.is_whole and not known.part and isinstance(type_, StructType)
            self.first[other.buffer.text] = type_ if is_alike else _array_of([type_]) or _WORDS
        for buffer in (each.target.buffer.text for each in transfers):
            if buffer in self.first:
                self.written.setdefault(buffer, self.first[buffer])


def _of_size(type_: DataType, size: int) -> DataType:
    """With the length that a runtime-sized array has in a binding of that size."""
    if not (tail := runtime_array(type_)):
        return type_
    assert isinstance(tail.type, ArrayType)
    array = ArrayType(tail.type.element, max(1, (size - tail.offset) // tail.type.stride))
    if not isinstance(type_, StructType):
        return array
    return replace(type_, members=(*type_.members[:-1], replace(tail, type=array)), size=tail.offset + array.size)


def _array_of(given: Iterable[DataType]) -> ArrayType | None:
    """An array that each of the types is a part of."""
    types = list(given)
    arrays = [ArrayType(each.element, None) for each in types if isinstance(each, ArrayType)]
    if len(arrays) == len(types) and len(set(map(regions_of, arrays))) == 1:
        return arrays[0]
    scalars = {scalar.name for each in types for scalar in scalars_in(each)}
    return ArrayType(ScalarType(scalars.pop()), None) if len(scalars) == 1 else None
