"""A check at one shape: its kernels, which buffer each of their variables gets, and how they are dispatched."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

from gpureport.config import model
from gpureport.errors import ConfigError, ShaderError, did_you_mean, near_miss
from gpureport.numerics.dtypes import DType
from gpureport.places import Place
from gpureport.plan.buffers import regions_of
from gpureport.plan.files import input_tensors, is_raw
from gpureport.plan.kernels import LoadedPass, load_kernel, override_names
from gpureport.plan.placement import UNDECLARED, split_into_fields
from gpureport.plan.scope import Scope
from gpureport.plan.textures import Textures
from gpureport.records import replace
from gpureport.wgsl import types
from gpureport.wgsl.semantics.tree import Variable

_WORDS = types.ArrayType(types.U32, None)
_Use = tuple[Variable, model.WindowSpec]


class Blueprint:
    def __init__(self, scope: Scope, steps: Sequence[LoadedPass | model.Transfer]) -> None:
        self.scope = scope
        self.check = scope.check
        self.steps = steps
        self.passes = [step for step in self.steps if isinstance(step, LoadedPass)]
        self.transfers = [step for step in steps if isinstance(step, model.Transfer)]
        specs = (step.spec if isinstance(step, LoadedPass) else step for step in steps)
        self._pass_scratch = {name: spec for step in specs for name, spec in step.scratch.items()}
        self.textures = Textures(scope, self.steps, self._pass_scratch.values())
        texture_types = {name: each.type for name, each in self.textures.declared.items()}
        self.buffer_types = _BufferTypes(scope, steps, texture_types)
        self.types, self.written_types = self.buffer_types.first, self.buffer_types.written
        self._check_overrides_and_binds()

    @cached_property
    def features(self) -> frozenset[str]:
        return self.check.requires.union(*(pass_.kernel.features for pass_ in self.passes))

    @cached_property
    def subgroup_sizes(self) -> tuple[int, ...]:
        """At which the host uses its kernels. It makes one with matrices for the adapter in hand, and not for any."""
        stated = self.check.subgroup_sizes
        if not any(pass_.kernel.matrix_uses for pass_ in self.passes):
            return stated
        possible = tuple(size for size in stated if size >= types.MATRIX_LANES)
        return possible if possible and stated != model.SUBGROUP_SIZES else (model.USUAL_MATRIX_LANES,)

    @cached_property
    def inputs(self) -> dict[str, model.TensorSpec]:
        return input_tensors(self.scope, self.type_of)

    @cached_property
    def scratch(self) -> dict[str, model.TensorSpec]:
        """Those that are not inputs too."""
        specs = self.check.scratch | self._pass_scratch
        own = {name: spec for name, spec in specs.items() if name not in self.check.inputs and name not in self.inputs}
        return split_into_fields(self.scope, own, self.type_of)

    @cached_property
    def element_types(self) -> list[DType]:
        """Of the data that goes in or comes out."""
        return self._element_types(self.types, self.check.inputs | self.check.outputs)

    @cached_property
    def written_element_types(self) -> list[DType]:
        judged = {name: type_ for name, type_ in self.written_types.items() if name not in self.check.scratch}
        return self._element_types(judged, self.check.outputs)

    def _element_types(self, by_buffer: dict[str, types.DataType], specs: dict[str, model.TensorSpec]) -> list[DType]:
        params = {name for pass_ in self.passes for name in (*self.check.params, *pass_.spec.params)} - specs.keys()
        packed = {name: self.scope.dtype(spec.dtype) for name, spec in specs.items() if spec.dtype}
        declared = (type_ for name, type_ in by_buffer.items() if name not in params and name not in packed)
        return [*packed.values(), *(region.dtype for type_ in declared for region in regions_of(type_))]

    def type_of(self, name: str, written: bool = False) -> types.DataType:
        buffer = model.buffer_of(name)
        if found := (written and self.written_types.get(buffer)) or self.types.get(buffer):
            return found
        return self.buffer_types.declared(buffer) or UNDECLARED

    def require_output(self, name: str, location: Place) -> None:
        buffer, modules = model.buffer_of(name), [pass_.kernel.module for pass_ in self.passes]
        if buffer not in self.types and not any(buffer in module.declared("var") for module in modules):
            if any(getattr(error, "name", "") == buffer for pass_ in self.passes for error in pass_.kernel.errors):
                raise ShaderError(f"the shader uses '{buffer}' and does not declare it", location)
            cause = f"the shader has no buffer '{buffer}'{did_you_mean(buffer, self.written_types)}"
            raise ConfigError(cause, location)

    def require_bound(self, tensors: Collection[str]) -> None:
        """Every buffer that a pass uses must be one of the tensors, or a variable's param."""
        check, buffers = self.check, {model.buffer_of(name) for name in tensors}
        for pass_ in self.passes:
            params = check.params | pass_.spec.params
            for variable in pass_.kernel.resources:
                is_texture = variable.space == "handle"
                if (buffer := pass_.buffer(variable)) in buffers or (buffer in params and not is_texture):
                    continue
                named: dict[str, Any] = {**check.scratch, **check.inputs, **params}
                spare = [name for name in named if model.buffer_of(name) not in self.types]
                place = pass_.kernel.module.source.place(variable.start)
                for name in spare:
                    if near_miss(name, [buffer]) or len(spare) == 1:
                        raise ConfigError(
                            f"the kernel uses no '{name}'; did you mean '{buffer}'?", named[name].location
                        )
                if variable.writable:
                    keys = "`expect`, `scratch` or `inputs`"
                else:
                    keys = "`inputs`" if is_texture else "`inputs` or `params`"
                cause = f"the kernel uses '{buffer}' ({place.file}:{place.line}); add it to {keys}"
                raise ConfigError(cause, check.location)
        for word in self.buffer_types.named:
            if word.text not in buffers:
                cause = f"there is no buffer '{word.text}' under `inputs`, `scratch`, `expect` or `outputs`"
                raise ConfigError(cause + near_miss(word.text, buffers), word.location)
        self._require_windows(tensors)

    def _require_windows(self, tensors: Collection[str]) -> None:
        """Each window has data of its own, or lies over one that has."""
        buffers = self.buffer_types
        for one, other in combinations([name for name in self.inputs if buffers.window_of(name)], 2):
            if buffers.overlap(one, other) and not (is_raw(self.inputs[one]) or is_raw(self.inputs[other])):
                cause = f"'{one}' and '{other}' share bytes, so only one of them can be an input"
                raise ConfigError(cause, self.inputs[other].location)
        for buffer, members in buffers.windows.items():
            own = [name for name in tensors if model.buffer_of(name) == buffer]
            if buffer in own:
                continue
            for member in members:
                window = f"{buffer}.{member.name}"
                if not any(buffers.window_of(name) is member or buffers.overlap(name, window) for name in own):
                    cause = f"the kernel uses '{window}'; add it to `expect`, `scratch` or `inputs`"
                    raise ConfigError(cause, self.check.location)

    def _check_overrides_and_binds(self) -> None:
        for passes, overrides in [(self.passes, self.check.overrides), *(([s], s.spec.overrides) for s in self.passes)]:
            declared = [name for pass_ in passes for name in override_names(pass_.kernel.module)] if overrides else []
            for name, expression in overrides.items():
                # A define may leave an override out of some variants.
                written = (origin.text for pass_ in passes for origin in pass_.kernel.module.source.origins)
                has_defines = self.check.defines or any(pass_.spec.defines for pass_ in passes)
                if name not in declared and not (has_defines and any(name in line for line in written)):
                    cause = f"the shader has no override '{name}'{did_you_mean(name, declared)}"
                    raise ConfigError(cause, expression.location)
        for pass_ in self.passes:
            variables = pass_.kernel.module.declared("var")
            for name, window in pass_.spec.bind.items():
                if name not in variables:
                    cause = f"the shader has no variable '{name}'{did_you_mean(name, variables)}"
                    raise ConfigError(cause, window.buffer.location)


def blueprint_of(scope: Scope, steps: tuple[model.Step, ...]) -> Blueprint:
    loaded = [LoadedPass(step, load_kernel(scope, step)) if isinstance(step, model.Pass) else step for step in steps]
    return Blueprint(scope, loaded)


def static_blueprint(scope: Scope) -> Blueprint | None:
    """None where the passes or one of their shaders come from a hook."""
    steps = scope.check.passes
    if isinstance(steps, model.Hook) or any(isinstance(s.wgsl, model.Hook) for s in model.kernel_passes(steps)):
        return None
    return blueprint_of(scope, steps)


class _BufferTypes:
    """Each buffer's type, from the variables bound to it and the passes that copy, clear or count by it."""

    def __init__(
        self, scope: Scope, steps: Sequence[LoadedPass | model.Transfer], textures: Mapping[str, types.DataType]
    ) -> None:
        self._scope = scope
        self._passes = passes = [step for step in steps if isinstance(step, LoadedPass)]
        self.first: dict[str, types.DataType] = dict(textures)  # as first used
        self.written: dict[str, types.DataType] = {}  # as last written
        self.windows: dict[str, tuple[types.Member, ...]] = {}  # of the buffers that have a field for each window
        self.named: list[model.Word] = []  # by the passes that copy, clear or count
        uses: dict[str, list[_Use]] = defaultdict(list)
        for pass_ in passes:
            for variable in pass_.kernel.buffers:
                uses[pass_.buffer(variable)].append((variable, pass_.window(variable)))
            stored = (pass_.buffer(handle) for handle in pass_.kernel.textures if handle.writable)
            self.written |= {name: textures[name] for name in stored}
        for buffer, own in uses.items():
            self._add_bound(buffer, own)
        self._add_unbound([step for step in steps if isinstance(step, model.Transfer)])

    def declared(self, buffer: str) -> types.DataType | None:
        """By a variable of its name, whether or not an entry point uses that."""
        return next(filter(None, (pass_.kernel.declared_type(buffer) for pass_ in self._passes)), None)

    def overlap(self, one: str, other: str) -> bool:
        """Whether two tensors lie in different windows that share bytes."""
        first, second = (self.window_of(name) for name in (one, other))
        if not (first and second) or first is second or model.buffer_of(one) != model.buffer_of(other):
            return False
        return first.offset < second.offset + second.type.size and second.offset < first.offset + first.type.size

    def window_of(self, name: str) -> types.Member | None:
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
        if spec and isinstance(spec.value, model.DataFile) and not (spec.dtype or spec.shape):
            array = self._scope.outline(spec.value)
            return types.round_up(array.nbytes, 4) if self._scope.is_bytes(spec, array) else None
        return None

    def _goes_by_windows(self, buffer: str, uses: list[_Use], is_bound_whole: bool) -> bool:
        fields = {name.split(".")[1] for name in model.tensor_names(self._scope.check) if name.startswith(f"{buffer}.")}
        is_named = any(variable.name in (field, field.rpartition("_")[0]) for variable, _ in uses for field in fields)
        return is_named or (not is_bound_whole and self._raw_size(buffer) is not None)

    def _struct_of_windows(self, buffer: str, uses: list[_Use]) -> types.StructType:
        members: dict[object, types.Member] = {}
        end = 0
        for variable, window in uses:
            offset = self._scope.integer(window.offset) if window.offset else 0
            if window.size:
                size = self._scope.integer(window.size)
            elif not types.runtime_array(variable.type):
                size = variable.type.size
            elif (total := self._raw_size(buffer)) is not None:
                size = total - offset
            else:
                cause = f"'{variable.name}' needs a `size` under `bind`, since '{buffer}' goes by its windows"
                raise ConfigError(cause, window.buffer.location)
            type_, taken = _of_size(variable.type, size), {member.name for member in members.values()}
            names = (variable.name, *(f"{variable.name}_{number}" for number in range(2, len(taken) + 2)))
            member = types.Member(next(name for name in names if name not in taken), type_, offset)
            members.setdefault((offset, regions_of(type_)), member)
            end = max(end, offset + size, offset + type_.size)
        return types.StructType(f"windows of '{buffer}'", tuple(members.values()), end, 4)

    def _common_array(self, buffer: str, uses: list[_Use]) -> types.DataType:
        if found := _array_of([variable.type for variable, _ in uses]):
            return found
        check = self._scope.check
        specs = [table[buffer] for table in (check.inputs, check.outputs) if buffer in table]
        is_judged = specs or (isinstance(check.expect, dict) and buffer in check.expect)
        if is_judged and not any(spec.dtype for spec in specs):
            names = ", ".join(dict.fromkeys(f"{buffer}.{variable.name}" for variable, _ in uses))
            cause = f"the windows of '{buffer}' have different types; give it a `dtype`, or name each one: {names}"
            raise ConfigError(cause, specs[0].location if specs else uses[0][1].buffer.location)
        return _WORDS

    def _add_unbound(self, transfers: Sequence[model.Transfer]) -> None:
        counts = [pass_.spec.dispatch for pass_ in self._passes if isinstance(pass_.spec.dispatch, model.WindowSpec)]
        self.named = [window.buffer for window in (*counts, *(end for each in transfers for end in each.ends))]
        for buffer in (word.text for word in self.named):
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
            is_alike = known.is_whole and other.is_whole and not known.part and isinstance(type_, types.StructType)
            self.first[other.buffer.text] = type_ if is_alike else _array_of([type_]) or _WORDS
        for buffer in (each.target.buffer.text for each in transfers):
            if buffer in self.first:
                self.written.setdefault(buffer, self.first[buffer])


def _of_size(type_: types.DataType, size: int) -> types.DataType:
    """With the length that a runtime-sized array has in a binding of that size."""
    if not (tail := types.runtime_array(type_)):
        return type_
    assert isinstance(tail.type, types.ArrayType)
    array = types.ArrayType(tail.type.element, max(1, (size - tail.offset) // tail.type.stride))
    if not isinstance(type_, types.StructType):
        return array
    return replace(type_, members=(*type_.members[:-1], replace(tail, type=array)), size=tail.offset + array.size)


def _array_of(parts: Sequence[types.DataType]) -> types.ArrayType | None:
    """An array that each of the types is a part of."""
    arrays = [types.ArrayType(each.element, None) for each in parts if isinstance(each, types.ArrayType)]
    if len(arrays) == len(parts) and len(set(map(regions_of, arrays))) == 1:
        return arrays[0]
    scalars = {scalar.name for each in parts for scalar in types.scalars_in(each)}
    return types.ArrayType(types.ScalarType(scalars.pop()), None) if len(scalars) == 1 else None
